//! Makes one segment of piled cells and of stored segments' base cuboids.
//!
//! Late files, merges, changed definitions and spills all come down to this. Cells that do not fit in
//! memory together become several temporary segments, which `pieces` then merges.

use std::iter::Peekable;
use std::sync::Arc;

use rayon::prelude::*;

use super::budget::Budget;
use super::carry::Carry;
use super::crews::share;
use super::cuboids::{self, Parent};
use super::encode::{Encoder, push_probed};
use super::lookups::Lookups;
use super::pile::{Chunk, Period};
use super::{BuildOptions, pieces};
use crate::cells::Partial;
use crate::codec::record;
use crate::error::{Error, Result};
use crate::lookup::{Cache, Part, Reader};
use crate::measure::Lane;
use crate::model::{Compression, CuboidId, TimeRange};
use crate::store::{Catalog, Draft, JoinStats, Schema, SegmentInfo, SegmentWriter};

/// The most pieces that are merged at once.
const MOST_PIECES: usize = 100;
const PIECE_PAGE_CELLS: u32 = 1024;
/// Threads that mostly wait for the disk.
const FINISHERS: usize = 8;

#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub draft: &'a Draft,
    pub schema: &'a Schema,
    pub budget: Budget,
    pub options: &'a BuildOptions,
    /// Without these, there can be no piled cells.
    pub lookups: Option<&'a Lookups>,
    /// Whether every cuboid that has the ShardBy column is sharded, as those of pieces are.
    pub is_piece: bool,
}

/// What a segment is to be made of. It has at least one row.
pub struct Content<'a> {
    pub range: TimeRange,
    /// Each with its description, whose digests may be newer than its catalog's.
    pub stored: Vec<(Part<'a>, &'a SegmentInfo)>,
    pub carry: Option<&'a Carry>,
    pub periods: Vec<Period>,
}

impl Content<'_> {
    fn describing(&self, Written { info, files }: Written, joins: Vec<JoinStats>) -> Written {
        let stored = self.stored.iter().map(|(_, info)| info.rows);
        let rows = stored.chain(self.periods.iter().map(|period| period.rows)).sum();
        Written { info: SegmentInfo { range: self.range, rows, joins, ..info }, files }
    }
}

/// A segment whose files are written, and that is not yet a database.
pub struct Written {
    pub info: SegmentInfo,
    pub files: SegmentWriter,
}

impl Written {
    fn finish(self) -> Result<SegmentInfo> {
        Ok(SegmentInfo { bytes: self.files.finish()?, ..self.info })
    }

    pub fn finish_all(all: Vec<Self>) -> Result<Vec<SegmentInfo>> {
        share(all.len().min(FINISHERS), all.into_iter().map(Ok), Self::finish)
    }
}

/// As many of the next chunks as fit in `room`, and at least one.
pub fn fill(
    chunks: &mut Peekable<impl Iterator<Item = Result<Chunk>>>,
    room: usize,
) -> Option<Result<Vec<Chunk>>> {
    chunks.peek()?;
    let mut weight = 0;
    let mut fits = |next: &Result<Chunk>| {
        let first = weight == 0;
        weight += next.as_ref().map_or(0, Chunk::weight);
        first || weight <= room
    };
    Some(std::iter::from_fn(|| chunks.next_if(&mut fits)).collect())
}

