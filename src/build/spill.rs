//! Cells that wait on disk, packed as pages are.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::cells::{Cells, Partial};
use crate::codec::{Page, PageWriter, Rows, StateColumn, dictionary, record};
use crate::error::{Error, Place, Result};
use crate::measure::StateKind;

const PAGE_CELLS: usize = 1 << 16;

pub struct Spill {
    file: File,
    end: AtomicU64,
    states: Vec<StateColumn>,
}

/// Where some cells lie in a spill.
pub struct Spilled(Arc<Spill>, u64, usize);

fn put(bytes: &[u8], out: &mut Vec<u8>) {
    record::write(&bytes.len(), out);
    out.extend(bytes);
}

impl Spill {
    pub fn new(file: File, states: impl Iterator<Item = StateKind>) -> Arc<Self> {
        Arc::new(Self { file, end: AtomicU64::new(0), states: StateColumn::layout(states) })
    }

    /// `partial` has at least one cell.
    pub fn write(self: &Arc<Self>, partial: Partial) -> Result<Spilled> {
        let (Partial { dictionaries, cells }, mut out) = (Partial::merge(vec![partial])?, Vec::new());
        record::write(&(dictionaries.len(), cells.len), &mut out);
        for values in dictionaries {
            put(&if values.len() > 0 { dictionary::encode(&values) } else { Vec::new() }, &mut out);
        }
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
        Ok(Spilled(self.clone(), start, out.len()))
    }
}

impl Spilled {
    pub fn read(self) -> Result<Partial> {
        let (Self(spill, start, len), damaged) = (self, || Error::damaged("a spill file"));
        let (mut bytes, mut buffer) = (vec![0; len], Vec::new());
        spill.file.read_exact_at(&mut bytes, start)?;
        let ((columns, mut left), rest) = record::read::<(usize, usize)>(&bytes).ok_or_else(damaged)?;
        let mut entries = record::entries(rest);
        let mut next = || entries.next().ok_or_else(damaged);
        let values = |block: &[u8]| {
            if block.is_empty() { Ok(Arc::default()) } else { dictionary::decode(block).map(Arc::new) }
        };
        let (dictionaries, mut pages) =
            ((0..columns).map(|_| values(next()?)).collect::<Result<_>>()?, Vec::new());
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
