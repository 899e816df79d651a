//! The JSON API. Each endpoint is a few calls to the library.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Call;
use super::reply::Window;
use crate::api::{Column, Cube};
use crate::error::{Error, Result};
use crate::expr::parse;
use crate::lookup::{Filter, Select};
use crate::model::Value;
use crate::server::number;
use crate::sql::{Cubes, Rows, check_sizes};

/// JSON that has not been read yet, so that a number keeps all its digits.
type Raw = Box<RawValue>;

fn parameter(json: &Raw) -> Result<Value<'static>> {
    match json.get() {
        "null" => Ok(Value::Null),
        truth @ ("true" | "false") => Ok((truth == "true").into()),
        text if text.starts_with('"') => {
            Ok(serde_json::from_str::<String>(text).map_err(Error::invalid)?.into())
        }
        nested if nested.starts_with(['[', '{']) => {
            Err(Error::invalid("a value cannot be a list or an object"))
        }
        digits => number::parse(digits),
    }
}

/// As text, which a lookup reads as its dimension's type.
fn key(json: &Raw) -> Result<Value<'static>> {
    parameter(json).map(|value| if value == Value::Null { value } else { value.to_string().into() })
}

impl Call {
    /// One version for the whole request.
    fn cube(&self) -> Result<Cube> {
        self.service.store.cube(&self.cube)?.snapshot()
    }
}

pub fn cubes(call: Call) -> Result<Response> {
    let describe = |name: &String| {
        let cube = call.service.store.cube(name)?.snapshot()?;
        let (stats, paths) = (cube.stats(), cube.definition()?.drill_paths()?);
        let columns = |all: Vec<Column>| {
            Vec::from_iter(
                all.into_iter().map(|own| json!({ "name": own.name, "type": own.kind.to_string() })),
            )
        };
        let stale = call.session.staleness(name).unwrap_or_else(|error| Some(error.to_string()));
        Ok(json!({
            "name": cube.name(),
            "version": cube.version(),
            "stale": stale,
            "rows": stats.rows,
            "segments": stats.segments,
            "cuboids": stats.cuboids.len(),
            "cells": stats.cells,
            "bytes": stats.bytes,
            "dimensions": columns(cube.dimensions()),
            "measures": columns(cube.measures()),
            "hierarchies": Vec::from_iter(paths.into_iter().map(|(_, path)| path)),
        }))
    };
    let names = call.service.store.cubes()?;
    let or_why = |name| {
        describe(name).unwrap_or_else(|error: Error| json!({ "name": name, "error": error.to_string() }))
    };
    Ok(Json(Vec::from_iter(names.iter().map(or_why))).into_response())
}

pub fn stats(call: Call) -> Result<Response> {
    Ok(Json(call.cube()?.stats()).into_response())
}

pub fn lattice(call: Call) -> Result<Response> {
    let cube = call.cube()?;
    let picture = crate::lab::lattice_svg(&cube.stats(), &cube.queries()?);
    Ok(([(CONTENT_TYPE, "image/svg+xml")], picture).into_response())
}

pub fn get(call: Call) -> Result<Response> {
    let lookup = call.cube()?.lookup(call.arguments.iter().map(|(dimension, _)| dimension))?;
    let values =
        call.arguments.iter().map(|(_, value)| Some(value.as_str()).filter(|&value| value != "\\N").into());
    call.rows(lookup.to_batch(lookup.get(&Vec::from_iter(values))?.as_slice())?.into(), false)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    dimensions: Vec<String>,
    keys: Vec<Vec<Raw>>,
    measures: Option<Vec<String>>,
}

/// A row for each key, in order.
pub fn get_many(call: Call) -> Result<Response> {
    let (asked, cube): (Keys, _) = (call.json()?, call.cube()?);
    let measures =
        asked.measures.unwrap_or_else(|| cube.measures().into_iter().map(|own| own.name).collect());
    let lookup = cube.lookup(&asked.dimensions)?.measures(&measures)?;
    let keys: Vec<Vec<_>> =
        asked.keys.iter().map(|values| values.iter().map(key).collect()).collect::<Result<_>>()?;
    let (mut cells, stop) = (Vec::new(), call.session.allowance().stop);
    for keys in keys.chunks(4096).take_while(|_| !stop.is_cancelled()) {
        cells.extend(lookup.get_many(keys)?);
    }
    let found: ArrayRef = Arc::new(BooleanArray::from_iter(cells.iter().map(|cell| Some(cell.is_some()))));
    let cells = cells.into_iter().map(|cell| cell.unwrap_or_else(|| vec![Value::Null; measures.len()]));
    let rows = lookup.to_batch(&Vec::from_iter(cells))?;
    let names = rows.schema_ref().fields().iter().map(|field| field.name().as_str());
    let columns = [("cell__found", found)].into_iter().chain(names.zip(rows.columns().iter().cloned()));
    call.rows(RecordBatch::try_from_iter(columns)?.into(), false)
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Range {
    by: Vec<String>,
    measures: Option<Vec<String>>,
    /// A list of values for each dimension.
    select: BTreeMap<String, Vec<Raw>>,
    #[serde(rename = "where")]
    condition: Option<String>,
    order_by: Vec<String>,
    limit: Option<usize>,
}

pub fn scan(call: Call) -> Result<Response> {
    let (asked, cube): (Range, _) = (call.json()?, call.cube()?);
    let measures =
        asked.measures.unwrap_or_else(|| cube.measures().into_iter().map(|own| own.name).collect());
    let mut scan = cube.scan().by(&asked.by).measures(&measures).order_by(&asked.order_by);
    // The same filter is made here too, to weigh the answer before it is read.
    let (reader, mut filter) = (call.service.store.reader(&call.cube)?, Filter::default());
    for (dimension, values) in &asked.select {
        let values = Select::AnyOf(values.iter().map(key).collect::<Result<_>>()?);
        filter.select(&reader, reader.schema().dimension(dimension)?, values.clone())?;
        scan = scan.select(dimension, values);
    }
    if let Some(condition) = &asked.condition {
        check_sizes(&mut parse::expression(condition)?)?;
        filter.sql(&reader, condition)?;
        scan = scan.filter(condition);
    }
    let by: Vec<usize> =
        asked.by.iter().map(|name| reader.schema().dimension(name)).collect::<Result<_>>()?;
    call.session.allowance().take(&reader, &by, measures.len(), &filter)?;
    call.rows(scan.limit(asked.limit.unwrap_or(usize::MAX)).run()?.into(), false)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sql {
    sql: String,
    #[serde(default)]
    parameters: Vec<Raw>,
    limit: Option<usize>,
}

fn run(call: &mut Call) -> Result<Window> {
    let asked: Sql = call.json()?;
    let values: Vec<_> = asked.parameters.iter().map(parameter).collect::<Result<_>>()?;
    let rows: Rows = call.session.execute(&call.session.prepare(&asked.sql)?, &values)?;
    Ok(Window::new(rows, 0, asked.limit))
}

pub fn query(mut call: Call) -> Result<Response> {
    let rows = run(&mut call)?;
    call.rows(rows, true)
}

pub fn explain(mut call: Call) -> Result<Response> {
    let mut window = run(&mut call)?;
    window.try_for_each(|rows| rows.map(drop))?;
    Ok(Json(window.rows.report()).into_response())
}
