//! The clauses that the parser takes and DataFusion then ignores. Hints and locks change no rows, and may stay.

use datafusion::sql::sqlparser::ast::{
    self, Expr, GroupByExpr, Ident, LimitClause, NamedWindowExpr, ObjectName, Query, Select, SelectItem,
    SetExpr, TableFactor, VisitMut, WindowSpec, WindowType,
};

use crate::error::{Error, Result};
use crate::expr::walk::{self, Node};

/// Carries out or refuses those of one node.
pub fn settle(node: &mut Node<'_>) -> Result<()> {
    match node {
        Node::Query(query) => {
            refuse([
                (query.settings.is_some(), "SETTINGS"),
                (query.format_clause.is_some(), "FORMAT"),
                (query.for_clause.is_some(), "FOR JSON, XML or BROWSE"),
                (
                    matches!(&query.limit_clause, Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty()),
                    "LIMIT BY",
                ),
            ])?;
            fetch_as_limit(query)?;
            let SetExpr::Select(select) = &mut *query.body else { return Ok(()) };
            spell_out_windows(select, &mut query.order_by)
        }
        Node::Select(select) => {
            let matches_names = |item: &SelectItem| matches!(item, SelectItem::Wildcard(own) | SelectItem::QualifiedWildcard(_, own) if own.opt_ilike.is_some());
            refuse([
                (select.prewhere.is_some(), "PREWHERE"),
                (!select.connect_by.is_empty(), "CONNECT BY"),
                (select.exclude.is_some(), "EXCLUDE after a list of columns"),
                (select.projection.iter().any(matches_names), "ILIKE after `*`"),
            ])?;
            if select.into.is_some() {
                return Err(Error::invalid("SELECT INTO is not supported; use CREATE TABLE AS"));
            }
            spell_out_windows(select, &mut None)
        }
        Node::Table(table) => settle_table(table),
        // Its SELECT has been met, and has left only the names that it does not define.
        Node::Expr(sql) => window_of(sql).map_or(Ok(()), |over| resolved(over, &[]).map(drop)),
    }
}

fn refuse<const N: usize>(clauses: [(bool, &str); N]) -> Result<()> {
    let written = clauses.into_iter().find(|&(is_written, _)| is_written);
    written.map_or(Ok(()), |(_, clause)| Err(Error::invalid(format!("{clause} is not supported"))))
}

fn settle_table(table: &TableFactor) -> Result<()> {
    match table {
        TableFactor::Table { version, with_ordinality, partitions, json_path, sample, .. } => refuse([
            (sample.is_some(), "TABLESAMPLE"),
            (!partitions.is_empty(), "PARTITION after a table"),
            (*with_ordinality, "WITH ORDINALITY"),
            (version.is_some() || json_path.is_some(), "a version or a path after a table"),
        ]),
        TableFactor::Derived { sample, .. } => refuse([(sample.is_some(), "TABLESAMPLE")]),
        _ => Ok(()),
    }
}

fn fetch_as_limit(query: &mut Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    refuse([(fetch.with_ties, "FETCH WITH TIES"), (fetch.percent, "FETCH PERCENT")])?;
    let offset = match query.limit_clause.take() {
        None => None,
        Some(LimitClause::LimitOffset { limit: None, offset, .. }) => offset,
        Some(_) => return Err(Error::invalid("a query takes LIMIT or FETCH, and not both")),
    };
    let limit = fetch.quantity.or_else(|| Some(Expr::value(ast::Value::Number("1".into(), false))));
    let offset = offset.map(|own| ast::Offset { rows: ast::OffsetRows::None, ..own });
    query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    Ok(())
}

fn window_of(sql: &mut Expr) -> Option<&mut WindowType> {
    if let Expr::Function(call) = sql { call.over.as_mut() } else { None }
}

