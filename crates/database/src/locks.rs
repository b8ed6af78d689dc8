//! Locks on tables and streams, held until a transaction ends.
//!
//! Readers take none. A request that would close a circle of waiting holders fails at once, so the
//! statement that completes a deadlock is the one that is undone. A holder with no locks yet, which
//! no circle can include, also lets older requests go first, so that they are not starved.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use snowmelt_catalog::{Id, SessionId};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result, Timestamp};
use tokio::sync::Notify;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockMode {
    /// Adds rows, beside others who add or change rows.
    Insert,
    /// Adds the rows of files that the table has not loaded yet. Two loads side by side would each
    /// find the same file new, so they take turns.
    Load,
    /// Changes rows that exist. Its holder must read [`Database::ahead`](crate::Database::ahead), or wait for that.
    Change,
    /// Truncates, changes columns, or consumes a stream.
    Exclusive,
}

impl LockMode {
    fn conflicts_with(self, other: Self) -> bool {
        self == Self::Exclusive || other == Self::Exclusive || self == other && self != Self::Insert
    }

    /// Whether a holder of this mode may also do what `other` allows.
    fn covers(self, other: Self) -> bool {
        self == other || self == Self::Exclusive || other == Self::Insert
    }
}

#[derive(Default)]
pub struct Locks {
    table: Mutex<Table>,
}

/// Whose a holder is.
#[derive(Clone, Copy)]
pub struct Owner {
    pub session: SessionId,
    pub started: Timestamp,
}

pub struct Lock {
    pub object: Id,
    pub holder: u64,
    pub owner: Owner,
    pub is_granted: bool,
}

impl Locks {
    /// Each holder, oldest first.
    pub fn owners(&self) -> Vec<(u64, Owner)> {
        self.table.lock().owners.iter().map(|(id, owner)| (*id, *owner)).collect()
    }

    /// Those that are held or awaited.
    pub fn list(&self) -> Vec<Lock> {
        let table = self.table.lock();
        let granted = table
            .granted
            .iter()
            .flat_map(|(object, holders)| holders.keys().map(|holder| (*object, *holder, true)));
        let wanted = table.wanted.iter().map(|(holder, request)| (request.lock.0, *holder, false));
        let lock = |(object, holder, is_granted)| {
            Some(Lock { object, holder, owner: *table.owners.get(&holder)?, is_granted })
        };
        let mut locks = Vec::from_iter(granted.chain(wanted).filter_map(lock));
        locks.sort_by_key(|lock| (lock.holder, lock.object));
        locks
    }

    /// How many holders wait for a lock that they cannot have yet.
    pub fn blocked(&self) -> usize {
        let table = self.table.lock();
        table.wanted.iter().filter(|(holder, it)| table.is_blocked(**holder, it.lock)).count()
    }
}

#[derive(Default)]
struct Table {
    /// For each object, its holders and the modes that each holds.
    granted: HashMap<Id, HashMap<u64, Vec<LockMode>>>,
    /// For each holder, what it waits for.
    wanted: BTreeMap<u64, Request>,
    holders: u64,
    owners: BTreeMap<u64, Owner>,
}

struct Request {
    lock: (Id, LockMode),
    wake: Arc<Notify>,
}

impl Table {
    fn held(&self, holder: u64, object: Id) -> &[LockMode] {
        let modes = self.granted.get(&object).and_then(|holders| holders.get(&holder));
        modes.map_or(&[], Vec::as_slice)
    }

    fn blockers(&self, holder: u64, (object, mode): (Id, LockMode)) -> Vec<u64> {
        let granted = self.granted.get(&object).into_iter().flatten();
        let blocking = granted.filter(|(other, modes)| {
            **other != holder && modes.iter().any(|held| held.conflicts_with(mode))
        });
        blocking.map(|(other, _)| *other).collect()
    }

    fn must_queue(&self, holder: u64, (object, mode): (Id, LockMode)) -> bool {
        self.wanted
            .range(..holder)
            .any(|(_, it)| it.lock.0 == object && it.lock.1.conflicts_with(mode))
            && !self.granted.values().any(|holders| holders.contains_key(&holder))
    }

    fn is_blocked(&self, holder: u64, lock: (Id, LockMode)) -> bool {
        self.must_queue(holder, lock) || !self.blockers(holder, lock).is_empty()
    }

