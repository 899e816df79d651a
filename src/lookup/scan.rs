//! A range read: the cells that a filter allows, in every segment, rolled up to the dimensions asked for.

use std::ops::Add;

use rayon::prelude::*;
use smallvec::SmallVec;

use super::answer::{Answer, Codes};
use super::gather::Gather;
use super::{Filter, Part, Reader, Sets};
use crate::cells::{Cells, Partial};
use crate::error::{Error, Result};
use crate::measure::{Lane, Measure};
use crate::model::CuboidId;

/// The least work, in cells, for which segments are read in parallel.
const PARALLEL_FROM: u64 = 1 << 15;

type Dimensions = SmallVec<[usize; 8]>;

/// What to read.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub by: &'a [usize],
    pub measures: &'a [Measure],
}

/// What a read cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReadStats {
    /// The stored cuboid that was read, or of several the one with the least id.
    pub cuboid: CuboidId,
    /// How many segments were searched.
    pub segments: u32,
    /// The most shards that were searched in one of them.
    pub shards: u16,
    /// The pages that were fetched.
    pub pages: u64,
    /// The bytes of their packed columns, and of the sketches that were fetched.
    pub bytes: u64,
    /// The cells in them.
    pub scanned: u64,
    /// Those of the cells whose measures were read.
    pub cells: u64,
}

impl Add for ReadStats {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cuboid: self.cuboid,
            segments: self.segments + other.segments,
            shards: self.shards.max(other.shards),
            pages: self.pages + other.pages,
            bytes: self.bytes + other.bytes,
            scanned: self.scanned + other.scanned,
            cells: self.cells + other.cells,
        }
    }
}

/// One segment's share of a read.
#[derive(Clone, Copy)]
pub(super) struct Read<'a, 's> {
    pub part: Part<'a>,
    pub cuboid: usize,
    pub sets: &'s Sets,
}

impl Reader {
    /// Reads the cheapest cuboid, unless one is `chosen`.
    pub fn scan<'a>(
        &'a self,
        request: Request<'a>,
        filter: &Filter<'_>,
        chosen: Option<CuboidId>,
    ) -> Result<Answer<'a>> {
        let targets = filter.targets(self)?;
        let Some(chosen) = chosen else {
            let targets = self.covered(request.by, targets)?;
            let reads = self.routed(request.by, &targets).1;
            let answer = self.read(&reads, request)?;
            self.usage.range(&reads, request.by, 1, answer.stats().cells);
            return Ok(answer);
        };
        let filtered = targets.iter().flat_map(|(_, sets)| sets.dimensions());
        let needed = self.schema().holding(request.by.iter().copied().chain(filtered));
        if let Some(lacked) = needed.dimensions().find(|&dimension| !chosen.has(dimension)) {
            return Err(Error::invalid(format!(
                "cuboid {chosen} lacks `{}`",
                self.schema().dimensions[lacked].name
            )));
        }
        let cuboid = self.stored(chosen)?;
        self.read(
            &Vec::from_iter(targets.iter().map(|(part, sets)| Read { part: *part, cuboid, sets })),
            request,
        )
    }

    /// Roughly the cells that a read would take.
    pub fn cost(&self, by: &[usize], filter: &Filter<'_>) -> Result<f64> {
        Ok(self.routed(by, &self.covered(by, filter.targets(self)?)?).0)
    }

    pub(super) fn stored(&self, id: CuboidId) -> Result<usize> {
        self.schema()
            .cuboid(id)
            .ok_or_else(|| Error::invalid(format!("cuboid {id} is not stored; `stats` lists those that are")))
    }

    /// Without dimensions the answer has one cell, as in SQL, even if none was read.
    pub(super) fn read<'a>(
        &'a self,
        reads: &[Read<'a, '_>],
        Request { by, measures }: Request<'a>,
    ) -> Result<Answer<'a>> {
        // Counts are most of a roll-up's work, and a sum needs its count only if it comes to zero.
        let rolls_up = reads.len() > 1 || reads.iter().any(|read| read.rolls_up(by));
        let mut answer = self.read_states(reads, by, Measure::states_of(measures, !rolls_up))?;
        if rolls_up && measures.iter().any(|measure| measure.has_zero_sum(answer.lane(measure.state))) {
            answer = self.read_states(reads, by, Measure::states_of(measures, true))?;
        }
        if by.is_empty() && !answer.matched {
            answer.states = Measure::states_of(measures, true);
            answer.cells = self.empty_cells(1, 0, &answer.states);
        }
        Ok(answer)
    }

    fn empty_cells(&self, len: usize, columns: usize, states: &[usize]) -> Cells {
        let lanes = states.iter().map(|&state| Lane::empty(self.states[state].kind, len));
        Cells::new(len, vec![Vec::new(); columns], lanes.collect())
    }

    fn read_states<'a>(
        &'a self,
        reads: &[Read<'a, '_>],
        by: &'a [usize],
        states: Dimensions,
    ) -> Result<Answer<'a>> {
        let (cells, codes, stats) = match reads {
            [] => {
                let (needed, cuboids) = (self.schema().holding(by.iter().copied()), &self.schema().cuboids);
                let cuboid =
                    cuboids.iter().map(|cuboid| cuboid.id).find(|id| id.covers(needed)).unwrap_or(needed);
                let stats = [ReadStats { cuboid, ..ReadStats::default() }].into();
                (
                    self.empty_cells(0, by.len(), &states),
                    Codes::Ranks(vec![Default::default(); by.len()]),
                    stats,
                )
            }
            [only] => {
                only.run(by, &states).map(|(cells, stats)| (cells, Codes::Of(only.part), [stats].into()))?
            }
            _ => {
                let partial = |read: &Read<'_, '_>| {
                    let (cells, stats) = read.run(by, &states)?;
                    Ok((read.part.partial(by, cells)?, stats))
                };
                let cells: u64 = reads.iter().map(|read| read.part.info.cuboids[read.cuboid].cells).sum();
                let heavy =
                    cells >= PARALLEL_FROM || states.iter().any(|&state| self.states[state].kind.is_sketch());
                let (parts, mut stats): (Vec<_>, Vec<ReadStats>) = match heavy {
                    true => reads.par_iter().map(partial).collect::<Result<_>>()?,
                    false => reads.iter().map(partial).collect::<Result<_>>()?,
                };
                stats.sort_by_key(|own| own.cuboid);
                stats.dedup_by(|next, kept| {
                    let same = next.cuboid == kept.cuboid;
                    *kept = if same { *kept + *next } else { *kept };
                    same
                });
                let Partial { dictionaries, cells } = Partial::merge(parts)?;
                (cells.sorted()?, Codes::Ranks(dictionaries), stats.into())
            }
        };
        Ok(Answer { schema: self.schema(), codes, by, states, matched: cells.len > 0, cells, reads: stats })
    }
}

