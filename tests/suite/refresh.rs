//! What a build does, and does not do, for each kind of change; and what SQL answers meanwhile.

use std::fs;
use std::io::Write;

use cubekv::{BuildOptions, BuildReport, Definition, Overwritten, Result, SegmentState};

use crate::sandbox::{Sandbox, cells, lines, refused};

const MONTHLY: &str =
    "dimensions = ['d']\nmeasures.s = 'sum(v)'\nsegments = { column = 'd', every = 'month' }";
const KEPT: &str = "tables.t = 't'";
const EXPIRING: &str = "tables.t = { path = 't', expires = true }";

fn facts(sandbox: &Sandbox, name: &str, rows: &str) {
    sandbox.write(&format!("t/{name}"), format!("d,k,v\n{}\n", rows.replace(' ', "\n")));
}

fn build(sandbox: &Sandbox, parts: &[&str], options: BuildOptions) -> Result<BuildReport> {
    let definition = Definition::read(
        sandbox.write("cube.toml", format!("name = 'c'\nfact = 't'\n{}", parts.join("\n"))),
    )?;
    sandbox.store.build_with(&definition, &options)
}

/// Each change as its action and the day on which its segment starts, and then the rows read.
#[track_caller]
fn done(report: Result<BuildReport>) -> String {
    let report = report.unwrap();
    let start = |change: &cubekv::SegmentChange| {
        change.period.map_or("undated".to_owned(), |(start, _)| start.format("%m-%d").to_string())
    };
    let changes = report.changes.iter().map(|change| format!("{} {}, ", change.action, start(change)));
    format!("{}read {}", String::from_iter(changes), report.rows_read)
}

fn refresh(sandbox: &Sandbox, parts: &[&str]) -> Result<BuildReport> {
    build(sandbox, parts, BuildOptions::default())
}

fn total(sandbox: &Sandbox) -> String {
    lines(&sandbox.store.cube("c").unwrap().scan().run().unwrap()).concat()
}

fn two_months(tables: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    facts(&sandbox, "1.csv", "2024-01-01,1,1 2024-01-31,2,2");
    facts(&sandbox, "2.csv", "2024-02-01,3,4 ,3,8");
    assert_eq!(done(refresh(&sandbox, &[MONTHLY, tables])), "add undated, add 01-01, add 02-01, read 4");
    sandbox
}

#[test]
fn a_build_reads_only_what_it_needs() {
    let sandbox = two_months(KEPT);
    let (again, version) =
        (|| refresh(&sandbox, &[MONTHLY, KEPT]), sandbox.store.cube("c").unwrap().version());
    assert_eq!((done(again()), sandbox.store.cube("c").unwrap().version()), ("read 0".into(), version));
    facts(&sandbox, "3.csv", "2024-02-02,1,16 2024-03-01,1,32");
    let expected = "extend 02-01, add 03-01, read 2";
    assert_eq!(done(build(&sandbox, &[MONTHLY, KEPT], BuildOptions::default().dry_run(true))), expected);
    assert_eq!(
        (total(&sandbox), done(again()), total(&sandbox)),
        ("15".into(), expected.into(), "63".into())
    );
    facts(&sandbox, "1.csv", "2024-01-01,1,65");
    assert_eq!((done(again()), total(&sandbox)), ("rebuild 01-01, read 1".into(), "125".into()));
    sandbox.remove("t/2.csv");
    refused(again(), &["t/2.csv", "--prune"]);
    let pruned = build(&sandbox, &[MONTHLY, KEPT], BuildOptions::default().prune(true));
    assert_eq!(
        (done(pruned), total(&sandbox)),
        ("remove undated, rebuild 02-01, read 2".into(), "113".into())
    );
    fs::remove_dir_all(sandbox.path("t")).unwrap();
    refused(again(), &["no file matches"]);
}

