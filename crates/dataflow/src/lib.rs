//! Keeps a query's result current at the cost of what changed.
//!
//! A DataFusion plan is lowered to a [`Plan`] of our own, which is plain data, and rendered as a
//! differential [`Dataflow`] on a [`Pool`] of timely workers, in this process or in [`Host`]s. The
//! dataflow knows no catalog and no clock: it is fed its sources' changes, and answers with the result's.
//!
//! The invariant: the changes that a dataflow has reported add up to its query over all that it has
//! been fed, on any number of workers, and each row has an id that the query alone decides.
//!
//! This crate is internal; programs use `snowmelt`.

mod changes;
mod cluster;
mod data;
mod dataflow;
mod disk;
mod health;
mod memory;
mod plan;
mod pool;
mod render;
mod row_ids;
#[cfg(test)]
mod tests;
mod threads;
mod worker;

pub use changes::{Change, Changes, IdentifiedRows};
pub use cluster::{Cluster, Host, HostOptions, Recipe, Secret};
pub use data::Gauge;
pub use dataflow::{Dataflow, Outcome, SavedState};
pub use disk::Shelf;
pub use memory::Memory;
pub use plan::{Plan, Source, SourceTable};
pub use pool::Pool;
pub use row_ids::with_row_ids;

/// For walks over a plan, which recurse with large frames. The pages that are not used cost nothing.
pub fn with_deep_stack<T>(walk: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(32 << 20, 64 << 20, walk)
}
