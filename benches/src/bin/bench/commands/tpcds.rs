//! TPC-DS's 99 queries, against DuckDB's recompute. The queries and the data come from DuckDB's
//! extension as the benchmark runs.
//!
//! Each fact table has some disjoint samples, of which one is always missing. A step puts that one
//! back and deletes the next. A few tables at a time follow the same steps, and each is refreshed
//! by itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use snowmelt::Session;

use crate::answer::{TextRows, check, text_rows};
use crate::dataset::copy_database;
use crate::options::engine;
use crate::peers::duckdb::{DuckDb, quoted};
use crate::query::{Query, choose};
use crate::report::{Scores, Wanted, attempt, figure, megabytes, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

/// Each with what its samples are drawn by, so that an order's sales and returns go together.
const FACTS: [(&str, &str); 7] = [
    ("store_sales", "ss_ticket_number"),
    ("store_returns", "sr_ticket_number"),
    ("catalog_sales", "cs_order_number"),
    ("catalog_returns", "cr_order_number"),
    ("web_sales", "ws_order_number"),
    ("web_returns", "wr_order_number"),
    ("inventory", "inv_item_sk + inv_date_sk"),
];

/// Two samples of one row in this many are 0.3%.
const ONE_IN: usize = 667;
const STEPS: usize = 5;
const TABLES_AT_ONCE: usize = 20;

fn sample(key: &str, number: usize) -> String {
    format!("({key}) % {ONE_IN} = {number}")
}

#[derive(Default)]
struct Measured {
    first: Duration,
    refreshes: Times,
    state_bytes: u64,
    rows: TextRows,
}

pub async fn run(options: &Options) -> Result<()> {
    let home = options.scratch.join(format!("snowmelt-bench-data/tpcds-{}", options.scale));
    fs::create_dir_all(&home)?;
    let mut duckdb = DuckDb::start(options)?.ok_or("the queries and the data come from DuckDB")?;
    duckdb.load_extension(options, "tpcds")?;
    let known = duckdb.rows("SELECT query_nr, query FROM tpcds_queries() ORDER BY 1")?.into_iter();
    let known =
        known.map(|row| Query::new(format!("Q{}", row[0]), row[1].trim().trim_end_matches(';')));
    let queries = choose(options, known.collect(), &[])?;
    let loaded = load(options, &home, &mut duckdb).await?;
    // These are Snowflake's.
    duckdb.run("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")?;

    let directory = options.directory()?;
    copy_database(&loaded, directory.path())?;
    let engine =
        engine(directory.path(), options.workers).background_scheduler(false).open().await?;
    let mut session = engine.session();
    let mut speedups = Scores::default();
    let mut loads = Scores::default();
    let mut state_bytes = 0;
    for queries in queries.chunks(TABLES_AT_ONCE) {
        for (query, measured) in queries.iter().zip(measure(&mut session, queries).await?) {
            let compared = measured.and_then(|ours| {
                let theirs = duckdb.recompute(&query.sql)?.median();
                let speedup = theirs.div_duration_f64(ours.refreshes.median());
                let figures = format!(
                    "DuckDB {theirs:.1?}; first {:.1?}; refresh {:.2?} ({speedup:.1} times); state {}",
                    ours.first,
                    ours.refreshes.median(),
                    megabytes(ours.state_bytes),
                );
                figure(&query.name, figures);
                state_bytes += ours.state_bytes;
                loads.add(&query.name, Some(ours.first.div_duration_f64(theirs)));
                if !options.no_checks {
                    let rounds = query.sql.to_lowercase().contains("round(");
                    compare(ours.rows, duckdb.rows(&query.sql)?, rounds)?;
                }
                Ok(speedup)
            });
            speedups.add(&query.name, attempt(&query.name, compared));
        }
    }
    result("The sum of all state", megabytes(state_bytes));
    result("A first refresh, in DuckDB's time", format!("{:.1}", loads.geometric_mean()));
    let what = "a refresh's speed-up over DuckDB's recompute";
    speedups.judge_mean(what, Wanted::AtLeast(25.0));
    speedups.judge_worst(what, Wanted::AtLeast(3.0));
    Ok(())
}

/// Gives our database as it is before the first step, and leaves DuckDB's as it is after the last.
async fn load(options: &Options, home: &Path, duckdb: &mut DuckDb) -> Result<PathBuf> {
    let ours = home.join("database");
    let theirs = home.join("peer.duckdb");
    let attach = format!("ATTACH {} AS tpcds; USE tpcds", quoted(&theirs));
    if options.reuse && ours.exists() {
        return duckdb.run(&attach).map(|_| ours);
    }
    fs::remove_dir_all(home).and_then(|()| fs::create_dir(home))?;
    duckdb.run(&format!("{attach}; CALL dsdgen(sf = {})", options.scale))?;
    let unfinished = options.directory()?;
    let engine = engine(unfinished.path(), options.workers).open().await?;
    let mut session = engine.session();
    let tables =
        "SELECT table_name, string_agg(column_name || ' ' || data_type, ', ' ORDER BY column_index)
        FROM duckdb_columns() WHERE database_name = 'tpcds' AND NOT internal GROUP BY 1";
    let file = home.join("table.parquet");
    for row in duckdb.rows(tables)? {
        let table = &row[0];
        duckdb.run(&format!(
            "SET preserve_insertion_order = true; COPY {table} TO {}",
            quoted(&file)
        ))?;
        session.set_base_directory(home);
        let load = format!(
            "CREATE TABLE {table} ({}); COPY INTO {table} FROM 'table.parquet'
             FILE_FORMAT = (TYPE = PARQUET) MATCH_BY_COLUMN_NAME = CASE_INSENSITIVE",
            row[1]
        );
        session.execute(&load).await?;
    }
    fs::remove_file(file)?;
    for (table, key) in FACTS {
        for number in 0..=STEPS {
            let rows = format!("SELECT * FROM {table} WHERE {}", sample(key, number));
            session.execute(&format!("CREATE TABLE {table}_{number} AS {rows}")).await?;
        }
        session.execute(&format!("DELETE FROM {table} WHERE {}", sample(key, 0))).await?;
        // A copy has no deleted rows for DuckDB's scans to skip.
        duckdb.run(&format!(
            "CREATE OR REPLACE TABLE {table} AS FROM {table} WHERE NOT ({})",
            sample(key, STEPS)
        ))?;
    }
    duckdb.run("CHECKPOINT; SET preserve_insertion_order = false")?;
    engine.close().await?;
    fs::rename(unfinished.path(), &ours)?;
    Ok(ours)
}

/// Leaves the database as it found it.
async fn measure(session: &mut Session, queries: &[Query]) -> Result<Vec<Result<Measured>>> {
    let mut results = Vec::new();
    for query in queries {
        results.push(create(session, query).await);
    }
    for step in 1..=STEPS {
        replace_sample(session, step - 1, step).await?;
        for (query, result) in queries.iter().zip(&mut results) {
            let Ok(measured) = result else { continue };
            match refresh(session, query).await {
                Ok((time, state_bytes)) => {
                    measured.refreshes.push(time);
                    measured.state_bytes = state_bytes;
                }
                Err(error) => *result = Err(error),
            }
        }
    }
    for (Query { name, .. }, result) in queries.iter().zip(&mut results) {
        if let Ok(measured) = result {
            measured.rows = text_rows(session, &format!("SELECT * FROM {name}")).await?;
        }
        session.execute(&format!("DROP DYNAMIC TABLE IF EXISTS {name}")).await?;
    }
    replace_sample(session, STEPS, 0).await?;
    Ok(results)
}

async fn create(session: &mut Session, query: &Query) -> Result<Measured> {
    let Query { name, sql } = query;
    let width = session.describe(sql.as_str()).await?.columns().len();
    let columns = Vec::from_iter((1..=width).map(|number| format!("c{number}"))).join(", ");
    let create = format!(
        "CREATE DYNAMIC TABLE {name} ({columns}) TARGET_LAG = DOWNSTREAM INITIALIZE = ON_SCHEDULE
         REFRESH_MODE = INCREMENTAL AS {sql}"
    );
    session.execute(&create).await?;
    Ok(Measured { first: refresh(session, query).await?.0, ..Measured::default() })
}

async fn refresh(session: &mut Session, query: &Query) -> Result<(Duration, u64)> {
    let (mut report, time) = timed(session.refresh(&[&query.name])).await?;
    Ok((time, report.tables.pop().ok_or("nothing was refreshed")?.peak_state_bytes))
}

async fn replace_sample(session: &mut Session, missing: usize, next: usize) -> Result<()> {
    let change = |(table, key)| {
        let doomed = sample(key, next);
        format!(
            "DELETE FROM {table} WHERE {doomed}; INSERT INTO {table} SELECT * FROM {table}_{missing};"
        )
    };
    session.execute(&format!("BEGIN; {} COMMIT", FACTS.map(change).concat())).await?;
    Ok(())
}

/// Quotients may come first in a row, so rows cannot be paired by their order as text.
fn compare(ours: TextRows, mut theirs: TextRows, rounds: bool) -> Result<()> {
    check("The number of rows, against DuckDB,", ours.len(), theirs.len())?;
    for row in ours {
        let same = |other: &Vec<String>| row.iter().zip(other).all(|(a, b)| is_close(a, b, rounds));
        let found = theirs.iter().position(same).ok_or_else(|| format!("DuckDB has no {row:?}"))?;
        theirs.swap_remove(found);
    }
    Ok(())
}

/// DuckDB divides in floating point. Snowflake rounds each quotient to six more decimal places, and
/// some queries go on to multiply one by a hundred. If a query `rounds` one to cents, a half may go
/// either way there.
fn is_close(ours: &str, theirs: &str, rounds: bool) -> bool {
    let places = |text: &str| text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    match (ours.parse::<f64>(), theirs.parse::<f64>()) {
        (Ok(a), Ok(b)) if places(ours) > 2 => (a - b).abs() <= 1e-4 + 1e-7 * b.abs(),
        (Ok(a), Ok(b)) if rounds && places(ours) == 2 => (a - b).abs() < 0.011,
        (Ok(a), Ok(b)) => a == b,
        _ => ours == theirs,
    }
}
