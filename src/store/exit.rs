//! RocksDB aborts if a database is opened or closed once `exit` has destroyed its statics, and the
//! threads of an abandoned query can outlive `main`.

use std::sync::Once;

use parking_lot::RwLock;

static EXITING: RwLock<bool> = RwLock::new(false);

/// Runs `work` unless the process is exiting. An exit that begins meanwhile waits for it.
pub fn unless_exiting<T>(work: impl FnOnce() -> T) -> Option<T> {
    extern "C" fn note() {
        *EXITING.write() = true;
    }
    static HOOK: Once = Once::new();
    let exiting = EXITING.read();
    let done = (!*exiting).then(work);
    // Handlers run in reverse, so this follows the first open, which makes the statics.
    // SAFETY: `note` takes nothing, and does not unwind.
    HOOK.call_once(|| _ = unsafe { libc::atexit(note) });
    done
}
