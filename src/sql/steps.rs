//! Runs the simple steps above one aggregate directly on its batch.
//!
//! DataFusion would take longer to optimise such a plan than the cube takes to answer it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use datafusion::arrow::compute::{
    SortColumn, SortOptions, concat, filter_record_batch, lexsort_to_indices, partition, take_record_batch,
};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{Aggregate, Expr, FetchType, LogicalPlan, SkipType};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_planner::create_window_expr;

use crate::error::Result;
use crate::expr::{folded, physical, varies};
use crate::model::batch;

enum Step {
    Project(Vec<Arc<dyn PhysicalExpr>>, SchemaRef),
    Filter(Arc<dyn PhysicalExpr>),
    Sort(Vec<PhysicalSortExpr>, Option<usize>),
    Limit(usize, Option<usize>),
    Window(Vec<Arc<dyn WindowExpr>>, SchemaRef),
}

/// From the aggregate upwards.
pub struct Steps(Vec<Step>);

/// The first key of a sort, and how many of its rows are wanted.
#[derive(Clone, Copy)]
pub struct Leading {
    pub column: usize,
    pub order: SortOptions,
    pub count: usize,
}

/// A plan's schema with every column allowed to hold NULL.
pub fn loose_schema(schema: &DFSchema) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        schema.fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true)),
    )))
}

/// Whether a plan gives the same rows whenever it runs, as one with `now()` in it does not.
pub fn is_timeless(plan: &LogicalPlan) -> bool {
    let mut timeless = true;
    let walked = plan.apply(|node| {
        node.apply_expressions(|expr| {
            timeless &= !varies(expr);
            Ok(TreeNodeRecursion::Continue)
        })
    });
    walked.is_ok() && timeless
}

impl Steps {
    /// The steps down to an aggregate, and that aggregate, if the plan is no more than that.
    pub fn of(mut plan: &LogicalPlan) -> Option<(Self, &Aggregate)> {
        let mut steps = Vec::new();
        loop {
            let [input] = plan.inputs()[..] else { return None };
            let compile =
                |expr: &Expr| physical(&folded(expr.clone(), input.schema()).ok()?, input.schema()).ok();
            steps.push(match plan {
                LogicalPlan::Aggregate(aggregate) => {
                    return Some((Self(steps.into_iter().rev().collect()), aggregate));
                }
                LogicalPlan::Projection(projection) => {
                    let (columns, schema): (Vec<_>, _) = (
                        projection.expr.iter().map(compile).collect::<Option<_>>()?,
                        loose_schema(plan.schema()),
                    );
                    let as_planned = |(column, field): (&Arc<dyn PhysicalExpr>, &Arc<Field>)| {
                        column.data_type(input.schema().as_arrow()).is_ok_and(|own| own == *field.data_type())
                    };
                    columns
                        .iter()
                        .zip(schema.fields())
                        .all(as_planned)
                        .then_some(Step::Project(columns, schema))?
                }
                LogicalPlan::Filter(filter) => Step::Filter(compile(&filter.predicate)?),
                LogicalPlan::Sort(sort) => {
                    let key = |key: &datafusion::logical_expr::SortExpr| {
                        Some(PhysicalSortExpr::new(
                            compile(&key.expr)?,
                            SortOptions { descending: !key.asc, nulls_first: key.nulls_first },
                        ))
                    };
                    let wanted = if let Some(&Step::Limit(skip, Some(fetch))) = steps.last() {
                        Some(skip.saturating_add(fetch))
                    } else {
                        None
                    };
                    Step::Sort(sort.expr.iter().map(key).collect::<Option<_>>()?, sort.fetch.or(wanted))
                }
                LogicalPlan::Limit(limit) => {
                    match (limit.get_skip_type().ok()?, limit.get_fetch_type().ok()?) {
                        (SkipType::Literal(skip), FetchType::Literal(fetch)) => Step::Limit(skip, fetch),
                        _ => return None,
                    }
                }
                LogicalPlan::Window(window) => {
                    let function = |expr: &Expr| {
                        let expr = folded(expr.clone(), input.schema()).ok()?;
                        create_window_expr(&expr, input.schema(), &ExecutionProps::new(), &Default::default())
                            .ok()
                    };
                    Step::Window(
                        window.window_expr.iter().map(function).collect::<Option<_>>()?,
                        loose_schema(plan.schema()),
                    )
                }
                LogicalPlan::SubqueryAlias(_) => Step::Limit(0, None),
                _ => return None,
            });
            plan = input;
        }
    }

