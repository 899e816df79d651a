//! Answers one query: from cubes where that is provable, and from the source files where it is not.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Aggregate, Distinct, Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast;

use super::current::{Cube, Need};
use super::fit::{Fit, Roles};
use super::flatten::{Columns, Flat};
use super::planner::Planner;
use super::report::Rows;
use super::steps::{Steps, is_timeless, loose_schema};
use super::{engine, miss};
use crate::error::{Error, ErrorKind, Result};
use crate::model::PART_MARK;

pub struct Query<'a> {
    pub planner: Planner<'a>,
    /// Whether to fail as `Busy`, rather than read files by a listing that no longer holds.
    pub relists: bool,
    /// Whether to give no rows, and say so in the ledger, rather than read a cube's fact files.
    pub defers: bool,
}

/// A query that is one aggregate and simple steps, with all settled but its WHERE clause.
pub struct Shape {
    pub columns: Columns,
    pub tables: Vec<String>,
    pub fits: Vec<Fit>,
    pub steps: Steps,
}

impl Query<'_> {
    /// The rows, and the shape that can answer the query again under another condition.
    pub fn run(&self, sql: Box<ast::Query>) -> Result<(Rows, Option<Shape>)> {
        let plan = self.planner.query(sql)?;
        if let Some((steps, aggregate)) = Steps::of(&plan) {
            let (below, condition) = match &*aggregate.input {
                LogicalPlan::Filter(filter) => (&*filter.input, Some(&filter.predicate)),
                other => (other, None),
            };
            let mut flat = Flat::default();
            if let Ok(columns) = flat.add(below) {
                let fit = |cube: &Arc<Cube>| Fit::new(&cube.model, &flat, &columns, aggregate).ok();
                let mut fits = Vec::from_iter(self.planner.tables.cubes.iter().filter_map(fit));
                if let Some(leading) = steps.leading() {
                    fits.iter_mut().for_each(|fit| fit.aggregation.keep_leading(leading));
                }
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
                if let Some(rows) = self.aggregate(aggregate, false)? {
                    return Ok((self.rows(shape.steps.run(rows)?), None));
                }
            }
        }
        // The fallback has no cube as a table.
        let mut names_cube = false;
        plan.apply_with_subqueries(|step| {
            names_cube |= matches!(step, LogicalPlan::TableScan(scan) if self.planner.tables.source(&scan.table_name.to_string()).is_none());
            Ok(TreeNodeRecursion::Continue)
        })?;
        let plan = plan.transform_down_with_subqueries(|plan| {
            let rows = match &plan {
                LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate, true)?,
                LogicalPlan::Distinct(Distinct::All(input)) => {
                    let keys = input.schema().columns().into_iter().map(Expr::Column).collect();
                    self.aggregate(&Aggregate::try_new(input.clone(), keys, Vec::new())?, true)?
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
        if self.planner.ledger.lock().deferred {
            if names_cube {
                return Err(Error::invalid(
                    "the query needs fact files and a cube's cells, and the fallback has no cubes",
                ));
            }
            return Ok((self.rows(RecordBatch::new_empty(loose_schema(plan.data.schema()))), None));
        }
        Ok((engine::run(&plan.data, self.planner.settings, self.planner.ledger.clone())?, None))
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
        let rows = self.cheapest(&shape.fits, &conditions, &shape.tables, |_, _| {})?;
        rows.map(|rows| Ok(self.rows(shape.steps.run(rows)?))).transpose()
    }

    fn rows(&self, rows: RecordBatch) -> Rows {
        Rows { ledger: self.planner.ledger.clone(), ..Rows::of(rows, std::iter::empty()) }
    }

    /// An aggregate's rows from the cheapest cube that has them. Notes why each other was passed over,
    /// and logs a miss if this is the `last_try`.
    fn aggregate(&self, aggregate: &Aggregate, last_try: bool) -> Result<Option<RecordBatch>> {
        let (mut flat, mut fits) = (Flat::default(), Vec::new());
        let columns = flat.add(&aggregate.input);
        if columns.is_err() && unites_aggregates(&aggregate.input) {
            return Ok(None);
        }
        let tables: Vec<String> = flat.relations.iter().map(|relation| relation.table.clone()).collect();
        let pass_over = |cube: &str, why: Error| self.planner.ledger.lock().pass_over(cube, &why);
        let mut unfit = Vec::new();
        for cube in &self.planner.tables.cubes {
            match columns
                .as_ref()
                .map_err(Error::clone)
                .and_then(|columns| Fit::new(&cube.model, &flat, columns, aggregate))
            {
                Ok(fit) => fits.push(fit),
                Err(why) => unfit.push((&cube.model.definition.name, why)),
            }
        }
        // The cubes of one definition's fact tables are not one another's rivals.
        let kin = |name: &str, fit: &Fit| {
            name.split(PART_MARK).next() == fit.cube().definition.name.split(PART_MARK).next()
        };
        unfit
            .into_iter()
            .filter(|(name, _)| !fits.iter().any(|fit| kin(name, fit)))
            .for_each(|(name, why)| pass_over(name, why));
        let rows = self.cheapest(&fits, &[], &tables, pass_over)?;
        if let (None, true, Ok(columns)) = (&rows, last_try, &columns) {
            self.planner
                .tables
                .cubes
                .iter()
                .for_each(|cube| miss::log(&cube.model, &flat, columns, aggregate));
        }
        Ok(rows)
    }

    /// The position of a fit's cube, if its tables are the query's.
    pub fn cube_of(&self, fit: &Fit, tables: &[String]) -> Result<usize> {
        let at = self.planner.tables.cubes.iter().position(|cube| Arc::ptr_eq(&cube.model, fit.cube()));
        let at = at.ok_or_else(|| Error::invalid("it has been built again"))?;
        for own in self.planner.tables.cubes[at].sources.iter().filter(|own| tables.contains(&own.name)) {
            let named = self.planner.tables.source(&own.name);
            if named.is_some_and(|named| {
                !Arc::ptr_eq(named, own) && !own.agrees_with(named, self.planner.settings.as_built)
            }) {
                return Err(Error::invalid(format!(
                    "it reads `{}` otherwise than a newer cube does",
                    own.name
                )));
            }
        }
        Ok(at)
    }

    /// A cube that is out of date is brought up to its files only if no other answers.
    fn cheapest(
        &self,
        fits: &[Fit],
        more: &[Expr],
        tables: &[String],
        pass_over: impl Fn(&str, Error),
    ) -> Result<Option<RecordBatch>> {
        let Planner { settings, ledger, .. } = self.planner;
        let (mut candidates, mut usable) = (Vec::new(), Vec::new());
        for fit in fits {
            let candidate = self.cube_of(fit, tables).and_then(|at| {
                let (cube, conditions) = (&self.planner.tables.cubes[at], fit.conditions(more)?);
                if !settings.as_built {
                    self.planner.tables.check_complete(at, &conditions)?;
                }
                Ok((cube.staleness(Need::Rows(&conditions), settings)?.is_some(), fit, cube, conditions))
            });
            candidates.extend(candidate.map_err(|why| pass_over(&fit.cube().definition.name, why)));
        }
        candidates.sort_by_key(|&(stale, ..)| stale);
        for (stale, fit, cube, conditions) in candidates {
            if stale && !usable.is_empty() {
                break;
            }
            let reader = cube.reader(Need::Rows(&conditions), settings, ledger);
            match reader.and_then(|reader| Ok((fit, fit.filter(&reader, conditions)?, reader))) {
                Err(damage) if damage.kind() == ErrorKind::Damaged => return Err(damage),
                Err(why) => pass_over(&fit.cube().definition.name, why),
                Ok(found) => usable.push(found),
            }
        }
        let mut uneven = fits.iter().filter(|_| usable.is_empty());
        if let Some(rows) = uneven.find_map(|fit| self.with_edges(fit, more, tables).transpose()) {
            return rows.map(Some);
        }
        if usable.len() > 1 {
            usable.sort_by_cached_key(|(fit, filter, reader)| fit.aggregation.cost(reader, filter) as u64);
        }
        usable
            .first()
            .map(|(fit, filter, reader)| fit.aggregation.run(reader, filter, &mut ledger.lock()))
            .transpose()
    }

    /// Tells of the fact files that a plan still reads, or refuses it.
    fn account_for_tables(&self, plan: &LogicalPlan) -> Result<()> {
        let mut stars = Vec::new();
        plan.apply_with_subqueries(|plan| {
            let mut flat = Flat::default();
            Ok(flat.add(plan).map_or(TreeNodeRecursion::Continue, |_| {
                stars.push(flat);
                TreeNodeRecursion::Jump
            }))
        })?;
        stars.iter().try_for_each(|flat| {
            (0..flat.relations.len()).try_for_each(|relation| self.account_for(flat, relation))
        })
    }

    fn account_for(&self, flat: &Flat, relation: usize) -> Result<()> {
        let (tables, table) = (self.planner.tables, &flat.relations[relation].table);
        let Some(source) = tables.source(table) else { return Ok(()) };
        if self.relists && !source.is_current() {
            return Err(Error::new(ErrorKind::Busy, format!("the files of `{table}` have changed")));
        }
        let own = Vec::from_iter(tables.cubes.iter().filter(|cube| cube.model.table(0) == source.name));
        if own.is_empty()
            && tables.cubes.iter().flat_map(|cube| &cube.sources).any(|lookup| lookup.name == source.name)
        {
            return Ok(());
        }
        let mut ledger = self.planner.ledger.lock();
        let of = |own: &&Arc<Cube>| {
            let name = own.model.definition.name.clone();
            ledger.report.passed_over.iter().filter(move |(cube, _)| *cube == name)
        };
        let reasons =
            Vec::from_iter(own.iter().flat_map(of).map(|(cube, why)| format!("cube {cube}: {why}")));
        let why = match (own.is_empty(), reasons.is_empty()) {
            (true, _) => "it has no cube".to_owned(),
            (_, true) => "the query asks for its rows, not their aggregates".to_owned(),
            _ => reasons.join("; "),
        };
        for cube in own.iter().filter(|cube| cube.sources[0].table.expires) {
            let (mut roles, bound) = (
                Roles { cube: cube.model.clone(), tables: vec![None; flat.relations.len()] },
                cube.model.bound()?,
            );
            roles.tables[relation] = flat.relations[relation].left_on.is_none().then_some(0);
            let conditions = flat
                .conditions
                .iter()
                .filter_map(|condition| bound.over_dimensions(roles.translate(condition.clone()).ok()?).ok());
            if let Some(names) = cube.files_within(
                &Vec::from_iter(conditions),
                &cube.model,
                cube.sources[0].expired()?.collect(),
            ) {
                return Err(Error::data(format!(
                    "the query needs rows of the expired {names}, which exist only in aggregated form: {why}"
                )));
            }
        }
        if self.defers && !own.is_empty() {
            ledger.deferred = true;
            ledger.notice(format!("sending the query to the fallback: {why}"));
            return Ok(());
        }
        if self.planner.settings.cube_only {
            return Err(Error::invalid(format!("the query needs the files of `{table}`: {why}")));
        }
        ledger.notice(format!("reading the files of `{table}`: {why}"));
        Ok(())
    }
}

/// Whether these rows are those of several aggregates, which are matched and explained each alone.
fn unites_aggregates(plan: &LogicalPlan) -> bool {
    let aggregates = |part: &LogicalPlan| part.exists(|step| Ok(matches!(step, LogicalPlan::Aggregate(_))));
    match plan {
        LogicalPlan::Union(all) => all.inputs.iter().all(|part| aggregates(part).unwrap_or(false)),
        other => matches!(other.inputs()[..], [only] if unites_aggregates(only)),
    }
}
