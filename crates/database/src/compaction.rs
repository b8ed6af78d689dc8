//! Which tables are due for compaction, and how much of their history has to stay.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use snowmelt_catalog::Id;
use snowmelt_storage::{Store, TableId};
use snowmelt_types::{Result, Timestamp};
use tokio::sync::Notify;

use crate::Database;

/// The tables whose commits have piled up.
#[derive(Default)]
pub struct Backlog {
    pub tables: Mutex<BTreeSet<TableId>>,
    pub grown: Notify,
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

/// The history that subscribers have yet to read.
#[derive(Default)]
pub struct Pins(Mutex<Vec<Weak<Pin>>>);

/// Holds some tables' history from a time on, until it is dropped.
pub struct Pin {
    pub tables: Vec<Id>,
    pub at: Mutex<Timestamp>,
}

impl Pins {
    pub fn add(&self, tables: Vec<Id>, at: Timestamp) -> Arc<Pin> {
        let pin = Arc::new(Pin { tables, at: at.into() });
        let mut pins = self.0.lock();
        pins.retain(|pin| pin.strong_count() > 0);
        pins.push(Arc::downgrade(&pin));
        pin
    }

    fn all(&self) -> Vec<(Id, Timestamp)> {
        let pins = Vec::from_iter(self.0.lock().iter().filter_map(Weak::upgrade));
        pins.iter()
            .flat_map(|pin| pin.tables.iter().map(|table| (*table, *pin.at.lock())))
            .collect()
    }
}

/// Compacts the tables that `is_due` picks, given the oldest time at which each must stay readable.
pub async fn compact(
    database: &Arc<Database>,
    is_due: impl Fn(TableId, Timestamp) -> bool,
) -> Result<()> {
    let horizons = database.state().catalog.horizons(database.clock.now(), database.pins.all());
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
