//! Finds the rows of one page that a filter allows.
//!
//! A column's minimum and maximum often settle it unread. While the columns before it are
//! constant, a column is sorted and is searched; after that it is tested row by row.

use std::ops::Range;
use std::sync::OnceLock;

use roaring::RoaringBitmap;
use smallvec::SmallVec;

use super::Sets;
use super::cuboid::Cuboid;
use super::walk::Walk;
use crate::codec::{CodeSet, Page, Rows};
use crate::speed::partition_point;

/// The widest spread of codes for which a set is kept as one flag per code.
const MOST_FLAGS: u32 = 1 << 16;

type Limbs = SmallVec<[u32; 4]>;

pub struct PageFilter<'a> {
    /// The rowkey's columns, up to the last that has a set.
    columns: SmallVec<[Column<'a>; 4]>,
    /// The columns past these are tested row by row, whatever their bounds.
    sought: usize,
}

struct Column<'a> {
    limbs: Range<usize>,
    codes: Option<&'a CodeSet>,
    members: OnceLock<Members>,
}

/// A set of one-limb codes, in a form that is quick to test.
enum Members {
    Flags { least: u32, flags: Vec<bool> },
    Bitmap(RoaringBitmap),
}

impl Members {
    fn of(codes: &CodeSet) -> Self {
        let ranges = codes.ranges().iter().map(|(low, high)| low.0[0]..=high.0[0]);
        let (least, greatest) = codes.hull().map_or((0, 0), |(low, high)| (low.0[0], high.0[0]));
        if greatest - least < MOST_FLAGS {
            let mut flags = vec![false; (greatest - least) as usize + 1];
            ranges.flatten().for_each(|code| flags[(code - least) as usize] = true);
            return Self::Flags { least, flags };
        }
        Self::Bitmap(ranges.fold(RoaringBitmap::new(), |mut bitmap, range| {
            bitmap.insert_range(range);
            bitmap
        }))
    }
}

/// Buffers that one thread reuses from page to page.
#[derive(Default)]
pub struct Scratch {
    rows: Vec<u32>,
    codes: Vec<u32>,
}

impl<'a> PageFilter<'a> {
    pub fn new(cuboid: Cuboid<'_>, sets: &'a Sets) -> Self {
        let columns = &cuboid.state.columns;
        let used = columns
            .iter()
            .rposition(|(dimension, _)| sets.set(*dimension).is_some())
            .map_or(0, |last| last + 1);
        let column = |(dimension, limbs): &(usize, Range<usize>)| Column {
            limbs: limbs.clone(),
            codes: sets.set(*dimension),
            members: OnceLock::new(),
        };
        Self { columns: columns[..used].iter().map(column).collect(), sought: Walk::sought(cuboid, sets) }
    }

    pub fn rows<'s>(&self, page: &Page, scratch: &'s mut Scratch) -> Rows<'s> {
        let (mut run, mut listed, mut sorted) = (0..page.cells(), false, true);
        for (at, Column { limbs, codes, members }) in self.columns.iter().enumerate() {
            let code =
                |row: usize| -> Limbs { limbs.clone().map(|limb| page.column(limb).limb(row)).collect() };
            if let Some(codes) = codes {
                let bounds =
                    |limb| if at < self.sought { page.column(limb).limb_bounds() } else { (0, u32::MAX) };
                let (least, greatest): (Limbs, Limbs) = limbs.clone().map(bounds).unzip();
                let Some(((low, high), later)) =
                    codes.ranges_from(&least).split_first().filter(|((low, _), _)| *low.0 <= *greatest)
                else {
                    return Rows::Run(0..0);
                };
                let last = later.first().is_none_or(|(next, _)| *next.0 > *greatest);
                if *low.0 <= *least && *greatest <= *high.0 {
                    // Every row is allowed.
                } else if sorted && last {
                    let start = match limbs.len() {
                        1 => first_not_below(page, limbs.start, run.clone(), low.0[0].into()),
                        _ => partition_point(run.clone(), |row| *code(row) < *low.0),
                    };
                    run = start..match limbs.len() {
                        1 => first_not_below(page, limbs.start, start..run.end, u64::from(high.0[0]) + 1),
                        _ => partition_point(start..run.end, |row| *code(row) <= *high.0),
                    };
                } else {
                    let Scratch { rows, codes: buffer } = &mut *scratch;
                    if limbs.len() > 1 {
                        if !listed {
                            *rows = (run.start as u32..run.end as u32).collect();
                        }
                        rows.retain(|&row| codes.contains(&code(row as usize)));
                    } else {
                        let candidates = if listed { Rows::Listed(rows) } else { Rows::Run(run.clone()) };
                        let found = page.column(limbs.start).limbs(&candidates, buffer);
                        let from = (!listed).then_some(run.start as u32);
                        let (low, span) = (low.0[0], high.0[0] - low.0[0]);
                        match (!last).then(|| members.get_or_init(|| Members::of(codes))) {
                            None => keep(rows, from, found, |code| code.wrapping_sub(low) <= span),
                            Some(Members::Flags { least, flags }) => {
                                keep(rows, from, found, |code| {
                                    flags.get(code.wrapping_sub(*least) as usize) == Some(&true)
                                });
                            }
                            Some(Members::Bitmap(bitmap)) => {
                                keep(rows, from, found, |code| bitmap.contains(code))
                            }
                        }
                    }
                    (listed, sorted) = (true, false);
                }
            }
            if run.is_empty() || listed && scratch.rows.is_empty() {
                return Rows::Run(0..0);
            }
            sorted = sorted
                && limbs
                    .clone()
                    .all(|limb| page.column(limb).limb(run.start) == page.column(limb).limb(run.end - 1));
        }
        if listed { Rows::Listed(&scratch.rows) } else { Rows::Run(run) }
    }
}

fn first_not_below(page: &Page, limb: usize, rows: Range<usize>, code: u64) -> usize {
    let column = page.column(limb);
    partition_point(rows, |row| u64::from(column.limb(row)) < code)
}

/// Keeps the rows whose codes pass `test`: of the run that starts at `from`, or else of `rows`.
#[inline]
fn keep(rows: &mut Vec<u32>, from: Option<u32>, codes: &[u32], test: impl Fn(u32) -> bool) {
    if let Some(from) = from {
        rows.clear();
        rows.extend(from..from + codes.len() as u32);
    }
    let (candidates, mut kept) = (&mut rows[..codes.len()], 0);
    for (at, &code) in codes.iter().enumerate() {
        candidates[kept] = candidates[at];
        kept += usize::from(test(code));
    }
    rows.truncate(kept);
}
