//! SQLite at its best: a clustered key, prepared statements, the file mapped, and one lock and one
//! transaction for the whole run.

use std::path::Path;

use cubekv::{Store, Value};
use rusqlite::config::DbConfig;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Statement, params_from_iter};

use crate::{Engine, RANGE_PREFIX, Result, Row, Sums};

/// A primary key cannot hold NULL, so -1 stands for it.
fn parameter<'a>(value: &'a Value<'_>) -> ValueRef<'a> {
    match value {
        Value::Text(text) => ValueRef::Text(text.as_bytes()),
        &Value::Integer(number) => ValueRef::Integer(number as i64),
        &Value::Date(days) => ValueRef::Integer(days.into()),
        _ => ValueRef::Integer(-1),
    }
}

pub fn load(path: &Path, key: &[&str], rows: &[Row]) -> Result<Connection> {
    let (database, columns, cache) = (Connection::open(path)?, key.join(", "), Store::DEFAULT_CACHE_BYTES);
    // Otherwise each new binding may plan the statement again.
    database.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    database.execute_batch(&format!(
        "pragma locking_mode = exclusive; pragma journal_mode = off; pragma synchronous = off;
         pragma mmap_size = {cache}; pragma cache_size = -{};
         create table cells ({columns}, a, b, c, primary key ({columns})) without rowid; begin",
        cache / 1024
    ))?;
    let mut insert =
        database.prepare(&format!("insert into cells values ({}?, ?, ?)", "?, ".repeat(key.len())))?;
    for (key, sums) in rows {
        insert.execute(params_from_iter(key.iter().map(parameter).chain(sums.map(ValueRef::Integer))))?;
    }
    drop(insert);
    database.execute_batch("commit; vacuum; begin")?;
    Ok(database)
}

pub struct Prepared<'a> {
    point: Statement<'a>,
    range: Statement<'a>,
}

impl<'a> Prepared<'a> {
    pub fn new(database: &'a Connection, key: &[&str]) -> Result<Self> {
        let equal = |columns: &[&str]| columns.join(" = ? and ") + " = ?";
        Ok(Self {
            point: database.prepare(&format!("select a, b, c from cells where {}", equal(key)))?,
            range: database.prepare(&format!(
                "select sum(a), sum(b), sum(c) from cells where {}",
                equal(&key[..RANGE_PREFIX])
            ))?,
        })
    }
}

fn query(statement: &mut Statement<'_>, key: &[Value<'_>]) -> Result<Sums> {
    Ok(statement.query_row(params_from_iter(key.iter().map(parameter)), |row| {
        Ok([row.get(0)?, row.get(1)?, row.get(2)?])
    })?)
}

impl Engine for Prepared<'_> {
    fn point(&mut self, key: &[Value<'static>]) -> Result<Sums> {
        query(&mut self.point, key)
    }

    fn range(&mut self, prefix: &[Value<'static>]) -> Result<Sums> {
        query(&mut self.range, prefix)
    }
}
