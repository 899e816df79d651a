//! Writes a question as SQL: one aggregate, or one for each table that is read and another over them all.

use datafusion::sql::sqlparser::ast::{Expr, Ident};

use super::choice::Group;
use super::part::{Part, Star};
use super::question::{Asked, Question, Slot};
use super::ranges::literal;
use crate::error::{Error, Result};
use crate::expr::{parse, walk};
use crate::measure::Function;
use crate::model::TimeRange;

/// The aggregate that adds up a measure's values over several tables, if one does.
pub fn merger(sql: &str) -> Result<Option<&'static str>> {
    Ok(match parse::aggregate(sql)?.0 {
        Function::Sum | Function::Count | Function::CountRows => Some("sum"),
        Function::Min => Some("min"),
        Function::Max => Some("max"),
        _ => None,
    })
}

/// A condition that `_1` is in one of some ranges. Halving the list keeps its tree shallow.
pub fn within(ranges: &[TimeRange], instants: bool) -> String {
    let end = |operator: &str, second: i64| {
        let (kind, text) = literal(second, instants);
        (second != i64::MIN && second != i64::MAX).then(|| format!("_1 {operator} {kind} '{text}'"))
    };
    match ranges {
        [] => "false".to_owned(),
        [only] => match Vec::from_iter(end(">=", only.start).into_iter().chain(end("<", only.end))) {
            ends if ends.is_empty() => "_1 is not null".to_owned(),
            ends => ends.join(" and "),
        },
        _ => {
            let (first, rest) = ranges.split_at(ranges.len() / 2);
            format!("({}) or ({})", within(first, instants), within(rest, instants))
        }
    }
}

fn listed(start: &str, items: impl IntoIterator<Item = impl ToString>, between: &str) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.is_empty() { String::new() } else { format!("{start}{}", items.join(between)) }
}

fn all_of(start: &str, conditions: &[Expr]) -> String {
    let shown = |sql: &Expr| if conditions.len() > 1 { format!("({sql})") } else { sql.to_string() };
    listed(start, conditions.iter().map(shown), " and ")
}

/// One table's aggregate.
struct Branch {
    keys: Vec<Expr>,
    /// `None` for those of other tables.
    measures: Vec<Option<Expr>>,
    /// From FROM to before GROUP BY.
    source: String,
}

impl Branch {
    fn new(question: &Question, part: Part<'_>, own: &[usize], conditions: &[Expr]) -> Result<Self> {
        let keys: Vec<_> = question.keys.iter().map(|key| part.key(key)).collect::<Result<_>>()?;
        let measure = |(at, asked): (usize, &Asked)| match asked {
            _ if !own.contains(&at) => Ok(None),
            Asked::Named(name) => part.measure(name).map(|sql| part.own(sql)).transpose(),
            Asked::Own(sql) => part.value(sql, true).map(Some),
        };
        let measures: Vec<_> = question.measures.iter().enumerate().map(measure).collect::<Result<_>>()?;
        let filter = part.model.definition.filter.iter().map(|sql| part.own(sql));
        let conditions: Vec<_> = filter.chain(conditions.iter().cloned().map(Ok)).collect::<Result<_>>()?;
        let used = Vec::from_iter(keys.iter().chain(measures.iter().flatten()).chain(&conditions).cloned());
        Ok(Self {
            keys,
            measures,
            source: format!(" from {}{}", part.from(&used, false)?, all_of(" where ", &conditions)),
        })
    }
}

