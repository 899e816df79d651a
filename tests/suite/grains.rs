//! Ranges of time over grains and zones, against sums of the raw rows.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use cubekv::{Definition, Select, Value};
use fastrand::Rng;

use crate::sandbox::{Sandbox, lines, refused};

const HOUR: i64 = 3600;
/// 2024-01-01.
const START: i64 = 1_704_067_200;

fn definition(zone: &str, rest: &str) -> String {
    format!(
        "timezone = '{zone}'\ndimensions = ['k', {{ name = 'ts', grains = ['month', 'hour', 'week', 'day'] }}]\ntables.t = 't/'\n\
         measures = {{ s = 'sum(v)', d = 'count(distinct who)' }}\n{rest}"
    )
}

fn utc(second: i64) -> DateTime<Utc> {
    DateTime::from_timestamp(second, 0).unwrap()
}

#[test]
fn random_ranges_equal_the_raw_rows() {
    let mut random = Rng::with_seed(7);
    let monthly = "segments = { column = 'ts', every = 'month' }";
    let ranked = "rowkey.encodings = { ts = 'dict', ts_day = 'dict' }\ngroups = [{ mandatory = ['ts'] }]";
    for (zone, instants, rest) in [
        ("UTC", false, ""),
        ("Europe/Zurich", true, monthly),
        ("Australia/Lord_Howe", true, ranked),
        ("America/Havana", true, ""),
        ("Asia/Tokyo", false, monthly),
    ] {
        let (sandbox, tz) = (Sandbox::new(), if instants { zone.parse().unwrap() } else { Tz::UTC });
        let rows = Vec::from_iter((0..6000).map(|_| {
            (START + random.i64(0..330 * 96) * 900, random.u8(..3), random.u16(..900), random.i64(0..100))
        }));
        let shown = |second: i64| utc(second).format(if instants { "%FT%TZ" } else { "%F %T" }).to_string();
        for (at, file) in rows.chunks(3000).enumerate() {
            let file = file.iter().map(|&(time, k, who, v)| format!("{},{k},u{who},{v}\n", shown(time)));
            sandbox
                .write(&format!("t/{at}.csv"), "ts,k,who,v\n,1,u1,5\n".to_owned() + &String::from_iter(file));
        }
        let (cube, mut session) = (sandbox.build(&definition(zone, rest)).unwrap(), sandbox.store.session());
        sandbox.store.verify("c", true).unwrap();
        for round in 0..40 {
            let (step, length) = (if round % 4 == 0 { 900 } else { HOUR }, [5, 70, 8000][random.usize(..3)]);
            let from = START - 99 * HOUR + random.i64(0..8000) * HOUR + random.i64(0..4) * step;
            let to = from + random.i64(0..length) * HOUR + random.i64(0..4) * step;
            let (unit, form) = [
                ("k", ""),
                ("to_char(ts_day, '%F')", "%F"),
                ("month(ts)", "%-m"),
                ("to_char(ts_week, '%G-%V')", "%G-%V"),
            ][random.usize(..4)];
            let mut expected = BTreeMap::<_, (i64, BTreeSet<_>)>::new();
            for &(time, k, who, v) in rows.iter().filter(|(time, ..)| (from..to).contains(time)) {
                let key = if form.is_empty() {
                    k.to_string()
                } else {
                    utc(time).with_timezone(&tz).format(form).to_string()
                };
                let (sum, seen) = expected.entry(key).or_default();
                *sum += v;
                seen.insert(who);
            }
            let expected = BTreeSet::from_iter(
                expected.iter().map(|(key, (sum, seen))| format!("{key}|{sum}|{}", seen.len())),
            );
            let [from, to] = [from, to].map(shown);
            let plain = format!(
                "select k, sum(v), count(distinct who) from t where ts >= '{from}' and '{to}' > ts group by 1"
            );
            let asked = format!("cube select {unit}, s, d from c where time_range_in(ts, '{from}', '{to}')");
            for sql in [asked].into_iter().chain(form.is_empty().then_some(plain)) {
                let mut found = session.query(&sql).expect(&sql);
                assert_eq!(BTreeSet::from_iter(lines(&found.to_batch().unwrap())), expected, "{zone}: {sql}");
                let even = step == HOUR && zone != "Australia/Lord_Howe";
                assert!(
                    !even || found.report().source_bytes_read == 0,
                    "{zone}: {sql}: {:?}",
                    found.report().notices
                );
            }
        }
        let all = rows.iter().map(|&(.., v)| v).sum::<i64>();
        let total = |select| cube.lookup(["ts"]).unwrap().total(&[select]).unwrap().unwrap()[0].clone();
        assert_eq!([Select::range("2023-11-05"..), Select::All].map(total), [all, all + 10].map(Value::from));
    }
}

