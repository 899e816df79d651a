//! An aggregate's keys and functions, computed from cuboids: one read for each grouping set.
//!
//! Stored measures grouped by plain dimensions come straight from the read. Anything else is read
//! by the dimensions that it depends on, and grouped again.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Int32Array, RecordBatch, UInt32Array, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options, concat_batches, take};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Aggregate, Cast, Expr, GroupingSet, when};

use super::cube_model::{BoundCube, without_casts};
use super::report::Ledger;
use super::steps::loose_schema;
use crate::codec::ValueSet;
use crate::error::{Error, Result};
use crate::expr::{Bound, ColumnRef, readable};
use crate::lookup::{Answer, Filter, Reader, Request};
use crate::measure::{Function, Lane, Measure, State, StateKind, StateValue, Sums, Targets};
use crate::model::{ColumnType, CuboidId, Datum, batch, for_each_datum};

type Translate<'a> = &'a dyn Fn(&Expr) -> Result<Expr>;

pub struct Aggregation {
    /// Each key over the dimensions, and the dimension that it is, if it is one.
    keys: Vec<(Bound, Option<usize>)>,
    /// Each grouping set's keys.
    sets: Vec<Vec<usize>>,
    outputs: Vec<Output>,
    schema: SchemaRef,
}

enum Output {
    /// GROUPING of these keys.
    Grouping(Vec<usize>),
    /// `finish` takes the count of values as its row count, and its own state as the next.
    Aggregate { finish: Measure, kind: StateKind, distinct: bool, terms: Vec<Term> },
}

/// Where some of an aggregate's values come from.
enum Term {
    /// A stored measure, in the cells that meet a condition.
    Stored(Measure, Option<Bound>),
    /// An expression over dimensions, which each of a cell's rows has.
    Computed(Bound),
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
            let uncast = if let Expr::Cast(Cast { expr, .. }) = &key.expr { expr } else { &key.expr };
            let own =
                key.columns.first().map(|column| column.column).filter(|_| matches!(uncast, Expr::Column(_)));
            // A cast that could make two values one needs the second grouping.
            let plain = own.filter(|&at| {
                ColumnType::of(&key.data_type).is_ok_and(|kind| kind == reader.schema().dimensions[at].kind)
            });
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
        Ok(Self { keys, sets, outputs, schema: loose_schema(&aggregate.schema) })
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.outputs
            .iter()
            .flat_map(|output| if let Output::Aggregate { terms, .. } = output { &terms[..] } else { &[] })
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

    pub fn cost(&self, reader: &Reader, filter: &Filter) -> f64 {
        self.sets.iter().map(|set| reader.cheapest(&self.dimensions(set), filter).0).sum()
    }

    pub fn run(&self, reader: &Arc<Reader>, filter: &Filter, ledger: &mut Ledger) -> Result<RecordBatch> {
        let batches: Vec<_> =
            self.sets.iter().map(|set| self.run_set(set, reader, filter, ledger)).collect::<Result<_>>()?;
        Ok(concat_batches(&self.schema, &batches)?)
    }

    fn run_set(
        &self,
        set: &[usize],
        reader: &Arc<Reader>,
        filter: &Filter,
        ledger: &mut Ledger,
    ) -> Result<RecordBatch> {
        let by = self.dimensions(set);
        let stored_as_is = |output: &Output| !matches!(output, Output::Aggregate { terms, .. } if !matches!(terms[..], [Term::Stored(_, None)]));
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
        let answer = reader.scan(Request { by: &by, measures: &measures, filter }, None)?;
        ledger.reads.push((reader.clone(), filter.clone(), answer.stats));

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
                    let mut totals = [Lane::empty(StateKind::Rows, rows), Lane::empty(*kind, rows)];
                    for term in terms {
                        term.add_to(&mut totals, *kind, *distinct, &answer, &groups)?;
                    }
                    finish.finish_all(rows, |state| &totals[state])?
                }
            };
            columns.push(cast_with_options(
                &values,
                field.data_type(),
                &CastOptions { safe: false, ..CastOptions::default() },
            )?);
        }
        batch(&self.schema, columns, rows)
    }
}

/// Numbers the rows by their keys within their `groups`, and gives the first row of each number.
fn number(keys: &[ArrayRef], mut groups: Vec<u32>) -> Result<(Vec<u32>, Vec<u32>)> {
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

impl Term {
    /// Adds each cell's count of values and its state to those of its group.
    fn add_to(
        &self,
        totals: &mut [Lane; 2],
        kind: StateKind,
        distinct: bool,
        answer: &Answer<'_>,
        groups: &[u32],
    ) -> Result<()> {
        let (cells, column) = (groups.len(), |column: ColumnRef| answer.values(column.column));
        let count = |state: usize, cell: u32| {
            if let StateValue::Number(count) = answer.lane(state).get(cell as usize) {
                count as i64
            } else {
                0
            }
        };
        let (kept, counts, states): (Vec<u32>, Vec<i64>, _) = match self {
            Self::Stored(measure, condition) => {
                let met = condition
                    .as_ref()
                    .map(|condition| condition.rows_where(true, cells, column))
                    .transpose()?;
                let kept: Vec<u32> =
                    met.map_or_else(|| (0..cells as u32).collect(), |met| met.set_indices_u32().collect());
                let counts = kept
                    .iter()
                    .map(|&cell| {
                        count(State::ROWS, cell) - measure.nulls.map_or(0, |nulls| count(nulls, cell))
                    })
                    .collect();
                let states = answer.lane(measure.state).take(&kept);
                (kept, counts, states)
            }
            Self::Computed(values) => {
                let values = values.evaluate(cells, column)?;
                let mut kept = if distinct {
                    number(std::slice::from_ref(&values), groups.to_vec())?.1
                } else {
                    (0..cells as u32).collect()
                };
                let nulls = values.logical_nulls();
                kept.retain(|&cell| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(cell as usize)));
                let counts: Vec<i64> =
                    kept.iter().map(|&cell| if distinct { 1 } else { count(State::ROWS, cell) }).collect();
                let states = Lane::of_rows(kind, &values)?.take(&kept).repeated(&counts)?;
                (kept, counts, states)
            }
        };
        let slots: Vec<u32> = kept.iter().map(|&cell| groups[cell as usize]).collect();
        totals[0].absorb(&Lane::Sums(Sums::of(counts)), Targets::Each(&slots))?;
        totals[1].absorb(&states, Targets::Each(&slots))
    }
}

