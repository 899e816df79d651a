//! Turns `KEY=VALUE` settings into variants of a definition.

use toml::{Table, Value};

use crate::error::{Error, Place, Result};
use crate::model::{Definition, Design, name};

const MOST_VARIANTS: usize = 128;
/// Each key's section. A group's keys are set in every group.
const KEYS: [(&str, &str); 19] = [
    ("groups", ""),
    ("cuboids", ""),
    ("segments", ""),
    ("dimensions", ""),
    ("includes", "groups"),
    ("mandatory", "groups"),
    ("hierarchies", "groups"),
    ("joints", "groups"),
    ("max_dimensions", "groups"),
    ("order", "rowkey"),
    ("filters", "rowkey"),
    ("encodings", "rowkey"),
    ("shard_by", "rowkey"),
    ("shards", "rowkey"),
    ("cells_per_page", "storage"),
    ("compression", "storage"),
    ("every", "segments"),
    ("skipping", "reads"),
    ("cache", "reads"),
];
const LISTS: [&str; 5] = ["dimensions", "includes", "mandatory", "order", "filters"];

/// One thing to build and to measure.
#[derive(Clone)]
pub struct Planned {
    pub name: Vec<String>,
    pub definition: Definition,
    pub skipping: bool,
    pub cold: bool,
}

/// Every combination of the keys' values, for each definition. A key with one value is also tried unset.
pub fn variants(definitions: &[(String, Definition)], settings: &[(String, String)]) -> Result<Vec<Planned>> {
    let mut keys: Vec<(String, Vec<&str>)> = Vec::new();
    for (key, value) in settings.iter().map(|(key, value)| (name::fold(key), value.trim())) {
        match keys.iter_mut().find(|(known, _)| *known == key) {
            Some((_, values)) => values.push(value),
            None => keys.push((key, vec![value])),
        }
    }
    // Variants that only read differently then follow one another, and share a build.
    keys.sort_by_key(|(key, _)| key == "skipping" || key == "cache");
    let named = definitions.len() > 1 || keys.is_empty();
    let mut all = Vec::from_iter(definitions.iter().map(|(name, definition)| Planned {
        name: Vec::from_iter(named.then(|| name.clone())),
        definition: definition.clone(),
        skipping: true,
        cold: false,
    }));
    for (key, values) in &keys {
        for before in std::mem::take(&mut all) {
            let values = match values[..] {
                ["all"] if key.ends_with("order") => orders(&before.definition)?,
                _ => values.iter().map(|&value| value.to_owned()).collect(),
            };
            all.extend((values.len() == 1).then(|| before.clone()));
            for value in values {
                let mut after = before.clone();
                after.name.push(format!("{key}={value}"));
                after.set(key, &value).within(|| format!("{key}={value}"))?;
                all.push(after);
            }
            if all.len() > MOST_VARIANTS {
                return Err(too_many());
            }
        }
    }
    all.iter()
        .try_for_each(|planned| Design::of(&planned.definition).map(drop).within(|| planned.title()))?;
    Ok(all)
}

fn too_many() -> Error {
    Error::invalid(format!("that makes more than {MOST_VARIANTS} variants; vary less at once"))
}

/// Every order of the stored dimensions.
fn orders(definition: &Definition) -> Result<Vec<String>> {
    let (design, mut orders) = (Design::of(definition)?, vec![Vec::new()]);
    for (dimension, _) in &design.dimensions[..design.stored] {
        let placed = |order: &Vec<_>, at: usize| [&order[..at], &[dimension.as_str()], &order[at..]].concat();
        orders = orders
            .iter()
            .flat_map(|order| (0..=order.len()).rev().map(move |at| placed(order, at)))
            .collect();
        if orders.len() > MOST_VARIANTS {
            return Err(too_many());
        }
    }
    Ok(orders.iter().map(|order| order.join(",")).collect())
}

impl Planned {
    pub fn title(&self) -> String {
        if self.name.is_empty() { "as defined".to_owned() } else { self.name.join(" ") }
    }

    fn set(&mut self, path: &str, text: &str) -> Result<()> {
        let path = ["rowkey.", "storage.", "segments.", "groups."]
            .iter()
            .find_map(|own| path.strip_prefix(own))
            .unwrap_or(path);
        let (key, inner) = path.split_once('.').map_or((path, None), |(key, inner)| (key, Some(inner)));
        let (key, section) = KEYS[name::position("key", key, KEYS.map(|(key, _)| key))?];
        let choice = |choices: [&str; 2]| name::position("value", text, choices).map(|at| at == 1);
        match key {
            "skipping" => return choice(["off", "on"]).map(|on| self.skipping = on),
            "cache" => return choice(["warm", "cold"]).map(|cold| self.cold = cold),
            _ => {}
        }
        let value = match text.parse::<Value>() {
            _ if text.is_empty() || name::same(text, "none") && key != "compression" => None,
            Ok(value) => Some(value),
            Err(error) if text.starts_with(['[', '{']) => return Err(Error::invalid(error)),
            Err(_) if LISTS.contains(&key) => Some(Vec::from_iter(text.split(',').map(str::trim)).into()),
            Err(_) => Some(name::fold(text).into()),
        };
        let mut whole = Table::try_from(&self.definition).map_err(Error::invalid)?;
        let blank = || Value::from(Table::new());
        let mut tables = match section {
            "" => vec![&mut whole],
            "groups" => {
                let groups = whole.entry(section).or_insert(vec![blank()].into()).as_array_mut();
                groups.into_iter().flatten().filter_map(Value::as_table_mut).collect()
            }
            _ => whole.entry(section).or_insert_with(blank).as_table_mut().into_iter().collect(),
        };
        if inner.is_some() {
            tables = tables
                .into_iter()
                .filter_map(|table| table.entry(key).or_insert_with(blank).as_table_mut())
                .collect();
        }
        for table in tables {
            let own = inner.unwrap_or(key);
            // Shards mean nothing without the column that picks one.
            table.retain(|known, _| {
                !name::same(known, own) && (value.is_some() || (own, known) != ("shard_by", "shards"))
            });
            table.extend(value.clone().map(|value| (own.to_owned(), value)));
        }
        let folder = std::mem::take(&mut self.definition.folder);
        let changed: Definition =
            whole.try_into().map_err(|error: toml::de::Error| Error::invalid(error.message()))?;
        self.definition = Definition { folder, ..changed };
        Ok(())
    }
}