impl Read<'_, '_> {
    /// The stored dimensions to gather by, and the derived ones to add to them. The conditions that
    /// are no sets of stored codes run once for each such group.
    fn groups(&self, by: &[usize]) -> (Dimensions, Dimensions) {
        let (schema, mut stored, mut derived) = (self.part.schema(), Dimensions::new(), Dimensions::new());
        let add = |list: &mut Dimensions, at: usize| list.extend((!list.contains(&at)).then_some(at));
        let filtered = self.sets.sets.iter().map(|&(at, _)| at).filter(|&at| at >= schema.stored().len());
        for at in by.iter().copied().chain(self.sets.residual_dimensions()).chain(filtered) {
            let hosts = &schema.dimensions[at].hosts;
            add(if hosts.is_empty() { &mut stored } else { &mut derived }, at);
            hosts.iter().for_each(|&host| add(&mut stored, host));
        }
        (stored, derived)
    }

    fn rolls_up(&self, by: &[usize]) -> bool {
        Gather::rolls_up(self.part.cuboid(self.cuboid), by, self.sets)
    }

    /// The cells, sorted, in the segment's own codes.
    fn run(&self, by: &[usize], states: &[usize]) -> Result<(Cells, ReadStats)> {
        let (part, (mut groups, derived)) = (self.part, self.groups(by));
        let (mut cells, stats) = Gather::new(part, self.cuboid, &groups, self.sets).run(states)?;
        for at in derived {
            let hosts =
                part.schema().dimensions[at].hosts.iter().map(|&host| part.values(&groups, &cells, host));
            let (hosts, nth) = (hosts.collect::<Result<Vec<_>>>()?, at - part.schema().stored().len());
            let codes = part.reader.derived()?.codes(nth, &hosts, cells.len)?;
            let taken = |set: &crate::codec::CodeSet| {
                Vec::from_iter(
                    (0..).zip(&codes).filter(|(_, code)| set.contains(&[**code])).map(|(row, _)| row),
                )
            };
            let taken = self.sets.set(at).map(taken);
            cells.keys.push(codes.into());
            groups.push(at);
            if let Some(rows) = taken {
                cells = cells.take(&rows);
            }
        }
        for residual in &self.sets.residuals {
            let met =
                residual.rows_where(true, cells.len, |column| part.values(&groups, &cells, column.column))?;
            cells = cells.take(&met.set_indices_u32().collect::<Vec<_>>());
        }
        if groups[..] != *by {
            cells = cells.roll_up(by.iter().flat_map(|&at| part.limbs(&groups, at)))?;
        }
        Ok((cells, stats))
    }
}
