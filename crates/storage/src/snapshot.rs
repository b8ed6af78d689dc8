//! Reading: snapshots of the store, and the tables in them.

use std::fmt;
use std::iter::successors;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, future};
use snowmelt_types::{Error, ErrorKind, Result, Timestamp, row_id};

use crate::history::{History, Version};
use crate::part::Parts;
use crate::read::Reader;
use crate::slice::{self, Slice};
use crate::store::{Shared, Tables};
use crate::{ColumnRange, KeyLookup, Pending, Projection, RowFilter, TableId, net_change};

/// Every table with its history, as of one moment. It keeps the files that it needs alive.
#[derive(Clone)]
pub struct Snapshot {
    pub(crate) shared: Arc<Shared>,
    pub(crate) tables: Tables,
}

/// One table of a snapshot.
#[derive(Clone)]
pub struct Table {
    id: TableId,
    shared: Arc<Shared>,
    history: Arc<History>,
}

#[derive(Clone, Debug)]
pub struct ScanRequest {
    pub at: Timestamp,
    pub projection: Projection,
    /// Only a hint: the caller still has to filter.
    pub ranges: Vec<ColumnRange>,
    /// A hint likewise.
    pub keys: Option<KeyLookup>,
    pub partitions: usize,
}

#[derive(Clone, Debug)]
pub struct ChangeBatch {
    pub rows: RecordBatch,
    /// -1 for old values and 1 for new ones.
    pub weight: i64,
}

pub(crate) fn no_such_table(id: TableId) -> Error {
    Error::new(ErrorKind::NotFound, format!("The table with id {} does not exist.", id.0))
}

impl Snapshot {
    pub fn table(&self, id: TableId) -> Result<Table> {
        self.shared.check_open()?;
        let history = self.tables.get(&id.0).ok_or_else(|| no_such_table(id))?;
        Ok(Table { id, shared: self.shared.clone(), history: history.clone() })
    }

    /// Adds uncommitted writes, in order, at `Timestamp::MAX`. Their tables need not exist yet.
    pub fn with_pending(&self, pending: &Pending) -> Result<Self> {
        let mut tables = self.tables.clone();
        for (id, steps) in pending.steps.clone() {
            let mut history = match tables.get(&id.0) {
                Some(history) => History::clone(history),
                None => History::new(Timestamp::MAX, Arc::default()),
            };
            history.push(Timestamp::MAX, steps)?;
            tables.insert(id.0, Arc::new(history));
        }
        Ok(Self { shared: self.shared.clone(), tables })
    }
}

impl Table {
    pub fn id(&self) -> TableId {
        self.id
    }

    /// The last commit at or before `at` that changed or created the table, or `Timestamp::MIN`
    /// if `at` is before `oldest_readable`.
    pub fn version_at(&self, at: Timestamp) -> Timestamp {
        self.history.find(at).map_or(Timestamp::MIN, |number| self.history.version(number).at)
    }

    /// The table's creation, or the oldest version that compaction has kept.
    pub fn oldest_readable(&self) -> Timestamp {
        self.history.version(self.history.first).at
    }

    /// Exact, and zero before `oldest_readable`.
    pub fn row_count(&self, at: Timestamp) -> u64 {
        self.history.find(at).map_or(0, |number| self.history.version(number).rows)
    }

    /// How many rows were inserted and deleted after `from`, before any netting. If that is not
    /// known, every row counts as inserted.
    pub fn rows_written_since(&self, from: Option<Timestamp>) -> (u64, u64) {
        let History { last, .. } = *self.history;
        let rows = |number| self.history.version(number).rows;
        let Some(from) = from.and_then(|from| self.history.find(from)) else {
            return (rows(last), 0);
        };
        let inserted: u64 =
            self.history.steps(from + 1..=last).map(|step| slice::count(&step.inserts)).sum();
        (inserted, rows(from) + inserted - rows(last))
    }

    /// The last version with rows that a truncation has since removed, if it is still kept.
    pub fn last_truncated(&self) -> Option<Timestamp> {
        let history = &self.history;
        let before = |version: &Version| {
            let number = version.epoch.checked_sub(1).filter(|it| *it >= history.first)?;
            Some(history.version(number))
        };
        let mut ends = successors(before(history.version(history.last)), |end| before(end));
        ends.find(|end| end.rows > 0).map(|end| end.at)
    }

