//! Writes a better definition, from the data and from what is asked of it.
//!
//! `demand` finds the shapes of the queries, `wanted` adds what they missed, and `dependencies` finds what
//! follows from what in the data. `choice` picks cuboids and `layout` rowkeys, both by the prices of `cost`.

mod choice;
mod cost;
mod demand;
mod dependencies;
mod layout;
mod symptoms;
mod wanted;

use indicatif::{DecimalBytes, HumanCount};

use self::cost::Costs;
use self::demand::Demand;
use self::dependencies::Dependencies;
use self::symptoms::Reads;
use super::proposal::{Proposal, portable};
use super::workload::Workload;
use crate::api::CubeStats;
use crate::build::{BuildOptions, Estimate, estimate};
use crate::error::{Error, Result};
use crate::model::{CuboidId, Definition, Design, Group, Rowkey};
use crate::store::LoggedQuery;

/// The share of a budget that is planned for. The rest allows for the estimate's error.
const PLANNED: f64 = 0.93;
/// Without a budget, a cube may keep its size up to this many times its sources', and may grow to the least.
const MOST_EXPANSION: u64 = 5;
const LEAST_BUDGET: u64 = 16 << 20;
/// The hierarchies' own cuboids are stored if they take no more than this share of the budget.
const HIERARCHY_SHARE: f64 = 0.05;

/// What is asked of a cube.
#[derive(Clone, Debug)]
pub enum Evidence {
    /// These queries, which are run on a scratch copy of its base cuboid.
    Workload(Workload),
    /// The shapes that a store has logged. With none, every query of up to three dimensions is expected.
    Log(Vec<LoggedQuery>),
}

fn sized(definition: &Definition) -> Result<Estimate> {
    estimate(definition, &BuildOptions::default())
}

fn names(stored: &[String], dimensions: impl IntoIterator<Item = usize>) -> Vec<String> {
    dimensions.into_iter().map(|at| stored[at].clone()).collect()
}

fn listed(stored: &[String], cuboids: impl IntoIterator<Item = CuboidId>) -> Option<Vec<Vec<String>>> {
    Some(cuboids.into_iter().map(|id| names(stored, id.dimensions())).collect())
}

/// A definition that holds at least the same dimensions and measures, within `budget` bytes.
pub fn advise(definition: &Definition, evidence: &Evidence, budget: Option<u64>) -> Result<Proposal> {
    let (current, mut logged, mut reasons) =
        (sized(definition)?, demand::shapes(definition, evidence)?, Vec::new());
    let rowkey = Rowkey { encodings: definition.rowkey.encodings.clone(), ..Rowkey::default() };
    let mut next = Definition { groups: Vec::new(), cuboids: Some(Vec::new()), rowkey, ..definition.clone() };
    let survey = wanted::add(&mut next, &mut logged, budget, &mut reasons)?;
    dependencies::derive(&mut next, &survey, &logged, &mut reasons);
    layout::encodings(&mut next, &survey, &mut reasons);
    let usual = current.sizes.bytes.min(MOST_EXPANSION * current.sizes.source_bytes).max(LEAST_BUDGET);
    let budget = budget.unwrap_or(usual.max(2 * survey.sizes.cuboids[survey.schema.base()].size.bytes));
    let advised = lay_out(&mut next, &survey, &logged, budget, &mut reasons)?;
    let removed = definition.rowkey.shard_by.as_ref().filter(|_| next.rowkey.shard_by.is_none());
    reasons.extend(removed.map(|earlier| format!("So ShardBy {earlier} is removed.")));

    let (before, after) = (CubeStats::estimated(&current), CubeStats::estimated(&advised));
    let (now, then) =
        (Reads::of(&current, &logged, &survey, false), Reads::of(&advised, &logged, &survey, true));
    let figures = |name: &str, stats: &CubeStats, reads: &Reads| {
        let (cuboids, cells, bytes) =
            (HumanCount(stats.cuboid_count), HumanCount(stats.cells), DecimalBytes(stats.bytes));
        format!("{name}: {cuboids} cuboids, {cells} cells, {bytes}{}.", reads.describe())
    };
    let asked = match logged.iter().map(|query| query.count).sum::<u64>() {
        0 => "No query is known, so every one of up to three dimensions is expected".to_owned(),
        1 => "From one query".to_owned(),
        count => format!("From {} queries", HumanCount(count)),
    };
    for (_, table) in &mut next.tables {
        *table = table.clone().moved(|path| Ok(portable(&definition.folder.join(path))?.into()))?;
    }
    let notes = vec![
        (
            format!("{asked}. Predicted, for a budget of {}", DecimalBytes(budget)),
            vec![figures("Now", &before, &now), figures("Advised", &after, &then)],
        ),
        (
            "Symptoms of the present design".to_owned(),
            symptoms::diagnose(definition, &current, &before, &now, &then),
        ),
        ("Reasons".to_owned(), reasons),
    ];
    Ok(Proposal { definition: Definition { folder: Default::default(), ..next }, notes })
}

