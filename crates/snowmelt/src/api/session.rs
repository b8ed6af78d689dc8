use std::fmt;
use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::BoxFuture;
use futures::{FutureExt, TryStreamExt};
use snowmelt_database::Database;
use snowmelt_database::output::Output;
use snowmelt_database::threads::off_runtime;
use snowmelt_sql::parse_name;
use snowmelt_storage::closed;
use snowmelt_types::{Error as Cause, Interrupt, Position};
use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};
use tokio::task::unconstrained;
use tokio_util::sync::CancellationToken;

use super::engine::Engine;
use super::error::{Error, Result};
use super::report::{RefreshReport, TableRefresh};
use super::rows::{Answer, Rows};
use super::statement::{Script, Statement};
use crate::dml;
use crate::execute::columns::describe_statement;
use crate::execute::execute;
use crate::objects::{dynamic_table, iceberg};
use crate::session::context::StatementContext;
use crate::session::disclosure::Discloser;
use crate::session::state::LoadProgress;

/// Runs statements one at a time, and has its own current schema and transaction.
///
/// Dropping a call's future cancels it. The statement then either happened in full or not at all,
/// and the session can go on. A block or a CALL keeps the statements that it finished.
/// Dropping the session rolls its transaction back, and removes its temporary objects.
pub struct Session {
    pub(crate) engine: Engine,
    /// A statement's thread holds it, for a moment still after its call was dropped.
    context: Arc<Mutex<StatementContext>>,
}

