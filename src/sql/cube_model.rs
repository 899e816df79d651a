//! A built cube's definition, bound as queries are, so that their expressions can be compared.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Cast, Expr, cast};

use super::grains::Timed;
use crate::error::{Error, Result};
use crate::expr::{Scope, parse, readable};
use crate::lookup::{Reader, loaded};
use crate::measure::StateKind;
use crate::model::{ColumnType, Definition, name};
use crate::source::built_schema;

pub struct CubeModel {
    pub reader: Arc<Reader>,
    pub definition: Definition,
    bound: OnceLock<BoundCube>,
}

pub struct BoundCube {
    /// The fact table and then each join's.
    pub tables: Scope,
    /// The dimensions, as the columns of one table.
    pub dimensions: Scope,
    /// Each join's equalities.
    pub joins: Vec<Vec<Expr>>,
    pub filter: Vec<Expr>,
    pub times: Vec<Timed>,
    /// Each dimension's expression, and the same value in terms of `dimensions`.
    stand_ins: Vec<(Expr, Expr)>,
    /// Each state's kind and arguments.
    states: Vec<(StateKind, Vec<Expr>)>,
}

impl CubeModel {
    pub fn new(reader: Arc<Reader>) -> Result<Self> {
        Ok(Self {
            definition: Definition::parse(&reader.catalog().definition)?,
            reader,
            bound: OnceLock::new(),
        })
    }

    /// The name of the table at this position of the star.
    pub fn table(&self, at: usize) -> String {
        name::fold(at.checked_sub(1).map_or(&self.definition.fact, |join| &self.definition.joins[join].table))
    }

    pub fn bound(&self) -> Result<&BoundCube> {
        loaded(&self.bound, || self.bind())
    }

    /// The first so many tables of the star, as they were built.
    pub fn scope_of(&self, count: usize) -> Result<Scope> {
        let built = |at: usize| {
            self.reader.catalog().sources.iter().find(|built| name::same(&built.table, &self.table(at)))
        };
        let schemas: Vec<_> = (0..count).filter_map(built).map(built_schema).collect::<Result<_>>()?;
        Scope::new("column", self.definition.roles().into_iter().zip(schemas.iter().map(|schema| &**schema)))
    }

    fn bind(&self) -> Result<BoundCube> {
        let (definition, catalog) = (&self.definition, self.reader.catalog());
        let conjuncts =
            |scope: &Scope, sql: &str| Ok(split_conjunction_owned(scope.bind(parse::expression(sql)?)?.expr));
        let joins = (2..)
            .zip(&definition.joins)
            .map(|(count, join)| conjuncts(&self.scope_of(count)?, &definition.condition(join)))
            .collect::<Result<_>>()?;

        let (tables, dimensions) = (self.scope_of(definition.joins.len() + 1)?, self.reader.scope()?.clone());
        let (mut stand_ins, mut times) = (Vec::new(), Vec::new());
        for (at, stored) in catalog.schema.dimensions.iter().enumerate() {
            let (bound, column) = (
                tables.bind(parse::dimension(&definition.dimensions[stored.declared], stored.grain)?)?,
                dimensions.column(at),
            );
            if let Some((_, zone)) = stored
                .grain
                .filter(|_| catalog.schema.ladder(at).next().is_some_and(|(finest, _)| finest == at))
            {
                let sql = |grain| parse::dimension(&definition.dimensions[stored.declared], grain);
                let rung = |(own, grain)| Ok((grain, own, tables.bind(sql(Some((grain, zone)))?)?.expr));
                times.push(Timed {
                    raw: tables.bind(sql(None)?)?.expr,
                    sql: definition.dimensions[stored.declared]
                        .expr
                        .as_ref()
                        .map_or(sql(None)?.to_string(), |own| format!("({own}\n)")),
                    kind: stored.kind.clone(),
                    zone: zone.of(&stored.kind),
                    rungs: catalog.schema.ladder(at).map(rung).collect::<Result<_>>()?,
                });
            }
            let same_type = bound.data_type == stored.kind.arrow();
            if !bound.columns.is_empty() && !bound.data_type.is_null() {
                stand_ins.push((bound.expr, if same_type { column } else { cast(column, bound.data_type) }));
            }
        }
        let mut states = Vec::new();
        for state in &catalog.schema.states {
            let bind = |(sql, _): &(String, _)| {
                Ok(without_casts(&tables.bind(parse::expression(sql)?)?.expr, &tables).clone())
            };
            states.push((state.kind, state.arguments.iter().map(bind).collect::<Result<_>>()?));
        }
        let filter = definition.filter.as_ref().map_or(Ok(Vec::new()), |sql| conjuncts(&tables, sql))?;
        Ok(BoundCube { tables, dimensions, joins, filter, times, stand_ins, states })
    }
}

impl BoundCube {
    /// An expression over the star's tables as one over the dimensions, or why there is none.
    pub fn over_dimensions(&self, expr: Expr) -> Result<Expr> {
        if expr.is_volatile() {
            return Err(Error::invalid(format!("`{expr}` differs from row to row")));
        }
        let at_grains = |part: Expr| {
            let is_stored = self.stand_ins.iter().any(|(own, _)| *own == part);
            Ok(match self.times.iter().find_map(|timed| timed.rewrite(&part, &self.tables)) {
                Some(rewritten) if !is_stored => Transformed::new(rewritten, true, TreeNodeRecursion::Jump),
                _ => Transformed::new(
                    part,
                    false,
                    if is_stored { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue },
                ),
            })
        };
        let expr = if self.times.is_empty() { expr } else { expr.transform_down(at_grains)?.data };
        let rewritten =
            expr.transform_down(|part| match (self.stand_ins.iter().find(|(own, _)| *own == part), &part) {
                (Some((_, stand_in)), _) => {
                    Ok(Transformed::new(stand_in.clone(), true, TreeNodeRecursion::Jump))
                }
                _ if self.times.iter().any(|timed| timed.raw == part) => {
                    Err(Error::invalid(format!("it needs `{}` finer than its grains", readable(&part)))
                        .into())
                }
                (None, Expr::Column(column)) => {
                    Err(Error::invalid(format!("it needs `{}` among its dimensions", column.name)).into())
                }
                _ => Ok(Transformed::no(part)),
            });
        Ok(rewritten?.data)
    }

    /// The position and the kind of each state of these arguments.
    pub fn states(&self, arguments: &[Expr]) -> impl Iterator<Item = (usize, StateKind)> {
        let arguments = arguments.iter().map(|argument| without_casts(argument, &self.tables));
        let own = self.states.iter().enumerate().filter(move |(_, (_, of))| of.iter().eq(arguments.clone()));
        own.map(|(at, &(kind, _))| (at, kind))
    }
}

/// An expression without the casts round it that leave its datums as they are.
pub fn without_casts<'a>(expr: &'a Expr, scope: &Scope) -> &'a Expr {
    let Expr::Cast(Cast { expr: inner, field }) = expr else { return expr };
    let Ok(from) = scope.type_of(inner) else { return expr };
    let scale = |kind: &DataType| ColumnType::of(kind).ok()?.exact_scale();
    let digits = |kind: &DataType| match *kind {
        DataType::Decimal128(precision, _) => precision,
        _ => kind.primitive_width().map_or(0, |bytes| (bytes * 5).div_ceil(2) as u8 - u8::from(bytes == 8)),
    };
    let to = field.data_type();
    let wider = scale(&from).is_some()
        && scale(&from) == scale(to)
        && digits(&from) <= digits(to)
        && !to.is_unsigned_integer();
    if wider || from.is_string() && to.is_string() { without_casts(inner, scope) } else { expr }
}
