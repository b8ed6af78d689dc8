//! On the real clock, does the scheduler meet a short lag, and cost nothing when nothing changes?

mod chain;
mod idle;

use clap::{Parser, ValueEnum};
use snowmelt_benches::{Options, Result, report};

/// Measures the lag of a chain of dynamic tables, and the cost of idle ones
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Run one part
    #[arg(long, value_enum)]
    only: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Chain,
    Idle,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { options, only } = Arguments::parse();
    report::heading("lag", &options);
    if only != Some(Part::Idle) {
        chain::run(&options).await?;
    }
    if only != Some(Part::Chain) {
        idle::run(&options).await?;
    }
    Ok(())
}
