//! Advice, judged by building what it says.

use cubekv::lab::{Evidence, Proposal, Workload, advise};
use cubekv::{CubeStats, Definition, Encoding};

use crate::sandbox::{Sandbox, printed, refused};
use crate::shop::{DIMENSIONS, definition, shop};

const FROM: &str = "from t left join shops on shop_id = shops.id";

fn evidence(queries: &[String]) -> Evidence {
    Evidence::Workload(Workload::parse("w.sql", &queries.join(";\n")).unwrap())
}

/// Builds the printed advice, from another folder.
fn built(sandbox: &Sandbox, advice: &Proposal) -> CubeStats {
    sandbox
        .store
        .build(&Definition::read(sandbox.write("other/c.toml", advice.to_toml().unwrap())).unwrap())
        .unwrap();
    sandbox.store.cube("c").unwrap().stats()
}

#[track_caller]
fn assert_says(advice: &Proposal, phrases: &[&str]) {
    let notes = format!("{:?}", advice.notes);
    phrases.iter().for_each(|phrase| assert!(notes.contains(phrase), "{phrase} is not in {notes}"));
}

#[test]
fn advice_fits_its_budget_and_answers_what_was_missed() {
    let sandbox = shop();
    let own = definition(
        &sandbox,
        &format!(
            "{DIMENSIONS}\nrowkey = {{ shard_by = 'channel', encodings = {{ product = 'fixed_length(12)' }} }}"
        ),
    );
    let queries = [
        format!("select product, sum(price) {FROM} where day = '2024-02-02' group by 1"),
        format!("select product, channel, sum(price) {FROM} where day = '2024-03-03' group by 1, 2"),
        format!("select country, sum(price * (1 + quantity)) {FROM} group by 1"),
        format!("select manager, count(*) {FROM} group by 1"),
        format!(
            "select city, channel, sum(price) {FROM} where day between '2024-03-03' and '2024-03-05' group by 1, 2"
        ),
        format!("select id2, sum(price) from (select t.id as id2, price {FROM}) group by 1"),
    ];
    let advice = advise(&own, &evidence(&queries), Some(190_000)).unwrap();
    assert_says(
        &advice,
        &[
            "Slow build: YES",
            "Slow query: ",
            "Large storage: YES",
            "Low hit rate: YES. It answers 50%",
            "Out of memory: no",
            "channel has too few values for even shards",
            "it answers 83% of the queries",
            "The dimension manager is added",
            "the dimension id, but its",
            "city is derived: it follows from shop_id",
            "ShardBy channel is removed",
        ],
    );
    assert_eq!(advice.definition.rowkey.encodings, [("product".to_owned(), Encoding::Dict)]);
    let stats = built(&sandbox, &advice);
    assert!(stats.bytes <= 190_000 && stats.cuboid_count > 2 && stats.rowkey[0] == "day", "{stats:?}");
    for sql in &queries[..5] {
        let mut rows = sandbox.store.session().cube_only(true).query(sql).unwrap();
        assert!(rows.to_batch().unwrap().num_rows() > 0 && rows.report().cells_read < 1000, "{sql}");
    }
    refused(
        advise(&own, &evidence(&queries[..1]), Some(20_000)),
        &["base cuboid alone", "no query used shop_id, channel"],
    );
    refused(
        advise(&own, &evidence(&[queries[0].clone(), "select nothing from t".to_owned()]), None),
        &["w.sql, line 2"],
    );
}

#[test]
fn hierarchies_come_from_the_data() {
    let sandbox = shop();
    let own = definition(&sandbox, "dimensions = ['day', 'city', 'channel', 'country', 'product']");
    let advice = advise(&own, &Evidence::Log(Vec::new()), None).unwrap();
    assert_says(
        &advice,
        &["No query is known", "country (4) > city (20) is a hierarchy", "Slow query: unknown"],
    );
    assert_eq!(advice.definition.groups[0].hierarchies, [["country", "city"]]);
    let has = |names: &[String], name: &str| names.iter().any(|own| own == name);
    assert!(
        built(&sandbox, &advice)
            .cuboids
            .iter()
            .all(|cuboid| has(&cuboid.dimensions, "country") || !has(&cuboid.dimensions, "city"))
    );
}

#[test]
fn the_log_of_other_processes_is_evidence() {
    let sandbox = shop();
    definition(&sandbox, "dimensions = ['day', 'product', 'channel']\ncuboids = []");
    for command in [
        "build cube.toml",
        "scan c --by product --where channel='web'",
        "query select\tmax(quantity),sum(price*2)\tfrom\tt",
    ] {
        printed(&sandbox, command);
    }
    let toml = printed(&sandbox, "advise cube.toml --budget 1MB");
    let advised = Definition::parse(&toml).unwrap();
    assert!(
        toml.contains("From 2 queries") && toml.contains("sum((price * ?)). The log keeps no constants"),
        "{toml}"
    );
    assert_eq!(
        (advised.measures[1].1.as_str(), advised.tables[0].1.path.as_str()),
        ("max(quantity)", "t.csv")
    );
    assert!(advised.cuboids.unwrap().contains(&vec!["product".to_owned(), "channel".to_owned()]));
}
