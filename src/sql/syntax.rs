//! Hive's grouping, and the names of a result's columns, on a query's syntax tree.
//!
//! DataFusion parses `WITH CUBE`, `WITH ROLLUP` and a trailing `GROUPING SETS`, and then ignores them.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, GroupByWithModifier, Ident, Query, Select, SelectItem, SetExpr, VisitMut,
};

use super::standard::clauses;
use crate::error::{Error, Result};
use crate::expr::dialect;
use crate::expr::walk::{self, Node};
use crate::model::name;

pub const GROUPING_ID: &str = "grouping__id";

/// How `grouping__id` is numbered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Numbering {
    /// Before Hive 2.3: a set bit is a kept key, and the first key is the lowest bit.
    #[default]
    Hive,
    /// A set bit is a rolled-up key, and the first key is the highest bit.
    Standard,
}

impl Numbering {
    pub fn named(name: &str) -> Result<Self> {
        Ok([Self::Hive, Self::Standard][name::position("numbering", name, ["hive", "standard"])?])
    }
}

pub fn rewrite(query: &mut Query, numbering: Numbering) -> Result<()> {
    name_columns(&mut query.body);
    walk::nodes(query, |mut node| {
        clauses::settle(&mut node)?;
        match node {
            Node::Query(query) => Groupings(numbering).order_by(query),
            Node::Select(select) => Groupings(numbering).select(select),
            Node::Table(_) | Node::Expr(_) => Ok(()),
        }
    })?;
    dialect::rewrite(query)
}

/// A column without a name is called by its SQL, which the rewrites would otherwise show through.
fn name_columns(body: &mut SetExpr) {
    let select = match body {
        SetExpr::Select(select) => select,
        SetExpr::SetOperation { left, .. } => return name_columns(left),
        _ => return,
    };
    let mut taken = HashSet::new();
    for item in &mut select.projection {
        let SelectItem::UnnamedExpr(expr) = item else { continue };
        let column = crate::expr::parse::name_parts(expr).and_then(<[Ident]>::last);
        let mut name = column.map_or_else(|| expr.to_string(), |column| column.value.clone());
        if taken.insert(name.clone()) && column.is_some() && name != GROUPING_ID {
            continue;
        }
        while column.is_some() && name != GROUPING_ID && !taken.insert(name.clone())
            || !taken.insert(format!("as {name}"))
        {
            name.push('_');
        }
        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
    }
}

/// A GROUP BY's keys in order, and its grouping sets if it has any, in the standard spelling.
pub fn grouping(select: &Select) -> Result<(Vec<Expr>, Option<Expr>)> {
    let (keys, modifier) = match &select.group_by {
        GroupByExpr::Expressions(keys, modifiers) if modifiers.len() <= 1 => (keys, modifiers.first()),
        GroupByExpr::All(modifiers) if modifiers.is_empty() => return Ok((Vec::new(), None)),
        _ => {
            return Err(Error::invalid(
                "GROUP BY takes a list of keys and at most one of WITH CUBE, WITH ROLLUP and GROUPING SETS",
            ));
        }
    };
    let singly = || keys.iter().map(|key| vec![key.clone()]).collect();
    let sets = match modifier {
        None => keys.iter().find(|key| sets_of(key).is_some()).cloned(),
        Some(GroupByWithModifier::Cube) => Some(Expr::Cube(singly())),
        Some(GroupByWithModifier::Rollup) => Some(Expr::Rollup(singly())),
        Some(GroupByWithModifier::GroupingSets(sets)) => Some(sets.clone()),
        Some(GroupByWithModifier::Totals) => {
            return Err(Error::invalid("WITH TOTALS is not supported; use WITH ROLLUP"));
        }
    };
    let mut all: Vec<Expr> = Vec::new();
    for key in keys.iter().flat_map(|key| sets_of(key).map_or_else(|| vec![key.clone()], <[_]>::concat)) {
        all.extend((!all.contains(&key)).then_some(key));
    }
    Ok((all, sets))
}