#[test]
fn five_years_take_months_in_the_middle() {
    let sandbox = Sandbox::new();
    let hours =
        (0..2000 * 24).map(|hour| format!("{},1,u,1\n", utc(START + hour * HOUR + 600).format("%F %T")));
    sandbox.write("t/1.csv", "ts,k,who,v\n".to_owned() + &String::from_iter(hours));
    sandbox.build(&definition("UTC", "").replace(" 'week',", "")).unwrap();
    let mut rows = sandbox
        .store
        .session()
        .cube_only(true)
        .query("cube select s from c where time_range_in(ts, '2024-01-30-21', '2029-02-03-05')")
        .unwrap();
    let (total, report) = (lines(&rows.to_batch().unwrap()), rows.report());
    assert_eq!((&total[0][..], report.cells_read), ("43928", 3 + 1 + 60 + 2 + 5));
    let ranges = Vec::from_iter(
        report
            .reads
            .iter()
            .flat_map(|read| &read.key)
            .filter_map(|(name, ranges)| Some(format!("{name} {}", ranges.as_ref()?))),
    );
    assert_eq!(
        ranges,
        [
            "ts_month [2024-02-01T00:00:00 to 2029-01-01T00:00:00]",
            "ts_day [2024-01-31T00:00:00, 2029-02-01T00:00:00 to 2029-02-02T00:00:00]",
            "ts [2024-01-30T21:00:00 to 2024-01-30T23:00:00, 2029-02-03T00:00:00 to 2029-02-03T04:00:00]",
        ]
    );

    let uneven = "select sum(v) from t where ts between '2024-01-30 21:05:00' and '2029-02-03 05:10:00'";
    let mut rows = sandbox.store.session().query(uneven).unwrap();
    assert_eq!(lines(&rows.to_batch().unwrap()), ["43929"]);
    assert!(
        rows.report().cells_read < 80 && rows.report().notices[0].contains("beside cube c"),
        "{:?}",
        rows.report()
    );
    refused(sandbox.store.session().cube_only(true).query(uneven), &["finer than its grains"]);
}

#[test]
fn days_and_segments_follow_the_cubes_zone() {
    let sandbox = Sandbox::new();
    let hours = (0..24 * 330).map(|hour| format!("{},1,u,1\n", utc(START + hour * HOUR).format("%FT%TZ")));
    sandbox.write("t/1.csv", "ts,k,who,v\n".to_owned() + &String::from_iter(hours));
    let cube = sandbox
        .build(&definition("America/New_York", "segments = { column = 'ts', every = 'month' }"))
        .unwrap();
    assert_eq!(
        sandbox.sql("cube select ts_day, s from c having s <> 24 order by 1").unwrap(),
        [
            "2023-12-31T05:00:00|5",
            "2024-03-10T05:00:00|23",
            "2024-11-03T04:00:00|25",
            "2024-11-25T05:00:00|19"
        ]
    );
    assert_eq!(sandbox.sql("cube select hour(ts), s from c where time_range_in(ts, '2024-11-03', '2024-11-03-03') order by 1").unwrap(), ["0|1", "1|2", "2|1"]);
    assert_eq!(
        sandbox.sql("cube select s from c where ts >= '2024-03-10' and ts < '2024-03-11'").unwrap(),
        ["23"]
    );
    // Plain SQL has no cube, and so no zone but UTC.
    assert_eq!(
        sandbox
            .sql("select max(n), min(n) from (select cast(ts as date), sum(v) n from t group by 1)")
            .unwrap(),
        ["24|24"]
    );
    assert_eq!(
        Vec::from_iter(cube.segments().unwrap().iter().take(4).map(|segment| segment.rows)),
        [5, 744, 696, 743]
    );
    let cell = cube.lookup(["ts", "k"]).unwrap().get(&["2024-01-31 23:00:00".into(), 1.into()]).unwrap();
    assert_eq!(cell, Some(vec![1.into(), 1.into()]));
}

#[test]
fn grains_are_a_hierarchy_whose_ids_follow_the_declared_ones() {
    let plan = |rest: &str| {
        let toml = format!(
            "name = 'c'\nfact = 't'\nmeasures.n = 'count(*)'\ndimensions = [{{ name = 'ts', grains = ['day', 'month'] }}, 'k']\n{rest}"
        );
        Definition::parse(&toml)?
            .plan()
            .map(|cuboids| Vec::from_iter(cuboids.iter().map(|cuboid| cuboid.id.0)))
    };
    assert_eq!(plan("").unwrap(), [0, 2, 4, 5, 6, 7]);
    assert_eq!(plan("groups = [{ mandatory = ['ts'] }]").unwrap(), [4, 5, 6, 7]);
    assert_eq!(
        plan("groups = [{ includes = ['ts_month', 'k'], joints = [['ts_month', 'k']] }]").unwrap(),
        [0, 6, 7]
    );
    assert_eq!(plan("cuboids = [['ts']]").unwrap(), [5, 7]);
    refused(plan("timezone = 'Europe/Zurik'"), &["Europe/Zurich"]);
    refused(plan("segments = { column = 'ts', every = 'week', merge_into = 'month' }"), &["divides"]);
    let sandbox = Sandbox::new();
    sandbox.write("t/1.csv", "ts,k,who,v\n5,1,u,1\n");
    refused(sandbox.build(&definition("UTC", "")), &["dimension `ts`", "a date or a timestamp"]);
}
