//! Whether a dynamic table equals its query, over the versions of its sources that it last read.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan};
use futures::TryStreamExt;
use snowmelt_catalog::Object;
use snowmelt_database::output::Batches;
use snowmelt_database::{State, read};
use snowmelt_dataflow::Outcome;
use snowmelt_functions::{any_node, from_datafusion};
use snowmelt_storage::Projection;
use snowmelt_types::{ErrorKind, Result};

use crate::binding::{Binding, definition};
use crate::checkpoints::with_checkpoint_store;
use crate::difference::row_hashes;
use crate::incremental;
use crate::job::Job;
use crate::planning::IncrementalPlan;
use crate::refresher::Refresher;
use crate::sources::Sources;

pub enum Verdict {
    Equal,
    /// Why that had to do.
    EqualToRebuild(&'static str),
    Differs,
    /// Why the two cannot be compared.
    Unknown(&'static str),
}

const REDEFINED: Verdict =
    Verdict::Unknown("it or a source has been cloned or redefined since its last refresh");

const OUTDATED: Verdict =
    Verdict::Unknown("another release computed its rows, and its next refresh corrects them");

pub async fn verify(
    refresher: &Arc<Refresher>,
    state: &State,
    object: &Arc<Object>,
) -> Result<Verdict> {
    let Some(last) = state.catalog.last_refresh(object.id) else {
        return Ok(Verdict::Unknown("it has not been refreshed yet"));
    };
    if definition(object)?.frozen_where.is_some() {
        return Ok(Verdict::Unknown("its frozen rows need not follow its sources"));
    }
    if definition(object)?.is_custom() {
        return Ok(Verdict::Unknown("REFRESH USING has no query to compare with"));
    }
    let then = State { at: last.data_timestamp, ..state.clone() };
    let sources = Sources { earlier: last.versions.clone(), ..Sources::new(then) };
    let (binding, query) = match Binding::stored(object, &sources).await {
        Ok((binding, query)) if binding.basis == last.basis => (binding, query),
        Err(error) if error.kind() == ErrorKind::Internal => return Err(error),
        _ => return Ok(REDEFINED),
    };
    let table = state.snapshot.table(object.table_id())?;
    let published = Some((last.clone(), table.clone()));
    let job = Job::new(refresher.clone(), object.clone(), binding.into(), sources, published)?;
    if !job.can_follow(&last.versions) {
        return Ok(Verdict::Unknown("its sources no longer keep the versions that it read"));
    }
    let columns = job.binding.layout.stored();
    let stored = digest(table.scan_once(Projection { columns, row_id: false })).await?;
    let computed = async { digest(read::run(&refresher.database, &query).await?).await }.await;
    let maintenance = job.binding.maintenance.as_ref().and_then(|how| how.as_ref().ok());
    let (doubt, maintenance) = match (computed, maintenance) {
        (Ok(computed), _) if computed == stored => return Ok(Verdict::Equal),
        _ if job.is_upgrade() => return Ok(OUTDATED),
        (Ok(_), _) if !has_many_answers(&query)? => return Ok(Verdict::Differs),
        (Ok(_), None) => return Ok(Verdict::Unknown("its query can give other rows each time")),
        (Ok(_), Some(maintenance)) => ("a plain query breaks ties otherwise", maintenance),
        // A dataflow can spill where a join cannot. A damaged file fails both.
        (Err(error), Some(maintenance)) if error.kind() == ErrorKind::Storage => {
            ("a plain query needs too much memory", maintenance)
        }
        (Err(error), _) => return Err(error),
    };
    let agrees = rebuild_agrees(&job, maintenance).await?;
    Ok(if agrees { Verdict::EqualToRebuild(doubt) } else { Verdict::Differs })
}

/// The number of rows, and a hash of them that does not depend on their order.
async fn digest(mut batches: Batches) -> Result<(u64, u128)> {
    let mut count = 0;
    let mut sum = 0_u128;
    while let Some(batch) = batches.try_next().await? {
        sum = row_hashes(batch.columns())?.into_iter().fold(sum, u128::wrapping_add);
        count += batch.num_rows() as u64;
    }
    Ok((count, sum))
}

/// Whether the query is random, or leaves open which of some rows comes first.
fn has_many_answers(query: &LogicalPlan) -> Result<bool> {
    let ignores_order = |name: &str| {
        ["count", "sum", "avg", "min", "max"].iter().any(|it| it.eq_ignore_ascii_case(name))
    };
    let is_open = |part: &Expr| {
        Ok(match part {
            Expr::AggregateFunction(call) => !ignores_order(call.func.name()),
            Expr::WindowFunction(call) => {
                !["rank", "dense_rank", "percent_rank", "cume_dist"].contains(&call.fun.name())
            }
            other => other.is_volatile_node(),
        })
    };
    let found = any_node(query, |node| match node {
        LogicalPlan::Limit(_) => Ok(true),
        _ => {
            node.expressions().iter().try_fold(false, |found, it| Ok(found || it.exists(is_open)?))
        }
    });
    found.map_err(from_datafusion)
}

/// A new dataflow breaks ties as every refresh does.
async fn rebuild_agrees(job: &Job, maintenance: &IncrementalPlan) -> Result<bool> {
    let store = with_checkpoint_store(&job.refresher, job.object.id, Ok).await?;
    let mut dataflow = incremental::start(job, maintenance, &store).await?;
    incremental::load(job, maintenance, &mut dataflow).await?;
    dataflow.set_clock(job.sources.state.at).await?;
    match dataflow.finish().await? {
        Outcome::Changed(mut changes) => Ok(changes.next().is_none()),
        Outcome::Failed(error) => Err(error),
    }
}
