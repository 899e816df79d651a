//! Counts the cells of many cuboids in one pass over the dimensions, with HyperLogLog.
//!
//! A key's hash is the sum of its columns' hashes, so a child's is its parent's less one column. Each
//! cuboid passes on to its children only the rows whose key it has not just seen, so the work follows
//! the cells and not rows times cuboids. The registers are plain bytes, since a library's would hash again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use rayon::prelude::*;

use super::Stage;
use super::base::Base;
use super::joined::Joined;
use super::pile::Chunk;
use super::star::{FACT, columns_in};
use crate::cells::Partial;
use crate::error::{Place, Result};
use crate::model::{CuboidId, Datum, TimeRange, for_each_datum};
use crate::source::{Batch, Reading, SourceTable};

/// Stands for a row's segment, as one more dimension.
pub const SEGMENT: CuboidId = CuboidId(1 << CuboidId::MAX_DIMENSIONS);
const PRECISION: u32 = 14;
/// With more cuboids than these bytes of registers allow, the precision is lower.
const REGISTER_BYTES: usize = 64 << 20;
/// The hashes that a thread gathers before it walks the lattice.
const CHUNK_WORDS: usize = 4 << 20;
const CELLS_AT_ONCE: usize = 8192;
const SEEN_SLOTS: usize = 1 << 17;
/// The segment's hash for a row that retention drops.
const DROPPED: u64 = 0;

pub struct Census {
    pub rows: u64,
    pub precision: u8,
    pub cells: HashMap<CuboidId, f64>,
    /// The rows that each part of the files has.
    pub parts: BTreeMap<(usize, usize), u64>,
}

/// The start of the segment that a period is in, unless it is dropped.
pub type Segments<'a> = &'a (dyn Fn(TimeRange) -> Option<i64> + Sync);

struct Plan<'a> {
    base: Base<'a>,
    segments: Segments<'a>,
    /// In order of id. The last covers all.
    cuboids: Vec<CuboidId>,
    /// For each, the positions of the nearest that cover it.
    parents: Vec<Vec<usize>>,
    precision: u32,
    /// Each column's bit and dimension, and the hash of each code if a lookup table has coded it.
    columns: Vec<(usize, usize, Option<Vec<u64>>)>,
}

