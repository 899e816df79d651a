//! A checked definition: its dimensions by position, its cuboids and its rowkey rules.
//!
//! All that can be known without reading data is settled here.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::checks::{check_names, check_range};
use super::lattice::{self, Rules};
use super::positions::Names;
use super::{ColumnType, Compression, CuboidId, Definition, Dimension, Encoding, Grain, Group, Zone, name};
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
    /// The grain of each. A dimension's coarser grains are columns of their own, with its position.
    pub grains: Vec<Option<Grain>>,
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
    pub zone: Zone,
}

impl Segmenting {
    /// A second on the wall that is in the same period as this datum. Segments' ranges are in such seconds.
    #[inline]
    pub fn second(self, kind: &ColumnType, ticks: i128) -> i64 {
        let (zone, second) = (self.zone.of(kind), kind.second(ticks));
        if zone == Zone::UTC {
            second
        } else {
            zone.wall(zone.period(self.every, second).map_or(second, |own| own.start))
        }
    }
}

/// For each dimension that has grains, its columns from the coarsest to the finest.
fn ladders(dimensions: &[(String, usize)], grains: &[Option<Grain>]) -> Vec<Vec<usize>> {
    let mut timed = Vec::from_iter((0..grains.len()).filter(|&at| grains[at].is_some()));
    timed.sort_by_key(|&at| (dimensions[at].1, Reverse(grains[at])));
    timed.chunk_by(|&a, &b| dimensions[a].1 == dimensions[b].1).map(<[_]>::to_vec).collect()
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
        let (dimensions, grains): (Vec<_>, Vec<_>) = columns(definition)?.into_iter().unzip();
        let stored = dimensions.iter().filter(|&&(_, at)| !definition.dimensions[at].derived).count();
        let ladders = ladders(&dimensions, &grains);
        let all = Vec::from_iter(dimensions.iter().map(|(name, _)| name.clone()));
        let names = Names(&all[..stored], &all[stored..], &ladders);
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
            listed.push(CuboidId::of(names.with_coarser(&names.list("cuboids", dimensions)?)));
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
        let design = Self {
            cuboids,
            weights,
            grains,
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
            segmenting: definition
                .segments
                .as_ref()
                .map(|rules| names.segmenting(rules, definition.zone()))
                .transpose()?,
            dimensions,
            stored,
        };
        for (title, path) in &definition.hierarchies {
            path.iter()
                .try_for_each(|own| design.position(own).map(drop))
                .within(|| format!("hierarchy `{title}`"))?;
        }
        Ok(design)
    }

    /// The position of a dimension, stored or derived.
    pub fn position(&self, dimension: &str) -> Result<usize> {
        let known = self.dimensions.iter().map(|(own, _)| own.as_str());
        name::position("dimension", dimension, known.clone())
            .or_else(|_| name::position("dimension", &Dimension::from(dimension).bare_name(), known))
    }

    pub fn ladders(&self) -> Vec<Vec<usize>> {
        ladders(&self.dimensions, &self.grains)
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

impl Dimension {
    /// `shop.city` is the dimension `city`.
    pub(crate) fn bare_name(&self) -> String {
        let name = self.name.trim();
        let qualified = name.rsplit_once('.').filter(|(table, column)| {
            self.expr.is_none() && !column.is_empty() && !format!("{table}{column}").contains(' ')
        });
        qualified.map_or(name, |(_, column)| column).to_owned()
    }
}

/// A column's name with its dimension's position, and its grain.
type Column = ((String, usize), Option<Grain>);

/// The stored dimensions, their coarser grains, and then the derived ones.
fn columns(definition: &Definition) -> Result<Vec<Column>> {
    let (mut stored, mut coarser, mut derived) = (Vec::new(), Vec::new(), Vec::new());
    for (at, dimension) in definition.dimensions.iter().enumerate() {
        let (name, mut grains) =
            (dimension.bare_name(), BTreeSet::from_iter(dimension.grains.iter().copied()));
        let finest = grains.pop_first();
        if dimension.derived && finest.is_some() {
            return Err(Error::invalid(format!("dimensions: `{name}` is derived, so it cannot have grains")));
        }
        if finest == Some(Grain::Week) && !grains.is_empty() {
            return Err(Error::invalid(format!(
                "dimensions: weeks do not add up to months, so `{name}` needs the grain day too"
            )));
        }
        coarser.extend(grains.into_iter().map(|grain| ((format!("{name}_{grain}"), at), Some(grain))));
        if dimension.derived { &mut derived } else { &mut stored }.push(((name, at), finest));
    }
    Ok([stored, coarser, derived].concat())
}
