//! DataFusion's optimiser, kept from a rewrite that loses NULLs.
//!
//! Its simplifier merges two lists on one column as plain sets, so that `k IN (1, NULL) AND k IN (2)`
//! becomes false where it is NULL. Under NOT that admits wrong rows.

use std::sync::Arc;

use datafusion::common::Result as Planned;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

use crate::expr::folded;

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub fn rules() -> Vec<Rule> {
    let careful = |rule: Rule| if rule.name() == Careful.name() { Arc::new(Careful) } else { rule };
    Optimizer::new().rules.into_iter().map(careful).collect()
}

#[derive(Debug)]
struct Careful;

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

impl OptimizerRule for Careful {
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
