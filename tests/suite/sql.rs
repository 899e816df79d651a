//! Golden scripts, and what a session does besides answering.
//!
//! A script is blocks of one line of SQL and then what it must print: each cuboid read, any notice,
//! and the rows or the error. `CUBEKV_BLESS=1` rewrites the scripts, for a person to check.

use std::fmt::Write;
use std::fs;

use cubekv::{ColumnType, Definition, Session, Value};

use crate::sandbox::{Sandbox, lines, refused};

const SALES: &str = "day,shop_id,Kind,qty,price\n2024-01-31,1,web,1,1.50\n2024-01-31,2,web,2,\n2024-02-15,1,shop,2,4.00\n\
                     2024-04-01,9,,3,0.25\n2023-12-31,2,shop,5,10.00\n";

fn shops() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", SALES);
    sandbox.write("shops.csv", "id,city,tier\n1,Bern,gold\n2,Graz,\n");
    let tables = "tables = { t = 't.csv', shops = 'shops.csv' }";
    let joins = "joins = [{ table = 'shops', on = 'shop_id = id' }]";
    let measures = "measures = { sales = 'sum(price)', most = 'max(price)', revenue = 'sum(price * qty)' }";
    sandbox
        .build(&format!("dimensions = ['day', 'kind', 'qty', 'city', 'tier']\n{tables}\n{joins}\n{measures}"))
        .unwrap();
    let recent = "name = 'recent'\nfact = 't'\nfilter = \"day >= '2024-01-01'\"\ndimensions = [{ name = 'm', expr = 'month(day)' }, 'shop_id']\nmeasures.least = 'min(price)'";
    sandbox
        .store
        .build(&Definition::read(sandbox.write("recent.toml", format!("{recent}\n{tables}"))).unwrap())
        .unwrap();
    sandbox
}

fn transcript(session: &mut Session, sql: &str) -> String {
    let mut printed = String::new();
    let outcome = session.run(sql, |mut rows| {
        let (batch, report) = (rows.to_batch()?, rows.report());
        report.reads.iter().for_each(|read| {
            writeln!(printed, "# {} {}: {} cells", read.cube, read.cuboid, read.cells).unwrap()
        });
        report.notices.iter().for_each(|notice| writeln!(printed, "# {notice}").unwrap());
        let mut rows = lines(&batch);
        if !sql.contains("order by") {
            rows.sort();
        }
        rows.iter().for_each(|row| writeln!(printed, "{row}").unwrap());
        Ok(())
    });
    outcome
        .err()
        .iter()
        .for_each(|error| writeln!(printed, "error: {}", error.to_string().lines().next().unwrap()).unwrap());
    printed
}

#[test]
fn golden_scripts() {
    for name in ["matching", "hive", "dialect", "standard"] {
        let (path, sandbox) =
            (format!("{}/tests/suite/scripts/{name}.txt", env!("CARGO_MANIFEST_DIR")), shops());
        let (script, mut session) = (fs::read_to_string(&path).unwrap(), sandbox.store.session());
        let block = |block: &str| {
            let sql = block.lines().next().unwrap();
            format!("{sql}\n{}", transcript(&mut session, sql))
        };
        let printed: Vec<String> = script.split("\n\n").map(block).collect();
        if std::env::var_os("CUBEKV_BLESS").is_some() {
            fs::write(&path, printed.join("\n")).unwrap();
            continue;
        }
        for (printed, expected) in printed.iter().zip(script.split("\n\n")) {
            assert_eq!(printed.trim_end(), expected.trim_end());
        }
    }
}

