//! Derives each cuboid from its smallest built parent, and writes them as they come.
//!
//! Cuboids are taken in falling order of id. A parent's id is above its child's, so parents come
//! first; and finished neighbours make one key range, so each few become one SST file.

use std::collections::VecDeque;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::encode::{Encoded, Encoder};
use super::{BuildOptions, Stage};
use crate::cells::Cells;
use crate::error::Result;
use crate::store::{CuboidLayout, CuboidSize, Entries, SegmentWriter};

const FILE_BYTES: usize = 32 << 20;
/// Threads that mostly wait for the disk.
const FILE_WRITERS: usize = 2;
/// Past this, a cuboid is kept only for the children that come next.
const KEPT_BYTES: usize = 1 << 30;

/// Sorted cells, with the dimension of each key column.
pub struct Parent {
    pub columns: Vec<usize>,
    pub cells: Cells,
}

struct Work<'a> {
    cuboids: &'a [CuboidLayout],
    /// The best parent so far of each cuboid that is not yet started.
    waiting: Vec<Arc<Parent>>,
    kept: Vec<Weak<Parent>>,
    /// The cuboids that are not yet in `run` or a file; `Some` once they are encoded.
    unwritten: Vec<Option<Encoded>>,
    run: VecDeque<Entries>,
    /// These two are in falling order of id.
    indexes: Vec<Entries>,
    sizes: Vec<CuboidSize>,
}

/// Writes every cuboid, and the page indexes after `dictionaries`. Returns each cuboid's size.
pub fn write(
    base: Parent,
    cuboids: &[CuboidLayout],
    encoder: &Encoder<'_>,
    dictionaries: Entries,
    segment: &SegmentWriter,
    options: &BuildOptions,
) -> Result<Vec<CuboidSize>> {
    let work = Mutex::new(Work {
        cuboids,
        waiting: std::iter::repeat_n(Arc::new(base), cuboids.len()).collect(),
        kept: Vec::new(),
        unwritten: cuboids.iter().map(|_| None).collect(),
        run: VecDeque::new(),
        indexes: Vec::new(),
        sizes: Vec::new(),
    });
    let (sender, receiver) = mpsc::sync_channel::<Vec<Entries>>(1);
    let (receiver, failure) = (Mutex::new(receiver), Mutex::new(None));
    let note = |outcome: Result<()>| {
        if let Err(error) = outcome {
            failure.lock().get_or_insert(error);
            work.lock().waiting.clear();
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..FILE_WRITERS {
            scope.spawn(|| {
                std::iter::from_fn(|| receiver.lock().recv().ok()).for_each(|run| note(segment.write(&run)))
            });
        }
        rayon::broadcast(|_| note(derive(&work, encoder, &sender, options)));
        let (run, indexes) = work.lock().rest();
        for file in [run, [dictionaries].into_iter().chain(indexes).collect()] {
            sender.send(file).expect("the writers run until the channel closes");
        }
        drop(sender);
    });
    failure.into_inner().map_or_else(|| Ok(work.into_inner().sizes.into_iter().rev().collect()), Err)
}

fn derive(
    work: &Mutex<Work<'_>>,
    encoder: &Encoder<'_>,
    files: &SyncSender<Vec<Entries>>,
    options: &BuildOptions,
) -> Result<()> {
    let cuboids = work.lock().cuboids;
    loop {
        let Some((at, parent)) = work.lock().start() else { return Ok(()) };
        let columns = cuboids[at].columns.clone();
        let cells = parent.cells.clone().roll_up(
            columns.iter().filter_map(|column| parent.columns.iter().position(|own| own == column)),
        )?;
        drop(parent);
        let child = Arc::new(Parent { columns, cells });
        work.lock().offer(at, &child);
        let encoded = encoder.cuboid(&cuboids[at], &child.cells);
        drop(child);
        let full = work.lock().finish(at, encoded);
        full.into_iter().for_each(|file| files.send(file).expect("the writers run until the channel closes"));
        options.report(Stage::Cuboids, (cuboids.len() - at) as u64, cuboids.len() as u64);
    }
}

impl Work<'_> {
    fn start(&mut self) -> Option<(usize, Arc<Parent>)> {
        self.waiting.pop().map(|parent| (self.waiting.len(), parent))
    }

    /// Makes a built cuboid the parent of those for which it is the smallest yet. Dropping the
    /// parents that it replaces frees them.
    fn offer(&mut self, at: usize, built: &Arc<Parent>) {
        self.kept.retain(|kept| kept.strong_count() > 0);
        let crowded =
            self.kept.iter().filter_map(Weak::upgrade).map(|kept| kept.cells.heap_bytes()).sum::<usize>()
                > KEPT_BYTES;
        let id = self.cuboids[at].id;
        let candidates = self.cuboids.iter().zip(&mut self.waiting).rev();
        for (cuboid, parent) in candidates.take_while(|(cuboid, _)| !crowded || id.covers(cuboid.id)) {
            if id.covers(cuboid.id) && built.cells.len < parent.cells.len {
                *parent = built.clone();
            }
        }
        self.kept.push(Arc::downgrade(built));
    }

    /// Takes an encoded cuboid, and returns the files that are now full.
    fn finish(&mut self, at: usize, encoded: Encoded) -> Vec<Vec<Entries>> {
        self.unwritten[at] = Some(encoded);
        let (mut files, mut bytes) = (Vec::new(), self.run.iter().map(Entries::bytes).sum::<usize>());
        while let Some(Encoded { pages, indexes, size }) =
            self.unwritten.pop_if(|last| last.is_some()).flatten()
        {
            self.indexes.push(indexes);
            self.sizes.push(size);
            for entries in pages.into_iter().rev() {
                bytes += entries.bytes();
                self.run.push_front(entries);
                if bytes >= FILE_BYTES {
                    files.push(std::mem::take(&mut self.run).into());
                    bytes = 0;
                }
            }
        }
        files
    }

    /// The pages that fill no file, and all the page indexes, each in key order.
    fn rest(&mut self) -> (Vec<Entries>, Vec<Entries>) {
        (std::mem::take(&mut self.run).into(), self.indexes.drain(..).rev().collect())
    }
}
