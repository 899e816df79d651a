//! Derived dimensions: copies of lookup columns, found from the stored dimensions that hold a join's key.

use datafusion::arrow::array::ArrayRef;
use serde::{Deserialize, Serialize};

use super::dimension::{Dimension, DimensionState};
use super::{Part, Reader};
use crate::cells::KeyIndex;
use crate::codec::{Code, CodeSet};
use crate::error::Result;
use crate::model::{Values, to_array};
use crate::speed::gather;
use crate::store::DimensionCodes;

/// With more lookup rows than this in a filter, their keys are not worth seeking one by one.
const MOST_SOUGHT: usize = 4096;

/// One lookup table's derived dimensions. A blob holds a list of these.
#[derive(Serialize, Deserialize)]
pub struct DerivedTable {
    /// For each host, its value in each row.
    pub keys: Vec<Values>,
    /// Each dimension's position, its sorted dictionary, and its code in each row and then in no row.
    pub columns: Vec<(usize, Values, Vec<u32>)>,
}

pub(super) struct Derived {
    tables: Vec<(Vec<Values>, KeyIndex)>,
    columns: Vec<Column>,
}

struct Column {
    table: usize,
    codes: Vec<u32>,
    state: DimensionState,
    info: DimensionCodes,
}

impl Derived {
    pub fn load(reader: &Reader) -> Result<Self> {
        let (dimensions, mut tables, mut all) = (&reader.schema().dimensions, Vec::new(), Vec::new());
        let stored = reader.catalog().derived.as_ref().map(|info| reader.version.blob::<Vec<_>>(info.blob));
        for DerivedTable { keys, columns } in stored.transpose()?.into_iter().flatten() {
            let hosts = dimensions[columns[0].0].hosts.iter().zip(&keys);
            let arrays =
                hosts.map(|(&host, values)| to_array(&dimensions[host].kind, values.iter().map(Some)));
            let index = KeyIndex::new(&arrays.collect::<Result<Vec<_>>>()?, keys[0].len())?;
            for (at, values, codes) in columns {
                let every = CodeSet::between(Some(Code::of(0)), Some(Code::of(values.len() as u32)));
                let info = DimensionCodes {
                    values: values.len() as u64,
                    codes: every,
                    ends: None,
                    dictionary_bytes: 0,
                };
                let state = DimensionState::whole(&dimensions[at], values);
                all.push((at, Column { table: tables.len(), codes, state, info }));
            }
            tables.push((keys, index));
        }
        all.sort_by_key(|&(at, _)| at);
        Ok(Self { tables, columns: all.into_iter().map(|(_, column)| column).collect() })
    }

    /// `derived` is its position among the derived dimensions, here and below.
    pub fn dimension<'a>(&'a self, part: Part<'a>, at: usize, derived: usize) -> Dimension<'a> {
        Dimension { part, at, state: &self.columns[derived].state, info: &self.columns[derived].info }
    }

    /// Its code for each of `len` values of its hosts.
    pub fn codes(&self, derived: usize, hosts: &[ArrayRef], len: usize) -> Result<Vec<u32>> {
        let Column { table, codes, .. } = &self.columns[derived];
        let mut rows = self.tables[*table].1.probe(hosts, len)?;
        rows.iter_mut().for_each(|row| *row = (*row).min(codes.len() as u32 - 1));
        Ok(gather(codes, &rows))
    }

    /// The codes of its `nth` host outside which it has none of `wanted`, if they are few.
    pub fn hosting(
        &self,
        derived: usize,
        wanted: &CodeSet,
        nth: usize,
        host: Dimension<'_>,
    ) -> Result<Option<CodeSet>> {
        let Column { table, codes, .. } = &self.columns[derived];
        let rows = (0..codes.len()).filter(|&row| wanted.contains(&codes[row..=row])).take(MOST_SOUGHT + 1);
        let (rows, mut found) = (Vec::from_iter(rows), Vec::new());
        if rows.len() > MOST_SOUGHT || rows.last() == Some(&(codes.len() - 1)) {
            return Ok(None);
        }
        for row in rows {
            let (code, exact) = host.floor(self.tables[*table].0[nth].get(row))?;
            found.extend(exact.then(|| (code.clone(), code)));
        }
        Ok(Some(CodeSet::from(found).intersection(host.codes())))
    }
}
