//! Where each of a sequence of states is to be merged.

#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// Each state's slot.
    Each(&'a [u32]),
    /// For each run of states that share a slot, the slot and where the run ends.
    Runs(&'a [(u32, u32)]),
}

impl Targets<'_> {
    #[inline(always)]
    pub(super) fn merge<T, V>(self, totals: &mut [T], values: &[V], mut merge: impl FnMut(&mut T, &V)) {
        match self {
            Self::Each(slots) => {
                slots.iter().zip(values).for_each(|(&slot, value)| merge(&mut totals[slot as usize], value));
            }
            Self::Runs(runs) => {
                let mut start = 0;
                for &(slot, end) in runs {
                    let total = &mut totals[slot as usize];
                    values[start..end as usize].iter().for_each(|value| merge(total, value));
                    start = end as usize;
                }
            }
        }
    }
}
