//! What keeps a server's client to reading, and its query within its time and memory.
//!
//! DataFusion's pool counts only sorts, joins and aggregates. The other ways to ask for much are met here.

use datafusion::sql::sqlparser::ast::{self, BinaryOperator as Op, VisitMut};
use datafusion::sql::sqlparser::keywords::Keyword as K;
use datafusion::sql::sqlparser::tokenizer::Token;
use foldhash::HashMap;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, ErrorKind, Result};
use crate::expr::{dialect, walk};
use crate::lookup::{Filter, Reader};

/// The functions whose result is as large as they are told, and from which argument on they are told.
const SIZED: [(&str, usize); 10] = [
    ("repeat", 1),
    ("lpad", 1),
    ("rpad", 1),
    ("space", 0),
    ("range", 0),
    ("generate_series", 0),
    ("array_repeat", 1),
    ("list_repeat", 1),
    ("array_resize", 1),
    ("list_resize", 1),
];
const LARGEST_SIZE: u16 = 1000;
/// The time to plan a chain of arithmetic grows with the cube of its length, and planning cannot be stopped.
const LONGEST_CHAIN: usize = 100;
/// About what one value of a cube's answer takes, as a code or a state and then in an array.
const VALUE_BYTES: f64 = 32.0;

/// What is left to one query.
#[derive(Clone, Default)]
pub struct Allowance {
    pub stop: CancellationToken,
    /// For the answers of cubes, if those are limited.
    pub bytes: Option<usize>,
}

impl Allowance {
    /// Takes what a read of so many measures may need, before it is made.
    pub fn take(
        &mut self,
        reader: &Reader,
        by: &[usize],
        measures: usize,
        filter: &Filter<'_>,
    ) -> Result<()> {
        if self.stop.is_cancelled() {
            return Err(Error::cancelled());
        }
        let Some(left) = &mut self.bytes else { return Ok(()) };
        let combinations = reader.catalog().segments.iter().map(|segment| {
            let values = |&at: &usize| segment.dimensions.get(at).map_or(segment.rows, |own| own.values + 1);
            by.iter().map(|at| values(at) as f64).product::<f64>().min(segment.rows as f64)
        });
        let bytes = |rows: f64| (rows * VALUE_BYTES * (by.len() + measures) as f64) as usize;
        let mut rows: f64 = combinations.sum();
        if bytes(rows) > *left / 64 {
            rows = rows.min(reader.cost(by, filter)?);
        }
        *left = left.checked_sub(bytes(rows)).ok_or_else(|| {
            Error::limit(format!(
                "an answer of about {rows:.0} rows needs more than the query's memory limit; filter it, group it by less, or raise --memory"
            ))
        })?;
        Ok(())
    }
}

/// Names a refusal for what it is. Whatever is no query would fail to parse in any case.
pub fn check_verb(first: &Token) -> Result<()> {
    let writes =
        [K::ALTER, K::COPY, K::CREATE, K::DELETE, K::DROP, K::INSERT, K::MERGE, K::TRUNCATE, K::UPDATE];
    match first {
        Token::Word(word) if writes.contains(&word.keyword) => Err(Error::new(
            ErrorKind::Forbidden,
            format!("the server is read-only, and does not run {}", word.value.to_uppercase()),
        )),
        _ => Ok(()),
    }
}

/// Operators count as a chain wherever one stands within another's operand.
fn check_chains(tree: &mut impl VisitMut) -> Result<()> {
    let mut lengths = HashMap::<*const ast::Expr, usize>::default();
    walk::try_parts(tree, |sql| {
        if let ast::Expr::BinaryOp {
            op: Op::Plus | Op::Minus | Op::Multiply | Op::Divide | Op::Modulo, ..
        } = sql
        {
            let mut within = 0;
            walk::parts(sql, |part| {
                within = lengths.get(&std::ptr::from_ref(part)).map_or(within, |&own| own.max(within))
            });
            if within >= LONGEST_CHAIN {
                return Err(Error::limit(format!(
                    "on a server, a chain has at most {LONGEST_CHAIN} arithmetic operators"
                )));
            }
            lengths.insert(sql, within + 1);
        }
        Ok(())
    })
}

/// Refuses a call that could make a value of any size, and arithmetic that would take minutes to plan.
pub fn check_sizes(tree: &mut impl VisitMut) -> Result<()> {
    let sized = |sql: &ast::Expr| {
        let ast::Expr::Function(call) = sql else { return None };
        let called = call.name.0.last()?.as_ident()?;
        SIZED.into_iter().find(|(name, _)| called.value.eq_ignore_ascii_case(name))
    };
    check_chains(tree)?;
    walk::try_parts(tree, |sql| {
        let (Some((name, from)), ast::Expr::Function(call)) = (sized(sql), sql) else {
            return Ok(());
        };
        let (mut arguments, mut nested) = (dialect::arguments(call), false);
        arguments.iter_mut().for_each(|own| walk::parts(*own, |part| nested |= sized(part).is_some()));
        let small = |size: &&mut ast::Expr| {
            size.to_string().trim_matches(['(', ')']).parse().is_ok_and(|size: u16| size <= LARGEST_SIZE)
        };
        let mut sizes = arguments.iter().skip(from).take(2 - from).peekable();
        if !nested && sizes.peek().is_some() && sizes.all(small) {
            return Ok(());
        }
        Err(Error::limit(format!(
            "on a server, {name} takes a constant size of at most {LARGEST_SIZE}, and no other such call inside it"
        )))
    })
}
