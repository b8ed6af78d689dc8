//! Follows pgbench's four tables, with PostgreSQL and pgbench on the same cores.
//!
//! Lag is measured from end to end. pgbench stamps each transaction with the time at which it began, and a reader
//! keeps asking a dynamic table for the newest stamp that it holds.

use std::process::Stdio;
use std::time::{Duration, Instant};

use snowmelt::Session;
use tokio::time::sleep;

use crate::answer::{check, numbers};
use crate::peers::postgres::{PASSWORD, Postgres};
use crate::report::{self, figure, megabytes, result};
use crate::times::{Times, timed};
use crate::{Options, Result, process};

const LAG: Duration = Duration::from_secs(1);
const SAMPLE_EVERY: Duration = Duration::from_millis(23);
const MEMORY_LIMIT: usize = 1_000_000_000;
/// Each transaction changes a row of each.
const TABLES: [(&str, &str); 4] = [
    ("accounts", "abalance"),
    ("tellers", "tbalance"),
    ("branches", "bbalance"),
    ("history", "delta"),
];

const JOIN: &str = "
    ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds';
    CREATE DYNAMIC TABLE joined TARGET_LAG = '1 second' REFRESH_MODE = INCREMENTAL AS
        SELECT b.bid, SUM(h.delta) AS moved, SUM(a.abalance) AS balances, MAX(h.mtime) AS newest
        FROM history h JOIN accounts a ON a.aid = h.aid JOIN tellers t ON t.tid = h.tid JOIN branches b ON b.bid = t.bid
        GROUP BY b.bid";

pub async fn run(options: &Options) -> Result<()> {
    let server = Postgres::start(options)?;
    figure("PostgreSQL", server.sql("SHOW server_version")?);
    server.run("pgbench", &["-iq", "-s", &options.scaled(10).to_string()])?;
    server.sql("CREATE PUBLICATION p FOR ALL TABLES")?;
    let (_directory, builder) = options.database()?;
    let engine = builder.memory_limit(MEMORY_LIMIT).open().await?;
    let session = &mut engine.session();
    let place = format!(
        "HOST = '127.0.0.1' PORT = {} DATABASE = 'postgres' PUBLICATION = 'p'",
        server.port
    );
    session.execute(&format!("CREATE SECRET pw TYPE = PASSWORD USERNAME = 'postgres' PASSWORD = '{PASSWORD}'; CREATE SOURCE s TYPE = POSTGRES {place} SECRET = pw")).await?;
    let mirrors = TABLES
        .map(|(table, _)| format!("CREATE TABLE {table} FROM SOURCE s TABLE 'pgbench_{table}';"))
        .concat();
    result(
        "The first copy of pgbench's tables",
        format!("{:.2?}", timed(session.execute(&mirrors)).await?.1),
    );

    lag(options, &server, session).await?;
    session.execute("DROP DYNAMIC TABLE joined; ALTER SOURCE s SUSPEND").await?;
    backlog(options, &server, session).await?;
    large_transactions(options, &server, session).await?;
    Ok(engine.close().await?)
}

async fn check_mirror(
    server: &Postgres,
    session: &mut Session,
    (ours, theirs): (&str, &str),
    column: &str,
) -> Result<()> {
    let digest = |table| format!("SELECT COUNT(*), SUM({column}) FROM {table}");
    let found = numbers(session, &digest(ours)).await?;
    check(ours, format!("{}|{}", found[0], found[1]), server.sql(&digest(theirs))?)
}

async fn check_mirrors(server: &Postgres, session: &mut Session) -> Result<()> {
    for (table, column) in TABLES {
        check_mirror(server, session, (table, &format!("pgbench_{table}")), column).await?;
    }
    Ok(())
}

