//! Publishing cubes to object storage, and following what is published there.

use super::Store;
use crate::error::{Error, ErrorKind, Place, Result};
use crate::model::{PART_MARK, name};
use crate::sql::Cubes;
use crate::store::{Manifest, Publication, Published, Writer};

/// A store that holds what is published at a URL, as of its last fetch.
///
#[doc = include_str!("example.md")]
/// store.publish("published", &["sales"], false)?;
/// let copy = Store::open("replica")?;
/// assert_eq!(copy.follow("published")?.fetch()?.cubes, ["sales"]);
/// assert_eq!(copy.cube("sales")?.stats().rows, 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Replica {
    store: Store,
    from: Publication,
    /// The manifest that it has fetched, with its ETag.
    fetched: (Option<String>, Manifest),
}

impl Store {
    /// Sends these cubes, or else all, to an `s3://` URL or a folder. Only the files that are not there yet
    /// are sent, and followers see the new versions whole or not at all. Other cubes there stay, unless
    /// they are not in this store and `prune` is set.
    pub fn publish(&self, url: &str, cubes: &[&str], prune: bool) -> Result<Published> {
        let (to, names) = (Publication::open(url)?, self.with_parts(cubes)?);
        if self.cubes()?.is_empty() {
            let message = format!("there are no cubes in {}", self.folder().path().display());
            return Err(Error::new(ErrorKind::NotFound, message));
        }
        let versions: Vec<_> = names.iter().map(|cube| self.folder().pin(cube)).collect::<Result<_>>()?;
        let keeps = |there: &str| {
            let is_part = |(whole, _)| names.iter().any(|cube| name::same(cube, whole));
            self.folder().has(there) || !(prune || there.split_once(PART_MARK).is_some_and(is_part))
        };
        to.publish(&versions, &keeps).within(|| url)
    }

    /// Makes this store a replica of what is published at a URL. It must be empty, or a replica already.
    pub fn follow(&self, url: &str) -> Result<Replica> {
        let from = Publication::open(url)?;
        Writer::of_replica(self.folder())?;
        Ok(Replica { store: self.clone(), from, fetched: Default::default() })
    }
}

impl Replica {
    /// Fetches what is new, checks it, and switches to it. If this fails, the store is as it was.
    pub fn fetch(&mut self) -> Result<Published> {
        let url = self.from.url.clone();
        self.catch_up().within(|| url)
    }

    fn catch_up(&mut self) -> Result<Published> {
        let nothing =
            || Error::new(ErrorKind::NotFound, "nothing is published there; run `cubekv publish` first");
        let (head, (etag, earlier)) = (self.from.head()?.ok_or_else(nothing)?, &self.fetched);
        if etag.is_some() && head.etag == *etag {
            return Ok(Published::default());
        }
        let (manifest, writer) = (Publication::manifest(&head)?, Writer::of_replica(self.store.folder())?);
        let unchanged = |cube: &str| earlier.get(cube) == manifest.get(cube);
        let fetched =
            self.store.write_as(writer, |writer| writer.fetch(&self.from, &manifest, &unchanged))?;
        self.fetched = (head.etag, manifest);
        Ok(fetched)
    }
}
