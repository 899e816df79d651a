//! A store that was written in format 1 opens, answers and refreshes, whatever has changed since.
//!
//! tests/format1/store has every encoding and every kind of state, and the rows of `expired.csv`, which
//! was in `sales` when it was built.

use std::process::Command;

use cubekv::{Definition, Value};

use crate::sandbox::{Sandbox, values};

/// A copy of tests/format1.
pub fn released() -> Sandbox {
    let (sandbox, files) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format1/."));
    assert!(Command::new("cp").args(["-R", files]).arg(sandbox.folder.path()).status().unwrap().success());
    sandbox
}

fn build(sandbox: &Sandbox, name: &str) -> u64 {
    sandbox.store.build(&Definition::read(sandbox.path(name)).unwrap()).unwrap().rows_read
}

fn arrive(sandbox: &Sandbox, name: &str) {
    std::fs::copy(sandbox.path(name), sandbox.path("sales").join(name)).unwrap();
}

/// Every cell of every cuboid, and a roll-up to the derived dimension.
fn all_cells(sandbox: &Sandbox) -> Vec<String> {
    let shown = |value: &Value<'_>| {
        if let Value::Double(float) = value { format!("{float:.6}") } else { value.to_string() }
    };
    let queries =
        ["select * from every", "select * from classic", "cube select manager, buyers, best from every"];
    let mut session = sandbox.store.session().as_built(true).cube_only(true);
    let rows = queries.iter().flat_map(|sql| values(&session.query(sql).unwrap().to_batch().unwrap()));
    let mut lines = Vec::from_iter(rows.map(|row| Vec::from_iter(row.iter().map(shown)).join("|")));
    lines.sort();
    lines
}

#[test]
fn a_store_of_format_1_opens_answers_and_refreshes() {
    let (old, new) = (released(), released());
    std::fs::remove_dir_all(new.path("store")).unwrap();
    arrive(&new, "expired.csv");
    assert_eq!(["cube.toml", "classic.toml"].map(|name| build(&new, name)), [330, 4]);
    assert!(all_cells(&old).len() > 300);
    assert_eq!(all_cells(&old), all_cells(&new));
    let total =
        old.store.cube("every").unwrap().lookup(["city"]).unwrap().measures(["rows", "revenue", "buyers"]);
    let bern = [Value::Integer(156), Value::Decimal(692_498, 2), Value::Integer(127)];
    assert_eq!(total.unwrap().get(&["Bern".into()]).unwrap().unwrap(), bern);
    assert_eq!(["every", "classic"].map(|cube| old.store.verify(cube, false).unwrap().segments), [4, 1]);

    // Its fingerprints and digests still hold, so that only what is new is read.
    assert_eq!(["cube.toml", "classic.toml"].map(|name| build(&old, name)), [0, 0]);
    for sandbox in [&old, &new] {
        arrive(sandbox, "late.csv");
        sandbox
            .write("shops.csv", std::fs::read_to_string(sandbox.path("shops.csv")).unwrap() + "7,Oslo,m3\n");
        assert_eq!(build(sandbox, "cube.toml"), 20);
        sandbox.store.merge("every").unwrap();
    }
    assert_eq!(all_cells(&old), all_cells(&new));
}
