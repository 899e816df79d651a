//! Arithmetic, casts and measures, in definitions.

use cubekv::Result;

use crate::sandbox::{Sandbox, lines, refused};

const ROWS: &str = "i,big,price,f,at\n7,9000000000000000000,0.10,1e-20,9999-12-31 00:00:00\n\
                    2,9000000000000000000,0.25,3e20,2024-05-01 08:00:00.5\n,,,,2024-05-01 08:00:00\n";

fn total(measure: &str) -> Result<String> {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", ROWS);
    let cube = sandbox.build(&format!(
        "dimensions = []\ntables.t = {{ path = 't.csv', types.f = 'double' }}\nmeasures.m = \"{measure}\""
    ))?;
    Ok(lines(&cube.scan().run()?).concat())
}

#[test]
fn measures_have_sqls_values() {
    let cases = [
        ("count(*)", "3"),
        ("COUNT(I)", "2"),
        ("count(*) filter (where i > 2)", "1"),
        ("sum(big)", "18000000000000000000"),
        ("sum(i * price)", "1.20"),
        ("sum(price * 1.1)", "0.385"),
        ("sum(i / 2)", "4.5"),
        ("sum(i * case when i = 7 then cast(1 as int) else 0.25 end)", "7.50"),
        ("sum(i * coalesce(case when i = 7 then 1 else 0.25 end, 0))", "7.50"),
        ("count(i / 0)", "0"),
        ("sum(-i % 2)", "-1"),
        ("avg(i)", "4.5"),
        ("variance(i)", "12.5"),
        ("stddev(case when i = 7 then i end)", "NULL"),
        ("sum(case when i > 9 then f end)", "NULL"),
        ("sum(i - i)", "0"),
        ("sum(null)", "NULL"),
        ("max(at)", "9999-12-31T00:00:00"),
        ("min(cast(i as varchar) || 'x')", "2x"),
        ("count(*) filter (where f > 0.0)", "2"),
        ("min(coalesce(f, 0.5))", "0.00000000000000000001"),
        ("count(*) filter (where at > '2024-05-01 08:00:00.25')", "2"),
        ("count(*) filter (where at >= date '2024-05-02')", "1"),
    ];
    for (measure, value) in cases {
        assert_eq!(total(measure).unwrap_or_else(|error| panic!("{measure}: {error}")), value, "{measure}");
    }
}

#[test]
fn what_cannot_be_exact_is_refused() {
    refused(total("sum(big + big)"), &["measure `m`", "t.csv, line 2", "verflow"]);
    refused(total("sum(cast(big as decimal(38,0)) * big * 2)"), &["38 digits"]);
    refused(total("sum(at)"), &["needs a number"]);
    refused(total("sum(random())"), &["changes from run to run"]);
    refused(total("sum(i) + 1"), &["one aggregate"]);
    refused(total("sum(prize)"), &["did you mean `price`"]);
    refused(total("mx(i)"), &["did you mean `max`"]);
    refused(total("sum(i +)"), &["syntax error", "Column: 8"]);
}

#[test]
fn long_and_deep_sql_is_answered_or_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "a,b\n1,1\n");
    let cube = sandbox.build("dimensions = ['a', 'b']\ntables.t = 't.csv'\nmeasures.n = 'count(*)'").unwrap();
    let count = |sql: &str| cube.scan().filter(sql).run().map(|rows| lines(&rows).concat());
    assert_eq!(count(&format!("a in ({}1)", "-2, ".repeat(20_000))).unwrap(), "1");
    assert_eq!(count(&format!("{}a = 1", "b = 2 or ".repeat(490))).unwrap(), "1");
    assert_eq!(count(&format!("{}a > 0", "b + ".repeat(200))).unwrap(), "1");
    refused(count(&format!("{}a > 0", "b + ".repeat(100_000))), &["chains more than"]);
    refused(count(&format!("{}a = 1{}", "(".repeat(5000), ")".repeat(5000))), &["nested"]);
    refused(count("a"), &["true or false"]);
}
