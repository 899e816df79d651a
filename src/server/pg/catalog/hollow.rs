//! Takes out of a catalog query what it asks of tables that have no rows.
//!
//! A store has no indexes, constraints, defaults or comments. Clients ask for them in SQL that
//! DataFusion cannot plan, and whose answer is known without planning it.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{
    self, Expr, GroupByExpr, Ident, JoinOperator, ObjectName, OrderByKind, Query, Select, SelectItem,
    SetExpr, TableFactor, VisitMut,
};
use datafusion_pg_catalog::pg_catalog::PG_CATALOG_TABLES;

use super::tables::FILLED;
use crate::error::Result;
use crate::expr::parse;
use crate::expr::walk::{self, Node};

/// Without a GROUP BY, these make a row of none.
const AGGREGATES: [&str; 9] =
    ["count", "sum", "min", "max", "avg", "array_agg", "string_agg", "bool_and", "bool_or"];
/// These give what no object here has.
const ALWAYS_NULL: [&str; 7] = [
    "pg_size_pretty",
    "obj_description",
    "col_description",
    "shobj_description",
    "pg_get_expr",
    "pg_get_constraintdef",
    "pg_get_partkeydef",
];

pub fn prune(statement: &mut ast::Statement) -> Result<()> {
    walk::nodes(statement, |node| {
        match node {
            Node::Query(query) => prune_query(query),
            Node::Expr(sql) => prune_part(sql),
            Node::Select(_) | Node::Table(_) => {}
        }
        Ok(())
    })
}

pub fn last_name(name: &ObjectName) -> String {
    name.0.last().and_then(|part| part.as_ident()).map(|name| name.value.to_lowercase()).unwrap_or_default()
}

fn null() -> Expr {
    Expr::value(ast::Value::Null)
}

fn truth(truth: bool) -> Expr {
    Expr::value(ast::Value::Boolean(truth))
}

fn is_null(sql: &Expr) -> bool {
    matches!(sql, Expr::Value(value) if value.value == ast::Value::Null)
}

fn is_left(join: &ast::Join) -> bool {
    matches!(join.join_operator, JoinOperator::Left(_) | JoinOperator::LeftOuter(_))
}

/// What a table without rows is called in its query.
fn hollow_table(table: &TableFactor) -> Option<String> {
    let (own, alias) = match table {
        TableFactor::Table { name, alias, .. } => {
            let own = last_name(name);
            (PG_CATALOG_TABLES.contains(&&*own) && !FILLED.contains(&&*own)).then_some((own, alias))?
        }
        TableFactor::Derived { subquery, alias, .. } => {
            is_hollow(&subquery.body).then_some((String::new(), alias))?
        }
        _ => return None,
    };
    Some(alias.as_ref().map_or(own, |alias| alias.name.value.to_lowercase()))
}

fn is_hollow(body: &SetExpr) -> bool {
    let select = match body {
        SetExpr::Select(select) => select,
        SetExpr::Query(query) => return is_hollow(&query.body),
        SetExpr::SetOperation { left, right, .. } => return is_hollow(left) && is_hollow(right),
        _ => return false,
    };
    let is_inner = |join: &ast::Join| {
        matches!(
            join.join_operator,
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_)
        )
    };
    let no_rows = select.from.iter().any(|from| {
        let needed = from.joins.iter().filter(|join| is_inner(join)).map(|join| &join.relation);
        from.joins.iter().all(|join| is_inner(join) || is_left(join))
            && needed.chain([&from.relation]).any(|table| hollow_table(table).is_some())
    });
    let grouped = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if !keys.is_empty());
    (no_rows || select.selection == Some(truth(false)))
        && (grouped || !has_aggregate(select.projection.clone()))
}

/// Whether there is one outside the subqueries.
fn has_aggregate(mut items: Vec<SelectItem>) -> bool {
    let mut found = false;
    walk::parts(&mut items, |sql| {
        if matches!(sql, Expr::Subquery(_)) {
            *sql = null();
        }
    });
    walk::parts(&mut items, |sql| {
        found |= matches!(sql, Expr::Function(call) if AGGREGATES.contains(&&*last_name(&call.name)))
    });
    found
}

