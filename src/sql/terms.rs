//! Where in a cube each of an aggregate's values comes from.

use datafusion::arrow::array::Array;
use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Cast, Expr, lit, when};

use super::aggregation::{Translate, number};
use super::cube_model::{BoundCube, without_casts};
use super::sketches::INTERSECT_COUNT;
use crate::error::{Error, Result};
use crate::expr::{Bound, ColumnRef, constant, readable};
use crate::lookup::Answer;
use crate::measure::{Function, Lane, Measure, State, StateKind, StateValue, Sums, Targets};
use crate::model::ColumnType;

pub enum Output {
    /// GROUPING of these keys.
    Grouping(Vec<usize>),
    /// `finish` takes the count of values as its row count, and its own state as the next.
    Aggregate { finish: Measure, kind: StateKind, distinct: bool, terms: Vec<Term> },
    /// How many ids every one of these terms has.
    Common(Vec<Term>),
}

/// Where some of an aggregate's values come from.
pub enum Term {
    /// A stored measure, in the cells that meet a condition.
    Stored(Measure, Option<Bound>),
    /// An expression over dimensions, which each of a cell's rows has.
    Computed(Bound),
}

impl Term {
    /// Adds each cell's count of values and its state to those of its group.
    pub fn add_to(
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
                let states = Lane::of_rows(kind, &[values])?.take(&kept).repeated(&counts)?;
                (kept, counts, states)
            }
        };
        let slots: Vec<u32> = kept.iter().map(|&cell| groups[cell as usize]).collect();
        totals[0].absorb(&Lane::Sums(Sums::of(counts)), Targets::Each(&slots))?;
        totals[1].absorb(&states, Targets::Each(&slots))
    }
}

impl Output {
    pub fn terms(&self) -> &[Term] {
        match self {
            Self::Aggregate { terms, .. } | Self::Common(terms) => terms,
            Self::Grouping(_) => &[],
        }
    }

    /// A FILTER chooses cells if it can. A measure that was defined with one is stored as a CASE.
    pub fn of(call: &AggregateFunction, cube: &BoundCube, translate: Translate<'_>) -> Result<Self> {
        let filter = call.params.filter.as_deref().map(translate).transpose()?;
        let condition = filter.clone().map(|filter| cube.over_dimensions(filter)).transpose();
        condition.and_then(|condition| Self::under(call, cube, translate, condition, None)).or_else(|why| {
            let stored = filter.filter(|_| call.func.name() != INTERSECT_COUNT);
            stored.and_then(|test| Self::under(call, cube, translate, None, Some(test)).ok()).ok_or(why)
        })
    }

    /// The call in the cells that meet `condition`, of arguments that are NULL unless their row meets `test`.
    fn under(
        call: &AggregateFunction,
        cube: &BoundCube,
        translate: Translate<'_>,
        condition: Option<Expr>,
        test: Option<Expr>,
    ) -> Result<Self> {
        let (name, given) = (call.func.name(), &call.params.args);
        let over_dimensions = |condition: &Expr| cube.over_dimensions(translate(condition)?);
        if name == INTERSECT_COUNT {
            let (counted, mut terms) = ([translate(&given[0])?], Vec::new());
            for test in &given[1..] {
                let both = Some(over_dimensions(test)?.and(condition.clone().unwrap_or(lit(true))));
                let found = Terms::find(cube, "count", Function::CountDistinct, false, &counted, both)?.found;
                terms.extend(
                    <[Term; 1]>::try_from(found)
                        .map_err(|_| Error::invalid(format!("{name} needs a plain column")))?,
                );
            }
            return Ok(Self::Common(terms));
        }
        let numbers =
            Vec::from_iter(given.iter().map(|argument| constant(&translate(argument).ok()?)?.as_f64()));
        let function = Function::called(name, &numbers)
            .map_err(|_| Error::invalid(format!("no cube can hold {name}")))?;
        let to_double = matches!(function, Function::Avg | Function::Variance | Function::Stddev);
        let is_number = |expr: &Expr| {
            translate(expr).and_then(|expr| cube.tables.type_of(&expr)).is_ok_and(|kind| kind.is_numeric())
        };
        let plain = |mut argument: &Expr| loop {
            argument = match argument {
                Expr::ScalarFunction(summand) if summand.name() == "summand" => &summand.args[0],
                Expr::Cast(Cast { expr, field })
                    if to_double && *field.data_type() == DataType::Float64 && is_number(expr) =>
                {
                    expr
                }
                _ => break translate(argument),
            };
        };
        let tested = |argument: &Expr| match &test {
            Some(test) => {
                Ok(when(test.clone(), without_casts(&plain(argument)?, &cube.tables).clone()).end()?)
            }
            None => plain(argument),
        };
        let arguments: Vec<Expr> = given[..function.arity()].iter().map(tested).collect::<Result<_>>()?;
        let find =
            |function, distinct| Terms::find(cube, name, function, distinct, &arguments, condition.clone());
        let Terms { finish, kind, distinct, found, .. } = match (function, call.params.distinct) {
            (Function::Count, true) => {
                find(Function::CountDistinct, false).or_else(|_| find(function, true))?
            }
            (Function::Min | Function::Max | Function::ApproxDistinct(_), _) => find(function, false)?,
            (Function::ApproxPercentile(_) | Function::TopN(_), true) => {
                return Err(Error::invalid(format!("{name} does not take DISTINCT")));
            }
            (_, distinct) => find(function, distinct)?,
        };
        Ok(Self::Aggregate { finish, kind, distinct, terms: found })
    }
}

