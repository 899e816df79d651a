//! What a client's statement asks for: a query, a look at the catalog, or a change to its own session.

use std::sync::OnceLock;

use datafusion::sql::sqlparser::tokenizer::Token;
use pgwire::api::Type;
use pgwire::messages::data::RowDescription;

use super::catalog;
use super::rows::Layout;
use crate::error::{Error, ErrorKind, Result};
use crate::sql::Prepared;

pub struct Statement {
    /// Empty if it is one of several in a script.
    pub text: String,
    pub action: Action,
    pub parameters: Vec<Type>,
    /// The types of its columns, once the client has been told them for good.
    pub described: OnceLock<Vec<Type>>,
}

pub enum Action {
    Empty,
    Query(Prepared),
    Catalog(Prepared),
    Show(String),
    /// With the tag that acknowledges it.
    Change(Change, &'static str),
}

pub enum Change {
    Nothing,
    /// `None` resets it.
    Set(String, Option<String>),
    ResetAll,
    InTransaction(bool),
    /// `None` stands for all.
    Deallocate(Option<String>),
    Discard,
}

impl Statement {
    pub fn new(text: &str, action: Action, parameters: Vec<Type>) -> Self {
        Self { text: text.to_owned(), action, parameters, described: OnceLock::new() }
    }

    /// Tells the client of its columns, and holds it to their types from now on.
    pub fn describe(&self, layout: &Layout) -> RowDescription {
        self.described.get_or_init(|| layout.columns.iter().map(|(kind, _)| kind.clone()).collect());
        layout.description()
    }
}

impl Action {
    pub fn of(statement: Prepared) -> Result<Self> {
        let word = |token: &Token| match token {
            Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
            Token::Word(word) => word.value.clone(),
            Token::SingleQuotedString(text) => text.clone(),
            other => other.to_string(),
        };
        let verb = statement.tokens().next().map(word).unwrap_or_default();
        if !VERBS.contains(&verb.as_str()) {
            return Ok(if catalog::is_asked(&statement) {
                Self::Catalog(statement)
            } else {
                Self::Query(statement)
            });
        }
        let words = Vec::from_iter(statement.tokens().map(word));
        let words = Vec::from_iter(words.iter().map(String::as_str));
        let set = |setting: &str, value: &[&str]| {
            Change::Set(setting.to_owned(), (value != ["default"]).then(|| value.concat()))
        };
        let (change, tag) = match words[..] {
            ["show", "transaction", "isolation", "level"] => {
                return Ok(Self::Show("transaction_isolation".into()));
            }
            ["show", "time", "zone"] => return Ok(Self::Show("timezone".into())),
            ["show", setting] => return Ok(Self::Show(setting.into())),
            ["begin" | "start" | "set", ..] if words.contains(&"isolation") && !promises_little(&words) => {
                let why =
                    "each statement reads the newest build, so the only isolation level is READ COMMITTED";
                return Err(Error::new(ErrorKind::Forbidden, why));
            }
            ["begin" | "start", ..] => (Change::InTransaction(true), "BEGIN"),
            ["rollback", "to", ..] => (Change::Nothing, "ROLLBACK"),
            ["commit" | "end", ..] => (Change::InTransaction(false), "COMMIT"),
            ["rollback" | "abort", ..] => (Change::InTransaction(false), "ROLLBACK"),
            ["savepoint", _] => (Change::Nothing, "SAVEPOINT"),
            ["release", ..] => (Change::Nothing, "RELEASE"),
            ["set", "transaction", ..] | ["set", "session", "characteristics", ..] => {
                (Change::Nothing, "SET")
            }
            ["set", "time", "zone", ref zone @ ..] => (set("timezone", zone), "SET"),
            ["set", "session", setting, "=" | "to", ref value @ ..]
            | ["set", setting, "=" | "to", ref value @ ..] => (set(setting, value), "SET"),
            ["reset", "all"] => (Change::ResetAll, "RESET"),
            ["reset", setting] => (Change::Set(setting.into(), None), "RESET"),
            ["deallocate", .., "all"] => (Change::Deallocate(None), "DEALLOCATE ALL"),
            ["deallocate", .., name] => (Change::Deallocate(Some(name.into())), "DEALLOCATE"),
            ["discard", "all"] => (Change::Discard, "DISCARD ALL"),
            _ => {
                return Err(Error::invalid(format!("this form of {} is not supported", verb.to_uppercase())));
            }
        };
        Ok(Self::Change(change, tag))
    }
}

const VERBS: [&str; 13] = [
    "show",
    "set",
    "reset",
    "begin",
    "start",
    "commit",
    "end",
    "rollback",
    "abort",
    "savepoint",
    "release",
    "deallocate",
    "discard",
];

fn promises_little(words: &[&str]) -> bool {
    words.contains(&"committed") || words.contains(&"uncommitted")
}
