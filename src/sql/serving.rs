//! What a server needs of a session: forks for its clients, kept lookups, and descriptions without runs.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Cast, Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use tokio_util::sync::CancellationToken;

use super::cube_table::CubeTable;
use super::current::{Need, Settings};
use super::direct::Direct;
use super::guard::Allowance;
use super::known::Moment;
use super::literals::Skeleton;
use super::report::Rows;
use super::session::{Prepared, Session};
use super::steps::loose_schema;
use super::syntax::Numbering;
use super::{engine, tokens};
use crate::error::{Error, Result};
use crate::expr::parse;
use crate::model::{Value, name};

/// A run that takes less is not worth remembering.
const QUICK: Duration = Duration::from_micros(100);
/// PostgreSQL's protocol counts parameters in 16 bits.
const MOST_PARAMETERS: usize = u16::MAX as usize;

/// The answer of a kept lookup.
pub(crate) struct Found {
    pub schema: SchemaRef,
    pub row: Option<Vec<Value<'static>>>,
    pub took: Duration,
}

/// A table or a cube that SQL can name.
pub(crate) struct Listed {
    pub schema: String,
    pub name: String,
    pub columns: SchemaRef,
}

impl Prepared {
    /// Each statement of a script.
    pub(crate) fn script(sql: &str) -> Result<Vec<Self>> {
        Ok(tokens::statements(sql)?.into_iter().map(Self).collect())
    }

    pub(crate) fn tokens(&self) -> impl Iterator<Item = &Token> {
        self.0.iter().map(|token| &token.token)
    }

    pub(crate) fn with_values(&self, values: &[Value<'_>]) -> Result<Vec<TokenWithSpan>> {
        tokens::with_values(&self.0, values)
    }

    /// How many values it takes.
    pub(crate) fn parameters(&self) -> Result<usize> {
        let (mut anonymous, mut most) = (0, 0);
        for token in self.tokens() {
            if let Token::Placeholder(marker) = token {
                most = most.max(tokens::parameter_number(marker, &mut anonymous));
            }
        }
        let many = || Error::limit(format!("a statement takes at most {MOST_PARAMETERS} parameters"));
        (most <= MOST_PARAMETERS).then_some(most).ok_or_else(many)
    }
}

impl Session {
    /// Limits all of a query's memory, and lets it be stopped anywhere in its plan.
    pub(crate) fn guarded(self) -> Self {
        Self { settings: Settings { guarded: true, ..self.settings }, ..self }
    }

    /// A session with the same settings, which shares what this one knows and learns.
    pub(crate) fn fork(&self) -> Self {
        Self {
            known: self.known.clone(),
            functions: self.functions.clone(),
            stop: self.stop.clone(),
            fallback: self.fallback.clone(),
            ..*self
        }
    }

    pub(crate) fn numbered(self, numbering: Numbering) -> Self {
        Self { numbering, ..self }
    }

    /// Its queries fail once the token is cancelled.
    pub(crate) fn until(self, stop: CancellationToken) -> Self {
        Self { stop, ..self }
    }

    pub(crate) fn allowance(&self) -> Allowance {
        Allowance {
            stop: self.stop.clone(),
            bytes: self.settings.guarded.then_some(self.settings.memory_limit),
        }
    }

    pub(crate) fn follow(&self) -> Result<()> {
        self.known.follow()
    }

    /// Answers a text whose lookup has been kept. Given a time to stay `within`, it does not look at
    /// the files, and passes over a lookup whose last run took longer.
    pub(crate) fn look_up(
        &self,
        sql: &Skeleton<'_>,
        given: &[Value<'_>],
        within: Option<Duration>,
    ) -> Option<Found> {
        let began = Instant::now();
        let moment = if within.is_some() { self.known.trusted(began)? } else { self.known.moment().ok()? };
        let direct = moment.lookups.get(&sql.text)??;
        let last = direct.micros.load(Relaxed);
        if within.is_some_and(|within| within.as_micros() < last.into()) {
            return None;
        }
        let (row, took) = (direct.run(&sql.values(given))?, began.elapsed());
        if took > QUICK || last > 0 {
            direct.micros.store(if took > QUICK { took.as_micros() as u32 } else { 0 }, Relaxed);
        }
        Some(Found { schema: direct.schema.clone(), row, took })
    }

    /// Keeps the proof of a query that has just run, if it is one lookup. `sql` is its text.
    pub(crate) fn keep_lookup(&self, sql: &Skeleton<'_>, query: &Prepared, given: &[Value<'_>]) {
        if let Ok(moment) = self.known.moment()
            && moment.lookups.get(&sql.text).is_none()
            && let Some(direct) = self.prove(&moment, query, &sql.values(given), given.len())
        {
            moment.lookups.insert(sql.text.clone(), direct.map(Arc::new));
        }
    }

