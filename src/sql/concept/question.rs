//! A CUBE SELECT as keys, measures and conditions, and what it computes from them.

use datafusion::sql::sqlparser::ast::{self, Expr, GroupByExpr, OrderByKind, SelectItem};

use super::part::{Star, quoted};
use crate::error::{Error, Result};
use crate::expr::{dialect, parse, walk};
use crate::model::name;
use crate::sql::held::{Held, generated};
use crate::sql::planner::is_aggregate;
use crate::sql::standard::clauses::plain_select;
use crate::sql::syntax::{GROUPING_ID, grouping};

/// Named expressions may name one another this deep, and grow a query to this many parts.
const DEEPEST: usize = 16;
const MOST_PARTS: usize = 20_000;

/// The expressions of `select`, `having`, `sets` and `query` have a [`Slot`] for each key and measure.
pub struct Question {
    pub keys: Vec<Expr>,
    pub measures: Vec<Asked>,
    pub conditions: Vec<Expr>,
    pub select: Vec<(Expr, String)>,
    pub distinct: bool,
    pub having: Vec<Expr>,
    /// A GROUP BY that has grouping sets.
    pub sets: Option<GroupByExpr>,
    /// Only its ORDER BY and its limits count.
    pub query: Box<ast::Query>,
}

#[derive(Clone, PartialEq)]
pub enum Asked {
    Named(String),
    /// An aggregate that the query spells out.
    Own(Box<Expr>),
}

#[derive(Clone, Copy)]
pub enum Slot {
    Key(usize),
    Measure(usize),
}

impl Slot {
    fn sql(self) -> Expr {
        Expr::value(ast::Value::Placeholder(match self {
            Self::Key(at) => format!("$k{at}"),
            Self::Measure(at) => format!("$m{at}"),
        }))
    }

    pub fn of(sql: &Expr) -> Option<Self> {
        let Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(marker), .. }) = sql else {
            return None;
        };
        let number = |start| marker.strip_prefix(start)?.parse().ok();
        number("$k").map(Self::Key).or_else(|| number("$m").map(Self::Measure))
    }
}

fn position<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|own| *own == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

fn has(sql: &Expr, test: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    walk::parts(&mut sql.clone(), |part| found |= test(part));
    found
}

fn is_attribute(sql: &Expr) -> bool {
    parse::name_parts(sql).is_some_and(|parts| parts[0].value != GROUPING_ID)
}

/// Whether it is computed from groups, and so can be no key.
fn is_above(sql: &Expr) -> bool {
    match sql {
        Expr::Function(call) => call.over.is_some() || call.name.to_string().starts_with("grouping"),
        _ => Slot::of(sql).is_some() || parse::name_parts(sql).is_some() && !is_attribute(sql),
    }
}

struct Resolver<'a> {
    star: &'a Star,
    measures: Vec<Asked>,
    parts: usize,
}

