//! The lookup tables in memory, with all that can be worked out once per lookup row.
//!
//! Each table ends in a row of NULLs, which is what a fact row without a match is joined to.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::compute::concat;
use rayon::prelude::*;

use super::probed::Findings;
use super::star::{FACT, Star, columns_in};
use crate::cells::{Cells, KeyIndex, Partial};
use crate::codec::ValueSet;
use crate::error::{Error, Place, Result};
use crate::expr::{Bound, ColumnRef};
use crate::model::{CuboidId, Values, for_each_datum};
use crate::source::Reading;

pub struct Lookups {
    /// One for each join.
    pub tables: Vec<LookupTable>,
    pub indexes: Vec<KeyIndex>,
    pub findings: Vec<Findings>,
    /// For a join that hangs from one lookup table, the match of each of that table's rows.
    pub matches: Vec<Option<PerRow<Vec<u32>>>>,
    /// For the dimensions, filters and arguments that read one lookup table and no other.
    pub codes: Vec<Option<PerRow<Coded>>>,
    pub filters: Vec<Option<PerRow<ArrayRef>>>,
    pub arguments: Vec<Option<PerRow<ArrayRef>>>,
}

/// Each row's code, and the codes' dictionary.
pub type Coded = (Vec<u32>, Arc<Values>);

/// Something known for every row of one lookup table.
pub struct PerRow<T> {
    pub table: usize,
    pub known: T,
}

pub struct LookupTable {
    /// Also the position of the row of NULLs.
    pub rows: usize,
    columns: Vec<(usize, ArrayRef)>,
}

impl LookupTable {
    fn load(star: &Star, table: usize) -> Result<Self> {
        let (source, wanted) = (&star.tables[table].1, star.columns_of(table));
        let threads =
            source.read(Reading { columns: &wanted, filter: None }, Vec::new, |batches, batch| {
                batches.push(Vec::from_iter(wanted.iter().map(|&column| batch.column(column).clone())));
                Ok(())
            })?;
        source.check_unchanged()?;
        let whole = |(at, &column): (usize, &usize)| {
            let null = new_null_array(source.schema().field(column).data_type(), 1);
            let parts: Vec<&dyn Array> =
                threads.iter().flatten().map(|arrays| &*arrays[at]).chain([&*null]).collect();
            Ok((column, concat(&parts)?))
        };
        let columns: Vec<_> = wanted.iter().enumerate().map(whole).collect::<Result<_>>()?;
        match columns[0].1.len() - 1 {
            rows if rows < i32::MAX as usize => Ok(Self { rows, columns }),
            rows => Err(Error::data(format!(
                "it has {rows} rows, and a lookup table holds fewer than {}",
                i32::MAX
            ))),
        }
    }

    pub fn column(&self, wanted: ColumnRef) -> &ArrayRef {
        &self
            .columns
            .iter()
            .find(|(column, _)| *column == wanted.column)
            .expect("every column in use is loaded")
            .1
    }

    pub fn evaluate(&self, bound: &Bound, rows: usize) -> Result<ArrayRef> {
        bound.evaluate(rows, |column| Ok(self.column(column).slice(0, rows)))
    }
}

