//! Prints figures, one to a line.

use std::fmt::Display;
use std::time::Duration;

use crate::{Options, cores, process};

pub fn heading(name: &str, options: &Options) {
    let processor = process::processor().unwrap_or_else(|| "an unknown processor".into());
    let Options { scale, workers, .. } = options;
    println!("{name}: scale {scale}, {workers} workers, {} cores of {processor}", cores());
    if cfg!(debug_assertions) || *scale != 1.0 {
        println!("This is a trial: the targets are for a release build at scale 1.");
    }
}

pub fn figure(name: &str, value: impl Display) {
    println!("  {name:<44}{value}");
}

pub fn target(description: &str, met: bool) {
    println!("{}: {description}", if met { "Target met" } else { "Target MISSED" });
}

pub fn megabytes(bytes: impl Into<Option<u64>>) -> String {
    bytes.into().map_or("unknown".into(), |bytes| format!("{:.1} MB", bytes as f64 / 1e6))
}

/// Repeated measurements of one thing.
#[derive(Default)]
pub struct Times(Vec<Duration>);

impl Times {
    pub fn push(&mut self, time: Duration) {
        self.0.insert(self.0.partition_point(|&shorter| shorter < time), time);
    }

    pub fn median(&self) -> Duration {
        self.0.get(self.0.len() / 2).copied().unwrap_or_default()
    }
}

impl Display for Times {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let longest = self.0.last().copied().unwrap_or_default();
        write!(f, "median {:.1?}, longest {longest:.1?}, of {}", self.median(), self.0.len())
    }
}
