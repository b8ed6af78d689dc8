//! Prints figures as they become known, and judges them against their targets.

use std::fmt::Display;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::options::cores;
use crate::{Options, Result, process};

static FAILED: AtomicBool = AtomicBool::new(false);
/// The figures that belong on the page of results, since they were last taken.
static RESULTS: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

pub fn heading(name: &str, options: &Options) {
    let Options { scale, workers, .. } = options;
    println!("\n{name}: scale {scale}, {workers} workers, {}", machine());
    if cfg!(debug_assertions) || *scale != 1.0 {
        println!("This is a trial: the targets are for a release build at scale 1.");
    }
    if options.no_checks {
        println!("Dynamic tables are not checked.");
    }
}

pub fn figure(name: &str, value: impl Display) {
    println!("  {name:<43} {value}");
}

pub fn machine() -> String {
    let processor = process::processor().unwrap_or_else(|| "an unknown processor".into());
    format!("{} cores of {processor}", cores())
}

/// A figure that also goes on the page of results.
pub fn result(name: &str, value: impl Display) {
    figure(name, &value);
    keep(name, value);
}

fn keep(name: &str, value: impl Display) {
    RESULTS.lock().expect("no panic holds it").push((name.into(), value.to_string()));
}

pub fn take_results() -> Vec<(String, String)> {
    std::mem::take(&mut RESULTS.lock().expect("no panic holds it"))
}

pub fn target(description: &str, met: bool) {
    println!("{}: {description}", if met { "Target met" } else { "Target MISSED" });
}

/// Reports a failure, so that the run can go on.
pub fn attempt<T>(name: &str, result: Result<T>) -> Option<T> {
    let report = |error| {
        println!("  {name} FAILED: {error}");
        FAILED.store(true, Ordering::Relaxed);
    };
    result.map_err(report).ok()
}

pub fn has_failed() -> bool {
    FAILED.load(Ordering::Relaxed)
}

pub fn megabytes(bytes: impl Into<Option<u64>>) -> String {
    bytes.into().map_or("unknown".into(), |bytes| format!("{:.0} MB", bytes as f64 / 1e6))
}

#[derive(Clone, Copy)]
pub enum Wanted {
    AtLeast(f64),
    AtMost(f64),
}

/// One figure of each query. A query that failed has none, and misses every target.
#[derive(Default)]
pub struct Scores {
    figures: Vec<(String, f64)>,
    failed: Vec<String>,
}

impl Scores {
    pub fn add(&mut self, query: &str, figure: Option<f64>) {
        match figure {
            Some(figure) => self.figures.push((query.into(), figure)),
            None => self.failed.push(query.into()),
        }
    }

    pub fn geometric_mean(&self) -> f64 {
        let logarithms = self.figures.iter().map(|(_, figure)| figure.ln());
        (logarithms.sum::<f64>() / self.figures.len() as f64).exp()
    }

    pub fn judge_mean(&self, what: &str, wanted: Wanted) {
        let over = format!("geometric mean of {}", self.figures.len());
        let mean = (!self.figures.is_empty()).then(|| (over.as_str(), self.geometric_mean()));
        self.judge(what, mean, wanted);
    }

    pub fn judge_worst(&self, what: &str, wanted: Wanted) {
        let figures = self.figures.iter().map(|(query, figure)| (query.as_str(), *figure));
        let worst = match wanted {
            Wanted::AtLeast(_) => figures.min_by(|a, b| a.1.total_cmp(&b.1)),
            Wanted::AtMost(_) => figures.max_by(|a, b| a.1.total_cmp(&b.1)),
        };
        let what = if self.figures.len() > 1 { format!("{what}, at worst") } else { what.into() };
        self.judge(&what, worst, wanted);
    }

    fn judge(&self, what: &str, found: Option<(&str, f64)>, wanted: Wanted) {
        let failures = match self.failed.as_slice() {
            [] => String::new(),
            queries => format!("; {} failed", queries.join(", ")),
        };
        let Some((source, found)) = found else {
            return println!("Target not measured: {what}{failures}");
        };
        let (bound, met) = match wanted {
            Wanted::AtLeast(bound) => (format!("at least {bound}"), found >= bound),
            Wanted::AtMost(bound) => (format!("at most {bound}"), found <= bound),
        };
        keep(what, format!("{found:.2} ({source}){failures}"));
        let description = format!("{what}: {found:.2} ({source}); {bound} wanted{failures}");
        target(&description, met && self.failed.is_empty());
    }
}
