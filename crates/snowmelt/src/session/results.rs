//! Query ids, and the results that RESULT_SCAN can still read.
//!
//! An id has the form of a UUID, and holds the point in history at which its statement ended. So
//! `AT(STATEMENT => id)` needs no table of statements, and works in any session or process.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use snowmelt_catalog::Id;
use snowmelt_database::memory::{Held, Spool};
use snowmelt_database::output::Output;
use snowmelt_database::read::computed;
use snowmelt_formats::BadRow;
use snowmelt_sql::bind::{Argument, Relation};
use snowmelt_types::{Column, Error, ErrorKind, Result, Timestamp, used_bytes};
use uuid::Uuid;

use super::value::Table;

/// Those of the one answer that is never read back.
pub const TOKEN_COLUMNS: [&str; 2] = ["token_name", "token_secret"];
const STATEMENTS_KEPT: usize = 100;
const BYTES_PER_RESULT: usize = 16 << 20;
const BYTES_KEPT: usize = 64 << 20;

/// A session's latest statements, oldest first.
#[derive(Default)]
pub struct Results {
    kept: VecDeque<Past>,
    forgotten: usize,
    /// That of the statement in hand.
    load: Option<PastLoad>,
    /// Finds the answers that the session's caller has kept.
    pub elsewhere: Option<Arc<Finder>>,
}

type Finder = dyn Fn(&str) -> Option<KeptAnswer> + Send + Sync;

pub struct KeptAnswer {
    /// Ours, which need not be the one that it was found by.
    pub id: Option<String>,
    pub table: Table,
}

/// A COPY into a table, and the rows that it left out, each with its file.
pub struct PastLoad {
    pub table: Id,
    pub errors: Vec<(String, BadRow)>,
}

struct Past {
    id: String,
    load: Option<PastLoad>,
    columns: Vec<Column>,
    rows: Arc<Mutex<Option<Rows>>>,
}

/// There once the caller has read the result to its end.
struct Rows {
    batches: Vec<RecordBatch>,
    bytes: usize,
    _held: Held,
}

/// Copies a result as it passes. It gives up on one that fails, is too large, or finds no room.
struct Recorder {
    spool: Option<Spool>,
    bytes: usize,
    into: Arc<Mutex<Option<Rows>>>,
}

impl Recorder {
    fn note(&mut self, next: Option<&Result<RecordBatch>>) -> Option<()> {
        let mut spool = self.spool.take()?;
        let Some(batch) = next else {
            let (batches, _held) = spool.finish().ok()?;
            *self.into.lock() = Some(Rows { batches, bytes: self.bytes, _held });
            return None;
        };
        let batch = batch.as_ref().ok()?;
        self.bytes += used_bytes(batch.columns());
        self.spool =
            (self.bytes <= BYTES_PER_RESULT && spool.push(batch.clone()).is_ok()).then_some(spool);
        Some(())
    }
}

/// The first half is the time. The last bit says whether the statement committed then.
fn new_id(at: Timestamp, committed: bool) -> String {
    let (_, random) = Uuid::new_v4().as_u64_pair();
    Uuid::from_u64_pair(at.0.cast_unsigned(), random & !1 | u64::from(committed)).to_string()
}

/// The point just after a statement, or just before it took effect.
fn point_of(id: &str, before: bool) -> Option<Timestamp> {
    let (at, rest) = Uuid::try_parse(id).ok()?.as_u64_pair();
    Some(Timestamp(at.cast_signed().checked_sub(i64::from(before && rest & 1 == 1))?))
}

