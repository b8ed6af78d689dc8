//! How well a table has met its lag. Lag over time is a sawtooth: it rises with the clock, and falls at each
//! refresh's end.

use serde::{Deserialize, Serialize};
use snowmelt_types::{Result, Timestamp};

use crate::history::{Row, Stored};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct LagSeconds {
    observed: f64,
    pub area: f64,
    pub maximum: f64,
    pub above_target: f64,
}

/// Successful refreshes in a row, and the lag from the end of the first to that of the last.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stretch {
    first_end: Timestamp,
    within: LagSeconds,
    last_data_timestamp: Timestamp,
    last_end: Timestamp,
    /// The one that the table had then.
    target_millis: Option<u64>,
}

impl Stretch {
    pub fn of(Row { data_timestamp, entry, .. }: &Row) -> Self {
        Self {
            first_end: entry.end,
            within: LagSeconds::default(),
            last_data_timestamp: *data_timestamp,
            last_end: entry.end,
            target_millis: entry.lag_millis,
        }
    }

    pub fn then(self, next: Self) -> Self {
        let within = self.until(next.first_end).plus(next.within);
        Self { first_end: self.first_end, within, ..next }
    }

    fn until(self, end: Timestamp) -> LagSeconds {
        let [low, high] =
            [self.last_end, end].map(|it| it.since(self.last_data_timestamp).as_secs_f64());
        let length = (high - low).max(0.0);
        let target = self.target_millis.map(|millis| millis as f64 / 1e3);
        self.within.plus(LagSeconds {
            observed: length,
            area: length * low.midpoint(high),
            maximum: high.max(low),
            above_target: target.map_or(0.0, |target| (high - target).clamp(0.0, length)),
        })
    }
}

impl LagSeconds {
    /// Of one table. `target_millis` stands in where it had none.
    pub fn of(stored: &Stored, now: Timestamp, target_millis: Option<u64>) -> Result<Option<Self>> {
        let successes = stored.rows.iter().filter(|row| row.entry.ending.is_success());
        let mut stretches = Vec::from_iter(successes.map(Stretch::of));
        for pack in &stored.packs {
            match pack.stretch() {
                stretch if stretch.target_millis.is_some() || target_millis.is_none() => {
                    stretches.push(stretch)
                }
                _ => stretches.extend(pack.rows()?.iter().map(Stretch::of)),
            }
        }
        stretches.sort_by_key(|stretch| stretch.last_data_timestamp);
        let aimed =
            |it: Stretch| Stretch { target_millis: it.target_millis.or(target_millis), ..it };
        Ok(stretches.into_iter().map(aimed).reduce(Stretch::then).map(|all| all.until(now)))
    }

    fn plus(self, other: Self) -> Self {
        Self {
            observed: self.observed + other.observed,
            area: self.area + other.area,
            maximum: self.maximum.max(other.maximum),
            above_target: self.above_target + other.above_target,
        }
    }

    pub fn share_of(&self, total: f64) -> f64 {
        if self.observed > 0.0 { total / self.observed } else { 0.0 }
    }
}
