//! A result's columns as PostgreSQL types, and its rows as messages.

use std::sync::Arc;

use arrow_pg::datatypes::field_into_pg_type;
use arrow_pg::encoder::encode_value;
use bytes::{BufMut, BytesMut};
use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::{DataType, FieldRef, SchemaRef};
use pgwire::api::Type;
use pgwire::api::results::{DataRowEncoder, FieldFormat, FieldInfo};
use pgwire::messages::Message;
use pgwire::messages::data::{FieldDescription, MESSAGE_TYPE_BYTE_DATA_ROW, RowDescription};
use smallvec::SmallVec;

use super::value::{self, with_length};
use super::wire::without_nul;
use crate::error::{Error, Place, Result};
use crate::model::{ColumnType, Value};
use crate::sql::Rows;

/// The rows that are encoded in one step of a job.
const ROWS_AT_ONCE: usize = 2048;
const MOST_COLUMNS: usize = 1664;

/// The formats of a list of values: none is all text, and one stands for all.
#[derive(Clone, Default, PartialEq)]
pub struct Formats(pub SmallVec<[u16; 8]>);

impl Formats {
    pub fn is_binary(&self, at: usize, count: usize) -> Result<bool> {
        match self.0[..] {
            [] => Ok(false),
            [all] => Ok(all != 0),
            ref each if each.len() == count => Ok(each[at] != 0),
            ref each => Err(Error::invalid(format!("there are {} formats for {count} values", each.len()))),
        }
    }
}

pub fn type_of(field: &FieldRef) -> Result<Type> {
    let kind = field_into_pg_type(field).within(|| format!("column `{}`", field.name()))?;
    Ok(if kind == Type::UNKNOWN { Type::TEXT } else { kind })
}

/// A decimal's precision and scale, as PostgreSQL packs them.
pub fn modifier_of(kind: &DataType) -> i32 {
    match *kind {
        DataType::Decimal128(precision, scale @ 0..) => (i32::from(precision) << 16 | i32::from(scale)) + 4,
        _ => -1,
    }
}

pub struct Layout {
    schema: SchemaRef,
    /// Each column's type, and whether it goes in binary.
    columns: Vec<(Type, bool)>,
    formats: Formats,
    /// The message that describes it.
    pub description: BytesMut,
}

impl Layout {
    /// Unless the client is to be told `anew`, the types that it was `told` stand, as long as they hold the values.
    pub fn after(
        told: &mut Option<Arc<Self>>,
        schema: SchemaRef,
        formats: &Formats,
        anew: bool,
    ) -> Result<Arc<Self>> {
        if let Some(same) =
            told.as_ref().filter(|last| Arc::ptr_eq(&last.schema, &schema) && last.formats == *formats)
        {
            return Ok(same.clone());
        }
        let layout = Arc::new(Self::new(
            schema,
            formats,
            told.as_ref().filter(|_| !anew).map(|last| &last.columns[..]),
        )?);
        Ok(told.insert(layout).clone())
    }

    fn new(schema: SchemaRef, formats: &Formats, told: Option<&[(Type, bool)]>) -> Result<Self> {
        let count = schema.fields().len();
        let changed = || Error::invalid("the statement's columns have changed type; prepare it again");
        if count > MOST_COLUMNS {
            return Err(Error::limit(format!(
                "the result has {count} columns, and the limit is {MOST_COLUMNS}"
            )));
        }
        let column = |(at, field): (usize, &FieldRef)| {
            let own = type_of(field)?;
            let holds = |told: &&Type| {
                let wide = matches!(**told, Type::INT8 | Type::NUMERIC) && field.data_type().is_integer();
                own == **told || wide || field.data_type().is_null()
            };
            let kind = match told {
                Some(told) => told
                    .get(at)
                    .map(|(kind, _)| kind)
                    .filter(holds)
                    .filter(|_| told.len() == count)
                    .ok_or_else(changed)?
                    .clone(),
                None => own,
            };
            Ok((kind, formats.is_binary(at, count)?))
        };
        let columns: Vec<_> = schema.fields().iter().enumerate().map(column).collect::<Result<_>>()?;
        let describe = |(field, (kind, binary)): (&FieldRef, &(Type, bool))| {
            let (name, modifier) = (without_nul(field.name()), modifier_of(field.data_type()));
            FieldDescription::new(name, 0, 0, kind.oid(), -1, modifier, (*binary).into())
        };
        let mut description = BytesMut::new();
        RowDescription::new(schema.fields().iter().zip(&columns).map(describe).collect())
            .encode(&mut description)?;
        Ok(Self { schema, columns, formats: formats.clone(), description })
    }

    /// A row that fails leaves nothing of itself.
    fn put_row(
        &self,
        out: &mut BytesMut,
        mut column: impl FnMut(usize, &mut BytesMut) -> Result<()>,
    ) -> Result<()> {
        let start = out.len();
        out.put_u8(MESSAGE_TYPE_BYTE_DATA_ROW);
        let written = with_length(out, 4, |out| {
            out.put_u16(self.columns.len() as u16);
            (0..self.columns.len()).try_for_each(|at| column(at, out))
        });
        written.inspect_err(|_| out.truncate(start))
    }

    pub fn put_values(&self, row: &[Value<'_>], out: &mut BytesMut) -> Result<()> {
        self.put_row(out, |at, out| value::put(&row[at], &self.columns[at].0, self.columns[at].1, out))
    }

    fn put_batch(&self, rows: &RecordBatch, out: &mut BytesMut) -> Result<()> {
        let values =
            |column: &ArrayRef| ColumnType::of(column.data_type()).ok().map(|_| Value::from_array(column));
        let values: Vec<_> =
            rows.columns().iter().map(|column| values(column).transpose()).collect::<Result<_>>()?;
        (0..rows.num_rows()).try_for_each(|row| {
            self.put_row(out, |at, out| match (&values[at], &self.columns[at]) {
                (Some(values), (kind, binary)) => value::put(&values[row], kind, *binary, out),
                // Lists, intervals and the others that no cube holds.
                (None, (kind, binary)) => {
                    let format = if *binary { FieldFormat::Binary } else { FieldFormat::Text };
                    let field = FieldInfo::new(String::new(), None, None, kind.clone(), format);
                    let mut encoder = DataRowEncoder::new(Arc::new(vec![field.clone()]));
                    encode_value(&mut encoder, rows.column(at), row, self.schema.field(at), &field)?;
                    out.extend_from_slice(&encoder.take_row().data);
                    Ok(())
                }
            })
        })
    }
}

/// The rows of a query that have not been sent.
pub struct Unsent {
    rows: Rows,
    begun: Option<RecordBatch>,
}

impl Unsent {
    pub fn new(rows: Rows) -> Self {
        Self { rows, begun: None }
    }

    /// Encodes some rows, and no more than `most`. Gives their count, and itself unless they were the last.
    pub fn put(mut self, layout: &Layout, most: usize, out: &mut BytesMut) -> Result<(usize, Option<Self>)> {
        let (most, mut count) = (most.min(ROWS_AT_ONCE), 0);
        while count < most {
            let Some(rows) = self.begun.take().map(Ok).or_else(|| self.rows.next()).transpose()? else {
                return Ok((count, None));
            };
            let taken = rows.num_rows().min(most - count);
            layout.put_batch(&rows.slice(0, taken), out)?;
            self.begun = (taken < rows.num_rows()).then(|| rows.slice(taken, rows.num_rows() - taken));
            count += taken;
        }
        Ok((count, Some(self)))
    }
}
