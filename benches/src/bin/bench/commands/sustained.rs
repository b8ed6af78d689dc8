//! What does it cost in all to keep a result current on disk, against DuckDB?
//!
//! Each step commits a change and then the result. We pay for compaction, which runs beside the
//! steps and is finished after them. DuckDB pays for its checkpoints, and recomputes.

use std::path::Path;
use std::time::Duration;

use snowmelt_benches::tpch::{Change, Table};

use crate::answer::check_peer;
use crate::dataset::Dataset;
use crate::peers::duckdb::DuckDb;
use crate::query::{Query, choose};
use crate::report::{Scores, Wanted, attempt, figure, megabytes, result};
use crate::times::Times;
use crate::trial::{Churning, Edit, Ending, Trial};
use crate::{Options, Result};

pub async fn run(options: &Options) -> Result<()> {
    let queries = choose(options, Query::on_tpch(options.tpch()), &["Q3"])?;
    let dataset = Dataset::whole(options.tpch());
    let edits = (Edit::Orders(options.orders(options.churn(0.1))), options.repetitions(100));
    let workload = Churning::new(dataset, options.deletes(), vec![edits]);
    let workload = Churning { ending: Ending::Sustained, ..workload };
    let database = dataset.database(options).await?;
    let mut speedups = Scores::default();
    for query in &queries {
        match attempt(&query.name, measure(options, query, &workload, &database)) {
            Some(None) => {}
            speedup => speedups.add(&query.name, speedup.flatten()),
        }
    }
    speedups.judge_worst("the sustained speed-up over DuckDB", Wanted::AtLeast(6.0));
    Ok(())
}

/// The speed-up, if there is a peer.
fn measure(
    options: &Options,
    query: &Query,
    workload: &Churning,
    database: &Path,
) -> Result<Option<f64>> {
    let duckdb = DuckDb::start(options)?;
    let trial = Trial::new(options, query, workload.workload()).with_peer(duckdb.is_some());
    let ours = trial.run(options, Some(database))?;
    let name = &query.name;
    let phase = &ours.phases[0];
    let total = phase.steps.total() + ours.compaction;
    figure(&format!("{name}: DML"), &phase.changes);
    result(&format!("The process's peak memory, for {name}"), phase.memory());
    figure(&format!("{name}: refresh"), phase.describe_refreshes());
    figure(
        &format!("{name}: in all"),
        format!("{total:.1?}, of which {:.1?} to finish compaction", ours.compaction),
    );

    let Some(mut duckdb) = duckdb else { return Ok(None) };
    let is_needed = |table: &Table| query.reads(*table) || Change::TABLES.contains(table);
    duckdb.load(options, Table::ALL.into_iter().filter(is_needed), None)?;
    let theirs = sustain(&mut duckdb, query, workload)?;
    if let Some(rows) = ours.rows {
        check_peer("DuckDB", duckdb.rows("FROM result")?, rows)?;
    }
    Ok(Some(theirs.div_duration_f64(total)))
}

/// The new rows wait in tables in memory, as ours do in Arrow batches.
fn sustain(duckdb: &mut DuckDb, query: &Query, workload: &Churning) -> Result<Duration> {
    let recompute = format!("CREATE OR REPLACE TABLE result AS {}", query.sql);
    duckdb.run(&recompute)?;
    duckdb.take_peak_memory();
    let mut churn = workload.churn();
    let mut changes = Times::default();
    let mut recomputes = Times::default();
    for change in workload.sizes().map(|orders| churn.change(orders)) {
        duckdb.stage_change(&change)?;
        let statements = Change::TABLES.map(|table| {
            let name = table.name();
            let doomed = change.condition(table);
            format!("INSERT INTO {name} FROM new_{name}; DELETE FROM {name} WHERE {doomed};")
        });
        changes.push(duckdb.run(&format!("BEGIN; {} COMMIT", statements.concat()))?);
        recomputes.push(duckdb.run(&recompute)?);
    }
    let checkpoint = duckdb.run("CHECKPOINT")?;
    let total = changes.total() + recomputes.total() + checkpoint;
    figure("DuckDB: DML", changes);
    figure("DuckDB: recompute", recomputes);
    result("DuckDB's peak memory", megabytes(duckdb.take_peak_memory()));
    figure(
        "DuckDB: in all",
        format!("{total:.1?}, of which {checkpoint:.1?} for a last checkpoint"),
    );
    Ok(total)
}
