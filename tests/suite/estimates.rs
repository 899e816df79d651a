//! Statistics, and estimates against the cubes that are then built.

use cubekv::{BuildOptions, CubeStats, Definition};

use crate::sandbox::{Sandbox, printed, refused, run};
use crate::shop::{DIMENSIONS, ROWS, definition, shop};

fn estimate(sandbox: &Sandbox, definition: &Definition) -> CubeStats {
    sandbox.store.estimate(definition, &BuildOptions::default()).unwrap()
}

#[track_caller]
fn assert_near(estimated: u64, real: u64, percent: f64, what: &str) {
    assert!(
        (estimated as f64 / real as f64 - 1.0).abs() * 100.0 <= percent,
        "{estimated} for {real}: {what}"
    );
}

#[test]
fn grains_are_estimated_as_the_runs_that_they_make() {
    let sandbox = Sandbox::new();
    let time = |at: i64| chrono::DateTime::from_timestamp(1_700_000_000 + at * 600, 0).unwrap().naive_utc();
    let rows = (0..30_000).map(|at| format!("{},k{},{}\n", time(at), at % 7, at * at % 1000));
    sandbox.write("t.csv", "ts,k,v\n".to_owned() + &String::from_iter(rows));
    let text = "dimensions = [{ name = 'ts', grains = ['hour', 'day', 'month'] }, 'k']\ntables.t = 't.csv'\nmeasures.s = 'sum(v)'";
    let cube = sandbox.build(text).unwrap();
    let estimated = estimate(&sandbox, &Definition::read(sandbox.path("cube.toml")).unwrap());
    assert_near(estimated.bytes, cube.stats().bytes, 15.0, "bytes");
}

#[test]
fn estimates_are_near_what_is_built() {
    let sandbox = shop();
    for rest in [
        "",
        "filter = \"country <> 'n1' and price > 100\"",
        "measures.buyers = 'count(distinct buyer_id)'\nmeasures.top = 'top_n(product, price, 3)'",
        "measures.low = 'min(price)'\nmeasures.spread = 'stddev(price)'\nmeasures.median = 'approx_percentile(price, 0.5)'",
        "groups = [{ mandatory = ['day'], hierarchies = [['country', 'city', 'shop_id']] }]",
        "rowkey = { order = ['channel', 'country'], shard_by = 'product', encodings = { shop_id = 'integer(4)' } }",
        "storage.cells_per_page = 1\ngroups = [{ max_dimensions = 3 }]",
        "storage = { cells_per_page = 16, compression = 'zstd' }",
        "segments = { column = 'day', every = 'month' }",
        "segments = { column = 'day', every = 'day', merge_into = 'month', retention = '3 months' }",
    ] {
        let definition = definition(&sandbox, &format!("{DIMENSIONS}\n{rest}"));
        let estimated = estimate(&sandbox, &definition);
        sandbox.store.build(&definition).unwrap();
        let real = sandbox.store.cube("c").unwrap().stats();
        assert_eq!(
            (estimated.rows, estimated.segments, estimated.source_bytes),
            (real.rows, real.segments, real.source_bytes),
            "{rest}"
        );
        assert_eq!((estimated.hll_precision, estimated.cuboid_count), (Some(14), real.cuboid_count));
        assert_near(estimated.cells, real.cells, 3.0, rest);
        assert_near(estimated.bytes, real.bytes, 15.0, rest);
        assert_eq!(
            (real.estimated_cells, real.estimated_bytes),
            (Some(estimated.cells), Some(estimated.bytes))
        );
        real.cuboids
            .iter()
            .for_each(|cuboid| assert_near(cuboid.estimated_cells.unwrap(), cuboid.cells, 4.0, rest));
        sandbox.store.drop_cube("c").unwrap();
    }
    let nothing = estimate(&sandbox, &definition(&sandbox, &format!("{DIMENSIONS}\nfilter = 'price < 0'")));
    assert_eq!((nothing.rows, nothing.cells, nothing.cuboid_count), (0, 0, 64));
}

