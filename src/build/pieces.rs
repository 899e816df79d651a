//! Merges whole segments into one, as streams, in memory that does not grow with their cuboids.
//!
//! Dictionaries are sorted, so recoding a segment to the merged ones leaves its cells in order.

use std::sync::Arc;

use rayon::prelude::*;

use super::assembly::Site;
use super::encode::{DictionaryBlocks, Pager, push_probed};
use crate::cells::Cells;
use crate::codec::{CodeSet, Ranks, Shard, dictionary::BLOCK_VALUES};
use crate::error::Result;
use crate::lookup::{Pages, Part, Reader};
use crate::model::{Datum, Values};
use crate::speed::partition_point;
use crate::store::{CuboidSize, DimensionCodes, Entries, SegmentWriter};

/// What one piece contributes to a round of merging. More would leave the CPU's cache.
const MOST_ROUND_BYTES: usize = 1 << 19;

/// Writes the merged segment, and gives its dimensions' codes and its cuboids' sizes.
pub fn merge(
    site: Site<'_>,
    pieces: &Reader,
    probed: &[u8],
    files: &SegmentWriter,
) -> Result<(Vec<DimensionCodes>, Vec<CuboidSize>)> {
    let parts = Vec::from_iter(pieces.parts());
    let each = (0..site.schema.stored().len()).into_par_iter().map(|at| dimension(site, &parts, at, files));
    let (codes, ranks): (Vec<_>, Vec<_>) = each.collect::<Result<_>>()?;
    let merger = Merger { site, parts: &parts, codes: &codes, ranks: &ranks, files };
    // Small neighbours share a task, and so a file.
    let (mut tasks, mut bytes) = (Vec::<Vec<(usize, u16, u16)>>::new(), usize::MAX);
    let shards: Vec<u16> =
        (0..site.schema.cuboids.len()).into_par_iter().map(|at| merger.shards(at)).collect::<Result<_>>()?;
    for (cuboid, &shards) in shards.iter().enumerate() {
        for shard in 0..shards {
            if bytes >= site.budget.file_bytes() {
                tasks.push(Vec::new());
                bytes = 0;
            }
            bytes += parts.iter().map(|part| part.info.cuboids[cuboid].bytes as usize).sum::<usize>()
                / usize::from(shards);
            tasks.last_mut().expect("one has just been added").push((cuboid, shard, shards));
        }
    }
    // The largest cuboids come last, and should not be left to one thread at the end.
    let done = tasks.iter().enumerate().rev().par_bridge().map(|(at, task)| Ok((at, merger.write(task)?)));
    let mut done: Vec<_> = done.collect::<Result<_>>()?;
    done.sort_by_key(|&(at, _)| at);
    let mut sizes = Vec::from_iter(shards.iter().map(|&shards| CuboidSize { cells: 0, bytes: 0, shards }));
    let mut indexes = Vec::new();
    for (at, (index, counts)) in done {
        indexes.push(index);
        for (&(cuboid, ..), (cells, bytes)) in tasks[at].iter().zip(counts) {
            (sizes[cuboid].cells, sizes[cuboid].bytes) =
                (sizes[cuboid].cells + cells, sizes[cuboid].bytes + bytes);
        }
    }
    push_probed(&mut indexes, probed);
    files.write(&indexes)?;
    Ok((codes, sizes))
}

