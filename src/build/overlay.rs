//! A cube as its files are now, without changing the store: its fresh segments, and a temporary one
//! of all other rows.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::assembly::{Content, Site};
use super::base::Base;
use super::budget::Budget;
use super::carry::Carry;
use super::files::Files;
use super::ids::IdMap;
use super::lookups::Lookups;
use super::pile::{LEFT_OUT, Period};
use super::refresh::Refresh;
use super::schema::widen_sums;
use super::star::{FACT, Star};
use super::{BuildOptions, Overwritten, derived};
use crate::error::{Error, Result};
use crate::lookup::Reader;
use crate::measure::Measure;
use crate::model::{Definition, Design, TimeRange};
use crate::source::{Fate, Source, named};
use crate::store::{Catalog, CuboidSize, Draft, FileRecord, Presence, Schema, SegmentInfo};

/// What an overlay is for.
#[derive(Clone, Copy)]
pub struct Wanted {
    /// Whether it has the rows that retention dropped.
    pub retired: bool,
    /// Whether it is made even if it would keep no stored segment.
    pub always: bool,
    /// Whether fact files may be read for it.
    pub may_read: bool,
    pub memory: usize,
}

pub struct Overlay {
    pub reader: Arc<Reader>,
    /// The ranges whose rows it lacks, each with why.
    pub holes: Vec<(TimeRange, Error)>,
    /// The fact files that were read for it, and their bytes.
    pub read: (usize, u64),
}

/// A stored cube with its definition and its tables.
type Built<'a> = (&'a Reader, &'a Definition, &'a [Arc<Source>]);

