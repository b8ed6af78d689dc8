//! What does it cost to refresh in two processes of one thread, against one process of two?
//!
//! The coordinator reads every change and commits every result. So the rows that it handles in a second
//! of its own processor time are the ceiling of any cluster.

use std::path::Path;

use crate::dataset::Dataset;
use crate::process::{disk_use, take_peak_memory};
use crate::query::{Query, choose};
use crate::report::{Scores, Wanted, attempt, figure, megabytes};
use crate::trial::{Churning, Edit, Ending, Phase, Trial};
use crate::workers::WorkerProcess;
use crate::{Options, Result};

#[derive(Clone, Copy)]
struct Figures {
    slowdown: f64,
    larger_share: f64,
}

pub async fn run(options: &Options) -> Result<()> {
    let queries = choose(options, Query::on_tpch(options.tpch()), &["Q3", "Q13", "layout"])?;
    let database = Dataset::whole(options.tpch()).database(options).await?;
    let [mut slowdowns, mut shares] = [(); 2].map(|()| Scores::default());
    for query in &queries {
        let figures = attempt(&query.name, measure(options, query, &database));
        slowdowns.add(&query.name, figures.map(|figures| figures.slowdown));
        shares.add(&query.name, figures.map(|figures| figures.larger_share));
    }
    slowdowns.judge_worst("a refresh's time in two processes, against one", Wanted::AtMost(1.5));
    shares.judge_worst("the larger share of the state", Wanted::AtMost(0.55));
    Ok(())
}

fn measure(options: &Options, query: &Query, database: &Path) -> Result<Figures> {
    let edits = (Edit::Orders(options.orders(options.churn(0.1))), options.repetitions(50));
    let workload = Churning::new(Dataset::whole(options.tpch()), options.deletes(), vec![edits]);
    let workload = Churning { ending: Ending::Close, ..workload };
    let trial = || Trial::new(options, query, workload.workload()).with_workers(2);
    let alone = trial().run(options, Some(database))?;
    let workers = [WorkerProcess::start(options, 1)?, WorkerProcess::start(options, 1)?];
    let addresses = workers.iter().map(|worker| worker.address.clone()).collect();
    let spread = trial().on_cluster(addresses).run(options, Some(database))?;

    let name = |what: &str| format!("{}: {what}", query.name);
    let compare = |what: &str, alone: &Phase, spread: &Phase| {
        figure(&name(&format!("{what}, one process")), alone.describe_refreshes());
        figure(&name(&format!("{what}, two")), spread.describe_refreshes());
        let ceiling = spread.rows_read as f64 / spread.processor.as_secs_f64() / 1e6;
        let used = format!("{:.2?}: {ceiling:.1} million rows a second", spread.processor);
        figure(&name("the coordinator's processor time"), used);
    };
    compare("first load", &alone.first, &spread.first);
    compare("refresh", &alone.phases[0], &spread.phases[0]);
    let shares = workers.each_ref().map(|worker| disk_use(worker.directory.path()));
    for (worker, share) in workers.iter().zip(shares) {
        let memory = megabytes(take_peak_memory(worker.child.id()));
        figure(
            &name("a worker's checkpoint, and memory"),
            format!("{}; {memory}", megabytes(share)),
        );
    }
    Ok(Figures {
        slowdown: spread.phases[0].refreshes.over(&alone.phases[0].refreshes),
        larger_share: shares[0].max(shares[1]) as f64 / (shares[0] + shares[1]) as f64,
    })
}
