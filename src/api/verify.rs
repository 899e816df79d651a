//! Checks a cube against its checksums, against itself, and against its source files.

use datafusion::arrow::array::ArrayRef;
use rayon::prelude::*;
use serde::Serialize;

use super::Store;
use super::stats::parents;
use crate::build;
use crate::error::{Error, Result};
use crate::lookup::{Answer, Part, Request};
use crate::measure::{Function, Measure};
use crate::model::{Definition, Value};

/// Sums of floats differ with the order in which they are added, by this part of the largest.
const FLOAT_TOLERANCE: f64 = 1e-6;

/// What has been found sound.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Verified {
    /// The segments, each checked against its checksums.
    pub segments: usize,
    /// The cells of all cuboids, each checked against its cuboid's parent.
    pub cells: u64,
    /// The segments that were also made again from their files. Those whose files have changed or
    /// expired cannot be.
    pub against_sources: usize,
}

impl Store {
    /// Reads all of a cube from disk, and perhaps its `sources` too. What is wrong with it is an error.
    pub fn verify(&self, cube: &str, sources: bool) -> Result<Verified> {
        let reader = self.read_anew(cube)?;
        let (schema, parents) = (reader.schema(), parents(reader.schema(), &reader.version.sizes()));
        reader.version.check_parts(&|_| true)?;
        let check = |part: Part<'_>| {
            let total = [Measure::rows(String::new())];
            let counted =
                part.scan(schema.base(), Request { by: &[], measures: &total }, &Default::default())?;
            if Value::from_array(&counted.measure(&total[0])?)? != [part.info.rows.into()] {
                return Err(damaged(part, schema.base(), "the catalog"));
            }
            let mut cuboids = parents.iter().enumerate();
            cuboids.try_for_each(|(at, parent)| compare(part, at, (part, parent.unwrap_or(at)), "its parent"))
        };
        Vec::from_iter(reader.parts()).into_par_iter().try_for_each(check)?;
        let mut against_sources = 0;
        if sources {
            let definition = Definition::parse(&reader.catalog().definition)?;
            let (fresh, ranges) = build::recomputed((
                &reader,
                &definition,
                &build::sources_as_built(&reader.version, &definition),
            ))?;
            for part in reader.parts().filter(|part| ranges.contains(&part.info.range)) {
                let again = fresh
                    .parts()
                    .find(|again| again.info.range == part.info.range && again.info.rows == part.info.rows);
                let again = again.ok_or_else(|| damaged(part, schema.base(), "its files"))?;
                compare(part, schema.base(), (again, schema.base()), "its files")?;
                against_sources += 1;
            }
        }
        let (segments, cells) =
            (&reader.catalog().segments, reader.parts().flat_map(|part| &part.info.cuboids));
        Ok(Verified { segments: segments.len(), cells: cells.map(|size| size.cells).sum(), against_sources })
    }
}

fn damaged(part: Part<'_>, cuboid: usize, other: &str) -> Error {
    let id = part.schema().cuboids[cuboid].id;
    Error::damaged(format!("cuboid {id} of segment {} disagrees with {other}, so it", part.info.id.0))
}

/// Fails unless a cuboid has its recorded cells, and they are what `other` rolls up to.
fn compare(part: Part<'_>, cuboid: usize, other: (Part<'_>, usize), called: &str) -> Result<()> {
    let schema = part.schema();
    // The items that a `top_n` keeps depend on the order of its merges.
    let measures = schema.measures.iter().filter(|measure| !matches!(measure.function, Function::TopN(_)));
    let (by, measures) = (
        &schema.cuboids[cuboid].columns,
        Vec::from_iter(measures.cloned().chain([Measure::rows(String::new())])),
    );
    let columns = |answer: Answer<'_>| -> Result<Vec<ArrayRef>> {
        by.iter()
            .map(|&at| answer.values(at))
            .chain(measures.iter().map(|measure| answer.measure(measure)))
            .collect()
    };
    let mut cells = 0;
    for slice in part.slices(cuboid)? {
        let request = Request { by, measures: &measures };
        let (own, theirs) = (
            columns(part.scan(cuboid, request, &slice)?)?,
            columns(other.0.scan(other.1, request, &slice)?)?,
        );
        cells += own[0].len() as u64;
        for (at, (own, theirs)) in
            own.iter().zip(&theirs).enumerate().filter(|(_, (own, theirs))| own != theirs)
        {
            let estimated = at
                .checked_sub(by.len())
                .is_some_and(|at| matches!(measures[at].function, Function::ApproxDistinct(_)));
            if at < by.len()
                || !(estimated || own.data_type().is_floating())
                || !nearly_equal(own, theirs, estimated)?
            {
                return Err(damaged(part, cuboid, called));
            }
        }
    }
    (cells == part.info.cuboids[cuboid].cells)
        .then_some(())
        .ok_or_else(|| damaged(part, cuboid, "the catalog"))
}

fn nearly_equal(a: &ArrayRef, b: &ArrayRef, estimated: bool) -> Result<bool> {
    let floats = |array: &ArrayRef| {
        Result::<_>::Ok(Vec::from_iter(Value::from_array(array)?.iter().map(Value::as_f64)))
    };
    let (a, b, tolerance) = (floats(a)?, floats(b)?, if estimated { 0.05 } else { FLOAT_TOLERANCE });
    let largest =
        a.iter().flatten().filter(|_| !estimated).fold(1.0, |largest, value| value.abs().max(largest));
    let near = |(a, b): (&Option<f64>, &Option<f64>)| match (a, b) {
        (Some(a), Some(b)) => a.total_cmp(b).is_eq() || (a - b).abs() <= tolerance * a.abs().max(largest),
        _ => a == b,
    };
    Ok(a.len() == b.len() && a.iter().zip(&b).all(near))
}
