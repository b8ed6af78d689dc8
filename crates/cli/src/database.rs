//! Opens and closes the engine as the flags say.

use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

use snowmelt::{Engine, EngineBuilder, ErrorKind};

use crate::arguments::{EngineArguments, ExistingDatabase, Resources};
use crate::environment;
use crate::failure::{Failure, Stop, tell};

const SERVING: &str = "serve at ";
/// While waiting, it looks this often whether a server has taken the directory.
const LOCK_ROUND: Duration = Duration::from_secs(1);

/// What a server calls its command, so that whoever finds the database locked learns its URL.
pub fn serving(url: &str) -> String {
    format!("{SERVING}{url}")
}

/// The URL of the server that holds a database, if one does.
pub fn server_url(locked: &snowmelt::Error) -> Option<&str> {
    let (_, holder) = locked.message().rsplit_once("' is in use by ")?;
    holder.strip_prefix("snowmelt ")?.strip_prefix(SERVING)?.split(' ').next()
}

fn plain_builder(command: &str, directory: Option<&Path>, flags: &Resources) -> EngineBuilder {
    let mut builder = Engine::builder().process_name(format!("snowmelt {command}"));
    if let Some(directory) = directory {
        builder = builder.directory(directory);
    }
    if let Some(workers) = flags.workers {
        builder = builder.workers(workers.into());
    }
    crate::allocator::hold_within(flags.memory_limit);
    if let Some(bytes) = flags.memory_limit {
        builder = builder.memory_limit(bytes);
    }
    builder
}

pub fn builder(
    command: &str,
    directory: Option<&Path>,
    flags: &EngineArguments,
) -> Result<EngineBuilder, Stop> {
    let mut builder = plain_builder(command, directory, &flags.resources);
    if let Some(start) = flags.clock {
        builder = builder.simulated_clock(start);
    }
    if !flags.cluster.is_empty() {
        builder = builder.cluster(&flags.cluster, &environment::cluster_secret()?);
    }
    Ok(flags.map_url.iter().fold(
        builder.strict(flags.strict).cloud_identity(flags.cloud_identity),
        |builder, (url, path)| builder.map_url(url, path),
    ))
}

/// Opens a database that exists, with no scheduler, once no other command holds it. A server would
/// never let go, so the error then says what to do `instead`, given its URL.
pub async fn open_in_turn(
    builder: EngineBuilder,
    directory: &Path,
    lock_timeout: Duration,
    instead: impl Fn(&str) -> String,
) -> Result<Engine, Stop> {
    require_database(directory)?;
    let builder = builder.background_scheduler(false);
    // The first try does not wait, so that the log can say why the step takes long.
    let start = Instant::now();
    let mut round = Duration::ZERO;
    loop {
        let error = match builder.clone().lock_timeout(round).open().await {
            Err(error) if error.kind() == ErrorKind::Locked => error,
            opened => return Ok(opened?),
        };
        if let Some(url) = server_url(&error) {
            let hint = Some(instead(url));
            return Err(Stop::Fatal(Failure { hint, ..error.into() }.to_string()));
        }
        let left = lock_timeout.saturating_sub(start.elapsed());
        if left.is_zero() {
            return Err(error.into());
        } else if round.is_zero() {
            let seconds = lock_timeout.as_secs_f64();
            tell(format!("{} Waiting up to {seconds} seconds.", error.message()));
        }
        round = left.min(LOCK_ROUND);
    }
}

/// Opens a database with its clock standing at its last commit, so that nothing in it expires.
pub async fn open_as_it_is(
    command: &str,
    ExistingDatabase { db, lock_timeout, resources }: &ExistingDatabase,
    instead: &str,
) -> Result<Engine, Stop> {
    let builder = plain_builder(command, Some(db), resources).simulated_clock(UNIX_EPOCH);
    open_in_turn(builder, db, *lock_timeout, |_| instead.into()).await
}

/// Opening would create a database, and turn a mistyped path into a missing table.
fn require_database(directory: &Path) -> Result<(), Stop> {
    let shown = directory.display();
    match directory
        .join("format")
        .try_exists()
        .map(|it| it || directory.join("commits.sqlite").exists())
    {
        Ok(true) => Ok(()),
        Ok(false) => Err(Stop::fatal(format!("There is no database in '{shown}'."))),
        Err(cause) => Err(Stop::fatal(format!("Cannot open the database in '{shown}': {cause}"))),
    }
}

/// Closes the engine after work that ended in `outcome`, and loses neither's error.
pub async fn close(engine: Engine, outcome: Result<(), Stop>) -> Result<(), Stop> {
    let Err(error) = engine.close().await else { return outcome };
    if let Err(stop) = outcome {
        stop.report();
    }
    Err(error.into())
}
