//! What a client's statement asks for: a query, a look at the catalog, or a change to its own session.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::sql::sqlparser::tokenizer::Token;
use parking_lot::Mutex;
use pgwire::api::Type;

use super::catalog;
use super::rows::{Formats, Layout};
use crate::error::{Error, ErrorKind, Result};
use crate::sql::{Prepared, Skeleton, skeleton};

pub struct Statement {
    /// `None` if it is one of several in a script.
    pub text: Option<String>,
    pub skeleton: Option<Skeleton<'static>>,
    pub action: Action,
    pub parameters: Vec<Type>,
    /// Its columns, as the client was last told them.
    told: Mutex<Option<Arc<Layout>>>,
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
    pub fn new(text: Option<String>, action: Action, parameters: Vec<Type>) -> Self {
        let skeleton = text.as_deref().and_then(skeleton).map(Skeleton::into_owned);
        Self { text, skeleton, action, parameters, told: Mutex::default() }
    }

    /// A client that has not asked for a description this time reads the rows by the last one.
    pub fn layout(&self, schema: SchemaRef, formats: &Formats, to_describe: bool) -> Result<Arc<Layout>> {
        Layout::after(&mut self.told.lock(), schema, formats, to_describe)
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
