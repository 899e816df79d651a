//! A table of one or more files, with one type for each column.

use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Schema, SchemaRef};
use rayon::prelude::*;

use super::conform::canonical;
use super::file::{SourceFile, Whence};
use super::findings::{Findings, Survey};
use super::orc::OrcFile;
use super::parallel::for_each_part;
use super::parquet::ParquetFile;
use super::reading::Batches;
use super::text::{Parser, TextFile, TextOptions};
use crate::codec::record;
use crate::error::{Error, Place, Result};
use crate::model::{Format, Table, name};
use crate::store::{FileRecord, Fingerprint, SourceInfo};

#[derive(Clone)]
pub(super) struct Column {
    pub parser: Parser,
    pub doubt: Option<Doubt>,
}

pub struct SourceTable {
    pub(super) files: Vec<(SourceFile, Content)>,
    pub(super) columns: Vec<Column>,
    pub(super) text: TextOptions,
    schema: SchemaRef,
    findings: Arc<Findings>,
    /// The rows of its files, other than text files that were not weighed.
    pub rows: u64,
    /// The rows of text files that hold nothing but separators, which are left out.
    pub blank_rows: u64,
}

pub(super) enum Content {
    Parquet(ParquetFile),
    Orc(OrcFile),
    Text(TextFile),
    Memory(Vec<RecordBatch>),
}

/// Why a column may not be what its user thinks.
#[derive(Clone, Debug)]
pub struct Doubt {
    pub message: String,
    pub weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// It is plainly text. The message serves one who takes it for a number.
    Note,
    /// It is text with numbers or dates in it, so it cannot be summed or ranked.
    Mixed,
    /// It cannot be used at all.
    Fatal,
}

impl Content {
    fn open(file: &SourceFile, table: &Table, text: &TextOptions) -> Result<Self> {
        match table.format.map_or_else(|| file.format(), Ok).at(&file.path)? {
            Format::Parquet => ParquetFile::open(file).map(Self::Parquet),
            Format::Orc => OrcFile::open(file).map(Self::Orc),
            format => TextFile::open(file, format, text).map(Self::Text),
        }
        .at(&file.path)
    }

    pub fn schema(&self) -> Option<SchemaRef> {
        match self {
            Self::Parquet(file) => Some(file.schema()),
            Self::Orc(file) => Some(file.schema.clone()),
            Self::Memory(batches) => batches.first().map(RecordBatch::schema),
            Self::Text(_) => None,
        }
    }

    /// The rows in each part of a typed file.
    pub fn parts(&self) -> Vec<u64> {
        match self {
            Self::Parquet(file) => file.parts(),
            Self::Orc(file) => file.parts(),
            Self::Memory(batches) => batches.iter().map(|batch| batch.num_rows() as u64).collect(),
            Self::Text(_) => Vec::new(),
        }
    }

    /// Reads `columns`, which are in order, from one part of a typed file.
    pub fn read(&self, source: &SourceFile, part: usize, columns: &[usize]) -> Result<Batches> {
        match self {
            Self::Parquet(file) => file.read(source, part, columns),
            Self::Orc(file) => file.read(source, part, columns),
            Self::Memory(batches) => Ok(Box::new(std::iter::once(batches[part].project(columns)))),
            Self::Text(_) => unreachable!("text comes in blocks"),
        }
    }

    /// The columns that it says it has. JSON Lines says nothing, and neither does an empty file.
    fn names(&self) -> Option<Vec<String>> {
        match self {
            Self::Text(file) => file.header().map(<[String]>::to_vec),
            typed => Some(typed.schema()?.fields().iter().map(|field| field.name().clone()).collect()),
        }
    }
}

fn open_all(files: Vec<SourceFile>, table: &Table, text: &TextOptions) -> Result<Vec<(SourceFile, Content)>> {
    let open = |file: SourceFile| Content::open(&file, table, text).map(|content| (file, content));
    files.into_par_iter().map(open).collect()
}

fn typed_rows(files: &[(SourceFile, Content)]) -> u64 {
    files.iter().flat_map(|(_, content)| content.parts()).sum()
}

