//! A cube's names, and what each stands for over one of its fact tables and that table's joins.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{self, Expr, Ident, SetExpr, TableWithJoins};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::ranges::{ON_THE_WALL, TIME_RANGE_IN};
use crate::error::{Error, Result};
use crate::expr::time::{GRAIN_FLOOR, IN_ZONE};
use crate::expr::{dialect, parse, walk};
use crate::model::{ColumnType, Definition, Fact, Grain, Join, JoinType, Zone, name};
use crate::sql::cube_model::CubeModel;
use crate::sql::held::{Held, generated};
use crate::sql::session::whole;
use crate::sql::standard::clauses::plain_table;
use crate::sql::tables::Tables;
use crate::sql::tokens::Tokens;
use crate::store::StoredDimension;

/// The column that a portable join adds to a table of copies.
const NEXT_COPY: &str = "next_copy__";

/// A cube as CUBE SELECT sees it.
pub struct Star {
    /// The cube's own fact table first.
    pub parts: Vec<(Fact, Arc<CubeModel>)>,
    /// The name that the query gives it.
    alias: String,
    portable: bool,
    /// The strings of the definition's SQL.
    held: RefCell<Held>,
}

#[derive(Clone, Copy)]
pub struct Part<'a> {
    star: &'a Star,
    pub fact: &'a Fact,
    pub model: &'a CubeModel,
}

pub fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name::fold(name))
}

impl Star {
    pub fn of(query: &ast::Query, tables: &Tables, portable: bool) -> Result<Self> {
        let from = if let SetExpr::Select(select) = &*query.body { &select.from[..] } else { &[] };
        let only = if let [TableWithJoins { relation, joins }] = from {
            joins.is_empty().then_some(relation)
        } else {
            None
        };
        let Some((written, alias)) = only.map(plain_table).transpose()?.flatten() else {
            return Err(Error::invalid("CUBE SELECT takes FROM and one cube, and fills in the joins itself"));
        };
        let star = Self::named(&written, tables)?;
        Ok(Self { alias: alias.unwrap_or(written), portable, ..star })
    }

    pub fn named(cube: &str, tables: &Tables) -> Result<Self> {
        let model = |cube: &str| {
            let names = tables.cubes.iter().map(|own| own.model.definition.name.as_str());
            Ok(tables.cubes[name::position("cube", cube, names)?].model.clone())
        };
        let parts = model(cube).and_then(|own: Arc<CubeModel>| own.definition.parts())?.into_iter();
        let parts = parts.map(|(fact, own)| Ok((fact, model(&own.name)?))).collect::<Result<_>>()?;
        Ok(Self { parts, alias: name::fold(cube), portable: false, held: RefCell::new(Held::new('d')) })
    }

    pub fn definition(&self) -> &Definition {
        &self.parts[0].1.definition
    }

    pub fn part(&self, at: usize) -> Part<'_> {
        Part { star: self, fact: &self.parts[at].0, model: &self.parts[at].1 }
    }

    pub fn all(&self) -> impl Iterator<Item = Part<'_>> {
        (0..self.parts.len()).map(|at| self.part(at))
    }

    /// The name that an expression is, if it is bare or follows the cube's.
    pub fn bare<'e>(&self, sql: &'e Expr) -> Option<&'e str> {
        match parse::name_parts(sql)? {
            [only] => Some(&only.value),
            [cube, own] if name::same(&cube.value, &self.alias) => Some(&own.value),
            _ => None,
        }
    }

    /// Parses some of the definition's SQL.
    pub fn parsed(&self, sql: &str) -> Result<Expr> {
        let mut tokens = generated(sql)?;
        for token in &mut tokens {
            if let Token::Word(word) = &mut token.token {
                word.value = word.value.to_lowercase();
            } else if token.token.to_string().ends_with('\'') {
                *token = self.held.borrow_mut().hold(std::slice::from_ref(token));
            }
        }
        whole(tokens, |parser| Ok(parser.parse_expr()?))
    }

    pub fn put_back(&self, tokens: &[TokenWithSpan]) -> Tokens {
        self.held.borrow().put_back(tokens)
    }

    /// Fails, with the nearest name or the choices, unless some fact table can say what a name means.
    pub fn check_name(&self, sql: &Expr) -> Result<()> {
        let Err(error) = self.part(0).key(sql) else { return Ok(()) };
        if self.all().any(|part| part.key(sql).is_ok()) {
            return Ok(());
        }
        let mut names =
            BTreeSet::from_iter(self.definition().expressions.iter().map(|(own, _)| own.as_str()));
        for (_, model) in &self.parts {
            let schema = model.reader.schema();
            names.extend(
                schema
                    .dimensions
                    .iter()
                    .map(|own| own.name.as_str())
                    .chain(schema.measures.iter().map(|own| own.name.as_str())),
            );
            names.extend(model.bound()?.tables.names());
        }
        let unknown = self.bare(sql).filter(|own| !names.iter().any(|known| name::same(known, own)));
        Err(unknown.map_or(error, |own| name::unknown("name", own, names)))
    }

    /// The dimension along which the fact tables take turns, at the grain that a name means. Its own name has none.
    pub fn time_at(&self, sql: &Expr) -> Option<Option<Grain>> {
        let (own, time) = (self.part(0).dimension(self.bare(sql)?)?, self.part(0).time()?);
        (own.declared == time.declared)
            .then(|| own.grain.filter(|_| own.name != time.name).map(|(grain, _)| grain))
    }
}

