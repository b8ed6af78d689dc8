//! What this process keeps for each source.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use snowmelt_catalog::{Id, SourceActivity};

pub struct Sources {
    /// Tells the database's directory from its copies, which must not use its slots. `None` if it is temporary.
    pub home: Option<u64>,
    all: Mutex<HashMap<Id, LiveSource>>,
}

#[derive(Clone, Default)]
pub struct LiveSource {
    pub activity: Arc<Mutex<SourceActivity>>,
    /// Whoever holds the lock may read from the source and commit for it.
    #[cfg(feature = "postgres")]
    pub follower: Arc<tokio::sync::Mutex<Option<snowmelt_postgres::Follower>>>,
}

impl Sources {
    pub fn new(home: Option<u64>) -> Self {
        Self { home, all: Mutex::default() }
    }

    pub fn is_home(&self, home: u64) -> bool {
        self.home.unwrap_or(0) == home
    }

    pub fn get(&self, id: Id) -> LiveSource {
        self.all.lock().entry(id).or_default().clone()
    }

    pub fn forget(&self, id: Id) {
        self.all.lock().remove(&id);
    }
}
