//! Arithmetic that is exact or an error, and true division.
//!
//! DataFusion's operators wrap on overflow and divide integers as integers.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Datum};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::datatypes::{DataType, Decimal128Type};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, exec_err};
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

use super::normalise::settled;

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
            return Ok(PlannerResult::Original(raw));
        }
        arithmetic(raw.left, operator, raw.right, schema).map(PlannerResult::Planned)
    }
}

/// An operation on two numbers. Dividing by zero gives NULL, as in Hive and Spark.
pub fn arithmetic(left: Expr, operator: Operator, right: Expr, schema: &DFSchema) -> Result<Expr> {
    let (left, right) = (settled(left, schema)?, settled(right, schema)?);
    let types = [left.get_type(schema)?, right.get_type(schema)?];
    let inexact = operator == Operator::Divide || types.iter().any(DataType::is_floating);
    let decimal = types.iter().any(|kind| kind.is_decimal() || *kind == DataType::UInt64);
    let widened = |operand: Expr, kind: &DataType| {
        let wide = match *kind {
            _ if inexact => DataType::Float64,
            DataType::Decimal32(precision, scale) | DataType::Decimal64(precision, scale) => {
                DataType::Decimal128(precision, scale)
            }
            DataType::Decimal128(..) | DataType::Decimal256(..) => return Ok(operand),
            _ if decimal => DataType::Decimal128(20, 0),
            _ => DataType::Int64,
        };
        operand.cast_to(&wide, schema)
    };
    let (left, right) = (widened(left, &types[0])?, widened(right, &types[1])?);
    Ok(match operator {
        Operator::Divide | Operator::Modulo => {
            let zero = lit(0_i64).cast_to(&right.get_type(schema)?, schema)?;
            binary_expr(left, operator, nullif(right, zero))
        }
        _ if inexact => binary_expr(left, operator, right),
        _ => ScalarUDF::from(Checked { operator, signature: Signature::any(2, Volatility::Immutable) })
            .call(vec![left, right]),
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

/// `+`, `-` or `*` on two 64-bit integers or two decimals.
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
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        BinaryTypeCoercer::new(&types[0], &self.operator, &types[1]).get_result_type()
    }

    /// One order of operands, so that `a * b` is found to be `b * a`.
    fn simplify(&self, mut operands: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        if self.operator != Operator::Minus && operands[0] > operands[1] {
            operands.swap(0, 1);
        }
        Ok(ExprSimplifyResult::Original(operands))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [left, right] = &call.args[..] else { return exec_err!("{} takes two arguments", self.name()) };
        apply(left, right, |left, right| self.kernel(left, right))
    }
}
