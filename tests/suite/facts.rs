//! Cubes of several fact tables: the same facts at several grains, and other facts.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Datelike};
use chrono_tz::Tz;
use fastrand::Rng;

use crate::sandbox::{Sandbox, lines, refused};

/// 2024-02-01.
const START: i64 = 1_706_745_600;
const HOURS: i64 = 24 * 100;

const ROLLED_UP: &str = r#"
    dimensions = [{ name = "ts", grains = ["hour", "day", "month"] }, "k"]
    tables = { t = "t.csv", daily = "daily.csv", monthly = "monthly.csv" }
    measures = { total = "sum(v)", peak = "max(v)" }

    [[facts]]
    table = "t"
    grain = "hour"

    [[facts]]
    table = "daily"
    grain = "day"
    dimensions = [{ name = "ts", expr = "day" }, "k"]
    measures = { total = "sum(v_sum)", peak = "max(v_max)" }

    [[facts]]
    table = "monthly"
    grain = "month"
    dimensions = [{ name = "ts", expr = "first" }]
    measures = { total = "sum(v_sum)", peak = "max(v_max)" }
"#;

#[test]
fn random_ranges_over_missing_partitions_equal_the_raw_answer() {
    let (mut random, mut outcomes) = (Rng::with_seed(11), [0; 3]);
    for zone in [Tz::UTC, Tz::Europe__Zurich, Tz::America__Havana] {
        let (sandbox, time) =
            (Sandbox::new(), |hour: i64| DateTime::from_timestamp(START + hour * 3600, 0).unwrap());
        let local = |hour: i64| time(hour).with_timezone(&zone).date_naive();
        let periods = |hour: i64| {
            [hour.to_string(), local(hour).to_string(), local(hour).with_day(1).unwrap().to_string()]
        };
        // Facts reach well past the hours that are asked for, so that every period there is whole.
        let facts = Vec::from_iter(
            (-800..HOURS + 800)
                .flat_map(|hour| [(hour, 0), (hour, 1)])
                .map(|(hour, k)| (hour, k, random.i64(0..1000))),
        );
        let (mut tables, mut present) =
            ([const { BTreeMap::<_, (i64, i64)>::new() }; 3], [const { BTreeMap::new() }; 3]);
        for &(hour, k, v) in &facts {
            for (at, period) in periods(hour).into_iter().enumerate() {
                if *present[at].entry(period.clone()).or_insert_with(|| random.f64() > [0.004, 0.2, 0.3][at])
                {
                    let cell = tables[at]
                        .entry((if at == 0 { time(hour).format("%FT%TZ").to_string() } else { period }, k))
                        .or_default();
                    *cell = (cell.0 + v, cell.1.max(v));
                }
            }
        }
        for ((name, header), table) in
            [("t", "ts,k,v,w"), ("daily", "day,k,v_sum,v_max"), ("monthly", "first,k,v_sum,v_max")]
                .into_iter()
                .zip(&tables)
        {
            let rows = table.iter().map(|((period, k), (sum, max))| format!("{period},{k},{sum},{max}\n"));
            sandbox.write(&format!("{name}.csv"), format!("{header}\n{}", String::from_iter(rows)));
        }
        sandbox.build(&format!("timezone = '{zone}'\n{ROLLED_UP}")).unwrap();
        let mut session = sandbox.store.session().cube_only(true);
        for _ in 0..30 {
            let from = random.i64(0..HOURS);
            let (range, (key, coarsest)) = (
                from..random.i64(from + 1..=HOURS),
                [("'all'", 2), ("k", 1), ("month(ts)", 2), ("day(ts)", 1)][random.usize(..4)],
            );
            // A period serves only if it lies wholly in the range.
            let cut = [periods(range.start - 1), periods(range.end)];
            let served = |hour: i64| {
                (0..=coarsest)
                    .zip(periods(hour))
                    .any(|(at, period)| present[at][&period] && cut.iter().all(|own| own[at] != period))
            };
            let mut expected = BTreeMap::<_, (i64, i64)>::new();
            for &(hour, k, v) in facts.iter().filter(|&&(hour, ..)| range.contains(&hour) && served(hour)) {
                let keys = [("k", k), ("month(ts)", local(hour).month()), ("day(ts)", local(hour).day())];
                let cell = expected
                    .entry(
                        keys.iter()
                            .find(|(own, _)| *own == key)
                            .map_or("all".to_owned(), |(_, value)| value.to_string()),
                    )
                    .or_default();
                *cell = (cell.0 + v, cell.1.max(v));
            }
            let [from, to] = [range.start, range.end].map(|hour| time(hour).to_rfc3339());
            let sql =
                format!("cube select {key}, total, peak from c where time_range_in(ts, '{from}', '{to}')");
            let mut rows = match range.clone().find(|&hour| !served(hour)) {
                Some(gap) => {
                    let shown = time(gap).with_timezone(&zone).format("from %F %T").to_string();
                    refused(session.query(&sql), &[shown.trim_end_matches(" 00:00:00"), "PARTIAL"]);
                    session.query(&format!("partial {sql}")).unwrap()
                }
                None => session.query(&sql).expect(&sql),
            };
            let expected =
                BTreeSet::from_iter(expected.iter().map(|(key, (sum, max))| format!("{key}|{sum}|{max}")));
            assert_eq!(BTreeSet::from_iter(lines(&rows.to_batch().unwrap())), expected, "{zone}: {sql}");
            outcomes[rows.report().notices.len()] += 1;
            outcomes[2] += usize::from(rows.report().reads.iter().any(|read| read.cube == "c--monthly"));
        }
    }
    assert!(outcomes.iter().all(|&count| count > 3), "whole, partial and monthly answers: {outcomes:?}");
}

