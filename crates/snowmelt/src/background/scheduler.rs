//! Runs the refreshes and the tasks that fall due: in the background, or inside SYSTEM$WAIT.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join4;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use snowmelt_catalog::RunRecord;
use snowmelt_database::State;
use snowmelt_refresh::coasting;
use snowmelt_refresh::run::Report;
use snowmelt_refresh::schedule::{self, Tick};
use snowmelt_types::{Result, Timestamp};
use tokio::time::sleep;

use super::graph_run::start_run;
use super::triggers::{self, Outlook};
use super::{maintenance, outside, polling, sources};
use crate::session::services::{Background, Services};
use crate::session::tasks::graph_run::GraphRun;

/// A real clock can be stepped or a machine suspended, so no sleep is trusted for longer.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);
/// How many entries a simulated wait gathers before it stores them.
const NOTES_PER_COMMIT: usize = 10_000;

pub struct BackgroundWork;

#[async_trait]
impl Background for BackgroundWork {
    fn start(&self, run: Arc<GraphRun>) {
        start_run(run);
    }

    async fn finish(&self, run: &GraphRun) -> Result<RunRecord> {
        until(&run.services, run.over()).await
    }

    async fn wait(&self, services: &Arc<Services>, duration: Duration) -> Result<()> {
        wait(services, duration).await
    }
}

/// Runs until the database closes.
pub async fn in_background(services: Arc<Services>) {
    let work = async {
        while let Err(error) = on_real_clock(&services, Timestamp::MAX).await {
            tracing::warn!(%error, "the scheduler failed, and will start again");
            sleep(Duration::from_secs(1)).await;
        }
    };
    services
        .database
        .closing
        .run_until_cancelled(join4(
            work,
            polling::on_real_clock(&services, Timestamp::MAX),
            outside::on_real_clock(&services, Timestamp::MAX),
            sources::on_real_clock(&services, Timestamp::MAX),
        ))
        .await;
}

async fn wait(services: &Arc<Services>, duration: Duration) -> Result<()> {
    if services.schedules_in_background {
        sleep(duration).await;
        Ok(())
    } else if services.database.clock.is_simulated() {
        on_simulated_clock(services, duration).await
    } else {
        let end = services.database.clock.now().plus(duration);
        let waited = join4(
            on_real_clock(services, end),
            polling::on_real_clock(services, end),
            outside::on_real_clock(services, end),
            sources::on_real_clock(services, end),
        )
        .await
        .0;
        outside::publish_all(services).await;
        waited
    }
}

/// Awaits the end of a task's run. A simulated clock moves on for as long as that run waits.
async fn until<T>(services: &Arc<Services>, over: impl Future<Output = T>) -> Result<T> {
    if !services.database.clock.is_simulated() {
        return Ok(over.await);
    }
    let mut over = pin!(over);
    let _alone = tokio::select! {
        ended = &mut over => return Ok(ended),
        alone = services.scheduler.moving_clock.lock() => alone,
    };
    let (start, mut quiet) = (services.database.clock.now(), None);
    loop {
        services.runner.alarms.settled(&services.database.locks).await;
        if let Some(ended) = (&mut over).now_or_never() {
            if services.database.clock.now() > start {
                drop(quiet);
                keep_time(services).await?;
            }
            return Ok(ended);
        }
        if !simulate_step(services, Timestamp::MAX, &mut quiet).await? {
            return Ok(over.await);
        }
    }
}

async fn on_simulated_clock(services: &Arc<Services>, duration: Duration) -> Result<()> {
    let _alone = services.scheduler.moving_clock.lock().await;
    let end = services.database.clock.now().plus(duration);
    services.watcher.look_soon();
    sources::catch_up_all(services).await;
    let mut quiet = None;
    loop {
        services.runner.alarms.settled(&services.database.locks).await;
        if !simulate_step(services, end, &mut quiet).await? {
            break;
        }
    }
    // Its snapshot would keep expired files alive.
    drop(quiet);
    services.database.clock.advance_to(end);
    outside::publish_all(services).await;
    keep_time(services).await
}

/// Even with nothing to store, a commit is how a simulated time survives a restart.
async fn keep_time(services: &Arc<Services>) -> Result<()> {
    services.database.edit().await.commit().await?;
    maintenance::sweep(services).await
}

/// Does the next thing: at one instant new files come first, then refreshes, then the tasks that were waiting, and
/// then new runs. False if nothing is left to do up to `end`. `quiet` is the state since which only refreshes have run.
async fn simulate_step(
    services: &Arc<Services>,
    end: Timestamp,
    quiet: &mut Option<State>,
) -> Result<bool> {
    services.database.save_beyond(NOTES_PER_COMMIT).await?;
    polling::look_if_due(services).await;
    let refresh = match refresh_tick(services).await? {
        Tick::Started(run) => return run.await.map(|_| true),
        Tick::Next(next) => next,
    };
    let alarms = &services.runner.alarms;
    if alarms.ring(services.database.clock.now()) {
        *quiet = None;
        return Ok(true);
    }
    let tasks = task_tick(services).await;
    if tasks.has_started {
        *quiet = None;
        return Ok(true);
    }
    let horizon = [tasks.next, alarms.next()].into_iter().flatten().fold(end, Ord::min);
    let state = State { at: services.database.clock.now(), ..services.database.state() };
    quiet.take_if(|it| !it.catalog.has_same_objects(&state.catalog));
    let quiet = quiet.get_or_insert(state);
    if horizon < Timestamp::MAX && refresh.is_some_and(|next| next < horizon) {
        coasting::coast(&services.refresher, quiet, horizon).await?;
    }
    let next = [refresh, tasks.next, alarms.next()].into_iter().flatten().min();
    Ok(next
        .filter(|next| *next <= end)
        .map(|next| services.database.clock.advance_to(next))
        .is_some())
}

async fn refresh_tick(
    services: &Arc<Services>,
) -> Result<Tick<impl Future<Output = Result<Report>> + use<>>> {
    let _alone = services.scheduler.ticking.lock().await;
    schedule::tick(&services.refresher).await
}

async fn task_tick(services: &Arc<Services>) -> Outlook {
    let _alone = services.scheduler.ticking.lock().await;
    triggers::tick(services).await
}

async fn on_real_clock(services: &Arc<Services>, end: Timestamp) -> Result<()> {
    let mut runs = FuturesUnordered::new();
    loop {
        let changed = pin!(services.scheduler.wake.notified());
        let refresh = refresh_tick(services).await?;
        let tasks = task_tick(services).await;
        let next = match refresh {
            Tick::Started(run) => {
                runs.push(run);
                continue;
            }
            Tick::Next(_) if tasks.has_started && services.database.clock.now() < end => continue,
            Tick::Next(next) => next.into_iter().chain(tasks.next).fold(end, Ord::min),
        };
        let now = services.database.clock.now();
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
            Some(ended) = runs.next() => save(services, ended).await,
        }
    }
    while let Some(ended) = runs.next().await {
        save(services, ended).await;
    }
    services.runner.alarms.settled(&services.database.locks).await;
    Ok(())
}

/// A disk that fails now must not stop the runs that are under way.
async fn save(services: &Arc<Services>, ended: Result<Report>) {
    if let Err(error) = ended.and(services.database.save().await) {
        tracing::warn!(%error, "could not store the history of a scheduled refresh");
    }
}
