//! Decoded columns, of which the least recently used goes first.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use foldhash::HashMap;
use parking_lot::Mutex;

/// What an entry costs beyond its array, so that many tiny ones are bounded too.
const ENTRY_BYTES: usize = 128;

/// A part's id, and the position of a column in it.
type Key = (u64, usize);

pub(crate) struct Cache {
    capacity: usize,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    by_key: HashMap<Key, Entry>,
    by_use: BTreeMap<u64, Key>,
    uses: u64,
    bytes: usize,
}

struct Entry {
    array: ArrayRef,
    bytes: usize,
    used: u64,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::default() }
    }

    pub fn get(&self, key: Key) -> Option<ArrayRef> {
        let entries = &mut *self.entries.lock();
        let entry = entries.by_key.get_mut(&key)?;
        entries.by_use.remove(&entry.used);
        entries.uses += 1;
        entry.used = entries.uses;
        entries.by_use.insert(entry.used, key);
        Some(entry.array.clone())
    }

    pub fn insert(&self, key: Key, array: ArrayRef) {
        let bytes = array.get_array_memory_size() + ENTRY_BYTES;
        if bytes > self.capacity {
            return;
        }
        let entries = &mut *self.entries.lock();
        entries.remove(key);
        while entries.bytes + bytes > self.capacity
            && let Some((_, oldest)) = entries.by_use.pop_first()
        {
            entries.remove(oldest);
        }
        entries.uses += 1;
        entries.bytes += bytes;
        entries.by_use.insert(entries.uses, key);
        entries.by_key.insert(key, Entry { array, bytes, used: entries.uses });
    }

    pub fn remove(&self, key: Key) {
        self.entries.lock().remove(key);
    }
}

impl Entries {
    fn remove(&mut self, key: Key) {
        if let Some(entry) = self.by_key.remove(&key) {
            self.by_use.remove(&entry.used);
            self.bytes -= entry.bytes;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn the_least_recently_used_goes_first() {
        let array = |rows| Arc::new(Int64Array::from(vec![0; rows])) as ArrayRef;
        let cache = Cache::new(20_000);
        cache.insert((1, 0), array(1000));
        cache.insert((2, 0), array(1000));
        cache.get((1, 0));
        cache.insert((3, 0), array(1000));
        cache.insert((4, 0), array(10_000));
        let held = [1, 2, 3, 4].map(|part| cache.get((part, 0)).is_some());
        assert_eq!(held, [true, false, true, false]);
    }
}
