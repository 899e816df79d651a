//! Sizes a cube without building it: a census of all rows gives its cells, and a real build of a few
//! cuboids from a sample gives what a cell takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::assembly::{Content, Site};
use super::base::Base;
use super::budget::Budget;
use super::calendar::Calendar;
use super::census::{Census, SEGMENT, census};
use super::ids::IdMap;
use super::lookups::Lookups;
use super::page_model::{KeyColumn, PageModel};
use super::pile::LEFT_OUT;
use super::schema::schema;
use super::sources::sources;
use super::star::{FACT, Star};
use super::{BuildOptions, Stage, derived};
use crate::error::Result;
use crate::lookup::{Cache, Reader};
use crate::model::{CuboidId, Definition, Design, TimeRange};
use crate::source::SourceTable;
use crate::store::{Catalog, CuboidLayout, CuboidSize, CuboidTotal, Draft, Schema, Sizes};

/// Whole row groups or blocks are sampled, until they have this many rows.
const SAMPLE_ROWS: u64 = 200_000;
const SAMPLE_CUBOIDS: usize = 16;
/// About what an SST file takes besides its keys and values.
const FILE_BYTES: f64 = 1100.0;

pub struct Estimate {
    pub schema: Schema,
    pub sizes: Sizes,
    pub precision: u8,
    /// If the cuboids are only a sample, how many each of them stands for.
    pub weights: Option<Vec<f64>>,
    /// For each stored dimension, those through which it could be derived, if any.
    pub hosts: Vec<Vec<usize>>,
    /// For each stored dimension of numbers or times, its range over its values.
    pub spreads: Vec<f64>,
}

pub fn estimate(definition: &Definition, options: &BuildOptions) -> Result<Estimate> {
    let design = Design::sampled(definition)?;
    options.report(Stage::Tables, 0, 1);
    options.on_threads(|| {
        let star = Star::bind(definition, &design, &sources(definition, options, None)?)?;
        of_star(&star, &Lookups::load(&star)?, definition, &design, options)
    })
}

pub(super) fn of_star(
    star: &Star,
    lookups: &Lookups,
    definition: &Definition,
    design: &Design,
    options: &BuildOptions,
) -> Result<Estimate> {
    let (facts, ids) = (star.sources[FACT].whole()?, IdMap::all(star, None));
    let budget = Budget::new(options.memory).less(lookups.heap_bytes());
    let base =
        Base { star, lookups, ids: &ids, options, budget, draft: None, counts_values: false, parts: None };
    let files = star.sources[FACT].changes()?.files.len();

    // Which segments are dropped or merged depends on the newest rows.
    let rules = definition.segments.as_ref();
    let ageing = rules.filter(|rules| rules.retention.is_some() || rules.merge_into.is_some());
    let pile = ageing.map(|_| base.aggregate(facts, files)).transpose()?.unwrap_or_default().0;
    let calendar = Calendar::new(rules, pile.periods.into_keys());
    let segment_of = |period: TimeRange| {
        (Some(period.start) >= calendar.cutoff()).then(|| calendar.merged(period).unwrap_or(period).start)
    };
    let segment = design.segmenting.map_or(CuboidId(0), |_| SEGMENT);
    let singles = (0..design.stored).map(|at| CuboidId::of([at]));
    let within = design.cuboids.iter().copied().chain(singles.clone()).chain([CuboidId(0)]);
    let census =
        census(base, facts, within.map(|id| id | segment).chain(singles.clone()).collect(), &segment_of)?;

    let schema = schema(star, design, singles.map(|id| census.cells[&id] as u64).collect());
    let distinct = star
        .sources
        .iter()
        .enumerate()
        .filter(|&(at, source)| !star.sources[..at].iter().any(|earlier| Arc::ptr_eq(earlier, source)));
    let sizes = Sizes {
        rows: census.rows,
        segments: census.cells[&segment] as usize,
        source_bytes: distinct.map(|(_, source)| Ok(source.whole()?.bytes())).sum::<Result<_>>()?,
        dimensions: schema.cardinalities.iter().map(|&values| (values, 0)).collect(),
        cuboids: vec![CuboidTotal::default(); schema.cuboids.len()],
        ..Sizes::default()
    };
    let (precision, weights, hosts) = (census.precision, design.weights.clone(), star.hosts.clone());
    let mut estimate =
        Estimate { schema, sizes, precision, weights, hosts, spreads: vec![1.0; design.stored] };
    if census.rows > 0 {
        let sample = sample(base, facts, files, &estimate.schema, &census, segment)?;
        estimate.weigh(&sample, &census, segment)?;
    }
    Ok(estimate)
}

