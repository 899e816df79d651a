//! A query as another engine must be given it, to compute the same from the raw tables.

mod meanings;

use std::fmt;
use std::str::FromStr;

use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, DataType, Expr, OrderByKind, TimezoneInfo, WindowType,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::held::Held;
use super::known::Moment;
use super::session::Session;
use super::tokens::Tokens;
use crate::error::{Error, Result};
use crate::expr::walk::{self, Node};
use crate::expr::{dialect, parse};
use crate::model::{Zone, name};

/// Another engine's SQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// DuckDB.
    DuckDb,
    /// PostgreSQL.
    Postgres,
    /// Spark SQL, 3.4 or later.
    Spark,
    /// Hive 3 or later.
    Hive,
}

const NAMES: [&str; 4] = ["duckdb", "postgres", "spark", "hive"];

impl FromStr for Dialect {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok([Self::DuckDb, Self::Postgres, Self::Spark, Self::Hive][name::position("dialect", text, NAMES)?])
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(NAMES[*self as usize])
    }
}

impl Session {
    /// The statements that give a query's rows in another engine, from tables of the same names. The query
    /// is the last. One before it sets the time zone, for a cube that has one; otherwise that must be UTC.
    pub fn rewrite(&self, sql: &str, dialect: Dialect) -> Result<Vec<String>> {
        let query = self.portable(self.prepare(sql)?.0, &*self.known.moment()?, dialect)?;
        let zone = query.zone.filter(|&zone| zone != Zone::UTC).map(|zone| dialect.zone_setting(zone));
        Ok(zone.into_iter().chain([query.text()?]).collect())
    }

    pub(super) fn portable(&self, tokens: Tokens, moment: &Moment, dialect: Dialect) -> Result<Portable> {
        let ((mut tokens, mut zones, _), mut held) = (self.expanded(tokens, moment, true)?, Held::new('p'));
        for token in &mut tokens {
            token.token = printable(token.token.clone())?;
            if matches!(&token.token, Token::SingleQuotedString(text) if text.contains(['\'', '\\'])) {
                *token = held.hold(std::slice::from_ref(token));
            }
        }
        let mut query = self.parsed(tokens)?;
        walk::nodes(&mut query, |node| {
            match node {
                Node::Query(query) => query.order_by.iter_mut().for_each(|order| {
                    if let OrderByKind::Expressions(terms) = &mut order.kind {
                        place_nulls(terms);
                    }
                }),
                Node::Expr(sql) => dialect.translate(sql)?,
                Node::Select(_) | Node::Table(_) => {}
            }
            Ok(())
        })?;
        zones.dedup();
        if zones.len() > 1 {
            return Err(Error::invalid("its cubes are in different time zones, and a session has one"));
        }
        Ok(Portable { syntax: query, zone: zones.pop(), held, dialect })
    }
}

/// A query that means the same in another engine.
pub(super) struct Portable {
    pub syntax: Box<ast::Query>,
    pub zone: Option<Zone>,
    /// The texts that printing the syntax would spoil.
    held: Held,
    dialect: Dialect,
}

impl Portable {
    pub fn text(&self) -> Result<String> {
        let tokens = self.held.put_back(&parse::tokens(&self.syntax.to_string())?);
        Ok(tokens.iter().map(|token| self.dialect.written(&token.token)).collect())
    }
}

/// Every kind of text as a plain one. Anything else with a quote or a backslash in it would not
/// stay one token when it is printed.
fn printable(token: Token) -> Result<Token> {
    let unsafe_text = match token {
        Token::SingleQuotedString(text)
        | Token::NationalStringLiteral(text)
        | Token::EscapedStringLiteral(text)
        | Token::UnicodeStringLiteral(text)
        | Token::DollarQuotedString(ast::DollarQuotedString { value: text, .. }) => {
            return Ok(Token::SingleQuotedString(text));
        }
        Token::Word(ref word) => word.value.contains(['\\', '"', '`']),
        ref other => other.to_string().contains(['\'', '"']),
    };
    match unsafe_text {
        true => Err(Error::invalid(format!("{token} cannot be written safely for another engine"))),
        false => Ok(token),
    }
}

/// Hive's and Spark's clients split statements, fill in variables and drop comments even within quotes,
/// and lose characters beyond ASCII.
fn escaped(text: &str) -> String {
    let each = text.encode_utf16().map(|unit| match char::from(unit as u8) {
        _ if unit > 127 => format!("\\u{unit:04x}"),
        next if next.is_ascii_control() || "\\'\";$".contains(next) => format!("\\{unit:03o}"),
        next => next.to_string(),
    });
    String::from_iter(each).replace("--", "\\055\\055")
}

/// Engines differ on where NULL goes. Here it is the greatest.
fn place_nulls(terms: &mut [ast::OrderByExpr]) {
    for options in terms.iter_mut().map(|term| &mut term.options) {
        options.nulls_first.get_or_insert(options.asc == Some(false));
    }
}

impl Dialect {
    pub(super) fn zone_setting(self, zone: Zone) -> String {
        match self {
            Self::Hive => format!("SET hive.local.time.zone={zone}"),
            _ => format!("SET TIME ZONE '{zone}'"),
        }
    }

    pub(super) fn is_hadoops(self) -> bool {
        matches!(self, Self::Spark | Self::Hive)
    }

