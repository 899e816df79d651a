//! A build, with its progress bar and its report.

use cubekv::{BuildOptions, BuildReport, Definition, Result, Stage, Store};
use indicatif::{DecimalBytes, HumanCount, ProgressBar, ProgressStyle};

pub fn run(store: &Store, definition: &Definition, threads: Option<u16>) -> Result<BuildReport> {
    let bar = progress_bar();
    let shown = bar.clone();
    let options = BuildOptions::default().threads(threads.unwrap_or(0).into()).on_progress(move |progress| {
        shown.set_message(match progress.stage {
            Stage::Rows => "aggregating rows",
            Stage::Cuboids => "writing cuboids",
            _ => "reading tables",
        });
        shown.set_length(progress.total);
        shown.set_position(progress.done);
    });
    let report = store.build_with(definition, &options);
    bar.finish_and_clear();
    report.inspect(|report| describe(&definition.name, report))
}

/// It draws only on a terminal.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:17} {bar:32} {human_pos}/{human_len} {elapsed}");
    ProgressBar::new(1).with_style(style.expect("the template is valid"))
}

fn describe(name: &str, report: &BuildReport) {
    for (table, rows) in &report.blank_rows {
        eprintln!("{table}: {} blank rows left out", HumanCount(*rows));
    }
    for join in &report.joins {
        let fate = match join.unmatched {
            0 => "",
            _ if join.dropped => ", left out",
            _ => ", kept with NULLs",
        };
        eprintln!("join to {}: {} unmatched rows{fate}", join.role, HumanCount(join.unmatched));
    }
    eprintln!(
        "built {name} from {} of {} rows in {:.2?}: {} cuboids, {} cells, {}",
        HumanCount(report.rows),
        HumanCount(report.rows_read),
        report.elapsed,
        HumanCount(report.cuboids as u64),
        HumanCount(report.cells),
        DecimalBytes(report.bytes),
    );
}
