//! Statements, one after another, with the settings and the plans that they share.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::logical_expr::ScalarUDF;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::concept::Expansion;
use super::current::Settings;
use super::known::{Known, Moment};
use super::planner::Planner;
use super::query::Query;
use super::report::{Ledger, Rows, SharedLedger};
use super::syntax::{self, GROUPING_ID, Numbering};
use super::tables::{Cubes, Tables};
use super::tokens::{self, Tokens};
use super::{Fallback, guard};
use crate::error::{Error, ErrorKind, Result};
use crate::expr::{dialect, scalar};
use crate::model::{ColumnType, PART_MARK, Value, Zone, name};

/// One user's SQL statements. Give each thread a session of its own.
///
#[doc = include_str!("../api/example.md")]
/// let mut session = store.session().cube_only(true);
/// let query = session.prepare("select sum(price) from orders where city = ?")?;
/// let rows = session.execute(&query, &["Bern".into()])?.to_batch()?;
/// assert_eq!(Value::from_array(rows.column(0))?, [Value::Decimal(375, 2)]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Session {
    pub(super) known: Arc<Known>,
    pub(super) settings: Settings,
    pub(super) numbering: Numbering,
    pub(super) functions: HashMap<String, Arc<ScalarUDF>>,
    pub(super) stop: CancellationToken,
    pub(super) fallback: Option<Arc<Fallback>>,
}

/// A query with `?` or `$1`, `$2` and so on in place of values.
#[derive(Clone, Debug)]
pub struct Prepared(pub(super) Tokens);

impl Session {
    /// The memory that DataFusion's sorts, joins and aggregates may take, unless another limit is set.
    pub const DEFAULT_MEMORY_LIMIT: usize = 4 << 30;

    pub(crate) fn new(store: Arc<dyn Cubes>) -> Self {
        let (numbering, functions, stop) = Default::default();
        let settings = Settings {
            cube_only: false,
            as_built: false,
            guarded: false,
            memory_limit: Self::DEFAULT_MEMORY_LIMIT,
        };
        Self { known: Known::new(store), settings, numbering, functions, stop, fallback: None }
    }

    /// What was learnt under other settings or functions may not hold.
    fn anew(self) -> Self {
        Self { known: Known::new(self.known.store.clone()), ..self }
    }

    /// Makes it an error for a query to read a fact table's files.
    #[must_use]
    pub fn cube_only(self, cube_only: bool) -> Self {
        Self { settings: Settings { cube_only, ..self.settings }, ..self }.anew()
    }

    /// Lets cubes answer as they were built, whatever has become of their files.
    #[must_use]
    pub fn as_built(self, as_built: bool) -> Self {
        Self { settings: Settings { as_built, ..self.settings }, ..self }.anew()
    }

