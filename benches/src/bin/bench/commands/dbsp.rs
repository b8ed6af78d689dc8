//! How much faster is a refresh than a step of a hand-written dbsp circuit, on the same batches?
//!
//! Our time includes reading the change from storage and committing the result. dbsp works in
//! memory, on rows that it is handed.

use snowmelt_benches::nexmark;

use crate::answer::check_peer;
use crate::dataset::Dataset;
use crate::peers::dbsp::Dbsp;
use crate::query::{Query, choose};
use crate::report::{Scores, Wanted, attempt, figure, megabytes};
use crate::trial::{Churning, Edit, Events, Trial, Workload};
use crate::{Options, Result};

const TPCH_CIRCUITS: [&str; 4] = ["layout", "Q1", "Q3", "Q13"];

pub async fn run(options: &Options) -> Result<()> {
    let mut known = Query::on_tpch(options.tpch());
    known.retain(|query| TPCH_CIRCUITS.contains(&query.name.as_str()));
    known.extend([4, 9].map(|number| Query::new(format!("N{number}"), nexmark::query(number))));
    let queries = choose(options, known, &[])?;
    let has_peer = Dbsp::is_available(options);
    let [mut speedups, mut memories] = [(); 2].map(|()| Scores::default());
    for query in &queries {
        let figures = attempt(&query.name, measure(options, query, has_peer).await);
        if !matches!(figures, Some(None)) {
            speedups.add(&query.name, figures.flatten().map(|it| it.speedup));
            memories.add(&query.name, figures.flatten().and_then(|it| it.memory_ratio));
        }
    }
    let speedup = "the speed-up over dbsp, by total time";
    speedups.judge_mean(speedup, Wanted::AtLeast(3.0));
    speedups.judge_worst(speedup, Wanted::AtLeast(1.0));
    let memory = "peak memory with a small cache, in times dbsp's";
    memories.judge_mean(memory, Wanted::AtMost(1.5));
    memories.judge_worst(memory, Wanted::AtMost(1.5));
    Ok(())
}

#[derive(Clone, Copy)]
struct Figures {
    speedup: f64,
    memory_ratio: Option<f64>,
}

/// None without a peer.
async fn measure(options: &Options, query: &Query, has_peer: bool) -> Result<Option<Figures>> {
    let name = query.name.as_str();
    let edits = (Edit::Orders(options.orders(options.churn(0.1))), options.repetitions(50));
    let churning = Churning::new(Dataset::whole(options.tpch()), options.deletes(), vec![edits]);
    let is_tpch = TPCH_CIRCUITS.contains(&name);
    let events = Events::new(options);
    let workload = || if is_tpch { churning.workload() } else { Workload::Events(events) };
    let database = if is_tpch { Some(churning.dataset.database(options).await?) } else { None };
    let trial = || Trial::new(options, query, workload());
    let ours = trial().with_peer(has_peer).run(options, database.as_deref())?;
    figure(&format!("{name}: refresh"), ours.phases[0].describe_refreshes());
    if !has_peer {
        return Ok(None);
    }

    let peer = Dbsp::start(options, name)?;
    let theirs = if is_tpch { peer.churn(options, &churning)? } else { peer.stream(events)? };
    if let Some(rows) = ours.rows {
        check_peer("dbsp", theirs.rows, rows)?;
    }
    let speedup = theirs.steps.total().div_duration_f64(ours.phases[0].refreshes.total());
    let memory = megabytes(theirs.peak_memory_bytes);
    figure(&format!("{name}: dbsp"), format!("{}; {memory}; speed-up {speedup:.2}x", theirs.steps));
    let frugal = trial().with_least_cache().run(options, database.as_deref())?;
    figure(&format!("{name}: refresh with a small cache"), frugal.phases[0].describe_refreshes());
    let memories = frugal.phases[0].peak_memory_bytes.zip(theirs.peak_memory_bytes);
    Ok(Some(Figures {
        speedup,
        memory_ratio: memories.map(|(ours, theirs)| ours as f64 / theirs as f64),
    }))
}
