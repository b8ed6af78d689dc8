//! Random work against a model that keeps a full copy of every version.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::{BooleanArray, StringArray};
use futures::stream::BoxStream;
use rand::prelude::*;

use super::*;

/// Some writes lack this column, as if it had been added later.
const TEXT: StoredColumn = column(7, ColumnType::TEXT);

/// The number is unique to each inserted value.
type Row = (i64, Option<String>);
type Rows = BTreeMap<u128, Row>;

#[derive(Clone, Default)]
struct Version {
    rows: Rows,
    /// Every insert, in order, whatever became of it.
    inserted: Vec<(u128, Row)>,
}

type Versions = BTreeMap<Timestamp, Arc<Version>>;

struct Model {
    store: Store,
    rng: StdRng,
    /// Each table's versions, from the oldest that is kept.
    tables: BTreeMap<TableId, Versions>,
    last_number: i64,
    /// Ids that the store has given.
    given: BTreeSet<u128>,
}

fn arrays<'a>(rows: impl Iterator<Item = &'a Row> + Clone, width: usize) -> Vec<ArrayRef> {
    let mut arrays = integers(rows.clone().map(|row| row.0));
    arrays.push(Arc::new(rows.map(|row| row.1.as_deref()).collect::<StringArray>()));
    arrays.truncate(width);
    arrays
}

fn projection() -> Projection {
    Projection { columns: vec![TEXT, NUMBER], row_id: true }
}

fn decode(batch: &RecordBatch) -> Vec<(u128, Row)> {
    assert!((1..=SMALL.batch_rows).contains(&batch.num_rows()));
    let texts = batch.column(0).as_string::<i32>().iter().map(|text| text.map(str::to_owned));
    let numbers = batch.column(1).as_primitive::<Int64Type>().values().iter().copied();
    row_id::values(batch.column(2).as_fixed_size_binary()).zip(numbers.zip(texts)).collect()
}

async fn sorted(streams: Vec<BoxStream<'static, Result<RecordBatch>>>) -> Vec<(u128, Row)> {
    let mut rows = Vec::new();
    for stream in streams {
        rows.extend(stream.try_collect::<Vec<_>>().await.unwrap().iter().flat_map(decode));
    }
    rows.sort();
    rows
}

async fn read(table: &Table, at: Timestamp, partitions: usize) -> Vec<(u128, Row)> {
    let request =
        ScanRequest { at, projection: projection(), ranges: Vec::new(), keys: None, partitions };
    let streams = table.scan(request).unwrap();
    assert_eq!(streams.len(), partitions);
    sorted(streams).await
}

fn missing_from(rows: &Rows, other: &Rows) -> Vec<(u128, Row)> {
    let missing = rows.iter().filter(|(id, row)| other.get(id) != Some(row));
    missing.map(|(id, row)| (*id, row.clone())).collect()
}

impl Model {
    fn new_row(&mut self, width: usize) -> Row {
        self.last_number += 1;
        let has_text = width == 2 && self.rng.random_bool(0.8);
        (self.last_number, has_text.then(|| format!("row {}", self.last_number)))
    }

    fn some_table(&mut self) -> TableId {
        *self.tables.keys().choose(&mut self.rng).unwrap()
    }

    fn some_version(&mut self, table: TableId) -> Timestamp {
        *self.tables[&table].keys().choose(&mut self.rng).unwrap()
    }

    /// Stages a write, and applies it to `version` but for the rows whose ids the store picks.
    async fn stage(&mut self, table: TableId, version: &mut Version) -> (StagedWrite, Vec<Row>) {
        let share = *[0.0, 0.0, 0.01, 0.03, 0.4].choose(&mut self.rng).unwrap();
        let width = if share == 0.0 && self.rng.random_bool(0.3) { 1 } else { 2 };
        let mut writer = self.store.writer(table, [NUMBER, TEXT][..width].to_vec());
        if self.rng.random_bool(0.05) {
            writer.truncate();
            version.rows.clear();
        }
        let deleted: Rows =
            version.rows.extract_if(.., |_, _| self.rng.random_bool(share)).collect();

        // Updates, and ids from a small pool of hashes, which so come and go.
        let mut ids: BTreeSet<u128> =
            deleted.keys().copied().filter(|_| self.rng.random_bool(0.5)).collect();
        let hashed = *[0, 0, 3, 90].choose(&mut self.rng).unwrap();
        let hashes = (0..hashed).map(|_| self.rng.random_range(1..300u128).reverse_bits());
        ids.extend(hashes.filter(|id| !version.rows.contains_key(id)));
        let mut given: Vec<_> = ids.into_iter().map(|id| (id, self.new_row(width))).collect();
        given.shuffle(&mut self.rng);
        let fresh = *[0, 0, 1, 4, 12, 130].choose(&mut self.rng).unwrap();
        let fresh: Vec<Row> = (0..fresh).map(|_| self.new_row(width)).collect();

        for chunk in fresh.chunks(70) {
            writer.insert(arrays(chunk.iter(), width)).await.unwrap();
        }
        let ids = given.iter().map(|(id, _)| *id);
        let rows = given.iter().map(|(_, row)| row);
        writer.insert_with_ids(row_id::array(ids), arrays(rows, width)).await.unwrap();
        let ids = row_id::array(deleted.keys().copied());
        writer.delete(ids, arrays(deleted.values(), width)).await.unwrap();
        let write = writer.finish().await.unwrap();
        assert_eq!(write.inserted() as usize, given.len() + fresh.len());
        assert_eq!(write.deleted() as usize, deleted.len());
        version.rows.extend(given.clone());
        version.inserted.extend(given);
        (write, fresh)
    }

