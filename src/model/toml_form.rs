//! A definition's TOML: the short string forms, and errors that suggest the nearest key.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

use super::location::has_secret;
use super::name;
use crate::error::{Error, Result};

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        // serde words these as "unknown field `a`, expected one of `b`, `c`".
        let mut quoted = error.message().split('`').skip(1).step_by(2);
        let hint = match quoted.next() {
            Some(wrong) if error.message().starts_with("unknown") => name::suggestion(wrong, quoted),
            _ => String::new(),
        };
        let hint = if hint.ends_with('?') { hint.as_str() } else { "" };
        let shown = error.to_string();
        let secret =
            ["secret", "password", "token", "access_key"].map(|word| shown.to_lowercase().contains(word));
        match error.span().filter(|_| secret.contains(&true) || has_secret(&shown)) {
            Some(span) => {
                let line = text.bytes().take(span.start).filter(|&next| next == b'\n').count() + 1;
                Error::invalid(format!("line {line}, which may hold a secret: {}", error.message()))
            }
            None => Error::invalid(format!("{shown}{hint}").trim_end()),
        }
    })
}

/// A definition as a person would lay it out.
pub fn write(mut definition: Table) -> String {
    let shorten = |value: &mut Value, only: &str| {
        if let Some(short) =
            value.as_table().filter(|table| table.len() == 1).and_then(|table| table.get(only))
        {
            *value = short.clone();
        }
    };
    let dimensions = definition.get_mut("dimensions").and_then(Value::as_array_mut);
    dimensions.into_iter().flatten().for_each(|dimension| shorten(dimension, "name"));
    let tables = definition.get_mut("tables").and_then(Value::as_table_mut);
    tables.into_iter().flatten().for_each(|(_, table)| shorten(table, "path"));

    let (mut top, mut sections) = (String::new(), String::new());
    let lines = |table: &Table| String::from_iter(table.iter().map(|(key, value)| entry(key, value)));
    for (key, value) in &definition {
        match value {
            Value::Table(table) if table.is_empty() && key != "measures" => {}
            Value::Table(table) => sections += &format!("\n[{key}]\n{}", lines(table)),
            Value::Array(tables) if ["joins", "facts", "groups"].contains(&key.as_str()) => {
                let each = tables.iter().filter_map(Value::as_table);
                sections.extend(each.map(|table| format!("\n[[{key}]]\n{}", lines(table))));
            }
            _ => top += &entry(key, value),
        }
    }
    top + &sections
}

/// A long list has a line for each item.
fn entry(key: &str, value: &Value) -> String {
    let key = Table::from_iter([(key.to_owned(), 0.into())]).to_string();
    let (key, line) = (key.trim_end().trim_end_matches('0'), value.to_string());
    match value.as_array().filter(|_| key.len() + line.len() > 100) {
        Some(items) => {
            format!("{key}[\n{}]\n", String::from_iter(items.iter().map(|item| format!("  {item},\n"))))
        }
        None => format!("{key}{line}\n"),
    }
}

/// Lets serde write and read these types as their `Display` and `FromStr` do.
macro_rules! as_text {
    ($($kind:ty),*) => {$(
        impl TryFrom<String> for $kind {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl From<$kind> for String {
            fn from(value: $kind) -> Self {
                value.to_string()
            }
        }
    )*};
}
pub(super) use as_text;

pub fn list<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + for<'a> From<&'a str>,
{
    Ok(Vec::<Short<T>>::deserialize(deserializer)?.into_iter().map(|item| item.0).collect())
}

pub fn some_list<'de, D, T>(deserializer: D) -> Result<Option<Vec<T>>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + for<'a> From<&'a str>,
{
    list(deserializer).map(Some)
}

pub fn short_pairs<'de, D, T>(deserializer: D) -> Result<Vec<(String, T)>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + for<'a> From<&'a str>,
{
    let entries: Vec<(String, Short<T>)> = pairs::deserialize(deserializer)?;
    Ok(entries.into_iter().map(|(key, item)| (key, item.0)).collect())
}

/// A table that may be written as one string. An untagged enum would hide which key was wrong.
struct Short<T>(T);

impl<'de, T: Deserialize<'de> + for<'a> From<&'a str>> Deserialize<'de> for Short<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShortVisitor(PhantomData))
    }
}

struct ShortVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + for<'a> From<&'a str>> Visitor<'de> for ShortVisitor<T> {
    type Value = Short<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a table")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Short<T>, E> {
        Ok(Short(text.into()))
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<Short<T>, M::Error> {
        T::deserialize(de::value::MapAccessDeserializer::new(map)).map(Short)
    }
}

/// A TOML table as its keys and values, in the order written.
pub mod pairs {
    use serde::{Serialize, Serializer};

    use super::{Deserialize, Deserializer, MapAccess, PhantomData, Visitor, fmt};

    pub fn serialize<S: Serializer, T: Serialize>(pairs: &[(String, T)], to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(pairs.iter().map(|(key, value)| (key, value)))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
        from: D,
    ) -> Result<Vec<(String, T)>, D::Error> {
        from.deserialize_map(PairsVisitor(PhantomData))
    }

    struct PairsVisitor<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for PairsVisitor<T> {
        type Value = Vec<(String, T)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a table")
        }

        fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
}
