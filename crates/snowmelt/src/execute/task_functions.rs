//! The SYSTEM$ functions of tasks.

use std::sync::Arc;

use serde_json::Value as Json;
use snowmelt_types::{Error, QualifiedName, Result};

use super::Context;
use super::resolver::Resolver;
use crate::catalog::Id;
use crate::tasks::graph::{self, Graph};
use crate::tasks::listings::uuid;
use crate::tasks::options;
use crate::tasks::step::Step;

const MAX_RETURN_BYTES: usize = 10_000;

/// What a function asks to have done once its query is bound.
#[derive(Clone, Copy)]
pub enum TaskRequest {
    Enable(Id),
    Cancel(Id),
}

type Text = Result<Option<String>>;

impl Resolver<'_> {
    fn step(&self) -> Result<&Arc<Step>> {
        let outside = || Error::invalid("This function can be called only by a running task.");
        self.session.task.as_ref().ok_or_else(outside)
    }

    pub fn request(&self, name: &QualifiedName, request: fn(Id) -> TaskRequest) -> Text {
        let request = request(self.state.catalog.task(name)?.id);
        self.uses.borrow_mut().task_requests.push(request);
        Ok(Some(match request {
            TaskRequest::Enable(_) => format!("Resumed the task {} and its dependents.", name.name),
            TaskRequest::Cancel(_) => format!("Cancelled any runs of the task {}.", name.name),
        }))
    }

    pub fn set_return_value(&self, value: Option<String>) -> Text {
        if value.as_ref().is_some_and(|text| text.len() > MAX_RETURN_BYTES) {
            return Err(Error::data(format!(
                "A return value has at most {MAX_RETURN_BYTES} bytes."
            )));
        }
        self.step()?.return_value.lock().clone_from(&value);
        Ok(value)
    }

    pub fn predecessor_return_value(&self, name: Option<&str>) -> Text {
        let step = self.step()?;
        let (run, task) = (step.graph_run(), &step.task);
        let mut ancestors = run.graph.ancestors(task.id).split_off(1);
        ancestors.retain(|it| {
            let is_wanted =
                name.map_or(task.parents().any(|id| id == it.id), |name| it.name == name);
            is_wanted && (it.is_started() || it.is_root())
        });
        match (&ancestors[..], name) {
            ([only], _) => {
                Ok(run.ended.lock().get(&only.id).and_then(|it| it.return_value.clone()))
            }
            (_, Some(name)) => {
                Err(Error::invalid(format!("'{name}' is no started predecessor of {}.", task.name))
                    .with_hint(
                        "The name is unqualified and case-sensitive, so usually in capitals.",
                    ))
            }
            (_, None) => Err(Error::invalid(format!(
                "The task {} has not exactly one started predecessor, so name the one that is meant.",
                task.name
            ))),
        }
    }

    pub fn graph_config(&self, path: Option<&str>) -> Text {
        let config = self.step()?.graph_run().entry.lock().attempt.config.clone();
        let (Some(text), Some(path)) = (&config, path) else { return Ok(config) };
        let config = options::config(text)?;
        let steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
        let found =
            steps.map(|step| step.trim_matches(['"', '\''])).try_fold(&config, |value, step| {
                if value.is_array() {
                    value.get(step.parse::<usize>().ok()?)
                } else {
                    value.get(step)
                }
            });
        Ok(match found {
            None | Some(Json::Null) => None,
            Some(Json::String(text)) => Some(text.clone()),
            Some(other) => Some(other.to_string()),
        })
    }

    pub fn runtime_info(&self, key: &str) -> Text {
        let step = self.step()?;
        let run = step.graph_run();
        let attempt = run.entry.lock().attempt.clone();
        let progress = run.catalog.task_progress.get(&run.root.id);
        let success = progress.and_then(|progress| progress.last_success.clone());
        Ok(match &*key.to_ascii_uppercase() {
            "CURRENT_TASK_NAME" => Some(run.name_of(&step.task).to_string()),
            "CURRENT_ROOT_TASK_NAME" => Some(run.name_of(&run.root).to_string()),
            "CURRENT_ROOT_TASK_UUID" => Some(uuid(run.root.id)),
            "CURRENT_TASK_GRAPH_RUN_GROUP_ID" => Some(attempt.group),
            "CURRENT_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP" => {
                Some(attempt.first_scheduled.to_string())
            }
            "LAST_SUCCESSFUL_TASK_GRAPH_RUN_GROUP_ID" => success.map(|(group, _)| group),
            "LAST_SUCCESSFUL_TASK_GRAPH_ORIGINAL_SCHEDULED_TIMESTAMP" => {
                success.map(|(_, at)| at.to_string())
            }
            "CURRENT_TASK_GRAPH_ID" | "CURRENT_TASK_GRAPH_NAME" => None,
            _ => {
                return Err(Error::invalid(format!(
                    "'{key}' is no key of SYSTEM$TASK_RUNTIME_INFO."
                )));
            }
        })
    }
}

impl Context {
    pub(super) async fn grant_requests(&self, requests: &[TaskRequest]) -> Result<()> {
        for request in requests {
            match *request {
                TaskRequest::Enable(id) => {
                    let mut edit = self.database.edit().await;
                    let tasks = Graph::around(&edit.catalog, id).descendants(id);
                    graph::resume(&mut edit.catalog, &tasks, self.database.clock.now())?;
                    edit.commit().await?;
                }
                TaskRequest::Cancel(id) => {
                    let database = &self.database;
                    for run in database.runner.under_way() {
                        // A root stands for its whole graph.
                        let (steps, is_whole) = (run.steps.lock(), run.root.id == id);
                        let chosen = steps.values().filter(|step| is_whole || step.task.id == id);
                        chosen.for_each(|step| step.cancel());
                        if is_whole {
                            run.cancelled.cancel();
                        }
                    }
                }
            }
        }
        Ok(())
    }
}
