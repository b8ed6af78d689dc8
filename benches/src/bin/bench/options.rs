//! The options of the command line, which all benchmarks share.

use std::path::{Path, PathBuf};
use std::thread;

use clap::Args;
use snowmelt::{Engine, EngineBuilder};
use snowmelt_benches::tpch::{Deletes, Tpch};
use tempfile::TempDir;

use crate::Result;

#[derive(Args)]
pub struct Options {
    /// The size of the workload, and TPC-H's scale factor; the targets are for 1
    #[arg(long, default_value_t = 1.0, value_parser = parse_scale)]
    pub scale: f64,
    /// The queries to run in place of the usual ones, such as 1,3,layout
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub queries: Vec<String>,
    /// The percentages of orders that a refresh inserts and deletes, such as 0.1,10
    #[arg(long, value_name = "PERCENT", value_delimiter = ',', value_parser = parse_percent)]
    churn: Vec<f64>,
    /// Delete orders from all over the table, rather than the oldest
    #[arg(long)]
    scattered: bool,
    /// How many refreshes to time for each figure, in place of the usual number
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    repetitions: Option<u32>,
    /// Snowmelt's workers, and each peer's threads; with fewer than there are cores, use taskset
    #[arg(long, value_name = "N", default_value_t = cores())]
    pub workers: usize,
    /// Where to put the databases and the generated data; it should be a real disk
    #[arg(long, value_name = "DIR", default_value_os_t = std::env::temp_dir())]
    pub scratch: PathBuf,
    /// Start from the TPC-H database that an earlier run loaded, if there is one
    #[arg(long)]
    pub reuse: bool,
    /// Leave out DuckDB and dbsp
    #[arg(long)]
    pub no_peers: bool,
    /// Leave out the comparison of each dynamic table with a recompute, and with the peers
    #[arg(long)]
    pub no_checks: bool,
    /// Give up on a query after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 180)]
    pub timeout: u64,
    /// A Python interpreter that can import duckdb
    #[arg(long, value_name = "PATH", default_value = "python3")]
    pub python: PathBuf,
    /// The program that benches/peers/dbsp builds
    #[arg(
        long,
        value_name = "PATH",
        default_value = "benches/peers/dbsp/target/release/dbsp-peer"
    )]
    pub dbsp: PathBuf,
    /// Where tpch should draw its speed-ups, as SVG
    #[arg(long, value_name = "FILE")]
    pub chart: Option<PathBuf>,
    /// A Markdown page whose table of results is to get those of this run
    #[arg(long, value_name = "FILE")]
    pub page: Option<PathBuf>,
}

impl Options {
    pub fn tpch(&self) -> Tpch {
        Tpch { scale: self.scale }
    }

    pub fn scaled(&self, count: usize) -> usize {
        (count as f64 * self.scale).ceil() as usize
    }

    pub fn repetitions(&self, usual: usize) -> usize {
        self.repetitions.map_or(usual, |count| count as usize)
    }

    pub fn churn_levels<'a>(&'a self, usual: &'a [f64]) -> &'a [f64] {
        if self.churn.is_empty() { usual } else { &self.churn }
    }

    /// For a benchmark with one level.
    pub fn churn(&self, usual: f64) -> f64 {
        self.churn.first().copied().unwrap_or(usual)
    }

    /// How many orders `percent` is at this scale.
    pub fn orders(&self, percent: f64) -> usize {
        ((self.tpch().order_count() as f64 * percent / 100.0).round() as usize).max(1)
    }

    pub fn deletes(&self) -> Deletes {
        if self.scattered { Deletes::Scattered } else { Deletes::Oldest }
    }

    pub fn directory(&self) -> Result<TempDir> {
        Ok(TempDir::with_prefix_in("snowmelt-bench-", &self.scratch)?)
    }

    /// An engine on a new directory.
    pub fn database(&self) -> Result<(TempDir, EngineBuilder)> {
        let directory = self.directory()?;
        let builder = engine(directory.path(), self.workers);
        Ok((directory, builder))
    }
}

/// Always on a directory, so that every commit is synced as a user's would be.
pub fn engine(directory: &Path, workers: usize) -> EngineBuilder {
    Engine::builder().directory(directory).workers(workers)
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

fn parse_scale(text: &str) -> std::result::Result<f64, &'static str> {
    let scale = text.parse().ok().filter(|scale| (0.001..=100.0).contains(scale));
    scale.ok_or("expected a number from 0.001 to 100")
}

fn parse_percent(text: &str) -> std::result::Result<f64, &'static str> {
    let percent = text.parse().ok().filter(|&percent| percent > 0.0 && percent <= 100.0);
    percent.ok_or("expected a number above 0, and up to 100")
}
