//! Reads all of one segment's cuboid, a bounded piece at a time.

use super::answer::Answer;
use super::scan::Read;
use super::walk::Walk;
use super::{Part, Request, Sets};
use crate::cells::Cells;
use crate::codec::{Code, CodeSet, Page, Rows, Shard};
use crate::error::Result;

/// About the most cells in a slice.
const SLICE_CELLS: usize = 1 << 20;

/// One shard's cells in key order, with the limbs of the cuboid's columns and every state.
pub struct Pages<'a> {
    part: Part<'a>,
    cuboid: usize,
    shard: Shard,
    /// The least key that is still to come.
    next: Option<Vec<u32>>,
}

impl Pages<'_> {
    /// Whole pages, until they take about `bytes` of memory. `None` at the end.
    pub fn read(&mut self, bytes: usize) -> Result<Option<Cells>> {
        let (cuboid, every) = (self.part.cuboid(self.cuboid), Sets::default());
        let (Some(mut key), Some(walk)) = (self.next.take(), Walk::new(cuboid, &every)) else {
            return Ok(None);
        };
        let (mut pages, mut taken, mut more, mut buffer) = (Vec::new(), 0, false, Vec::new());
        cuboid.seek_pages(self.shard, &mut key, |page: Page, key| {
            let sketches =
                |state| Ok(cuboid.sketches(self.shard, &page, state, &Rows::Run(0..page.cells()))?.0);
            let cells = Cells::of_page(&page, &self.part.reader.states, &mut buffer, sketches)?;
            taken += cells.heap_bytes() + 64 * (cells.keys.len() + cells.lanes.len());
            pages.push(cells);
            let goes_on = walk.advance(key);
            more = goes_on && taken >= bytes;
            Ok(goes_on && !more)
        })?;
        self.next = more.then_some(key);
        (!pages.is_empty()).then(|| Cells::concat(pages)).transpose()
    }
}

impl<'a> Part<'a> {
    /// One for each shard of the cuboid at this position in the schema.
    pub fn pages(self, cuboid: usize) -> impl Iterator<Item = Pages<'a>> {
        let first = Walk::new(self.cuboid(cuboid), &Sets::default()).map(|walk| walk.first());
        (0..self.info.cuboids[cuboid].shards).map(move |shard| Pages {
            part: self,
            cuboid,
            shard: Shard(shard),
            next: first.clone(),
        })
    }

    /// Filters on a cuboid's first column that share its cells out among them.
    pub fn slices(self, at: usize) -> Result<Vec<Sets>> {
        let cuboid = self.cuboid(at);
        let (Some(index), Some((dimension, limbs))) = (cuboid.index(Shard(0))?, cuboid.state.columns.first())
        else {
            return Ok(vec![Sets::default()]);
        };
        let step =
            (SLICE_CELLS / self.schema().cells_per_page as usize / usize::from(cuboid.state.shards)).max(1);
        let ends = (step..index.pages).step_by(step).map(|page| Code(index.key(page)[limbs.clone()].into()));
        let (mut rest, mut slices) = (self.stored(*dimension).codes().clone(), Vec::new());
        for end in ends {
            let slice = CodeSet::between(Some(Code::null(limbs.len())), Some(end)).intersection(&rest);
            rest = rest.without(&slice);
            slices.push(slice);
        }
        let slices = slices.into_iter().chain([rest]).filter(|codes| !codes.is_empty());
        Ok(slices.map(|codes| Sets { sets: vec![(*dimension, codes)], residuals: Vec::new() }).collect())
    }

    /// Reads one of this segment's slices from the cuboid at this position in the schema.
    pub fn scan(self, cuboid: usize, request: Request<'a>, slice: &Sets) -> Result<Answer<'a>> {
        self.reader.read(&[Read { part: self, cuboid, sets: slice }], request)
    }
}
