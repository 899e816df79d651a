//! Binds a query to a store's tables with DataFusion's planner.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result as Planned, TableReference};
use datafusion::config::ConfigOptions;
use datafusion::datasource::{TableProvider, provider_as_source};
use datafusion::execution::SessionStateDefaults;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, LogicalPlan, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast;

use super::cube_table::CubeTable;
use super::current::{Need, Settings};
use super::provider::SourceProvider;
use super::report::SharedLedger;
use super::sketches;
use super::standard::{self, Mentions};
use super::tables::Tables;
use crate::error::{Error, Place, Result};
use crate::expr::{FUNCTIONS, time};
use crate::model::Zone;

static AGGREGATES: LazyLock<Vec<Arc<AggregateUDF>>> = LazyLock::new(|| {
    sketches::functions().chain(SessionStateDefaults::default_aggregate_functions()).collect()
});

pub fn is_aggregate(name: &str) -> bool {
    name == "variance"
        || AGGREGATES
            .iter()
            .any(|known| known.name() == name || known.aliases().iter().any(|alias| alias == name))
}

static WINDOWS: LazyLock<Vec<Arc<WindowUDF>>> = LazyLock::new(SessionStateDefaults::default_window_functions);

pub struct Planner<'a> {
    pub tables: &'a Tables,
    pub functions: &'a HashMap<String, Arc<ScalarUDF>>,
    pub settings: Settings,
    pub ledger: &'a SharedLedger,
}

impl Planner<'_> {
    /// The query's plan as DataFusion binds it, which it can with its parameters still open.
    pub fn unsettled(&self, query: Box<ast::Query>) -> Result<LogicalPlan> {
        Ok(SqlToRel::new(self).sql_statement_to_plan(ast::Statement::Query(query))?)
    }

    /// The query's plan, with its types settled and nothing optimised.
    pub fn query(&self, mut query: Box<ast::Query>) -> Result<LogicalPlan> {
        let mentions = Mentions::of(&mut query);
        let mended = standard::mended(self.unsettled(query)?, &mentions)?.data;
        Ok(TypeCoercion::new().analyze(mended, self.options())?)
    }

    pub fn condition(&self, sql: ast::Expr, schema: &DFSchema) -> Result<Expr> {
        Ok(SqlToRel::new(self).sql_to_expr(sql, schema, &mut PlannerContext::new())?)
    }
}

impl ContextProvider for Planner<'_> {
    fn get_table_source(&self, name: TableReference) -> Planned<Arc<dyn TableSource>> {
        let (name, ledger) = (name.to_string(), self.ledger.clone());
        let provider: Arc<dyn TableProvider> = match (self.tables.source(&name), self.tables.cube(&name)) {
            (Some(source), _) => Arc::new(SourceProvider {
                schema: source.columns(self.settings.as_built)?,
                source: source.clone(),
                ledger,
            }),
            (None, Some(cube)) => {
                let reader = cube.reader(Need::Cells, self.settings, &ledger);
                Arc::new(CubeTable::new(reader.within(|| format!("cube {name} is out of date"))?, ledger))
            }
            (None, None) => return Err(self.tables.unknown(&name).into()),
        };
        Ok(provider_as_source(provider))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        FUNCTIONS.get_expr_planners()
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        FUNCTIONS.get_type_planner()
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let copies = || {
            let sources = self.tables.sources.clone();
            Some(Arc::new(move |table: &str, times: Option<(&ArrayRef, Zone)>, rows: usize| {
                let source = sources.iter().find(|source| source.name == table);
                let column = source.and_then(|source| Some((source, source.table.snapshot.as_ref()?)));
                let (source, column) = column
                    .ok_or_else(|| Error::invalid(format!("`{table}` is no table with a `snapshot`")))?;
                source.copies(column)?.seen(times, rows)
            }) as time::Copies)
        };
        self.functions
            .get(name)
            .cloned()
            .or_else(|| time::function(name, copies))
            .or_else(|| FUNCTIONS.get_function_meta(name))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        AGGREGATES
            .iter()
            .find(|known| known.name() == name || known.aliases().iter().any(|alias| alias == name))
            .cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        WINDOWS.iter().find(|known| known.name() == name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        &FUNCTIONS.options
    }

    fn udf_names(&self) -> Vec<String> {
        FUNCTIONS.udf_names().into_iter().chain(self.functions.keys().cloned()).collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        AGGREGATES.iter().map(|known| known.name().to_owned()).collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        WINDOWS.iter().map(|known| known.name().to_owned()).collect()
    }
}
