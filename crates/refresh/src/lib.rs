//! Keeps dynamic tables current. This crate is internal; programs use `snowmelt`.
//!
//! The invariant: a table's rows equal its query at its data timestamp. A [`run`] takes one data
//! timestamp and brings a set of tables to it, upstream first. Each table has a queue, which a run
//! joins in the same turn as it takes its timestamp. So a table refreshes for one timestamp at a
//! time, in order, and a consumer is handed exactly the version that was made for its own.
//!
//! | Module | Its job |
//! |---|---|
//! | `sources`, `binding`, `planning` | What a definition means now: its inputs, its columns and its plan |
//! | `lineage` | Which tables read which |
//! | `refresher` | Each table's queue, and what it keeps in memory |
//! | `schedule` | Starts the runs that are due |
//! | `run` | Orders one run, and records how each refresh ended |
//! | `job`, `incremental`, `full`, `frozen` | Work out one table's change |
//! | `feeding`, `difference` | A source's rows as a dataflow gets them: of a reload, only those that differ |
//! | `unique_keys` | The columns that a query makes unique |
//! | `checkpoints` | Saves operator state, and deletes its files |
//! | `recipe` | What a worker process makes a plan from |
//! | `verify` | Whether a table equals its query |
//! | `provenance` | Which columns can bound a frozen region |
//! | `history`, `idle_history`, `graph_history`, `lag` | The logs, and the lag that they show |

pub mod binding;
pub mod checkpoints;
pub mod coasting;
mod difference;
mod feeding;
pub mod frozen;
mod full;
pub mod graph_history;
pub mod history;
pub mod idle_history;
mod incremental;
pub mod job;
pub mod lag;
pub mod lineage;
pub mod planning;
mod provenance;
pub mod recipe;
pub mod refresher;
pub mod run;
pub mod schedule;
pub mod sources;
pub mod unique_keys;
pub mod verify;
