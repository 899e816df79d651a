//! Makes one segment of piled cells and of stored segments' base cuboids.
//!
//! Late files, merges, changed definitions and spills all come down to this. Cells that do not fit in
//! memory together become several temporary segments, which `pieces` then merges.

use std::sync::Arc;

use rayon::prelude::*;

use super::budget::Budget;
use super::carry::Carry;
use super::cuboids::{self, Parent};
use super::encode::Encoder;
use super::lookups::Lookups;
use super::pile::Period;
use super::{BuildOptions, pieces};
use crate::cells::Partial;
use crate::codec::record;
use crate::error::{Error, ErrorKind, Result};
use crate::lookup::{Cache, Part, Reader};
use crate::measure::Lane;
use crate::model::{Compression, CuboidId, TimeRange};
use crate::store::{Catalog, Draft, JoinStats, Schema, SegmentInfo, SegmentWriter};

/// The most pieces that are merged at once.
const MOST_PIECES: usize = 64;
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

/// A segment whose files are written, and that is not yet a database.
pub struct Written(pub SegmentInfo, pub SegmentWriter);

impl Written {
    fn finish(self) -> Result<SegmentInfo> {
        Ok(SegmentInfo { bytes: self.1.finish()?, ..self.0 })
    }

    pub fn finish_all(all: Vec<Self>) -> Result<Vec<SegmentInfo>> {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(all.len().clamp(1, FINISHERS)).build();
        let threads = threads.map_err(|error| Error::new(ErrorKind::Io, error))?;
        threads.install(|| all.into_par_iter().map(Self::finish).collect())
    }
}

impl Site<'_> {
    pub fn shards(self, cuboid: CuboidId, cells: u64) -> u16 {
        self.schema.shards_of(cuboid, if self.is_piece { u64::MAX } else { cells })
    }

    pub fn segment(self, content: Content<'_>) -> Result<Written> {
        let (joins, probed) = self.joins(&content)?;
        let stored_rows = content.stored.iter().map(|(_, info)| info.rows);
        let rows = stored_rows.chain(content.periods.iter().map(|period| period.rows)).sum();
        let schema = Schema {
            cells_per_page: PIECE_PAGE_CELLS,
            compression: Compression::None,
            ..self.schema.clone()
        };
        let piece = Site { schema: &schema, is_piece: true, ..self };
        let (mut held, mut weight, mut pieces) = (Vec::new(), 0, Vec::new());
        let mut add = |partial: Partial| {
            let (more, room) = (
                partial.weight(),
                if pieces.is_empty() { self.budget.whole_base() } else { self.budget.piece() },
            );
            if weight + more > room && !held.is_empty() {
                pieces.push(piece.of_cells(std::mem::take(&mut held), &[])?.finish()?);
                weight = 0;
            }
            weight += more;
            held.push(partial);
            Result::<_>::Ok(())
        };
        for (&(part, _), carry) in content.stored.iter().zip(content.carry.iter().cycle()) {
            let mut left = part.info.cuboids[part.schema().base()].cells;
            for mut pages in part.pages(part.schema().base()) {
                while let Some(cells) = pages.read(self.budget.piece() / 3)? {
                    left = left.wrapping_sub(cells.len as u64);
                    add(carry.apply(part, cells, self.schema)?)?;
                }
            }
            (left == 0).then_some(()).ok_or_else(|| Error::damaged("a segment lacks cells, so it"))?;
        }
        content
            .periods
            .into_iter()
            .flat_map(|period| period.chunks)
            .try_for_each(|chunk| add(chunk.load()?))?;
        let Written(info, files) = if pieces.is_empty() {
            self.of_cells(held, &probed)?
        } else {
            pieces.push(piece.of_cells(held, &[])?.finish()?);
            while pieces.len() > MOST_PIECES {
                let some = pieces.drain(..MOST_PIECES.min(pieces.len() - MOST_PIECES + 1)).collect();
                pieces.push(piece.of_pieces(&schema, some, &[])?.finish()?);
            }
            self.of_pieces(&schema, pieces, &probed)?
        };
        Ok(Written(SegmentInfo { range: content.range, rows, joins, ..info }, files))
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

    fn of_cells(self, parts: Vec<Partial>, probed: &[u8]) -> Result<Written> {
        let Partial { dictionaries, cells } = Partial::merge(parts)?;
        let (encoder, blocks) = Encoder::new(self, &dictionaries, &cells)?;
        drop(dictionaries);
        let columns = self.schema.cuboids[self.schema.base()].columns.clone();
        let base = Parent { cells: cells.roll_up(columns.iter().copied())?, columns };
        let magnitude = |lane: &Arc<Lane>| if let Lane::Sums(sums) = &**lane { sums.magnitude() } else { 0 };
        let (magnitudes, (id, files)) =
            (base.cells.lanes.iter().map(magnitude).collect(), self.draft.segment(self.schema.compression)?);
        let cuboids = cuboids::write(self, base, &encoder, blocks, probed, &files)?;
        Ok(Written(SegmentInfo::new(id, magnitudes, encoder.codes, cuboids), files))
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
        Ok(Written(SegmentInfo::new(id, magnitudes, codes, cuboids), files))
    }
}