impl SourceTable {
    /// Reads what is needed to settle the types: each footer, and all of each text file. They are
    /// weighed together with those of an `earlier` survey.
    pub(super) fn survey(
        files: Vec<SourceFile>,
        table: &Table,
        location: &Path,
        expected: &[String],
        earlier: Survey,
    ) -> Result<Self> {
        let text = TextOptions::new(table, expected)?;
        Self::settle(open_all(files, table, &text)?, text, location, earlier)
    }

    /// What these files alone say of the types.
    pub(super) fn weigh(files: Vec<SourceFile>, table: &Table, expected: &[String]) -> Result<Survey> {
        let text = TextOptions::new(table, expected)?;
        weigh(&open_all(files, table, &text)?, &text, Survey::default())
    }

    /// The same columns, over files that its survey covers.
    pub(super) fn with_files(&self, files: Vec<SourceFile>, table: &Table) -> Result<Self> {
        let (files, text) = (open_all(files, table, &self.text)?, self.text.clone());
        let (columns, schema, findings) = (self.columns.clone(), self.schema.clone(), self.findings.clone());
        Ok(Self { rows: typed_rows(&files), blank_rows: 0, files, columns, text, schema, findings })
    }

    /// A table of batches that share one schema.
    pub(super) fn in_memory(name: &str, batches: Vec<RecordBatch>) -> Result<Self> {
        if batches.is_empty()
            || batches.iter().any(|batch| batch.schema_ref().fields() != batches[0].schema_ref().fields())
        {
            return Err(Error::invalid("a table in memory needs one or more batches, all of one schema"));
        }
        let bytes = batches.iter().map(|batch| batch.get_array_memory_size() as u64).sum();
        let fingerprint = Fingerprint { path: String::new(), bytes, stamp: 0, hash: None };
        let (file, table) = (
            SourceFile { path: name.into(), fingerprint, partitions: Vec::new(), whence: Whence::Disk },
            Table::default(),
        );
        let text = TextOptions::new(&table, &[])?;
        Self::settle(vec![(file, Content::Memory(batches))], text, Path::new(name), Survey::default())
    }

    fn settle(
        files: Vec<(SourceFile, Content)>,
        text: TextOptions,
        location: &Path,
        earlier: Survey,
    ) -> Result<Self> {
        let Survey { findings, rows, blank_rows } = weigh(&files, &text, earlier)?;
        for (column, _) in &text.declared {
            let known = findings.columns.iter().map(|finding| finding.name.as_str());
            name::position("column", column, known).within(|| "types")?;
        }
        let settled =
            findings.columns.iter().map(|one| one.clone().settle(&text, findings.semicolons, location));
        let (fields, columns): (Vec<_>, _) = settled.unzip();
        if fields.is_empty() {
            return Err(Error::data(format!(
                "{} is empty: it has no header and no rows",
                location.display()
            )));
        }
        let schema = Arc::new(Schema::new(fields));
        Ok(Self { schema, files, columns, text, findings: Arc::new(findings), rows, blank_rows })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn doubt(&self, column: usize) -> Option<&Doubt> {
        self.columns[column].doubt.as_ref()
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.iter().map(|(file, _)| file)
    }

    pub fn bytes(&self) -> u64 {
        self.files().map(|file| file.fingerprint.bytes).sum()
    }

    /// Whether the files behind `built` would now be read with another decimal mark in this column.
    pub fn changes_mark(&self, column: usize, built: &SourceInfo) -> bool {
        let earlier: Findings = record::read_trusted(&built.survey).unwrap_or_default();
        let finding =
            earlier.columns.iter().find(|own| name::same(&own.name, self.schema.field(column).name()));
        finding.filter(|finding| finding.evidence.has_either_mark()).is_some_and(|finding| {
            let (_, then) = finding.clone().settle(&self.text, earlier.semicolons, Path::new(""));
            then.parser.has_decimal_comma() != self.columns[column].parser.has_decimal_comma()
        })
    }

    /// What has settled its types.
    pub fn findings(&self) -> Survey {
        Survey { findings: Findings::clone(&self.findings), ..Survey::default() }
    }

    /// What a catalog keeps of it.
    pub fn info(&self, name: &str, files: Vec<FileRecord>) -> SourceInfo {
        let fields = self.schema.fields().iter();
        let mut survey = Vec::new();
        record::write(&self.findings, &mut survey);
        let columns = fields.map(|field| (field.name().clone(), field.data_type().to_string())).collect();
        SourceInfo { table: name.to_owned(), columns, survey, files }
    }

    /// Each file with its size, if all are Parquet files on disk that have just these columns already.
    pub fn plain_parquet(&self, columns: &Schema) -> Option<Vec<(&Path, u64)>> {
        let plain = self
            .files
            .iter()
            .all(|(source, content)| matches!((&source.whence, content), (Whence::Disk, Content::Parquet(file)) if file.has_plainly(columns)));
        plain.then(|| {
            self.files.iter().map(|(file, _)| (file.path.as_path(), file.fingerprint.bytes)).collect()
        })
    }

    /// Fails if a file is no longer as it was when the table was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        let mut on_disk = self.files.iter().filter(|(_, content)| !matches!(content, Content::Memory(_)));
        on_disk.try_for_each(|(file, _)| file.check_unchanged())
    }
}

