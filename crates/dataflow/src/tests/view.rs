//! A dataflow, and the rows that it has reported.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use snowmelt_types::{Result, Timestamp, row_id};

use super::database::{Database, batch, lines, recompute};
use crate::{
    Change, CheckpointStore, CheckpointStores, Dataflow, IdentifiedRows, Memory, Outcome, Plan,
    Pool,
};

/// Whose checkpoint a test writes.
pub const TABLE: u64 = 1;

pub struct View {
    pub dataflow: Dataflow,
    pub rows: BTreeMap<u128, String>,
    /// How much of the database's log has been fed.
    pub fed: usize,
    /// Where the dataflow was restored from.
    pub store: Option<Arc<CheckpointStore>>,
    /// What it may use once it is restored.
    pub memory_bytes: usize,
    /// It then shares indexes with the pool's other views that do, which must be of the same database.
    pub names_versions: bool,
}

/// A refresh's deleted and inserted rows.
#[derive(Debug, Default, PartialEq)]
pub struct Difference {
    pub deleted: BTreeMap<u128, String>,
    pub inserted: BTreeMap<u128, String>,
}

fn gather(into: &mut BTreeMap<u128, String>, rows: &IdentifiedRows) {
    for (id, line) in row_id::values(&rows.ids).zip(lines(&rows.columns)) {
        assert_eq!(into.insert(id, line), None, "a change has an id twice");
    }
}

pub fn open_store(directory: &Path) -> Arc<CheckpointStore> {
    store_within(directory, 1 << 30)
}

fn store_within(directory: &Path, bytes: usize) -> Arc<CheckpointStore> {
    let pool: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(bytes));
    CheckpointStores::new(directory.into(), Arc::new(Memory::new(&pool))).of(TABLE)
}

impl View {
    pub async fn start(pool: &Pool, plan: Arc<Plan>) -> Self {
        Self::of(Dataflow::start(pool, plan, Default::default(), None).await.unwrap())
    }

    pub fn of(dataflow: Dataflow) -> Self {
        let memory_bytes = usize::MAX;
        Self {
            dataflow,
            rows: BTreeMap::new(),
            fed: 0,
            store: None,
            memory_bytes,
            names_versions: false,
        }
    }

    /// Goes on from a checkpoint, as a new process would.
    pub async fn reopen(&mut self, pool: &Pool, directory: &Path) {
        let saved = self.dataflow.save().await.unwrap();
        let store = self.store.take().unwrap_or_else(|| open_store(directory));
        store.write(&saved, String::new()).unwrap();
        self.restore(pool, directory).await;
    }

    pub async fn restore(&mut self, pool: &Pool, directory: &Path) {
        let store = store_within(directory, self.memory_bytes);
        let (saved, _) = self.store.insert(store).read().unwrap();
        let plan = Arc::clone(self.dataflow.plan());
        self.dataflow = Dataflow::restore(pool, plan, Default::default(), saved).await.unwrap();
    }

    /// Feeds the log as it is, with the changes that cancel.
    pub async fn feed(&mut self, database: &Database) -> Result<()> {
        let edits = &database.log[self.fed..];
        self.fed = database.log.len();
        self.dataflow.set_clock(Timestamp(database.now)).await?;
        for (number, source) in Arc::clone(self.dataflow.plan()).sources() {
            for weight in [-1, 1] {
                let rows: Vec<_> = (edits.iter())
                    .filter(|edit| edit.table as u64 == source.table && edit.weight == weight)
                    .map(|edit| (&edit.row.0, &edit.row.1))
                    .collect();
                let rows = batch(&rows).project(&source.columns).unwrap();
                self.dataflow.feed(number, &rows, weight).await?;
            }
            if self.names_versions {
                self.dataflow.name_version(number, self.fed as u128);
            }
        }
        Ok(())
    }

    pub async fn refresh(&mut self, database: &Database) -> Result<Difference> {
        self.feed(database).await?;
        let changes = match self.dataflow.finish().await? {
            Outcome::Changed(changes) => changes,
            Outcome::Failed(error) => return Err(error),
        };
        let mut difference = Difference::default();
        for change in changes {
            let Change { deleted, inserted } = change?;
            gather(&mut difference.deleted, &deleted);
            gather(&mut difference.inserted, &inserted);
        }
        for (id, line) in &difference.deleted {
            assert_eq!(self.rows.remove(id).as_ref(), Some(line), "an absent row was deleted");
            assert_ne!(difference.inserted.get(id), Some(line), "an update changes nothing");
        }
        for (id, line) in &difference.inserted {
            assert_eq!(self.rows.insert(*id, line.clone()), None, "two rows have one id");
        }
        Ok(difference)
    }

    pub fn lines(&self) -> Vec<String> {
        sorted(self.rows.values().cloned())
    }
}

pub fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

/// The sorted rows of the query, by DataFusion.
pub async fn expected(database: &Database, sql: &str) -> Vec<String> {
    sorted(recompute(&database.bind(sql)).await.iter().flat_map(|rows| lines(rows.columns())))
}
