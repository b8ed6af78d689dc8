//! Transactions, and the steps that every statement which writes rows goes through.
//!
//! A statement takes its locks, reads the newest commits with its transaction's own writes on top,
//! and stages its rows. Its [`WriteSet`] are then committed, or added to the open transaction. As it
//! holds the lock from before it reads until the commit, the rows that it deletes still exist then.
//!
//! An UPDATE, DELETE or MERGE passes its lock on as soon as its commit is staged. The next one, if it is in no
//! transaction, works on those rows at once, and says nothing until they are durable.
//!
//! Each procedure and anonymous block is a *scope*. It joins the transaction that it finds, unless
//! it begins its own, which sets the other aside. A transaction ends only in the scope that began it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use imbl::OrdMap;
use snowmelt_catalog::{
    Catalog, ChannelAppend, Id, Kind, Layout, LoadRecordChange, Object, Offset, wrong_kind,
};
use snowmelt_database::locks::{LockHolder, LockMode, Owner};
use snowmelt_database::output::Output;
use snowmelt_database::reloads::Reload;
use snowmelt_database::{Edit, Staged, State};
use snowmelt_refresh::frozen::Region;
use snowmelt_refresh::sources::Sources;
use snowmelt_sql::bind::Binder;
use snowmelt_sql::statement::{ObjectKind, Privilege};
use snowmelt_stages::file::StagedFile;
use snowmelt_storage::{Durability, Pending, StagedWrite};
use snowmelt_types::{Error, ErrorKind, ObjectName, Result, Timestamp};

use super::context::StatementContext;
use super::rules::{Rules, bind_rules};
use super::streams::renew_streams;

pub struct Transaction {
    /// Streams are read up to this time.
    pub started: Timestamp,
    /// The offsets then, so that reads repeat.
    pub offsets: OrdMap<Id, Offset>,
    pub effects: WriteSet,
    /// The same writes, as its own statements read them.
    pending: Pending,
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
pub struct WriteSet {
    pub locks: Arc<LockHolder>,
    pub writes: Vec<StagedWrite>,
    /// Each stream that was consumed, and its new offset.
    pub consumed: BTreeMap<Id, Offset>,
    pub load_records: Vec<LoadRecordChange>,
    pub channels: Vec<ChannelAppend>,
    /// The files to delete once their rows are durable.
    pub purged: Vec<StagedFile>,
    /// Of the rows that it read.
    pub rests_on: Durability,
    /// The dynamic tables whose frozen rows it changes, each with the region that it kept to.
    pub regions: Vec<(Id, String)>,
}

impl WriteSet {
    pub fn new(locks: Arc<LockHolder>) -> Self {
        let writes = Vec::new();
        let load_records = Vec::new();
        let purged = Vec::new();
        Self {
            locks,
            writes,
            consumed: BTreeMap::new(),
            load_records,
            channels: Vec::new(),
            purged,
            rests_on: Durability::reached(),
            regions: Vec::new(),
        }
    }

    fn is_empty(&self) -> bool {
        self.writes.iter().all(StagedWrite::is_empty)
            && self.consumed.is_empty()
            && self.load_records.is_empty()
            && self.channels.is_empty()
    }

    pub fn apply(self, edit: &mut Edit) -> Result<()> {
        self.rests_on.check()?;
        for write in self.writes {
            if edit.catalog.live(write.table().0).is_none() {
                let problem =
                    "A table that this transaction wrote to has been dropped or replaced.";
                return Err(Error::new(ErrorKind::NotFound, problem)
                    .with_hint("The transaction was rolled back."));
            }
            edit.write(write);
        }
        for (id, region) in self.regions {
            let is_kept = edit.catalog.live(id).and_then(|it| it.dynamic()?.frozen_where.as_ref())
                == Some(&region);
            if !is_kept {
                return Err(Error::invalid(
                    "The frozen region of a table that this transaction wrote to has changed.",
                ));
            }
            // Its operator state knows the old rows, so the next refresh has to compare with the new.
            edit.catalog.update_dynamic(id, |table| table.revision += 1);
        }
        for (stream, offset) in self.consumed {
            if let Some(old) = edit.catalog.offsets.get_mut(&stream) {
                *old = Offset { at: old.at.max(offset.at), ..offset };
            }
        }
        self.load_records.into_iter().for_each(|change| edit.catalog.change_load_records(change));
        self.channels.into_iter().try_for_each(|append| append.apply(&mut edit.catalog))?;
        edit.hold(self.locks);
        Ok(())
    }
}

/// The outcome of `work`, once the rows that it has read are durable.
pub async fn once_durable<T>(
    rests_on: Durability,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let outcome = work.await;
    rests_on.wait().await.and(outcome)
}

/// What a statement does to the tables that it writes to.
#[derive(Clone, Copy)]
pub enum Verb {
    Insert,
    MultiInsert,
    Update,
    Delete,
    /// With whether it has a clause that inserts, one that updates and one that deletes.
    Merge([bool; 3]),
    Truncate,
}

impl Verb {
    fn text(self) -> &'static str {
        match self {
            Self::Insert => "INSERT",
            Self::MultiInsert => "INSERT (MULTI-TABLE)",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Merge(_) => "MERGE",
            Self::Truncate => "TRUNCATE",
        }
    }

