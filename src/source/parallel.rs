//! Shares the parts of many files among the threads.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use rayon::prelude::*;

use crate::error::Result;

pub type Parts<'a, P> = Box<dyn Iterator<Item = Result<P>> + Send + 'a>;

enum Progress<'a, P> {
    Unopened,
    Open(Parts<'a, P>),
    Done,
}

/// Gives every part of every file to one thread's state, and returns the states.
///
/// A thread takes a file to itself while there are any, since a compressed file gives up its parts
/// one at a time. Then it helps with the files of the others.
pub fn for_each_part<'a, P, S: Send>(
    files: usize,
    open: impl Fn(usize) -> Result<Parts<'a, P>> + Sync,
    start: impl Fn() -> S + Sync,
    work: impl Fn(&mut S, usize, P) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let progress: Vec<_> = (0..files).map(|_| Mutex::new(Progress::Unopened)).collect();
    let (unclaimed, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let next_part = |file: usize| -> Result<Option<P>> {
        let mut progress = progress[file].lock();
        let mut parts = match std::mem::replace(&mut *progress, Progress::Done) {
            Progress::Unopened => open(file)?,
            Progress::Open(parts) => parts,
            Progress::Done => return Ok(None),
        };
        let part = parts.next().transpose()?;
        if part.is_some() {
            *progress = Progress::Open(parts);
        }
        Ok(part)
    };
    let thread = || {
        let mut state = start();
        let claimed = std::iter::repeat_with(|| unclaimed.fetch_add(1, Ordering::Relaxed))
            .take_while(|&file| file < files);
        for file in claimed.chain(0..files) {
            while !failed.load(Ordering::Relaxed)
                && let Some(part) = next_part(file)?
            {
                work(&mut state, file, part)?;
            }
        }
        Result::Ok(state)
    };
    let threads = (0..rayon::current_num_threads()).into_par_iter().with_max_len(1);
    threads.map(|_| thread().inspect_err(|_| failed.store(true, Ordering::Relaxed))).collect()
}