async fn lag(options: &Options, server: &Postgres, session: &mut Session) -> Result<()> {
    session.execute(JOIN).await?;
    let seconds = options.scaled(60).clamp(5, 60).to_string();
    let mut pgbench = server
        .command("pgbench", &["-n", "-c", "2", "-M", "prepared", "-T", &seconds])
        .stdout(Stdio::piped())
        .spawn()?;
    // Until then, the newest stamp says nothing of the lag.
    sleep(2 * LAG).await;
    let (mut lags, mut late, mut samples) = (Times::default(), 0, 0);
    while pgbench.try_wait()?.is_none() {
        let newest = numbers(
            session,
            "SELECT COALESCE(DATE_PART(EPOCH_MICROSECOND, MAX(newest)), 0) FROM joined",
        )
        .await?[0];
        let lag = std::time::UNIX_EPOCH
            .elapsed()?
            .saturating_sub(Duration::from_micros(newest.try_into()?));
        (late, samples) = (late + u32::from(lag > LAG), samples + 1);
        lags.push(lag);
        sleep(SAMPLE_EVERY).await;
    }
    let printed = String::from_utf8(pgbench.wait_with_output()?.stdout)?;
    let rate: f64 = printed
        .split("tps = ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next())
        .ok_or("pgbench failed")?
        .parse()?;
    let share = 100.0 * f64::from(samples - late) / f64::from(samples);
    figure("Lag", &lags);
    result(
        "The time within a 1-second lag of PostgreSQL",
        format!("{share:.2}%, at {rate:.0} transactions a second"),
    );
    report::target(
        &format!("a join is within its lag {share:.2}% of the time; at least 99% wanted"),
        share >= 99.0,
    );
    session.execute("ALTER SOURCE s REFRESH; ALTER DYNAMIC TABLE joined REFRESH").await?;
    check(
        "the join",
        numbers(session, "SELECT SUM(moved) FROM joined").await?[0].to_string(),
        server.sql("SELECT SUM(delta) FROM pgbench_history")?,
    )?;
    check_mirrors(server, session).await
}

async fn backlog(options: &Options, server: &Postgres, session: &mut Session) -> Result<()> {
    let transactions = options.scaled(125_000);
    server.sql("SELECT pg_create_logical_replication_slot('peer', 'pgoutput')")?;
    let mut pgbench = server
        .command("pgbench", &["-n", "-c", "2", "-M", "prepared", "-t", &transactions.to_string()]);
    check(
        "pgbench",
        pgbench.env("PGOPTIONS", "-c synchronous_commit=off").output()?.status.success(),
        true,
    )?;
    server.sql("CHECKPOINT")?;
    let (end, start) = (server.sql("SELECT pg_current_wal_lsn()")?, Instant::now());
    server.run(
        "pg_recvlogical",
        &[
            "-d",
            "postgres",
            "-S",
            "peer",
            "--start",
            "-E",
            &end,
            "-f",
            "/dev/null",
            "-F",
            "0",
            "-o",
            "proto_version=1",
            "-o",
            "publication_names=p",
        ],
    )?;
    let reading = start.elapsed();
    let applying = timed(session.execute("ALTER SOURCE s REFRESH")).await?.1;
    let [theirs, ours] = [reading, applying]
        .map(|time| (2 * transactions * TABLES.len()) as f64 / time.as_secs_f64());
    result(
        "Changed rows a second from a backlog: applied; only read by pg_recvlogical",
        format!("{ours:.0}; {theirs:.0}"),
    );
    report::target(
        &format!("a backlog at {ours:.0} rows a second; 100,000 or half of {theirs:.0} wanted"),
        ours >= 100_000.0_f64.min(theirs / 2.0),
    );
    check_mirrors(server, session).await
}

async fn large_transactions(
    options: &Options,
    server: &Postgres,
    session: &mut Session,
) -> Result<()> {
    server.sql("CREATE TABLE large (id int PRIMARY KEY, n int, note text)")?;
    session.execute("CREATE TABLE large FROM SOURCE s TABLE 'large'").await?;
    let insert = format!(
        "INSERT INTO large SELECT n, n, md5(n::text) FROM generate_series(1, {}) n",
        options.scaled(5_000_000)
    );
    process::sample_unreclaimable_memory();
    for (verb, sql) in [("inserts", &*insert), ("updates", "UPDATE large SET n = n + 1")] {
        server.sql(sql)?;
        process::take_peak_unreclaimable_memory();
        let time = timed(session.execute("ALTER SOURCE s REFRESH")).await?.1;
        let peak = process::take_peak_unreclaimable_memory();
        result(
            &format!("One transaction that {verb} 5 million rows, under a limit of 1 GB"),
            format!("{time:.1?}, in {}", megabytes(peak)),
        );
        report::target(
            &format!("it {verb} within {}; at most 1 GB wanted", megabytes(peak)),
            peak.is_some_and(|peak| peak <= MEMORY_LIMIT as u64),
        );
        check_mirror(server, session, ("large", "large"), "n").await?;
    }
    Ok(())
}
