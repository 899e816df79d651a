//! Publishing, pinning, reclaiming and damage.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use cubekv::{BuildOptions, Cube, Definition, ErrorKind, Result, Stage, Store};

use crate::sandbox::{Sandbox, cells, lines, refused};

fn build(sandbox: &Sandbox, rows: &str) -> Result<Cube> {
    sandbox.write("t.csv", format!("k,v\n{rows}\n"));
    sandbox.build("dimensions = ['k']\ntables.t = 't.csv'\nmeasures.s = 'sum(v)'\nrowkey.encodings.k = 'fixed_length(3)'")
}

fn found(sandbox: &Sandbox, pattern: &str) -> Vec<PathBuf> {
    sandbox.found(&format!("store/{pattern}"))
}

fn reopened(folder: &Path) -> Result<Cube> {
    Store::open(folder.join("store"))?.cube("c")
}

#[test]
fn a_failed_build_leaves_the_store_as_it_was() {
    let sandbox = Sandbox::new();
    refused(build(&sandbox, "long,1"), &["t.csv, line 2", "`long`", "fixed_length(3)"]);
    assert_eq!(found(&sandbox, "*.cube"), [] as [PathBuf; 0]);
    build(&sandbox, "a,1").unwrap();
    let before = found(&sandbox, "**/*");
    refused(build(&sandbox, "a,2\nlong,1"), &["line 3"]);
    assert_eq!(found(&sandbox, "**/*"), before);
    assert_eq!(cells(&reopened(sandbox.folder.path()).unwrap()), ["a|1"]);
}

#[test]
fn a_reader_keeps_its_version_until_it_lets_go() {
    let sandbox = Sandbox::new();
    // This one has not yet opened its segment.
    let live = build(&sandbox, "a,1").unwrap();
    let first = live.snapshot().unwrap();
    assert_eq!(cells(&build(&sandbox, "a,2").unwrap()), ["a|2"]);
    assert_eq!(cells(&live), ["a|2"]);
    sandbox.store.drop_cube("C").unwrap();
    refused(live.scan().run(), &["no cube `c`"]);
    drop(live);

    assert_eq!(refused(sandbox.store.cube("c"), &["no cube `c`"]).kind(), ErrorKind::NotFound);
    assert_eq!(cells(&first), ["a|1"]);
    drop(first);
    build(&sandbox, "a,3").unwrap();
    assert_eq!(found(&sandbox, "*/segment-*").len(), 1);
}

#[test]
fn the_next_writer_removes_what_a_killed_one_left() {
    let sandbox = Sandbox::new();
    build(&sandbox, "a,1").unwrap();
    let litter =
        ["c.cube/segment-7/0.part", "c.cube/version-7", "c.cube/CATALOG.next", "never.cube/segment-1/0.part"];
    let litter = litter.map(|name| sandbox.write(&format!("store/{name}"), "half"));
    let users = sandbox.write("store/notes/segment-1/mine", "keep");
    assert_eq!(
        (sandbox.store.cubes().unwrap(), cells(&reopened(sandbox.folder.path()).unwrap())),
        (vec!["c".into()], vec!["a|1".into()])
    );
    build(&sandbox, "a,2").unwrap();
    assert!(users.exists() && !litter.iter().any(|path| path.exists()));
}

/// Builds again, and calls `meanwhile` once the fact rows are being read.
fn build_while(sandbox: &Sandbox, meanwhile: impl Fn() + Send + Sync + 'static) -> Result<()> {
    let options = BuildOptions::default().on_progress(move |progress| {
        if progress.stage == Stage::Rows {
            meanwhile();
        }
    });
    sandbox.store.build_with(&Definition::read(sandbox.folder.path().join("cube.toml"))?, &options).map(drop)
}

#[test]
fn a_second_writer_is_told_and_readers_go_on() {
    let sandbox = Sandbox::new();
    build(&sandbox, "a,1").unwrap();
    sandbox.write("t.csv", "k,v\na,2\n");
    let seen = Arc::new(Mutex::new(None));
    let (store, noted) = (sandbox.store.clone(), seen.clone());
    build_while(&sandbox, move || {
        *noted.lock().unwrap() =
            Some((store.drop_cube("c").map_err(|error| error.kind()), cells(&store.cube("c").unwrap())));
    })
    .unwrap();
    assert_eq!(*seen.lock().unwrap(), Some((Err(ErrorKind::Busy), vec!["a|1".to_owned()])));
    assert_eq!(cells(&sandbox.store.cube("c").unwrap()), ["a|2"]);
}

#[test]
fn a_file_that_changes_while_it_is_read_fails_the_build() {
    let sandbox = Sandbox::new();
    build(&sandbox, "a,1").unwrap();
    let path = sandbox.write("t.csv", "k,v\na,2\n");
    refused(
        build_while(&sandbox, move || fs::write(&path, "k,v\na,1\n\n").unwrap()),
        &["t.csv", "changed while it was read"],
    );
}

#[test]
fn damage_is_an_error_and_a_rebuild_mends_it() {
    let sandbox = Sandbox::new();
    build(&sandbox, "a,1").unwrap();
    for pattern in ["*/CATALOG", "*/segment-*/*.sst"] {
        for path in found(&sandbox, pattern) {
            let mut bytes = fs::read(&path).unwrap();
            bytes[20] ^= 1;
            fs::write(path, bytes).unwrap();
        }
        let read = || reopened(sandbox.folder.path()).and_then(|cube| cube.scan().run());
        assert_eq!(refused(read(), &["damaged", "--rebuild"]).kind(), ErrorKind::Damaged);
        let definition = Definition::read(sandbox.path("cube.toml")).unwrap();
        sandbox.store.build_with(&definition, &BuildOptions::default().rebuild(true)).unwrap();
        assert_eq!(lines(&read().unwrap()), ["1"]);
    }
}

#[test]
fn reading_without_the_log_writes_nothing_and_a_store_can_move() {
    let (sandbox, elsewhere) = (Sandbox::new(), tempfile::tempdir().unwrap());
    sandbox.store.log_queries(false);
    let (cube, before) = (build(&sandbox, "a,1").unwrap(), found(&sandbox, "**/*"));
    assert_eq!(cells(&cube), ["a|1"]);
    sandbox.store.flush_log();
    assert_eq!(found(&sandbox, "**/*"), before);
    fs::rename(sandbox.folder.path().join("store"), elsewhere.path().join("store")).unwrap();
    assert_eq!(cells(&reopened(elsewhere.path()).unwrap()), ["a|1"]);
}