#[test]
fn changed_files_are_never_answered_from_the_old_cube() {
    let sandbox = shops();
    let total = |session: Session| transcript(&mut { session }, "select sum(price) from t");
    sandbox.write("t.csv", SALES);
    assert_eq!(total(sandbox.store.session()), "# c 0: 1 cells\n15.75\n");
    sandbox.write("t.csv", SALES.replace("4.00", "5.00"));
    assert!(total(sandbox.store.session()).ends_with("--as-built\n16.75\n"));
    assert!(total(sandbox.store.session().cube_only(true)).contains("t.csv has changed"));
    assert!(total(sandbox.store.session().as_built(true)).ends_with("\n15.75\n"));
    refused(sandbox.store.session().cube_only(true).query("select * from c"), &["out of date"]);
    ["t.csv", "shops.csv"].iter().for_each(|file| fs::remove_file(sandbox.folder.path().join(file)).unwrap());
    assert!(total(sandbox.store.session()).ends_with("answers as built\n15.75\n"));
}

#[test]
fn a_session_follows_a_rebuild() {
    let sandbox = shops();
    let mut session = sandbox.store.session().cube_only(true);
    assert!(transcript(&mut session, "select sum(price) from t").ends_with("15.75\n"));
    sandbox.write("t.csv", SALES.replace("4.00", "14.00"));
    sandbox.store.build(&sandbox.store.cube("c").unwrap().definition().unwrap()).unwrap();
    assert!(transcript(&mut session, "select sum(price) from t").ends_with("25.75\n"));
}

