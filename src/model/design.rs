//! A checked definition: its dimensions by position, its cuboids and its rowkey rules.
//!
//! All that can be known without reading data is settled here.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::lattice::{self, Rules};
use super::{Compression, CuboidId, Definition, Dimension, Encoding, Group, name};
use crate::error::{Error, Place, Result};

const DEFAULT_CELLS_PER_PAGE: u32 = 1024;
const MAX_CELLS_PER_PAGE: u32 = 65_536;
const DEFAULT_SHARDS: u16 = 4;
const MAX_SHARDS: u16 = 1024;
/// Smaller pages repeat enough of their keys and headers for block compression to pay.
const COMPRESSED_BELOW: u32 = 64;

#[derive(Clone, Debug)]
pub struct Design {
    pub dimensions: Vec<String>,
    /// In order of id, so the base cuboid is last.
    pub cuboids: Vec<CuboidId>,
    /// Per dimension; `None` takes the default for its type.
    pub encodings: Vec<Option<Encoding>>,
    pub shard_by: Option<usize>,
    pub shards: u16,
    pub cells_per_page: u32,
    pub compression: Compression,
    /// The dimensions that lead every rowkey, whatever their cardinality.
    leading: Vec<usize>,
    /// The groups that have an `order` of their own.
    ordered_groups: Vec<(BTreeSet<CuboidId>, Vec<usize>)>,
}

impl Design {
    pub fn of(definition: &Definition) -> Result<Self> {
        let names = Names(definition.dimensions.iter().map(dimension_name).collect());
        check_names(definition, &names.0)?;
        let (rowkey, storage) = (&definition.rowkey, &definition.storage);

        let default_group = [Group::default()];
        let unruled = definition.groups.is_empty() && definition.cuboids.is_none();
        let groups = if unruled { &default_group[..] } else { &definition.groups };
        let mut cuboids = BTreeSet::from([CuboidId::of(0..names.0.len())]);
        let (mut mandatory, mut ordered_groups) = (Vec::new(), Vec::new());
        for (number, group) in (1..).zip(groups) {
            let place = || if unruled { "dimensions".to_owned() } else { format!("group {number}") };
            let members = names.rules(group).and_then(|rules| rules.cuboids()).within(place)?;
            cuboids.extend(&members);
            lattice::check_count(cuboids.len())?;
            mandatory.extend(names.list("mandatory", &group.mandatory)?);
            if !group.order.is_empty() {
                ordered_groups.push((members, names.list("order", &group.order).within(place)?));
            }
        }
        for listed in definition.cuboids.iter().flatten() {
            cuboids.insert(CuboidId::of(names.list("cuboids", listed)?));
        }
        lattice::check_count(cuboids.len())?;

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
            cuboids: cuboids.into_iter().collect(),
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
            ordered_groups,
            dimensions: names.0,
        })
    }

    /// The cube's rowkey order, given each dimension's number of values.
    pub fn rowkey(&self, cardinalities: &[usize]) -> Vec<usize> {
        let mut rest: Vec<usize> = (0..self.dimensions.len()).collect();
        rest.sort_by_key(|&dimension| Reverse(cardinalities[dimension]));
        first_of_each(&self.leading, &rest).collect()
    }

    /// A cuboid's columns: the cube's order, unless a group of it has its own.
    pub fn columns(&self, cuboid: CuboidId, rowkey: &[usize]) -> Vec<usize> {
        let group = self.ordered_groups.iter().find(|(members, _)| members.contains(&cuboid));
        let first = group.map_or(&[][..], |(_, order)| order);
        first_of_each(first, rowkey).filter(|&dimension| cuboid.has(dimension)).collect()
    }

    /// A cuboid too small to fill a page in every shard takes one.
    pub fn shards_of(&self, cuboid: CuboidId, cells: usize) -> u16 {
        let large = cells >= usize::from(self.shards) * self.cells_per_page as usize;
        if large && self.shard_by.is_some_and(|dimension| cuboid.has(dimension)) { self.shards } else { 1 }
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

fn check_names(definition: &Definition, dimensions: &[String]) -> Result<()> {
    let refuse = |message: String| Err(Error::invalid(message));
    if !name::fits_cube(&definition.name) {
        return refuse(format!("name: `{}` must be 1 to 128 letters, digits, `_` or `-`", definition.name));
    }
    if dimensions.len() > CuboidId::MAX_DIMENSIONS {
        return refuse(format!(
            "dimensions: there are {}, and a cube holds at most {}",
            dimensions.len(),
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
    match name::repeated(definition.roles()) {
        Some(twice) => refuse(format!("joins: `{twice}` is used twice; give each role its own `as`")),
        None => Ok(()),
    }
}

struct Names(Vec<String>);

impl Names {
    fn one(&self, key: &str, dimension: &str) -> Result<usize> {
        let bare = dimension_name(&dimension.into());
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
