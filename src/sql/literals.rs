//! Splits a statement's text into its literals and the rest, far faster than it could be tokenised.
//!
//! It takes only whole numbers, truths and plain strings, and gives up at anything that it might read
//! otherwise than the tokeniser does. So two texts with one skeleton differ in just those tokens.

use std::borrow::Cow;

use crate::model::Value;

const LONGEST_TEXT: usize = 4096;
/// The bytes that go on a name or a number.
const IN_WORD: [bool; 256] = {
    let (mut table, mut at) = ([false; 256], 0);
    while at < table.len() {
        table[at] = (at as u8).is_ascii_alphanumeric()
            || matches!(at as u8, b'_' | b'$' | b'.' | b'@' | b'#' | 128..);
        at += 1;
    }
    table
};

pub struct Skeleton<'a> {
    /// The statement, with a NUL for each literal's content.
    pub(super) text: String,
    pub(super) literals: Vec<Value<'a>>,
}

impl Skeleton<'_> {
    pub fn into_owned(self) -> Skeleton<'static> {
        Skeleton { text: self.text, literals: self.literals.into_iter().map(Value::into_owned).collect() }
    }

    /// The statement's parameters, and then its literals.
    pub(super) fn values<'v>(&'v self, given: &'v [Value<'v>]) -> Cow<'v, [Value<'v>]> {
        match (given, &self.literals[..]) {
            (only, []) | ([], only) => only.into(),
            (given, literals) => [given, literals].concat().into(),
        }
    }
}

pub fn skeleton(sql: &str) -> Option<Skeleton<'_>> {
    let bytes = Some(sql.as_bytes()).filter(|bytes| bytes.len() <= LONGEST_TEXT)?;
    if memchr::memchr3(0, b'\\', b'?', bytes).is_some() {
        return None;
    }
    let in_word = |byte: &u8| IN_WORD[usize::from(*byte)];
    let (mut rest, mut copied, mut at) = (String::with_capacity(sql.len()), 0, 0);
    let mut literals = Vec::new();
    while let Some(&byte) = bytes.get(at) {
        let start = at;
        at += 1;
        let (content, value) = match byte {
            b'\'' | b'"' | b'`' => {
                at += memchr::memchr(byte, &bytes[at..])? + 1;
                // A letter before a quote makes another kind of string, and two quotes are one.
                if bytes.get(at) == Some(&byte)
                    || bytes[..start].last().is_some_and(|last| in_word(last) && *last != b'.')
                {
                    return None;
                }
                if byte != b'\'' {
                    continue;
                }
                (start + 1..at - 1, sql[start + 1..at - 1].into())
            }
            _ if in_word(&byte) => {
                at += bytes[at..].iter().take_while(|byte| in_word(byte)).count();
                let word = &sql[start..at];
                match byte {
                    b'0'..=b'9' => (start..at, word.parse::<i64>().ok()?.into()),
                    _ if word.eq_ignore_ascii_case("true") => (start..at, true.into()),
                    _ if word.eq_ignore_ascii_case("false") => (start..at, false.into()),
                    _ => continue,
                }
            }
            b'-' | b'/' if matches!(bytes.get(at), Some(b'-' | b'*')) => return None,
            _ => continue,
        };
        rest.extend([&sql[copied..content.start], "\0"]);
        copied = content.end;
        literals.push(value);
    }
    Some(Skeleton { text: rest + &sql[copied..], literals })
}
