//! A checked definition: its dimensions by position, its cuboids and its rowkey rules.
//!
//! All that can be known without reading data is settled here.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::lattice::{self, Rules};
use serde::{Deserialize, Serialize};

use super::{Compression, CuboidId, Definition, Dimension, Encoding, Grain, Group, Segments, name};
use crate::error::{Error, Place, Result};

const DEFAULT_CELLS_PER_PAGE: u32 = 1024;
const MAX_CELLS_PER_PAGE: u32 = 65_536;
const DEFAULT_SHARDS: u16 = 4;
const MAX_SHARDS: u16 = 1024;
/// Smaller pages repeat enough of their keys and headers for block compression to pay.
const COMPRESSED_BELOW: u32 = 64;

#[derive(Clone, Debug)]
pub struct Design {
    /// The stored dimensions, and then the derived ones, each with its position in the definition.
    pub dimensions: Vec<(String, usize)>,
    /// How many of them are stored.
    pub stored: usize,
    pub segmenting: Option<Segmenting>,
    /// In order of id, so the base cuboid is last.
    pub cuboids: Vec<CuboidId>,
    /// If `cuboids` is only a sample, how many each of them stands for.
    pub weights: Option<Vec<f64>>,
    /// Per dimension; `None` takes the default for its type.
    pub encodings: Vec<Option<Encoding>>,
    pub shard_by: Option<usize>,
    pub shards: u16,
    pub cells_per_page: u32,
    pub compression: Compression,
    /// The dimensions that lead every rowkey, whatever their cardinality.
    leading: Vec<usize>,
    /// Each group, with its own `order`.
    groups: Vec<(Rules, Vec<usize>)>,
}

/// Which period a row belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Segmenting {
    pub dimension: usize,
    pub every: Grain,
}

impl Design {
    pub fn of(definition: &Definition) -> Result<Self> {
        Self::new(definition, false)
    }

    /// Takes a sample of the cuboids, if they are too many to build.
    pub fn sampled(definition: &Definition) -> Result<Self> {
        Self::new(definition, true)
    }

    fn new(definition: &Definition, may_sample: bool) -> Result<Self> {
        let mut dimensions: Vec<_> = definition.dimensions.iter().map(dimension_name).zip(0..).collect();
        dimensions.sort_by_key(|&(_, at): &(_, usize)| definition.dimensions[at].derived);
        let stored = definition.dimensions.iter().filter(|dimension| !dimension.derived).count();
        let all = Vec::from_iter(dimensions.iter().map(|(name, _)| name.clone()));
        let names = Names(&all[..stored], &all[stored..]);
        check_names(definition, &all, stored)?;
        let (rowkey, storage) = (&definition.rowkey, &definition.storage);

        let default_group = [Group::default()];
        let unruled = definition.groups.is_empty() && definition.cuboids.is_none();
        let groups = if unruled { &default_group[..] } else { &definition.groups };
        let place = |at: usize| if unruled { "dimensions".to_owned() } else { format!("group {}", at + 1) };
        let (mut listed, mut mandatory, mut ruled) = (vec![CuboidId::of(0..stored)], Vec::new(), Vec::new());
        for (at, group) in groups.iter().enumerate() {
            let order = names.list("order", &group.order);
            ruled.push(names.rules(group).and_then(|rules| Ok((rules, order?))).within(|| place(at))?);
            mandatory.extend(names.list("mandatory", &group.mandatory)?);
        }
        for dimensions in definition.cuboids.iter().flatten() {
            listed.push(CuboidId::of(names.list("cuboids", dimensions)?));
        }
        let mut all = BTreeSet::from_iter(listed.clone());
        lattice::check_count(all.len())?;
        let listing = (0..).zip(&ruled).try_for_each(|(at, (rules, _))| {
            all.extend(rules.cuboids().within(|| place(at))?);
            lattice::check_count(all.len())
        });
        let (cuboids, weights) = match listing {
            Err(_) if may_sample => {
                let mut drawn = lattice::sample(&Vec::from_iter(ruled.iter().map(|(rules, _)| rules)));
                drawn.extend(listed.into_iter().map(|cuboid| (cuboid, 1.0)));
                (drawn.keys().copied().collect(), Some(drawn.into_values().collect()))
            }
            listing => listing.map(|()| (all.into_iter().collect(), None))?,
        };

        let mut encodings = vec![None; names.0.len()];
        for &(ref dimension, encoding) in &rowkey.encodings {
            encodings[names.one("rowkey.encodings", dimension)?] = Some(encoding);
        }
        let shard_by = rowkey.shard_by.as_ref().map(|d| names.one("rowkey.shard_by", d)).transpose()?;
        let shards = rowkey.shards.unwrap_or(if shard_by.is_some() { DEFAULT_SHARDS } else { 1 });
        let cells_per_page = storage.cells_per_page.unwrap_or(DEFAULT_CELLS_PER_PAGE);
        check_range("rowkey.shards", shards.into(), MAX_SHARDS.into())?;
        check_range("storage.cells_per_page", cells_per_page, MAX_CELLS_PER_PAGE)?;
        if shards > 1 && shard_by.is_none() {
            return Err(Error::invalid("rowkey.shards needs shard_by, the dimension to hash"));
        }
        let order = names.list("rowkey.order", &rowkey.order)?;
        let filters = names.list("rowkey.filters", &rowkey.filters)?;
        let small_pages = cells_per_page < COMPRESSED_BELOW;
        Ok(Self {
            cuboids,
            weights,
            encodings,
            shard_by,
            shards,
            cells_per_page,
            compression: (storage.compression).unwrap_or(if small_pages {
                Compression::Lz4
            } else {
                Compression::None
            }),
            leading: [order, mandatory, filters].concat(),
            groups: ruled,
            segmenting: definition.segments.as_ref().map(|rules| names.segmenting(rules)).transpose()?,
            dimensions,
            stored,
        })
    }

