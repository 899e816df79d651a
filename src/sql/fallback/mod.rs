//! Sends a query that needs fact files to Hive or Spark SQL, through the `beeline` client.
//!
//! beeline prints NULL as it prints the text `NULL`, so the endpoint is asked for each value in hex.

mod beeline;

use std::ffi::OsString;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, StringBuilder};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr};
use tokio_util::sync::CancellationToken;

use super::Dialect;
use super::portable::Portable;
use super::report::Rows;
use crate::error::{Error, Place, Result};
use crate::model::{Zone, batch};

const BATCH_ROWS: usize = 8192;

/// A Hive or Spark SQL endpoint that has the store's source tables, under the same names.
#[derive(Clone)]
pub struct Fallback {
    url: String,
    dialect: Dialect,
    program: OsString,
}

impl Fallback {
    /// `url` is as in `jdbc:hive2://host:10000/default;user=ann;password=…`, and is never shown.
    pub fn new(url: &str, dialect: Dialect) -> Result<Self> {
        if !url.starts_with("jdbc:hive2://") || !url.bytes().all(|next| next.is_ascii_graphic()) {
            return Err(Error::invalid(
                "write the fallback as jdbc:hive2://HOST:PORT/DATABASE, in ASCII without spaces",
            ));
        }
        if !dialect.is_hadoops() {
            return Err(Error::invalid("the fallback's dialect is hive or spark"));
        }
        Ok(Self { url: url.to_owned(), dialect, program: "beeline".into() })
    }

    /// Names the client, where it is not `beeline` on the PATH.
    #[must_use]
    pub fn beeline(self, program: impl Into<OsString>) -> Self {
        Self { program: program.into(), ..self }
    }

    pub(super) fn dialect(&self) -> Dialect {
        self.dialect
    }

    /// Gives `rows`, which has the query's columns, the endpoint's answer.
    pub(super) fn answer(
        self: &Arc<Self>,
        query: Portable,
        rows: Rows,
        stop: CancellationToken,
    ) -> Result<Rows> {
        // This starts each row, among beeline's prompts and echoes. A value follows each comma, and `-` is NULL.
        let mark = format!("{:032x}", fastrand::u128(..));
        let (schema, script) = (rows.schema(), self.script(query, &rows.schema(), &mark)?);
        let mut lines = beeline::run(self, &script, stop)?.filter_map(move |line| {
            line.map(|line| line.split_once(&mark).map(|(_, values)| values.to_owned())).transpose()
        });
        let mut next = move || {
            let some: Vec<String> = lines.by_ref().take(BATCH_ROWS).collect::<Result<_>>()?;
            (!some.is_empty()).then(|| decoded(&some, &schema)).transpose()
        };
        // A query that the endpoint refuses fails before anything is printed.
        let first = next()?.map(Ok);
        Ok(Rows {
            batches: Box::new(first.into_iter().chain(std::iter::from_fn(move || next().transpose()))),
            ..rows
        })
    }

    fn script(&self, mut query: Portable, schema: &SchemaRef, mark: &str) -> Result<String> {
        let mut values = String::new();
        for (name, field) in column_names(&mut query.syntax, schema).iter().zip(schema.fields()) {
            let column = format!("q.`{}`", name.replace('`', "``"));
            let text = match (field.data_type(), self.dialect) {
                (DataType::Timestamp(_, Some(_)), Dialect::Spark) => {
                    format!("date_format({column}, 'yyyy-MM-dd HH:mm:ss.SSSSSSXXX')")
                }
                (kind, _) if kind.is_nested() => {
                    return Err(Error::invalid(format!(
                        "the fallback cannot return `{}`, which is a list",
                        field.name()
                    )));
                }
                _ => format!("cast({column} as string)"),
            };
            values += &format!(", coalesce(hex({text}), '-')");
        }
        let (front, back) = mark.split_at(1);
        let select =
            format!("select concat_ws(',', concat('{front}', '{back}'){values}) from ({}) q", query.text()?);
        // Texts are escaped, so these can only be in a name. beeline would act on them.
        if select.contains(|next: char| next.is_control() || ";$\"".contains(next)) || select.contains("--") {
            return Err(Error::invalid(
                "a name with `;`, `$`, `\"`, `--` or a line break cannot be sent to the fallback",
            ));
        }
        let zone = self.dialect.zone_setting(query.zone.unwrap_or(Zone::UTC));
        let order =
            if self.dialect == Dialect::Hive { "SET hive.remove.orderby.in.subquery=false;\n" } else { "" };
        Ok(format!("{zone};\n{order}{select};\n"))
    }
}

/// Gives each of a query's columns a name of its own, where it lists them, and returns the names.
fn column_names(query: &mut ast::Query, schema: &SchemaRef) -> Vec<String> {
    let mut names = Vec::from_iter(schema.fields().iter().map(|field| field.name().clone()));
    let mut first = &mut *query.body;
    let items = loop {
        first = match first {
            SetExpr::SetOperation { left, .. } => left,
            SetExpr::Query(inner) => &mut inner.body,
            SetExpr::Select(select) => break &mut select.projection,
            _ => return names,
        };
    };
    // Those before the first `*`, and after the last, have known positions.
    let is_listed = |item: &&mut SelectItem| {
        matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
    };
    let (count, leading) = (names.len(), items.iter_mut().take_while(is_listed).count());
    let (before, after) = items.split_at_mut(leading);
    let placed =
        (0..count).zip(before).chain((0..count).rev().zip(after.iter_mut().rev().take_while(is_listed)));
    for (at, item) in placed {
        let is_unique = schema.fields().iter().filter(|field| *field.name() == names[at]).count() == 1;
        match item {
            SelectItem::UnnamedExpr(ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_))
                if is_unique => {}
            SelectItem::UnnamedExpr(expr) => {
                names[at] = format!("cubekv_{at}");
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: ast::Ident::new(&names[at]) };
            }
            _ => {}
        }
    }
    names
}

fn decoded(lines: &[String], schema: &SchemaRef) -> Result<RecordBatch> {
    let garbled = || Error::data("the fallback's answer is garbled");
    let mut columns = Vec::from_iter(schema.fields().iter().map(|_| StringBuilder::new()));
    for line in lines {
        let values = Vec::from_iter(line.split(',').skip(1));
        (values.len() == columns.len()).then_some(()).ok_or_else(garbled)?;
        for (column, value) in columns.iter_mut().zip(values) {
            let byte = |at: usize| u8::from_str_radix(value.get(at..at + 2)?, 16).ok();
            let text =
                || String::from_utf8((0..value.len()).step_by(2).map(byte).collect::<Option<_>>()?).ok();
            column.append_option((value != "-").then(|| text().ok_or_else(garbled)).transpose()?);
        }
    }
    let typed = columns.iter_mut().zip(schema.fields()).map(|(texts, field)| match field.data_type() {
        DataType::Null => Ok(datafusion::arrow::array::new_null_array(&DataType::Null, lines.len())),
        kind => {
            cast_with_options(&texts.finish(), kind, &CastOptions { safe: false, ..CastOptions::default() })
                .within(|| format!("the fallback's column `{}`", field.name()))
        }
    });
    batch(schema, typed.collect::<Result<_>>()?, lines.len())
}
