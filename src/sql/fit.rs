//! The proof that a cube holds exactly the rows that an aggregate asks for.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::logical_expr::{Aggregate, BinaryExpr, Expr, Operator};

use super::aggregation::{Aggregation, plain_dimension};
use super::cube_model::CubeModel;
use super::flatten::{Columns, Flat, relation_of};
use super::implication::implies;
use crate::error::{Error, Result};
use crate::lookup::{Filter, Reader, Select};
use crate::model::JoinType;

/// An aggregate whose tables, joins, keys and measures a cube has. Its conditions are checked apart,
/// since they change from one run of a shape to the next.
pub struct Fit {
    roles: Roles,
    /// The conditions that are no joins, over the cube's tables.
    conditions: Vec<Expr>,
    /// How the query has each of the cube's joins. An omitted one counts the rows that a left one does.
    joins: Vec<JoinType>,
    pub aggregation: Aggregation,
}

/// Which of a cube's tables each relation of a query is.
pub struct Roles {
    pub cube: Arc<CubeModel>,
    pub tables: Vec<Option<usize>>,
}

impl Roles {
    /// An expression over the relations as one over the cube's tables, in normal form.
    pub fn translate(&self, expr: Expr) -> Result<Expr> {
        let scope = &self.cube.bound()?.tables;
        let renamed = expr.transform_up(|part| {
            let Expr::Column(column) = &part else { return Ok(Transformed::no(part)) };
            let table = relation_of(column).and_then(|relation| self.tables[relation]);
            let table = table.ok_or_else(|| {
                Error::invalid(format!("`{}` is in a table that it does not join so", column.name))
            })?;
            Ok(Transformed::yes(Expr::Column(Column::new(Some(scope.qualifier(table)), &column.name))))
        });
        scope.normalise(renamed.data()?)
    }
}

fn same_equality(a: &Expr, b: &Expr) -> bool {
    let (Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }), Expr::BinaryExpr(other)) = (a, b)
    else {
        return false;
    };
    other.op == Operator::Eq && [(left, right), (right, left)].contains(&(&other.left, &other.right))
}

impl Roles {
    /// Matches the relations that it can. Also gives the conditions that are no joins, and how the
    /// query has each of the cube's joins.
    pub fn of(cube: &Arc<CubeModel>, flat: &Flat) -> Result<(Self, Vec<Expr>, Vec<JoinType>)> {
        let (bound, relations) = (cube.bound()?, &flat.relations);
        let is_table = |relation: usize, table: usize| {
            cube.table(table).trim_start_matches("default.") == relations[relation].table
        };
        let fact = (0..relations.len())
            .find(|&relation| is_table(relation, 0) && relations[relation].left_on.is_none());
        let mut roles = Roles { cube: cube.clone(), tables: vec![None; relations.len()] };
        roles.tables[fact.ok_or_else(|| {
            Error::invalid(format!("its fact table `{}` is not the query's", cube.table(0)))
        })?] = Some(0);

        let (mut conditions, mut joins) = (flat.conditions.clone(), Vec::new());
        for (at, equalities) in bound.joins.iter().enumerate() {
            let mut asked = None;
            for relation in (0..relations.len()).filter(|&relation| is_table(relation, at + 1)) {
                if asked.is_some() || roles.tables[relation].is_some() {
                    continue;
                }
                roles.tables[relation] = Some(at + 1);
                let left_on = relations[relation].left_on.as_ref();
                let mentions = |condition: &Expr| {
                    condition.column_refs().iter().any(|column| relation_of(column) == Some(relation))
                };
                let offered: Vec<_> = left_on
                    .unwrap_or(&conditions)
                    .iter()
                    .map(|c| mentions(c).then(|| roles.translate(c.clone()).ok()).flatten())
                    .collect();
                let is_ours = |offer: &Option<Expr>| {
                    offer.iter().any(|offer| equalities.iter().any(|own| same_equality(own, offer)))
                };
                let complete = equalities
                    .iter()
                    .all(|own| offered.iter().flatten().any(|offer| same_equality(own, offer)));
                if complete && left_on.is_none() {
                    conditions = conditions
                        .into_iter()
                        .zip(&offered)
                        .filter(|(_, offer)| !is_ours(offer))
                        .map(|(c, _)| c)
                        .collect();
                    asked = Some(JoinType::Inner);
                } else if complete && offered.iter().all(is_ours) {
                    asked = Some(JoinType::Left);
                } else {
                    roles.tables[relation] = None;
                }
            }
            joins.push(asked.unwrap_or(JoinType::Left));
        }
        Ok((roles, conditions, joins))
    }
}

