//! Reads some of a table's columns, in parallel, as batches in the table's types.

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt32Array, new_null_array};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::{FilterBuilder, take};
use datafusion::arrow::error::ArrowError;

use super::conform::convert;
use super::parallel::{Parts, for_each_part};
use super::table::{Content, SourceTable};
use super::text::Block;
use crate::error::{Error, Place, Result};
use crate::expr::Bound;
use crate::model::name;

pub(super) const BATCH_ROWS: usize = 16_384;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>>>;

/// What to read.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub columns: &'a [usize],
    /// A condition on this table alone, whose columns are among `columns`.
    pub filter: Option<&'a Bound>,
}

/// Rows of one file that met the filter.
pub struct Batch<'a> {
    pub rows: usize,
    /// The rows that were read to find them.
    pub rows_read: usize,
    arrays: Vec<ArrayRef>,
    origin: Origin<'a>,
    kept: Option<BooleanBuffer>,
}

/// Where a run of rows came from.
#[derive(Clone, Copy)]
struct Origin<'a> {
    table: &'a SourceTable,
    reading: Reading<'a>,
    file: usize,
    part: usize,
    position: Position<'a>,
}

#[derive(Clone, Copy)]
enum Position<'a> {
    Lines(&'a [u64]),
    RowsBefore(u64),
}

enum Part {
    Block(Block),
    Typed { rows_before: u64 },
}

impl Batch<'_> {
    /// One of the columns that were asked for.
    pub fn column(&self, column: usize) -> &ArrayRef {
        &self.arrays[self.origin.slot(column)]
    }

    /// The position of its file in its table.
    pub fn file(&self) -> usize {
        self.origin.file
    }

    /// That, and the position in the file of the row group or block that it is from.
    pub fn part(&self) -> (usize, usize) {
        (self.origin.file, self.origin.part)
    }

    /// The file and the line or row of one of its rows, for a message.
    pub fn place(&self, row: usize) -> String {
        self.origin.place(self.kept.as_ref(), row)
    }
}

impl<'a> Origin<'a> {
    fn slot(&self, column: usize) -> usize {
        self.reading.columns.iter().position(|&read| read == column).expect("the column was asked for")
    }

    fn place(&self, kept: Option<&BooleanBuffer>, row: usize) -> String {
        let row = kept.and_then(|kept| kept.set_indices().nth(row)).unwrap_or(row);
        let path = self.table.files[self.file].0.path.display();
        match self.position {
            Position::Lines(lines) => format!("{path}, line {}", lines[row]),
            Position::RowsBefore(before) => format!("{path}, row {}", before + row as u64 + 1),
        }
    }

    fn placed<T>(
        &self,
        column: usize,
        kept: Option<&BooleanBuffer>,
        result: Result<T, (usize, Error)>,
    ) -> Result<T> {
        let name = self.table.schema().field(column).name();
        result.or_else(|(row, error)| {
            Err(error).within(|| format!("{}, column `{name}`", self.place(kept, row)))
        })
    }

    /// A column in the table's type. One that the file lacks comes from its folders, or is NULL.
    fn conformed(
        &self,
        column: usize,
        raw: Option<&ArrayRef>,
        rows: usize,
        kept: Option<&BooleanBuffer>,
    ) -> Result<ArrayRef> {
        let (field, parser) = (self.table.schema().field(column), &self.table.columns[column].parser);
        if let Some(raw) = raw {
            return self.placed(column, kept, convert(raw, field.data_type(), parser));
        }
        let file = &self.table.files[self.file].0;
        let value = file
            .partitions
            .iter()
            .rfind(|(key, _)| name::same(key, field.name()))
            .and_then(|(_, value)| value.as_deref());
        if value.is_none() {
            return Ok(new_null_array(field.data_type(), rows));
        }
        let one = parser.parse([value].into_iter()).and_then(|one| convert(&one, field.data_type(), parser));
        Ok(take(&one.map_err(|(_, error)| error).at(&file.path)?, &UInt32Array::from_value(0, rows), None)?)
    }

    /// Filters the file's own arrays first, so that only the rows that remain are converted.
    fn batch(self, mut raw: Vec<Option<ArrayRef>>, rows_read: usize) -> Result<Batch<'a>> {
        let (mut rows, mut kept) = (rows_read, None);
        if let Some(filter) = self.reading.filter {
            let column = |column: usize| self.conformed(column, raw[self.slot(column)].as_ref(), rows, None);
            let met = filter.rows_where(true, rows, |read| column(read.column)).within(|| "filter")?;
            if met.count_set_bits() < rows {
                let predicate = FilterBuilder::new(&BooleanArray::from(met.clone())).optimize().build();
                for array in raw.iter_mut().flatten() {
                    *array = predicate.filter(array)?;
                }
                (rows, kept) = (predicate.count(), Some(met));
            }
        }
        let columns = self.reading.columns.iter().zip(&raw);
        let arrays = columns
            .map(|(&column, raw)| self.conformed(column, raw.as_ref(), rows, kept.as_ref()))
            .collect::<Result<_>>()?;
        Ok(Batch { rows, rows_read, arrays, origin: self, kept })
    }
}

