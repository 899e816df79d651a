//! Runs a client's statements, and sends their rows. The order of messages is left to `connection`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::arrow::datatypes::SchemaRef;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::CommandComplete;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

use super::connection::Connection;
use super::rows::{Layout, Unsent};
use super::statement::{Action, Statement};
use super::{catalog, parameter};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Value;
use crate::server::job::Job;
use crate::sql::{Found, Numbering, Prepared, Rows, Session, Skeleton};

/// The longest that a lookup may keep the other clients of its thread waiting.
const BRIEF: Duration = Duration::from_micros(500);

/// A query that has been started.
pub struct Cursor {
    pub layout: Arc<Layout>,
    rest: Rest,
    /// The time that it has taken so far.
    took: Duration,
}

enum Rest {
    /// A lookup has one row or none.
    Row(Option<Vec<Value<'static>>>),
    Rows(Box<Unsent>, CancellationToken),
}

impl Cursor {
    pub fn has_more(&self) -> bool {
        !matches!(self.rest, Rest::Row(None))
    }
}

enum Started {
    Found(Found),
    Rows(Rows),
}

impl Connection<'_> {
    /// A job that this client's cancel request stops.
    fn job(&self, stop: CancellationToken, spent: Duration) -> Result<Job> {
        *self.running.lock() = stop.clone();
        let mut job = Job::new(self.settings.timeout(self.service.options.timeout)?, stop);
        job.deadline -= spent;
        Ok(job)
    }

