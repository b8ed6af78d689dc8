//! Takes a source's turn, and commits what its follower gathers.

use std::sync::Arc;
use std::time::Duration;

use snowmelt_catalog::{Catalog, Id, Object, Secret, Source, SourcePosition, mirrors_of};
use snowmelt_database::Edit;
use snowmelt_database::output::Output;
use snowmelt_postgres::{Batch, Follower, Link};
use snowmelt_sql::statement::CreateMode;
use snowmelt_types::{Error, ErrorKind, Result};
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};

use super::slots::{check_no_gap, login, own_slot};
use crate::objects::table;
use crate::session::context::{StatementContext, created};
use crate::session::services::Services;
use crate::session::sources::LiveSource;

/// How long a statement tries again while something is only in use, and the pause between its tries.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(20), Duration::from_millis(100));

/// The follower is out of its place meanwhile, so that a failure or a cancellation leaves none.
struct Turn {
    source: Id,
    follower: Follower,
    mirrors: Vec<Arc<Object>>,
    place: Place,
}

struct Place(OwnedMutexGuard<Option<Follower>>, LiveSource);

impl Drop for Place {
    fn drop(&mut self) {
        self.1.activity.lock().is_copying = false;
    }
}

fn link(services: &Services, (source, secret): (Source, Secret)) -> Result<Link> {
    Link::new(&services.roots.network.hosts, source, secret)
}

impl Turn {
    /// `new` is a mirror that is about to be created. With no mirror at all there is no turn, and the slot goes.
    async fn take(
        services: &Arc<Services>,
        source: Id,
        new: Option<&Object>,
    ) -> Result<Option<Self>> {
        let live = services.sources.get(source);
        let mut place = Place(live.follower.clone().lock_owned().await, live);
        let (kept, catalog) = (place.0.take(), services.database.state().catalog);
        let mut mirrors = mirrors_of(&catalog, source);
        if let Some(new) = new {
            mirrors.retain(|old| old.key() != new.key());
            mirrors.insert(mirrors.partition_point(|old| old.id < new.id), Arc::new(new.clone()));
        }
        if mirrors.is_empty() {
            drop(kept);
            return give_up_slot(services, &catalog, source).await.map(|()| None);
        }
        check_no_gap(services, &catalog, source)?;
        let link = link(services, login(services, &catalog, source)?)?;
        let follower = match kept {
            Some(kept) if kept.serves(&link, &mirrors) => kept,
            other => {
                if let Some(other) = other {
                    other.close().await;
                }
                let own = (source, services.sources.home.unwrap_or(0));
                Follower::open(&services.database, link, own, &mirrors, place.1.activity.clone())
                    .await?
            }
        };
        Ok(Some(Self { source, follower, mirrors, place }))
    }

    fn apply(&self, mut batch: Batch, edit: &mut Edit) -> Result<()> {
        let is_same = |old: &Arc<Object>| {
            edit.catalog.live(old.id).is_some_and(|now| {
                now.properties.mirror == old.properties.mirror && now.layout() == old.layout()
            })
        };
        if edit.catalog.live(self.source).is_none() || !self.mirrors.iter().all(is_same) {
            return Err(Error::new(
                ErrorKind::Locked,
                "The source or one of its tables was altered meanwhile.",
            ));
        }
        for (id, layout) in std::mem::take(&mut batch.layouts) {
            if let Some(object) =
                edit.catalog.get(id).filter(|it| it.layout() != Some(&layout)).cloned()
            {
                let mut altered = Object::clone(&object);
                for (name, _) in altered.properties.mirror.iter_mut().flat_map(|it| &mut it.types) {
                    let old = object.layout().and_then(|old| old.find(name));
                    let renamed =
                        old.and_then(|old| layout.columns.iter().find(|it| it.id == old.id));
                    renamed.into_iter().for_each(|column| name.clone_from(&column.name));
                }
                table::put_followed(&mut edit.catalog, altered, layout)?;
            }
        }
        batch.apply(edit);
        Ok(())
    }

    async fn advance(
        &mut self,
        services: &Services,
        end: Option<snowmelt_catalog::Lsn>,
    ) -> Result<()> {
        let Some(batch) = Box::pin(self.follower.gather(end)).await? else { return Ok(()) };
        let mut edit = services.database.edit().await;
        self.apply(batch, &mut edit)?;
        let catalog = edit.commit().await?.catalog;
        self.mirrors =
            Vec::from_iter(self.mirrors.iter().filter_map(|it| catalog.get(it.id).cloned()));
        self.follower.confirm(&self.mirrors);
        Ok(())
    }

    /// Where nothing will go on reading, an open stream would only keep PostgreSQL from shutting down.
    async fn end(mut self, goes_on: bool) {
        self.place.1.activity.lock().fault = None;
        match goes_on {
            true => *self.place.0 = Some(self.follower),
            false => self.follower.close().await,
        }
    }
}

