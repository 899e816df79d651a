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

/// The most that is read from one piece at a time.
const MOST_READ_BYTES: usize = 1 << 19;
/// The cells that are gathered from the pieces and sorted together. More would leave the CPU's cache.
const ROUND_BYTES: usize = 1 << 21;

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
    let mut sizes = vec![CuboidSize::default(); shards.len()];
    let mut indexes = Vec::new();
    for (at, (index, counts)) in done {
        indexes.push(index);
        tasks[at].iter().zip(counts).for_each(|(&(cuboid, ..), size)| sizes[cuboid].add_shard(size));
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
    cells: Cells,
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
        self.stream(cuboid, None, |_, len| {
            cells += len as u64;
            Ok(())
        })?;
        Ok(self.site.shards(id, cells))
    }

    /// Writes some shards. Gives their page indexes, and the size of each.
    fn write(&self, task: &[(usize, u16, u16)]) -> Result<(Entries, Vec<CuboidSize>)> {
        let (mut runs, mut indexes, mut sizes) = ([Vec::new(), Vec::new()], Entries::default(), Vec::new());
        let page_cells = self.site.schema.cells_per_page as usize;
        for &(cuboid, shard, shards) in task {
            let layout = self.site.schema.key_layout(&self.site.schema.cuboids[cuboid], self.codes);
            let pager = Pager { layout: &layout, shard: Shard(shard), page_cells };
            let (mut index, mut size) = (Vec::new(), CuboidSize::default());
            let page = |cells: &Cells, len: usize| {
                let columns = Vec::from_iter(cells.keys.iter().map(|limbs| (None, &limbs[..])));
                let (written, more) = pager.pages(&columns, &cells.lanes, 0..len);
                Pager::index(&written[0], &mut index);
                size.add_pages(more);
                runs.iter_mut().zip(written).try_for_each(|(run, entries)| {
                    run.push(entries);
                    let full = run.iter().map(Entries::bytes).sum::<usize>() >= self.site.budget.file_bytes();
                    if full { self.files.write(&std::mem::take(run)) } else { Ok(()) }
                })
            };
            self.stream(cuboid, (shards > 1).then_some(shard), page)?;
            size.add_pages(pager.push_index(&index, &mut indexes));
            sizes.push(size);
        }
        runs.iter().try_for_each(|run| self.files.write(run))?;
        Ok((indexes, sizes))
    }

    /// Merges one shard, or all as one. `each` is given sorted cells and how many of them to take, which
    /// until the end is a whole number of pages.
    fn stream(
        &self,
        cuboid: usize,
        shard: Option<u16>,
        mut each: impl FnMut(&Cells, usize) -> Result<()>,
    ) -> Result<()> {
        let shards = if shard.is_some() { 1 } else { usize::from(self.parts[0].info.cuboids[cuboid].shards) };
        let (bytes, mut cursors) =
            (MOST_READ_BYTES.min(self.site.budget.per_thread() / self.parts.len() / shards), Vec::new());
        for (piece, part) in self.parts.iter().enumerate() {
            for (_, mut pages) in
                (0..).zip(part.pages(cuboid)).filter(|&(own, _)| shard.is_none_or(|shard| shard == own))
            {
                cursors.extend(self.read(cuboid, piece, &mut pages, bytes)?.map(|cells| Cursor {
                    piece,
                    pages,
                    cells,
                    done: 0,
                }));
            }
        }
        let Some(Cursor { cells: first, .. }) = cursors.first() else { return Ok(()) };
        let page_cells = self.site.schema.cells_per_page as usize;
        let (mut round, full) =
            (first.slice(0..0), (ROUND_BYTES * first.len / first.heap_bytes()).max(page_cells));
        // No cell that is still unread can come before the least of the last cells in hand.
        while let Some(least) =
            cursors.iter().map(|cursor| &cursor.cells).min_by(|a, b| a.key(a.len - 1).cmp(b.key(b.len - 1)))
        {
            let bound = Vec::from_iter(least.key(least.len - 1));
            for Cursor { piece, pages, cells, done } in &mut cursors {
                let within = |row| cells.key(row).le(bound.iter().copied());
                if within(*done) {
                    let end = partition_point(*done..cells.len, within);
                    round.extend(cells, std::mem::replace(done, end)..end);
                }
                if *done == cells.len
                    && let Some(more) = self.read(cuboid, *piece, pages, bytes)?
                {
                    (*cells, *done) = (more, 0);
                }
            }
            cursors.retain(|cursor| cursor.done < cursor.cells.len);
            if round.len >= full || cursors.is_empty() {
                let sorted = round.sorted()?;
                let taken =
                    if cursors.is_empty() { sorted.len } else { sorted.len / page_cells * page_cells };
                each(&sorted, taken)?;
                round = sorted.slice(taken..sorted.len);
                round.reserve(if cursors.is_empty() { 0 } else { 2 * full });
            }
        }
        Ok(())
    }

    /// A piece's next cells, in the merged codes.
    fn read(
        &self,
        cuboid: usize,
        piece: usize,
        pages: &mut Pages<'_>,
        bytes: usize,
    ) -> Result<Option<Cells>> {
        let (Some(mut cells), mut limb) = (pages.read(bytes)?, 0) else { return Ok(None) };
        for &dimension in &self.site.schema.cuboids[cuboid].columns {
            if let Some(ranks) = self.ranks[dimension].get(piece) {
                ranks.recode(&mut Arc::make_mut(&mut cells.keys[limb])[..]);
            }
            limb += self.parts[0].stored(dimension).limbs();
        }
        Ok(Some(cells))
    }
}
