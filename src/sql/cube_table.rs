//! A cube as the table that Hive's WITH CUBE would have written.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, new_null_array};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::Result as Planned;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;

use super::provider::produced;
use super::report::SharedLedger;
use super::syntax::GROUPING_ID;
use crate::error::Result;
use crate::expr::{Scope, constant};
use crate::lookup::{Filter, Reader, Request};
use crate::model::{CuboidId, Value, batch, name};

/// Its columns are the measures, the dimensions and `grouping__id`.
#[derive(Clone)]
pub struct CubeTable {
    reader: Arc<Reader>,
    /// The dimensions, in the order of their columns.
    declared: Vec<usize>,
    schema: SchemaRef,
    ledger: SharedLedger,
}

impl fmt::Debug for CubeTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reader.catalog().name)
    }
}

impl CubeTable {
    pub fn new(reader: Arc<Reader>, ledger: SharedLedger) -> Self {
        Self { declared: reader.schema().declared(), schema: Self::columns(&reader), reader, ledger }
    }

    pub fn columns(reader: &Reader) -> SchemaRef {
        let (stored, declared) = (reader.schema(), reader.schema().declared());
        let measures = stored.measures.iter().map(|measure| (measure.name.as_str(), measure.result.arrow()));
        let dimensions = declared
            .iter()
            .map(|&at| &stored.dimensions[at])
            .map(|dimension| (dimension.name.as_str(), dimension.kind.arrow()));
        let columns = measures.chain(dimensions).chain([(GROUPING_ID, DataType::Int64)]);
        Arc::new(Schema::new(Vec::from_iter(
            columns.map(|(column, kind)| Field::new(name::fold(column), kind, true)),
        )))
    }

    /// The stored cuboids, and any others named by id, that the conditions on the id allow.
    fn cuboids(&self, filters: &[Expr]) -> Result<Vec<CuboidId>> {
        let stored = &self.reader.schema().cuboids;
        let on_id: Vec<_> = filters
            .iter()
            .filter(|filter| {
                filter.any_column_refs() && filter.column_refs().iter().all(|c| c.name == GROUPING_ID)
            })
            .collect();
        let mut ids: Vec<i64> = stored.iter().map(|cuboid| cuboid.id.0 as i64).collect();
        let base = ids[ids.len() - 1];
        for filter in filters {
            filter.apply(|part| {
                let is_id =
                    |operand: &Expr| operand.column_refs().iter().any(|column| column.name == GROUPING_ID);
                let named = match part {
                    Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) if is_id(left) => {
                        std::slice::from_ref(&**right)
                    }
                    Expr::InList(list) if !list.negated && is_id(&list.expr) => &list.list,
                    _ => &[],
                };
                let whole = |value: Value<'_>| {
                    value.to_string().parse::<i64>().ok().filter(|id| (0..=base).contains(id))
                };
                ids.extend(named.iter().filter_map(constant).filter_map(whole));
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        ids.sort_unstable();
        ids.dedup();
        let scope = Scope::new("column", [("cube", &*self.schema)])?;
        for filter in on_id {
            let values: ArrayRef = Arc::new(Int64Array::from(ids.clone()));
            let met = scope
                .compile(requalified(filter, &scope)?)?
                .rows_where(true, ids.len(), |_| Ok(values.clone()))?;
            ids = met.set_indices().map(|at| ids[at]).collect();
        }
        Ok(ids.into_iter().map(|id| CuboidId(id as u64)).collect())
    }

    fn read(&self, id: CuboidId, projection: &[usize], filters: &[Expr]) -> Result<(Vec<ArrayRef>, usize)> {
        let (reader, stored) = (&*self.reader, self.reader.schema());
        let by = Vec::from_iter((0..stored.dimensions.len()).filter(|&at| id.covers(stored.holding([at]))));
        let (scope, mut filter) = (reader.scope()?, Filter::default());
        for condition in
            filters.iter().filter(|condition| condition.any_column_refs() && !condition.is_volatile())
        {
            if condition
                .column_refs()
                .iter()
                .all(|column| stored.dimension(&column.name).is_ok_and(|at| by.contains(&at)))
            {
                filter.condition(reader, requalified(condition, scope)?)?;
            }
        }
        let measures: Vec<_> =
            projection.iter().filter_map(|&column| stored.measures.get(column).cloned()).collect();
        // One cuboid is held at a time.
        self.ledger.lock().allowance.clone().take(reader, &by, measures.len(), &filter)?;
        let answer = reader.scan(Request { by: &by, measures: &measures }, &filter, None)?;
        self.ledger.lock().record(&self.reader, &filter, &answer);
        let rows = answer.cells.len;
        let column = |&column: &usize| match column.checked_sub(stored.measures.len()) {
            None => answer.measure(&stored.measures[column]),
            Some(dimension) if dimension == stored.dimensions.len() => {
                Ok(Arc::new(Int64Array::from_value(id.0 as i64, rows)) as ArrayRef)
            }
            Some(nth) if by.contains(&self.declared[nth]) => answer.values(self.declared[nth]),
            Some(_) => Ok(new_null_array(self.schema.field(column).data_type(), rows)),
        };
        Ok((projection.iter().map(column).collect::<Result<_>>()?, rows))
    }
}

fn requalified(expr: &Expr, scope: &Scope) -> Result<Expr> {
    let qualify = |part: Expr| match part {
        Expr::Column(column) => Ok(Transformed::yes(Expr::Column(column.with_relation(scope.qualifier(0))))),
        other => Ok(Transformed::no(other)),
    };
    Ok(expr.clone().transform_up(qualify).data()?)
}

#[async_trait]
impl TableProvider for CubeTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Planned<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (schema, cuboids) = (Arc::new(self.schema.project(&projection)?), self.cuboids(filters)?);
        let (table, filters) = (self.clone(), filters.to_vec());
        produced(schema.clone(), move |send| {
            cuboids.iter().try_for_each(|&id| {
                table
                    .read(id, &projection, &filters)
                    .and_then(|(columns, rows)| send(batch(&schema, columns, rows)?))
            })
        })
    }
}
