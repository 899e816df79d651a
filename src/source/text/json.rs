//! Records of JSON Lines. Numbers keep their spelling, so decimals stay exact.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error as _, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::fields::{Fields, Quoting, Span};
use crate::error::{Error, Result};
use crate::model::name;

pub fn split(mut text: String, first_line: u64) -> Result<Fields> {
    let (mut fields, mut unescaped) = (Fields::default(), String::new());
    let ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain([text.len()]);
    let records = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    for (line, record) in (first_line..).zip(records).filter(|(_, record)| !record.trim_ascii().is_empty()) {
        let mut json = serde_json::Deserializer::from_str(record);
        let row = Row { block: &text, fields: &mut fields, unescaped: &mut unescaped };
        json.deserialize_map(row).and_then(|()| json.end()).map_err(|error| {
            let why = error.to_string().replace(" at line 1 column", " at character");
            Error::data(format!("line {line}: {why}; JSON Lines has one whole object on each line"))
        })?;
        fields.lines.push(line);
        fields
            .columns
            .iter_mut()
            .filter(|column| column.len() < fields.lines.len())
            .for_each(|column| column.push(Span::NULL));
    }
    text.push_str(&unescaped);
    Ok(Fields { text, ..fields })
}

#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct Row<'a> {
    block: &'a str,
    fields: &'a mut Fields,
    unescaped: &'a mut String,
}

impl<'de> Visitor<'de> for Row<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut object: M) -> Result<(), M::Error> {
        let (Fields { names, columns, lines, .. }, mut likely) = (self.fields, 0);
        while let Some((Key(key), value)) = object.next_entry::<Key<'_>, &RawValue>()? {
            let known = names.get(likely).filter(|name| **name == key).map(|_| likely);
            let column =
                known.or_else(|| names.iter().position(|name| name::same(name, &key))).unwrap_or(names.len());
            if column == names.len() {
                names.push(key.to_string());
                columns.push(vec![Span::NULL; lines.len()]);
            } else if columns[column].len() > lines.len() {
                return Err(M::Error::custom(format!("the key `{key}` comes twice")));
            }
            let (value, start) = (value.get(), value.get().as_ptr().addr() - self.block.as_ptr().addr());
            columns[column].push(match value.as_bytes() {
                b"null" => Span::NULL,
                [b'"', inner @ .., _] if !inner.contains(&b'\\') => {
                    Span::new(start + 1..start + 1 + inner.len(), Quoting::Text)
                }
                [b'"', ..] => {
                    let moved = self.block.len() + self.unescaped.len();
                    self.unescaped
                        .push_str(&serde_json::from_str::<String>(value).map_err(M::Error::custom)?);
                    Span::new(moved..self.block.len() + self.unescaped.len(), Quoting::Text)
                }
                _ => Span::new(start..start + value.len(), Quoting::Bare),
            });
            likely = column + 1;
        }
        Ok(())
    }
}
