//! How a build shares out its memory.

use sysinfo::{MemoryRefreshKind, System};

/// The program itself, and the buffers of the files that it reads.
const FIXED_BYTES: usize = 96 << 20;
const MOST_FILE_BYTES: usize = 32 << 20;

/// The bytes that cells may take.
#[derive(Clone, Copy)]
pub struct Budget(usize);

fn machine_bytes() -> usize {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as usize
}

impl Budget {
    /// Without a limit it takes two thirds of the machine's memory, or of its container's.
    pub fn new(limit: Option<usize>) -> Self {
        Self(limit.unwrap_or_else(|| machine_bytes() / 3 * 2)).less(FIXED_BYTES)
    }

    /// A task shares its machine, so without a limit it takes half of what goes with its threads' cores.
    pub fn of_task(limit: Option<usize>) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self::new(limit.or(Some(machine_bytes() / 2 / cores * rayon::current_num_threads().min(cores))))
    }

    /// What remains beside something that cannot be spilled. Some always does.
    pub fn less(self, bytes: usize) -> Self {
        Self(self.0.saturating_sub(bytes).max(self.0 / 4))
    }

    /// What each of so many has.
    pub fn shared(self, among: usize) -> Self {
        Self(self.0 / among)
    }

    /// A base cuboid needs about twice its size again to be sorted and to have children.
    pub fn whole_base(self) -> usize {
        self.0 / 3
    }

    /// A piece of a base cuboid that does not fit, small enough for two to be made at once.
    pub fn piece(self) -> usize {
        self.0 / 6
    }

    pub fn per_thread(self) -> usize {
        self.whole_base() / rayon::current_num_threads()
    }

    /// How many children of a base cuboid of this size can be derived at once.
    pub fn workers(self, base: usize) -> usize {
        (self.0.saturating_sub(base) / (2 * base.max(1))).max(1)
    }

    /// Past this, a cuboid is kept only for the children that come next.
    pub fn kept_parents(self) -> usize {
        (self.0 / 8).min(1 << 30)
    }

    pub fn file_bytes(self) -> usize {
        (self.0 / 32).clamp(1 << 20, MOST_FILE_BYTES)
    }
}
