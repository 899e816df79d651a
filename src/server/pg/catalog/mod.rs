//! Enough of `pg_catalog` and `information_schema` for clients to list tables and columns.
//!
//! Such a query runs apart from all others, on tables of names and types, so it can reach no data, and
//! what is rewritten to suit it changes no other answer.

mod hollow;
mod tables;

use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, Expr};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use datafusion_pg_catalog::pg_catalog::oid_type_planner::PgOidTypePlanner;
use datafusion_pg_catalog::pg_catalog::{PG_CATALOG_TABLES, format_type, quote_ident_udf};
use datafusion_pg_catalog::sql::rules::{self, SqlStatementRewriteRule};

use self::tables::{DATABASE, FIRST_HIDDEN_OID};
use super::settings::{Settings, VERSION};
use crate::error::Result;
use crate::expr::{dialect, parse, walk};
use crate::model::Value;
use crate::sql::{Prepared, Rows, Session, check_sizes};

/// The functions that a client may call with no table, to ask where it is.
const ABOUT_SESSION: [&str; 9] = [
    "version",
    "current_database",
    "current_catalog",
    "current_schema",
    "current_schemas",
    "current_setting",
    "current_user",
    "session_user",
    "user",
];

/// Whether a statement is about the catalog or the session, and not about the store's tables.
pub fn is_asked(statement: &Prepared) -> bool {
    let tokens = Vec::from_iter(statement.tokens());
    let is = |at: usize, keywords: &[Keyword]| matches!(tokens.get(at), Some(Token::Word(word)) if keywords.contains(&word.keyword));
    let tableless = !(0..tokens.len()).any(|at| is(at, &[Keyword::FROM]));
    let names_it = |(at, token): (usize, &&Token)| {
        let Token::Word(word) = token else { return false };
        let among = |names: &[&str]| names.iter().any(|name| word.value.eq_ignore_ascii_case(name));
        tokens.get(at + 1) == Some(&&Token::Period) && among(&["pg_catalog", "information_schema"])
            || is(at.wrapping_sub(1), &[Keyword::FROM, Keyword::JOIN]) && among(PG_CATALOG_TABLES)
            || tableless && !is(at.wrapping_sub(1), &[Keyword::AS]) && among(&ABOUT_SESSION)
    };
    is(0, &[Keyword::SELECT, Keyword::WITH]) && tokens.iter().enumerate().any(names_it)
}

pub fn run(session: &Session, settings: &Settings, query: &Prepared, values: &[Value<'_>]) -> Result<Rows> {
    let mut parser =
        Parser::new(&PostgreSqlDialect {}).with_tokens_with_locations(query.with_values(values)?);
    let mut sql = ast::Statement::Query(parser.parse_query()?);
    parser.expect_token(&Token::EOF)?;
    check_sizes(&mut sql)?;
    hollow::prune(&mut sql)?;
    let mut sql = rules::RewriteRegCastToSubquery::new().rewrite(sql);
    walk::try_parts(&mut sql, |part| translate(part, settings))?;
    // The crate's other rules would put NULL for a subquery that DataFusion cannot run.
    let rules: [&dyn SqlStatementRewriteRule; 4] = [
        &rules::RewriteArrayAnyAllOperation,
        &rules::StripCallableQualifier,
        &rules::StripCollate,
        &rules::RewritePgCatalogOperator,
    ];
    let sql = rules.iter().fold(sql, |sql, rule| rule.rewrite(sql));

    let config = SessionConfig::new().with_default_catalog_and_schema(DATABASE, "pg_catalog");
    let mut state = SessionStateBuilder::new()
        .with_config(config.with_create_default_catalog_and_schema(false))
        .with_catalog_list(tables::catalog(&session.listed()?)?)
        .with_default_features()
        .with_table_functions(Default::default())
        .with_type_planner(Arc::new(PgOidTypePlanner));
    let functions = [
        format_type::create_format_type_udf(),
        quote_ident_udf::create_quote_ident_udf(),
        quote_ident_udf::create_parse_ident_udf(),
    ];
    state.scalar_functions().get_or_insert_default().extend(functions.map(Arc::new));
    let plan =
        futures::executor::block_on(state.build().statement_to_plan(Statement::Statement(sql.into())))?;
    session.run_plan(&plan)
}

/// Puts in place of PostgreSQL's own functions and forms what they come to here.
fn translate(sql: &mut Expr, settings: &Settings) -> Result<()> {
    let text = |text: &str| Expr::value(ast::Value::SingleQuotedString(text.to_owned()));
    let (name, arguments) = match sql {
        Expr::Like { pattern, escape_char: escape @ Some(_), .. } => {
            let escape = escape.take().into_iter().map(Expr::value);
            let template = r"regexp_replace(replace(_1, '\', '\\'), '[' || _2 || '](.)', '\${1}', 'g')";
            **pattern =
                dialect::filled(template, &Vec::from_iter([(**pattern).clone()].into_iter().chain(escape)))?;
            return Ok(());
        }
        Expr::Identifier(word)
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("current_schema") =>
        {
            ("current_schema".to_owned(), Vec::new())
        }
        Expr::Function(call) => (
            hollow::last_name(&call.name),
            dialect::arguments(call).into_iter().map(|own| own.clone()).collect(),
        ),
        _ => return Ok(()),
    };
    *sql = match (name.as_str(), &arguments[..]) {
        ("version", []) => text(&format!("PostgreSQL {VERSION}")),
        ("current_database" | "current_catalog", []) | ("pg_get_userbyid", [_]) => text(DATABASE),
        ("current_schema", []) => text("default"),
        ("current_schemas", [_]) => parse::expression("array['pg_catalog', 'default']")?,
        ("current_user" | "session_user" | "user", []) => text(settings.get("session_authorization")?),
        ("current_setting", [name, ..]) => {
            text(settings.get(name.to_string().split('\'').nth(1).unwrap_or_default())?)
        }
        ("pg_encoding_to_char", [_]) => text("UTF8"),
        ("pg_table_is_visible", [_]) => dialect::filled(&format!("(_1 < {FIRST_HIDDEN_OID})"), &arguments)?,
        ("pg_type_is_visible" | "has_table_privilege" | "has_schema_privilege", [_, ..]) => {
            parse::expression("true")?
        }
        ("to_regtype", [_]) => {
            dialect::filled("(select oid from pg_catalog.pg_type where typname = _1)", &arguments)?
        }
        _ => return Ok(()),
    };
    Ok(())
}
