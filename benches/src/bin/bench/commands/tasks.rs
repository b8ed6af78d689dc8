//! How quickly does a simulated day of a task pass, and how soon does a triggered task start?

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::sleep;

use crate::answer::{check, numbers};
use crate::report::{self, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

const DAY_TARGET: Duration = Duration::from_secs(2);
const START_TARGET: Duration = Duration::from_millis(100);
/// Longer than the least time between two triggered runs.
const PAUSE: Duration = Duration::from_millis(150);

const SET_UP: &str = "
    CREATE TABLE source (n INT);
    CREATE TABLE sink (n INT, started TIMESTAMP_LTZ);
    CREATE STREAM changes ON TABLE source;";
const GATED_COPY: &str = "WHEN SYSTEM$STREAM_HAS_DATA('changes') AS
    INSERT INTO sink SELECT n, CURRENT_TIMESTAMP() FROM changes;
    ALTER TASK copy RESUME";

pub async fn run(options: &Options) -> Result<()> {
    simulated_day(options).await?;
    triggered(options).await
}

async fn simulated_day(options: &Options) -> Result<()> {
    let (_directory, builder) = options.database()?;
    let engine = builder.simulated_clock(UNIX_EPOCH).open().await?;
    let mut session = engine.session();
    session
        .execute(&format!("{SET_UP} CREATE TASK copy SCHEDULE = '1 minute' {GATED_COPY}"))
        .await?;
    let day = "INSERT INTO source VALUES (1); CALL SYSTEM$WAIT(1, 'HOURS');".repeat(24);
    let (_, took) = timed(session.execute(&day)).await?;
    result("A simulated day of a one-minute gated task", format!("{took:.1?}"));

    let runs = "SELECT COUNT_IF(state = 'SUCCEEDED'), COUNT_IF(state = 'SKIPPED'), (SELECT SUM(n) FROM sink)
                FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(RESULT_LIMIT => 10000))";
    check("The runs, skips and rows", numbers(&mut session, runs).await?, vec![24, 1416, 24])?;
    engine.close().await?;
    let outcome = format!("a simulated day takes {took:.1?}; under {DAY_TARGET:?} wanted");
    report::target(&outcome, took < DAY_TARGET);
    Ok(())
}

async fn triggered(options: &Options) -> Result<()> {
    let (_directory, builder) = options.database()?;
    let engine = builder.open().await?;
    let mut session = engine.session();
    let script = format!(
        "ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '100 milliseconds'; {SET_UP}
         CREATE TASK copy WAREHOUSE = w USER_TASK_MINIMUM_TRIGGER_INTERVAL_IN_SECONDS = 0 {GATED_COPY}"
    );
    session.execute(&script).await?;
    let mut copied = session.subscribe("sink").await?;
    copied.next().await?;
    let mut delays = Times::default();
    for n in 0..options.scaled(100) {
        sleep(PAUSE).await;
        // From before the INSERT is sent, so that the delay includes its commit.
        let sent = SystemTime::now().duration_since(UNIX_EPOCH)?;
        session.execute(&format!("INSERT INTO source VALUES ({n})")).await?;
        copied.next().await?;
        let query = format!(
            "SELECT COUNT(*), MAX(DATE_PART(epoch_microsecond, started)) FROM sink WHERE n = {n}"
        );
        let found = numbers(&mut session, &query).await?;
        check("The number of copies of a row", found[0], 1)?;
        let delay = Duration::from_micros(found[1].try_into()?).saturating_sub(sent);
        delays.push(delay);
    }
    engine.close().await?;
    let longest = delays.longest();
    result("From an INSERT to a triggered task's statement", delays);
    let outcome = format!("a triggered task starts within {longest:.1?}; {START_TARGET:?} wanted");
    report::target(&outcome, longest <= START_TARGET);
    Ok(())
}
