//! What every session of an engine shares.
//!
//! Two of its parts are written in the layers above, which makes them the only calls that go upwards.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::ScalarValue;
use foldhash::{HashMap, HashSet};
use snowmelt_catalog::{Catalog, Id, RunRecord};
use snowmelt_database::{CommitObserver, Database};
use snowmelt_functions::Typed;
use snowmelt_refresh::refresher::Refresher;
use snowmelt_sql::bind::{Argument, Relation};
use snowmelt_sql::statement::{Files, FormatChoice};
use snowmelt_stages::roots::StageRoots;
use snowmelt_storage::TableId;
use snowmelt_types::{ObjectName, QualifiedName, Result, Timestamp};
use tokio::sync::{Mutex, Notify};

use super::native::NativeProcedure;
use super::queries::Queries;
use super::resolver::Resolver;
use super::running::Statements;
use super::sources::Sources;
use super::tasks::graph_run::GraphRun;
use super::tasks::runner::Runner;
use super::watcher::Watcher;

pub struct Services {
    pub runner: Runner,
    pub running: Statements,
    pub queries: Queries,
    pub scheduler: Arc<Scheduler>,
    pub roots: StageRoots,
    pub watcher: Watcher,
    pub sources: Sources,
    pub procedures: parking_lot::RwLock<Vec<NativeProcedure>>,
    pub schedules_in_background: bool,
    /// Strict mode holds in this process, whatever the account says.
    pub is_strict: bool,
    pub builtins: Box<dyn Builtins>,
    pub background: Box<dyn Background>,
    pub refresher: Arc<Refresher>,
    pub database: Arc<Database>,
}

/// What a query can name besides the catalog's own objects.
pub trait Builtins: Send + Sync {
    fn information_view(&self, resolver: &Resolver, name: &QualifiedName) -> Result<Relation>;

    fn table_function(
        &self,
        resolver: &Resolver,
        name: &ObjectName,
        args: Vec<Argument>,
    ) -> Result<Relation>;

    fn session_function(
        &self,
        resolver: &Resolver,
        name: &str,
        args: &[ScalarValue],
    ) -> Result<Option<Typed>>;

    fn staged_files(
        &self,
        resolver: &Resolver,
        files: &Files,
        format: Option<&FormatChoice>,
        width: usize,
    ) -> Result<Relation>;
}

/// What a statement can ask of the scheduler.
#[async_trait]
pub trait Background: Send + Sync {
    /// Starts a run that the [`Runner`] has admitted.
    fn start(&self, run: Arc<GraphRun>);

    /// Awaits the end of a run. A simulated clock moves on for as long as that run waits.
    async fn finish(&self, run: &GraphRun) -> Result<RunRecord>;

    /// SYSTEM$WAIT outside a task.
    async fn wait(&self, services: &Arc<Services>, duration: Duration) -> Result<()>;
}

#[derive(Default)]
pub struct Scheduler {
    /// Notified when something may have become due sooner.
    pub wake: Notify,
    /// Two sessions may wait at once, and only one of them is to take a tick, or move the clock.
    pub ticking: Mutex<()>,
    pub moving_clock: Mutex<()>,
    pub watched: parking_lot::Mutex<Watched>,
    pub quiet: parking_lot::Mutex<Quiet>,
}

/// Which commits may make a triggered task due.
#[derive(Default)]
pub struct Watched {
    pub all: bool,
    pub tables: HashSet<TableId>,
}

/// The triggered tasks whose streams were all found empty, with the versions that their tables had.
#[derive(Default)]
pub struct Quiet {
    /// It holds only for the same objects.
    pub catalog: Catalog,
    pub tasks: HashMap<Id, Vec<(TableId, Timestamp)>>,
}

impl CommitObserver for Scheduler {
    fn objects_changed(&self, _: &Catalog) {
        self.wake.notify_waiters();
    }

    fn committed(&self, written: &BTreeSet<TableId>) {
        let watched = self.watched.lock();
        if watched.all || written.iter().any(|table| watched.tables.contains(table)) {
            self.wake.notify_waiters();
        }
    }
}