fn weigh(files: &[(SourceFile, Content)], text: &TextOptions, earlier: Survey) -> Result<Survey> {
    let mut findings = earlier.findings;
    for (file, content) in files {
        let names = content.names().unwrap_or_default();
        for column in &names {
            let repeats = names.iter().filter(|other| name::same(column, other)).count() > 1;
            let conflict = &mut findings.of(column).conflict;
            if repeats {
                *conflict = Some(format!("{} has two columns named `{column}`", file.path.display()));
            }
        }
        for field in content.schema().iter().flat_map(|schema| schema.fields()) {
            findings.of(field.name()).widen(&canonical(field.data_type()), &file.path);
        }
    }
    let (text_rows, blank_rows) = survey_text(files, text, &mut findings)?;
    for (file, content) in files {
        let names = content.names().unwrap_or_default();
        for (key, value) in
            file.partitions.iter().filter(|(key, _)| !names.iter().any(|own| name::same(own, key)))
        {
            findings.of(key).evidence.see_partition(value.as_deref(), &file.path, text);
        }
        findings.semicolons |= matches!(content, Content::Text(file) if file.has_semicolons());
    }
    for (file, content) in files {
        let Some(mut names) = content.names() else { continue };
        names.extend(file.partitions.iter().map(|(key, _)| key.clone()));
        findings.see_names(&file.path, &names);
    }
    Ok(Survey {
        findings,
        rows: earlier.rows + text_rows + typed_rows(files),
        blank_rows: earlier.blank_rows + blank_rows,
    })
}

/// Weighs every value of the text files. Returns their rows, and the blank rows besides.
fn survey_text(
    files: &[(SourceFile, Content)],
    options: &TextOptions,
    findings: &mut Findings,
) -> Result<(u64, u64)> {
    let text = |at: usize| if let Content::Text(file) = &files[at].1 { Some(file) } else { None };
    let threads = for_each_part(
        files.len(),
        |at| text(at).map_or(Ok(Box::new(std::iter::empty())), |file| file.blocks(&files[at].0, options)),
        || (Findings::default(), 0, 0),
        |(findings, rows, blank_rows), at, block| {
            let Some(file) = text(at) else { return Ok(()) };
            let fields = file.split(block, options).at(&files[at].0.path)?;
            for (column, name) in fields.names.iter().enumerate() {
                findings.of(name).evidence.see(&fields, column, &files[at].0.path, options);
            }
            *rows += fields.lines.len() as u64;
            *blank_rows += fields.blank_rows;
            Ok(())
        },
    )?;
    let (mut rows, mut blank_rows) = (0, 0);
    for (found, more_rows, more_blank_rows) in threads {
        found
            .columns
            .into_iter()
            .for_each(|finding| findings.of(&finding.name).evidence.merge(finding.evidence));
        (rows, blank_rows) = (rows + more_rows, blank_rows + more_blank_rows);
    }
    Ok((rows, blank_rows))
}
