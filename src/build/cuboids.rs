//! Derives each cuboid from its smallest built parent, and writes them as they come.
//!
//! Cuboids are taken in falling order of id. A parent's id is above its child's, so parents come
//! first; and finished neighbours make one key range, so each few become one SST file.

use std::collections::VecDeque;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Stage;
use super::assembly::Site;
use super::budget::Budget;
use super::encode::{Encoded, Encoder, push_probed};
use crate::cells::Cells;
use crate::error::Result;
use crate::store::{CuboidLayout, CuboidSize, Entries, SegmentWriter};

/// Threads that mostly wait for the disk.
const FILE_WRITERS: usize = 2;

/// Sorted cells, with the dimension of each key column.
pub struct Parent {
    pub columns: Vec<usize>,
    pub cells: Cells,
}

struct Work<'a> {
    cuboids: &'a [CuboidLayout],
    /// The best parent so far of each cuboid that is not yet started.
    waiting: Vec<Arc<Parent>>,
    /// Each with its size.
    kept: Vec<(Weak<Parent>, usize)>,
    budget: Budget,
    /// The cuboids that are not yet in `runs` or a file; `Some` once they are encoded.
    unwritten: Vec<Option<Encoded>>,
    /// The pages, and the sketches, that fill no file yet.
    runs: [VecDeque<Entries>; 2],
    /// Whether they have filled any.
    has_filled: bool,
    /// These two are in falling order of id.
    indexes: Vec<Entries>,
    sizes: Vec<CuboidSize>,
}

/// Writes every cuboid, and the page indexes between `dictionaries` and `probed`. Returns each cuboid's size.
pub fn write(
    site: Site<'_>,
    base: Parent,
    encoder: &Encoder<'_>,
    mut dictionaries: Vec<Entries>,
    probed: &[u8],
    segment: &SegmentWriter,
) -> Result<Vec<CuboidSize>> {
    let (cuboids, workers) = (&site.schema.cuboids[..], site.budget.workers(base.cells.heap_bytes()));
    let work = Mutex::new(Work {
        cuboids,
        waiting: std::iter::repeat_n(Arc::new(base), cuboids.len()).collect(),
        kept: Vec::new(),
        unwritten: cuboids.iter().map(|_| None).collect(),
        budget: site.budget,
        runs: Default::default(),
        has_filled: false,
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
        rayon::broadcast(|thread| {
            if thread.index() < workers {
                note(derive(&work, encoder, &sender, site));
            }
        });
        let [pages, sketches] = std::mem::take(&mut work.lock().runs).map(Vec::from);
        dictionaries.extend(work.lock().indexes.drain(..).rev());
        push_probed(&mut dictionaries, probed);
        let mut files = vec![pages, dictionaries, sketches];
        // Each file costs a small segment more to write, and to open, than its bytes do.
        if !work.lock().has_filled {
            files = vec![files.into_iter().flatten().collect()];
        }
        files
            .into_iter()
            .for_each(|file| sender.send(file).expect("the writers run until the channel closes"));
        drop(sender);
    });
    failure.into_inner().map_or_else(|| Ok(work.into_inner().sizes.into_iter().rev().collect()), Err)
}

fn derive(
    work: &Mutex<Work<'_>>,
    encoder: &Encoder<'_>,
    files: &SyncSender<Vec<Entries>>,
    site: Site<'_>,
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
        let bytes = child.cells.heap_bytes();
        work.lock().offer(at, &child, bytes);
        let encoded = encoder.cuboid(&cuboids[at], &child.cells);
        drop(child);
        let full = work.lock().finish(at, encoded);
        full.into_iter().for_each(|file| files.send(file).expect("the writers run until the channel closes"));
        site.options.report(Stage::Cuboids, (cuboids.len() - at) as u64, cuboids.len() as u64);
    }
}

impl Work<'_> {
    fn start(&mut self) -> Option<(usize, Arc<Parent>)> {
        self.waiting.pop().map(|parent| (self.waiting.len(), parent))
    }

    /// Makes a built cuboid the parent of those for which it is the smallest yet. Dropping the
    /// parents that it replaces frees them.
    fn offer(&mut self, at: usize, built: &Arc<Parent>, bytes: usize) {
        self.kept.retain(|(kept, _)| kept.strong_count() > 0);
        let crowded = self.kept.iter().map(|&(_, bytes)| bytes).sum::<usize>() > self.budget.kept_parents();
        let id = self.cuboids[at].id;
        let candidates = self.cuboids.iter().zip(&mut self.waiting).rev();
        for (cuboid, parent) in candidates.take_while(|(cuboid, _)| !crowded || id.covers(cuboid.id)) {
            if id.covers(cuboid.id) && built.cells.len < parent.cells.len {
                *parent = built.clone();
            }
        }
        self.kept.push((Arc::downgrade(built), bytes));
    }

    /// Takes an encoded cuboid, and returns the files that are now full.
    fn finish(&mut self, at: usize, encoded: Encoded) -> Vec<Vec<Entries>> {
        self.unwritten[at] = Some(encoded);
        let mut files = Vec::new();
        let mut sizes = self.runs.each_ref().map(|run| run.iter().map(Entries::bytes).sum::<usize>());
        while let Some(Encoded { runs, indexes, size }) =
            self.unwritten.pop_if(|last| last.is_some()).flatten()
        {
            self.indexes.push(indexes);
            self.sizes.push(size);
            for ((run, bytes), more) in self.runs.iter_mut().zip(&mut sizes).zip(runs) {
                for entries in more.into_iter().rev().filter(|entries| entries.bytes() > 0) {
                    *bytes += entries.bytes();
                    run.push_front(entries);
                    if *bytes >= self.budget.file_bytes() {
                        files.push(std::mem::take(run).into());
                        *bytes = 0;
                    }
                }
            }
        }
        self.has_filled |= !files.is_empty();
        files
    }
}