    fn written(self, token: &Token) -> String {
        match token {
            Token::SingleQuotedString(text) if self.is_hadoops() => format!("'{}'", escaped(text)),
            Token::SingleQuotedString(text) => format!("'{}'", text.replace('\'', "''")),
            Token::Word(word) if word.quote_style.is_some() => {
                let (quote, name) = (if self.is_hadoops() { "`" } else { "\"" }, &word.value);
                let plain = name
                    .chars()
                    .all(|next| next.is_ascii_lowercase() || next.is_ascii_digit() || next == '_')
                    && name.contains('_')
                    && name.starts_with(char::is_alphabetic);
                match Token::make_word(name, None) {
                    Token::Word(bare) if plain && bare.keyword == Keyword::NoKeyword => name.clone(),
                    _ => format!("{quote}{}{quote}", name.replace(quote, &quote.repeat(2))),
                }
            }
            other => other.to_string(),
        }
    }

    fn data_type(self, kind: &mut DataType) {
        *kind = match kind {
            DataType::Varchar(_) | DataType::Char(_) | DataType::String(_) | DataType::Text
                if self.is_hadoops() =>
            {
                DataType::String(None)
            }
            DataType::Varchar(_) | DataType::Char(_) | DataType::String(_) => DataType::Text,
            DataType::Double(_) | DataType::DoublePrecision if self == Self::Postgres => {
                DataType::DoublePrecision
            }
            DataType::DoublePrecision => DataType::Double(ast::ExactNumberInfo::None),
            DataType::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) if self == Self::Spark => {
                DataType::Timestamp(None, TimezoneInfo::None)
            }
            DataType::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) if self == Self::Hive => {
                DataType::Custom(ast::Ident::new("timestamplocaltz").into(), Vec::new())
            }
            DataType::Timestamp(_, TimezoneInfo::None) if self == Self::Spark => DataType::TimestampNtz(None),
            _ => return,
        };
    }

    fn translate(self, sql: &mut Expr) -> Result<()> {
        let double = if self == Self::Postgres { "double precision" } else { "double" };
        let (template, arguments) = match sql {
            Expr::Cast { kind, data_type, expr, .. } => {
                self.data_type(data_type);
                if *kind == ast::CastKind::DoubleColon {
                    *kind = ast::CastKind::Cast;
                }
                // These two round a fraction where the others, and cubekv, cut it.
                let whole = matches!(
                    data_type,
                    DataType::Int(_) | DataType::Integer(_) | DataType::BigInt(_) | DataType::SmallInt(_)
                );
                if !whole || self.is_hadoops() {
                    return Ok(());
                }
                (format!("cast(trunc(cast(_1 as decimal(38, 12))) as {data_type})"), vec![(**expr).clone()])
            }
            Expr::TypedString(typed) => {
                self.data_type(&mut typed.data_type);
                return Ok(());
            }
            Expr::Nested(inner)
                if matches!(
                    **inner,
                    Expr::Nested(_)
                        | Expr::CompoundIdentifier(_)
                        | Expr::Identifier(_)
                        | Expr::Function(_)
                        | Expr::Value(_)
                ) =>
            {
                *sql = (**inner).clone();
                return Ok(());
            }
            Expr::BinaryOp { left, op: BinaryOperator::Divide, right } => {
                (format!("cast(_1 as {double}) / nullif(_2, 0)"), vec![(**left).clone(), (**right).clone()])
            }
            Expr::BinaryOp { left, op: BinaryOperator::Modulo, right } => {
                ("_1 % nullif(_2, 0)".to_owned(), vec![(**left).clone(), (**right).clone()])
            }
            Expr::Extract { field, expr, .. } => (
                meanings::of_unit("date_part", &field.to_string(), self)?,
                vec![Expr::value(ast::Value::Null), (**expr).clone()],
            ),
            Expr::Function(call) => {
                if let Some(WindowType::WindowSpec(window)) = &mut call.over {
                    place_nulls(&mut window.order_by);
                }
                if let Some(filter) = call.filter.take_if(|_| self == Self::Hive) {
                    let mut given = dialect::arguments(call);
                    let value = given
                        .first()
                        .map_or(Expr::value(ast::Value::Boolean(true)), |first| (**first).clone());
                    let guarded = dialect::filled("case when _1 then _2 end", &[*filter, value])?;
                    match (given.first_mut(), guarded) {
                        (Some(first), guarded) => **first = guarded,
                        (None, guarded) => *sql = dialect::filled("count(_1)", &[guarded])?,
                    }
                    return self.translate(sql);
                }
                let Some(template) = meanings::of(call, self)? else { return Ok(()) };
                let given = Vec::from_iter(dialect::arguments(call).into_iter().map(|own| own.clone()));
                let mut meant = dialect::filled(&template, &given)?;
                match &mut meant {
                    Expr::Function(outer) => {
                        (outer.filter, outer.over) = (call.filter.take(), call.over.take())
                    }
                    _ if call.filter.is_some() || call.over.is_some() => {
                        return Err(meanings::lacking(&call.name.to_string(), self));
                    }
                    _ => {}
                }
                *sql = meant;
                return Ok(());
            }
            _ => return Ok(()),
        };
        *sql = Expr::Nested(Box::new(dialect::filled(&template, &arguments)?));
        Ok(())
    }
}
