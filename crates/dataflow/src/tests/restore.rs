//! Going on from saved state, and from published rows.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rand::SeedableRng;
use rand::rngs::StdRng;
use snowmelt_types::ErrorKind;

use super::database::{Database, T, U, plan, recompute};
use super::view::{Difference, View, expected};
use super::watched;
use crate::{Dataflow, Pool, with_row_ids};

#[tokio::test]
async fn a_restored_dataflow_computes_nothing_and_goes_on_alike() {
    const QUERIES: &[&str] = &[
        "SELECT t.a, u.z, v.s FROM t JOIN u ON t.k = u.k JOIN v ON u.s = v.s",
        "SELECT u.s, SUM(t.w), AVG(t.f), MIN(t.s), COUNT(DISTINCT t.d) FROM t JOIN u USING (k) GROUP BY 1",
        "SELECT COUNT(*), MAX(a) FROM (SELECT a FROM t UNION ALL SELECT 5)",
        "SELECT t.k, SUM(u.a) OVER (ORDER BY t.k), MEDIAN(t.a) OVER () FROM t FULL JOIN u USING (s)",
        "WITH RECURSIVE r (k) AS (SELECT k FROM u UNION ALL \
         SELECT t.a FROM r JOIN t ON r.k = t.k AND t.a > t.k) SELECT k FROM r",
    ];
    for (sql, workers) in QUERIES.iter().flat_map(|sql| [(sql, 1), (sql, 3)]) {
        let pool = Pool::new(workers);
        let other_pool = Pool::new(workers);
        let mut database = Database::default();
        let rng = &mut StdRng::seed_from_u64(7);
        let computed = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&computed);
        let query =
            watched(database.bind(sql), true, move |rows| _ = counter.fetch_add(rows, Relaxed));
        let mut original = View::start(&pool, Arc::new(plan(&query).unwrap())).await;
        for count in [60, 20, 5, 2] {
            database.change_randomly(rng, count, 0.6);
            original.refresh(&database).await.unwrap();
        }
        assert!(computed.swap(0, Relaxed) > 0);

        let saved = original.dataflow.save().await.unwrap();
        let reread = bincode::deserialize(&bincode::serialize(&saved).unwrap()).unwrap();
        let mut restored = Vec::new();
        for (pool, saved) in [(&pool, saved), (&other_pool, reread)] {
            let dataflow =
                Dataflow::restore(pool, Arc::new(plan(&query).unwrap()), Default::default(), saved);
            let rows = original.rows.clone();
            let fed = original.fed;
            let mut view = View {
                dataflow: dataflow.await.unwrap(),
                rows,
                fed,
                store: None,
                names_versions: false,
                memory_bytes: usize::MAX,
            };
            assert_eq!(view.refresh(&database).await.unwrap(), Difference::default(), "{sql}");
            restored.push(view);
        }
        assert_eq!(computed.load(Relaxed), 0, "{sql}");

        for round in 0..4 {
            database.change_randomly(rng, 15, 0.3);
            if round == 3 {
                database.truncate(T);
            }
            let difference = original.refresh(&database).await.unwrap();
            for view in &mut restored {
                assert_eq!(view.refresh(&database).await.unwrap(), difference, "{sql}");
            }
            if round == 2 {
                assert_eq!(restored[1].lines(), expected(&database, sql).await, "{sql}");
            }
        }
    }
}

#[tokio::test]
async fn state_of_another_plan_or_pool_size_is_refused() {
    let pool = Pool::new(2);
    let database = Database::default();
    let sql = |middle: usize| {
        let row = |at| format!("({})", if at == 15 { middle } else { at });
        format!("SELECT DISTINCT * FROM VALUES {}", Vec::from_iter((0..30).map(row)).join(", "))
    };
    let mut view = View::start(&pool, database.plan(&sql(1))).await;
    view.refresh(&database).await.unwrap();
    let saved = view.dataflow.save().await.unwrap();
    for (pool, middle, fits) in [(&pool, 1, true), (&pool, 2, false), (&Pool::new(3), 1, false)] {
        let restored =
            Dataflow::restore(pool, database.plan(&sql(middle)), Default::default(), saved.clone())
                .await;
        assert_eq!(restored.err().map(|error| error.kind()), (!fits).then_some(ErrorKind::Invalid));
    }
}

#[tokio::test]
async fn only_a_finished_refresh_can_be_saved() {
    let pool = Pool::new(1);
    let mut database = Database::default();
    let mut view = View::start(&pool, database.plan("SELECT SUM(1 / a) FROM t")).await;
    assert!(view.dataflow.save().await.is_err(), "its constant rows are not in yet");
    view.refresh(&database).await.unwrap();
    let failing = database.insert(T, "1 0");
    view.feed(&database).await.unwrap();
    assert!(view.dataflow.save().await.is_err(), "in the middle of a refresh");
    view.refresh(&database).await.unwrap_err();
    assert!(view.dataflow.save().await.is_err(), "after a failure");
    database.delete(T, failing);
    view.refresh(&database).await.unwrap();
    assert!(view.dataflow.save().await.is_ok());
}

#[tokio::test]
async fn a_rebuild_reports_only_its_difference_from_what_is_published() {
    for sql in [
        "SELECT k, s, SUM(d), MAX(z) FROM t GROUP BY k, s",
        "SELECT t.f, u.s FROM t JOIN u USING (k) UNION ALL SELECT f, s FROM v",
    ] {
        let pool = Pool::new(3);
        let mut database = Database::default();
        let rng = &mut StdRng::seed_from_u64(3);
        database.change_randomly(rng, 120, 0.9);
        let mut original = View::start(&pool, database.plan(sql)).await;
        original.refresh(&database).await.unwrap();
        let published = recompute(&with_row_ids(&database.bind(sql)).unwrap()).await;

        let mut rebuilt = View::start(&pool, database.plan(sql)).await;
        rebuilt.rows = original.rows.clone();
        for rows in &published {
            rebuilt.dataflow.already_published(rows).await.unwrap();
        }
        database.change_randomly(rng, 12, 0.3);
        database.insert(U, "1");
        let difference = rebuilt.refresh(&database).await.unwrap();
        assert_eq!(difference, original.refresh(&database).await.unwrap(), "{sql}");
        assert!((1..original.rows.len() / 2).contains(&difference.deleted.len()), "{sql}");
    }
}