/// A window with all that it takes from one of those `defined`.
fn resolved(window: &WindowType, defined: &[(Ident, WindowSpec)]) -> Result<WindowSpec> {
    let named = |name: &Ident| {
        let found = defined.iter().find(|(own, _)| own.value == name.value).map(|(_, spec)| spec.clone());
        found.ok_or_else(|| Error::invalid(format!("the window `{}` is not defined", name.value)))
    };
    let (own, name) = match window {
        WindowType::NamedWindow(name) => return named(name),
        WindowType::WindowSpec(own @ WindowSpec { window_name: Some(name), .. }) => (own.clone(), name),
        WindowType::WindowSpec(own) => return Ok(own.clone()),
    };
    let base = named(name)?;
    if !own.partition_by.is_empty() || !own.order_by.is_empty() && !base.order_by.is_empty() {
        return Err(Error::invalid(format!(
            "a window that builds on `{}` keeps its partitions and order",
            name.value
        )));
    }
    Ok(WindowSpec {
        window_name: None,
        partition_by: base.partition_by,
        order_by: [base.order_by, own.order_by].concat(),
        window_frame: own.window_frame.or(base.window_frame),
    })
}

/// DataFusion finds a window by its name only in the select list, and never the one that it builds on.
fn spell_out_windows(select: &mut Select, order: &mut Option<ast::OrderBy>) -> Result<()> {
    let mut defined: Vec<(Ident, WindowSpec)> = Vec::new();
    for ast::NamedWindowDefinition(name, window) in std::mem::take(&mut select.named_window) {
        if defined.iter().any(|(own, _)| own.value == name.value) {
            return Err(Error::invalid(format!("the window `{}` is defined twice", name.value)));
        }
        let window = match window {
            NamedWindowExpr::NamedWindow(other) => WindowType::NamedWindow(other),
            NamedWindowExpr::WindowSpec(spec) => WindowType::WindowSpec(spec),
        };
        defined.push((name, resolved(&window, &defined)?));
    }
    fn fill(tree: &mut impl VisitMut, defined: &[(Ident, WindowSpec)]) -> Result<()> {
        walk::nodes(tree, |mut node| match node {
            Node::Expr(sql) => window_of(sql).map_or(Ok(()), |over| {
                resolved(over, defined).map(|spec| *over = WindowType::WindowSpec(spec))
            }),
            // A subquery's own names come first.
            _ => settle(&mut node),
        })
    }
    if defined.is_empty() {
        return Ok(());
    }
    fill(&mut select.projection, &defined)?;
    fill(&mut select.qualify, &defined)?;
    fill(order, &defined)
}

/// A query's SELECT, if it has no more than DISTINCT, FROM, WHERE, GROUP BY, HAVING, ORDER BY and limits.
pub fn plain_select(query: &Query) -> Option<&Select> {
    let SetExpr::Select(select) = &*query.body else { return None };
    let rest = Select {
        distinct: select.distinct.clone().filter(|own| matches!(own, ast::Distinct::On(_))),
        projection: Vec::new(),
        from: Vec::new(),
        selection: None,
        group_by: GroupByExpr::Expressions(Vec::new(), Vec::new()),
        having: None,
        ..(**select).clone()
    };
    let body = Box::new(SetExpr::Select(Box::new(rest)));
    let rest = Query { body, order_by: None, limit_clause: None, fetch: None, ..query.clone() };
    (rest.to_string().trim() == "SELECT").then_some(select)
}

/// The name and the alias of a table that is read whole, under its own columns' names.
pub fn plain_table(table: &TableFactor) -> Result<Option<(String, Option<String>)>> {
    settle_table(table)?;
    let TableFactor::Table { name, alias, args: None, .. } = table else { return Ok(None) };
    let plain = alias.as_ref().is_none_or(|alias| alias.columns.is_empty());
    Ok(plain.then(|| (dotted(name), alias.as_ref().map(|alias| alias.name.value.clone()))))
}

pub fn dotted(name: &ObjectName) -> String {
    Vec::from_iter(name.0.iter().filter_map(|part| Some(part.as_ident()?.value.as_str()))).join(".")
}