struct Terms<'a> {
    cube: &'a BoundCube,
    finish: Measure,
    kind: StateKind,
    distinct: bool,
    found: Vec<Term>,
    /// The state of the first term, if it is a stored set of ids.
    ids: Option<usize>,
}

impl<'a> Terms<'a> {
    fn find(
        cube: &'a BoundCube,
        name: &str,
        function: Function,
        distinct: bool,
        arguments: &[Expr],
        condition: Option<Expr>,
    ) -> Result<Self> {
        let types = arguments.iter().map(|argument| ColumnType::of_argument(&cube.tables.type_of(argument)?));
        let (finish, kind) = Measure::alone(name, function, types.collect::<Result<_>>()?)?;
        let mut terms = Self { cube, finish, kind, distinct, found: Vec::new(), ids: None };
        terms.add(arguments, condition).map(|()| terms)
    }

    /// The position and the kind of the state that serves, and the position of its count of NULLs.
    fn stored(&self, arguments: &[Expr]) -> Option<(usize, StateKind, Option<usize>)> {
        let function = self.finish.function;
        if function == Function::Count && matches!(&arguments[0], Expr::Literal(value, _) if !value.is_null())
        {
            return Some((State::ROWS, self.kind, None));
        }
        // All terms must merge, and the ids of two arguments do not.
        let merges = |&(at, kind): &(usize, StateKind)| match self.found.is_empty() {
            true => function.is_served_by(self.kind, kind),
            false => kind == self.kind && self.ids.is_none_or(|ids| ids == at),
        };
        let (state, kind) =
            self.cube.states(arguments).filter(merges).min_by_key(|&(_, kind)| kind == StateKind::Ids)?;
        let nulls = self.cube.states(arguments).find(|&(_, kind)| kind == StateKind::Nulls).map(|(at, _)| at);
        (nulls.is_some() || !function.needs_nulls()).then_some((
            state,
            kind,
            nulls.filter(|_| !kind.is_sketch()),
        ))
    }

    /// `condition` is over the dimensions. A CASE that chooses by dimensions is a term per branch.
    fn add(&mut self, arguments: &[Expr], condition: Option<Expr>) -> Result<()> {
        let (cube, argument) = (self.cube, &arguments[0]);
        if let Some((state, kind, nulls)) = self.stored(arguments).filter(|_| !self.distinct) {
            let condition = condition.map(|condition| cube.dimensions.compile(condition)).transpose()?;
            (self.kind, self.ids) = (kind, (kind == StateKind::Ids).then_some(state));
            self.found.push(Term::Stored(Measure { state, nulls, ..self.finish.clone() }, condition));
            return Ok(());
        }
        let only_stored = matches!(self.kind, StateKind::Ids | StateKind::Leaders(_));
        if let ([_], true) =
            (arguments, matches!(argument, Expr::Literal(value, _) if value.is_null()) && only_stored)
        {
            return Ok(());
        }
        if let (Ok(values), false) = (cube.over_dimensions(argument.clone()), only_stored) {
            let guarded = match condition {
                Some(condition) => when(condition, values).end()?,
                None => values,
            };
            self.found.push(Term::Computed(cube.dimensions.compile(guarded)?));
            return Ok(());
        }
        let (Expr::Case(case), false, 1) =
            (without_casts(argument, &cube.tables), self.distinct, arguments.len())
        else {
            let distinct = if self.distinct || self.finish.function == Function::CountDistinct {
                "distinct "
            } else {
                ""
            };
            let parameter = match self.finish.function {
                Function::ApproxDistinct(precision) => precision.map(|precision| precision.to_string()),
                Function::ApproxPercentile(fraction) => Some(fraction.to_string()),
                Function::TopN(count) => Some(count.to_string()),
                _ => None,
            };
            let arguments = Vec::from_iter(arguments.iter().map(readable).chain(parameter)).join(", ");
            return Err(Error::invalid(format!(
                "it needs the measure {}({distinct}{arguments})",
                self.finish.name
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
            self.add(std::slice::from_ref(value), both(&reached, test.clone()))?;
            reached = both(&reached, test.is_not_true());
        }
        case.else_expr.as_deref().map_or(Ok(()), |value| self.add(std::slice::from_ref(value), reached))
    }
}
