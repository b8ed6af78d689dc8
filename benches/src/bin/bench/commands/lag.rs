//! A chain of three tables with a 1-second lag, under steady writes.
//!
//! Lag is measured from outside. Each write carries the time at which it was sent, and a reader
//! keeps asking each table for the newest that it holds. That write's age when the answer arrives
//! can only overstate the lag: by the gap between writes, and the time to write and to read.

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use snowmelt::{Engine, Session};
use tokio::time::{MissedTickBehavior, interval, sleep};

use crate::answer::{Checksum, check, numbers};
use crate::dataset::Dataset;
use crate::query::LAYOUT;
use crate::report::{self, figure, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

const LAG: Duration = Duration::from_secs(1);
const TARGET_SHARE: f64 = 0.99;
const WRITE_EVERY: Duration = Duration::from_millis(20);
const SAMPLE_EVERY: Duration = Duration::from_millis(23);
const ROWS_PER_WRITE: i64 = 10;
const TABLES: [&str; 3] = ["payments", "by_account", "totals"];

const SET_UP: &str = "
    ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds';
    CREATE TABLE events (account INT, amount INT, sent INT);
    CREATE DYNAMIC TABLE payments TARGET_LAG = '1 second' REFRESH_MODE = INCREMENTAL AS
        SELECT account, amount, sent FROM events WHERE amount > 0;
    CREATE DYNAMIC TABLE by_account TARGET_LAG = '1 second' REFRESH_MODE = INCREMENTAL AS
        SELECT account, SUM(amount) AS amount, MAX(sent) AS sent FROM payments GROUP BY account;
    CREATE DYNAMIC TABLE totals TARGET_LAG = '1 second' REFRESH_MODE = INCREMENTAL AS
        SELECT SUM(amount) AS amount, MAX(sent) AS sent FROM by_account;";

pub async fn run(options: &Options) -> Result<()> {
    let phase = Duration::from_secs_f64((60.0 * options.scale).clamp(5.0, 60.0));
    let (_directory, builder) = options.database()?;
    let engine = builder.open().await?;
    let mut session = engine.session();
    Dataset::narrow(options.tpch()).load(|| engine.session()).await?;
    session.execute(SET_UP).await?;
    let mut writer = Writer { session: engine.session(), epoch: Instant::now(), rows: 0, paid: 0 };

    println!("A chain of three tables with a 1-second lag, alone:");
    let alone = measure(&engine, &mut writer, async {
        sleep(phase).await;
        Ok(())
    });
    let alone = alone.await?;

    println!("Beside the first load of a TPC-H join, repeated for {phase:?}:");
    let mut loads = Times::default();
    let loading = load_repeatedly(&mut session, phase, &mut loads);
    let beside = measure(&engine, &mut writer, loading).await?;
    figure("First load", loads);

    // No refresh is asked for: the scheduler has to bring the last write through.
    sleep(5 * LAG).await;
    for table in TABLES {
        let paid = numbers(&mut session, &format!("SELECT SUM(amount) FROM {table}")).await?;
        check(table, paid[0], writer.paid)?;
    }
    let joined = Checksum::of_query(&mut session, "SELECT * FROM revenue").await?;
    check("The join", joined, Checksum::of_query(&mut session, LAYOUT).await?)?;
    engine.close().await?;
    println!("The chain equals the answer from Rust, and the join its recompute.");

    for (when, share) in [("alone", alone), ("beside the load", beside)] {
        let found = share * 100.0;
        result(&format!("The time within the lag, {when}"), format!("{found:.2}%"));
        let wanted = TARGET_SHARE * 100.0;
        report::target(
            &format!(
                "{when}, every table is within its lag {found:.2}% of the time; {wanted}% wanted"
            ),
            share >= TARGET_SHARE,
        );
    }
    Ok(())
}

/// One load is too short to judge 1% of the time by.
async fn load_repeatedly(session: &mut Session, phase: Duration, loads: &mut Times) -> Result<()> {
    let start = Instant::now();
    let create = "CREATE DYNAMIC TABLE revenue SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL";
    while start.elapsed() < phase {
        session.execute("DROP DYNAMIC TABLE IF EXISTS revenue").await?;
        loads.push(timed(session.execute(&format!("{create} AS {LAYOUT}"))).await?.1);
    }
    Ok(())
}

/// Writes and samples until `work` ends, and gives the worst table's share of time within its lag.
async fn measure(
    engine: &Engine,
    writer: &mut Writer,
    work: impl Future<Output = Result<()>>,
) -> Result<f64> {
    // The last write may be long past, which is no fault of the tables.
    writer.write().await?;
    writer.session.refresh(&["totals"]).await?;

    let epoch = writer.epoch;
    let done = Cell::new(false);
    let samplers = try_join_all(TABLES.map(|table| sample(engine.session(), table, epoch, &done)));
    let work = async { work.await.map(|()| done.set(true)) };
    let (gaps, lags, ()) = tokio::try_join!(writer.write_steadily(&done), samplers, work)?;

    figure("Gap between writes", gaps);
    for (table, lag) in TABLES.iter().zip(&lags) {
        figure(
            &format!("Lag of {table}"),
            format!("{}; {:.2}% within", lag.ages, lag.share() * 100.0),
        );
    }
    Ok(lags.iter().map(Lag::share).fold(1.0, f64::min))
}

struct Writer {
    session: Session,
    epoch: Instant,
    rows: i64,
    /// The sum of the positive amounts written.
    paid: i64,
}

impl Writer {
    async fn write(&mut self) -> Result<()> {
        let sent = self.epoch.elapsed().as_micros();
        let mut values = Vec::new();
        for row in self.rows..self.rows + ROWS_PER_WRITE {
            let amount = row % 7 - 1;
            self.paid += amount.max(0);
            values.push(format!("({}, {amount}, {sent})", row % 1009));
        }
        self.rows += ROWS_PER_WRITE;
        self.session.execute(&format!("INSERT INTO events VALUES {}", values.join(", "))).await?;
        Ok(())
    }

    async fn write_steadily(&mut self, done: &Cell<bool>) -> Result<Times> {
        let mut ticks = interval(WRITE_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut gaps = Times::default();
        let mut last = Instant::now();
        while !done.get() {
            ticks.tick().await;
            self.write().await?;
            gaps.push(last.elapsed());
            last = Instant::now();
        }
        Ok(gaps)
    }
}

#[derive(Default)]
struct Lag {
    ages: Times,
    within: Duration,
    watched: Duration,
}

impl Lag {
    fn share(&self) -> f64 {
        self.within.div_duration_f64(self.watched)
    }
}

async fn sample(
    mut session: Session,
    table: &str,
    epoch: Instant,
    done: &Cell<bool>,
) -> Result<Lag> {
    let newest = format!("SELECT MAX(sent) FROM {table}");
    let mut lag = Lag::default();
    let start = Instant::now();
    while !done.get() {
        sleep(SAMPLE_EVERY).await;
        let sent = Duration::from_micros(numbers(&mut session, &newest).await?[0].try_into()?);
        let age = epoch.elapsed().saturating_sub(sent);
        lag.ages.push(age);
        // A sample stands for all the time since the last, so a stall cannot hide in a gap.
        let span = start.elapsed() - lag.watched;
        lag.watched += span;
        if age <= LAG {
            lag.within += span;
        }
    }
    Ok(lag)
}
