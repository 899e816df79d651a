//! A scratch folder with a store in it, and rows as text for comparing.

use std::fs;
use std::path::PathBuf;

use cubekv::arrow::array::RecordBatch;
use cubekv::{Cube, Definition, Error, Result, Store, Value};
use tempfile::TempDir;

pub struct Sandbox {
    pub folder: TempDir,
    pub store: Store,
}

impl Sandbox {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { store: Store::open(folder.path().join("store")).unwrap(), folder }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Builds the cube `c` of the fact table `t`, from the rest of its definition.
    pub fn build(&self, rest: &str) -> Result<Cube> {
        self.store
            .build(&Definition::read(self.write("cube.toml", format!("name = 'c'\nfact = 't'\n{rest}")))?)?;
        self.store.cube("c")
    }
}

pub fn values(batch: &RecordBatch) -> Vec<Vec<Value<'static>>> {
    let columns: Vec<_> = batch.columns().iter().map(|column| Value::from_array(column).unwrap()).collect();
    (0..batch.num_rows()).map(|row| columns.iter().map(|column| column[row].clone()).collect()).collect()
}

/// Each row's values, with `|` between them.
pub fn lines(batch: &RecordBatch) -> Vec<String> {
    values(batch).iter().map(|row| row.iter().map(Value::to_string).collect::<Vec<_>>().join("|")).collect()
}

/// The base cuboid.
pub fn cells(cube: &Cube) -> Vec<String> {
    lines(&cube.scan().by(cube.dimensions().iter().map(|dimension| &dimension.name)).run().unwrap())
}

#[track_caller]
pub fn refused<T>(result: Result<T>, words: &[&str]) -> Error {
    let Err(error) = result else { panic!("it succeeded, and should have named {words:?}") };
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
    error
}
