//! Spills and checkpoints: what they cost, and what becomes of a damaged one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use rand::SeedableRng;
use rand::rngs::StdRng;
use snowmelt_types::ErrorKind;
use tempfile::TempDir;

use super::database::{Database, T, U};
use super::view::{TABLE, View, expected, open_store};
use crate::{CheckpointStores, Dataflow, Memory, Pool};

const JOIN: &str = "SELECT t.a, u.s FROM t JOIN u ON t.k = u.k AND t.s = u.s";

pub fn chunk_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(directory.join("chunks")).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

async fn loaded(pool: &Pool, sql: &str, rows: usize) -> (Database, View) {
    let mut database = Database::default();
    database.change_randomly(&mut StdRng::seed_from_u64(5), rows, 1.0);
    let mut view = View::start(pool, database.plan(sql)).await;
    view.refresh(&database).await.unwrap();
    (database, view)
}

#[tokio::test]
async fn a_chunk_is_written_once_and_short_lives_leave_few_runs() {
    let pool = Pool::new(1);
    let directory = TempDir::new().unwrap();
    let (mut database, mut view) = loaded(&pool, JOIN, 900).await;
    view.reopen(&pool, directory.path()).await;
    let first = chunk_files(directory.path());
    let size = |files: &BTreeMap<_, Vec<u8>>| files.values().map(Vec::len).sum::<usize>();
    for round in 0..60 {
        database.insert(T, &format!("{round}"));
        view.refresh(&database).await.unwrap();
        view.dataflow.shorten();
        view.reopen(&pool, directory.path()).await;
    }
    let saved = view.dataflow.save().await.unwrap();
    assert!(saved.workers[0].iter().all(|it| (1..=6).contains(&it.runs.len())));
    assert_eq!(view.lines(), expected(&database, JOIN).await);

    pool.stop();
    let last = chunk_files(directory.path());
    assert!(first.iter().all(|(path, bytes)| last.get(path) == Some(bytes)));
    assert!(size(&last) < size(&first) * 3 / 2, "{} and then {}", size(&first), size(&last));
}

#[tokio::test]
async fn a_damaged_file_fails_the_refresh_that_reads_it() {
    for sql in [
        JOIN,
        "SELECT k, MAX(s), SUM(a) FROM t GROUP BY k",
        "SELECT ROW_NUMBER() OVER (PARTITION BY k ORDER BY a) FROM t",
    ] {
        let pool = Pool::new(2);
        let directory = TempDir::new().unwrap();
        let (mut database, mut view) = loaded(&pool, sql, 120).await;
        let store = open_store(directory.path());
        store.write(&view.dataflow.save().await.unwrap(), String::new()).unwrap();
        let rows = view.rows.clone();
        let fed = view.fed;
        let mut failures = 0;
        [T, U].into_iter().for_each(|table| database.truncate(table));

        for (path, bytes) in chunk_files(directory.path()) {
            let flipped = |at: usize| {
                let mut bytes = bytes.clone();
                bytes[at] ^= 1;
                Some(bytes)
            };
            let halved = Some(bytes[..bytes.len() / 2].to_vec());
            for damaged in [flipped(0), flipped(bytes.len() / 2), halved, None] {
                let copy = TempDir::new().unwrap();
                let copied = |path: &Path| copy.path().join(path.strip_prefix(&directory).unwrap());
                let manifest = directory.path().join(format!("{TABLE}/manifest"));
                for file in chunk_files(directory.path()).into_keys().chain([manifest]) {
                    fs::create_dir_all(copied(&file).parent().unwrap()).unwrap();
                    fs::copy(&file, copied(&file)).unwrap();
                }
                let path = copied(&path);
                damaged.map_or_else(|| fs::remove_file(&path), |it| fs::write(&path, it)).unwrap();
                view.restore(&pool, copy.path()).await;
                (view.rows, view.fed) = (rows.clone(), fed);
                match view.refresh(&database).await {
                    Ok(_) => assert_eq!(view.lines(), [""; 0], "{sql}"),
                    Err(error) => {
                        assert_eq!(error.kind(), ErrorKind::Storage, "{sql}: {error}");
                        failures += 1;
                    }
                }
            }
        }
        assert!(failures >= 4, "{sql}");
    }
}

#[tokio::test]
async fn a_failed_write_leaves_the_old_checkpoint_and_no_files() {
    let pool = Pool::new(2);
    let directory = TempDir::new().unwrap();
    let (mut database, mut view) = loaded(&pool, JOIN, 100).await;
    let store = open_store(directory.path());
    store.write(&view.dataflow.save().await.unwrap(), "old".into()).unwrap();
    let before = chunk_files(directory.path());

    database.change_randomly(&mut StdRng::seed_from_u64(6), 50, 0.5);
    view.refresh(&database).await.unwrap();
    let state = view.dataflow.save().await.unwrap();
    let draft = directory.path().join(format!("{TABLE}/manifest.new"));
    fs::create_dir(&draft).unwrap();
    assert_eq!(store.write(&state, "new".into()).unwrap_err().kind(), ErrorKind::Storage);
    assert_eq!(chunk_files(directory.path()), before);
    assert_eq!(store.read().unwrap().1, "old");

    fs::remove_dir(&draft).unwrap();
    store.write(&state, "new".into()).unwrap();
    assert_eq!(open_store(directory.path()).read().unwrap().1, "new");
}

#[tokio::test]
async fn a_load_spills_and_its_checkpoint_names_the_same_files() {
    const POOL_BYTES: usize = 3000;
    let pool = Pool::new(2);
    let directory = TempDir::new().unwrap();
    let heap: Arc<dyn MemoryPool> = Arc::new(GreedyMemoryPool::new(POOL_BYTES));
    let store =
        CheckpointStores::new(directory.path().into(), Arc::new(Memory::new(&heap))).of(TABLE);
    let mut database = Database::default();
    database.change_randomly(&mut StdRng::seed_from_u64(5), 2000, 1.0);
    let mut view = View::start(&pool, database.plan(JOIN)).await;
    view.dataflow = Dataflow::start(&pool, database.plan(JOIN), Default::default(), Some(&store))
        .await
        .unwrap();
    view.refresh(&database).await.unwrap();
    assert_eq!(view.lines(), expected(&database, JOIN).await);
    assert!(heap.reserved() <= POOL_BYTES / 2);

    let saved = view.dataflow.save().await.unwrap();
    let spilled = chunk_files(directory.path());
    let state: usize =
        saved.workers.iter().flatten().flat_map(|it| &it.runs).map(|run| run.bytes()).sum();
    assert!(state > 4 * POOL_BYTES);
    store.write(&saved, String::new()).unwrap();
    let mut added = chunk_files(directory.path());
    added.retain(|path, _| !spilled.contains_key(path));
    assert!(added.values().map(Vec::len).sum::<usize>() < state / 3);

    store.discard();
    drop((saved, view));
    pool.stop();
    assert_eq!((heap.reserved(), chunk_files(directory.path()).len()), (0, 0));
}
