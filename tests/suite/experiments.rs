//! Experiments: their variants, their checks and their reports.

use cubekv::lab::{Experiment, Outcome, Workload};
use cubekv::{Definition, Result};

use crate::sandbox::{Sandbox, printed, refused, run};
use crate::shop::{DIMENSIONS, definition, shop};

const SMALL: &str = "dimensions = ['day', 'product', 'channel']";

fn tried(definitions: &[Definition], settings: &[&str], sql: Option<&str>) -> Result<Outcome> {
    let mut experiment = Experiment::new((1..).map(|number| format!("d{number}")).zip(definitions.to_vec()));
    for (key, value) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        experiment = experiment.vary(key, value);
    }
    if let Some(sql) = sql {
        experiment = experiment.workload(Workload::parse("w.sql", sql)?);
    }
    experiment.run(|_, _, _| {})
}

#[test]
fn every_key_makes_its_variant() {
    let sandbox = shop();
    let (own, sql) = (
        [definition(&sandbox, SMALL)],
        Some("select channel, avg(price) from t where product = 'p9' group by 1"),
    );
    let both = |setting: &str| <[_; 2]>::try_from(tried(&own, &[setting], sql).unwrap().variants).unwrap();
    let [plain, ruled] = both("groups=[{ mandatory = ['day'] }]");
    assert_eq!(
        (plain.name.as_str(), plain.stats.cuboid_count, ruled.stats.cuboid_count),
        ("as defined", 8, 4)
    );
    assert!(plain.cells_read == 3 && ruled.cells_read > 50 && plain.p50 <= plain.p99);
    assert_eq!(both("max_dimensions=1")[1].stats.cuboid_count, 5);
    assert_eq!(both("ORDER=channel, Day")[1].stats.rowkey, ["channel", "day", "product"]);
    assert_eq!(both("encodings.product=fixed_length(4)")[1].stats.dimensions[1].dictionary_bytes, 0);
    assert_eq!(both("rowkey.shard_by=product")[1].stats.cuboids[7].shards, 4);
    assert_eq!(both("segments={ column = 'day', every = 'month' }")[1].stats.segments, 6);
    let [warm, cold] = both("cache=cold");
    assert_eq!((warm.cells_read, warm.build), (cold.cells_read, cold.build));

    let sized =
        tried(&own, &["cells_per_page=1", "compression=none", "compression=ZSTD"], None).unwrap().variants;
    assert_eq!(sized[3].name, "cells_per_page=1 compression=ZSTD");
    assert!(sized[0].stats.bytes < sized[3].stats.bytes && sized[3].stats.bytes < sized[2].stats.bytes);
    assert!(!sandbox.path("store").exists());
}

#[test]
fn skipping_and_order_decide_what_is_scanned() {
    let sandbox = shop();
    let own =
        [definition(&sandbox, "dimensions = ['day', 'product']\ncuboids = []\nstorage.cells_per_page = 4")];
    let sql = Some("select day, sum(price) from t where product = 'p9' group by 1");
    let all = tried(&own, &["skipping=on", "skipping=off", "order=all"], sql).unwrap().variants;
    let scanned = Vec::from_iter(all.iter().map(|variant| (variant.name.as_str(), variant.cells_scanned)));
    let [(_, skipping), (name, every), (_, leading), (_, unskipped)] = scanned[..] else {
        panic!("{scanned:?}")
    };
    assert_eq!((name, every, leading), ("order=day,product skipping=off", all[0].stats.cells, unskipped));
    assert!(leading < 100 && leading < skipping && skipping < every / 10, "{scanned:?}");
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let sandbox = shop();
    let own =
        [definition(&sandbox, DIMENSIONS), definition(&sandbox, &format!("{SMALL}\nfilter = 'id <> 7'"))];
    refused(
        tried(&own, &[], Some("select 1;\n\n-- a ; b\nselect sum(revenue) from c where grouping__id = 0")),
        &["w.sql, line 4", "`d1` and `d2`"],
    );
    refused(tried(&own, &[], None), &["the lookup by", "different answers"]);
    refused(
        tried(&own[1..], &[], Some("select ';';\r\nselect\r\n nothing from t;")),
        &["w.sql, line 2", "nothing"],
    );
    refused(tried(&own, &[], Some("select 1;\nselect 'open")), &["w.sql, line 2"]);
    refused(tried(&own, &[], Some("drop table t")), &["line 1", "only queries"]);
    refused(tried(&own, &[], Some("-- nothing")), &["no query"]);
    refused(tried(&own, &["ordr=day"], None), &["did you mean `order`"]);
    refused(tried(&own, &["order=dy"], None), &["order=dy", "`day`"]);
    refused(tried(&own, &["cells_per_page=many"], None), &["cells_per_page=many"]);
    refused(tried(&own, &["order=all"], None), &["more than 128 variants"]);

    let floats = |sql: &str| definition(&sandbox, &format!("{SMALL}\nmeasures.f = '{sql}'"));
    let sql = Some("select channel, f from c where grouping__id = 4");
    refused(tried(&[floats("avg(price)"), floats("avg(price + 0.0001)")], &[], sql), &["different answers"]);
    assert_eq!(tried(&[floats("stddev(price)")], &["cuboids=[]"], sql).unwrap().variants.len(), 2);
}

#[test]
fn the_report_keeps_names_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "<img src=x>,v\n<b>,1\n");
    let toml =
        "name = 'c'\nfact = 't'\ndimensions = ['<img src=x>']\ntables.t = 't.csv'\nmeasures.s = 'sum(v)'";
    ["=<i>.toml", "b.toml"].iter().for_each(|name| drop(sandbox.write(name, toml)));
    let rows = printed(&sandbox, "experiment =<i>.toml b.toml --report r.html --report r.svg --format csv");
    assert!(
        rows.starts_with("variant,cuboids,cells,bytes,expansion_percent,build_seconds,p50_us,p99_us,")
            && rows.contains("\n\"'=<i>\",2,2,"),
        "{rows}"
    );
    let [page, picture] =
        ["r.html", "r.svg"].map(|name| std::fs::read_to_string(sandbox.path(name)).unwrap());
    assert!(
        page.contains("&lt;img src=x&gt;")
            && page.contains("<circle")
            && page.contains(&picture)
            && picture.contains("=&lt;i&gt;")
    );
    assert!(["<img", "<i>", "<script", "href"].iter().all(|markup| !page.contains(markup)));
    assert_eq!(run(&sandbox, &["experiment", "b.toml", "--report", "t.csv"]).status.code(), Some(2));
    assert!(!sandbox.path("store").exists());
}
