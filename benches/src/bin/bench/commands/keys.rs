//! Does a statement by key cost its rows in a table that is stored in no order, and a reload only what differs?

use snowmelt::Session;

use crate::answer::{check, numbers};
use crate::report::{Scores, Wanted, figure, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

/// Multiplying by it scatters the keys, and repeats none.
const PRIME: usize = 7_368_787;
const KINDS: [&str; 3] = ["SELECT", "UPDATE", "MERGE"];

fn rows(count: usize, value: &str) -> String {
    format!(
        "SELECT i * {PRIME} % {count}, {value} FROM (SELECT SEQ8()::INT AS i FROM TABLE(GENERATOR(ROWCOUNT => {count})))"
    )
}

pub async fn run(options: &Options) -> Result<()> {
    let (_directory, builder) = options.database()?;
    let engine = builder.background_scheduler(false).open().await?;
    let session = &mut engine.session();
    let small = options.scaled(1_000_000);
    let large = statements(options, session, 10 * small).await?;
    let mut growths = Scores::default();
    for ((kind, small), large) in
        KINDS.iter().zip(statements(options, session, small).await?).zip(large)
    {
        growths.add(kind, Some(large.over(&small)));
    }
    growths.judge_worst(
        "the growth of a statement by key with ten times the rows",
        Wanted::AtMost(2.0),
    );
    reload(session, small).await?;
    Ok(engine.close().await?)
}

async fn statements(options: &Options, session: &mut Session, count: usize) -> Result<[Times; 3]> {
    session.execute("CREATE OR REPLACE TABLE t (id INT PRIMARY KEY RELY, n INT)").await?;
    session.execute(&format!("INSERT INTO t {}", rows(count, "0"))).await?;
    let mut times = KINDS.map(|_| Times::default());
    let rounds = options.repetitions(50);
    for round in 0..rounds {
        let id = round * PRIME % (count / 2);
        let statements = [
            format!("SELECT * FROM t WHERE id = {id}"),
            format!("UPDATE t SET n = n + 1 WHERE id = {id}"),
            format!(
                "MERGE INTO t USING (VALUES ({id}), ({})) AS s (id) ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = n + 1",
                count - 1 - id
            ),
        ];
        for (statement, times) in statements.iter().zip(&mut times) {
            times.push(timed(session.execute(statement)).await?.1);
        }
    }
    check("The sum", numbers(session, "SELECT SUM(n) FROM t").await?, vec![3 * rounds as i64])?;
    for (kind, times) in KINDS.iter().zip(&times) {
        figure(&format!("{kind}, in {count} rows"), times);
    }
    Ok(times)
}

async fn reload(session: &mut Session, count: usize) -> Result<()> {
    session.execute(&format!("INSERT OVERWRITE INTO t {}", rows(count, "0"))).await?;
    session.execute("CREATE DYNAMIC TABLE copy SCHEDULER = DISABLE AS SELECT * FROM t").await?;
    let overwrite = format!("INSERT OVERWRITE INTO t {}", rows(count, "IFF(i % 1000 = 0, 1, 0)"));
    let (_, loading) = timed(session.execute(&overwrite)).await?;
    let (report, refreshing) = timed(session.refresh(&["copy"])).await?;
    check(
        "The rows that reach the dynamic table",
        report.tables[0].rows_read,
        2 * count.div_ceil(1000) as u64,
    )?;
    let what = format!("A reload of {count} rows of which 0.1% differ, and its refresh");
    result(&what, format!("{loading:.0?}; {refreshing:.0?}"));
    Ok(())
}
