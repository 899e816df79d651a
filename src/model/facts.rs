//! A cube's further fact tables. Each is stored as a cube of its own, whose definition follows from the whole one's.

use serde::{Deserialize, Serialize};

use super::toml_form::{self, pairs};
use super::{Definition, Design, Dimension, Grain, Group, Join, Moment, name};
use crate::error::{Error, Place, Result};

/// What comes between a cube's name and a fact table's, in the name of that table's cube.
pub const PART_MARK: &str = "--";

/// One of a cube's fact tables. docs/concepts.md describes every key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Fact {
    /// Its name under `[tables]`. The cube's own `fact` can be listed, to say when it holds.
    pub table: String,
    /// The period to which its rows have been aggregated, if they have.
    pub grain: Option<Grain>,
    /// The first time for which it is valid.
    pub from: Option<String>,
    /// The first time for which it no longer is.
    pub until: Option<String>,
    /// Whether a period in which it has no rows had no facts, and so is not missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub complete: bool,
    /// Its dimensions. Without this it has the cube's, with the cube's joins, filter and cuboids.
    #[serde(default, deserialize_with = "toml_form::some_list")]
    pub dimensions: Option<Vec<Dimension>>,
    /// Its joins.
    pub joins: Option<Vec<Join>>,
    /// A SQL condition that its rows must meet.
    pub filter: Option<String>,
    /// Its aggregation groups.
    pub groups: Option<Vec<Group>>,
    /// Its measures. One with the name of another table's is the same measure.
    #[serde(default, with = "pairs", skip_serializing_if = "Vec::is_empty")]
    pub measures: Vec<(String, String)>,
}

impl Fact {
    /// Whether it holds only some times, or only whole periods.
    pub(crate) fn is_timed(&self) -> bool {
        self.grain.is_some() || self.from.is_some() || self.until.is_some()
    }
}

impl Definition {
    /// The dimension along which fact tables take turns: the first that has grains.
    pub(crate) fn time(&self) -> Option<&Dimension> {
        self.dimensions.iter().find(|dimension| !dimension.grains.is_empty())
    }

    /// The paths to drill down, each with its name if it has one: the named ones, the grains, and the groups'.
    pub fn drill_paths(&self) -> Result<Vec<(Option<String>, Vec<String>)>> {
        let design = Design::sampled(self)?;
        let named = |path: &[String]| {
            path.iter()
                .map(|own| Ok(design.dimensions[design.position(own)?].0.clone()))
                .collect::<Result<Vec<_>>>()
        };
        let mut paths: Vec<_> = self
            .hierarchies
            .iter()
            .map(|(title, path)| Ok((Some(title.clone()), named(path)?)))
            .collect::<Result<_>>()?;
        let grains = design
            .ladders()
            .into_iter()
            .map(|ladder| Ok(ladder.into_iter().map(|at| design.dimensions[at].0.clone()).collect()));
        for path in
            grains.chain(self.groups.iter().flat_map(|group| &group.hierarchies).map(|path| named(path)))
        {
            let path = path?;
            paths.extend(paths.iter().all(|(_, known)| *known != path).then_some((None, path)));
        }
        Ok(paths)
    }

    /// Every fact table, with the definition of its cube. The cube's own comes first.
    pub(crate) fn parts(&self) -> Result<Vec<(Fact, Self)>> {
        let mut parts = vec![(Fact { table: self.fact.clone(), ..Fact::default() }, self.clone())];
        if let Some(twice) = name::repeated(self.facts.iter().map(|fact| fact.table.as_str())) {
            return Err(Error::invalid(format!("facts: `{twice}` is listed twice")));
        }
        for fact in &self.facts {
            match self.part(fact).within(|| format!("facts: `{}`", fact.table))? {
                Some(definition) => parts.push((fact.clone(), definition)),
                None => parts[0].0 = fact.clone(),
            }
        }
        let untimed = parts.iter().filter(|(fact, _)| !fact.is_timed()).flat_map(|(_, own)| &own.measures);
        name::repeated(untimed.map(|(own, _)| own.as_str())).map_or(Ok(parts.clone()), |twice| {
            Err(Error::invalid(format!(
                "facts: two tables have the measure `{twice}` for all times; give one a `grain`, `from` or `until`, or another name"
            )))
        })
    }

    /// `None` for the cube's own table.
    fn part(&self, fact: &Fact) -> Result<Option<Self>> {
        let time = self.time().map(|time| time.bare_name());
        if fact.is_timed() && time.is_none() {
            return Err(Error::invalid("`grain`, `from` and `until` need a dimension with `grains`"));
        }
        if fact.complete && fact.grain == Some(Grain::Week) {
            return Err(Error::invalid(
                "only its rows say on which day its weeks start, so it cannot be `complete`",
            ));
        }
        for end in fact.from.iter().chain(&fact.until) {
            Moment::parse(end, self.zone(), None)?;
        }
        if name::same(&fact.table, &self.fact) {
            let bare = Fact {
                table: fact.table.clone(),
                grain: fact.grain,
                from: fact.from.clone(),
                until: fact.until.clone(),
                complete: fact.complete,
                ..Fact::default()
            };
            return (bare == *fact).then_some(None).ok_or_else(|| {
                Error::invalid(
                    "it is the cube's own fact table, so it takes only grain, from, until and complete here",
                )
            });
        }
        name::position("table", &fact.table, self.tables.iter().map(|(own, _)| own.as_str()))?;
        let inherited = match &fact.dimensions {
            None => self.clone(),
            Some(own) => Self { dimensions: own.clone(), storage: self.storage.clone(), ..Self::default() },
        };
        let mut part = Self {
            name: format!(
                "{}{PART_MARK}{}",
                self.name,
                fact.table.replace(|next: char| !next.is_alphanumeric(), "_")
            ),
            fact: fact.table.clone(),
            filter: fact.filter.clone().or(inherited.filter),
            timezone: self.timezone,
            tables: self.tables.clone(),
            joins: fact.joins.clone().unwrap_or(inherited.joins),
            measures: fact.measures.clone(),
            groups: fact.groups.clone().unwrap_or(inherited.groups),
            folder: self.folder.clone(),
            expressions: Vec::new(),
            hierarchies: Vec::new(),
            facts: Vec::new(),
            segments: None,
            ..inherited
        };
        let used = part.tables.iter().filter(|(own, _)| {
            name::same(own, &part.fact) || part.joins.iter().any(|join| name::same(own, &join.table))
        });
        part.tables = used.cloned().collect();
        for own in &mut part.dimensions {
            let whole = self.dimensions.iter().find(|whole| name::same(&whole.bare_name(), &own.bare_name()));
            own.grains = whole.map_or(&own.grains, |whole| &whole.grains).clone();
            // Its own periods are stored too, so that the cube can say which of them it has. A week may start on any day.
            if let Some(grain) =
                fact.grain.filter(|_| time.as_ref().is_some_and(|time| name::same(time, &own.bare_name())))
            {
                let finest = if grain == Grain::Week { Grain::Day } else { grain };
                own.grains.retain(|&other| other > finest);
                own.grains.push(finest);
            }
        }
        let has = |wanted: &str| part.dimensions.iter().any(|own| name::same(&own.bare_name(), wanted));
        if let Some(time) = time.filter(|time| fact.is_timed() && !has(time)) {
            return Err(Error::invalid(format!("its dimensions must include `{time}`")));
        }
        part.segments = self.segments.clone().filter(|rules| has(&rules.column));
        Design::sampled(&part).map(|_| Some(part))
    }
}
