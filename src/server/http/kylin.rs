//! The three endpoints of Kylin's REST API that its Python client and Superset use.
//!
//! A store is one project, so any project's name is taken.

use std::io::Write;
use std::time::Instant;

use axum::Json;
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::arrow::util::display::FormatOptions;
use serde::Deserialize;
use serde_json::json;

use super::reply::{JSON, Window};
use super::{Call, guard};
use crate::error::Result;
use crate::model::ColumnType;
use crate::server::text;
use crate::sql::Listed;

const TIMESTAMP: &str = "%Y-%m-%d %H:%M:%S%.f";

/// The name and number of a JDBC type, and its precision and scale.
fn jdbc_type(kind: &DataType) -> (&'static str, i32, u8, i8) {
    match ColumnType::of(kind).unwrap_or(ColumnType::Text) {
        ColumnType::Boolean => ("BOOLEAN", 16, 1, 0),
        // A sum of integers is a BIGINT in Kylin, and its client would round a DECIMAL to a float.
        ColumnType::Integer | ColumnType::Decimal { scale: ..=0, .. } => ("BIGINT", -5, 19, 0),
        ColumnType::Decimal { precision, scale } => ("DECIMAL", 3, precision, scale),
        ColumnType::Float | ColumnType::Double => ("DOUBLE", 8, 15, 0),
        ColumnType::Date => ("DATE", 91, 0, 0),
        ColumnType::Timestamp { .. } => ("TIMESTAMP", 93, 0, 0),
        ColumnType::Text | ColumnType::Time => ("VARCHAR", 12, 0, 0),
    }
}

pub async fn authentication(headers: HeaderMap) -> Response {
    let user = guard::credentials(&headers).map_or_else(|| "anonymous".to_owned(), |(user, _)| user);
    Json(json!({ "userDetails": { "username": user, "authorities": [{ "authority": "ROLE_ANALYST" }] } }))
        .into_response()
}

/// Names are in capitals, as the datasets that were saved from Kylin have them.
pub fn tables_and_columns(call: Call) -> Result<Response> {
    let describe = |table: Listed| {
        let (schema, name) = (table.schema.to_ascii_uppercase(), table.name.to_ascii_uppercase());
        let column = |(position, field): (usize, &FieldRef)| {
            let (kind, number, precision, scale) = jdbc_type(field.data_type());
            json!({
                "table_SCHEM": schema,
                "table_NAME": name,
                "column_NAME": field.name().to_ascii_uppercase(),
                "data_TYPE": number,
                "type_NAME": if kind == "DECIMAL" { format!("DECIMAL({precision},{scale})") } else { kind.to_owned() },
                "column_SIZE": precision,
                "decimal_DIGITS": scale,
                "nullable": 1,
                "is_NULLABLE": "YES",
                "ordinal_POSITION": position,
            })
        };
        let columns = Vec::from_iter((1..).zip(table.columns.fields()).map(column));
        json!({ "table_SCHEM": schema, "table_NAME": name, "table_TYPE": "TABLE", "columns": columns })
    };
    Ok(Json(Vec::from_iter(call.session.listed()?.into_iter().map(describe))).into_response())
}

#[derive(Deserialize)]
struct Request {
    sql: String,
    offset: Option<usize>,
    /// Zero is none.
    limit: Option<usize>,
}

/// Clients look for a query's failure in the body.
pub fn query(mut call: Call) -> Result<Response> {
    let asked = call.json()?;
    answer(&mut call, asked).or_else(|error| {
        Ok(Json(json!({ "isException": true, "exceptionMessage": error.to_string() })).into_response())
    })
}

fn answer(call: &mut Call, asked: Request) -> Result<Response> {
    let (began, rows) = (Instant::now(), call.session.query(&asked.sql)?);
    let column = |field: &FieldRef| {
        let (kind, number, precision, scale) = jdbc_type(field.data_type());
        json!({
            "label": field.name(),
            "name": field.name(),
            "columnType": number,
            "columnTypeName": kind,
            "displaySize": precision,
            "precision": precision,
            "scale": scale,
            "isNullable": 1,
        })
    };
    let columns = Vec::from_iter(rows.schema().fields().iter().map(column));
    let mut window = Window::new(rows, asked.offset.unwrap_or(0), asked.limit.filter(|&limit| limit > 0));
    let formats =
        FormatOptions::new().with_timestamp_format(Some(TIMESTAMP)).with_timestamp_tz_format(Some(TIMESTAMP));
    call.written(JSON, |body| {
        body.json(r#"{"isException":false,"exceptionMessage":null,"columnMetas":"#, &columns)?;
        body.write_all(br#","results":["#)?;
        let mut before = "";
        text::each_row_as(&formats, &mut window, |row| body.json(std::mem::replace(&mut before, ","), &row))?;
        let report = window.rows.report();
        body.json(r#"],"cube":"#, &report.reads.first().map(|read| format!("CUBE[name={}]", read.cube)))?;
        body.json(r#","partial":"#, &window.truncated)?;
        body.json(r#","pushDown":"#, &(report.source_bytes_read > 0))?;
        body.json(r#","totalScanCount":"#, &report.cells_read)?;
        body.json(r#","duration":"#, &began.elapsed().as_millis())?;
        Ok(body.write_all(b"}\n")?)
    })
}
