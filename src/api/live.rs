//! Keeps each cube that a store has open at its newest version.
//!
//! One thread looks at the catalogs and writes the query log, so that a lookup need not so much as
//! read the clock.

use std::collections::HashMap;
use std::sync::{Arc, Once, Weak};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::lookup::{Cache, Reader};
use crate::model::name;
use crate::store::{QueryLog, Stamp, StoreFolder};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const LOOKS_PER_FLUSH: u32 = 5;

pub struct OpenCubes {
    pub folder: StoreFolder,
    pub log: Arc<QueryLog>,
    cache: Arc<Cache>,
    skipping: bool,
    cubes: Mutex<HashMap<String, (Arc<Live>, Stamp)>>,
    watcher: Once,
}

/// A cube's newest version that could be opened.
pub struct Live(ArcSwap<Current>);

pub struct Current {
    pub reader: Arc<Reader>,
    /// Why that version no longer stands, as when the cube has been dropped.
    failure: Option<Error>,
}

impl Live {
    pub fn of(reader: Arc<Reader>) -> Arc<Self> {
        Arc::new(Self(ArcSwap::from_pointee(Current { reader, failure: None })))
    }

    #[inline]
    pub fn current(&self) -> Result<Guard<Arc<Current>>> {
        let current = self.0.load();
        match &current.failure {
            None => Ok(current),
            Some(failure) => Err(failure.clone()),
        }
    }

    /// Whether or not it still stands.
    pub fn last(&self) -> Arc<Reader> {
        self.0.load().reader.clone()
    }
}

impl OpenCubes {
    pub fn new(folder: StoreFolder, cache_bytes: usize, skipping: bool) -> Arc<Self> {
        Arc::new(Self {
            log: Arc::new(QueryLog::new(&folder)),
            folder,
            cache: Arc::new(Cache::new(cache_bytes)),
            skipping,
            cubes: Mutex::default(),
            watcher: Once::new(),
        })
    }

    /// A cube, as of this moment and from now on.
    pub fn open(self: &Arc<Self>, cube: &str) -> Result<Arc<Live>> {
        self.watcher.call_once(|| watch(Arc::downgrade(self)));
        self.follow(cube);
        let mut cubes = self.cubes.lock();
        if let Some((live, _)) = cubes.get(&name::fold(cube)) {
            return live.current().map(|_| live.clone());
        }
        let (stamp, mut reader) =
            (self.folder.stamp(cube), Reader::new(self.folder.pin(cube)?, self.cache.clone()));
        reader.skipping = self.skipping;
        let live = Live::of(Arc::new(reader.logged(Some(self.log.clone()))));
        cubes.insert(name::fold(cube), (live.clone(), stamp));
        Ok(live)
    }

    pub fn flush_log(&self) {
        let readers = Vec::from_iter(self.cubes.lock().values().map(|(live, _)| live.last()));
        readers.iter().for_each(|reader| reader.flush_log());
    }

    pub fn follow_all(&self) {
        let names = Vec::from_iter(self.cubes.lock().keys().cloned());
        names.iter().for_each(|cube| self.follow(cube));
    }

    /// Moves a cube, if it is open, to its newest version.
    fn follow(&self, cube: &str) {
        let (mut cubes, key) = (self.cubes.lock(), name::fold(cube));
        let Some((live, seen)) = cubes.get_mut(&key) else { return };
        let (stamp, last) = (self.folder.stamp(cube), live.last());
        let passing = live.current().is_err_and(|failure| failure.kind() == ErrorKind::Io);
        if std::mem::replace(seen, stamp) != stamp || passing {
            live.0.store(Arc::new(match self.folder.pin(cube) {
                Ok(version) => Current { reader: Arc::new(last.next(version)), failure: None },
                Err(failure) => Current { reader: last, failure: Some(failure) },
            }));
        }
        if Arc::strong_count(live) == 1 && live.current().is_err() {
            cubes.remove(&key);
        }
    }
}

fn watch(cubes: Weak<OpenCubes>) {
    std::thread::spawn(move || {
        for look in (0..LOOKS_PER_FLUSH).rev().cycle() {
            std::thread::sleep(LOOK_EVERY);
            let Some(open) = cubes.upgrade() else { return };
            open.follow_all();
            if look == 0 {
                open.flush_log();
            }
        }
    });
}
