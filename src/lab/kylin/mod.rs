//! Kylin's metadata as a definition. Whatever has no counterpart is listed in the notes.

mod metadata;
mod star;

use std::path::PathBuf;

use serde_json::{Map, Value};

use self::metadata::{Cube, Function, Model, read_all};
use self::star::{Column, Star};
use super::proposal::{Proposal, fresh_name};
use crate::error::{Error, Place, Result};
use crate::model::{Definition, Dimension, Encoding, Group, Table, name};

/// Keys that say nothing of what is stored. A model's lists of columns only offer them to its cubes.
const BOOKKEEPING: [&str; 11] = [
    "uuid",
    "last_modified",
    "version",
    "is_draft",
    "description",
    "signature",
    "owner",
    "capacity",
    "project",
    "dimensions",
    "metrics",
];

/// Reads a cube of Kylin 2, 3 or 4 from a folder that has `cube_desc`, `model_desc` and `table`.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct KylinImport {
    folder: PathBuf,
    cube: Option<String>,
    data: Option<PathBuf>,
    encoding: Option<String>,
}

struct Import<'a> {
    cube: &'a Cube,
    star: Star<'a>,
    definition: Definition,
    /// The column of each dimension, in the definition's order. The stored ones come first.
    columns: Vec<Column>,
    lost: Vec<String>,
}

impl KylinImport {
    /// An import from this folder.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), ..Self::default() }
    }

    /// Names the cube, where there are several.
    pub fn cube(self, name: Option<String>) -> Self {
        Self { cube: name, ..self }
    }

    /// Names the folder of the tables' files, in place of `data` beside the metadata.
    pub fn data(self, folder: Option<PathBuf>) -> Self {
        Self { data: folder, ..self }
    }

    /// Names the character encoding of the text files, in place of UTF-8.
    pub fn encoding(self, label: Option<String>) -> Self {
        Self { encoding: label, ..self }
    }

    /// Writes the definition. Reads none of the tables' rows.
    pub fn run(&self) -> Result<Proposal> {
        let (cubes, models): (Vec<Cube>, Vec<Model>) =
            (read_all(&self.folder.join("cube_desc"))?, read_all(&self.folder.join("model_desc"))?);
        let (tables, names) =
            (read_all(&self.folder.join("table"))?, cubes.iter().map(|cube| cube.name.as_str()));
        let cube = match (&self.cube, &cubes[..]) {
            (Some(wanted), _) => &cubes[name::position("cube", wanted, names)?],
            (None, [only]) => only,
            (None, []) => {
                return Err(Error::invalid(format!(
                    "{} has no JSON file",
                    self.folder.join("cube_desc").display()
                )));
            }
            (None, _) => {
                return Err(Error::invalid(format!(
                    "name one of the cubes {}",
                    Vec::from_iter(names).join(", ")
                )));
            }
        };
        let model = &models
            [name::position("model", &cube.model_name, models.iter().map(|model| model.name.as_str()))?];
        let filter = Some(model.filter_condition.trim().to_owned()).filter(|filter| !filter.is_empty());
        let definition =
            Definition { name: fresh_name(&cube.name, [].iter()), filter, ..Definition::default() };
        let mut import = Import {
            cube,
            star: Star::new(model, &tables)?,
            definition,
            columns: Vec::new(),
            lost: Vec::new(),
        };

        let (data, mut remarks) = (self.data.clone().unwrap_or_else(|| self.folder.join("data")), Vec::new());
        let nulls = ["\\N".to_owned()].into_iter().chain(cube.null_string.iter().cloned()).collect();
        let text = Table { nulls, encoding: self.encoding.clone(), ..Table::default() };
        import.definition.tables = import.star.tables(&data, &text, &mut remarks)?;
        import.star.join(model, &mut import.definition)?;
        import.dimensions().within(|| "dimensions")?;
        import.groups().within(|| "aggregation_groups")?;
        for measure in &cube.measures {
            import
                .measure(&measure.name, &measure.function)
                .within(|| format!("measure {}", measure.name))?;
        }
        if import.definition.measures.is_empty() {
            import.definition.measures.push((import.fresh("rows"), "count(*)".to_owned()));
        }
        let time = &model.partition_desc.partition_date_column;
        import.lost.extend((!time.is_empty()).then(|| {
            format!("The partition by {time}, which names no period. The cube is one segment until it has [segments].")
        }));
        import.lost.extend(unread("cube", &cube.rest).chain(unread("model", &model.rest)));
        let planned = import.definition.plan().map(|cuboids| format!("It has {} cuboids.", cuboids.len()));
        remarks.push(planned.unwrap_or_else(|error| format!("It must be mended before it builds: {error}.")));
        let notes = vec![
            (format!("From the Kylin cube {}", cube.name), remarks),
            ("Not carried over".to_owned(), import.lost),
        ];
        Ok(Proposal { definition: import.definition, notes })
    }
}

