//! The input of an aggregate as a flat list of tables and conditions.
//!
//! Subqueries, aliases and the order of inner joins leave no trace, so one matcher serves them all.

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, DFSchemaRef, TableReference};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan};

use crate::error::{Error, Result};

/// A column's qualifier is its relation's position.
#[derive(Clone, Default)]
pub struct Flat {
    pub relations: Vec<Relation>,
    /// From WHERE clauses and inner joins, which are alike.
    pub conditions: Vec<Expr>,
}

#[derive(Clone)]
pub struct Relation {
    pub table: String,
    /// The conditions of the left join that brings it in, if one does.
    pub left_on: Option<Vec<Expr>>,
}

/// What each column of a plan's output is, over the relations.
#[derive(Clone)]
pub struct Columns {
    pub schema: DFSchemaRef,
    values: Vec<Expr>,
}

impl Columns {
    pub fn substitute(&self, expr: &Expr) -> Result<Expr> {
        let replace = |part: Expr| match part {
            Expr::Column(column) => {
                Ok(Transformed::yes(self.values[self.schema.index_of_column(&column)?].clone()))
            }
            Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
            Expr::ScalarSubquery(_)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_)
            | Expr::OuterReferenceColumn(..) => {
                Err(Error::invalid("a subquery decides which rows count").into())
            }
            other => Ok(Transformed::no(other)),
        };
        Ok(expr.clone().transform_up(replace).data()?)
    }

    pub fn conjuncts(&self, condition: &Expr) -> Result<Vec<Expr>> {
        split_conjunction(condition).into_iter().map(|part| self.substitute(part)).collect()
    }
}

pub fn relation_of(column: &Column) -> Option<usize> {
    column.relation.as_ref()?.table().parse().ok()
}

impl Flat {
    /// Takes in a plan's tables and conditions, or says why it is no star.
    pub fn add(&mut self, plan: &LogicalPlan) -> Result<Columns> {
        let values = match plan {
            LogicalPlan::TableScan(scan) => {
                let qualifier = TableReference::bare(self.relations.len().to_string());
                self.relations.push(Relation { table: scan.table_name.to_string(), left_on: None });
                let fields = plan.schema().fields().iter();
                fields.map(|field| Expr::Column(Column::new(Some(qualifier.clone()), field.name()))).collect()
            }
            LogicalPlan::SubqueryAlias(alias) => self.add(&alias.input)?.values,
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.add(&sort.input)?.values,
            LogicalPlan::Projection(projection) => {
                let input = self.add(&projection.input)?;
                projection.expr.iter().map(|expr| input.substitute(expr)).collect::<Result<_>>()?
            }
            LogicalPlan::Filter(filter) => {
                let input = self.add(&filter.input)?;
                self.conditions.extend(input.conjuncts(&filter.predicate)?);
                input.values
            }
            LogicalPlan::Join(join)
                if matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right) =>
            {
                let (mut sides, mut optional) = (Vec::new(), None);
                for (side, kind) in [(&join.left, JoinType::Right), (&join.right, JoinType::Left)] {
                    let (relations, conditions) = (self.relations.len(), self.conditions.len());
                    sides.push(self.add(side)?);
                    if join.join_type == kind {
                        // Anything computed or filtered there would not become NULL as a plain column does.
                        let plain = sides[sides.len() - 1]
                            .values
                            .iter()
                            .all(|value| matches!(value, Expr::Column(_)));
                        if !plain
                            || self.relations.len() != relations + 1
                            || self.conditions.len() != conditions
                        {
                            return Err(Error::invalid(
                                "an outer join's optional side is more than one plain table",
                            ));
                        }
                        optional = Some(relations);
                    }
                }
                let both = Columns {
                    schema: plan.schema().clone(),
                    values: [&sides[0].values[..], &sides[1].values].concat(),
                };
                let mut on = join.filter.as_ref().map_or(Ok(Vec::new()), |filter| both.conjuncts(filter))?;
                for (left, right) in &join.on {
                    on.push(sides[0].substitute(left)?.eq(sides[1].substitute(right)?));
                }
                match optional {
                    Some(relation) => self.relations[relation].left_on = Some(on),
                    None => self.conditions.extend(on),
                }
                both.values
            }
            other => {
                let step = other.display().to_string();
                return Err(Error::invalid(format!(
                    "its rows come through a step that no cube has: {}",
                    step.split(':').next().unwrap_or_default()
                )));
            }
        };
        Ok(Columns { schema: plan.schema().clone(), values })
    }
}
