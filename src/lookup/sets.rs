//! Which of one segment's cells a read takes: a set of codes per dimension, and the conditions that
//! are no such set.

use datafusion::logical_expr::Expr;

use super::{Part, Select, predicate};
use crate::codec::CodeSet;
use crate::error::Result;
use crate::expr::Bound;

#[derive(Clone, Debug, Default)]
pub struct Sets {
    /// The dimensions that have codes left out, with the codes that remain.
    pub(super) sets: Vec<(usize, CodeSet)>,
    /// Conditions to evaluate on decoded values.
    pub(super) residuals: Vec<Bound>,
}

impl Sets {
    pub(super) fn select(&mut self, part: Part<'_>, dimension: usize, select: &Select<'_>) -> Result<()> {
        if matches!(select, Select::All) || self.is_empty() {
            return Ok(());
        }
        self.restrict(part, dimension, select.codes(part.dimension(dimension)?)?)
    }

    /// Adds a condition that is bound in the reader's scope.
    pub(super) fn condition(&mut self, part: Part<'_>, condition: &Expr) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let scope = part.reader.scope()?;
        let analysis = predicate::analyse(part, scope, condition)?;
        analysis.sets.into_iter().try_for_each(|(dimension, codes)| self.restrict(part, dimension, codes))?;
        if !analysis.exact {
            self.residuals.push(scope.compile(condition.clone())?.condition()?);
        }
        Ok(())
    }

    pub(super) fn restrict(&mut self, part: Part<'_>, dimension: usize, codes: CodeSet) -> Result<()> {
        if let Some(derived) = dimension.checked_sub(part.schema().stored().len()) {
            for (nth, &host) in part.schema().dimensions[dimension].hosts.iter().enumerate() {
                let hosting = part.reader.derived()?.hosting(derived, &codes, nth, part.stored(host))?;
                hosting.into_iter().try_for_each(|codes| self.restrict(part, host, codes))?;
            }
        }
        match self.sets.iter_mut().find(|(restricted, _)| *restricted == dimension) {
            Some((_, earlier)) => *earlier = earlier.intersection(&codes),
            None if codes == *part.dimension(dimension)?.codes() => {}
            None => self.sets.push((dimension, codes)),
        }
        Ok(())
    }

    /// Whether it is plain that no cell is taken.
    pub(super) fn is_empty(&self) -> bool {
        self.sets.iter().any(|(_, codes)| codes.is_empty())
    }

    pub(super) fn set(&self, dimension: usize) -> Option<&CodeSet> {
        self.sets.iter().find(|(restricted, _)| *restricted == dimension).map(|(_, codes)| codes)
    }

    /// The dimensions that the residual conditions read.
    pub(super) fn residual_dimensions(&self) -> impl Iterator<Item = usize> {
        self.residuals.iter().flat_map(|residual| &residual.columns).map(|column| column.column)
    }

    pub(super) fn dimensions(&self) -> impl Iterator<Item = usize> {
        self.sets.iter().map(|&(dimension, _)| dimension).chain(self.residual_dimensions())
    }
}
