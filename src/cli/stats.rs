//! Prints a cube's sizes.

use std::collections::HashMap;
use std::io::Write;

use cubekv::{CubeStats, CuboidId, CuboidStats, Result};
use indicatif::{DecimalBytes, HumanCount};

use super::output::{Format, counts, print_json, print_rows, printable, rows_of, stdout, texts};

pub fn print(stats: &CubeStats, format: Format) -> Result<()> {
    let cuboids = stats.cuboids.iter();
    match format {
        Format::Json => print_json(stats),
        Format::Table => print_tree(stats),
        Format::Csv => {
            let columns = [
                ("id", counts(cuboids.clone().map(|cuboid| cuboid.id.0))),
                ("dimensions", texts(cuboids.clone().map(|cuboid| cuboid.dimensions.join(", ")))),
                ("cells", counts(cuboids.clone().map(|cuboid| cuboid.cells))),
                ("bytes", counts(cuboids.map(|cuboid| cuboid.bytes))),
            ];
            print_rows(&rows_of(columns)?, format)
        }
    }
}

pub fn summary(stats: &CubeStats) -> String {
    format!(
        "{} cuboids, {} cells, {} on disk ({:.1} bytes per cell)\nexpansion rate {:.1}% of {} of source files\nrowkey order: {}",
        HumanCount(stats.cuboids.len() as u64),
        HumanCount(stats.cells),
        DecimalBytes(stats.bytes),
        stats.bytes as f64 / stats.cells.max(1) as f64,
        stats.expansion_percent,
        DecimalBytes(stats.source_bytes),
        printable(&stats.rowkey.join(", ")),
    )
}

/// Each cuboid stands under its smallest parent.
fn print_tree(stats: &CubeStats) -> Result<()> {
    let mut children: HashMap<Option<CuboidId>, Vec<&CuboidStats>> = HashMap::new();
    stats.cuboids.iter().for_each(|cuboid| children.entry(cuboid.parent).or_default().push(cuboid));
    let mut out = stdout();
    writeln!(out, "{}\n\n{:>13} {:>10} {:>9}  cuboid", summary(stats), "cells", "bytes", "of parent")?;
    let mut pending: Vec<_> =
        children[&None].iter().map(|&base| (base, base.cells, String::new(), "")).collect();
    while let Some((cuboid, parent_cells, indent, branch)) = pending.pop() {
        let (cells, bytes) = (HumanCount(cuboid.cells).to_string(), DecimalBytes(cuboid.bytes).to_string());
        let (share, names) = (
            100.0 * cuboid.cells as f64 / parent_cells.max(1) as f64,
            printable(&cuboid.dimensions.join(", ")),
        );
        writeln!(out, "{cells:>13} {bytes:>10} {share:>8.1}%  {indent}{branch}{} ({names})", cuboid.id)?;
        let indent = indent + &branch.replace("├─", "│ ").replace("└─", "  ");
        for (at, &child) in children.get(&Some(cuboid.id)).into_iter().flatten().enumerate() {
            pending.push((child, cuboid.cells, indent.clone(), if at == 0 { "└─" } else { "├─" }));
        }
    }
    Ok(out.flush()?)
}