    /// Which of the aggregate's columns come out, and as what, if the steps do no more to a single row.
    pub fn as_columns(&self) -> Option<(Vec<usize>, SchemaRef)> {
        let mut picked: Option<(Vec<usize>, SchemaRef)> = None;
        for step in &self.0 {
            match step {
                Step::Limit(0, None | Some(1..)) => {}
                Step::Project(columns, schema) => {
                    let source = |column| {
                        let at = plain(column)?;
                        Some(picked.as_ref().map_or(at, |(earlier, _)| earlier[at]))
                    };
                    picked = Some((columns.iter().map(source).collect::<Option<_>>()?, schema.clone()));
                }
                _ => return None,
            }
        }
        picked
    }

    /// If the steps come to nothing but the first rows by one of the aggregate's columns.
    pub fn leading(&self) -> Option<Leading> {
        let at = self.0.iter().position(|step| !matches!(step, Step::Project(..) | Step::Limit(0, None)))?;
        let Step::Sort(keys, Some(count)) = &self.0[at] else { return None };
        let below = |column: usize, step: &Step| match step {
            Step::Project(columns, _) => plain(&columns[column]),
            _ => Some(column),
        };
        let column = self.0[..at].iter().rev().try_fold(plain(&keys.first()?.expr)?, below)?;
        Some(Leading { column, order: keys[0].options, count: *count })
    }

    pub fn run(&self, rows: RecordBatch) -> Result<RecordBatch> {
        self.0.iter().try_fold(rows, |rows, step| step.run(rows))
    }
}

fn plain(expr: &Arc<dyn PhysicalExpr>) -> Option<usize> {
    expr.downcast_ref::<Column>().map(Column::index)
}

fn evaluate(expr: &Arc<dyn PhysicalExpr>, rows: &RecordBatch) -> Result<ArrayRef> {
    Ok(expr.evaluate(rows)?.into_array(rows.num_rows())?)
}

fn sorted(rows: RecordBatch, keys: &[PhysicalSortExpr], fetch: Option<usize>) -> Result<RecordBatch> {
    if keys.is_empty() {
        return Ok(rows);
    }
    let keys: Vec<SortColumn> =
        keys.iter().map(|key| key.evaluate_to_sort_column(&rows)).collect::<Result<_, _>>()?;
    Ok(take_record_batch(&rows, &lexsort_to_indices(&keys, fetch)?)?)
}

impl Step {
    fn run(&self, mut rows: RecordBatch) -> Result<RecordBatch> {
        let count = rows.num_rows();
        match self {
            Self::Project(columns, schema) => batch(
                schema,
                columns.iter().map(|column| evaluate(column, &rows)).collect::<Result<_>>()?,
                count,
            ),
            Self::Filter(condition) => {
                Ok(filter_record_batch(&rows, as_boolean_array(&evaluate(condition, &rows)?)?)?)
            }
            Self::Sort(keys, fetch) => sorted(rows, keys, *fetch),
            &Self::Limit(skip, fetch) => {
                Ok(rows.slice(skip.min(count), count.saturating_sub(skip).min(fetch.unwrap_or(count))))
            }
            Self::Window(functions, schema) => {
                for function in functions {
                    let parts = function.partition_by().iter().cloned().map(PhysicalSortExpr::new_default);
                    rows = sorted(
                        rows,
                        &parts.chain(function.order_by().iter().cloned()).collect::<Vec<_>>(),
                        None,
                    )?;
                    let parts: Vec<_> = function
                        .partition_by()
                        .iter()
                        .map(|key| evaluate(key, &rows))
                        .collect::<Result<_>>()?;
                    let ranges = if parts.is_empty() {
                        std::iter::once(0..count).collect()
                    } else {
                        partition(&parts)?.ranges()
                    };
                    let schema = Arc::new(schema.project(&Vec::from_iter(0..=rows.num_columns()))?);
                    let mut values = vec![new_empty_array(schema.field(rows.num_columns()).data_type())];
                    for range in ranges.into_iter().filter(|range| !range.is_empty()) {
                        values.push(function.evaluate(&rows.slice(range.start, range.len()))?);
                    }
                    let values =
                        concat(&values.iter().map(|part| &**part as &dyn Array).collect::<Vec<_>>())?;
                    rows = batch(&schema, rows.columns().iter().cloned().chain([values]).collect(), count)?;
                }
                Ok(rows)
            }
        }
    }
}
