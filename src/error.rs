//! The one error type, grouped by what the caller does next.

use std::fmt::Display;
use std::path::Path;

use datafusion::arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What to do about an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Mend the definition, the expression or the arguments.
    Invalid,
    /// Mend the data, or the table options that describe it.
    Data,
    /// Name a cube or a store that exists.
    NotFound,
    /// Another process is writing to the store; try again when it has finished.
    Busy,
    /// Stored bytes are not what was written; restore a backup, or rebuild the cube.
    Damaged,
    /// The operating system refused; see to the disk or the permissions.
    Io,
    /// The work is past a limit of memory or size; ask for less, or raise the limit.
    Limit,
    /// A server's query was cancelled, or ran out of time.
    Stopped,
    /// Give the server its password.
    Password,
    /// A server does not do this for its clients; do it from the command line.
    Forbidden,
    /// A server has no room for another client, or is stopping; try again later.
    Unavailable,
}

impl ErrorKind {
    /// Its exit code, SQLSTATE and HTTP status.
    fn codes(self) -> (u8, &'static str, u16) {
        match self {
            Self::Invalid => (2, "42000", 400),
            Self::Data => (3, "22000", 422),
            Self::NotFound => (4, "42704", 404),
            Self::Busy => (5, "55006", 409),
            Self::Damaged => (6, "XX001", 500),
            Self::Io => (1, "58030", 500),
            Self::Limit => (3, "54000", 413),
            Self::Stopped => (1, "57014", 504),
            Self::Password => (1, "28P01", 401),
            Self::Forbidden => (1, "42501", 403),
            Self::Unavailable => (1, "53300", 503),
        }
    }

    /// What a command exits with.
    pub fn exit_code(self) -> u8 {
        self.codes().0
    }

    /// What a PostgreSQL client is told.
    pub fn sqlstate(self) -> &'static str {
        self.codes().1
    }

    /// What an HTTP client is told.
    pub fn http_status(self) -> u16 {
        self.codes().2
    }
}

/// A failure, with a message that names its cause.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    io: Option<std::io::Error>,
}

impl Error {
    /// An error of the given kind.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new(Details { kind, message: message.to_string(), io: None }))
    }

    /// What to do about it.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The operating system's error, where there was one.
    pub fn io_error(&self) -> Option<&std::io::Error> {
        self.0.io.as_ref()
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn data(message: impl Display) -> Self {
        Self::new(ErrorKind::Data, message)
    }

    pub(crate) fn limit(message: impl Display) -> Self {
        Self::new(ErrorKind::Limit, message)
    }

    pub(crate) fn cancelled() -> Self {
        Self::new(ErrorKind::Stopped, "the query was cancelled")
    }

    pub(crate) fn damaged(what: impl Display) -> Self {
        Self::new(
            ErrorKind::Damaged,
            format!("{what} is damaged; restore a backup, or build the cube with --rebuild"),
        )
    }
}

impl Clone for Error {
    fn clone(&self) -> Self {
        let io = self.0.io.as_ref().map(|io| std::io::Error::new(io.kind(), io.to_string()));
        Self(Box::new(Details { kind: self.0.kind, message: self.0.message.clone(), io }))
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(|io| {
            Self(Box::new(Details { kind: ErrorKind::Io, message: io.to_string(), io: Some(io) }))
        })
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, io) => io.into(),
            other => Self::data(other),
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::External(inner) => match inner.downcast_ref::<Self>() {
                Some(ours) => Self::new(ours.kind(), ours),
                None => Self::data(inner),
            },
            DataFusionError::ArrowError(inner, _) => Self::data(inner),
            DataFusionError::Execution(message) => Self::data(message),
            DataFusionError::ResourcesExhausted(message) => Self::limit(format!(
                "the query needs more than its memory limit; raise that, or build a cube for it: {message}"
            )),
            DataFusionError::SchemaError(inner, _) => {
                let SchemaError::FieldNotFound { field, valid_fields } = &**inner else {
                    return Self::invalid(inner);
                };
                crate::model::name::unknown(
                    "column",
                    &field.flat_name(),
                    valid_fields.iter().map(|valid| valid.name.as_str()),
                )
            }
            // It is what a subquery comes to that could not be made a join.
            DataFusionError::NotImplemented(message) if message.contains("<subquery>") => {
                Self::invalid("a subquery cannot be run where it stands; write it as a join")
            }
            // Such a message may go on to print a whole tree.
            DataFusionError::NotImplemented(message) => Self::invalid(format!(
                "this SQL cannot be run: {}",
                message.split(" { ").next().unwrap_or(message)
            )),
            other => Self::invalid(other.message()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}

/// Says where a failure happened, in front of its message.
pub(crate) trait Place<T>: Sized {
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Result<T>;

    fn at(self, path: &Path) -> Result<T> {
        self.within(|| path.display())
    }
}

impl<T, E: Into<Error>> Place<T> for Result<T, E> {
    fn within<D: Display>(self, place: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| {
            let mut error: Error = error.into();
            error.0.message = format!("{}: {}", place(), error.0.message);
            error
        })
    }
}
