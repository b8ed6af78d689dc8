//! EXECUTE TASK, and the session in which a task runs.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use snowmelt_functions::cast_value;
use snowmelt_sql::statement::{Execution, ParameterChange};
use snowmelt_sql::{Source, parse_expression};
use snowmelt_types::{ColumnType, Error, ErrorKind, ObjectName, OptionValue, Result, Timestamp};

use super::Context;
use super::resolver::Uses;
use crate::catalog::{Catalog, Task};
use crate::database::Database;
use crate::output::{Listing, Output};
use crate::schedule;
use crate::tasks::history::{self, Cause, Entry, Log, Status};
use crate::tasks::listings::word;
use crate::tasks::run::Run;
use crate::tasks::step::Step;
use crate::tasks::{graph, options};

impl Context {
    /// A fresh session in the task's schema, with its owner's role and its warehouse.
    pub fn for_task(
        database: &Arc<Database>,
        catalog: &Catalog,
        task: &Task,
        step: Option<Arc<Step>>,
    ) -> Self {
        let mut session = Self::new(database.clone());
        session.namespace = catalog.task_name(task).namespace();
        session.role.clone_from(&task.owner);
        session.warehouse = task.definition.option(options::WAREHOUSE).map(String::from);
        session.task = step;
        session
    }

    /// NULL does not hold.
    pub fn test_condition(&self, task: &Task) -> Result<(bool, Uses)> {
        let Some(text) = &task.definition.condition else { return Ok((true, Uses::default())) };
        let condition = parse_expression(text)?;
        let (value, uses) = self.bind(&self.state()?, |binder| binder.constant(&condition))?;
        Ok((cast_value(&value, ColumnType::Boolean)? == ScalarValue::from(true), uses))
    }

    /// Also renews the streams that it finds empty.
    pub async fn check_condition(&self, task: &Task) -> Result<bool> {
        let (holds, uses) = self.test_condition(task).map_err(|error| error.context("In WHEN"))?;
        self.renew_streams(&uses).await.map(|()| holds)
    }

    pub async fn run_body(&mut self, task: &Task) -> Result<()> {
        let parameters = task.definition.options.iter().filter(|(it, _)| !options::is_property(it));
        let parameters =
            parameters.map(|(name, text)| (name.clone(), OptionValue::Text(text.clone())));
        self.settings = self.settings.changed(&ParameterChange::Set(parameters.collect()))?;
        let body = Source::new(&task.definition.body);
        let mut output = self.execute(&body, Default::default(), std::future::pending()).await?;
        while output.batches.try_next().await?.is_some() {}
        match self.transaction.take() {
            Some(_) => Err(Error::invalid("The task left a transaction open. It was rolled back.")),
            None => Ok(()),
        }
    }

    pub fn last_query_id(&self) -> Option<String> {
        self.results.id(-1)
    }

    pub(super) async fn execute_task(
        &mut self,
        name: &ObjectName,
        how: &Execution,
    ) -> Result<Output> {
        let awaits = matches!(how, Execution::New { awaits: true, .. });
        if awaits && self.task.is_some() {
            return Err(Error::unsupported("AWAIT inside a task").with_hint("Use AFTER instead."));
        }
        let run = self.plan_run(name, how).await?;
        let (database, name) = (&self.database, run.name_of(&run.root));
        if let Some(step) = &self.task {
            step.graph_run().start_another(run);
        } else if !database.runner.try_start(&run, !awaits) {
            if awaits {
                let problem = format!("The task '{name}' cannot start now: a run is under way.");
                return Err(Error::new(ErrorKind::Locked, problem));
            }
        } else if awaits {
            self.unfinished.extend((!database.schedules_in_background).then(|| run.clone()));
            return awaited(schedule::until(database, run.over()).await?);
        } else if !database.schedules_in_background {
            self.unfinished.push(run);
            self.finish_runs().await?;
        }
        Output::status(format!("Task {} is scheduled to run immediately.", name.name))
    }

