//! Aggregates fact files to the base cuboid's cells, by period, and notes where each file's rows went.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::ArrayRef;
use rayon::prelude::*;

use super::budget::Budget;
use super::ids::IdMap;
use super::joined::Joined;
use super::lookups::{Lookups, PerRow};
use super::pile::{Chunk, LEFT_OUT, Period, Pile};
use super::spill::Spill;
use super::star::{FACT, Star};
use super::{BuildOptions, Stage};
use crate::cells::{Aggregator, Partial};
use crate::codec::ValueSet;
use crate::error::{Error, Place, Result};
use crate::lookup::loaded;
use crate::measure::{Lane, StateKind};
use crate::model::{TimeRange, Values, for_each_datum};
use crate::source::{Batch, Reading, SourceTable};
use crate::speed::gather;
use crate::store::{Draft, Tally};

/// The slot of the rows that are left out, and of a code whose period is not yet known.
const NO_SLOT: u32 = 0;
/// More periods than this in one build are taken for a mistake.
const MOST_PERIODS: usize = 50_000;

/// What aggregating takes.
#[derive(Clone, Copy)]
pub struct Base<'a> {
    pub star: &'a Star,
    pub lookups: &'a Lookups,
    /// One for each state.
    pub ids: &'a [IdMap<'a>],
    pub options: &'a BuildOptions,
    pub budget: Budget,
    /// Where to spill. Without one, the rows are only counted.
    pub draft: Option<&'a Draft>,
    pub counts_values: bool,
    /// The parts of the files to read, if not all.
    pub parts: Option<&'a [(usize, usize)]>,
}

impl Base<'_> {
    /// Gives the tally of each of the table's `files` files.
    pub fn aggregate(self, facts: &SourceTable, files: usize) -> Result<(Pile, Vec<Tally>)> {
        let (columns, done, spill) = (self.star.columns_of(FACT), AtomicU64::new(0), OnceLock::new());
        let threads = facts.read_only(
            self.parts,
            Reading { columns: &columns, filter: self.star.fact_filter.as_ref() },
            || Thread::new(self, &spill),
            |thread, batch| {
                thread.add(batch)?;
                let read = batch.rows_read as u64;
                self.options.report(Stage::Rows, done.fetch_add(read, Ordering::Relaxed) + read, facts.rows);
                Ok(())
            },
        )?;
        facts.check_unchanged()?;
        let (mut pile, mut tallies) = (Pile::default(), vec![Tally::default(); files]);
        for (own, counts) in threads.into_par_iter().map(Thread::finish).collect::<Result<Vec<_>>>()? {
            pile.absorb(own);
            counts.into_iter().for_each(|(file, counted)| tallies[file].absorb(counted));
        }
        Ok((pile, tallies))
    }
}

/// What one thread has aggregated.
struct Thread<'a> {
    base: Base<'a>,
    spill: &'a OnceLock<Arc<Spill>>,
    /// Used by the dimensions that are coded row by row.
    dictionaries: Vec<ValueSet>,
    cells: Aggregator,
    /// The rows since the cells were last weighed.
    unweighed: usize,
    /// Each slot's period, with its start.
    periods: Vec<(i64, Period)>,
    slots_by_start: HashMap<i64, u32>,
    /// The slot of each code of the segment column.
    slots: Vec<u32>,
    pile: Pile,
    tallies: BTreeMap<usize, Tally>,
}

impl<'a> Thread<'a> {
    fn new(base: Base<'a>, spill: &'a OnceLock<Arc<Spill>>) -> Self {
        let (periods, slots_by_start, slots, pile, tallies) = Default::default();
        let (dictionaries, cells) =
            (vec![ValueSet::default(); base.star.dimensions.len()], Self::no_cells(base.star));
        let mut thread = Self {
            base,
            spill,
            dictionaries,
            cells,
            unweighed: 0,
            periods,
            slots_by_start,
            slots,
            pile,
            tallies,
        };
        thread.slot(LEFT_OUT);
        thread
    }

    fn no_cells(star: &Star) -> Aggregator {
        Aggregator::hashed(star.dimensions.len(), star.states.iter().map(|(state, _)| state.kind))
    }

    fn slot(&mut self, start: i64) -> u32 {
        *self.slots_by_start.entry(start).or_insert_with(|| {
            self.periods.push((start, Period::new(self.base.star.joins.len())));
            self.periods.len() as u32 - 1
        })
    }

