//! Answers one query: from cubes where that is provable, and from the source files where it is not.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Distinct, Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;

use super::engine;
use super::fit::Fit;
use super::flatten::{Columns, Flat};
use super::planner::Planner;
use super::report::Rows;
use super::steps::{Steps, is_timeless};
use super::tables::Cube;
use crate::error::{Error, Result};
use crate::lookup::Filter;
use crate::source::Change;

pub struct Query<'a> {
    pub planner: Planner<'a>,
    pub cube_only: bool,
    pub memory_limit: usize,
}

/// A query that is one aggregate and simple steps, with all settled but its WHERE clause.
pub struct Shape {
    columns: Columns,
    tables: Vec<String>,
    fits: Vec<Fit>,
    steps: Steps,
}

impl Query<'_> {
    /// The rows, and the shape that can answer the query again under another condition.
    pub fn run(&self, plan: LogicalPlan) -> Result<(Rows, Option<Shape>)> {
        if let Some((steps, aggregate)) = Steps::of(&plan) {
            let (below, condition) = match &*aggregate.input {
                LogicalPlan::Filter(filter) => (&*filter.input, Some(&filter.predicate)),
                other => (other, None),
            };
            let mut flat = Flat::default();
            if let Ok(columns) = flat.add(below) {
                let fit = |cube: &Cube| Fit::new(&cube.model, &flat, &columns, aggregate).ok();
                let fits = self.planner.tables.cubes.iter().filter_map(fit).collect();
                let shape = Shape {
                    tables: flat.relations.iter().map(|relation| relation.table.clone()).collect(),
                    columns,
                    fits,
                    steps,
                };
                if let Some(rows) = self.run_shape(&shape, condition)? {
                    return Ok((rows, is_timeless(&plan).then_some(shape)));
                }
                // The joins may be in the WHERE clause.
                if let Some(rows) = self.aggregate(aggregate)? {
                    return Ok((self.rows(shape.steps.run(rows)?), None));
                }
            }
        }
        let plan = plan.transform_down_with_subqueries(|plan| {
            let rows = match &plan {
                LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate)?,
                LogicalPlan::Distinct(Distinct::All(input)) => {
                    let keys = input.schema().columns().into_iter().map(Expr::Column).collect();
                    self.aggregate(&Aggregate::try_new(input.clone(), keys, Vec::new())?)?
                }
                _ => None,
            };
            Ok(match rows {
                Some(rows) => {
                    Transformed::new(engine::ready(rows, plan.schema())?, true, TreeNodeRecursion::Jump)
                }
                None => Transformed::no(plan),
            })
        })?;
        self.account_for_tables(&plan.data)?;
        Ok((engine::run(&plan.data, self.memory_limit, self.planner.ledger.clone())?, None))
    }

    /// `None` if no cube can answer the shape under this condition.
    pub fn run_again(&self, shape: &Shape, condition: Option<ast::Expr>) -> Result<Option<Rows>> {
        // The whole query is bound again to say what is wrong with a condition.
        let Ok(condition) =
            condition.map(|sql| self.planner.condition(sql, &shape.columns.schema)).transpose()
        else {
            return Ok(None);
        };
        self.run_shape(shape, condition.as_ref())
    }

    fn run_shape(&self, shape: &Shape, condition: Option<&Expr>) -> Result<Option<Rows>> {
        let Ok(conditions) = condition.map_or(Ok(Vec::new()), |condition| shape.columns.conjuncts(condition))
        else {
            return Ok(None);
        };
        let usable = shape
            .fits
            .iter()
            .filter_map(|fit| Some((fit, self.filter(fit, &conditions, &shape.tables).ok()?)));
        self.cheapest(usable.collect())?.map(|rows| Ok(self.rows(shape.steps.run(rows)?))).transpose()
    }

    fn rows(&self, rows: RecordBatch) -> Rows {
        Rows {
            schema: rows.schema(),
            batches: Box::new(std::iter::once(Ok(rows))),
            ledger: self.planner.ledger.clone(),
        }
    }

    /// An aggregate's rows from the cheapest cube that has them. Notes why each other was passed over.
    fn aggregate(&self, aggregate: &Aggregate) -> Result<Option<RecordBatch>> {
        let (mut flat, mut usable) = (Flat::default(), Vec::new());
        let columns = flat.add(&aggregate.input);
        let tables: Vec<String> = flat.relations.iter().map(|relation| relation.table.clone()).collect();
        for cube in &self.planner.tables.cubes {
            let fit = columns
                .as_ref()
                .map_err(Error::invalid)
                .and_then(|columns| Fit::new(&cube.model, &flat, columns, aggregate));
            match fit.and_then(|fit| Ok((self.filter(&fit, &[], &tables)?, fit))) {
                Ok(found) => usable.push(found),
                Err(why) => {
                    let (passed_over, entry) = (
                        &mut self.planner.ledger.lock().report.passed_over,
                        (cube.model.definition.name.clone(), why.to_string()),
                    );
                    push_new(passed_over, entry);
                }
            }
        }
        self.cheapest(usable.iter().map(|(filter, fit)| (fit, filter.clone())).collect())
    }

    /// The cells to read, if the cube is as its files are and has the query's rows.
    fn filter(&self, fit: &Fit, conditions: &[Expr], tables: &[String]) -> Result<Filter> {
        let cube = self.planner.tables.cubes.iter().find(|cube| Arc::ptr_eq(&cube.model, fit.cube()));
        let cube = cube.ok_or_else(|| Error::invalid("it has been built again"))?;
        for own in cube.sources.iter().filter(|own| tables.contains(&own.name)) {
            let named = self.planner.tables.source(&own.name);
            if named.is_some_and(|named| {
                !Arc::ptr_eq(named, own) && !own.agrees_with(named, self.planner.as_built)
            }) {
                return Err(Error::invalid(format!(
                    "it reads `{}` otherwise than a newer cube does",
                    own.name
                )));
            }
        }
        self.check_fresh(cube)?;
        fit.filter(conditions)
    }

    fn check_fresh(&self, cube: &Cube) -> Result<()> {
        if self.planner.as_built {
            return Ok(());
        }
        let changes: Vec<&Change> =
            cube.sources.iter().map(|source| source.change()).collect::<Result<_>>()?;
        if changes.iter().all(|change| matches!(change, Change::Missing(_) | Change::Unknowable)) {
            let (notices, name) =
                (&mut self.planner.ledger.lock().report.notices, &cube.model.definition.name);
            let notice = format!("the source files of cube {name} cannot be found, so it answers as built");
            push_new(notices, notice);
            return Ok(());
        }
        match changes.into_iter().find_map(|change| {
            if let Change::Differs(why) | Change::Missing(why) = change { Some(why) } else { None }
        }) {
            Some(why) => {
                Err(Error::data(format!("{why} since it was built; build it again, or ask for --as-built")))
            }
            None => Ok(()),
        }
    }

    fn cheapest(&self, mut usable: Vec<(&Fit, Filter)>) -> Result<Option<RecordBatch>> {
        if usable.len() > 1 {
            usable
                .sort_by_cached_key(|(fit, filter)| fit.aggregation.cost(&fit.cube().reader, filter) as u64);
        }
        let run = |(fit, filter): &(&Fit, Filter)| {
            fit.aggregation.run(&fit.cube().reader, filter, &mut self.planner.ledger.lock())
        };
        usable.first().map(run).transpose()
    }

    /// Tells of the fact files that a plan still reads, or refuses it.
    fn account_for_tables(&self, plan: &LogicalPlan) -> Result<()> {
        let (tables, mut scanned) = (self.planner.tables, Vec::new());
        plan.apply_with_subqueries(|plan| {
            if let LogicalPlan::TableScan(scan) = plan {
                scanned.push(scan.table_name.to_string());
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        for table in scanned {
            let Some(source) = tables.source(&table) else {
                if let Some(Err(why)) = tables.cube(&table).map(|cube| self.check_fresh(cube)) {
                    return Err(Error::data(format!("cube {table} is out of date: {why}")));
                }
                continue;
            };
            let own: Vec<&Cube> =
                tables.cubes.iter().filter(|cube| cube.model.table(0) == source.name).collect();
            if own.is_empty()
                && tables
                    .cubes
                    .iter()
                    .any(|cube| cube.sources.iter().any(|lookup| lookup.name == source.name))
            {
                continue;
            }
            let report = &mut self.planner.ledger.lock().report;
            let reasons = report
                .passed_over
                .iter()
                .filter(|(cube, _)| own.iter().any(|own| own.model.definition.name == *cube));
            let reasons: Vec<String> = reasons.map(|(cube, why)| format!("cube {cube}: {why}")).collect();
            let why = match (own.is_empty(), reasons.is_empty()) {
                (true, _) => "it has no cube".to_owned(),
                (_, true) => "the query asks for its rows, not their aggregates".to_owned(),
                _ => reasons.join("; "),
            };
            if self.cube_only {
                return Err(Error::invalid(format!("the query needs the files of `{table}`: {why}")));
            }
            let notice = format!("reading the files of `{table}`: {why}");
            push_new(&mut report.notices, notice);
        }
        Ok(())
    }
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}
