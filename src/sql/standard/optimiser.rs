//! DataFusion's optimiser, kept from the rewrites that change rows.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Result as Planned;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{BinaryExpr, Expr, JoinType, LogicalPlan, Operator, binary_expr, lit};
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::HashJoinExec;

use crate::expr::folded;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;
type PhysicalRule = Arc<dyn PhysicalOptimizerRule + Send + Sync>;

pub fn rules() -> Vec<Rule> {
    let ours: [Rule; 2] = [Arc::new(Simplify), Arc::new(PushDown)];
    let careful = |rule: Rule| ours.iter().find(|own| own.name() == rule.name()).cloned().unwrap_or(rule);
    Optimizer::new().rules.into_iter().map(careful).collect()
}

pub fn physical_rules() -> Vec<PhysicalRule> {
    let careful = |rule: PhysicalRule| -> PhysicalRule {
        if rule.name().starts_with("FilterPushdown") { Arc::new(WhereNamesDiffer(rule)) } else { rule }
    };
    PhysicalOptimizer::new().rules.into_iter().map(careful).collect()
}

/// A condition finds its columns in the step below by name alone, and may take another table's. So it is
/// pushed down only within the parts of a plan where a name means one column.
#[derive(Debug)]
struct WhereNamesDiffer(PhysicalRule);

fn is_ambiguous(step: &Arc<dyn ExecutionPlan>) -> Planned<bool> {
    // A semi join hands a condition on its key to the other side too.
    let schemas = match step.downcast_ref::<HashJoinExec>() {
        Some(join) if matches!(join.join_type(), JoinType::LeftSemi | JoinType::RightSemi) => {
            vec![join.left().schema(), join.right().schema()]
        }
        _ => vec![step.schema()],
    };
    let mut names = HashSet::new();
    Ok(!schemas.iter().flat_map(|schema| schema.fields()).all(|field| names.insert(field.name())))
}

impl PhysicalOptimizerRule for WhereNamesDiffer {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let pushed = plan.transform_down(|part| match part.exists(is_ambiguous)? {
            true => Ok(Transformed::no(part)),
            false => Ok(Transformed::new(self.0.optimize(part, config)?, true, TreeNodeRecursion::Jump)),
        });
        Ok(pushed?.data)
    }
}

/// A condition without columns would go below an aggregate, which gives the row of a total whatever it is fed.
#[derive(Debug)]
struct PushDown;

impl OptimizerRule for PushDown {
    fn name(&self) -> &str {
        "push_down_filter"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Planned<Transformed<LogicalPlan>> {
        let mut below = &plan;
        while let LogicalPlan::Filter(filter) = below {
            below = &filter.input;
        }
        match below {
            LogicalPlan::Aggregate(own) if matches!(own.group_expr[..], [] | [Expr::GroupingSet(_)]) => {
                Ok(Transformed::no(plan))
            }
            _ => PushDownFilter::new().rewrite(columns_first(plan)?, config),
        }
    }
}

/// The push-down merges the comparisons of a column as if each had the column first and a value that is not NULL.
fn columns_first(plan: LogicalPlan) -> Planned<LogicalPlan> {
    let LogicalPlan::Filter(mut filter) = plan else { return Ok(plan) };
    if matches!(*filter.input, LogicalPlan::Filter(_)) {
        filter.input = Arc::new(columns_first(Arc::unwrap_or_clone(filter.input))?);
    }
    let turned = filter.predicate.transform_down(|part| {
        use Operator::{And, Eq, Gt, GtEq, Lt, LtEq};
        let turned = match part {
            Expr::BinaryExpr(BinaryExpr { op: And, .. }) => return Ok(Transformed::no(part)),
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Eq | Lt | LtEq | Gt | GtEq), right }) => {
                match (left.as_literal(), right.as_literal()) {
                    (Some(value), _) | (_, Some(value)) if value.is_null() => lit(false),
                    (Some(_), None) => binary_expr(*right, op.swap().unwrap_or(op), *left),
                    _ => binary_expr(*left, op, *right),
                }
            }
            other => other,
        };
        Ok(Transformed::new(turned, true, TreeNodeRecursion::Jump))
    });
    filter.predicate = turned?.data;
    Ok(LogicalPlan::Filter(filter))
}

/// Two lists on one column would merge as plain sets, so that `k IN (1, NULL) AND k IN (2)` becomes false
/// where it is NULL. Under NOT that admits wrong rows.
#[derive(Debug)]
struct Simplify;

/// Whether it has two lists, counting an OR, which the simplifier may make one.
fn has_lists(expr: &Expr) -> Planned<bool> {
    let mut lists = 0;
    expr.exists(|part| {
        lists += usize::from(
            matches!(part, Expr::InList(_))
                || matches!(part, Expr::BinaryExpr(binary) if binary.op == Operator::Or),
        );
        Ok(lists > 1)
    })
}

impl OptimizerRule for Simplify {
    fn name(&self) -> &str {
        "simplify_expressions"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Planned<Transformed<LogicalPlan>> {
        let stopped = plan.apply_expressions(|expr| {
            Ok(if has_lists(expr)? { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        })?;
        if stopped != TreeNodeRecursion::Stop {
            return SimplifyExpressions::new().rewrite(plan, config);
        }
        let (schema, names) = (Arc::new(merge_schema(&plan.inputs())), NamePreserver::new(&plan));
        plan.map_expressions(|expr| Ok(Transformed::no(names.save(&expr).restore(folded(expr, &schema)?))))
    }
}