#[test]
fn a_lattice_too_large_to_build_is_sampled() {
    // Each row is one number's bits, so a cuboid of k of the 10 bits and any constants has 2^k cells.
    let sandbox = Sandbox::new();
    sandbox
        .write("t.csv", "n\n".to_owned() + &String::from_iter((0..1024).map(|number| format!("{number}\n"))));
    let dimensions =
        (0..18).map(|bit| format!("{{ name = 'b{bit}', expr = 'n % {} >= {}' }},", 2 << bit, 1 << bit));
    let start = format!(
        "name = 'c'\nfact = 't'\ntables.t = 't.csv'\nmeasures.n_rows = 'count(*)'\ndimensions = [{}]\n",
        String::from_iter(dimensions)
    );
    let read = |rest: &str| Definition::read(sandbox.write("c.toml", start.clone() + rest)).unwrap();
    refused(read("").plan(), &["32768", "estimate"]);
    let whole = estimate(&sandbox, &read(""));
    assert_near(whole.cuboid_count, 1 << 18, 0.2, "cuboids");
    assert_near(whole.cells, 3_u64.pow(10) << 8, 4.0 * whole.sampling_error_percent.unwrap(), "cells");
    assert!(whole.sampling_error_percent < Some(8.0) && whole.cuboids.len() <= 1025);
    // The cuboids of at most 9 dimensions, and those with b0, overlap.
    let either = estimate(&sandbox, &read("groups = [{ max_dimensions = 9 }, { mandatory = ['b0'] }]"));
    assert_near(either.cuboid_count, (1 << 17) + (1 << 16) + 24_310, 4.0, "overlapping groups");

    read("groups = [{ max_dimensions = 1 }]");
    let notice = String::from_utf8(run(&sandbox, &["plan", "c.toml"]).stderr).unwrap();
    assert!(notice.contains("group 1 has 18 dimensions; split it"), "{notice}");
}

#[test]
fn stats_count_density_shrinkage_and_shards() {
    let sandbox = shop();
    let rest = "rowkey = { shard_by = 'channel', shards = 8 }\nstorage.cells_per_page = 64";
    sandbox.store.build(&definition(&sandbox, &format!("{DIMENSIONS}\n{rest}"))).unwrap();
    let stats = sandbox.store.cube("c").unwrap().stats();
    let of = |names: &[&str]| stats.cuboids.iter().find(|cuboid| cuboid.dimensions == names).unwrap();
    assert_eq!((stats.rows, stats.estimated_cells, stats.hll_precision), (ROWS as u64, None, None));
    assert_eq!((of(&["city", "country"]).density, of(&["country", "channel"]).density), (0.25, 1.0));
    assert_eq!((of(&["city"]).percent_of_parent, of(&["city"]).hardly_shrinks), (Some(100.0), true));
    assert_eq!(
        (of(&["country"]).percent_of_parent, of(&["country"]).hardly_shrinks),
        (Some(100.0 * (4.0 / 12.0)), false)
    );
    // Three values cannot fill eight shards.
    assert!(
        of(&["day", "product", "channel"]).shard_skew > Some(8.0 / 3.0) && of(&["day"]).shard_skew.is_none()
    );
    assert_eq!(Vec::from_iter(stats.dimensions.iter().map(|own| own.values)), [90, 40, 20, 4, 300, 2]);
    assert!(stats.key_bytes < stats.measure_bytes && stats.dictionary_bytes > 1000);
    assert_near(
        stats.key_bytes + stats.measure_bytes + stats.dictionary_bytes,
        stats.bytes,
        8.0,
        "the parts",
    );

    printed(&sandbox, "estimate cube.toml");
    let table = printed(&sandbox, "stats c");
    for words in
        ["the estimate was", "of dictionaries", "times its share", "marked *", "estimated", "density"]
    {
        assert!(table.contains(words), "{words} is not in {table}");
    }
}

#[test]
fn a_build_warns_of_a_cube_that_will_not_fit() {
    let sandbox = shop();
    let bytes = estimate(&sandbox, &definition(&sandbox, DIMENSIONS)).bytes >> 10;
    for (room, warned) in [(bytes / 2, true), (bytes * 5 / 4, false), (bytes * 8, false)] {
        let output = run(&sandbox, &["build", "cube.toml", "--rebuild", "--disk", &format!("{room}KB")]);
        let notices = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (output.status.success(), notices.contains("warning: the cube will take about")),
            (true, warned),
            "{notices}"
        );
    }
}
