//! The disk fails under writers whose commits share syncs. Nothing that was acknowledged or read may be lost.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join_all;
use rand::Rng;
use snowmelt::{Engine, Session};

use super::disk::Disk;
use super::open;
use crate::support::{assert_sound, rows, run, seeds, sorted};

const WRITERS: u64 = 6;
const SCHEMA: &str = "
    CREATE TABLE events (id INT); CREATE TABLE counter AS SELECT 0 AS n;
    CREATE DYNAMIC TABLE copy TARGET_LAG = DOWNSTREAM AS SELECT id FROM events;
    CREATE DYNAMIC TABLE pairs TARGET_LAG = DOWNSTREAM AS SELECT id FROM copy JOIN events USING (id);
    CREATE DYNAMIC TABLE last TARGET_LAG = DOWNSTREAM AS SELECT id FROM pairs JOIN events USING (id)";

/// What one session was told.
#[derive(Default)]
struct Told {
    inserted: BTreeSet<String>,
    increments: u64,
    read: BTreeSet<String>,
    highest_count: u64,
    failures: u64,
}

async fn write(mut session: Session, writer: u64, is_over: Arc<AtomicBool>) -> Told {
    let mut told = Told::default();
    for id in (writer..).step_by(WRITERS as usize).take_while(|_| !is_over.load(Relaxed)) {
        match session.execute(&format!("INSERT INTO events VALUES ({id})")).await {
            Ok(_) => drop(told.inserted.insert(id.to_string())),
            Err(_) => told.failures += 1,
        }
        told.increments += u64::from(session.execute("UPDATE counter SET n = n + 1").await.is_ok());
        told.read
            .extend(rows(&mut session, "SELECT id FROM events UNION SELECT id FROM last").await);
        told.highest_count = rows(&mut session, "SELECT n FROM counter").await[0].parse().unwrap();
        if writer < 2 && session.refresh(&["last"]).await.is_ok() {
            let refreshed = sorted(&session.execute("SELECT id FROM last").await.unwrap());
            assert!(told.inserted.iter().all(|id| refreshed.contains(id)));
        }
    }
    told
}

/// With `is_exact`, nothing that failed may be there.
async fn check(engine: &Engine, told: &[Told], is_exact: bool) {
    let session = &mut engine.session();
    let stored = BTreeSet::from_iter(rows(session, "SELECT id FROM events").await);
    let count: u64 = rows(session, "SELECT n FROM counter").await[0].parse().unwrap();
    for Told { inserted, read, highest_count, .. } in told {
        assert!(inserted.is_subset(&stored) && read.is_subset(&stored) && *highest_count <= count);
    }
    let increments = told.iter().map(|it| it.increments).sum();
    assert!(count >= increments);
    if is_exact {
        assert_eq!(
            (stored.len(), count),
            (told.iter().map(|it| it.inserted.len()).sum(), increments)
        );
    }
    session.refresh(&["last"]).await.unwrap();
    assert_eq!(rows(session, "SELECT id FROM last").await, Vec::from_iter(stored));
    assert_sound(engine).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failing_disk_takes_nothing_that_was_acknowledged_or_read() {
    for (seed, mut random) in seeds(4) {
        let disk = Disk::new(None);
        let engine = open(disk.path()).await.unwrap();
        run(&mut engine.session(), SCHEMA).await;
        let is_over = Arc::new(AtomicBool::new(false));
        let writers =
            (0..WRITERS).map(|it| tokio::spawn(write(engine.session(), it, is_over.clone())));
        let writers = Vec::from_iter(writers);
        let mut after_calls = async |most| {
            let end = disk.calls().len() + random.random_range(WRITERS as usize..most);
            while disk.calls().len() < end && !writers.iter().any(|it| it.is_finished()) {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        for _ in 0..5 {
            disk.mend();
            after_calls(400).await;
            disk.fill();
            after_calls(20).await;
        }
        let has_power = seed % 2 == 0;
        if has_power {
            disk.mend();
        }
        is_over.store(true, Relaxed);
        let told = Vec::from_iter(join_all(writers).await.into_iter().map(Result::unwrap));
        assert!(told.iter().any(|it| it.failures > 0) && told.iter().any(|it| it.increments > 0));
        if has_power {
            check(&engine, &told, true).await;
        }
        engine.close().await.ok();
        let left = disk.after_power_cut();
        let engine = open(left.path()).await.unwrap();
        check(&engine, &told, has_power).await;
        engine.close().await.unwrap();
    }
}
