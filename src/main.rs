//! The `cubekv` command.

mod cli;

/// A build frees and takes large buffers all the time, and this allocator keeps them mapped.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
