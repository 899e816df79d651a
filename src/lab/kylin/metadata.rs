//! Kylin's cube, model and table JSON, as far as a definition has a use for it.

use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::{Error, Place, Result};
use crate::source::read_to_string;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Cube {
    pub name: String,
    pub model_name: String,
    pub null_string: Vec<String>,
    pub dimensions: Vec<Dimension>,
    pub measures: Vec<Measure>,
    pub rowkey: Rowkey,
    pub aggregation_groups: Vec<Group>,
    pub mandatory_dimension_set_list: Vec<Vec<String>>,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Dimension {
    pub name: String,
    pub table: String,
    pub column: String,
    pub derived: Vec<String>,
}

#[derive(Deserialize)]
pub struct Measure {
    pub name: String,
    pub function: Function,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function {
    pub expression: String,
    pub parameter: Option<Box<Parameter>>,
    pub returntype: String,
}

#[derive(Deserialize)]
pub struct Parameter {
    pub value: String,
    pub next_parameter: Option<Box<Parameter>>,
}

#[derive(Default, Deserialize)]
pub struct Rowkey {
    pub rowkey_columns: Vec<RowkeyColumn>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RowkeyColumn {
    pub column: String,
    pub encoding: String,
    #[serde(rename = "isShardBy")]
    pub is_shard_by: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Group {
    pub includes: Vec<String>,
    pub select_rule: Rule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rule {
    pub hierarchy_dims: Vec<Vec<String>>,
    pub mandatory_dims: Vec<String>,
    pub joint_dims: Vec<Vec<String>>,
    pub dim_cap: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Model {
    pub name: String,
    pub fact_table: String,
    pub lookups: Vec<Lookup>,
    pub filter_condition: String,
    pub partition_desc: Partition,
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Partition {
    pub partition_date_column: String,
}

#[derive(Deserialize)]
pub struct Lookup {
    pub table: String,
    pub alias: Option<String>,
    pub join: Join,
}

#[derive(Deserialize)]
pub struct Join {
    #[serde(rename = "type")]
    pub kind: String,
    pub primary_key: Vec<String>,
    pub foreign_key: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Table {
    pub database: String,
    pub name: String,
    pub columns: Vec<Column>,
}

#[derive(Deserialize)]
pub struct Column {
    pub name: String,
    pub datatype: String,
}

/// Every JSON file of one of the metadata's folders, in order of name.
pub fn read_all<T: DeserializeOwned>(folder: &Path) -> Result<Vec<T>> {
    let mut paths: Vec<_> =
        std::fs::read_dir(folder).at(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("json")));
    paths.sort();
    let read = |path: &Path| {
        let parsed = serde_json::from_str(&without_placeholders(&read_to_string(path)?));
        parsed.and_then(|value| serde_json::from_value(without_nulls(value))).map_err(Error::data).at(path)
    };
    paths.iter().map(|path| read(path)).collect()
}

/// Kylin ships templates with a bare `%name%` for a value. Each becomes null.
fn without_placeholders(text: &str) -> String {
    let (mut plain, mut characters, mut quoted) = (String::new(), text.chars(), false);
    while let Some(next) = characters.next() {
        match next {
            '%' if !quoted => plain.push_str(characters.find(|&end| end == '%').map_or("%", |_| "null")),
            '\\' if quoted => plain.extend([next].into_iter().chain(characters.next())),
            _ => plain.push(next),
        }
        quoted ^= next == '"';
    }
    plain
}

/// To Kylin a null is the same as a missing key.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(all) => all
            .into_iter()
            .filter(|(_, own)| !own.is_null())
            .map(|(key, own)| (key, without_nulls(own)))
            .collect(),
        Value::Array(all) => all.into_iter().map(without_nulls).collect(),
        other => other,
    }
}