#[test]
fn a_query_joins_fresh_segments_with_the_files_that_changed() {
    let sandbox = two_months(KEPT);
    facts(&sandbox, "2.csv", "2024-02-01,3,40");
    facts(&sandbox, "3.csv", "2024-01-02,1,100");
    let mut rows = sandbox.store.session().query("select sum(v) from t").unwrap();
    let changed: u64 =
        ["t/2.csv", "t/3.csv"].iter().map(|name| sandbox.path(name).metadata().unwrap().len()).sum();
    assert_eq!(
        (lines(&rows.to_batch().unwrap()), rows.report().source_bytes_read),
        (vec!["143".into()], changed)
    );
    refused(sandbox.store.session().cube_only(true).query("select sum(v) from t"), &["t/2.csv has changed"]);
    assert_eq!(sandbox.sql("select s from c where grouping__id = 0").unwrap(), ["143"]);
    let states =
        sandbox.store.cube("c").unwrap().segments().unwrap().into_iter().map(|segment| segment.state);
    let stale = ["t/2.csv has changed", "new rows in t/3.csv", "t/2.csv has changed"]
        .map(|why| SegmentState::Stale(why.into()));
    assert_eq!(Vec::from_iter(states), stale);
}

#[test]
fn segments_are_pruned_by_time() {
    let sandbox = two_months(KEPT);
    let cube = sandbox.store.cube("c").unwrap();
    for (condition, segments, sum) in [
        ("d >= '2024-02-01'", 1, "4"),
        ("month(d) = 1", 1, "3"),
        ("d is null", 1, "8"),
        ("d is not null", 2, "7"),
        ("d > '2025-01-01'", 0, "NULL"),
    ] {
        let (rows, stats) = cube.scan().filter(condition).run_with_stats().unwrap();
        assert_eq!((stats.segments, lines(&rows)), (segments, vec![sum.to_owned()]), "{condition}");
    }
}

#[test]
fn a_lookup_table_rebuilds_only_where_the_joined_values_differ() {
    let sandbox = two_months(KEPT);
    let joined = "dimensions = ['d', 'k', 'city', { name = 'boss', derived = true }]\nmeasures.s = 'sum(v)'\n\
                  segments = { column = 'd', every = 'month' }\ntables = { t = 't', shops = 'shops.csv' }\n\
                  joins = [{ table = 'shops', on = 'k = id' }]";
    let with = |shops: &str| {
        sandbox.write("shops.csv", format!("id,city,boss,note\n{}\n", shops.replace(' ', "\n")));
        done(refresh(&sandbox, &[joined]))
    };
    assert_eq!(with("1,Bern,Ann,a 3,Graz,Bo,a"), "rebuild undated, rebuild 01-01, rebuild 02-01, read 4");
    // Another order, a row that no fact has, an unused column and a derived one.
    assert_eq!(with("3,Graz,Cy,b 9,Kiel,Di,a 1,Bern,Ann,a"), "read 0");
    assert_eq!(
        sandbox.sql("select boss, sum(v) from t join shops on k = id group by 1 order by 1").unwrap(),
        ["Ann|1", "Cy|12"]
    );
    assert_eq!(with("1,Lyon,Ann,a 3,Graz,Cy,a"), "rebuild 01-01, read 2");
    assert_eq!(with("1,Lyon,Ann,a 2,Lyon,Ann,a 3,Graz,Cy,a"), "rebuild 01-01, read 2");
    let cube = sandbox.store.cube("c").unwrap();
    assert_eq!(lines(&cube.scan().by(["city"]).filter("boss = 'Ann'").run().unwrap()), ["Lyon|3"]);
    refused(refresh(&sandbox, &[&joined.replace("'k', ", "")]), &["`boss`", "foreign key `k`"]);
}