impl Fit {
    pub fn new(cube: &Arc<CubeModel>, flat: &Flat, columns: &Columns, aggregate: &Aggregate) -> Result<Self> {
        let (roles, conditions, joins) = Roles::of(cube, flat)?;
        if let Some(stray) = roles.tables.iter().position(Option::is_none) {
            return Err(Error::invalid(format!("it has no such join to `{}`", flat.relations[stray].table)));
        }
        let conditions =
            conditions.into_iter().map(|condition| roles.translate(condition)).collect::<Result<_>>()?;
        let aggregation = Aggregation::new(aggregate, cube.bound()?, &cube.reader, &|expr| {
            roles.translate(columns.substitute(expr)?)
        })?;
        Ok(Self { roles, conditions, joins, aggregation })
    }

    pub fn cube(&self) -> &Arc<CubeModel> {
        &self.roles.cube
    }

    /// The fit's conditions and `more`, which are over the relations, as conditions on the dimensions.
    pub fn conditions(&self, more: &[Expr]) -> Result<Vec<Expr>> {
        self.on_dimensions(self.beyond_filter(more)?)
    }

    pub fn on_dimensions(&self, conditions: Vec<Expr>) -> Result<Vec<Expr>> {
        let bound = self.cube().bound()?;
        conditions.into_iter().map(|condition| bound.over_dimensions(condition)).collect()
    }

    /// Those of the same conditions that the cube's filter does not see to, over its tables.
    pub fn beyond_filter(&self, more: &[Expr]) -> Result<Vec<Expr>> {
        let bound = self.cube().bound()?;
        let mut conditions = self.conditions.clone();
        for condition in more {
            conditions.push(self.roles.translate(condition.clone())?);
        }
        if !bound.filter.iter().all(|own| implies(&conditions, own, &bound.tables)) {
            let own = self.cube().definition.filter.as_deref().unwrap_or_default();
            return Err(Error::invalid(format!(
                "it holds only the rows where {own}, and the query may want others"
            )));
        }
        conditions
            .retain(|condition| bound.filter.is_empty() || !implies(&bound.filter, condition, &bound.tables));
        Ok(conditions)
    }

    /// The cells of `reader` that meet those conditions, if it has the rows that the query's joins give.
    pub fn filter(&self, reader: &Reader, conditions: Vec<Expr>) -> Result<Filter<'static>> {
        let mut filter = Filter::default();
        conditions.into_iter().try_for_each(|condition| filter.condition(reader, condition))?;
        for witness in self.witnesses(reader)? {
            filter.select(reader, witness, Select::range::<bool>(..))?;
        }
        Ok(filter)
    }

    /// The dimension that an expression over the relations is, unless the cube's filter reads its columns.
    pub fn free_dimension(&self, expr: Expr) -> Option<usize> {
        let (bound, expr) = (self.cube().bound().ok()?, self.roles.translate(expr).ok()?);
        let free = bound.filter.iter().all(|own| own.column_refs().is_disjoint(&expr.column_refs()));
        let compiled = bound.dimensions.compile(bound.over_dimensions(expr).ok()?).ok()?;
        plain_dimension(&compiled, &self.cube().reader).filter(|_| free)
    }

    /// The dimensions that must not be NULL, for `reader` to give the rows that the query's joins do.
    pub fn witnesses(&self, reader: &Reader) -> Result<Vec<usize>> {
        let (mut witnesses, built) = (Vec::new(), &self.cube().definition.joins);
        for ((join, &asked), outcome) in built.iter().zip(&self.joins).zip(reader.joins(built.len())) {
            let (role, unmatched) = (join.role(), outcome.unmatched);
            match (join.kind, outcome.witness) {
                _ if join.kind == asked || unmatched == 0 => {}
                (JoinType::Left, Some(witness)) => witnesses.push(witness),
                (JoinType::Left, None) => {
                    return Err(Error::invalid(format!(
                        "it keeps {unmatched} rows without a match in `{role}`; to answer an inner join it needs a dimension from there that is never NULL"
                    )));
                }
                (JoinType::Inner, _) => {
                    return Err(Error::invalid(format!(
                        "its inner join to `{role}` left out {unmatched} rows that the query counts; make it a left join"
                    )));
                }
            }
        }
        Ok(witnesses)
    }
}
