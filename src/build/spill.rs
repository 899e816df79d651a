//! Cells that wait on disk, packed as pages are.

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
    /// The dictionaries that are in memory anyway.
    shared: Vec<Option<Arc<Values>>>,
}

impl Spill {
    pub fn new(file: File, states: impl Iterator<Item = StateKind>) -> Arc<Self> {
        Arc::new(Self { file, end: AtomicU64::new(0), states: StateColumn::layout(states) })
    }

    /// `partial` has at least one cell.
    pub fn write(
        self: &Arc<Self>,
        mut partial: Partial,
        shared: Vec<Option<Arc<Values>>>,
    ) -> Result<Spilled> {
        let mut out = Vec::new();
        for column in (0..shared.len()).filter(|&column| shared[column].is_none()) {
            partial.trim(column);
            let values = &partial.dictionaries[column];
            put(&if values.len() > 0 { dictionary::encode(values) } else { Vec::new() }, &mut out);
        }
        let (weight, cells) = (partial.weight(), partial.cells);
        let mut writer = PageWriter::default();
        for start in (0..cells.len).step_by(PAGE_CELLS) {
            let (rows, mut page, mut chunks) =
                (start..cells.len.min(start + PAGE_CELLS), Vec::new(), Vec::new());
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
        let start = self.end.fetch_add(out.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(&out, start).within(|| "spilling to the store's disk")?;
        Ok(Spilled { spill: self.clone(), start, len: out.len(), cells: cells.len, weight, shared })
    }
}

impl Spilled {
    pub fn read(self) -> Result<Partial> {
        let Self { spill, start, len, cells: mut left, shared, .. } = self;
        let (mut bytes, mut buffer, mut pages) = (vec![0; len], Vec::new(), Vec::new());
        spill.file.read_exact_at(&mut bytes, start)?;
        let (mut unread, damaged) = (&bytes[..], || Error::damaged("a spill file"));
        let mut next = || record::take(&mut unread).ok_or_else(damaged);
        let mut values = || match next()? {
            [] => Ok(Arc::default()),
            block => dictionary::decode(block).map(Arc::new),
        };
        let dictionaries =
            shared.into_iter().map(|shared| shared.map_or_else(&mut values, Ok)).collect::<Result<_>>()?;
        while left > 0 {
            let (key, page) = record::read::<Vec<u32>>(next()?).ok_or_else(damaged)?;
            let page = Page::decode(page, &key, spill.states.last().map_or(0, |state| state.end()))?;
            left -= page.cells();
            let rows = Rows::Run(0..page.cells());
            pages.push(Cells::of_page(&page, &spill.states, &mut buffer, |state| {
                page.sketches(spill.states[state], &rows, |_| next())
            })?);
        }
        Ok(Partial { dictionaries, cells: Cells::concat(pages)? })
    }
}
