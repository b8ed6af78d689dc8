//! Finds the expression and the row that a query failed on.
//!
//! Kernels work on whole columns and know no names, and a plan keeps only the columns that it needs. So
//! nothing is noted while a query runs. After a failure, each place in its plan that could fail is run
//! by itself, until one fails in the same way (`sites`). That place is then run once more, with the
//! rows of its tables carried along (`source_rows`).
//!
//! The invariant: what is reported does fail with the query's error. A search that finds nothing in
//! time leaves the error as it was.

mod columns;
mod row;
mod sites;
mod source_rows;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use datafusion::logical_expr::LogicalPlan;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use snowmelt_types::{Error, ErrorKind, Result, Trace};

use self::columns::Names;
use self::row::Row;
pub use self::row::row_text;
use self::sites::{Check, Site};
use self::source_rows::SourceRows;
use super::planner::Planner;
use crate::Database;
use crate::output::Batches;
use crate::threads::{off_runtime, query_threads};

const TIME_TO_SEARCH: Duration = Duration::from_secs(10);

pub struct Tracer {
    pub(super) planner: Arc<Planner>,
    /// As it was bound.
    plan: LogicalPlan,
    /// What the user calls the plan's last columns. Its own names serve for the others.
    outputs: Vec<String>,
}

impl Tracer {
    pub fn new(database: &Database, plan: LogicalPlan, outputs: Vec<String>) -> Self {
        Self { planner: Planner::new(database).into(), plan, outputs }
    }

    /// Traces the error that the plan gives, whether as it starts or among its rows.
    pub(super) async fn watch(self, started: Result<Batches>) -> Result<Batches> {
        let batches = match started {
            Ok(batches) => batches,
            Err(error) => return Err(self.trace(error).await),
        };
        let batches = stream::unfold(Some((batches, self)), |state| async move {
            let (mut batches, tracer) = state?;
            Some(match batches.next().await? {
                Ok(batch) => (Ok(batch), Some((batches, tracer))),
                Err(error) => {
                    // The search needs the query's memory.
                    drop(batches);
                    (Err(tracer.trace(error).await), None)
                }
            })
        });
        Ok(batches.fuse().boxed())
    }

    pub async fn trace(self, error: Error) -> Error {
        let is_of_a_row = error.kind() == ErrorKind::Data && error.trace().is_none();
        let Some(threads) = query_threads().ok().filter(|_| is_of_a_row) else { return error };
        // The caller's runtime need not have timers.
        let time_is_up = {
            let _entered = threads.enter();
            tokio::time::sleep(TIME_TO_SEARCH)
        };
        let wanted = error.clone();
        let search = off_runtime(async move { self.search(&wanted).await });
        let text = tokio::select! {
            () = time_is_up => None,
            found = AssertUnwindSafe(search).catch_unwind() => found.ok().and_then(Result::ok).flatten(),
        };
        error.with_trace(text.map(|text| Trace { text, ..Trace::default() }))
    }

    async fn search(&self, error: &Error) -> Result<Option<String>> {
        let names = Names::of(&self.plan);
        let Some(plan) = sites::as_one_tree(&self.planner, self.plan.clone())? else {
            return Ok(None);
        };
        for Site { input, checks } in sites::of(&plan, &self.outputs)? {
            // An input that fails has a site of its own, or the row that we want is not in it.
            let Ok(Some((check, row))) = self.failing_row(&input, &checks, error).await else {
                continue;
            };
            let culprit = row.culprit(&check.expr);
            let mut sources = SourceRows::new(&names);
            let traced = match sources.carry(&input, culprit) {
                Ok(wide) => self.failing_row(&wide, std::slice::from_ref(check), error).await,
                Err(error) => Err(error),
            };
            let row = traced.ok().flatten().map_or(row, |(_, wide)| wide);
            return Ok(Some(report(check, &row, &input, &names, &sources)));
        }
        Ok(None)
    }

    async fn failing_row<'c>(
        &self,
        input: &LogicalPlan,
        checks: &'c [Check],
        error: &Error,
    ) -> Result<Option<(&'c Check, Row)>> {
        let searches = checks.iter().map(|check| Ok((check, Row::search(check, input, error)?)));
        let searches = searches.collect::<Result<Vec<_>>>()?;
        let mut batches = self.planner.start(self.planner.physical(input.clone()).await?)?;
        while let Some(batch) = batches.try_next().await? {
            for (check, search) in &searches {
                if let Some(row) = search.among(&batch)? {
                    return Ok(Some((check, row)));
                }
            }
        }
        Ok(None)
    }
}

fn report(
    check: &Check,
    row: &Row,
    input: &LogicalPlan,
    names: &Names,
    sources: &SourceRows,
) -> String {
    let culprit = row.culprit(&check.expr);
    let operands = columns::operands(culprit);
    let names = names.telling_apart(&operands, input);
    let mut lines = vec![format!("Expression: {}", names.text(culprit, input))];
    match &check.output {
        _ if check.is_condition => lines.push("Used in: a condition".into()),
        Some(name) => lines.push(format!("Output column: {name}")),
        None => {}
    }
    let values = operands.iter().take(row::MOST_COLUMNS).filter_map(|operand| {
        Some(format!("{} = {}", names.text(operand, input), row.value(operand)?))
    });
    let values = Vec::from_iter(values);
    lines.extend((!values.is_empty()).then(|| format!("Values: {}", values.join(", "))));
    lines.extend(sources.lines(row));
    lines.join("\n")
}
