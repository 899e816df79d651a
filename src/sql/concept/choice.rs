//! Chooses the fact tables that answer each measure, and the times that each of them answers for.

use std::collections::BTreeMap;

use chrono::Utc;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr};

use super::Expansion;
use super::assembly::{merger, within};
use super::part::{Part, Star};
use super::partitions::{Cover, Offer, cover};
use super::question::{Asked, Question};
use super::ranges::TIME_RANGE_IN;
use crate::error::{Error, Result};
use crate::expr::{dialect, walk};
use crate::model::{ColumnType, Datum, Grain, Moment, TimeRange, Zone, values_of};
use crate::sql::grains::unit_of;
use crate::sql::held::{Held, generated, only_string};

const ALWAYS: TimeRange = TimeRange { start: i64::MIN, end: i64::MAX };
const MOST_NAMED: usize = 5;
/// The most periods that a complete table is taken to have in one query.
const MOST_PERIODS: usize = 5_000_000;

/// Measures that the same tables have. It has a branch for each table that is read.
pub struct Group {
    pub measures: Vec<usize>,
    /// Each table's position, with its conditions.
    pub branches: Vec<(usize, Vec<Expr>)>,
}

/// The times that a query takes, in instants if the cube's time has those.
struct Timeline<'a> {
    star: &'a Star,
    zone: Zone,
    instants: bool,
    range: TimeRange,
    /// The conditions that are not that range.
    others: Vec<Expr>,
    /// The unit in which the query uses time at each other place. `None` is every digit.
    needs: Vec<Option<Grain>>,
}

fn text_of(sql: &Expr, star: &Star, held: &Held) -> Option<String> {
    only_string(&held.put_back(&star.put_back(&generated(&sql.to_string()).ok()?))).map(str::to_owned)
}

pub fn groups(
    question: &Question,
    star: &Star,
    held: &Held,
    partial: bool,
    expansion: &mut Expansion<'_>,
) -> Result<Vec<Group>> {
    let timed = star.all().any(|part| part.fact.is_timed());
    let timeline = timed.then(|| Timeline::new(question, star, held)).transpose()?;
    let fits = |part: Part<'_>| {
        question.keys.iter().try_for_each(|key| part.key(key).map(drop))?;
        question.conditions.iter().try_for_each(|condition| part.value(condition, false).map(drop))?;
        timeline.as_ref().map_or(Ok(()), |timeline| timeline.check_grain(part))
    };
    let (fitting, mut sharing) = (Vec::from_iter(star.all().map(fits)), BTreeMap::<_, Vec<usize>>::new());
    // Dimensions alone are those of the facts that the cube's own table holds.
    let alike =
        |part: Part<'_>| star.definition().measures.iter().any(|(own, _)| part.measure(own).is_some());
    let asked =
        question.measures.iter().enumerate().map(Some).chain(question.measures.is_empty().then_some(None));
    for asked in asked {
        let has = |&at: &usize| match asked {
            Some((_, Asked::Named(own))) => star.part(at).measure(own).is_some(),
            Some((_, Asked::Own(_))) => at == 0,
            None => alike(star.part(at)) || (0..at).all(|earlier| fitting[earlier].is_err()),
        };
        let (usable, unusable): (Vec<_>, Vec<_>) =
            (0..fitting.len()).filter(has).partition(|&at| fitting[at].is_ok());
        if usable.is_empty() {
            let why = Vec::from_iter(
                unusable.iter().filter_map(|&at| Some(fitting[at].as_ref().err()?.to_string())),
            )
            .join("; ");
            return Err(Error::invalid(match asked {
                Some((_, Asked::Named(own))) if star.parts.len() > 1 => {
                    format!("no table that has `{own}` can answer: {why}")
                }
                _ => why,
            }));
        }
        let merges = match asked {
            Some((_, Asked::Named(own))) => usable
                .iter()
                .filter_map(|&at| star.part(at).measure(own))
                .map(merger)
                .collect::<Result<Vec<_>>>()?,
            _ => Vec::new(),
        };
        let adds_up = merges.iter().all(|own| own.is_some() && *own == merges[0]) || usable.len() == 1;
        sharing.entry((usable, adds_up)).or_default().extend(asked.map(|(at, _)| at));
    }
    let group = |((parts, adds_up), measures): ((Vec<usize>, bool), Vec<usize>)| {
        let Some(timeline) =
            timeline.as_ref().filter(|_| parts.iter().any(|&at| star.part(at).fact.is_timed()))
        else {
            let conditions = question.conditions.iter().map(|own| star.part(parts[0]).value(own, false));
            return Ok(Group { measures, branches: vec![(parts[0], conditions.collect::<Result<_>>()?)] });
        };
        let title = measures.iter().find_map(|&at| {
            if let Asked::Named(own) = &question.measures[at] { Some(format!(" of `{own}`")) } else { None }
        });
        let branches =
            timeline.branches(&parts, adds_up, (&title.unwrap_or_default(), partial), expansion)?;
        Ok(Group { measures, branches })
    };
    sharing.into_iter().map(group).collect()
}

