//! Every lookup equals a plain GROUP BY over the raw rows, on seeded random cubes.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use cubekv::arrow::array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch, StringArray,
    TimestampMicrosecondArray,
};
use cubekv::{BuildOptions, Cube, Definition, Select, Value};
use fastrand::Rng;

use crate::sandbox::{Sandbox, values};

/// A dimension's value as its position in that dimension's sorted list. `None` is NULL.
type Rank = Option<usize>;

struct Dimension {
    name: &'static str,
    encodings: &'static [&'static str],
    /// In order. Those at odd positions are left out of the data, so that bounds fall between values.
    values: Vec<Value<'static>>,
}

struct Row {
    ranks: Vec<Rank>,
    cents: Option<i64>,
    big: Option<i64>,
    ratio: Option<f64>,
    label: Option<String>,
}

const MEASURES: &str = "n = 'count(*)', priced = 'count(cents)', total = 'sum(cents)', low = 'min(cents)', high = 'max(big)', \
    huge = 'sum(big)', first = 'min(label)', last = 'max(label)', mean = 'avg(cents)', ratios = 'sum(ratio)', spread = 'variance(ratio)'";

fn dimensions(random: &mut Rng, ids: usize) -> Vec<Dimension> {
    let texts = [
        "",
        "\0",
        " ",
        "A",
        "a",
        "a ",
        "ab",
        "abcd",
        "abcde",
        "b'c",
        "zzzzzzzzz",
        "zzzzzzzzzz",
        "é",
        "電",
        "電話",
    ];
    let wide =
        [-i64::MAX, -(1 << 40), -(1 << 32), -2, -1, 0, 1, 255, 256, 1 << 31, 1 << 32, 1 << 62, i64::MAX];
    let dimension = |name, encodings, values| Dimension { name, encodings, values };
    let mut all = vec![
        dimension("word", &["dict", "fixed_length(9)", "fixed_length(20)"], texts.map(Value::from).into()),
        dimension("wide", &["dict", "integer(8)"], wide.map(Value::from).into()),
        dimension(
            "small",
            &["dict", "integer(1)", "integer(5)"],
            (-127..=127).step_by(23).map(Value::from).collect(),
        ),
        dimension("day", &["dict", "date", "time"], (-40..40).map(|day| Value::Date(day * 9)).collect()),
        dimension(
            "moment",
            &["dict", "time"],
            (-6..7).map(|n| Value::Timestamp(n * 9_876_543_210_123_456_000)).collect(),
        ),
        dimension("price", &["dict", "integer(3)"], (-5..6).map(|n| Value::Decimal(n * 75, 2)).collect()),
        dimension("weight", &["dict"], [-1e30, -2.5, -0.125, 0.0, 0.1, 0.2, 1e30].map(Value::from).into()),
        dimension("flag", &["dict", "boolean"], [false, false, true].map(Value::from).into()),
    ];
    random.shuffle(&mut all);
    all.truncate(random.usize(1..=5));
    all.push(dimension(
        "id",
        &["dict", "integer(4)"],
        (0..ids as i64).map(|id| Value::from(id * 3)).collect(),
    ));
    all
}

fn array(like: &Value<'_>, values: Vec<Value<'_>>) -> ArrayRef {
    macro_rules! array {
        ($array:ty, $pattern:pat => $native:expr) => {
            values
                .iter()
                .map(|value| if let $pattern = value { Some($native) } else { None })
                .collect::<$array>()
        };
    }
    match like {
        Value::Text(_) => Arc::new(array!(StringArray, Value::Text(text) => text)),
        Value::Integer(_) => Arc::new(array!(Int64Array, &Value::Integer(number) => number as i64)),
        Value::Date(_) => Arc::new(array!(Date32Array, &Value::Date(days) => days)),
        Value::Timestamp(_) => {
            Arc::new(array!(TimestampMicrosecondArray, &Value::Timestamp(nanos) => (nanos / 1000) as i64))
        }
        Value::Decimal(..) => Arc::new(
            array!(Decimal128Array, &Value::Decimal(digits, _) => digits)
                .with_precision_and_scale(9, 2)
                .unwrap(),
        ),
        Value::Double(_) => Arc::new(array!(Float64Array, &Value::Double(number) => number)),
        _ => Arc::new(array!(BooleanArray, &Value::Boolean(truth) => truth)),
    }
}

