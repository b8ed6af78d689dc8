//! When a task is to run.

use std::time::Duration;

use snowmelt_types::Timestamp;

use crate::Cron;

#[derive(Clone, Debug)]
pub enum Timetable {
    Interval(Duration),
    Cron(Cron),
}

impl Timetable {
    /// The first time after `since`. Intervals are counted from `resumed`, however late runs are.
    pub fn next(&self, resumed: Timestamp, since: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Interval(interval) => {
                let passed = since.since(resumed).as_nanos().checked_div(interval.as_nanos())?;
                Some(resumed.plus(Duration::from_nanos_u128(interval.as_nanos() * (passed + 1))))
            }
            Self::Cron(cron) => cron.next_after(since.max(resumed)),
        }
    }
}
