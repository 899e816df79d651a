//! Whether stored base cuboids can serve a definition, and how their cells become its cells.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;

use super::sources::was_in_memory;
use super::star::{FACT, Star};
use crate::cells::{Cells, Partial};
use crate::error::Result;
use crate::expr::operator_of;
use crate::lookup::Part;
use crate::measure::{Lane, State, StateKind};
use crate::model::{ColumnType, CuboidId, Datum, Definition, name};
use crate::store::{Catalog, Schema};

/// For each dimension and state, the stored one that it is, and what its datums are multiplied by.
pub struct Carry {
    pub dimensions: Vec<(usize, i128)>,
    /// A factor of zero stands for a state that has only ever had NULLs.
    pub states: Vec<(usize, i128)>,
}

impl Carry {
    pub fn unchanged(schema: &Schema) -> Self {
        let each = |count: usize| (0..count).map(|at| (at, 1)).collect();
        Self { dimensions: each(schema.stored().len()), states: each(schema.states.len()) }
    }

    /// Or why the cube must be built from its files.
    pub fn new(
        earlier: &Catalog,
        before: &Definition,
        now: &Definition,
        star: &Star,
    ) -> Result<Self, String> {
        if earlier.sources.iter().any(was_in_memory)
            || star.sources.iter().any(|source| source.is_in_memory())
        {
            return Err("a table is given in memory".into());
        }
        let joins = |own: &Definition| {
            Vec::from_iter(own.joins.iter().map(|join| (join.clone(), own.condition(join))))
        };
        if (&before.fact, joins(before), &before.filter) != (&now.fact, joins(now), &now.filter) {
            return Err("the fact table, the joins or the filter have changed".into());
        }
        check_columns(earlier, star)?;
        let (stored, mut dimensions) = (earlier.schema.stored(), Vec::new());
        for (dimension, _) in &star.dimensions {
            let at = stored.iter().position(|own| own.sql == dimension.sql);
            let at = at.ok_or_else(|| format!("the dimension `{}` is new", dimension.name))?;
            let unused = earlier.segments.iter().all(|segment| segment.dimensions[at].values == 0);
            let factor = stored[at].kind.widening(&dimension.kind).or(unused.then_some(1));
            dimensions.push((
                at,
                factor.ok_or_else(|| format!("`{}` is now a {}", dimension.name, dimension.kind))?,
            ));
        }
        if earlier.schema.segmenting.map(|by| (by.dimension, by.every, by.zone))
            != star.segmenting.map(|by| (dimensions[by.dimension].0, by.every, by.zone))
        {
            return Err("the segments' column, period or zone has changed".into());
        }
        let state = |(at, (state, _)): (usize, &(State, _))| {
            let mut stored = earlier.schema.states.iter().enumerate();
            stored.find_map(|(own, stored)| Some((own, state_factor(stored, state)?))).ok_or_else(|| {
                let user =
                    star.measures.iter().find(|measure| measure.state == at || measure.nulls == Some(at));
                format!(
                    "the measure `{}` is new or has another type",
                    user.map_or("", |measure| &measure.name)
                )
            })
        };
        Ok(Self { dimensions, states: star.states.iter().enumerate().map(state).collect::<Result<_, _>>()? })
    }

    /// Whether segments of one schema are, byte for byte, segments of the other.
    pub fn keeps_segments(&self, from: &Schema, to: &Schema) -> bool {
        let layout = |schema: &Schema| {
            let encodings = Vec::from_iter(schema.stored().iter().map(|dimension| dimension.encoding));
            let states = Vec::from_iter(schema.states.iter().map(|state| state.kind));
            (encodings, states, schema.shard_by, schema.shards, schema.cells_per_page, schema.compression)
        };
        let in_place = |(at, &(own, factor)): (usize, &(usize, i128))| own == at && factor <= 1;
        [&self.dimensions, &self.states].iter().all(|list| list.iter().enumerate().all(in_place))
            && layout(from) == layout(to)
            && from.cuboids == to.cuboids
    }

    /// A set of stored dimensions, as far as they remain.
    pub fn set(&self, stored: CuboidId) -> CuboidId {
        CuboidId::of((0..self.dimensions.len()).filter(|&at| stored.has(self.dimensions[at].0)))
    }