/// Builds the base cuboid, and others of every size, from some of the rows.
fn sample(
    base: Base<'_>,
    facts: &SourceTable,
    files: usize,
    schema: &Schema,
    census: &Census,
    segment: CuboidId,
) -> Result<Reader> {
    let (mut parts, mut rows) = (Vec::from_iter(census.parts.iter().filter(|&(_, &rows)| rows > 0)), 0);
    parts.sort_by_key(|&(&(file, part), _)| xxh3_64([file, part].map(usize::to_le_bytes).as_flattened()));
    let taken = parts.into_iter().take_while(|&(_, more)| {
        rows += more;
        rows - more < SAMPLE_ROWS
    });
    let parts = Vec::from_iter(BTreeSet::from_iter(taken.map(|(&part, _)| part)));

    let size = |at: usize| census.cells[&(schema.cuboids[at].id | segment)].max(1.0).ln();
    let (all, mut chosen) = (0..schema.cuboids.len(), BTreeSet::from([schema.base()]));
    for step in 0..SAMPLE_CUBOIDS {
        // Most of them are large, as most of the bytes are in those.
        let sought = size(schema.base()) * (1.0 - (step as f64 / SAMPLE_CUBOIDS as f64).powi(2));
        let nearest = all
            .clone()
            .filter(|at| !chosen.contains(at))
            .min_by_key(|&at| (size(at) - sought).abs().to_bits());
        chosen.extend(nearest);
    }
    let cuboids = chosen.into_iter().map(|at| schema.cuboids[at].clone()).collect();
    let (schema, draft) = (Schema { cuboids, ..schema.clone() }, Draft::temporary(0)?);

    let Base { star, lookups, ids, budget, options, .. } = base;
    let (mut pile, _) = Base { draft: Some(&draft), parts: Some(&parts), ..base }.aggregate(facts, files)?;
    let range = TimeRange { start: TimeRange::UNDATED.start, end: LEFT_OUT };
    let site =
        Site { draft: &draft, schema: &schema, budget, options, lookups: Some(lookups), is_piece: false };
    let segments =
        site.segments(vec![Content { range, stored: Vec::new(), carry: None, periods: pile.take(range) }])?;
    let id_maps = ids.iter().map(|map| map.save(&draft)).collect::<Result<_>>()?;
    let derived = derived::save(star, lookups, &draft, None)?;
    let catalog = Catalog { segments, id_maps, derived, ..Catalog::of(schema) };
    Ok(Reader::new(draft.view(catalog, None), Arc::new(Cache::new(0))))
}

impl Estimate {
    fn weigh(&mut self, sample: &Reader, census: &Census, segment: CuboidId) -> Result<()> {
        let (schema, info, segments) = (&self.schema, sample.part(0).info, self.sizes.segments as f64);
        let model = PageModel::new(sample.schema(), info);
        let in_segment =
            |id: CuboidId| census.cells.get(&(id | segment)).map(|cells| (cells / segments).max(1.0));
        let (values, rows) = (|at: usize| in_segment(CuboidId::of([at])).unwrap_or(1.0), census.rows as f64);
        let total = |cuboid: &CuboidLayout| {
            let cells = in_segment(cuboid.id).unwrap_or(1.0);
            let columns = cuboid.columns.iter().scan((CuboidId(0), 1.0), |(id, prefixes), &dimension| {
                // A prefix that was not counted is taken to be of independent columns.
                let possible: f64 = *prefixes * values(dimension);
                *id = *id | CuboidId::of([dimension]);
                let counted = in_segment(*id).unwrap_or(possible * -(-cells / possible).exp_m1());
                *prefixes = counted.max(*prefixes).min(cells);
                Some(KeyColumn { dimension, values: values(dimension), prefixes: *prefixes })
            });
            let shards = schema.shards_of(cuboid.id, cells as u64);
            let one = model.size(&Vec::from_iter(columns), rows / segments, cells, shards);
            let [bytes, key_bytes] = [one.bytes, one.key_bytes].map(|bytes| bytes * segments as u64);
            CuboidTotal {
                size: CuboidSize { cells: (cells * segments).round() as u64, bytes, key_bytes, ..one },
                possible: segments * cuboid.id.dimensions().map(values).product::<f64>(),
                even_shard: 0.0,
            }
        };
        self.sizes.cuboids = schema.cuboids.iter().map(total).collect();
        for (at, codes) in info.dimensions.iter().enumerate() {
            let per_value = codes.dictionary_bytes as f64 / codes.values.max(1) as f64;
            self.sizes.dimensions[at].1 = (per_value * values(at) * segments) as u64;
            self.spreads[at] = model.spread(at);
        }

        // RocksDB's framing and compression change the sample's bytes as they would the cube's.
        let (own, more_rows) = (sample.version.sizes(), rows / info.rows as f64);
        let raw = |sizes: &Sizes, weights: &[f64]| {
            let weighed = sizes.cuboids.iter().zip(weights.iter().cycle());
            weighed.map(|(cuboid, weight)| cuboid.size.bytes as f64 * weight).sum::<f64>()
                + sizes.dimensions.iter().map(|&(_, bytes)| bytes as f64).sum::<f64>()
        };
        let probed = sample.part(0).probed()?.iter().flatten().map(Vec::len).sum::<usize>() as f64;
        let files = 2.0 + f64::from(schema.states.iter().any(|state| state.kind.is_sketch()));
        let fixed = (info.bytes.0 - info.bytes.1) as f64 + files * FILE_BYTES;
        let ratio = ((info.bytes.0 as f64 - fixed) / (raw(&own, &[1.0]) + probed)).max(0.0);
        let all = raw(&self.sizes, self.weights.as_deref().unwrap_or(&[1.0]))
            + probed * (segments * more_rows).sqrt();
        // The keys sought and the ids grow with the rows, and more slowly than they do.
        let grows = sample.catalog().id_maps.iter().any(|map| !map.is_empty());
        self.sizes.blob_bytes = (own.blob_bytes as f64 * if grows { more_rows.sqrt() } else { 1.0 }) as u64;
        self.sizes.bytes = ((all * ratio + fixed * segments) as u64).saturating_add(self.sizes.blob_bytes);
        Ok(())
    }
}