pub fn sql(mut question: Question, star: &Star, groups: &[Group]) -> Result<String> {
    let mut branches = Vec::new();
    // With each group's first branch in front, PostgreSQL learns a column's type before it has seen two NULLs.
    for nth in 0..groups.iter().map(|group| group.branches.len()).max().unwrap_or(0) {
        for (group, (at, conditions)) in
            groups.iter().filter_map(|group| Some((group, group.branches.get(nth)?)))
        {
            branches.push(Branch::new(&question, star.part(*at), &group.measures, conditions)?);
        }
    }
    let whole = match <[Branch; 1]>::try_from(branches) {
        Ok([only]) => only,
        Err(_) if question.sets.is_some() => {
            return Err(Error::invalid("grouping sets need a query that one fact table answers"));
        }
        Err(branches) => united(&question, star, groups, &branches)?,
    };
    let fill = |part: &mut Expr| {
        let meant = match Slot::of(part) {
            Some(Slot::Key(at)) => Some(&whole.keys[at]),
            Some(Slot::Measure(at)) => whole.measures[at].as_ref(),
            None => None,
        };
        if let Some(meant) = meant {
            let is_one = matches!(
                meant,
                Expr::Identifier(_) | Expr::CompoundIdentifier(_) | Expr::Function(_) | Expr::Nested(_)
            );
            *part = if is_one { meant.clone() } else { Expr::Nested(Box::new(meant.clone())) };
        }
    };
    question
        .select
        .iter_mut()
        .map(|(sql, _)| sql)
        .chain(&mut question.having)
        .for_each(|sql| walk::parts(sql, fill));
    walk::parts(&mut question.sets, fill);
    walk::parts(&mut question.query.order_by, fill);
    let Question { select, distinct, having, sets, query, .. } = question;
    Ok([
        listed(
            if distinct { "select distinct " } else { "select " },
            select.iter().map(|(sql, name)| format!("{sql} as {}", Ident::with_quote('"', name))),
            ", ",
        ),
        whole.source.clone(),
        sets.map_or_else(|| listed(" group by ", &whole.keys, ", "), |sets| format!(" {sets}")),
        all_of(" having ", &having),
        listed(" ", &query.order_by, ""),
        listed(" ", &query.limit_clause, ""),
        listed(" ", &query.fetch, ""),
    ]
    .concat())
}

/// The branches' rows, grouped again. So keys that are NULL meet, and a table without rows for a key gives NULL.
fn united(question: &Question, star: &Star, groups: &[Group], branches: &[Branch]) -> Result<Branch> {
    let each = branches.iter().map(|Branch { keys, measures, source }| {
        let measures = measures
            .iter()
            .enumerate()
            .map(|(at, sql)| format!("{} as m{at}", sql.as_ref().map_or("null".to_owned(), Expr::to_string)));
        let columns = keys.iter().enumerate().map(|(at, sql)| format!("{sql} as k{at}")).chain(measures);
        let grouped = if keys.is_empty() {
            " having count(*) > 0".to_owned()
        } else {
            listed(" group by ", keys, ", ")
        };
        listed("select ", columns, ", ") + source + &grouped
    });
    let merged = |(at, asked): (usize, &Asked)| {
        let tables =
            groups.iter().filter(|group| group.measures.contains(&at)).flat_map(|group| &group.branches);
        let defined = match asked {
            Asked::Named(own) if tables.clone().count() > 1 => {
                Vec::from_iter(tables.filter_map(|&(part, _)| star.part(part).measure(own)))
            }
            _ => Vec::new(),
        };
        let counts =
            |sql: &&str| matches!(parse::aggregate(sql), Ok((Function::Count | Function::CountRows, _)));
        // A group that one table answers has one value, which `max` picks.
        let sql = format!(
            "{}(facts.m{at})",
            defined.first().map(|sql| merger(sql)).transpose()?.flatten().unwrap_or("max")
        );
        parse::expression(&if groups.len() == 1 && defined.iter().any(counts) {
            format!("coalesce({sql}, 0)")
        } else {
            sql
        })
        .map(Some)
    };
    Ok(Branch {
        keys: (0..question.keys.len())
            .map(|at| parse::expression(&format!("facts.k{at}")))
            .collect::<Result<_>>()?,
        measures: question.measures.iter().enumerate().map(merged).collect::<Result<_>>()?,
        source: listed(" from (", each, " union all ") + ") facts",
    })
}
