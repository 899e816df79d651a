//! A file of base cells that needs nothing else to be read: it has its own dictionaries, and the
//! value behind each of its ids. So it does not matter which attempt at a task made it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;

use roaring::RoaringBitmap;
use xxhash_rust::xxh3::xxh3_64;

use crate::build::assembly::fill;
use crate::build::budget::Budget;
use crate::build::ids::{FIRST_MAPPED, IdMap};
use crate::build::pile::Chunk;
use crate::build::spill::{pack, unpack};
use crate::cells::Partial;
use crate::codec::{StateColumn, record};
use crate::error::{Error, Place, Result};
use crate::measure::{Lane, StateKind};
use crate::model::Values;
use crate::store::Schema;

/// The most that is merged into one piece of a parcel, so that a task with less memory can read it.
const MOST_PIECE_BYTES: usize = 256 << 20;

/// For each state, the gaps between the ids that stand for values, and those values.
type Meanings = Vec<(Vec<u64>, Values)>;

/// Merges cells as far as memory allows, and writes them.
pub fn write(
    path: &Path,
    chunks: impl Iterator<Item = Result<Chunk>>,
    ids: &[IdMap<'_>],
    budget: Budget,
) -> Result<()> {
    let (mut file, mut chunks) = (File::create(path).at(path)?, chunks.peekable());
    while let Some(some) = fill(&mut chunks, budget.piece().min(MOST_PIECE_BYTES)) {
        let Partial { dictionaries, cells } =
            Partial::merge(some?.into_iter().map(Chunk::load).collect::<Result<_>>()?)?;
        let (shared, mut piece) = (vec![None; dictionaries.len()], Vec::new());
        let meanings = cells.lanes.iter().zip(ids).map(|(lane, ids)| {
            let mut used = RoaringBitmap::new();
            if let Lane::Sketches(StateKind::Ids, sets) = &**lane {
                used.extend(sets.iter().flat_map(|set| set.ids()).filter(|&id| id >= FIRST_MAPPED));
            }
            (record::gaps(&Vec::from_iter(used.iter().map(u64::from))), ids.values_of(used.iter()))
        });
        record::write(&Meanings::from_iter(meanings), &mut piece);
        piece.extend(pack(&mut Partial { dictionaries, cells: cells.sorted()? }, &shared));
        let head = [piece.len() as u64, xxh3_64(&piece)].map(u64::to_le_bytes).concat();
        file.write_all(&head).and_then(|()| file.write_all(&piece)).at(path)?;
    }
    Ok(())
}

/// A parcel's cells, with the ids that `ids` gives their values. It fails unless they have `rows` rows,
/// which is what keeps a lost or a doubled piece from counting.
pub fn read<'a>(
    path: &Path,
    rows: u64,
    schema: &'a Schema,
    ids: &'a [IdMap<'a>],
) -> impl Iterator<Item = Result<Chunk>> + Send + use<'a> {
    let (mut file, mut left) = (File::open(path).map(BufReader::new).at(path), i128::from(rows));
    let states = StateColumn::layout(schema.states.iter().map(|state| state.kind));
    let broken = || Error::from(io::Error::other("a task's cells did not arrive whole"));
    let mut next = move || {
        let file = file.as_mut().map_err(|error| error.clone())?;
        if file.fill_buf()?.is_empty() {
            return (left == 0).then_some(None).ok_or_else(broken);
        }
        let (mut head, mut piece) = ([[0; 8]; 2], Vec::new());
        file.read_exact(head.as_flattened_mut())?;
        let [len, hash] = head.map(u64::from_le_bytes);
        file.take(len).read_to_end(&mut piece)?;
        let checked = Some(&piece[..]).filter(|piece| xxh3_64(piece) == hash);
        let (meanings, packed) = checked.and_then(record::read::<Meanings>).ok_or_else(broken)?;
        let mut partial = unpack(packed, vec![None; schema.stored().len()], &states)?;
        for ((lane, (gaps, values)), ids) in partial.cells.lanes.iter_mut().zip(meanings).zip(ids) {
            if let (1.., Lane::Sketches(_, sets)) = (gaps.len(), Arc::make_mut(lane)) {
                let ours = foldhash::HashMap::from_iter(
                    record::from_gaps(gaps).into_iter().zip(ids.ids_of(&values)?),
                );
                sets.iter_mut().for_each(|set| set.rename(|id| ours.get(&id.into()).copied().unwrap_or(id)));
            }
        }
        if let Lane::Sums(counts) = &*partial.cells.lanes[0] {
            left -= i128::from(counts.magnitude());
        }
        Ok(Some(Chunk::Held(partial)))
    };
    std::iter::from_fn(move || next().transpose())
}
