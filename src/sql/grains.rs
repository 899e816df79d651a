//! Proves which of a dimension's grains answer an expression over its times.
//!
//! `year(ts)` is the same for all times of one month, and `ts >= x` for all of one hour if x starts one.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Between, BinaryExpr, Cast, Expr, Operator, binary_expr, lit};

use crate::expr::time::{GRAIN_FLOOR, IN_ZONE};
use crate::expr::{Scope, constant};
use crate::model::{ColumnType, Datum, Grain, TimeRange, Zone, to_array};

/// A dimension that has grains. Its expressions are over the star's tables.
pub struct Timed {
    /// Its times as the files have them, and the SQL for that.
    pub raw: Expr,
    pub sql: String,
    pub kind: ColumnType,
    /// The zone whose periods these are.
    pub zone: Zone,
    /// From the finest to the coarsest: each grain, its position among the dimensions, and its expression.
    pub rungs: Vec<(Grain, usize, Expr)>,
}

/// A range of time that does not start or end on a whole period.
pub struct Uneven {
    /// The conditions that take its whole periods, and those that take every period that it touches.
    pub inner: Vec<Expr>,
    pub outer: Vec<Expr>,
    /// What is left of it, as a SQL condition, and the periods that it lies in.
    pub rest: String,
    pub edges: Vec<TimeRange>,
}

fn text(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(value, _) = expr { value.try_as_str()? } else { None }
}

/// The period within which a part of a date stays the same.
pub fn unit_of(word: &str) -> Option<Grain> {
    match word.to_lowercase().as_str() {
        "dow" | "isodow" | "doy" => Some(Grain::Day),
        "isoyear" => Some(Grain::Week),
        word => word.parse().ok(),
    }
}

impl Timed {
    /// Whether an expression is these times, and if so the grain to which it floors them, if any.
    fn operand(&self, expr: &Expr, scope: &Scope) -> Option<Option<Grain>> {
        match expr {
            _ if *expr == self.raw => Some(None),
            Expr::ScalarFunction(call) if call.name() == IN_ZONE => self.operand(&call.args[0], scope),
            Expr::ScalarFunction(call) if call.name() == GRAIN_FLOOR => {
                let (grain, inner) =
                    (text(&call.args[0])?.parse().ok()?, self.operand(&call.args[1], scope)?);
                (self.is_own_zone(&call.args[2]) && inner.is_none_or(|inner| inner.nests_in(grain)))
                    .then_some(Some(grain))
            }
            Expr::Cast(Cast { expr, field }) => {
                let (from, to) = (
                    ColumnType::of(&scope.type_of(expr).ok()?).ok()?,
                    ColumnType::of(field.data_type()).ok()?,
                );
                let keeps = match (&from, &to) {
                    (ColumnType::Timestamp { unit, .. }, ColumnType::Timestamp { unit: finer, .. }) => {
                        unit <= finer
                    }
                    (_, to) => to.is_time(),
                };
                self.operand(expr, scope).filter(|_| {
                    keeps && from.is_instant() == to.is_instant() && (to != ColumnType::Date || from == to)
                })
            }
            _ => None,
        }
    }

    fn is_own_zone(&self, zone: &Expr) -> bool {
        text(zone)
            .and_then(|zone| zone.parse::<Zone>().ok())
            .is_some_and(|zone| zone.of(&self.kind) == self.zone)
    }

    /// The coarsest stored grain that can stand for an operand in a function of `unit`, in the operand's type.
    fn rung(&self, operand: &Expr, unit: Grain, scope: &Scope) -> Option<Expr> {
        let floored = self.operand(operand, scope)?;
        let suits =
            |grain: Grain| grain.nests_in(unit) && floored.is_none_or(|floored| floored.nests_in(grain));
        let (.., own) = self.rungs.iter().rfind(|&&(grain, ..)| suits(grain))?;
        let wanted = scope.type_of(operand).ok()?;
        Some(if wanted == self.kind.arrow() {
            own.clone()
        } else {
            datafusion::logical_expr::cast(own.clone(), wanted)
        })
    }

    /// Whether DataFusion's calendar functions read an operand in the grains' zone.
    fn is_local(&self, operand: &Expr, scope: &Scope) -> bool {
        let zone = |kind: DataType| if let DataType::Timestamp(_, zone) = kind { zone } else { None };
        scope.type_of(operand).is_ok_and(|kind| zone(kind) == zone(self.kind.arrow()))
    }