    /// Every id that was inserted since the last truncation, whatever became of its row.
    pub async fn ids_since_truncation(&self) -> Result<Vec<u128>> {
        self.plan(|history, parts| {
            let since = history.version(history.last).epoch.max(history.first);
            let steps = Vec::from_iter(history.steps(since..=history.last));
            let steps = &steps[steps.iter().rposition(|step| step.truncates).unwrap_or(0)..];
            let mut all = Vec::new();
            for slice in steps.iter().flat_map(|step| &step.inserts) {
                let ids = parts.ids(&slice.part)?;
                all.extend(slice.rows().map(|row| ids.get(row)));
            }
            Ok(all)
        })
        .await
    }

    /// Whether the versions in `(from, to]` truncate the table, and insert [heirs](row_id) of its rows.
    pub fn is_reloaded(&self, from: Timestamp, to: Timestamp) -> bool {
        let Ok(Some((from, to))) = self.between(from, to) else { return false };
        let inserts = || self.history.steps(from + 1..=to).flat_map(|step| &step.inserts);
        self.history.version(to).epoch > from
            && inserts().any(|slice| row_id::is_heir(slice.part.description.ids.max))
    }

    /// About how much memory a row takes.
    pub fn row_bytes(&self) -> usize {
        self.history.row_bytes()
    }

    /// About how much disk the newest version takes. History does not count.
    pub fn stored_bytes(&self) -> u64 {
        self.history.stored_bytes()
    }

    /// Returns exactly `request.partitions` streams, which hold consecutive shares of the rows.
    pub fn scan(
        &self,
        request: ScanRequest,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        self.scan_where(request, None)
    }

