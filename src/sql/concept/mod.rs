//! CUBE SELECT, `time_range_in` and DESCRIBE, rewritten to ordinary SQL over the source tables.
//!
//! `question` splits a CUBE SELECT into keys, measures and conditions. `part` says those in one fact
//! table's terms, `choice` picks the tables and `partitions` their times, and `assembly` writes the SQL.

mod assembly;
mod choice;
mod describe;
mod part;
mod partitions;
mod question;
mod ranges;

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use self::part::Star;
use self::question::Question;
use super::held::{Held, extent, generated, keyword};
use super::known::Moment;
use super::session::whole;
use super::syntax::Numbering;
use super::tokens::{self, Tokens};
use crate::error::Result;
use crate::model::Zone;

pub struct Expansion<'a> {
    pub moment: &'a Moment,
    /// Runs ordinary SQL, to find which partitions a table has.
    pub run: &'a dyn Fn(Tokens) -> Result<RecordBatch>,
    pub as_built: bool,
    /// Whether the SQL is for another engine, and so calls no function of ours.
    pub portable: bool,
    /// The zones of the cubes that were asked, and what the user should be told.
    pub zones: Vec<Zone>,
    pub notices: Vec<String>,
}

impl Expansion<'_> {
    /// The tokens have been folded to lower case.
    pub fn expand(&mut self, mut tokens: Tokens) -> Result<Tokens> {
        if matches!(keyword(tokens.first()), K::DESCRIBE | K::DESC) {
            return describe::query(&tokens[1..], &self.moment.tables, self.as_built);
        }
        let is_ours =
            |pair: &[TokenWithSpan]| (keyword(pair.first()), keyword(pair.last())) == (K::CUBE, K::SELECT);
        let mut numbered = false;
        while let Some(at) = tokens.windows(2).rposition(is_ours) {
            if !std::mem::replace(&mut numbered, true) {
                number_parameters(&mut tokens);
            }
            let partial = at > 0
                && matches!(&tokens[at - 1].token, Token::Word(word) if word.value == "partial" && word.quote_style.is_none());
            let (start, joins) = (at - usize::from(partial), [K::UNION, K::EXCEPT, K::INTERSECT]);
            // The ORDER BY after a set operation is the whole operation's.
            let follows = start > 0
                && [&joins[..], &[K::ALL, K::DISTINCT]].concat().contains(&keyword(tokens.get(start - 1)));
            let ends = |token: &TokenWithSpan| match keyword(Some(token)) {
                K::ORDER | K::LIMIT | K::OFFSET => follows,
                other => joins.contains(&other),
            };
            let end = at + extent(&tokens[at..], ends);
            let plain = self.select(&tokens[at + 1..end], partial)?;
            tokens.splice(start..end, plain);
        }
        ranges::expand(&mut tokens).map(|()| tokens)
    }

    /// A cube of one fact table keeps the rewriting, for any values in the WHERE clause.
    fn select(&mut self, tokens: &[TokenWithSpan], partial: bool) -> Result<Tokens> {
        let mut held = Held::new('h');
        let bare = held.take(tokens);
        let key = tokens::shape(&bare, Numbering::default()).filter(|_| !self.portable).map(
            |(mut key, condition)| {
                for (at, token) in bare.iter().enumerate() {
                    let own = if condition.contains(&at) {
                        std::slice::from_ref(token)
                    } else {
                        held.get(&token.token).map_or(&[][..], |part| part)
                    };
                    own.iter().for_each(|token| tokens::add_to_key(&token.token, &mut key));
                }
                key
            },
        );
        if let Some(kept) = key.as_ref().and_then(|key| self.moment.rewritings.get(key)) {
            return Ok(held.put_back(&kept));
        }
        let query = whole(bare, |parser| Ok(parser.parse_query()?))?;
        let star = Star::of(&query, &self.moment.tables, self.portable)?;
        let question = Question::new(query, &star, &held)?;
        let groups = choice::groups(&question, &star, &held, partial, self)?;
        let plain = star.put_back(&generated(&assembly::sql(question, &star, &groups)?)?);
        self.zones.push(star.definition().zone());
        let tokens = held.put_back(&plain);
        if let Some(key) = key.filter(|_| star.definition().facts.is_empty()) {
            self.moment.rewritings.insert(key, Arc::new(plain));
        }
        Ok(tokens)
    }
}

/// A rewriting may repeat or move a `?`.
fn number_parameters(tokens: &mut Tokens) {
    let mut anonymous = 0;
    for token in tokens {
        if let Token::Placeholder(marker) = &mut token.token
            && marker == "?"
        {
            *marker = format!("${}", tokens::parameter_number(marker, &mut anonymous));
        }
    }
}