    /// Whether it may add rows, or make room for those that a load will add.
    fn inserts(self) -> bool {
        !matches!(self, Self::Update | Self::Delete)
    }

    fn privileges(self, mode: LockMode) -> Vec<Privilege> {
        use Privilege::{Delete, Insert, Select, Truncate, Update};
        match self {
            Self::Insert | Self::MultiInsert if mode == LockMode::Exclusive => vec![Insert, Delete],
            Self::Insert | Self::MultiInsert => vec![Insert],
            Self::Update => vec![Select, Update],
            Self::Delete => vec![Select, Delete],
            Self::Merge(clauses) => [Select]
                .into_iter()
                .chain(
                    [Insert, Update, Delete]
                        .into_iter()
                        .zip(clauses)
                        .filter_map(|(privilege, is_there)| is_there.then_some(privilege)),
                )
                .collect(),
            Self::Truncate => vec![Truncate],
        }
    }
}

/// A table that a statement writes to.
pub struct Target {
    pub object: Arc<Object>,
    pub layout: Layout,
    pub rules: Rules,
    /// If the rows that it inserts may take the place of truncated ones.
    pub reload: Option<Arc<Reload>>,
}

/// A statement that is bound, and holds all its locks.
pub struct Prepared<T> {
    pub bound: T,
    pub targets: Vec<Target>,
    pub effects: WriteSet,
}

impl StatementContext {
    /// What a statement that begins now reads.
    pub fn state(&self) -> Result<State> {
        self.with_own_writes(self.database.state())
    }

    fn with_own_writes(&self, state: State) -> Result<State> {
        let state = state.seen_by(self.viewer());
        let Some(transaction) = &self.session.transaction else { return Ok(state) };
        Ok(State { snapshot: state.snapshot.with_pending(&transaction.pending)?, ..state })
    }

    pub async fn begin(&mut self) -> Result<()> {
        if self.session.transaction.is_none() { self.begin_own().await } else { Ok(()) }
    }

    /// BEGIN, for which a caller's transaction will not do.
    pub async fn begin_own(&mut self) -> Result<()> {
        if !self.has_own_transaction() {
            let State { at, catalog, .. } = self.database.moment().await;
            let effects = WriteSet::new(self.new_holder());
            let scope = self.session.scopes.depth;
            let pending = Pending::default();
            let own =
                Transaction { started: at, offsets: catalog.offsets, effects, pending, scope };
            self.session.scopes.suspended.extend(self.session.transaction.replace(own));
        }
        Ok(())
    }

    pub fn has_own_transaction(&self) -> bool {
        self.session
            .transaction
            .as_ref()
            .is_some_and(|open| open.scope == self.session.scopes.depth)
    }

    pub fn enter_scope(&mut self) {
        self.session.scopes.depth += 1;
    }

    /// Rolls back the scope's own transaction, if it is still open.
    pub fn leave_scope(&mut self) {
        if self.has_own_transaction() {
            self.take_transaction();
        }
        self.session.scopes.depth = self.session.scopes.depth.saturating_sub(1);
    }

    fn take_transaction(&mut self) -> Option<Transaction> {
        std::mem::replace(&mut self.session.transaction, self.session.scopes.suspended.pop())
    }