#[test]
fn a_changed_definition_is_derived_from_the_base_cuboid() {
    let sandbox = Sandbox::new();
    facts(&sandbox, "1.csv", "2024-01-01,1,1 2024-01-01,2,2");
    let first =
        "dimensions = ['d', 'k']\ncuboids = []\nmeasures = { s = 'sum(v)', u = 'count(distinct -v)' }";
    refresh(&sandbox, &[first, EXPIRING]).unwrap();
    sandbox.remove("t/1.csv");
    facts(&sandbox, "2.csv", "2024-01-02,2,2");
    let second = "dimensions = ['k']\nmeasures = { users = 'count(distinct -v)', mean = 'avg(v)' }\nrowkey.encodings.k = 'integer(1)'";
    assert_eq!(done(refresh(&sandbox, &[second, EXPIRING])), "extend undated, read 1");
    assert_eq!(
        done(refresh(&sandbox, &[second, "storage.cells_per_page = 1", EXPIRING])),
        "derive undated, read 0"
    );
    assert_eq!(cells(&sandbox.store.cube("c").unwrap()), ["1|1|1", "2|1|2"]);
    for change in [first, "dimensions = ['k']\nmeasures.m = 'max(v)'", &format!("filter = 'v > 1'\n{second}")]
    {
        refused(refresh(&sandbox, &[change, EXPIRING]), &["expired t/1.csv"]);
    }
    refused(
        build(&sandbox, &[second, EXPIRING], BuildOptions::default().rebuild(true)),
        &["expired t/1.csv"],
    );
    refused(refresh(&sandbox, &[second, KEPT]), &["t/1.csv", "--prune"]);
}

#[test]
fn a_later_file_widens_a_type_and_loses_no_digits() {
    let sandbox = two_months(EXPIRING);
    sandbox.remove("t/1.csv");
    facts(&sandbox, "3.csv", "2024-01-02,1,0.25");
    assert_eq!(
        done(refresh(&sandbox, &[MONTHLY, EXPIRING])),
        "derive undated, extend 01-01, derive 02-01, read 1"
    );
    sandbox.remove("t/3.csv");
    facts(&sandbox, "4.csv", "2024-01-02,1,1");
    assert_eq!(sandbox.sql("select sum(v) from t").unwrap(), ["16.25"]);
    assert_eq!(
        (done(refresh(&sandbox, &[MONTHLY, EXPIRING])), total(&sandbox)),
        ("extend 01-01, read 1".into(), "16.25".into())
    );
    facts(&sandbox, "5.csv", "2024-01-02,1,NA");
    refused(refresh(&sandbox, &[MONTHLY, EXPIRING]), &["NA", "nulls"]);
    let mended = "tables.t = { path = 't', expires = true, nulls = ['NA'] }";
    refused(refresh(&sandbox, &[MONTHLY, mended]), &["t/1.csv", "--keep-history"]);
    build(&sandbox, &[MONTHLY, mended], BuildOptions::default().keep_history(true)).unwrap();
    assert_eq!(total(&sandbox), "16.25");
}

#[test]
fn expired_rows_are_neither_lost_nor_doubled() {
    let sandbox = two_months(EXPIRING);
    let again = || refresh(&sandbox, &[MONTHLY, EXPIRING]);
    let meaning =
        |meaning| build(&sandbox, &[MONTHLY, EXPIRING], BuildOptions::default().overwritten(meaning));
    let january = fs::read(sandbox.path("t/1.csv")).unwrap();
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(&january).unwrap();
    sandbox.write("t/1.csv.gz", packed.finish().unwrap());
    refused(again(), &["1.csv.gz holds just what t/1.csv does"]);
    // The plain file's name is at once taken by the next day's rows.
    fs::rename(sandbox.path("t/1.csv.gz"), sandbox.path("t/old.csv.gz")).unwrap();
    facts(&sandbox, "1.csv", "2024-01-05,1,16");
    assert_eq!((done(again()), total(&sandbox)), ("extend 01-01, read 1".into(), "31".into()));
    sandbox.remove("t/old.csv.gz");
    assert_eq!((done(again()), total(&sandbox)), ("read 0".into(), "31".into()));

    sandbox.write("t/back.csv", &january);
    refused(again(), &["t/back.csv holds just what t/old.csv.gz did", "--overwritten"]);
    assert_eq!((done(meaning(Overwritten::Replace)), total(&sandbox)), ("read 0".into(), "31".into()));
    sandbox.remove("t/back.csv");
    facts(&sandbox, "1.csv", "2024-01-06,1,32");
    refused(again(), &["t/1.csv was overwritten", "t/back.csv"]);
    refused(meaning(Overwritten::Replace), &["expired t/back.csv"]);
    refused(sandbox.sql("select sum(v) from t"), &["t/back.csv"]);
    assert_eq!(sandbox.sql("select sum(v) from t where d >= '2024-02-01'").unwrap(), ["4"]);
    assert_eq!(
        (done(meaning(Overwritten::Add)), total(&sandbox)),
        ("extend 01-01, read 1".into(), "63".into())
    );

    facts(&sandbox, "2.csv", "2024-02-01,3,5");
    refused(again(), &["t/2.csv was overwritten"]);
    assert_eq!(
        (done(meaning(Overwritten::Replace)), total(&sandbox)),
        ("remove undated, rebuild 02-01, read 1".into(), "56".into())
    );
    assert_eq!(sandbox.sql("select k, v from t where d > '2024-01-31'").unwrap(), ["3|5"]);
    for sql in [
        "select k from t where d >= '2024-01-31'",
        "select k from t",
        "select 1 where exists (select k from t)",
    ] {
        refused(sandbox.sql(sql), &["t/back.csv", "aggregated"]);
    }
}

