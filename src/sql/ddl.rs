//! SET, CREATE and DROP, and the cube definition that CREATE TABLE AS ... WITH CUBE stands for.

use datafusion::sql::sqlparser::ast::{
    self, Expr, JoinConstraint, JoinOperator, SelectItem, SetExpr, TableFactor,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::standard::clauses::{dotted, plain_select, plain_table};
use super::syntax::{GROUPING_ID, Numbering, grouping, sets_of};
use super::tables::Tables;
use crate::error::{Error, Result};
use crate::expr::parse::{self, name_parts};
use crate::expr::walk;
use crate::model::{Definition, Dimension, Format, Join, JoinType, Table, name};
use crate::source::named;

pub enum Statement {
    SetNumbering(Numbering),
    Create { table: String, if_missing: bool, content: Content },
    Drop { table: String, if_exists: bool },
}

pub enum Content {
    Files(Box<Table>),
    Query(Box<ast::Query>),
}

pub fn statement(parser: &mut Parser<'_>) -> Result<Statement> {
    let verb = parser.expect_one_of_keywords(&[Keyword::SET, Keyword::CREATE, Keyword::DROP])?;
    if verb == Keyword::SET {
        name::position("setting", &parser.parse_identifier()?.value, ["grouping_id"])?;
        parser.expect_token(&Token::Eq)?;
        return Numbering::named(&parser.parse_literal_string()?).map(Statement::SetNumbering);
    }
    let external = parser.parse_keyword(Keyword::EXTERNAL);
    parser.expect_keyword_is(Keyword::TABLE)?;
    let conditional = parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS])
        || parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    let table = dotted(&parser.parse_object_name(false)?);
    let content = match (verb, external) {
        (Keyword::DROP, _) => return Ok(Statement::Drop { table, if_exists: conditional }),
        (_, true) => Content::Files(Box::new(external_table(parser)?)),
        (_, false) => {
            Content::Query(parser.expect_keyword_is(Keyword::AS).and_then(|()| parser.parse_query())?)
        }
    };
    Ok(Statement::Create { table, if_missing: conditional, content })
}

/// Reads what follows the name in CREATE EXTERNAL TABLE.
fn external_table(parser: &mut Parser<'_>) -> Result<Table> {
    let mut table = Table::default();
    let columns = |parser: &mut Parser<'_>| -> Result<Vec<(String, String)>, ParserError> {
        Ok(parser
            .parse_columns()?
            .0
            .into_iter()
            .map(|column| (column.name.value, column.data_type.to_string()))
            .collect())
    };
    let own = columns(parser)?;
    if parser.parse_keywords(&[Keyword::PARTITIONED, Keyword::BY]) {
        table.types = columns(parser)?;
    }
    if parser.parse_keywords(&[Keyword::ROW, Keyword::FORMAT, Keyword::DELIMITED]) {
        table.format = Some(Format::Hive);
        if parser.parse_keywords(&[Keyword::FIELDS, Keyword::TERMINATED, Keyword::BY]) {
            table.delimiter = Some(parser.parse_literal_string()?);
        }
    }
    if parser.parse_keywords(&[Keyword::STORED, Keyword::AS]) {
        let formats = [
            ("csv", Format::Csv),
            ("parquet", Format::Parquet),
            ("orc", Format::Orc),
            ("json", Format::Json),
            ("textfile", Format::Hive),
        ];
        table.format = Some(
            formats
                [name::position("format", &parser.parse_identifier()?.value, formats.map(|(name, _)| name))?]
            .1,
        );
    }
    parser.expect_keyword_is(Keyword::LOCATION)?;
    table.path = parser.parse_literal_string()?;
    match table.format {
        Some(Format::Hive) => {
            table.columns = own.iter().map(|(name, kind)| format!("{name} {kind}")).collect()
        }
        _ => table.types.extend(own),
    }
    table.moved(|path| Ok(std::path::absolute(path)?))
}