fn is_followed(services: &Services, source: Id) -> bool {
    let catalog = services.database.state().catalog;
    services.schedules_in_background
        && catalog.live(source).and_then(|it| it.source()).is_some_and(|it| !it.is_suspended)
}

async fn give_up_slot(services: &Arc<Services>, catalog: &Catalog, source: Id) -> Result<()> {
    if let Some(slot) = own_slot(services, catalog, source) {
        drop_slot(services, login(services, catalog, source)?, &slot).await?;
        let mut edit = services.database.edit().await;
        edit.catalog.change_positions(source, [SourcePosition::removal()]);
        edit.commit().await?;
    }
    *services.sources.get(source).activity.lock() = Default::default();
    Ok(())
}

/// Whether a statement that began at `start` is to try again after this.
async fn tries_again(failure: Option<&Error>, start: Instant) -> bool {
    let is_passing = failure.is_some_and(|error| error.kind() == ErrorKind::Locked)
        && start.elapsed() < PATIENCE.0;
    if is_passing {
        sleep(PATIENCE.1).await;
    }
    is_passing
}

/// Creates a mirror together with its first rows. The source's other mirrors catch up with those.
pub async fn create_with_rows(
    cx: &mut StatementContext,
    source: Id,
    object: Object,
    mode: CreateMode,
) -> Result<Output> {
    let start = Instant::now();
    loop {
        let outcome = try_to_create(cx, source, &object, mode).await;
        let failure = outcome.as_ref().err();
        if !tries_again(failure, start).await {
            return outcome;
        }
    }
}

async fn try_to_create(
    cx: &mut StatementContext,
    source: Id,
    object: &Object,
    mode: CreateMode,
) -> Result<Output> {
    let uncopied = || Error::internal("a new mirror was not copied");
    let mut turn = Turn::take(&cx.services, source, Some(object)).await?.ok_or_else(uncopied)?;
    let batch = Box::pin(turn.follower.gather(None)).await?.ok_or_else(uncopied)?;
    let lacks_identity = batch.without_identity.contains(&object.id);
    let output = cx
        .create(object.clone(), mode, |edit| {
            edit.storage.create_table(object.table_id());
            turn.apply(batch, edit)
        })
        .await?;
    let catalog = cx.database.state().catalog;
    if catalog.get(object.id).is_none() {
        return Ok(output);
    }
    let _committed = cx.commit_guard.raise();
    turn.follower.confirm(&mirrors_of(&catalog, source));
    turn.end(is_followed(&cx.services, source)).await;
    match lacks_identity {
        true => Output::status(format!(
            "{} PostgreSQL refuses to update this table, or delete from it, while it is published without a replica identity. \
             If it needs to, give it a primary key there, or REPLICA IDENTITY FULL.",
            created(object)
        )),
        false => Ok(output),
    }
}

/// Returns once the mirrors hold all that PostgreSQL had committed.
pub async fn catch_up(services: &Arc<Services>, source: Id) -> Result<()> {
    let attempt = async || {
        let Some(mut turn) = Turn::take(services, source, None).await? else { return Ok(()) };
        let end = turn.follower.end_of_log().await?;
        turn.advance(services, Some(end)).await?;
        while !turn.follower.has_reached(end) {
            turn.advance(services, Some(end)).await?;
        }
        turn.end(is_followed(services, source)).await;
        Ok(())
    };
    let start = Instant::now();
    loop {
        let outcome = attempt().await;
        let failure = outcome.as_ref().err();
        if !tries_again(failure, start).await {
            return outcome.inspect_err(|error| {
                services.sources.get(source).activity.lock().fault = Some(error.clone())
            });
        }
    }
}

/// Commits what comes in a moment, and keeps the connections for the next.
pub async fn follow_briefly(services: &Arc<Services>, source: Id) -> Result<()> {
    if let Some(mut turn) = Turn::take(services, source, None).await? {
        turn.advance(services, None).await?;
        turn.end(true).await;
    }
    Ok(())
}

/// Finds how much of its log PostgreSQL keeps for a source that is not being read.
pub async fn measure(services: &Arc<Services>, source: Id) -> Result<()> {
    let catalog = services.database.state().catalog;
    if let Some(slot) = own_slot(services, &catalog, source) {
        let link = link(services, login(services, &catalog, source)?)?;
        let bytes = snowmelt_postgres::retained_bytes(&link, &slot).await?;
        services.sources.get(source).activity.lock().retained_bytes = bytes;
    }
    Ok(())
}

pub async fn hang_up(services: &Services, source: Id) {
    let live = services.sources.get(source);
    let mut place = live.follower.lock().await;
    if let Some(follower) = place.take() {
        follower.close().await;
    }
}

pub async fn drop_slot(services: &Services, login: (Source, Secret), slot: &str) -> Result<()> {
    snowmelt_postgres::drop_slot(&link(services, login)?, slot).await
}
