//! SQL text to a syntax tree, within limits that keep every later recursion shallow.

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Whitespace};

use super::time::GRAIN_FLOOR;
use super::walk;
use crate::error::{Error, Result};
use crate::measure::Function;
use crate::model::{Dimension, Grain, Zone};

const MAX_BYTES: usize = 1 << 20;
/// A chain of operators makes a tree as deep as it is long.
const MAX_CHAIN_TOKENS: usize = 2000;

pub fn expression(sql: &str) -> Result<ast::Expr> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens(sql)?);
    let expression = parser.parse_expr()?;
    parser.expect_token(&Token::EOF)?;
    Ok(expression)
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::RecursionLimitExceeded => Self::invalid("the SQL is nested more than 50 deep"),
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Self::invalid(format!("syntax error: {message}"))
            }
        }
    }
}

/// A dimension's expression, or else its column, at one of its grains or as it is.
pub fn dimension(dimension: &Dimension, grain: Option<(Grain, Zone)>) -> Result<ast::Expr> {
    let column = || Ok(ast::Expr::Identifier(Ident::with_quote('"', &dimension.name)));
    let sql = dimension.expr.as_deref().map_or_else(column, expression)?;
    let Some((grain, zone)) = grain else { return Ok(sql) };
    super::dialect::filled(&format!("{GRAIN_FLOOR}('{grain}', _1, '{zone}')"), &[sql])
}

pub fn tokens(sql: &str) -> Result<Vec<TokenWithSpan>> {
    if sql.len() > MAX_BYTES {
        return Err(Error::invalid(format!("the SQL has {} bytes, and the limit is {MAX_BYTES}", sql.len())));
    }
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(ParserError::from)?;
    // A comma ends a chain, except one of set operators or joins.
    let (mut chain, mut floor, mut outer) = (0, 0, Vec::new());
    for token in &tokens {
        match &token.token {
            Token::Whitespace(Whitespace::SingleLineComment { comment, .. })
                if comment.trim_end().contains('\r') =>
            {
                return Err(Error::invalid(
                    "a comment runs on past a bare carriage return; end the lines with LF or CRLF",
                ));
            }
            Token::Whitespace(_) => {}
            Token::SemiColon => (chain, floor) = (0, 0),
            Token::Comma => chain = floor,
            Token::LParen => outer.push((chain, std::mem::replace(&mut floor, chain))),
            Token::RParen => (chain, floor) = outer.pop().unwrap_or((chain, floor)),
            Token::Word(word)
                if matches!(word.keyword, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT) =>
            {
                floor += 8;
                chain = floor;
            }
            _ => chain += 1,
        }
        if chain > MAX_CHAIN_TOKENS {
            return Err(Error::invalid(format!(
                "the SQL chains more than {MAX_CHAIN_TOKENS} tokens; write a long OR as an IN list"
            )));
        }
    }
    Ok(tokens)
}

/// Mends one node of a tree, after those within it. The parser lets IS DISTINCT FROM run on to the end
/// of a condition, where AND and OR should stop it.
pub fn regroup(sql: &mut ast::Expr) {
    use BinaryOperator::{And, Or};
    let (operand, looser): (_, &[_]) = match sql {
        ast::Expr::IsDistinctFrom(_, operand)
        | ast::Expr::IsNotDistinctFrom(_, operand)
        | ast::Expr::UnaryOp { op: ast::UnaryOperator::Not, expr: operand } => (&mut **operand, &[And, Or]),
        ast::Expr::BinaryOp { op: And, right, .. } => (&mut **right, &[Or]),
        _ => return,
    };
    fn first<'a>(sql: &'a mut ast::Expr, looser: &[BinaryOperator]) -> &'a mut ast::Expr {
        match matches!(sql, ast::Expr::BinaryOp { op, .. } if looser.contains(op)) {
            false => sql,
            true => {
                let ast::Expr::BinaryOp { left, .. } = sql else { unreachable!("it has an operator") };
                first(left, looser)
            }
        }
    }
    if matches!(operand, ast::Expr::BinaryOp { op, .. } if looser.contains(op)) {
        // The operator takes the chain's first part for its operand, and that part's place in the chain.
        let mut chain = std::mem::replace(operand, ast::Expr::value(ast::Value::Null));
        let place = first(&mut chain, looser);
        std::mem::swap(operand, place);
        std::mem::swap(sql, place);
        *sql = chain;
    }
}

/// The parts of a condition that are joined by AND.
pub fn conjuncts(condition: ast::Expr) -> Vec<ast::Expr> {
    let (mut pending, mut parts) = (vec![condition], Vec::new());
    while let Some(part) = pending.pop() {
        match part {
            ast::Expr::BinaryOp { left, op: BinaryOperator::And, right } => pending.extend([*right, *left]),
            ast::Expr::Nested(inner) => pending.push(*inner),
            other => parts.push(other),
        }
    }
    parts
}

/// An aggregate call's function, and those of its arguments that vary from row to row.
pub fn aggregate(sql: &str) -> Result<(Function, Vec<ast::Expr>)> {
    let one_call = || Error::invalid(format!("`{sql}` must be one aggregate, such as sum(price * quantity)"));
    let ast::Expr::Function(call) = expression(sql)? else { return Err(one_call()) };
    let FunctionArguments::List(list) = call.args else { return Err(one_call()) };
    if call.over.is_some()
        || !call.within_group.is_empty()
        || !list.clauses.is_empty()
        || call.parameters != FunctionArguments::None
    {
        return Err(one_call());
    }
    let argument = |argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Ok(None),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Ok(Some(argument)),
        _ => Err(one_call()),
    };
    let given: Vec<Option<ast::Expr>> = list.args.into_iter().map(argument).collect::<Result<_>>()?;
    let numbers = Vec::from_iter(given.iter().map(|argument| argument.as_ref()?.to_string().parse().ok()));
    let distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
    let function =
        match (Function::called(&call.name.to_string(), &numbers)?, distinct, given.contains(&None)) {
            (Function::Count, false, true) if call.filter.is_none() => {
                return Ok((Function::CountRows, Vec::new()));
            }
            (Function::Count, false, _) => Function::Count,
            (_, _, true) => return Err(Error::invalid("only count takes `*`")),
            (Function::Count, true, _) => Function::CountDistinct,
            (_, true, _) => {
                return Err(Error::invalid(format!(
                    "`{sql}` cannot be a measure; only count can be distinct"
                )));
            }
            (function, ..) => function,
        };
    let filtered = |argument: Option<ast::Expr>| match (&call.filter, argument) {
        (None, Some(argument)) => Ok(argument),
        (filter, argument) => {
            let [test, value] =
                [filter.as_deref(), argument.as_ref()].map(|sql| sql.map_or("1".into(), ToString::to_string));
            expression(&format!("CASE WHEN {test} THEN {value} END"))
        }
    };
    Ok((function, given.into_iter().take(function.arity()).map(filtered).collect::<Result<_>>()?))
}

/// The parts of a column's name, if this is one.
pub fn name_parts(sql: &ast::Expr) -> Option<&[Ident]> {
    match sql {
        ast::Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        ast::Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

/// Every column name in an expression.
pub fn names(sql: &ast::Expr) -> Vec<Vec<Ident>> {
    let mut found = Vec::new();
    walk::parts(&mut sql.clone(), |part| {
        found.extend(name_parts(part).map(<[Ident]>::to_vec));
    });
    found
}
