//! Work that no statement waits for: due refreshes, runs of tasks, new files, and upkeep.
//!
//! A task or a pipe runs its statements as any session does, with the role of its owner.

mod alerts;
pub mod custom_refresh;
mod graph_run;
pub mod maintenance;
pub mod outside;
mod polling;
pub mod scheduler;
mod sources;
mod task_run;
mod triggers;
