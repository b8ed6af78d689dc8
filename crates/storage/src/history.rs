//! A table's history, as an immutable value that shares most of itself with the one before.
//!
//! Versions are numbered from `first` to `last` without gaps. Timestamps never fall, and where
//! several versions share one (a table's creation and its first rows) only the last can be seen.
//! The first version has no steps: it only marks where the history starts.
//!
//! An *epoch* runs from the table's creation, or a version that truncates, to the next such
//! version, and bears the number of the version that began it. Each epoch has at most one base.
//! One without a base still has all its versions, so its rows can be found from nothing.

use std::ops::RangeInclusive;
use std::sync::Arc;

use imbl::OrdMap;
use snowmelt_types::{Error, Result, Timestamp};

use crate::resolve::Resolved;
use crate::slice::{self, Slice};

/// One write. It truncates first, then deletes, then inserts.
#[derive(Clone, Default)]
pub(crate) struct Step {
    pub truncates: bool,
    /// The old values of the rows.
    pub deletes: Vec<Slice>,
    pub inserts: Vec<Slice>,
}

impl Step {
    pub fn slices(&self) -> impl Iterator<Item = &Slice> {
        self.deletes.iter().chain(&self.inserts)
    }
}

#[derive(Clone)]
pub(crate) struct Version {
    /// `Timestamp::MAX` for a transaction's view of its own writes.
    pub at: Timestamp,
    pub epoch: u64,
    /// How many rows the table has after it.
    pub rows: u64,
    pub steps: Vec<Step>,
}

/// The rows of one version, written down.
#[derive(Clone)]
pub(crate) struct Base {
    pub version: u64,
    pub segments: Arc<[Slice]>,
}

#[derive(Clone, Default)]
pub(crate) struct History {
    /// By number. An update of the map copies some neighbours, which the `Arc` keeps cheap.
    pub versions: OrdMap<u64, Arc<Version>>,
    pub first: u64,
    pub last: u64,
    /// By epoch.
    pub bases: OrdMap<u64, Base>,
    /// The last version that compaction has seen.
    pub compacted: u64,
    pub resolved: Arc<Resolved>,
    /// Held for the whole of a compaction.
    pub compacting: Arc<tokio::sync::Mutex<()>>,
}

impl History {
    /// A table that starts with the rows of `segments`.
    pub fn new(at: Timestamp, segments: Arc<[Slice]>) -> Self {
        let mut history = Self::default();
        let rows = slice::count(&segments);
        history.versions.insert(0, Arc::new(Version { at, epoch: 0, rows, steps: Vec::new() }));
        history.bases.insert(0, Base { version: 0, segments });
        history
    }

    /// Adds a version.
    pub fn push(&mut self, at: Timestamp, steps: Vec<Step>) -> Result<()> {
        let Version { mut epoch, mut rows, .. } = *self.version(self.last);
        for step in &steps {
            if step.truncates {
                epoch = self.last + 1;
                rows = 0;
            }
            let left = rows.checked_sub(slice::count(&step.deletes));
            rows = left.ok_or_else(|| Error::internal("a write deletes rows that do not exist"))?;
            rows += slice::count(&step.inserts);
        }
        self.last += 1;
        self.versions.insert(self.last, Arc::new(Version { at, epoch, rows, steps }));
        Ok(())
    }

    pub fn version(&self, number: u64) -> &Version {
        self.versions.get(&number).expect("versions have no gaps")
    }

    /// The number of the last version at or before `at`.
    pub fn find(&self, at: Timestamp) -> Option<u64> {
        if self.version(self.last).at <= at {
            return Some(self.last);
        }
        let mut low = self.first;
        let mut high = self.last;
        while low < high {
            let middle = low.midpoint(high);
            if self.version(middle).at <= at { low = middle + 1 } else { high = middle }
        }
        (low > self.first).then(|| low - 1)
    }

    /// As `find`, for a reader that cannot do without.
    pub fn readable(&self, at: Timestamp) -> Result<u64> {
        self.find(at).ok_or_else(|| {
            let oldest = self.version(self.first).at;
            Error::invalid(format!(
                "Time travel data is not available for {at}: the table's history starts at {oldest}."
            ))
            .with_code("000707", "02000")
        })
    }

    pub fn steps(&self, versions: RangeInclusive<u64>) -> impl Iterator<Item = &Step> {
        versions.flat_map(|number| &self.version(number).steps)
    }

    /// The mean size in memory of a row of the newest base and of the latest writes.
    pub fn row_bytes(&self) -> usize {
        const WRITES: u64 = 64;
        let slices = self.newest_slices(self.last.saturating_sub(WRITES));
        let (bytes, rows) = slices
            .fold((0, 0), |(bytes, rows), it| (bytes + it.decoded_bytes(), rows + it.count()));
        bytes / rows.max(1)
    }

    /// The bytes of the newest base and of what has been inserted since.
    pub fn stored_bytes(&self) -> u64 {
        self.newest_slices(0).map(Slice::stored_bytes).sum()
    }

    /// The newest base, and what has been inserted since, by versions from `first` on.
    fn newest_slices(&self, first: u64) -> impl Iterator<Item = &Slice> {
        let epoch = self.version(self.last).epoch;
        let base = self.bases.get(&epoch);
        let since = base.map_or(epoch, |base| base.version + 1).max(first);
        let inserts = self.steps(since..=self.last).flat_map(|step| &step.inserts);
        base.into_iter().flat_map(|base| &*base.segments).chain(inserts)
    }
}
