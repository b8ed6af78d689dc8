//! DYNAMIC_TABLE_GRAPH_HISTORY.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use snowmelt_catalog::decode;
use snowmelt_database::output::Listing;
use snowmelt_refresh::graph_history::{self, Edge, GraphRecord, LOG};
use snowmelt_sql::bind::Relation;
use snowmelt_types::{ColumnType, Error, Result, Timestamp};

use super::{lag_type, named, scheduling_state, seconds};
use crate::objects::table_function::{Arguments, Monitored, fetched};
use crate::session::services::Services;

pub fn history_of_graph(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    // Times have a resolution of a millisecond, so a point stands for all of its own.
    let through = |time: Timestamp| time.plus(Duration::from_micros(999));
    let as_of = arguments.time("AS_OF")?.map(through);
    let (start, end) =
        match (as_of, arguments.start("HISTORY_START")?, arguments.time("HISTORY_END")?) {
            (None, None, None) => (Timestamp::MAX, Timestamp::MAX),
            (Some(time), None, None) => (time.plus(Duration::from_micros(1)), time),
            (None, Some(start), end) => (start, end.map_or(Timestamp::MAX, through)),
            _ => {
                return Err(Error::invalid(
                    "Give AS_OF, or HISTORY_START with or without HISTORY_END.",
                ));
            }
        };
    let monitored = arguments.monitored("MONITOR");
    Ok(fetched(listing, move || entries(services.clone(), monitored.clone(), start, end)))
}

/// The entries that ended at `start` or later, and began at `end` or earlier.
async fn entries(
    services: Arc<Services>,
    monitored: Monitored,
    start: Timestamp,
    end: Timestamp,
) -> Result<Vec<GraphRecord>> {
    let state = services.database.state();
    let ended = services.database.store.log(LOG, None, start..Timestamp::MAX).await?;
    let ended =
        ended.iter().filter(|logged| logged.committed <= state.at && monitored.has(logged.subject));
    let mut entries =
        ended.map(|logged| decode(LOG, &logged.body)).collect::<Result<Vec<GraphRecord>>>()?;
    let lineage = services.refresher.lineage(&state);
    entries.extend(
        graph_history::current(&lineage, &state.catalog)
            .into_iter()
            .filter_map(|(id, entry)| monitored.has(id).then_some(entry)),
    );
    entries.retain(|entry| entry.valid_from <= end);
    entries
        .iter_mut()
        .for_each(|entry| entry.place.inputs.retain(|input| monitored.shows(&input.name)));
    Ok(entries)
}

fn listing(entries: &[GraphRecord]) -> Listing<'_, GraphRecord> {
    let input = |Edge { name, kind, is_boundary }: &Edge| match is_boundary {
        true => json!({ "name": name, "kind": kind, "insideRefreshBoundary": true }),
        false => json!({ "name": name, "kind": kind }),
    };
    named(entries, |entry| &entry.place.name)
        .text("QUALIFIED_NAME", |entry| entry.place.name.to_string())
        .json("INPUTS", ColumnType::Array, |entry| {
            Some(entry.place.inputs.iter().map(input).collect())
        })
        .text("TARGET_LAG_TYPE", |entry| lag_type(entry.place.lag))
        .float("TARGET_LAG_SEC", |entry| seconds(entry.place.lag_millis))
        .text("QUERY_TEXT", |entry| entry.place.query.clone())
        .time("VALID_FROM", |entry| entry.valid_from)
        .time("VALID_TO", |entry| entry.valid_to)
        .json("SCHEDULING_STATE", ColumnType::Object, |entry| {
            Some(scheduling_state(&entry.place.scheduling))
        })
        .json("ALTER_TRIGGER", ColumnType::Array, |entry| Some(json!(entry.triggers)))
}
