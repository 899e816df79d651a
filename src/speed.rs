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

#[inline]
pub fn gather(values: &[u32], rows: &[u32]) -> Vec<u32> {
    rows.iter().map(|&row| values[row as usize]).collect()
}

/// Sorts counts by their keys, and adds up those of one key.
pub fn add_up(counts: &mut Vec<(i64, u64)>) {
    counts.sort_by_key(|&(key, _)| key);
    counts.dedup_by(|(key, count), (kept, total)| {
        *total += if key == kept { *count } else { 0 };
        key == kept
    });
}

/// The bits that a number takes.
#[inline]
pub fn bits_of(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

/// How many runs of equal values there are, of which there is at least one.
pub fn run_count(values: &[u32]) -> usize {
    let pairs = values.iter().zip(&values[1..]);
    1 + vectorised(
        #[inline(always)]
        || pairs.map(|(a, b)| u32::from(a != b)).sum::<u32>(),
    ) as usize
}

/// Calls `each` with the value and the end of each run, of which there is at least one.
#[inline]
pub fn run_ends(values: &[u32], mut each: impl FnMut(u32, u32)) {
    vectorised(
        #[inline(always)]
        || {
            for ((chunk, next), start) in values.chunks(32).zip(values[1..].chunks(32)).zip((1..).step_by(32))
            {
                let mut ends = chunk
                    .iter()
                    .zip(next)
                    .enumerate()
                    .fold(0_u32, |ends, (at, (a, b))| ends | u32::from(a != b) << at);
                while ends != 0 {
                    each(chunk[ends.trailing_zeros() as usize], start + ends.trailing_zeros());
                    ends &= ends - 1;
                }
            }
        },
    );
    each(values[values.len() - 1], values.len() as u32);
}

/// Hints that this address will soon be read.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch of any address changes nothing that a program can see.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }

    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
