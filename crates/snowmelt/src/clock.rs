//! The one source of the time.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use snowmelt_types::{Error, Result, Timestamp};

/// A real clock further behind the last commit than this is taken to be wrong.
const TOLERANCE: Duration = Duration::from_secs(10 * 60);

pub enum Clock {
    Real,
    Simulated(AtomicI64),
}

impl Clock {
    pub fn new(simulated_start: Option<Timestamp>) -> Self {
        simulated_start.map_or(Self::Real, |start| Self::Simulated(start.0.into()))
    }

    pub fn now(&self) -> Timestamp {
        match self {
            Self::Real => SystemTime::now().into(),
            Self::Simulated(now) => Timestamp(now.load(Ordering::Relaxed)),
        }
    }

    pub fn is_simulated(&self) -> bool {
        matches!(self, Self::Simulated(_))
    }

    /// Moves a simulated clock forward, and never back.
    pub fn advance_to(&self, time: Timestamp) {
        if let Self::Simulated(now) = self {
            now.fetch_max(time.0, Ordering::Relaxed);
        }
    }

    /// Goes on from a reopened database's last commit.
    pub fn resume_from(&self, last_commit: Timestamp) -> Result<()> {
        self.advance_to(last_commit);
        let now = self.now();
        if last_commit.since(now) <= TOLERANCE {
            return Ok(());
        }
        let problem = format!("The clock reads {now}, but the last commit was at {last_commit}.");
        Err(Error::invalid(problem).with_hint(
            "If the database was written on a simulated clock, open it with one (--clock). \
             Otherwise set this machine's clock.",
        ))
    }
}
