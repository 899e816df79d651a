//! Cells that wait on disk or travel, packed as pages are.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::cells::{Cells, Partial};
use crate::codec::record::put;
use crate::codec::{Page, PageWriter, Rows, StateColumn, dictionary, record};
use crate::error::{Error, Place, Result};
use crate::measure::StateKind;
use crate::model::Values;

const PAGE_CELLS: usize = 1 << 16;

/// For each key column, its dictionary if that is in memory anyway, and so is not packed.
type Shared = Vec<Option<Arc<Values>>>;

pub struct Spill {
    file: File,
    end: AtomicU64,
    states: Vec<StateColumn>,
}

/// Where some cells lie in a spill.
pub struct Spilled {
    spill: Arc<Spill>,
    start: u64,
    len: usize,
    pub cells: usize,
    pub weight: usize,
    shared: Shared,
}

impl Spill {
    pub fn new(file: File, states: impl Iterator<Item = StateKind>) -> Arc<Self> {
        Arc::new(Self { file, end: AtomicU64::new(0), states: StateColumn::layout(states) })
    }

    pub fn write(self: &Arc<Self>, mut partial: Partial, shared: Shared) -> Result<Spilled> {
        let out = pack(&mut partial, &shared);
        let start = self.end.fetch_add(out.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(&out, start).within(|| "spilling to the store's disk")?;
        let (cells, weight) = (partial.cells.len, partial.weight());
        Ok(Spilled { spill: self.clone(), start, len: out.len(), cells, weight, shared })
    }
}

impl Spilled {
    pub fn read(&self) -> Result<Partial> {
        let mut bytes = vec![0; self.len];
        self.spill.file.read_exact_at(&mut bytes, self.start)?;
        unpack(&bytes, self.shared.clone(), &self.spill.states)
    }
}

/// `partial` has at least one cell. The dictionaries that are packed are left just the values in use.
pub fn pack(partial: &mut Partial, shared: &Shared) -> Vec<u8> {
    let mut out = Vec::new();
    for column in (0..shared.len()).filter(|&column| shared[column].is_none()) {
        partial.trim(column);
        let values = &partial.dictionaries[column];
        put(&if values.len() > 0 { dictionary::encode(values) } else { Vec::new() }, &mut out);
    }
    let (cells, mut writer) = (&partial.cells, PageWriter::default());
    for start in (0..cells.len).step_by(PAGE_CELLS) {
        let (rows, mut page, mut chunks) = (start..cells.len.min(start + PAGE_CELLS), Vec::new(), Vec::new());
        cells.keys.iter().for_each(|codes| writer.limbs(&codes[rows.clone()]));
        cells
            .lanes
            .iter()
            .for_each(|lane| writer.states(lane, rows.clone(), |_, chunk| put(chunk, &mut chunks)));
        record::write(&Vec::from_iter(cells.key(rows.end - 1)), &mut page);
        writer.finish(rows.len(), &mut page);
        put(&page, &mut out);
        out.extend(chunks);
    }
    out
}

pub fn unpack(mut bytes: &[u8], shared: Shared, states: &[StateColumn]) -> Result<Partial> {
    let (mut buffer, mut pages, damaged) = (Vec::new(), Vec::new(), || Error::damaged("a spill file"));
    let mut values = || match record::take(&mut bytes).ok_or_else(damaged)? {
        [] => Ok(Arc::default()),
        block => dictionary::decode(block).map(Arc::new),
    };
    let dictionaries =
        shared.into_iter().map(|shared| shared.map_or_else(&mut values, Ok)).collect::<Result<_>>()?;
    while !bytes.is_empty() {
        let mut next = || record::take(&mut bytes).ok_or_else(damaged);
        let (key, page) = record::read::<Vec<u32>>(next()?).ok_or_else(damaged)?;
        let page = Page::decode(page, &key, states.last().map_or(0, |state| state.end()))?;
        let rows = Rows::Run(0..page.cells());
        pages.push(Cells::of_page(&page, states, &mut buffer, |state| {
            page.sketches(states[state], &rows, |_| next())
        })?);
    }
    Ok(Partial { dictionaries, cells: Cells::concat(pages)? })
}
