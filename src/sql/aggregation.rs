//! An aggregate's keys and functions, computed from cuboids: one read for each grouping set.
//!
//! Stored measures grouped by plain dimensions come straight from the read. Anything else is read
//! by the dimensions that it depends on, and grouped again.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, UInt32Array, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options, concat_batches, take};
use datafusion::arrow::datatypes::{FieldRef, SchemaRef};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Cast, Expr, GroupingSet};

use super::cube_model::BoundCube;
use super::report::Ledger;
use super::steps::{Leading, loose_schema};
use super::terms::{Output, Term};
use crate::codec::ValueSet;
use crate::error::{Error, Result};
use crate::expr::Bound;
use crate::lookup::{Filter, Reader, Request};
use crate::measure::{Function, Lane, Measure, Sketch, StateKind, StateValue};
use crate::model::{ColumnType, CuboidId, Datum, batch, for_each_datum};

pub type Translate<'a> = &'a dyn Fn(&Expr) -> Result<Expr>;

pub struct Aggregation {
    /// Each key over the dimensions, and the dimension that it is, if it is one.
    keys: Vec<(Bound, Option<usize>)>,
    /// Each grouping set's keys.
    sets: Vec<Vec<usize>>,
    outputs: Vec<Output>,
    schema: SchemaRef,
    /// The measure by which only the first rows are wanted.
    leading: Option<(Measure, Leading)>,
}

/// The dimension that an expression over the dimensions is. A cast that could make two values one is none.
pub fn plain_dimension(bound: &Bound, reader: &Reader) -> Option<usize> {
    let uncast = if let Expr::Cast(Cast { expr, .. }) = &bound.expr { expr } else { &bound.expr };
    let own = bound.columns.first().map(|column| column.column).filter(|_| matches!(uncast, Expr::Column(_)));
    own.filter(|&at| {
        ColumnType::of(&bound.data_type).is_ok_and(|kind| kind == reader.schema().dimensions[at].kind)
    })
}

