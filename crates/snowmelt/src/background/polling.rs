//! Looks for new files, for the pipes, directories and external tables that follow them. Those in buckets are
//! left to `outside`, so that a store which is slow holds up nothing else.
//!
//! A real clock polls. A simulated one looks when a wait begins and after a statement has changed a
//! stage, since nothing else can bring a file while it runs.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use snowmelt_catalog::{Kind, Object};
use snowmelt_types::{Result, Timestamp};
use tokio::time::sleep;

use super::outside;
use crate::objects::{pipe, stage};
use crate::session::context::StatementContext;
use crate::session::services::Services;

const INTERVAL: Duration = Duration::from_secs(1);
/// Looking takes at most one part of the time in this many, however many files there are.
const RESTS: u32 = 10;
const AFTER_A_FAULT: Duration = Duration::from_secs(30);

pub fn follows_files(object: &Object) -> bool {
    match &object.kind {
        Kind::Pipe(pipe) => pipe.is_automatic && !pipe.is_paused,
        Kind::Stage(stage) => stage.is_automatic && stage.has_directory,
        Kind::ExternalTable(table) => table.is_automatic,
        Kind::Database
        | Kind::Schema
        | Kind::Table(_)
        | Kind::View(_)
        | Kind::DynamicTable(_)
        | Kind::Stream(_)
        | Kind::Procedure(_)
        | Kind::Function(_)
        | Kind::Sequence(_)
        | Kind::FileFormat(_)
        | Kind::Secret(_)
        | Kind::Source(_)
        | Kind::Tag(_)
        | Kind::Policy(_)
        | Kind::Task(_) => false,
    }
}

pub async fn look_if_due(services: &Arc<Services>) {
    if services.watcher.is_due.swap(false, Ordering::Relaxed) {
        outside::follow_all(services).await;
        look(services).await;
    }
}

/// False if nothing follows any files.
async fn look(services: &Arc<Services>) -> bool {
    let catalog = services.database.state().catalog;
    let watcher = &services.watcher;
    let followers = catalog.all().filter(|it| {
        follows_files(it)
            && catalog.live(it.id).is_some()
            && !outside::reads_bucket(services, &catalog, it)
    });
    let followers = Vec::from_iter(followers.cloned());
    watcher.faults.lock().retain(|id, _| {
        catalog.live(*id).is_some_and(|it| follows_files(it) || it.properties.iceberg.is_some())
    });
    for object in &followers {
        let now = services.database.clock.now();
        let is_recent = watcher
            .faults
            .lock()
            .get(&object.id)
            .is_some_and(|(_, at)| now.since(*at) < AFTER_A_FAULT);
        if !is_recent || services.database.clock.is_simulated() {
            watcher.note(object, follow_files(services, object).await, now);
        }
    }
    !followers.is_empty()
}

/// Polls until `end`, and sleeps for as long as there is nothing to poll for.
pub async fn on_real_clock(services: &Arc<Services>, end: Timestamp) {
    loop {
        let changed = pin!(services.scheduler.wake.notified());
        let started = Instant::now();
        let has_followers = look(services).await;
        let left = end.since(services.database.clock.now());
        if left.is_zero() {
            return;
        }
        let pause = (started.elapsed() * RESTS).clamp(INTERVAL, AFTER_A_FAULT);
        tokio::select! {
            () = sleep(if has_followers { pause.min(left) } else { left }) => {}
            () = changed, if !has_followers => {}
        }
    }
}

/// Takes in what is new for a pipe, a directory or an external table. It waits for no lock.
pub async fn follow_files(services: &Arc<Services>, object: &Arc<Object>) -> Result<()> {
    let mut cx = StatementContext::as_owner(services, &services.database.state().catalog, object);
    cx.session.settings.lock_timeout = Duration::ZERO;
    if let Kind::Pipe(pipe) = &object.kind {
        pipe::run_pipe(&cx, object, pipe, None).await.map(drop)
    } else {
        stage::refresh_register(&mut cx, object.id, "", true).await.map(drop)
    }
}
