//! Puts an engine together, and takes it apart.

use std::sync::Arc;

use snowmelt_catalog::{DEFAULT_DATABASE, DEFAULT_ROLE};
use snowmelt_database::Database;
use snowmelt_database::clock::Clock;
use snowmelt_database::memory::{Budget, Shares};
use snowmelt_dataflow::{Memory, Pool};
use snowmelt_refresh::checkpoints::{self, Checkpoints};
use snowmelt_refresh::refresher::Refresher;
use snowmelt_remote::{HostPolicy, Network};
use snowmelt_stages::roots::StageRoots;
use snowmelt_storage::{Store, StoreOptions};
use snowmelt_types::{Error, Result};
use xxhash_rust::xxh3::xxh3_64;

use super::memory::default_memory_limit;
use super::options::{Options, count_workers};
use crate::background::custom_refresh::CustomDml;
use crate::background::outside;
use crate::background::scheduler::BackgroundWork;
use crate::execute::builtins::SqlBuiltins;
use crate::objects::{container, source};
use crate::session::running::Statements;
use crate::session::services::{Scheduler, Services};
use crate::session::sources::Sources;
use crate::session::tasks::runner::Runner;
use crate::session::watcher::Watcher;

pub async fn open(options: Options) -> Result<Arc<Services>> {
    let cluster = options.cluster.transpose()?;
    let network = Network::new(HostPolicy::new(options.allowed_hosts)?, options.lends_identity);
    let shares = Shares::new(options.memory_limit, default_memory_limit());
    let workers = count_workers(options.workers, shares)?;

    let clock = Arc::new(Clock::new(options.simulated_start));
    let store_clock = clock.clone();
    let is_durable = options.directory.is_some();
    let store = Store::open(StoreOptions {
        directory: options.directory,
        cache_bytes: shares.cache.min(snowmelt_types::Sizes::current().cache_bytes),
        lock_timeout: options.lock_timeout,
        holder: options.process_name,
        clock: Arc::new(move || store_clock.for_commit()),
    })
    .await?;
    let is_new = store.last_commit().is_none();
    // Temporary databases save nothing on workers, and so can share a place there.
    let path = store.path()?.canonicalize().ok().filter(|_| is_durable);
    let identity = path.map(|path| xxh3_64(path.as_os_str().as_encoded_bytes()));
    let pool = cluster.map_or_else(|| Pool::new(workers), |it| Pool::on(it, identity.unwrap_or(0)));
    let budget = Budget::new(shares, store.path()?, workers);
    let runtime = budget.runtime()?;
    let checkpoints =
        Checkpoints::new(&store.path()?, is_durable, Memory::new(&runtime.memory_pool));
    let roots =
        StageRoots::new(&store.path()?, options.mapped_urls, options.allowed_directories, network)?;
    let datafusion = snowmelt_sql::bind::session_state(workers, runtime);
    let database = Database::new(store, clock, datafusion, budget)?;
    let refresher = Refresher::new(database.clone(), pool, checkpoints);
    let scheduler = Arc::<Scheduler>::default();
    database.observe(Arc::<Scheduler>::downgrade(&scheduler));
    if let Err(error) = prepare(&database, is_new).await {
        // The thread that commits may outlive us, and the caller may open the directory again at once.
        database.store.close().await.ok();
        return Err(error);
    }
    Ok(Arc::new_cyclic(|services| {
        refresher.custom.get_or_init(|| Box::new(CustomDml(services.clone())));
        Services {
            is_strict: options.is_strict,
            runner: Runner::new(database.clock.now()),
            running: Statements::default(),
            queries: Default::default(),
            scheduler,
            roots,
            watcher: Watcher::new(database.state().at),
            sources: Sources::new(identity),
            procedures: options.procedures.into(),
            schedules_in_background: options.background_scheduler && !database.clock.is_simulated(),
            builtins: Box::new(SqlBuiltins),
            background: Box::new(BackgroundWork),
            refresher,
            database,
        }
    }))
}

async fn prepare(database: &Arc<Database>, is_new: bool) -> Result<()> {
    if is_new {
        let mut edit = database.edit().await;
        container::create_first_database(&mut edit, DEFAULT_DATABASE, DEFAULT_ROLE)?;
        edit.commit().await?;
    }
    // Those that are left belong to sessions of a process that is gone.
    database.remove_temporaries(None).await
}

pub async fn close(services: &Arc<Services>) -> Result<()> {
    let Services { database, refresher, runner, .. } = &**services;
    outside::publish_before_closing(services).await;
    database.stop_tasks().await;
    source::before_closing(services).await;
    let saved = database.save().await;
    checkpoints::close(refresher).await;
    refresher.clear();
    runner.clear();
    let refresher = refresher.clone();
    // The workers write and delete files, so they stop while the directory is still ours.
    let stopped = tokio::task::spawn_blocking(move || refresher.pool.stop()).await;
    database.store.close().await?;
    stopped.map_err(Error::internal).and(saved)
}