    /// Past this, a query that reads source files spills to disk, or fails if it cannot.
    #[must_use]
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { settings: Settings { memory_limit: bytes, ..self.settings }, ..self }
    }

    /// Sends the queries that would read a cube's fact files to Hive or Spark SQL instead.
    #[must_use]
    pub fn fallback(self, fallback: Fallback) -> Self {
        Self { fallback: Some(Arc::new(fallback)), ..self }
    }

    /// Adds a scalar function. Its result must depend on its arguments alone, since on a cube it is
    /// called once for many rows.
    #[must_use]
    pub fn function(
        mut self,
        name: &str,
        result: ColumnType,
        body: impl Fn(&[Value<'_>]) -> Result<Value<'static>> + Send + Sync + 'static,
    ) -> Self {
        self.functions.insert(name::fold(name), scalar::function(name, move |_| Some(result.arrow()), body));
        self.anew()
    }

    /// Runs one query.
    pub fn query(&mut self, sql: &str) -> Result<Rows> {
        let Prepared(tokens) = self.prepare(sql)?;
        self.select(tokens)
    }

    /// Readies one query to run with many values.
    pub fn prepare(&self, sql: &str) -> Result<Prepared> {
        let statements = <[Tokens; 1]>::try_from(tokens::statements(sql)?);
        statements
            .map(|[only]| Prepared(only))
            .map_err(|all| Error::invalid(format!("one query was expected, and there are {}", all.len())))
    }

    /// Runs a prepared query with these values.
    pub fn execute(&mut self, query: &Prepared, values: &[Value<'_>]) -> Result<Rows> {
        self.select(tokens::with_values(&query.0, values)?)
    }

    /// Runs statements of any kind in order, and gives each query's rows to `each`. Stops at the first failure.
    pub fn run(&mut self, script: &str, mut each: impl FnMut(Rows) -> Result<()>) -> Result<()> {
        for tokens in tokens::statements(script)? {
            match &tokens[0].token {
                Token::Word(word)
                    if matches!(word.keyword, Keyword::SET | Keyword::CREATE | Keyword::DROP) =>
                {
                    self.change(tokens)?
                }
                _ => each(self.select(tokens)?)?,
            }
        }
        Ok(())
    }

    /// A statement as ordinary SQL in lower case.
    pub(super) fn normalised(&self, tokens: Tokens, moment: &Moment) -> Result<Tokens> {
        self.expanded(tokens, moment, false).map(|(tokens, ..)| tokens)
    }

    /// The same, perhaps for another engine, with the zones of its cubes and its notices.
    pub(super) fn expanded(
        &self,
        tokens: Tokens,
        moment: &Moment,
        portable: bool,
    ) -> Result<(Tokens, Vec<Zone>, Vec<String>)> {
        let (run, as_built) =
            (&|tokens| self.select_plain(tokens, moment, false)?.to_batch(), self.settings.as_built);
        let mut expansion =
            Expansion { moment, run, as_built, portable, zones: Vec::new(), notices: Vec::new() };
        Ok((expansion.expand(self.folded(tokens, &moment.tables)?)?, expansion.zones, expansion.notices))
    }

    fn folded(&self, mut tokens: Tokens, tables: &Tables) -> Result<Tokens> {
        if self.settings.guarded {
            guard::check_verb(&tokens[0].token)?;
        }
        let quoted = tokens
            .iter()
            .any(|token| matches!(&token.token, Token::Word(word) if word.quote_style == Some('"')));
        let words: Vec<String> = tokens
            .iter()
            .filter(|_| quoted)
            .filter_map(|token| {
                if let Token::Word(word) = &token.token { Some(name::fold(&word.value)) } else { None }
            })
            .collect();
        let mentioned = |table: &str| words.iter().any(|word| name::same(name::last(table), word));
        tokens::normalise(&mut tokens, |column| {
            let mut cubes = tables
                .cubes
                .iter()
                .filter(|cube| mentioned(&cube.model.definition.name))
                .map(|cube| cube.model.reader.schema());
            let mut found = column == GROUPING_ID
                || cubes.any(|cube| cube.dimension(column).is_ok() || cube.measure(column).is_ok());
            // CUBE SELECT can name a column of any of its cube's tables, and an expression.
            for cube in tables.cubes.iter().filter(|cube| {
                mentioned(cube.model.definition.name.split(PART_MARK).next().unwrap_or_default())
            }) {
                let definition = &cube.model.definition;
                let named =
                    definition.expressions.iter().chain(&definition.measures).map(|(own, _)| own.as_str());
                found |= cube.model.bound()?.tables.names().chain(named).any(|own| name::same(own, column));
            }
            for source in tables.sources.iter().filter(|source| mentioned(&source.name)) {
                found |= source.columns(self.settings.as_built)?.column_with_name(column).is_some();
            }
            Ok(found)
        })?;
        Ok(tokens)
    }

    pub(super) fn ledger(&self) -> SharedLedger {
        Arc::new(Mutex::new(Ledger::new(self.allowance())))
    }

    pub(super) fn with_query<T>(
        &self,
        tables: &Tables,
        work: impl FnOnce(Query<'_>) -> Result<T>,
    ) -> Result<T> {
        let planner =
            Planner { tables, functions: &self.functions, settings: self.settings, ledger: &self.ledger() };
        work(Query { planner, relists: false, defers: false })
    }

    fn select(&mut self, tokens: Tokens) -> Result<Rows> {
        let moment = self.known.moment()?;
        let elsewhere = self.fallback.as_ref().map(|fallback| (fallback, tokens.clone()));
        let (tokens, _, notices) = self.expanded(tokens, &moment, false)?;
        let mut rows = self.select_plain(tokens, &moment, elsewhere.is_some())?;
        if let Some((fallback, tokens)) = elsewhere.filter(|_| rows.ledger.lock().deferred) {
            rows = fallback.answer(
                self.portable(tokens, &moment, fallback.dialect())?,
                rows,
                self.stop.clone(),
            )?;
        }
        notices.into_iter().for_each(|notice| rows.ledger.lock().notice(notice));
        Ok(rows)
    }

    fn select_plain(
        &self,
        tokens: Tokens,
        Moment { tables, shapes, .. }: &Moment,
        defers: bool,
    ) -> Result<Rows> {
        // Only the parser can tell that a condition is all there is between WHERE and the next clause.
        let keyed =
            tokens::shape(&tokens, self.numbering).filter(|(_, span)| span.start == 0 || !span.is_empty());
        let (key, condition) =
            keyed.and_then(|(key, span)| Some((key, self.condition(&tokens[span]).ok()?))).unzip();
        if let Some((shape, condition)) = key.as_ref().and_then(|key| shapes.get(key)).zip(condition)
            && let Some(rows) = self.with_query(tables, |query| query.run_again(&shape, condition))?
        {
            return Ok(rows);
        }
        let sql = self.parsed(tokens.clone())?;
        let run = |query: Query<'_>| Query { relists: true, defers, ..query }.run(sql);
        let (rows, shape) = match self.with_query(tables, run) {
            Err(changed) if changed.kind() == ErrorKind::Busy => {
                let (sql, moment) = (self.parsed(tokens)?, self.known.look_again()?);
                return Ok(self.with_query(&moment.tables, |query| Query { defers, ..query }.run(sql))?.0);
            }
            ran => ran?,
        };
        if let (Some(key), Some(shape)) = (key, shape) {
            shapes.insert(key, Arc::new(shape));
        }
        Ok(rows)
    }

    /// A WHERE clause by itself, ready to bind.
    pub(super) fn condition(&self, tokens: &[TokenWithSpan]) -> Result<Option<ast::Expr>> {
        let parse = || whole(tokens.to_vec(), |parser| Ok(parser.parse_expr()?));
        let mut condition = (!tokens.is_empty()).then(parse).transpose()?;
        if self.settings.guarded {
            guard::check_sizes(&mut condition)?;
        }
        dialect::rewrite(&mut condition).map(|()| condition)
    }

    /// A whole query, ready to bind.
    pub(super) fn parsed(&self, tokens: Tokens) -> Result<Box<ast::Query>> {
        self.rewritten(whole(tokens, |parser| Ok(parser.parse_query()?))?)
    }

    pub(super) fn rewritten(&self, mut sql: Box<ast::Query>) -> Result<Box<ast::Query>> {
        if self.settings.guarded {
            guard::check_sizes(&mut sql)?;
        }
        syntax::rewrite(&mut sql, self.numbering).map(|()| sql)
    }
}

pub(super) fn whole<T>(tokens: Tokens, parse: impl FnOnce(&mut Parser<'_>) -> Result<T>) -> Result<T> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser)?;
    parser.expect_token(&Token::EOF)?;
    Ok(parsed)
}
