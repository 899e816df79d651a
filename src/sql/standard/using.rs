//! A RIGHT or FULL JOIN with USING or NATURAL. DataFusion takes a shared column from the left table,
//! so that it is NULL in the rows that only the right one has.
//!
//! A bound plan no longer tells `k` from `a.k`, so the syntax tree is asked which of them is written.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::functions::core::expr_fn::coalesce;
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan, Projection};
use datafusion::sql::sqlparser::ast::{
    self, JoinOperator as Op, OrderByKind, SelectItem, SetExpr, TableFactor, TableWithJoins, VisitMut,
};

use crate::error::{Error, Result};
use crate::expr::parse::name_parts;
use crate::expr::walk::{self, Node};

const EVERY: &str = "*";

/// The names in the SELECTs that have such a join, without a table before them and with one.
#[derive(Default)]
pub struct Mentions {
    bare: HashSet<String>,
    qualified: HashSet<String>,
}

/// Each join of a FROM, in the order in which they are made, and whether it keeps its right side's rows.
fn joins<'a>(from: &'a TableWithJoins, found: &mut Vec<(&'a ast::JoinConstraint, bool)>) {
    let steps = from.joins.iter().map(|join| (&join.relation, Some(&join.join_operator)));
    for (relation, operator) in [(&from.relation, None)].into_iter().chain(steps) {
        if let TableFactor::NestedJoin { table_with_joins, .. } = relation {
            joins(table_with_joins, found);
        }
        found.extend(match operator {
            Some(Op::Right(on) | Op::RightOuter(on) | Op::FullOuter(on)) => Some((on, true)),
            Some(Op::Join(on) | Op::Inner(on) | Op::Left(on) | Op::LeftOuter(on)) => Some((on, false)),
            _ => None,
        });
    }
}

impl Mentions {
    pub fn of(query: &mut ast::Query) -> Self {
        let mut mentions = Self::default();
        _ = walk::nodes(query, |node| {
            match node {
                Node::Select(select) => mentions.select(select, None),
                Node::Query(ast::Query { body, order_by: Some(order), .. }) => {
                    if let SetExpr::Select(select) = &**body {
                        mentions.select(select, Some(order));
                    }
                }
                _ => {}
            }
            Ok(())
        });
        mentions
    }

    fn select(&mut self, select: &ast::Select, order: Option<&ast::OrderBy>) {
        use ast::JoinConstraint::{Natural, On, Using};
        let mut all = Vec::new();
        select.from.iter().for_each(|from| joins(from, &mut all));
        let Some(first) = all.iter().position(|own| matches!(own, (Using(_) | Natural, true))) else {
            return;
        };
        for (constraint, _) in &all[first + 1..] {
            match constraint {
                On(condition) => self.note(condition.clone()),
                Using(names) => self.bare.extend(names.iter().map(super::clauses::dotted)),
                Natural => self.bare.extend([EVERY.to_owned()]),
                ast::JoinConstraint::None => {}
            }
        }
        self.note(ast::Select { from: Vec::new(), ..select.clone() });
        let mut aliases = Vec::new();
        for item in &select.projection {
            match item {
                SelectItem::Wildcard(_) => self.bare.extend([EVERY.to_owned()]),
                SelectItem::QualifiedWildcard(..) => self.qualified.extend([EVERY.to_owned()]),
                SelectItem::ExprWithAlias { alias, .. } => aliases.push(&alias.value),
                _ => {}
            }
        }
        if let Some(OrderByKind::Expressions(terms)) = order.map(|order| &order.kind) {
            let is_alias = |sql| matches!(name_parts(sql), Some([name]) if aliases.contains(&&name.value));
            terms.iter().filter(|term| !is_alias(&term.expr)).for_each(|term| self.note(term.expr.clone()));
        }
    }

    fn note(&mut self, mut tree: impl VisitMut) {
        walk::parts(&mut tree, |sql| match name_parts(sql) {
            Some([name]) => self.bare.extend([name.value.clone()]),
            Some([.., name]) => self.qualified.extend([name.value.clone()]),
            _ => {}
        });
    }

    /// A join in which each shared column that is named bare has the value of whichever side has a row.
    pub fn merged(&self, join: Join) -> Result<LogicalPlan> {
        let is_outer = matches!(join.join_type, JoinType::Right | JoinType::Full);
        let mut merged = Vec::new();
        for (left, right) in
            join.on.iter().filter(|_| is_outer && join.join_constraint == JoinConstraint::Using)
        {
            let name = left.qualified_name().1;
            let is_in = |names: &HashSet<String>| names.contains(&name) || names.contains(EVERY);
            if is_in(&self.bare) && is_in(&self.qualified) {
                return Err(Error::invalid(format!(
                    "a RIGHT or FULL JOIN shares `{name}`, which is used both alone and with its table; join with ON instead"
                )));
            }
            let value = match join.join_type {
                JoinType::Full => coalesce(vec![left.clone(), right.clone()]),
                _ => right.clone(),
            };
            merged.extend(is_in(&self.bare).then_some((name, value)));
        }
        if merged.is_empty() {
            return Ok(LogicalPlan::Join(join));
        }
        let columns = join.schema.columns().into_iter().map(|column| {
            match merged.iter().find(|(name, _)| *name == column.name) {
                Some((_, value)) => value.clone().alias_qualified(column.relation, column.name),
                None => Expr::Column(column),
            }
        });
        Ok(LogicalPlan::Projection(Projection::try_new(
            columns.collect(),
            Arc::new(LogicalPlan::Join(join)),
        )?))
    }
}
