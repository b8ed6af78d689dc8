//! Dataflows that read the same indexes, each at its own pace.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tempfile::TempDir;

use super::database::{Database, T};
use super::store::chunk_files;
use super::view::{View, expected};
use crate::{CheckpointStores, Dataflow, Memory, Pool};

/// All but the last have the same two indexes.
const QUERIES: [&str; 4] = [
    "SELECT t.a, u.s FROM t JOIN u ON t.k = u.k AND t.s = u.s",
    "SELECT u.s, t.a FROM t JOIN u ON t.k = u.k AND t.s = u.s",
    "SELECT t.a, t.k FROM t JOIN u ON t.k = u.k AND t.s = u.s",
    "SELECT t.a, u.s FROM t JOIN u ON t.k = u.k AND t.s = u.s WHERE t.a > 2",
];

fn stores(directory: &Path) -> CheckpointStores {
    let heap: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(1 << 30));
    CheckpointStores::new(directory.into(), Arc::new(Memory::new(&heap)))
}

async fn start(pool: &Pool, stores: &CheckpointStores, database: &Database, at: usize) -> View {
    let store = stores.of(at as u64);
    let dataflow =
        Dataflow::start(pool, database.plan(QUERIES[at]), Default::default(), Some(&store));
    let mut view = View { names_versions: true, ..View::of(dataflow.await.unwrap()) };
    view.refresh(database).await.unwrap();
    view
}

/// The rows of all the views' runs, each run once.
async fn rows_held(views: &[View]) -> usize {
    let mut runs = BTreeMap::new();
    for view in views {
        let saved = view.dataflow.save().await.unwrap();
        let own = saved.workers.iter().flatten().flat_map(|it| &it.runs);
        runs.extend(own.map(|run| (run.id(), run.len())));
    }
    runs.values().sum()
}

fn loaded(rows: usize) -> (Database, StdRng) {
    let mut database = Database::default();
    let mut random = StdRng::seed_from_u64(5);
    database.change_randomly(&mut random, rows, 1.0);
    (database, random)
}

#[tokio::test]
async fn an_index_is_held_counted_and_saved_once_and_goes_with_its_last_reader() {
    let pool = Pool::new(2);
    let directory = TempDir::new().unwrap();
    let stores = stores(directory.path());
    let (database, _) = loaded(600);
    let mut views = vec![start(&pool, &stores, &database, 0).await];
    let rows = rows_held(&views).await;
    let bytes = views[0].dataflow.gauge().level();
    for at in 1..3 {
        views.push(start(&pool, &stores, &database, at).await);
    }
    assert_eq!(rows_held(&views).await, rows);
    for view in &views {
        assert!(view.dataflow.gauge().level().abs_diff(bytes / 3) < 10);
    }

    let mut saved = Vec::new();
    for (view, table) in views.iter().zip(0..) {
        stores.of(table).write(&view.dataflow.save().await.unwrap(), String::new()).unwrap();
        saved.push(chunk_files(directory.path()));
    }
    assert!(!saved[0].is_empty() && saved[0] == saved[2]);
    drop(views);
    pool.stop();
    stores.retain(|table, _| table == 2);
    assert_eq!(chunk_files(directory.path()), saved[0]);
    stores.retain(|_, _| false);
    assert_eq!(chunk_files(directory.path()).len(), 0);
}

#[tokio::test]
async fn readers_that_never_meet_at_a_version_come_to_share_their_runs() {
    let pool = Pool::new(2);
    let directory = TempDir::new().unwrap();
    let stores = stores(directory.path());
    let (mut database, _) = loaded(900);
    let mut views = Vec::new();
    for at in 0..3 {
        database.insert(T, &format!("{at}"));
        views.push(start(&pool, &stores, &database, at).await);
    }
    let one = rows_held(&views[..1]).await;
    for _ in 0..3000 {
        if rows_held(&views).await < one + one / 4 {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("{} rows are held, where one reader needs {one}", rows_held(&views).await);
}

#[tokio::test]
async fn each_reader_is_right_at_its_own_pace() {
    let pool = Pool::new(2);
    let directory = TempDir::new().unwrap();
    let stores = stores(directory.path());
    let (mut database, mut random) = loaded(200);
    let mut views = Vec::new();
    for at in 0..QUERIES.len() {
        views.push(start(&pool, &stores, &database, at).await);
    }
    for round in 0..60 {
        let rows = random.random_range(0..40);
        database.change_randomly(&mut random, rows, 0.5);
        for (at, view) in views.iter_mut().enumerate() {
            match random.random_range(0..4 + 6 * at) {
                0..3 => drop(view.refresh(&database).await.unwrap()),
                3 => {
                    // It is abandoned in the middle of a refresh.
                    view.feed(&database).await.unwrap();
                    *view = start(&pool, &stores, &database, at).await;
                }
                _ => continue,
            }
            assert_eq!(view.lines(), expected(&database, QUERIES[at]).await, "{round}: {at}");
        }
    }
}
