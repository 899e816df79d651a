//! Rows to a file, which appears only once it is whole.

use std::io::{self, BufWriter};
use std::path::Path;

use cubekv::{Error, ErrorKind, Result, Rows};

use super::output::{Format, write_rows};

/// `produce` gives its rows to the function that it is passed, once.
pub fn save(
    path: &Path,
    produce: impl FnOnce(&mut dyn FnMut(Rows) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let refuse = |why: &str| Error::new(ErrorKind::Invalid, format!("--output {}: {why}", path.display()));
    let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("csv") => Some(Format::Csv),
        Some("json") => Some(Format::Json),
        Some("parquet") => None,
        _ => return Err(refuse("the name must end in .csv, .json or .parquet")),
    };
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let partial =
        tempfile::Builder::new().prefix(".cubekv").make_in(folder, |path| std::fs::File::create_new(path))?;
    let mut queries = 0;
    produce(&mut |mut rows| {
        queries += 1;
        match format {
            _ if queries > 1 => Err(refuse("a file holds the rows of one query")),
            Some(format) => {
                write_rows(&rows.schema(), &mut rows, format, &mut BufWriter::new(partial.as_file()))
            }
            None => rows.write_parquet(partial.as_file()),
        }
    })?;
    if queries == 0 {
        return Err(refuse("there is no query"));
    }
    Ok(partial.persist(path).map(drop).map_err(io::Error::from)?)
}