/// The cube that a query with grouping sets describes. `None` if it has none.
pub fn cube(name: &str, query: &ast::Query, tables: &Tables) -> Result<Option<Definition>> {
    let SetExpr::Select(select) = &*query.body else { return Ok(None) };
    let (keys, Some(sets)) = grouping(select)? else { return Ok(None) };
    let refuse = |why: &str| Error::invalid(format!("a query that defines a cube {why}"));
    let plain = plain_select(query).is_some()
        && query.fetch.is_none()
        && query.order_by.is_none()
        && query.limit_clause.is_none()
        && select.having.is_none()
        && select.distinct.is_none();
    let mixed = matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, modifiers) if modifiers.is_empty() && keys.len() > 1);
    let ([from], true) = (&select.from[..], plain && !mixed) else {
        return Err(refuse(
            "is one SELECT from a fact table and its JOINs, with only WHERE and one GROUP BY clause of sets",
        ));
    };
    let mut definition = Definition { name: name.to_owned(), ..Definition::default() };
    let mut add_table = |factor: &TableFactor| -> Result<(String, Option<String>)> {
        let (name, alias) =
            plain_table(factor)?.ok_or_else(|| refuse("joins tables as they are, not subqueries"))?;
        let source = tables.source(&name).ok_or_else(|| tables.unknown(&name))?;
        if source.expired()?.next().is_some() {
            return Err(refuse(&format!(
                "needs all of its tables' rows, and `{name}` has lost {}",
                named(source.expired()?)
            )));
        }
        if definition.tables.iter().all(|(known, _)| *known != name) {
            definition
                .tables
                .push((name.clone(), source.table.clone().moved(|path| Ok(source.folder.join(path)))?));
        }
        Ok((name, alias))
    };
    let (fact, fact_alias) = add_table(&from.relation)?;
    // A definition calls its fact table by its name.
    let text = |sql: &Expr| {
        let mut sql = sql.clone();
        walk::parts(&mut sql, |part| {
            if let Expr::CompoundIdentifier(parts) = part
                && Some(&parts[0].value) == fact_alias.as_ref()
            {
                parts[0] = ast::Ident::with_quote('"', &fact);
            }
        });
        sql.to_string()
    };
    let mut joins = Vec::new();
    for join in &from.joins {
        let (kind, on) = match &join.join_operator {
            JoinOperator::Join(JoinConstraint::On(on)) | JoinOperator::Inner(JoinConstraint::On(on)) => {
                (JoinType::Inner, on)
            }
            JoinOperator::Left(JoinConstraint::On(on)) | JoinOperator::LeftOuter(JoinConstraint::On(on)) => {
                (JoinType::Left, on)
            }
            _ => return Err(refuse("has only inner and left joins, each with ON")),
        };
        let (table, alias) = add_table(&join.relation)?;
        joins.push(Join { table, alias, on: text(on), kind, as_of: None });
    }
    let column_name = |sql: &Expr| name_parts(sql).and_then(<[_]>::last).map(|name| name.value.clone());
    definition.dimensions = keys
        .iter()
        .map(|key| Dimension {
            name: column_name(key).unwrap_or_else(|| key.to_string()),
            expr: Some(text(key)),
            ..Dimension::default()
        })
        .collect();
    for item in &select.projection {
        let (sql, alias) = match item {
            SelectItem::UnnamedExpr(sql) => (sql, None),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.value.clone())),
            _ => return Err(refuse("lists its columns")),
        };
        match keys.iter().position(|key| key == sql) {
            Some(key) => alias.into_iter().for_each(|alias| definition.dimensions[key].name = alias),
            None if column_name(sql).is_some_and(|name| name == GROUPING_ID) => {}
            None => definition.measures.push((alias.unwrap_or_else(|| sql.to_string()), text(sql))),
        }
    }
    definition.measures.iter().try_for_each(|(_, sql)| parse::aggregate(sql).map(drop))?;
    let names = |set: &[Expr]| {
        set.iter()
            .filter_map(|key| keys.iter().position(|own| own == key))
            .map(|at| definition.dimensions[at].name.clone())
            .collect()
    };
    let listed = sets_of(&sets).unwrap_or_default();
    definition.cuboids = match &sets {
        Expr::Cube(_) if listed.iter().all(|set| set.len() == 1) => None,
        Expr::Cube(_) => return Err(refuse("has single keys in CUBE")),
        Expr::Rollup(_) => Some((0..=listed.len()).map(|count| names(&listed[..count].concat())).collect()),
        _ => Some(listed.iter().map(|set| names(set)).collect()),
    };
    (definition.filter, definition.joins) = (select.selection.as_ref().map(text), joins);
    Ok(Some(Definition { fact, ..definition }))
}
