//! The job of `pipeline.sql`, through the library: `cargo run --example flights`.
//!
//! Here the program decides when to refresh, and reads from each report what that took.

use snowmelt::{Engine, RefreshReport, Result, Session, Statement};

const SET_UP: &str = "
    CREATE TABLE airlines (carrier STRING, name STRING);
    CREATE TABLE flights (
        year INT, month INT, day INT, carrier STRING, flight INT,
        origin STRING, dest STRING, dep_delay INT, arr_delay INT
    );

    CREATE DYNAMIC TABLE by_route TARGET_LAG = DOWNSTREAM AS
        SELECT a.name AS airline, f.origin, f.dest, COUNT(*) AS flights,
               SUM(f.arr_delay) AS minutes_late, MAX(f.arr_delay) AS worst_delay
        FROM flights f JOIN airlines a ON a.carrier = f.carrier
        GROUP BY a.name, f.origin, f.dest;

    CREATE DYNAMIC TABLE by_airport TARGET_LAG = '1 minute' AS
        SELECT origin AS airport, COUNT(DISTINCT airline) AS airlines, SUM(flights) AS flights,
               SUM(minutes_late) AS minutes_late, MAX(worst_delay) AS worst_delay
        FROM by_route
        GROUP BY origin;
";

#[tokio::main]
async fn main() -> Result<()> {
    run().await?.iter().for_each(Step::print);
    Ok(())
}

async fn run() -> Result<Vec<Step>> {
    // Without `.directory(path)`, the database is temporary.
    let engine = Engine::builder().background_scheduler(false).open().await?;
    let mut session = engine.session();
    session.set_base_directory(concat!(env!("CARGO_MANIFEST_DIR"), "/flights/data"));
    session.execute(SET_UP).await?;
    let mut steps = Vec::new();

    session.execute(&copy("airlines", "airlines.csv")).await?;
    session.execute(&copy("flights", "january.csv.gz")).await?;
    steps.push(Step::after("January 2013 is loaded", &mut session).await?);

    session.execute(&copy("flights", "february-1.csv")).await?;
    steps.push(Step::after("The flights of 1 February arrive", &mut session).await?);

    let delete = Statement::new("DELETE FROM flights WHERE arr_delay > ?").bind(1000_i64);
    session.query(delete).await?.into_answer().await?;
    steps.push(Step::after("The two worst delays are struck out", &mut session).await?);

    let rename = Statement::new("UPDATE airlines SET name = ? WHERE carrier = ?");
    session.query(rename.bind("American Airlines Inc.").bind("US")).await?.into_answer().await?;
    steps.push(Step::after("US Airways merges into American", &mut session).await?);

    engine.close().await?;
    Ok(steps)
}

fn copy(table: &str, file: &str) -> String {
    let format = "TYPE = CSV SKIP_HEADER = 1 NULL_IF = ('NA')";
    format!("COPY INTO {table} FROM 'file://{file}' FILE_FORMAT = ({format})")
}

/// The refresh that followed a change, and the summary after it.
struct Step {
    change: &'static str,
    report: RefreshReport,
    columns: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Step {
    async fn after(change: &'static str, session: &mut Session) -> Result<Self> {
        // This refreshes `by_route` first, since `by_airport` reads it.
        let report = session.refresh(&["by_airport"]).await?;
        let answer = session.execute("SELECT * FROM by_airport ORDER BY airport").await?;
        let columns = answer.columns().iter().map(|column| column.name().into()).collect();
        // `answer.batches()` has the same rows as Arrow.
        let rows = answer.to_text()?.into_iter();
        let rows = rows.map(|row| row.into_iter().map(Option::unwrap_or_default).collect());
        Ok(Self { change, report, columns, rows: rows.collect() })
    }

    fn print(&self) {
        println!("{}.", self.change);
        for table in &self.report.tables {
            println!(
                "  {}: {}, read {} rows, inserted {} and deleted {}",
                table.name, table.action, table.rows_read, table.rows_inserted, table.rows_deleted
            );
        }
        for row in [&self.columns].into_iter().chain(&self.rows) {
            println!("{}", row.iter().map(|value| format!("{value:>14}")).collect::<String>());
        }
        println!();
    }
}

/// The expected figures are SQLite's, recomputed from the same files.
#[tokio::test(flavor = "multi_thread")]
async fn each_refresh_reads_only_the_change_and_gives_the_right_answer() -> Result<()> {
    let steps = run().await?;
    let read: Vec<Vec<_>> = steps
        .iter()
        .map(|step| step.report.tables.iter().map(|table| table.rows_read).collect())
        .collect();
    assert_eq!(read, [[27020, 307], [926, 544], [2, 4], [2, 18]]);
    let rows: Vec<Vec<_>> =
        steps.iter().map(|step| step.rows.iter().map(|row| row.join(" ")).collect()).collect();
    assert_eq!(
        rows,
        [
            ["EWR 10 9893 123244 1109", "JFK 10 9161 12358 1272", "LGA 13 7950 26217 486"],
            ["EWR 10 10234 127407 1109", "JFK 10 9464 13905 1272", "LGA 13 8232 27013 486"],
            ["EWR 10 10233 126298 497", "JFK 10 9463 12633 851", "LGA 13 8232 27013 486"],
            ["EWR 9 10233 126298 497", "JFK 9 9463 12633 851", "LGA 12 8232 27013 486"],
        ]
    );
    Ok(())
}
