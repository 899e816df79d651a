//! A definition bound to its tables: every name resolved and every type known.

use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use rayon::prelude::*;

use super::binder::{Binder, doubt_about};
use crate::error::{Error, Place, Result};
use crate::expr::{Bound, Scope, parse};
use crate::measure::{Function, Measure, State, StateKind};
use crate::model::{ColumnType, Definition, Design, JoinType, Segmenting, Zone, name};
use crate::source::{Copies, Source, SourceTable, Weight};
use crate::store::StoredDimension;

/// The fact table's position among a star's tables. Join n's table is at n + 1.
pub const FACT: usize = 0;

pub struct Star {
    /// The fact table, which holds only some of its files, then one for each join.
    pub tables: Vec<(String, Arc<SourceTable>)>,
    /// The source of each of those.
    pub sources: Vec<Arc<Source>>,
    pub joins: Vec<Join>,
    /// The part of the filter that needs no join.
    pub fact_filter: Option<Bound>,
    /// The filter's other conjuncts.
    pub filters: Vec<Bound>,
    pub dimensions: Vec<(StoredDimension, Bound)>,
    pub derived: Vec<(StoredDimension, Bound)>,
    /// For each stored dimension, those through which it could be derived, if any.
    pub hosts: Vec<Vec<usize>>,
    pub segmenting: Option<Segmenting>,
    pub measures: Vec<Measure>,
    /// Each state, with the positions of its arguments.
    pub states: Vec<(State, Vec<usize>)>,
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
    /// For a table of copies, whose last key is a copy's date: those, and with `as_of` the zone of the last probe.
    pub copies: Option<(Arc<Copies>, Option<Zone>)>,
}

impl Join {
    /// The keys that these values of the probes seek.
    pub fn sought(&self, mut probes: Vec<ArrayRef>) -> Result<Vec<ArrayRef>> {
        if let (Some((copies, zone)), Some(last)) = (&self.copies, probes.last_mut()) {
            *last = copies.seen(zone.map(|zone| (&*last, zone)), last.len())?;
        }
        Ok(probes)
    }
}