impl Results {
    /// `seen` is the last commit of any session.
    pub fn record(
        &mut self,
        output: Result<Output>,
        committed: Option<Timestamp>,
        seen: Timestamp,
        spool: Spool,
    ) -> Result<Output> {
        let mut bytes = 0;
        for mut rows in self.kept.iter().rev().map(|past| past.rows.lock()) {
            bytes += rows.as_ref().map_or(0, |rows| rows.bytes);
            if bytes > BYTES_KEPT {
                *rows = None;
            }
        }
        if self.kept.len() == STATEMENTS_KEPT {
            self.kept.pop_front();
            self.forgotten += 1;
        }
        let id = new_id(committed.unwrap_or(seen), committed.is_some());
        let columns = output.as_ref().map(|output| output.columns.clone()).unwrap_or_default();
        let rows = Arc::<Mutex<_>>::default();
        self.kept.push_back(Past { id, load: self.load.take(), columns, rows: rows.clone() });

        let Output { columns, batches } = output?;
        let recorder = Recorder { spool: Some(spool), bytes: 0, into: rows };
        let batches = stream::unfold((batches, recorder), |(mut batches, mut recorder)| async {
            let next = batches.next().await;
            recorder.note(next.as_ref());
            Some((next?, (batches, recorder)))
        });
        Ok(Output { columns, batches: batches.boxed() })
    }

    /// Counts back from -1, or from the session's first statement as 1.
    pub fn id(&self, position: i64) -> Option<String> {
        let distance = usize::try_from(position.unsigned_abs()).ok()?;
        let index = match position {
            ..0 => self.kept.len().checked_sub(distance),
            _ => distance.checked_sub(self.forgotten + 1),
        };
        Some(self.kept.get(index?)?.id.clone())
    }

    pub fn note_load(&mut self, load: PastLoad) {
        self.load = Some(load);
    }

    /// That of a statement, or else the latest.
    pub fn load(&self, id: Option<&str>) -> Option<&PastLoad> {
        let id = id.map(|id| self.find_elsewhere(id).and_then(|kept| kept.id).unwrap_or(id.into()));
        self.kept
            .iter()
            .rev()
            .filter(|past| id.as_ref().is_none_or(|id| *id == past.id))
            .find_map(|past| past.load.as_ref())
    }

    fn find_elsewhere(&self, id: &str) -> Option<KeptAnswer> {
        self.elsewhere.as_ref()?(id)
    }

    pub fn point_of(&self, id: &str, before: bool) -> Option<Timestamp> {
        point_of(self.find_elsewhere(id).and_then(|kept| kept.id).as_deref().unwrap_or(id), before)
    }

    pub fn scan(&self, args: &[Argument]) -> Result<Relation> {
        let found = self.find(args)?;
        match &found {
            Relation::Table { columns, .. }
                if columns.iter().map(|column| &column.name).eq(TOKEN_COLUMNS) =>
            {
                Err(Error::invalid("The secret of a token is shown only once."))
            }
            _ => Ok(found),
        }
    }

    fn find(&self, args: &[Argument]) -> Result<Relation> {
        let id = match args {
            [] => self.id(-1),
            [Argument { name: None, value: ScalarValue::Utf8(id) }] => id.clone(),
            [Argument { name: None, value: ScalarValue::Int64(Some(position)) }] => {
                self.id(*position)
            }
            _ => {
                return Err(Error::invalid(
                    "RESULT_SCAN takes a query id, such as LAST_QUERY_ID().",
                ));
            }
        };
        if let Some(KeptAnswer { table, .. }) = id.as_ref().and_then(|id| self.find_elsewhere(id)) {
            return Ok(relation(table.columns, table.batches));
        }
        let past =
            self.kept.iter().find(|past| Some(&past.id) == id.as_ref()).ok_or_else(|| {
                let problem =
                    format!("That is none of this session's last {STATEMENTS_KEPT} statements.");
                Error::new(ErrorKind::NotFound, problem).with_code("000709", "02000")
            })?;
        let rows = past.rows.lock();
        let Some(rows) = &*rows else {
            let megabytes = BYTES_PER_RESULT >> 20;
            return Err(Error::invalid(format!("The result of {} is not kept.", past.id))
                .with_hint(format!(
                    "It failed, was not read to its end, or took more than {megabytes} MB."
                )));
        };
        Ok(relation(past.columns.clone(), rows.batches.clone()))
    }
}

fn relation(columns: Vec<Column>, batches: Vec<RecordBatch>) -> Relation {
    let count = batches.iter().map(RecordBatch::num_rows).sum();
    computed(columns, count, move || stream::iter(batches.clone()).map(Ok).boxed())
}
