//! All of a cuboid's cells, a slice at a time.

use super::Cube;
use super::cube::{find_dimensions, names};
use super::scan::{batch_of, columns_of};
use crate::error::Result;
use crate::lookup::{Filter, Request, Sets};
use crate::sql::Rows;

impl Cube {
    /// These dimensions and every measure, in no promised order. A stored cuboid whose cells each lie
    /// in one segment is streamed, and any other is rolled up in memory.
    pub fn export(&self, dimensions: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Rows> {
        let reader = self.reader()?;
        let (schema, by) = (reader.schema(), find_dimensions(&reader, &names(dimensions))?);
        let apart =
            reader.parts().count() == 1 || schema.segmenting.is_some_and(|time| by.contains(&time.dimension));
        let id = schema.holding(by.iter().copied());
        let stored = schema.cuboid(id).filter(|_| apart && id.dimensions().all(|at| by.contains(&at)));
        let mut slices: Vec<Option<(usize, usize, Sets)>> = Vec::new();
        for ((at, part), cuboid) in reader.parts().enumerate().zip(stored.into_iter().cycle()) {
            slices.extend(part.slices(cuboid)?.into_iter().map(|slice| Some((at, cuboid, slice))));
        }
        slices.extend(slices.is_empty().then_some(None));
        let mut batches = slices.into_iter().map(move |slice| {
            let request = Request { by: &by, measures: &reader.schema().measures };
            let answer = match slice {
                Some((part, cuboid, slice)) => reader.part(part).scan(cuboid, request, &slice)?,
                None => reader.scan(request, &Filter::default(), None)?,
            };
            batch_of(columns_of(&reader, request, &answer)?, answer.cells.len)
        });
        let first = batches.next().expect("there is at least one slice")?;
        Ok(Rows::of(first, batches))
    }
}