enum Condition {
    Compare(usize, &'static str, usize),
    In(usize, Vec<Rank>),
    IsNull(usize),
    /// The same as an equality, but only evaluating it can tell.
    Disguised(usize, usize),
    Not(Box<Condition>),
    Both(bool, Box<Condition>, Box<Condition>),
}

struct World {
    random: Rng,
    dimensions: Vec<Dimension>,
    rows: Vec<Row>,
}

impl World {
    fn new(seed: u64, rows: usize, ids: usize) -> Self {
        let mut random = Rng::with_seed(seed);
        let (dimensions, nulls) = (dimensions(&mut random, ids), [0.0, 0.02, 0.4][random.usize(..3)]);
        let most = [1000, i64::MAX][random.usize(..2)];
        let row = |_| {
            let mut present = std::iter::repeat_with(|| random.f64() >= nulls)
                .take(dimensions.len() + 4)
                .collect::<Vec<_>>()
                .into_iter();
            let mut present = || present.next().unwrap();
            Row {
                ranks: dimensions
                    .iter()
                    .map(|d| present().then(|| random.usize(..d.values.len()) / 2 * 2))
                    .collect(),
                cents: present().then(|| random.i64(-2..3) * random.i64(0..50_000)),
                big: present().then(|| random.i64(-most..=most)),
                ratio: present().then(|| 1e6 + f64::from(random.i8(..)) / 4.0),
                label: present().then(|| "é".repeat(random.usize(..3)) + &"x".repeat(random.usize(..3))),
            }
        };
        let rows = (0..rows).map(row).collect();
        Self { random, dimensions, rows }
    }

    fn value(&self, dimension: usize, rank: Rank) -> Value<'static> {
        rank.map_or(Value::Null, |rank| self.dimensions[dimension].values[rank].clone())
    }

    fn some_dimensions(&mut self) -> Vec<usize> {
        let mut all: Vec<usize> = (0..self.dimensions.len()).collect();
        self.random.shuffle(&mut all);
        all[..self.random.usize(..=all.len())].to_vec()
    }

