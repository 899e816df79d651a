//! A source table, as DataFusion reads it.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result as Planned, Statistics};
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder, ParquetSource};
use datafusion::datasource::source::DataSourceExec;
use datafusion::execution::object_store::ObjectStoreUrl;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::object_store::path::Path as ObjectPath;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStreamBuilder;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};

use super::report::SharedLedger;
use crate::error::{Error, Result};
use crate::model::{batch, name};
use crate::source::{Batch, Reading, Source, Weight};

pub struct SourceProvider {
    pub source: Arc<Source>,
    pub schema: SchemaRef,
    pub ledger: SharedLedger,
}

impl fmt::Debug for SourceProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source.name)
    }
}

#[async_trait]
impl TableProvider for SourceProvider {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Planned<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Unsupported; filters.len()])
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Planned<Arc<dyn ExecutionPlan>> {
        let table = self.source.whole()?.clone();
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let mut columns = Vec::new();
        for field in projection.iter().map(|&column| self.schema.field(column)) {
            let same =
                |own: &FieldRef| name::same(own.name(), field.name()) && own.data_type() == field.data_type();
            let changed = || {
                Error::data(format!(
                    "column `{}` of `{}` has changed since the build; build again",
                    field.name(),
                    self.source.name
                ))
            };
            let column = table.schema().fields().iter().position(same).ok_or_else(changed)?;
            if let Some(doubt) = table.doubt(column).filter(|doubt| doubt.weight == Weight::Fatal) {
                return Err(Error::data(&doubt.message).into());
            }
            columns.push(column);
        }
        // DataFusion's own reader also prunes row groups, where the files need nothing of ours.
        if let Some(files) = table.plain_parquet(&self.schema).filter(|files| !files.is_empty()) {
            let file = |(path, bytes): (&std::path::Path, u64)| -> Planned<_> {
                let mut file = PartitionedFile::new("", bytes);
                file.object_meta.location = ObjectPath::from_filesystem_path(path)?;
                Ok(file)
            };
            let statistics = Statistics {
                num_rows: Precision::Inexact(table.rows as usize),
                ..Statistics::new_unknown(&self.schema)
            };
            let config = FileScanConfigBuilder::new(
                ObjectStoreUrl::local_filesystem(),
                Arc::new(ParquetSource::new(self.schema.clone())),
            )
            .with_file_group(FileGroup::new(files.into_iter().map(file).collect::<Planned<_>>()?))
            .with_statistics(statistics)
            .with_projection_indices(Some(projection))?
            .with_limit(limit);
            return Ok(DataSourceExec::from_data_source(config.build()));
        }
        self.ledger.lock().report.source_bytes_read += table.bytes();
        let schema = Arc::new(self.schema.project(&projection)?);
        produced(schema.clone(), move |send| {
            let each = |(): &mut (), rows: &Batch<'_>| {
                send(batch(
                    &schema,
                    columns.iter().map(|&column| rows.column(column).clone()).collect(),
                    rows.rows,
                )?)
            };
            // A consumer that is slow must not hold up the threads that other reads share.
            let threads = rayon::ThreadPoolBuilder::new().build().map_err(Error::data)?;
            threads.install(|| table.read(Reading { columns: &columns, filter: None }, || (), each))?;
            table.check_unchanged()
        })
    }
}

type Emit<'a> = &'a (dyn Fn(RecordBatch) -> Result<()> + Sync);

/// A plan whose batches come from a blocking function, no faster than they are taken.
pub fn produced(
    schema: SchemaRef,
    produce: impl Fn(Emit<'_>) -> Result<()> + Send + Sync + 'static,
) -> Planned<Arc<dyn ExecutionPlan>> {
    let producer = Arc::new(Producer { schema: schema.clone(), produce: Arc::new(produce) });
    Ok(Arc::new(StreamingTableExec::try_new(schema, vec![producer], None, [], false, None)?))
}

type Produce = dyn Fn(Emit<'_>) -> Result<()> + Send + Sync;

struct Producer {
    schema: SchemaRef,
    produce: Arc<Produce>,
}

impl fmt::Debug for Producer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.fmt(f)
    }
}

impl PartitionStream for Producer {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStreamBuilder::new(self.schema.clone(), 4);
        let (sender, produce) = (stream.tx(), self.produce.clone());
        stream.spawn_blocking(move || {
            Ok(produce(&|rows| {
                sender.blocking_send(Ok(rows)).map_err(|_| Error::data("the rows are no longer wanted"))
            })?)
        });
        stream.build()
    }
}