impl Output {
    fn of(call: &AggregateFunction, cube: &BoundCube, translate: Translate<'_>) -> Result<Self> {
        let name = call.func.name();
        let (Ok(function), [argument]) = (Function::named(name), &call.params.args[..]) else {
            return Err(Error::invalid(format!("no cube can hold {name}")));
        };
        let to_double = matches!(function, Function::Avg | Function::Variance | Function::Stddev);
        let mut argument = argument;
        loop {
            argument = match argument {
                Expr::ScalarFunction(summand) if summand.name() == "summand" => &summand.args[0],
                Expr::Cast(Cast { expr, field })
                    if to_double
                        && *field.data_type() == DataType::Float64
                        && is_number(expr, cube, translate) =>
                {
                    expr
                }
                _ => break,
            };
        }
        let argument = translate(argument)?;
        let argument_type = match cube.tables.type_of(&argument)? {
            DataType::Null => ColumnType::Integer,
            other => ColumnType::of(&other)?,
        };
        let (kind, mut result) = function.plan(&argument_type)?;
        if let (Function::Sum, Some(scale)) = (function, argument_type.exact_scale()) {
            result = ColumnType::Decimal { precision: ColumnType::MAX_DIGITS, scale };
        }
        let finish =
            Measure { name: name.to_owned(), function, argument_type, result, state: 1, nulls: None };
        let distinct = call.params.distinct && !matches!(function, Function::Min | Function::Max);
        let condition = call
            .params
            .filter
            .as_deref()
            .map(|filter| cube.over_dimensions(translate(filter)?))
            .transpose()?;
        let mut terms = Vec::new();
        Terms { cube, finish: &finish, kind, distinct, found: &mut terms }.add(&argument, condition)?;
        Ok(Self::Aggregate { finish, kind, distinct, terms })
    }
}

fn is_number(expr: &Expr, cube: &BoundCube, translate: Translate<'_>) -> bool {
    translate(expr).and_then(|expr| cube.tables.type_of(&expr)).is_ok_and(|kind| kind.is_numeric())
}

struct Terms<'a> {
    cube: &'a BoundCube,
    finish: &'a Measure,
    kind: StateKind,
    distinct: bool,
    found: &'a mut Vec<Term>,
}

impl Terms<'_> {
    /// `condition` is over the dimensions. A CASE that chooses by dimensions is a term per branch.
    fn add(&mut self, argument: &Expr, condition: Option<Expr>) -> Result<()> {
        let (cube, function) = (self.cube, self.finish.function);
        let stored = match (cube.state(self.kind, argument), cube.state(StateKind::Nulls, argument)) {
            _ if self.distinct => None,
            _ if function == Function::Count
                && matches!(argument, Expr::Literal(value, _) if !value.is_null()) =>
            {
                Some((State::ROWS, None))
            }
            (Some(state), nulls) if nulls.is_some() || !function.needs_nulls() => Some((state, nulls)),
            _ => None,
        };
        if let Some((state, nulls)) = stored {
            let condition = condition.map(|condition| cube.dimensions.compile(condition)).transpose()?;
            self.found.push(Term::Stored(Measure { state, nulls, ..self.finish.clone() }, condition));
            return Ok(());
        }
        if let Ok(values) = cube.over_dimensions(argument.clone()) {
            let guarded = match condition {
                Some(condition) => when(condition, values).end()?,
                None => values,
            };
            self.found.push(Term::Computed(cube.dimensions.compile(guarded)?));
            return Ok(());
        }
        let (Expr::Case(case), false) = (without_casts(argument, &cube.tables), self.distinct) else {
            let (name, distinct) = (&self.finish.name, if self.distinct { "distinct " } else { "" });
            return Err(Error::invalid(format!(
                "it needs the measure {name}({distinct}{})",
                readable(argument)
            )));
        };
        let both = |earlier: &Option<Expr>, test: Expr| {
            Some(earlier.clone().map_or(test.clone(), |earlier| earlier.and(test)))
        };
        let mut reached = condition;
        for (test, value) in &case.when_then_expr {
            let test = cube.over_dimensions(
                case.expr.as_deref().map_or((**test).clone(), |operand| operand.clone().eq((**test).clone())),
            )?;
            self.add(value, both(&reached, test.clone()))?;
            reached = both(&reached, test.is_not_true());
        }
        case.else_expr.as_deref().map_or(Ok(()), |value| self.add(value, reached))
    }
}
