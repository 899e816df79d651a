//! What a table's path says about where its files are.

use std::path::Path;

use super::Table;
use crate::error::{Error, Result};

/// Who can read a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Disk,
    /// S3, or storage that speaks its protocol.
    Objects,
    /// Any other file system, or a Hive metastore.
    Spark,
}

impl Reach {
    pub fn of(path: &str) -> Self {
        let is_scheme = |text: &str| text.len() > 1 && text.bytes().all(|next| next.is_ascii_alphanumeric());
        match path.split_once(":/") {
            Some((scheme, _)) if scheme.eq_ignore_ascii_case("s3") => Self::Objects,
            Some((scheme, _)) if is_scheme(scheme) => Self::Spark,
            _ => Self::Disk,
        }
    }
}

/// Whether some text has a URL with a password or a signature in it.
pub fn has_secret(text: &str) -> bool {
    text.split("://").skip(1).any(|url| {
        let after_user = url.split_once(':').filter(|(user, _)| !user.contains(['/', '[']));
        let is_port = |rest: &str| rest.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok());
        after_user.is_some_and(|(_, rest)| rest.contains('@') && !is_port(rest))
            || url.split_once('?').is_some_and(|(_, query)| query.contains('=') && query.contains('&'))
    })
}

/// A URL is stored and shown, so it must hold no secret.
pub fn check_url(url: &str) -> Result<()> {
    if has_secret(url) {
        return Err(Error::invalid(
            "a URL must hold no password or signature; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead",
        ));
    }
    Ok(())
}

impl Table {
    /// Its `path`, and then those of `also`.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> + Clone {
        [&self.path].into_iter().chain(&self.also).map(String::as_str)
    }

    /// The same table with each of its paths on disk replaced.
    pub(crate) fn moved(mut self, to: impl Fn(&Path) -> Result<std::path::PathBuf>) -> Result<Self> {
        for path in [&mut self.path].into_iter().chain(&mut self.also) {
            if Reach::of(path) == Reach::Disk {
                *path = to(Path::new(path))?.to_string_lossy().into_owned();
            }
        }
        Ok(self)
    }

    /// One of its paths that only Spark can read.
    pub(crate) fn spark_path(&self) -> Option<&str> {
        self.paths().find(|path| Reach::of(path) == Reach::Spark)
    }
}