impl Star {
    pub fn bind(definition: &Definition, design: &Design, distinct: &[Arc<Source>]) -> Result<Self> {
        distinct.par_iter().try_for_each(|source| source.surveyed().map(drop))?;
        let joined =
            |join: &crate::model::Join| distinct.iter().find(|source| name::same(&source.name, &join.table));
        let sources =
            Vec::from_iter(distinct[..1].iter().chain(definition.joins.iter().filter_map(joined)).cloned());
        let table = |(at, source): (usize, &Arc<Source>)| {
            Ok((source.name.clone(), if at == FACT { source.surveyed() } else { source.whole() }?.clone()))
        };
        let (tables, roles) =
            (sources.iter().enumerate().map(table).collect::<Result<Vec<_>>>()?, definition.roles());
        let binder = |count: usize| -> Result<Binder<'_>> {
            let schemas =
                roles.iter().zip(&tables[..count]).map(|(&role, (_, table))| (role, &**table.schema()));
            Ok(Binder { scope: Scope::new("column", schemas)?, tables: &tables })
        };
        let mut joins = Vec::new();
        for (table, join) in (1..).zip(&definition.joins) {
            let place = || format!("join to `{}`", join.role());
            let (mut probes, mut keys) = binder(table + 1)?.equalities(&join.on, table).within(place)?;
            let mut copies = None;
            if let Some(column) = definition.snapshot(join) {
                copies = Some((
                    sources[table].copies(column)?.clone(),
                    join.as_of.as_ref().map(|_| definition.zone()),
                ));
                keys.push(binder(table + 1)?.bind(parse::expression(&join.column(column))?).within(place)?);
                probes.push(binder(table)?.time(join.as_of.as_deref().unwrap_or("null")).within(place)?);
            }
            joins.push(Join {
                role: join.role().to_owned(),
                inner: join.kind == JoinType::Inner,
                probes,
                keys,
                copies,
            });
        }
        let binder = binder(tables.len())?;
        let (fact_filter, filters) = binder.filter(definition.filter.as_deref()).within(|| "filter")?;
        let mut dimensions = Vec::new();
        for (at, (name, declared)) in design.dimensions.iter().enumerate() {
            let (encoding, place) =
                (design.encodings.get(at).copied().flatten(), || format!("dimension `{name}`"));
            let grain = design.grains[at].map(|grain| (grain, definition.zone()));
            let is_time = design.segmenting.is_some_and(|segmenting| segmenting.dimension == at);
            let (stored, bound) = binder
                .dimension(&definition.dimensions[*declared], grain, encoding, is_time)
                .within(place)?;
            let hosts =
                (at >= design.stored).then(|| binder.hosts(&bound, &joins, &dimensions[..design.stored]));
            let hosts = hosts.transpose().within(place)?.unwrap_or_default();
            dimensions
                .push((StoredDimension { name: name.clone(), declared: *declared, hosts, ..stored }, bound));
        }
        let stored = &dimensions[..design.stored];
        let hosts = stored.iter().map(|(_, bound)| binder.hosts(bound, &joins, stored).unwrap_or_default());
        let mut star = Self {
            hosts: hosts.collect(),
            tables: tables.clone(),
            sources,
            joins,
            fact_filter,
            filters,
            derived: dimensions.split_off(design.stored),
            dimensions,
            segmenting: design.segmenting,
            measures: Vec::new(),
            states: vec![(State::rows(), Vec::new())],
            arguments: Vec::new(),
        };
        for (name, sql) in &definition.expressions {
            parse::expression(sql).within(|| format!("expression `{name}`"))?;
        }
        for (name, sql) in &definition.measures {
            star.add_measure(&binder, name.trim(), sql).within(|| format!("measure `{name}`"))?;
        }
        Ok(star)
    }

    fn add_measure(&mut self, binder: &Binder<'_>, name: &str, sql: &str) -> Result<()> {
        let (function, sqls) = parse::aggregate(sql)?;
        if function == Function::CountRows {
            self.measures.push(Measure::rows(name.to_owned()));
            return Ok(());
        }
        let (mut positions, mut arguments) = (Vec::new(), Vec::new());
        for sql in sqls {
            let (text, bound) = (sql.to_string(), binder.bind(sql)?);
            let typed = function != Function::Count && bound.data_type != DataType::Null;
            arguments.push((text, typed.then(|| ColumnType::of(&bound.data_type)).transpose()?));
            positions.push(
                self.arguments.iter().position(|(_, known)| known.expr == bound.expr).unwrap_or_else(|| {
                    self.arguments.push((name.to_owned(), bound));
                    self.arguments.len() - 1
                }),
            );
        }
        let argument_types =
            Vec::from_iter(arguments.iter().map(|(_, kind)| kind.clone().unwrap_or(ColumnType::Integer)));
        let (planned, last) = (function.plan(&argument_types), positions.len() - 1);
        // Text with numbers in it can be counted, but not summed or ranked.
        let counts = matches!(function, Function::CountDistinct | Function::ApproxDistinct(_));
        let least = if planned.is_ok() { Weight::Mixed } else { Weight::Note };
        let doubt = doubt_about(&self.tables, &self.arguments[positions[last]].1, least);
        if let Some(doubt) = doubt.filter(|_| argument_types[last] == ColumnType::Text && !counts) {
            return Err(Error::data(&doubt.message));
        }
        let (kind, result) = planned?;
        let mut state = |kind: StateKind| {
            let known = self.states.iter().position(|(state, of)| state.kind == kind && *of == positions);
            known.unwrap_or_else(|| {
                self.states.push((State { kind, arguments: arguments.clone() }, positions.clone()));
                self.states.len() - 1
            })
        };
        let (state, nulls) = (state(kind), function.needs_nulls().then(|| state(StateKind::Nulls)));
        self.measures.push(Measure { name: name.to_owned(), function, argument_types, result, state, nulls });
        Ok(())
    }

    /// The segment column's expression.
    pub fn time(&self) -> Option<&Bound> {
        self.segmenting.map(|segmenting| &self.dimensions[segmenting.dimension].1)
    }

    /// The expressions that decide whether a row is kept, and in which segment.
    pub fn deciding(&self) -> impl Iterator<Item = &Bound> {
        self.joins
            .iter()
            .flat_map(|join| &join.probes)
            .chain(&self.fact_filter)
            .chain(&self.filters)
            .chain(self.time())
    }

    /// The expressions on which the cells depend.
    pub fn aggregated(&self) -> impl Iterator<Item = &Bound> {
        let dimensions = self.dimensions.iter().map(|(_, bound)| bound);
        self.deciding().chain(dimensions).chain(self.arguments.iter().map(|(_, bound)| bound))
    }

    /// The columns of one table that anything reads.
    pub fn columns_of(&self, table: usize) -> Vec<usize> {
        let keys = self.joins.iter().flat_map(|join| &join.keys);
        columns_in(self.aggregated().chain(keys).chain(self.derived.iter().map(|(_, bound)| bound)), table)
    }

    /// Adds to an expression's failure what is doubtful about its columns, which is the likely cause.
    pub fn explain<T>(&self, bound: &Bound, result: Result<T>) -> Result<T> {
        match (result, doubt_about(&self.tables, bound, Weight::Mixed)) {
            (Err(error), Some(doubt)) => Err(Error::data(format!("{error}; {}", doubt.message))),
            (result, _) => result,
        }
    }
}

/// The columns of one table that these expressions read, in order.
pub fn columns_in<'a>(bounds: impl Iterator<Item = &'a Bound>, table: usize) -> Vec<usize> {
    let mut columns: Vec<usize> =
        bounds.flat_map(|bound| &bound.columns).filter(|c| c.table == table).map(|c| c.column).collect();
    columns.sort_unstable();
    columns.dedup();
    columns
}