fn shop() -> (Sandbox, &'static str) {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "at,city,who,v\n2024-03-01 10:00:00,Bern,a,1\n2024-03-02 10:30:00,Bern,b,2\n2024-03-03 11:00:00,,a,4\n,Graz,c,8\n");
    sandbox
        .write("old.csv", "at,city,n,v\n2024-02-28,Graz,3,16\n2024-03-01,Bern,1,1\n2024-03-02,Bern,99,999\n");
    sandbox.write("returns.csv", "town,v\nBern,5\nLyon,6\n,7\n");
    let definition = r#"
        dimensions = [{ name = "at", grains = ["day", "month"] }, "city"]
        tables = { t = "t.csv", old = "old.csv", returns = "returns.csv" }
        measures = { sold = "sum(v)", orders = "count(*)", buyers = "count(distinct who)" }
        expressions = { basket = "sold / orders", kept = "sold - coalesce(returned, 0)" }
        facts = [
          { table = "t", from = "2024-03" },
          { table = "old", grain = "day", until = "2024-03-02", complete = true, measures = { sold = "sum(v)", orders = "sum(n)" } },
          { table = "returns", dimensions = [{ name = "city", expr = "town" }], measures = { returned = "sum(v)", claims = "count(*)" } },
        ]
    "#;
    sandbox.build(definition).unwrap();
    (sandbox, definition)
}

#[test]
fn two_facts_meet_on_their_shared_dimensions() {
    let (sandbox, _) = shop();
    let mut session = sandbox.store.session().cube_only(true);
    let rows =
        session.query("cube select city, sold, claims, kept from c order by 1").unwrap().to_batch().unwrap();
    assert_eq!(lines(&rows), ["Bern|3|1|-2", "Graz|24|NULL|24", "Lyon|NULL|1|NULL", "NULL|4|1|-3"]);
    assert_eq!(sandbox.sql("cube select orders, claims from c where city = 'Lyon'").unwrap(), ["NULL|1"]);
    assert_eq!(sandbox.sql("cube select returned from c").unwrap(), ["18"]);
    refused(
        sandbox.sql("cube select at, returned from c"),
        &["`returned`", "`returns` has no dimension `at`"],
    );
}

#[test]
fn each_table_answers_for_its_own_columns_and_dates() {
    let (sandbox, _) = shop();
    let between = |what: &str, from: &str, to: &str| {
        sandbox
            .sql(&format!("cube select {what} from c where time_range_in(at, '{from}', '{to}') order by 1"))
    };
    assert_eq!(between("basket, orders", "2024-02", "2024-03-03").unwrap(), ["3.8|5"]);
    assert_eq!(
        between("at, sold", "2024-02", "2024-03-02-11").unwrap(),
        ["2024-02-28T00:00:00|16", "2024-03-01T00:00:00|1", "2024-03-02T00:00:00|2"]
    );
    assert_eq!(between("orders", "2023-01", "2023-02").unwrap(), ["NULL"]);
    assert_eq!(between("buyers", "2024-03", "2024-04").unwrap(), ["2"]);
    refused(between("buyers", "2024-02-20", "2024-04"), &["`buyers` from 2024-02-20 until 2024-03-01"]);
    refused(between("hour(at), sold", "2024-02-20", "2024-04"), &["`sold` from 2024-02-20 until 2024-03-01"]);
    refused(between("sold", "2024-02-28-12", "2024-04"), &["from 2024-02-28 12:00:00 until 2024-02-29"]);
}

#[test]
fn a_cubes_tables_are_built_copied_and_dropped_together() {
    let (sandbox, definition) = shop();
    assert_eq!(sandbox.store.cubes().unwrap(), ["c", "c--old", "c--returns"]);
    assert_eq!(sandbox.store.backup(sandbox.path("copy"), &["c"]).unwrap().len(), 3);
    let version = sandbox.store.cube("c").unwrap().version();
    sandbox.write("t.csv", "at,city,who,v\n2024-03-01 10:00:00,Bern,a,1\n");
    refused(sandbox.build(&definition.replace("town", "twn")), &["facts: `returns`", "`town`"]);
    assert_eq!(sandbox.store.cube("c").unwrap().version(), version);
    refused(sandbox.build(&definition.replace("sum(n)", "avg(n)")), &["aggregated already"]);
    refused(
        sandbox.build(&definition.replace("claims =", "sold =").replace(", from = \"2024-03\"", "")),
        &["two tables have the measure `sold`"],
    );

    sandbox
        .build(&String::from_iter(definition.split_inclusive('\n').filter(|line| !line.contains("grain ="))))
        .unwrap();
    assert_eq!(sandbox.store.cubes().unwrap(), ["c", "c--returns"]);
    sandbox.store.drop_cube("c").unwrap();
    assert!(sandbox.store.cubes().unwrap().is_empty());
}
