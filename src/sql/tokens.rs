//! What is settled on a statement's tokens: parameters, letter case, and Hive's double-quoted strings.

use std::collections::HashSet;
use std::fmt::Write;
use std::ops::Range;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Word};

use super::syntax::Numbering;
use crate::error::{Error, Result};
use crate::expr::parse;
use crate::model::Value;

pub type Tokens = Vec<TokenWithSpan>;

/// The statements of a script, without white space or comments.
pub fn statements(sql: &str) -> Result<Vec<Tokens>> {
    let mut tokens = parse::tokens(sql)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    if !tokens.iter().any(|token| token.token == Token::SemiColon) && !tokens.is_empty() {
        return Ok(vec![tokens]);
    }
    Ok(tokens
        .split(|token| token.token == Token::SemiColon)
        .filter(|tokens| !tokens.is_empty())
        .map(<[_]>::to_vec)
        .collect())
}

/// The `n` of `$n`, or that of the `?` after so many `anonymous` ones. Zero if it has none.
pub fn parameter_number(marker: &str, anonymous: &mut usize) -> usize {
    *anonymous += usize::from(marker == "?");
    if marker == "?" { *anonymous } else { marker[1..].parse().unwrap_or(0) }
}

/// Puts each value in place of its `?` or `$n`, as tokens, so that text stays text.
pub fn with_values(tokens: &Tokens, values: &[Value<'_>]) -> Result<Tokens> {
    let (mut bound, mut anonymous, mut used) = (Vec::with_capacity(tokens.len()), 0, 0);
    for token in tokens {
        let Token::Placeholder(marker) = &token.token else {
            bound.push(token.clone());
            continue;
        };
        let number = parameter_number(marker, &mut anonymous);
        let value = values.get(number.wrapping_sub(1));
        let value =
            value.ok_or_else(|| Error::invalid(format!("no value was given for the parameter {marker}")))?;
        used = number.max(used);
        let (keyword, text) = (Token::make_keyword, Token::SingleQuotedString(value.to_string()));
        let literal = match value {
            Value::Text(_) => vec![text],
            Value::Date(_) => vec![keyword("date"), text],
            Value::Timestamp(nanos) if nanos % 1000 != 0 => vec![
                text,
                Token::DoubleColon,
                keyword("timestamp"),
                Token::LParen,
                Token::Number("9".into(), false),
                Token::RParen,
            ],
            Value::Timestamp(_) => vec![keyword("timestamp"), text],
            Value::Time(_) => vec![keyword("time"), text],
            Value::Double(_) => vec![text, Token::DoubleColon, keyword("double")],
            _ => parse::tokens(&value.to_string())?.into_iter().map(|token| token.token).collect(),
        };
        bound.extend(
            [Token::LParen]
                .into_iter()
                .chain(literal)
                .chain([Token::RParen])
                .map(|part| TokenWithSpan::new(part, token.span)),
        );
    }
    if used < values.len() {
        return Err(Error::invalid(format!(
            "the statement has {used} parameters, and was given {} values",
            values.len()
        )));
    }
    Ok(bound)
}

fn word(token: Option<&TokenWithSpan>) -> Option<&Word> {
    if let Token::Word(word) = &token?.token { Some(word) } else { None }
}

fn is(token: Option<&TokenWithSpan>, wanted: &Token) -> bool {
    token.is_some_and(|token| token.token == *wanted)
}

/// Folds every name to lower case and drops the `default` schema. A double-quoted word that is no
/// column becomes a string where it is compared with a column or passed to `conv`.
pub fn normalise(tokens: &mut Tokens, is_column: impl Fn(&str) -> Result<bool>) -> Result<()> {
    let mut strings = Vec::new();
    for at in
        (0..tokens.len()).filter(|&at| word(tokens.get(at)).is_some_and(|word| word.quote_style == Some('"')))
    {
        let column =
            |at: usize| word(tokens.get(at)).map_or(Ok(false), |word| is_column(&word.value.to_lowercase()));
        let compares = |at: usize| {
            let operator = tokens.get(at).map(|token| &token.token);
            matches!(
                operator,
                Some(Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq)
            ) || word(tokens.get(at)).is_some_and(|word| word.keyword == Keyword::LIKE)
        };
        let before = |back: usize| at.wrapping_sub(back);
        if is(tokens.get(before(1)), &Token::Period) || is(tokens.get(at + 1), &Token::Period) || column(at)?
        {
            continue;
        }
        let mut opening = before(1);
        while is(tokens.get(opening), &Token::Comma) {
            opening = opening.wrapping_sub(2);
        }
        let called =
            word(tokens.get(opening.wrapping_sub(1))).filter(|_| is(tokens.get(opening), &Token::LParen));
        let negated =
            word(tokens.get(opening.wrapping_sub(2))).is_some_and(|word| word.keyword == Keyword::NOT);
        if compares(before(1)) && column(before(2))?
            || compares(at + 1) && column(at + 2)?
            || called.is_some_and(|word| word.value.eq_ignore_ascii_case("conv"))
            || called.is_some_and(|word| word.keyword == Keyword::IN)
                && column(opening.wrapping_sub(2 + usize::from(negated)))?
        {
            strings.push(at);
        }
    }
    // A word that also stands elsewhere is a name that the statement itself defines.
    let elsewhere = (0..tokens.len()).filter(|at| !strings.is_empty() && !strings.contains(at));
    let names: HashSet<String> = elsewhere
        .filter_map(|at| word(tokens.get(at)))
        .filter(|word| word.keyword == Keyword::NoKeyword)
        .map(|word| word.value.to_lowercase())
        .collect();
    for (at, token) in tokens.iter_mut().enumerate() {
        if let Token::Word(word) = &mut token.token {
            if strings.contains(&at) && !names.contains(&word.value.to_lowercase()) {
                token.token = Token::SingleQuotedString(std::mem::take(&mut word.value));
            } else if word.value.chars().any(char::is_uppercase) {
                word.value = word.value.to_lowercase();
            }
        }
    }
    while let Some(at) = (1..tokens.len()).find(|&at| {
        tokens[at].token == Token::Period
            && word(tokens.get(at - 1)).is_some_and(|word| word.value == "default")
    }) {
        tokens.drain(at - 1..=at);
    }
    Ok(())
}

/// Lengths keep two different statements from having one key.
pub fn add_to_key(token: &Token, key: &mut String) {
    let start = key.len();
    match token {
        Token::Word(word) => key.extend([if word.quote_style.is_some() { "\"" } else { "" }, &word.value]),
        other => _ = write!(key, "{other}"),
    }
    let len = key.len() - start;
    key.extend(
        [len & 63, len >> 6 & 63, len >> 12].map(|digit| char::from_u32(digit as u32).unwrap_or_default()),
    );
}

/// The condition of a statement that is one SELECT, and all the rest of it as text.
pub fn shape(tokens: &Tokens, numbering: Numbering) -> Option<(String, Range<usize>)> {
    use Keyword::{GROUP, HAVING, LIMIT, OFFSET, ORDER, QUALIFY, SELECT, WHERE, WINDOW};
    let (mut depth, mut condition, mut text) = (0, 0..0, String::with_capacity(tokens.len() * 8));
    for (at, token) in tokens.iter().enumerate() {
        let keyword = word(Some(token)).map_or(Keyword::NoKeyword, |word| word.keyword);
        if (keyword == SELECT) != (at == 0) {
            return None;
        }
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        if condition.end == at
            && at > 0
            && !(depth == 0 && matches!(keyword, GROUP | HAVING | WINDOW | QUALIFY | ORDER | LIMIT | OFFSET))
        {
            condition.end += 1;
            continue;
        }
        if depth == 0 && keyword == WHERE {
            condition = at + 1..at + 1;
        }
        add_to_key(&token.token, &mut text);
    }
    text.push(if numbering == Numbering::Hive { 'h' } else { 's' });
    Some((text, condition))
}
