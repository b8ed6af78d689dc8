//! Snowmelt's behaviour, through SQL and the public API. One binary, since each links DataFusion.
//!
//! The seeded tests print their seed and statements when they fail. `SEEDS=100` runs that many instead of a few.

mod access;
mod backups;
mod channels;
mod checkpoints;
mod cluster;
mod concurrency;
mod describing;
mod durability;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod faults;
mod files;
mod fuzz;
mod iceberg;
mod join_order;
mod layers;
mod library;
mod limits;
mod manual;
mod memory;
mod planning;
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
mod upgrades;
mod workers;
mod wrong_results;