#[inline]
fn mixed(word: u64) -> u64 {
    let product = u128::from(word ^ 0x243f_6a88_85a3_08d3) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Of the rows of the files. `wanted` has [`SEGMENT`] only if the cube has segments.
pub fn census(
    base: Base<'_>,
    facts: &SourceTable,
    wanted: BTreeSet<CuboidId>,
    segments: Segments<'_>,
) -> Result<Census> {
    let (star, done, plan) = (base.star, AtomicU64::new(0), Plan::new(base, wanted, segments));
    let columns = columns_in(star.deciding().chain(star.dimensions.iter().map(|(_, bound)| bound)), FACT);
    let threads = facts.read(
        Reading { columns: &columns, filter: star.fact_filter.as_ref() },
        || Thread::new(&plan),
        |thread, batch| {
            let read = batch.rows_read as u64;
            base.options.report(Stage::Rows, done.fetch_add(read, Ordering::Relaxed) + read, facts.rows);
            thread.add(batch)
        },
    )?;
    Ok(plan.total(threads))
}

/// Of rows that are aggregated already, which gives the same cells sooner. Each period counts as a segment.
pub fn census_of_chunks(base: Base<'_>, chunks: &[&Chunk], wanted: BTreeSet<CuboidId>) -> Result<Census> {
    let plan = Plan::new(base, wanted, &|period| Some(period.start));
    let count = |chunks: &[&Chunk]| {
        let mut thread = Thread::new(&plan);
        for chunk in chunks {
            thread.add_cells(&*chunk.peek()?);
        }
        Ok(thread)
    };
    let each = chunks.len().div_ceil(rayon::current_num_threads()).max(1);
    Ok(plan.total(chunks.par_chunks(each).map(count).collect::<Result<_>>()?))
}

/// Ertl's estimator, which needs no table of corrections.
fn estimate(registers: impl ExactSizeIterator<Item = u8>) -> f64 {
    let (all, mut counts) = (registers.len() as f64, [0.0; 65]);
    registers.for_each(|rank| counts[usize::from(rank)] += 1.0);
    let empty: f64 = counts[0] / all;
    let terms = (1..40).map(|step| empty.powf(2_f64.powi(step)) * 2_f64.powi(step - 1));
    let filled = counts[1..].iter().rev().fold(0.0, |sum, count| (sum + count) / 2.0);
    all * all / (2.0 * std::f64::consts::LN_2 * (filled + all * (empty + terms.sum::<f64>())))
}

impl<'a> Plan<'a> {
    fn new(base: Base<'a>, mut wanted: BTreeSet<CuboidId>, segments: Segments<'a>) -> Self {
        let all = wanted.iter().fold(CuboidId(0), |all, &own| all | own);
        wanted.insert(all);
        let cuboids = Vec::from_iter(wanted);
        let nearest = |(at, &own): (usize, &CuboidId)| {
            let wider =
                all.dimensions().filter(|&more| !own.has(more)).map(|more| own | CuboidId::of([more]));
            let mut found = Vec::from_iter(wider.filter_map(|wider| cuboids.binary_search(&wider).ok()));
            if found.is_empty() {
                found.extend((at + 1..cuboids.len()).filter(|&other| cuboids[other].covers(own)));
                found.sort_by_key(|&other| cuboids[other].0.count_ones());
                found.truncate(16);
            }
            found
        };
        let parents = cuboids.par_iter().enumerate().map(nearest).collect();
        let precision = PRECISION.min((REGISTER_BYTES / cuboids.len()).ilog2());
        let mut plan = Self { base, segments, cuboids, parents, precision, columns: Vec::new() };
        for bit in all.dimensions() {
            let time = base.star.segmenting.filter(|_| SEGMENT.has(bit));
            let dimension = time.map_or(bit, |time| time.dimension);
            let hashes = base.lookups.codes[dimension].as_ref().map(|coded| {
                let values = [None].into_iter().chain(coded.known.1.iter().map(Some));
                values.map(|value| plan.hash(bit, value)).collect()
            });
            plan.columns.push((bit, dimension, hashes));
        }
        plan
    }

    fn total(&self, mut threads: Vec<Thread<'_>>) -> Census {
        threads.par_iter_mut().for_each(Thread::walk);
        let (rows, mut parts) = (threads.iter().map(|thread| thread.rows).sum(), BTreeMap::new());
        threads.iter().for_each(|thread| parts.extend(&thread.parts));
        let count = |(at, &cuboid): (usize, &CuboidId)| {
            let registers = (at << self.precision..(at + 1) << self.precision)
                .map(|register| threads.iter().fold(0, |most, thread| thread.registers[register].max(most)));
            (cuboid, estimate(registers).round().min(rows as f64))
        };
        let cells = self.cuboids.par_iter().enumerate().map(count).collect();
        Census { rows, precision: self.precision as u8, cells, parts }
    }

    #[inline]
    fn hash(&self, bit: usize, value: Option<Datum<'_>>) -> u64 {
        let salted = |hash: u64| mixed(hash ^ mixed(bit as u64));
        let Some(time) = self.base.star.segmenting.filter(|_| SEGMENT.has(bit)) else {
            return salted(value.map_or(0, Datum::stable_hash));
        };
        let (kind, ticks) =
            (&self.base.star.dimensions[time.dimension].0.kind, value.and_then(Datum::number));
        let period = ticks.and_then(|ticks| time.every.period(time.second(kind, ticks)));
        let start = period.map_or(Some(TimeRange::UNDATED.start), self.segments);
        start.map_or(DROPPED, |start| salted(mixed(start as u64)))
    }
}

struct Thread<'a> {
    plan: &'a Plan<'a>,
    /// The chunk's hashes, by bit.
    hashes: Vec<Vec<u64>>,
    gathered: usize,
    registers: Vec<u8>,
    /// Part of the hash of a key that some cuboid has counted, and passed on, already.
    seen: Vec<u32>,
    rows: u64,
    parts: BTreeMap<(usize, usize), u64>,
}

