//! Binds a definition's expressions to its tables' columns.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator};
use datafusion::sql::sqlparser::ast;

use super::star::{FACT, Join};
use crate::error::{Error, Result};
use crate::expr::{Bound, Scope, keeps_values, parse, readable};
use crate::model::{ColumnType, Dimension, Encoding, Grain, Zone};
use crate::source::{Doubt, SourceTable, Weight};
use crate::store::StoredDimension;

pub fn doubt_about<'a>(
    tables: &'a [(String, Arc<SourceTable>)],
    bound: &Bound,
    least: Weight,
) -> Option<&'a Doubt> {
    bound
        .columns
        .iter()
        .find_map(|column| tables[column.table].1.doubt(column.column).filter(|doubt| doubt.weight >= least))
}

pub struct Binder<'a> {
    pub scope: Scope,
    pub tables: &'a [(String, Arc<SourceTable>)],
}

impl Binder<'_> {
    pub fn bind(&self, sql: ast::Expr) -> Result<Bound> {
        let doubts = self
            .scope
            .mentions(&sql)
            .into_iter()
            .filter_map(|column| self.tables[column.table].1.doubt(column.column));
        match (doubts.max_by_key(|doubt| doubt.weight), self.scope.bind_stored(sql)) {
            (Some(doubt), _) if doubt.weight == Weight::Fatal => Err(Error::data(&doubt.message)),
            (Some(doubt), Err(error)) if doubt.weight == Weight::Mixed => {
                Err(Error::data(format!("{}; {error}", doubt.message)))
            }
            (_, bound) => bound,
        }
    }

    pub fn equalities(&self, on: &str, table: usize) -> Result<(Vec<Bound>, Vec<Bound>)> {
        let sides = |equality: ast::Expr| {
            let refusal = Error::invalid(format!(
                "`{equality}` must set a column of this table equal to one of an earlier table; \
                 where both have the name, qualify it, as in id = lookup.id"
            ));
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = self.bind(equality)?.expr
            else {
                return Err(refusal);
            };
            let (left, right) = (self.scope.compile(*left)?, self.scope.compile(*right)?);
            let (probe, key) = if left.only_table() == Some(table) { (right, left) } else { (left, right) };
            let sound =
                key.only_table() == Some(table) && probe.columns.iter().all(|column| column.table < table);
            if sound { Ok((probe, key)) } else { Err(refusal) }
        };
        parse::conjuncts(parse::expression(on)?).into_iter().map(sides).collect()
    }

    /// The time of an `as_of`.
    pub fn time(&self, sql: &str) -> Result<Bound> {
        let bound = self.bind(parse::expression(sql)?)?;
        match ColumnType::of(&bound.data_type)? {
            kind if kind.is_time() || bound.data_type.is_null() => Ok(bound),
            kind => {
                Err(Error::invalid(format!("`as_of` needs a date or a timestamp, and `{sql}` is a {kind}")))
            }
        }
    }

    pub fn filter(&self, sql: Option<&str>) -> Result<(Option<Bound>, Vec<Bound>)> {
        let Some(sql) = sql else { return Ok((None, Vec::new())) };
        let whole = self.bind(parse::expression(sql)?)?.condition()?;
        let parts: Vec<Bound> = split_conjunction(&whole.expr)
            .into_iter()
            .map(|part| self.scope.compile(part.clone()))
            .collect::<Result<_>>()?;
        let early = |part: &Bound| {
            part.only_table() == Some(FACT) && doubt_about(self.tables, part, Weight::Mixed).is_none()
        };
        let (on_facts, rest): (Vec<_>, _) = parts.into_iter().partition(early);
        Ok((
            conjunction(on_facts.into_iter().map(|part| part.expr))
                .map(|all| self.scope.compile(all))
                .transpose()?,
            rest,
        ))
    }

    pub fn dimension(
        &self,
        dimension: &Dimension,
        grain: Option<(Grain, Zone)>,
        encoding: Option<Encoding>,
        is_time: bool,
    ) -> Result<(StoredDimension, Bound)> {
        let sql = parse::dimension(dimension, grain)?;
        let (text, bound) = (sql.to_string(), self.bind(sql)?);
        let kind = match (&bound.data_type, encoding) {
            // A column with no values suits whatever encoding it is given.
            (DataType::Null, _) if is_time => ColumnType::Date,
            (DataType::Null, Some(encoding)) => encoding.usual_type(),
            (data_type, _) => ColumnType::of(data_type)?,
        };
        let encoding = encoding.unwrap_or_else(|| Encoding::default_for(&kind));
        let refusal = match kind {
            _ if !encoding.suits(&kind) => {
                Some((format!("which the encoding {encoding} cannot hold"), "use dict"))
            }
            ColumnType::Date | ColumnType::Timestamp { .. } => None,
            _ => is_time
                .then(|| ("and segments need a date or a timestamp".to_owned(), "compute one with `expr`")),
        };
        if let Some((why, remedy)) = refusal {
            let advice = doubt_about(self.tables, &bound, Weight::Note).map_or_else(
                || format!("{remedy}, or give its column a type under `types`"),
                |doubt| doubt.message.clone(),
            );
            return Err(Error::invalid(format!("it is a {kind}, {why}; {advice}")));
        }
        Ok((
            StoredDimension {
                name: String::new(),
                sql: text,
                declared: 0,
                kind,
                encoding,
                hosts: Vec::new(),
                grain,
            },
            bound,
        ))
    }

    /// The stored dimensions that hold the key of a derived dimension's join.
    pub fn hosts(
        &self,
        derived: &Bound,
        joins: &[Join],
        stored: &[(StoredDimension, Bound)],
    ) -> Result<Vec<usize>> {
        let join = derived.only_table().and_then(|table| joins.get(table.checked_sub(1)?));
        let join =
            join.ok_or_else(|| Error::invalid("a derived dimension must come from just one lookup table"))?;
        if join.copies.is_some() {
            return Err(Error::invalid("it cannot be derived, since its table has a copy for each date"));
        }
        let host = |(probe, key): (&Bound, &Bound)| {
            let sides = [self.uncast(&probe.expr), self.uncast(&key.expr)];
            stored.iter().position(|(_, own)| sides.contains(&self.uncast(&own.expr))).ok_or_else(|| {
                let key = readable(&probe.expr);
                Error::invalid(format!(
                    "it is derived, so its join's foreign key `{key}` must be among the dimensions"
                ))
            })
        };
        join.probes.iter().zip(&join.keys).map(host).collect()
    }

    /// An expression without the casts round it that change no value.
    fn uncast<'e>(&self, expr: &'e Expr) -> &'e Expr {
        let Expr::Cast(Cast { expr: inner, field }) = expr else { return expr };
        let from = self.scope.type_of(inner).and_then(|from| ColumnType::of(&from));
        if from.is_ok_and(|from| keeps_values(&from, field.data_type())) { self.uncast(inner) } else { expr }
    }
}