impl Session {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            context: Arc::new(Mutex::new(StatementContext::new(engine.services.clone()))),
            engine,
        }
    }

    pub(super) async fn context(&self) -> OwnedMutexGuard<StatementContext> {
        self.context.clone().lock_owned().await
    }

    /// Blocks only until a call that was dropped has noticed.
    pub(super) fn context_now(&self) -> MutexGuard<'_, StatementContext> {
        let wait = || futures::executor::block_on(unconstrained(self.context.lock()));
        self.context.try_lock().unwrap_or_else(|_| wait())
    }

    /// Runs a call that may plan a statement, away from the caller's runtime.
    pub(super) async fn call<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(OwnedMutexGuard<StatementContext>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = snowmelt_types::Result<T>> + Send + 'static,
    {
        let work = async { off_runtime(work(self.context().await)).await };
        guarded(&self.engine.services.database, work).await
    }

    /// Runs the statements of a script in order, and gives the result of the last. The first
    /// failure ends it; the statements before that stay done.
    pub async fn execute(&mut self, script: &str) -> Result<Answer> {
        let mut statements = Script::new();
        statements.push(script);
        let mut next = statements.finish();
        while let Some(statement) = next {
            let mut rows = self.query(statement).await?;
            next = statements.finish();
            if next.is_none() {
                return rows.into_answer().await;
            }
            while rows.try_next().await?.is_some() {}
        }
        Ok(Answer::default())
    }

    /// Runs one statement of any kind, and streams its result. Any statement but a query is
    /// complete when this returns.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> snowmelt::Result<()> {
    /// # let mut session = snowmelt::Engine::builder().open().await?.session();
    /// use futures::TryStreamExt;
    ///
    /// let mut rows = session.query("SELECT * FROM VALUES (1), (2), (3)").await?;
    /// let mut count = 0;
    /// while let Some(batch) = rows.try_next().await? {
    ///     count += batch.num_rows();
    /// }
    /// assert_eq!(count, 3);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn query(&mut self, statement: impl Into<Statement>) -> Result<Rows> {
        self.query_until(statement, std::future::pending()).await
    }

    /// As [`query`](Self::query), but cancelled if `stop` ends first. Unlike dropping the call, this
    /// tells which happened: a statement that has begun to commit succeeds.
    pub async fn query_until(
        &mut self,
        statement: impl Into<Statement>,
        stop: impl Future<Output = ()>,
    ) -> Result<Rows> {
        let statement = statement.into();
        let start = statement.source.start;
        let stopped = CancellationToken::new();
        let stopping = async {
            stop.await;
            stopped.cancel();
            std::future::pending().await
        };
        let output = tokio::select! {
            biased;
            never = stopping => never,
            output = self.run(statement, stopped.clone()) => output,
        };
        let mut rows = self.rows(start, output).await?;
        rows.query_id = self.context().await.session.results.id(-1);
        Ok(rows)
    }

    fn run(
        &self,
        statement: Statement,
        stopped: CancellationToken,
    ) -> BoxFuture<'_, Result<Output>> {
        Box::pin(self.call(|mut context| async move {
            let stop = stopped.clone().cancelled_owned();
            let interrupt = Interrupt::when(move || stopped.is_cancelled().then(Cause::cancelled));
            interrupt
                .around(execute(&mut context, &statement.source, statement.values()?, stop))
                .await
        }))
    }

    /// Gives a statement's kind and no rows, without running it. A query, SHOW, DESCRIBE and
    /// EXPLAIN also give their columns. Parameters that have no value are taken as NULL.
    pub async fn describe(&mut self, statement: impl Into<Statement>) -> Result<Rows> {
        let statement = statement.into();
        let start = statement.source.start;
        let output = self.describing(statement).await;
        self.rows(start, output).await
    }

    fn describing(&self, statement: Statement) -> BoxFuture<'_, Result<Output>> {
        Box::pin(self.call(|mut context| async move {
            describe_statement(&mut context, &statement.source, statement.values()?.0).await
        }))
    }

    async fn rows(&mut self, start: Position, output: Result<Output>) -> Result<Rows> {
        let mut context = self.context().await;
        let details = std::mem::take(&mut context.details);
        let output = output.map_err(|error| Error::new(error.cause.or_at(start)))?;
        let rows = Rows::new(output, Some(start), &context.current_time_settings());
        Ok(rows
            .described(context.class.into(), details)
            .limited(context.session.settings.row_limit))
    }

    /// Inserts Arrow batches into a table as one statement, and gives the number of rows. Columns
    /// are matched by position, and converted as INSERT would. A batch can leave out columns that
    /// have a DEFAULT or AUTOINCREMENT; the rest are then matched by name.
    ///
    /// ```
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let mut session = snowmelt::Engine::builder().open().await?.session();
    /// use std::sync::Arc;
    /// use snowmelt::arrow::array::{ArrayRef, Int32Array, RecordBatch};
    ///
    /// session.execute("CREATE TABLE readings (celsius INT)").await?;
    /// let celsius: ArrayRef = Arc::new(Int32Array::from(vec![18, 21]));
    /// let batch = RecordBatch::try_from_iter([("celsius", celsius)])?;
    /// assert_eq!(session.append("readings", [batch]).await?, 2);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn append(
        &mut self,
        table: &str,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<u64> {
        let table = name(table)?;
        let append = async {
            let mut context = self.context().await;
            context.reads.get_mut().clear();
            let appended = dml::append(&mut context, &table, batches.into_iter(), None).await;
            let appended = appended.map_err(|error| Discloser::after(&mut context).error(error));
            context.abort_on_error(appended)
        };
        guarded(&self.engine.services.database, append).await
    }

    /// Refreshes dynamic tables at one data timestamp, as `ALTER DYNAMIC TABLE ... REFRESH` does.
    /// It fails if one of them does, but the refreshes that finished stay: see [`Error::refreshed`].
    pub async fn refresh(&mut self, tables: &[impl AsRef<str>]) -> Result<RefreshReport> {
        let names = tables.iter().map(|table| name(table.as_ref())).collect::<Result<Vec<_>>>()?;
        self.refreshing(names).await
    }

    /// For a server's REST catalog: the URL and the JSON of the metadata of an Iceberg table that we manage.
    #[doc(hidden)]
    pub fn iceberg_metadata(
        &mut self,
        [database, schema, name]: [String; 3],
    ) -> BoxFuture<'_, Result<(String, String)>> {
        Box::pin(self.call(|context| async move {
            let name = snowmelt_types::QualifiedName { database, schema, name };
            let object = iceberg::readable_files(&context, &name)?;
            object
                .managed_iceberg()
                .ok_or_else(|| snowmelt_catalog::not_found("Iceberg table", &name))?;
            iceberg::published_metadata(&context.services, &object).await
        }))
    }

    fn refreshing(
        &self,
        names: Vec<snowmelt_types::ObjectName>,
    ) -> BoxFuture<'_, Result<RefreshReport>> {
        Box::pin(async move {
            let ((named, run), discloser) = self
                .call(|mut context| async move {
                    context.reads.get_mut().clear();
                    let refreshed =
                        dynamic_table::refresh_tables(&mut context, &names, false).await?;
                    Ok((refreshed, Discloser::after(&mut context)))
                })
                .await?;
            let tables = run.refreshed().map(|done| TableRefresh {
                name: done.name.to_string(),
                action: done.work.action.into(),
                rebuilt: done.work.rebuilt,
                reread_reason: done.work.reread_reason.clone(),
                rows_read: done.work.rows_read,
                rows_inserted: done.work.inserted,
                rows_deleted: done.work.deleted,
                duration: done.duration,
                peak_state_bytes: done.work.peak_state_bytes,
            });
            let report = RefreshReport {
                data_timestamp: run.data_timestamp.into(),
                tables: tables.collect(),
            };
            match named.iter().find_map(|id| run.of(*id).err()) {
                Some(cause) => {
                    let report = (!report.tables.is_empty()).then(|| report.into());
                    Err(Error { cause: discloser.error(cause), report })
                }
                None => Ok(report),
            }
        })
    }

    /// Where COPY INTO looks for a relative path. The default is the process's working directory.
    pub fn set_base_directory(&mut self, directory: impl Into<PathBuf>) {
        self.context_now().session.base_directory = directory.into();
    }

    /// Has `report` called after each batch of a COPY INTO.
    pub fn on_load_progress(&mut self, report: impl Fn(LoadProgress) + Send + Sync + 'static) {
        self.context_now().session.on_progress = Some(Arc::new(report));
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}

pub(super) fn name(text: &str) -> Result<snowmelt_types::ObjectName> {
    parse_name(text)
        .map_err(|error| Error::new(error.at(None).context(format_args!("Name '{text}'"))))
}

/// Ends `work` when the database closes, and turns a panic into an error.
pub(super) fn guarded<T>(
    database: &Database,
    work: impl Future<Output = snowmelt_types::Result<T>>,
) -> impl Future<Output = Result<T>> {
    // Boxed, since a statement's future is large, and a caller may keep many.
    let work = AssertUnwindSafe(Box::pin(work)).catch_unwind();
    database.closing.run_until_cancelled(work).map(|ended| match ended {
        Some(Ok(result)) => result.map_err(Error::new),
        Some(Err(panic)) => Err(Error::new(Cause::from_panic(&*panic))),
        None => Err(Error::new(closed())),
    })
}
