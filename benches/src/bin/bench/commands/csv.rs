//! How long does COPY INTO take over TPC-H's line items as one CSV file, and in how much memory?
//!
//! Each side loads into a new database on disk, and is timed until its rows are durable. The file
//! is in the page cache for both.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use snowmelt_benches::tpch::{Table, Tpch};
use tpchgen::csv::LineItemCsv;

use crate::answer::{check, text_rows};
use crate::peers::duckdb::DuckDb;
use crate::report::{figure, megabytes, result, target};
use crate::times::{Times, timed};
use crate::{Options, Result, process};

const MOST_MEMORY: u64 = 1_000_000_000;

const TOTALS: &str = "SELECT COUNT(*)::STRING, SUM(l_extendedprice)::STRING,
    SUM(LENGTH(l_comment))::STRING, MAX(l_receiptdate)::STRING FROM lineitem";

pub async fn run(options: &Options) -> Result<()> {
    let directory = options.directory()?;
    let file = directory.path().join("lineitem.csv");
    let expected = vec![write_csv(&file, options.tpch())?];
    figure("The file", megabytes(file.metadata()?.len()));
    let create = Table::LineItem.create("lineitem");
    let path = file.display().to_string();

    let mut ours = Times::default();
    let mut theirs = Times::default();
    let mut peak = None;
    for _ in 0..options.repetitions(3) {
        let (_database, builder) = options.database()?;
        let engine = builder.open().await?;
        let mut session = engine.session();
        session.execute(&create).await?;
        let format = "SKIP_HEADER = 1 FIELD_OPTIONALLY_ENCLOSED_BY = '\"'";
        let path = path.replace('\\', "\\\\").replace('\'', "''");
        let copy = format!("COPY INTO lineitem FROM '{path}' FILE_FORMAT = ({format})");
        process::take_peak_memory(std::process::id());
        ours.push(timed(session.execute(&copy)).await?.1);
        peak = peak.max(process::take_peak_memory(std::process::id()));
        check("Our table", &text_rows(&mut session, TOTALS).await?, &expected)?;
        engine.close().await?;
    }
    figure("Snowmelt", format!("{ours}; peak memory {}", megabytes(peak)));
    target("under 1 GB of memory", peak.is_some_and(|peak| peak < MOST_MEMORY));

    for _ in 0..options.repetitions(3) {
        let Some(mut duckdb) = DuckDb::start(options)? else { return Ok(()) };
        duckdb.run(&create)?;
        let path = path.replace('\'', "''");
        theirs
            .push(duckdb.run(&format!("COPY lineitem FROM '{path}' (HEADER, AUTO_DETECT false)"))?);
        peak = duckdb.take_peak_memory();
        check("DuckDB's table", &duckdb.rows(TOTALS)?, &expected)?;
    }
    figure("DuckDB", format!("{theirs}; peak memory {}", megabytes(peak)));
    let ratio = ours.over(&theirs);
    result("A load, in DuckDB's time", format!("{ratio:.2}"));
    target(&format!("{ratio:.2} times DuckDB's time; at most 2 wanted"), ratio <= 2.0);
    Ok(())
}

/// Gives what `TOTALS` should.
fn write_csv(path: &Path, tpch: Tpch) -> Result<Vec<String>> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut rows = 0;
    let mut cents = 0;
    let mut characters = 0;
    let mut latest = None;
    writeln!(file, "{}", LineItemCsv::header())?;
    for item in tpch.lines(1, 1) {
        rows += 1;
        cents += item.l_extendedprice.0;
        characters += item.l_comment.len();
        latest = latest.max(Some(item.l_receiptdate.to_string()));
        writeln!(file, "{}", LineItemCsv::new(item))?;
    }
    file.into_inner()?.sync_all()?;
    let total = format!("{}.{:02}", cents / 100, cents % 100);
    Ok(vec![rows.to_string(), total, characters.to_string(), latest.unwrap_or_default()])
}
