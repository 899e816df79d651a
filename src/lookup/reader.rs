//! One version of a cube, open for reading. Its parts load on first use.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{Field, Schema as Columns};

use super::derived::Derived;
use super::part::PartState;
use super::usage::Usage;
use super::{Cache, Part};
use crate::codec::{CodeSet, StateColumn};
use crate::error::Result;
use crate::expr::Scope;
use crate::model::CuboidId;
use crate::store::{Catalog, DimensionCodes, QueryLog, Schema, Version};

pub struct Reader {
    parts: Vec<OnceLock<Arc<PartState>>>,
    pub(super) states: Vec<StateColumn>,
    pub(super) cache: Arc<Cache>,
    scope: OnceLock<Scope>,
    derived: OnceLock<Derived>,
    joins: OnceLock<Vec<JoinOutcome>>,
    times: OnceLock<DimensionCodes>,
    pub(super) usage: Usage,
    /// Off, a filter that is no key range reads every cell in its reach. That is for experiments.
    pub skipping: bool,
    pub version: Version,
}

/// How a join went for all of a cube's rows.
#[derive(Clone, Copy)]
pub struct JoinOutcome {
    pub unmatched: u64,
    /// A dimension that is NULL for just the rows without a match.
    pub witness: Option<usize>,
}

/// The cell's content, loaded now if it has none. Racing threads may each load it.
#[inline]
pub fn loaded<T>(cell: &OnceLock<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(content) => Ok(content),
        None => load().map(|content| cell.get_or_init(|| content)),
    }
}

impl Reader {
    pub fn new(version: Version, cache: Arc<Cache>) -> Self {
        let (Catalog { schema, segments, .. }, (scope, derived, joins, times)) =
            (&version.catalog, Default::default());
        let parts = segments.iter().map(|_| OnceLock::new()).collect();
        let states = StateColumn::layout(schema.states.iter().map(|state| state.kind));
        Self {
            parts,
            states,
            cache,
            scope,
            derived,
            joins,
            times,
            usage: Usage::default(),
            skipping: true,
            version,
        }
    }

    /// The same reader, whose queries go to this log.
    pub fn logged(mut self, log: Option<Arc<QueryLog>>) -> Self {
        self.usage = Usage::new(log);
        self
    }

    /// A reader of another version, which keeps what this one has loaded of the segments that they share.
    pub fn next(&self, version: Version) -> Self {
        let mut next = Self::new(version, self.cache.clone()).logged(self.usage.log.clone());
        next.skipping = self.skipping;
        if next.schema().stored() == self.schema().stored() {
            let ours = self.catalog().segments.iter().map(|segment| segment.id).zip(&self.parts);
            let ours = std::collections::HashMap::<_, _>::from_iter(ours);
            let kept = next.catalog().segments.iter().map(|segment| ours.get(&segment.id).copied().cloned());
            next.parts = kept.map(Option::unwrap_or_default).collect();
        }
        next
    }

    #[inline]
    pub fn catalog(&self) -> &Catalog {
        &self.version.catalog
    }

    #[inline]
    pub fn schema(&self) -> &Schema {
        &self.catalog().schema
    }

    /// The segment at this position in the catalog.
    #[inline]
    pub fn part(&self, at: usize) -> Part<'_> {
        let info = &self.catalog().segments[at];
        let state = self.parts[at].get_or_init(|| Arc::new(PartState::new(self, info)));
        Part { reader: self, info, state, all_times: false }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        (0..self.parts.len()).map(|at| self.part(at))
    }

    /// The cube's dimensions, as the columns of one table.
    pub fn scope(&self) -> Result<&Scope> {
        loaded(&self.scope, || {
            let fields = self.schema().dimensions.iter().map(|d| Field::new(&d.name, d.kind.arrow(), true));
            Scope::new("dimension", [(&*self.catalog().name, &Columns::new(Vec::from_iter(fields)))])
        })
    }

    pub(super) fn derived(&self) -> Result<&Derived> {
        loaded(&self.derived, || Derived::load(self))
    }

    /// The codes of the segment column in all segments, given that it has no dictionary.
    pub(super) fn times(&self, dimension: usize) -> &DimensionCodes {
        self.times.get_or_init(|| {
            let each = self.catalog().segments.iter().map(|segment| &segment.dimensions[dimension]);
            let (values, codes) =
                (each.clone().map(|own| own.values).sum(), each.map(|own| own.codes.clone()));
            DimensionCodes { values, codes: CodeSet::union(codes), ends: None, dictionary_bytes: 0 }
        })
    }

    /// One for each of the definition's `count` joins.
    pub fn joins(&self, count: usize) -> &[JoinOutcome] {
        let catalog = self.catalog();
        let outcome = |join: usize| {
            let each = catalog.segments.iter().map(|segment| segment.joins[join].witnesses.0);
            let stored =
                CuboidId(each.fold(self.schema().cuboids[self.schema().base()].id.0, |all, own| all & own));
            let derived = || catalog.derived.as_ref()?.witnesses[join];
            JoinOutcome {
                unmatched: catalog.unmatched(join),
                witness: stored.dimensions().next().or_else(derived),
            }
        };
        self.joins.get_or_init(|| (0..count).map(outcome).collect())
    }
}