/// The settings that have a value and no counterpart.
fn unread<'a>(owner: &'a str, rest: &'a Map<String, Value>) -> impl Iterator<Item = String> + 'a {
    let is_set = |value: &Value| !["0", "false", "[]", "{}", "\"\""].contains(&value.to_string().as_str());
    let own = rest.iter().filter(move |(key, value)| is_set(value) && !BOOKKEEPING.contains(&key.as_str()));
    own.map(move |(key, value)| format!("The {owner}'s {key}: {value:#}"))
}

impl Import<'_> {
    fn fresh(&self, title: &str) -> String {
        let (dimensions, measures) = (self.definition.dimensions.iter(), self.definition.measures.iter());
        fresh_name(title, dimensions.map(|own| &own.name).chain(measures.map(|(own, _)| own)))
    }

    fn add_dimension(&mut self, column: Column, title: Option<&str>, derived: bool) -> String {
        let (bare, is_plain) = (self.star.bare(column), self.star.is_plain(column));
        let own = if is_plain { bare.clone() } else { format!("{}_{bare}", self.star.alias(column)) };
        let name = self.fresh(title.filter(|title| !name::same(title, &bare)).unwrap_or(&own));
        let expr = (name != bare || !is_plain).then(|| self.star.sql(column));
        self.definition.dimensions.push(Dimension {
            name: name.clone(),
            expr,
            derived,
            ..Dimension::default()
        });
        self.columns.push(column);
        name
    }

    /// A name that several tables have means the one of `known` that has it, unless the fact table's is among them.
    fn among(&self, written: &str, known: impl Iterator<Item = Column>) -> Result<Column> {
        let (plain, namesakes) =
            (self.star.column(written, 0), known.filter(|&own| name::same(&self.star.bare(own), written)));
        match (plain, &Vec::from_iter(namesakes)[..]) {
            (Err(_), &[only]) => Ok(only),
            (plain, _) => plain,
        }
    }

    /// The rowkey's columns are stored. Kylin has put each derived dimension's foreign key among them.
    fn dimensions(&mut self) -> Result<()> {
        let qualified = |table: &str, column: &str| match table.is_empty() || column.contains('.') {
            true => self.star.column(column, 0),
            false => self.star.column(&format!("{table}.{column}"), 0),
        };
        let (mut titles, mut derived) = (Vec::new(), Vec::new());
        for own in &self.cube.dimensions {
            derived.extend(
                own.derived.iter().map(|column| qualified(&own.table, column)).collect::<Result<Vec<_>>>()?,
            );
            if own.derived.is_empty() && own.column != "{FK}" {
                titles.push((
                    qualified(&own.table, &own.column)?,
                    Some(name::last(&own.name)).filter(|title| !title.is_empty()),
                ));
            }
        }
        for key in &self.cube.rowkey.rowkey_columns {
            let column = self.among(&key.column, titles.iter().map(|&(own, _)| own))?;
            let name = self.add_dimension(
                column,
                titles.iter().find(|(own, _)| *own == column).and_then(|&(_, title)| title),
                false,
            );
            let written = key.encoding.split_once(':').map_or(key.encoding.clone(), |(word, size)| {
                format!("{}({size})", if name::same(word, "int") { "integer" } else { word })
            });
            let (kind, rowkey) = (self.star.kind(column), &mut self.definition.rowkey);
            match written.parse::<Encoding>().ok().filter(|encoding| encoding.suits(&kind)) {
                Some(encoding) if encoding == Encoding::default_for(&kind) => {}
                Some(encoding) => rowkey.encodings.push((name.clone(), encoding)),
                None => self.lost.push(format!(
                    "The encoding {} of {}, a {kind}. It has the default.",
                    key.encoding, key.column
                )),
            }
            rowkey.shard_by = rowkey.shard_by.take().or(key.is_shard_by.then(|| name.clone()));
            rowkey.order.push(name);
        }
        for column in derived.into_iter().chain(titles.iter().map(|&(own, _)| own)) {
            if !self.columns.contains(&column) {
                self.add_dimension(column, None, true);
            }
        }
        Ok(())
    }

    fn names(&self, written: &[String]) -> Result<Vec<String>> {
        let stored = self.columns[..self.definition.rowkey.order.len()].iter().copied();
        let one = |written: &String| {
            let column = self.among(written, stored.clone())?;
            let at = stored.clone().position(|own| own == column);
            at.map(|at| self.definition.dimensions[at].name.clone())
                .ok_or_else(|| Error::data(format!("`{written}` is not in the rowkey")))
        };
        written.iter().map(one).collect()
    }

    fn groups(&mut self) -> Result<()> {
        let lists = |all: &[Vec<String>]| {
            all.iter()
                .filter(|list| !list.is_empty())
                .map(|list| self.names(list))
                .collect::<Result<Vec<_>>>()
        };
        let (mut groups, listed) = (Vec::new(), lists(&self.cube.mandatory_dimension_set_list)?);
        for metadata::Group { includes, select_rule: rule } in &self.cube.aggregation_groups {
            groups.push(Group {
                includes: Some(self.names(includes)?),
                mandatory: self.names(&rule.mandatory_dims)?,
                hierarchies: lists(&rule.hierarchy_dims)?,
                joints: lists(&rule.joint_dims)?,
                max_dimensions: Some(rule.dim_cap).filter(|&cap| cap > 0),
                order: Vec::new(),
            });
        }
        self.lost.extend(groups.iter().any(|group| group.max_dimensions.is_some()).then(|| {
            "How dim_cap counts. As max_dimensions, it counts a joint or a hierarchy once and a mandatory \
             dimension not at all, so more cuboids may be stored."
                .to_owned()
        }));
        self.definition.cuboids = (!listed.is_empty() || groups.is_empty()).then_some(listed);
        self.definition.groups = groups;
        Ok(())
    }

    fn measure(&mut self, title: &str, function: &Function) -> Result<()> {
        let parameters =
            std::iter::successors(function.parameter.as_deref(), |own| own.next_parameter.as_deref());
        let is_constant = |value: &str| value == "*" || value.parse::<f64>().is_ok_and(f64::is_finite);
        let argument = |own: &metadata::Parameter| match is_constant(&own.value) {
            true => Ok(own.value.clone()),
            false => self.star.column(&own.value, 0).map(|column| self.star.sql(column)),
        };
        let (arguments, returned): (Vec<_>, _) =
            (parameters.map(argument).collect::<Result<_>>()?, name::fold(&function.returntype));
        let size = returned.split(['(', ',', ')']).nth(1).and_then(|size| size.trim().parse::<u16>().ok());
        let sql = match (name::fold(&function.expression).as_str(), &arguments[..]) {
            ("count", [only]) if is_constant(only) => "count(*)".to_owned(),
            (plain @ ("sum" | "min" | "max" | "count"), [only]) => format!("{plain}({only})"),
            ("count_distinct", [only]) => match size.filter(|_| returned.starts_with("hllc")) {
                Some(precision) => format!("approx_count_distinct({only}, {})", precision.clamp(10, 16)),
                None => format!("count(distinct {only})"),
            },
            ("percentile_approx" | "percentile", [only, ..]) => format!("approx_percentile({only}, 0.5)"),
            ("top_n", [weight, item]) if size.is_none_or(|size| size <= 1000) => {
                format!("top_n({item}, {weight}, {})", size.unwrap_or(100))
            }
            _ => {
                self.lost.push(format!(
                    "The measure {title}: {}({}), as {returned}.",
                    function.expression,
                    arguments.join(", ")
                ));
                return Ok(());
            }
        };
        self.definition.measures.push((self.fresh(title), sql));
        Ok(())
    }
}
