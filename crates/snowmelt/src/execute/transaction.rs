//! Transactions, and the steps that every statement which writes rows goes through.
//!
//! A statement takes its locks, reads the newest commits with its transaction's own writes on top,
//! and stages its rows. Its [`Effects`] are then committed, or added to the open transaction. As it
//! holds the lock from before it reads until the commit, the rows that it deletes still exist then.
//!
//! Each procedure and anonymous block is a *scope*. It joins the transaction that it finds, unless
//! it begins its own, which sets the other aside. A transaction ends only in the scope that began it.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::OrdMap;
use snowmelt_sql::bind::Binder;
use snowmelt_sql::statement::ObjectKind;
use snowmelt_storage::StagedWrite;
use snowmelt_types::{Error, ErrorKind, ObjectName, Result, Timestamp};

use super::Context;
use super::rules::Rules;
use crate::catalog::{Catalog, Id, IntakeChange, Kind, Layout, Object, Offset, wrong_kind};
use crate::database::{Edit, State};
use crate::files::place::StagedFile;
use crate::locks::{Holder, Mode};
use crate::output::Output;

pub struct Transaction {
    /// Streams are read up to this time.
    pub started: Timestamp,
    /// The offsets then, so that reads repeat.
    pub offsets: OrdMap<Id, Offset>,
    pub effects: Effects,
    scope: usize,
}

#[derive(Default)]
pub struct Scopes {
    /// How many procedures and blocks the statement in hand is in.
    depth: usize,
    /// The callers' transactions that are set aside, outermost first.
    suspended: Vec<Transaction>,
}

/// What is to happen at the commit.
pub struct Effects {
    pub locks: Arc<Holder>,
    pub writes: Vec<StagedWrite>,
    /// Each stream that was consumed, and its new offset.
    pub consumed: BTreeMap<Id, Offset>,
    pub intakes: Vec<IntakeChange>,
    /// The files to delete once their rows are durable.
    pub purged: Vec<StagedFile>,
}

impl Effects {
    pub fn new(locks: Arc<Holder>) -> Self {
        let (writes, intakes, purged) = (Vec::new(), Vec::new(), Vec::new());
        Self { locks, writes, consumed: BTreeMap::new(), intakes, purged }
    }

    fn is_empty(&self) -> bool {
        self.writes.iter().all(StagedWrite::is_empty)
            && self.consumed.is_empty()
            && self.intakes.is_empty()
    }

    pub fn apply(self, edit: &mut Edit) -> Result<()> {
        for write in self.writes {
            if edit.catalog.live(write.table().0).is_none() {
                let problem =
                    "A table that this transaction wrote to has been dropped or replaced.";
                return Err(Error::new(ErrorKind::NotFound, problem)
                    .with_hint("The transaction was rolled back."));
            }
            edit.write(write);
        }
        for (stream, offset) in self.consumed {
            if let Some(old) = edit.catalog.offsets.get_mut(&stream) {
                *old = Offset { at: old.at.max(offset.at), ..offset };
            }
        }
        self.intakes.into_iter().for_each(|change| edit.catalog.change_intakes(change));
        edit.hold(self.locks);
        Ok(())
    }
}

/// A table that a statement writes to.
pub struct Target {
    pub object: Arc<Object>,
    pub layout: Layout,
    pub rules: Rules,
}

/// A statement that is bound, and holds all its locks.
pub struct Prepared<T> {
    pub bound: T,
    pub targets: Vec<Target>,
    pub effects: Effects,
}

impl Context {
    /// What a statement that begins now reads.
    pub(super) fn state(&self) -> Result<State> {
        self.with_own_writes(self.database.state())
    }

    fn with_own_writes(&self, state: State) -> Result<State> {
        let state = state.seen_by(self.viewer());
        let Some(transaction) = &self.transaction else { return Ok(state) };
        Ok(State { snapshot: state.snapshot.with_pending(&transaction.effects.writes)?, ..state })
    }

    pub async fn begin(&mut self) -> Result<()> {
        if self.transaction.is_none() { self.begin_own().await } else { Ok(()) }
    }

    /// BEGIN, for which a caller's transaction will not do.
    pub(super) async fn begin_own(&mut self) -> Result<()> {
        if !self.has_own_transaction() {
            let State { at, catalog, .. } = self.database.moment().await;
            let effects = Effects::new(Arc::new(Holder::new(&self.database.locks)));
            let scope = self.scopes.depth;
            let own = Transaction { started: at, offsets: catalog.offsets, effects, scope };
            self.scopes.suspended.extend(self.transaction.replace(own));
        }
        Ok(())
    }

    pub(super) fn has_own_transaction(&self) -> bool {
        self.transaction.as_ref().is_some_and(|open| open.scope == self.scopes.depth)
    }

    pub(super) fn enter_scope(&mut self) {
        self.scopes.depth += 1;
    }

    /// Rolls back the scope's own transaction, if it is still open.
    pub(super) fn leave_scope(&mut self) {
        if self.has_own_transaction() {
            self.take_transaction();
        }
        self.scopes.depth = self.scopes.depth.saturating_sub(1);
    }

    fn take_transaction(&mut self) -> Option<Transaction> {
        std::mem::replace(&mut self.transaction, self.scopes.suspended.pop())
    }

