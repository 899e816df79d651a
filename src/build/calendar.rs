//! Which segments retention drops, and which are merged, given the newest rows.

use chrono::Utc;

use crate::model::{Segments, TimeRange};

pub struct Calendar<'a> {
    rules: Option<&'a Segments>,
    /// The newest period that has rows. A date in the future does not age the rest.
    newest: Option<TimeRange>,
}

impl<'a> Calendar<'a> {
    /// `starts` are those of the periods that have rows.
    pub fn new(rules: Option<&'a Segments>, starts: impl Iterator<Item = i64>) -> Self {
        // A clock on the wall is up to 14 hours ahead of UTC.
        let now = Utc::now().timestamp() + 14 * 3600;
        let newest = rules.and_then(|rules| rules.every.period(starts.filter(|&start| start <= now).max()?));
        Self { rules, newest }
    }

    /// The start of the oldest period that retention keeps, if it drops any.
    pub fn cutoff(&self) -> Option<i64> {
        let rules = self.rules?;
        rules.every.period(rules.retention?.before(self.newest?.end)).map(|period| period.start)
    }

    /// The longer period into which a segment is due to be merged.
    pub fn merged(&self, range: TimeRange) -> Option<TimeRange> {
        let (rules, newest) = (self.rules?, self.newest?.start);
        let closed = rules.merge_after.map_or(newest, |age| age.before(newest));
        rules.merge_into?.period(range.start).filter(|longer| range.end <= longer.end && longer.end <= closed)
    }
}
