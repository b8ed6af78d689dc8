//! Periods and ticks.

use std::time::Duration;

use snowmelt_types::Timestamp;

use crate::{Graph, Lag};

/// The shortest period, 48 seconds / 2^10, and the unit of all others.
const SHORTEST_PERIOD: Duration = Duration::from_micros(46_875);

/// What a table has been doing.
#[derive(Clone, Copy, Debug)]
pub struct Activity {
    /// When a refresh of it last began, or a tick of it was last skipped.
    pub last_tick: Timestamp,
    /// How long its next refresh is expected to take.
    pub work: Duration,
    pub is_refreshing: bool,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Agenda {
    /// To refresh now, at one data timestamp.
    pub due: Vec<u64>,
    /// Due, but still busy with an earlier refresh. This tick is skipped.
    pub late: Vec<u64>,
    /// The next tick of any other table.
    pub next: Option<Timestamp>,
}

impl Graph {
    /// For each table, the longest chain of work from the base tables through it.
    fn paths(&self, work: impl Fn(u64) -> Duration) -> Vec<Duration> {
        let mut paths: Vec<Duration> = Vec::with_capacity(self.nodes.len());
        for placed in &self.nodes {
            paths.push(
                work(placed.node.id)
                    + placed.cascade.iter().map(|up| paths[*up]).max().unwrap_or_default(),
            );
        }
        paths
    }

    /// Each table that ticks reach, its own or its consumers', with the period at whose multiples it refreshes.
    pub fn periods(&self, work: impl Fn(u64) -> Duration) -> Vec<(u64, Duration)> {
        let own = self.nodes.iter().zip(self.paths(work)).map(|(placed, path)| {
            match (placed.node.lag, placed.suspended_by) {
                (Lag::Interval(lag), None) => period(lag, path),
                _ => Duration::MAX,
            }
        });
        let mut periods = Vec::from_iter(own);
        for (place, placed) in self.nodes.iter().enumerate().rev() {
            placed.cascade.iter().for_each(|up| periods[*up] = periods[*up].min(periods[place]));
        }
        self.nodes
            .iter()
            .map(|placed| placed.node.id)
            .zip(periods)
            .filter(|(_, period)| *period < Duration::MAX)
            .collect()
    }

    pub fn agenda(&self, now: Timestamp, activity: impl Fn(u64) -> Activity) -> Agenda {
        let mut agenda = Agenda::default();
        let paths = self.paths(|id| activity(id).work);
        // For each table, the oldest tick of it and of the DOWNSTREAM tables that rely on it for theirs.
        let mut oldest: Vec<Timestamp> = Vec::with_capacity(self.nodes.len());
        for (placed, path) in self.nodes.iter().zip(paths) {
            let Activity { last_tick, is_refreshing, .. } = activity(placed.node.id);
            let relying =
                placed.cascade.iter().filter(|up| self.nodes[**up].node.lag == Lag::Downstream);
            let stalest = relying.map(|up| oldest[*up]).fold(last_tick, Ord::min);
            oldest.push(stalest);
            // A busy table's skipped tick would not reach them, and so would be due for ever.
            let last_tick = if is_refreshing { last_tick } else { stalest };
            let (Lag::Interval(lag), None) = (placed.node.lag, placed.suspended_by) else {
                continue;
            };
            let since = placed.node.resumed_on.map_or(last_tick, |resumed| resumed.max(last_tick));
            let tick = tick_after(since, period(lag, path));
            match (tick <= now, is_refreshing) {
                (true, false) => agenda.due.push(placed.node.id),
                (true, true) => agenda.late.push(placed.node.id),
                (false, _) => agenda.next = Some(agenda.next.map_or(tick, |next| next.min(tick))),
            }
        }
        agenda
    }
}

/// The longest period that leaves room for `work`, with a margin. Where none does, a period far
/// below the lag would only add skipped ticks.
pub(crate) fn period(lag: Duration, work: Duration) -> Duration {
    let room = lag.saturating_sub(work * 3 / 2).clamp(lag / 5, lag * 4 / 5);
    let multiple = room.as_micros() / SHORTEST_PERIOD.as_micros();
    Duration::from_nanos_u128(SHORTEST_PERIOD.as_nanos() << multiple.max(1).ilog2())
}

pub fn tick_after(time: Timestamp, period: Duration) -> Timestamp {
    let micros = Timestamp(0).plus(period).0;
    Timestamp(time.0 - time.0.rem_euclid(micros)).plus(period)
}
