//! Merges a cube's segments on request. It needs none of the source files.

use std::time::Instant;

use super::assembly::{Content, Site};
use super::budget::Budget;
use super::carry::Carry;
use super::{Action, BuildOptions, BuildReport, SegmentChange};
use crate::error::Result;
use crate::lookup::Reader;
use crate::model::TimeRange;
use crate::store::Writer;

/// Makes one of the dated segments that reach into `within`, unless there is no writer.
pub fn merge(
    writer: Option<&Writer>,
    reader: &Reader,
    within: TimeRange,
    options: &BuildOptions,
) -> Result<BuildReport> {
    let (started, mut catalog) = (Instant::now(), reader.catalog().clone());
    let first = catalog.segments.partition_point(|segment| segment.range.end <= within.start);
    let chosen = first..catalog.segments.partition_point(|segment| segment.range.start < within.end);
    if chosen.len() < 2 {
        return BuildReport::of(&catalog, started);
    }
    let range = TimeRange {
        start: catalog.segments[first].range.start,
        end: catalog.segments[chosen.end - 1].range.end,
    };
    let changes = vec![SegmentChange::new(range, Action::Merge, format!("{} segments", chosen.len()))];
    if let Some(writer) = writer {
        let (draft, schema, carry) =
            (writer.draft(&catalog.name)?, reader.schema(), Carry::unchanged(reader.schema()));
        let site = Site {
            draft: &draft,
            schema,
            budget: Budget::new(options.memory),
            options,
            lookups: None,
            is_piece: false,
        };
        let stored = chosen.clone().map(|at| (reader.part(at), reader.part(at).info)).collect();
        let content = Content { range, stored, carry: Some(&carry), periods: Vec::new() };
        catalog.segments.splice(chosen, options.on_threads(|| site.segments(vec![content]))?);
        writer.publish(&draft, catalog.clone())?;
    }
    Ok(BuildReport { changes, ..BuildReport::of(&catalog, started)? })
}
