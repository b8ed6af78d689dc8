//! One run of one task.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use snowmelt_catalog::Task;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::alarms::Hold;
use super::graph_run::GraphRun;

pub struct TaskRun {
    run: Weak<GraphRun>,
    pub task: Task,
    pub return_value: Mutex<Option<String>>,
    /// An alert's, once its condition has run.
    pub condition_query_id: Mutex<Option<String>>,
    pub key: u64,
    pub hold: Hold,
    pub cancelled: CancellationToken,
}

impl TaskRun {
    pub fn new(run: &Arc<GraphRun>, task: Task) -> Arc<Self> {
        let runner = &run.services.runner;
        let task_run = Arc::new(Self {
            run: Arc::downgrade(run),
            task,
            return_value: None.into(),
            condition_query_id: None.into(),
            key: runner.new_key(),
            hold: Arc::new(Some(runner.alarms.busy()).into()),
            cancelled: run.cancelled.child_token(),
        });
        run.steps.lock().insert(task_run.task.id, task_run.clone());
        task_run
    }

    pub fn graph_run(&self) -> Arc<GraphRun> {
        self.run.upgrade().expect("a run waits for its steps")
    }

    /// For a step that its run still lists.
    pub fn cancel(&self) {
        self.hold.lock().get_or_insert_with(|| self.graph_run().services.runner.alarms.busy());
        self.cancelled.cancel();
    }

    /// SYSTEM$WAIT in the body. It lets the clock move, but does not move it.
    pub async fn wait(&self, duration: Duration) {
        let services = self.graph_run().services.clone();
        if !services.database.clock.is_simulated() {
            return sleep(duration).await;
        }
        let alarm = services.runner.alarms.at(services.database.clock.now().plus(duration));
        self.hold.lock().take();
        *self.hold.lock() = alarm.await;
    }
}
