//! Binary search over things that are not slices.

use std::ops::Range;

/// The first position in `range` that fails `leads`, a test that holds for a leading run.
///
/// The loop has no branch on the test's outcome, which for random keys would be a coin toss.
#[inline]
pub fn partition_point(range: Range<usize>, mut leads: impl FnMut(usize) -> bool) -> usize {
    let (mut base, mut size) = (range.start, range.len());
    if size == 0 {
        return base;
    }
    while size > 1 {
        let half = size / 2;
        base = std::hint::select_unpredictable(leads(base + half), base + half, base);
        size -= half;
    }
    base + usize::from(leads(base))
}
