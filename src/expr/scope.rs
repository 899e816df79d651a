//! The tables that an expression can see, and how its names find their columns.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::{Column, DFSchema, DFSchemaRef, TableReference};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, Ident};

use super::functions::FUNCTIONS;
use super::normalise::normalise;
use super::parse::{self, name_parts};
use super::{Bound, varies, walk};
use crate::error::{Error, Result};
use crate::model::name;

/// A column, by its table's position in a scope and its own in that table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ColumnRef {
    pub table: usize,
    pub column: usize,
}

/// A bare name is the first table's column, or else that of the one other table that has it.
#[derive(Clone, Debug)]
pub struct Scope {
    /// What its columns are called in messages.
    noun: &'static str,
    roles: Vec<String>,
    columns: Vec<ColumnRef>,
    schema: DFSchemaRef,
}

impl Scope {
    pub fn new<'a>(
        noun: &'static str,
        tables: impl IntoIterator<Item = (&'a str, &'a Schema)>,
    ) -> Result<Self> {
        let (mut roles, mut columns, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for (table, (role, schema)) in tables.into_iter().enumerate() {
            let qualifier = TableReference::bare(name::fold(role));
            for (column, field) in schema.fields().iter().enumerate() {
                let folded = Field::new(name::fold(field.name()), field.data_type().clone(), true);
                fields.push((Some(qualifier.clone()), Arc::new(folded)));
                columns.push(ColumnRef { table, column });
            }
            roles.push(name::fold(role));
        }
        Ok(Self {
            noun,
            roles,
            columns,
            schema: Arc::new(DFSchema::new_with_metadata(fields, Default::default())?),
        })
    }

    /// Binds an expression.
    pub fn bind(&self, sql: ast::Expr) -> Result<Bound> {
        self.compile(normalise(self.plan(sql)?, &self.schema)?)
    }

    /// Binds an expression whose results are stored, and so must depend on the row alone.
    pub fn bind_stored(&self, sql: ast::Expr) -> Result<Bound> {
        let expr = self.plan(sql)?;
        if varies(&expr) {
            return Err(Error::invalid(
                "it changes from run to run, as now() and random() do, so a cube cannot store it",
            ));
        }
        self.compile(normalise(expr, &self.schema)?)
    }

    /// Readies part of a bound expression to run by itself.
    pub fn compile(&self, expr: Expr) -> Result<Bound> {
        let mut positions: Vec<usize> = expr
            .column_refs()
            .into_iter()
            .map(|column| self.schema.index_of_column(column))
            .collect::<Result<_, _>>()?;
        positions.sort_unstable();
        let field = |&at: &usize| -> (_, FieldRef) {
            let (qualifier, field) = self.schema.qualified_field(at);
            (qualifier.cloned(), field.clone())
        };
        let schema = DFSchema::new_with_metadata(positions.iter().map(field).collect(), Default::default())?;
        Bound::new(expr, &schema, positions.iter().map(|&at| self.columns[at]).collect())
    }

    pub fn normalise(&self, expr: Expr) -> Result<Expr> {
        Ok(normalise(expr, &self.schema)?)
    }

    pub fn type_of(&self, expr: &Expr) -> Result<DataType> {
        Ok(expr.get_type(&self.schema)?)
    }

    /// The column at this position, counting through all the tables.
    pub fn column(&self, at: usize) -> Expr {
        Expr::Column(self.schema.qualified_field(at).into())
    }

    pub fn qualifier(&self, table: usize) -> TableReference {
        TableReference::bare(self.roles[table].as_str())
    }

    pub fn locate(&self, column: &Column) -> Result<ColumnRef> {
        Ok(self.columns[self.schema.index_of_column(column)?])
    }

    /// The columns that an expression names, as far as they exist.
    pub fn mentions(&self, sql: &ast::Expr) -> Vec<ColumnRef> {
        parse::names(sql)
            .iter()
            .filter_map(|parts| self.resolve(parts).ok())
            .map(|at| self.columns[at])
            .collect()
    }

    /// Writes each name in full, as `"role"."column"` in lower case.
    pub fn qualify(&self, sql: &mut ast::Expr) -> Result<()> {
        walk::try_parts(sql, |part| {
            if let Some(at) = name_parts(part).map(|parts| self.resolve(parts)).transpose()? {
                let names = [&self.roles[self.columns[at].table], self.schema.field(at).name()];
                *part = ast::Expr::CompoundIdentifier(names.map(|name| Ident::with_quote('"', name)).into());
            }
            Ok(())
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.schema.fields().iter().map(|field| field.name().as_str())
    }

    fn plan(&self, mut sql: ast::Expr) -> Result<Expr> {
        super::dialect::rewrite(&mut sql)?;
        self.qualify(&mut sql)?;
        Ok(SqlToRel::new(&*FUNCTIONS).sql_to_expr(sql, &self.schema, &mut PlannerContext::new())?)
    }

    /// The position of the column with this name.
    fn resolve(&self, parts: &[Ident]) -> Result<usize> {
        let written = parts.iter().map(|part| name::fold(&part.value)).collect::<Vec<_>>().join(".");
        let named = |column: &str, table: Option<usize>| -> Vec<usize> {
            let matches = |&at: &usize| {
                self.schema.field(at).name() == column && table.is_none_or(|t| t == self.columns[at].table)
            };
            (0..self.columns.len()).filter(matches).collect()
        };
        let mut found = named(&written, None);
        if let (true, Some((qualifier, column))) = (found.is_empty(), written.rsplit_once('.')) {
            let table = self.table(qualifier)?;
            let choices = (0..self.columns.len()).filter(|&at| self.columns[at].table == table);
            found = named(column, Some(table));
            if found.is_empty() {
                return Err(name::unknown(
                    self.noun,
                    column,
                    choices.map(|at| self.schema.field(at).name().as_str()),
                ));
            }
        }
        match found[..] {
            [] => Err(name::unknown(
                self.noun,
                &written,
                self.schema.fields().iter().map(|f| f.name().as_str()),
            )),
            [only] => Ok(only),
            [first, ..] if self.columns[first].table == 0 => Ok(first),
            _ => {
                let choices: Vec<_> = found
                    .iter()
                    .map(|&at| format!("{}.{written}", self.roles[self.columns[at].table]))
                    .collect();
                Err(Error::invalid(format!(
                    "`{written}` is in several tables; write {}",
                    choices.join(" or ")
                )))
            }
        }
    }

    /// A table may go by its name without its schema, if no other does.
    fn table(&self, qualifier: &str) -> Result<usize> {
        let qualifier = qualifier.strip_prefix("default.").unwrap_or(qualifier);
        let short = |role: &String| name::last(role) == qualifier;
        match self.roles.iter().position(short) {
            Some(table) if self.roles.iter().filter(|role| short(role)).count() == 1 => Ok(table),
            _ => name::position("table", qualifier, self.roles.iter().map(String::as_str)),
        }
    }
}
