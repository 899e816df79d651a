//! The binary, as a shell sees it.

use std::process::Output;

use crate::sandbox::{Sandbox, printed, run};

fn built() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in/t.csv",
        "k,at,v\n=1+1,2024-05-01T10:00:00+02:00,0.10\n\"\",,-2\n,,\u{20}3\n\"\x1b[2J,\",,4\n",
    );
    sandbox.write("in/c.toml", "name = 'Sales'\nfact = 't'\ndimensions = ['k', 'at']\ntables.t = 't.csv'\nmeasures = { s = 'sum(v)', n = 'count(*)' }");
    assert_eq!(printed(&sandbox, "build in/c.toml --threads 1"), "");
    sandbox
}

#[test]
fn each_format_keeps_text_as_text() {
    let sandbox = built();
    assert_eq!(
        printed(&sandbox, "scan sales --by k --measures s --format csv"),
        "k,s\n,3.00\n\"\",-2.00\n\"\x1b[2J,\",4.00\n\"'=1+1\",0.10\n"
    );
    assert_eq!(
        printed(&sandbox, "scan sales --by k,at --order-by at --limit 2 --format json"),
        "[{\"k\":\"=1+1\",\"at\":\"2024-05-01T08:00:00+00:00\",\"s\":0.10,\"n\":1},\n{\"k\":null,\"at\":null,\"s\":3.00,\"n\":1}]\n"
    );
    let table = printed(&sandbox, "scan sales --by k");
    assert!(table.contains("\\u{1b}[2J") && !table.contains('\x1b'), "{table}");
}

#[test]
fn get_plan_stats_list_and_drop() {
    let sandbox = built();
    assert_eq!(printed(&sandbox, "get sales k=\\N --measures n,s --format csv"), "n,s\n1,3.00\n");
    assert_eq!(
        printed(&sandbox, "get sales k==1+1 at=2024-05-01T09:00:00+01:00 --format csv"),
        "s,n\n0.10,1\n"
    );
    assert_eq!(printed(&sandbox, "get sales k=absent --format json"), "[]\n");
    assert_eq!(
        printed(&sandbox, "plan in/c.toml --format csv"),
        "id,dimensions\n0,\"\"\n1,k\n2,at\n3,\"k, at\"\n"
    );
    let stats: serde_json::Value =
        serde_json::from_str(&printed(&sandbox, "stats sales --format json")).unwrap();
    assert_eq!(
        (&stats["cells"], &stats["cuboids"][2]["cells"], &stats["rowkey"][0]),
        (&11.into(), &2.into(), &"k".into())
    );
    assert!(printed(&sandbox, "stats sales").contains("└─0 ()"));
    assert!(printed(&sandbox, "list --format csv").contains("\nSales,4,1,4,11,"));
    printed(&sandbox, "drop sales");
    assert_eq!(printed(&sandbox, "list --format json"), "[]\n");
}

#[test]
fn failures_have_their_own_exit_codes() {
    let sandbox = built();
    sandbox.write("in/t.csv", "k,at,v\na,,x\nb,,1\n");
    let failures: [(&[&str], _, _); 3] = [
        (&["get", "sales", "kk=a"], 2, "did you mean `k`"),
        (&["build", "in/c.toml"], 3, "line 2"),
        (&["get", "sale"], 4, "did you mean `sales`"),
    ];
    for (arguments, code, words) in failures {
        let Output { status, stdout, stderr } = run(&sandbox, arguments);
        assert_eq!((status.code(), stdout.len()), (Some(code), 0));
        assert!(String::from_utf8(stderr).unwrap().contains(words));
    }
}

#[test]
fn the_demo_leaves_a_cube_that_adds_up() {
    let sandbox = Sandbox::new();
    assert!(printed(&sandbox, "demo --scale 0.01 --keep demo").contains("one cell"));
    let read = |arguments: &str| -> serde_json::Value {
        serde_json::from_str(&printed(
            &sandbox,
            &format!("{arguments} --store demo/cubekv-store --format json"),
        ))
        .unwrap()
    };
    let (years, rows) =
        (read("scan store_sales_demo --by d_year"), read("list")[0]["rows"].as_u64().unwrap());
    assert!(rows > 10_000);
    assert_eq!(
        years.as_array().unwrap().iter().map(|year| year["lines"].as_u64().unwrap()).sum::<u64>(),
        rows
    );
    assert!(!run(&sandbox, &["demo", "--keep", "demo"]).status.success());
}

