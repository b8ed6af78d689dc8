use std::time::Duration;

use snowmelt_types::Timestamp;

use crate::agenda::period;
use crate::{Activity, Agenda, Graph, Lag, Node};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn at(second: u64) -> Timestamp {
    Timestamp(0).plus(seconds(second))
}

fn node(id: u64, lag: Lag, upstream: &[u64]) -> Node {
    Node { id, lag, is_suspended: false, resumed_on: None, upstream: upstream.to_vec() }
}

fn every(count: u64) -> Lag {
    Lag::Interval(seconds(count))
}

const IDLE: Activity =
    Activity { last_tick: Timestamp(0), work: Duration::ZERO, is_refreshing: false };

#[test]
fn a_period_and_its_work_fit_in_the_lag() {
    for (lag, work, expected) in [
        (100, 0, 46_875),
        (1_000, 0, 750_000),
        (1_000, 200, 375_000),
        (60_000, 0, 48_000_000),
        (60_000, 9_000, 24_000_000),
        (60_000, 500_000, 12_000_000),
        (3_600_000, 0, 1_536_000_000),
    ] {
        let period = period(Duration::from_millis(lag), Duration::from_millis(work));
        assert_eq!(period, Duration::from_micros(expected), "lag {lag} ms, work {work} ms");
    }
}

#[test]
fn work_upstream_shortens_a_consumers_period() {
    let graph = Graph::new(vec![node(2, every(60), &[1]), node(1, Lag::Downstream, &[])]);
    assert_eq!(graph.agenda(at(1), |_| IDLE).next, Some(at(48)));
    let slow = |_| Activity { work: seconds(5), ..IDLE };
    assert_eq!(graph.agenda(at(1), slow).next, Some(at(24)));
}

#[test]
fn a_tick_during_a_refresh_is_late_and_missed_ticks_are_one() {
    let graph = Graph::new((1..=3).map(|id| node(id, every(60), &[])).collect());
    let activity = |id| Activity {
        is_refreshing: id == 2,
        last_tick: if id == 3 { at(480) } else { at(0) },
        ..IDLE
    };
    let expected = Agenda { due: vec![1], late: vec![2], next: Some(at(528)) };
    assert_eq!(graph.agenda(at(500), activity), expected);
}

#[test]
fn downstream_takes_the_tightest_lag_that_reaches_it() {
    let graph = Graph::new(vec![
        node(1, Lag::Downstream, &[]),
        node(2, Lag::Downstream, &[1]),
        node(3, every(600), &[1]),
        node(4, every(120), &[2]),
        node(5, Lag::Downstream, &[]),
        node(6, Lag::Disabled, &[5]),
        node(7, every(60), &[6]),
    ]);
    let lags = [1, 2, 5, 6].map(|id| graph.lag(id));
    assert_eq!(lags, [Some(seconds(120)), Some(seconds(120)), None, None]);
    assert_eq!(graph.refresh_order(&[4]), [1, 2, 4]);
    assert_eq!(graph.refresh_order(&[7]), [7]);
    assert_eq!(graph.refresh_order(&[7, 6]), [6, 7]);
    assert_eq!(Vec::from_iter(graph.connected(3)), [1, 2, 3, 4]);
}

#[test]
fn suspension_and_resumption_reach_consumers() {
    let nodes = |root: Node| vec![root, node(2, Lag::Downstream, &[1]), node(3, every(60), &[2])];
    let graph = Graph::new(nodes(Node { is_suspended: true, ..node(1, every(60), &[]) }));
    assert_eq!((graph.suspended_by(3), graph.suspended_upstream(1)), (Some(1), None));
    assert_eq!(graph.agenda(at(500), |_| IDLE), Agenda::default());

    let graph = Graph::new(nodes(Node { resumed_on: Some(at(500)), ..node(1, every(60), &[]) }));
    assert_eq!(
        graph.agenda(at(500), |_| IDLE),
        Agenda { next: Some(at(528)), ..Agenda::default() }
    );
}

#[test]
fn a_cycle_is_marked_and_a_long_chain_is_ordered() {
    let graph = Graph::new(vec![
        node(1, every(60), &[2]),
        node(2, every(60), &[1]),
        node(3, every(60), &[2]),
        node(4, every(60), &[4]),
    ]);
    assert_eq!([1, 2, 3, 4].map(|id| graph.is_cyclic(id)), [true, true, false, true]);

    let link = |id| node(id, Lag::Downstream, &Vec::from_iter((id < 50_000).then_some(id + 1)));
    let order = Graph::new((1..=50_000).map(link).collect()).refresh_order(&[1]);
    assert!(order.into_iter().eq((1..=50_000).rev()));
}

#[test]
fn a_fresh_consumer_is_due_for_a_stale_downstream_table() {
    let graph = Graph::new(vec![
        node(1, Lag::Downstream, &[]),
        node(2, Lag::Downstream, &[1]),
        node(3, every(60), &[2]),
    ]);
    let activity = |id| Activity { last_tick: at(if id == 1 { 0 } else { 490 }), ..IDLE };
    assert_eq!(graph.agenda(at(500), activity).due, [3]);
}

#[test]
fn a_suspended_consumer_lends_no_lag() {
    let suspended = Node { is_suspended: true, ..node(2, every(60), &[1]) };
    let nodes = vec![node(1, Lag::Downstream, &[]), suspended, node(3, every(600), &[1])];
    assert_eq!(Graph::new(nodes).lag(1), Some(seconds(600)));
}
