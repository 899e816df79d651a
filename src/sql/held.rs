//! Takes literals and subqueries out of a statement while it is rewritten, and puts them back.
//!
//! Printing a syntax tree does not escape every string, and a rewriting without them serves any others.

use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::Tokens;
use crate::error::Result;
use crate::expr::parse;

/// What has been taken out. The n-th has left the placeholder `$`, a letter and n.
pub struct Held {
    letter: char,
    pub parts: Vec<Tokens>,
}

pub fn keyword(token: Option<&TokenWithSpan>) -> K {
    if let Some(Token::Word(word)) = token.map(|token| &token.token) { word.keyword } else { K::NoKeyword }
}

/// How many tokens come before the first that `ends` them outside parentheses, or that closes one it did not open.
pub fn extent(tokens: &[TokenWithSpan], ends: impl Fn(&TokenWithSpan) -> bool) -> usize {
    let mut depth = 0;
    let past = tokens.iter().position(|token| {
        depth += i32::from(token.token == Token::LParen) - i32::from(token.token == Token::RParen);
        depth < 0 || depth == 0 && ends(token)
    });
    past.unwrap_or(tokens.len())
}

/// Text that no user wrote, and so has no place in a statement.
pub fn generated(sql: &str) -> Result<Tokens> {
    let tokens = parse::tokens(sql)?.into_iter().map(|token| token.token);
    Ok(tokens.filter(|token| !matches!(token, Token::Whitespace(_))).map(TokenWithSpan::wrap).collect())
}

/// The only string among some tokens, as in `date '2024-05-01'`.
pub fn only_string(tokens: &[TokenWithSpan]) -> Option<&str> {
    let mut own = tokens.iter().filter(|token| !matches!(token.token, Token::LParen | Token::RParen));
    match (own.next_back().map(|token| &token.token), keyword(own.clone().next()), own.count()) {
        (Some(Token::SingleQuotedString(text)), _, 0)
        | (Some(Token::SingleQuotedString(text)), K::DATE | K::TIMESTAMP, 1) => Some(text),
        _ => None,
    }
}

impl Held {
    pub fn new(letter: char) -> Self {
        Self { letter, parts: Vec::new() }
    }

    pub fn hold(&mut self, part: &[TokenWithSpan]) -> TokenWithSpan {
        self.parts.push(part.to_vec());
        TokenWithSpan::wrap(Token::Placeholder(format!("${}{}", self.letter, self.parts.len() - 1)))
    }

    /// Takes out strings, parameters, subqueries, and the numbers that something is compared with.
    pub fn take(&mut self, tokens: &[TokenWithSpan]) -> Tokens {
        let (mut rest, mut at, mut compared) = (Tokens::with_capacity(tokens.len()), 0, false);
        while let Some(token) = tokens.get(at) {
            let opened = at > 0 && tokens[at - 1].token == Token::LParen;
            let len = match (&token.token, keyword(Some(token))) {
                (_, K::SELECT | K::WITH) if opened => extent(&tokens[at..], |_| false),
                (_, K::EXISTS) => extent(&tokens[at..], |token| token.token == Token::RParen) + 1,
                (Token::Number(..), _) => compared.into(),
                (Token::Word(_), _) => 0,
                (Token::SingleQuotedString(_) | Token::Placeholder(_) | Token::DollarQuotedString(_), _) => 1,
                (other, _) => usize::from(
                    !matches!(other, Token::Comma | Token::Period) && other.to_string().ends_with('\''),
                ),
            };
            compared = match &token.token {
                Token::Eq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq => true,
                Token::LParen | Token::Comma | Token::Minus | Token::Number(..) => compared,
                _ => matches!(keyword(Some(token)), K::IN | K::BETWEEN | K::AND),
            };
            rest.push(if len > 0 {
                self.hold(&tokens[at..tokens.len().min(at + len)])
            } else {
                token.clone()
            });
            at += len.max(1);
        }
        rest
    }

    pub fn get(&self, token: &Token) -> Option<&Tokens> {
        let Token::Placeholder(marker) = token else { return None };
        self.parts.get(marker.strip_prefix('$')?.strip_prefix(self.letter)?.parse::<usize>().ok()?)
    }

    pub fn put_back(&self, tokens: &[TokenWithSpan]) -> Tokens {
        let mut all = Tokens::with_capacity(tokens.len() + self.parts.len());
        for token in tokens {
            all.extend_from_slice(self.get(&token.token).map_or(std::slice::from_ref(token), |part| part));
        }
        all
    }
}