    /// The first datum that a comparison of the unfloored times admits, or with `false` the first that it does not.
    fn bound(&self, expr: &Expr, scope: &Scope) -> Option<(bool, i128)> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
        let (operand, op, value) = match constant(right) {
            Some(value) => (left, *op, value),
            None => (right, op.swap()?, constant(left)?),
        };
        self.operand(operand, scope).filter(Option::is_none)?;
        let (floor, exact) = self.kind.floor(&value).ok()??;
        let past = match op {
            Operator::GtEq | Operator::Lt => !exact,
            Operator::Gt | Operator::LtEq => true,
            _ => return None,
        };
        Some((matches!(op, Operator::GtEq | Operator::Gt), floor.number()? + i128::from(past)))
    }

    fn period(&self, ticks: i128) -> Option<TimeRange> {
        self.zone.period(self.rungs[0].0, self.kind.second(ticks))
    }

    fn comparison(&self, is_start: bool, ticks: i128) -> Option<Expr> {
        let array = to_array(&self.kind, [Some(Datum::Number(ticks))].into_iter()).ok()?;
        let op = if is_start { Operator::GtEq } else { Operator::Lt };
        Some(binary_expr(self.rungs[0].2.clone(), op, lit(ScalarValue::try_from_array(&array, 0).ok()?)))
    }

    /// The same value from a stored grain, if this node of an expression is one that has it.
    pub fn rewrite(&self, expr: &Expr, scope: &Scope) -> Option<Expr> {
        let (finest, coarsest) = (&self.rungs[0], &self.rungs[self.rungs.len() - 1]);
        match expr {
            _ if self.rungs.iter().any(|(.., own)| own == expr) => Some(expr.clone()),
            _ if *expr == self.raw && self.kind == ColumnType::Date && finest.0 <= Grain::Day => {
                Some(finest.2.clone())
            }
            Expr::ScalarFunction(call) if call.args.len() >= 2 => {
                let (unit, mut call) = (unit_of(text(&call.args[0])?)?, call.clone());
                let local = match call.name() {
                    GRAIN_FLOOR => self.is_own_zone(&call.args[2]),
                    "time_floor" => self.zone == Zone::UTC,
                    "date_trunc" | "date_part" => self.is_local(&call.args[1], scope),
                    _ => false,
                };
                call.args[1] = self.rung(&call.args[1], unit, scope).filter(|_| local)?;
                // A floor of a stored grain to that same grain is that grain.
                let same = self.rungs.iter().any(|(grain, _, own)| *grain == unit && *own == call.args[1]);
                Some(if same && call.name() == GRAIN_FLOOR {
                    call.args.swap_remove(1)
                } else {
                    Expr::ScalarFunction(call)
                })
            }
            Expr::Cast(Cast { expr, field })
                if *field.data_type() == DataType::Date32 && self.is_local(expr, scope) =>
            {
                Some(Expr::Cast(Cast {
                    expr: Box::new(self.rung(expr, Grain::Day, scope)?),
                    field: field.clone(),
                }))
            }
            Expr::IsNull(operand) => self.operand(operand, scope).map(|_| coarsest.2.clone().is_null()),
            Expr::IsNotNull(operand) => {
                self.operand(operand, scope).map(|_| coarsest.2.clone().is_not_null())
            }
            Expr::Between(between) => {
                let [low, high] = ends(between).map(|end| self.rewrite(&end, scope));
                Some(low?.and(high?)).map(|both| if between.negated { !both } else { both })
            }
            _ => {
                let (is_start, ticks) = self.bound(expr, scope)?;
                self.comparison(is_start, ticks)
                    .filter(|_| self.period(ticks).is_some_and(|own| self.kind.ticks(own.start) == ticks))
            }
        }
    }

    /// Takes the bounds on these times out of `conditions`, if they leave whole periods and more.
    pub fn uneven(&self, conditions: &mut Vec<Expr>, scope: &Scope) -> Option<Uneven> {
        let (mut start, mut end, mut others) = (None, None, Vec::new());
        for condition in &*conditions {
            let parts = if let Expr::Between(between @ Between { negated: false, .. }) = condition {
                ends(between).to_vec()
            } else {
                vec![condition.clone()]
            };
            for part in parts {
                match self.bound(&part, scope) {
                    Some((true, ticks)) => start = start.max(Some(ticks)),
                    Some((false, ticks)) => end = Some(end.unwrap_or(ticks).min(ticks)),
                    None => others.push(part),
                }
            }
        }
        let (mut uneven, mut rest) = (
            Uneven { inner: Vec::new(), outer: Vec::new(), rest: String::new(), edges: Vec::new() },
            Vec::new(),
        );
        let (mut whole, shown) = ([i128::MIN, i128::MAX], |ticks| {
            format!(
                "'{}{}'",
                self.kind.value(Datum::Number(ticks)),
                if self.kind.is_instant() { "+00:00" } else { "" }
            )
        });
        for (is_start, ticks) in
            [(true, start), (false, end)].into_iter().filter_map(|(is_start, ticks)| Some((is_start, ticks?)))
        {
            let period = self.period(ticks)?;
            let (mut before, mut after) = (self.kind.ticks(period.start), self.kind.ticks(period.end));
            if before == ticks {
                after = before;
            } else {
                let (from, until) = if is_start { (ticks, after) } else { (before, ticks) };
                rest.push(format!("{0} >= {1} and {0} < {2}", self.sql, shown(from), shown(until)));
                uneven.edges.push(period);
            }
            if !is_start {
                std::mem::swap(&mut before, &mut after);
            }
            let (inner, outer) = (self.comparison(is_start, after)?, self.comparison(is_start, before)?);
            whole[usize::from(!is_start)] = after;
            uneven.inner.push(inner);
            uneven.outer.push(outer);
        }
        if rest.is_empty() || whole[0] >= whole[1] {
            return None;
        }
        *conditions = others;
        Some(Uneven { rest: rest.join(" or "), ..uneven })
    }
}

fn ends(Between { expr, low, high, .. }: &Between) -> [Expr; 2] {
    [(**expr).clone().gt_eq((**low).clone()), (**expr).clone().lt_eq((**high).clone())]
}
