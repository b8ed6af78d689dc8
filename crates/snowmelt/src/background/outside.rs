//! The background work that may wait for another machine: files in buckets, and Iceberg tables in and out.
//!
//! On a real clock each object has its own interval, and several are served side by side. A simulated clock
//! follows when it polls for files, and publishes when a wait ends.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use snowmelt_catalog::{Catalog, Id, Kind, Object};
use snowmelt_sql::statement::ObjectKind;
use snowmelt_types::{Result, Timestamp};
use tokio::time::{Instant, sleep};

use super::polling;
use crate::objects::{iceberg, pipe, stage};
use crate::session::context::StatementContext;
use crate::session::services::Services;

/// Stores charge for each listing, and each publication is a snapshot.
const INTERVAL: Duration = Duration::from_secs(10);
const AT_ONCE: usize = 4;
const TICK: Duration = Duration::from_secs(1);

/// Whether it takes the network to reach the files that an object follows.
pub fn reads_bucket(services: &Arc<Services>, catalog: &Catalog, object: &Object) -> bool {
    if let Kind::Pipe(own) = &object.kind {
        let mut cx = StatementContext::as_owner(services, catalog, object);
        cx.session.namespace = own.namespace.clone();
        pipe::copy_of(own).is_ok_and(|load| pipe::reads_bucket(&cx, catalog, &load))
    } else if let Kind::ExternalTable(table) = &object.kind {
        catalog
            .find_in(ObjectKind::Stage, &table.stage)
            .is_some_and(|stage| stage::is_in_bucket(services, stage))
    } else {
        stage::is_in_bucket(services, object)
    }
}

/// The objects that have such work, each with how often.
fn workers(services: &Arc<Services>) -> Vec<(Arc<Object>, Duration)> {
    let catalog = services.database.state().catalog;
    let interval = |object: &Object| match object.external_iceberg() {
        Some(table) => {
            table.is_automatic.then(|| iceberg::refresh_interval(&catalog, &table.catalog))
        }
        None if object.managed_iceberg().is_some() => Some(INTERVAL),
        None => (polling::follows_files(object) && reads_bucket(services, &catalog, object))
            .then_some(INTERVAL),
    };
    catalog
        .all()
        .filter_map(|object| {
            Some((object.clone(), interval(object).filter(|_| catalog.live(object.id).is_some())?))
        })
        .collect()
}

async fn serve(services: &Arc<Services>, object: &Arc<Object>) {
    let work = async || -> Result<()> {
        if object.managed_iceberg().is_some() {
            iceberg::publish_if_outstanding(services, object).await
        } else if object.external_iceberg().is_some() {
            let mut cx =
                StatementContext::as_owner(services, &services.database.state().catalog, object);
            cx.session.settings.lock_timeout = Duration::ZERO;
            iceberg::refresh_table(&mut cx, object.id, None).await
        } else {
            polling::follow_files(services, object).await
        }
    };
    services.watcher.note(object, Box::pin(work()).await, services.database.clock.now());
}

async fn serve_each(services: &Arc<Services>, is_wanted: impl Fn(&Object) -> bool) {
    for (object, _) in workers(services) {
        if is_wanted(&object) {
            serve(services, &object).await;
        }
    }
}

pub async fn follow_all(services: &Arc<Services>) {
    serve_each(services, |object| object.managed_iceberg().is_none()).await;
}

pub async fn publish_all(services: &Arc<Services>) {
    serve_each(services, |object| object.managed_iceberg().is_some()).await;
}

/// A process may live for one refresh, and readers are still to see it. One that changed nothing writes nothing.
pub async fn publish_before_closing(services: &Arc<Services>) {
    let state = services.database.state();
    let is_touched = |object: &Object| {
        let is_written = state
            .snapshot
            .table(object.table_id())
            .is_ok_and(|table| table.version_at(state.at) > services.watcher.opened);
        is_written
            || state.at > services.watcher.opened
                && state.catalog.positions.held_version(object.id).is_some()
    };
    serve_each(services, |object| object.managed_iceberg().is_some() && is_touched(object)).await;
}

/// Works until `end`, and finishes what is under way then.
pub async fn on_real_clock(services: &Arc<Services>, end: Timestamp) {
    // `None` while it is being served.
    let mut last_served = HashMap::<Id, Option<Instant>>::new();
    let mut under_way = FuturesUnordered::new();
    let (mut known, mut all) = (Catalog::default(), Vec::new());
    loop {
        let changed = pin!(services.scheduler.wake.notified());
        let catalog = services.database.state().catalog;
        if !catalog.has_same_objects(&known) || catalog.account_objects != known.account_objects {
            (known, all) = (catalog, workers(services));
            last_served.retain(|id, _| known.get(*id).is_some());
        }
        all.sort_by_key(|(object, _)| last_served.get(&object.id).copied());
        for (object, interval) in &all {
            let is_due = last_served
                .get(&object.id)
                .is_none_or(|last| last.is_some_and(|at| at.elapsed() >= *interval));
            if is_due && under_way.len() < AT_ONCE {
                last_served.insert(object.id, None);
                let object = object.clone();
                under_way.push(async move {
                    serve(services, &object).await;
                    object.id
                });
            }
        }
        let left = end.since(services.database.clock.now());
        if left.is_zero() {
            return under_way.for_each(async |_| ()).await;
        }
        tokio::select! {
            Some(id) = under_way.next() => drop(last_served.insert(id, Some(Instant::now()))),
            () = sleep(if all.is_empty() { left } else { left.min(TICK) }) => {}
            () = changed, if all.is_empty() => {}
        }
    }
}