pub fn sets_of(key: &Expr) -> Option<&[Vec<Expr>]> {
    if let Expr::Cube(sets) | Expr::Rollup(sets) | Expr::GroupingSets(sets) = key { Some(sets) } else { None }
}

struct Groupings(Numbering);

impl Groupings {
    fn order_by(&self, query: &mut Query) -> Result<()> {
        let SetExpr::Select(select) = &*query.body else { return Ok(()) };
        let id = self.grouping_id(select)?;
        // A grouping function in ORDER BY is bound only if the select list has it too.
        let selected = select.projection.iter().any(|item| {
            item.to_string().ends_with(&format!("{GROUPING_ID}\"")) || item.to_string() == GROUPING_ID
        });
        if let Some(id) = id.filter(|_| !selected) {
            replace_grouping_id(&mut query.order_by, &id);
        }
        Ok(())
    }

    fn select(&self, select: &mut Select) -> Result<()> {
        if let Some(id) = self.grouping_id(select)? {
            for item in &mut select.projection {
                if matches!(item, SelectItem::UnnamedExpr(expr) if is_grouping_id(expr)) {
                    *item = SelectItem::ExprWithAlias { expr: id.clone(), alias: GROUPING_ID.into() };
                }
            }
            replace_grouping_id(&mut select.projection, &id);
            replace_grouping_id(&mut select.having, &id);
        }
        if let (GroupByExpr::Expressions(_, modifiers), (_, Some(sets))) =
            (&select.group_by, grouping(select)?)
            && !modifiers.is_empty()
        {
            select.group_by = GroupByExpr::Expressions(vec![sets], Vec::new());
        }
        // Inside grouping sets DataFusion takes a position for a constant.
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            for key in keys {
                let (Expr::Cube(sets) | Expr::Rollup(sets) | Expr::GroupingSets(sets)) = key else {
                    continue;
                };
                for key in sets.iter_mut().flatten() {
                    let item = key
                        .to_string()
                        .parse::<usize>()
                        .ok()
                        .and_then(|position| select.projection.get(position.wrapping_sub(1)));
                    if let Some(SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = item
                    {
                        *key = expr.clone();
                    }
                }
            }
        }
        Ok(())
    }

    /// What `grouping__id` stands for in a SELECT that has grouping sets.
    fn grouping_id(&self, select: &Select) -> Result<Option<Expr>> {
        let (keys, Some(sets)) = grouping(select)? else { return Ok(None) };
        if keys.len() > 63 {
            return Err(Error::invalid("grouping sets take at most 63 keys"));
        }
        let trailing =
            matches!(&select.group_by, GroupByExpr::Expressions(_, modifiers) if !modifiers.is_empty());
        let term = |(at, key): (usize, &Expr)| {
            let used = !trailing || sets_of(&sets).is_some_and(|sets| sets.concat().contains(key));
            let rolled_up = if used { format!("grouping(_{})", at + 1) } else { "1".to_owned() };
            match self.0 {
                Numbering::Hive => format!("(1 - {rolled_up}) * {}", 1_u64 << at),
                Numbering::Standard => format!("{rolled_up} * {}", 1_u64 << (keys.len() - 1 - at)),
            }
        };
        let terms: Vec<String> = keys.iter().enumerate().map(term).chain(["0".to_owned()]).collect();
        dialect::filled(&format!("({})", terms.join(" + ")), &keys).map(Some)
    }
}

fn is_grouping_id(expr: &Expr) -> bool {
    matches!(expr, Expr::Identifier(name) if name.value == GROUPING_ID)
}

fn replace_grouping_id(tree: &mut impl VisitMut, id: &Expr) {
    walk::parts(tree, |expr| {
        if is_grouping_id(expr) {
            *expr = id.clone();
        }
    });
}
