//! Kills the server under clients whose commits share syncs.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::*;

const CLIENTS: u64 = 6;

/// None once the server is gone.
fn attempt(server: &Server, statement: &str) -> Option<Value> {
    let request = server.agent.post(format!("{}{STATEMENTS}", server.url));
    let request = request.header("authorization", format!("Bearer {PASSWORD}"));
    let mut reply = request.send(json!({ "statement": statement }).to_string()).ok()?;
    let mut answer: Value = serde_json::from_slice(&reply.body_mut().read_to_vec().ok()?).ok()?;
    assert_eq!(reply.status(), 200, "{answer}");
    Some(answer["data"].take())
}

fn ids(rows: &Value) -> impl Iterator<Item = u64> {
    rows.as_array().unwrap().iter().map(|row| row[0].as_str().unwrap().parse().unwrap())
}

/// Writes until the server dies. Gives the ids that were acknowledged or read, and its increments.
fn client(server: &Server, next: &AtomicU64) -> (BTreeSet<u64>, u64) {
    let (mut known, mut increments) = (BTreeSet::new(), 0);
    let mut round = || {
        let id = next.fetch_add(1, Relaxed);
        attempt(server, &format!("INSERT INTO events VALUES ({id})"))?;
        known.insert(id);
        attempt(server, "UPDATE counter SET n = n + 1")?;
        increments += 1;
        attempt(server, "ALTER DYNAMIC TABLE last REFRESH")?;
        known.extend(ids(&attempt(server, "SELECT id FROM events UNION SELECT id FROM last")?));
        Some(())
    };
    while round().is_some() {}
    (known, increments)
}

#[test]
fn a_killed_server_loses_nothing_that_was_acknowledged_or_read() {
    let scratch = Scratch::new();
    let mut server = Server::start(&scratch, &[]);
    server.rows(
        "CREATE TABLE events (id INT); CREATE TABLE counter AS SELECT 0 AS n;
         CREATE DYNAMIC TABLE copy TARGET_LAG = DOWNSTREAM AS SELECT id FROM events;
         CREATE DYNAMIC TABLE last TARGET_LAG = DOWNSTREAM AS SELECT id FROM copy JOIN events USING (id)",
    );
    let next = AtomicU64::new(0);
    let mut count = 0;
    for round in 1..=4 {
        let process = server.process.take().unwrap();
        let told = thread::scope(|threads| {
            let clients =
                Vec::from_iter((0..CLIENTS).map(|_| threads.spawn(|| client(&server, &next))));
            while next.load(Relaxed) < round * 25 && !clients.iter().any(|it| it.is_finished()) {
                thread::sleep(Duration::from_millis(5));
            }
            process.kill();
            Vec::from_iter(clients.into_iter().map(|client| client.join().unwrap()))
        });
        server = Server::start(&scratch, &[]);
        let stored = BTreeSet::from_iter(ids(&server.rows("SELECT id FROM events")));
        assert!(told.iter().all(|(known, _)| known.is_subset(&stored)));
        let acknowledged = count + told.iter().map(|(_, increments)| increments).sum::<u64>();
        count = ids(&server.rows("SELECT n FROM counter")).sum();
        assert!(
            (acknowledged..=acknowledged + CLIENTS).contains(&count),
            "{count} of {acknowledged}"
        );
        server.rows("ALTER DYNAMIC TABLE last REFRESH");
        assert_eq!(
            Vec::from_iter(ids(&server.rows("SELECT id FROM last ORDER BY id"))),
            Vec::from_iter(stored)
        );
    }
}
