//! DESCRIBE, as a query of constants: what can be named in a cube, or a table's columns.

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::part::Star;
use crate::error::Result;
use crate::model::{ColumnType, name};
use crate::sql::held::{Held, generated, keyword};
use crate::sql::tables::Tables;
use crate::sql::tokens::Tokens;

/// A name, what it is, its type, and what it stands for.
type Row = [Option<String>; 4];

fn row(name: &str, kind: &str, data_type: Option<&ColumnType>, definition: Option<String>) -> Row {
    [Some(name::fold(name)), Some(kind.to_owned()), data_type.map(ColumnType::to_string), definition]
}

/// `named` are the tokens after DESCRIBE.
pub fn query(named: &[TokenWithSpan], tables: &Tables, as_built: bool) -> Result<Tokens> {
    let (kind, named) = match (keyword(named.first()), named.len()) {
        (kind @ (Keyword::CUBE | Keyword::TABLE), 2..) => (kind, &named[1..]),
        _ => (Keyword::NoKeyword, named),
    };
    let text = |token: &TokenWithSpan| {
        if let Token::Word(word) = &token.token { word.value.clone() } else { token.token.to_string() }
    };
    let named = String::from_iter(named.iter().map(text));
    let rows = match (tables.source(&named).filter(|_| kind != Keyword::CUBE), tables.cube(&named)) {
        (Some(source), _) => {
            let fields = source.columns(as_built)?.fields().clone();
            fields
                .iter()
                .map(|field| {
                    row(field.name(), "column", ColumnType::of(field.data_type()).ok().as_ref(), None)
                })
                .collect()
        }
        (None, Some(_)) => cube(&Star::named(&named, tables)?)?,
        (None, None) => return Err(tables.unknown(&named)),
    };
    let mut held = Held::new('h');
    let mut value = |text: Option<String>| match text {
        Some(text) => held.hold(&[TokenWithSpan::wrap(Token::SingleQuotedString(text))]).token.to_string(),
        None => "cast(null as varchar)".to_owned(),
    };
    let rows =
        Vec::from_iter(rows.into_iter().map(|own: Row| format!("({})", own.map(&mut value).join(", "))))
            .join(", ");
    Ok(held.put_back(&generated(&format!(
        "select * from (values {rows}) as described (name, kind, type, definition)"
    ))?))
}

fn cube(star: &Star) -> Result<Vec<Row>> {
    let (definition, mut rows) = (star.definition(), Vec::<Row>::new());
    let mut add = |own: Row| {
        rows.extend(rows.iter().all(|known| known[0].is_none() || known[..2] != own[..2]).then_some(own))
    };
    for part in star.all() {
        let schema = part.model.reader.schema();
        for own in schema.declared().into_iter().map(|at| &schema.dimensions[at]) {
            let declared = &part.model.definition.dimensions[own.declared];
            let sql = declared.expr.as_ref().unwrap_or(&declared.name);
            let sql =
                own.grain.map_or(sql.clone(), |(grain, zone)| format!("{sql}, by the {grain} in {zone}"));
            add(row(
                &own.name,
                if declared.derived { "derived dimension" } else { "dimension" },
                Some(&own.kind),
                Some(sql),
            ));
        }
    }
    for own in star.all().flat_map(|part| &part.model.reader.schema().measures) {
        let each = star.all().filter_map(|part| Some((part.measure(&own.name)?, &part.fact.table)));
        let each = each.map(
            |(sql, table)| if star.parts.len() > 1 { format!("{sql} of {table}") } else { sql.to_owned() },
        );
        add(row(&own.name, "measure", Some(&own.result), Some(Vec::from_iter(each).join("; "))));
    }
    definition.expressions.iter().for_each(|(own, sql)| add(row(own, "expression", None, Some(sql.clone()))));
    for (title, path) in definition.drill_paths()? {
        add([title.as_deref().map(name::fold), Some("hierarchy".to_owned()), None, Some(path.join(" > "))]);
    }
    for (fact, model) in &star.parts {
        let parts = [
            ("by the", fact.grain.map(String::from)),
            ("from", fact.from.clone()),
            ("until", fact.until.clone()),
        ];
        let words =
            Vec::from_iter(parts.into_iter().filter_map(|(word, own)| Some(format!("{word} {}", own?))))
                .join(" ");
        add(row(&fact.table, "fact table", None, Some(words).filter(|words| !words.is_empty())));
        for join in &model.definition.joins {
            let copy = join.as_of.as_ref().map(|time| format!(", as of {time}")).unwrap_or_default();
            add(row(join.role(), "lookup table", None, Some(format!("{} on {}{copy}", join.table, join.on))));
        }
    }
    Ok(rows)
}
