//! A trial keeps one dynamic table current, in a process and a database of its own. So its peak
//! memory is its own, it inherits no cache or compaction, and its crash ends nothing else.

mod churn;
mod events;
mod restarts;
mod script;
mod table;
mod top;

use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, thread};

use serde::{Deserialize, Serialize};
use snowmelt_types::Sizes;

pub use churn::{Churning, Edit, Ending};
pub use events::Events;
pub use restarts::Restarts;
pub use script::Script;
pub use top::TopDeletes;

use crate::answer::TextRows;
use crate::dataset::copy_database;
use crate::options::engine;
use crate::process::sample_unreclaimable_memory;
use crate::query::Query;
use crate::report::megabytes;
use crate::times::Times;
use crate::workers::SECRET;
use crate::{Options, Result};

/// Room for one change, and for the file that its deletes are found in.
const LEAST_CACHE_BYTES: usize = 48 << 20;

#[derive(Serialize, Deserialize)]
pub enum Workload {
    Churning(Churning),
    Events(Events),
    TopDeletes(TopDeletes),
    Script(Script),
    /// Refreshes the table that an earlier trial left, and closes the database.
    OneRefresh,
}

#[derive(Serialize, Deserialize)]
pub struct Trial {
    sql: String,
    workload: Workload,
    workers: usize,
    /// The addresses of worker processes.
    cluster: Vec<String>,
    memory_limit: Option<usize>,
    has_least_cache: bool,
    samples_memory: bool,
    is_checked: bool,
    returns_rows: bool,
}

/// A run of like changes, each followed by a refresh.
#[derive(Default, Serialize, Deserialize)]
pub struct Phase {
    /// The DML, with its commit.
    pub changes: Times,
    /// `Session::refresh`, with its commit.
    pub refreshes: Times,
    /// Both together.
    pub steps: Times,
    /// How many refreshes built their state again from the whole sources.
    pub rebuilds: usize,
    pub rows_read: u64,
    /// On a cluster, the coordinator's processor time during the refreshes.
    pub processor: Duration,
    pub peak_state_bytes: u64,
    /// That of the last refresh alone.
    pub last_state_bytes: u64,
    pub peak_memory_bytes: Option<u64>,
    /// Only if the trial samples it.
    pub peak_unreclaimable_bytes: Option<u64>,
}

impl Phase {
    pub fn memory(&self) -> String {
        megabytes(self.peak_memory_bytes)
    }

    pub fn describe_refreshes(&self) -> String {
        let rebuilds = match self.rebuilds {
            0 => String::new(),
            count => format!("; {count} rebuilt"),
        };
        format!("{}; {}{rebuilds}", self.refreshes, self.memory())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    /// The first refresh, on a cold column cache if the database was loaded beforehand.
    pub first: Phase,
    pub phases: Vec<Phase>,
    pub opening: Duration,
    /// See [`Ending`].
    pub compaction: Duration,
    pub recomputes: Vec<Times>,
    /// The table's rows at the end, if they are to be compared with a peer's.
    pub rows: Option<TextRows>,
}

impl Trial {
    pub fn new(options: &Options, query: &Query, workload: Workload) -> Self {
        let workers = options.workers;
        let is_checked = !options.no_checks;
        let sql = query.sql.clone();
        let memory_limit = None;
        let samples_memory = false;
        Self {
            sql,
            workload,
            workers,
            cluster: Vec::new(),
            memory_limit,
            has_least_cache: false,
            samples_memory,
            is_checked,
            returns_rows: false,
        }
    }

    pub fn with_workers(self, workers: usize) -> Self {
        Self { workers, ..self }
    }

    pub fn with_least_cache(self) -> Self {
        Self { has_least_cache: true, ..self }
    }

    pub fn on_cluster(self, cluster: Vec<String>) -> Self {
        Self { cluster, ..self }
    }

    pub fn with_peer(self, has_peer: bool) -> Self {
        Self { returns_rows: has_peer && self.is_checked, ..self }
    }

    /// Runs it on a copy of `database`, or on an empty one.
    pub fn run(self, options: &Options, database: Option<&Path>) -> Result<Outcome> {
        let directory = options.directory()?;
        if let Some(database) = database {
            copy_database(database, directory.path())?;
        }
        self.run_in(options, directory.path())
    }

    fn run_in(self, options: &Options, directory: &Path) -> Result<Outcome> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("--trial").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn()?;
        let (input, mut output) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
        serde_json::to_writer(input, &(directory, self))?;

        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || {
            let mut printed = Vec::new();
            sender.send(output.read_to_end(&mut printed).map(|_| printed))
        });
        let Ok(printed) = receiver.recv_timeout(Duration::from_secs(options.timeout)) else {
            child.kill().and_then(|()| child.wait())?;
            return Err(format!("not done after {} seconds; see --timeout", options.timeout).into());
        };
        let status = child.wait()?;
        if !status.success() {
            return Err(format!("its process ended with {status}").into());
        }
        Ok(serde_json::from_slice::<std::result::Result<Outcome, String>>(&printed?)??)
    }

    async fn perform(&self, directory: &Path) -> Result<Outcome> {
        if self.has_least_cache {
            Sizes { cache_bytes: LEAST_CACHE_BYTES, ..Sizes::PRODUCTION }.adopt();
        }
        // With the least cache, the peak is to be that of the memory in use.
        crate::allocator::hold_within(
            self.memory_limit.or(self.has_least_cache.then_some(LEAST_CACHE_BYTES)),
        );
        if self.samples_memory {
            sample_unreclaimable_memory();
        }
        let mut builder = engine(directory, self.workers).background_scheduler(false);
        if !self.cluster.is_empty() {
            builder = builder.cluster(&self.cluster, SECRET);
        }
        let mut table = table::Maintained::open(builder, self).await?;
        match &self.workload {
            Workload::Churning(workload) => workload.perform(&mut table).await?,
            Workload::Events(workload) => workload.perform(&mut table).await?,
            Workload::TopDeletes(workload) => workload.perform(&mut table).await?,
            Workload::Script(workload) => workload.perform(&mut table).await?,
            Workload::OneRefresh => {
                table.refresh(Duration::ZERO).await?;
                table.end_phase();
                table.finish_compaction().await?;
            }
        }
        table.finish().await
    }
}

/// The child's half of [`Trial::run`].
pub async fn serve() -> Result<Infallible> {
    let (directory, trial): (PathBuf, Trial) = serde_json::from_reader(io::stdin())?;
    let outcome = trial.perform(&directory).await.map_err(|error| error.to_string());
    io::stdout().write_all(&serde_json::to_vec(&outcome)?)?;
    io::stdout().flush()?;
    // A clean close would compact a database that is about to be deleted.
    process::exit(0)
}
