//! `query`, its prompt, and `explain`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use cubekv::{Dialect, Error, ErrorKind, Report, Result, Rows, Session, Store};
use indicatif::{DecimalBytes, HumanCount};
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::arguments::SqlSettings;
use super::output::{
    Format, counts, print_error, print_json, print_rows, printable, rows_of, stdout, write_rows,
};
use super::save::save;

fn session(store: &Store, settings: &SqlSettings) -> Result<Session> {
    let session = store.session().cube_only(settings.cube_only).as_built(settings.as_built);
    Ok(settings
        .fallback
        .endpoint()?
        .into_iter()
        .fold(session.memory_limit(settings.memory), Session::fallback))
}

fn script(sql: String) -> Result<String> {
    Ok(if sql == "-" {
        io::read_to_string(io::stdin())?.trim_start_matches('\u{feff}').to_owned()
    } else {
        sql
    })
}

pub fn run(
    store: &Store,
    settings: &SqlSettings,
    sql: Option<String>,
    output: Option<&Path>,
    format: Format,
) -> Result<()> {
    let mut session = session(store, settings)?;
    match (sql, output) {
        (Some(sql), Some(path)) => save(path, |write| {
            session.run(&script(sql)?, |rows| {
                notify(&rows);
                write(rows)
            })
        }),
        (None, _) if io::stdin().is_terminal() => prompt(&mut session, format),
        (sql, _) => session.run(&script(sql.unwrap_or_else(|| "-".into()))?, |rows| print(rows, format)),
    }
}

fn notify(rows: &Rows) {
    rows.report().notices.iter().for_each(|notice| eprintln!("notice: {}", printable(notice)));
}

fn print(mut rows: Rows, format: Format) -> Result<()> {
    notify(&rows);
    write_rows(&rows.schema(), &mut rows, format, &mut stdout())
}

fn prompt(session: &mut Session, format: Format) -> Result<()> {
    let failed = |error: ReadlineError| Error::new(ErrorKind::Io, error);
    let (mut editor, mut pending) = (DefaultEditor::new().map_err(failed)?, String::new());
    // A prompt works without its history, so failing to load or save that is no error.
    let history: Option<PathBuf> = std::env::home_dir().map(|home| home.join(".cubekv_history"));
    history.iter().for_each(|history| drop(editor.load_history(history)));
    eprintln!("End a statement with `;`. Ctrl-D leaves.");
    loop {
        match editor.readline(if pending.is_empty() { "cubekv> " } else { "   ...> " }) {
            Ok(line) => pending.extend([line.as_str(), "\n"]),
            Err(ReadlineError::Interrupted) => pending.clear(),
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        }
        if pending.trim_end().ends_with(';') || pending.trim().is_empty() {
            let sql = std::mem::take(&mut pending);
            editor.add_history_entry(sql.trim_end()).map_err(failed)?;
            history.iter().for_each(|history| drop(editor.save_history(history)));
            session.run(&sql, |rows| print(rows, format)).unwrap_or_else(|error| print_error(&error));
        }
    }
}

pub fn rewrite(store: &Store, sql: String, dialect: Dialect, format: Format) -> Result<()> {
    let (statements, mut out) = (store.session().rewrite(&script(sql)?, dialect)?, stdout());
    if format == Format::Json {
        return print_json(&statements);
    }
    writeln!(out, "{}", statements.join(";\n"))?;
    Ok(out.flush()?)
}

pub fn explain(store: &Store, settings: &SqlSettings, sql: String, format: Format) -> Result<()> {
    session(store, settings)?.run(&script(sql)?, |mut rows| {
        rows.by_ref().try_for_each(|batch| batch.map(drop))?;
        let report = rows.report();
        let totals = [
            ("cells_read", report.cells_read),
            ("bytes_read", report.bytes_read),
            ("source_bytes_read", report.source_bytes_read),
        ];
        match format {
            Format::Json => print_json(&report),
            Format::Csv => print_rows(&rows_of(totals.map(|(name, count)| (name, counts([count]))))?, format),
            Format::Table => describe(&report),
        }
    })
}

fn describe(report: &Report) -> Result<()> {
    let mut lines = Vec::new();
    for read in &report.reads {
        let column = |(name, ranges): &(String, Option<String>)| {
            ranges.as_ref().map_or_else(|| name.clone(), |ranges| format!("{name} in {ranges}"))
        };
        let key: Vec<String> = read.key.iter().map(column).collect();
        let (cells, bytes) = (HumanCount(read.cells), DecimalBytes(read.bytes));
        lines.push(format!(
            "cube {}, cuboid {} ({}): {} segment(s), {} shard(s), {cells} cells, {bytes}",
            read.cube,
            read.cuboid,
            key.join(", "),
            read.segments,
            read.shards
        ));
    }
    lines.extend(report.passed_over.iter().map(|(cube, why)| format!("passed over cube {cube}: {why}")));
    lines.extend(report.notices.iter().cloned());
    lines.push(format!(
        "read {} cells in {} from cubes, and {} from source files",
        HumanCount(report.cells_read),
        DecimalBytes(report.bytes_read),
        DecimalBytes(report.source_bytes_read)
    ));
    let mut out = stdout();
    lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
    Ok(out.flush()?)
}
