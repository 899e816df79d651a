//! Covers a range of time with the coarsest grains that fit: months in the middle, days and hours at the edges.

use std::ops::Bound::{Excluded, Included, Unbounded};

use super::filter::Targets;
use super::{Part, Reader, Sets, select};
use crate::codec::{Code, CodeSet};
use crate::error::Result;
use crate::model::{Datum, TimeRange, values_of};

impl Reader {
    /// The same rows as `targets`, each segment's share cut into one for each grain where that is cheaper.
    pub(super) fn covered<'a>(&self, by: &[usize], targets: Targets<'a>) -> Result<Targets<'a>> {
        let (schema, mut all) = (self.schema(), Targets::new());
        for (part, sets) in targets {
            let timed = sets.sets.iter().filter_map(|&(at, _)| Some((schema.dimensions[at].grain?.0, at)));
            let pieces = timed.min().map(|(_, at)| part.cut(by, &sets, at)).transpose()?.unwrap_or_default();
            let cost = |sets: &Sets| {
                part.cheapest(schema.holding(by.iter().copied().chain(sets.dimensions())), sets).0
            };
            match !pieces.is_empty() && pieces.iter().map(cost).sum::<f64>() < cost(&sets) {
                true => all.extend(pieces.into_iter().map(|sets| (part, sets))),
                false => all.push((part, sets)),
            }
        }
        Ok(all)
    }
}

impl Part<'_> {
    /// `sets`, with its set on the dimension `at` shared out among that one and its coarser grains.
    fn cut(self, by: &[usize], sets: &Sets, at: usize) -> Result<Vec<Sets>> {
        let (schema, fine, mut pieces) = (self.schema(), self.stored(at), Vec::new());
        let (Some((grain, zone)), Some(codes)) = (schema.dimensions[at].grain, sets.set(at)) else {
            return Ok(pieces);
        };
        let (kind, mut left) = (fine.kind(), codes.clone());
        let (zone, dated) = (zone.of(kind), fine.codes().without(&CodeSet::only(fine.null())));
        let needed = |other: usize| by.contains(&other) || sets.residual_dimensions().any(|own| own == other);
        let finest = schema.ladder(at).find(|&(other, _)| needed(other)).map(|(_, grain)| grain);
        let second = |code: &Code| {
            let values = values_of(&fine.decode(&Vec::from_iter(code.0.chunks(1)), 1)?)?;
            Result::<_>::Ok(
                values.iter().find_map(Datum::number).map_or(i64::MAX, |ticks| kind.second(ticks)),
            )
        };
        let within = |dimension: usize, range: TimeRange| {
            let [start, end] =
                [range.start, range.end].map(|second| kind.value(Datum::Number(kind.ticks(second))));
            let (low, high) = (
                if range.start == i64::MIN { Unbounded } else { Included(&start) },
                if range.end == i64::MAX { Unbounded } else { Excluded(&end) },
            );
            select::range(self.stored(dimension), low, high)
        };
        let mut add = |dimension: usize, codes: CodeSet| {
            let mut own = sets.clone();
            own.sets.retain(|&(other, _)| other != at);
            own.restrict(self, dimension, codes)?;
            pieces.extend((!own.is_empty()).then_some(own));
            Result::<_>::Ok(())
        };
        let coarser = schema.ladder(at).rev().filter(|&(_, own)| {
            own != grain && grain.nests_in(own) && finest.is_none_or(|finest| own <= finest)
        });
        for (dimension, coarse) in coarser {
            let (mut periods, mut taken) = (Vec::new(), Vec::new());
            for (low, high) in left.intersection(&dated).ranges() {
                // Its rows reach from the period after the code below it, to that of the code above it.
                let beside = |code: Option<Code>| {
                    code.filter(|code| dated.contains(&code.0)).as_ref().map(second).transpose()
                };
                let after = |second: i64| zone.period(grain, second).map_or(i64::MAX, |own| own.end);
                let start = beside(low.clone().previous())?.map_or(i64::MIN, after);
                let reach = after(second(high)?);
                let end = beside(high.clone().next())?.map_or(i64::MAX, |next| next.max(reach));
                if let Some(whole) = zone.whole(coarse, TimeRange { start, end }) {
                    periods.push(within(dimension, whole)?);
                    taken.push(within(at, whole)?);
                }
            }
            left = left.without(&CodeSet::union(taken));
            add(dimension, CodeSet::union(periods))?;
        }
        add(at, left).map(|()| pieces)
    }
}
