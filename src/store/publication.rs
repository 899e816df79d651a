//! Cubes in object storage: their immutable files, and one manifest that names them.
//!
//! Files are written first and the manifest last, so a follower sees all of a version or none of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;

use super::folder::{blob_name, entries, segment_name};
use super::{Version, sealed};
use crate::error::{Error, ErrorKind, Place, Result};
use crate::model::name;
use crate::remote::{Bucket, Download, Object, in_parallel};

const MANIFEST: &str = "CUBEKV-MANIFEST";
/// Nothing outside this folder is ever removed.
const FILES: &str = "cubekv-files";

/// Each cube's files, by its name in lower case. Its catalog is the first.
pub type Manifest = BTreeMap<String, Vec<Shipped>>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shipped {
    /// Its path in its cube's folder.
    pub name: String,
    pub bytes: u64,
    pub hash: u64,
}

/// What one publishing or one fetch moved.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Published {
    /// The cubes that have a new version there.
    pub cubes: Vec<String>,
    /// The cubes that are no longer there.
    pub removed: Vec<String>,
    /// The files that were sent.
    pub files: usize,
    /// Their size.
    pub bytes: u64,
}

pub struct Publication {
    pub url: String,
    pub(super) bucket: Bucket,
    prefix: String,
}

impl Publication {
    pub fn open(url: &str) -> Result<Self> {
        let (bucket, prefix) = Bucket::open(url)?;
        Ok(Self { url: url.to_owned(), bucket, prefix: prefix.trim_matches('/').to_owned() })
    }

    fn key(&self, below: &str) -> String {
        format!("{}/{below}", self.prefix).trim_start_matches('/').to_owned()
    }

    pub(super) fn file_key(&self, cube: &str, name: &str) -> String {
        self.key(&format!("{FILES}/{cube}/{name}"))
    }

    /// The manifest's object, if there is one.
    pub fn head(&self) -> Result<Option<Object>> {
        self.bucket.find(&self.key(MANIFEST))
    }

    pub fn manifest(head: &Object) -> Result<Manifest> {
        let (mut bytes, damaged) = (Vec::new(), || damaged(MANIFEST));
        Download::new(head.clone()).read_to_end(&mut bytes)?;
        let manifest: Manifest = sealed::unseal(&bytes, Path::new(MANIFEST))
            .map_err(|error| if error.kind() == ErrorKind::Damaged { damaged() } else { error })?;
        // These become paths on a replica's disk.
        let plain = |file: &Shipped| file.name.split(['/', '.']).all(name::fits_cube);
        let sound = manifest
            .iter()
            .all(|(cube, files)| name::fits_cube(cube) && !files.is_empty() && files.iter().all(plain));
        sound.then_some(manifest).ok_or_else(damaged)
    }

    /// Sends what it lacks of these versions. Of its other cubes, those stay that `keeps` says.
    pub fn publish(&self, versions: &[Version], keeps: &dyn Fn(&str) -> bool) -> Result<Published> {
        // Listing comes first: whoever is sending those files meanwhile will find the manifest changed.
        let (head, there) = (self.head()?, self.bucket.list(&self.key(FILES))?);
        let before = head.as_ref().map(Self::manifest).transpose()?.unwrap_or_default();
        let sizes =
            HashMap::<_, _>::from_iter(there.iter().map(|object| (object.key.as_str(), object.bytes)));
        let (mut manifest, mut sent) = (before.clone(), Published::default());
        manifest.retain(|cube, _| keeps(cube));
        for version in versions {
            let cube = name::fold(&version.catalog.name);
            let whole = |file: &&Shipped| sizes.get(&*self.file_key(&cube, &file.name)) == Some(&file.bytes);
            let known =
                before.get(&cube).into_iter().flatten().filter(whole).map(|file| (file.name.as_str(), file));
            let (known, names) = (HashMap::<_, _>::from_iter(known), file_names(version)?);
            let new = HashSet::<_>::from_iter(
                names.iter().filter(|name| !known.contains_key(name.as_str())).map(|name| part_of(name)),
            );
            version.check_parts(&|part| new.contains(part))?;
            let ship = |name: &String| {
                known
                    .get(name.as_str())
                    .map_or_else(|| self.send(version, &cube, name), |&file| Ok(file.clone()))
            };
            let files = in_parallel(&names, ship)?;
            for file in files.iter().filter(|file| !known.contains_key(file.name.as_str())) {
                (sent.files, sent.bytes) = (sent.files + 1, sent.bytes + file.bytes);
            }
            sent.cubes.extend((before.get(&cube) != Some(&files)).then(|| cube.clone()));
            manifest.insert(cube, files);
        }
        sent.removed = before.keys().filter(|cube| !manifest.contains_key(*cube)).cloned().collect();
        if manifest != before {
            self.bucket
                .replace(&self.key(MANIFEST), head.as_ref(), sealed::seal(&manifest))
                .within(|| MANIFEST)?;
            // A replica may still be fetching the version before.
            let named = manifest
                .iter()
                .chain(&before)
                .flat_map(|(cube, files)| files.iter().map(|file| self.file_key(cube, &file.name)));
            let named = HashSet::<_>::from_iter(named);
            // What cannot be removed now does no harm, and the next publishing tries again.
            in_parallel(
                &Vec::from_iter(there.iter().filter(|object| !named.contains(&object.key))),
                |object| object.delete(),
            )
            .ok();
        }
        Ok(sent)
    }

    fn send(&self, version: &Version, cube: &str, name: &str) -> Result<Shipped> {
        let (mut hasher, mut bytes, path) = (Xxh3Default::new(), 0, version.path(name));
        let content: Box<dyn Read> = match name == catalog_name(version) {
            true => Box::new(std::io::Cursor::new(sealed::seal(&version.catalog))),
            false => Box::new(File::open(&path).at(&path)?),
        };
        let seen = |part: &[u8]| {
            hasher.update(part);
            bytes += part.len() as u64;
        };
        self.bucket.upload(&self.file_key(cube, name), content, seen).within(|| format!("{cube}/{name}"))?;
        Ok(Shipped { name: name.to_owned(), bytes, hash: hasher.digest() })
    }
}

pub(super) fn damaged(name: &str) -> Error {
    Error::new(
        ErrorKind::Damaged,
        format!("{name} is not what was published; delete it there, and publish again"),
    )
}

/// The segment or the blob to which a file belongs.
pub(super) fn part_of(name: &str) -> &str {
    name.split('/').next().unwrap_or(name)
}

fn catalog_name(version: &Version) -> String {
    format!("catalog-{}", version.catalog.version)
}

fn file_names(version: &Version) -> Result<Vec<String>> {
    let mut names = vec![catalog_name(version)];
    for segment in &version.catalog.segments {
        let mut files = entries(&version.segment_path(segment.id))?;
        files.sort();
        names.extend(files.iter().map(|file| format!("{}/{file}", segment_name(segment.id))));
    }
    names.extend(version.catalog.clone().blobs().map(|blob| blob_name(*blob)));
    Ok(names)
}
