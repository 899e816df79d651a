//! A definition bound to its tables: every name resolved and every type known.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::sql::sqlparser::ast;
use rayon::prelude::*;

use super::BuildOptions;
use crate::error::{Error, Place, Result};
use crate::expr::{Bound, Scope, parse};
use crate::measure::{Function, Measure, State, StateKind};
use crate::model::{ColumnType, Definition, Design, Dimension, Encoding, JoinType, name};
use crate::source::{Doubt, SourceTable, Weight};
use crate::store::StoredDimension;

/// The fact table's position among a star's tables. Join n's table is at n + 1.
pub const FACT: usize = 0;

pub struct Star {
    /// The fact table, then one for each join. Two roles of one table share it.
    pub tables: Vec<(String, Arc<SourceTable>)>,
    pub joins: Vec<Join>,
    /// The part of the filter that needs no join.
    pub fact_filter: Option<Bound>,
    /// The filter's other conjuncts.
    pub filters: Vec<Bound>,
    pub dimensions: Vec<(StoredDimension, Bound)>,
    pub measures: Vec<Measure>,
    /// Each state, with the position of its argument.
    pub states: Vec<(State, Option<usize>)>,
    /// The measures' distinct arguments, with the name of a measure that has each.
    pub arguments: Vec<(String, Bound)>,
}

pub struct Join {
    pub role: String,
    pub inner: bool,
    /// What the earlier tables look for.
    pub probes: Vec<Bound>,
    /// What it must equal in the lookup table.
    pub keys: Vec<Bound>,
}

impl Star {
    pub fn bind(definition: &Definition, design: &Design, options: &BuildOptions) -> Result<Self> {
        let tables = open_tables(definition, options)?;
        let roles = definition.roles();
        let binder = |count: usize| -> Result<Binder<'_>> {
            let schemas =
                roles.iter().zip(&tables[..count]).map(|(&role, (_, table))| (role, &**table.schema()));
            Ok(Binder { scope: Scope::new("column", schemas)?, tables: &tables })
        };
        let mut joins = Vec::new();
        for (table, join) in (1..).zip(&definition.joins) {
            let (probes, keys) = binder(table + 1)?
                .equalities(&join.on, table)
                .within(|| format!("join to `{}`", join.role()))?;
            joins.push(Join {
                role: join.role().to_owned(),
                inner: join.kind == JoinType::Inner,
                probes,
                keys,
            });
        }
        let binder = binder(tables.len())?;
        let (fact_filter, filters) = binder.filter(definition.filter.as_deref()).within(|| "filter")?;
        let mut dimensions = Vec::new();
        for ((dimension, name), &encoding) in
            definition.dimensions.iter().zip(&design.dimensions).zip(&design.encodings)
        {
            dimensions
                .push(binder.dimension(dimension, name, encoding).within(|| format!("dimension `{name}`"))?);
        }
        let (measures, states, arguments) = (Vec::new(), vec![(State::rows(), None)], Vec::new());
        let mut star = Self {
            tables: tables.clone(),
            joins,
            fact_filter,
            filters,
            dimensions,
            measures,
            states,
            arguments,
        };
        for (name, sql) in &definition.measures {
            star.add_measure(&binder, name, sql).within(|| format!("measure `{name}`"))?;
        }
        Ok(star)
    }

    fn add_measure(&mut self, binder: &Binder<'_>, name: &str, sql: &str) -> Result<()> {
        let (function, argument) = parse::aggregate(sql)?;
        let function = Function::named(&function)?;
        let name = name.trim().to_owned();
        let Some(argument) = argument else {
            if function != Function::Count {
                return Err(Error::invalid("only count takes `*`"));
            }
            self.measures.push(Measure::rows(name));
            return Ok(());
        };
        let (text, bound) = (argument.to_string(), binder.bind(argument)?);
        let argument_type = match bound.data_type {
            _ if function == Function::Count => ColumnType::Integer,
            DataType::Null => ColumnType::Integer,
            ref other => ColumnType::of(other)?,
        };
        let least = if function.plan(&argument_type).is_ok() { Weight::Mixed } else { Weight::Note };
        if let (Some(doubt), ColumnType::Text) = (doubt_about(&self.tables, &bound, least), &argument_type) {
            return Err(Error::data(&doubt.message));
        }
        let (kind, result) = function.plan(&argument_type)?;
        let argument =
            self.arguments.iter().position(|(_, known)| known.expr == bound.expr).unwrap_or_else(|| {
                self.arguments.push((name.clone(), bound));
                self.arguments.len() - 1
            });
        let mut state = |kind: StateKind| {
            let known =
                self.states.iter().position(|(state, of)| state.kind == kind && *of == Some(argument));
            known.unwrap_or_else(|| {
                self.states.push((State { kind, argument: text.clone() }, Some(argument)));
                self.states.len() - 1
            })
        };
        let (state, nulls) = (state(kind), function.needs_nulls().then(|| state(StateKind::Nulls)));
        self.measures.push(Measure { name, function, argument_type, result, state, nulls });
        Ok(())
    }

    /// Each table once, however many roles it has.
    pub fn distinct_tables(&self) -> impl Iterator<Item = (&String, &SourceTable)> {
        let first = |&(at, (name, _)): &(usize, &(String, _))| {
            self.tables[..at].iter().all(|(earlier, _)| earlier != name)
        };
        self.tables.iter().enumerate().filter(first).map(|(_, (name, table))| (name, &**table))
    }

    /// The columns of one table that anything reads.
    pub fn columns_of(&self, table: usize) -> Vec<usize> {
        let joins = self.joins.iter().flat_map(|join| join.probes.iter().chain(&join.keys));
        let all = (joins.chain(&self.fact_filter).chain(&self.filters))
            .chain(self.dimensions.iter().map(|(_, bound)| bound))
            .chain(self.arguments.iter().map(|(_, bound)| bound));
        let mut columns: Vec<usize> =
            all.flat_map(|bound| &bound.columns).filter(|c| c.table == table).map(|c| c.column).collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Adds to an expression's failure what is doubtful about its columns, which is the likely cause.
    pub fn explain<T>(&self, bound: &Bound, result: Result<T>) -> Result<T> {
        match (result, doubt_about(&self.tables, bound, Weight::Mixed)) {
            (Err(error), Some(doubt)) => Err(Error::data(format!("{error}; {}", doubt.message))),
            (result, _) => result,
        }
    }
}

