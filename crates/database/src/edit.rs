//! The turn to change the database.
//!
//! An edit that changes only rows and progress gives up the turn as soon as its commit is staged, so the
//! next one builds on it and may share its sync. One that changes objects keeps the turn until it is
//! published. So the objects that any edit sees are durable.
//!
//! [`Edit::publish`] is for bookkeeping that a crash may lose, such as the history of a refresh that
//! changed no rows, or when a task was last due. It reaches the disk with the next commit.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Range;
use std::sync::Arc;

use imbl::Vector;
use snowmelt_catalog::{Catalog, Id, save_catalog};
use snowmelt_storage::{Commit, Durability, StagedWrite, TableId};
use snowmelt_types::{Result, Timestamp};
use tokio::sync::OwnedMutexGuard;

use crate::locks::LockHolder;
use crate::{Database, State, blocking};

/// A state, and how the disk differs from it.
#[derive(Clone)]
pub(crate) struct Head {
    pub state: State,
    saved: Catalog,
    pub unsaved: Vector<LogChange>,
}

impl Head {
    pub fn stored(state: State) -> Self {
        Self { saved: state.catalog.clone(), state, unsaved: Vector::new() }
    }
}

/// What the last edit left, which is published once it is durable.
pub(crate) struct Tip {
    pub head: Head,
    pub durability: Durability,
}

/// A change to one of the logs.
#[derive(Clone)]
pub enum LogChange {
    Append {
        log: &'static str,
        subject: Id,
        at: Timestamp,
        body: String,
    },
    KeepNewest {
        log: &'static str,
        subject: Id,
        count: u64,
    },
    /// Readers of the log see the entries until this is stored.
    Remove {
        log: &'static str,
        subject: Id,
        range: Range<Timestamp>,
    },
}

/// The state that an edit leads to. It is published if and when it is durable.
#[derive(Clone)]
pub struct Staged {
    pub state: State,
    pub durability: Durability,
}

/// Dropping it changes nothing.
pub struct Edit {
    pub catalog: Catalog,
    pub before: State,
    /// For dates that are shown. It is no version.
    pub now: Timestamp,
    pub storage: Commit,
    pub notes: Vec<LogChange>,
    pub database: Arc<Database>,
    written: BTreeSet<TableId>,
    held: Vec<Arc<LockHolder>>,
    tip: OwnedMutexGuard<Tip>,
}

impl Edit {
    pub(crate) fn new(database: &Arc<Database>, mut tip: OwnedMutexGuard<Tip>) -> Self {
        if tip.durability.check().is_err() {
            *tip =
                Tip { head: database.published.lock().clone(), durability: Durability::reached() };
        }
        let before = tip.head.state.clone();
        Self {
            catalog: before.catalog.clone(),
            now: database.clock.now().max(before.at),
            before,
            storage: Commit::default(),
            notes: Vec::new(),
            written: BTreeSet::new(),
            held: Vec::new(),
            database: database.clone(),
            tip,
        }
    }

    /// As [`Database::moment`], just before this edit.
    pub fn moment(&self) -> State {
        State { at: self.database.store.data_timestamp(), ..self.before.clone() }
    }

    /// Of the state before this edit.
    pub fn rests_on(&self) -> Durability {
        self.tip.durability.clone()
    }

    pub fn write(&mut self, write: StagedWrite) {
        self.written.insert(write.table());
        self.storage.write(write);
    }

    /// Keeps locks until the new state is published, even if the caller is cancelled.
    pub fn hold(&mut self, locks: Arc<LockHolder>) {
        self.held.push(locks);
    }

    /// Shows the catalog and the notes, and leaves them for the next commit to store. It is not for an
    /// edit that is ahead of the disk.
    pub fn publish(mut self) -> State {
        let mut head = self.unsaved_head();
        head.state.snapshot = self.database.store.snapshot();
        self.tip.head = head.clone();
        self.database.show(head);
        self.tip.head.state.clone()
    }

