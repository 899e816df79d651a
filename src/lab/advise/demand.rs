//! What is asked of a cube: the shapes of its queries, and those likely to follow.

use std::collections::{BTreeMap, HashMap};

use super::Evidence;
use crate::api::Store;
use crate::error::{Place, Result};
use crate::lab::workload::{Kind, Query};
use crate::model::{CuboidId, Definition, name};
use crate::store::{LoggedFilter, LoggedQuery, Logging};

const MOST_SHAPES: usize = 1000;
const MOST_UNSEEN: usize = 1500;
/// The least share of the queries that is expected to have new shapes.
const LEAST_UNSEEN: f64 = 0.02;
const UNKNOWN_WIDTH: u32 = 3;

/// Queries of one shape, over the stored dimensions.
#[derive(Clone, Debug)]
pub struct Demand {
    pub needed: CuboidId,
    pub filters: Vec<(usize, LoggedFilter)>,
    /// How many queries it stands for.
    pub weight: f64,
}

pub fn shapes(definition: &Definition, evidence: &Evidence) -> Result<Vec<LoggedQuery>> {
    let workload = match evidence {
        Evidence::Log(logged) => return Ok(logged.clone()),
        Evidence::Workload(workload) => workload,
    };
    let scratch = tempfile::Builder::new().prefix("cubekv-").tempdir()?;
    let store = Store::open(scratch.path())?;
    store.build(&Definition { groups: Vec::new(), cuboids: Some(Vec::new()), ..definition.clone() })?;
    store.set_logging(Logging::Verbatim);
    let mut session = store.session();
    for Query { place, kind } in &workload.queries {
        // A query on the files is planned, and so logged, but its rows are never asked for.
        if let Kind::Sql(sql) | Kind::Setting(sql) = kind {
            session.run(sql, |_| Ok(())).within(|| place)?;
        }
    }
    drop(session);
    store.queries(&definition.name)
}

impl Demand {
    /// A query's shape, unless it needs a dimension that is neither stored nor among `hosts`, which has
    /// the derived ones.
    pub fn of(query: &LoggedQuery, stored: &[String], hosts: &HashMap<String, CuboidId>) -> Option<Self> {
        let position = |own: &str| stored.iter().position(|other| name::same(own, other));
        let mut names = query.by.iter().chain(query.filters.iter().map(|filter| &filter.dimension));
        let needed = names.try_fold(CuboidId(0), |all, own| {
            Some(
                all | position(own)
                    .map(|at| CuboidId::of([at]))
                    .or_else(|| hosts.get(&name::fold(own)).copied())?,
            )
        })?;
        let filters =
            query.filters.iter().filter_map(|filter| Some((position(&filter.dimension)?, filter.clone())));
        Some(Self { needed, filters: filters.collect(), weight: query.count as f64 })
    }

    /// The commonest shapes.
    pub fn all(logged: &[LoggedQuery], stored: &[String], hosts: &HashMap<String, CuboidId>) -> Vec<Self> {
        let mut all = Vec::from_iter(logged.iter().filter_map(|query| Self::of(query, stored, hosts)));
        all.retain(|demand| demand.weight > 0.0);
        all.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        all.truncate(MOST_SHAPES);
        all
    }

    /// `seen`, and shapes like them. Those get the share of the queries whose dimensions were seen just
    /// once, which is Good and Turing's estimate of how many of the next will be new.
    pub fn expected(seen: &[Self], dimensions: usize) -> Vec<Self> {
        let mut counts = BTreeMap::<_, f64>::new();
        seen.iter().for_each(|demand| *counts.entry(demand.needed).or_default() += demand.weight);
        let total: f64 = counts.values().sum();
        let once = counts.values().filter(|&&count| count == 1.0).count() as f64;
        let unseen = if seen.is_empty() { 1.0 } else { (once / total).clamp(LEAST_UNSEEN, 0.5) };
        let widest = counts.keys().map(|needed| needed.0.count_ones()).max().unwrap_or(UNKNOWN_WIDTH).max(1);
        let uses = |at: usize| {
            1.0 + seen.iter().filter(|demand| demand.needed.has(at)).map(|demand| demand.weight).sum::<f64>()
        };
        let (uses, mut level, mut all) =
            (Vec::from_iter((0..dimensions).map(uses)), vec![(CuboidId(0), 1.0)], seen.to_vec());
        for _ in 0..widest {
            let wider = level.iter().flat_map(|&(id, odds): &(CuboidId, f64)| {
                let later = id.dimensions().last().map_or(0, |last| last + 1)..dimensions;
                later.map(move |at| (id | CuboidId::of([at]), odds, at))
            });
            level = wider.map(|(id, odds, at)| (id, odds * uses[at])).collect();
            level.sort_by(|a, b| b.1.total_cmp(&a.1));
            level.truncate(MOST_UNSEEN / widest as usize);
            let scale = total.max(1.0) * unseen
                / f64::from(widest)
                / level.iter().map(|&(_, odds)| odds).sum::<f64>();
            all.extend(level.iter().map(|&(needed, odds)| Self {
                needed,
                filters: Vec::new(),
                weight: odds * scale,
            }));
        }
        all
    }
}
