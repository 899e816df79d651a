//! Statements, one after another, with the settings and the plans that they share.

use std::collections::HashMap;
use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use datafusion::logical_expr::ScalarUDF;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::current::Settings;
use super::ddl;
use super::planner::Planner;
use super::query::{Query, Shape};
use super::report::{Rows, SharedLedger};
use super::syntax::{self, GROUPING_ID, Numbering};
use super::tables::{Cubes, Tables};
use super::tokens::{self, Tokens};
use crate::error::{Error, Result};
use crate::expr::{dialect, scalar};
use crate::model::{ColumnType, Table, Value, name};
use crate::source::Source;
use crate::store::Writer;

/// How long a look at the store and at the source files is trusted.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MOST_SHAPES: usize = 1024;

/// One user's SQL statements. Give each thread a session of its own.
pub struct Session {
    store: Arc<dyn Cubes>,
    settings: Settings,
    numbering: Numbering,
    functions: HashMap<String, Arc<ScalarUDF>>,
    /// With when they were loaded, and the store's generation then.
    tables: Option<(Arc<Tables>, Instant, u64)>,
    shapes: HashMap<String, Shape>,
}

/// A query with `?` or `$1`, `$2` and so on in place of values.
#[derive(Clone, Debug)]
pub struct Prepared(Tokens);

impl Session {
    /// The memory that DataFusion's sorts, joins and aggregates may take, unless another limit is set.
    pub const DEFAULT_MEMORY_LIMIT: usize = 4 << 30;

    pub(crate) fn new(store: Arc<dyn Cubes>) -> Self {
        let (numbering, functions, shapes) = Default::default();
        Self {
            store,
            settings: Settings {
                cube_only: false,
                as_built: false,
                memory_limit: Self::DEFAULT_MEMORY_LIMIT,
            },
            numbering,
            functions,
            tables: None,
            shapes,
        }
    }

    /// Makes it an error for a query to read a fact table's files.
    #[must_use]
    pub fn cube_only(self, cube_only: bool) -> Self {
        Self { settings: Settings { cube_only, ..self.settings }, tables: None, ..self }
    }

    /// Lets cubes answer as they were built, whatever has become of their files.
    #[must_use]
    pub fn as_built(self, as_built: bool) -> Self {
        Self { settings: Settings { as_built, ..self.settings }, tables: None, ..self }
    }

