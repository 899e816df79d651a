//! Cells in columns, and their roll-up.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::grouping::Grouping;
use crate::codec::{Page, Rows, StateColumn};
use crate::error::{Error, Result};
use crate::measure::{Lane, Targets};
use crate::speed::gather;

/// Smaller batches are not worth waking another thread for.
const PARALLEL_FROM: usize = 1 << 16;

/// Columns are shared, so a clone is cheap, and a roll-up that moves nothing copies nothing.
/// Operations take the cells, and free each column as soon as they have done with it.
#[derive(Clone, Debug, Default)]
pub struct Cells {
    pub len: usize,
    pub keys: Vec<Arc<Vec<u32>>>,
    pub lanes: Vec<Arc<Lane>>,
}

impl Cells {
    pub fn new(len: usize, keys: Vec<Vec<u32>>, lanes: Vec<Lane>) -> Self {
        Self {
            len,
            keys: keys.into_iter().map(Arc::new).collect(),
            lanes: lanes.into_iter().map(Arc::new).collect(),
        }
    }

    /// All of a page's cells, given a way to read each state that is a sketch.
    pub fn of_page(
        page: &Page,
        states: &[StateColumn],
        buffer: &mut Vec<u32>,
        mut sketches: impl FnMut(usize) -> Result<Lane>,
    ) -> Result<Self> {
        let rows = Rows::Run(0..page.cells());
        let keys = (0..page.last_key().count())
            .map(|limb| page.column(limb).limbs(&rows, buffer).to_vec())
            .collect();
        let lane = |(at, &state): (usize, &StateColumn)| match state.kind.is_sketch() {
            true => sketches(at),
            false => Ok(page.lane(state, &rows, buffer)),
        };
        Ok(Self::new(page.cells(), keys, states.iter().enumerate().map(lane).collect::<Result<_>>()?))
    }

    /// The cells of all `parts`, of which there is at least one, one after another.
    pub fn concat(parts: Vec<Self>) -> Result<Self> {
        let len = parts.iter().map(|part| part.len).sum();
        if u32::try_from(len).is_err() {
            return Err(Error::data(format!("a cuboid has {len} cells, and can hold at most {}", u32::MAX)));
        }
        let mut parts = parts.into_iter();
        let mut all = parts.next().expect("there is at least one part");
        all.reserve(len - all.len);
        for part in parts {
            for (column, more) in all.keys.iter_mut().zip(part.keys) {
                Arc::make_mut(column).extend(more.iter());
            }
            for (lane, more) in all.lanes.iter_mut().zip(part.lanes) {
                Arc::make_mut(lane).append(Arc::unwrap_or_clone(more));
            }
        }
        Ok(Self { len, ..all })
    }

    /// The cells grouped by these key columns and sorted by them.
    pub fn roll_up(mut self, columns: impl IntoIterator<Item = usize>) -> Result<Self> {
        self.keys = columns.into_iter().map(|column| self.keys[column].clone()).collect();
        self.sorted()
    }

    /// The cells sorted by their whole keys, with equal ones merged.
    pub fn sorted(self) -> Result<Self> {
        let slices: Vec<&[u32]> = self.keys.iter().map(|column| &column[..]).collect();
        let Some(Grouping { groups, rows }) = Grouping::of(&slices, self.len) else { return Ok(self) };
        if rows.len() == self.len {
            return Ok(self.take(&rows));
        }
        let lanes = each(self.lanes, self.len, |lane| {
            let mut merged = lane.empty_like(rows.len());
            merged.absorb(lane, Targets::Each(&groups))?;
            merged.settle();
            Ok(merged)
        });
        Ok(Self::new(rows.len(), take_keys(self.keys, &rows), lanes.into_iter().collect::<Result<_>>()?))
    }

    /// The cells at `rows`, none of which comes twice.
    pub fn take(self, rows: &[u32]) -> Self {
        Self::new(
            rows.len(),
            take_keys(self.keys, rows),
            each(self.lanes, rows.len(), |lane| lane.take(rows)),
        )
    }

    pub fn reserve(&mut self, more: usize) {
        if more > 0 {
            self.keys.iter_mut().for_each(|column| Arc::make_mut(column).reserve_exact(more));
            self.lanes.iter_mut().for_each(|lane| Arc::make_mut(lane).reserve(more));
        }
    }

    /// Appends some of another's cells.
    pub fn extend(&mut self, other: &Self, rows: Range<usize>) {
        self.len += rows.len();
        for (column, more) in self.keys.iter_mut().zip(&other.keys) {
            Arc::make_mut(column).extend_from_slice(&more[rows.clone()]);
        }
        self.lanes
            .iter_mut()
            .zip(&other.lanes)
            .for_each(|(lane, more)| Arc::make_mut(lane).extend(more, rows.clone()));
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let keys = self.keys.iter().map(|column| column[rows.clone()].to_vec()).collect();
        Self::new(rows.len(), keys, self.lanes.iter().map(|lane| lane.slice(rows.clone())).collect())
    }

    /// The cells of each of these lists of rows. Each column is freed once it has been shared out.
    pub fn split(self, lists: &[Vec<u32>]) -> Vec<Self> {
        let mut parts =
            Vec::from_iter(lists.iter().map(|rows| Self::new(rows.len(), Vec::new(), Vec::new())));
        for column in self.keys {
            parts
                .iter_mut()
                .zip(lists)
                .for_each(|(part, rows)| part.keys.push(Arc::new(gather(&column, rows))));
        }
        for lane in self.lanes {
            parts.iter_mut().zip(lists).for_each(|(part, rows)| part.lanes.push(Arc::new(lane.take(rows))));
        }
        parts
    }

    /// The key of one cell.
    pub fn key(&self, row: usize) -> impl Iterator<Item = u32> {
        self.keys.iter().map(move |column| column[row])
    }

    pub fn heap_bytes(&self) -> usize {
        self.keys.len() * self.len * size_of::<u32>()
            + self.lanes.iter().map(|lane| lane.heap_bytes()).sum::<usize>()
    }
}

fn take_keys(keys: Vec<Arc<Vec<u32>>>, rows: &[u32]) -> Vec<Vec<u32>> {
    each(keys, rows.len(), |column| gather(column, rows))
}

fn each<C: Send + Sync, T: Send>(
    columns: Vec<Arc<C>>,
    cells: usize,
    work: impl Fn(&C) -> T + Sync,
) -> Vec<T> {
    let work = |column: Arc<C>| work(&column);
    if cells < PARALLEL_FROM {
        columns.into_iter().map(work).collect()
    } else {
        columns.into_par_iter().map(work).collect()
    }
}