impl<'a> Timeline<'a> {
    fn new(question: &Question, star: &'a Star, held: &Held) -> Result<Self> {
        let (zone, time) = (star.definition().zone(), star.part(0).time().expect("timed facts have a time"));
        let mut timeline = Self {
            star,
            zone,
            instants: time.kind.is_instant(),
            range: ALWAYS,
            others: Vec::new(),
            needs: Vec::new(),
        };
        let now = Utc::now().timestamp();
        let second = |sql: &Expr, now| {
            Some(
                Moment::parse(&text_of(sql, star, held)?, zone, now)
                    .map(|own| own.second(zone, time.kind.is_instant())),
            )
        };
        let is_time = |sql: &Expr| star.time_at(sql) == Some(None);
        for condition in &question.conditions {
            let ends = match &mut condition.clone() {
                Expr::Function(call) if call.name.to_string() == TIME_RANGE_IN => {
                    match &dialect::arguments(call)[..] {
                        [column, from, to] if is_time(column) => {
                            second(from, Some(now)).zip(second(to, Some(now)))
                        }
                        _ => None,
                    }
                }
                Expr::BinaryOp { left, op, right } if is_time(left) => {
                    match (op, second(right, None).filter(Result::is_ok)) {
                        (BinaryOperator::GtEq, Some(start)) => Some((start, Ok(i64::MAX))),
                        (BinaryOperator::Lt, Some(end)) => Some((Ok(i64::MIN), end)),
                        _ => None,
                    }
                }
                _ => None,
            };
            match ends {
                Some((start, end)) => {
                    timeline.range = TimeRange {
                        start: timeline.range.start.max(start?),
                        end: timeline.range.end.min(end?),
                    }
                }
                None => timeline.others.push(condition.clone()),
            }
        }
        let (finest, every) =
            (time.grain.map(|(grain, _)| grain), (time.kind == ColumnType::Date).then_some(Grain::Day));
        let (alone, within): (Vec<_>, Vec<_>) = question.keys.iter().partition(|key| is_time(key));
        timeline.needs.extend(alone.iter().map(|_| finest));
        for mut sql in within.into_iter().chain(&timeline.others).cloned() {
            dialect::rewrite(&mut sql)?;
            let mut note = |part: &mut Expr, unit: Option<Option<Grain>>| {
                timeline.needs.extend(unit);
                unit.into_iter().for_each(|_| *part = Expr::value(ast::Value::Null));
            };
            walk::parts(&mut sql, |part| {
                let unit = match part {
                    Expr::Nested(inner) if is_time(inner) => return *part = (**inner).clone(),
                    Expr::Cast { expr, data_type: ast::DataType::Date, .. } if is_time(expr) => {
                        Some(Grain::Day)
                    }
                    Expr::Extract { field, expr, .. } if is_time(expr) => unit_of(&field.to_string()),
                    Expr::Function(call)
                        if ["date_trunc", "date_part"].contains(&&*call.name.to_string()) =>
                    {
                        match &dialect::arguments(call)[..] {
                            [unit, operand] if is_time(operand) => {
                                text_of(unit, star, held).and_then(|unit| unit_of(&unit))
                            }
                            _ => None,
                        }
                    }
                    _ => None,
                };
                note(part, unit.map(Some));
            });
            walk::parts(&mut sql, |part| note(part, star.time_at(part).map(|grain| grain.or(every))));
        }
        Ok(timeline)
    }

