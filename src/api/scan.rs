//! Range scans, as Arrow batches.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use datafusion::arrow::compute::{SortColumn, SortOptions, lexsort_to_indices, take_record_batch};
use datafusion::arrow::datatypes::{Field, Schema};

use super::Cube;
use super::cube::{find_dimensions, find_measures, names};
use crate::error::{Error, Place, Result};
use crate::lookup::{Answer, Filter, ReadStats, Reader, Request, Select};
use crate::model::{batch, name};

/// A GROUP BY over a cube: some dimensions, then the measures.
///
/// Rows come in the order of the dimensions, NULL first, unless another is asked for.
///
#[doc = include_str!("example.md")]
/// let cube = store.cube("sales")?;
/// let best = cube.scan().by(["city"]).filter("day >= '2024-05-01'").order_by(["revenue desc"]).limit(1).run()?;
/// assert_eq!(Value::from_array(best.column(0))?, ["Graz".into()]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Scan<'a> {
    cube: &'a Cube,
    by: Vec<String>,
    measures: Option<Vec<String>>,
    selects: Vec<(String, Select<'a>)>,
    conditions: Vec<String>,
    order: Vec<String>,
    limit: Option<usize>,
    rowkeys: bool,
    cuboid: Option<Vec<String>>,
}

impl<'a> Scan<'a> {
    pub(super) fn new(cube: &'a Cube) -> Self {
        let (by, selects, conditions, order) = Default::default();
        Self {
            cube,
            by,
            measures: None,
            selects,
            conditions,
            order,
            limit: None,
            rowkeys: false,
            cuboid: None,
        }
    }

    /// Groups by these dimensions. Without any, there is one row.
    pub fn by(self, dimensions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { by: names(dimensions), ..self }
    }

    /// Gives these measures in place of all.
    pub fn measures(self, measures: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { measures: Some(names(measures)), ..self }
    }

    /// Takes only the rows with these values of a dimension.
    pub fn select(mut self, dimension: &str, values: Select<'a>) -> Self {
        self.selects.push((dimension.to_owned(), values));
        self
    }

    /// Takes only the rows that meet a SQL condition on the dimensions.
    pub fn filter(mut self, condition: &str) -> Self {
        self.conditions.push(condition.to_owned());
        self
    }

    /// Sorts by columns of the result, each as `name`, `name asc` or `name desc`. NULL comes last.
    pub fn order_by(self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { order: names(columns), ..self }
    }

    /// Gives no more than the first `rows` rows.
    pub fn limit(self, rows: usize) -> Self {
        Self { limit: Some(rows), ..self }
    }

    /// Puts each cell's rowkey, in hex, in a first column. The dimensions must be a stored cuboid's.
    pub fn with_rowkeys(self) -> Self {
        Self { rowkeys: true, ..self }
    }

    /// Reads the stored cuboid of these dimensions in place of the cheapest, to measure a layout.
    pub fn from_cuboid(self, dimensions: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { cuboid: Some(names(dimensions)), ..self }
    }

    /// Reads the rows.
    pub fn run(&self) -> Result<RecordBatch> {
        self.run_with_stats().map(|(rows, _)| rows)
    }

    /// Reads the rows, and says what that cost.
    pub fn run_with_stats(&self) -> Result<(RecordBatch, ReadStats)> {
        let reader = &*self.cube.reader()?;
        let by = find_dimensions(reader, &self.by)?;
        let measures = self
            .measures
            .as_ref()
            .map_or_else(|| Ok(reader.schema().measures.clone()), |names| find_measures(reader, names))?;
        let mut filter = Filter::default();
        for (dimension, values) in &self.selects {
            filter.select(reader, reader.schema().dimension(dimension)?, values.clone())?;
        }
        self.conditions.iter().try_for_each(|condition| filter.sql(reader, condition))?;

        let cuboid = self
            .cuboid
            .as_ref()
            .map(|names| find_dimensions(reader, names).map(|all| reader.schema().holding(all)))
            .transpose()?;
        let request = Request { by: &by, measures: &measures };
        let mut answer = reader.scan(request, &filter, cuboid)?;

        match (
            self.limit.filter(|&limit| limit < answer.cells.len),
            self.order.first().map(|term| sort_key(term)),
        ) {
            (Some(limit), None) => answer.cells = answer.cells.take(&(0..limit as u32).collect::<Vec<_>>()),
            (Some(limit), Some((column, order))) if !self.rowkeys => {
                let leading = measures.iter().find(|measure| name::same(&measure.name, column));
                leading.into_iter().for_each(|measure| answer.keep_leading(measure, order, limit));
            }
            _ => {}
        }
        let mut columns: Vec<(String, ArrayRef)> = Vec::new();
        if self.rowkeys {
            columns.push((
                "rowkey".to_owned(),
                Arc::new(StringArray::from_iter_values(answer.rowkeys()?.iter().map(|key| hex(key)))),
            ));
        }
        columns.extend(columns_of(reader, request, &answer)?);
        Ok((self.ordered(batch_of(columns, answer.cells.len)?).within(|| "order by")?, answer.stats()))
    }

    fn ordered(&self, rows: RecordBatch) -> Result<RecordBatch> {
        if self.order.is_empty() {
            return Ok(rows);
        }
        let key = |term: &String| {
            let (column, order) = sort_key(term);
            let at = name::position(
                "column",
                column,
                rows.schema_ref().fields().iter().map(|field| field.name().as_str()),
            )?;
            Ok::<_, Error>(SortColumn { values: rows.column(at).clone(), options: Some(order) })
        };
        // Ties keep the order of the dimensions.
        let position = SortColumn {
            values: Arc::new(UInt32Array::from_iter_values(0..rows.num_rows() as u32)),
            options: None,
        };
        let keys: Vec<SortColumn> =
            self.order.iter().map(key).chain([Ok(position)]).collect::<Result<_>>()?;
        Ok(take_record_batch(&rows, &lexsort_to_indices(&keys, self.limit)?)?)
    }
}

/// A column's name, without any `asc` or `desc` after it.
fn sort_key(term: &str) -> (&str, SortOptions) {
    let (column, descending) = match term.trim().rsplit_once(' ') {
        Some((column, way)) if name::same(way, "asc") || name::same(way, "desc") => {
            (column, name::same(way, "desc"))
        }
        _ => (term, false),
    };
    (column, SortOptions { descending, nulls_first: false })
}

pub(super) fn columns_of(
    reader: &Reader,
    request: Request<'_>,
    answer: &Answer<'_>,
) -> Result<Vec<(String, ArrayRef)>> {
    let dimensions =
        request.by.iter().map(|&at| Ok((reader.schema().dimensions[at].name.clone(), answer.values(at)?)));
    dimensions
        .chain(request.measures.iter().map(|measure| Ok((measure.name.clone(), answer.measure(measure)?))))
        .collect()
}

pub(super) fn batch_of(columns: Vec<(String, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, _) = columns
        .into_iter()
        .map(|(name, array)| (Field::new(name, array.data_type().clone(), true), array))
        .unzip();
    batch(&Arc::new(Schema::new(fields)), arrays, rows)
}

/// The cuboid id, the shard and the columns, with a space between them.
fn hex(key: &[u8]) -> String {
    let parts = [&key[..8], &key[8..10], &key[10..]]
        .map(|part| part.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    parts.join(" ").trim_end().to_owned()
}
