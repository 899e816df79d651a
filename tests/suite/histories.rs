//! Through seeded random histories of files, lookup tables and definitions, SQL always equals a plain
//! GROUP BY over the rows, and so does the cube after each build.

use std::collections::{BTreeMap, BTreeSet};

use cubekv::{BuildOptions, Definition, Overwritten, Result, Value};
use fastrand::Rng;

use crate::sandbox::{Sandbox, lines, values};

#[derive(Clone)]
struct Row {
    day: Option<usize>,
    shop: usize,
    user: Option<String>,
    amount: i64,
}

#[derive(Clone, Default)]
struct Files {
    facts: BTreeMap<String, Vec<Row>>,
    expired: Vec<Row>,
    /// Each shop's city and manager.
    shops: BTreeMap<usize, (usize, usize)>,
    /// Each day's key's day of 2024.
    days: BTreeMap<usize, i32>,
}

struct History {
    random: Rng,
    sandbox: Sandbox,
    files: Files,
    expires: bool,
    inner: bool,
    filtered: bool,
    joined_time: bool,
    every: &'static str,
    layout: String,
}

const DAYS: usize = 8;
const FIRST_DAY: i32 = 19_723;

fn shown<T: ToString>(value: Option<T>) -> String {
    value.map_or("NULL".to_owned(), |value| value.to_string())
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let shops = (0..10).map(|shop| (shop, (random.usize(..3), random.usize(..3)))).collect();
        let files =
            Files { shops, days: (0..DAYS).map(|day| (day, day as i32 * 11)).collect(), ..Files::default() };
        let [expires, inner, filtered, joined_time] = [0; 4].map(|_| random.u8(..5) < 2);
        let every = ["", "day", "day", "month"][random.usize(..4)];
        Self {
            random,
            sandbox: Sandbox::new(),
            files,
            expires,
            inner,
            filtered,
            joined_time,
            every,
            layout: String::new(),
        }
    }

    /// A few rows of a few days and shops, so that a change leaves some segments alone.
    fn rows(&mut self) -> Vec<Row> {
        let (random, first) = (&mut self.random.fork(), (self.random.usize(..DAYS), self.random.usize(..10)));
        let row = |_| Row {
            day: (random.u8(..12) > 0).then(|| (first.0 + random.usize(..2)) % DAYS),
            shop: first.1 + random.usize(..3),
            user: (random.u8(..9) > 0).then(|| format!("u{}", random.u16(..400))),
            amount: random.i64(-500..5000),
        };
        (0..[2, 5, 600][self.random.usize(..3)]).map(row).collect()
    }

    /// Writes just the files that differ.
    fn write(&self) {
        let write = |name: &str, text: String| {
            if std::fs::read_to_string(self.sandbox.path(name)).ok().as_ref() != Some(&text) {
                self.sandbox.write(name, text);
            }
        };
        for (name, rows) in &self.files.facts {
            let line = |row: &Row| {
                let date = row.day.map(|day| Value::Date(FIRST_DAY + day as i32 * 11));
                format!(
                    "{},{},{},{},{}\n",
                    shown(row.day),
                    shown(date),
                    row.shop,
                    shown(row.user.as_ref()),
                    row.amount
                )
            };
            let text = String::from_iter(rows.iter().map(line)).replace("NULL", "");
            write(&format!("t/{name}"), format!("day_key,sold,shop_id,who,amount\n{text}"));
        }
        for entry in std::fs::read_dir(self.sandbox.path("t")).unwrap().flatten() {
            if !self.files.facts.contains_key(entry.file_name().to_str().unwrap()) {
                std::fs::remove_file(entry.path()).unwrap();
            }
        }
        let shops = self.files.shops.iter().map(|(id, (city, manager))| format!("{id},c{city},m{manager}\n"));
        write("shops.csv", format!("id,city,manager\n{}", String::from_iter(shops)));
        let days =
            self.files.days.iter().map(|(key, day)| format!("{key},{}\n", Value::Date(FIRST_DAY + day)));
        write("days.csv", format!("key,dated\n{}", String::from_iter(days)));
    }

    fn time(&self) -> &'static str {
        if self.joined_time { "dated" } else { "sold" }
    }

    fn build(&mut self, options: BuildOptions) -> Result<()> {
        let (time, kind) = (self.time(), if self.inner { "inner" } else { "left" });
        let mut toml = format!(
            "name = 'c'\nfact = 't'\ndimensions = ['{time}', 'shop_id', 'city', {{ name = 'manager', derived = true }}]\n\
             tables = {{ t = {{ path = 't', expires = {} }}, shops = 'shops.csv', days = 'days.csv' }}\n\
             joins = [{{ table = 'shops', on = 'shop_id = id', type = '{kind}' }}, {{ table = 'days', on = 'day_key = key' }}]\n\
             measures = {{ n = 'count(*)', total = 'sum(amount)', users = 'count(distinct who)', first = 'min(who)' }}\n",
            self.expires
        );
        if self.filtered {
            toml += "filter = \"city <> 'c0'\"\n";
        }
        if !self.every.is_empty() {
            let merged = if self.layout.contains("order") { ", merge_into = 'year'" } else { "" };
            let merged =
                if self.every == "day" { merged.replace("year", "month") } else { merged.to_owned() };
            toml += &format!("segments = {{ column = '{time}', every = '{}'{merged} }}\n", self.every);
        }
        let definition = Definition::read(self.sandbox.write("cube.toml", toml + &self.layout))?;
        let options = if self.random.u8(..4) == 0 { options.memory(20_000) } else { options };
        self.sandbox.store.build_with(&definition, &options.threads(2)).map(drop)
    }

    /// Grouped by some of time, city and manager.
    fn expected(&self, by: &[usize]) -> Vec<String> {
        let mut groups = BTreeMap::<Vec<String>, Vec<&Row>>::from_iter(by.is_empty().then(Default::default));
        for row in self.files.facts.values().flatten().chain(&self.files.expired) {
            let shop = self.files.shops.get(&row.shop);
            if self.inner && shop.is_none() || self.filtered && shop.is_none_or(|shop| shop.0 == 0) {
                continue;
            }
            let day = row.day.and_then(|day| {
                if self.joined_time { self.files.days.get(&day).copied() } else { Some(day as i32 * 11) }
            });
            let key = [
                shown(day.map(|day| Value::Date(FIRST_DAY + day))),
                shown(shop.map(|shop| format!("c{}", shop.0))),
                shown(shop.map(|shop| format!("m{}", shop.1))),
            ];
            groups.entry(by.iter().map(|&at| key[at].clone()).collect()).or_default().push(row);
        }
        let line = |(mut key, rows): (Vec<String>, Vec<&Row>)| {
            let users = BTreeSet::from_iter(rows.iter().filter_map(|row| row.user.as_ref()));
            let total = rows.iter().map(|row| row.amount).reduce(|a, b| a + b);
            key.extend([rows.len().to_string(), shown(total), users.len().to_string(), shown(users.first())]);
            key.join("|")
        };
        sorted(groups.into_iter().map(line).collect())
    }

    fn some_keys(&mut self) -> (Vec<usize>, Vec<&'static str>) {
        let names = [self.time(), "city", "manager"];
        (0..3).filter(|_| self.random.bool()).map(|at| (at, names[at])).unzip()
    }

    fn check_sql(&mut self, cube_only: bool) {
        let (by, names) = self.some_keys();
        let sql = format!(
            "select {} count(*), sum(amount), count(distinct who), min(who) from t {} join shops on shop_id = id \
             left join days on day_key = key {} group by all",
            String::from_iter(names.iter().map(|name| format!("{name}, "))),
            if self.inner { "" } else { "left" },
            if self.filtered { "where city <> 'c0'" } else { "" },
        );
        match self
            .sandbox
            .store
            .session()
            .cube_only(cube_only)
            .query(&sql)
            .and_then(|mut rows| rows.to_batch())
        {
            Ok(rows) => assert_eq!(sorted(lines(&rows)), self.expected(&by), "{sql}"),
            Err(error) => assert!(
                !cube_only && !self.files.expired.is_empty() && error.to_string().contains("expired"),
                "{sql}: {error}"
            ),
        }
    }

    fn check_cube(&mut self) {
        let ((by, names), cube) = (self.some_keys(), self.sandbox.store.cube("c").unwrap());
        let rows = cube.scan().by(&names).run().unwrap();
        assert_eq!(sorted(lines(&rows)), self.expected(&by), "by {names:?}");
        let lookup = cube.lookup(&names).unwrap().measures(["n", "total"]).unwrap();
        for row in values(&rows).iter().filter(|row| row[by.len()] != 0.into()) {
            assert_eq!(lookup.get(&row[..by.len()]).unwrap().unwrap(), row[by.len()..][..2]);
        }
    }

    fn change(&mut self, step: usize) -> BuildOptions {
        let (rows, known) = (self.rows(), self.random.choice(self.files.facts.keys().cloned()).unwrap());
        let (random, files, options) = (&mut self.random, &mut self.files, BuildOptions::default());
        match random.u8(..11) {
            0 => drop(files.facts.insert(known, rows)),
            1 | 2 if files.facts.len() > 1 => files
                .expired
                .extend(files.facts.remove(&known).filter(|_| self.expires).into_iter().flatten()),
            3 => {
                let moved = files.facts.remove(&known).unwrap();
                files.facts.insert(format!("renamed{step}.csv"), moved);
            }
            4 => drop(files.shops.insert(random.usize(..12), (random.usize(..3), random.usize(..3)))),
            5 => drop(files.shops.remove(&random.usize(1..12))),
            6 => drop(files.days.insert(random.usize(..DAYS), random.i32(0..90))),
            7 => {
                let cuboids =
                    ["", "cuboids = [['city']]\n", "rowkey = { order = ['city'], shard_by = 'shop_id' }\n"];
                self.layout = format!(
                    "{}storage.cells_per_page = {}",
                    random.choice(cuboids).unwrap(),
                    random.choice([1, 2, 64]).unwrap()
                );
            }
            _ => drop(files.facts.insert(format!("{step}.csv"), rows)),
        }
        options.prune(true).overwritten(Overwritten::Replace)
    }
}

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[test]
fn any_history_gives_the_rows_of_its_files() {
    let seeds = std::env::var("CUBEKV_SEEDS").map_or(24, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let mut history = History::new(seed);
        let mut rows = history.rows();
        rows.push(Row { day: Some(0), shop: 0, user: Some("first".into()), amount: 1 });
        history.files.facts.insert("first.csv".into(), rows);
        history.write();
        history.build(BuildOptions::default()).unwrap();
        for step in 0..14 {
            let (before, options) = (history.files.clone(), history.change(step));
            history.write();
            history.check_sql(false);
            if let Err(error) = history.build(options) {
                assert!(
                    !history.files.expired.is_empty() && error.to_string().contains("expired"),
                    "{error}"
                );
                history.files = before;
                history.write();
                history.build(BuildOptions::default()).unwrap();
            }
            if history.random.u8(..8) == 0 {
                history.sandbox.store.merge("c").unwrap();
            }
            history.check_cube();
            history.check_sql(true);
        }
        history.sandbox.store.verify("c", true).unwrap();
    }
}