    pub fn stored_names(&self) -> Vec<String> {
        self.dimensions[..self.stored].iter().map(|(name, _)| name.clone()).collect()
    }

    /// The cube's rowkey order, given each dimension's number of values.
    pub fn rowkey(&self, cardinalities: &[u64]) -> Vec<usize> {
        let mut rest: Vec<usize> = (0..self.stored).collect();
        rest.sort_by_key(|&dimension| Reverse(cardinalities[dimension]));
        first_of_each(&self.leading, &rest).collect()
    }

    /// A cuboid's columns: the cube's order, unless a group of it has its own.
    pub fn columns(&self, cuboid: CuboidId, rowkey: &[usize]) -> Vec<usize> {
        let group = self.groups.iter().find(|(rules, order)| !order.is_empty() && rules.contains(cuboid));
        let first = group.map_or(&[][..], |(_, order)| order);
        first_of_each(first, rowkey).filter(|&dimension| cuboid.has(dimension)).collect()
    }
}

fn first_of_each<'a>(first: &'a [usize], then: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
    let mut seen = BTreeSet::new();
    first.iter().chain(then).copied().filter(move |&dimension| seen.insert(dimension))
}

/// `shop.city` is the dimension `city`.
fn dimension_name(dimension: &Dimension) -> String {
    let name = dimension.name.trim();
    let qualified = name.rsplit_once('.').filter(|(table, column)| {
        dimension.expr.is_none() && !column.is_empty() && !format!("{table}{column}").contains(' ')
    });
    qualified.map_or(name, |(_, column)| column).to_owned()
}

fn check_range(key: &str, value: u32, most: u32) -> Result<()> {
    if (1..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(format!("{key} is {value}, and must be from 1 to {most}")))
}

