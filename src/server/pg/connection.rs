//! One client's messages, in order: simple queries, and the statements and portals of extended ones.
//!
//! Replies are held until the client has no more messages waiting, so that a query costs one write.

use std::pin::pin;
use std::sync::Arc;

use hashbrown::HashMap;
use pgwire::api::Type;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use tokio::time::timeout;

use super::answer::Cursor;
use super::rows::{Formats, Layout};
use super::settings::Settings;
use super::statement::{Action, Change, Statement};
use super::wire::{Body, Wire};
use super::{Running, parameter};
use crate::error::{Error, ErrorKind, Place, Result};
use crate::model::Value;
use crate::server::{MOST_REQUEST_BYTES, Service};

const MOST_STATEMENTS: usize = 1024;
/// The text of all of a client's prepared statements.
const MOST_STATEMENT_BYTES: usize = 2 << 20;
/// Each may hold a query's memory.
const MOST_PORTALS: usize = 16;

pub struct Connection<'a> {
    pub service: &'a Service,
    pub wire: &'a mut Wire,
    pub settings: Settings,
    pub running: Running,
    statements: HashMap<String, Arc<Statement>>,
    /// The types that the unnamed statement was declared with, unless it has failed since.
    declared: Option<Vec<u32>>,
    portals: HashMap<String, Portal>,
    in_transaction: bool,
}

struct Portal {
    statement: Arc<Statement>,
    values: Vec<Value<'static>>,
    formats: Formats,
    cursor: Option<Cursor>,
}

impl Portal {
    fn has_more(&self) -> bool {
        self.cursor.as_ref().is_none_or(Cursor::has_more)
    }
}

fn unknown(what: &str, name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no {what} `{name}`"))
}

impl<'a> Connection<'a> {
    pub fn new(service: &'a Service, wire: &'a mut Wire, settings: Settings, running: Running) -> Self {
        let (statements, portals) = Default::default();
        Self { service, wire, settings, running, statements, declared: None, portals, in_transaction: false }
    }

    /// An error is why the connection must end.
    pub async fn run(mut self) -> Result<()> {
        let (mut closing, patience) = (pin!(self.service.closing.cancelled()), self.service.options.timeout);
        // After an error in an extended query, messages are skipped up to its Sync.
        let (mut skipping, mut at_rest) = (false, true);
        self.ready()?;
        loop {
            let message = self.wire.buffered(MOST_REQUEST_BYTES)?;
            if message.is_none() || self.wire.is_full() {
                timeout(patience, self.wire.flush()).await.map_err(std::io::Error::from)??;
            }
            let Some((kind, body)) = message else {
                tokio::select! {
                    biased;
                    () = &mut closing, if at_rest && self.portals.is_empty() => {
                        return Err(Error::new(ErrorKind::Unavailable, "the server is stopping"));
                    }
                    filled = self.wire.fill() => filled?,
                }
                continue;
            };
            let body = &mut Body(&body);
            let done = match kind {
                b'X' => return Ok(()),
                b'S' | b'H' => Ok(()),
                _ if skipping => continue,
                b'Q' => self.query(body).await,
                b'P' => self.parse(body).await,
                b'B' => self.bind(body),
                b'D' => self.describe(body).await,
                b'E' => self.execute(body).await,
                b'C' => self.close(body),
                other => {
                    return Err(Error::invalid(format!("message {:?} is not supported", char::from(other))));
                }
            };
            at_rest = matches!(kind, b'Q' | b'S');
            skipping = !at_rest && (skipping || done.is_err());
            if let Err(error) = done {
                self.declared = None;
                self.wire.put_error("ERROR", &error)?;
            }
            if at_rest {
                self.ready()?;
            }
        }
    }

    /// Nothing is ever written, so an error does not spoil a transaction.
    fn ready(&mut self) -> Result<()> {
        self.portals.retain(|_, portal| self.in_transaction && portal.has_more());
        let status =
            if self.in_transaction { TransactionStatus::Transaction } else { TransactionStatus::Idle };
        self.wire.put(ReadyForQuery::new(status))
    }

    async fn query(&mut self, body: &mut Body<'_>) -> Result<()> {
        let (sql, layout) = (body.text()?, |schema| Layout::new(schema, &Formats::default(), None));
        if let Some(mut cursor) = self.look_up(sql, &[], layout)? {
            self.wire.put(cursor.layout.description())?;
            return self.send(&mut cursor, usize::MAX).await;
        }
        let script = self.script(sql).await?;
        if script.is_empty() {
            return self.wire.put(EmptyQueryResponse::new());
        }
        for statement in script {
            if let Action::Change(change, tag) = &statement.action {
                self.change(change, tag)?;
                continue;
            }
            let mut cursor = self.start(&Arc::new(statement), Vec::new(), layout).await?;
            self.wire.put(cursor.layout.description())?;
            self.send(&mut cursor, usize::MAX).await?;
            if self.wire.is_full() {
                timeout(self.service.options.timeout, self.wire.flush())
                    .await
                    .map_err(std::io::Error::from)??;
            }
        }
        Ok(())
    }

    fn change(&mut self, change: &Change, tag: &str) -> Result<()> {
        match change {
            Change::Nothing => {}
            Change::Set(setting, value) => self.settings.set(setting, value.as_deref())?,
            Change::ResetAll => self.settings.reset(),
            &Change::InTransaction(inside) => self.in_transaction = inside,
            Change::Deallocate(Some(name)) => {
                self.statements.remove(name).ok_or_else(|| unknown("prepared statement", name))?;
            }
            Change::Deallocate(None) => self.statements.clear(),
            Change::Discard => {
                self.statements.clear();
                self.settings.reset();
            }
        }
        self.wire.put(CommandComplete::new(tag.to_owned()))
    }

