//! Follows each source in a task of its own, which starts over whenever the source is altered.
//!
//! A fault that may pass is tried again, ever less often. A value that we cannot hold, or a gap, waits for a person:
//! each try would have PostgreSQL send a whole table.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use snowmelt_catalog::{Catalog, Id, Object, mirrors_of};
use snowmelt_types::{ErrorKind, Timestamp};
use tokio::time::{Instant, sleep};

use crate::objects::source;
use crate::session::services::Services;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// What is only in use is no fault until it has been so for about this long.
const PATIENCE: Duration = Duration::from_secs(1);
const MEASURING_INTERVAL: Duration = Duration::from_secs(10);

fn sources(catalog: &Catalog) -> impl Iterator<Item = &Arc<Object>> {
    catalog.all().filter(|it| it.source().is_some() && catalog.live(it.id).is_some())
}

fn is_suspended(object: &Object) -> bool {
    object.source().is_some_and(|source| source.is_suspended)
}

/// For a simulated clock. A failure shows in the source's state.
pub async fn catch_up_all(services: &Arc<Services>) {
    for object in Vec::from_iter(
        sources(&services.database.state().catalog).filter(|it| !is_suspended(it)).cloned(),
    ) {
        Box::pin(source::catch_up(services, object.id)).await.ok();
    }
}

/// Works until `end`, and finishes what is under way then.
pub async fn on_real_clock(services: &Arc<Services>, end: Timestamp) {
    let (mut known, mut running) = (Catalog::default(), HashMap::new());
    loop {
        let changed = pin!(services.scheduler.wake.notified());
        let catalog = services.database.state().catalog;
        if !catalog.has_same_objects(&known) {
            running.retain(|id, _| catalog.live(*id) == known.live(*id));
            for object in sources(&catalog) {
                running.entry(object.id).or_insert_with(|| {
                    let stop = services.database.closing.child_token();
                    let work = stop.clone().run_until_cancelled_owned(follow(
                        services.clone(),
                        object.clone(),
                        end,
                    ));
                    (services.database.spawn(work), stop.drop_guard())
                });
            }
            known = catalog;
        }
        tokio::select! {
            () = sleep(end.since(services.database.clock.now())) => break,
            () = changed => {}
        }
    }
    for (task, _stop) in running.into_values() {
        task.await.ok();
    }
}

async fn follow(services: Arc<Services>, object: Arc<Object>, end: Timestamp) {
    let (id, activity) = (object.id, services.sources.get(object.id).activity);
    let left = || end.since(services.database.clock.now());
    let mirrors = || {
        Vec::<Id>::from_iter(
            mirrors_of(&services.database.state().catalog, id).iter().map(|it| it.id),
        )
    };
    let mut pause = FIRST_PAUSE;
    if is_suspended(&object) {
        source::hang_up(&services, id).await;
        return stand_by(&services, id, end, || true).await;
    }
    while !left().is_zero() {
        let before = mirrors();
        let Err(error) = Box::pin(source::follow_briefly(&services, id)).await else {
            pause = FIRST_PAUSE;
            stand_by(&services, id, end, || before.is_empty() && mirrors().is_empty()).await;
            continue;
        };
        if (error.kind() != ErrorKind::Locked || pause > PATIENCE)
            && activity.lock().fault.replace(error.clone()).is_none_or(|known| known != error)
        {
            tracing::warn!(name = object.short_name(), %error, "could not follow a source");
        }
        let (again, is_halted) = (Instant::now() + pause, error.kind() == ErrorKind::Data);
        // A statement that clears the fault, or changes the mirrors, may have mended it.
        let is_unmended = || {
            (error.kind() == ErrorKind::Locked || activity.lock().fault.is_some())
                && mirrors() == before
        };
        stand_by(&services, id, end, || (is_halted || Instant::now() < again) && is_unmended())
            .await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
    source::hang_up(&services, id).await;
}

/// Waits for as long as `goes_on` holds. The log that PostgreSQL keeps for us grows meanwhile, and is measured.
async fn stand_by(services: &Arc<Services>, id: Id, end: Timestamp, goes_on: impl Fn() -> bool) {
    let mut due = Instant::now() + PATIENCE;
    while goes_on() && services.database.clock.now() < end {
        sleep(FIRST_PAUSE).await;
        if Instant::now() >= due {
            source::measure(services, id).await.ok();
            due = Instant::now() + MEASURING_INTERVAL;
        }
    }
}
