//! Makes a planned expression ready to run: its operands' types agree and its constants are folded.
//!
//! Nothing else is simplified, so that the expression keeps the form that the user gave it.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Schema, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Operator, lit};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};

use super::arithmetic::arithmetic;
use super::functions::FUNCTIONS;
use crate::model::batch;

/// Functions whose arguments are brought to one type.
const UNIFYING: [&str; 6] = ["coalesce", "nvl", "ifnull", "nullif", "greatest", "least"];

pub fn normalise(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    folded(coerced(expr, schema)?, schema)
}

/// Makes the operands' types agree throughout.
fn coerced(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    exact(expr, schema)?.rewrite(&mut TypeCoercionRewriter::new(schema)).data()
}

/// Casts the operands that DataFusion's own coercion would harm.
pub fn exact(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    expr.transform_up(|expr| exact_operands(expr, schema).map(Transformed::yes)).data()
}

pub fn folded(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    let context =
        SimplifyContext::builder().with_schema(schema.clone()).with_config_options(FUNCTIONS.options.clone());
    let context = context.with_current_time().build();
    expr.transform_up(|expr| fold(expr, &context).map(Transformed::yes)).data()
}

pub fn physical(expr: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let mut properties = ExecutionProps::new();
    properties.config_options = Some(FUNCTIONS.options.clone());
    create_physical_expr(expr, schema, &properties, &PhysicalPlanningContext::default())
}

/// Chooses the common type of one node's operands, where DataFusion's choice would lose values.
fn exact_operands(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let operands: Vec<&mut Expr> = match &mut expr {
        Expr::Negative(operand) if operand.get_type(schema)?.is_integer() => {
            return arithmetic(lit(0_i64), Operator::Minus, std::mem::take(operand), schema);
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.negate().is_some() => vec![left, right],
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::InList(list) => list.list.iter_mut().chain([&mut *list.expr]).collect(),
        Expr::Case(case) => {
            let (whens, thens): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(w, t)| (&mut **w, &mut **t)).unzip();
            unify(whens.into_iter().chain(case.expr.as_deref_mut()).collect(), schema)?;
            unify(thens.into_iter().chain(case.else_expr.as_deref_mut()).collect(), schema)?;
            return expr.rewrite(&mut TypeCoercionRewriter::new(schema)).data();
        }
        Expr::ScalarFunction(call) if UNIFYING.contains(&call.name()) => call.args.iter_mut().collect(),
        _ => return Ok(expr),
    };
    unify(operands, schema)?;
    Ok(expr)
}

/// DataFusion would round a float to a decimal, and bring a timestamp to nanoseconds, which
/// cannot hold the year 9999.
fn unify(operands: Vec<&mut Expr>, schema: &DFSchema) -> Result<()> {
    let types: Vec<DataType> =
        operands.iter().map(|operand| operand.get_type(schema)).collect::<Result<_>>()?;
    let float = types.iter().filter(|kind| kind.is_floating()).max();
    let timestamp = types.iter().filter_map(|kind| match kind {
        DataType::Timestamp(unit, zone) => {
            Some(DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone()))
        }
        _ => None,
    });
    let timestamp = timestamp.max();
    for (operand, kind) in operands.into_iter().zip(&types) {
        let common = match kind {
            _ if kind.is_decimal() => float,
            _ if kind.is_string() || *kind == DataType::Date32 => timestamp.as_ref(),
            _ => None,
        };
        if let Some(common) = common {
            *operand = std::mem::take(operand).cast_to(common, schema)?;
        }
    }
    Ok(())
}

fn fold(expr: Expr, context: &SimplifyContext) -> Result<Expr> {
    // Some functions, such as coalesce and now, run only in the form that they rewrite themselves to.
    let expr = match expr {
        Expr::ScalarFunction(mut call) => {
            match call.func.simplify(std::mem::take(&mut call.args), context)? {
                ExprSimplifyResult::Simplified(Expr::ScalarFunction(other)) if other.func != call.func => {
                    return fold(Expr::ScalarFunction(other), context);
                }
                ExprSimplifyResult::Simplified(other) => other,
                ExprSimplifyResult::Original(args) => call.func.call(args),
            }
        }
        other => other,
    };
    if matches!(expr, Expr::Literal(..) | Expr::Alias(_)) || expr.any_column_refs() || expr.is_volatile() {
        return Ok(expr);
    }
    // A constant that fails is left to fail when it runs, since a CASE may never reach it.
    Ok(constant(&expr).map_or(expr, lit))
}

fn constant(expr: &Expr) -> Result<ScalarValue> {
    let batch = batch(&Arc::new(Schema::empty()), Vec::new(), 1)?;
    ScalarValue::try_from_array(&physical(expr, &DFSchema::empty())?.evaluate(&batch)?.into_array(1)?, 0)
}
