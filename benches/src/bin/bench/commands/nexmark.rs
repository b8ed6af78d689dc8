//! How many of Nexmark's events go from append to committed result in a second, for each query?

use snowmelt_benches::nexmark;

use crate::query::{Query, choose};
use crate::report::{attempt, figure, result};
use crate::trial::{Events, Trial, Workload};
use crate::{Options, Result};

pub fn run(options: &Options) -> Result<()> {
    let known = nexmark::QUERIES.map(|n| Query::new(format!("q{n}"), nexmark::query(n)));
    let events = Events::new(options);
    figure("Events", format!("{} batches of {}", events.batches, events.batch_events));
    let mut rates = Vec::new();
    for query in choose(options, known.into(), &[])? {
        let outcome = Trial::new(options, &query, Workload::Events(events)).run(options, None);
        let Some(outcome) = attempt(&query.name, outcome) else { continue };
        let phase = &outcome.phases[0];
        let rate =
            (events.batches * events.batch_events) as f64 / phase.steps.total().as_secs_f64();
        println!(
            "  {:<4}{rate:>10.0} events a second; append {:.1?}; refresh {}",
            query.name,
            phase.changes.median(),
            phase.describe_refreshes()
        );
        rates.push((rate as u64, query.name));
    }
    rates.sort();
    if let Some(((least, name), (median, _))) = rates.first().zip(rates.get(rates.len() / 2)) {
        result(
            "Events a second, at the median and at worst",
            format!("{median}; {least} ({name})"),
        );
    }
    Ok(())
}
