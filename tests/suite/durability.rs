//! Kills, full disks, damaged files, concurrent readers and backups.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use cubekv::{ErrorKind, Result, Store, Value};
use fastrand::Rng;

use crate::sandbox::{Sandbox, lines, refused};

const DEFINITION: &str = "dimensions = ['d', 'k', { name = 'city', derived = true }]\n\
    tables = { t = 't', shops = 'shops.csv' }\njoins = [{ table = 'shops', on = 'k = id', type = 'inner' }]\n\
    measures = { s = 'sum(v)', u = 'count(distinct who)' }\nsegments = { column = 'd', every = 'month' }";
const WRITES: [&[&str]; 4] =
    [&["build", "cube.toml"], &["merge", "c"], &["drop", "c"], &["restore", "new", "--replace"]];

/// A cube with every kind of part, and a file that it does not hold yet. `old` and `new` are backups
/// from before and after that file.
fn prepared() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("shops.csv", "id,city\n1,Bern\n2,Graz\n");
    sandbox.write("t/1.csv", "d,k,who,v\n2024-01-01,1,ann,1\n2024-02-01,2,bo,2\n2024-02-01,3,bo,4\n");
    sandbox.build(DEFINITION).unwrap();
    sandbox.store.backup(sandbox.path("old"), &[]).unwrap();
    sandbox.write("t/2.csv", "d,k,who,v\n2024-02-02,1,cy,8\n2024-02-02,4,cy,16\n");
    sandbox.build(DEFINITION).unwrap();
    sandbox.store.backup(sandbox.path("new"), &[]).unwrap();
    Sandbox { store: Store::open(sandbox.path("store")).unwrap(), ..sandbox }
}

/// Every cuboid's cells, once the cube has verified.
fn content(folder: &Path) -> Result<Vec<String>> {
    let store = Store::open(folder)?;
    store.verify("c", false)?;
    read(&store)
}

