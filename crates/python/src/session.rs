//! A session belongs to a task, which takes jobs in turn. So any thread can use it, and so can a procedure, which has
//! its caller's session only on loan.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::BoxFuture;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use snowmelt::arrow::array::RecordBatch;
use snowmelt::{Answer, Script, Statement};
use snowmelt_server::bound_values;
use tokio::sync::{Mutex, mpsc, oneshot};

use crate::table::{Table, imported};
use crate::waiting::{Failure, Result, wait};

/// `None` ends the session.
type Job = Option<Box<dyn for<'a> FnOnce(&'a mut snowmelt::Session) -> BoxFuture<'a, ()> + Send>>;

pub async fn serve(session: &mut snowmelt::Session, jobs: &mut mpsc::UnboundedReceiver<Job>) {
    while let Some(Some(job)) = jobs.recv().await {
        job(session).await;
    }
}

#[pyclass(frozen)]
pub struct Session(mpsc::UnboundedSender<Job>);

impl Session {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Job>) {
        let (sender, jobs) = mpsc::unbounded_channel();
        (Self(sender), jobs)
    }

    fn run<T: Send + 'static>(
        &self,
        py: Python,
        work: impl for<'a> FnOnce(&'a mut snowmelt::Session) -> BoxFuture<'a, Result<T>>
        + Send
        + 'static,
    ) -> PyResult<T> {
        let (mut sender, outcome) = oneshot::channel();
        let job: Job = Some(Box::new(|session| {
            Box::pin(async move {
                tokio::select! {
                    biased;
                    () = sender.closed() => {}
                    outcome = work(session) => drop(sender.send(outcome)),
                }
            })
        }));
        self.0.send(job).map_err(|_| Failure::closed())?;
        wait(py, async { outcome.await.map_err(|_| Failure::closed())? })
    }
}

/// Columns that are all called as the table's are put in its order, since `append` goes by position.
async fn in_order(
    session: &mut snowmelt::Session,
    table: &str,
    batches: Vec<RecordBatch>,
) -> Result<Vec<RecordBatch>> {
    let described =
        session.describe(Statement::new("SELECT * FROM IDENTIFIER(?)").bind(table)).await;
    let (Ok(rows), Some(first)) = (described, batches.first()) else { return Ok(batches) };
    let names = Vec::from_iter(rows.columns().iter().map(|it| it.name()));
    let place = |name: &str| {
        names
            .iter()
            .position(|it| *it == name)
            .or(names.iter().position(|it| it.to_uppercase() == name.to_uppercase()))
    };
    let fields = first.schema_ref().fields();
    let places = Vec::from_iter(fields.iter().map(|it| place(it.name())));
    let distinct = HashSet::<_>::from_iter(places.iter().flatten());
    if distinct.len() < places.len() {
        // By position, a column must not land in another than its namesake.
        let stray = places.iter().enumerate().find_map(|(at, place)| place.filter(|it| *it != at));
        let Some(place) = stray else { return Ok(batches) };
        let given = Vec::from_iter(fields.iter().map(|it| it.name().as_str())).join(", ");
        return Err(Failure::misuse(&format!(
            "The columns {given} fit {table} neither by name nor by position, where {} is column {}.",
            names[place],
            place + 1
        )));
    }
    let mut order = Vec::from_iter(0..places.len());
    order.sort_by_key(|column| places[*column]);
    Ok(batches.iter().map(|batch| batch.project(&order)).collect::<std::result::Result<_, _>>()?)
}

#[pymethods]
impl Session {
    /// `bindings` is JSON, as Snowflake's SQL API takes it. Without any, `sql` may be a script.
    fn execute(&self, py: Python, sql: String, bindings: Option<String>) -> PyResult<Table> {
        self.run(py, |session| {
            Box::pin(async move {
                let bindings = bindings
                    .as_deref()
                    .map(serde_json::from_str)
                    .transpose()
                    .map_err(|cause| Failure::misuse(&format!("{cause}.")))?;
                let Some(values) = bound_values(bindings)? else {
                    return Ok(Table(session.execute(&sql).await?));
                };
                let mut script = Script::new();
                script.push(&sql);
                match (script.finish(), script.finish()) {
                    (Some(statement), None) => {
                        let rows = session.query(statement.bind_columns(values)?).await?;
                        Ok(Table(rows.into_answer().await?))
                    }
                    _ => Err(Failure::misuse("Parameters are for exactly one statement.")),
                }
            })
        })
    }

    fn append(&self, py: Python, table: String, stream: &Bound<PyCapsule>) -> PyResult<u64> {
        let batches = imported(stream)?;
        self.run(py, |session| {
            Box::pin(async move {
                let batches = in_order(session, &table, batches).await?;
                Ok(session.append(&table, batches).await?)
            })
        })
    }

    /// For each table: its name, the action, the rows read, inserted and deleted, and the time.
    #[expect(clippy::type_complexity, reason = "Python names the fields")]
    fn refresh(
        &self,
        py: Python,
        tables: Vec<String>,
    ) -> PyResult<Vec<(String, String, u64, u64, u64, std::time::Duration)>> {
        let report =
            self.run(py, |session| Box::pin(async move { Ok(session.refresh(&tables).await?) }))?;
        Ok(report
            .tables
            .into_iter()
            .map(|it| {
                (
                    it.name,
                    it.action.to_string(),
                    it.rows_read,
                    it.rows_inserted,
                    it.rows_deleted,
                    it.duration,
                )
            })
            .collect())
    }

    /// The offset moves when the open transaction commits.
    fn consume(&self, py: Python, stream: String) -> PyResult<Table> {
        self.run(py, |session| {
            Box::pin(async move {
                let mut changes = session.consume(&stream).await?;
                let answer = Answer::gathered(
                    changes.columns().to_vec(),
                    (&mut changes).try_collect().await?,
                );
                changes.commit().await?;
                Ok(Table(answer))
            })
        })
    }

    fn subscribe(&self, py: Python, table: String) -> PyResult<Subscription> {
        self.run(py, |session| {
            Box::pin(
                async move { Ok(Subscription(Arc::new(session.subscribe(&table).await?.into()))) },
            )
        })
    }

    fn is_in_transaction(&self, py: Python) -> PyResult<bool> {
        self.run(py, |session| Box::pin(async move { Ok(session.status().is_in_transaction) }))
    }

    /// Returns once its transaction has been rolled back.
    fn close(&self, py: Python) -> PyResult<()> {
        let jobs = self.0.clone();
        wait(py, async move {
            jobs.send(None).ok();
            jobs.closed().await;
            Ok(())
        })
    }
}

#[pyclass(frozen)]
pub struct Subscription(Arc<Mutex<snowmelt::Subscription>>);

#[pymethods]
impl Subscription {
    /// `None` if nothing has changed within the time.
    fn next(&self, py: Python, timeout: Option<std::time::Duration>) -> PyResult<Option<Table>> {
        let subscription = self.0.clone();
        wait(py, async move {
            let mut subscription = subscription.lock().await;
            match tokio::time::timeout(
                timeout.unwrap_or(std::time::Duration::MAX),
                subscription.next(),
            )
            .await
            {
                Ok(rows) => Ok(Some(Table(rows?.into_answer().await?))),
                Err(_) => Ok(None),
            }
        })
    }
}