    /// As `publish`, once the commits before it are durable.
    pub fn publish_in_turn(mut self) -> Result<Staged> {
        let head = self.unsaved_head();
        let show = {
            let head = head.clone();
            let database = self.database.clone();
            move || database.show(head)
        };
        let durability = self.database.store.follow(&self.tip.durability, show)?;
        Ok(self.tip.move_to(head, durability))
    }

    fn unsaved_head(&mut self) -> Head {
        let mut head = self.tip.head.clone();
        head.state = State { catalog: self.catalog.clone(), ..head.state }.seen_by(None);
        head.unsaved.extend(self.notes.drain(..));
        head
    }

    /// Gives the new state once it is durable. If the future is dropped, the commit goes on.
    pub async fn commit(self) -> Result<State> {
        let Staged { state, durability } = self.stage().await?;
        durability.wait().await.map(|()| state)
    }

    /// Starts the commit.
    pub async fn stage(mut self) -> Result<Staged> {
        if self.catalog.has_same_objects(&self.before.catalog) {
            let locks = self.held.clone();
            let staged = self.enqueue()?;
            self.database.set_ahead(&staged);
            locks.iter().for_each(|locks| locks.pass_on());
            return Ok(staged);
        }
        // Observers bind definitions, and a clone reads row ids.
        let enqueue = move || Ok((self.enqueue()?, self));
        let staged = tokio::spawn(async move {
            let (staged, _turn) = blocking(enqueue).await?;
            staged.durability.wait().await.map(|()| staged)
        });
        snowmelt_storage::joined(staged).await
    }

    fn enqueue(&mut self) -> Result<Staged> {
        self.catalog.viewer = None;
        self.before.catalog.viewer = None;
        let draws = self.catalog.record_sequences();
        for observer in self.database.observers() {
            observer.before_commit(self)?;
        }
        let mut storage = mem::take(&mut self.storage);
        save_catalog(&self.catalog, &self.tip.head.saved, &mut storage)?;
        for note in self.tip.head.unsaved.iter().cloned().chain(self.notes.drain(..)) {
            match note {
                LogChange::Append { log, subject, at, body } => {
                    storage.append_log(log, subject, at, body)
                }
                LogChange::KeepNewest { log, subject, count } => {
                    storage.cap_log(log, subject, count)
                }
                LogChange::Remove { log, subject, range } => {
                    storage.trim_log(log, Some(subject), range)
                }
            }
        }
        let database = self.database.clone();
        let catalog = self.catalog.clone();
        let written = mem::take(&mut self.written);
        let held = mem::take(&mut self.held);
        let then = |at, snapshot| {
            let head = Head::stored(State { catalog, snapshot, at });
            (head.clone(), move || {
                database.clock.note_commit(at);
                head.state.catalog.sequence_values.note_saved(draws);
                database.show(head);
                database.commits.send_replace(());
                database.observers().iter().for_each(|observer| observer.committed(&written));
                database.backlog.note(&database.store, &written);
                drop(held);
            })
        };
        let (head, durability) = self.database.store.stage(storage, &self.tip.durability, then)?;
        Ok(self.tip.move_to(head, durability))
    }
}

impl Tip {
    fn move_to(&mut self, head: Head, durability: Durability) -> Staged {
        *self = Self { head, durability };
        Staged { state: self.head.state.clone(), durability: self.durability.clone() }
    }
}

impl Database {
    /// The newest state, whose rows may still be on their way to the disk.
    pub fn ahead(&self) -> Staged {
        let staged = self.staged.lock().clone().filter(|it| it.durability.is_pending());
        staged.unwrap_or_else(|| Staged { state: self.state(), durability: Durability::reached() })
    }

    fn set_ahead(&self, staged: &Staged) {
        *self.staged.lock() = Some(staged.clone());
    }

    fn show(&self, head: Head) {
        let catalog = head.state.catalog.clone();
        let at = head.state.at;
        let old = mem::replace(&mut *self.published.lock(), head);
        // It would keep files alive.
        self.staged.lock().take_if(|staged| staged.state.at <= at);
        if !catalog.has_same_objects(&old.state.catalog) {
            self.observers().iter().for_each(|observer| observer.objects_changed(&catalog));
        }
    }
}
