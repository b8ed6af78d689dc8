use std::fmt;
use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt, future};
use snowmelt_database::memory::{Budget, Held};
use snowmelt_database::output::Output;
use snowmelt_database::read::bytes_of;
use snowmelt_functions::TimeSettings;
use snowmelt_types::Position;

use super::error::{Error, Result};
use super::statement::StatementKind;
use super::transfer::{Download, Upload};
use crate::session::details::Details;
use crate::session::value::Table;

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column(Shown);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Shown {
    column: snowmelt_types::Column,
    settings: TimeSettings,
    is_nullable: bool,
}

impl Column {
    /// False only if it is sure to hold no NULL.
    #[doc(hidden)]
    pub fn is_nullable(&self) -> bool {
        self.0.is_nullable
    }

    /// Its name, which another column of the same result may have too.
    pub fn name(&self) -> &str {
        &self.0.column.name
    }

    /// Its SQL type, such as `NUMBER(10,2)`.
    pub fn type_name(&self) -> String {
        self.0.column.column_type.to_string()
    }

    /// The values of one of its arrays as a user sees them, in the time zone and the formats that the
    /// session had after the statement.
    pub fn to_text(&self, values: &ArrayRef) -> Result<StringArray> {
        self.0.settings.to_text(values).map_err(Error::new)
    }

    /// The same, but the default formats show a time's microseconds.
    #[doc(hidden)]
    pub fn to_exact_text(&self, values: &ArrayRef) -> Result<StringArray> {
        self.0.settings.with_microseconds().and_then(|it| it.to_text(values)).map_err(Error::new)
    }

    /// The type of its arrays.
    pub fn data_type(&self) -> DataType {
        self.0.column.column_type.arrow()
    }
}

/// A statement's result, as a stream of Arrow batches. A query runs as the stream is read, on the
/// data of the moment that it began. Dropping the stream cancels it.
pub struct Rows {
    columns: Vec<Column>,
    batches: BoxStream<'static, Result<RecordBatch>>,
    kind: StatementKind,
    pub(super) query_id: Option<String>,
    details: Details,
}

impl Rows {
    /// The stream ends after its first error, which is placed at `start` unless it knows better.
    pub(crate) fn new(
        Output { columns, batches }: Output,
        start: Option<Position>,
        settings: &TimeSettings,
    ) -> Self {
        let batches = AssertUnwindSafe(batches).catch_unwind().scan(false, move |failed, batch| {
            let batch =
                batch.unwrap_or_else(|panic| Err(snowmelt_types::Error::from_panic(&*panic)));
            let batch = batch.map_err(|error| {
                let position = error.position().or(start);
                Error::new(error.at(position))
            });
            future::ready((!std::mem::replace(failed, batch.is_err())).then_some(batch))
        });
        Self {
            columns: columns
                .into_iter()
                .map(|column| {
                    Column(Shown { column, settings: settings.clone(), is_nullable: true })
                })
                .collect(),
            batches: batches.fuse().boxed(),
            kind: StatementKind::Query,
            query_id: None,
            details: Details::default(),
        }
    }

    /// The columns of every batch.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// What sort of statement it was.
    pub fn kind(&self) -> StatementKind {
        self.kind
    }

    /// The PUT that is yet to get its files, in a session that
    /// [leaves them to the caller](crate::Session::leave_uploads_to_caller).
    #[doc(hidden)]
    pub fn upload(&self) -> Option<Upload> {
        self.details.put.clone().map(Upload)
    }

    /// The same for a GET.
    #[doc(hidden)]
    pub fn download(&self) -> Option<Download> {
        self.details.get.clone().map(Download)
    }

    /// Ends a query's rows after so many, unless that is 0.
    #[doc(hidden)]
    #[must_use]
    pub fn limited(self, limit: usize) -> Self {
        if limit == 0 || self.kind != StatementKind::Query {
            return self;
        }
        let batches =
            futures::stream::try_unfold((self.batches, limit), |(mut batches, left)| async move {
                let batch = if left > 0 { batches.try_next().await? } else { None };
                Ok(batch.map(|it| {
                    (
                        it.slice(0, it.num_rows().min(left)),
                        (batches, left.saturating_sub(it.num_rows())),
                    )
                }))
            });
        Self { batches: batches.fuse().boxed(), ..self }
    }

