//! Logs what a cube would have needed, to answer an aggregate over its fact table that no cube did.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, Operator, binary_expr, ident, placeholder};
use datafusion::sql::unparser::expr_to_sql;

use super::cube_model::{BoundCube, CubeModel};
use super::fit::Roles;
use super::flatten::{Columns, Flat};
use super::implication::implies;
use super::terms::Output;
use crate::error::Result;
use crate::expr::{operator_of, parse};
use crate::store::{LoggedFilter, LoggedQuery, Logging};

/// A range that was never run is taken to keep one value in this many.
const ASSUMED_ONE_IN: u64 = 4;

pub fn log(cube: &Arc<CubeModel>, flat: &Flat, columns: &Columns, aggregate: &Aggregate) {
    let logging = cube.reader.logging();
    if let (Ok((roles, conditions, _)), Ok(bound)) = (Roles::of(cube, flat), cube.bound()) {
        let mut miss = Miss { roles: &roles, bound, columns, logging, query: LoggedQuery::default() };
        // A query through tables that the cube does not join counts, though it has no shape.
        let described = miss.describe(aggregate, conditions).map(|()| miss.query);
        cube.reader.log_miss(described.unwrap_or_default());
    }
}

struct Miss<'a> {
    roles: &'a Roles,
    bound: &'a BoundCube,
    columns: &'a Columns,
    logging: Logging,
    query: LoggedQuery,
}

impl Miss<'_> {
    fn translate(&self, expr: &Expr) -> Result<Expr> {
        self.roles.translate(self.columns.substitute(expr)?)
    }

    fn describe(&mut self, aggregate: &Aggregate, conditions: Vec<Expr>) -> Result<()> {
        for key in grouping_set_to_exprlist(&aggregate.group_expr)? {
            let names = self.dimensions(&self.translate(key)?)?;
            self.query.by.extend(names);
        }
        for condition in conditions {
            let condition = self.roles.translate(condition)?;
            if implies(&self.bound.filter, &condition, &self.bound.tables) {
                continue;
            }
            let (ranges, one_in) = match &condition {
                Expr::BinaryExpr(BinaryExpr { op: Operator::Eq, .. }) | Expr::IsNull(_) => (1, None),
                Expr::InList(list) if !list.negated => (LoggedFilter::rounded(list.list.len() as f64), None),
                _ => (1, Some(ASSUMED_ONE_IN)),
            };
            let names = self.dimensions(&condition)?.into_iter();
            self.query.filters.extend(names.map(|dimension| LoggedFilter { dimension, ranges, one_in }));
        }
        for output in &aggregate.aggr_expr {
            if let Expr::AggregateFunction(call) = output.clone().unalias_nested().data
                && Output::of(&call, self.bound, &|expr| self.translate(expr)).is_err()
            {
                self.query.wanted_measures.extend(self.measure(&call).ok());
            }
        }
        let LoggedQuery { by, filters, wanted_dimensions, wanted_measures, .. } = &mut self.query;
        for names in [by, wanted_dimensions, wanted_measures] {
            names.sort();
            names.dedup();
        }
        filters.sort();
        filters.dedup_by(|a, b| a.dimension == b.dimension);
        Ok(())
    }

    /// The dimensions that an expression reads. A column that is none is noted as wanted.
    fn dimensions(&mut self, expr: &Expr) -> Result<Vec<String>> {
        let (bound, schema) = (self.bound, self.roles.cube.reader.schema());
        let names = |expr: Expr| -> Result<Vec<String>> {
            let columns = bound.dimensions.compile(bound.over_dimensions(expr)?)?.columns;
            Ok(columns.iter().map(|at| schema.dimensions[at.column].name.clone()).collect())
        };
        names(expr.clone()).or_else(|_| {
            let mut all = Vec::new();
            for column in expr.column_refs() {
                all.extend(names(Expr::Column(column.clone())).or_else(|_| {
                    let is_facts = bound.tables.locate(column)?.table == 0;
                    let wanted = if is_facts { column.name.clone() } else { column.flat_name() };
                    self.query.wanted_dimensions.push(wanted.clone());
                    Result::<_>::Ok(vec![wanted])
                })?);
            }
            Ok(all)
        })
    }

    /// A call as a definition would have it, if one could.
    fn measure(&self, call: &AggregateFunction) -> Result<String> {
        let written = |expr: &Expr, constants: bool| -> Result<String> {
            let plain = self.translate(expr)?.transform_up(|part| {
                Ok(Transformed::yes(match (operator_of(&part), part) {
                    (Some(operator), Expr::ScalarFunction(call)) => {
                        binary_expr(call.args[0].clone(), operator, call.args[1].clone())
                    }
                    (_, Expr::ScalarFunction(call)) if call.name() == "summand" => call.args[0].clone(),
                    (_, Expr::Cast(cast)) if cast.field.data_type().is_numeric() => *cast.expr,
                    (_, Expr::Literal(..)) if !constants => placeholder("?"),
                    (_, Expr::Column(column)) if self.bound.tables.locate(&column)?.table == 0 => {
                        ident(column.name)
                    }
                    (_, other) => other,
                }))
            })?;
            Ok(expr_to_sql(&plain.data)?.to_string())
        };
        let (name, params) = (call.func.name(), &call.params);
        let sql = |constants: bool| -> Result<String> {
            // What follows the arguments that vary is a precision, a fraction or a count, and no data.
            let varying = 1 + usize::from(name == "top_n");
            let arguments = (0..).zip(&params.args).map(|(at, own)| written(own, constants || at >= varying));
            let arguments = arguments.collect::<Result<Vec<_>>>()?.join(", ");
            let filter = params.filter.as_ref().map(|filter| written(filter, constants)).transpose()?;
            let filter = filter.map(|filter| format!(" filter (where {filter})")).unwrap_or_default();
            Ok(format!("{name}({}{arguments}){filter}", if params.distinct { "distinct " } else { "" }))
        };
        parse::aggregate(&sql(true)?)?;
        sql(self.logging == Logging::Verbatim)
    }
}
