//! The measures that do not add up: each against the exact answer, from the cube and from the files.

use std::collections::{BTreeMap, BTreeSet};

use cubekv::Value;
use fastrand::Rng;

use crate::sandbox::{Sandbox, lines, refused, values};

const SEGMENTED: &str = "tables.t = 't'\nsegments = { column = 'd', every = 'day' }";

/// Rows of a day, a group, an id and a value, in three files.
fn written(rows: &[(u8, u8, u64, f64)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (file, rows) in rows.chunks(rows.len().div_ceil(3)).enumerate() {
        let line = |(day, group, id, value): &(u8, u8, u64, f64)| {
            format!("2024-01-{day:02},{group},{id},{value:.3}\n")
        };
        sandbox.write(
            &format!("t/{file}.csv"),
            format!("d,g,id,v\n{}", String::from_iter(rows.iter().map(line))),
        );
    }
    sandbox
}

/// A query's rows from the cube, and then from the files.
fn both_ways(sandbox: &Sandbox, select: &str, rest: &str) -> [Vec<Vec<Value<'static>>>; 2] {
    [(true, ""), (false, "where v is not null")].map(|(cube_only, condition)| {
        let mut rows = sandbox
            .store
            .session()
            .cube_only(cube_only)
            .query(&format!("select {select} from t {condition} {rest}"))
            .unwrap();
        let batch = rows.to_batch().unwrap();
        assert_eq!(rows.report().reads.is_empty(), !cube_only);
        values(&batch)
    })
}

#[test]
fn distinct_counts_are_exact_for_every_type_across_builds_and_merges() {
    let (sandbox, mut random) = (Sandbox::new(), Rng::with_seed(1));
    let arguments =
        ["id", "id * 4294967296 - 7", "concat('u', id)", "id / 8", "id * 0.01", "d", "id % 2 = 0", "null"];
    let measures = String::from_iter(
        arguments.iter().enumerate().map(|(at, sql)| format!("measures.m{at} = \"count(distinct {sql})\"\n")),
    );
    let mut seen = BTreeSet::new();
    for day in 1..=20_u64 {
        let ids = Vec::from_iter((0..day * day * 10).map(|_| random.i64(-20_000..200_000)));
        sandbox.write(
            &format!("t/{day}.csv"),
            format!("d,id\n{}", String::from_iter(ids.iter().map(|id| format!("2024-01-{day:02},{id}\n")))),
        );
        let cube = sandbox.build(&format!("dimensions = ['d']\n{SEGMENTED}\n{measures}")).unwrap();
        (day % 7 == 0).then(|| sandbox.store.merge("c").unwrap());
        seen.extend(ids);
        let count = seen.len();
        assert_eq!(
            lines(&cube.scan().run().unwrap()),
            [format!("{count}|{count}|{count}|{count}|{count}|{day}|2|0")]
        );
    }
}

#[test]
fn intersect_count_finds_the_users_who_came_back() {
    let mut random = Rng::with_seed(2);
    let rows = Vec::from_iter((0..9000).map(|_| (random.u8(1..5), random.u8(..2), random.u64(..2000), 1.0)));
    let sandbox = written(&rows);
    sandbox
        .build(&format!("dimensions = ['d', 'g']\n{SEGMENTED}\nmeasures.u = 'count(distinct id)'"))
        .unwrap();
    let expected = [0, 1].map(|group| {
        let on = |days: &[u8]| {
            BTreeSet::from_iter(
                rows.iter().filter(|row| days.contains(&row.0) && row.1 == group).map(|row| row.2),
            )
        };
        let counts = [
            on(&[1]).len(),
            (&on(&[1]) & &on(&[2])).len(),
            (&on(&[1, 2]) & &on(&[4])).len(),
            0,
            on(&[3]).len(),
        ];
        Vec::from_iter(counts.map(|count| Value::from(count as u64)))
    });
    let keys = [
        "'2024-01-01'",
        "date '2024-01-01', date '2024-01-02'",
        "array['2024-01-01', '2024-01-02'], '2024-01-04'",
        "'2024-01-01', '2030-01-01'",
    ];
    let select = String::from_iter(keys.map(|keys| format!("intersect_count(id, d, array[{keys}]), ")));
    let found = both_ways(
        &sandbox,
        &(select + "count(distinct case when d = '2024-01-03' then id end)"),
        "group by g order by g",
    );
    assert_eq!(found, [expected.clone(), expected]);
    refused(sandbox.sql("select intersect_count(id, d, array[]) from t"), &["1 to 64"]);
}

/// The bound is four standard errors of 1.04 / √(2^precision).
#[test]
fn approximate_distinct_counts_keep_their_bound() {
    let (mut random, sizes) = (Rng::with_seed(3), [1, 128, 129, 3000, 40_000, 150_000]);
    let ids = (0..).zip(sizes).flat_map(|(group, size)| {
        (0..size + size / 2).map(move |row| (group, u64::from(group) << 32 | (row % size)))
    });
    let sandbox = written(&Vec::from_iter(ids.map(|(group, id)| (random.u8(1..4), group, id, 1.0))));
    let measures = String::from_iter(
        (10..=16).map(|bits| format!("measures.p{bits} = 'approx_count_distinct(id, {bits})'\n")),
    );
    let cube = sandbox.build(&format!("dimensions = ['d', 'g']\n{SEGMENTED}\n{measures}")).unwrap();
    let [_, from_files] = both_ways(&sandbox, "approx_count_distinct(id, 12)", "group by g order by g");
    for ((row, size), direct) in
        values(&cube.scan().by(["g"]).run().unwrap()).iter().zip(sizes).zip(from_files)
    {
        for (bits, estimate) in (10..=16).zip(&row[1..]).chain([(12, &direct[0])]) {
            let bound = if size <= 128 { 0.0 } else { 4.0 * 1.04 / f64::from(1 << bits).sqrt() };
            assert!(
                (estimate.as_f64().unwrap() / size as f64 - 1.0).abs() <= bound,
                "{estimate} for {size} at {bits}"
            );
        }
    }
    refused(
        sandbox.store.session().cube_only(true).query("select count(distinct id) from t"),
        &["count(distinct id)"],
    );
    refused(
        sandbox.build("dimensions = []\ntables.t = 't'\nmeasures.m = 'approx_count_distinct(id, 17)'"),
        &["10 to 16"],
    );
}

#[test]
fn percentiles_lie_within_their_bound() {
    let mut random = Rng::with_seed(4);
    let row = |_| {
        let group = random.u8(..3);
        let value = [random.f64() * 2000.0 - 1000.0, (random.f64() * 20.0).exp(), random.u8(..).into()]
            [usize::from(group)];
        (random.u8(1..4), group, 0, (value * 1000.0).round() / 1000.0)
    };
    let (rows, fractions) = (Vec::from_iter((0..30_000).map(row)), [0.0, 0.01, 0.5, 0.9, 0.999, 1.0]);
    let sandbox = written(&rows);
    sandbox
        .build(&format!("dimensions = ['d', 'g']\n{SEGMENTED}\nmeasures.p = 'approx_percentile(v, 0.9)'"))
        .unwrap();
    let select = fractions.map(|fraction| format!("approx_percentile(v, {fraction})")).join(", ");
    let [from_cube, from_files] = both_ways(&sandbox, &select, "group by g order by g");
    assert_eq!(from_cube, from_files);
    for (group, found) in (0..).zip(from_cube) {
        let mut own = Vec::from_iter(rows.iter().filter(|row| row.1 == group).map(|row| row.3));
        own.sort_by(f64::total_cmp);
        for (fraction, found) in fractions.iter().zip(found) {
            let exact = own[((fraction * own.len() as f64).ceil() as usize).max(1) - 1];
            let bound = if group == 2 { 0.0 } else { exact.abs() / 256.0 };
            assert!((found.as_f64().unwrap() - exact).abs() <= bound, "{found} for {exact}");
        }
    }
}

#[test]
fn top_n_weights_fall_short_by_no_more_than_their_bound() {
    let mut random = Rng::with_seed(5);
    let row =
        |_| (random.u8(1..9), random.u8(..30), (random.f64() * 9.0).exp() as u64, f64::from(random.u8(..)));
    let (rows, mut exact) = (Vec::from_iter((0..60_000).map(row)), BTreeMap::<u64, f64>::new());
    rows.iter().for_each(|row| *exact.entry(row.2).or_default() += row.3);
    let (sandbox, bound) = (written(&rows), exact.values().sum::<f64>() / 251.0);
    sandbox
        .build(&format!(
            "dimensions = ['d', 'g']\ncuboids = []\n{SEGMENTED}\nmeasures.top = 'top_n(id, v, 5)'"
        ))
        .unwrap();
    for found in both_ways(&sandbox, "top_n(id, v, 5)", "") {
        let found: Vec<BTreeMap<String, f64>> = serde_json::from_str(&found[0][0].to_string()).unwrap();
        let named = BTreeMap::from_iter(found.iter().map(|entry| (entry["item"] as u64, entry["weight"])));
        assert!(named.len() == 5 && found.is_sorted_by(|a, b| a["weight"] >= b["weight"]));
        for (item, weight) in &exact {
            match named.get(item) {
                Some(shown) => assert!((0.0..=bound).contains(&(weight - shown)), "{item}"),
                None => assert!(*weight <= found[4]["weight"] + bound, "{item}"),
            }
        }
    }
}

#[test]
fn top_n_is_exact_for_few_items_and_keeps_text_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "k,v\n\"a\"\"}\",0.10\n\"a\"\"}\",0.20\n,0.25\nb,\nc,0.01\n");
    let build = |measure: &str| {
        sandbox.build(&format!("dimensions = []\ntables.t = 't.csv'\nmeasures.top = '{measure}'"))
    };
    let cell = build("top_n(k, v, 2)").unwrap().lookup([""; 0]).unwrap().get(&[]).unwrap();
    assert_eq!(cell, Some(vec![r#"[{"item":"a\"}","weight":0.30},{"item":null,"weight":0.25}]"#.into()]));
    refused(build("top_n(k, -v, 2)"), &["zero or more", "-0."]);
    refused(build("top_n(k, v)"), &["a count from 1 to 1000"]);
    refused(build("sum(distinct v)"), &["only count can be distinct"]);
}
