//! DYNAMIC_TABLES: each table's state, and how well it has met its lag.

use std::sync::Arc;

use serde_json::json;
use snowmelt_database::output::Listing;
use snowmelt_refresh::graph_history::{self, GraphNode};
use snowmelt_refresh::history::{self, Ending, Stored};
use snowmelt_refresh::lag::LagSeconds;
use snowmelt_refresh::lineage::NO_CONSUMER;
use snowmelt_sql::bind::Relation;
use snowmelt_types::{ColumnType, Error, QualifiedName, Result, Timestamp};

use super::refreshes::query_id;
use super::{lag_type, named, scheduling_state, seconds};
use crate::objects::table_function::{Arguments, DEFAULT_LIMIT, Monitored, fetched};
use crate::session::services::Services;

#[derive(Clone)]
struct Request {
    name: Option<QualifiedName>,
    start: Timestamp,
    limit: usize,
    with_connected: bool,
    monitored: Monitored,
}

struct Table {
    place: GraphNode,
    lacks_consumer: bool,
    data_timestamp: Option<Timestamp>,
    lag: Option<LagSeconds>,
    last: Option<Ending>,
    executing: Option<String>,
    state_bytes: u64,
}

pub fn dynamic_tables(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let name = arguments.name("NAME")?;
    let limit = arguments.limit()?;
    let with_connected = arguments.flag("INCLUDE_CONNECTED")?;
    if with_connected && (name.is_none() || limit.is_some()) {
        return Err(Error::invalid("INCLUDE_CONNECTED needs NAME, and excludes RESULT_LIMIT."));
    }
    let limit = if with_connected { usize::MAX } else { limit.unwrap_or(DEFAULT_LIMIT) };
    let start = arguments.start("REFRESH_DATA_TIMESTAMP_START")?.unwrap_or(Timestamp::MIN);
    let request =
        Request { name, start, limit, with_connected, monitored: arguments.monitored("MONITOR") };
    Ok(fetched(listing, move || request.clone().tables(services.clone())))
}

impl Request {
    async fn tables(self, services: Arc<Services>) -> Result<Vec<Table>> {
        let state = services.database.state();
        let lineage = services.refresher.lineage(&state);
        let mut entries = graph_history::current(&lineage, &state.catalog);
        entries.retain(|id, _| self.monitored.has(*id));
        if let Some(name) = &self.name {
            let named = state
                .catalog
                .find(name)
                .map(|object| object.id)
                .filter(|id| self.monitored.has(*id));
            let connected =
                named.filter(|_| self.with_connected).map(|id| lineage.graph.connected(id));
            entries.retain(|id, _| {
                named == Some(*id) || connected.as_ref().is_some_and(|c| c.contains(id))
            });
        }
        let mut tables = Vec::new();
        for (id, graph_history::GraphRecord { place, .. }) in entries {
            let stored =
                history::stored(&services.refresher, Some(id), self.start..Timestamp::MAX).await?;
            let data_timestamp = state.catalog.last_refresh(id).map(|last| last.data_timestamp);
            // The start bounds only the figures of lag, so the last refresh may lie before it.
            let since = data_timestamp.unwrap_or(Timestamp::MIN);
            let mut last = last_ending(&stored);
            if last.is_none() && since < self.start {
                last = last_ending(
                    &history::stored(&services.refresher, Some(id), since..self.start).await?,
                );
            }
            last.iter_mut().for_each(|last| last.explain(&self.monitored.disclosure));
            tables.push(Table {
                lacks_consumer: lineage.lacks_consumer(id),
                data_timestamp,
                lag: LagSeconds::of(&stored, services.database.clock.now(), place.lag_millis)?,
                last,
                executing: stored.executing.first().map(query_id),
                state_bytes: services.refresher.state_bytes(id),
                place,
            });
        }
        const ORDER: [&str; 5] = ["FAILED", "UPSTREAM_FAILED", "SKIPPED", "SUCCEEDED", "CANCELLED"];
        let rank = |table: &Table| {
            ORDER.iter().position(|state| table.last.as_ref().map(Ending::state) == Some(state))
        };
        tables.sort_by_key(|table| (rank(table).unwrap_or(ORDER.len()), table.place.name.clone()));
        tables.truncate(self.limit);
        Ok(tables)
    }
}

fn last_ending(Stored { rows, packs, .. }: &Stored) -> Option<Ending> {
    let loose = rows.last().map(|row| (row.data_timestamp, row.entry.ending.clone()));
    let packed = packs.last().map(|pack| (*pack.span().end(), Ending::NoData));
    loose.into_iter().chain(packed).max_by_key(|(at, _)| *at).map(|(_, ending)| ending)
}

fn listing(tables: &[Table]) -> Listing<'_, Table> {
    let lag = |figure: fn(&LagSeconds) -> f64| move |table: &Table| table.lag.as_ref().map(figure);
    let against_target =
        |figure| move |table: &Table| table.place.lag_millis.and(lag(figure)(table));
    named(tables, |table| &table.place.name)
        .text("QUALIFIED_NAME", |table| table.place.name.to_string())
        .float("TARGET_LAG_SEC", |table| seconds(table.place.lag_millis))
        .text("TARGET_LAG_TYPE", |table| lag_type(table.place.lag))
        .json("SCHEDULING_STATE", ColumnType::Object, |table| {
            Some(scheduling_state(&table.place.scheduling))
        })
        .float("MEAN_LAG_SEC", lag(|lag| lag.share_of(lag.area)))
        .float("MAXIMUM_LAG_SEC", lag(|lag| lag.maximum))
        .float("TIME_ABOVE_TARGET_LAG_SEC", against_target(|lag| lag.above_target))
        .float(
            "TIME_WITHIN_TARGET_LAG_RATIO",
            against_target(|lag| 1.0 - lag.share_of(lag.above_target)),
        )
        .time("LATEST_DATA_TIMESTAMP", |table| table.data_timestamp)
        .text("LAST_COMPLETED_REFRESH_STATE", |table| {
            table.last.as_ref().map(|last| last.state().to_owned())
        })
        .text("LAST_COMPLETED_REFRESH_STATE_CODE", |table| table.last.as_ref()?.code())
        .text("LAST_COMPLETED_REFRESH_STATE_MESSAGE", |table| table.last.as_ref()?.message())
        .text("EXECUTING_REFRESH_QUERY_ID", |table| table.executing.clone())
        .json("RECOMMENDATIONS", ColumnType::Array, |table| {
            table.lacks_consumer.then(|| json!([NO_CONSUMER]))
        })
        .int("STATE_BYTES", |table| table.state_bytes)
}
