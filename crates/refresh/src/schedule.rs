//! Starts the refreshes that are due.

use std::sync::Arc;

use snowmelt_types::{Result, Timestamp};

use crate::history::{self, Ending, RefreshRecord, Trigger};
use crate::refresher::Refresher;
use crate::run::{self, Report};

pub enum Tick<Run> {
    Started(Run),
    /// Nothing is due before this time.
    Next(Option<Timestamp>),
}

pub async fn tick(
    refresher: &Arc<Refresher>,
) -> Result<Tick<impl Future<Output = Result<Report>> + use<>>> {
    loop {
        let state = refresher.database.state();
        let lineage = refresher.lineage(&state);
        let agenda = refresher.agenda(&lineage, &state.catalog, refresher.database.clock.now());
        if !agenda.due.is_empty() {
            return Ok(Tick::Started(
                run::start(refresher, &agenda.due, Trigger::Scheduled, None).await?,
            ));
        }
        if agenda.late.is_empty() {
            return Ok(Tick::Next(agenda.next));
        }
        let mut edit = refresher.database.edit().await;
        let at = edit.moment().at;
        for id in agenda.late {
            let entry = run::entry(refresher, &lineage, id, Trigger::Scheduled);
            history::append(
                refresher,
                &mut edit,
                id,
                at,
                &RefreshRecord { ending: Ending::Skipped, ..entry },
            )?;
            refresher.skip_tick(id, at);
        }
        edit.publish();
    }
}