fn read(store: &Store) -> Result<Vec<String>> {
    let cube = store.cube("c")?;
    let each = [&["d", "k", "city"][..], &["d"], &["k"], &[]]
        .map(|by| cube.scan().by(by).run().map(|rows| lines(&rows)));
    Ok(each.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

fn reset(sandbox: &Sandbox) {
    fs::remove_dir_all(sandbox.path("store")).unwrap();
    assert!(
        Command::new("cp")
            .args(["-r", "old", "store"])
            .current_dir(&sandbox.folder)
            .status()
            .unwrap()
            .success()
    );
}

/// Requires the old cube or the new one, and that the next writer leaves nothing else. True for the old.
fn is_old_or_new(sandbox: &Sandbox, write: &[&str], [old, new]: &[Vec<String>; 2]) -> bool {
    let folder = sandbox.path("store");
    let found = content(&folder).map_err(|error| (error.kind(), error.to_string()));
    let segments = Store::open(&folder).unwrap().cube("c").map_or(0, |cube| cube.stats().segments);
    let is_old = found.as_ref() == Ok(old) && segments == 2;
    let is_new = match write[0] {
        "drop" => matches!(found, Err((ErrorKind::NotFound, _))),
        "merge" => found.as_ref() == Ok(old) && segments == 1,
        _ => found.as_ref() == Ok(new),
    };
    assert!(is_old || is_new, "{write:?}: {found:?}");
    // A store that stayed open might still have the version from before the kill.
    Store::open(&folder).unwrap().session().run("drop table if exists none", |_| Ok(())).unwrap();
    let count = |pattern: &str| sandbox.found(pattern).len();
    let left = ["segment-*", "version-*", "CATALOG.next"].map(|name| count(&format!("store/*.cube/{name}")));
    assert_eq!(left, [segments, segments.min(1), 0], "{write:?}");
    assert!(count("store/*.cube/blob-*") <= count("new/*.cube/blob-*"));
    is_old
}

fn versions(sandbox: &Sandbox) -> [Vec<String>; 2] {
    ["old", "new"].map(|name| content(&sandbox.path(name)).unwrap())
}

#[test]
fn two_hundred_kills_leave_the_old_cube_or_the_new() {
    let (sandbox, mut random, mut interrupted) = (prepared(), Rng::with_seed(1), 0);
    let (versions, mut reach) = (versions(&sandbox), [Duration::from_millis(20); 4]);
    for round in 0.. {
        let write = [0, 0, 0, 1, 1, 2, 3][round % 7];
        reset(&sandbox);
        let mut child = sandbox.command(WRITES[write]).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(reach[write].mul_f64(random.f64()));
        child.kill().unwrap();
        let killed = child.wait().unwrap().code().is_none();
        // The moments follow the machine's speed, and come to cover a whole run.
        reach[write] = reach[write].mul_f64(if killed { 1.04 } else { 0.8 });
        is_old_or_new(&sandbox, WRITES[write], &versions);
        interrupted += usize::from(killed);
        if interrupted == 200 {
            break;
        }
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_failure_at_each_step_leaves_the_old_cube_or_the_new() {
    let sandbox = prepared();
    let (versions, shim) = (versions(&sandbox), sandbox.path("faults.so"));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/faults.c");
    assert!(
        Command::new("cc")
            .args(["-shared", "-fPIC", source, "-ldl", "-o"])
            .arg(&shim)
            .status()
            .unwrap()
            .success()
    );
    for (write, fault) in
        WRITES.into_iter().flat_map(|write| ["once", "full", "kill"].map(|fault| (write, fault)))
    {
        let mut outcomes = Vec::new();
        for step in 1.. {
            reset(&sandbox);
            let output = sandbox
                .command(write)
                .env("LD_PRELOAD", &shim)
                .env("FAULT", fault)
                .env("FAULT_AT", step.to_string())
                .output()
                .unwrap();
            let (is_old, said) =
                (is_old_or_new(&sandbox, write, &versions), String::from_utf8_lossy(&output.stderr));
            match output.status.code() {
                Some(99) => break,
                Some(0) => assert!(!is_old, "{write:?} claimed success under {fault} at {step}"),
                Some(code) => assert!(
                    code == 1 && said.contains("No space"),
                    "{write:?} under {fault} at {step}: {said}"
                ),
                None => assert_eq!(fault, "kill", "{write:?} at {step}: {said}"),
            }
            outcomes.push(is_old);
        }
        assert!(outcomes.contains(&true) && outcomes.contains(&false), "{write:?} under {fault}");
    }
}

#[test]
fn a_damaged_file_gives_an_error_and_never_a_number() {
    let (sandbox, mut random) = (prepared(), Rng::with_seed(2));
    for layout in ["", "\nstorage.cells_per_page = 1"] {
        sandbox.build(&format!("{DEFINITION}{layout}")).unwrap();
        let (folder, mut noticed) = (sandbox.path("store"), 0);
        let sound = content(&folder).unwrap();
        let files = sandbox.found("store/c.cube/**/*").into_iter().filter(|path| path.is_file());
        for path in files.filter(|path| !path.to_string_lossy().contains("/version-")) {
            let bytes = fs::read(&path).unwrap();
            for round in 0..24 {
                let (mut spoilt, at) = (bytes.clone(), random.usize(..bytes.len()));
                if round % 4 == 1 {
                    spoilt.truncate(at)
                } else {
                    spoilt[at] ^= 1 << random.u8(..8)
                }
                if round == 0 { fs::remove_file(&path) } else { fs::write(&path, spoilt) }.unwrap();
                let (read, verified) = (read(&Store::open(&folder).unwrap()), content(&folder));
                assert!(
                    read.as_ref().is_ok_and(|read| *read == sound) || read.is_err() && verified.is_err(),
                    "{path:?} at {at}"
                );
                let missing = round == 0 && path.ends_with("CATALOG");
                assert!(
                    verified.as_ref().err().is_none_or(|error| missing || error.kind() == ErrorKind::Damaged),
                    "{path:?}: {verified:?}"
                );
                noticed += usize::from(verified.is_err());
            }
            fs::write(&path, bytes).unwrap();
        }
        assert!(noticed > 200, "{noticed}");
    }
}

#[test]
fn verify_finds_a_cube_that_is_not_its_files() {
    let sandbox = prepared();
    assert_eq!(sandbox.store.verify("c", true).unwrap().against_sources, 2);
    // Only reading it can tell that this file has changed.
    let (path, text) = (sandbox.path("t/2.csv"), fs::read_to_string(sandbox.path("t/2.csv")).unwrap());
    let modified = path.metadata().unwrap().modified().unwrap();
    fs::write(&path, text.replace(",8", ",9")).unwrap();
    assert_eq!(sandbox.store.verify("c", true).unwrap().against_sources, 1);
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    sandbox.store.verify("c", false).unwrap();
    refused(sandbox.store.verify("c", true), &["disagrees with its files"]);
}

#[test]
fn readers_and_backups_see_whole_versions_while_another_process_builds() {
    let (sandbox, building) = (prepared(), AtomicBool::new(true));
    let cube = sandbox.store.cube("c").unwrap();
    let (lookup, first) = (cube.lookup([""; 0]).unwrap(), cube.snapshot().unwrap());
    // Each file adds 1,000 to the sum and one user, half of each in either month.
    let files_in = |total: &[Value<'_>]| {
        let [sum, users] = [0, 1].map(|at| total[at].as_f64().unwrap() as i64);
        assert_eq!(sum - 11, (users - 3) * 1000);
        users - 3
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut seen = 0;
            while building.load(Ordering::Relaxed) {
                let files = files_in(&lookup.get(&[]).unwrap().unwrap());
                assert!(files >= std::mem::replace(&mut seen, files));
                sandbox.store.backup(sandbox.path("copy"), &["c"]).unwrap();
                files_in(
                    &Store::open(sandbox.path("copy"))
                        .unwrap()
                        .cube("c")
                        .unwrap()
                        .lookup([""; 0])
                        .unwrap()
                        .get(&[])
                        .unwrap()
                        .unwrap(),
                );
            }
        });
        let built = (0..20).all(|file| {
            sandbox.write(
                &format!("t/late{file}.csv"),
                format!("d,k,who,v\n2024-01-09,1,u{file},500\n2024-02-09,2,u{file},500\n"),
            );
            sandbox.command(WRITES[0]).output().unwrap().status.success()
        });
        building.store(false, Ordering::Relaxed);
        assert!(built);
    });
    // The wait is only a guard against hanging; `tools/compare` times the move.
    let started = Instant::now();
    while files_in(&lookup.get(&[]).unwrap().unwrap()) < 20 {
        assert!(started.elapsed().as_secs() < 60);
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(lines(&first.scan().run().unwrap()), ["11|3"]);
}

#[test]
fn a_backup_restores_and_goes_on_being_built() {
    let sandbox = prepared();
    let (store, [old, new]) = (&sandbox.store, versions(&sandbox));
    refused(store.restore(sandbox.path("old"), &[], false), &["--replace"]);
    refused(store.restore(sandbox.path("nowhere"), &[], true), &["no cubes"]);
    refused(store.backup(sandbox.path("store"), &[]), &["another folder"]);
    fs::write(&sandbox.found("new/c.cube/blob-*")[0], "spoilt").unwrap();
    refused(store.restore(sandbox.path("new"), &[], true), &["not sound"]);
    assert_eq!(read(store).unwrap(), new);
    store.restore(sandbox.path("old"), &["C"], true).unwrap();
    assert_eq!(read(store).unwrap(), old);

    store.session().run("create table notes as select 7 as n", |_| Ok(())).unwrap();
    store.backup(sandbox.path("whole"), &[]).unwrap();
    let elsewhere = tempfile::tempdir().unwrap();
    fs::rename(sandbox.folder.path(), elsewhere.path().join("moved")).unwrap();
    let moved = Store::open(elsewhere.path().join("moved/whole")).unwrap();
    let sql = "select sum(v) + (select n from notes) from t join shops on k = id";
    assert_eq!(lines(&moved.session().query(sql).unwrap().to_batch().unwrap()), ["18"]);
    assert_eq!(moved.build(&moved.cube("c").unwrap().definition().unwrap()).unwrap().rows_read, 2);
    assert_eq!(read(&moved).unwrap(), new);
}