#[test]
fn parameters_stay_values_and_functions_are_called() {
    let sandbox = shops();
    let shout = |values: &[Value<'_>]| Ok(format!("{}!", values[0]).into());
    let mut session = sandbox.store.session().cube_only(true).function("Shout", ColumnType::Text, shout);
    let query = session
        .prepare(
            "select shout(kind), sum(price) from t where kind = ? and day >= ? and qty > 0 - ? group by 1",
        )
        .unwrap();
    let mut run = |kind: &str, day| {
        lines(
            &session
                .execute(&query, &[kind.into(), Value::Date(day), (-1).into()])
                .unwrap()
                .to_batch()
                .unwrap(),
        )
    };
    assert_eq!(
        (run("shop", 0), run("shop", 19_723)),
        (vec!["shop!|14.00".to_owned()], vec!["shop!|4.00".to_owned()])
    );
    assert_eq!(run("x' or '1' = '1", 0), [""; 0]);
    refused(session.execute(&query, &["web".into()]), &["no value"]);
}

#[test]
fn one_name_cannot_mean_two_sets_of_files() {
    let sandbox = shops();
    sandbox.write("other.csv", SALES);
    refused(
        sandbox.build("dimensions = []\ntables.t = 'other.csv'\nmeasures.n = 'count(*)'"),
        &["table `t` already means"],
    );
}

#[test]
fn large_and_deep_queries_are_answered_or_refused() {
    let sandbox = shops();
    let mut session = sandbox.store.session();
    assert!(
        transcript(
            &mut session,
            &format!("select max(shop_id + qty) from t where {}qty = 1", "price = 9 or ".repeat(450))
        )
        .ends_with("\n2\n")
    );
    assert!(
        transcript(
            &mut session,
            &format!("select count(*) from ({}select 1)", "select 1 union all ".repeat(150))
        )
        .ends_with("151\n")
    );
    refused(session.query(&"select 1, 2 union all ".repeat(20_000)), &["chains more than"]);
    refused(
        session.query(&format!("{}select 1{}", "select * from (".repeat(200), ")".repeat(200))),
        &["nested"],
    );
    let wide = "select array_agg(a.price) from t a, t b, t c, t d, t e, t f, t g, t h";
    refused(
        session.memory_limit(1 << 16).query(wide).and_then(|mut rows| rows.to_batch()),
        &["memory limit"],
    );
}

/// A store with the same tables and no cube gives the answer that no rewrite has touched.
#[test]
fn rewritten_answers_equal_unrewritten_ones() {
    let (sandbox, plain, mut random) = (shops(), Sandbox::new(), fastrand::Rng::with_seed(7));
    let (mut with_cubes, mut without) = (sandbox.store.session(), plain.store.session());
    for table in ["t", "shops"] {
        let path = sandbox.folder.path().join(format!("{table}.csv"));
        without
            .run(&format!("create external table {table} location '{}'", path.display()), |_| Ok(()))
            .unwrap();
    }
    let keys =
        ["day", "kind", "qty", "city", "tier", "month(day)", "coalesce(kind, 'none')", "qty % 2", "shop_id"];
    let aggregates = [
        "count(*)",
        "sum(price)",
        "count(price)",
        "avg(price)",
        "max(price)",
        "min(price)",
        "sum(price * qty)",
        "sum(qty)",
        "avg(qty)",
        "count(distinct kind)",
        "sum(distinct qty)",
        "max(city)",
        "stddev(qty)",
        "count(tier)",
        "sum(price) filter (where qty > 1)",
        "sum(case when kind = 'web' then price else 0 end)",
        "count(case when tier is null then price end)",
        "max(case when qty < 3 then price end)",
    ];
    let conditions = [
        "day >= '2024-01-01'",
        "day > date '2023-12-31'",
        "day < '2024-02-01'",
        "kind <> 'web'",
        "kind in ('web', 'x')",
        "kind not in ('web', 'y')",
        "kind in ('shop', null)",
        "qty between 2 and 3",
        "qty > 1.5",
        "tier is null",
        "city like 'B%'",
        "price > 1",
        "false",
    ];
    let sources = [
        "t left join shops on shop_id = id",
        "shops s join t on s.id = t.shop_id",
        "(select * from t, shops where shop_id = id) x",
    ];
    let mut from_cubes = 0;
    for _ in 0..400 {
        let (count, wanted) = (random.usize(..3), random.usize(1..3));
        let (by, wanted) = (random.choose_multiple(keys, count), random.choose_multiple(aggregates, wanted));
        let wanted = wanted.iter().map(|aggregate| {
            if aggregate.starts_with("max(c") {
                aggregate.to_string()
            } else {
                format!("round(cast({aggregate} as double), 6)")
            }
        });
        let grouping = if by.is_empty() {
            String::new()
        } else {
            random
                .choice(["group by _", "group by _", "group by _ with rollup", "group by cube (_)"])
                .unwrap()
                .replace('_', &by.join(", "))
        };
        let select: Vec<String> = by.iter().map(|key| key.to_string()).chain(wanted).collect();
        let source = random.choice(sources).unwrap();
        // The second run of a shape takes its kept plan.
        for _ in 0..2 {
            let [a, b] = [(); 2].map(|()| random.choice(conditions).unwrap());
            let condition = random
                .choice([
                    a.to_owned(),
                    format!("{a} and {b}"),
                    format!("{a} or {b}"),
                    format!("not ({a} and {b})"),
                ])
                .unwrap();
            let sql = format!("select {} from {source} where {condition} {grouping}", select.join(", "));
            let (ours, theirs) = (transcript(&mut with_cubes, &sql), transcript(&mut without, &sql));
            let rows = |printed: &str| {
                printed.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n")
            };
            assert!(!ours.contains("error"), "{sql}\n{ours}");
            assert_eq!(rows(&ours), rows(&theirs), "{sql}");
            from_cubes += usize::from(!ours.contains("reading the files"));
        }
    }
    assert!(from_cubes > 400, "only {from_cubes} came from cubes");
}

#[test]
fn the_first_rows_by_a_measure_are_those_of_the_whole_order() {
    let (sandbox, mut random) = (Sandbox::new(), fastrand::Rng::with_seed(3));
    let mut row = |_| {
        let value = if random.u8(..4) == 0 { String::new() } else { random.i32(-9..9).to_string() };
        format!("2024-0{}-01,{},{value}\n", random.u8(1..4), random.u16(..300))
    };
    sandbox.write("t.csv", format!("day,k,v\n{}", String::from_iter((0..700).map(&mut row))));
    let calls = ["sum(v)", "min(v)", "avg(v)", "count(*)", "count(distinct v)", "max(cast(v as varchar))"];
    let measures =
        String::from_iter(calls.iter().enumerate().map(|(at, call)| format!("measures.m{at} = '{call}'\n")));
    let segments = "segments = { column = 'day', every = 'month' }";
    sandbox.build(&format!("dimensions = ['day', 'k']\ntables.t = 't.csv'\n{segments}\n{measures}")).unwrap();
    let mut session = sandbox.store.session().cube_only(true);
    let mut rows = |sql: &str| lines(&session.query(sql).unwrap().to_batch().unwrap());
    for call in calls {
        for way in ["", "desc", "nulls first", "desc nulls last", "desc nulls first"] {
            for rest in ["group by k", "where day = '2024-02-01' group by k", "group by k having k > 99"] {
                let sql = format!("select k + 1, {call} from t {rest} order by 2 {way}, k desc");
                let all = rows(&sql);
                assert_eq!(rows(&format!("{sql} limit 1")), all[..1], "{sql}");
                assert_eq!(rows(&format!("{sql} limit 9 offset 20")), all[20..29], "{sql}");
            }
        }
    }
}

#[test]
fn a_column_that_is_empty_in_every_file_is_null() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "m,who,a\nx,,1\n");
    sandbox.build("dimensions = ['m']\ntables.t = 't.csv'\nmeasures.a = 'sum(a)'").unwrap();
    let sql = "select m, who, count(*), min(who), count(distinct who) from t group by m, who";
    assert_eq!(sandbox.sql(sql).unwrap(), ["x|NULL|1|NULL|0"]);
}

