//! Starts the runs that are due: in the background, or inside SYSTEM$WAIT.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use snowmelt_types::{Result, Timestamp};
use tokio::time::sleep;

use super::history::{self, Ending, Entry, Trigger};
use super::run::{self, Report};
use crate::database::Database;
use crate::maintenance;

/// A real clock can be stepped or a machine suspended, so no sleep is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// How many entries a simulated wait gathers before it stores them.
const NOTES_PER_COMMIT: usize = 10_000;

/// Runs until the database closes.
pub async fn in_background(database: Arc<Database>) {
    let work = async {
        while let Err(error) = on_real_clock(&database, Timestamp::MAX).await {
            tracing::warn!(%error, "the scheduler failed, and will start again");
            sleep(Duration::from_secs(1)).await;
        }
    };
    database.closing.run_until_cancelled(work).await;
}

pub async fn wait(database: &Arc<Database>, duration: Duration) -> Result<()> {
    if database.schedules_in_background {
        sleep(duration).await;
        Ok(())
    } else if database.clock.is_simulated() {
        on_simulated_clock(database, duration).await
    } else {
        on_real_clock(database, database.clock.now().plus(duration)).await
    }
}

async fn on_simulated_clock(database: &Arc<Database>, duration: Duration) -> Result<()> {
    let _alone = database.refresher.moving_clock.lock().await;
    let end = database.clock.now().plus(duration);
    loop {
        match tick(database).await? {
            Tick::Started(run) => {
                run.await?;
                database.save_beyond(NOTES_PER_COMMIT).await?;
            }
            Tick::Next(Some(next)) if next <= end => database.clock.advance_to(next),
            Tick::Next(_) => break,
        }
    }
    database.clock.advance_to(end);
    // Even with nothing to store, this is how the time survives a restart.
    database.edit().await.commit().await?;
    maintenance::sweep(database).await
}

async fn on_real_clock(database: &Arc<Database>, end: Timestamp) -> Result<()> {
    let mut runs = FuturesUnordered::new();
    loop {
        let changed = pin!(database.refresher.wake.notified());
        let next = match tick(database).await? {
            Tick::Started(run) => {
                runs.push(run);
                continue;
            }
            Tick::Next(next) => next.map_or(end, |next| next.min(end)),
        };
        let now = database.clock.now();
        if now >= end {
            break;
        }
        let alarm = async {
            match next {
                Timestamp::MAX => pending().await,
                _ => sleep(next.since(now).min(LONGEST_SLEEP)).await,
            }
        };
        tokio::select! {
            () = alarm => {}
            () = changed => {}
            Some(ended) = runs.next() => save(database, ended).await,
        }
    }
    while let Some(ended) = runs.next().await {
        save(database, ended).await;
    }
    Ok(())
}

/// A disk that fails now must not stop the runs that are under way.
async fn save(database: &Arc<Database>, ended: Result<Report>) {
    if let Err(error) = ended.and(database.save().await) {
        tracing::warn!(%error, "could not store the history of a scheduled refresh");
    }
}

enum Tick<Run> {
    Started(Run),
    /// Nothing is due before this time.
    Next(Option<Timestamp>),
}

async fn tick(
    database: &Arc<Database>,
) -> Result<Tick<impl Future<Output = Result<Report>> + use<>>> {
    let refresher = &database.refresher;
    // Two sessions may wait at once, and only one of them is to take a tick.
    let _alone = refresher.ticking.lock().await;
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
