//! Whatever a user types or saves is answered or refused, and never panics.

use cubekv::{BuildOptions, Definition, Dialect, ErrorKind, Store};
use xxhash_rust::xxh3::xxh3_64;

use crate::format::released;
use crate::mutation::fuzz;
use crate::sandbox::Sandbox;

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[test]
fn definitions() {
    let seeds =
        [include_str!("../format1/cube.toml"), include_str!("../../benches/workloads/dashboard.toml")];
    fuzz(&seeds, 3000, |bytes| {
        let Ok(definition) = Definition::parse(&text(bytes)) else { return false };
        assert_eq!(Definition::parse(&definition.to_toml().unwrap()).unwrap(), definition);
        definition.plan().is_ok()
    });
}

#[test]
fn text_files() {
    let sandbox = Sandbox::new();
    let csv = [
        "k,at,v\na,2024-05-01 08:00:00+02:00,1.50\n\"b,\"\"c\n\",,-2e3\n",
        "\u{feff}Title\r\n\r\nk;at;v\r\na;25.04.2024;1.234,5\r\n;;\r\nb;25 Apr 2024;7\r\n",
    ];
    let json = [
        "{\"k\": \"a\\u00e9\", \"at\": \"2024-05-01\", \"v\": 1.5}\n\n{\"v\": null, \"k\": [1, {\"x\": true}]}\n",
    ];
    for (name, seeds) in [("t.csv", &csv[..]), ("t.jsonl", &json[..])] {
        let toml =
            format!("name='c'\nfact='t'\ndimensions=['k','at']\ntables.t='{name}'\nmeasures.v='sum(v)'");
        let definition = Definition::read(sandbox.write("cube.toml", toml)).unwrap();
        fuzz(seeds, 500, |bytes| {
            sandbox.write(name, bytes);
            sandbox.store.build_with(&definition, &BuildOptions::default().dry_run(true).threads(1)).is_ok()
        });
    }
}

#[test]
fn time_ranges() {
    let sandbox = released();
    let mut session = sandbox.store.session().as_built(true).cube_only(true);
    let seeds =
        ["2024-01|2024-03-01-23", "2024-03-31T02:00:00+01:00|now.month+1week", "now.day - 2days|2030"];
    fuzz(&seeds, 1000, |bytes| {
        let ends = text(bytes).replace('\'', "''").replacen('|', "', '", 1);
        session.query(&format!("cube select rows from every where time_range_in(at, '{ends}')")).is_ok()
    });
}

#[test]
fn dialects() {
    let sandbox = released();
    std::fs::copy(sandbox.path("expired.csv"), sandbox.path("sales/expired.csv")).unwrap();
    let mut session = sandbox.store.session().as_built(true);
    let seeds = [
        "select code, paid, grouping__id, sum(price) from sales join shops on shop = id group by code, paid with cube order by 3",
        "select `code`, count(*) from sales join shops on shop = id where code = \"ab\" group by code, day grouping sets ((code), (code, day))",
        "select {fn year(day)}, timestampadd(day, 1, day), max(price) from sales join shops on shop = id where day >= {d '2024-01-01'} group by 1, 2",
        "select * from every where grouping__id = conv(\"0011\", 2, 10) limit 3",
        "cube select city, at_month, revenue / rows as each from every where small in (1, 2) and code like 'a%' order by 1",
        "select code, avg(price) filter (where paid), rank() over (order by code), cast(sum(small) % 7 as int) from sales join shops on shop = id group by 1",
        "describe every",
    ];
    fuzz(&seeds, 1500, |bytes| {
        let sql = text(bytes);
        [Dialect::Hive, Dialect::Postgres].iter().for_each(|&dialect| drop(session.rewrite(&sql, dialect)));
        session.query(&sql).and_then(|mut rows| rows.to_batch()).is_ok()
    });
}

#[test]
fn catalogs() {
    let (sandbox, name) = (released(), "store/every.cube/CATALOG");
    let sound = std::fs::read(sandbox.path(name)).unwrap();
    let open = |bytes: &[u8]| {
        sandbox.write(name, bytes);
        Store::open(sandbox.path("store")).unwrap().cube("every").map(|cube| cube.stats())
    };
    let (body, sum) = sound.split_at(sound.len() - 8);
    fuzz(&[body], 500, |bytes| {
        let unsealed = open(&[bytes, sum].concat());
        assert!(bytes == body || unsealed.unwrap_err().kind() == ErrorKind::Damaged);
        // With a checksum to match, the record itself is put to the test.
        open(&[bytes, &xxh3_64(bytes).to_be_bytes()].concat()).is_ok()
    });
}
