//! Prints a cube's sizes, real or estimated.

use std::collections::HashMap;
use std::io::Write;
use std::sync::Arc;

use cubekv::arrow::array::{ArrayRef, Float64Array, UInt64Array};
use cubekv::{CubeStats, CuboidId, CuboidStats, Result};
use indicatif::{DecimalBytes, HumanCount};

use super::output::{Format, print_json, print_rows, printable, rows_of, stdout, texts};

pub fn print(stats: &CubeStats, format: Format) -> Result<()> {
    let cuboids = stats.cuboids.iter();
    let count = |own: fn(&CuboidStats) -> Option<u64>| -> ArrayRef {
        Arc::new(UInt64Array::from_iter(cuboids.clone().map(own)))
    };
    let ratio = |own: fn(&CuboidStats) -> Option<f64>| -> ArrayRef {
        Arc::new(Float64Array::from_iter(cuboids.clone().map(own)))
    };
    match format {
        Format::Json => print_json(stats),
        Format::Table => print_tree(stats),
        Format::Csv => {
            let columns = [
                ("id", count(|cuboid| Some(cuboid.id.0))),
                ("dimensions", texts(cuboids.clone().map(|cuboid| cuboid.dimensions.join(", ")))),
                ("cells", count(|cuboid| Some(cuboid.cells))),
                ("bytes", count(|cuboid| Some(cuboid.bytes))),
                ("key_bytes", count(|cuboid| Some(cuboid.key_bytes))),
                ("density", ratio(|cuboid| Some(cuboid.density))),
                ("parent", count(|cuboid| Some(cuboid.parent?.0))),
                ("percent_of_parent", ratio(|cuboid| cuboid.percent_of_parent)),
                ("shards", count(|cuboid| Some(cuboid.shards.into()))),
                ("shard_skew", ratio(|cuboid| cuboid.shard_skew)),
                ("estimated_cells", count(|cuboid| cuboid.estimated_cells)),
            ];
            print_rows(&rows_of(columns)?, format)
        }
    }
}

pub fn summary(stats: &CubeStats) -> String {
    format!(
        "{} cuboids, {} cells, {} on disk ({:.1} bytes per cell)\nexpansion rate {:.1}% of {} of source files\nrowkey order: {}",
        HumanCount(stats.cuboid_count),
        HumanCount(stats.cells),
        DecimalBytes(stats.bytes),
        stats.bytes as f64 / stats.cells.max(1) as f64,
        stats.expansion_percent,
        DecimalBytes(stats.source_bytes),
        printable(&stats.rowkey.join(", ")),
    )
}

fn details(stats: &CubeStats) -> Vec<String> {
    let [keys, measures, dictionaries] =
        [stats.key_bytes, stats.measure_bytes, stats.dictionary_bytes].map(DecimalBytes);
    let mut lines = vec![
        format!("{} rows in {} segment(s)", HumanCount(stats.rows), stats.segments),
        format!(
            "before block compression: {keys} of keys, {measures} of measures, {dictionaries} of dictionaries"
        ),
    ];
    lines.extend(
        stats.hll_precision.map(|precision| format!("estimated, with HyperLogLog of precision {precision}")),
    );
    lines.extend(stats.sampling_error_percent.map(|error| {
        format!(
            "too many cuboids to build; {} of them were sized, which leaves a standard error of {error:.1}%",
            stats.cuboids.len()
        )
    }));
    lines.extend(stats.estimated_cells.zip(stats.estimated_bytes).map(|(cells, bytes)| {
        let off = |estimated: u64, real: u64| 100.0 * (estimated as f64 / real.max(1) as f64 - 1.0);
        let (cells_off, bytes_off) = (off(cells, stats.cells), off(bytes, stats.bytes));
        format!(
            "the estimate was {} cells ({cells_off:+.1}%) and {} ({bytes_off:+.1}%)",
            HumanCount(cells),
            DecimalBytes(bytes)
        )
    }));
    let skews = stats.cuboids.iter().filter_map(|cuboid| Some((cuboid.shard_skew?, cuboid)));
    lines.extend(skews.clone().max_by(|a, b| a.0.total_cmp(&b.0)).map(|(skew, worst)| {
        let (count, shards) = (skews.count(), worst.shards);
        format!("{count} cuboids have {shards} shards; at worst, in cuboid {}, one holds {skew:.2} times its share", worst.id)
    }));
    let idle = stats.cuboids.iter().filter(|cuboid| cuboid.hardly_shrinks);
    let (count, bytes) = (idle.clone().count(), DecimalBytes(idle.map(|cuboid| cuboid.bytes).sum()));
    lines.extend((count > 0).then(|| {
        format!("{count} cuboids, of {bytes}, keep over 90% of their parent's cells; they are marked *")
    }));
    lines.push(format!("\n{:>13} {:>10}  dimension", "values", "dictionary"));
    lines.extend(stats.dimensions.iter().map(|own| {
        let (values, bytes) =
            (HumanCount(own.values).to_string(), DecimalBytes(own.dictionary_bytes).to_string());
        format!("{values:>13} {bytes:>10}  {}, {}", printable(&own.name), own.encoding)
    }));
    lines
}

/// Each cuboid stands under its smallest parent.
fn print_tree(stats: &CubeStats) -> Result<()> {
    let mut children: HashMap<Option<CuboidId>, Vec<&CuboidStats>> = HashMap::new();
    stats.cuboids.iter().for_each(|cuboid| children.entry(cuboid.parent).or_default().push(cuboid));
    let (mut out, compared) = (stdout(), stats.cuboids.iter().any(|cuboid| cuboid.estimated_cells.is_some()));
    let estimate = |text: &str| if compared { format!(" {text:>13}") } else { String::new() };
    writeln!(out, "{}\n{}\n", summary(stats), details(stats).join("\n"))?;
    writeln!(
        out,
        "{:>13}{} {:>10} {:>8} {:>9}   cuboid",
        "cells",
        estimate("estimated"),
        "bytes",
        "density",
        "of parent"
    )?;
    let mut pending = Vec::from_iter(children[&None].iter().map(|&base| (base, String::new(), "")));
    while let Some((cuboid, indent, branch)) = pending.pop() {
        writeln!(
            out,
            "{:>13}{} {:>10} {:>7.2}% {:>9}{}  {indent}{branch}{} ({})",
            HumanCount(cuboid.cells).to_string(),
            estimate(&cuboid.estimated_cells.map(|cells| HumanCount(cells).to_string()).unwrap_or_default()),
            DecimalBytes(cuboid.bytes).to_string(),
            100.0 * cuboid.density,
            cuboid.percent_of_parent.map(|percent| format!("{percent:.1}%")).unwrap_or_default(),
            if cuboid.hardly_shrinks { '*' } else { ' ' },
            cuboid.id,
            printable(&cuboid.dimensions.join(", ")),
        )?;
        let indent = indent + &branch.replace("├─", "│ ").replace("└─", "  ");
        for (at, &child) in children.get(&Some(cuboid.id)).into_iter().flatten().enumerate() {
            pending.push((child, indent.clone(), if at == 0 { "└─" } else { "├─" }));
        }
    }
    Ok(out.flush()?)
}