impl Lookups {
    pub fn load(star: &Star) -> Result<Self> {
        let indexed = |(at, join): (usize, &super::star::Join)| {
            let table = LookupTable::load(star, at + 1)?;
            let keys: Vec<_> = join
                .keys
                .iter()
                .map(|key| star.explain(key, table.evaluate(key, table.rows)))
                .collect::<Result<_>>()?;
            let (index, findings) =
                (KeyIndex::new(&keys, table.rows)?, Findings::new(star, at, &table, &keys)?);
            Result::<_>::Ok((table, (index, findings)))
        };
        let loaded = star
            .joins
            .par_iter()
            .enumerate()
            .map(|join| indexed(join).within(|| format!("join to `{}`", join.1.role)));
        let (tables, (indexes, findings)): (Vec<_>, (Vec<_>, Vec<_>)) = loaded.collect::<Result<_>>()?;

        // A lookup row on which an expression fails may match no fact, so then the facts decide.
        let per_row = |bound: &Bound| {
            let table = bound.only_table().filter(|&table| table != FACT)?;
            let known = tables[table - 1].evaluate(bound, tables[table - 1].rows + 1).ok()?;
            Some(PerRow { table, known })
        };
        let matches = star.joins.iter().zip(&indexes).map(|(join, index)| {
            let probes: Vec<_> =
                join.probes.iter().map(per_row).collect::<Option<_>>().filter(|_| join.copies.is_none())?;
            let (table, rows) = (probes[0].table, probes[0].known.len());
            let keys: Vec<_> = probes
                .into_iter()
                .map(|probe| (probe.table == table).then_some(probe.known))
                .collect::<Option<_>>()?;
            Some(PerRow { table, known: index.probe(&keys, rows).ok()? })
        });
        let codes = star.dimensions.par_iter().map(|(_, bound)| {
            let PerRow { table, known } = per_row(bound)?;
            Some(PerRow { table, known: coded(&known).ok()? })
        });
        let (matches, codes) = (matches.collect(), codes.collect());
        let filters = star.filters.iter().map(per_row).collect();
        let arguments = star.arguments.iter().map(|(_, bound)| per_row(bound)).collect();
        let mut lookups = Self { tables, indexes, findings, matches, codes, filters, arguments };
        lookups.free_columns(star);
        Ok(lookups)
    }

    /// Frees the columns that only the coded dimensions and the joins' keys needed.
    fn free_columns(&mut self, star: &Star) {
        let uncoded = star
            .dimensions
            .iter()
            .zip(&self.codes)
            .filter(|(_, coded)| coded.is_none())
            .map(|((_, bound), _)| bound);
        let read = star.joins.iter().flat_map(|join| &join.probes).chain(&star.filters).chain(uncoded);
        let read = read.chain(star.arguments.iter().map(|(_, bound)| bound));
        for (table, lookup) in (1..).zip(&mut self.tables) {
            if star.derived.iter().all(|(_, bound)| bound.only_table() != Some(table)) {
                let needed = columns_in(read.clone(), table);
                lookup.columns.retain(|(column, _)| needed.contains(column));
            }
        }
    }

    /// The dimensions that are NULL for just the rows that find no match in a join.
    pub fn witnesses(&self, join: usize) -> CuboidId {
        let marks = |coded: &PerRow<Coded>| coded.table == join + 1 && marks_misses(&coded.known.0);
        CuboidId::of((0..self.codes.len()).filter(|&at| self.codes[at].as_ref().is_some_and(marks)))
    }

    pub fn heap_bytes(&self) -> usize {
        let columns = self
            .tables
            .iter()
            .flat_map(|table| &table.columns)
            .map(|(_, array)| array.get_buffer_memory_size());
        let codes = self
            .codes
            .iter()
            .flatten()
            .map(|PerRow { known: (codes, values), .. }| 4 * codes.len() + values.heap_bytes());
        columns.chain(codes).chain(self.findings.iter().map(Findings::heap_bytes)).sum()
    }
}

pub fn coded(values: &ArrayRef) -> Result<Coded> {
    let (mut dictionary, mut codes) = (ValueSet::default(), vec![0; values.len()]);
    for_each_datum(values, |row, datum| codes[row] = dictionary.insert(datum))?;
    // Sorted once here, it need not be sorted for each segment.
    let (dictionaries, cells) =
        (vec![Arc::new(dictionary.into_values())], Cells::new(codes.len(), vec![codes], Vec::new()));
    let Partial { mut dictionaries, mut cells } = Partial::merge(vec![Partial { dictionaries, cells }])?;
    Ok((Arc::unwrap_or_clone(cells.keys.remove(0)), dictionaries.remove(0)))
}

/// Whether the row of NULLs is the only one whose code is NULL's.
pub fn marks_misses(codes: &[u32]) -> bool {
    codes.iter().position(|&code| code == 0) == Some(codes.len() - 1)
}
