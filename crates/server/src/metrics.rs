//! `/metrics`, in Prometheus's text format. Those of tables and sources are read by SQL at each scrape.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, Opts, Registry,
    TextEncoder,
};

use crate::access::Admitted;
use crate::failure::{Failure, Result};
use crate::server::Shared;

/// The classes of HTTP status, from the one whose first digit is 2.
const STATUS_CLASSES: [&str; 4] = ["2xx", "3xx", "4xx", "5xx"];
const BUCKET_SECONDS: [f64; 8] = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];

/// Gauges with a value for each object. The query's first column names the object, and each other is a gauge.
struct Family {
    label: &'static str,
    query: &'static str,
    gauges: &'static [(&'static str, &'static str)],
}

const TABLES: Family = Family {
    label: "table",
    query: "
        SELECT qualified_name,
               DATEDIFF(millisecond, latest_data_timestamp, CURRENT_TIMESTAMP()) / 1000,
               target_lag_sec,
               (scheduling_state:state::STRING = 'SUSPENDED')::INT,
               (last_completed_refresh_state IN ('FAILED', 'UPSTREAM_FAILED'))::INT,
               state_bytes
        FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES(RESULT_LIMIT => 10000)) ORDER BY 1",
    gauges: &[
        ("dynamic_table_lag_seconds", "How far the data timestamp is behind the clock."),
        ("dynamic_table_target_lag_seconds", "The target lag."),
        ("dynamic_table_suspended", "1 if the table is suspended."),
        ("dynamic_table_failing", "1 if the last refresh failed, or one upstream did."),
        ("dynamic_table_state_bytes", "The memory of its operator state."),
    ],
};

const SOURCES: Family = Family {
    label: "source",
    query: r#"
        SHOW SOURCES IN ACCOUNT ->>
        SELECT CONCAT_WS('.', "database_name", "schema_name", "name"), "lag_seconds", "retained_wal_bytes",
               ("state" = 'SUSPENDED')::INT, ("last_error" IS NOT NULL)::INT
        FROM $1"#,
    gauges: &[
        ("source_lag_seconds", "How long ago its tables were known to be current."),
        ("source_retained_wal_bytes", "The log that PostgreSQL keeps for its slot."),
        ("source_suspended", "1 if the source is suspended."),
        ("source_failing", "1 if it is stalled, or has failed."),
    ],
};

type Rows = Vec<Vec<Option<String>>>;

const VALID: &str = "a metric's name and labels are valid constants";

pub fn counter(name: &str, help: &str) -> IntCounter {
    IntCounter::new(name, help).expect(VALID)
}

pub struct Metrics {
    responses: IntCounterVec,
    pub refused_connections: IntCounter,
}

impl Default for Metrics {
    fn default() -> Self {
        let options = Opts::new("responses_total", "Answers, by the class of their HTTP status.");
        let responses = IntCounterVec::new(options, &["status"]).expect(VALID);
        // Each class is reported from the start, as 0.
        for class in STATUS_CLASSES {
            responses.with_label_values(&[class]);
        }
        let refused_connections =
            counter("connections_refused_total", "Connections beyond the limit.");
        Self { responses, refused_connections }
    }
}

impl Metrics {
    pub fn note_response(&self, status: u16) {
        if let Some(class) =
            usize::from(status / 100).checked_sub(2).and_then(|at| STATUS_CLASSES.get(at))
        {
            self.responses.with_label_values(&[class]).inc();
        }
    }
}

pub struct StatementCounts {
    failed: IntCounter,
    seconds: Histogram,
}

impl Default for StatementCounts {
    fn default() -> Self {
        let options = HistogramOpts::new("statement_seconds", "How long statements took.");
        Self {
            failed: counter("statements_failed_total", "Statements that failed."),
            seconds: Histogram::with_opts(options.buckets(BUCKET_SECONDS.into())).expect(VALID),
        }
    }
}

impl StatementCounts {
    pub fn note(&self, has_succeeded: bool, took: Duration) {
        if !has_succeeded {
            self.failed.inc();
        }
        self.seconds.observe(took.as_secs_f64());
    }
}

fn register_server(registry: &Registry, shared: &Shared) -> prometheus::Result<()> {
    let Shared { metrics, jobs, access, sessions, settings, connections, .. } = shared;
    let open = settings.limits.connections - connections.available_permits();
    for (name, help, value) in [
        ("connections", "Open connections.", open),
        ("sessions", "Sessions that drivers hold.", sessions.count()),
        ("statements_running", "Statements under way.", jobs.running()),
        ("result_bytes", "The size of kept results.", jobs.kept_bytes()),
    ] {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value as f64);
        registry.register(Box::new(gauge))?;
    }
    for counter in [&metrics.refused_connections, &access.refusals, &jobs.counts.failed] {
        registry.register(Box::new(counter.clone()))?;
    }
    registry.register(Box::new(metrics.responses.clone()))?;
    registry.register(Box::new(jobs.counts.seconds.clone()))
}

/// A value that is NULL is left out.
fn register_family(registry: &Registry, family: &Family, rows: &Rows) -> prometheus::Result<()> {
    for ((name, help), column) in family.gauges.iter().copied().zip(1..) {
        let gauges = GaugeVec::new(Opts::new(name, help), &[family.label])?;
        for (object, value) in
            rows.iter().filter_map(|row| row[0].as_ref().zip(row[column].as_ref()))
        {
            let not_a_number = |_| prometheus::Error::Msg(format!("{name} is '{value}'"));
            gauges.with_label_values(&[object]).set(value.parse().map_err(not_a_number)?);
        }
        registry.register(Box::new(gauges))?;
    }
    Ok(())
}

/// Each scrape has a registry of its own, so a table that was dropped leaves no gauge behind.
fn text(shared: &Shared, families: &[(Family, Rows)]) -> prometheus::Result<String> {
    let registry = Registry::new_custom(Some("snowmelt".into()), None)?;
    register_server(&registry, shared)?;
    families.iter().try_for_each(|(family, rows)| register_family(&registry, family, rows))?;
    TextEncoder::new().encode_to_string(&registry.gather())
}

pub async fn report(
    State(shared): State<Arc<Shared>>,
    Admitted(login): Admitted,
) -> Result<impl IntoResponse> {
    let (mut session, mut families) = (shared.engine.session_for(&login)?, Vec::new());
    for family in [TABLES, SOURCES] {
        let rows = session.execute(family.query).await?.to_text()?;
        families.push((family, rows));
    }
    let text = text(&shared, &families).map_err(|cause| Failure::internal(cause.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
