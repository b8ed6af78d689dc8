//! How a database is to be opened.

use std::path::PathBuf;
use std::time::Duration;

use snowmelt_database::memory::Shares;
use snowmelt_dataflow::Cluster;
use snowmelt_types::{Error, Result, Timestamp};

use crate::session::native::NativeProcedure;

const MAX_WORKERS: usize = 256;

#[derive(Clone, Debug)]
pub struct Options {
    pub directory: Option<PathBuf>,
    pub workers: Option<usize>,
    /// An error in it waits until the database is opened.
    pub cluster: Option<Result<Cluster>>,
    pub memory_limit: Option<usize>,
    pub simulated_start: Option<Timestamp>,
    pub background_scheduler: bool,
    pub is_strict: bool,
    pub lock_timeout: Duration,
    pub process_name: String,
    pub procedures: Vec<NativeProcedure>,
    pub mapped_urls: Vec<(String, PathBuf)>,
    pub allowed_directories: Option<Vec<PathBuf>>,
    pub allowed_hosts: Option<Vec<String>>,
    pub lends_identity: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            directory: None,
            workers: None,
            cluster: None,
            memory_limit: None,
            simulated_start: None,
            background_scheduler: true,
            is_strict: false,
            lock_timeout: Duration::ZERO,
            process_name: "a program that uses Snowmelt".into(),
            procedures: Vec::new(),
            mapped_urls: Vec::new(),
            allowed_directories: None,
            allowed_hosts: None,
            lends_identity: false,
        }
    }
}

/// One for each core, unless the user says otherwise.
pub fn count_workers(wanted: Option<usize>, shares: Shares) -> Result<usize> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let workers = Some(wanted.unwrap_or(cores.min(MAX_WORKERS).min(shares.most_workers())));
    workers
        .filter(|workers| (1..=MAX_WORKERS).contains(workers))
        .ok_or_else(|| Error::invalid(format!("The number of workers is 1 to {MAX_WORKERS}.")))
}