    async fn parse(&mut self, body: &mut Body<'_>) -> Result<()> {
        let (name, sql) = (body.text()?, body.text()?);
        let declared: Vec<u32> = body.list(|body| Ok(body.integer()?.cast_unsigned()))?;
        match self.statements.get(name) {
            Some(_) if !name.is_empty() => {
                return Err(Error::invalid(format!("the prepared statement `{name}` exists already")));
            }
            // Many drivers send the same unnamed statement each time.
            Some(last) if last.text.as_deref() == Some(sql) && self.declared.as_ref() == Some(&declared) => {}
            _ => {
                self.statements.remove(name);
                let kept = self
                    .statements
                    .iter()
                    .map(|(name, own)| name.len() + own.text.as_ref().map_or(0, String::len));
                if self.statements.len() >= MOST_STATEMENTS || kept.sum::<usize>() > MOST_STATEMENT_BYTES {
                    return Err(Error::limit(format!(
                        "a connection keeps {MOST_STATEMENTS} prepared statements, of {MOST_STATEMENT_BYTES} bytes in all; close some"
                    )));
                }
                let statement = self.prepare(sql, declared.clone()).await?;
                self.statements.insert(name.to_owned(), Arc::new(statement));
                self.declared = name.is_empty().then_some(declared);
            }
        }
        self.wire.put(ParseComplete::new())
    }

    fn statement(&self, name: &str) -> Result<Arc<Statement>> {
        Ok(self.statements.get(name).ok_or_else(|| unknown("prepared statement", name))?.clone())
    }

    fn bind(&mut self, body: &mut Body<'_>) -> Result<()> {
        let (name, statement) = (body.text()?, self.statement(body.text()?)?);
        let (formats, count) = (Formats(body.list(Body::short)?), usize::from(body.short()?));
        if count != statement.parameters.len() {
            let wanted = statement.parameters.len();
            return Err(Error::invalid(format!(
                "the statement has {wanted} parameters, and was given {count}"
            )));
        }
        let value = |(at, kind)| {
            let Some(bytes) = body.value()? else { return Ok(Value::Null) };
            parameter::decode(kind, formats.is_binary(at, count)?, bytes)
                .within(|| format!("parameter ${}", at + 1))
        };
        let values = statement.parameters.iter().enumerate().map(value).collect::<Result<_>>()?;
        let formats = Formats(body.list(Body::short)?);
        if self.portals.len() >= MOST_PORTALS {
            self.portals.retain(|_, portal| portal.has_more());
        }
        if self.portals.len() >= MOST_PORTALS && !self.portals.contains_key(name) {
            return Err(Error::limit(format!("a connection keeps {MOST_PORTALS} results open; close some")));
        }
        self.portals.insert(name.to_owned(), Portal { statement, values, formats, cursor: None });
        self.wire.put(BindComplete::new())
    }

    /// Takes a portal out, and starts its query if it has one.
    async fn open(&mut self, name: &str, to_describe: bool) -> Result<(String, Portal)> {
        let (name, mut portal) = self.portals.remove_entry(name).ok_or_else(|| unknown("portal", name))?;
        if portal.cursor.is_none() && !matches!(portal.statement.action, Action::Empty | Action::Change(..)) {
            let values = std::mem::take(&mut portal.values);
            let layout = |schema| portal.statement.layout(schema, &portal.formats, to_describe);
            portal.cursor = Some(self.start(&portal.statement, values, layout).await?);
        }
        Ok((name, portal))
    }

    async fn describe(&mut self, body: &mut Body<'_>) -> Result<()> {
        let description = match (body.array()?, body.text()?) {
            ([b'S'], name) => {
                let statement = self.statement(name)?;
                let layout = |schema| statement.layout(schema, &Formats::default(), true);
                let layout = self.columns(&statement).await?.map(layout).transpose()?;
                self.wire
                    .put(ParameterDescription::new(statement.parameters.iter().map(Type::oid).collect()))?;
                layout.map(|layout| layout.description())
            }
            (_, name) => {
                let (name, portal) = self.open(name, true).await?;
                let description = portal.cursor.as_ref().map(|cursor| cursor.layout.description());
                self.portals.insert(name, portal);
                description
            }
        };
        match description {
            Some(description) => self.wire.put(description),
            None => self.wire.put(NoData::new()),
        }
    }

    async fn execute(&mut self, body: &mut Body<'_>) -> Result<()> {
        let (name, most) = (body.text()?, usize::try_from(body.integer()?).ok().filter(|&most| most > 0));
        let (name, mut portal) = self.open(name, false).await?;
        match (&mut portal.cursor, &portal.statement.action) {
            (Some(cursor), _) => self.send(cursor, most.unwrap_or(usize::MAX)).await?,
            (None, Action::Change(change, tag)) => return self.change(change, tag),
            (None, _) => return self.wire.put(EmptyQueryResponse::new()),
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    fn close(&mut self, body: &mut Body<'_>) -> Result<()> {
        match (body.array()?, body.text()?) {
            ([b'S'], name) => drop(self.statements.remove(name)),
            (_, name) => drop(self.portals.remove(name)),
        }
        self.wire.put(CloseComplete::new())
    }
}