    /// Wakes only those who can go on, since a long queue would otherwise take the processors from them.
    fn wake(&self) {
        let free = self.wanted.iter().filter(|(holder, it)| !self.is_blocked(**holder, it.lock));
        free.for_each(|(_, request)| request.wake.notify_one());
    }

    /// Whether any of `blockers` waits, however indirectly, for `holder`.
    fn wait_for(&self, mut blockers: Vec<u64>, holder: u64) -> bool {
        let mut seen = HashSet::default();
        while let Some(blocker) = blockers.pop() {
            if let Some(wanted) = self.wanted.get(&blocker).filter(|_| seen.insert(blocker)) {
                blockers.extend(self.blockers(blocker, wanted.lock));
            }
            if blocker == holder {
                return true;
            }
        }
        false
    }
}

/// One transaction's locks, which are released when this is dropped.
pub struct LockHolder {
    locks: Arc<Locks>,
    id: u64,
}

impl LockHolder {
    pub fn new(locks: &Arc<Locks>, owner: Owner) -> Self {
        let mut table = locks.table.lock();
        table.holders += 1;
        let id = table.holders;
        table.owners.insert(id, owner);
        Self { locks: locks.clone(), id }
    }

    pub fn holds(&self, object: Id, mode: LockMode) -> bool {
        let table = self.locks.table.lock();
        table.held(self.id, object).iter().any(|held| held.covers(mode))
    }

    /// Whether another holder would have to wait for this one.
    pub fn blocks(&self, object: Id, mode: LockMode) -> bool {
        let table = self.locks.table.lock();
        table.held(self.id, object).iter().any(|held| held.conflicts_with(mode))
    }

    /// Lets the next one change rows, once ours are staged. What needs a table to itself still waits.
    pub(crate) fn pass_on(&self) {
        let mut table = self.locks.table.lock();
        let modes = table.granted.values_mut().filter_map(|holders| holders.get_mut(&self.id));
        modes
            .flatten()
            .filter(|mode| **mode == LockMode::Change)
            .for_each(|mode| *mode = LockMode::Insert);
        table.wake();
    }

    /// The timeout is in real time, since a simulated clock would stand still for it.
    pub async fn acquire(
        &self,
        object: Id,
        name: &QualifiedName,
        mode: LockMode,
        timeout: Duration,
    ) -> Result<()> {
        let _waiting = Waiting(self);
        let wake = Arc::new(Notify::new());
        let wait = async {
            while !self.try_acquire(object, name, mode, &wake)? {
                wake.notified().await;
            }
            Ok(())
        };
        tokio::time::timeout(timeout, wait).await.unwrap_or_else(|_| {
            let seconds = timeout.as_secs();
            let problem =
                format!("Lock timeout: another transaction held '{name}' for {seconds} s.");
            Err(Error::new(ErrorKind::Locked, problem)
                .with_hint("End that transaction, or ALTER SESSION SET LOCK_TIMEOUT."))
        })
    }

    fn try_acquire(
        &self,
        object: Id,
        name: &QualifiedName,
        mode: LockMode,
        wake: &Arc<Notify>,
    ) -> Result<bool> {
        let mut table = self.locks.table.lock();
        let blockers = table.blockers(self.id, (object, mode));
        if blockers.is_empty() && !table.must_queue(self.id, (object, mode)) {
            table.granted.entry(object).or_default().entry(self.id).or_default().push(mode);
            return Ok(true);
        }
        if table.wait_for(blockers, self.id) {
            let problem =
                format!("Deadlock: '{name}' is held by a transaction that waits for this one.");
            return Err(Error::new(ErrorKind::Locked, problem)
                .with_hint("Only this statement was undone. ROLLBACK lets the other go on."));
        }
        table.wanted.insert(self.id, Request { lock: (object, mode), wake: wake.clone() });
        Ok(false)
    }
}

impl Drop for LockHolder {
    fn drop(&mut self) {
        let mut table = self.locks.table.lock();
        table.owners.remove(&self.id);
        table.granted.retain(|_, holders| {
            holders.remove(&self.id);
            !holders.is_empty()
        });
        table.wake();
    }
}

/// Withdraws a request, however its wait ends.
struct Waiting<'a>(&'a LockHolder);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut table = self.0.locks.table.lock();
        if table.wanted.remove(&self.0.id).is_some() {
            table.wake();
        }
    }
}
