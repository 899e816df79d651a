//! What each function is called elsewhere. One that is not listed is refused, since its namesake may differ.

use datafusion::sql::sqlparser::ast;

use super::Dialect;
use crate::error::{Error, Result};
use crate::expr::dialect::arguments;
use crate::model::Grain;

/// Those that are the same everywhere.
const ALIKE: &str = "count sum min max avg var_samp var_pop stddev_samp stddev_pop grouping abs coalesce nullif \
    greatest least ceil floor exp ln power sqrt lower upper replace repeat reverse lpad rpad ltrim rtrim ascii chr \
    current_date current_timestamp row_number rank dense_rank percent_rank cume_dist ntile lag lead first_value last_value";

/// A function, its number of arguments, and its meaning in DuckDB, PostgreSQL, Spark and Hive.
/// `=` is the one before.
const MEANINGS: &[(&str, usize, [&str; 4])] = &[
    ("summand", 1, ["_1", "=", "=", "="]),
    ("in_zone", 2, ["_1", "=", "=", "="]),
    ("stddev", 1, ["stddev_samp(_1)", "=", "=", "="]),
    (
        "approx_count_distinct",
        1,
        [
            "approx_count_distinct(_1)",
            "count(distinct _1)",
            "approx_count_distinct(_1)",
            "count(distinct _1)",
        ],
    ),
    (
        "approx_count_distinct",
        2,
        [
            "approx_count_distinct(_1)",
            "count(distinct _1)",
            "approx_count_distinct(_1)",
            "count(distinct _1)",
        ],
    ),
    (
        "approx_percentile",
        2,
        [
            "quantile_disc(_1, _2)",
            "percentile_disc(_2) within group (order by _1)",
            "percentile_approx(_1, _2)",
            "=",
        ],
    ),
    ("ifnull", 2, ["coalesce(_1, _2)", "=", "=", "="]),
    ("nvl", 2, ["coalesce(_1, _2)", "=", "=", "="]),
    ("now", 0, ["current_timestamp", "=", "=", "="]),
    ("signum", 1, ["sign(_1)", "=", "=", "="]),
    ("round", 1, ["round(_1)", "round(cast(_1 as numeric))", "round(_1)", "="]),
    ("round", 2, ["round(_1, _2)", "round(cast(_1 as numeric), _2)", "round(_1, _2)", "="]),
    ("length", 1, ["length(_1)", "=", "=", "="]),
    ("char_length", 1, ["length(_1)", "=", "=", "="]),
    ("strpos", 2, ["strpos(_1, _2)", "=", "instr(_1, _2)", "="]),
    ("left", 2, ["left(_1, _2)", "=", "=", "substr(_1, 1, _2)"]),
    ("starts_with", 2, ["starts_with(_1, _2)", "=", "startswith(_1, _2)", "(instr(_1, _2) = 1)"]),
    ("concat", 2, ["concat(_1, _2)", "=", "concat_ws('', _1, _2)", "="]),
    ("concat", 3, ["concat(_1, _2, _3)", "=", "concat_ws('', _1, _2, _3)", "="]),
];

pub fn lacking(function: &str, dialect: Dialect) -> Error {
    Error::invalid(format!("`{function}` has no sure equivalent in {dialect}"))
}

/// A template for a call, in which `_1` is its first argument. `None` leaves it as it is.
pub fn of(call: &mut ast::Function, dialect: Dialect) -> Result<Option<String>> {
    let (name, given) = (call.name.to_string().to_lowercase(), arguments(call));
    if let ("date_trunc" | "date_part" | "time_floor", [unit, _]) = (name.as_str(), &given[..]) {
        return of_unit(&name, unit.to_string().trim_matches(['\'', '(', ')']), dialect).map(Some);
    }
    if ALIKE.split_whitespace().any(|own| own == name) {
        return Ok(None);
    }
    let all = MEANINGS.iter().find(|&&(own, count, _)| own == name && count == given.len());
    let own = all.and_then(|(.., all)| all[..=dialect as usize].iter().rfind(|own| **own != "="));
    own.map(|own| Some((*own).to_owned())).ok_or_else(|| lacking(&name, dialect))
}

/// A template for a function of a unit and the time `_2`.
pub fn of_unit(function: &str, unit: &str, dialect: Dialect) -> Result<String> {
    let (unit, hadoops) = (unit.to_lowercase(), dialect.is_hadoops());
    Ok(match (function, unit.as_str(), unit.parse::<Grain>()) {
        ("date_part", "dow", _) if hadoops => "(dayofweek(_2) - 1)".to_owned(),
        ("date_part", "doy", _) if hadoops => "cast(date_format(_2, 'D') as int)".to_owned(),
        ("date_part", _, Ok(Grain::Week)) if hadoops => "weekofyear(_2)".to_owned(),
        ("date_part", _, Ok(grain)) if hadoops => format!("{grain}(_2)"),
        ("date_part", "dow" | "doy", _) => format!("cast(date_part('{unit}', _2) as integer)"),
        ("date_part", _, Ok(grain)) => format!("cast(date_part('{grain}', _2) as integer)"),
        (_, _, Ok(grain)) if dialect == Dialect::Hive => format!("floor_{grain}(cast(_2 as timestamp))"),
        // DuckDB's date_trunc makes one hour of the two that a wall time has when the clocks go back.
        (_, _, Ok(grain)) if grain < Grain::Day && !hadoops => {
            format!("(_2 - (cast(_2 as timestamp) - date_trunc('{grain}', cast(_2 as timestamp))))")
        }
        (_, _, Ok(grain)) => format!("date_trunc('{grain}', _2)"),
        _ => return Err(lacking(&format!("{function} of {unit}"), dialect)),
    })
}