    /// A week may start on any day, so it serves only a range.
    fn check_grain(&self, part: Part<'_>) -> Result<()> {
        let Some(grain) = part.fact.grain else { return Ok(()) };
        match self
            .needs
            .iter()
            .find(|need| need.is_none_or(|unit| !grain.nests_in(unit) || grain == Grain::Week))
        {
            Some(need) => {
                let unit = need.map_or("single times".to_owned(), |unit| format!("{unit}s"));
                Err(Error::invalid(format!(
                    "`{}` has whole {grain}s, and the query needs {unit}",
                    part.fact.table
                )))
            }
            None => Ok(()),
        }
    }

    /// A condition for some ranges, in a table's own terms.
    fn condition(&self, part: Part<'_>, ranges: &[TimeRange]) -> Result<Expr> {
        let time = part.time().expect("a timed table has the time");
        let own = |second: i64| match second {
            i64::MIN | i64::MAX => second,
            // Where the clocks skip a time, this is that time.
            _ if self.instants && !time.kind.is_instant() => self.zone.wall(second - 1) + 1,
            _ => second,
        };
        let ranges = Vec::from_iter(
            ranges.iter().map(|range| TimeRange { start: own(range.start), end: own(range.end) }),
        );
        dialect::filled(&within(&ranges, time.kind.is_instant()), &[part.raw(time)?])
    }

    fn offer(&self, part: Part<'_>, expansion: &Expansion<'_>) -> Result<Offer> {
        let end = |text: &Option<String>, open: i64| {
            text.as_ref().map_or(Ok(open), |text| {
                Moment::parse(text, self.zone, None).map(|own| own.second(self.zone, self.instants))
            })
        };
        let valid =
            TimeRange { start: end(&part.fact.from, i64::MIN)?, end: end(&part.fact.until, i64::MAX)? };
        let Some(time) = part.time().filter(|time| self.instants || !time.kind.is_instant()) else {
            return Err(Error::invalid(format!(
                "`{}` needs the cube's time, without a zone as the cube has it",
                part.fact.table
            )));
        };
        let Some(grain) = part.fact.grain else { return Ok(Offer::Rows(valid)) };
        let (zone, unit) = (
            if self.instants { self.zone } else { Zone::UTC },
            if grain == Grain::Week { Grain::Day } else { grain },
        );
        let wanted =
            TimeRange { start: valid.start.max(self.range.start), end: valid.end.min(self.range.end) };
        let Some(wanted) = zone.whole(unit, wanted) else { return Ok(Offer::Periods(Vec::new())) };
        let used = [part.stored_floor(time, unit)?, self.condition(part, &[wanted])?];
        let sql = format!("select distinct {} from {} where {}", used[0], part.from(&used, true)?, used[1]);
        let found = values_of((expansion.run)(self.star.put_back(&generated(&sql)?))?.column(0))?;
        let mut starts =
            Vec::from_iter(found.iter().filter_map(Datum::number).map(|ticks| time.kind.second(ticks)));
        starts.sort_unstable();
        let own = |start: i64| match (time.kind.is_instant(), grain) {
            (true, Grain::Week) => {
                Some(TimeRange { start, end: zone.instant(grain.shift(zone.wall(start), 1)?) })
            }
            (true, _) => zone.period(grain, start),
            _ => Some(TimeRange { start: zone.instant(start), end: zone.instant(grain.shift(start, 1)?) }),
        };
        let mut periods = Vec::from_iter(starts.iter().filter_map(|&start| own(start)));
        if periods.windows(2).any(|pair| pair[1].start < pair[0].end) {
            return Err(Error::data(format!("`{}` has {grain}s that overlap", part.fact.table)));
        }
        if part.fact.complete {
            // A range without an end reaches as far as the table's rows.
            let start = if wanted.start == i64::MIN {
                periods.first().map(|first| first.start)
            } else {
                Some(wanted.start)
            };
            let until =
                if wanted.end == i64::MAX { periods.last().map(|last| last.end) } else { Some(wanted.end) };
            let all = std::iter::successors(start.and_then(|start| zone.period(grain, start)), |own| {
                zone.period(grain, own.end)
            });
            periods = all.take_while(|own| Some(own.end) <= until).take(MOST_PERIODS).collect();
        }
        periods.retain(|own| own.end <= wanted.end);
        Ok(Offer::Periods(periods))
    }

