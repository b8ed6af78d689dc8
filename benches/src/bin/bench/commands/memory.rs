//! Does a process stay within 2 GB as it loads ten times the scale, keeps three joins current, and runs every query?

use std::time::Instant;

use snowmelt::Session;
use snowmelt_benches::tpch::Tpch;

use crate::answer::{Checksum, check};
use crate::dataset::Dataset;
use crate::process::{sample_unreclaimable_memory, take_peak_unreclaimable_memory};
use crate::query::{Query, choose};
use crate::report::{Scores, Wanted, figure, megabytes};
use crate::trial::Churning;
use crate::{Options, Result};

const LIMIT: usize = 2_000_000_000;
const MAINTAINED: [&str; 3] = ["Q3", "Q9", "Q18"];

pub async fn run(options: &Options) -> Result<()> {
    let tpch = Tpch { scale: 10.0 * options.scale };
    let mut known = Query::on_tpch(tpch);
    known.retain(|query| query.name.starts_with('Q'));
    let queries = choose(options, known, &[])?;
    let maintained = Vec::from_iter(queries.iter().filter(|it| MAINTAINED.contains(&&*it.name)));
    let (_directory, builder) = options.database()?;
    crate::allocator::hold_within(Some(LIMIT));
    sample_unreclaimable_memory();

    let mut peaks = Scores::default();
    let mut start = Instant::now();
    let mut note = |step: &str| {
        let held = take_peak_unreclaimable_memory();
        figure(step, format!("{:.1?}; {}", start.elapsed(), megabytes(held)));
        held.into_iter().for_each(|held| peaks.add(step, Some(held as f64 / LIMIT as f64)));
        start = Instant::now();
    };
    let engine = builder.clone().memory_limit(LIMIT).open().await?;
    let mut session = engine.session();
    Dataset::whole(tpch).load(|| engine.session()).await?;
    note("the load");
    for Query { name, sql } in &maintained {
        let kind = "SCHEDULER = DISABLE REFRESH_MODE = INCREMENTAL";
        session.execute(&format!("CREATE DYNAMIC TABLE {name} {kind} AS {sql}")).await?;
        note(&format!("{name}'s first refresh"));
    }
    churn(options, tpch, &mut session, &maintained).await?;
    note("the changes and refreshes");
    let mut answers = Vec::new();
    for Query { name, sql } in &queries {
        answers.push(Checksum::of_query(&mut session, sql).await?);
        note(name);
    }
    engine.close().await?;
    note("the close");

    let engine = builder.open().await?;
    let mut session = engine.session();
    for (Query { name, sql }, answer) in queries.iter().zip(answers).filter(|_| !options.no_checks)
    {
        check(
            &format!("{name}, against a run with no limit,"),
            answer,
            Checksum::of_query(&mut session, sql).await?,
        )?;
        if MAINTAINED.contains(&&**name) {
            let stored = Checksum::of_query(&mut session, &format!("SELECT * FROM {name}")).await?;
            check(&format!("The dynamic table {name}"), stored, answer)?;
        }
    }
    peaks.judge_worst("unreclaimable memory, in times the limit", Wanted::AtMost(1.25));
    Ok(engine.close().await?)
}

async fn churn(
    options: &Options,
    tpch: Tpch,
    session: &mut Session,
    tables: &[&Query],
) -> Result<()> {
    let names = Vec::from_iter(tables.iter().map(|it| it.name.as_str()));
    let orders = 10 * options.orders(options.churn(0.1));
    let churning = Churning::new(Dataset::whole(tpch), options.deletes(), Vec::new());
    let mut changes = churning.churn();
    session.execute("CREATE TABLE doomed (orderkey INT)").await?;
    for _ in 0..options.repetitions(20) {
        churning.apply(session, changes.change(orders), orders).await?;
        let rebuilt = session.refresh(&names).await?.tables.iter().filter(|it| it.rebuilt).count();
        check("The number of tables that were rebuilt", rebuilt, 0)?;
    }
    Ok(())
}