    fn names(&self, dimensions: &[usize]) -> Vec<&'static str> {
        dimensions.iter().map(|&dimension| self.dimensions[dimension].name).collect()
    }

    fn build(&mut self, sandbox: &Sandbox, page_sizes: &[u32]) -> Cube {
        let (order, listed, all) =
            (self.some_dimensions(), self.some_dimensions(), Vec::from_iter(0..self.dimensions.len()));
        let (order, listed, all) = (self.names(&order), self.names(&listed), self.names(&all));
        let random = &mut self.random;
        let encodings: Vec<_> = self
            .dimensions
            .iter()
            .map(|d| format!("{} = '{}'", d.name, random.choice(d.encodings).unwrap()))
            .collect();
        let toml = format!(
            "name = 'c'\nfact = 't'\ndimensions = {all:?}\n{}\nmeasures = {{ {MEASURES} }}\nstorage.cells_per_page = {}\n\
             rowkey = {{ order = {order:?}, shard_by = '{}', shards = {}, encodings = {{ {} }} }}",
            if random.bool() && self.rows.len() < 10_000 {
                String::new()
            } else {
                format!("cuboids = [{listed:?}]")
            },
            random.choice(page_sizes).unwrap(),
            random.choice(&all).unwrap(),
            random.usize(1..5),
            encodings.join(", "),
        );
        let time = all.iter().find(|name| ["day", "moment"].contains(name));
        let every = random.choice(["month", "year"]).unwrap();
        let toml = toml
            + &time.map_or(String::new(), |time| {
                format!("\nsegments = {{ column = '{time}', every = '{every}' }}")
            });
        let memory = [usize::MAX, self.rows.len() * 600][random.usize(..2)];
        let column = |like: Value<'static>, value: &dyn Fn(&Row) -> Value<'static>| {
            array(&like, self.rows.iter().map(value).collect())
        };
        let dimensions = all
            .iter()
            .enumerate()
            .map(|(at, &name)| (name, column(self.value(at, Some(0)), &|row| self.value(at, row.ranks[at]))));
        let batch = RecordBatch::try_from_iter(dimensions.chain([
            (
                "cents",
                column(Value::Decimal(0, 2), &|row| {
                    row.cents.map(|cents| Value::Decimal(cents.into(), 2)).into()
                }),
            ),
            ("big", column(0.into(), &|row| row.big.into())),
            ("ratio", column(0.0.into(), &|row| row.ratio.into())),
            ("label", column("".into(), &|row| row.label.clone().into())),
        ]))
        .unwrap();
        let third = self.rows.len() / 3;
        let options = BuildOptions::default()
            .threads(3)
            .memory(memory)
            .table("t", [batch.slice(0, third), batch.slice(third, self.rows.len() - third)]);
        sandbox.store.build_with(&Definition::parse(&toml).unwrap(), &options).unwrap();
        sandbox.store.cube("c").unwrap()
    }

    /// A rank to compare with. Booleans have no value between their two.
    fn rank(&mut self, dimension: usize) -> usize {
        let rank = self.random.usize(..self.dimensions[dimension].values.len());
        if self.dimensions[dimension].name == "flag" { rank / 2 * 2 } else { rank }
    }

    fn condition(&mut self, depth: usize) -> Condition {
        let dimension = self.random.usize(..self.dimensions.len());
        match self.random.usize(..if depth == 0 { 6 } else { 12 }) {
            0..3 => Condition::Compare(
                dimension,
                self.random.choice(["=", "<>", "<", "<=", ">", ">="]).unwrap(),
                self.rank(dimension),
            ),
            3 => Condition::In(
                dimension,
                (0..4).map(|_| (self.random.u8(..12) > 0).then(|| self.rank(dimension))).collect(),
            ),
            4 => Condition::IsNull(dimension),
            5 => Condition::Disguised(dimension, self.rank(dimension)),
            6 => Condition::Not(Box::new(self.condition(depth - 1))),
            kind => Condition::Both(
                kind > 8,
                Box::new(self.condition(depth - 1)),
                Box::new(self.condition(depth - 1)),
            ),
        }
    }

    fn sql(&self, condition: &Condition) -> String {
        let name = |dimension: usize| self.dimensions[dimension].name;
        let literal = |dimension, rank| match self.value(dimension, rank) {
            Value::Text(text) => format!("'{}'", text.replace('\'', "''")),
            value @ (Value::Date(_) | Value::Timestamp(_)) => format!("'{value}'"),
            value => value.to_string(),
        };
        match condition {
            &Condition::Compare(at, operator, rank) => {
                format!("{} {operator} {}", name(at), literal(at, Some(rank)))
            }
            Condition::In(at, ranks) => format!(
                "{} in ({})",
                name(*at),
                ranks.iter().map(|&rank| literal(*at, rank)).collect::<Vec<_>>().join(", ")
            ),
            &Condition::IsNull(at) => format!("{} is null", name(at)),
            &Condition::Disguised(at, rank) => {
                format!("coalesce({0}, {0}) = {1}", name(at), literal(at, Some(rank)))
            }
            Condition::Not(inner) => format!("not ({})", self.sql(inner)),
            Condition::Both(and, a, b) => {
                format!("({}) {} ({})", self.sql(a), if *and { "and" } else { "or" }, self.sql(b))
            }
        }
    }

    /// The plain GROUP BY.
    fn group_by(&self, by: &[usize], keep: impl Fn(&Row) -> bool) -> Vec<Vec<Value<'static>>> {
        let mut groups: BTreeMap<Vec<Rank>, Vec<&Row>> = BTreeMap::new();
        groups.extend(by.is_empty().then(Default::default));
        for row in self.rows.iter().filter(|row| keep(row)) {
            groups.entry(by.iter().map(|&at| row.ranks[at]).collect()).or_default().push(row);
        }
        let line = |(key, rows): (Vec<Rank>, Vec<&Row>)| {
            by.iter().zip(key).map(|(&at, rank)| self.value(at, rank)).chain(aggregates(&rows)).collect()
        };
        groups.into_iter().map(line).collect()
    }

    fn check_scan(&mut self, cube: &Cube) {
        let (by, condition) = (self.some_dimensions(), self.condition(3));
        let sql = self.sql(&condition);
        let got = cube
            .scan()
            .by(self.names(&by))
            .filter(&sql)
            .run()
            .unwrap_or_else(|error| panic!("{sql}: {error}"));
        assert_same(&values(&got), &self.group_by(&by, |row| holds(&condition, row) == Some(true)), &sql);
    }

    fn check_lookups(&mut self, cube: &Cube) {
        let by = self.some_dimensions();
        let lookup = cube.lookup(self.names(&by)).unwrap();
        let groups = self.group_by(&by, |_| true);
        let groups: Vec<_> = groups
            .iter()
            .filter(|group| group[by.len()] != Value::Integer(0))
            .step_by(groups.len() / 150 + 1)
            .collect();
        let found =
            lookup.get_many(&groups.iter().map(|group| &group[..by.len()]).collect::<Vec<_>>()).unwrap();
        let wanted: Vec<_> = groups.iter().map(|group| group[by.len()..].to_vec()).collect();
        assert_same(&found.into_iter().flatten().collect::<Vec<_>>(), &wanted, "the cells that exist");

        let key: Vec<Rank> = by.iter().map(|&at| (self.random.u8(..8) > 0).then(|| self.rank(at))).collect();
        let found = lookup
            .get(&by.iter().zip(&key).map(|(&at, &rank)| self.value(at, rank)).collect::<Vec<_>>())
            .unwrap();
        self.assert_total(found, |row| by.iter().zip(&key).all(|(&at, &rank)| row.ranks[at] == rank));

        let mut bound = |at| {
            [Bound::Unbounded, Bound::Included(self.rank(at)), Bound::Excluded(self.rank(at))]
                [self.random.usize(..3)]
        };
        let ranges: Vec<_> = by.iter().map(|&at| (at, (bound(at), bound(at)))).collect();
        let select = |&(at, (low, high)): &(usize, (Bound<usize>, Bound<usize>))| {
            Select::Range(
                low.map(|rank| self.value(at, Some(rank))),
                high.map(|rank| self.value(at, Some(rank))),
            )
        };
        let found = lookup.total(&ranges.iter().map(select).collect::<Vec<_>>()).unwrap();
        self.assert_total(found, |row| {
            ranges.iter().all(|(at, range)| {
                row.ranks[*at].is_some_and(|rank| std::ops::RangeBounds::contains(range, &rank))
            })
        });
    }

    #[track_caller]
    fn assert_total(&self, found: Option<Vec<Value<'static>>>, keep: impl Fn(&Row) -> bool) {
        let mut wanted = self.group_by(&[], keep);
        wanted.retain(|total| total[0] != Value::Integer(0));
        assert_same(found.as_slice(), &wanted, "one total");
    }
}

