//! Timestamps, records, logs, and the rules of a commit.

use std::sync::atomic::{AtomicI64, Ordering};

use futures::FutureExt;
use snowmelt_types::ErrorKind;

use super::*;
use crate::Durability;

#[tokio::test]
async fn timestamps_rise_whatever_the_clock_does() {
    let directory = tempfile::tempdir().unwrap();
    let time = Arc::new(AtomicI64::new(0));
    let clock = time.clone();
    let clock = Arc::new(move || Timestamp(clock.load(Ordering::Relaxed)));
    let options = StoreOptions { clock, ..options(Some(directory.path())) };
    let mut issued = Vec::new();
    for now in [100, 100, 50, 200] {
        time.store(now, Ordering::Relaxed);
        let store = Store::open(options.clone()).await.unwrap();
        assert_eq!(store.last_commit().map(|at| at.0), issued.last().copied());
        issued.push(store.data_timestamp().0);
        issued.push(store.commit(Commit::default()).await.unwrap().0);
        store.close().await.unwrap();
    }
    assert_eq!(issued, [100, 101, 102, 103, 104, 105, 200, 201]);
}

#[tokio::test]
async fn a_commit_goes_on_when_its_future_is_dropped() {
    let store = Store::open(options(None)).await.unwrap();
    let table = create(&store).await;
    let mut commit = Commit::default();
    commit.write(stage(&store, table, 0..3).await.unwrap());
    let paused = store.shared.commits.writing.lock();
    assert!(store.commit(commit).now_or_never().is_none());
    drop(paused);
    store.follow(&Durability::reached(), || ()).unwrap().wait().await.unwrap();
    assert_eq!(values(&store.snapshot(), table).await, [0, 1, 2]);
}

/// Stages each write while the disk is paused. Gives how each ended, and the last one's view.
fn stage_all(store: &Store, writes: Vec<StagedWrite>) -> (Vec<Durability>, Snapshot) {
    let _paused = store.shared.commits.writing.lock();
    let before = store.last_commit();
    let mut endings = vec![Durability::reached()];
    let mut last = store.snapshot();
    for write in writes {
        let mut commit = Commit::default();
        commit.write(write);
        let staged = store.stage(commit, endings.last().unwrap(), |_, view| (view, || ()));
        let (view, durability) = staged.unwrap();
        last = view;
        endings.push(durability);
    }
    assert_eq!(store.last_commit(), before, "nothing shows before it is durable");
    (endings.split_off(1), last)
}

#[tokio::test]
async fn commits_that_wait_together_share_a_write() {
    let store = Store::open(options(None)).await.unwrap();
    let table = create(&store).await;
    let mut writes = Vec::new();
    for value in 0..10 {
        writes.push(stage(&store, table, value..value + 1).await.unwrap());
    }
    // The first may be taken alone, before the others are staged.
    *store.shared.parts.disk.failing_write.lock() = 3;
    for ending in stage_all(&store, writes).0 {
        ending.wait().await.unwrap();
    }
    assert_eq!(values(&store.snapshot(), table).await, Vec::from_iter(0..10));
}

#[tokio::test]
async fn a_failed_group_takes_all_that_was_staged_on_it() {
    let store = Store::open(options(None)).await.unwrap();
    let table = create(&store).await;
    let first = stage(&store, table, 0..1).await.unwrap();
    let second = stage(&store, table, 1..2).await.unwrap();
    *store.shared.parts.disk.failing_write.lock() = 1;
    let (endings, view) = stage_all(&store, vec![first, second]);
    for ending in &endings {
        assert_eq!(ending.wait().await.unwrap_err().kind(), ErrorKind::Storage);
    }
    assert_eq!(values(&view, table).await, [0, 1]);
    assert!(store.stage(Commit::default(), &endings[1], |_, _| ((), || ())).is_err());

    // These take the numbers of the versions that failed.
    for value in [7, 8] {
        commit(&store, stage(&store, table, value..value + 1).await.unwrap()).await.unwrap();
    }
    assert_eq!(values(&store.snapshot(), table).await, [7, 8]);
}

#[tokio::test]
async fn a_commit_that_fails_changes_nothing() {
    let store = Store::open(options(None)).await.unwrap();
    let table = create(&store).await;
    let write = stage(&store, table, 0..3).await.unwrap();
    let before = store.last_commit();
    for second in [stage(&store, TableId(99), 0..1).await.unwrap(), write.clone()] {
        let mut failing = Commit::default();
        failing.put_record("key", "value");
        failing.write(write.clone());
        failing.write(second);
        assert!(store.commit(failing).await.is_err());
    }
    assert_eq!((store.last_commit(), store.records().unwrap()), (before, vec![]));

    commit(&store, write.clone()).await.unwrap();
    assert!(commit(&store, write).await.is_err());
    assert_eq!(values(&store.snapshot(), table).await, [0, 1, 2]);
}

