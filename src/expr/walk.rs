//! Walks a syntax tree.
//!
//! Each type of visitor compiles sqlparser's whole walk again, which is slow, so all walks share this one.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Query, Select, TableFactor, VisitMut, VisitorMut};

use crate::error::{Error, Result};

/// A query, a SELECT and a table are met before what is in them, and an expression after.
pub enum Node<'a> {
    Query(&'a mut Query),
    Select(&'a mut Select),
    Table(&'a mut TableFactor),
    Expr(&'a mut Expr),
}

struct Walker<'a>(&'a mut dyn FnMut(Node<'_>) -> Result<()>);

impl Walker<'_> {
    fn meet(&mut self, node: Node<'_>) -> ControlFlow<Error> {
        self.0(node).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl VisitorMut for Walker<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        self.meet(Node::Query(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        self.meet(Node::Select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        self.meet(Node::Table(table))
    }

    fn post_visit_expr(&mut self, sql: &mut Expr) -> ControlFlow<Error> {
        self.meet(Node::Expr(sql))
    }
}

pub fn nodes(tree: &mut impl VisitMut, mut each: impl FnMut(Node<'_>) -> Result<()>) -> Result<()> {
    tree.visit(&mut Walker(&mut each)).break_value().map_or(Ok(()), Err)
}

/// Each expression, the inner ones first, up to the first failure.
pub fn try_parts(tree: &mut impl VisitMut, mut each: impl FnMut(&mut Expr) -> Result<()>) -> Result<()> {
    nodes(tree, |node| if let Node::Expr(sql) = node { each(sql) } else { Ok(()) })
}

/// Each expression, the inner ones first.
pub fn parts(tree: &mut impl VisitMut, mut each: impl FnMut(&mut Expr)) {
    _ = try_parts(tree, |sql| {
        each(sql);
        Ok(())
    });
}