    /// `None` if the query has no kept shape. The literals follow the `given` parameters in `values`.
    fn prove(
        &self,
        moment: &Moment,
        query: &Prepared,
        values: &[Value<'_>],
        given: usize,
    ) -> Option<Option<Direct>> {
        let tokens = self.normalised(query.0.clone(), moment).ok()?;
        let (text, span) = tokens::shape(&tokens, self.numbering)?;
        let shape = moment.shapes.get(&text)?;
        let literal = |token: &TokenWithSpan| match &token.token {
            Token::Number(digits, _) => Some((token.span, digits.parse::<i64>().ok().into())),
            Token::SingleQuotedString(text) => Some((token.span, Value::from(text.clone()))),
            Token::Word(word) if matches!(word.keyword, Keyword::TRUE | Keyword::FALSE) => {
                Some((token.span, (word.keyword == Keyword::TRUE).into()))
            }
            _ => None,
        };
        let (spans, literals): (Vec<_>, Vec<Value<'_>>) = query.0.iter().filter_map(literal).unzip();
        let position = |value: &ast::ValueWithSpan| match &value.value {
            ast::Value::Placeholder(marker) => tokens::parameter_number(marker, &mut 0).checked_sub(1),
            _ => Some(given + spans.iter().position(|span| *span == value.span)?),
        };
        let conditions = self.condition(&tokens[span]).ok()?.map(parse::conjuncts).unwrap_or_default();
        let direct = self.with_query(&moment.tables, |query| {
            Ok(Direct::of(&query, &shape, &conditions, (values, &position)))
        });
        Some(direct.ok()?.filter(|_| literals == values[given..]))
    }

    /// The columns that a query has with values like these.
    pub(crate) fn columns(&self, query: &Prepared, values: &[Value<'_>]) -> Result<SchemaRef> {
        let moment = self.known.moment()?;
        let sql = self.parsed(self.normalised(query.with_values(values)?, &moment)?)?;
        self.with_query(&moment.tables, |query| Ok(loose_schema(query.planner.query(sql)?.schema())))
    }

    /// The type that its place gives each parameter, where it gives one.
    pub(crate) fn implied_types(&self, query: &Prepared) -> Result<Vec<Option<DataType>>> {
        let (moment, mut types) = (self.known.moment()?, vec![None; query.parameters()?]);
        let sql = self.parsed(self.normalised(query.0.clone(), &moment)?)?;
        let plan = self.with_query(&moment.tables, |query| query.planner.unsettled(sql))?;
        plan.apply_with_subqueries(|node| {
            let counted = matches!(node, LogicalPlan::Limit(_)).then_some(&DataType::Int64);
            let mut note = |part: &Expr| {
                let (operand, wanted) = match part {
                    Expr::Cast(Cast { expr, field }) => (&**expr, Some(field.data_type())),
                    other => (other, counted),
                };
                if let Expr::Placeholder(marker) = operand
                    && let Some(own @ None) =
                        types.get_mut(tokens::parameter_number(&marker.id, &mut 0).wrapping_sub(1))
                {
                    let inferred = marker.field.as_ref().map(|field| field.data_type());
                    *own = inferred.filter(|kind| !kind.is_null()).or(wanted).cloned();
                }
                Ok(TreeNodeRecursion::Continue)
            };
            node.apply_expressions(|expr| expr.apply(&mut note))
        })?;
        Ok(types)
    }

    /// The tables and then the cubes, each once. One whose files cannot be read has no columns.
    pub(crate) fn listed(&self) -> Result<Vec<Listed>> {
        let (tables, mut listed) = (&self.known.moment()?.tables, Vec::<Listed>::new());
        let sources = tables
            .sources
            .iter()
            .map(|source| (source.name.clone(), source.columns(self.settings.as_built).ok()));
        let cubes = tables.cubes.iter().map(|cube| {
            (name::fold(&cube.model.definition.name), Some(CubeTable::columns(&cube.model.reader)))
        });
        for (whole, columns) in sources.chain(cubes) {
            let (schema, name) = whole.rsplit_once('.').unwrap_or(("default", &whole));
            if listed.iter().all(|known| known.schema != schema || known.name != name) {
                let columns = columns.unwrap_or_else(|| loose_schema(&datafusion::common::DFSchema::empty()));
                listed.push(Listed { schema: schema.to_owned(), name: name.to_owned(), columns });
            }
        }
        Ok(listed)
    }

    /// Why a cube is not known to match its files, unless it is.
    pub(crate) fn staleness(&self, cube: &str) -> Result<Option<String>> {
        let tables = &self.known.moment()?.tables;
        let cube = tables.cube(cube).ok_or_else(|| tables.unknown(cube))?;
        match cube.is_without_sources()? {
            true => Ok(Some("its source files cannot be found".to_owned())),
            false => cube.staleness(Need::Cells, Settings { as_built: false, ..self.settings }),
        }
    }

    /// Runs a plan that was made elsewhere, within this session's limits.
    pub(crate) fn run_plan(&self, plan: &LogicalPlan) -> Result<Rows> {
        engine::run(plan, self.settings, self.ledger())
    }
}