    fn end_transaction(&mut self) -> Result<Option<Transaction>> {
        if self.transaction.is_some() && !self.has_own_transaction() {
            let problem =
                "Modifying a transaction that has started at a different scope is not allowed.";
            return Err(Error::invalid(problem)
                .with_hint("COMMIT, ROLLBACK and DDL would end the caller's transaction."));
        }
        Ok(self.take_transaction())
    }

    pub async fn commit_transaction(&mut self) -> Result<()> {
        match self.end_transaction()? {
            Some(transaction) => self.commit_effects(transaction.effects).await,
            None => Ok(()),
        }
    }

    pub fn rollback(&mut self) -> Result<Output> {
        self.end_transaction()?;
        Output::done()
    }

    /// Passes on how a statement ended, and applies TRANSACTION_ABORT_ON_ERROR.
    pub fn abort_on_error<T>(&mut self, result: Result<T>) -> Result<T> {
        if result.is_err() && self.settings.abort_on_error {
            self.take_transaction();
        }
        result
    }

    async fn commit_effects(&mut self, mut effects: Effects) -> Result<()> {
        if effects.is_empty() {
            return Ok(());
        }
        let (mut edit, purged) = (self.database.edit().await, std::mem::take(&mut effects.purged));
        effects.apply(&mut edit)?;
        let _shielded = self.shield.raise();
        self.commit(edit).await?;
        // The statement has succeeded, and a file that stays is not loaded again.
        for file in purged.iter().filter(|file| file.is_unchanged()) {
            if let Err(error) = file.remove().await {
                tracing::warn!(%error, "could not purge a loaded file");
            }
        }
        Ok(())
    }

    /// Ends a statement that writes rows.
    pub async fn finish(&mut self, mut effects: Effects) -> Result<()> {
        let Some(Transaction { effects: all, .. }) = &mut self.transaction else {
            return self.commit_effects(effects).await;
        };
        all.writes.append(&mut effects.writes);
        all.consumed.append(&mut effects.consumed);
        all.intakes.append(&mut effects.intakes);
        all.purged.append(&mut effects.purged);
        Ok(())
    }

    /// The open transaction's locks, or else a holder for one statement.
    pub(super) fn locks(&self) -> Arc<Holder> {
        match &self.transaction {
            Some(transaction) => transaction.effects.locks.clone(),
            None => Arc::new(Holder::new(&self.database.locks)),
        }
    }

    /// Takes the locks that are not yet held. False if there were none.
    pub(super) async fn lock(
        &self,
        locks: &Holder,
        catalog: &Catalog,
        objects: impl IntoIterator<Item = Id>,
        mode: Mode,
    ) -> Result<bool> {
        let mut wanted: Vec<_> = objects.into_iter().filter(|id| !locks.holds(*id, mode)).collect();
        // In one order everywhere, so that single statements seldom deadlock.
        wanted.sort_unstable();
        for object in wanted.iter().filter_map(|id| catalog.get(*id)) {
            let name = catalog.name_of(object);
            if self
                .scopes
                .suspended
                .iter()
                .any(|caller| caller.effects.locks.blocks(object.id, mode))
            {
                let problem =
                    format!("Deadlock: the caller's transaction holds a lock on '{name}'.");
                return Err(Error::new(ErrorKind::Locked, problem));
            }
            locks.acquire(object.id, &name, mode, self.settings.lock_timeout).await?;
        }
        Ok(!wanted.is_empty())
    }

    /// Locks the targets of a DML statement, binds it, and locks the streams that it reads.
    pub(super) async fn prepare<T>(
        &mut self,
        verb: &str,
        targets: &[&ObjectName],
        mode: Mode,
        bind: impl Fn(&Binder, &[Target]) -> Result<T>,
    ) -> Result<Prepared<T>> {
        if !self.settings.autocommit && !targets.is_empty() {
            self.begin().await?;
        }
        let (locks, mut reads_streams) = (self.locks(), false);
        // Whatever was read before a lock was taken may be out of date, so each one starts it over.
        loop {
            let state = match reads_streams {
                true => self.with_own_writes(self.database.moment().await)?,
                false => self.state()?,
            };
            let found = targets.iter().map(|name| self.target(&state, name, verb));
            let found = found.collect::<Result<Vec<_>>>()?;
            let ids: Vec<_> = found.iter().map(|target| target.object.id).collect();
            if self.lock(&locks, &state.catalog, ids, mode).await? {
                continue;
            }
            let (bound, uses) = self.bind(&state, |binder| bind(binder, &found))?;
            let streams: Vec<_> = uses.consumed.keys().copied().collect();
            if self.lock(&locks, &state.catalog, streams, Mode::Exclusive).await? {
                reads_streams = true;
                continue;
            }
            self.renew_streams(&uses).await?;
            let effects = Effects { consumed: uses.consumed, ..Effects::new(locks) };
            return Ok(Prepared { bound, targets: found, effects });
        }
    }

    fn target(&self, state: &State, name: &ObjectName, verb: &str) -> Result<Target> {
        let name = self.namespace.qualify(name)?;
        let object = state.catalog.object(&name)?;
        match &object.kind {
            Kind::Table(layout) => {
                let rules = self.resolver(state).rules(object, layout);
                Ok(Target { object: object.clone(), layout: layout.clone(), rules })
            }
            Kind::DynamicTable(_) => {
                Err(Error::invalid(format!("Invalid Operation {verb} on Dynamic Table '{name}'."))
                    .with_code("002706", "23001")
                    .with_hint("Change the tables that it reads."))
            }
            _ => Err(wrong_kind(object, ObjectKind::Table)),
        }
    }
}
