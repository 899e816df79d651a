//! A build or a merge, with its progress bar and its report.

use cubekv::{Action, BuildOptions, BuildReport, Definition, Overwritten, Result, Stage, Store};
use indicatif::{DecimalBytes, HumanCount, ProgressBar, ProgressStyle};

use super::arguments::{BuildArguments, Meaning, MergeArguments, WriteSettings};
use super::output::{Format, print_rows, printable, rows_of, texts};
use super::segments::ends;

/// With more changes than this, only their kinds are counted.
const MOST_LISTED: usize = 12;

pub fn build(store: &Store, arguments: &BuildArguments, format: Format) -> Result<()> {
    let options = BuildOptions::default()
        .prune(arguments.prune)
        .rebuild(arguments.rebuild)
        .keep_history(arguments.keep_history);
    let options = match arguments.overwritten {
        Some(Meaning::Replace) => options.overwritten(Overwritten::Replace),
        Some(Meaning::Add) => options.overwritten(Overwritten::Add),
        None => options,
    };
    let options = arguments.disk.into_iter().fold(options, |options, bytes| options.disk(bytes as u64));
    let options = arguments.cluster.as_deref().into_iter().try_fold(options, BuildOptions::cluster)?;
    run(store, &Definition::read(&arguments.definition)?, options, &arguments.settings, format).map(drop)
}

pub fn run(
    store: &Store,
    definition: &Definition,
    options: BuildOptions,
    settings: &WriteSettings,
    format: Format,
) -> Result<BuildReport> {
    let report = with_progress(options, settings, |options| store.build_with(definition, options))?;
    if !settings.dry_run && report.rows_read > 0 {
        describe_rows(&report);
    }
    describe(&definition.name, &report, settings, "is up to date", format).map(|()| report)
}

pub fn merge(
    store: &Store,
    MergeArguments { cube, from, until, settings }: &MergeArguments,
    format: Format,
) -> Result<()> {
    let (from, until) = (from.as_deref().into(), until.as_deref().into());
    let report = with_progress(BuildOptions::default(), settings, |options| {
        store.merge_with(cube, &from, &until, options)
    })?;
    describe(cube, &report, settings, "has no segments to merge", format)
}

pub fn with_progress<T>(
    options: BuildOptions,
    settings: &WriteSettings,
    work: impl FnOnce(&BuildOptions) -> Result<T>,
) -> Result<T> {
    let bar = progress_bar();
    let (shown, paused) = (bar.clone(), bar.clone());
    let options = options
        .threads(settings.threads.unwrap_or(0).into())
        .dry_run(settings.dry_run)
        .on_warning(move |warning| paused.suspend(|| eprintln!("warning: {warning}")))
        .on_progress(move |progress| {
            shown.set_message(match progress.stage {
                Stage::Rows => "aggregating rows",
                Stage::Cuboids => "writing cuboids",
                _ => "reading tables",
            });
            shown.set_length(progress.total);
            shown.set_position(progress.done);
        });
    let report = work(&settings.memory.into_iter().fold(options, BuildOptions::memory));
    bar.finish_and_clear();
    report
}

/// It draws only on a terminal.
pub fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:17} {bar:32} {human_pos}/{human_len} {elapsed}");
    ProgressBar::new(1).with_style(style.expect("the template is valid"))
}

fn describe_rows(report: &BuildReport) {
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
}

fn describe(
    name: &str,
    report: &BuildReport,
    settings: &WriteSettings,
    idle: &str,
    format: Format,
) -> Result<()> {
    let changes = report.changes.iter();
    if settings.dry_run {
        let [from, until] = ends(changes.clone().map(|change| change.period));
        let (actions, reasons) = (
            changes.clone().map(|change| change.action.to_string()),
            changes.clone().map(|change| &change.reason),
        );
        print_rows(
            &rows_of([
                ("from", from),
                ("until", until),
                ("action", texts(actions)),
                ("reason", texts(reasons)),
            ])?,
            format,
        )?;
    } else if changes.len() > MOST_LISTED {
        for action in
            [Action::Add, Action::Extend, Action::Rebuild, Action::Derive, Action::Merge, Action::Remove]
        {
            let count = changes.clone().filter(|change| change.action == action).count();
            (count > 0).then(|| eprintln!("{action}: {} segments", HumanCount(count as u64)));
        }
    } else {
        for change in changes.clone().filter(|change| change.period.is_some() || change.action != Action::Add)
        {
            eprintln!("{}", printable(&change.to_string()));
        }
    }
    let (read, rows, cells) =
        (HumanCount(report.rows_read), HumanCount(report.rows), HumanCount(report.cells));
    match changes.len() {
        0 if report.rows_read == 0 => eprintln!("{name} {idle}"),
        _ if settings.dry_run => eprintln!("read {read} rows, and wrote nothing"),
        _ => eprintln!(
            "built {name} in {:.2?}, reading {read} rows: it holds {rows} rows in {} cuboids, {cells} cells, {}",
            report.elapsed,
            HumanCount(report.cuboids as u64),
            DecimalBytes(report.bytes),
        ),
    }
    Ok(())
}
