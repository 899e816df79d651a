//! What a session and its forks know of a store: its tables at one moment, and the plans made for them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::{ArcSwapOption, Guard};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};

use super::direct::Direct;
use super::query::Shape;
use super::tables::{Cubes, Tables};
use super::tokens::Tokens;
use crate::error::Result;

/// How long a look at the store and at the source files is trusted.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MOST_KEPT: usize = 1024;
const LONGEST_KEY: usize = 16 << 10;

pub struct Known {
    pub store: Arc<dyn Cubes>,
    latest: ArcSwapOption<Moment>,
    loading: Mutex<()>,
}

pub struct Moment {
    pub tables: Tables,
    /// They hold until a cube is built again.
    pub shapes: Arc<Kept<Arc<Shape>>>,
    /// CUBE SELECT as ordinary SQL. These too hold until a cube is built again.
    pub rewritings: Arc<Kept<Arc<Tokens>>>,
    /// They hold until a cube or one of its files changes. `None` marks a text that is no lookup.
    pub lookups: Arc<Kept<Option<Arc<Direct>>>>,
    loaded: Instant,
    generation: u64,
}

/// A bounded number of plans, by their text.
pub struct Kept<T>(RwLock<HashMap<String, T>>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(RwLock::default())
    }
}

impl<T: Clone> Kept<T> {
    pub fn get(&self, text: &str) -> Option<T> {
        self.0.read().get(text).cloned()
    }

    pub fn insert(&self, text: String, plan: T) {
        let mut all = self.0.write();
        if all.len() >= MOST_KEPT {
            all.clear();
        }
        all.extend((text.len() <= LONGEST_KEY).then_some((text, plan)));
    }
}

impl Known {
    pub fn new(store: Arc<dyn Cubes>) -> Arc<Self> {
        Arc::new(Self { store, latest: ArcSwapOption::empty(), loading: Mutex::new(()) })
    }

    /// The last look, if it could still be trusted at `now`. This never waits.
    pub fn trusted(&self, now: Instant) -> Option<Arc<Moment>> {
        Guard::into_inner(self.latest.load()).filter(|moment| {
            moment.generation == self.store.generation() && now.duration_since(moment.loaded) < TRUSTED_FOR
        })
    }

    pub fn moment(&self) -> Result<Arc<Moment>> {
        let now = Instant::now();
        if let Some(moment) = self.trusted(now) {
            return Ok(moment);
        }
        let _alone = self.loading.lock();
        self.trusted(now).map_or_else(|| self.load(), Ok)
    }

    pub fn look_again(&self) -> Result<Arc<Moment>> {
        let _alone = self.loading.lock();
        self.load()
    }

    /// Looks again at once if another process has built or dropped a cube.
    pub fn follow(&self) -> Result<()> {
        let _alone = self.loading.lock();
        match self.latest.load_full() {
            Some(moment) if moment.tables.is_behind(&*self.store)? => self.load().map(drop),
            _ => Ok(()),
        }
    }

    pub fn forget(&self) {
        self.latest.store(None);
    }

    fn load(&self) -> Result<Arc<Moment>> {
        let (loaded, generation, earlier) =
            (Instant::now(), self.store.generation(), self.latest.load_full());
        let tables = Tables::load(&*self.store, earlier.as_ref().map(|earlier| &earlier.tables))?;
        let same_cubes = earlier.filter(|earlier| earlier.tables.has_same_cubes(&tables));
        let same_files = same_cubes.as_ref().filter(|earlier| earlier.tables.has_same_files(&tables));
        let lookups = same_files.map(|earlier| earlier.lookups.clone()).unwrap_or_default();
        let (shapes, rewritings) = same_cubes
            .map(|earlier| (earlier.shapes.clone(), earlier.rewritings.clone()))
            .unwrap_or_default();
        let moment = Arc::new(Moment { tables, shapes, rewritings, lookups, loaded, generation });
        self.latest.store(Some(moment.clone()));
        Ok(moment)
    }
}