    fn add(&mut self, batch: &Batch<'_>) -> Result<()> {
        let Base { star, lookups, ids, .. } = self.base;
        let rows = Joined::new(star, lookups, batch)?;
        let codes: Vec<Vec<u32>> =
            (0..star.dimensions.len()).map(|at| self.codes(&rows, at)).collect::<Result<_>>()?;
        let slots = self.slots_of(&rows, &codes)?;
        self.note(batch, &rows, slots);
        let arguments = star.arguments.iter().zip(&lookups.arguments);
        let arguments = arguments.map(|((name, bound), known)| {
            rows.values(bound, known.as_ref()).within(|| format!("measure `{name}`"))
        });
        let arguments: Vec<ArrayRef> = arguments.collect::<Result<_>>()?;
        if self.base.draft.is_none() {
            return Ok(());
        }
        let (targets, lanes) =
            self.cells.place(&codes.iter().map(Vec::as_slice).collect::<Vec<_>>(), rows.len())?;
        for ((lane, (state, own)), ids) in lanes.iter_mut().zip(&star.states).zip(ids) {
            let states = match (state.kind, &own[..]) {
                (_, []) => Ok(Lane::ones(rows.len())),
                (StateKind::Ids, &[at]) => {
                    ids.ids(&arguments[at]).and_then(|ids| Lane::of_rows(state.kind, &[ids]))
                }
                _ => Lane::of_rows(state.kind, &Vec::from_iter(own.iter().map(|&at| arguments[at].clone()))),
            };
            let place = || state.arguments.last().map_or("count(*)", |(sql, _)| sql);
            states.and_then(|states| lane.absorb(&states, targets)).within(place)?;
        }
        self.unweighed += rows.len();
        if self.unweighed >= self.cells.len() / 16 {
            self.unweighed = 0;
            let weight = self.cells.heap_bytes()
                + 2 * self.dictionaries.iter().map(ValueSet::heap_bytes).sum::<usize>();
            if weight > self.base.budget.less(ids.iter().map(IdMap::heap_bytes).sum()).per_thread() {
                self.flush(true)?;
            }
        }
        Ok(())
    }

    fn codes(&mut self, rows: &Joined<'_>, at: usize) -> Result<Vec<u32>> {
        if let Some(PerRow { table, known: (codes, _) }) = &self.base.lookups.codes[at] {
            return Ok(gather(codes, &rows.matches[table - 1]));
        }
        let ((dimension, bound), dictionary) = (&self.base.star.dimensions[at], &mut self.dictionaries[at]);
        let values = rows.values(bound, None).within(|| format!("dimension `{}`", dimension.name))?;
        let (mut codes, known) = (vec![0; rows.len()], dictionary.values().len());
        for_each_datum(&values, |row, datum| codes[row] = dictionary.insert(datum))?;
        // The encoder would refuse these too, but could not say where they came from.
        if let Some(coder) = dimension.coder() {
            for new in known..dictionary.values().len() {
                let row = || codes.iter().position(|&code| code as usize == new + 1).unwrap_or(0);
                dimension.code(coder, dictionary.values().get(new)).within(|| rows.place(row()))?;
            }
        }
        Ok(codes)
    }

    fn dictionary(&self, at: usize) -> &Values {
        self.base.lookups.codes[at].as_ref().map_or(self.dictionaries[at].values(), |shared| &shared.known.1)
    }

    /// The slot of each row that is kept.
    fn slots_of(&mut self, rows: &Joined<'_>, codes: &[Vec<u32>]) -> Result<Vec<u32>> {
        let Some(segmenting) = self.base.star.segmenting else {
            return Ok(vec![self.slot(TimeRange::UNDATED.start); rows.len()]);
        };
        let (at, (dimension, _)) = (segmenting.dimension, &self.base.star.dimensions[segmenting.dimension]);
        self.slots.resize(self.dictionary(at).len() + 1, NO_SLOT);
        for (row, code) in codes[at].iter().map(|&code| code as usize).enumerate() {
            if self.slots[code] == NO_SLOT {
                let ticks = code.checked_sub(1).and_then(|value| self.dictionary(at).get(value).number());
                let period = ticks.map_or(Some(TimeRange::UNDATED), |ticks| {
                    segmenting.every.period(segmenting.second(&dimension.kind, ticks))
                });
                let outside = || {
                    Error::data(format!("{}: `{}` is outside the calendar", rows.place(row), dimension.name))
                };
                self.slots[code] = self.slot(period.ok_or_else(outside)?.start);
                if self.periods.len() > MOST_PERIODS + 1 {
                    let every = segmenting.every;
                    return Err(Error::data(format!(
                        "the rows lie in more than {MOST_PERIODS} {every}s; give segments a longer `every`"
                    )));
                }
            }
        }
        Ok(gather(&self.slots, &codes[at]))
    }

