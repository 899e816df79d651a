//! A build from start to finish.

use std::path::Path;
use std::time::Instant;

use super::base::{self, Base};
use super::cuboids::{self, Parent};
use super::encode::Encoder;
use super::star::{FACT, Star};
use super::{BuildOptions, BuildReport, JoinReport, Stage};
use crate::cells::Partial;
use crate::error::{Error, ErrorKind, Result};
use crate::measure::{Function, Lane, Measure};
use crate::model::{ColumnType, Definition, Design};
use crate::source::SourceTable;
use crate::store::{
    Catalog, CuboidLayout, JoinStats, Schema, SegmentId, SegmentInfo, SegmentWriter, SourceInfo, StoreFolder,
    Writer,
};

/// Builds a cube and publishes it in place of any of its name.
pub fn build(store: &StoreFolder, definition: &Definition, options: &BuildOptions) -> Result<BuildReport> {
    let threads = rayon::ThreadPoolBuilder::new().num_threads(options.threads).stack_size(8 << 20).build();
    threads.map_err(|error| Error::new(ErrorKind::Io, error))?.install(|| run(store, definition, options))
}

fn run(store: &StoreFolder, definition: &Definition, options: &BuildOptions) -> Result<BuildReport> {
    let (started, design) = (Instant::now(), Design::of(definition)?);
    let writer = Writer::lock(store)?;
    let number = writer.next_number(&definition.name)?;
    options.report(Stage::Tables, 0, 1);
    let star = Star::bind(definition, &design, options)?;
    let Base { partial, rows, joins } = base::aggregate(&star, options)?;
    let sources = sources(&star)?;
    star.tables.iter().try_for_each(|(_, table)| table.check_unchanged())?;

    options.report(Stage::Cuboids, 0, design.cuboids.len() as u64);
    let schema = schema(&star, &design, &partial);
    let (encoder, dictionaries) = Encoder::new(&design, &schema, &partial.dictionaries, &partial.cells)?;
    let columns = schema.cuboids[schema.cuboids.len() - 1].columns.clone();
    let base = Parent { cells: partial.cells.roll_up(columns.iter().copied())?, columns };
    drop(partial.dictionaries);
    let id = SegmentId(number);
    let segment = SegmentWriter::create(&writer.segment_path(&definition.name, id), design.compression)?;
    let cuboids = cuboids::write(base, &schema.cuboids, &encoder, dictionaries, &segment, options)?;
    let segment =
        SegmentInfo { id, rows, bytes: segment.finish()?, joins, dimensions: encoder.codes, cuboids };

    let catalog = Catalog {
        name: definition.name.clone(),
        version: number,
        definition: definition.to_toml()?,
        folders: folders(&definition.folder, store.path())?,
        sources,
        schema,
        segments: vec![segment],
    };
    writer.publish(&catalog)?;
    Ok(report(&star, &catalog.segments[0], started))
}

fn schema(star: &Star, design: &Design, base: &Partial) -> Schema {
    let rowkey = design.rowkey(&base.dictionaries.iter().map(|values| values.len()).collect::<Vec<_>>());
    // A sum of integers that can pass 64 bits is given as a decimal, so that no read overflows.
    let widened = |measure: &Measure| match &*base.cells.lanes[measure.state] {
        Lane::Sums(sums)
            if measure.function == Function::Sum
                && measure.result == ColumnType::Integer
                && !sums.is_narrow() =>
        {
            Measure {
                result: ColumnType::Decimal { precision: ColumnType::MAX_DIGITS, scale: 0 },
                ..measure.clone()
            }
        }
        _ => measure.clone(),
    };
    Schema {
        dimensions: star.dimensions.iter().map(|(dimension, _)| dimension.clone()).collect(),
        states: star.states.iter().map(|(state, _)| state.clone()).collect(),
        measures: star.measures.iter().map(widened).collect(),
        cuboids: design
            .cuboids
            .iter()
            .map(|&id| CuboidLayout { id, columns: design.columns(id, &rowkey) })
            .collect(),
        rowkey,
        shard_by: design.shard_by,
        cells_per_page: design.cells_per_page,
    }
}

fn folders(definition: &Path, store: &Path) -> Result<[String; 2]> {
    let absolute = Path::new(".").join(definition).canonicalize()?;
    let relative = pathdiff::diff_paths(&absolute, store.canonicalize()?).unwrap_or_else(|| absolute.clone());
    Ok([absolute, relative].map(|path| path.to_string_lossy().into_owned()))
}

fn sources(star: &Star) -> Result<Vec<SourceInfo>> {
    let describe = |(name, table): (&String, &SourceTable)| {
        Ok(SourceInfo {
            table: name.clone(),
            columns: table
                .schema()
                .fields()
                .iter()
                .map(|field| (field.name().clone(), field.data_type().to_string()))
                .collect(),
            files: table.hashed_fingerprints()?,
        })
    };
    star.distinct_tables().map(describe).collect()
}

fn report(star: &Star, segment: &SegmentInfo, started: Instant) -> BuildReport {
    let joins = star.joins.iter().zip(&segment.joins);
    let blank_rows = star.distinct_tables().map(|(name, table)| (name.clone(), table.blank_rows));
    BuildReport {
        rows_read: star.tables[FACT].1.rows,
        rows: segment.rows,
        cuboids: segment.cuboids.len(),
        cells: segment.cuboids.iter().map(|cuboid| cuboid.cells).sum(),
        bytes: segment.bytes,
        joins: joins
            .map(|(join, &JoinStats { unmatched, .. })| JoinReport {
                role: join.role.clone(),
                unmatched,
                dropped: join.inner,
            })
            .collect(),
        blank_rows: blank_rows.filter(|&(_, rows)| rows > 0).collect(),
        elapsed: started.elapsed(),
    }
}
