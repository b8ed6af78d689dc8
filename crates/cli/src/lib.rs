//! The `snowmelt` command: a thin user of the library's public API.
//!
//! Each command opens a database, works, and closes it again, however the work ended. Answers go
//! to standard output, and everything else to standard error. Scripts are read, and answers
//! written, a piece at a time, so another program can hold a conversation through two pipes.

mod allocator;
mod arguments;
mod command;
mod connection;
mod database;
mod environment;
mod failure;
mod interrupts;
mod output;
mod progress;
mod quantity;
mod remote;
mod runner;
mod source;
mod statements;

use std::ffi::OsString;
use std::io;

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::arguments::Command;
use crate::failure::Stop;
use crate::interrupts::Interrupts;

/// Gives the exit status. The Python package's command calls it too.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let command = arguments::parse(arguments);
    let level = match &command {
        Command::Serve(arguments) => arguments.log_level,
        Command::Worker(arguments) => arguments.log_level,
        _ => LevelFilter::WARN,
    };
    // The libraries beneath us say a great deal that means nothing to a user.
    let targets =
        Targets::new().with_target("snowmelt", level).with_default(level.min(LevelFilter::WARN));
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(level)
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        .with(targets)
        .init();
    start(command).map_or_else(Stop::report, |()| 0)
}

fn start(command: Command) -> Result<(), Stop> {
    let runtime = tokio::runtime::Runtime::new()
        .map_err(|cause| Stop::fatal(format!("Cannot start threads: {cause}")))?;
    let interrupts = Interrupts::listen()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Run(arguments) => command::run(arguments, &interrupts).await,
            Command::Shell(arguments) => command::shell(arguments, &interrupts).await,
            Command::Serve(arguments) => command::serve(arguments, &interrupts).await,
            Command::Worker(arguments) => command::worker(arguments, &interrupts).await,
            Command::Check(arguments) => command::check(arguments, &interrupts).await,
            Command::Backup(arguments) => command::backup(arguments, &interrupts).await,
            Command::Refresh(arguments) => command::refresh(arguments, &interrupts).await,
        }
    });
    // The database is closed. A cancelled statement may have left a thread stuck, as on a pipe.
    runtime.shutdown_timeout(std::time::Duration::from_millis(500));
    outcome
}