/// Gives `work` a refresh that knows what has changed, and has read no fact rows yet.
fn with_refresh<T: Send>(
    (reader, definition, sources): Built<'_>,
    options: &BuildOptions,
    draft: Option<&Draft>,
    work: impl FnOnce(Refresh<'_>) -> Result<T> + Send,
) -> Result<T> {
    options.on_threads(|| {
        let (catalog, star) = (reader.catalog(), Star::bind(definition, &Design::of(definition)?, sources)?);
        let carry = Carry::new(catalog, definition, definition, &star).map_err(Error::data)?;
        let dimensions = star.dimensions.iter().chain(&star.derived).map(|(dimension, _)| dimension);
        let kinds = star.states.iter().map(|(state, _)| state.kind).eq(catalog
            .schema
            .states
            .iter()
            .map(|state| state.kind));
        let typed = |(new, old): (&Measure, &Measure)| {
            new.argument_types.iter().zip(&old.argument_types).all(|(new, old)| old.widening(new) == Some(1))
        };
        let measures = star.measures.iter().zip(&catalog.schema.measures).all(typed);
        if !(kinds
            && measures
            && dimensions.eq(&catalog.schema.dimensions)
            && carry.keeps_segments(&catalog.schema, &catalog.schema))
        {
            return Err(Error::data("a column has another type than when it was built; build it again"));
        }
        // SQL sees the files as they are, and also the rows of those that have expired.
        let meaning = |earlier: &FileRecord, fate| match (earlier.presence, fate) {
            (Presence::Expired, Fate::Changed(_)) => Some(Overwritten::Add),
            _ => Some(Overwritten::Replace),
        };
        let (files, lookups) = (Files::new(&sources[FACT], meaning)?, Lookups::load(&star)?);
        let (ids, budget) = (IdMap::all(&star, Some((&reader.version, &carry))), Budget::new(options.memory));
        let base = Base {
            star: &star,
            lookups: &lookups,
            ids: &ids,
            options,
            budget,
            draft,
            counts_values: false,
            parts: None,
        };
        let mut refresh = Refresh::new(base, Some(reader), files, catalog.horizon);
        refresh.check_tables(definition)?;
        work(refresh)
    })
}

/// Segments that have only the base cuboid.
fn base_only(
    refresh: &Refresh<'_>,
    schema: &Schema,
    draft: &Draft,
    contents: Vec<(TimeRange, Vec<Period>)>,
) -> Result<Vec<SegmentInfo>> {
    let (Base { lookups, budget, options, .. }, base) = (refresh.base, schema.base());
    let schema = Schema { cuboids: schema.cuboids[base..].to_vec(), ..schema.clone() };
    let site = Site { draft, schema: &schema, budget, options, lookups: Some(lookups), is_piece: false };
    let contents = contents.into_iter().filter(|(_, periods)| !periods.is_empty());
    let contents =
        contents.map(|(range, periods)| Content { range, stored: Vec::new(), carry: None, periods });
    let mut segments = site.segments(contents.collect())?;
    segments
        .iter_mut()
        .for_each(|segment| drop(segment.cuboids.splice(..0, vec![CuboidSize::default(); base])));
    Ok(segments)
}

/// `why` says what has changed, for the errors that send a query to the files instead.
pub fn overlay(built @ (reader, ..): Built<'_>, wanted: Wanted, why: &str) -> Result<Overlay> {
    let draft = Draft::beside(&reader.version)?;
    with_refresh(built, &BuildOptions::default().memory(wanted.memory), Some(&draft), |mut refresh| {
        if wanted.retired {
            refresh.revive(None);
        }
        let mut holes = Vec::from_iter(refresh.holes());
        holes.iter().for_each(|(range, _)| drop(refresh.stale.remove(range)));
        let is_kept = |refresh: &Refresh<'_>, segment: &SegmentInfo| !refresh.is_stale(segment.range.start);
        let reads = !(refresh.wanted(false).is_empty() && refresh.wanted(true).is_empty());
        if reads
            && !(wanted.may_read
                && (wanted.always || refresh.segments.iter().any(|own| is_kept(&refresh, own))))
        {
            return Err(Error::data(why));
        }
        refresh.read_stale()?;
        holes.extend(refresh.holes());
        refresh.read_new()?;
        refresh.retire(None);
        let files = [refresh.wanted(false), refresh.wanted(true)].concat();
        let read =
            (files.len(), files.iter().map(|&at| refresh.files.kept[at].record.fingerprint.bytes).sum());
        let periods = refresh.pile.take(TimeRange { start: i64::MIN, end: LEFT_OUT });
        let mut segments =
            Vec::from_iter(refresh.segments.iter().filter(|own| is_kept(&refresh, own)).cloned());
        segments.extend(base_only(&refresh, reader.schema(), &draft, vec![(TimeRange::UNDATED, periods)])?);
        let derived = derived::save(
            refresh.base.star,
            refresh.base.lookups,
            &draft,
            reader.catalog().derived.as_ref(),
        )?;
        let mut catalog = Catalog { segments, derived, horizon: refresh.horizon, ..reader.catalog().clone() };
        catalog.sources[FACT].files = refresh.files.kept.into_iter().map(|file| file.record).collect();
        widen_sums(&mut catalog);
        Ok(Overlay { reader: Arc::new(reader.next(draft.view(catalog, Some(&reader.version)))), holes, read })
    })
}

/// The base cuboids of the segments whose files are all there and unchanged, made again from those,
/// and those segments' ranges.
pub fn recomputed(built @ (reader, ..): Built<'_>) -> Result<(Reader, Vec<TimeRange>)> {
    let draft = Draft::beside(&reader.version)?;
    with_refresh(built, &BuildOptions::default(), Some(&draft), |mut refresh| {
        let outdated = std::mem::take(&mut refresh.stale);
        let mut ranges = Vec::from_iter(refresh.segments.iter().map(|segment| segment.range));
        ranges.retain(|range| !outdated.contains_key(range) && refresh.files.expired_in(*range).is_none());
        ranges.iter().for_each(|range| refresh.mark(range.start, ""));
        refresh.read_stale()?;
        let contents = ranges.iter().map(|&range| (range, refresh.pile.take(range))).collect();
        let segments = base_only(&refresh, reader.schema(), &draft, contents)?;
        Ok((
            reader.next(draft.view(Catalog { segments, ..reader.catalog().clone() }, Some(&reader.version))),
            ranges,
        ))
    })
}

/// Why each segment that is out of date is so. Periods that have rows and no segment are among them.
pub fn states(built: Built<'_>) -> Result<BTreeMap<TimeRange, String>> {
    with_refresh(built, &BuildOptions::default(), None, |mut refresh| {
        refresh.read_stale()?;
        refresh.read_new()?;
        refresh.retire(None);
        let mut states =
            BTreeMap::from_iter(refresh.piled().map(|range| (range, refresh.files.new_in(range))));
        states.extend(refresh.stale);
        Ok(states)
    })
}

/// A fresh cube with one more segment, of the rows that meet a condition, unless there are none. Those all lie
/// within `edges`, which are seconds of the dimension `time`. Also gives the files that were read, and their bytes.
pub fn with_rows(
    (reader, definition, sources): Built<'_>,
    condition: &str,
    (time, edges): (usize, &[TimeRange]),
    memory: usize,
) -> Result<(Option<Reader>, (usize, u64))> {
    let filter =
        definition.filter.as_ref().map_or(condition.to_owned(), |own| format!("({own}\n) and ({condition})"));
    let (narrowed, draft, schema) = (
        Definition { filter: Some(filter), ..definition.clone() },
        Draft::beside(&reader.version)?,
        reader.schema(),
    );
    with_refresh(
        (reader, &narrowed, sources),
        &BuildOptions::default().memory(memory),
        Some(&draft),
        |refresh| {
            let (kind, by) =
                (&schema.dimensions[time].kind, schema.segmenting.filter(|by| by.dimension == time));
            let period =
                |edge: &TimeRange| by.and_then(|by| by.every.period(by.second(kind, kind.ticks(edge.start))));
            let feeds = |record: &FileRecord| {
                edges
                    .iter()
                    .any(|edge| period(edge).map_or(record.tally.read, |own| record.tally.rows_in(own)) > 0)
            };
            let files = Vec::from_iter(refresh.files.kept.iter().filter(|file| feeds(&file.record)));
            let Some(listed) = files.iter().map(|file| file.listed).collect::<Option<Vec<_>>>() else {
                let names = named(files.iter().filter(|file| file.listed.is_none()).map(|file| &file.record));
                return Err(Error::data(format!(
                    "the range does not end on whole periods, so it needs the expired {names}"
                )));
            };
            let read = (files.len(), files.iter().map(|file| file.record.fingerprint.bytes).sum());
            let (mut pile, _) = refresh.base.aggregate(&*sources[FACT].select(&listed)?, listed.len())?;
            let periods = pile.take(TimeRange { start: i64::MIN, end: LEFT_OUT });
            let Some(extra) = base_only(&refresh, schema, &draft, vec![(TimeRange::UNDATED, periods)])?.pop()
            else {
                return Ok((None, read));
            };
            let mut catalog = reader.catalog().clone();
            catalog.segments.push(extra);
            widen_sums(&mut catalog);
            Ok((Some(reader.next(draft.view(catalog, Some(&reader.version)))), read))
        },
    )
}
