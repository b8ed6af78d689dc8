//! Counts the bytes of one dataflow's state, and charges those on the heap to the engine's memory.
//!
//! A shared index has a gauge of its own, which counts for its readers in equal parts.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use snowmelt_types::Result;

use crate::disk::SpillConfig;
use crate::plan::IndexKey;

/// It covers the chunks that are being sorted and merged, and those in files.
#[derive(Clone, Debug, Default)]
pub struct Gauge(Arc<Levels>);

#[derive(Debug, Default)]
struct Levels {
    now: AtomicUsize,
    peak: AtomicUsize,
    /// Without it, there is no limit.
    spill_config: Option<SpillConfig>,
    /// A dataflow's, in the indexes that it reads.
    shares: Mutex<Vec<Weak<Part>>>,
    /// How many shares an index has.
    readers: AtomicUsize,
}

/// The gauges of one database's shared indexes.
#[derive(Debug, Default)]
pub struct IndexGauges(Mutex<HashMap<IndexKey, Weak<Levels>>>);

/// Counts a part of an index for a dataflow, until it is dropped.
pub struct Share {
    _part: Arc<Part>,
}

#[derive(Debug)]
struct Part(Gauge);

impl Drop for Part {
    fn drop(&mut self) {
        self.0.0.readers.fetch_sub(1, Relaxed);
    }
}

/// Some bytes, which count until this is dropped.
#[derive(Debug)]
pub struct Charge {
    gauge: Gauge,
    bytes: usize,
    is_on_heap: bool,
}

impl Gauge {
    pub(crate) fn within(spill_config: SpillConfig) -> Self {
        Self(Arc::new(Levels { spill_config: Some(spill_config), ..Levels::default() }))
    }

    pub(crate) fn spill_config(&self) -> Option<&SpillConfig> {
        self.0.spill_config.as_ref()
    }

    pub(crate) fn charge(&self, bytes: usize) -> Charge {
        Charge::new(self, bytes, true)
    }

    pub(crate) fn charge_file(&self, bytes: usize) -> Charge {
        Charge::new(self, bytes, false)
    }

    /// Without a store, a dataflow counts for itself whatever it makes.
    pub(crate) fn of_index(&self, key: IndexKey) -> Self {
        let Some(config) = self.spill_config() else { return self.clone() };
        let mut all = config.indexes.0.lock();
        all.get(&key).and_then(Weak::upgrade).map(Self).unwrap_or_else(|| {
            if all.len().is_power_of_two() {
                all.retain(|_, levels| levels.strong_count() > 0);
            }
            let gauge = Self::within(config.clone());
            all.insert(key, Arc::downgrade(&gauge.0));
            gauge
        })
    }

    pub(crate) fn share_in(&self, index: &Self) -> Option<Share> {
        if Arc::ptr_eq(&self.0, &index.0) {
            return None;
        }
        index.0.readers.fetch_add(1, Relaxed);
        let part = Arc::new(Part(index.clone()));
        self.0.shares.lock().push(Arc::downgrade(&part));
        Some(Share { _part: part })
    }

    /// Our own figure, and our part of each index's.
    fn with_shares(&self, figure: impl Fn(&Levels) -> usize) -> usize {
        let parts = Vec::from_iter(self.0.shares.lock().iter().filter_map(Weak::upgrade));
        // Each worker has a share, and an index's figure can be taken only once.
        let mut figures = HashMap::default();
        let part = |part: &Arc<Part>| {
            let index = &part.0.0;
            *figures.entry(Arc::as_ptr(index)).or_insert_with(|| figure(index))
                / index.readers.load(Relaxed)
        };
        parts.iter().map(part).sum::<usize>() + figure(&self.0)
    }

    pub fn level(&self) -> usize {
        self.with_shares(|levels| levels.now.load(Relaxed))
    }

    /// The highest level since the last call. An index's peak may have come at another moment than ours.
    pub fn take_peak(&self) -> usize {
        self.with_shares(|levels| levels.peak.swap(levels.now.load(Relaxed), Relaxed))
    }
}

impl Charge {
    fn new(gauge: &Gauge, bytes: usize, is_on_heap: bool) -> Self {
        let mut charge = Self { gauge: gauge.clone(), bytes: 0, is_on_heap };
        charge.resize(bytes);
        charge
    }

    pub fn resize(&mut self, bytes: usize) {
        let Levels { now, peak, spill_config, .. } = &*self.gauge.0;
        let memory = spill_config
            .iter()
            .filter(|_| self.is_on_heap)
            .map(|spill_config| &spill_config.memory);
        let difference = bytes.abs_diff(self.bytes);
        if bytes > self.bytes {
            peak.fetch_max(now.fetch_add(difference, Relaxed) + difference, Relaxed);
            memory.for_each(|memory| memory.take(difference));
        } else {
            now.fetch_sub(difference, Relaxed);
            memory.for_each(|memory| memory.give_back(difference));
        }
        self.bytes = bytes;
    }

    /// For a recursion's rows, which cannot be spilled.
    pub fn adjust(&mut self, bytes: isize) -> Result<()> {
        self.resize(self.bytes.saturating_add_signed(bytes));
        self.gauge
            .spill_config()
            .filter(|_| bytes > 0)
            .map_or(Ok(()), |spill_config| spill_config.memory.check_recursion())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}
