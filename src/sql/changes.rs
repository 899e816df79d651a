//! Carries out the statements that `ddl` parses: SET, CREATE TABLE and DROP TABLE.

use std::fs::File;

use super::ddl;
use super::session::{Session, whole};
use super::tokens::Tokens;
use crate::error::{Error, Result};
use crate::model::Table;
use crate::source::Source;
use crate::store::Writer;

impl Session {
    pub(super) fn change(&mut self, tokens: Tokens) -> Result<()> {
        self.known.forget();
        let (moment, store) = (self.known.moment()?, &self.known.store);
        let (tables, tokens) = (&moment.tables, self.normalised(tokens, &moment)?);
        self.known.forget();
        match whole(tokens, ddl::statement)? {
            ddl::Statement::SetNumbering(numbering) => self.numbering = numbering,
            ddl::Statement::Drop { table, if_exists } => {
                if !Writer::lock(store.folder())?.unregister(&table)? && !if_exists {
                    return Err(Error::invalid(format!(
                        "`{table}` was not made by CREATE TABLE; a cube is removed with `cubekv drop`"
                    )));
                }
            }
            ddl::Statement::Create { table, if_missing, .. }
                if tables.source(&table).is_some() || tables.cube(&table).is_some() =>
            {
                return if if_missing {
                    Ok(())
                } else {
                    Err(Error::invalid(format!("`{table}` exists already")))
                };
            }
            ddl::Statement::Create { table, content: ddl::Content::Files(files), .. } => {
                Source::new(&table, (*files).clone(), store.folder().path(), Vec::new()).surveyed()?;
                Writer::lock(store.folder())?.register(&table, *files)?;
            }
            ddl::Statement::Create { table, content: ddl::Content::Query(query), .. } => {
                match ddl::cube(&table, &query, tables)? {
                    Some(definition) => store.build(&definition)?,
                    None => {
                        let (writer, rows) = (
                            Writer::lock(store.folder())?,
                            self.with_query(tables, |own| own.run(self.rewritten(query)?))?.0,
                        );
                        let path = writer.table_file(&table)?;
                        let file = File::create(store.folder().path().join(&path))?;
                        rows.write_parquet(&file)
                            .and_then(|()| Ok(file.sync_all()?))
                            .inspect_err(|_| drop(std::fs::remove_file(store.folder().path().join(&path))))?;
                        writer.register(&table, Table::from(path.as_str()))?;
                    }
                }
            }
        }
        Ok(())
    }
}
