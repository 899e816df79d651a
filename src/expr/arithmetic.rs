//! Arithmetic that is exact or an error, and true division.
//!
//! DataFusion's operators wrap on overflow and divide integers as integers.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Datum};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, exec_err, plan_err};
use datafusion::functions::core::expr_fn::nullif;
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, binary_expr, ident, lit,
};
use datafusion::physical_expr_common::datum::apply;
use datafusion::sql::sqlparser::ast::BinaryOperator;

#[derive(Debug)]
pub struct ExactArithmetic;

impl ExprPlanner for ExactArithmetic {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let operator = match raw.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            _ => return Ok(PlannerResult::Original(raw)),
        };
        let is_number =
            |operand: &Expr| operand.get_type(schema).is_ok_and(|kind| kind.is_numeric() || kind.is_null());
        if !is_number(&raw.left) || !is_number(&raw.right) {
            refuse_text([&raw.left, &raw.right], operator, schema)?;
            return Ok(PlannerResult::Original(raw));
        }
        arithmetic(raw.left, operator, raw.right, schema).map(PlannerResult::Planned)
    }
}

/// DataFusion's own refusal names the types, and not the column.
fn refuse_text(operands: [&Expr; 2], operator: Operator, schema: &DFSchema) -> Result<()> {
    let [Ok(left), Ok(right)] = operands.map(|operand| operand.get_type(schema)) else { return Ok(()) };
    let text = operands.into_iter().zip([&left, &right]).find(|(_, kind)| kind.is_string());
    match text.filter(|_| BinaryTypeCoercer::new(&left, &operator, &right).get_result_type().is_err()) {
        Some((text, _)) => plan_err!(
            "`{}` is text, where `{operator}` needs a number; mend its values, cast it, or list it in the table's `types`",
            readable(text)
        ),
        None => Ok(()),
    }
}

/// An operation on two numbers. Dividing by zero gives NULL, as in Hive and Spark.
///
/// While a query is bound, a UNION or a CASE has the type of its first branch, which may be the narrowest.
/// So only what is sure to lose nothing is cast here.
pub fn arithmetic(left: Expr, operator: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let wide = widened(operator, [&left.get_type(schema)?, &right.get_type(schema)?]);
    let inexact = wide[0].is_floating();
    let cast = |operand: Expr, kind: &DataType| {
        let is_sure = inexact || matches!(operand, Expr::Literal(..) | Expr::Placeholder(_));
        if is_sure { operand.cast_to(kind, schema) } else { Ok(operand) }
    };
    let (left, mut right) = (cast(left, &wide[0])?, cast(right, &wide[1])?);
    if matches!(operator, Operator::Divide | Operator::Modulo) {
        right = nullif(right, lit(0_i64).cast_to(&wide[1], schema)?);
    }
    let checked = Checked { operator, signature: Signature::any(2, Volatility::Immutable) };
    Ok(if inexact {
        binary_expr(left, operator, right)
    } else {
        ScalarUDF::from(checked).call(vec![left, right])
    })
}

/// The types in which two operands meet.
fn widened(operator: Operator, types: [&DataType; 2]) -> [DataType; 2] {
    let inexact = operator == Operator::Divide || types.iter().any(|kind| kind.is_floating());
    let decimal = types.iter().any(|kind| kind.is_decimal() || **kind == DataType::UInt64);
    types.map(|kind| match *kind {
        _ if inexact => DataType::Float64,
        DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
            DataType::Decimal128(precision, scale)
        }
        DataType::Decimal128(..) | DataType::Decimal256(..) => kind.clone(),
        _ if decimal => DataType::Decimal128(20, 0),
        _ => DataType::Int64,
    })
}

/// The operator, if this is a checked operation.
pub fn operator_of(expr: &Expr) -> Option<Operator> {
    let Expr::ScalarFunction(call) = expr else { return None };
    call.func.inner().downcast_ref::<Checked>().map(|checked| checked.operator)
}

/// A bound expression much as it was written, for a message.
pub fn readable(expr: &Expr) -> String {
    let plain = expr.clone().transform_up(|part| {
        Ok(Transformed::yes(match (operator_of(&part), part) {
            (Some(operator), Expr::ScalarFunction(call)) => {
                binary_expr(call.args[0].clone(), operator, call.args[1].clone())
            }
            (_, Expr::Cast(cast)) => *cast.expr,
            (_, Expr::Column(column)) => ident(column.name),
            (_, other) => other,
        }))
    });
    plain.map_or_else(|_| expr.to_string(), |plain| plain.data.human_display().to_string())
}

/// `+`, `-`, `*` or `%`, which widens its own operands.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Checked {
    operator: Operator,
    signature: Signature,
}

impl Checked {
    fn kernel(&self, left: &dyn Datum, right: &dyn Datum) -> Result<ArrayRef, ArrowError> {
        let result = match self.operator {
            Operator::Plus => numeric::add(left, right),
            Operator::Minus => numeric::sub(left, right),
            Operator::Modulo => numeric::rem(left, right),
            _ => numeric::mul(left, right),
        }?;
        // Arrow checks against 128 bits, which is a little more than 38 digits.
        if let DataType::Decimal128(precision @ 38, _) = *result.data_type() {
            let digits = result.as_primitive::<Decimal128Type>().validate_decimal_precision(precision);
            digits.map_err(|_| ArrowError::ArithmeticOverflow("a result has more than 38 digits".into()))?;
        }
        Ok(result)
    }
}

impl ScalarUDFImpl for Checked {
    fn name(&self) -> &str {
        match self.operator {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            Operator::Modulo => "remainder",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let [left, right] = widened(self.operator, [&types[0], &types[1]]);
        BinaryTypeCoercer::new(&left, &self.operator, &right).get_result_type()
    }

    /// One order of operands, so that `a * b` is found to be `b * a`.
    fn simplify(&self, mut operands: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if matches!(self.operator, Operator::Plus | Operator::Multiply) && operands[0] > operands[1] {
            operands.swap(0, 1);
        }
        Ok(ExprSimplifyResult::Original(operands))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [left, right] = &call.args[..] else { return exec_err!("{} takes two arguments", self.name()) };
        let wide = widened(self.operator, [&left.data_type(), &right.data_type()]);
        let (left, right) = (left.cast_to(&wide[0], None)?, right.cast_to(&wide[1], None)?);
        apply(&left, &right, |left, right| self.kernel(left, right))
    }
}