    /// Runs `work` as a job, with a session that has this client's settings.
    async fn in_session<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&mut Session) -> Result<T> + Send + 'static,
    ) -> Result<(T, CancellationToken)> {
        let job = self.job(CancellationToken::new(), Duration::ZERO)?;
        let numbering = Numbering::named(self.settings.get("grouping_id")?)?;
        let mut session = self.service.session.fork().numbered(numbering).until(job.stop.clone());
        Ok((job.run(move || work(&mut session)).await?, job.stop))
    }

    /// The statements of a simple query.
    pub async fn script(&mut self, sql: &str) -> Result<Vec<Statement>> {
        let sql = sql.to_owned();
        let parsed = self.in_session(move |_| {
            let all = Prepared::script(&sql)?;
            let text = (all.len() == 1).then_some(sql);
            all.into_iter()
                .map(|one| Ok(Statement::new(text.clone(), Action::of(one)?, Vec::new())))
                .collect()
        });
        Ok(parsed.await?.0)
    }

    /// One statement, with the types of its parameters.
    pub async fn prepare(&mut self, sql: &str, mut declared: Vec<u32>) -> Result<Statement> {
        let sql = sql.to_owned();
        let prepared = self.in_session(move |session| {
            if Prepared::script(&sql)?.is_empty() {
                return Ok(Statement::new(Some(sql), Action::Empty, Vec::new()));
            }
            let statement = session.prepare(&sql)?;
            declared.resize(statement.parameters()?.max(declared.len()), 0);
            let action = Action::of(statement)?;
            let implied = match &action {
                Action::Query(query) if declared.iter().copied().any(parameter::is_open) => {
                    // A statement that cannot be bound says why when it is run.
                    session.implied_types(query).unwrap_or_default()
                }
                _ => Vec::new(),
            };
            let kind = |(at, &oid)| {
                parameter::type_of(oid, implied.get(at).and_then(|own: &Option<_>| own.as_ref()))
            };
            Ok(Statement::new(
                Some(sql),
                action,
                declared.iter().enumerate().map(kind).collect::<Result<_>>()?,
            ))
        });
        Ok(prepared.await?.0)
    }

    /// The columns that a statement would give, without running it.
    pub async fn columns(&mut self, statement: &Arc<Statement>) -> Result<Option<SchemaRef>> {
        let (statement, settings) = (statement.clone(), self.settings.clone());
        let columns = self.in_session(move |session| {
            let values = Vec::from_iter(statement.parameters.iter().filter_map(parameter::sample));
            Ok(Some(match &statement.action {
                Action::Query(query) => session.columns(query, &values)?,
                Action::Catalog(query) => catalog::run(session, &settings, query, &values)?.schema(),
                Action::Show(setting) => shown(setting, settings.get(setting)?)?.schema(),
                Action::Empty | Action::Change(..) => return Ok(None),
            }))
        });
        Ok(columns.await?.0)
    }

    /// Answers on this thread, if the query is known to be one brief lookup.
    pub fn look_up(&self, sql: Option<&Skeleton<'_>>, values: &[Value<'_>]) -> Option<Found> {
        self.service.session.look_up(sql?, values, Some(BRIEF))
    }

    pub fn cursor(
        &self,
        found: Found,
        layout: impl FnOnce(SchemaRef) -> Result<Arc<Layout>>,
    ) -> Result<Cursor> {
        self.service.metrics.lookups.inc();
        Ok(Cursor { layout: layout(found.schema)?, rest: Rest::Row(found.row), took: found.took })
    }

    /// Starts a statement that gives rows, as a job.
    pub async fn start(
        &mut self,
        statement: &Arc<Statement>,
        values: Vec<Value<'static>>,
        layout: impl FnOnce(SchemaRef) -> Result<Arc<Layout>>,
    ) -> Result<Cursor> {
        let (began, own, settings) = (Instant::now(), statement.clone(), self.settings.clone());
        let started = self.in_session(move |session| match &own.action {
            Action::Query(query) => {
                match own.skeleton.as_ref().and_then(|sql| session.look_up(sql, &values, None)) {
                    Some(found) => Ok(Started::Found(found)),
                    None => {
                        let rows = session.execute(query, &values)?;
                        own.skeleton.iter().for_each(|sql| session.keep_lookup(sql, query, &values));
                        Ok(Started::Rows(rows))
                    }
                }
            }
            Action::Catalog(query) => catalog::run(session, &settings, query, &values).map(Started::Rows),
            Action::Show(setting) => shown(setting, settings.get(setting)?).map(Started::Rows),
            Action::Empty | Action::Change(..) => Err(Error::invalid("the statement gives no rows")),
        });
        let started = started.await.inspect_err(|_| self.service.metrics.pg.record(began.elapsed(), true))?;
        let (rows, stop) = match started {
            (Started::Found(found), _) => return self.cursor(found, layout),
            (Started::Rows(rows), stop) => (rows, stop),
        };
        for notice in rows.notices().iter().filter(|_| self.settings.wants_notices()) {
            self.wire.put_notice(notice)?;
        }
        let layout = layout(rows.schema())?;
        Ok(Cursor { layout, rest: Rest::Rows(Box::new(Unsent::new(rows)), stop), took: began.elapsed() })
    }

    /// Sends no more than `most` rows, and then says whether they were the last.
    pub async fn send(&mut self, cursor: &mut Cursor, most: usize) -> Result<()> {
        let mut took = std::mem::take(&mut cursor.took);
        let sent = match std::mem::replace(&mut cursor.rest, Rest::Row(None)) {
            Rest::Row(None) => Ok(0),
            Rest::Row(Some(row)) => cursor.layout.put_values(&row, &mut self.wire.output).map(|()| 1),
            Rest::Rows(rows, stop) => {
                let (began, job) = (Instant::now(), self.job(stop, took)?);
                let sent = Box::pin(self.stream(*rows, job, cursor, most)).await;
                took += began.elapsed();
                sent
            }
        };
        self.service.metrics.pg.record(took, sent.is_err());
        match (sent?, &cursor.rest) {
            (_, Rest::Rows(..)) => self.wire.put(PortalSuspended::new()),
            (1, Rest::Row(_)) => self.wire.put(CommandComplete::new("SELECT 1".to_owned())),
            (count, Rest::Row(_)) => self.wire.put(CommandComplete::new(format!("SELECT {count}"))),
        }
    }

    async fn stream(
        &mut self,
        mut rows: Unsent,
        job: Job,
        cursor: &mut Cursor,
        most: usize,
    ) -> Result<usize> {
        let mut sent = 0;
        while sent < most {
            let (layout, mut out) = (cursor.layout.clone(), BytesMut::new());
            let ((count, rest), out) =
                job.run(move || Ok((rows.put(&layout, most - sent, &mut out)?, out))).await?;
            self.wire.output.unsplit(out);
            sent += count;
            let Some(rest) = rest else { return Ok(sent) };
            let slow = |_| Error::new(ErrorKind::Stopped, "the rows were not taken within the time limit");
            timeout_at(job.deadline, self.wire.flush()).await.map_err(slow)??;
            rows = rest;
        }
        cursor.rest = Rest::Rows(Box::new(rows), job.stop);
        Ok(sent)
    }
}

fn shown(setting: &str, value: &str) -> Result<Rows> {
    let column: ArrayRef = Arc::new(StringArray::from(vec![value]));
    Ok(Rows::of(RecordBatch::try_from_iter([(setting, column)])?, std::iter::empty()))
}