impl<'a> Part<'a> {
    fn dimension(self, wanted: &str) -> Option<&'a StoredDimension> {
        self.model.reader.schema().dimensions.iter().find(|own| name::same(&own.name, wanted))
    }

    /// Its finest grain of the cube's time.
    pub fn time(self) -> Option<&'a StoredDimension> {
        self.dimension(&self.star.definition().time()?.bare_name())
    }

    pub fn measure(self, wanted: &str) -> Option<&'a str> {
        self.model
            .definition
            .measures
            .iter()
            .find(|(own, _)| name::same(own, wanted))
            .map(|(_, sql)| sql.as_str())
    }

    fn qualified(self, mut sql: Expr) -> Result<Expr> {
        self.model.bound()?.tables.qualify(&mut sql).map(|()| sql)
    }

    /// Some of its definition's SQL, over its tables.
    pub fn own(self, sql: &str) -> Result<Expr> {
        self.qualified(self.star.parsed(sql)?)
    }

    /// A dimension's values as the files have them.
    pub fn raw(self, dimension: &StoredDimension) -> Result<Expr> {
        let declared = &self.model.definition.dimensions[dimension.declared];
        let sql = declared
            .expr
            .as_ref()
            .map_or_else(|| self.qualified(Expr::Identifier(quoted(&declared.name))), |sql| self.own(sql));
        sql.map(|sql| if declared.expr.is_some() { Expr::Nested(Box::new(sql)) } else { sql })
    }

    /// A dimension at a grain, as a cube stores it.
    pub fn stored_floor(self, dimension: &StoredDimension, grain: Grain) -> Result<Expr> {
        dialect::filled(
            &format!("{GRAIN_FLOOR}('{grain}', _1, '{}')", self.model.definition.zone()),
            &[self.raw(dimension)?],
        )
    }

    fn floored(self, dimension: &StoredDimension, grain: Grain) -> Result<Expr> {
        let template = match (self.star.portable, &dimension.kind) {
            (false, _) => return self.stored_floor(dimension, grain),
            (true, ColumnType::Date) => format!("cast(date_trunc('{grain}', _1) as date)"),
            (true, _) => format!("date_trunc('{grain}', _1)"),
        };
        dialect::filled(&template, &[self.raw(dimension)?])
    }

    /// A name's value, unless it is no dimension. One with grains is at its finest if it stands `alone`,
    /// and within an expression has all its digits.
    fn named(self, wanted: &str, alone: bool) -> Result<Option<Expr>> {
        let Some(whole) = self.star.part(0).dimension(wanted).or_else(|| self.dimension(wanted)) else {
            return Ok(None);
        };
        let owner = if self.star.part(0).dimension(wanted).is_some() { self.star.part(0) } else { self };
        let finest = owner.model.definition.dimensions[whole.declared].bare_name();
        let Some(own) = self.dimension(&finest) else {
            return Err(Error::invalid(format!("`{}` has no dimension `{finest}`", self.fact.table)));
        };
        let zone = self.model.definition.zone().of(&own.kind);
        Ok(Some(match whole.grain.filter(|_| alone || whole.name != finest) {
            Some((grain, _)) if own.kind == ColumnType::Date && whole.kind != own.kind => {
                dialect::filled("cast(_1 as timestamp)", &[self.floored(own, grain)?])?
            }
            Some((grain, _)) => self.floored(own, grain)?,
            None if own.grain.is_some() && zone != Zone::UTC && !self.star.portable => {
                dialect::filled(&format!("{IN_ZONE}(_1, '{zone}')"), &[self.raw(own)?])?
            }
            None => self.raw(own)?,
        }))
    }

    /// A key of a GROUP BY, over its tables.
    pub fn key(self, sql: &Expr) -> Result<Expr> {
        let alone = self.star.bare(sql).map(|own| self.named(own, true)).transpose()?.flatten();
        alone.map_or_else(|| self.value(sql, false), Ok)
    }

    /// An expression over its tables. In an aggregate, a column goes before a dimension of its name.
    pub fn value(self, sql: &Expr, columns_first: bool) -> Result<Expr> {
        let mut sql = sql.clone();
        walk::try_parts(&mut sql, |part| {
            if let Expr::Function(call) = part
                && call.name.to_string() == TIME_RANGE_IN
            {
                return self.give_zone(call);
            }
            if parse::name_parts(part).is_some() {
                let bare = self.star.bare(part).map(str::to_owned);
                let column = self
                    .qualified(part.clone())
                    .or_else(|error| self.qualified(Expr::Identifier(quoted(bare.as_ref().ok_or(error)?))));
                let dimension =
                    bare.filter(|_| !columns_first || column.is_err()).map(|own| self.named(&own, false));
                *part = dimension.transpose()?.flatten().map_or(column, Ok)?;
            }
            Ok(())
        })?;
        Ok(sql)
    }

    /// The ends of a range are in the cube's zone.
    fn give_zone(self, call: &mut ast::Function) -> Result<()> {
        let [column, _, _] = &dialect::arguments(call)[..] else { return Ok(()) };
        let column =
            whole(self.star.put_back(&generated(&column.to_string())?), |parser| Ok(parser.parse_expr()?))?;
        let instants = ColumnType::of(&self.model.bound()?.tables.bind(column)?.data_type)?.is_instant();
        let more = [self.model.definition.zone().to_string()]
            .into_iter()
            .chain((!instants).then(|| ON_THE_WALL.to_owned()));
        if let ast::FunctionArguments::List(list) = &mut call.args {
            let text = |text| ast::FunctionArgExpr::Expr(Expr::value(ast::Value::SingleQuotedString(text)));
            list.args.extend(more.map(text).map(ast::FunctionArg::Unnamed));
        }
        Ok(())
    }

    /// Its table, with the joins that `used` needs. Inner ones are always there, unless `all_rows` are wanted.
    pub fn from(self, used: &[Expr], all_rows: bool) -> Result<String> {
        let (definition, mut joins) = (&self.model.definition, Vec::new());
        let roles =
            |sql: &Expr| Vec::from_iter(parse::names(sql).into_iter().map(|parts| parts[0].value.clone()));
        let mut needed = BTreeSet::from_iter(used.iter().flat_map(roles));
        for (at, join) in definition.joins.iter().enumerate().rev() {
            if needed.contains(&name::fold(join.role())) || join.kind == JoinType::Inner && !all_rows {
                let (table, on) = self.joined(join)?;
                let mut on = self.star.parsed(&on)?;
                let scope = self.model.scope_of(at + 2)?;
                walk::try_parts(&mut on, |part| match parse::name_parts(part) {
                    Some([.., last]) if last.value != NEXT_COPY => scope.qualify(part),
                    _ => Ok(()),
                })?;
                needed.extend(roles(&on));
                joins.push(format!(
                    " {} join {table} on {on}",
                    if join.kind == JoinType::Inner { "inner" } else { "left" }
                ));
            }
        }
        Ok(table(&definition.fact, &definition.fact) + &String::from_iter(joins.into_iter().rev()))
    }

    /// A join's table and its condition. Another engine finds each copy's end in a subquery.
    fn joined(self, join: &Join) -> Result<(String, String)> {
        let definition = &self.model.definition;
        let Some(column) = definition.snapshot(join).filter(|_| self.star.portable) else {
            return Ok((table(&join.table, join.role()), definition.condition(join)));
        };
        let (copies, date, next) = (table(&join.table, "copies"), quoted(column), join.column(NEXT_COPY));
        let ends = format!(
            "select {date}, lead({date}) over (order by {date}) as {NEXT_COPY} from (select distinct {date} from {copies}) dates"
        );
        let all = format!(
            "(select copies.*, ends.{NEXT_COPY} from {copies} inner join ({ends}) ends on copies.{date} = ends.{date}) {}",
            quoted(join.role())
        );
        Ok(match &join.as_of {
            Some(time) => (
                all,
                format!(
                    "{} and ({time}) >= {} and ({next} is null or ({time}) < {next})",
                    join.on,
                    join.column(column)
                ),
            ),
            None => (all, format!("{} and {next} is null", join.on)),
        })
    }
}

fn table(table: &str, role: &str) -> String {
    let own = name::fold(table);
    let parts =
        Vec::from_iter(own.trim_start_matches("default.").split('.').map(|part| quoted(part).to_string()))
            .join(".");
    if parts == quoted(role).to_string() { parts } else { format!("{parts} {}", quoted(role)) }
}
