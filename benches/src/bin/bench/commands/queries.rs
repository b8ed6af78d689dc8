//! How long does each TPC-H query take as a plain query, in DuckDB's time? Both have a warm cache.

use futures::TryStreamExt;
use snowmelt::Session;

use crate::answer::{check_peer, text_rows};
use crate::dataset::{Dataset, copy_database, tables_read};
use crate::peers::duckdb::DuckDb;
use crate::query::{Query, choose};
use crate::report::{Scores, Wanted, attempt, figure, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

/// Keeps the newest line of each order.
const DEDUPLICATION: &str = "
    SELECT COUNT(*) AS orders, SUM(l_extendedprice) AS total FROM (
        SELECT l_extendedprice FROM lineitem
        QUALIFY ROW_NUMBER() OVER (PARTITION BY l_orderkey ORDER BY l_shipdate DESC, l_linenumber) = 1)";

pub async fn run(options: &Options) -> Result<()> {
    let mut known = Query::on_tpch(options.tpch());
    known.retain(|query| query.name.starts_with('Q'));
    known.push(Query::new("deduplication", DEDUPLICATION));
    let queries = choose(options, known, &[])?;
    let (directory, builder) = options.database()?;
    copy_database(&Dataset::whole(options.tpch()).database(options).await?, directory.path())?;
    let engine = builder.open().await?;
    let mut duckdb = DuckDb::start(options)?;
    if let Some(duckdb) = &mut duckdb {
        duckdb.load(options, tables_read(&queries), None)?;
    }
    let mut ratios = Scores::default();
    for query in &queries {
        let ratio = measure(options, &mut engine.session(), duckdb.as_mut(), query).await;
        match attempt(&query.name, ratio) {
            Some(None) => {}
            Some(Some(ratio)) if query.sql == DEDUPLICATION => {
                result("A deduplication, in DuckDB's time", format!("{ratio:.2}"));
            }
            ratio => ratios.add(&query.name, ratio.flatten()),
        }
    }
    let what = "a plain query, in DuckDB's time";
    ratios.judge_mean(what, Wanted::AtMost(2.0));
    ratios.judge_worst(what, Wanted::AtMost(4.0));
    Ok(engine.close().await?)
}

/// Our time in DuckDB's, if it is there.
async fn measure(
    options: &Options,
    session: &mut Session,
    duckdb: Option<&mut DuckDb>,
    query: &Query,
) -> Result<Option<f64>> {
    let rows = text_rows(session, &query.sql).await?;
    let mut ours = Times::default();
    for _ in 0..options.repetitions(3) {
        let fetch =
            async { session.query(query.sql.as_str()).await?.try_for_each(async |_| Ok(())).await };
        ours.push(timed(fetch).await?.1);
    }
    let Some(duckdb) = duckdb else {
        figure(&query.name, ours);
        return Ok(None);
    };
    let theirs = duckdb.recompute(&query.sql)?;
    check_peer("DuckDB", duckdb.rows("FROM result")?, rows)?;
    let ratio = ours.over(&theirs);
    figure(
        &query.name,
        format!("{:.1?}; DuckDB {:.1?}; {ratio:.2} times", ours.median(), theirs.median()),
    );
    Ok(Some(ratio))
}