#[test]
fn a_comment_never_swallows_the_next_line() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.sql("select 1 -- one\r\n+ 1 -- two\r").unwrap(), ["2"]);
    refused(sandbox.sql("select 1 -- one\r+ 1"), &["carriage return"]);
}

#[test]
fn a_measure_with_a_filter_answers_the_same_call() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "k,v,w\na,1,0.5\na,5,1.5\nb,7,\nb,,2.5\nc,2,3.5\n");
    let calls = ["count(*)", "sum(v)", "avg(w)", "max(v)", "count(distinct v)"]
        .map(|call| format!("{call} filter (where v > 2)"));
    let measures = calls.iter().enumerate().map(|(at, call)| format!("measures.m{at} = '{call}'\n"));
    sandbox
        .build(&format!("dimensions = ['k']\ntables.t = 't.csv'\n{}", String::from_iter(measures)))
        .unwrap();
    let mut session = sandbox.store.session().cube_only(true);
    let sql = format!("select k, {} from t group by k order by k", calls.join(", "));
    for sql in [&sql, "cube select k, m0, m1, m2, m3, m4 from c order by k"] {
        let rows = session.query(sql).unwrap().to_batch().unwrap();
        assert_eq!(crate::sandbox::lines(&rows), ["a|1|5|1.5|5|1", "b|1|7|NULL|7|1", "c|0|NULL|NULL|NULL|0"]);
    }
    refused(session.query("select sum(v) filter (where v > 3) from t"), &["needs `v`"]);
}

#[test]
fn a_column_without_values_is_answered_from_its_cube() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "k,who\na,\na,\n");
    let measures = "measures = { first = 'min(who)', last = 'max(who)', users = 'count(distinct who)' }";
    sandbox.build(&format!("dimensions = ['k']\ntables.t = 't.csv'\n{measures}")).unwrap();
    let sql = "select k, min(who), max(who), count(distinct who), count(*) from t group by k";
    let rows = sandbox.store.session().cube_only(true).query(sql).unwrap().to_batch().unwrap();
    assert_eq!(crate::sandbox::lines(&rows), ["a|NULL|NULL|0|2"]);
}
