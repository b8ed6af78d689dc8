//! `/metrics`, in Prometheus's text format. Those of tables are read by SQL at each scrape.

use std::fmt::{Display, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use crate::access::Admitted;
use crate::failure::Result;
use crate::server::Shared;

const BUCKET_SECONDS: [f64; 8] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];

/// The first column names the table, and each other is one of `TABLE_GAUGES`.
const TABLES: &str = "
    SELECT qualified_name,
        DATEDIFF(millisecond, latest_data_timestamp, CURRENT_TIMESTAMP()) / 1000,
        target_lag_sec,
        (scheduling_state:state::STRING = 'SUSPENDED')::INT,
        (last_completed_refresh_state IN ('FAILED', 'UPSTREAM_FAILED'))::INT,
        state_bytes
    FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES(RESULT_LIMIT => 10000)) ORDER BY 1";
const TABLE_GAUGES: [(&str, &str); 5] = [
    ("dynamic_table_lag_seconds", "How far the data timestamp is behind the clock."),
    ("dynamic_table_target_lag_seconds", "The target lag."),
    ("dynamic_table_suspended", "1 if the table is suspended."),
    ("dynamic_table_failing", "1 if the last refresh failed, or one upstream did."),
    ("dynamic_table_state_bytes", "The memory of its operator state."),
];

#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn add(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

#[derive(Default)]
pub struct Metrics {
    /// By the first digit of the status.
    responses: [Count; 6],
    pub refused_connections: Count,
}

impl Metrics {
    pub fn note_response(&self, status: u16) {
        self.responses.get(usize::from(status / 100)).inspect(|count| count.add());
    }
}

#[derive(Default)]
pub struct StatementCounts {
    failed: Count,
    /// The last is for those beyond every bound.
    buckets: [Count; BUCKET_SECONDS.len() + 1],
    micros: AtomicU64,
}

impl StatementCounts {
    pub fn note(&self, has_succeeded: bool, took: Duration) {
        if !has_succeeded {
            self.failed.add();
        }
        self.buckets[BUCKET_SECONDS.partition_point(|bound| *bound < took.as_secs_f64())].add();
        self.micros.fetch_add(took.as_micros() as u64, Ordering::Relaxed);
    }
}

#[derive(Default)]
struct Report(String);

impl Report {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        let _ = writeln!(self.0, "# HELP snowmelt_{name} {help}\n# TYPE snowmelt_{name} {kind}");
    }

    fn sample(&mut self, name: &str, label: Option<(&str, &str)>, value: impl Display) {
        let label = label.map(|(key, text)| {
            let text = text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            format!(r#"{{{key}="{text}"}}"#)
        });
        let _ = writeln!(self.0, "snowmelt_{name}{} {value}", label.unwrap_or_default());
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, if name.ends_with("_total") { "counter" } else { "gauge" }, help);
        self.sample(name, None, value);
    }

    fn server(
        &mut self,
        Shared { metrics, jobs, access, sessions, settings, connections, .. }: &Shared,
    ) {
        let open = settings.limits.connections - connections.available_permits();
        self.single("connections", "Open connections.", open);
        let refused = metrics.refused_connections.get();
        self.single("connections_refused_total", "Connections beyond the limit.", refused);
        self.single("sessions", "Sessions that drivers hold.", sessions.count());
        self.single("logins_refused_total", "Wrong passwords.", access.refusals.get());
        self.single("statements_running", "Statements under way.", jobs.running());
        self.single("statements_failed_total", "Statements that failed.", jobs.counts.failed.get());
        self.single("result_bytes", "The memory of kept results.", jobs.kept_bytes());
        self.family("responses_total", "counter", "Answers, by the class of their HTTP status.");
        for (digit, count) in metrics.responses.iter().enumerate().skip(2) {
            self.sample("responses_total", Some(("status", &format!("{digit}xx"))), count.get());
        }
    }

    fn durations(&mut self, counts: &StatementCounts) {
        self.family("statement_seconds", "histogram", "How long statements took.");
        let bounds = BUCKET_SECONDS.iter().map(f64::to_string).chain(["+Inf".into()]);
        let mut total = 0;
        for (bound, count) in bounds.zip(&counts.buckets) {
            total += count.get();
            self.sample("statement_seconds_bucket", Some(("le", &bound)), total);
        }
        self.sample(
            "statement_seconds_sum",
            None,
            counts.micros.load(Ordering::Relaxed) as f64 / 1e6,
        );
        self.sample("statement_seconds_count", None, total);
    }

    fn tables(&mut self, rows: &[Vec<Option<String>>]) {
        for ((name, help), column) in TABLE_GAUGES.into_iter().zip(1..) {
            self.family(name, "gauge", help);
            for (table, value) in
                rows.iter().filter_map(|row| row[0].as_ref().zip(row[column].as_ref()))
            {
                self.sample(name, Some(("table", table)), value);
            }
        }
    }
}

pub async fn report(State(shared): State<Arc<Shared>>, _: Admitted) -> Result<impl IntoResponse> {
    let mut report = Report::default();
    report.server(&shared);
    report.durations(&shared.jobs.counts);
    report.tables(&shared.engine.session().execute(TABLES).await?.to_text()?);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], report.0))
}