/// Merges one dimension's dictionaries. Also gives each piece's new codes, unless it has no dictionary.
fn dimension(
    site: Site<'_>,
    parts: &[Part<'_>],
    at: usize,
    files: &SegmentWriter,
) -> Result<(DimensionCodes, Vec<Ranks>)> {
    let own = parts.iter().map(|part| &part.info.dimensions[at]);
    let (has_null, stored) = (own.clone().any(|own| own.has_null()), &site.schema.dimensions[at]);
    if let Some(coder) = stored.coder() {
        let dated =
            CodeSet::union(own.clone().map(|own| own.codes.clone())).without(&CodeSet::only(coder.null()));
        let (hull, values) = (
            dated.hull().map(|(low, high)| (low.clone(), high.clone())),
            own.map(|own| own.values).sum::<u64>(),
        );
        return Ok((
            DimensionCodes::new(values.min(dated.size() as u64), coder.null(), has_null, hull),
            Vec::new(),
        ));
    }
    let (mut blocks, mut ranks) =
        (DictionaryBlocks::new(at), Vec::from_iter(parts.iter().map(|_| Ranks::default())));
    // Each piece's current block, and how many of its values have been merged in all.
    let mut cursors = vec![(Values::default(), 0); parts.len()];
    loop {
        for ((block, done), part) in cursors.iter_mut().zip(parts) {
            if *done as u64 == part.stored(at).values() {
                *block = Values::default();
            } else if block.len() == 0 {
                *block = part.stored(at).read((*done / BLOCK_VALUES) as u32)?;
            }
        }
        let lasts = cursors.iter().filter_map(|(block, _)| Some(block.get(block.len().checked_sub(1)?)));
        let Some(bound) = lasts.min() else { break };
        let mut round: Vec<(Datum<'_>, usize)> = Vec::new();
        for (piece, (block, done)) in cursors.iter().enumerate() {
            round.extend(
                (done % BLOCK_VALUES..block.partition_point(|value| value <= bound))
                    .map(|at| (block.get(at), piece)),
            );
        }
        round.sort_by(|a, b| a.0.cmp(&b.0));
        let mut taken = vec![0; parts.len()];
        for equal in round.chunk_by(|a, b| a.0 == b.0) {
            let code = blocks.push(equal[0].0)?;
            for &(_, piece) in equal {
                ranks[piece].push(code);
                taken[piece] += 1;
            }
        }
        for ((block, done), taken) in cursors.iter_mut().zip(taken).filter(|&(_, taken)| taken > 0) {
            *done += taken;
            if *done % BLOCK_VALUES == 0 {
                *block = Values::default();
            }
        }
        if blocks.entries.bytes() >= site.budget.file_bytes() {
            files.write(&[std::mem::take(&mut blocks.entries)])?;
        }
    }
    let codes = blocks.finish(has_null);
    files.write(&[blocks.entries]).map(|()| (codes, ranks))
}

struct Merger<'a> {
    site: Site<'a>,
    parts: &'a [Part<'a>],
    codes: &'a [DimensionCodes],
    /// By dimension, then by piece.
    ranks: &'a [Vec<Ranks>],
    files: &'a SegmentWriter,
}

/// One shard of one piece: the cells in hand, and how many of them have been merged.
struct Cursor<'a> {
    piece: usize,
    pages: Pages<'a>,
    cells: Option<Cells>,
    done: usize,
}