impl Site<'_> {
    pub fn shards(self, cuboid: CuboidId, cells: u64) -> u16 {
        self.schema.shards_of(cuboid, if self.is_piece { u64::MAX } else { cells })
    }

    /// Makes segments, several at once if they are many and small. They come in no promised order.
    pub fn segments(self, contents: Vec<Content<'_>>) -> Result<Vec<SegmentInfo>> {
        let cell_bytes = self.schema.cell_bytes();
        let weight = |content: &Content<'_>| {
            let stored = content
                .stored
                .iter()
                .map(|(part, info)| info.cuboids[part.schema().base()].cells as usize * cell_bytes);
            stored
                .chain(content.periods.iter().flat_map(|period| &period.chunks).map(Chunk::weight))
                .sum::<usize>()
        };
        let (total, largest) =
            contents.iter().map(weight).fold((0, 1), |(total, most), own| (total + own, own.max(most)));
        let crews =
            rayon::current_num_threads().min((total / 2).min(self.budget.whole_base()) / largest).max(1);
        let site = Site { budget: self.budget.shared(crews), ..self };
        Written::finish_all(share(crews, contents.into_iter().map(Ok), |content| site.segment(content))?)
    }

    /// A stored segment's base cuboid, a little at a time.
    fn base_of(self, part: Part<'_>, carry: &Carry) -> impl Iterator<Item = Result<Chunk>> {
        let (mut shards, base) = (Vec::from_iter(part.pages(part.schema().base())), part.schema().base());
        let mut left = part.info.cuboids[base].cells;
        let mut next = move || {
            while let Some(pages) = shards.last_mut() {
                if let Some(cells) = pages.read(self.budget.piece() / 3)? {
                    left = left.wrapping_sub(cells.len as u64);
                    return carry.apply(part, cells, self.schema).map(|partial| Some(Chunk::Held(partial)));
                }
                shards.pop();
            }
            (left == 0).then_some(None).ok_or_else(|| Error::damaged("a segment lacks cells, so it"))
        };
        std::iter::from_fn(move || next().transpose())
    }

    fn segment(self, mut content: Content<'_>) -> Result<Written> {
        let (joins, probed) = self.joins(&content)?;
        let piled =
            Vec::from_iter(content.periods.iter_mut().flat_map(|period| std::mem::take(&mut period.chunks)));
        let stored = content.stored.iter().zip(content.carry.iter().cycle());
        let stored = stored.flat_map(|(&(part, _), carry)| self.base_of(part, carry));
        Ok(content.describing(self.of_chunks(stored.chain(piled.into_iter().map(Ok)), &probed)?, joins))
    }

    /// Completes a segment whose cells were written elsewhere.
    pub fn described(self, content: &Content<'_>, written: Written) -> Result<Written> {
        let ((joins, probed), mut entries) = (self.joins(content)?, Vec::new());
        push_probed(&mut entries, &probed);
        written.files.write(&entries).map(|()| content.describing(written, joins))
    }

    /// There is at least one chunk.
    pub fn of_chunks(
        self,
        chunks: impl Iterator<Item = Result<Chunk>> + Send,
        probed: &[u8],
    ) -> Result<Written> {
        let schema = Schema {
            cells_per_page: PIECE_PAGE_CELLS,
            compression: Compression::None,
            ..self.schema.clone()
        };
        let (piece, mut chunks) = (Site { schema: &schema, is_piece: true, ..self }, chunks.peekable());
        let first = fill(&mut chunks, self.budget.whole_base()).expect("a segment has rows")?;
        if chunks.peek().is_none() {
            return self.of_cells(first, probed);
        }
        let mut pieces = vec![piece.of_cells(first, &[])?.finish()?];
        let crews = rayon::current_num_threads().min(2);
        let site = Site { budget: self.budget.shared(crews), ..piece };
        let rest = std::iter::from_fn(|| fill(&mut chunks, self.budget.piece()));
        pieces.extend(share(crews, rest, |chunks| site.of_cells(chunks, &[])?.finish())?);
        while pieces.len() > MOST_PIECES {
            let some = pieces.drain(..MOST_PIECES.min(pieces.len() - MOST_PIECES + 1)).collect();
            pieces.push(piece.of_pieces(&schema, some, &[])?.finish()?);
        }
        self.of_pieces(&schema, pieces, probed)
    }

    /// Each join's statistics, and the record of the keys that were sought.
    fn joins(
        self,
        Content { stored, carry, periods, .. }: &Content<'_>,
    ) -> Result<(Vec<JoinStats>, Vec<u8>)> {
        let mut probed: Vec<_> = stored.iter().map(|(part, _)| part.probed()).collect::<Result<_>>()?;
        let count = self.lookups.map_or_else(|| stored[0].1.joins.len(), |lookups| lookups.tables.len());
        let lists = Vec::from_iter((0..count).map(|join| {
            Vec::from_iter(probed.iter_mut().flat_map(|lists| std::mem::take(&mut lists[join])))
        }));
        let join = |(join, mut lists): (usize, Vec<Vec<u64>>)| {
            let earlier = stored.iter().map(|(_, info)| &info.joins[join]);
            let mut digests = earlier.clone().flat_map(|stats| stats.digests.clone()).collect();
            if let Some(findings) = self.lookups.map(|lookups| &lookups.findings[join]) {
                let known = lists.into_iter().flat_map(record::from_gaps).collect();
                let keys = findings.keys(periods.iter().map(|period| &period.sought[join]), known);
                (digests, lists) = (vec![findings.digest(&keys, false)], vec![record::gaps(&keys)]);
            }
            let current = self.lookups.filter(|_| !periods.is_empty()).map(|lookups| lookups.witnesses(join));
            let witnesses =
                earlier.clone().filter_map(|stats| Some((*carry)?.set(stats.witnesses))).chain(current);
            let unmatched = earlier
                .map(|stats| stats.unmatched)
                .chain(periods.iter().map(|period| period.unmatched[join]));
            let witnesses = CuboidId(witnesses.fold(u64::MAX, |all, own| all & own.0));
            (JoinStats { unmatched: unmatched.sum(), witnesses, digests }, lists)
        };
        let ((stats, lists), mut bytes): ((Vec<_>, Vec<_>), _) =
            (lists.into_par_iter().enumerate().map(join).unzip(), Vec::new());
        if count > 0 {
            record::write(&lists, &mut bytes);
        }
        Ok((stats, bytes))
    }

    fn of_cells(self, chunks: Vec<Chunk>, probed: &[u8]) -> Result<Written> {
        let Partial { dictionaries, cells } =
            Partial::merge(chunks.into_iter().map(Chunk::load).collect::<Result<_>>()?)?;
        let (encoder, blocks) = Encoder::new(self, &dictionaries, &cells)?;
        drop(dictionaries);
        let columns = self.schema.cuboids[self.schema.base()].columns.clone();
        let base = Parent { cells: cells.roll_up(columns.iter().copied())?, columns };
        let magnitude = |lane: &Arc<Lane>| if let Lane::Sums(sums) = &**lane { sums.magnitude() } else { 0 };
        let (magnitudes, (id, files)) =
            (base.cells.lanes.iter().map(magnitude).collect(), self.draft.segment(self.schema.compression)?);
        let cuboids = cuboids::write(self, base, &encoder, blocks, probed, &files)?;
        Ok(Written { info: SegmentInfo::new(id, magnitudes, encoder.codes, cuboids), files })
    }

    fn of_pieces(self, schema: &Schema, segments: Vec<SegmentInfo>, probed: &[u8]) -> Result<Written> {
        let magnitude = |state: usize| {
            segments.iter().fold(0, |all: u64, piece| all.saturating_add(piece.magnitudes[state]))
        };
        let magnitudes = (0..schema.states.len()).map(magnitude).collect();
        let catalog = Catalog { segments, ..Catalog::of(schema.clone()) };
        let reader = Reader::new(self.draft.view(catalog, None), Arc::new(Cache::new(0)));
        let (id, files) = self.draft.segment(self.schema.compression)?;
        let (codes, cuboids) = pieces::merge(self, &reader, probed, &files)?;
        reader.catalog().segments.iter().try_for_each(|piece| self.draft.discard(piece.id))?;
        Ok(Written { info: SegmentInfo::new(id, magnitudes, codes, cuboids), files })
    }
}
