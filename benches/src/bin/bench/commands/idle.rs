//! The processor time that 1,000 tables with a 1-minute lag take while nothing changes.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::answer::{check, numbers};
use crate::process::cpu_time;
use crate::report::{self, figure, result};
use crate::{Options, Result};

const TABLES_PER_SOURCE: i64 = 10;
/// Two of the scheduler's periods for this lag, which are 48 seconds, and a little over.
const WATCH: Duration = Duration::from_secs(100);
const TARGET_SHARE: f64 = 0.02;

pub async fn run(options: &Options) -> Result<()> {
    let tables = options.scaled(1000) as i64;
    println!("{tables} idle tables with a 1-minute lag, watched for {WATCH:?}:");
    let (_directory, builder) = options.database()?;
    let engine = builder.open().await?;
    let mut session = engine.session();
    let start = Instant::now();
    for table in 0..tables {
        let source = format!("source_{}", table / TABLES_PER_SOURCE);
        let script = format!(
            "CREATE TABLE IF NOT EXISTS {source} AS SELECT 1 AS k, 1 AS n;
             CREATE DYNAMIC TABLE idle_{table} TARGET_LAG = '1 minute' REFRESH_MODE = INCREMENTAL AS
                 SELECT k, SUM(n) + {table} AS n FROM {source} GROUP BY k"
        );
        session.execute(&script).await?;
    }
    figure("Creating them", format!("{:.1?}", start.elapsed()));

    let cpu_time = || cpu_time().ok_or("processor time is measured only on Linux");
    let start = Instant::now();
    let before = cpu_time()?;
    sleep(WATCH).await;
    let used = cpu_time()? - before;
    let share = used.div_duration_f64(start.elapsed());
    figure("Processor time", format!("{used:?}"));

    // A scheduler that did nothing would meet the target too.
    let kept_current = "
        SELECT COUNT(*) FROM (
            SELECT name
            FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLE_REFRESH_HISTORY(RESULT_LIMIT => 10000))
            WHERE refresh_trigger = 'SCHEDULED' AND refresh_action = 'NO_DATA'
            GROUP BY name HAVING COUNT(*) >= 2)";
    check(
        "The number of tables refreshed twice",
        numbers(&mut session, kept_current).await?[0],
        tables,
    )?;
    for table in 0..tables {
        let found = numbers(&mut session, &format!("SELECT n FROM idle_{table}")).await?;
        check("An idle table", found[0], table + 1)?;
    }
    engine.close().await?;
    println!("Each table was refreshed on schedule at least twice, and has the right rows.");

    let found = share * 100.0;
    result("The share of a core that idle tables use", format!("{found:.2}%"));
    let wanted = TARGET_SHARE * 100.0;
    report::target(
        &format!("idle tables use {found:.2}% of a core; under {wanted}% wanted"),
        share < TARGET_SHARE,
    );
    Ok(())
}
