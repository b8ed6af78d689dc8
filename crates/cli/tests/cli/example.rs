//! The flights pipeline. The expected figures are SQLite's, recomputed from the same files.

use serde_json::json;

use crate::process::{CLOCK, Scratch};

const PIPELINE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/flights/pipeline.sql");

fn check_pipeline(flags: &[&str]) {
    let done = Scratch::new().run(&[&["run", PIPELINE, "--format=json"], flags].concat()).exits(0);
    let starting_with = |column: &str| {
        let answers = done.answers().into_iter().filter(|answer| answer["columns"][0] == column);
        answers.map(|answer| answer["rows"].clone()).collect::<Vec<_>>()
    };
    #[rustfmt::skip]
    let airports = [
        json!([["EWR", 10, 9893, 123244, 1109], ["JFK", 10, 9161, 12358, 1272], ["LGA", 13, 7950, 26217, 486]]),
        json!([["EWR", 10, 10234, 127407, 1109], ["JFK", 10, 9464, 13905, 1272], ["LGA", 13, 8232, 27013, 486]]),
        json!([["EWR", 10, 10233, 126298, 497], ["JFK", 10, 9463, 12633, 851], ["LGA", 13, 8232, 27013, 486]]),
        json!([["EWR", 9, 10233, 126298, 497], ["JFK", 9, 9463, 12633, 851], ["LGA", 12, 8232, 27013, 486]]),
    ];
    assert_eq!(starting_with("AIRPORT"), airports);
    let refreshes = json!([
        ["BY_ROUTE", "INCREMENTAL", 27020, 307, 0],
        ["BY_AIRPORT", "INCREMENTAL", 307, 3, 0],
        ["BY_ROUTE", "INCREMENTAL", 926, 274, 270],
        ["BY_AIRPORT", "INCREMENTAL", 544, 3, 3],
        ["BY_ROUTE", "INCREMENTAL", 2, 2, 2],
        ["BY_AIRPORT", "INCREMENTAL", 4, 2, 2],
        ["BY_ROUTE", "INCREMENTAL", 2, 9, 9],
        ["BY_AIRPORT", "INCREMENTAL", 18, 3, 3],
    ]);
    assert_eq!(starting_with("REFRESHED"), [refreshes]);
}

#[test]
fn the_flights_pipeline_runs_on_the_real_clock() {
    check_pipeline(&[]);
}

#[test]
fn the_flights_pipeline_runs_on_a_simulated_clock() {
    check_pipeline(&["--clock", CLOCK]);
}

/// The rows of a task example's last `count` answers.
fn last_answers(name: &str, count: usize) -> Vec<serde_json::Value> {
    let script = format!("{}/../../examples/tasks/{name}.sql", env!("CARGO_MANIFEST_DIR"));
    let arguments = ["run", &script, "--format=json", "--clock=2030-01-07"];
    let answers = Scratch::new().run(&arguments).exits(0).answers();
    answers[answers.len() - count..].iter().map(|answer| answer["rows"].clone()).collect()
}

#[test]
fn a_task_drains_the_stream_of_a_dynamic_table() {
    let published = json!([["north", 350, "00:35"], ["south", 200, "00:05"]]);
    let runs = json!([["SCHEDULED", 1], ["SKIPPED", 10], ["SUCCEEDED", 2]]);
    assert_eq!(last_answers("drain", 2), [published, runs]);
}

#[test]
fn a_task_keeps_a_slowly_changing_dimension() {
    let history = json!([
        [1, "Oslo", "2030-01-07", "2030-01-10"],
        [1, "Bergen", "2030-01-10", null],
        [2, "Lima", "2030-01-07", "2030-01-14"]
    ]);
    assert_eq!(last_answers("dimension", 1), [history]);
}

#[test]
fn the_lake_pipeline_shows_only_the_rows_that_changed() {
    let script = include_str!("../../../../examples/lake/pipeline.sql");
    let answers =
        Scratch::new().run(&["run", "--format=json", "--command", script]).exits(0).answers();
    let [.., changes, totals, _] = &answers[..] else { panic!("too few answers") };
    assert_eq!(changes["rows"], json!([[2, "Bergen", "DELETE"], [4, "Tromsø", "INSERT"]]));
    assert_eq!(totals["rows"], json!([["Oslo", 2, 14.0], ["Tromsø", 1, 12.0]]));
}
