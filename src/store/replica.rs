//! Makes a store hold just what a publication does.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64;

use super::folder::{blob_name, read_catalog, segment_name};
use super::publication::{Shipped, damaged, part_of};
use super::sealed::{self, hash_of, sync};
use super::{Catalog, Manifest, Publication, Published, Writer};
use crate::error::{ErrorKind, Place, Result};
use crate::model::name;
use crate::remote::{Download, Object, in_parallel};

impl Writer {
    /// Fetches and checks all that is new, and only then switches. `unchanged` says which cubes need no look.
    pub fn fetch(
        &self,
        from: &Publication,
        manifest: &Manifest,
        unchanged: &dyn Fn(&str) -> bool,
    ) -> Result<Published> {
        let mut fetched = Published::default();
        self.together(|| {
            let mut cubes = manifest.iter().filter(|(cube, _)| !unchanged(cube));
            cubes.try_for_each(|(cube, files)| {
                self.fetch_cube(from, cube, files, &mut fetched).within(|| format!("cube {cube}"))
            })
        })?;
        fetched.removed =
            self.store.cubes()?.into_iter().filter(|cube| !manifest.contains_key(cube)).collect();
        fetched.removed.iter().try_for_each(|cube| self.drop_cube(cube))?;
        Ok(fetched)
    }

    fn fetch_cube(
        &self,
        from: &Publication,
        cube: &str,
        files: &[Shipped],
        fetched: &mut Published,
    ) -> Result<()> {
        let download = |file: &Shipped| {
            let (bucket, key) = (from.bucket.clone(), from.file_key(cube, &file.name));
            Download::new(Object { bucket, key, bytes: file.bytes, etag: None })
        };
        let (mut bytes, listed) = (Vec::new(), &files[0]);
        download(listed).read_to_end(&mut bytes).within(|| &listed.name)?;
        let sound = (xxh3_64(&bytes) == listed.hash).then_some(&bytes).ok_or_else(|| damaged(&listed.name));
        let catalog: Catalog = sealed::unseal(sound?, Path::new(&listed.name))?;
        let folder = self.store.cube(cube);
        let current = match read_catalog(&folder) {
            Err(error) if error.kind() == ErrorKind::Damaged => None,
            current => current?,
        };
        if !catalog.is_sound() || !name::same(&catalog.name, cube) {
            return Err(damaged(&listed.name));
        }
        if current.clone().is_some_and(|current| Catalog { version: catalog.version, ..current } == catalog) {
            return Ok(());
        }
        let had = HashSet::<_>::from_iter(current.into_iter().flat_map(|mut current| {
            let blobs = Vec::from_iter(current.blobs().map(|blob| blob_name(*blob)));
            current.segments.into_iter().map(|segment| segment_name(segment.id)).chain(blobs)
        }));
        let new = Vec::from_iter(files[1..].iter().filter(|file| !had.contains(part_of(&file.name))));
        let bring = |file: &&Shipped| {
            // A version that a reader still holds may have it.
            let path = folder.join(&file.name);
            if hash_of(&path).ok() == Some(file.hash) {
                return Ok(None);
            }
            let within = path.with_file_name("");
            fs::create_dir_all(&within).at(&within)?;
            let mut copy = File::create(&path).at(&path)?;
            io::copy(&mut download(file), &mut copy).and_then(|_| copy.sync_all()).within(|| &file.name)?;
            (hash_of(&path)? == file.hash).then_some(()).ok_or_else(|| damaged(&file.name))?;
            sync(&within).map(|()| Some(file.bytes))
        };
        for bytes in in_parallel(&new, bring)?.into_iter().flatten().chain([listed.bytes]) {
            (fetched.files, fetched.bytes) = (fetched.files + 1, fetched.bytes + bytes);
        }
        let draft = self.draft(cube)?;
        draft.view(catalog.clone(), None).check_parts(&|part| !had.contains(part))?;
        fetched.cubes.push(cube.to_owned());
        self.publish(&draft, catalog)
    }
}
