//! The benchmarks. Each works on a database directory through the public API, checks its answers,
//! and prints its figures beside their targets.
//!
//! A wrong answer or a failure exits with 1, once the rest has run. A missed target is only
//! printed, as it depends on the machine.

#[path = "../../../../crates/cli/src/allocator.rs"]
mod allocator;
mod answer;
mod chart;
mod commands;
mod dataset;
mod options;
mod page;
mod peers;
mod process;
mod query;
mod report;
mod times;
mod trial;
mod workers;

use std::process::ExitCode;

use clap::Parser;

use commands::Benchmark;
use options::Options;
use snowmelt_benches::Result;

/// Measures Snowmelt, by itself and against DuckDB and dbsp
#[derive(Parser)]
struct Arguments {
    /// Which to run; by default, those from tpch to top
    #[arg(value_enum)]
    benchmarks: Vec<Benchmark>,
    #[command(flatten)]
    options: Options,
    /// Run the trial that standard input describes
    #[arg(long, hide = true)]
    trial: bool,
    /// Be a worker process with this directory
    #[arg(long, hide = true)]
    worker: Option<std::path::PathBuf>,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Arguments { benchmarks, options, trial, worker } = Arguments::parse();
    if let Some(directory) = worker {
        return workers::serve(directory, options.workers).await.map(|()| ExitCode::SUCCESS);
    }
    if trial {
        return trial::serve().await.map(|never| match never {});
    }
    for benchmark in if benchmarks.is_empty() { &Benchmark::SPEED[..] } else { &benchmarks } {
        report::heading(&benchmark.name(), &options);
        report::attempt(&benchmark.name(), benchmark.run(&options).await);
        let results = report::take_results();
        if let Some(file) = options.page.as_ref().filter(|_| !report::has_failed()) {
            page::update(file, &benchmark.name(), &results)?;
        }
    }
    Ok(if report::has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
