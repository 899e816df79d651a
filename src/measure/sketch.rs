//! The states that grow with their rows: sets of ids, HyperLogLog, histograms and leading items.
//!
//! Lists take new entries at their end, and are put in order only when they are full or are read,
//! so that adding one row never costs as much as the whole state.

use std::borrow::Cow;

use datasketches::hll::{HllType, HllUnion};
use roaring::RoaringBitmap;

use super::leaders::{self, Leader};
use super::{StateKind, histogram};
use crate::speed::add_up;

/// Past this many, ids become a bitmap and hashes become registers.
const MOST_LISTED: usize = 128;
const SHORTEST_LIST: usize = 8;

#[derive(Clone, Debug, Default)]
pub enum Sketch {
    #[default]
    Empty,
    /// An id, a hash or a bucket.
    One(u64),
    /// Ids or hashes.
    Listed(Vec<u64>),
    Bitmap(Box<RoaringBitmap>),
    Registers(Box<HllUnion>),
    /// Buckets with their counts.
    Histogram(Vec<(i64, u64)>),
    Leaders(Vec<Leader>),
}

/// Appends `more`, first tidying a full list and leaving it at least half empty.
fn append<T: Clone>(list: &mut Vec<T>, more: &[T], tidy: impl Fn(&mut Vec<T>)) {
    if list.len() + more.len() > list.capacity() {
        if list.len() >= SHORTEST_LIST {
            tidy(list);
        }
        list.reserve_exact(list.len() + more.len());
    }
    list.extend_from_slice(more);
}

fn tidy_items(items: &mut Vec<u64>) {
    items.sort_unstable();
    items.dedup();
}

impl Sketch {
    pub fn merge(&mut self, kind: StateKind, other: &Self) {
        match (&mut *self, other) {
            (_, Self::Empty) => {}
            (Self::Empty, _) => self.clone_from(other),
            (&mut Self::One(own), _) => {
                *self = match kind {
                    StateKind::Histogram => Self::Histogram(vec![(own as i64, 1)]),
                    _ if matches!(*other, Self::One(same) if same == own) => return,
                    _ => Self::Listed(vec![own]),
                };
                self.merge(kind, other);
            }
            (Self::Histogram(own), &Self::One(bucket)) => append(own, &[(bucket as i64, 1)], add_up),
            (Self::Histogram(own), Self::Histogram(more)) => append(own, more, add_up),
            (Self::Leaders(own), Self::Leaders(more)) => append(own, more, |all| leaders::tidy(all, kind)),
            (_, Self::One(item)) => self.add(kind, std::slice::from_ref(item)),
            (_, Self::Listed(items)) => self.add(kind, items),
            (Self::Bitmap(own), Self::Bitmap(more)) => **own |= &**more,
            (Self::Registers(own), Self::Registers(more)) => own.update(&more.to_sketch(HllType::Hll8)),
            _ => {
                let listed = std::mem::replace(self, other.clone());
                self.merge(kind, &listed);
            }
        }
    }

    fn add(&mut self, kind: StateKind, items: &[u64]) {
        match self {
            Self::Bitmap(bitmap) => bitmap.extend(items.iter().map(|&id| id as u32)),
            Self::Registers(registers) => items.iter().for_each(|&hash| registers.update_value(hash)),
            Self::Listed(own) => {
                append(own, items, tidy_items);
                if own.len() > 8 * MOST_LISTED {
                    self.settle(kind);
                }
            }
            _ => unreachable!("only sets have items"),
        }
    }

    /// Takes the one form that these rows have, in whatever order they came.
    pub fn settle(&mut self, kind: StateKind) {
        match self {
            Self::Listed(items) => {
                tidy_items(items);
                if items.len() > MOST_LISTED {
                    let items = std::mem::take(items);
                    *self = match kind {
                        StateKind::Registers(precision) => {
                            Self::Registers(Box::new(HllUnion::new(precision).expect("it is in range")))
                        }
                        _ => Self::Bitmap(Box::default()),
                    };
                    self.add(kind, &items);
                }
            }
            Self::Histogram(buckets) => add_up(buckets),
            Self::Leaders(all) => leaders::tidy(all, kind),
            _ => {}
        }
    }

    pub fn settled(&self, kind: StateKind) -> Cow<'_, Self> {
        let mut settled = Cow::Borrowed(self);
        let tidy = match self {
            Self::Listed(items) => items.len() <= MOST_LISTED && items.is_sorted_by(|a, b| a < b),
            Self::Histogram(buckets) => buckets.is_sorted_by(|a, b| a.0 < b.0),
            Self::Leaders(all) => all.len() == 1,
            _ => true,
        };
        if !tidy {
            settled.to_mut().settle(kind);
        }
        settled
    }

    /// How many distinct items a set has had. For registers it is an estimate.
    pub fn count(&self, kind: StateKind) -> u64 {
        match &*self.settled(kind) {
            Self::One(_) => 1,
            Self::Listed(items) => items.len() as u64,
            Self::Bitmap(bitmap) => bitmap.len(),
            Self::Registers(registers) => registers.composite_estimate().round() as u64,
            _ => 0,
        }
    }

    /// The ids in a set of them, perhaps more than once.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        let (listed, bitmap) = match self {
            Self::One(id) => (std::slice::from_ref(id), None),
            Self::Listed(ids) => (&ids[..], None),
            Self::Bitmap(bitmap) => (&[][..], Some(bitmap.iter())),
            _ => (&[][..], None),
        };
        listed.iter().map(|&id| id as u32).chain(bitmap.into_iter().flatten())
    }

    /// Gives each id in a set of them a new one. No two may get the same.
    pub fn rename(&mut self, new: impl Fn(u32) -> u32) {
        match self {
            Self::Empty => {}
            Self::One(id) => *id = new(*id as u32).into(),
            _ => *self = Self::Listed(self.ids().map(|id| new(id).into()).collect()),
        }
        self.settle(StateKind::Ids);
    }

    /// How many ids all of `sets` have.
    pub fn count_common<'a>(sets: impl Iterator<Item = &'a Self>) -> u64 {
        let bitmap = |set: &Self| {
            let mut all = Self::Bitmap(Box::default());
            all.merge(StateKind::Ids, set);
            if let Self::Bitmap(bitmap) = all { *bitmap } else { unreachable!("it began as one") }
        };
        sets.map(bitmap).reduce(|common, next| common & next).map_or(0, |common| common.len())
    }

    pub fn percentile(&self, fraction: f64) -> Option<i128> {
        match &*self.settled(StateKind::Histogram) {
            &Self::One(bucket) => Some((bucket as i64).into()),
            Self::Histogram(buckets) => histogram::percentile(buckets, fraction),
            _ => None,
        }
    }

    /// The state of one row, taken so many times.
    pub fn repeat(&mut self, kind: StateKind, times: u64) {
        if let (&mut Self::One(bucket), StateKind::Histogram) = (&mut *self, kind) {
            *self = Self::Histogram(vec![(bucket as i64, times)]);
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Empty | Self::One(_) => 0,
            Self::Listed(items) => items.capacity() * size_of::<u64>(),
            Self::Bitmap(bitmap) => bitmap.serialized_size() * 2,
            Self::Registers(registers) => registers.estimated_size(),
            Self::Histogram(buckets) => buckets.capacity() * size_of::<(i64, u64)>(),
            Self::Leaders(all) => {
                let texts = all.iter().filter_map(|leader| leader.item.as_ref()?.get().text());
                all.capacity() * size_of::<Leader>() + texts.map(str::len).sum::<usize>()
            }
        }
    }
}