/// SQL's logic of three values.
fn holds(condition: &Condition, row: &Row) -> Option<bool> {
    match condition {
        &Condition::Compare(at, operator, rank) => row.ranks[at].map(|own| match own.cmp(&rank) {
            Ordering::Less => operator.contains('<'),
            Ordering::Equal => operator.contains('='),
            Ordering::Greater => operator.contains('>'),
        }),
        Condition::In(at, ranks) => row.ranks[*at].and_then(|own| {
            Some(ranks.contains(&Some(own))).filter(|&found| found || !ranks.contains(&None))
        }),
        &Condition::IsNull(at) => Some(row.ranks[at].is_none()),
        &Condition::Disguised(at, rank) => row.ranks[at].map(|own| own == rank),
        Condition::Not(inner) => holds(inner, row).map(|truth| !truth),
        Condition::Both(and, a, b) => {
            let both = [holds(a, row), holds(b, row)];
            if both.contains(&Some(!and)) { Some(!and) } else { both[0].and(both[1]) }
        }
    }
}

fn aggregates(rows: &[&Row]) -> [Value<'static>; 11] {
    let cents: Vec<i128> = rows.iter().filter_map(|row| row.cents).map(i128::from).collect();
    let (big, labels) = (
        rows.iter().filter_map(|row| row.big).map(i128::from),
        rows.iter().filter_map(|row| row.label.clone()),
    );
    let ratios: Vec<f64> = rows.iter().filter_map(|row| row.ratio).collect();
    let (total, ratio_total) =
        (cents.iter().copied().reduce(|a, b| a + b), ratios.iter().copied().reduce(|a, b| a + b));
    let mean_ratio = ratio_total.unwrap_or(0.0) / ratios.len() as f64;
    let squares: f64 = ratios.iter().map(|ratio| (ratio - mean_ratio).powi(2)).sum();
    [
        (rows.len() as u64).into(),
        (cents.len() as u64).into(),
        total.map(|total| Value::Decimal(total, 2)).into(),
        cents.iter().min().map(|&least| Value::Decimal(least, 2)).into(),
        big.clone().max().into(),
        big.reduce(|a, b| a + b).into(),
        labels.clone().min().into(),
        labels.max().into(),
        total.map(|total| total as f64 / 100.0 / cents.len() as f64).into(),
        ratio_total.into(),
        (ratios.len() > 1).then(|| squares / (ratios.len() - 1) as f64).into(),
    ]
}