impl Resolver<'_> {
    fn is_measure(&self, own: &str) -> bool {
        self.star.all().any(|part| part.measure(own).is_some())
    }

    /// Puts each named expression's SQL in its place, and each of `aliases` that is no name of the cube's.
    fn spell_out(&mut self, sql: &mut Expr, aliases: &[(Expr, String)], depth: usize) -> Result<()> {
        walk::try_parts(sql, |part| {
            self.parts += 1;
            let Some(own) = self.star.bare(part).map(str::to_owned) else { return Ok(()) };
            let mut meant =
                match self.star.definition().expressions.iter().find(|(title, _)| name::same(title, &own)) {
                    _ if depth > DEEPEST || self.parts > MOST_PARTS => {
                        return Err(Error::invalid(format!(
                            "the expressions round `{own}` name themselves, or one another too often"
                        )));
                    }
                    Some((_, sql)) => self.star.parsed(sql)?,
                    None if self.is_measure(&own)
                        || aliases.is_empty()
                        || self.star.check_name(part).is_ok() =>
                    {
                        return Ok(());
                    }
                    None => match aliases.iter().find(|(_, alias)| *alias == own) {
                        Some((sql, _)) => sql.clone(),
                        None => return Ok(()),
                    },
                };
            self.spell_out(&mut meant, &[], depth + 1)?;
            *part = if parse::name_parts(&meant).is_some() { meant } else { Expr::Nested(Box::new(meant)) };
            Ok(())
        })
    }

    /// Leaves a slot for each measure and aggregate, and checks the other names.
    fn resolve(&mut self, sql: &mut Expr, aliases: &[(Expr, String)]) -> Result<()> {
        self.spell_out(sql, aliases, 0)?;
        walk::try_parts(sql, |part| {
            let Expr::Function(call) = part.clone() else { return Ok(()) };
            if !is_above(part) && is_aggregate(&call.name.to_string()) {
                let asked = self.aggregate(call)?;
                *part = Slot::Measure(position(&mut self.measures, asked)).sql();
            }
            Ok(())
        })?;
        walk::try_parts(sql, |part| {
            match self.star.bare(part).filter(|own| self.is_measure(own)).map(name::fold) {
                Some(own) => *part = Slot::Measure(position(&mut self.measures, Asked::Named(own))).sql(),
                None if is_attribute(part) => self.star.check_name(part)?,
                None => {}
            }
            Ok(())
        })
    }

    /// `sum(revenue)` is the measure `revenue`, if that is a sum or a count and no column has its name.
    fn aggregate(&self, mut call: ast::Function) -> Result<Asked> {
        let (whole, function) = (Expr::Function(call.clone()), call.name.to_string());
        if has(&whole, |part| Slot::of(part).is_some()) {
            return Err(Error::invalid(format!(
                "{function} has another aggregate inside it; put that in a subquery"
            )));
        }
        for parts in parse::names(&whole) {
            let sql = Expr::CompoundIdentifier(parts);
            let Err(unknown) = self.star.check_name(&sql) else { continue };
            let Some((own, defined)) = self
                .star
                .bare(&sql)
                .and_then(|own| Some((own, self.star.all().find_map(|part| part.measure(own))?)))
            else {
                return Err(unknown);
            };
            let alone = matches!(&dialect::arguments(&mut call)[..], [only] if whole.to_string() == format!("{function}({only})") && self.star.bare(only).is_some());
            return match super::assembly::merger(defined)? {
                Some(merger) if alone && merger == function => Ok(Asked::Named(name::fold(own))),
                _ => Err(Error::invalid(format!(
                    "`{own}` is {defined} already; write it alone, or aggregate a subquery"
                ))),
            };
        }
        Ok(Asked::Own(Box::new(whole)))
    }
}

