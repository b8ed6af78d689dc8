//! Random nested queries, kept as dynamic tables through random changes, stay equal to a
//! recomputation and to SQLite's answer, get there incrementally, and have streams that replay.
//!
//! `QUERIES=20000` runs more than a few, and `FIRST_SEED=500` others. A seed fixes its query and
//! its data, so each failure can be run alone. `FAILURES=50` shows more of them.

mod data;
mod dice;
mod generate;
mod sqlite;
mod subject;
mod trial;

use futures::{StreamExt, stream};

use self::trial::{Outcome, Site, trial};
use crate::support::setting;

type Row = Vec<Option<String>>;

const QUERIES_IN_A_DATABASE: u64 = 20;

#[tokio::test(flavor = "multi_thread")]
async fn random_queries_are_maintained() {
    run(Site::Threads, setting("FIRST_SEED", 0), setting("QUERIES", 80)).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn random_queries_survive_the_loss_of_a_worker_process() {
    run(Site::Cluster, setting("FIRST_SEED", 80), setting("QUERIES", 40)).await;
}

async fn run(site: Site, first: u64, count: u64) {
    let (end, most_failures) = (first + count, setting("FAILURES", 5) as usize);
    let trials =
        (first / QUERIES_IN_A_DATABASE..end.div_ceil(QUERIES_IN_A_DATABASE)).map(|number| {
            let start = number * QUERIES_IN_A_DATABASE;
            let seeds = start.max(first)..end.min(start + QUERIES_IN_A_DATABASE);
            tokio::spawn(trial(site, number, seeds))
        });
    let cores = std::thread::available_parallelism().unwrap().get();
    let mut outcomes = stream::iter(trials).buffer_unordered(cores);
    let mut total = Outcome::default();
    while total.failures.len() < most_failures
        && let Some(outcome) = outcomes.next().await
    {
        let outcome = outcome.unwrap();
        total.failures.extend(outcome.failures);
        total.compared_with_sqlite += outcome.compared_with_sqlite;
        total.followed += outcome.followed;
    }
    let Outcome { mut failures, compared_with_sqlite, followed } = total;
    failures.sort_by_key(|failure| failure.query_length);
    let shortest = Vec::from_iter(failures.iter().take(most_failures).map(|it| &*it.report));
    assert!(
        failures.is_empty(),
        "{} failed, among them:\n\n{}",
        failures.len(),
        shortest.join("\n")
    );

    println!("{count} queries: {compared_with_sqlite} compared with SQLite, {followed} changed");
    // Queries that give nothing, or always the same, would prove little.
    if count >= 80 {
        assert!(compared_with_sqlite * 2 >= count as usize && followed * 5 >= count as usize * 3);
    }
}