impl<'a> Thread<'a> {
    fn new(plan: &'a Plan<'a>) -> Self {
        let (hashes, registers) = (vec![Vec::new(); 64], vec![0; plan.cuboids.len() << plan.precision]);
        Self {
            plan,
            hashes,
            gathered: 0,
            registers,
            seen: vec![0; SEEN_SLOTS],
            rows: 0,
            parts: BTreeMap::new(),
        }
    }

    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        let (plan, Base { star, lookups, .. }) = (self.plan, self.plan.base);
        let rows = Joined::new(star, lookups, batch)?;
        for (bit, dimension, known) in &plan.columns {
            let hashes = &mut self.hashes[*bit];
            if let Some((known, coded)) = known.as_ref().zip(lookups.codes[*dimension].as_ref()) {
                let matches = rows.matches[coded.table - 1].iter();
                hashes.extend(matches.map(|&row| known[coded.known.0[row as usize] as usize]));
                continue;
            }
            let (stored, bound) = &star.dimensions[*dimension];
            let values = rows.values(bound, None).within(|| format!("dimension `{}`", stored.name))?;
            hashes.resize(self.gathered + rows.len(), plan.hash(*bit, None));
            let (own, mut last) = (&mut hashes[self.gathered..], (None, 0));
            for_each_datum(&values, |row, datum| {
                if datum.number().is_none_or(|number| Some(number) != last.0) {
                    last = (datum.number(), plan.hash(*bit, Some(datum)));
                }
                own[row] = last.1;
            })?;
        }
        *self.parts.entry(batch.part()).or_default() += rows.len() as u64;
        self.took(rows.len());
        Ok(())
    }

    fn add_cells(&mut self, Partial { dictionaries, cells }: &Partial) {
        let plan = self.plan;
        for start in (0..cells.len).step_by(CELLS_AT_ONCE) {
            let rows = start..cells.len.min(start + CELLS_AT_ONCE);
            for &(bit, dimension, ref known) in &plan.columns {
                let hash = |code: usize| match known {
                    Some(known) => known[code],
                    None => plan.hash(bit, code.checked_sub(1).map(|at| dictionaries[dimension].get(at))),
                };
                self.hashes[bit]
                    .extend(cells.keys[dimension][rows.clone()].iter().map(|&code| hash(code as usize)));
            }
            self.took(rows.len());
        }
    }

    fn took(&mut self, rows: usize) {
        self.gathered += rows;
        if self.gathered * self.plan.columns.len().max(4) >= CHUNK_WORDS {
            self.walk();
        }
    }

    /// Counts the chunk's keys in every cuboid, each from the parent that adds the fewest values.
    fn walk(&mut self) {
        let plan = self.plan;
        let variety = Vec::from_iter(self.hashes.iter().map(|hashes| {
            let some = BTreeSet::from_iter(hashes.iter().step_by(hashes.len() / 1000 + 1));
            (some.len() as f64).ln_1p()
        }));
        let mut children = vec![Vec::new(); plan.cuboids.len()];
        for (at, parents) in plan.parents.iter().enumerate() {
            let added = |&parent: &usize| {
                let more = CuboidId(plan.cuboids[parent].0 & !plan.cuboids[at].0);
                (more.dimensions().map(|bit| variety[bit]).sum::<f64>().to_bits(), parent)
            };
            parents.iter().map(added).min().into_iter().for_each(|(_, parent)| children[parent].push(at));
        }
        let segments = &self.hashes[CuboidId::MAX_DIMENSIONS];
        let kept = |&row: &u32| segments.get(row as usize) != Some(&DROPPED);
        let rows = Vec::from_iter((0..std::mem::take(&mut self.gathered) as u32).filter(kept));
        let mut keys = vec![0_u64; rows.len()];
        for column in plan.columns.iter().map(|&(bit, ..)| &self.hashes[bit]) {
            keys.iter_mut().zip(&rows).for_each(|(key, &row)| *key = key.wrapping_add(column[row as usize]));
        }
        self.rows += rows.len() as u64;
        self.visit(&children, plan.cuboids.len() - 1, &rows, keys);
        self.hashes.iter_mut().for_each(Vec::clear);
    }

    fn visit(&mut self, children: &[Vec<usize>], at: usize, rows: &[u32], mut keys: Vec<u64>) {
        let (Plan { cuboids, precision, .. }, mut fresh) = (self.plan, Vec::new());
        if !children[at].is_empty() {
            let (seen, mut kept) = (&mut self.seen[..SEEN_SLOTS], 0);
            fresh.resize(rows.len(), 0);
            for (next, &row) in rows.iter().enumerate() {
                let key = keys[next];
                let (slot, mark) = (key as usize % SEEN_SLOTS, (key >> 32) as u32 | 1);
                (keys[kept], fresh[kept]) = (key, row);
                kept += usize::from(std::mem::replace(&mut seen[slot], mark) != mark);
            }
            keys.truncate(kept);
        }
        let registers = &mut self.registers[at << precision..][..1 << precision];
        for hash in keys.iter().map(|&key| mixed(key)) {
            let register = &mut registers[(hash >> (64 - precision)) as usize];
            *register = ((hash | 1 << 63).trailing_zeros() as u8 + 1).max(*register);
        }
        for &child in &children[at] {
            let mut own = keys.clone();
            for column in
                CuboidId(cuboids[at].0 & !cuboids[child].0).dimensions().map(|bit| &self.hashes[bit])
            {
                own.iter_mut()
                    .zip(&fresh)
                    .for_each(|(key, &row)| *key = key.wrapping_sub(column[row as usize]));
            }
            self.visit(children, child, &fresh[..keys.len()], own);
        }
    }
}