impl Question {
    pub fn new(mut query: Box<ast::Query>, star: &Star, held: &Held) -> Result<Self> {
        walk::parts(&mut query, parse::regroup);
        let Some(written) = plain_select(&query).cloned() else {
            return Err(Error::invalid(
                "CUBE SELECT takes DISTINCT, WHERE, GROUP BY, HAVING, ORDER BY and LIMIT; put it in a subquery for more",
            ));
        };
        let aliases = columns(&written.projection, star, held)?;
        let (mut resolver, mut select) = (Resolver { star, measures: Vec::new(), parts: 0 }, aliases.clone());
        select.iter_mut().try_for_each(|(sql, _)| resolver.resolve(sql, &[]))?;
        let (mut conditions, mut having) = (Vec::new(), Vec::new());
        for mut sql in written.selection.clone().map(parse::conjuncts).unwrap_or_default() {
            resolver.resolve(&mut sql, &[])?;
            if has(&sql, is_above) { &mut having } else { &mut conditions }.push(sql);
        }
        let (grouped, sets) = grouping(&written)?;
        let (mut keys, mut sets) = (Vec::new(), sets.map(|_| written.group_by.clone()));
        let is_listed = |sql: &Expr| {
            matches!(sql, Expr::Value(_))
                || matches!(sql, Expr::Identifier(own) if aliases.iter().any(|(_, alias)| *alias == own.value))
        };
        for mut sql in grouped.into_iter().filter(|sql| !matches!(sql, Expr::Value(_))) {
            resolver.resolve(&mut sql, &aliases)?;
            position(&mut keys, unnested(sql));
        }
        let ordered = query.order_by.iter_mut().filter_map(|order| {
            if let OrderByKind::Expressions(all) = &mut order.kind { Some(all) } else { None }
        });
        let ordered = ordered.flatten().map(|term| &mut term.expr).filter(|sql| !is_listed(sql));
        let first = having.len();
        having.extend(written.having.clone());
        let listed = sets.iter_mut().filter_map(|sets| {
            if let GroupByExpr::Expressions(keys, modifiers) = sets { Some((keys, modifiers)) } else { None }
        });
        let listed = listed.flat_map(|(keys, modifiers)| {
            let trailing = modifiers.iter_mut().filter_map(|own| {
                if let ast::GroupByWithModifier::GroupingSets(sets) = own { Some(sets) } else { None }
            });
            keys.iter_mut().chain(trailing)
        });
        let (earlier, later) = having.split_at_mut(first);
        let mut others = Vec::from_iter(later.iter_mut().chain(ordered).chain(listed));
        others.iter_mut().try_for_each(|sql| resolver.resolve(sql, &aliases))?;

        for (sql, _) in select.iter().filter(|(sql, _)| has(sql, is_attribute) && !has(sql, is_above)) {
            position(&mut keys, unnested(sql.clone()));
        }
        if let Some(key) = keys.iter().find(|key| has(key, is_above)) {
            return Err(Error::invalid(format!("`{key}` has a measure in it, so it cannot be grouped by")));
        }
        let mut longest = Vec::from_iter(keys.iter().cloned().enumerate());
        longest.sort_by_cached_key(|(_, key)| std::cmp::Reverse(key.to_string().len()));
        for sql in select.iter_mut().map(|(sql, _)| sql).chain(earlier).chain(others) {
            for (at, key) in &longest {
                walk::parts(sql, |part| {
                    if part == key {
                        *part = Slot::Key(*at).sql()
                    }
                });
            }
            walk::parts(sql, |part| {
                if is_attribute(part) {
                    *part = Slot::Key(position(&mut keys, part.clone())).sql()
                }
            });
        }
        if keys.is_empty() && resolver.measures.is_empty() {
            return Err(Error::invalid("CUBE SELECT needs a dimension, a column or a measure"));
        }
        Ok(Self {
            keys,
            measures: resolver.measures,
            conditions,
            select,
            distinct: written.distinct == Some(ast::Distinct::Distinct),
            having,
            sets,
            query,
        })
    }
}

fn unnested(sql: Expr) -> Expr {
    if let Expr::Nested(inner) = sql { unnested(*inner) } else { sql }
}

/// Each column's expression and its name. `*` is the cube's dimensions and measures.
fn columns(items: &[SelectItem], star: &Star, held: &Held) -> Result<Vec<(Expr, String)>> {
    let mut all: Vec<(Expr, String)> = Vec::new();
    for item in items {
        let (sql, mut title) = match item {
            SelectItem::ExprWithAlias { expr, alias } => (expr, alias.value.clone()),
            SelectItem::UnnamedExpr(sql) => match parse::name_parts(sql) {
                Some([.., last]) => (sql, last.value.clone()),
                _ => {
                    let spaced = held.put_back(&parse::tokens(&sql.to_string())?);
                    (
                        sql,
                        String::from_iter(spaced.iter().map(|token| token.token.to_string()))
                            .replace(['"', '\\'], ""),
                    )
                }
            },
            SelectItem::Wildcard(_) if generated(&item.to_string())?.len() == 1 => {
                let (definition, named) =
                    (star.definition(), |own: &str| (Expr::Identifier(quoted(own)), name::fold(own)));
                all.extend(definition.dimensions.iter().map(|own| named(&own.bare_name())));
                all.extend(definition.measures.iter().map(|(own, _)| named(own)));
                continue;
            }
            other => return Err(Error::invalid(format!("CUBE SELECT does not take `{other}`"))),
        };
        while all.iter().any(|(_, own)| *own == title) {
            title.push('_');
        }
        all.push((sql.clone(), title));
    }
    Ok(all)
}