    /// Stages a few writes, checking after each what the transaction sees.
    async fn transaction(&mut self, table: TableId, rows: Rows) -> (Vec<StagedWrite>, Version) {
        let mut version = Version { rows, inserted: Vec::new() };
        let mut writes = Vec::new();
        for _ in 0..*[1, 1, 1, 2, 4].choose(&mut self.rng).unwrap() {
            let (write, fresh) = self.stage(table, &mut version).await;
            if write.is_empty() {
                continue;
            }
            writes.push(write);
            let mut pending = crate::Pending::default();
            writes.iter().for_each(|write| pending.add(&self.store, write));
            let pending = self.store.snapshot().with_pending(&pending).unwrap();
            let seen = read(&pending.table(table).unwrap(), Timestamp::MAX, 1).await;
            let ids: BTreeMap<i64, u128> = seen.iter().map(|(id, row)| (row.0, *id)).collect();
            for row in fresh {
                let id = ids[&row.0];
                assert!(self.given.insert(id), "row id {id} was used again");
                version.rows.insert(id, row.clone());
                version.inserted.push((id, row));
            }
            assert_eq!(seen, Vec::from_iter(version.rows.clone()));
        }
        (writes, version)
    }

    async fn write(&mut self, table: TableId) {
        let latest = self.tables.get(&table).and_then(|versions| versions.values().last());
        let is_new = latest.is_none();
        let rows = latest.map(|version| version.rows.clone()).unwrap_or_default();
        let (writes, version) = self.transaction(table, rows).await;
        let makes_version = is_new || !writes.is_empty();
        let mut commit = Commit::default();
        if is_new {
            commit.create_table(table);
        } else if self.rng.random_bool(0.1) {
            // Rolled back. The next commit persists the ids that it used.
            return self.store.commit(commit).await.map(drop).unwrap();
        }
        writes.into_iter().for_each(|write| commit.write(write));
        let at = self.store.commit(commit).await.unwrap();
        if makes_version {
            self.tables.entry(table).or_default().insert(at, version.into());
        }
    }

    /// Clones a table, and drops one if there are many.
    async fn clone_table(&mut self, source: TableId) {
        let clone = self.store.new_table_id();
        let as_of = self.some_version(source);
        let version = Version { rows: self.tables[&source][&as_of].rows.clone(), inserted: vec![] };
        let mut commit = Commit::default();
        commit.clone_table(clone, source, as_of);
        if self.tables.len() > 2 {
            let dropped = self.some_table();
            commit.drop_table(dropped);
            self.tables.remove(&dropped);
        }
        let at = self.store.commit(commit).await.unwrap();
        assert!(self.tables.insert(clone, [(at, version.into())].into()).is_none());
    }

    /// Compacts beside a writer, and checks that an earlier snapshot is none the worse.
    async fn compact(&mut self, table: TableId) {
        let keep_from = match self.rng.random_range(0..6) {
            0 => self.store.data_timestamp(),
            1 | 2 => self.some_version(table),
            _ => Timestamp::MIN,
        };
        let before = self.store.snapshot();
        let store = self.store.clone();
        let compaction = tokio::spawn(async move { store.compact(table, keep_from).await });
        let versions = self.tables[&table].clone();
        if self.rng.random() {
            self.write(table).await;
        }
        compaction.await.unwrap().unwrap();
        self.check(&before.table(table).unwrap(), &versions).await;

        let versions = self.tables.get_mut(&table).unwrap();
        if let Some((&oldest, _)) = versions.range(..=keep_from).next_back() {
            *versions = versions.split_off(&oldest);
        }
    }