    /// A block leaves the details of its last statement, which are not its own.
    pub(super) fn described(mut self, kind: StatementKind, mut details: Details) -> Self {
        for (column, never_null) in self.columns.iter_mut().zip(&details.never_null) {
            column.0.is_nullable = !never_null || kind != StatementKind::Query;
        }
        details.rows_created.take_if(|_| kind != StatementKind::Other);
        Self { kind, details, ..self }
    }

    /// Reads the batches that are left into memory.
    pub async fn into_answer(mut self) -> Result<Answer> {
        let batches = (&mut self.batches).try_collect().await?;
        Ok(self.answer(batches))
    }

    /// The same, but batches spill when memory is short. `admit` sees the size of each, and can fail.
    #[doc(hidden)]
    pub async fn into_spooled_answer<E: From<Error>>(
        mut self,
        memory: &Arc<Budget>,
        mut admit: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<(Answer, Held), E> {
        let mut spool = memory.spool();
        while let Some(batch) = self.batches.try_next().await? {
            admit(bytes_of(&batch))?;
            spool.push(batch).map_err(Error::new)?;
        }
        let (batches, held) = spool.finish().map_err(Error::new)?;
        Ok((self.answer(batches), held))
    }

    fn answer(self, batches: Vec<RecordBatch>) -> Answer {
        Answer {
            columns: self.columns,
            batches,
            kind: self.kind,
            query_id: self.query_id,
            details: self.details,
        }
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("columns", &self.columns).finish_non_exhaustive()
    }
}

/// A statement's whole result, in memory.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    columns: Vec<Column>,
    batches: Vec<RecordBatch>,
    kind: StatementKind,
    pub(super) query_id: Option<String>,
    details: Details,
}

impl Answer {
    /// Rows that were read in another way, such as a stream's.
    #[doc(hidden)]
    pub fn gathered(columns: Vec<Column>, batches: Vec<RecordBatch>) -> Self {
        Self { columns, batches, kind: StatementKind::Query, ..Self::default() }
    }

    /// How many parameters the statement has.
    #[doc(hidden)]
    pub fn parameter_count(&self) -> usize {
        self.details.parameters
    }

    /// Those of a CREATE TABLE ... AS.
    #[doc(hidden)]
    pub fn rows_created(&self) -> Option<u64> {
        self.details.rows_created
    }

    pub(super) fn of(Table { columns, batches }: Table) -> Self {
        Self {
            columns: columns
                .into_iter()
                .map(|column| {
                    Column(Shown { column, settings: TimeSettings::utc(), is_nullable: true })
                })
                .collect(),
            batches,
            ..Self::default()
        }
    }

    pub(super) fn into_table(self) -> Table {
        Table {
            columns: self.columns.into_iter().map(|it| it.0.column).collect(),
            batches: self.batches,
        }
    }

    /// The columns of every batch.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// What sort of statement it was.
    pub fn kind(&self) -> StatementKind {
        self.kind
    }

    /// The rows.
    pub fn batches(&self) -> &[RecordBatch] {
        &self.batches
    }

    /// How many rows there are.
    pub fn num_rows(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    /// Each row's values as a user sees them. NULL is `None`.
    pub fn to_text(&self) -> Result<Vec<Vec<Option<String>>>> {
        let mut rows = Vec::with_capacity(self.num_rows());
        for batch in &self.batches {
            let columns = batch
                .columns()
                .iter()
                .zip(&self.columns)
                .map(|(values, column)| column.to_text(values))
                .collect::<Result<Vec<_>>>()?;
            rows.extend((0..batch.num_rows()).map(|row| {
                let value = |text: &StringArray| text.is_valid(row).then(|| text.value(row).into());
                columns.iter().map(value).collect()
            }));
        }
        Ok(rows)
    }
}

/// As [`Column::to_text`], but always in UTC and the default formats.
pub fn to_text(column: &ArrayRef) -> Result<StringArray> {
    snowmelt_functions::to_text(column).map_err(Error::new)
}
