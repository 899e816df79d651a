//! Criterion benchmarks on the demo's TPC-DS data, at scale 1.

use std::hint::black_box;
use std::path::Path;
use std::process::{Command, Stdio};

use criterion::{Criterion, Throughput};
use cubekv::{Cube, Definition, Select, Store, Value};

const KEY: [&str; 5] = ["d_date", "s_store_id", "cd_gender", "cd_marital_status", "cd_education_status"];

type Key = Vec<Value<'static>>;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let demo = Command::new(env!("CARGO_BIN_EXE_cubekv"))
        .args(["demo", "--keep"])
        .arg(folder.path())
        .stdout(Stdio::null())
        .status();
    assert!(demo.unwrap().success());
    let definition = Definition::read(folder.path().join("cube.toml")).unwrap();
    let cube = Store::open(folder.path().join("cubekv-store")).unwrap().cube(&definition.name).unwrap();
    let keys = random_keys(&cube);

    let mut criterion = Criterion::default().configure_from_args();
    lookups(&mut criterion, &one_cuboid(&definition, &folder.path().join("lookups"), &KEY, 1024), &keys);
    scans(&mut criterion, &cube);
    build(&mut criterion, &definition, &folder.path().join("builds"), cube.stats().rows);
    rowkey_order(&mut criterion, &definition, folder.path(), &keys);
    criterion.final_summary();
}

fn random_keys(cube: &Cube) -> Vec<Key> {
    let cells = cube.scan().by(KEY).run().unwrap();
    let columns: Vec<_> =
        cells.columns()[..KEY.len()].iter().map(|column| Value::from_array(column).unwrap()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    (0..50_000)
        .map(|_| random.usize(..cells.num_rows()))
        .map(|row| columns.iter().map(|column| column[row].clone()).collect())
        .collect()
}

/// The demo's data as just the cuboid of `KEY`, in this rowkey order.
fn one_cuboid(demo: &Definition, store: &Path, order: &[&str], cells_per_page: u32) -> Cube {
    let mut definition = demo.clone();
    definition.dimensions = KEY.map(Into::into).into();
    (definition.groups, definition.cuboids, definition.rowkey) =
        (Vec::new(), Some(Vec::new()), Default::default());
    definition.rowkey.order = order.iter().map(|&dimension| dimension.to_owned()).collect();
    definition.storage.cells_per_page = Some(cells_per_page);
    let store = Store::open(store).unwrap();
    store.build(&definition).unwrap();
    store.cube(&definition.name).unwrap()
}

/// All of one value of one dimension.
fn only(key: &Key, dimension: usize) -> [Select<'static>; 5] {
    std::array::from_fn(|at| if at == dimension { Select::Is(key[at].clone()) } else { Select::All })
}

fn lookups(criterion: &mut Criterion, cube: &Cube, keys: &[Key]) {
    let (mut group, lookup) = (criterion.benchmark_group("lookups"), cube.lookup(KEY).unwrap());
    let mut next = keys.iter().cycle();
    group.bench_function("point", |bencher| bencher.iter(|| lookup.get(next.next().unwrap()).unwrap()));
    group.bench_function("one day's total", |bencher| {
        bencher.iter(|| lookup.total(&only(next.next().unwrap(), 0)).unwrap())
    });
    group.throughput(Throughput::Elements(keys.len() as u64));
    group.bench_function("batched", |bencher| bencher.iter(|| lookup.get_many(black_box(keys)).unwrap()));
}

fn scans(criterion: &mut Criterion, cube: &Cube) {
    let base: Vec<String> = cube.dimensions().into_iter().map(|dimension| dimension.name).collect();
    let scans = [
        ("a stored cuboid", cube.scan().by(KEY)),
        ("a SQL range", cube.scan().by(["d_date"]).filter("d_date between '2001-03-01' and '2001-05-31'")),
        ("a LIKE", cube.scan().by(["d_year", "s_store_id"]).filter("cd_education_status like '%Degree'")),
        (
            "a condition on two dimensions",
            cube.scan().by(["d_year"]).filter("cd_gender = 'F' or i_category = 'Books'"),
        ),
        ("a roll-up of the base cuboid", cube.scan().from_cuboid(&base).by(["d_year", "i_category"])),
    ];
    let mut group = criterion.benchmark_group("scans");
    for (name, scan) in scans {
        group.bench_function(name, |bencher| bencher.iter(|| scan.run().unwrap()));
    }
}

fn build(criterion: &mut Criterion, definition: &Definition, store: &Path, rows: u64) {
    let (mut group, store) = (criterion.benchmark_group("build"), Store::open(store).unwrap());
    group.sample_size(10).throughput(Throughput::Elements(rows));
    group.bench_function("the demo's cube", |bencher| bencher.iter(|| store.build(definition).unwrap()));
}

/// One day's total, with the day first and last in the rowkey, with pages and without.
fn rowkey_order(criterion: &mut Criterion, demo: &Definition, folder: &Path, keys: &[Key]) {
    let (mut group, mut next) = (criterion.benchmark_group("rowkey_order"), keys.iter().cycle());
    for (place, order) in [("first", &KEY[..]), ("last", &KEY[1..])] {
        for cells_per_page in [1, 1024] {
            let name = format!("date {place}, {cells_per_page} per page");
            let lookup = one_cuboid(demo, &folder.join(&name), order, cells_per_page).lookup(KEY).unwrap();
            group.bench_function(name, |bencher| {
                bencher.iter(|| lookup.total(&only(next.next().unwrap(), 0)).unwrap())
            });
        }
    }
}
