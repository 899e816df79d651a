//! Hive's, Kylin's and JDBC's functions, rewritten on the syntax tree to ones that DataFusion has.

use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    self, CeilFloorKind, DateTimeField, FunctionArg, FunctionArgExpr, FunctionArguments, VisitMut,
};

use super::{FUNCTIONS, parse, walk};
use crate::error::{Error, Result};

/// A function, its number of arguments, and what it stands for. `_1` is its first argument.
const MEANINGS: &[(&str, usize, &str)] = &[
    ("year", 1, "date_part('year', _1)"),
    ("quarter", 1, "date_part('quarter', _1)"),
    ("month", 1, "date_part('month', _1)"),
    ("week", 1, "date_part('week', _1)"),
    ("weekofyear", 1, "date_part('week', _1)"),
    ("day", 1, "date_part('day', _1)"),
    ("dayofmonth", 1, "date_part('day', _1)"),
    ("dayofyear", 1, "date_part('doy', _1)"),
    ("dayofweek", 1, "(date_part('dow', _1) + 1)"),
    ("hour", 1, "date_part('hour', _1)"),
    ("minute", 1, "date_part('minute', _1)"),
    ("second", 1, "date_part('second', _1)"),
    ("dayname", 1, "to_char(_1, '%A')"),
    ("monthname", 1, "to_char(_1, '%B')"),
    ("curdate", 0, "current_date()"),
    ("curtime", 0, "current_time()"),
    ("datediff", 2, "timestampdiff('day', cast(_2 as date), cast(_1 as date))"),
    ("date_add", 2, "cast(timestampadd('day', _2, cast(_1 as date)) as date)"),
    ("date_sub", 2, "cast(timestampadd('day', 0 - _2, cast(_1 as date)) as date)"),
    ("add_months", 2, "cast(timestampadd('month', _2, cast(_1 as date)) as date)"),
    ("mod", 2, "(_1 % _2)"),
    ("ceiling", 1, "ceil(_1)"),
    ("truncate", 2, "trunc(_1, _2)"),
    ("sign", 1, "signum(_1)"),
    ("log", 1, "ln(_1)"),
    ("ucase", 1, "upper(_1)"),
    ("lcase", 1, "lower(_1)"),
    ("char", 1, "chr(_1)"),
    ("space", 1, "repeat(' ', _1)"),
    ("locate", 2, "strpos(_2, _1)"),
    ("insert", 4, "overlay(_1 placing _4 from _2 for _3)"),
    ("if", 3, "case when _1 then _2 else _3 end"),
];

pub fn rewrite(tree: &mut impl VisitMut) -> Result<()> {
    walk::try_parts(tree, translate)
}

/// A template with its `_1`, `_2` and so on filled in.
pub fn filled(template: &str, arguments: &[ast::Expr]) -> Result<ast::Expr> {
    let mut sql = parse::expression(template)?;
    walk::parts(&mut sql, |part| {
        if let ast::Expr::Identifier(name) = part
            && let Some(number) = name.value.strip_prefix('_').and_then(|number| number.parse::<usize>().ok())
        {
            *part = ast::Expr::Nested(Box::new(arguments[number - 1].clone()));
        }
    });
    Ok(sql)
}

/// A call's plain arguments.
pub fn arguments(call: &mut ast::Function) -> Vec<&mut ast::Expr> {
    let FunctionArguments::List(list) = &mut call.args else { return Vec::new() };
    let plain = list.args.iter_mut().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
        _ => None,
    });
    plain.collect()
}

/// Refuses the parts of a call that DataFusion would ignore.
fn check_call(call: &ast::Function, name: &str) -> Result<()> {
    let modified = match (&call.parameters, &call.args) {
        (FunctionArguments::None, FunctionArguments::None) => false,
        (FunctionArguments::None, FunctionArguments::List(list)) => {
            list.duplicate_treatment.is_some() || !list.clauses.is_empty()
        }
        _ => {
            return Err(Error::invalid(format!(
                "{name} takes one list of arguments, with any subquery in parentheses of its own"
            )));
        }
    };
    let over_rows = modified || call.filter.is_some() || call.over.is_some() || !call.within_group.is_empty();
    if over_rows && (FUNCTIONS.get_function_meta(name).is_some() || MEANINGS.iter().any(|own| own.0 == name))
    {
        return Err(Error::invalid(format!(
            "{name} is no aggregate, so it takes no DISTINCT, FILTER, ORDER BY or OVER"
        )));
    }
    Ok(())
}