    /// Past this, a query that reads source files spills to disk, or fails if it cannot.
    #[must_use]
    pub fn memory_limit(self, bytes: usize) -> Self {
        Self { settings: Settings { memory_limit: bytes, ..self.settings }, ..self }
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
        self.shapes.clear();
        self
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

    fn tables(&mut self) -> Result<Arc<Tables>> {
        let generation = self.store.generation();
        match &self.tables {
            Some((tables, loaded, then)) if *then == generation && loaded.elapsed() < TRUSTED_FOR => {
                Ok(tables.clone())
            }
            earlier => {
                let (loaded, earlier) = (Instant::now(), earlier.as_ref().map(|(tables, ..)| &**tables));
                let tables = Arc::new(Tables::load(&*self.store, earlier)?);
                if earlier.is_none_or(|earlier| !earlier.has_same_cubes(&tables)) {
                    self.shapes.clear();
                }
                self.tables = Some((tables.clone(), loaded, generation));
                Ok(tables)
            }
        }
    }

    fn normalised(&self, mut tokens: Tokens, tables: &Tables) -> Result<Tokens> {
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
        let mentioned = |table: &str| {
            words.iter().any(|word| table.rsplit('.').next().is_some_and(|table| name::same(table, word)))
        };
        tokens::normalise(&mut tokens, |column| {
            let mut cubes = tables
                .cubes
                .iter()
                .filter(|cube| mentioned(&cube.model.definition.name))
                .map(|cube| cube.model.reader.schema());
            let mut found = column == GROUPING_ID
                || cubes.any(|cube| cube.dimension(column).is_ok() || cube.measure(column).is_ok());
            for source in tables.sources.iter().filter(|source| mentioned(&source.name)) {
                found |= source.columns(self.settings.as_built)?.column_with_name(column).is_some();
            }
            Ok(found)
        })?;
        Ok(tokens)
    }

    fn with_query<T>(&self, tables: &Tables, work: impl FnOnce(&Query<'_>) -> Result<T>) -> Result<T> {
        let planner = Planner {
            tables,
            functions: &self.functions,
            settings: self.settings,
            ledger: &SharedLedger::default(),
        };
        work(&Query { planner })
    }

    fn select(&mut self, tokens: Tokens) -> Result<Rows> {
        let tables = self.tables()?;
        let tokens = self.normalised(tokens, &tables)?;
        let key = tokens::shape(&tokens);
        if let Some((shape, span)) =
            key.as_ref().and_then(|(text, span)| Some((self.shapes.get(text)?, span)))
        {
            let mut condition = (span.start > 0)
                .then(|| whole(tokens[span.clone()].to_vec(), |parser| Ok(parser.parse_expr()?)))
                .transpose()?;
            dialect::rewrite(&mut condition)?;
            if let Some(rows) = self.with_query(&tables, |query| query.run_again(shape, condition))? {
                return Ok(rows);
            }
        }
        let (rows, shape) = self.run_query(whole(tokens, |parser| Ok(parser.parse_query()?))?, &tables)?;
        if let (Some((text, _)), Some(shape)) = (key, shape) {
            if self.shapes.len() >= MOST_SHAPES {
                self.shapes.clear();
            }
            self.shapes.insert(text, shape);
        }
        Ok(rows)
    }

    fn run_query(&self, mut sql: Box<ast::Query>, tables: &Tables) -> Result<(Rows, Option<Shape>)> {
        if matches!(&*sql.body, ast::SetExpr::Select(select) if select.into.is_some()) {
            return Err(Error::invalid("SELECT INTO is not supported; use CREATE TABLE AS"));
        }
        syntax::rewrite(&mut sql, self.numbering)?;
        self.with_query(tables, |query| query.run(query.planner.query(sql)?))
    }

    fn change(&mut self, tokens: Tokens) -> Result<()> {
        self.tables = None;
        let tables = self.tables()?;
        let tokens = self.normalised(tokens, &tables)?;
        self.tables = None;
        match whole(tokens, ddl::statement)? {
            ddl::Statement::SetNumbering(numbering) => {
                self.numbering = numbering;
                self.shapes.clear();
            }
            ddl::Statement::Drop { table, if_exists } => {
                if !Writer::lock(self.store.folder())?.unregister(&table)? && !if_exists {
                    return Err(Error::invalid(format!(
                        "`{table}` was not made by CREATE TABLE; a cube is removed with `cubekv drop`"
                    )));
                }
            }
            ddl::Statement::Create { table, if_missing, .. }
                if tables.source(&table).is_some() || tables.cube(&table).is_some() =>
            {
                return if if_missing {
                    Ok(())
                } else {
                    Err(Error::invalid(format!("`{table}` exists already")))
                };
            }
            ddl::Statement::Create { table, content: ddl::Content::Files(files), .. } => {
                Source::new(&table, (*files).clone(), self.store.folder().path(), Vec::new()).surveyed()?;
                Writer::lock(self.store.folder())?.register(&table, *files)?;
            }
            ddl::Statement::Create { table, content: ddl::Content::Query(query), .. } => {
                match ddl::cube(&table, &query, &tables)? {
                    Some(definition) => self.store.build(&definition)?,
                    None => {
                        let (writer, rows) =
                            (Writer::lock(self.store.folder())?, self.run_query(query, &tables)?.0);
                        let path = writer.table_file(&table)?;
                        let file = File::create(self.store.folder().path().join(&path))?;
                        rows.write_parquet(&file).and_then(|()| Ok(file.sync_all()?)).inspect_err(|_| {
                            drop(std::fs::remove_file(self.store.folder().path().join(&path)))
                        })?;
                        writer.register(&table, Table::from(path.as_str()))?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Rows {
    /// Writes the remaining rows as Parquet.
    pub fn write_parquet(self, file: impl std::io::Write + Send) -> Result<()> {
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let mut writer = ArrowWriter::try_new(file, self.schema(), Some(properties))?;
        for rows in self {
            writer.write(&rows?)?;
        }
        Ok(writer.close().map(drop)?)
    }
}

fn whole<T>(tokens: Tokens, parse: impl FnOnce(&mut Parser<'_>) -> Result<T>) -> Result<T> {
    let mut parser = Parser::new(&GenericDialect).with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser)?;
    parser.expect_token(&Token::EOF)?;
    Ok(parsed)
}