/// A column's name, as PostgreSQL gives it.
fn column_name(sql: &Expr) -> Ident {
    match sql {
        Expr::Function(call) => last_name(&call.name).as_str().into(),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => column_name(expr),
        _ => parse::name_parts(sql)
            .and_then(<[Ident]>::last)
            .cloned()
            .unwrap_or(Ident::with_quote('"', "?column?")),
    }
}

/// Gives each column its own name, after `change` has had its expression.
fn name_columns(select: &mut Select, change: impl Fn(&mut Expr)) {
    let mut taken = HashSet::new();
    for item in &mut select.projection {
        let (mut expr, mut alias, unnamed) = match item {
            SelectItem::UnnamedExpr(expr) => (expr.clone(), column_name(expr), true),
            SelectItem::ExprWithAlias { expr, alias } => (expr.clone(), alias.clone(), false),
            _ => continue,
        };
        change(&mut expr);
        let plain = unnamed && parse::name_parts(&expr).is_some() && !taken.contains(&alias.value);
        while !taken.insert(alias.value.clone()) {
            alias.value.push('_');
        }
        *item = if plain { SelectItem::UnnamedExpr(expr) } else { SelectItem::ExprWithAlias { expr, alias } };
    }
}

/// Leaves of a body without rows just the names of its columns, if it gives them.
fn empty(body: &mut SetExpr) {
    let is_star =
        |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
    match body {
        SetExpr::SetOperation { left, .. } => *body = (**left).clone(),
        SetExpr::Query(query) => *body = (*query.body).clone(),
        SetExpr::Select(select) if !select.projection.iter().any(is_star) => {
            name_columns(select, |sql| *sql = null());
            (select.from, select.having, select.distinct) = (Vec::new(), None, None);
            select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
            select.selection = Some(truth(false));
            return;
        }
        _ => return,
    }
    empty(body);
}

/// Puts NULL for the columns of tables that are `gone`.
fn forget(tree: &mut impl VisitMut, gone: &[String]) {
    walk::parts(tree, |sql| {
        if matches!(parse::name_parts(sql), Some([.., table, _]) if gone.contains(&table.value.to_lowercase()))
        {
            *sql = null();
        }
    });
}

/// Gives the left-joined tables that it took out.
fn prune_body(body: &mut SetExpr) -> Vec<String> {
    let mut gone = Vec::new();
    match body {
        _ if is_hollow(body) => empty(body),
        SetExpr::SetOperation { left, right, .. } => _ = [left, right].map(|side| prune_body(side)),
        SetExpr::Select(select) => {
            for from in &mut select.from {
                from.joins.retain(|join| {
                    hollow_table(&join.relation)
                        .filter(|_| is_left(join))
                        .map(|name| gone.push(name))
                        .is_none()
                });
            }
            name_columns(select, |sql| forget(sql, &gone));
            forget(select, &gone);
        }
        _ => {}
    }
    gone
}

fn prune_query(query: &mut Query) {
    if is_hollow(&query.body) {
        query.order_by = None;
    }
    forget(&mut query.order_by, &prune_body(&mut query.body));
    if let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|order| &mut order.kind) {
        keys.retain(|key| !is_null(&key.expr));
        query.order_by = (!keys.is_empty()).then(|| query.order_by.take()).flatten();
    }
}

fn prune_part(sql: &mut Expr) {
    let is_unset_list = |name: &Vec<Ident>| {
        name.last().is_some_and(|own| own.value.ends_with("acl") || own.value == "reloptions")
    };
    let comes_to_null = match &*sql {
        Expr::Exists { subquery, negated } | Expr::InSubquery { subquery, negated, .. }
            if is_hollow(&subquery.body) =>
        {
            return *sql = truth(*negated);
        }
        Expr::Subquery(query) => is_hollow(&query.body),
        Expr::Function(call) => match last_name(&call.name).as_str() {
            "array_to_string" => parse::names(sql).iter().any(is_unset_list),
            other => ALWAYS_NULL.contains(&other),
        },
        Expr::Case { conditions, else_result, .. } => {
            conditions.iter().map(|when| &when.result).chain(else_result.as_deref()).all(is_null)
        }
        _ => false,
    };
    if comes_to_null {
        *sql = null();
    }
}