impl SourceTable {
    /// Gives each batch to the state of the thread that read it, and returns the states.
    pub fn read<S: Send>(
        &self,
        reading: Reading<'_>,
        start: impl Fn() -> S + Sync,
        each: impl Fn(&mut S, &Batch<'_>) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        self.read_only(None, reading, start, each)
    }

    /// Reads just these parts, which are in order, as [`Batch::part`] names them; or all.
    pub fn read_only<S: Send>(
        &self,
        only: Option<&[(usize, usize)]>,
        reading: Reading<'_>,
        start: impl Fn() -> S + Sync,
        each: impl Fn(&mut S, &Batch<'_>) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        for_each_part(
            self.files.len(),
            |file| {
                let wanted =
                    move |part: usize| only.is_none_or(|parts| parts.binary_search(&(file, part)).is_ok());
                let own = only.map(|parts| parts.iter().rfind(|(own, _)| *own == file));
                let count = own.map_or(usize::MAX, |last| last.map_or(0, |&(_, part)| part + 1));
                let numbered = self
                    .parts(file)?
                    .take(count)
                    .enumerate()
                    .filter(move |(at, part)| part.is_err() || wanted(*at));
                Ok(Box::new(numbered.map(|(at, part)| part.map(|part| (at, part)))))
            },
            start,
            |state, file, part| self.read_part(reading, file, part, &mut |batch| each(state, batch)),
        )
    }

    fn parts(&self, file: usize) -> Result<Parts<'_, Part>> {
        let (source, content) = &self.files[file];
        if let Content::Text(text) = content {
            return Ok(Box::new(text.blocks(source, &self.text)?.map(|block| block.map(Part::Block))));
        }
        Ok(Box::new(content.parts().into_iter().scan(0, |total, rows| {
            Some(Ok(Part::Typed { rows_before: std::mem::replace(total, *total + rows) }))
        })))
    }

    fn read_part(
        &self,
        reading: Reading<'_>,
        file: usize,
        (number, part): (usize, Part),
        each: &mut dyn FnMut(&Batch<'_>) -> Result<()>,
    ) -> Result<()> {
        let (source, content) = &self.files[file];
        let own_columns = |names: &[&String]| -> Vec<Option<usize>> {
            let own = |&column: &usize| {
                names.iter().position(|own| name::same(own, self.schema().field(column).name()))
            };
            reading.columns.iter().map(own).collect()
        };
        match (content, part) {
            (Content::Text(text), Part::Block(block)) => {
                let fields = text.split(block, &self.text).at(&source.path)?;
                let own = own_columns(&Vec::from_iter(&fields.names));
                for (start, lines) in (0..).step_by(BATCH_ROWS).zip(fields.lines.chunks(BATCH_ROWS)) {
                    let origin =
                        Origin { table: self, reading, file, part: number, position: Position::Lines(lines) };
                    let parse = |column: usize, own: usize| {
                        let texts = fields.texts(own, start..start + lines.len(), &self.text);
                        origin.placed(column, None, self.columns[column].parser.parse(texts))
                    };
                    let raw = reading
                        .columns
                        .iter()
                        .zip(&own)
                        .map(|(&column, own)| own.map(|own| parse(column, own)).transpose());
                    each(&origin.batch(raw.collect::<Result<_>>()?, lines.len())?)?;
                }
                Ok(())
            }
            (_, Part::Typed { mut rows_before }) => {
                let schema = content.schema().expect("a typed file has a schema");
                let own = own_columns(&Vec::from_iter(schema.fields().iter().map(|field| field.name())));
                let mut projection: Vec<usize> = own.iter().flatten().copied().collect();
                projection.sort_unstable();
                for batch in content.read(source, number, &projection).at(&source.path)? {
                    let batch = batch.at(&source.path)?;
                    for start in (0..batch.num_rows()).step_by(BATCH_ROWS) {
                        let rows = BATCH_ROWS.min(batch.num_rows() - start);
                        let array = |own: usize| {
                            batch.column(projection.partition_point(|&read| read < own)).slice(start, rows)
                        };
                        let origin = Origin {
                            table: self,
                            reading,
                            file,
                            part: number,
                            position: Position::RowsBefore(rows_before),
                        };
                        each(&origin.batch(own.iter().map(|own| own.map(array)).collect(), rows)?)?;
                        rows_before += rows as u64;
                    }
                }
                Ok(())
            }
            (_, Part::Block(_)) => unreachable!("only text comes in blocks"),
        }
    }
}
