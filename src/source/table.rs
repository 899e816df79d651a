//! A table of one or more files, with one type for each column.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use rayon::prelude::*;

use super::conform::{canonical, presented, widened};
use super::listing::{self, SourceFile};
use super::orc::OrcFile;
use super::parallel::for_each_part;
use super::parquet::ParquetFile;
use super::reading::Batches;
use super::text::{Evidence, Parser, TextFile, TextOptions};
use crate::error::{Error, Place, Result};
use crate::model::{ColumnType, Format, Table, name};
use crate::store::Fingerprint;

pub struct SourceTable {
    pub(super) files: Vec<(SourceFile, Content)>,
    pub(super) columns: Vec<Column>,
    pub(super) text: TextOptions,
    schema: SchemaRef,
    /// The rows in all, where known.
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

pub(super) struct Column {
    pub parser: Parser,
    doubt: Option<Doubt>,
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

/// What the files say of one column.
#[derive(Default)]
struct Finding {
    name: String,
    declared: Option<ColumnType>,
    /// The type that holds it in every typed file so far.
    typed: Option<DataType>,
    evidence: Evidence,
    /// Why it cannot be read at all.
    conflict: Option<String>,
    /// Why it cannot be read without a declared type.
    mismatch: Option<String>,
}

#[derive(Default)]
struct Findings {
    columns: Vec<Finding>,
    positions: HashMap<String, usize>,
}

impl Findings {
    fn of(&mut self, column: &str) -> &mut Finding {
        let at = *self.positions.entry(name::fold(column)).or_insert(self.columns.len());
        if at == self.columns.len() {
            self.columns.push(Finding { name: column.trim().to_owned(), ..Finding::default() });
        }
        &mut self.columns[at]
    }
}

impl Content {
    fn open(file: &SourceFile, table: &Table, text: &TextOptions) -> Result<Self> {
        match table.format.map_or_else(|| file.format(), Ok)? {
            Format::Parquet => ParquetFile::open(&file.path).map(Self::Parquet),
            Format::Orc => OrcFile::open(&file.path).map(Self::Orc),
            format => TextFile::open(&file.path, format, text).map(Self::Text),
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
    pub fn read(&self, path: &Path, part: usize, columns: &[usize]) -> Result<Batches> {
        match self {
            Self::Parquet(file) => file.read(path, part, columns),
            Self::Orc(file) => file.read(path, part, columns),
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

impl SourceTable {
    /// Reads what is needed to settle the types: each footer, and all of each text file.
    /// `expected` are names that its header is likely to hold.
    pub fn open(table: &Table, folder: &Path, expected: &[String]) -> Result<Self> {
        let text = TextOptions::new(table, expected)?;
        let open = |file: SourceFile| Content::open(&file, table, &text).map(|content| (file, content));
        let files: Vec<_> =
            listing::list(folder, &table.path)?.into_par_iter().map(open).collect::<Result<_>>()?;
        if files.is_empty() {
            return Err(Error::data(format!("no file matches {}", folder.join(&table.path).display())));
        }
        Self::survey(files, table, text, folder)
    }

    /// A table of batches that share one schema.
    pub fn in_memory(name: &str, batches: Vec<RecordBatch>) -> Result<Self> {
        if batches.is_empty()
            || batches.iter().any(|batch| batch.schema_ref().fields() != batches[0].schema_ref().fields())
        {
            return Err(Error::invalid("a table in memory needs one or more batches, all of one schema"));
        }
        let bytes = batches.iter().map(|batch| batch.get_array_memory_size() as u64).sum();
        let fingerprint = Fingerprint { path: String::new(), bytes, modified: 0, hash: None };
        let (file, table) =
            (SourceFile { path: name.into(), fingerprint, partitions: Vec::new() }, Table::default());
        Self::survey(
            vec![(file, Content::Memory(batches))],
            &table,
            TextOptions::new(&table, &[])?,
            Path::new(""),
        )
    }

    fn survey(
        files: Vec<(SourceFile, Content)>,
        table: &Table,
        text: TextOptions,
        folder: &Path,
    ) -> Result<Self> {
        let mut findings = Findings::default();
        for (file, content) in &files {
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
        let (text_rows, blank_rows) = survey_text(&files, &text, &mut findings)?;
        for (at, (file, content)) in files.iter().enumerate() {
            let names = content.names().unwrap_or_default();
            for (key, value) in
                file.partitions.iter().filter(|(key, _)| !names.iter().any(|own| name::same(own, key)))
            {
                findings.of(key).evidence.see_partition(value.as_deref(), at, &text);
            }
        }
        for (column, kind) in &text.declared {
            let known = findings.columns.iter().map(|finding| finding.name.as_str());
            let at = name::position("column", column, known).within(|| "types")?;
            findings.columns[at].declared = Some(kind.clone());
        }
        note_missing_columns(&files, &mut findings.columns);

        let paths: Vec<&Path> = files.iter().map(|(file, _)| file.path.as_path()).collect();
        let semicolons =
            files.iter().any(|(_, content)| matches!(content, Content::Text(file) if file.has_semicolons()));
        let (fields, columns): (Vec<_>, _) =
            findings.columns.into_iter().map(|finding| finding.settle(&text, semicolons, &paths)).unzip();
        if fields.is_empty() {
            return Err(Error::data(format!(
                "{} is empty: it has no header and no rows",
                folder.join(&table.path).display()
            )));
        }
        let rows = text_rows + files.iter().flat_map(|(_, content)| content.parts()).sum::<u64>();
        Ok(Self { schema: Arc::new(Schema::new(fields)), files, columns, text, rows, blank_rows })
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    pub fn doubt(&self, column: usize) -> Option<&Doubt> {
        self.columns[column].doubt.as_ref()
    }

    pub fn fingerprints(&self) -> Vec<Fingerprint> {
        self.files.iter().map(|(file, _)| file.fingerprint.clone()).collect()
    }

    /// Reads every byte of every file.
    pub fn hashed_fingerprints(&self) -> Result<Vec<Fingerprint>> {
        let hashed = |(file, content): &(SourceFile, Content)| {
            let hash = (!matches!(content, Content::Memory(_)))
                .then(|| super::freshness::content_hash(&file.path))
                .transpose()?;
            Ok(Fingerprint { hash, ..file.fingerprint.clone() })
        };
        self.files.par_iter().map(hashed).collect()
    }

    /// Each file with its size, if all are Parquet files that have just these columns already.
    pub fn plain_parquet(&self, columns: &Schema) -> Option<Vec<(&Path, u64)>> {
        let plain = self
            .files
            .iter()
            .all(|(_, content)| matches!(content, Content::Parquet(file) if file.has_plainly(columns)));
        plain.then(|| {
            self.files.iter().map(|(file, _)| (file.path.as_path(), file.fingerprint.bytes)).collect()
        })
    }

    /// Fails if a file is no longer as it was when the table was opened.
    pub fn check_unchanged(&self) -> Result<()> {
        for (file, _) in self.files.iter().filter(|(_, content)| !matches!(content, Content::Memory(_))) {
            if listing::fingerprint(Path::new(&file.fingerprint.path), &file.path)? != file.fingerprint {
                return Err(Error::data("it changed while it was read; build again when it is complete"))
                    .at(&file.path);
            }
        }
        Ok(())
    }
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
        |at| {
            text(at).map_or(Ok(Box::new(std::iter::empty())), |file| file.blocks(&files[at].0.path, options))
        },
        || (Findings::default(), 0, 0),
        |(findings, rows, blank_rows), at, block| {
            let Some(file) = text(at) else { return Ok(()) };
            let fields = file.split(block, options).at(&files[at].0.path)?;
            for (column, name) in fields.names.iter().enumerate() {
                findings.of(name).evidence.see(&fields, column, at, options);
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

/// Reading a column as NULL in the files that lack it would hide a misspelt header.
fn note_missing_columns(files: &[(SourceFile, Content)], findings: &mut [Finding]) {
    for (file, content) in files {
        let Some(mut names) = content.names() else { continue };
        names.extend(file.partitions.iter().map(|(key, _)| key.clone()));
        for finding in findings.iter_mut().filter(|finding| finding.conflict.is_none()) {
            if !names.iter().any(|own| name::same(own, &finding.name)) {
                let path = file.path.display();
                finding.conflict = Some(format!(
                    "{path} has no column `{}`, which other files of its table have",
                    finding.name
                ));
            }
        }
    }
}

impl Finding {
    fn widen(&mut self, kind: &DataType, path: &Path) {
        let earlier = self.typed.get_or_insert_with(|| kind.clone());
        match widened(earlier, kind) {
            Some(wider) => *earlier = wider,
            None => {
                let shown =
                    |kind| ColumnType::of(kind).map_or_else(|_| kind.to_string(), |kind| kind.to_string());
                self.mismatch.get_or_insert(format!(
                    "{}: column `{}` is a {} there and a {} elsewhere; give it one type under `types`",
                    path.display(),
                    self.name,
                    shown(kind),
                    shown(earlier)
                ));
            }
        }
    }

    fn settle(mut self, options: &TextOptions, semicolons: bool, paths: &[&Path]) -> (Field, Column) {
        let (mut parser, doubt) =
            self.evidence.decide(&self.name, self.declared.clone(), options, semicolons, paths);
        if self.declared.is_some() || !self.evidence.is_empty() {
            self.typed = self.typed.filter(|_| self.declared.is_none());
            self.widen(&presented(&parser.kind), paths[paths.len() - 1]);
        }
        let data_type = self.typed.unwrap_or(DataType::Null);
        parser.kind = ColumnType::of(&data_type).unwrap_or(ColumnType::Text);
        let refusal = self.conflict.or(self.mismatch.filter(|_| self.declared.is_none()));
        let doubt = refusal.map(|message| Doubt { message, weight: Weight::Fatal }).or(doubt);
        (Field::new(self.name, data_type, true), Column { parser, doubt })
    }
}
