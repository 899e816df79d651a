//! The tables that CREATE TABLE has registered in a store.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind::NotFound;

use super::sealed::{sync, write_synced};
use super::{StoreFolder, Writer};
use crate::error::{Error, Place, Result};
use crate::model::{Table, name};

const REGISTRY: &str = "TABLES";
const OWN_SUFFIX: &str = ".table.parquet";

impl StoreFolder {
    /// Relative paths start from the store.
    pub fn tables(&self) -> Result<BTreeMap<String, Table>> {
        let path = self.path().join(REGISTRY);
        match fs::read_to_string(&path) {
            Err(error) if error.kind() == NotFound => Ok(BTreeMap::new()),
            text => toml::from_str(&text.at(&path)?).map_err(Error::invalid).at(&path),
        }
    }
}

impl Writer {
    /// Where in the store to write the rows of a table of its own.
    pub fn table_file(&self, table: &str) -> Result<String> {
        let fits = table.split('.').all(name::fits_cube);
        fits.then(|| format!("{table}{OWN_SUFFIX}"))
            .ok_or_else(|| Error::invalid(format!("`{table}` must be letters, digits, `_` or `-`")))
    }

    pub fn register(&self, name: &str, table: Table) -> Result<()> {
        let mut tables = self.store.tables()?;
        if tables.insert(name.to_owned(), table).is_some() {
            return Err(Error::invalid(format!("`{name}` exists already")));
        }
        self.save(&tables)
    }

    /// False if there is no such table. Files outside the store are left alone.
    pub fn unregister(&self, name: &str) -> Result<bool> {
        let mut tables = self.store.tables()?;
        let Some(table) = tables.remove(name) else { return Ok(false) };
        self.save(&tables)?;
        if self.table_file(name).is_ok_and(|own| own == table.path) {
            fs::remove_file(self.store.path().join(&table.path))?;
        }
        Ok(true)
    }

    /// Takes over another store's tables, other than those whose names it has.
    pub fn copy_tables(&self, from: &StoreFolder) -> Result<()> {
        let own = self.store.tables()?;
        for (name, table) in from.tables()?.into_iter().filter(|(name, _)| !own.contains_key(name)) {
            if self.table_file(&name).is_ok_and(|own| own == table.path) {
                let (from, to) = (from.path().join(&table.path), self.store.path().join(&table.path));
                fs::copy(&from, &to).at(&from).and_then(|_| sync(&to))?;
            }
            self.register(&name, table)?;
        }
        Ok(())
    }

    fn save(&self, tables: &BTreeMap<String, Table>) -> Result<()> {
        let (path, next) =
            (self.store.path().join(REGISTRY), self.store.path().join(format!("{REGISTRY}.next")));
        write_synced(&next, toml::to_string(tables).map_err(Error::invalid)?.as_bytes())?;
        fs::rename(&next, &path).at(&path)?;
        sync(self.store.path())
    }
}
