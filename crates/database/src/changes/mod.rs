//! The changes of a table or a view between two times, as streams and CHANGES show them.
//!
//! Storage gives each row's first old value and last new one. A view's are found by a batch query
//! over those (`view`). Either way, `pair` then matches old with new by row id.

mod pair;
mod view;

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use snowmelt_sql::bind::Relation;
use snowmelt_storage::ChangeBatch;
use snowmelt_types::{Column, ColumnType, Result, Timestamp};

pub use self::view::ViewPlan;
use crate::output::{Batches, Output, schema};
use crate::read::{FileUrls, StoredTable};
use crate::{Database, read};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChangeMode {
    Net,
    /// Each row that was born in the interval, with its first values.
    Appended,
    /// The rows that the net change inserts, those of updates among them.
    Inserted,
    /// The rows that exist at the interval's start.
    InitialRows,
}

/// The commits after `from`, up to and including `to`.
#[derive(Clone, Copy)]
pub struct Interval {
    pub from: Timestamp,
    pub to: Timestamp,
    pub shown: ChangeMode,
}

/// Rows with their ids last: first all that go, then all that come.
type Feed = stream::BoxStream<'static, Result<ChangeBatch>>;

#[derive(Clone)]
pub enum ChangeSource {
    /// A directory table may come with new URLs for its files.
    Table(Vec<Column>, StoredTable, Option<FileUrls>),
    View(Arc<ViewPlan>),
}

impl ChangeSource {
    pub fn tables(&self) -> Vec<&StoredTable> {
        match self {
            Self::Table(_, table, _) => vec![table],
            Self::View(view) => view.tables.iter().collect(),
        }
    }

    fn is_view(&self) -> bool {
        matches!(self, Self::View(_))
    }

    /// The source's columns, and then the three of metadata.
    fn columns(&self) -> Vec<Column> {
        let mut metadata = [
            Column::new("METADATA$ACTION", ColumnType::TEXT),
            Column::new("METADATA$ISUPDATE", ColumnType::Boolean),
            Column::new("METADATA$ROW_ID", ColumnType::TEXT),
        ];
        // Snowflake puts a view's row id first of the three.
        metadata.rotate_right(self.is_view().into());
        match self {
            Self::Table(columns, ..) => [&columns[..], &metadata].concat(),
            Self::View(view) => [&view.columns[..], &metadata].concat(),
        }
    }

    pub fn read(&self, database: &Arc<Database>, interval: Interval) -> Result<Output> {
        let feed = match self {
            Self::Table(_, table, _) => table_feed(table, interval)?,
            Self::View(view) => view.feed(database, interval)?,
        };
        let columns = self.columns();
        let mut batches = pair::labelled(
            feed,
            schema(&columns),
            (self.is_view(), interval.shown == ChangeMode::Inserted),
            database.memory.spool(),
        );
        if let Self::Table(.., Some(urls)) = self {
            batches = urls.clone().update(batches);
        }
        Ok(Output { batches, columns })
    }

    /// The same for a query to read.
    pub fn changes(self, database: &Arc<Database>, interval: Interval) -> Relation {
        let rows = self.tables().iter().map(|table| estimate(table, interval)).sum();
        let database = database.clone();
        read::computed(self.columns(), rows, move || {
            or_error(self.read(&database, interval).map(|output| output.batches))
        })
    }
}

fn estimate(table: &StoredTable, interval: Interval) -> usize {
    let from = Some(interval.from).filter(|_| interval.shown != ChangeMode::InitialRows);
    let written = table.snapshot.table(table.id).map(|stored| stored.rows_written_since(from));
    written.map_or(0, |(inserted, deleted)| inserted + deleted) as usize
}

fn table_feed(table: &StoredTable, Interval { from, to, shown }: Interval) -> Result<Feed> {
    let stored = table.snapshot.table(table.id)?;
    Ok(match shown {
        ChangeMode::Net | ChangeMode::Inserted => stored.changes(from, to, table.everything())?,
        ChangeMode::Appended => weighted(stored.appended(from, to, table.everything())?, 1),
        ChangeMode::InitialRows => weighted(read::scan(&stored, from, table.everything())?, 1),
    })
}

fn weighted(rows: Batches, weight: i64) -> Feed {
    rows.map_ok(move |rows| ChangeBatch { rows, weight }).boxed()
}

fn or_error(batches: Result<Batches>) -> Batches {
    batches.unwrap_or_else(|error| stream::iter([Err(error)]).boxed())
}
