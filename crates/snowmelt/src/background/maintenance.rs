//! Compaction and expiry, in the background.
//!
//! A table is compacted when its commits have piled up. A *sweep* looks at everything that time
//! alone makes due: old history, dropped objects and old log entries.

use std::sync::Arc;
use std::time::Duration;

use snowmelt_catalog::RunLog;
use snowmelt_database::compaction::compact;
use snowmelt_refresh::{graph_history, history, idle_history};
use snowmelt_types::{Result, Timestamp};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::objects::messages;
use crate::session::services::Services;
use crate::session::tasks;

const SWEEP_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// Runs until the database closes. It sweeps once at the start and clears its backlog at the end,
/// since a process may live for only one statement.
pub async fn run(services: Arc<Services>) {
    let mut sweeps = interval(SWEEP_INTERVAL);
    sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    sweeps.reset();
    warn(sweep(&services).await);
    let mut is_last = false;
    while !is_last {
        warn(tokio::select! {
            biased;
            _ = sweeps.tick() => sweep(&services).await,
            () = services.database.closing.cancelled() => {
                is_last = true;
                clear_backlog(&services).await
            }
            () = services.database.backlog.grown.notified() => {
                services.database.closing.run_until_cancelled(give_way(&services)).await;
                clear_backlog(&services).await
            }
        });
    }
}

/// A large write is often followed by refreshes, which need the processors more. They get a while.
async fn give_way(services: &Services) {
    const PAUSE: Duration = Duration::from_millis(20);
    const MOST_PAUSES: usize = 50;
    for _ in 0..MOST_PAUSES {
        sleep(PAUSE).await;
        if !services.refresher.is_busy() {
            break;
        }
    }
}

fn warn(result: Result<()>) {
    if let Err(error) = result {
        tracing::warn!(%error, "could not compact the database");
    }
}

async fn clear_backlog(services: &Arc<Services>) -> Result<()> {
    let backlog = std::mem::take(&mut *services.database.backlog.tables.lock());
    let is_due =
        |table, at| backlog.contains(&table) && services.database.store.needs_compaction(table, at);
    compact(&services.database, is_due).await
}

pub async fn sweep(services: &Arc<Services>) -> Result<()> {
    expire(services).await?;
    services.database.reloads.end_unneeded(&services.database.state().catalog);
    services.roots.sweep(&services.database).await?;
    compact(&services.database, |table, keep_from| {
        services.database.store.needs_compaction(table, keep_from)
    })
    .await
}

pub async fn compact_all(services: &Arc<Services>) -> Result<()> {
    expire(services).await?;
    compact(&services.database, |_, _| true).await
}

async fn expire(services: &Arc<Services>) -> Result<()> {
    let now = services.database.clock.now();
    let store = &services.database.store;
    let mut old_logs = Vec::new();
    let of_tables =
        [history::LOG, idle_history::LOG, graph_history::LOG].map(|log| (log, history::KEPT));
    let of_tasks = [RunLog::Tasks, RunLog::Graphs].map(|log| (log.name(), tasks::history::KEPT));
    for (log, kept) in of_tables
        .into_iter()
        .chain(of_tasks)
        .chain(messages::LOGS.map(|log| (log, tasks::history::KEPT)))
    {
        let before = now.minus(kept);
        if store.log_start(log).await?.is_some_and(|start| start < before) {
            old_logs.push((log, before));
        }
    }
    let mut edit = services.database.edit().await;
    if edit.catalog.purge(now) || !old_logs.is_empty() {
        old_logs
            .into_iter()
            .for_each(|(log, before)| edit.storage.trim_log(log, None, Timestamp::MIN..before));
        edit.commit().await?;
        store.swept().await;
    }
    Ok(())
}
