//! `snowmelt worker`: one process of a cluster, until a signal stops it.

use std::panic;

use snowmelt::Worker;

use crate::arguments::WorkerArguments;
use crate::environment;
use crate::failure::{Stop, tell};
use crate::interrupts::Interrupts;

pub async fn worker(arguments: WorkerArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    interrupts.include_termination()?;
    hide_lost_peers();
    let mut builder = Worker::builder(&environment::cluster_secret()?).listen(arguments.listen);
    if let Some(directory) = arguments.dir {
        builder = builder.directory(directory);
    }
    if let Some(threads) = arguments.threads {
        builder = builder.threads(threads.into());
    }
    crate::allocator::hold_within(arguments.memory_limit);
    if let Some(bytes) = arguments.memory_limit {
        builder = builder.memory_limit(bytes);
    }
    let worker = builder.bind().await?;
    if !worker.address().ip().is_loopback() {
        tell(
            "Rows travel unencrypted between a cluster's processes. Keep them on a private network.",
        );
    }
    tell(format!("Listening on {}", worker.address()));
    Ok(worker.run_until(interrupts.next()).await?)
}

/// Timely passes on the loss of a peer by panics, which are contained, and of which the coordinator tells.
fn hide_lost_peers() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        if !panic.location().is_some_and(|at| at.file().contains("timely_communication")) {
            report(panic);
        }
    }));
}
