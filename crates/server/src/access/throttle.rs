//! Slows down guessing.
//!
//! An address makes one attempt at a time, and after a failure its next waits, right or wrong.
//! Delaying only the refusal would not do: a guesser could take silence for a no, and hang up.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until, timeout};

use crate::failure::{Failure, Result};

pub const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
const MEMORY: Duration = Duration::from_secs(60);
const ADDRESSES_BEFORE_PRUNING: usize = 1024;

#[derive(Default)]
pub struct Throttle(parking_lot::Mutex<HashMap<IpAddr, Arc<Mutex<Option<Pause>>>>>);

#[derive(Clone, Copy)]
struct Pause {
    length: Duration,
    end: Instant,
}

impl Pause {
    fn is_remembered(&self) -> bool {
        self.end.elapsed() < MEMORY
    }

    fn after(last: Option<Self>) -> Self {
        let last = last.filter(Self::is_remembered);
        let length = last.map_or(FIRST_PAUSE, |last| LONGEST_PAUSE.min(last.length * 2));
        Self { length, end: Instant::now() + length }
    }
}

/// One machine often has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        IpAddr::V4(_) if address.is_loopback() => std::net::Ipv4Addr::LOCALHOST.into(),
        IpAddr::V4(_) => address,
    }
}

impl Throttle {
    pub async fn attempt(
        &self,
        from: IpAddr,
        is_right: impl Future<Output = bool>,
    ) -> Result<bool> {
        let record = self.record(network(from));
        let crowded = |_| Failure::busy("Too many failed logins from this address. Try later.");
        let mut pause = timeout(LONGEST_QUEUE, record.lock()).await.map_err(crowded)?;
        let last = *pause;
        if let Some(Pause { end, .. }) = last.filter(|last| last.end > Instant::now()) {
            sleep_until(end).await;
        }
        // An attempt that is abandoned counts as failed.
        let next = *pause.insert(Pause::after(last));
        if is_right.await {
            *pause = last;
            return Ok(true);
        }
        sleep_until(next.end).await;
        Ok(false)
    }

    fn record(&self, from: IpAddr) -> Arc<Mutex<Option<Pause>>> {
        let mut records = self.0.lock();
        if records.len() >= ADDRESSES_BEFORE_PRUNING {
            records.retain(|_, record| {
                record.try_lock().map_or(true, |pause| pause.is_some_and(|it| it.is_remembered()))
            });
        }
        records.entry(from).or_default().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_longest() {
        let pauses =
            std::iter::successors(Some(Pause::after(None)), |it| Some(Pause::after(Some(*it))));
        let millis = Vec::from_iter(pauses.take(6).map(|pause| pause.length.as_millis()));
        assert_eq!(millis, [250, 500, 1000, 2000, 4000, 4000]);
    }

    #[tokio::test]
    async fn hanging_up_does_not_skip_the_pause() {
        use futures::FutureExt;
        let throttle = Throttle::default();
        let attempt = |from: &str, is_right| {
            throttle.attempt(from.parse().unwrap(), async move { is_right }).now_or_never()
        };
        assert!(attempt("2001:db8::1", true).unwrap().unwrap());
        let record = throttle.record("2001:db8::".parse().unwrap());
        *record.lock().await = Some(Pause { length: LONGEST_PAUSE, end: Instant::now() });
        assert!(attempt("2001:db8::1", false).is_none());
        assert!(attempt("2001:db8::2", true).is_none());
        assert!(attempt("192.0.2.1", true).unwrap().unwrap());
    }
}
