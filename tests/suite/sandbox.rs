//! A scratch folder with a store in it, and rows as text for comparing.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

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

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn found(&self, pattern: &str) -> Vec<PathBuf> {
        glob::glob(self.path(pattern).to_str().unwrap()).unwrap().map(|path| path.unwrap()).collect()
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// The binary, on this store.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_cubekv"));
        command.current_dir(&self.folder).env("CUBEKV_STORE", "store").args(arguments);
        command
    }

    /// A query's rows, in a session of its own.
    pub fn sql(&self, sql: &str) -> Result<Vec<String>> {
        Ok(lines(&self.store.session().query(sql)?.to_batch()?))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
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

pub fn run(sandbox: &Sandbox, arguments: &[&str]) -> Output {
    sandbox.command(arguments).output().unwrap()
}

#[track_caller]
pub fn printed(sandbox: &Sandbox, arguments: &str) -> String {
    let output = run(sandbox, &arguments.split(' ').collect::<Vec<_>>());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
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
