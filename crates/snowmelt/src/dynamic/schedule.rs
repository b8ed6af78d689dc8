//! Starts the refreshes that are due.

use std::sync::Arc;

use snowmelt_types::{Result, Timestamp};

use super::history::{self, Ending, Entry, Trigger};
use super::run::{self, Report};
use crate::database::Database;

pub enum Tick<Run> {
    Started(Run),
    /// Nothing is due before this time.
    Next(Option<Timestamp>),
}

pub async fn tick(
    database: &Arc<Database>,
) -> Result<Tick<impl Future<Output = Result<Report>> + use<>>> {
    let refresher = &database.refresher;
    loop {
        let state = database.state();
        let lineage = refresher.lineage(&state);
        let agenda = refresher.agenda(&lineage, &state.catalog, database.clock.now());
        if !agenda.due.is_empty() {
            return Ok(Tick::Started(
                run::start(database, &agenda.due, Trigger::Scheduled, None).await?,
            ));
        }
        if agenda.late.is_empty() {
            return Ok(Tick::Next(agenda.next));
        }
        let mut edit = database.edit().await;
        let at = edit.moment().await.at;
        for id in agenda.late {
            let entry = run::entry(database, &lineage, id, Trigger::Scheduled);
            history::append(&mut edit, id, at, &Entry { ending: Ending::Skipped, ..entry })?;
            refresher.skip_tick(id, at);
        }
        edit.publish();
    }
}