#[track_caller]
fn assert_same(got: &[Vec<Value<'_>>], wanted: &[Vec<Value<'_>>], what: &str) {
    let same = |(a, b): (&Value<'_>, &Value<'_>)| match (a, b) {
        (Value::Double(a), Value::Double(b)) => (a - b).abs() <= 1e-8 * b.abs(),
        (Value::Decimal(a, 0), Value::Integer(b)) => a == b,
        _ => a == b,
    };
    assert_eq!(got.len(), wanted.len(), "{what}");
    for (got, wanted) in got.iter().zip(wanted) {
        assert!(
            got.len() == wanted.len() && got.iter().zip(wanted).all(same),
            "{what}\n   got {got:?}\nwanted {wanted:?}"
        );
    }
}

fn check(seed: u64, rows: usize, ids: usize, page_sizes: &[u32], rounds: usize) {
    println!("seed {seed}");
    let (sandbox, mut world) = (Sandbox::new(), World::new(seed, rows, ids));
    let cube = world.build(&sandbox, page_sizes);
    for _ in 0..rounds {
        world.check_scan(&cube);
        world.check_scan(&cube);
        world.check_lookups(&cube);
    }
}

#[test]
fn small_cubes_equal_group_by() {
    (0..60).for_each(|seed| {
        check(seed, [0, 1, 30, 600, 3000][seed as usize % 5], 40, &[1, 2, 7, 64, 130, 1024], 10)
    });
}

/// Large enough for dictionaries of several blocks, full hash tables and parallel sorts and scans.
#[test]
fn large_cubes_equal_group_by() {
    (100..103).for_each(|seed| check(seed, 350_000, 30_000, &[256, 1024], 2));
}