impl Aggregation {
    pub fn new(
        aggregate: &Aggregate,
        cube: &BoundCube,
        reader: &Reader,
        translate: Translate<'_>,
    ) -> Result<Self> {
        let written = grouping_set_to_exprlist(&aggregate.group_expr)?;
        let position = |key: &Expr| {
            let at = written.iter().position(|own| (*own).clone().unalias() == key.clone().unalias());
            at.ok_or_else(|| Error::invalid(format!("`{key}` is no key of the GROUP BY")))
        };
        let positions = |keys: &[Expr]| keys.iter().map(position).collect::<Result<Vec<_>>>();
        let sets = match &aggregate.group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => {
                sets.iter().map(|set| positions(set)).collect::<Result<_>>()?
            }
            [Expr::GroupingSet(GroupingSet::Rollup(keys))] => {
                (0..=keys.len()).rev().map(|count| positions(&keys[..count])).collect::<Result<_>>()?
            }
            [Expr::GroupingSet(GroupingSet::Cube(keys))] if keys.len() <= 15 => {
                let all = positions(keys)?;
                (0..1 << keys.len())
                    .rev()
                    .map(|set| CuboidId(set).dimensions().map(|at| all[at]).collect())
                    .collect()
            }
            [Expr::GroupingSet(_)] => return Err(Error::invalid("CUBE takes at most 15 keys")),
            _ => vec![(0..written.len()).collect()],
        };
        let mut keys = Vec::new();
        for key in &written {
            let key = cube.dimensions.compile(cube.over_dimensions(translate(key)?)?)?;
            ColumnType::of(&key.data_type)?;
            let plain = plain_dimension(&key, reader);
            keys.push((key, plain));
        }
        let output = |expr: &Expr| match expr.clone().unalias_nested().data {
            Expr::AggregateFunction(call) if call.func.name() == "grouping" => {
                positions(&call.params.args).map(Output::Grouping)
            }
            Expr::AggregateFunction(call) => Output::of(&call, cube, translate),
            other => Err(Error::invalid(format!("it cannot compute {other}"))),
        };
        let outputs = aggregate.aggr_expr.iter().map(output).collect::<Result<_>>()?;
        Ok(Self { keys, sets, outputs, schema: loose_schema(&aggregate.schema), leading: None })
    }

    /// Lets it leave out rows that cannot be among these.
    pub fn keep_leading(&mut self, leading: Leading) {
        let measure = self
            .as_stored()
            .and_then(|(keys, measures)| measures.into_iter().nth(leading.column.checked_sub(keys.len())?));
        self.leading = measure.map(|measure| (measure, leading));
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.outputs.iter().flat_map(Output::terms)
    }

    /// The dimensions that a grouping set is read by.
    fn dimensions(&self, set: &[usize]) -> Vec<usize> {
        let terms = self.terms().filter_map(|term| match term {
            Term::Stored(_, condition) => condition.as_ref(),
            Term::Computed(values) => Some(values),
        });
        let mut by = Vec::new();
        for column in set.iter().map(|&key| &self.keys[key].0).chain(terms).flat_map(|bound| &bound.columns) {
            by.extend((!by.contains(&column.column)).then_some(column.column));
        }
        by
    }

    /// Its keys and measures, if its columns are just those, and need no cast that could alter a value.
    pub fn as_stored(&self) -> Option<(Vec<usize>, Vec<Measure>)> {
        let fields =
            self.schema.fields().get(self.keys.len()..).filter(|own| own.len() == self.outputs.len())?;
        let measure = |(output, field): (&Output, &FieldRef)| {
            let (Output::Aggregate { .. }, [Term::Stored(measure, None)]) = (output, output.terms()) else {
                return None;
            };
            let (own, wanted) = (&measure.result, &ColumnType::of(field.data_type()).ok()?);
            let decimal = |kind: &ColumnType| kind.exact_scale().filter(|_| *kind != ColumnType::Integer);
            (own == wanted || decimal(own).is_some() && decimal(own) == decimal(wanted))
                .then(|| measure.clone())
        };
        let keys = self.keys.iter().map(|&(_, plain)| plain).collect::<Option<_>>()?;
        Some((keys, self.outputs.iter().zip(fields).map(measure).collect::<Option<_>>()?))
    }

    pub fn cost(&self, reader: &Reader, filter: &Filter<'static>) -> f64 {
        self.sets.iter().map(|set| reader.cost(&self.dimensions(set), filter).unwrap_or(f64::INFINITY)).sum()
    }

    pub fn run(
        &self,
        reader: &Arc<Reader>,
        filter: &Filter<'static>,
        ledger: &mut Ledger,
    ) -> Result<RecordBatch> {
        let batches: Vec<_> =
            self.sets.iter().map(|set| self.run_set(set, reader, filter, ledger)).collect::<Result<_>>()?;
        Ok(concat_batches(&self.schema, &batches)?)
    }

    fn run_set(
        &self,
        set: &[usize],
        reader: &Arc<Reader>,
        filter: &Filter<'static>,
        ledger: &mut Ledger,
    ) -> Result<RecordBatch> {
        let by = self.dimensions(set);
        let stored_as_is = |output: &Output| {
            matches!((output, output.terms()), (Output::Grouping(_), _) | (_, [Term::Stored(_, None)]))
        };
        let direct =
            set.iter().all(|&key| self.keys[key].1.is_some()) && self.outputs.iter().all(stored_as_is);
        let mut measures: Vec<Measure> = self
            .terms()
            .filter_map(|term| if let Term::Stored(measure, _) = term { Some(measure.clone()) } else { None })
            .collect();
        if !direct {
            let counts: Vec<_> = measures
                .iter()
                .map(|measure| Measure { function: Function::Count, ..measure.clone() })
                .collect();
            measures.extend(counts.into_iter().chain([Measure::rows(String::new())]));
        }
        ledger.allowance.take(reader, &by, measures.len(), filter)?;
        let mut answer = reader.scan(Request { by: &by, measures: &measures }, filter, None)?;
        ledger.record(reader, filter, &answer);
        if let Some((measure, Leading { order, count, .. })) = &self.leading {
            answer.keep_leading(measure, *order, *count);
        }

        let cells = if direct || answer.matched { answer.cells.len } else { 0 };
        let evaluate = |bound: &Bound| bound.evaluate(cells, |column| answer.values(column.column));
        let mut keys: Vec<ArrayRef> =
            set.iter().map(|&key| evaluate(&self.keys[key].0)).collect::<Result<_>>()?;
        let (mut groups, mut rows) = (Vec::new(), cells);
        if !direct {
            let firsts;
            (groups, firsts) = number(&keys, vec![0; cells])?;
            rows = if set.is_empty() { 1 } else { firsts.len() };
            let firsts = UInt32Array::from(firsts);
            keys = keys.iter().map(|key| take(key, &firsts, None)).collect::<Result<_, _>>()?;
        }
        let totals = |terms: &[Term], kind: StateKind, distinct: bool| {
            let mut totals = [Lane::empty(StateKind::Rows, rows), Lane::empty(kind, rows)];
            terms
                .iter()
                .try_for_each(|term| term.add_to(&mut totals, kind, distinct, &answer, &groups))
                .map(|()| totals)
        };
        let mut columns = Vec::new();
        for (at, field) in self.schema.fields().iter().enumerate() {
            let values = match at
                .checked_sub(self.schema.fields().len() - self.outputs.len())
                .map(|at| &self.outputs[at])
            {
                None => set
                    .iter()
                    .position(|&key| key == at)
                    .map_or_else(|| new_null_array(field.data_type(), rows), |key| keys[key].clone()),
                Some(Output::Grouping(keys)) => Arc::new(Int32Array::from_value(
                    keys.iter().fold(0, |id, key| id << 1 | i32::from(!set.contains(key))),
                    rows,
                )),
                Some(Output::Aggregate { terms, .. }) if direct => {
                    let [Term::Stored(measure, _)] = &terms[..] else {
                        unreachable!("a direct read has only these")
                    };
                    answer.measure(measure)?
                }
                Some(Output::Aggregate { finish, kind, distinct, terms }) => {
                    let totals = totals(terms, *kind, *distinct)?;
                    finish.finish_all(rows, |state| &totals[state])?
                }
                Some(Output::Common(terms)) => {
                    let each: Vec<_> = terms
                        .chunks(1)
                        .map(|term| totals(term, StateKind::Ids, false))
                        .collect::<Result<_>>()?;
                    let common = |row: usize| {
                        let sets = each.iter().filter_map(|[_, ids]| {
                            if let StateValue::Sketch(_, set) = ids.get(row) { Some(set) } else { None }
                        });
                        Sketch::count_common(sets) as i64
                    };
                    Arc::new(Int64Array::from_iter_values((0..rows).map(common)))
                }
            };
            columns.push(match field.data_type() {
                // A column without values has this type, and Arrow casts nothing to it.
                kind if kind.is_null() => new_null_array(kind, values.len()),
                kind => {
                    cast_with_options(&values, kind, &CastOptions { safe: false, ..CastOptions::default() })?
                }
            });
        }
        batch(&self.schema, columns, rows)
    }
}

/// Numbers the rows by their keys within their `groups`, and gives the first row of each number.
pub fn number(keys: &[ArrayRef], mut groups: Vec<u32>) -> Result<(Vec<u32>, Vec<u32>)> {
    for key in keys {
        let (mut values, mut pairs, mut codes) =
            (ValueSet::default(), ValueSet::default(), vec![0; groups.len()]);
        for_each_datum(key, |row, datum| codes[row] = values.insert(datum))?;
        for (group, code) in groups.iter_mut().zip(codes) {
            *group = pairs.insert(Datum::pair(*group, code)) - 1;
        }
    }
    let mut firsts = Vec::new();
    (0..)
        .zip(&groups)
        .for_each(|(row, &group)| firsts.extend((group as usize == firsts.len()).then_some(row)));
    Ok((groups, firsts))
}
