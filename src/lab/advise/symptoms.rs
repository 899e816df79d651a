//! The five usual troubles of a cube, each with the figure that shows whether this one has it.

use indicatif::{DecimalBytes, HumanCount};

use super::cost::Costs;
use super::demand::Demand;
use super::dependencies::{Dependencies, hosts};
use crate::api::CubeStats;
use crate::build::{Budget, Estimate};
use crate::model::{Definition, Encoding};
use crate::store::LoggedQuery;

/// Past these, a cube has the symptom.
const CELLS_PER_ROW: f64 = 5.0;
const DEARER: f64 = 1.5;
const EXPANSION_PERCENT: f64 = 1000.0;
const SHRINKLESS_SHARE: f64 = 0.25;
const LEAST_HIT_PERCENT: f64 = 90.0;
const VALUES_PER_SHARD: u64 = 8;

/// How a design would answer the known queries. Both are `None` without any.
pub struct Reads {
    hit_percent: Option<f64>,
    mean_cost: Option<f64>,
}

impl Reads {
    /// `logged` still wants only the measures that could not be added.
    pub fn of(design: &Estimate, logged: &[LoggedQuery], survey: &Estimate, is_advised: bool) -> Self {
        let (schema, all) = (&design.schema, Vec::from_iter(0..design.schema.cuboids.len()));
        let stored = Vec::from_iter(schema.stored().iter().map(|own| own.name.clone()));
        let mut hosts = hosts(survey, &stored);
        hosts.retain(|own, _| schema.dimension(own).is_ok());
        // Nothing is known of a miss without a shape, so it stays one.
        let has_shape = |query: &LoggedQuery| !(query.by.is_empty() && query.filters.is_empty());
        let mended = |query: &LoggedQuery| is_advised && has_shape(query) && query.wanted_measures.is_empty();
        let answered = logged.iter().filter(|query| query.cuboid.is_some() || mended(query));
        let demands = Vec::from_iter(answered.filter_map(|query| Demand::of(query, &stored, &hosts)));
        let (hits, total) = (
            demands.iter().map(|own| own.weight).sum::<f64>(),
            logged.iter().map(|own| own.count).sum::<u64>(),
        );
        let complete = design.weights.is_none() && hits > 0.0;
        Self {
            hit_percent: (total > 0).then(|| 100.0 * hits.abs() / total as f64),
            mean_cost: complete
                .then(|| Costs::new(design, &Dependencies::of(survey, &stored)).mean(&all, &demands)),
        }
    }

    pub fn describe(&self) -> String {
        let hits = self.hit_percent.map(|percent| format!("; it answers {percent:.0}% of the queries"));
        let cost =
            self.mean_cost.map(|cost| format!(", for the cost of {} cells each", HumanCount(cost as u64)));
        hits.into_iter().chain(cost).collect()
    }
}

pub fn diagnose(
    definition: &Definition,
    design: &Estimate,
    stats: &CubeStats,
    now: &Reads,
    then: &Reads,
) -> Vec<String> {
    let verdict = |title: &str, has: bool, figure: String, remedy: &str| match has {
        true => format!("{title}: YES. {figure}. {remedy}"),
        false => format!("{title}: no. {figure}."),
    };
    let (per_row, schema) = (stats.cells as f64 / stats.rows.max(1) as f64, &design.schema);
    let made = format!("Its {} cuboids make {per_row:.1} cells for each row", HumanCount(stats.cuboid_count));
    let build = verdict("Slow build", per_row > CELLS_PER_ROW, made, "Store fewer cuboids.");

    let query = now.mean_cost.zip(then.mean_cost).map_or(
        "Slow query: unknown without queries that it answers.".to_owned(),
        |(now, then)| {
            let figure =
                format!("A query costs {:.2} times what it would under this advice", now / then.max(1.0));
            verdict(
                "Slow query",
                now > DEARER * then,
                figure,
                "The rowkey order or the cuboids do not suit the queries.",
            )
        },
    );

    let bytes = |only: bool| {
        stats.cuboids.iter().filter(|own| own.hardly_shrinks || !only).map(|own| own.bytes).sum::<u64>()
            as f64
    };
    let (shrinkless, mut figure) = (
        bytes(true) / bytes(false).max(1.0),
        format!("The expansion rate is {:.0}%", stats.expansion_percent),
    );
    figure += &format!(
        ", and {:.0}% of the bytes are in cuboids that hardly shrink their parent",
        100.0 * shrinkless
    );
    let texts = stats.dimensions.iter().filter(|own| matches!(own.encoding, Encoding::FixedLength(_)));
    figure.extend(texts.map(|own| format!("; {} has no dictionary", own.name)));
    let uneven =
        schema.shard_by.filter(|&at| schema.cardinalities[at] < VALUES_PER_SHARD * u64::from(schema.shards));
    figure.extend(
        uneven.map(|at| format!("; {} has too few values for even shards", schema.dimensions[at].name)),
    );
    let large = stats.expansion_percent > EXPANSION_PERCENT || shrinkless > SHRINKLESS_SHARE;
    let storage = verdict("Large storage", large, figure, "Store only the cuboids that save reading.");

    let hits = now.hit_percent.map_or("Low hit rate: unknown without queries.".to_owned(), |percent| {
        let figure = format!("It answers {percent:.0}% of the queries");
        verdict(
            "Low hit rate",
            percent < LEAST_HIT_PERCENT,
            figure,
            "The reasons below say what the others wanted.",
        )
    });

    let base = stats.cuboids[schema.base()].cells / stats.segments.max(1) as u64;
    let (needed, room) =
        (base.saturating_mul(schema.cell_bytes() as u64), Budget::new(None).whole_base() as u64);
    let mut figure = format!(
        "A segment's base cuboid takes {} in memory, and a build here spills past {}",
        DecimalBytes(needed),
        DecimalBytes(room)
    );
    let wide = definition.suggestions();
    figure.extend(wide.iter().map(|suggestion| format!("; {suggestion}")));
    let memory = verdict(
        "Out of memory",
        needed > room || !wide.is_empty(),
        figure,
        "Use smaller groups, fewer dimensions or shorter segments.",
    );
    vec![build, query, storage, hits, memory]
}
