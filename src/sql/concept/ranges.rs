//! `time_range_in(column, from, to)`, as two comparisons. This runs for each query, so `now` is never kept.

use chrono::Utc;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::error::{Error, Result};
use crate::expr::time::IN_ZONE;
use crate::model::{Moment, Zone};
use crate::sql::held::{extent, keyword, only_string};
use crate::sql::tokens::Tokens;

pub const TIME_RANGE_IN: &str = "time_range_in";
/// A fifth argument, which CUBE SELECT gives for a column without a zone.
pub const ON_THE_WALL: &str = "wall";

/// A second as a typed literal: the type's name, and the text.
pub fn literal(second: i64, instants: bool) -> (&'static str, String) {
    let (text, is_date) = Moment::literal(second, instants);
    (if instants { "timestamptz" } else { ["timestamp", "date"][usize::from(is_date)] }, text)
}

pub fn expand(tokens: &mut Tokens) -> Result<()> {
    let is_call = |pair: &[TokenWithSpan]| matches!((&pair[0].token, &pair[1].token), (Token::Word(word), Token::LParen) if word.value == TIME_RANGE_IN);
    let mut now = None;
    while let Some(start) = tokens.windows(2).rposition(is_call) {
        let (mut arguments, mut end) = (Vec::new(), start + 1);
        while tokens.get(end).is_some_and(|token| token.token != Token::RParen) {
            let len = extent(&tokens[end + 1..], |token| token.token == Token::Comma);
            arguments.push(&tokens[end + 1..][..len]);
            end += len + 1;
        }
        let both = comparisons(&arguments, *now.get_or_insert_with(|| Utc::now().timestamp()))
            .filter(|_| end < tokens.len());
        let usage = || {
            Error::invalid("time_range_in takes a column, two times as constants, and perhaps a time zone")
        };
        tokens.splice(start..=end, both.ok_or_else(usage)??);
    }
    Ok(())
}

fn comparisons(arguments: &[&[TokenWithSpan]], now: i64) -> Option<Result<Tokens>> {
    let (&[column, from, to], options) = arguments.split_first_chunk()?;
    let (zone, instants) =
        match options.iter().map(|option| only_string(option)).collect::<Option<Vec<_>>>()?[..] {
            [] => (Ok(Zone::UTC), false),
            [zone] => (zone.parse(), true),
            [zone, ON_THE_WALL] => (zone.parse(), false),
            _ => return None,
        };
    // A statement is described to a client with an empty text for each parameter.
    let is_null = |end: &[TokenWithSpan]| {
        end.iter().any(|token| keyword(Some(token)) == Keyword::NULL)
            || only_string(end) == Some("") && end.len() > 1
    };
    let text = |end| if is_null(end) { Some(None) } else { only_string(end).map(Some) };
    let ends = [(Token::GtEq, text(from)?), (Token::Lt, text(to)?)];
    Some(zone.and_then(|zone| {
        let (mut all, word) =
            (vec![TokenWithSpan::wrap(Token::LParen)], |word: &str| Token::make_word(word, None));
        for ((operator, end), then) in ends.into_iter().zip([word("and"), Token::RParen]) {
            let second = end
                .map(|end| Moment::parse(end, zone, Some(now)))
                .transpose()?
                .map(|end| end.second(zone, instants));
            let value = second.map(|second| literal(second, instants));
            let value = value
                .map_or(vec![word("null")], |(kind, text)| vec![word(kind), Token::SingleQuotedString(text)]);
            let (before, after) = match options.is_empty() {
                true => (
                    vec![word(IN_ZONE), Token::LParen],
                    vec![Token::Comma, Token::SingleQuotedString(zone.to_string()), Token::RParen],
                ),
                false => (vec![Token::LParen], vec![Token::RParen]),
            };
            all.extend(before.into_iter().map(TokenWithSpan::wrap).chain(column.iter().cloned()));
            all.extend(
                after.into_iter().chain([operator]).chain(value).chain([then]).map(TokenWithSpan::wrap),
            );
        }
        Ok(all)
    }))
}