    /// As `scan`, but returns only the rows that pass `filter`. When few do, this is far cheaper
    /// than filtering afterwards.
    pub fn scan_where(
        &self,
        request: ScanRequest,
        filter: Option<RowFilter>,
    ) -> Result<Vec<BoxStream<'static, Result<RecordBatch>>>> {
        let ScanRequest { at, projection, ranges, keys, partitions } = request;
        if partitions == 0 {
            return Err(Error::internal("a scan needs at least one partition"));
        }
        let number = self.history.readable(at)?;
        let is_quick = keys.is_none() && self.history.is_near(number);
        let work = move |history: &History, parts: &Parts| {
            let mut rows = history.rows(parts, number)?.to_vec();
            rows.retain(|slice| !ranges.iter().any(|r| r.excludes(&slice.part.description)));
            if let Some(keys) = keys {
                rows = rows.iter().map(|slice| keys.narrow(parts, slice)).collect::<Result<_>>()?;
                rows.retain(|slice| slice.count() > 0);
            }
            Ok(Arc::new(share_out(rows, partitions)))
        };
        let shares = match is_quick {
            true => future::ready(work(&self.history, &self.shared.parts)).boxed().shared(),
            false => self.plan(work).boxed().shared(),
        };
        let reader = Reader::new(projection);
        let partition = |index: usize| {
            let reader = reader.clone();
            let shared = self.shared.clone();
            let filter = filter.clone();
            let read =
                move |all: Arc<Vec<Vec<Slice>>>| reader.stream(&shared, all[index].clone(), filter);
            shares.clone().map_ok(read).try_flatten_stream().boxed()
        };
        Ok((0..partitions).map(partition).collect())
    }

    /// Those of the newest rows that have these ids, which ascend. Only parts whose ids span one are looked at.
    pub fn rows_with_ids(
        &self,
        wanted: Vec<u128>,
        projection: Projection,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let (reader, shared) = (Reader::new(projection), self.shared.clone());
        let rows = self.plan(move |history, parts| {
            let mut found = Vec::new();
            for slice in history.rows(parts, history.last)?.iter() {
                let span = slice.part.description.ids;
                let near = &wanted[wanted.partition_point(|id| *id < span.min)
                    ..wanted.partition_point(|id| *id <= span.max)];
                if !near.is_empty() {
                    let ids = parts.ids(&slice.part)?;
                    found.push(slice.choose(
                        slice.rows().map(|row| near.binary_search(&ids.get(row)).is_ok()).collect(),
                    ));
                }
            }
            Ok(found)
        });
        rows.map_ok(move |rows| reader.stream(&shared, rows, None)).try_flatten_stream().boxed()
    }

    /// About `rows` rows, from a few places all over the table. Blocks.
    pub fn sample(
        &self,
        at: Timestamp,
        projection: Projection,
        rows: usize,
    ) -> Result<RecordBatch> {
        const PLACES: usize = 8;
        let slices = self.history.rows(&self.shared.parts, self.history.readable(at)?)?;
        let step = (slice::count(&slices) as usize).div_ceil(PLACES).max(1);
        let mut pieces = Vec::new();
        let mut next = step / 2;
        for slice in slices.iter() {
            while next < slice.count() {
                pieces.push(slice.piece(next * slice.range.len() / slice.count(), rows / PLACES));
                next += step;
            }
            next -= slice.count();
        }
        Reader::new(projection).gather(&self.shared.parts, &pieces)
    }

    /// The newest rows, for a reader that will not come back: what it decodes is not cached.
    pub fn scan_once(&self, projection: Projection) -> BoxStream<'static, Result<RecordBatch>> {
        let reader = Reader::passing(projection);
        let shared = self.shared.clone();
        let rows = self.plan(|history, parts| history.rows(parts, history.last));
        let batches = rows.map_ok(move |rows| reader.stream(&shared, rows.to_vec(), None));
        batches.try_flatten_stream().boxed()
    }

    /// The net change of the versions in `(from, to]`: for each row id its value at `from`, then,
    /// after all of those, its value at `to`. A row that was written comes even if the two are equal.
    pub fn changes(
        &self,
        from: Timestamp,
        to: Timestamp,
        projection: Projection,
    ) -> Result<BoxStream<'static, Result<ChangeBatch>>> {
        let Some((from, to)) = self.between(from, to)? else { return Ok(stream::empty().boxed()) };
        let reader = Reader::new(projection);
        let shared = self.shared.clone();
        let read = move |slices, weight| {
            reader.stream(&shared, slices, None).map_ok(move |rows| ChangeBatch { rows, weight })
        };
        let net = match net_change::is_plain(&Vec::from_iter(self.history.steps(from + 1..=to))) {
            true => future::ready(self.history.changes(&self.shared.parts, from, to)).left_future(),
            false => {
                self.plan(move |history, parts| history.changes(parts, from, to)).right_future()
            }
        };
        let batches = net.map_ok(move |net| read(net.deletes, -1).chain(read(net.inserts, 1)));
        Ok(batches.try_flatten_stream().boxed())
    }

    /// The rows that did not exist at `from` and were inserted in `(from, to]`, with the values
    /// that they were first inserted with, whatever became of them.
    pub fn appended(
        &self,
        from: Timestamp,
        to: Timestamp,
        projection: Projection,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let Some((from, to)) = self.between(from, to)? else { return Ok(stream::empty().boxed()) };
        let reader = Reader::new(projection);
        let shared = self.shared.clone();
        let slices = self.plan(move |history, parts| history.appended(parts, from, to));
        let batches = slices.map_ok(move |slices| reader.stream(&shared, slices, None));
        Ok(batches.try_flatten_stream().boxed())
    }

    /// The versions at both ends, unless there is none between them.
    fn between(&self, from: Timestamp, to: Timestamp) -> Result<Option<(u64, u64)>> {
        let from = self.history.readable(from)?;
        Ok(self.history.find(to).filter(|to| *to > from).map(|to| (from, to)))
    }

    /// Works out which slices to read, once polled. That may have to read row ids.
    fn plan<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + Send + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&History, &Parts) -> Result<T> + Send + 'static,
    {
        let Self { shared, history, .. } = self.clone();
        async move { shared.blocking(move |shared| work(&history, &shared.parts)).await }
    }
}

/// Deals `slices` into consecutive shares of about equal size.
fn share_out(slices: Vec<Slice>, shares: usize) -> Vec<Vec<Slice>> {
    let share_rows = (slice::count(&slices) as usize).div_ceil(shares);
    let mut shared_out = vec![Vec::new(); shares];
    let mut before = 0;
    for slice in slices {
        let middle = before + slice.count() / 2;
        before += slice.count();
        shared_out[middle / share_rows].push(slice);
    }
    shared_out
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

impl fmt::Debug for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Table").field("id", &self.id).finish_non_exhaustive()
    }
}
