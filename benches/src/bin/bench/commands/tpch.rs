//! How much faster is a refresh of each TPC-H query than DuckDB's recompute?
//!
//! Every query meets the same changes, from the smallest to the largest. DuckDB holds the tables
//! as they are after the last, so one recompute gives both its time and the answer to compare.

use std::path::Path;

use snowmelt_benches::tpch::{Change, Tpch};

use crate::answer::check_peer;
use crate::dataset::{Dataset, tables_read};
use crate::peers::duckdb::DuckDb;
use crate::query::{Query, choose};
use crate::report::{Scores, Wanted, attempt, figure, megabytes, result};
use crate::trial::{Churning, Edit, Phase, Trial};
use crate::{Options, Result, chart};

const SMALL_CHURN: f64 = 0.1;
const LARGE_CHURN: f64 = 10.0;
const CHURN_LEVELS: [f64; 3] = [0.001, SMALL_CHURN, LARGE_CHURN];

/// A query's speed-up over DuckDB in its first refresh, and then at each level of churn.
type Speedups = Vec<f64>;

pub async fn run(options: &Options) -> Result<()> {
    let usual = Vec::from_iter(Tpch::QUERIES.map(|number| number.to_string()));
    let usual = Vec::from_iter(usual.iter().map(String::as_str));
    let queries = choose(options, Query::on_tpch(options.tpch()), &usual)?;
    let levels = options.churn_levels(&CHURN_LEVELS);
    // The DML of a large change takes seconds.
    let repetitions = |percent| options.repetitions(if percent > 1.0 { 1 } else { 5 });
    let phases =
        levels.iter().map(|&level| (Edit::Orders(options.orders(level)), repetitions(level)));
    let dataset = Dataset::whole(options.tpch());
    let workload = Churning::new(dataset, options.deletes(), phases.collect());

    let database = dataset.database(options).await?;
    let mut duckdb = DuckDb::start(options)?;
    if let Some(duckdb) = &mut duckdb {
        let all_changes = workload.churn().change(workload.sizes().sum());
        duckdb.load(options, tables_read(&queries), Some(&all_changes))?;
    }

    let mut columns = vec!["First refresh".to_owned()];
    columns.extend(levels.iter().map(|level| format!("{level}% churn")));
    println!("Median time, speed-up over DuckDB, and the process's peak memory:");
    let headings = String::from_iter(columns.iter().map(|column| format!(" |{column:>27}")));
    println!("  {:<7}{:>18}{headings}", "", "DuckDB");
    let mut results = Vec::new();
    let mut small_changes = Vec::new();
    for query in &queries {
        let speedups =
            measure(options, query, &workload, &database, duckdb.as_mut(), &mut small_changes);
        results.push((query, attempt(&query.name, speedups)));
    }
    summarise(&small_changes);
    if duckdb.is_none() {
        println!("Targets not measured: they are against DuckDB.");
        return Ok(());
    }
    judge(levels, &results);
    if let Some(file) = &options.chart {
        let points = results.into_iter().map(|(query, speedups)| (label(query), speedups));
        let title =
            format!("TPC-H SF{}: a refresh's speed-up over DuckDB's recompute", options.scale);
        let note = "* Reads neither orders nor lineitem, so a refresh finds no change.";
        std::fs::write(file, chart::draw(&title, note, &columns, &Vec::from_iter(points)))?;
    }
    Ok(())
}

