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

use super::answer::Cursor;
use super::rows::{Formats, Layout};
use super::settings::Settings;
use super::statement::{Action, Change, Statement};
use super::wire::{Body, Wire};
use super::{Running, parameter};
use crate::error::{Error, ErrorKind, Place, Result};
use crate::model::Value;
use crate::server::{MOST_REQUEST_BYTES, Service};
use crate::sql::skeleton;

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
    #[allow(clippy::vec_box, reason = "a portal is taken out and put back twice for each query")]
    portals: Vec<Box<Portal>>,
    /// The columns of the last simple query.
    last: Option<Arc<Layout>>,
    in_transaction: bool,
}

struct Portal {
    name: String,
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
        Self {
            service,
            wire,
            settings,
            running,
            statements,
            declared: None,
            last: None,
            portals,
            in_transaction: false,
        }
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
                self.wire.flush_within(patience).await?;
            }
            let Some((kind, body)) = message else {
                tokio::select! {
                    biased;
                    filled = self.wire.fill() => filled?,
                    () = &mut closing, if at_rest && self.portals.is_empty() => {
                        return Err(Error::new(ErrorKind::Unavailable, "the server is stopping"));
                    }
                }
                continue;
            };
            let body = &mut Body(&body);
            let done = match kind {
                b'X' => return Ok(()),
                b'S' | b'H' => Ok(()),
                _ if skipping => continue,
                b'Q' => self.query(body).await,
                b'P' => Box::pin(self.parse(body)).await,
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
        self.portals.retain(|portal| self.in_transaction && portal.has_more());
        let status =
            if self.in_transaction { TransactionStatus::Transaction } else { TransactionStatus::Idle };
        self.wire.put(ReadyForQuery::new(status))
    }

    async fn query(&mut self, body: &mut Body<'_>) -> Result<()> {
        let sql = body.text()?;
        let Some(found) = self.look_up(skeleton(sql).as_ref(), &[]) else {
            return Box::pin(self.run_script(sql)).await;
        };
        let layout = Layout::after(&mut self.last, found.schema.clone(), &Formats::default(), true)?;
        self.wire.output.extend_from_slice(&layout.description);
        let mut cursor = self.cursor(found, |_| Ok(layout))?;
        self.send(&mut cursor, usize::MAX).await
    }

    async fn run_script(&mut self, sql: &str) -> Result<()> {
        let script = self.script(sql).await?;
        if script.is_empty() {
            return self.wire.put(EmptyQueryResponse::new());
        }
        for statement in script {
            if let Action::Change(change, tag) = &statement.action {
                self.change(change, tag)?;
                continue;
            }
            let layout = |schema| Layout::after(&mut None, schema, &Formats::default(), true);
            let mut cursor = self.start(&Arc::new(statement), Vec::new(), layout).await?;
            self.wire.output.extend_from_slice(&cursor.layout.description);
            self.send(&mut cursor, usize::MAX).await?;
            if self.wire.is_full() {
                self.wire.flush_within(self.service.options.timeout).await?;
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
        self.portals.retain(|portal| portal.name != name && portal.has_more());
        if self.portals.len() >= MOST_PORTALS {
            return Err(Error::limit(format!("a connection keeps {MOST_PORTALS} results open; close some")));
        }
        self.portals.push(Box::new(Portal {
            name: name.to_owned(),
            statement,
            values,
            formats,
            cursor: None,
        }));
        self.wire.put(BindComplete::new())
    }

    /// Takes a portal out, and starts its query if it has one.
    async fn open(&mut self, name: &str, to_describe: bool) -> Result<Box<Portal>> {
        let at = self.portals.iter().position(|portal| portal.name == name);
        let mut portal = self.portals.swap_remove(at.ok_or_else(|| unknown("portal", name))?);
        let Portal { statement, values, formats, cursor, .. } = &mut *portal;
        if cursor.is_none() && !matches!(statement.action, Action::Empty | Action::Change(..)) {
            let layout = |schema| statement.layout(schema, formats, to_describe);
            *cursor = Some(match self.look_up(statement.skeleton.as_ref(), values) {
                Some(found) => self.cursor(found, layout)?,
                None => Box::pin(self.start(statement, std::mem::take(values), layout)).await?,
            });
        }
        Ok(portal)
    }

    async fn describe(&mut self, body: &mut Body<'_>) -> Result<()> {
        let layout = match (body.array()?, body.text()?) {
            ([b'S'], name) => {
                let statement = self.statement(name)?;
                let layout = |schema| statement.layout(schema, &Formats::default(), true);
                let layout = Box::pin(self.columns(&statement)).await?.map(layout).transpose()?;
                self.wire
                    .put(ParameterDescription::new(statement.parameters.iter().map(Type::oid).collect()))?;
                layout
            }
            (_, name) => {
                let portal = self.open(name, true).await?;
                let layout = portal.cursor.as_ref().map(|cursor| cursor.layout.clone());
                self.portals.push(portal);
                layout
            }
        };
        let Some(layout) = layout else { return self.wire.put(NoData::new()) };
        self.wire.output.extend_from_slice(&layout.description);
        Ok(())
    }

    async fn execute(&mut self, body: &mut Body<'_>) -> Result<()> {
        let (name, most) = (body.text()?, usize::try_from(body.integer()?).ok().filter(|&most| most > 0));
        let mut portal = self.open(name, false).await?;
        match (&mut portal.cursor, &portal.statement.action) {
            (Some(cursor), _) => self.send(cursor, most.unwrap_or(usize::MAX)).await?,
            (None, Action::Change(change, tag)) => return self.change(change, tag),
            (None, _) => return self.wire.put(EmptyQueryResponse::new()),
        }
        self.portals.push(portal);
        Ok(())
    }

    fn close(&mut self, body: &mut Body<'_>) -> Result<()> {
        match (body.array()?, body.text()?) {
            ([b'S'], name) => drop(self.statements.remove(name)),
            (_, name) => self.portals.retain(|portal| portal.name != name),
        }
        self.wire.put(CloseComplete::new())
    }
}
