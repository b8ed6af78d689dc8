//! Snowmelt's behaviour, through SQL and the public API. One binary, since each links DataFusion.
//!
//! The seeded tests print their seed and statements when they fail. `SEEDS=100` runs that many instead of a few.

mod checkpoints;
mod concurrency;
mod durability;
mod files;
mod join_order;
mod library;
mod memory;
mod procedures;
mod random_changes;
mod random_consumers;
mod random_graphs;
mod random_queries;
mod sequences;
mod sql_files;
mod support;
mod tasks;
mod tpch;
mod wrong_results;
