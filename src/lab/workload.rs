//! The queries that designs are judged by: a file of SQL, or lookups of cells that a cube has.

use std::path::Path;

use datafusion::arrow::array::UInt32Array;
use datafusion::arrow::compute::{concat_batches, sort, take_record_batch};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use crate::api::Cube;
use crate::error::{Error, Place, Result};
use crate::lookup::Select;
use crate::model::Value;
use crate::source::read_to_string;

const GENERATED: usize = 200;
const MOST_DIMENSIONS: usize = 4;
/// A generated range spans about one part in this many of the cells.
const RANGE_PARTS: usize = 10;

/// SQL queries, each with its line.
#[derive(Clone, Debug)]
pub struct Workload {
    pub(super) name: String,
    pub(super) queries: Vec<Query>,
}

#[derive(Clone, Debug)]
pub(super) struct Query {
    /// Where it is from, for a message.
    pub place: String,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Sql(String),
    /// A SET statement, which holds for the queries after it.
    Setting(String),
    Lookup {
        dimensions: Vec<String>,
        measures: Vec<String>,
        selects: Vec<Select<'static>>,
    },
}

impl Workload {
    /// Reads a file of queries, separated by `;`.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::parse(&path.as_ref().display().to_string(), &read_to_string(path.as_ref())?)
    }

    /// Splits queries at each `;`. Messages call them `name`.
    pub fn parse(name: &str, sql: &str) -> Result<Self> {
        let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().map_err(|error| {
            Error::invalid(format!("{name}, line {}: {}", error.location.line, error.message))
        })?;
        let lines = Vec::from_iter(sql.split_inclusive('\n'));
        let mut queries = Vec::new();
        for statement in tokens.split(|token| token.token == Token::SemiColon) {
            let mut words = statement.iter().filter(|token| !matches!(token.token, Token::Whitespace(_)));
            let Some(first) = words.next() else { continue };
            let (start, end) = (first.span.start, words.next_back().unwrap_or(first).span.end);
            let own = (start.line..=end.line).filter_map(|line| Some((line, lines.get(line as usize - 1)?)));
            let text = String::from_iter(own.flat_map(|(line, text)| {
                let within = move |&(column, _): &(u64, char)| {
                    ((start.line, start.column)..(end.line, end.column)).contains(&(line, column))
                };
                (1..).zip(text.chars()).filter(within).map(|(_, character)| character)
            }));
            let place = format!("{name}, line {}", start.line);
            let kind = match &first.token {
                Token::Word(word) if word.keyword == Keyword::SET => Kind::Setting(text),
                Token::Word(word) if matches!(word.keyword, Keyword::CREATE | Keyword::DROP) => {
                    return Err(Error::invalid("a workload holds only queries and SET")).within(|| place);
                }
                _ => Kind::Sql(text),
            };
            queries.push(Query { place, kind });
        }
        let workload = Self { name: name.to_owned(), queries };
        if workload.len() == 0 {
            return Err(Error::invalid(format!("{name} holds no query")));
        }
        Ok(workload)
    }

    pub(super) fn len(&self) -> usize {
        self.queries.iter().filter(|query| !matches!(query.kind, Kind::Setting(_))).count()
    }

    /// Lookups by one to four of `dimensions`, of cells drawn from the cube. Every other has a range.
    pub(super) fn generated(cube: &Cube, dimensions: &[String], measures: &[String]) -> Result<Self> {
        let (mut random, stats) = (fastrand::Rng::with_seed(1), cube.stats());
        let (all, cells) =
            (cube.dimensions().into_iter().map(|own| own.name), stats.cuboids[stats.cuboids.len() - 1].cells);
        let (batches, mut drawn) = (cube.export(all)?, Vec::new());
        let schema = batches.schema();
        for batch in batches {
            let batch = batch?;
            let count = (GENERATED * batch.num_rows()).div_ceil(cells.max(1) as usize).min(GENERATED);
            let rows =
                UInt32Array::from_iter_values((0..count).map(|_| random.u32(..batch.num_rows() as u32)));
            drawn.push(take_record_batch(&batch, &rows)?);
        }
        let drawn = concat_batches(&schema, &drawn)?;
        if drawn.num_rows() == 0 {
            return Err(Error::data("the cube has no rows to look up"));
        }
        let mut columns = Vec::new();
        for name in dimensions {
            let own = drawn.column(schema.index_of(name)?);
            let mut sorted = Value::from_array(&sort(own, None)?)?;
            sorted.retain(|value| *value != Value::Null);
            columns.push((name, Value::from_array(own)?, sorted));
        }
        let mut query = |number: usize| {
            random.shuffle(&mut columns);
            let (row, chosen) = (random.usize(..drawn.num_rows()), random.usize(1..=MOST_DIMENSIONS));
            let chosen = &columns[..chosen.min(columns.len())];
            let mut selects = Vec::from_iter(chosen.iter().map(|(_, own, _)| Select::Is(own[row].clone())));
            if let (1, Some((.., sorted))) =
                (number % 2, chosen.first().filter(|(.., sorted)| !sorted.is_empty()))
            {
                let width = sorted.len() / RANGE_PARTS;
                let low = random.usize(..sorted.len() - width);
                selects[0] = Select::range(sorted[low].clone()..=sorted[low + width].clone());
            }
            let dimensions = Vec::from_iter(chosen.iter().map(|&(name, ..)| name.clone()));
            let place = format!("the lookup by {}", dimensions.join(", "));
            Query { place, kind: Kind::Lookup { dimensions, measures: measures.to_vec(), selects } }
        };
        Ok(Self {
            name: "generated point and range lookups".to_owned(),
            queries: (0..GENERATED).map(&mut query).collect(),
        })
    }
}
