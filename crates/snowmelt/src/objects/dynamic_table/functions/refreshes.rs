//! DYNAMIC_TABLE_REFRESH_HISTORY.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value as Json, json};
use snowmelt_catalog::DAY;
use snowmelt_database::output::Listing;
use snowmelt_refresh::history::{self, Ending, RefreshRecord, Row, Trigger};
use snowmelt_refresh::job::{ChangedInput, RefreshStats};
use snowmelt_sql::bind::Relation;
use snowmelt_types::{ColumnType, QualifiedName, Result, Timestamp};
use uuid::Uuid;

use super::{named, seconds};
use crate::objects::dynamic_table::refresh::RefreshAction;
use crate::objects::table_function::{Arguments, DEFAULT_LIMIT, Monitored, Naming, fetched};
use crate::session::services::Services;

const MICROSECOND: Duration = Duration::from_micros(1);

#[derive(Clone)]
struct Request {
    start: Timestamp,
    end: Option<Timestamp>,
    limit: usize,
    name: Option<QualifiedName>,
    prefix: String,
    only_errors: bool,
    monitored: Monitored,
    naming: Naming,
}

pub fn refresh_history(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let end = arguments.time("DATA_TIMESTAMP_END")?;
    let request = Request {
        start: arguments
            .start("DATA_TIMESTAMP_START")?
            .unwrap_or(end.unwrap_or(arguments.now).minus(DAY)),
        end,
        limit: arguments.limit()?.unwrap_or(DEFAULT_LIMIT),
        name: arguments.name("NAME")?,
        prefix: arguments.text("NAME_PREFIX")?.unwrap_or_default().to_uppercase(),
        only_errors: arguments.flag("ERROR_ONLY")?,
        monitored: arguments.monitored("MONITOR"),
        naming: arguments.naming()?,
    };
    Ok(fetched(listing, move || request.clone().newest(services.clone())))
}

impl Request {
    fn matches(&self, RefreshRecord { name, ending, .. }: &RefreshRecord) -> bool {
        self.name.as_ref().is_none_or(|wanted| wanted == name)
            && (self.prefix.is_empty() || name.to_string().to_uppercase().starts_with(&self.prefix))
            && (!self.only_errors || matches!(ending, Ending::Failed(_) | Ending::Cancelled(_)))
    }

    /// Reads back in growing spans, since the log may be far longer than what is wanted of it.
    async fn newest(self, services: Arc<Services>) -> Result<Vec<Row>> {
        let now = services.database.clock.now();
        let start = self.start.max(now.minus(history::KEPT));
        // Times have a resolution of a millisecond.
        let mut end = self.end.map_or(Timestamp::MAX, |end| end.plus(1000 * MICROSECOND));
        let mut found = Vec::<Row>::new();
        let mut span = Duration::from_secs(60);
        while end > start && found.len() < self.limit {
            let from = end.min(now).minus(span).max(start);
            let rows = history::read(&services.refresher, None, from..end).await?.into_iter().rev();
            let rows = rows.map(|mut row| {
                row.entry.name = self.naming.of(row.table, row.entry.name);
                row
            });
            found.extend(
                rows.filter(|row| self.monitored.has(row.table) && self.matches(&row.entry)),
            );
            end = from;
            span = (span * 2).min(DAY / 8);
        }
        found.truncate(self.limit);
        for row in &mut found {
            row.entry.ending.explain(&self.monitored.disclosure);
            if let Ending::Succeeded(work) = &mut row.entry.ending {
                work.changed_inputs.retain(|input| self.monitored.shows(&input.name));
            }
        }
        Ok(found)
    }
}

pub fn query_id(row: &Row) -> String {
    Uuid::from_u64_pair(row.data_timestamp.0.cast_unsigned(), row.table << 1).to_string()
}

fn work(row: &Row) -> Option<RefreshStats> {
    match &row.entry.ending {
        Ending::NoData => Some(RefreshStats::default()),
        Ending::Succeeded(work) => Some(work.clone()),
        _ => None,
    }
}

fn listing(rows: &[Row]) -> Listing<'_, Row> {
    let has_ended = |row: &Row| !matches!(row.entry.ending, Ending::Executing);
    let target = |Row { entry, .. }: &Row| {
        Some(entry.previous?.plus(Duration::from_millis(entry.lag_millis?)))
    };
    named(rows, |row| &row.entry.name)
        .text("STATE", |row| row.entry.ending.state().to_owned())
        .text("STATE_CODE", |row| row.entry.ending.code())
        .text("STATE_MESSAGE", |row| row.entry.ending.message())
        .text("QUERY_ID", query_id)
        .time("DATA_TIMESTAMP", |row| row.data_timestamp)
        .time("GRAPH_HISTORY_VALID_FROM", |row| row.entry.placed_on)
        .time("REFRESH_START_TIME", |row| row.entry.start)
        .time("REFRESH_END_TIME", |row| has_ended(row).then_some(row.entry.end))
        .time("COMPLETION_TARGET", target)
        .float("TARGET_LAG_SEC", |row| seconds(row.entry.lag_millis))
        .text("QUALIFIED_NAME", |row| row.entry.name.to_string())
        .json("LAST_COMPLETED_DEPENDENCY", ColumnType::Object, |row| {
            let name = row.entry.last_dependency.as_ref()?;
            let at = row.data_timestamp.to_string();
            Some(json!({ "qualified_name": name, "data_timestamp": at }))
        })
        .json("STATISTICS", ColumnType::Object, |row| has_ended(row).then(|| statistics(row)))
        .text("REFRESH_ACTION", |row| {
            work(row).map(|work| RefreshAction::from(work.action).to_string())
        })
        .text("REFRESH_TRIGGER", |row| {
            String::from(match row.entry.trigger {
                Trigger::Scheduled => "SCHEDULED",
                Trigger::Manual => "MANUAL",
                Trigger::Creation => "CREATION",
            })
        })
        .text("WAREHOUSE", |row| row.entry.warehouse.clone())
        .json("INPUTS_WITH_CHANGED_DATA", ColumnType::Array, |row| {
            let Ending::Succeeded(work) = &row.entry.ending else { return None };
            Some(work.changed_inputs.iter().map(changed_input).collect())
        })
        .text("REINIT_REASON", |row| work(row)?.reinit_reason)
        .null("EXECUTE_AS_USER")
        .null("SECONDARY_ROLE_NAMES")
}

fn statistics(row: &Row) -> Json {
    let [queued, compiling, executing] = row.entry.millis;
    let mut statistics = json!({ "queuedTimeMs": queued, "compilationTimeMs": compiling, "executionTimeMs": executing });
    if let Some(work) = work(row) {
        // A refresh only adds parts: it copies no row, and compaction removes the old ones.
        for (key, count) in [
            ("numInsertedRows", work.inserted),
            ("numDeletedRows", work.deleted),
            ("numCopiedRows", 0),
            ("numAddedPartitions", work.parts_added),
            ("numRemovedPartitions", 0),
            ("numReadRows", work.rows_read),
            ("peakStateBytes", work.peak_state_bytes),
        ] {
            statistics[key] = count.into();
        }
        statistics["stateRebuilt"] = work.rebuilt.into();
        if let Some(reason) = work.reread_reason {
            statistics["rereadReason"] = reason.into();
        }
    }
    statistics
}

fn changed_input(ChangedInput { name, kind, inserted, deleted }: &ChangedInput) -> Json {
    let statistics = json!({ "numRegisteredRows": inserted, "numUnregisteredRows": deleted });
    json!({ "name": name, "kind": kind, "statistics": statistics })
}
