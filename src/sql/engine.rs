//! Runs a plan in DataFusion, behind a blocking iterator.

use std::sync::{Arc, OnceLock};

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use super::current::Settings;
use super::report::{Rows, SharedLedger};
use super::standard::optimiser;
use super::steps::loose_schema;
use crate::error::{Error, Result};
use crate::expr::FUNCTIONS;
use crate::lookup::loaded;
use crate::model::batch;

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

pub fn run(plan: &LogicalPlan, settings: Settings, ledger: SharedLedger) -> Result<Rows> {
    let runtime =
        loaded(&RUNTIME, || Ok(Builder::new_multi_thread().thread_stack_size(16 << 20).build()?))?;
    let (pool, stop) = (FairSpillPool::new(settings.memory_limit), ledger.lock().allowance.stop.clone());
    let environment = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(pool)).build_arc()?;
    let config =
        SessionConfig::from((*FUNCTIONS.options).clone()).with_create_default_catalog_and_schema(false);
    let mut state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(environment)
        .with_optimizer_rules(optimiser::rules())
        .with_physical_optimizer_rules(optimiser::physical_rules())
        .with_aggregate_functions(datafusion::functions_aggregate::all_default_aggregate_functions())
        .build();
    state.mark_start_execution();
    let (schema, plan, context) = (loose_schema(plan.schema()), plan.clone(), state.task_ctx());
    // The runtime's threads have the stack that a deep plan needs, and the caller may be in a runtime of its own.
    let physical = wait(runtime, &stop, async move { state.create_physical_plan(&plan).await })??;
    let physical = if settings.guarded { interruptible(physical)? } else { physical };
    let mut stream = Some({
        let _inside = runtime.enter();
        execute_stream(physical.clone(), context)?
    });
    let (counted, wanted) = (ledger.clone(), schema.clone());
    let mut next = move || -> Result<Option<RecordBatch>> {
        let Some(mut open) = stream.take() else { return Ok(None) };
        let (rows, open) = wait(runtime, &stop, async move { (open.next().await, open) })?;
        let Some(rows) = rows.transpose()? else {
            counted.lock().report.source_bytes_read += bytes_scanned(&*physical);
            return Ok(None);
        };
        stream = Some(open);
        let columns = rows
            .columns()
            .iter()
            .zip(wanted.fields())
            .map(|(column, field)| datafusion::arrow::compute::cast(column, field.data_type()));
        batch(&wanted, columns.collect::<Result<_, _>>()?, rows.num_rows()).map(Some)
    };
    Ok(Rows { schema, batches: Box::new(std::iter::from_fn(move || next().transpose())), ledger })
}

/// DataFusion can be stopped only where it reads, and a join may make any number of rows between two reads.
fn interruptible(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let yielding = plan.transform_up(|step| match step.children().len() {
        0 | 1 => Ok(Transformed::no(step)),
        _ => Ok(Transformed::yes(Arc::new(CooperativeExec::new(step)))),
    });
    Ok(yielding?.data)
}

fn wait<T: Send + 'static>(
    runtime: &Runtime,
    stop: &CancellationToken,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let done = futures::executor::block_on(runtime.spawn(stop.clone().run_until_cancelled_owned(work)));
    done.map_err(std::io::Error::from)?.ok_or_else(Error::cancelled)
}

fn bytes_scanned(plan: &dyn ExecutionPlan) -> u64 {
    let own = plan
        .metrics()
        .and_then(|metrics| metrics.sum_by_name("bytes_scanned"))
        .map_or(0, |bytes| bytes.as_usize() as u64);
    own + plan.children().iter().map(|child| bytes_scanned(&***child)).sum::<u64>()
}

/// A plan that gives these rows under another plan's column names.
pub fn ready(rows: RecordBatch, schema: &DFSchemaRef) -> Result<LogicalPlan> {
    let names = (0..rows.num_columns()).map(|at| format!("c{at}"));
    let rows = RecordBatch::try_from_iter_with_nullable(
        names.clone().zip(rows.columns()).map(|(name, column)| (name, column.clone(), true)),
    )?;
    let table = provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]])?));
    let scan = LogicalPlanBuilder::scan("cuboid", table, None)?.build()?;
    let named = names.zip(schema.iter()).map(|(own, (table, field))| {
        Expr::Column(Column::new(Some("cuboid"), own)).alias_qualified(table.cloned(), field.name())
    });
    Ok(LogicalPlan::Projection(Projection::try_new(named.collect(), Arc::new(scan))?))
}