    /// Cells of a segment's base cuboid, as cells of `schema`.
    pub fn apply(&self, part: Part<'_>, cells: Cells, schema: &Schema) -> Result<Partial> {
        let columns = &part.schema().cuboids[part.schema().base()].columns;
        let Partial { dictionaries: stored, cells } = part.partial(columns, cells)?;
        let (mut dictionaries, mut keys, mut lanes) = (Vec::new(), Vec::new(), Vec::new());
        for &(dimension, factor) in &self.dimensions {
            let at = columns
                .iter()
                .position(|&own| own == dimension)
                .expect("the base cuboid has every dimension");
            let widened = || {
                stored[at]
                    .iter()
                    .filter_map(Datum::number)
                    .map(|number| Datum::Number(number.saturating_mul(factor)))
            };
            dictionaries.push(if factor == 1 { stored[at].clone() } else { Arc::new(widened().collect()) });
            keys.push(cells.keys[at].clone());
        }
        for (&(at, factor), state) in self.states.iter().zip(&schema.states) {
            let mut lane = if factor == 0 {
                Arc::new(Lane::empty(state.kind, cells.len))
            } else {
                cells.lanes[at].clone()
            };
            if factor > 1 {
                Arc::make_mut(&mut lane).widen(cells.len, factor)?;
            }
            lanes.push(lane);
        }
        Ok(Partial { dictionaries, cells: Cells { len: cells.len, keys, lanes } })
    }
}

fn state_factor(stored: &State, wanted: &State) -> Option<i128> {
    let sqls = |state: &'_ State| Vec::from_iter(state.arguments.iter().map(|(sql, _)| sql.clone()));
    let counts = |state: &State| matches!(state.kind, StateKind::Rows | StateKind::Nulls);
    let factors = stored.arguments.iter().zip(&wanted.arguments).map(|((_, from), (_, to))| match from {
        Some(from) => from.widening(to.as_ref()?),
        None => Some(1),
    });
    match wanted.kind {
        _ if sqls(stored) != sqls(wanted) => None,
        _ if !counts(stored) && !counts(wanted) && stored.arguments.last()?.1.is_none() => Some(0),
        kind if kind != stored.kind => None,
        StateKind::Rows
        | StateKind::Nulls
        | StateKind::FloatSum
        | StateKind::Moments
        | StateKind::Histogram => Some(1),
        StateKind::Sum | StateKind::Min | StateKind::Max => factors.product(),
        _ => factors.product::<Option<i128>>().filter(|&factor| factor == 1),
    }
}

/// Fails unless the old files' rows would give the same values under the fact table's types of today.
fn check_columns(earlier: &Catalog, star: &Star) -> Result<(), String> {
    let (built, table) = (&earlier.sources[FACT], &star.tables[FACT].1);
    for (bound, column) in
        star.aggregated().flat_map(|bound| bound.columns.iter().map(move |column| (bound, column)))
    {
        let field = match column.table {
            FACT => table.schema().field(column.column),
            _ => continue,
        };
        let then = built.columns.iter().find(|(own, _)| name::same(own, field.name()));
        let then = then.and_then(|(_, kind)| kind.parse().ok()).unwrap_or(DataType::Null);
        let widening = || ColumnType::of(&then).ok()?.widening(&ColumnType::of(field.data_type()).ok()?);
        let holds = then == *field.data_type()
            || then.is_null()
            || widening()
                .is_some_and(|factor| factor == 1 && !then.is_floating() || is_arithmetic(&bound.expr));
        if !holds || table.changes_mark(column.column, built) {
            return Err(format!(
                "the column `{}` is now read otherwise, as {}",
                field.name(),
                field.data_type()
            ));
        }
    }
    Ok(())
}

/// Whether its result depends on its numbers' values alone, and not on how many digits they show.
fn is_arithmetic(expr: &Expr) -> bool {
    let other = |part: &Expr| {
        Ok(match part {
            Expr::Cast(cast) => cast.field.data_type().is_string(),
            Expr::TryCast(_) => true,
            Expr::ScalarFunction(call) => operator_of(part).is_none() && call.name() != "nullif",
            _ => false,
        })
    };
    !expr.exists(other).unwrap_or(true)
}
