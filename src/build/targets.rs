//! The segments of a cube's next version, and what each is to be made of.

use std::collections::BTreeSet;

use super::calendar::Calendar;
use super::refresh::Refresh;
use super::{Action, SegmentChange};
use crate::model::{Definition, TimeRange};

/// A segment of the next version.
pub struct Target {
    pub range: TimeRange,
    /// The positions of the stored segments that go into it.
    pub stored: Vec<usize>,
    /// `None` keeps the one stored segment.
    pub change: Option<(Action, String)>,
}

/// `afresh` says why no stored segment can be used, if none can.
pub fn targets(
    definition: &Definition,
    refresh: &Refresh<'_>,
    same_layout: bool,
    afresh: Option<String>,
) -> (Vec<Target>, Vec<SegmentChange>) {
    let (calendar, mut changes) = (Calendar::new(definition.segments.as_ref(), refresh.starts()), Vec::new());
    let mut targets: Vec<(Target, usize)> = Vec::new();
    for range in
        BTreeSet::from_iter(refresh.piled().chain(refresh.segments.iter().map(|segment| segment.range)))
    {
        let stored = TimeRange::find(&refresh.segments, range.start, |segment| segment.range);
        let change = match (refresh.stale.get(&range).or(afresh.as_ref()), refresh.pile.has(range)) {
            _ if refresh.is_retired(range.start) => {
                Some((Action::Remove, "it is past the retention".to_owned()))
            }
            (Some(why), piled) => Some((if piled { Action::Rebuild } else { Action::Remove }, why.clone())),
            (None, true) => {
                Some((stored.map_or(Action::Add, |_| Action::Extend), refresh.files.new_in(range)))
            }
            (None, false) => {
                (!same_layout).then(|| (Action::Derive, "the definition or a type has changed".to_owned()))
            }
        };
        let stored = Vec::from_iter(stored.filter(|_| !refresh.stale.contains_key(&range)));
        match (change, targets.last_mut()) {
            (Some((Action::Remove, why)), _) => changes.push(SegmentChange::new(range, Action::Remove, why)),
            (_, Some((last, count)))
                if calendar
                    .merged(range)
                    .is_some_and(|longer| calendar.merged(last.range) == Some(longer)) =>
            {
                (last.range.end, *count) = (range.end, *count + 1);
                last.stored.extend(stored);
                last.change = Some((Action::Merge, format!("{count} segments")));
            }
            (change, _) => targets.push((Target { range, stored, change }, 1)),
        }
    }
    let targets = Vec::from_iter(targets.into_iter().map(|(target, _)| target));
    changes.extend(targets.iter().filter_map(|target| {
        target.change.as_ref().map(|(action, why)| SegmentChange::new(target.range, *action, why))
    }));
    changes.sort_by_key(|change| change.period);
    (targets, changes)
}
