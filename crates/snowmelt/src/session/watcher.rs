//! What polling for new files has found, and whether to look again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use snowmelt_catalog::{Id, Object};
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};
use tokio::sync::OwnedMutexGuard;

pub struct Watcher {
    /// The last commit before this process.
    pub opened: Timestamp,
    /// Held while a table is published.
    turns: Mutex<HashMap<Id, Weak<tokio::sync::Mutex<()>>>>,
    pub is_due: AtomicBool,
    /// Why each object's last look failed, and when.
    pub faults: Mutex<HashMap<Id, (Error, Timestamp)>>,
}

impl Watcher {
    pub fn new(opened: Timestamp) -> Self {
        Self { opened, turns: Mutex::default(), is_due: false.into(), faults: Mutex::default() }
    }

    pub async fn turn_to_publish(&self, id: Id) -> OwnedMutexGuard<()> {
        let turn = {
            let mut turns = self.turns.lock();
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(&id).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(id, Arc::downgrade(&turn));
            turn
        };
        turn.lock_owned().await
    }

    /// Keeps how an object's own work has ended, and logs a fault that is new. A lock is no fault.
    pub fn note(&self, object: &Object, outcome: Result<()>, now: Timestamp) {
        match outcome {
            Ok(()) => self.forget_fault(object.id),
            Err(error) if error.kind() == ErrorKind::Locked => self.look_soon(),
            Err(error) => {
                if self
                    .faults
                    .lock()
                    .insert(object.id, (error.clone(), now))
                    .is_none_or(|(known, _)| known != error)
                {
                    tracing::warn!(name = object.short_name(), %error, "could not keep up with its files");
                }
            }
        }
    }

    pub fn look_soon(&self) {
        self.is_due.store(true, Ordering::Relaxed);
    }

    pub fn fault(&self, id: Id) -> Option<Error> {
        self.faults.lock().get(&id).map(|(error, _)| error.clone())
    }

    pub fn forget_fault(&self, id: Id) {
        self.faults.lock().remove(&id);
    }
}
