//! Compaction and expiry, in the background.
//!
//! A table is compacted when its commits have piled up. A *sweep* looks at everything that time
//! alone makes due: old history, dropped objects and old log entries.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use snowmelt_storage::{Store, TableId};
use snowmelt_types::{Result, Timestamp};
use tokio::sync::Notify;
use tokio::time::{MissedTickBehavior, interval};

use crate::database::Database;
use crate::dynamic::{graph_history, history};

const SWEEP_INTERVAL: Duration = Duration::from_secs(15 * 60);

/// The tables whose commits have piled up.
#[derive(Default)]
pub struct Backlog {
    tables: Mutex<BTreeSet<TableId>>,
    grown: Notify,
}

impl Backlog {
    pub fn note(&self, store: &Store, written: &BTreeSet<TableId>) {
        for table in written.iter().filter(|table| store.needs_compaction(**table, Timestamp::MIN))
        {
            self.tables.lock().insert(*table);
            self.grown.notify_one();
        }
    }
}

/// Runs until the database closes. It sweeps once at the start and clears its backlog at the end,
/// since a process may live for only one statement.
pub async fn run(database: Arc<Database>) {
    let mut sweeps = interval(SWEEP_INTERVAL);
    sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut result = Ok(());
    sweeps.tick().await;
    let mut is_sweep = true;
    loop {
        let is_last = database.closing.is_cancelled();
        if is_sweep {
            result = sweep(&database).await;
        }
        let backlog = std::mem::take(&mut *database.backlog.tables.lock());
        if !backlog.is_empty() {
            let store = &database.store;
            let is_due = |table, at| backlog.contains(&table) && store.needs_compaction(table, at);
            result = result.and(compact(&database, is_due).await);
        }
        if let Err(error) = std::mem::replace(&mut result, Ok(())) {
            tracing::warn!(%error, "could not compact the database");
        }
        if is_last {
            return;
        }
        is_sweep = tokio::select! {
            _ = sweeps.tick() => true,
            () = database.backlog.grown.notified() => false,
            () = database.closing.cancelled() => false,
        };
    }
}

pub async fn sweep(database: &Arc<Database>) -> Result<()> {
    expire(database).await?;
    compact(database, |table, keep_from| database.store.needs_compaction(table, keep_from)).await
}

pub async fn compact_all(database: &Arc<Database>) -> Result<()> {
    expire(database).await?;
    compact(database, |_, _| true).await
}

async fn expire(database: &Arc<Database>) -> Result<()> {
    let (now, store) = (database.clock.now(), &database.store);
    let before = now.minus(history::KEPT);
    let mut old_logs = Vec::new();
    for log in [history::LOG, graph_history::LOG] {
        if store.log_start(log).await?.is_some_and(|start| start < before) {
            old_logs.push(log);
        }
    }
    let mut edit = database.edit().await;
    if edit.catalog.purge(now) || !old_logs.is_empty() {
        old_logs.into_iter().for_each(|log| edit.storage.trim_log(log, None, before));
        edit.commit().await?;
    }
    Ok(())
}

async fn compact(
    database: &Arc<Database>,
    is_due: impl Fn(TableId, Timestamp) -> bool,
) -> Result<()> {
    let horizons = database.state().catalog.horizons(database.clock.now());
    for (id, keep_from) in horizons {
        if is_due(TableId(id), keep_from) {
            database.store.compact(TableId(id), keep_from).await?;
            // The published snapshot would keep the replaced files alive.
            database.edit().await.publish();
            database.store.swept().await;
        }
    }
    Ok(())
}
