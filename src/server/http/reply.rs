//! Rows and errors as responses. A response is made whole first, so that its status is the truth.

use std::io::{self, Write};

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::ipc::writer::StreamWriter;
use serde::Serialize;
use serde_json::json;

use super::Call;
use crate::error::{Error, ErrorKind, Result};
use crate::model::ColumnType;
use crate::server::text;
use crate::sql::Rows;

const ARROW: &str = "application/vnd.apache.arrow.stream";
pub const JSON: &str = "application/json";

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status =
            StatusCode::from_u16(self.kind().http_status()).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="cubekv", charset="UTF-8""#)];
        let body = json!({ "error": self.to_string(), "kind": format!("{:?}", self.kind()).to_lowercase() });
        (status, (self.kind() == ErrorKind::Password).then_some(challenge), Json(body)).into_response()
    }
}

/// Some of a query's rows.
pub struct Window {
    pub rows: Rows,
    skip: usize,
    left: usize,
    /// Whether rows follow it, once it has been read.
    pub truncated: bool,
}

impl Window {
    pub fn new(rows: Rows, skip: usize, limit: Option<usize>) -> Self {
        Self { rows, skip, left: limit.unwrap_or(usize::MAX), truncated: false }
    }
}

impl From<RecordBatch> for Window {
    fn from(rows: RecordBatch) -> Self {
        Self::new(Rows::of(rows, std::iter::empty()), 0, None)
    }
}

impl Iterator for Window {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        let rows = if self.truncated { None } else { self.rows.next() };
        Some(rows?.map(|rows| {
            let skipped = self.skip.min(rows.num_rows());
            let taken = self.left.min(rows.num_rows() - skipped);
            (self.skip, self.left) = (self.skip - skipped, self.left - taken);
            self.truncated = skipped + taken < rows.num_rows();
            rows.slice(skipped, taken)
        }))
    }
}

/// A response's bytes, which count against the query's memory.
pub struct Body {
    bytes: Vec<u8>,
    most: usize,
    overflowed: bool,
}

impl Write for Body {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.overflowed |= self.bytes.len() + bytes.len() > self.most;
        if self.overflowed { Err(io::ErrorKind::OutOfMemory.into()) } else { self.bytes.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Body {
    /// Writes some JSON text, and then a value.
    pub fn json(&mut self, before: &str, value: &impl Serialize) -> Result<()> {
        self.write_all(before.as_bytes())?;
        Ok(serde_json::to_writer(self, value).map_err(io::Error::from)?)
    }
}

pub fn type_name(kind: &DataType) -> String {
    ColumnType::of(kind).map_or_else(|_| kind.to_string(), |kind| kind.to_string())
}

impl Call {
    pub(super) fn written(
        &self,
        kind: &'static str,
        write: impl FnOnce(&mut Body) -> Result<()>,
    ) -> Result<Response> {
        let mut body = Body { bytes: Vec::new(), most: self.service.options.memory, overflowed: false };
        match write(&mut body) {
            _ if body.overflowed => Err(Error::limit(format!(
                "the response is past the memory limit of {} bytes; ask for fewer rows, or use the PostgreSQL address",
                body.most
            ))),
            written => written.map(|()| ([(CONTENT_TYPE, kind)], body.bytes).into_response()),
        }
    }

    /// In the form that the client accepts. As JSON, a query's rows come with its `report`.
    pub(super) fn rows(&self, mut window: Window, report: bool) -> Result<Response> {
        let schema = window.rows.schema();
        if self.accept.contains(ARROW) {
            return self.written(ARROW, |body| {
                let mut writer = StreamWriter::try_new(body, &schema)?;
                window.try_for_each(|rows| Result::<_>::Ok(writer.write(&rows?)?))?;
                Ok(writer.finish()?)
            });
        }
        if self.accept.contains("text/csv") {
            return self
                .written("text/csv; charset=utf-8", |body| text::write_csv(&schema, &mut window, body));
        }
        self.written(JSON, |body| {
            let columns = schema
                .fields()
                .iter()
                .map(|own| json!({ "name": own.name(), "type": type_name(own.data_type()) }));
            body.json(r#"{"columns":"#, &Vec::from_iter(columns))?;
            body.write_all(br#","rows":"#)?;
            text::write_json(&schema, &mut window, body)?;
            if report {
                body.json(r#","truncated":"#, &window.truncated)?;
                body.json(r#","report":"#, &window.rows.report())?;
            }
            Ok(body.write_all(b"}\n")?)
        })
    }
}
