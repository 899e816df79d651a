//! The fewest partitions that tile a range of time, as a shortest path from its start to its end.

use crate::model::TimeRange;

/// What one table has.
pub enum Offer {
    /// Whole periods.
    Periods(Vec<TimeRange>),
    /// Single facts, so any part of a range.
    Rows(TimeRange),
}

#[derive(Debug, Default, PartialEq)]
pub struct Cover {
    /// For each offer, the ranges that it answers. No two of them all overlap.
    pub ranges: Vec<Vec<TimeRange>>,
    pub partitions: u64,
    pub gaps: Vec<TimeRange>,
}

/// The seconds in gaps, the seconds of single facts, and the partitions, in order of importance.
type Cost = (u128, u128, u64);

/// An open end of `range` reaches as far as the offers do.
pub fn cover(range: TimeRange, offers: &[Offer]) -> Cover {
    let mut edges = Vec::new();
    for (at, offer) in offers.iter().enumerate() {
        match offer {
            Offer::Periods(all) => edges.extend(
                all.iter()
                    .filter(|own| range.start <= own.start && own.end <= range.end)
                    .map(|&own| (own, at)),
            ),
            Offer::Rows(own) => {
                edges.push((TimeRange { start: own.start.max(range.start), end: own.end.min(range.end) }, at))
            }
        }
    }
    edges.retain(|(own, _)| own.start < own.end);
    edges.sort_unstable();
    let closed = [range.start, range.end]
        .into_iter()
        .filter(|&end| end != i64::MIN && end != i64::MAX && range.start < range.end);
    let mut times = Vec::from_iter(edges.iter().flat_map(|(own, _)| [own.start, own.end]).chain(closed));
    times.sort_unstable();
    times.dedup();

    // For each time, the best way there: its cost, the time before, and the offer that leads from that.
    let mut best: Vec<(Cost, usize, Option<usize>)> = vec![((u128::MAX, 0, 0), 0, None); times.len()];
    best.iter_mut().take(1).for_each(|first| first.0.0 = 0);
    let mut unmet = &edges[..];
    for (at, pair) in times.windows(2).enumerate() {
        let ((gaps, rows, count), length) = (best[at].0, u128::from(pair[1].abs_diff(pair[0])));
        let mut reach = |to: usize, cost: Cost, offer| {
            best[to] = if cost < best[to].0 { (cost, at, offer) } else { best[to] }
        };
        for &(own, offer) in
            unmet.split_off(..unmet.partition_point(|(own, _)| own.start == pair[0])).unwrap_or_default()
        {
            if let Offer::Periods(_) = offers[offer] {
                reach(times.partition_point(|&time| time < own.end), (gaps, rows, count + 1), Some(offer));
            }
        }
        match offers.iter().position(|offer| matches!(offer, Offer::Rows(own) if own.contains(pair[0]))) {
            Some(offer) => reach(at + 1, (gaps, rows + length, count), Some(offer)),
            None => reach(at + 1, (gaps + length, rows, count), None),
        }
    }
    let (mut cover, mut at) =
        (Cover { ranges: vec![Vec::new(); offers.len()], ..Cover::default() }, times.len().saturating_sub(1));
    cover.partitions = best.last().map_or(0, |&((.., count), ..)| count);
    while at > 0 {
        let (_, before, offer) = best[at];
        let list = offer.map_or(&mut cover.gaps, |offer| &mut cover.ranges[offer]);
        match list.last_mut().filter(|later| later.start == times[at]) {
            Some(later) => later.start = times[before],
            None => list.push(TimeRange { start: times[before], end: times[at] }),
        }
        at = before;
    }
    cover.ranges.iter_mut().chain([&mut cover.gaps]).for_each(|list| list.reverse());
    cover
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Grain, Moment, Zone};

    fn range(from: &str, until: &str) -> TimeRange {
        let [start, end] =
            [from, until].map(|text| Moment::parse(text, Zone::UTC, None).unwrap().wall(Zone::UTC));
        TimeRange { start, end }
    }

    /// The periods from a Sunday in 2014 on, but for one that starts at `missing`.
    fn offer(grain: Grain, missing: i64) -> Offer {
        let first = range(if grain == Grain::Week { "2014-06-01" } else { "2014-06" }, "2016");
        let starts =
            (0..).map(|count| [count, count + 1].map(|count| grain.shift(first.start, count).unwrap()));
        let periods =
            starts.map(|[start, end]| TimeRange { start, end }).take_while(|own| own.end <= first.end);
        Offer::Periods(periods.filter(|own| own.start != missing).collect())
    }

    #[test]
    fn the_known_covers_take_the_fewest_partitions() {
        let (usual, november) = ([Grain::Month, Grain::Day, Grain::Hour], range("2014-11", "2014-12"));
        let count = |grains: &[Grain], from, until| {
            let found =
                cover(range(from, until), &Vec::from_iter(grains.iter().map(|&grain| offer(grain, 0))));
            assert!(found.gaps.is_empty());
            found.partitions
        };
        assert_eq!(count(&usual, "2014-09-15", "2014-12-15"), 32);
        assert_eq!(count(&usual, "2015-01-30-22", "2015-03-02-03"), 8);
        assert_eq!(count(&usual, "2015-03-29", "2015-05-03"), 6);
        assert_eq!(count(&[Grain::Month, Grain::Week, Grain::Day], "2015-03-29", "2015-05-03"), 5);

        let autumn = range("2014-09-15", "2014-12-15");
        let filled = cover(autumn, &[offer(Grain::Month, november.start), offer(Grain::Day, 0)]);
        assert_eq!((filled.partitions, &filled.ranges[0][..]), (61, &[range("2014-10", "2014-11")][..]));
        assert_eq!(filled.ranges[1], [range("2014-09-15", "2014-10"), range("2014-11", "2014-12-15")]);
        let holed = cover(autumn, &[offer(Grain::Month, november.start), offer(Grain::Day, november.start)]);
        assert_eq!((holed.partitions, holed.gaps), (60, vec![range("2014-11-01", "2014-11-02")]));
    }
}