#[test]
fn a_cube_built_after_files_expired_does_not_answer_for_their_rows() {
    let sandbox = two_months(EXPIRING);
    sandbox.remove("t/1.csv");
    let later =
        format!("name = 'later'\nfact = 't'\ndimensions = ['d', 'k']\nmeasures.s = 'sum(v)'\n{EXPIRING}");
    sandbox.store.build(&Definition::read(sandbox.write("later.toml", later)).unwrap()).unwrap();
    assert_eq!(sandbox.sql("select sum(v) from t").unwrap(), ["15"]);
    refused(sandbox.sql("select k, sum(v) from t group by k"), &["expired t/1.csv"]);
    let mut recent = sandbox
        .store
        .session()
        .cube_only(true)
        .query("select k, sum(v) from t where d >= '2024-02-01' group by k")
        .unwrap();
    assert_eq!(lines(&recent.to_batch().unwrap()), ["3|4"]);
}

#[test]
fn retention_drops_old_segments_and_sql_reads_their_files() {
    let sandbox = Sandbox::new();
    let daily =
        "dimensions = ['d']\nmeasures.s = 'sum(v)'\ntables.t = 't'\n[segments]\ncolumn = 'd'\nevery = 'day'";
    let again = || done(refresh(&sandbox, &[daily, "retention = '2 days'"]));
    facts(&sandbox, "1.csv", "2024-01-01,1,1 2024-01-02,1,2 ,1,4 2999-01-01,1,8");
    assert_eq!(again(), "add undated, add 01-01, add 01-02, add 01-01, read 4");
    facts(&sandbox, "2.csv", "2024-01-03,1,16");
    assert_eq!((again(), total(&sandbox)), ("remove 01-01, add 01-03, read 1".into(), "30".into()));
    facts(&sandbox, "3.csv", "2024-01-01,1,32");
    assert_eq!((again(), again(), total(&sandbox)), ("read 1".into(), "read 0".into(), "30".into()));
    assert_eq!(sandbox.sql("select sum(v) from t").unwrap(), ["63"]);
    let mut strict = sandbox.store.session().cube_only(true);
    refused(strict.query("select sum(v) from t where d >= '2024-01-01'"), &["retention"]);
    assert_eq!(
        lines(&strict.query("select sum(v) from t where d > '2024-01-01'").unwrap().to_batch().unwrap()),
        ["26"]
    );
    assert_eq!(
        (done(refresh(&sandbox, &[daily])), total(&sandbox)),
        ("rebuild 01-01, read 5".into(), "63".into())
    );
}

#[test]
fn old_segments_are_merged_by_rule_and_on_request() {
    let sandbox = Sandbox::new();
    let daily = "dimensions = ['d']\nmeasures.s = 'sum(v)'\ntables.t = 't'\n[segments]\ncolumn = 'd'\nevery = 'day'\n\
                 merge_into = 'month'\nmerge_after = '2 days'";
    let add = |name, rows| {
        facts(&sandbox, name, rows);
        done(refresh(&sandbox, &[daily]))
    };
    assert_eq!(
        add("1.csv", "2024-01-10,1,1 2024-01-20,1,2 2024-02-02,1,4"),
        "add 01-10, add 01-20, add 02-02, read 3"
    );
    assert_eq!(add("2.csv", "2024-02-03,1,8"), "merge 01-10, add 02-03, read 1");
    assert_eq!(add("3.csv", "2024-01-15,1,16 2024-01-05,1,32"), "merge 01-05, read 2");
    let merge = |from: &str| {
        done(sandbox.store.merge_with("c", &from.into(), &None::<&str>.into(), &BuildOptions::default()))
    };
    assert_eq!([merge("2024-02-03"), merge("2024-02-01")], ["read 0", "merge 02-02, read 0"]);
    assert_eq!((sandbox.store.cube("c").unwrap().stats().segments, total(&sandbox)), (2, "63".into()));
}

