//! Opens and closes the engine as the flags say.

use std::path::Path;

use snowmelt::{Engine, EngineBuilder};

use crate::arguments::EngineArguments;
use crate::failure::Stop;

const SERVING: &str = "serve at ";

/// What a server calls its command, so that whoever finds the database locked learns its URL.
pub fn serving(url: &str) -> String {
    format!("{SERVING}{url}")
}

/// The URL of the server that holds a database, if one does.
pub fn server_url(locked: &snowmelt::Error) -> Option<&str> {
    let (_, holder) = locked.message().rsplit_once("' is in use by ")?;
    holder.strip_prefix("snowmelt ")?.strip_prefix(SERVING)?.split(' ').next()
}

pub fn builder(command: &str, directory: Option<&Path>, flags: &EngineArguments) -> EngineBuilder {
    let mut builder = Engine::builder().process_name(format!("snowmelt {command}"));
    if let Some(directory) = directory {
        builder = builder.directory(directory);
    }
    if let Some(start) = flags.clock {
        builder = builder.simulated_clock(start);
    }
    if let Some(workers) = flags.workers {
        builder = builder.workers(workers.into());
    }
    if let Some(bytes) = flags.memory_limit {
        builder = builder.memory_limit(bytes);
    }
    flags.map_url.iter().fold(builder, |builder, (url, directory)| builder.map_url(url, directory))
}

/// Closes the engine after work that ended in `outcome`, and loses neither's error.
pub async fn close(engine: Engine, outcome: Result<(), Stop>) -> Result<(), Stop> {
    let Err(error) = engine.close().await else { return outcome };
    if let Err(stop) = outcome {
        stop.report();
    }
    Err(error.into())
}
