//! The functions that grains and snapshots stand for in ordinary SQL.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Int64Type, TimeUnit};
use datafusion::common::{Result as Planned, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::error::{Error, Place, Result};
use crate::model::{ColumnType, Grain, TimeRange, Zone};

/// `grain_floor(unit, time, zone)` is the start of a time's period, and `in_zone(time, zone)` the time
/// itself. Both keep its type, but show an instant in that zone.
pub const GRAIN_FLOOR: &str = "grain_floor";
pub const IN_ZONE: &str = "in_zone";
/// `snapshot_at(time, table, zone)` and `latest_snapshot(column, table)` are the date of one of a table's copies.
pub const SNAPSHOT_AT: &str = "snapshot_at";
pub const LATEST_SNAPSHOT: &str = "latest_snapshot";

/// Given a table, a zone and so many rows, the copy for each of some times, or else the latest.
pub type Copies = Arc<dyn Fn(&str, Option<(&ArrayRef, Zone)>, usize) -> Result<ArrayRef> + Send + Sync>;

/// Two of one name are equal, so that a cube's joins, which are bound without data, match a query's.
struct TimeFunction {
    name: &'static str,
    signature: Signature,
    copies: Option<Copies>,
}

pub fn function(name: &str, copies: impl FnOnce() -> Option<Copies>) -> Option<Arc<ScalarUDF>> {
    let all = [(GRAIN_FLOOR, 3), (IN_ZONE, 2), (SNAPSHOT_AT, 3), (LATEST_SNAPSHOT, 2)];
    let (name, count) = all.into_iter().find(|&(own, _)| own == name)?;
    let signature = Signature::any(count, Volatility::Immutable);
    Some(Arc::new(TimeFunction { name, signature, copies: copies() }.into()))
}

impl fmt::Debug for TimeFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for TimeFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for TimeFunction {}

impl Hash for TimeFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

fn word(value: Option<&ScalarValue>) -> Result<&str> {
    value
        .and_then(ScalarValue::try_as_str)
        .flatten()
        .ok_or_else(|| Error::invalid("its unit, table and zone must be constants"))
}

impl TimeFunction {
    fn result(&self, time: &DataType, last: Option<&ScalarValue>) -> Result<DataType> {
        let kind = if time.is_null() { ColumnType::Date } else { ColumnType::of(time)? };
        Ok(match (self.name, kind) {
            (_, kind) if !kind.is_time() => {
                return Err(Error::invalid(format!(
                    "it needs a date or a timestamp, and was given a {kind}"
                )));
            }
            (SNAPSHOT_AT | LATEST_SNAPSHOT, _) => DataType::Timestamp(TimeUnit::Microsecond, None),
            (_, ColumnType::Timestamp { unit, zone: Some(own) }) => {
                let zone = match word(last)?.parse()? {
                    Zone::UTC if own.parse().is_ok_and(|own: Zone| own == Zone::UTC) => own,
                    Zone::UTC => "+00:00".to_owned(),
                    zone => zone.to_string(),
                };
                ColumnType::Timestamp { unit, zone: Some(zone) }.arrow()
            }
            (_, kind) => kind.arrow(),
        })
    }

    fn run(&self, call: &ScalarFunctionArgs) -> Result<ArrayRef> {
        let text = |at: usize| {
            word(if let ColumnarValue::Scalar(value) = &call.args[at] { Some(value) } else { None })
        };
        let (rows, result) = (call.number_rows, call.return_type());
        let times = call.args[usize::from(self.name == GRAIN_FLOOR)].to_array(rows)?;
        if let SNAPSHOT_AT | LATEST_SNAPSHOT = self.name {
            let copies = self
                .copies
                .as_ref()
                .ok_or_else(|| Error::invalid("a definition says this with `snapshot` and `as_of`"))?;
            let zone = (self.name == SNAPSHOT_AT).then(|| text(2)?.parse()).transpose()?;
            return Ok(cast(&copies(text(1)?, zone.map(|zone| (&times, zone)), rows)?, result)?);
        }
        let times = cast(&times, result)?;
        if self.name == IN_ZONE {
            return Ok(times);
        }
        let (kind, grain) = (ColumnType::of(result)?, text(0)?.parse::<Grain>()?);
        let (zone, last) =
            (text(2)?.parse::<Zone>()?.of(&kind), std::cell::Cell::new(TimeRange { start: 0, end: 0 }));
        let floors = cast(&times, &DataType::Int64)?
            .as_primitive::<Int64Type>()
            .try_unary::<_, Int64Type, _>(|ticks| {
                let second = kind.second(ticks.into());
                if !last.get().contains(second) {
                    last.set(
                        zone.period(grain, second)
                            .ok_or_else(|| Error::data("a time is outside the calendar"))?,
                    );
                }
                i64::try_from(kind.ticks(last.get().start))
                    .map_err(|_| Error::data("overflow: the time is out of range"))
            })?;
        Ok(match kind {
            ColumnType::Date => cast(&floors, result)?,
            _ => make_array(floors.into_data().into_builder().data_type(result.clone()).build()?),
        })
    }
}

impl ScalarUDFImpl for TimeFunction {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Planned<DataType> {
        internal_err!("the type of {} depends on its zone", self.name)
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Planned<FieldRef> {
        let (Some(time), Some(&last)) =
            (call.arg_fields.get(usize::from(self.name == GRAIN_FLOOR)), call.scalar_arguments.last())
        else {
            return plan_err!("{} needs more arguments", self.name);
        };
        Ok(Arc::new(Field::new(self.name, self.result(time.data_type(), last).within(|| self.name)?, true)))
    }

    /// A time that is in the zone already stays a plain column, whose ranges can be sought.
    fn simplify(&self, mut arguments: Vec<Expr>, context: &SimplifyContext) -> Planned<ExprSimplifyResult> {
        if let (IN_ZONE, [time, Expr::Literal(zone, _)]) = (self.name, &arguments[..]) {
            let kind = context.get_data_type(time)?;
            if self.result(&kind, Some(zone))? == kind {
                return Ok(ExprSimplifyResult::Simplified(arguments.swap_remove(0)));
            }
        }
        Ok(ExprSimplifyResult::Original(arguments))
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        Ok(ColumnarValue::Array(self.run(&call).within(|| self.name)?))
    }
}