#[tokio::test]
async fn records_and_logs_are_durable() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path()).await;
    let mut commit = Commit::default();
    for (key, value) in [("b", "old"), ("a", "kept"), ("c", "gone"), ("b", "new")] {
        commit.put_record(key, value);
    }
    commit.remove_record("c");
    let big = u64::MAX;
    for (subject, at) in [(1, 30), (big, 20), (1, 20), (big, 10), (1, 10), (big, 5)] {
        commit.append_log("runs", subject, Timestamp(at), format!("at {at}"));
    }
    commit.append_log("other", 1, Timestamp(1), "apart");
    commit.trim_log("runs", Some(1), Timestamp::MIN..Timestamp(20));
    commit.trim_log("runs", None, Timestamp::MIN..Timestamp(10));
    let committed = store.commit(commit).await.unwrap();

    let store = reopen(store, directory.path()).await;
    let records = [("a".into(), "kept".into()), ("b".into(), "new".into())];
    assert_eq!(store.records().unwrap(), records);
    let entry =
        |subject, at| LogEntry { subject, at: Timestamp(at), committed, body: format!("at {at}") };
    let all = Timestamp::MIN..Timestamp::MAX;
    let expected = [entry(big, 10), entry(big, 20), entry(1, 20), entry(1, 30)];
    assert_eq!(store.log("runs", None, all.clone()).await.unwrap(), expected);
    let some = store.log("runs", Some(1), Timestamp(20)..Timestamp(30)).await;
    assert_eq!(some.unwrap(), [entry(1, 20)]);
    assert_eq!(store.log("other", None, all).await.unwrap().len(), 1);
}

#[tokio::test]
async fn the_id_of_a_dropped_table_is_not_used_again() {
    let directory = tempfile::tempdir().unwrap();
    let store = open(directory.path()).await;
    let table = create(&store).await;
    let mut commit = Commit::default();
    commit.drop_table(table);
    store.commit(commit).await.unwrap();
    let store = reopen(store, directory.path()).await;
    assert_eq!(store.snapshot().table(table).unwrap_err().kind(), ErrorKind::NotFound);
    assert!(store.new_table_id() > table);
}

#[tokio::test]
async fn a_delete_of_a_row_that_is_not_there_is_never_hidden() {
    let store = Store::open(options(None)).await.unwrap();
    let table = create(&store).await;
    insert(&store, table, 0..3).await;
    let mut writer = store.writer(table, vec![NUMBER]);
    writer.delete(row_id::array([99]), integers([0])).await.unwrap();
    commit(&store, writer.finish().await.unwrap()).await.unwrap();
    assert_eq!(rows(&store.snapshot(), table).await.unwrap_err().kind(), ErrorKind::Internal);
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_after_close_are_cancelled() {
    let store = Store::open(options(None)).await.unwrap();
    let table = create(&store).await;
    insert(&store, table, 0..3).await;
    let mut streams = store.snapshot().table(table).unwrap().scan(request(&[], true)).unwrap();
    store.close().await.unwrap();
    store.close().await.unwrap();
    let errors = [
        streams[0].try_next().await.err(),
        store.snapshot().table(table).err(),
        stage(&store, table, 0..1).await.err(),
        store.commit(Commit::default()).await.err(),
        store.compact(table, Timestamp::MIN).await.err(),
        store.records().err(),
        store.log("runs", None, Timestamp::MIN..Timestamp::MAX).await.err(),
    ];
    assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::Cancelled; 7]);
}

/// The engine spawns these, so each has to be `Send`.
#[tokio::test(flavor = "multi_thread")]
async fn writers_of_different_tables_run_side_by_side() {
    let store = Store::open_tuned(options(None), SMALL).await.unwrap();
    let tasks = (0..8).map(|_| {
        let store = store.clone();
        tokio::spawn(async move {
            let table = create(&store).await;
            for start in (0..600).step_by(120) {
                let at = insert(&store, table, start..start + 120).await;
                store.compact(table, at).await.unwrap();
            }
            values(&store.snapshot(), table).await
        })
    });
    for values in futures::future::try_join_all(tasks).await.unwrap() {
        assert_eq!(values, Vec::from_iter(0..600));
    }
}