    fn end_transaction(&mut self) -> Result<Option<Transaction>> {
        if self.session.transaction.is_some() && !self.has_own_transaction() {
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
        if result.is_err() && self.session.settings.abort_on_error {
            self.take_transaction();
        }
        result
    }

    async fn commit_effects(&mut self, mut effects: WriteSet) -> Result<()> {
        if effects.is_empty() {
            return Ok(());
        }
        let mut edit = self.database.edit_ahead().await;
        let purged = std::mem::take(&mut effects.purged);
        effects.apply(&mut edit)?;
        let _committing = self.commit_guard.raise();
        self.commit(edit).await?;
        // The statement has succeeded, and a file that stays is not loaded again.
        for file in purged {
            if let Err(error) = file.purge().await {
                tracing::warn!(%error, "could not purge a loaded file");
            }
        }
        Ok(())
    }

    /// Ends a statement that writes rows.
    pub async fn finish(&mut self, mut effects: WriteSet) -> Result<()> {
        let Some(Transaction { effects: all, pending, .. }) = &mut self.session.transaction else {
            return self.commit_effects(effects).await;
        };
        effects.writes.iter().for_each(|write| pending.add(&self.database.store, write));
        all.writes.append(&mut effects.writes);
        all.consumed.append(&mut effects.consumed);
        all.load_records.append(&mut effects.load_records);
        all.channels.append(&mut effects.channels);
        all.purged.append(&mut effects.purged);
        all.regions.append(&mut effects.regions);
        Ok(())
    }

    /// The open transaction's locks, or else a holder for one statement.
    pub fn locks(&self) -> Arc<LockHolder> {
        match &self.session.transaction {
            Some(transaction) => transaction.effects.locks.clone(),
            None => self.new_holder(),
        }
    }

    fn new_holder(&self) -> Arc<LockHolder> {
        let owner =
            Owner { session: self.session.temporaries.session, started: self.database.clock.now() };
        Arc::new(LockHolder::new(&self.database.locks, owner))
    }

    /// Takes the locks that are not yet held. False if there were none.
    pub async fn lock(
        &self,
        locks: &LockHolder,
        catalog: &Catalog,
        objects: impl IntoIterator<Item = Id>,
        mode: LockMode,
    ) -> Result<bool> {
        let mut wanted: Vec<_> = objects.into_iter().filter(|id| !locks.holds(*id, mode)).collect();
        // In one order everywhere, so that single statements seldom deadlock.
        wanted.sort_unstable();
        for object in wanted.iter().filter_map(|id| catalog.get(*id)) {
            let name = catalog.name_of(object);
            if self
                .session
                .scopes
                .suspended
                .iter()
                .any(|caller| caller.effects.locks.blocks(object.id, mode))
            {
                let problem =
                    format!("Deadlock: the caller's transaction holds a lock on '{name}'.");
                return Err(Error::new(ErrorKind::Locked, problem));
            }
            locks.acquire(object.id, &name, mode, self.session.settings.lock_timeout).await?;
        }
        Ok(!wanted.is_empty())
    }

    /// Locks the targets of a DML statement, binds it, and locks the streams that it reads.
    pub async fn prepare<T>(
        &mut self,
        verb: Verb,
        targets: &[&ObjectName],
        mode: LockMode,
        bind: impl Fn(&Binder, &[Target]) -> Result<T>,
    ) -> Result<Prepared<T>> {
        if !self.session.settings.autocommit && !targets.is_empty() {
            self.begin().await?;
        }
        let locks = self.locks();
        let mut reads_streams = false;
        let mut may_refresh = true;
        // Whatever was read before a lock was taken may be out of date, so each one starts it over.
        loop {
            let (state, rests_on) = match reads_streams {
                true => (self.database.moment().await, Durability::reached()),
                false => self.state_for(mode).await,
            };
            let state = self.with_own_writes(state)?;
            let found = targets.iter().map(|name| self.target(&state, name, verb, mode));
            let mut found = found.collect::<Result<Vec<_>>>()?;
            let ids: Vec<_> = found.iter().map(|target| target.object.id).collect();
            if self.lock(&locks, &state.catalog, ids, mode).await? {
                continue;
            }
            let (bound, uses) = self.bind(&state, |binder| bind(binder, &found))?;
            if std::mem::take(&mut may_refresh) && self.refresh_views(&uses).await? {
                continue;
            }
            let streams: Vec<_> = uses.consumed.keys().copied().collect();
            if self.lock(&locks, &state.catalog, streams, LockMode::Exclusive).await? {
                reads_streams = true;
                continue;
            }
            renew_streams(self, &uses).await?;
            if verb.inserts() {
                self.find_reloads(&state, &mut found, mode == LockMode::Exclusive)?;
            }
            let frozen = found.iter().filter(|target| target.rules.region.is_some());
            let regions = frozen
                .filter_map(|it| Some((it.object.id, it.object.dynamic()?.frozen_where.clone()?)))
                .collect();
            let effects =
                WriteSet { consumed: uses.consumed, rests_on, regions, ..WriteSet::new(locks) };
            return Ok(Prepared { bound, targets: found, effects });
        }
    }

    /// What a statement that holds its locks in this mode is to read.
    async fn state_for(&self, mode: LockMode) -> (State, Durability) {
        if mode == LockMode::Change {
            let Staged { state, durability } = self.database.ahead();
            if self.session.transaction.is_none() {
                return (state, durability);
            }
            // If it fails, the published state is the newest.
            durability.wait().await.ok();
        }
        (self.database.state(), Durability::reached())
    }

    fn find_reloads(&self, state: &State, targets: &mut [Target], truncates: bool) -> Result<()> {
        let reloads = &self.database.reloads;
        // A table that is named twice has one reload.
        let mut found = BTreeMap::new();
        for Target { object, layout, reload, .. } in targets {
            let Some(key) = layout.relied_key() else { continue };
            if let Entry::Vacant(vacant) = found.entry(object.id) {
                vacant.insert(match truncates {
                    true => reloads.begin(state, object.table_id(), layout, key)?,
                    false => reloads.under_way(state, object.table_id(), layout, key)?,
                });
            }
            reload.clone_from(&found[&object.id]);
        }
        Ok(())
    }

    /// As `prepare`, for a statement that has no target yet, or none at all.
    pub async fn prepare_query<T>(
        &mut self,
        bind: impl Fn(&Binder, &[Target]) -> Result<T>,
    ) -> Result<Prepared<T>> {
        self.prepare(Verb::Insert, &[], LockMode::Insert, bind).await
    }

    fn target(
        &self,
        state: &State,
        name: &ObjectName,
        verb: Verb,
        mode: LockMode,
    ) -> Result<Target> {
        let name = self.session.namespace.qualify(name)?;
        let refresh = self.session.custom_refresh.as_ref().filter(|it| it.is_self(&name));
        let privileges = verb.privileges(mode);
        let object = match refresh {
            Some(refresh) => &refresh.table,
            None => {
                self.resolve_any(&state.catalog, ObjectKind::Table, &name, privileges[0].clone())?
            }
        };
        for privilege in privileges.into_iter().skip(1).filter(|_| refresh.is_none()) {
            self.resolve_any(&state.catalog, ObjectKind::Table, &name, privilege)?;
        }
        object.check_writable()?;
        let (layout, region) = match object.dynamic() {
            None if let Kind::Table(layout) = &object.kind => (layout, None),
            Some(table) if refresh.is_some() => (&table.layout, None),
            Some(table)
                if let Some(text) = &table.frozen_where
                    && let Some(last) = state.catalog.last_refresh(object.id)
                    && mode != LockMode::Exclusive =>
            {
                // A refresh that is under way may still change the rows that have frozen since.
                let sources = Sources::new(State { at: last.data_timestamp, ..state.clone() });
                (
                    &table.layout,
                    Some(Arc::new(Region::new(
                        text,
                        (&object.owner, table),
                        &table.layout,
                        &sources,
                    )?)),
                )
            }
            Some(_) => {
                let verb = verb.text();
                return Err(Error::invalid(format!(
                    "Invalid Operation {verb} on Dynamic Table '{name}'."
                ))
                .with_code("002706", "23001")
                .with_hint("Change the tables that it reads."));
            }
            None => return Err(wrong_kind(object, ObjectKind::Table)),
        };
        let mut rules = bind_rules(&self.resolver(state), object, layout);
        rules.region = region;
        Ok(Target { object: object.clone(), layout: layout.clone(), rules, reload: None })
    }
}
