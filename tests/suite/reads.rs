//! What a read touches, and how its rows are shaped.

use std::sync::Arc;

use cubekv::arrow::array::{ArrayRef, Int32Array, RecordBatch};
use cubekv::{BuildOptions, Cube, CuboidId, Definition, Lookup, Select, Store, Value};

use crate::sandbox::{Sandbox, lines, refused};

/// One row for each of 20 x 50 x 200 keys.
fn grid(sandbox: &Sandbox, rest: &str) -> Cube {
    let column = |step: i32, size: i32| {
        Arc::new(Int32Array::from_iter_values((0..200_000).map(|row| row / step % size))) as ArrayRef
    };
    let rows = RecordBatch::try_from_iter([
        ("a", column(10_000, 20)),
        ("b", column(200, 50)),
        ("c", column(1, 200)),
    ])
    .unwrap();
    let toml = format!(
        "name = 'c'\nfact = 't'\ndimensions = ['a', 'b', 'c']\nmeasures = {{ n = 'count(*)', top = 'max(c)' }}\n{rest}"
    );
    sandbox
        .store
        .build_with(&Definition::parse(&toml).unwrap(), &BuildOptions::default().table("t", [rows]))
        .unwrap();
    sandbox.store.cube("c").unwrap()
}

#[test]
fn reads_seek_and_skip() {
    for cells_per_page in [10, 100] {
        let sandbox = Sandbox::new();
        let cube = grid(
            &sandbox,
            &format!(
                "cuboids = []\nrowkey.order = ['a', 'b', 'c']\nstorage.cells_per_page = {cells_per_page}"
            ),
        );
        // Each condition, with its cells and its key ranges.
        for (condition, cells, ranges) in [
            ("a = 3 and b between 5 and 6", 400, 1),
            ("a in (1, 7) and b = 0", 400, 2),
            ("b = 9", 4000, 20),
            ("a > 99", 0, 0),
        ] {
            let (rows, read) = cube.scan().measures(["n"]).filter(condition).run_with_stats().unwrap();
            assert_eq!((lines(&rows).concat(), read.cells), (cells.to_string(), cells), "{condition}");
            assert!(read.pages <= cells / cells_per_page + ranges, "{condition} read {} pages", read.pages);
        }
    }
}

#[test]
fn reads_are_routed_and_shards_pruned() {
    let sandbox = Sandbox::new();
    let cube = grid(
        &sandbox,
        "cuboids = [['a', 'b'], ['a']]\nrowkey = { shard_by = 'c', shards = 8, filters = ['b'] }",
    );
    let read = |by: &[&str], condition| cube.scan().by(by).filter(condition).run_with_stats().unwrap().1;
    assert_eq!(read(&[], "a = 1").cuboid, CuboidId(1));
    assert_eq!(read(&["b"], "true").cuboid, CuboidId(3));
    assert_eq!([read(&["a"], "c = 5").shards, read(&["c"], "a = 5").shards], [1, 8]);
    assert_eq!(cube.scan().from_cuboid(["b", "a"]).run_with_stats().unwrap().1.cells, 1000);
    refused(cube.scan().from_cuboid(["a"]).by(["b"]).run(), &["lacks `b`"]);

    let stats = cube.stats();
    assert_eq!(stats.rowkey, ["b", "c", "a"]);
    let shapes: Vec<_> =
        stats.cuboids.iter().map(|cuboid| (cuboid.cells, cuboid.shards, cuboid.parent)).collect();
    assert_eq!(shapes, [(20, 1, Some(CuboidId(3))), (1000, 1, Some(CuboidId(7))), (200_000, 8, None)]);
}

#[test]
fn a_group_can_order_its_own_rowkeys() {
    let sandbox = Sandbox::new();
    let cube = grid(&sandbox, "groups = [{ includes = ['a', 'b'], order = ['a'] }]");
    let first = |by: &[&str]| {
        lines(
            &cube
                .scan()
                .by(by)
                .measures(["n"])
                .filter("a = 1 and b = 2")
                .with_rowkeys()
                .limit(1)
                .run()
                .unwrap(),
        )
    };
    assert_eq!(first(&["a", "b"]), ["0000000000000003 0000 0203|1|2|200"]);
    assert_eq!(first(&["a", "b", "c"]), ["0000000000000007 0000 010302|1|2|0|1"]);
    refused(cube.scan().by(["c"]).with_rowkeys().run(), &["not stored"]);
}

#[test]
fn rows_are_sorted_limited_and_typed() {
    let sandbox = Sandbox::new();
    let cube = grid(&sandbox, "");
    let scan = cube.scan().by(["C", "a"]).measures(["TOP"]).select("a", Select::any_of([4, 2]));
    assert_eq!(lines(&scan.clone().limit(3).run().unwrap()), ["0|2|0", "0|4|0", "1|2|1"]);
    assert_eq!(
        lines(&scan.clone().order_by(["top DESC"]).limit(3).run().unwrap()),
        ["199|2|199", "199|4|199", "198|2|198"]
    );
    refused(scan.order_by(["n"]).run(), &["order by", "`n`"]);

    let lookup = cube.lookup(["b"]).unwrap().measures(["top"]).unwrap();
    for same in [Value::from(7), "7".into(), 7.0.into(), Value::Decimal(700, 2)] {
        assert_eq!(lookup.get(&[same]).unwrap(), Some(vec![199.into()]));
    }
    assert_eq!(lookup.get(&[7.5.into()]).unwrap(), None);
    refused(lookup.get(&["seven".into()]), &["b: `seven` is not a bigint"]);
    refused(lookup.get(&[]), &["given 0"]);
    refused(cube.lookup(["a", "A"]), &["twice"]);
}

#[test]
fn a_cache_smaller_than_a_page_changes_no_answer() {
    fn shared<T: Send + Sync>(value: T) -> T {
        value
    }
    let sandbox = Sandbox::new();
    grid(&sandbox, "cuboids = []");
    let store = shared(Store::open_with_cache(sandbox.folder.path().join("store"), 100).unwrap());
    let lookup: Lookup = shared(store.cube("C").unwrap().lookup(["a", "b", "c"]).unwrap());
    let keys: Vec<[Value<'_>; 3]> = (0..2000).map(|n| [n % 20, n % 50, n % 200].map(Value::from)).collect();
    let wanted: Vec<_> = keys.iter().map(|key| Some(vec![1.into(), key[2].clone()])).collect();
    assert_eq!(lookup.get_many(&keys).unwrap(), wanted);
}