    fn words(&self, gaps: &[TimeRange]) -> String {
        let shown = |second: i64| {
            Moment::literal(if self.instants { self.zone.wall(second) } else { second }, false).0
        };
        let mut named = Vec::from_iter(
            gaps.iter()
                .take(MOST_NAMED)
                .map(|gap| format!("from {} until {}", shown(gap.start), shown(gap.end))),
        );
        named.extend(gaps.len().checked_sub(MOST_NAMED + 1).map(|more| format!("in {} more gaps", more + 1)));
        named.join(", ")
    }

    /// A measure that does not add up must come from one table.
    fn branches(
        &self,
        parts: &[usize],
        adds_up: bool,
        (title, partial): (&str, bool),
        expansion: &mut Expansion<'_>,
    ) -> Result<Vec<(usize, Vec<Expr>)>> {
        let offers: Vec<_> =
            parts.iter().map(|&at| self.offer(self.star.part(at), expansion)).collect::<Result<_>>()?;
        let (mut found, mut parts) = (cover(self.range, &offers), parts);
        if !adds_up && found.ranges.iter().filter(|ranges| !ranges.is_empty()).count() > 1 {
            let ends =
                found.ranges.iter().chain([&found.gaps]).flatten().flat_map(|range| [range.start, range.end]);
            let whole = TimeRange { start: ends.clone().min().unwrap_or(0), end: ends.max().unwrap_or(0) };
            let alone = (0..parts.len()).map(|at| (at, cover(whole, &offers[at..=at])));
            let reaches = |own: &Cover| {
                own.gaps == found.gaps
                    && own.ranges[0].first().map(|first| first.start) == Some(whole.start)
                    && own.ranges[0].last().map(|last| last.end) == Some(whole.end)
            };
            let Some((at, own)) =
                alone.filter(|(_, own)| reaches(own)).min_by_key(|(_, own)| own.partitions.wrapping_sub(1))
            else {
                return Err(Error::invalid(format!(
                    "the values{title} do not add up across tables, and no one table has the whole range"
                )));
            };
            (found, parts) = (own, &parts[at..=at]);
        }
        if !found.gaps.is_empty() {
            let lack = format!("no table has the facts{title} {}", self.words(&found.gaps));
            if !partial {
                return Err(Error::data(format!("{lack}; write PARTIAL CUBE SELECT to answer without them")));
            }
            expansion.notices.push(format!("the answer is partial: {lack}"));
        }
        // Rows without a time are in no period, and count once: from the finest table.
        let finest = parts.iter().copied().min_by_key(|&at| self.star.part(at).fact.grain);
        let mut branches = Vec::new();
        for (&at, ranges) in parts.iter().zip(&found.ranges) {
            let (part, undated) = (self.star.part(at), self.range == ALWAYS && Some(at) == finest);
            let mut range = self.condition(part, ranges)?;
            if let Some(time) = part.time().filter(|_| undated) {
                range = dialect::filled("_1 or _2 is null", &[range, part.raw(time)?])?;
            }
            if undated || !ranges.is_empty() || found.ranges.iter().all(Vec::is_empty) && Some(at) == finest {
                let others = self.others.iter().map(|own| part.value(own, false));
                branches.push((at, others.chain([Ok(range)]).collect::<Result<_>>()?));
            }
        }
        Ok(branches)
    }
}