fn doubt_about<'a>(
    tables: &'a [(String, Arc<SourceTable>)],
    bound: &Bound,
    least: Weight,
) -> Option<&'a Doubt> {
    bound
        .columns
        .iter()
        .find_map(|column| tables[column.table].1.doubt(column.column).filter(|doubt| doubt.weight >= least))
}

fn open_tables(definition: &Definition, options: &BuildOptions) -> Result<Vec<(String, Arc<SourceTable>)>> {
    let given = options.tables.iter().map(|(name, _)| name.as_str());
    let known: Vec<&str> = given.chain(definition.tables.iter().map(|(name, _)| name.as_str())).collect();
    let mut used = vec![name::position("table", &definition.fact, known.iter().copied()).within(|| "fact")?];
    for join in &definition.joins {
        used.push(name::position("table", &join.table, known.iter().copied()).within(|| "joins")?);
    }
    let expected = expected_names(definition);
    let open = |at: usize| {
        let opened = match at.checked_sub(options.tables.len()) {
            None => SourceTable::in_memory(known[at], options.tables[at].1.clone()),
            Some(listed) => SourceTable::open(&definition.tables[listed].1, &definition.folder, &expected),
        };
        opened.map(Arc::new).within(|| format!("table `{}`", known[at]))
    };
    let opened: Vec<_> = (0..known.len())
        .into_par_iter()
        .map(|at| used.contains(&at).then(|| open(at)).transpose())
        .collect::<Result<_>>()?;
    Ok(used.into_iter().filter_map(|at| Some((known[at].to_owned(), opened[at].clone()?))).collect())
}

