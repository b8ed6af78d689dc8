//! What an arrangement holds between refreshes, and how dataflows share that.
//!
//! An arrangement of one source's rows depends only on that source's version. So a worker keeps one *index*
//! for all the arrangements that are made in the same way, with a *value* for each version that one of them
//! is at: a list of immutable runs.
//!
//! Each reader sorts its own change, and shows it to the others only once its refresh has succeeded on every
//! worker. It then takes the value for its new version if there is one, and else makes it from its old one.
//! A reader that stays behind keeps its list, and holds back no merge. Values that drift apart are rebased
//! on one of them, the leader, so that they share their large runs again.
//!
//! The invariant: a value's runs always add up to the same rows, whoever merges or rebases them.

use std::cell::{Cell, RefCell};
use std::mem;
use std::rc::{Rc, Weak};

use foldhash::HashMap;
use snowmelt_types::{ErrorKind, Result};

use super::Context;
use super::compaction::Compactor;
use crate::data::{Gauge, Layout, Run, Share};
use crate::health::Health;
use crate::plan::IndexKey;
use crate::sizes;

/// Stands for a source's rows at some time. Equal ones must mean equal rows.
pub type Version = u128;

/// One worker's shared indexes. Each goes with its last reader.
#[derive(Default)]
pub struct Indexes(RefCell<HashMap<IndexKey, Weak<Index>>>);

#[derive(Default)]
struct Index {
    values: RefCell<HashMap<Version, Weak<Value>>>,
    leader: RefCell<Weak<Value>>,
    /// It may have a damaged file, which a new reader must not inherit.
    is_retired: Cell<bool>,
}

struct Value {
    version: Option<Version>,
    runs: RefCell<Compactor>,
    /// A later value has taken over its merges.
    is_frozen: Cell<bool>,
}

/// One arrangement's hold on its index.
pub struct Reader {
    index: Rc<Index>,
    value: RefCell<Rc<Value>>,
    /// Of the refresh under way.
    change: RefCell<Rc<RefCell<Run>>>,
    pub layout: Rc<Layout>,
    pub gauge: Gauge,
    health: Health,
    _share: Option<Share>,
}

impl Indexes {
    fn get(&self, key: IndexKey) -> Rc<Index> {
        let mut all = self.0.borrow_mut();
        let known = all.get(&key).and_then(Weak::upgrade).filter(|it| !it.is_retired.get());
        known.unwrap_or_else(|| {
            if all.len().is_power_of_two() {
                all.retain(|_, index| index.strong_count() > 0);
            }
            let index = Rc::default();
            all.insert(key, Rc::downgrade(&index));
            index
        })
    }
}

impl Value {
    fn new(version: Option<Version>, runs: Compactor) -> Rc<Self> {
        Rc::new(Self { version, runs: runs.into(), is_frozen: false.into() })
    }
}

impl Reader {
    /// Without a key, the index is its own.
    pub fn new(
        indexes: &Indexes,
        key: Option<IndexKey>,
        saved: Vec<Run>,
        layout: Layout,
        context: &Context,
    ) -> Rc<Self> {
        let gauge = key.map_or(context.gauge.clone(), |key| context.gauge.of_index(key));
        Rc::new(Self {
            index: key.map(|key| indexes.get(key)).unwrap_or_default(),
            value: Value::new(None, Compactor::new(saved)).into(),
            change: RefCell::default(),
            layout: Rc::new(layout),
            _share: context.gauge.share_in(&gauge),
            gauge,
            health: context.health.clone(),
        })
    }

    /// As of the last refresh that was settled.
    pub fn runs(&self) -> Vec<Run> {
        self.value.borrow().runs.borrow().runs().cloned().collect()
    }

    /// With the change, and in full even if they are shared.
    pub fn bytes(&self) -> usize {
        let settled: usize = self.value.borrow().runs.borrow().runs().map(Run::held_bytes).sum();
        settled + self.change.borrow().borrow().held_bytes()
    }

    /// As [`Compactor::replace`], for an index that is not shared.
    pub fn replace(&self, new: impl Fn(&Run) -> Result<Run>) -> Result<()> {
        let change = self.change.borrow();
        let replaced = new(&change.borrow())?;
        change.replace(replaced);
        self.value.borrow().runs.borrow_mut().replace(new)
    }

    /// Takes a refresh's change. What it gives holds that until it is settled, and nothing afterwards.
    pub fn stage(&self, change: Run) -> Rc<RefCell<Run>> {
        let change = Rc::new(RefCell::new(change));
        self.change.replace(Rc::clone(&change));
        change
    }

    /// Ends a refresh that has brought the source to `version`. Without one, nothing is shared.
    pub fn settle(&self, version: Option<Version>) {
        let change = self.change.borrow().take();
        let rows = change.len();
        let old = self.value.borrow().clone();
        if rows == 0 && old.version == version {
            return;
        }
        let mut values = self.index.values.borrow_mut();
        let known = version.and_then(|version| values.get(&version)?.upgrade());
        let new = known.unwrap_or_else(|| {
            let frozen = Compactor::new(self.runs());
            let mut runs = mem::replace(&mut *old.runs.borrow_mut(), frozen);
            old.is_frozen.set(true);
            runs.add(change);
            let new = Value::new(version, runs);
            values.retain(|_, value| value.strong_count() > 0);
            values.extend(version.map(|version| (version, Rc::downgrade(&new))));
            new
        });
        drop(values);
        self.value.replace(Rc::clone(&new));

        if version.is_some() {
            let leader = self.index.leader.borrow().upgrade();
            match leader.filter(|leader| !Rc::ptr_eq(leader, &old) && !Rc::ptr_eq(leader, &new)) {
                Some(leader) => new.runs.borrow_mut().rebase(&leader.runs.borrow()),
                None => drop(self.index.leader.replace(Rc::downgrade(&new))),
            }
        }
        drop(old);
        self.make_room(rows);
    }

    /// Does a bounded step of merging, and says how many rows it read. None if there is nothing to do.
    pub fn step(&self) -> Option<usize> {
        let value = self.value.borrow();
        if value.is_frozen.get() {
            return None;
        }
        let step =
            self.health.guard(|| value.runs.borrow_mut().step(&self.layout, &self.gauge))??;
        if step.has_diverged {
            self.index.leader.replace(Rc::downgrade(&value));
        }
        Some(step.rows_read)
    }

    fn run_count(&self) -> usize {
        self.value.borrow().runs.borrow().runs().count()
    }

    /// If the worker is never idle, each refresh pays for some merging, in proportion to its rows.
    fn make_room(&self, rows: usize) {
        // More than the number of times that a row is ever merged.
        const ROWS_PER_ROW: usize = 32;
        let mut spent = 0;
        while spent < rows * ROWS_PER_ROW && self.run_count() > sizes().most_runs {
            let Some(read) = self.step() else { return };
            spent += read;
        }
    }

    /// Merges until few runs are left. A merge that is under way is not saved, so processes that each
    /// live for one refresh would otherwise begin it again and again.
    pub fn shorten(&self) {
        while self.run_count() > sizes().most_runs / 2 && self.step().is_some() {}
    }

    /// For a dataflow that is being dropped. Which of its files was at fault is not known.
    pub fn retire_if_damaged(&self) {
        if self.health.check().is_err_and(|fault| fault.kind() == ErrorKind::Storage) {
            self.index.is_retired.set(true);
        }
    }
}
