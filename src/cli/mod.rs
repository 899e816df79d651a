//! Arguments and printing. Every command is a few calls to the library.

mod arguments;
mod build;
mod commands;
mod demo;
mod lab;
mod output;
mod query;
mod replica;
mod save;
mod segments;
mod serve;
mod stats;
mod tpcds;

use std::process::ExitCode;

use clap::Parser;

pub fn main() -> ExitCode {
    match commands::run(arguments::Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error) if error.io_error().is_some_and(|io| io.kind() == std::io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::print_error(&error);
            ExitCode::from(error.kind().exit_code())
        }
    }
}