    /// Notes which periods a batch's rows are in, and what they sought.
    fn note(&mut self, batch: &Batch<'_>, rows: &Joined<'_>, mut slots: Vec<u32>) {
        if let Some(kept) = &rows.kept {
            let own = std::mem::replace(&mut slots, vec![NO_SLOT; batch.rows]);
            kept.iter().zip(own).for_each(|(&row, slot)| slots[row as usize] = slot);
        }
        let runs = Vec::from_iter(slots.chunk_by(|a, b| a == b).map(|run| (run[0] as usize, run.len())));
        let (mut counts, mut tally) = (vec![0; self.periods.len()], Tally::default());
        runs.iter().for_each(|&(slot, len)| counts[slot] += len as u64);
        (tally.read, tally.left_out) =
            (batch.rows_read as u64, std::mem::take(&mut counts[NO_SLOT as usize]));
        for ((start, period), count) in self.periods.iter_mut().zip(counts).filter(|&(_, count)| count > 0) {
            period.rows += count;
            tally.periods.push((*start, count));
        }
        for (join, (mut matches, misses)) in
            rows.tried().iter().map(Vec::as_slice).zip(&rows.misses).enumerate()
        {
            let most = self.base.lookups.tables[join].rows;
            for &(slot, len) in &runs {
                let sought = &mut self.periods[slot].1.sought[join];
                matches.split_off(..len).into_iter().flatten().for_each(|&row| sought.mark(row, most));
            }
            for &(row, key) in misses {
                let period = &mut self.periods[slots[row as usize] as usize].1;
                period.unmatched[join] += 1;
                period.sought[join].missed.extend(key);
            }
            tally.unmatched.push(std::mem::take(&mut self.periods[NO_SLOT as usize].1.unmatched[join]));
        }
        self.tallies.entry(batch.file()).or_default().absorb(tally);
    }

    /// Hands the cells over to their periods, and starts again with none.
    fn flush(&mut self, to_disk: bool) -> Result<()> {
        let (Base { star, lookups, .. }, slots) = (self.base, std::mem::take(&mut self.slots));
        let cells = std::mem::replace(&mut self.cells, Self::no_cells(star)).finish();
        let shared = Vec::from_iter(lookups.codes.iter().map(|coded| Some(coded.as_ref()?.known.1.clone())));
        let dictionary = |(own, shared): (&mut ValueSet, &Option<_>)| {
            shared.clone().unwrap_or_else(|| Arc::new(std::mem::take(own).into_values()))
        };
        let partial = Partial {
            dictionaries: self.dictionaries.iter_mut().zip(&shared).map(dictionary).collect(),
            cells,
        };
        let Some(draft) = self.base.draft.filter(|_| partial.cells.len > 0) else { return Ok(()) };
        if self.base.counts_values {
            self.pile.count_values(&partial);
        }
        let Partial { dictionaries, cells } = partial;
        let parts = match star.segmenting.filter(|_| self.periods.len() > 2) {
            Some(segmenting) => {
                let mut lists = vec![Vec::new(); self.periods.len() - 1];
                let codes = (0..).zip(cells.keys[segmenting.dimension].iter());
                codes.for_each(|(row, &code)| lists[slots[code as usize] as usize - 1].push(row));
                cells.split(&lists)
            }
            None => vec![cells],
        };
        let kinds = || star.states.iter().map(|(state, _)| state.kind);
        for ((_, period), cells) in self.periods[1..].iter_mut().zip(parts).filter(|(_, cells)| cells.len > 0)
        {
            let partial = Partial { dictionaries: dictionaries.clone(), cells };
            period.chunks.push(match to_disk {
                true => Chunk::Spilled(
                    loaded(self.spill, || Ok(Spill::new(draft.spill_file()?, kinds())))?
                        .write(partial, shared.clone())?,
                ),
                false => Chunk::Held(partial),
            });
        }
        Ok(())
    }

    fn finish(mut self) -> Result<(Pile, BTreeMap<usize, Tally>)> {
        self.flush(self.spill.get().is_some())?;
        let used = self.periods.into_iter().filter(|(start, period)| period.rows > 0 || *start == LEFT_OUT);
        self.pile.periods = used.map(|(start, period)| (start, vec![period])).collect();
        Ok((self.pile, self.tallies))
    }
}