#[test]
fn query_explain_and_output() {
    let sandbox = built();
    let sql = "select count(*) as n from t; set grouping_id = 'hive'; select max(v) as top from t";
    let Output { stdout, stderr, .. } = run(&sandbox, &["query", sql, "--format", "json"]);
    assert_eq!(String::from_utf8(stdout).unwrap(), "[{\"n\":4}]\n[{\"top\":4.00}]\n");
    assert_eq!(
        String::from_utf8(stderr).unwrap(),
        "notice: reading the files of `t`: cube Sales: it needs the measure max(v)\n"
    );
    let explained: serde_json::Value = serde_json::from_slice(
        &run(&sandbox, &["explain", "select k, sum(v) from t group by k", "--format", "json"]).stdout,
    )
    .unwrap();
    assert_eq!((&explained["cells_read"], &explained["source_bytes_read"]), (&4.into(), &0.into()));

    let explained =
        run(&sandbox, &["explain", "select sum(v) from t where k is null or k > '' and k < 'z'"]).stdout;
    assert!(
        String::from_utf8(explained)
            .unwrap()
            .contains("cuboid 1 (k in [NULL, \\u{1b}[2J, to =1+1]): 1 segment(s), 1 shard(s), 3 cells")
    );

    assert!(
        run(&sandbox, &["query", "select sum(v) as s from t", "--output", "out.parquet"]).status.success()
    );
    assert!(!run(&sandbox, &["query", "select nothing from t", "--output", "out.parquet"]).status.success());
    let sql =
        "create external table o stored as parquet location 'out.parquet'; select * from o; drop table o";
    assert_eq!(run(&sandbox, &["query", sql, "--format", "csv"]).stdout, b"s\n5.10\n");
    assert!(sandbox.folder.path().join("out.parquet").exists());
}

#[test]
fn segments_dry_run_verify_and_export() {
    let sandbox = Sandbox::new();
    sandbox.write("t/1.csv", "d,k,v\n2024-01-31,a,1\n2024-02-01,a,2\n");
    sandbox.build("dimensions = ['d', 'k']\ntables.t = 't'\nmeasures.s = 'sum(v)'\nsegments = { column = 'd', every = 'month' }").unwrap();
    sandbox.write("t/2.csv", "d,k,v\n2024-03-01,b,4\n");
    assert_eq!(
        printed(&sandbox, "build cube.toml --dry-run --format csv"),
        "from,until,action,reason\n2024-03-01T00:00:00,2024-04-01T00:00:00,add,new rows in t/2.csv\n"
    );
    let states = printed(&sandbox, "segments c --format csv");
    assert_eq!(
        Vec::from_iter(states.lines().map(|line| line.split(',').nth(7).unwrap())),
        ["state", "fresh", "fresh", "not built"]
    );
    printed(&sandbox, "build cube.toml --memory 64MB");
    assert_eq!(
        printed(&sandbox, "verify c --sources --format csv"),
        "segments,cells,against_sources\n3,12,3\n"
    );
    assert_eq!(
        printed(&sandbox, "export c --format csv"),
        "d,k,s\n2024-01-31,a,1\n2024-02-01,a,2\n2024-03-01,b,4\n"
    );
    printed(&sandbox, "export c --cuboid 2 --output k.parquet");
    let back = "create external table e stored as parquet location 'k.parquet'; select * from e order by k";
    assert_eq!(run(&sandbox, &["query", back, "--format", "csv"]).stdout, b"k,s\na,3\nb,4\n");
    assert_eq!(run(&sandbox, &["export", "c", "--cuboid", "4"]).status.code(), Some(2));
}

#[test]
fn a_query_that_stops_early_exits_cleanly() {
    let sandbox = Sandbox::new();
    let rows = (0..400).map(|at| format!("20{:02}-01-01,{},{},{}\n", at % 20, at % 3, at % 7, at % 11));
    sandbox.write("t.csv", "day,a,b,c\n".to_owned() + &String::from_iter(rows));
    let definition = "dimensions = ['day', 'a', 'b', 'c']\ntables.t = 't.csv'\nmeasures.n = 'count(*)'\n\
                      segments = { column = 'day', every = 'year' }";
    sandbox.build(definition).unwrap();
    for _ in 0..40 {
        let done = run(&sandbox, &["query", "select * from c limit 1"]);
        assert!(done.status.success() && done.stderr.is_empty(), "{done:?}");
    }
}

#[test]
fn a_newcomers_slips_are_answered_with_the_next_step() {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", "{\"v\": \"3\"}\n");
    sandbox.write("cube.toml", "name='c'\nfact='t'\ndimensions=[]\ntables.t='t.jsonl'\nmeasures.v='sum(v)'");
    for (file, words) in
        [("t.jsonl", "`cubekv init t.jsonl > cube.toml`"), ("cube.toml", "the quotes round `3`")]
    {
        let said = String::from_utf8(run(&sandbox, &["build", file]).stderr).unwrap();
        assert!(said.contains(words), "{said}");
    }
    assert!(printed(&sandbox, "completions bash").contains("--fallback-dialect"));
}
