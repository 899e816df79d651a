//! Copies cubes from one store to another. A backup is itself a store.

use std::path::Path;

use super::Store;
use crate::error::{Error, ErrorKind, Result};
use crate::lookup::Reader;
use crate::model::Definition;
use crate::sql::{self, Cubes};
use crate::store::Catalog;

impl Store {
    /// Copies these cubes, or else all cubes and tables, to the store in `folder`, in place of any of
    /// their names. Each is copied as one version, even while it is being built. Gives their names.
    pub fn backup(&self, folder: impl AsRef<Path>, cubes: &[&str]) -> Result<Vec<String>> {
        Self::open(folder)?.copy_from(self, cubes, true)
    }

    /// Copies these cubes, or else all, from a backup. A cube that exists is refused unless it is to
    /// be replaced.
    pub fn restore(&self, folder: impl AsRef<Path>, cubes: &[&str], replace: bool) -> Result<Vec<String>> {
        self.copy_from(&Self::open(folder)?, cubes, replace)
    }

    /// These cubes and those of their further fact tables, or else all cubes.
    pub(super) fn with_parts(&self, cubes: &[&str]) -> Result<Vec<String>> {
        let mut names = if cubes.is_empty() { self.cubes()? } else { super::cube::names(cubes) };
        for part in
            cubes.iter().map(|cube| self.folder().parts_of(cube)).collect::<Result<Vec<_>>>()?.concat()
        {
            names.extend((!names.contains(&part)).then_some(part));
        }
        Ok(names)
    }

    fn copy_from(&self, from: &Self, cubes: &[&str], replace: bool) -> Result<Vec<String>> {
        let (ours, theirs) = (self.folder(), from.folder());
        if ours
            .path()
            .canonicalize()
            .is_ok_and(|own| theirs.path().canonicalize().is_ok_and(|other| own == other))
        {
            return Err(Error::invalid("a backup must be in another folder than its store"));
        }
        let names = from.with_parts(cubes)?;
        if names.is_empty() && theirs.tables()?.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there are no cubes in {}", theirs.path().display()),
            ));
        }
        let readers: Vec<Reader> = names.iter().map(|cube| from.read_anew(cube)).collect::<Result<_>>()?;
        self.write(|writer| {
            let mut copies = Vec::new();
            for reader in &readers {
                let (name, folder) = (&reader.catalog().name, reader.version.source_folder());
                if !replace && ours.has(name) {
                    return Err(Error::invalid(format!(
                        "cube `{name}` exists; say --replace to put the backup in its place"
                    )));
                }
                sql::check_table_names(
                    ours,
                    &Definition {
                        folder: folder.clone(),
                        ..Definition::parse(&reader.catalog().definition)?
                    },
                )?;
                let draft = writer.draft(name)?;
                let catalog = Catalog { folders: ours.folders(&folder)?, ..draft.copy(&reader.version)? };
                draft.view(catalog.clone(), None).check_parts(&|_| true).map_err(|error| {
                    Error::new(
                        error.kind(),
                        format!("cube `{name}` in {} is not sound: {error}", theirs.path().display()),
                    )
                })?;
                copies.push((draft, catalog));
            }
            copies.into_iter().try_for_each(|(draft, catalog)| writer.publish(&draft, catalog))?;
            if cubes.is_empty() { writer.copy_tables(theirs) } else { Ok(()) }
        })?;
        Ok(names)
    }
}