impl Merger<'_> {
    /// Where no piece alone settles it, the merged cells are counted, and they are few.
    fn shards(&self, cuboid: usize) -> Result<u16> {
        let (id, mut cells) = (self.site.schema.cuboids[cuboid].id, 0);
        let largest = self.parts.iter().map(|part| part.info.cuboids[cuboid].cells).max().unwrap_or(0);
        if self.site.shards(id, largest) == self.site.shards(id, u64::MAX) {
            return Ok(self.site.shards(id, largest));
        }
        self.stream(cuboid, None, |round| {
            cells += round.len as u64;
            Ok(())
        })?;
        Ok(self.site.shards(id, cells))
    }

    /// Writes some shards. Gives their page indexes, and the cells and the bytes of each.
    fn write(&self, task: &[(usize, u16, u16)]) -> Result<(Entries, Vec<(u64, u64)>)> {
        let (mut runs, mut indexes, mut sizes) = ([Vec::new(), Vec::new()], Entries::default(), Vec::new());
        let page_cells = self.site.schema.cells_per_page as usize;
        for &(cuboid, shard, shards) in task {
            let layout = self.site.schema.key_layout(&self.site.schema.cuboids[cuboid], self.codes);
            let pager = Pager { layout: &layout, shard: Shard(shard), page_cells };
            let (mut waiting, mut index, mut size) = (Vec::<Cells>::new(), Vec::new(), (0, 0));
            let mut page = |cells: &Cells, len: usize| {
                let columns = Vec::from_iter(cells.keys.iter().map(|limbs| (None, &limbs[..])));
                let written = pager.pages(&columns, &cells.lanes, 0..len);
                Pager::index(&written[0], &mut index);
                size = (
                    size.0 + len as u64,
                    size.1 + written.iter().map(|entries| entries.bytes() as u64).sum::<u64>(),
                );
                runs.iter_mut().zip(written).try_for_each(|(run, entries)| {
                    run.push(entries);
                    let full = run.iter().map(Entries::bytes).sum::<usize>() >= self.site.budget.file_bytes();
                    if full { self.files.write(&std::mem::take(run)) } else { Ok(()) }
                })
            };
            self.stream(cuboid, (shards > 1).then_some(shard), |round| {
                waiting.push(round);
                if waiting.iter().map(|cells| cells.len).sum::<usize>() >= page_cells {
                    let cells = Cells::concat(std::mem::take(&mut waiting))?;
                    let whole = cells.len / page_cells * page_cells;
                    page(&cells, whole)?;
                    waiting.extend((whole < cells.len).then(|| cells.slice(whole..cells.len)));
                }
                Ok(())
            })?;
            if !waiting.is_empty() {
                Cells::concat(waiting).and_then(|cells| page(&cells, cells.len))?;
            }
            let before = indexes.bytes();
            pager.push_index(&index, &mut indexes);
            sizes.push((size.0, size.1 + (indexes.bytes() - before) as u64));
        }
        runs.iter().try_for_each(|run| self.files.write(run))?;
        Ok((indexes, sizes))
    }

    /// Gives `each` the merged cells of one shard, or of all as one, in order and a round at a time.
    fn stream(
        &self,
        cuboid: usize,
        shard: Option<u16>,
        mut each: impl FnMut(Cells) -> Result<()>,
    ) -> Result<()> {
        let mut cursors = Vec::new();
        for (piece, part) in self.parts.iter().enumerate() {
            let wanted =
                (0..).zip(part.pages(cuboid)).filter(|&(own, _)| shard.is_none_or(|shard| shard == own));
            cursors.extend(wanted.map(|(_, pages)| Cursor { piece, pages, cells: None, done: 0 }));
        }
        let bytes = MOST_ROUND_BYTES.min(self.site.budget.per_thread() / cursors.len() / 2);
        loop {
            cursors.iter_mut().try_for_each(|cursor| self.top_up(cuboid, cursor, bytes))?;
            cursors.retain(|cursor| cursor.cells.is_some());
            let in_hand = cursors.iter().filter_map(|cursor| cursor.cells.as_ref());
            // No cell that is still unread can come before the least of the last cells in hand.
            let Some(bound) = in_hand.map(|cells| Vec::from_iter(cells.key(cells.len - 1))).min() else {
                return Ok(());
            };
            let mut round = Vec::new();
            for Cursor { cells, done, .. } in &mut cursors {
                let Some(own) = cells else { continue };
                let end = partition_point(*done..own.len, |row| own.key(row).le(bound.iter().copied()));
                match std::mem::replace(done, end) {
                    0 if end == own.len => round.extend(cells.take()),
                    start => round.extend((start < end).then(|| own.slice(start..end))),
                }
            }
            each(if round.len() == 1 { round.remove(0) } else { Cells::concat(round)?.sorted()? })?;
        }
    }

    /// Reads on once half of the cells in hand are merged, so that every round is a large one.
    fn top_up(&self, cuboid: usize, cursor: &mut Cursor<'_>, bytes: usize) -> Result<()> {
        if cursor.cells.as_ref().is_some_and(|cells| cursor.done < cells.len / 2) {
            return Ok(());
        }
        let (rest, mut more) =
            (cursor.cells.take().filter(|cells| cursor.done < cells.len), cursor.pages.read(bytes)?);
        let mut limb = 0;
        for &dimension in &self.site.schema.cuboids[cuboid].columns {
            if let (Some(cells), Some(ranks)) = (&mut more, self.ranks[dimension].get(cursor.piece)) {
                ranks.recode(&mut Arc::make_mut(&mut cells.keys[limb])[..]);
            }
            limb += self.parts[0].stored(dimension).limbs();
        }
        let all =
            Vec::from_iter(rest.map(|cells| cells.slice(cursor.done..cells.len)).into_iter().chain(more));
        (cursor.cells, cursor.done) = ((!all.is_empty()).then(|| Cells::concat(all)).transpose()?, 0);
        Ok(())
    }
}
