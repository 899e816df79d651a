//! What the inner loops of several modules share.

use std::ops::Range;

/// The first position in `range` that fails `leads`, a test that holds for a leading run.
///
/// The loop has no branch on the test's outcome, which for random keys would be a coin toss.
#[inline(always)]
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

/// Whether one key is below another, given their pairs of limbs from the last to the first. It has
/// no branches either.
#[inline(always)]
pub fn is_below(limbs: impl Iterator<Item = (u32, u32)>) -> bool {
    limbs.fold(false, |below, (ours, theirs)| u64::from(ours) < u64::from(theirs) + u64::from(below))
}

/// Runs `work` compiled for AVX2, where the processor has it. `work` must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") {
        #[target_feature(enable = "avx2,bmi2")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has just been found to have both features.
        return unsafe { with_avx2(work) };
    }
    work()
}
