//! Which cells a read takes: a set of codes per dimension, and the conditions that are no such set.

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};

use super::{Reader, Select, predicate};
use crate::codec::{Code, CodeSet};
use crate::error::Result;
use crate::expr::{Bound, Scope, parse};
use crate::model::{CuboidId, Value};

const MOST_DESCRIBED: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// The dimensions that have codes left out, with the codes that remain.
    pub(super) sets: Vec<(usize, CodeSet)>,
    /// Conditions to evaluate on decoded values.
    pub(super) residuals: Vec<Bound>,
}

impl Filter {
    pub fn select(&mut self, reader: &Reader, dimension: usize, select: &Select<'_>) -> Result<()> {
        if !matches!(select, Select::All) {
            self.restrict(reader, dimension, select.codes(reader.dimension(dimension))?);
        }
        Ok(())
    }

    /// The cube's dimensions, as the columns of one table.
    pub fn scope(reader: &Reader) -> Result<Scope> {
        let fields = reader.schema().dimensions.iter().map(|d| Field::new(&d.name, d.kind.arrow(), true));
        Scope::new("dimension", [(&*reader.catalog().name, &Schema::new(Vec::from_iter(fields)))])
    }

    /// Adds a SQL condition on the cube's dimensions.
    pub fn sql(&mut self, reader: &Reader, condition: &str) -> Result<()> {
        let scope = Self::scope(reader)?;
        self.condition(reader, &scope, &scope.bind(parse::expression(condition)?)?.condition()?.expr)
    }

    /// Adds a condition that is bound in `Self::scope`.
    pub fn condition(&mut self, reader: &Reader, scope: &Scope, condition: &Expr) -> Result<()> {
        let mut rest = Vec::new();
        for part in split_conjunction(condition) {
            let analysis = predicate::analyse(reader, scope, part)?;
            analysis.sets.into_iter().for_each(|(dimension, codes)| self.restrict(reader, dimension, codes));
            rest.extend((!analysis.exact).then(|| part.clone()));
        }
        self.residuals.extend(conjunction(rest).map(|rest| scope.compile(rest)?.condition()).transpose()?);
        Ok(())
    }

    fn restrict(&mut self, reader: &Reader, dimension: usize, codes: CodeSet) {
        match self.sets.iter_mut().find(|(restricted, _)| *restricted == dimension) {
            Some((_, earlier)) => *earlier = earlier.intersection(&codes),
            None if codes == *reader.dimension(dimension).codes() => {}
            None => self.sets.push((dimension, codes)),
        }
    }

    /// The ranges of values that remain of a dimension, in words, unless all do.
    pub fn describe(&self, reader: &Reader, dimension: usize) -> Option<String> {
        let ranges = self.set(dimension)?.ranges();
        // A bound that lies between two texts' codes is no text.
        let value = |code: &Code| {
            let values = reader.dimension(dimension).decode(&Vec::from_iter(code.0.chunks(1)), 1);
            values
                .and_then(|values| Value::from_array(&values))
                .map_or_else(|_| "…".to_owned(), |values| values[0].to_string())
        };
        let range = |(low, high): &(Code, Code)| {
            if low == high { value(low) } else { format!("{} to {}", value(low), value(high)) }
        };
        let more = (ranges.len() > MOST_DESCRIBED).then(|| format!("{} more", ranges.len() - MOST_DESCRIBED));
        Some(format!(
            "[{}]",
            Vec::from_iter(ranges.iter().take(MOST_DESCRIBED).map(range).chain(more)).join(", ")
        ))
    }

    pub(super) fn set(&self, dimension: usize) -> Option<&CodeSet> {
        self.sets.iter().find(|(restricted, _)| *restricted == dimension).map(|(_, codes)| codes)
    }

    /// The dimensions that the residual conditions read.
    pub(super) fn residual_dimensions(&self) -> CuboidId {
        CuboidId::of(self.residuals.iter().flat_map(|residual| &residual.columns).map(|column| column.column))
    }

    pub(super) fn dimensions(&self) -> CuboidId {
        CuboidId::of(self.sets.iter().map(|&(dimension, _)| dimension)) | self.residual_dimensions()
    }
}
