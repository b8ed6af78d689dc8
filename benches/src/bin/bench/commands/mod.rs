//! The benchmarks, a file each.

mod access;
mod chain;
mod cluster;
mod csv;
mod dbsp;
mod endurance;
mod growth;
mod idle;
mod keys;
mod lag;
mod lake;
mod latency;
mod layout;
mod load;
mod memory;
mod merge;
mod nexmark;
mod postgres;
mod queries;
mod restart;
mod serve;
mod shapes;
mod sharing;
mod spill;
mod stalled;
mod sustained;
mod tasks;
mod top;
mod tpcds;
mod tpch;

use clap::ValueEnum;

use crate::{Options, Result};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Benchmark {
    /// Refreshes of TPC-H's 22 queries, against DuckDB's recompute
    Tpch,
    /// Refreshes against hand-written dbsp circuits
    Dbsp,
    /// The same change on ten times the data
    Growth,
    /// DML, refresh and compaction together, against DuckDB
    Sustained,
    /// One inserted row, and the slowest of 1,000 refreshes
    Latency,
    /// A first load's operator state, and its gain from more workers
    Load,
    /// Nexmark's events per second
    Nexmark,
    /// Deleting the top row of a large group, for MAX, top-k and LAG
    Top,
    /// TPC-H's 22 queries and a deduplication as plain queries, against DuckDB
    Queries,
    /// The state of ten tables that sum one join
    Sharing,
    /// A chain of 20 small tables, against one
    Chain,
    /// Small statements and refreshes, with access control off and enforced
    Access,
    /// Statements by key on ten times the rows, and a reload by key
    Keys,
    /// Range joins, running windows, sums over joins and stacks of LEFT JOINs, at two sizes
    Shapes,
    /// Refreshes of TPC-DS's 99 queries, against DuckDB's recompute
    Tpcds,
    /// A join under scattered deletes, against our own recompute
    Layout,
    /// The lag of a chain of tables, on the real clock
    Lag,
    /// Publishing and following an append to an Iceberg table, on ten times the rows
    Lake,
    /// Following PostgreSQL under pgbench: lag, a backlog and a large transaction
    Postgres,
    /// The processor time of idle tables
    Idle,
    /// Reading a stream and merging it, against DuckDB
    Merge,
    /// A simulated day of a task, and the delay of a triggered one
    Tasks,
    /// Loading line items from CSV, against DuckDB
    Csv,
    /// A hundred clients of the server, writing, reading and refreshing
    Serve,
    /// The first refresh of a new process, against the first load
    Restart,
    /// Memory and refreshes, with state four times the memory limit
    Spill,
    /// Memory under a limit of 2 GB, for all of TPC-H at ten times the scale
    Memory,
    /// The memory of a server under 512 MB, with a hundred stalled readers
    Stalled,
    /// Memory, disk use and the time to open, over 100,000 commits and refreshes
    Endurance,
    /// Two worker processes of one thread, against one process of two
    Cluster,
}

impl Benchmark {
    pub const SPEED: [Self; 8] = [
        Self::Tpch,
        Self::Dbsp,
        Self::Growth,
        Self::Sustained,
        Self::Latency,
        Self::Load,
        Self::Nexmark,
        Self::Top,
    ];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub async fn run(self, options: &Options) -> Result<()> {
        match self {
            Self::Tpch => tpch::run(options).await,
            Self::Dbsp => dbsp::run(options).await,
            Self::Growth => growth::run(options).await,
            Self::Sustained => sustained::run(options).await,
            Self::Latency => latency::run(options).await,
            Self::Load => load::run(options).await,
            Self::Nexmark => nexmark::run(options),
            Self::Top => top::run(options),
            Self::Queries => queries::run(options).await,
            Self::Access => access::run(options).await,
            Self::Sharing => sharing::run(options).await,
            Self::Chain => chain::run(options).await,
            Self::Keys => keys::run(options).await,
            Self::Shapes => shapes::run(options),
            Self::Tpcds => tpcds::run(options).await,
            Self::Layout => layout::run(options).await,
            Self::Lag => lag::run(options).await,
            Self::Postgres => postgres::run(options).await,
            Self::Lake => lake::run(options).await,
            Self::Idle => idle::run(options).await,
            Self::Merge => merge::run(options).await,
            Self::Csv => csv::run(options).await,
            Self::Serve => serve::run(options).await,
            Self::Restart => restart::run(options).await,
            Self::Spill => spill::run(options).await,
            Self::Memory => memory::run(options).await,
            Self::Stalled => stalled::run(options).await,
            Self::Endurance => endurance::run(options).await,
            Self::Cluster => cluster::run(options).await,
            Self::Tasks => tasks::run(options).await,
        }
    }
}
