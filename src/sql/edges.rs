//! Answers a range of time whose ends lie within periods: the whole ones from a cube, and the rest from its files.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::logical_expr::Expr;

use super::current::Need;
use super::fit::Fit;
use super::query::Query;
use crate::build::with_rows;
use crate::error::Result;

impl Query<'_> {
    /// `None` unless the cube is fresh, and would answer but for those ends.
    pub fn with_edges(&self, fit: &Fit, more: &[Expr], tables: &[String]) -> Result<Option<RecordBatch>> {
        let (settings, model) = (self.planner.settings, fit.cube());
        let bound = model.bound()?;
        if bound.times.is_empty() || settings.cube_only || settings.as_built {
            return Ok(None);
        }
        let plan = || {
            let (at, mut others) = (self.cube_of(fit, tables).ok()?, fit.beyond_filter(more).ok()?);
            let (timed, uneven) = bound
                .times
                .iter()
                .find_map(|timed| Some((timed, timed.uneven(&mut others, &bound.tables)?)))?;
            let [inner, outer] = [&uneven.inner, &uneven.outer]
                .map(|own| fit.on_dimensions([&own[..], &others].concat()).ok());
            let (cube, outer) = (&self.planner.tables.cubes[at], outer?);
            let fresh = cube.staleness(Need::Rows(&outer), settings).ok()?.is_none()
                && !cube.is_without_sources().ok()?;
            self.planner.tables.check_complete(at, &outer).ok()?;
            fit.witnesses(&model.reader).ok().filter(|_| fresh)?;
            Some((cube, timed.rungs[0].1, uneven, inner?))
        };
        let Some((cube, time, uneven, inner)) = plan() else { return Ok(None) };
        let built = (&*model.reader, &model.definition, &cube.sources[..]);
        let (wider, (files, bytes)) =
            with_rows(built, &uneven.rest, (time, &uneven.edges), settings.memory_limit)?;
        let (sparing, reader) =
            wider.map_or((0, model.reader.clone()), |wider| (uneven.inner.len(), Arc::new(wider)));
        let (mut filter, mut ledger) = (fit.filter(&reader, inner)?, self.planner.ledger.lock());
        filter.sparing = sparing;
        ledger.report.source_bytes_read += bytes;
        ledger.report.passed_over.retain(|(own, _)| *own != model.definition.name);
        ledger.notice(format!(
            "reading {files} of the files of `{}` beside cube {}, for the rows where {}",
            cube.sources[0].name,
            model.definition.name,
            uneven.rest.replace('\n', ""),
        ));
        fit.aggregation.run(&reader, &filter, &mut ledger).map(Some)
    }
}