/// The names that a definition uses for columns, by which a header is told from a title above it.
pub fn expected_names(definition: &Definition) -> Vec<String> {
    let plain = definition
        .dimensions
        .iter()
        .filter(|dimension| dimension.expr.is_none())
        .map(|dimension| dimension.name.clone());
    let sql = (definition.dimensions.iter().filter_map(|dimension| dimension.expr.as_ref()))
        .chain(&definition.filter)
        .chain(definition.joins.iter().map(|join| &join.on))
        .chain(definition.measures.iter().map(|(_, sql)| sql));
    let mut names: Vec<String> = sql
        .filter_map(|sql| parse::expression(sql).ok())
        .flat_map(|sql| parse::names(&sql))
        .filter_map(|mut parts| Some(parts.pop()?.value))
        .chain(plain)
        .collect();
    names.sort();
    names.dedup();
    names
}

struct Binder<'a> {
    scope: Scope,
    tables: &'a [(String, Arc<SourceTable>)],
}

impl Binder<'_> {
    fn bind(&self, sql: ast::Expr) -> Result<Bound> {
        let doubts = self
            .scope
            .mentions(&sql)
            .into_iter()
            .filter_map(|column| self.tables[column.table].1.doubt(column.column));
        match (doubts.max_by_key(|doubt| doubt.weight), self.scope.bind_stored(sql)) {
            (Some(doubt), _) if doubt.weight == Weight::Fatal => Err(Error::data(&doubt.message)),
            (Some(doubt), Err(error)) if doubt.weight == Weight::Mixed => {
                Err(Error::data(format!("{}; {error}", doubt.message)))
            }
            (_, bound) => bound,
        }
    }

    fn equalities(&self, on: &str, table: usize) -> Result<(Vec<Bound>, Vec<Bound>)> {
        let sides = |equality: ast::Expr| {
            let refusal = Error::invalid(format!(
                "`{equality}` must set a column of this table equal to one of an earlier table; \
                 where both have the name, qualify it, as in id = lookup.id"
            ));
            let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = self.bind(equality)?.expr
            else {
                return Err(refusal);
            };
            let (left, right) = (self.scope.compile(*left)?, self.scope.compile(*right)?);
            let (probe, key) = if left.only_table() == Some(table) { (right, left) } else { (left, right) };
            let sound =
                key.only_table() == Some(table) && probe.columns.iter().all(|column| column.table < table);
            if sound { Ok((probe, key)) } else { Err(refusal) }
        };
        parse::conjuncts(parse::expression(on)?).into_iter().map(sides).collect()
    }

    fn filter(&self, sql: Option<&str>) -> Result<(Option<Bound>, Vec<Bound>)> {
        let Some(sql) = sql else { return Ok((None, Vec::new())) };
        let whole = self.bind(parse::expression(sql)?)?.condition()?;
        let parts: Vec<Bound> = split_conjunction(&whole.expr)
            .into_iter()
            .map(|part| self.scope.compile(part.clone()))
            .collect::<Result<_>>()?;
        let early = |part: &Bound| {
            part.only_table() == Some(FACT) && doubt_about(self.tables, part, Weight::Mixed).is_none()
        };
        let (on_facts, rest): (Vec<_>, _) = parts.into_iter().partition(early);
        Ok((
            conjunction(on_facts.into_iter().map(|part| part.expr))
                .map(|all| self.scope.compile(all))
                .transpose()?,
            rest,
        ))
    }

    fn dimension(
        &self,
        dimension: &Dimension,
        name: &str,
        encoding: Option<Encoding>,
    ) -> Result<(StoredDimension, Bound)> {
        let bound = self.bind(parse::dimension(dimension)?)?;
        let kind = match (&bound.data_type, encoding) {
            // A column with no values suits whatever encoding it is given.
            (DataType::Null, Some(encoding)) => encoding.usual_type(),
            (data_type, _) => ColumnType::of(data_type)?,
        };
        let encoding = encoding.unwrap_or_else(|| Encoding::default_for(&kind));
        if !encoding.suits(&kind) {
            let advice = doubt_about(self.tables, &bound, Weight::Note)
                .map_or("use dict, or give its column a type under `types`", |doubt| &doubt.message);
            return Err(Error::invalid(format!(
                "it is a {kind}, which the encoding {encoding} cannot hold; {advice}"
            )));
        }
        Ok((StoredDimension { name: name.to_owned(), kind, encoding }, bound))
    }
}