/// Gives a definition its cuboids, its rowkey order and its shards, and sizes the result.
fn lay_out(
    next: &mut Definition,
    survey: &Estimate,
    logged: &[LoggedQuery],
    budget: u64,
    reasons: &mut Vec<String>,
) -> Result<Estimate> {
    let stored = Design::of(next)?.stored_names();
    let (pairs, demands) = (
        Dependencies::of(survey, &stored),
        Demand::all(logged, &stored, &dependencies::hosts(survey, &stored)),
    );
    let (expected, chains) = (Demand::expected(&demands, stored.len()), pairs.hierarchies());
    let runs = chains
        .iter()
        .flat_map(|chain| (0..=chain.len()).map(|count| CuboidId::of(chain[..count].iter().copied())));
    next.cuboids = listed(&stored, choice::candidates(&expected, &pairs).into_iter().chain(runs.clone()));
    let candidates = sized(next)?;

    let (schema, bytes, mut room) = (&candidates.schema, choice::bytes(&candidates), budget as f64 * PLANNED);
    let (runs, mut costs) =
        (Vec::from_iter(runs.filter_map(|id| schema.cuboid(id))), Costs::new(&candidates, &pairs));
    let (judged, total) = (if demands.is_empty() { &expected } else { &demands }, |all: &[usize]| {
        all.iter().map(|&at| bytes.each[at]).sum::<f64>()
    });
    costs.order = layout::order(&costs, &choice::nearest(&candidates, judged), judged);
    loop {
        let spare = room - bytes.fixed - bytes.each[schema.base()];
        let runs = if total(&runs) <= spare.min(room * HIERARCHY_SHARE) { &runs[..] } else { &[] };
        let chosen = choice::greedy(&costs, &expected, &bytes, runs, room);
        costs.order = layout::order(&costs, &chosen, judged);
        costs.shard_by = layout::shard_by(&costs, &chosen, judged);
        let own = chosen.iter().filter(|at| **at != schema.base() && !runs.contains(at));
        let hierarchies = Vec::from_iter(chains.iter().map(|chain| names(&stored, chain.iter().copied())));
        let group = Group {
            includes: Some(hierarchies.concat()),
            hierarchies,
            max_dimensions: Some(1),
            ..Group::default()
        };
        next.cuboids = listed(&stored, own.map(|&at| schema.cuboids[at].id));
        next.groups = Vec::from_iter((!runs.is_empty()).then_some(group));
        next.rowkey.order = names(&stored, costs.order.iter().copied());
        next.rowkey.shard_by = costs.shard_by.map(|at| stored[at].clone());
        let advised = sized(next)?;
        let limit = if chosen.len() > 1 { (PLANNED + 1.0) / 2.0 } else { 1.0 };
        if advised.sizes.bytes as f64 <= budget as f64 * limit {
            reasons.push("The cuboids are those that save the most reading for their bytes. Some are for queries like those seen.".into());
            reasons.extend(pairs.describe(&chains, &stored));
            reasons.extend(layout::describe(&costs, &chosen, judged));
            return Ok(advised);
        } else if chosen.len() == 1 {
            return Err(over_budget(&advised, &stored, &demands, budget));
        }
        room = room.min(bytes.fixed + total(&chosen)) * budget as f64 * PLANNED / advised.sizes.bytes as f64;
    }
}

fn over_budget(advised: &Estimate, stored: &[String], demands: &[Demand], budget: u64) -> Error {
    let used = demands.iter().fold(CuboidId(0), |all, demand| all | demand.needed);
    let unused = names(stored, (0..stored.len()).filter(|&at| !demands.is_empty() && !used.has(at)));
    let hint =
        if unused.is_empty() { String::new() } else { format!(" (no query used {})", unused.join(", ")) };
    Error::invalid(format!(
        "the base cuboid alone takes about {}, and the budget is {}; raise it, or remove a dimension{hint}",
        DecimalBytes(advised.sizes.bytes),
        DecimalBytes(budget),
    ))
}
