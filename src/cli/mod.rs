//! Arguments and printing. Every command is a few calls to the library.

mod arguments;
mod build;
mod commands;
mod demo;
mod lab;
mod output;
mod query;
mod save;
mod segments;
mod serve;
mod stats;
mod tpcds;

use std::process::ExitCode;

use clap::Parser;
use cubekv::ErrorKind;

pub fn main() -> ExitCode {
    match commands::run(arguments::Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error) if error.io_error().is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::print_error(&error);
            ExitCode::from(exit_code(error.kind()))
        }
    }
}

fn exit_code(kind: ErrorKind) -> u8 {
    match kind {
        ErrorKind::Invalid => 2,
        ErrorKind::Data => 3,
        ErrorKind::NotFound => 4,
        ErrorKind::Busy => 5,
        ErrorKind::Damaged => 6,
        _ => 1,
    }
}