#[test]
fn spilling_changes_no_cell() {
    let (roomy, tight, mut random) = (Sandbox::new(), Sandbox::new(), fastrand::Rng::with_seed(1));
    let definition = "dimensions = ['id', 'd', 'k', { name = 'n', expr = 'v % 3' }]\ntables.t = 't'\n\
                      cuboids = [[], ['k'], ['d', 'k'], ['n', 'id']]\nrowkey.shard_by = 'k'\nstorage.cells_per_page = 64\n\
                      measures = { s = 'sum(v)', u = 'count(distinct id)', p = 'approx_percentile(v, 0.5)', m = 'max(id)' }";
    for file in 0..80 {
        let row = |_| {
            format!(
                "id{},2024-01-{:02},{},{}\n",
                random.u32(..40_000),
                random.u8(1..29),
                random.u8(..200),
                random.i16(..)
            )
        };
        let text = format!("id,d,k,v\n{}", String::from_iter((0..500).map(row)));
        [&roomy, &tight].iter().for_each(|sandbox| drop(sandbox.write(&format!("t/{file}.csv"), &text)));
    }
    refresh(&roomy, &[definition]).unwrap();
    build(&tight, &[definition], BuildOptions::default().memory(400_000)).unwrap();
    let [roomy, tight] = [&roomy, &tight].map(|sandbox| {
        sandbox.store.verify("c", true).unwrap();
        let cube = sandbox.store.cube("c").unwrap();
        let read = |cuboid: cubekv::CuboidStats| {
            (cuboid.cells, cuboid.shards, cube.scan().by(cuboid.dimensions).with_rowkeys().run().unwrap())
        };
        Vec::from_iter(cube.stats().cuboids.into_iter().map(read))
    });
    assert!(roomy == tight);
}

#[test]
fn segments_may_be_weeks_or_quarters() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "d,v\n2024-03-31,1\n2024-04-01,2\n2024-04-07,4\n2024-04-08,8\n2024-07-01,16\n");
    for (every, rows) in [("week", &[1, 2, 1, 1][..]), ("quarter", &[1, 3, 1])] {
        let rules = format!("segments = {{ column = 'd', every = '{every}' }}");
        let cube =
            sandbox.build(&format!("dimensions = ['d']\ntables.t = 't.csv'\nmeasures.s = 'sum(v)'\n{rules}"));
        assert_eq!(Vec::from_iter(cube.unwrap().segments().unwrap().iter().map(|own| own.rows)), rows);
        assert_eq!(
            sandbox.sql("select sum(v) from t where d between '2024-04-01' and '2024-04-08'").unwrap(),
            ["14"]
        );
    }
}

#[test]
fn bad_segment_rules_are_named() {
    let sandbox = two_months(KEPT);
    let rules = |rules: &str| {
        refresh(
            &sandbox,
            &["dimensions = ['d', 'k']\nmeasures.s = 'sum(v)'", KEPT, &format!("segments = {{ {rules} }}")],
        )
    };
    refused(rules("column = 'k', every = 'day'"), &["`k`", "date or a timestamp"]);
    refused(rules("column = 'v', every = 'day'"), &["segments.column", "`v`"]);
    refused(rules("column = 'd', every = 'fortnight'"), &["`fortnight`", "day, week, month"]);
    refused(rules("column = 'd', every = 'week', merge_into = 'month'"), &["`every` divides"]);
    refused(rules("column = 'd', every = 'day', retention = 'long'"), &["90 days"]);
    refused(rules("column = 'd', every = 'month', merge_into = 'day'"), &["longer period"]);
    assert_eq!(
        done(rules("column = 'D', every = 'Year', retention = '10 Years'")),
        "rebuild undated, rebuild 01-01, read 4"
    );
}