/// Prints the query's line. Without DuckDB there are no speed-ups.
fn measure(
    options: &Options,
    query: &Query,
    workload: &Churning,
    database: &Path,
    duckdb: Option<&mut DuckDb>,
    small_changes: &mut Vec<Phase>,
) -> Result<Speedups> {
    let trial = Trial::new(options, query, workload.workload()).with_peer(duckdb.is_some());
    let outcome = trial.run(options, Some(database))?;
    let mut line = " ".repeat(18);
    let mut recomputes = None;
    if let Some(duckdb) = duckdb {
        duckdb.take_peak_memory();
        let times = duckdb.recompute(&query.sql)?;
        line = format!("{:>9.1?}{:>9}", times.median(), megabytes(duckdb.take_peak_memory()));
        recomputes = Some(times);
        if let Some(ours) = outcome.rows {
            check_peer("DuckDB", duckdb.rows("FROM result")?, ours)?;
        }
    }
    let mut speedups = Vec::new();
    for phase in [&outcome.first].into_iter().chain(&outcome.phases) {
        let speedup = recomputes.as_ref().map(|times| times.over(&phase.refreshes));
        let shown = speedup.map_or(String::new(), |speedup| format!("{speedup:.2}x"));
        line += &format!(" |{:>9.1?}{shown:>9}{:>9}", phase.refreshes.median(), phase.memory());
        speedups.extend(speedup);
    }
    let is_rebuilt = outcome.phases.iter().any(|phase| phase.rebuilds > 0);
    println!("  {:<7}{line}{}", label(query), if is_rebuilt { " (rebuilt)" } else { "" });
    let is_small =
        |edit| matches!(edit, Edit::Orders(orders) if orders == options.orders(SMALL_CHURN));
    let phases = workload.phases.iter().zip(outcome.phases);
    small_changes.extend(
        phases.filter(|((edit, _), _)| is_small(*edit) && sees_changes(query)).map(|it| it.1),
    );
    Ok(speedups)
}

fn summarise(small_changes: &[Phase]) {
    let times = || small_changes.iter().map(|phase| phase.refreshes.median());
    let memories = || small_changes.iter().filter_map(|phase| phase.peak_memory_bytes);
    if let Some((least, most)) = times().min().zip(times().max()) {
        result(&format!("A refresh at {SMALL_CHURN}% churn"), format!("{least:.1?} to {most:.1?}"));
        let [least, most] = [memories().min(), memories().max()].map(megabytes);
        result("The process's peak memory meanwhile", format!("{least} to {most}"));
    }
}

fn sees_changes(query: &Query) -> bool {
    Change::TABLES.into_iter().any(|table| query.reads(table))
}

fn label(query: &Query) -> String {
    format!("{}{}", query.name, if sees_changes(query) { "" } else { "*" })
}

fn judge(levels: &[f64], results: &[(&Query, Option<Speedups>)]) {
    let scores = |column: usize, counts: fn(&Query) -> bool, score: fn(f64) -> f64| {
        let mut scores = Scores::default();
        for (query, speedups) in results.iter().filter(|(query, _)| counts(query)) {
            scores.add(&query.name, speedups.as_ref().map(|speedups| score(speedups[column])));
        }
        scores
    };
    let every = |_: &Query| true;
    let speedup = |speedup| speedup;
    println!("A query with * finds no change, so the targets for churn leave it out.");
    for (level, column) in levels.iter().zip(1..) {
        let [all, changed] =
            [every, sees_changes].map(|counts| scores(column, counts, speedup).geometric_mean());
        let means = format!("{changed:.2}x, or {all:.2}x counting those with *");
        figure(&format!("Geometric mean at {level}% churn"), means);
    }
    let first = "a first refresh, in times DuckDB's recompute";
    scores(0, every, f64::recip).judge_mean(first, Wanted::AtMost(3.0));
    for (&level, column) in levels.iter().zip(1..) {
        if level == SMALL_CHURN {
            let scores = scores(column, sees_changes, speedup);
            let what = format!("the speed-up over DuckDB at {level}% churn");
            scores.judge_mean(&what, Wanted::AtLeast(35.0));
            scores.judge_worst(&what, Wanted::AtLeast(1.0));
        } else if level == LARGE_CHURN {
            let what = format!("a refresh at {level}% churn, in times DuckDB's recompute");
            scores(column, sees_changes, f64::recip).judge_mean(&what, Wanted::AtMost(2.0));
        }
    }
}