    /// Without a background scheduler, runs end before the next statement, as do those that they
    /// start. Inside a transaction they may need its locks, so then they end after it.
    pub(super) async fn finish_runs(&mut self) -> Result<()> {
        if self.transaction.is_some() && !self.unfinished.is_empty() {
            self.database.runner.alarms.settled(&self.database.locks).await;
            return Ok(());
        }
        while let Some(run) = self.unfinished.pop() {
            schedule::until(&self.database, run.over()).await?;
            self.unfinished.append(&mut run.started_runs.lock());
        }
        Ok(())
    }

    async fn plan_run(&mut self, name: &ObjectName, how: &Execution) -> Result<Arc<Run>> {
        let (name, mut edit) = (self.namespace.qualify(name)?, self.database.edit().await);
        let (task, now) = (edit.catalog.task(&name)?.clone(), self.database.clock.now());
        if !task.is_root() {
            let problem = format!("EXECUTE TASK needs the root of a graph, and '{name}' is none.");
            return Err(Error::invalid(problem));
        }
        graph::commit(&mut edit.catalog, task.id, now)?;
        let catalog = edit.publish().catalog;
        let run = Run::new(&self.database, &catalog, catalog.task(&name)?, Cause::Execute, now);
        match how {
            Execution::New { config: None, .. } => {}
            Execution::New { config: Some(overlay), .. } => {
                let stored = task.definition.option(options::CONFIG);
                let mut config = options::config(stored.unwrap_or("{}"))?;
                options::merge(&mut config, options::config(overlay)?);
                run.entry.lock().attempt.config = Some(config.to_string());
            }
            Execution::Retry(group) => resume_failed(&run, group.as_deref(), now).await?,
        }
        Ok(Arc::new(run))
    }
}

/// Makes `run` the next attempt at one that failed.
async fn resume_failed(run: &Run, group: Option<&str>, now: Timestamp) -> Result<()> {
    let (database, root) = (&run.database, &run.root);
    let refuse =
        |why: &str| Error::invalid(format!("The task {} has no run to retry: {why}.", root.name));
    let since = now.minus(history::KEPT);
    let mut graphs =
        history::read(database, Log::Graphs, Some(root.id), since..Timestamp::MAX).await?;
    let is_wanted = |entry: &Entry| group.is_none_or(|group| group == entry.attempt.group);
    let last = graphs.find(|entry| entry.as_ref().map_or(true, is_wanted)).transpose()?;
    let last = last.filter(|last| last.attempt.first_scheduled >= since);
    let Entry { attempt, status, .. } =
        last.ok_or_else(|| refuse("none began in the last 14 days"))?;
    let is_retrying = |other: &Arc<Run>| other.entry.lock().attempt.group == attempt.group;
    if !status.is_error() {
        return Err(refuse("that run did not fail"));
    } else if attempt.version != root.version {
        return Err(refuse("its graph has changed since"));
    } else if database.runner.under_way().iter().any(is_retrying) {
        return Err(refuse("that run is being retried"));
    }
    let range = attempt.first_scheduled..Timestamp::MAX;
    for entry in history::read(database, Log::Tasks, None, range).await? {
        let entry = entry?;
        if entry.attempt.group == attempt.group {
            run.ended.lock().entry(entry.task).or_insert(entry);
        }
    }
    run.follow(attempt, Cause::ManualRetry);
    Ok(())
}

fn awaited(entry: Entry) -> Result<Output> {
    let (name, state) = (&entry.name.name, word(entry.status).unwrap_or_default());
    if entry.status.is_error() {
        let kind =
            if entry.status == Status::Cancelled { ErrorKind::Cancelled } else { ErrorKind::Data };
        let cause = entry.error.as_ref().map_or(String::new(), |(task, failure)| {
            format!(" Task {task} ended with error {}: {}", failure.code, failure.message)
        });
        return Err(Error::new(kind, format!("The run of task {name} ended as {state}.{cause}")));
    }
    Listing::of(&[()])
        .constant("MESSAGE", &format!("The run of task {name} ended as {state}."))
        .constant("GRAPH_RUN_GROUP_ID", &entry.attempt.group)
        .constant("STATUS", &state)
        .finish()
}