    async fn check(&mut self, table: &Table, versions: &Versions) {
        let oldest = *versions.keys().next().unwrap();
        assert_eq!(table.oldest_readable(), oldest);
        assert!(table.changes(Timestamp(oldest.0 - 1), Timestamp::MAX, projection()).is_err());

        let last = versions.keys().last().unwrap();
        let mut times = [(); 2].map(|()| Timestamp(self.rng.random_range(oldest.0..last.0 + 3)));
        times.sort();
        let [from, to] = times;
        let [old, new] = times.map(|at| versions.range(..=at).next_back().unwrap());
        for (at, (version_at, version)) in [(from, old), (to, new)] {
            assert_eq!(table.version_at(at), *version_at);
            assert_eq!(table.row_count(at) as usize, version.rows.len());
            let partitions = self.rng.random_range(1..4);
            assert_eq!(read(table, at, partitions).await, Vec::from_iter(version.rows.clone()));
        }
        self.check_filter(table, to, &new.1.rows).await;
        check_changes(table, from, to, &old.1.rows, &new.1.rows).await;

        let mut appended = Rows::new();
        let between = versions.iter().filter(|(at, _)| from < **at && **at <= to);
        for (id, row) in between.flat_map(|(_, version)| &version.inserted) {
            if !old.1.rows.contains_key(id) {
                appended.entry(*id).or_insert(row.clone());
            }
        }
        let stream = table.appended(from, to, projection()).unwrap();
        assert_eq!(sorted(vec![stream]).await, Vec::from_iter(appended));
    }

    async fn check_filter(&mut self, table: &Table, at: Timestamp, rows: &Rows) {
        let least = self.rng.random_range(0..=self.last_number);
        let wanted = move |number: i64| number >= least && number % 3 == 0;
        let live: BTreeSet<i64> = rows.values().map(|row| row.0).collect();
        let predicate = move |batch: &RecordBatch| {
            let numbers = batch.column(0).as_primitive::<Int64Type>().values();
            assert!(numbers.iter().all(|number| live.contains(number)));
            Ok(numbers.iter().map(|n| wanted(*n).then_some(true)).collect::<BooleanArray>())
        };
        let tested = Projection { columns: vec![NUMBER], row_id: false };
        let filter = RowFilter { projection: tested, predicate: Arc::new(predicate) };
        let range = ColumnRange::between(NUMBER.id, integers([least]).last(), None).unwrap();
        let request = ScanRequest {
            at,
            projection: projection(),
            ranges: vec![range],
            keys: None,
            partitions: 2,
        };
        let expected = rows.clone().into_iter().filter(|(_, row)| wanted(row.0));
        let found = sorted(table.scan_where(request, Some(filter)).unwrap()).await;
        assert_eq!(found, Vec::from_iter(expected));
    }
}

async fn check_changes(table: &Table, from: Timestamp, to: Timestamp, old: &Rows, new: &Rows) {
    let changes = table.changes(from, to, projection()).unwrap();
    let batches: Vec<ChangeBatch> = changes.try_collect().await.unwrap();
    assert!(batches.is_sorted_by_key(|batch| batch.weight));
    for (weight, expected) in [(-1, missing_from(old, new)), (1, missing_from(new, old))] {
        let batches = batches.iter().filter(|batch| batch.weight == weight);
        let mut rows: Vec<_> = batches.flat_map(|batch| decode(&batch.rows)).collect();
        rows.sort();
        assert_eq!(rows, expected);
    }
}

async fn run(seed: u64) {
    println!("seed {seed}");
    let directory = tempfile::tempdir().unwrap();
    let cache_bytes = [1 << 24, 30_000][seed as usize % 2];
    let options = StoreOptions { cache_bytes, ..options(Some(directory.path())) };
    let open = async || Store::open_tuned(options.clone(), SMALL).await.unwrap();
    let store = open().await;
    let rng = StdRng::seed_from_u64(seed);
    let mut model =
        Model { store, rng, tables: BTreeMap::new(), last_number: 0, given: BTreeSet::new() };
    model.write(model.store.new_table_id()).await;

    let mut had_files = false;
    let mut had_inline = false;
    for _ in 0..100 {
        let table = model.some_table();
        match model.rng.random_range(0..100) {
            0..4 => model.clone_table(table).await,
            4..20 => model.compact(table).await,
            20..28 => {
                model.store.close().await.unwrap();
                model.store = open().await;
            }
            _ => model.write(table).await,
        }
        let table = model.some_table();
        let versions = model.tables[&table].clone();
        model.check(&model.store.snapshot().table(table).unwrap(), &versions).await;
        had_files |= !files(&model.store, directory.path()).await.is_empty();
        had_inline |= inline_parts(&model.store) > 0;
    }
    assert!(had_files && had_inline);

    let mut commit = Commit::default();
    model.tables.keys().for_each(|table| commit.drop_table(*table));
    model.store.commit(commit).await.unwrap();
    assert_eq!(files(&model.store, directory.path()).await, [] as [PathBuf; 0]);
    for table in ["parts", "tables", "versions", "bases", "segments"] {
        assert_eq!(query(&model.store, &format!("SELECT count(*) FROM {table}")), 0);
    }
}

/// Set `SNOWMELT_STORAGE_SEEDS` to run more.
#[tokio::test]
async fn every_read_agrees_with_the_model() {
    let seeds = std::env::var("SNOWMELT_STORAGE_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        run(seed).await;
    }
}
