//! Lookup tables that hold dated copies of themselves.

use cubekv::{Action, Definition};

use crate::sandbox::{Sandbox, refused};

const DEFINITION: &str = r#"
    timezone = "Asia/Tokyo"
    dimensions = ["at", { name = "then", expr = "old.region" }, { name = "today", expr = "new.region" }]
    tables = { t = "t.csv", shops = { path = "shops", snapshot = "copied" } }
    joins = [{ table = "shops", as = "old", on = "shop = old.id", as_of = "at" }, { table = "shops", as = "new", on = "shop = new.id" }]
    measures = { total = "sum(v)" }
    segments = { column = "at", every = "month" }
"#;

fn copy(sandbox: &Sandbox, date: &str, rows: &str) {
    sandbox.write(&format!("shops/copied={date}/part.csv"), format!("id,region,note\n{rows}"));
}

#[test]
fn each_fact_sees_the_copy_of_its_own_time() {
    let sandbox = Sandbox::new();
    // The third is on the first of February in Tokyo.
    sandbox.write("t.csv", "at,shop,v\n2023-12-05T00:00:00Z,1,1\n2024-01-10T00:00:00Z,2,2\n2024-01-31T15:00:00Z,1,4\n2024-03-05T00:00:00Z,2,8\n2024-03-06T00:00:00Z,1,16\n,1,32\n");
    copy(&sandbox, "2024-01-01", "1,east,a\n2,north,a\n");
    copy(&sandbox, "2024-02-01", "1,west,a\n");
    sandbox.build(DEFINITION).unwrap();
    // The cube answers the first. The second has a column that it lacks, and so runs on the files.
    let check = |rows: &[&str]| {
        for condition in ["", "where v > 0"] {
            assert_eq!(
                sandbox
                    .sql(&format!("cube select \"then\", today, total from c {condition} order by 3"))
                    .unwrap(),
                rows
            );
        }
    };
    check(&["north|NULL|2", "NULL|NULL|8", "west|west|20", "NULL|west|33"]);
    assert!(
        sandbox.store.session().cube_only(true).query("cube select \"then\", today, total from c").is_ok()
    );

    for (date, rows, expected) in [
        (
            "2024-03-01",
            "1,west,a\n2,south,a\n",
            ["north|south|2", "south|south|8", "west|west|20", "NULL|west|33"],
        ),
        ("2023-01-01", "1,first,a\n", ["first|west|1", "north|south|2", "south|south|8", "west|west|20"]),
    ] {
        copy(&sandbox, date, rows);
        let expected = [&expected[..], if date < "2024" { &["NULL|west|32"] } else { &[] }].concat();
        check(&expected);
        sandbox.build(DEFINITION).unwrap();
        check(&expected);
    }
    sandbox.store.verify("c", true).unwrap();
    // A join on the key alone meets every copy, which no cube holds.
    assert_eq!(sandbox.sql("select sum(v) from t join shops on shop = id").unwrap(), ["232"]);
}

#[test]
fn a_new_copy_rebuilds_only_the_segments_since_the_last() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "at,shop,v\n2024-01-10,1,1\n2024-02-10,1,2\n2024-03-10,1,4\n");
    copy(&sandbox, "2024-01-01", "1,east,a\n");
    copy(&sandbox, "2024-02-01", "1,west,a\n");
    let own = "dimensions = ['at', 'region']\ntables = { t = 't.csv', shops = { path = 'shops', snapshot = 'copied' } }\n\
               joins = [{ table = 'shops', on = 'shop = id', as_of = 'at' }]\nmeasures.total = 'sum(v)'\nsegments = { column = 'at', every = 'month' }";
    sandbox.build(own).unwrap();
    copy(&sandbox, "2024-03-01", "1,south,a\n");
    let report = sandbox.store.build(&Definition::read(sandbox.path("cube.toml")).unwrap()).unwrap();
    assert_eq!(Vec::from_iter(report.changes.iter().map(|change| change.action)), [Action::Rebuild; 2]);
    assert_eq!(
        sandbox.sql("cube select region, total from c order by 2").unwrap(),
        ["east|1", "west|2", "south|4"]
    );

    refused(sandbox.build(&own.replace(", snapshot = 'copied'", "")), &["`as_of` needs", "`snapshot`"]);
    refused(sandbox.build(&own.replace("= 'copied'", "= 'note'")), &["`snapshot` needs dates"]);
    refused(sandbox.build(&own.replace("as_of = 'at'", "as_of = 'v'")), &["`as_of` needs a date"]);
    refused(
        sandbox.build(&own.replace("'region'", "'shop', { name = 'region', derived = true }")),
        &["a copy for each date"],
    );
}