fn translate(sql: &mut ast::Expr) -> Result<()> {
    let unit_of = |field: &DateTimeField| {
        Some(field.to_string().to_lowercase()).filter(|unit| unit.chars().all(char::is_alphabetic))
    };
    match sql {
        ast::Expr::Floor { expr, field: CeilFloorKind::DateTimeField(field) }
            if *field != DateTimeField::NoDateTime =>
        {
            *sql = filled(
                &format!("time_floor('{}', _1)", unit_of(field).unwrap_or_default()),
                &[(**expr).clone()],
            )?;
        }
        ast::Expr::Ceil { expr, field: CeilFloorKind::DateTimeField(field) }
            if *field != DateTimeField::NoDateTime =>
        {
            *sql = filled(
                &format!("time_ceil('{}', _1)", unit_of(field).unwrap_or_default()),
                &[(**expr).clone()],
            )?;
        }
        ast::Expr::Convert { expr, data_type: Some(kind), .. } => {
            *sql = converted(expr, &kind.to_string())?;
        }
        ast::Expr::Function(call) => {
            call.uses_odbc_syntax = false;
            let name = call.name.to_string().to_lowercase();
            check_call(call, &name)?;
            let mut given = arguments(call);
            match (name.as_str(), &mut given[..]) {
                ("timestampadd" | "timestampdiff", [unit, ..])
                    if matches!(unit, ast::Expr::Identifier(_)) =>
                {
                    let word = unit.to_string().to_lowercase();
                    **unit = ast::Expr::value(ast::Value::SingleQuotedString(
                        word.trim_start_matches("sql_tsi_").to_owned(),
                    ));
                }
                ("sum", [argument]) => **argument = filled("summand(_1)", std::slice::from_ref(argument))?,
                ("avg", [argument]) => {
                    **argument = filled("cast(summand(_1) as double)", std::slice::from_ref(argument))?
                }
                ("convert", [value, kind @ ast::Expr::Identifier(_)]) => {
                    *sql = converted(value, &kind.to_string())?
                }
                ("intersect_count", given) => {
                    let conditions = intersected(given)?
                        .into_iter()
                        .map(|sql| FunctionArg::Unnamed(FunctionArgExpr::Expr(sql)));
                    if let FunctionArguments::List(list) = &mut call.args {
                        list.args.splice(1.., conditions);
                    }
                }
                ("variance", _) => call.name = ast::Ident::new("var_samp").into(),
                ("grouping_id", _) => call.name = ast::Ident::new("grouping").into(),
                (_, given) => {
                    if let Some((.., meaning)) =
                        MEANINGS.iter().find(|&&(known, count, _)| known == name && count == given.len())
                    {
                        *sql = filled(
                            meaning,
                            &given.iter().map(|argument| (**argument).clone()).collect::<Vec<_>>(),
                        )?;
                    }
                }
            }
        }
        _ => parse::regroup(sql),
    }
    Ok(())
}

/// A condition for each key of `intersect_count(x, key, array[...])`. An inner array is any of its keys.
fn intersected(arguments: &[&mut ast::Expr]) -> Result<Vec<ast::Expr>> {
    let usage = || {
        Error::invalid(
            "intersect_count takes a value, a column and array[...] of 1 to 64 of that column's values",
        )
    };
    let [_, column, ast::Expr::Array(keys)] =
        Vec::from_iter(arguments.iter().map(|argument| &**argument))[..]
    else {
        return Err(usage());
    };
    let condition = |key: &ast::Expr| {
        let list = if let ast::Expr::Array(any) = key { any.elem.clone() } else { vec![key.clone()] };
        let expr = Box::new(ast::Expr::Nested(Box::new(column.clone())));
        (!list.is_empty()).then_some(ast::Expr::InList { expr, list, negated: false })
    };
    let conditions: Option<Vec<_>> = keys.elem.iter().map(condition).collect();
    conditions.filter(|conditions| (1..=64).contains(&conditions.len())).ok_or_else(usage)
}

/// JDBC's CONVERT, whose types are named `SQL_BIGINT` and so on.
fn converted(value: &ast::Expr, kind: &str) -> Result<ast::Expr> {
    let kind = kind.to_lowercase();
    let kind = match kind.trim_start_matches("sql_") {
        "longvarchar" | "wvarchar" | "wchar" => "varchar",
        "bit" => "boolean",
        other => other,
    };
    filled(&format!("cast(_1 as {kind})"), std::slice::from_ref(value))
}