fn check_names(definition: &Definition, dimensions: &[String], stored: usize) -> Result<()> {
    let refuse = |message: String| Err(Error::invalid(message));
    if !name::fits_cube(&definition.name) {
        return refuse(format!("name: `{}` must be 1 to 128 letters, digits, `_` or `-`", definition.name));
    }
    if stored > CuboidId::MAX_DIMENSIONS {
        return refuse(format!(
            "dimensions: there are {stored}, and a cube holds at most {}",
            CuboidId::MAX_DIMENSIONS
        ));
    }
    if definition.measures.is_empty() {
        return refuse("measures: a cube needs at least one, such as rows = \"count(*)\"".into());
    }
    let columns =
        dimensions.iter().chain(definition.measures.iter().map(|(name, _)| name)).map(String::as_str);
    if let Some(twice) = name::repeated(columns) {
        return refuse(format!(
            "two dimensions or measures are named `{twice}`; rename one, \
             as in {{ name = \"other\", expr = \"table.{twice}\" }}"
        ));
    }
    if let Some(twice) = name::repeated(definition.tables.iter().map(|(name, _)| name.as_str())) {
        return refuse(format!("tables: two are named `{twice}`"));
    }
    let joined = |table: &str| definition.joins.iter().any(|join| name::same(&join.table, table));
    if let Some((lookup, _)) = definition.tables.iter().find(|(name, table)| table.expires && joined(name)) {
        return refuse(format!(
            "tables: `{lookup}` is a lookup table, and only a fact table's files can expire"
        ));
    }
    match name::repeated(definition.roles()) {
        Some(twice) => refuse(format!("joins: `{twice}` is used twice; give each role its own `as`")),
        None => Ok(()),
    }
}

/// The stored dimensions, and the derived ones.
struct Names<'a>(&'a [String], &'a [String]);

impl Names<'_> {
    fn segmenting(&self, rules: &Segments) -> Result<Segmenting> {
        let refuse = |why: &str| Err(Error::invalid(format!("segments.{why}")));
        match rules {
            Segments { merge_into: Some(longer), every, .. } if longer <= every => {
                refuse("merge_into must be a longer period than `every`")
            }
            Segments { merge_into: None, merge_after: Some(_), .. } => {
                refuse("merge_after needs merge_into, the period to merge into")
            }
            Segments { retention: Some(age), .. } if age.count == 0 => {
                refuse("retention must be more than zero")
            }
            _ => {
                Ok(Segmenting { dimension: self.one("segments.column", &rules.column)?, every: rules.every })
            }
        }
    }
    fn one(&self, key: &str, dimension: &str) -> Result<usize> {
        let bare = dimension_name(&dimension.into());
        if self.1.iter().any(|derived| name::same(derived, &bare)) {
            return Err(Error::invalid(format!(
                "{key}: `{bare}` is derived, so no cuboid stores it; name its join's foreign key instead"
            )));
        }
        let known = self.0.iter().map(String::as_str);
        name::position("dimension", dimension, known.clone())
            .or_else(|_| name::position("dimension", &bare, known))
            .within(|| key)
    }

    fn list(&self, key: &str, dimensions: &[String]) -> Result<Vec<usize>> {
        if let Some(twice) = name::repeated(dimensions.iter().map(String::as_str)) {
            return Err(Error::invalid(format!("{key}: `{twice}` is listed twice")));
        }
        dimensions.iter().map(|dimension| self.one(key, dimension)).collect()
    }

    fn rules(&self, group: &Group) -> Result<Rules> {
        let lists = |key, lists: &[Vec<String>]| -> Result<Vec<_>> {
            lists.iter().map(|list| self.list(key, list)).collect()
        };
        let includes = match &group.includes {
            Some(includes) => self.list("includes", includes)?,
            None => (0..self.0.len()).collect(),
        };
        let mandatory = self.list("mandatory", &group.mandatory)?;
        let hierarchies = lists("hierarchies", &group.hierarchies)?;
        let joints = lists("joints", &group.joints)?;
        let mut taken = vec![None; self.0.len()];
        let ruled = [
            ("mandatory", mandatory.clone()),
            ("hierarchies", hierarchies.concat()),
            ("joints", joints.concat()),
        ];
        for (rule, dimensions) in ruled {
            for dimension in dimensions {
                let name = &self.0[dimension];
                if !includes.contains(&dimension) {
                    return Err(Error::invalid(format!("`{name}` is in {rule} but not in includes")));
                }
                if let Some(earlier) = taken[dimension].replace(rule) {
                    return Err(Error::invalid(format!(
                        "`{name}` is in {earlier} and again in {rule}; a dimension takes one rule in a group"
                    )));
                }
            }
        }
        Ok(Rules::new(&includes, &mandatory, &hierarchies, &joints, group.max_dimensions))
    }
}
