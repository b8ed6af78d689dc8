//! Writes the data files and delete files of one publication, and keeps the head and the places in step with them.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray};
use foldhash::HashSet;
use futures::TryStreamExt;
use iceberg::spec::{DataFile as Described, Operation};
use roaring::RoaringTreemap;
use snowmelt_catalog::{Id, ManagedIceberg};
use snowmelt_database::reconcile::filtered;
use snowmelt_database::{Database, State, blocking, read};
use snowmelt_storage::{Projection, Table, TableId};
use snowmelt_types::{Result, Timestamp};
use xxhash_rust::xxh3::Xxh3Default;

use super::head::{DataFile, File, Head, MAX_FILE_ROWS, target_bytes};
use super::parquet::ParquetFile;
use crate::data::{DataReader, Request, Rows};
use crate::follow::read_positions;
use crate::places::{Place, Places, ids_of};
use crate::types::position_delete_fields;
use crate::{Changes, Volume, damaged};

/// A file is rewritten once one of this many of its rows is deleted.
const DELETED_SHARE: u64 = 5;
/// Under AUTO, a file up to this size is rewritten whatever is deleted from it. That costs about as much as a delete file.
const REWRITTEN_BYTES: u64 = 256 << 10;
const VERIFIED_AT_ONCE: u64 = 8 << 20;
const POSITIONS_PER_WRITE: usize = 8 << 10;

/// How the files of a snapshot differ from those of its parent.
pub struct Delta {
    pub operation: Operation,
    pub added: Vec<Described>,
    pub removed: Vec<File>,
}

pub struct Rewriter<'a> {
    reader: DataReader,
    table: Table,
    head: &'a mut Head,
    options: &'a ManagedIceberg,
    /// How the names of its files start.
    stem: &'a str,
    places: Places,
    /// The data file that has the number `head.next_file`.
    open: Option<ParquetFile>,
    added: Vec<Described>,
    removed: Vec<File>,
}

fn recorded(file: &Described, checksum: u64) -> File {
    File {
        location: file.file_path().into(),
        rows: file.record_count(),
        bytes: file.file_size_in_bytes(),
        checksum,
        manifest: String::new(),
    }
}

async fn verify(volume: &Volume, File { location, checksum, .. }: &File) -> Result<()> {
    let (file, mut hasher) = (volume.file(location).await?, Xxh3Default::new());
    for start in (0..file.size).step_by(VERIFIED_AT_ONCE as usize) {
        hasher.update(&file.bytes(start..start + VERIFIED_AT_ONCE).await?);
    }
    match hasher.digest() == *checksum {
        true => Ok(()),
        false => Err(damaged(location, "it is not what was written")),
    }
}

impl<'a> Rewriter<'a> {
    pub fn new(
        database: &Database,
        state: &State,
        id: Id,
        volume: &Volume,
        (head, options): (&'a mut Head, &'a ManagedIceberg),
        stem: &'a str,
    ) -> Result<Self> {
        let (reader, table, places) = (
            DataReader::new(volume, Ok(None)),
            state.snapshot.table(TableId(id))?,
            Places::open(database, state, id)?,
        );
        Ok(Self {
            reader,
            table,
            head,
            options,
            stem,
            places,
            open: None,
            added: Vec::new(),
            removed: Vec::new(),
        })
    }

    /// Without `from`, or if that is cheaper, the whole table is written afresh.
    pub async fn write_change(
        mut self,
        from: Option<Timestamp>,
        to: Timestamp,
        changes: &mut Changes,
    ) -> Result<Delta> {
        let projection = Projection {
            columns: self.head.columns.iter().map(|it| it.stored).collect(),
            row_id: true,
        };
        let width = projection.columns.len();
        let table = self.table.clone();
        let mut gone = HashSet::default();
        let mut from = from.filter(|from| table.oldest_readable() <= *from);
        if let Some(start) = from {
            // Those that go come first.
            let mut ids =
                table.changes(start, to, Projection { columns: Vec::new(), row_id: true })?;
            while from.is_some()
                && let Some(change) = ids.try_next().await?.filter(|change| change.weight < 0)
            {
                gone.extend(ids_of(&change.rows));
                from.take_if(|_| gone.len() as u64 > table.row_count(start) / 2);
            }
        }
        let only_appends =
            if from.is_some() { gone.is_empty() } else { self.head.files.is_empty() };
        match from {
            Some(from) => {
                self.delete(gone).await?;
                let mut feed = table.changes(from, to, projection)?;
                while let Some(change) = feed.try_next().await? {
                    if change.weight > 0 {
                        self.append(
                            ids_of(&change.rows).collect(),
                            change.rows.columns()[..width].to_vec(),
                        )
                        .await?;
                    }
                }
            }
            None => {
                self.places.clear();
                Vec::from_iter(self.head.files.keys().copied())
                    .into_iter()
                    .for_each(|number| self.remove(number));
                let mut batches = read::scan(&table, to, projection)?;
                while let Some(rows) = batches.try_next().await? {
                    self.append(ids_of(&rows).collect(), rows.columns()[..width].to_vec()).await?;
                }
            }
        }
        self.finish(if only_appends { Operation::Append } else { Operation::Overwrite }, changes)
            .await
    }

    pub async fn merge(mut self, changes: &mut Changes) -> Result<Delta> {
        for number in self.head.small_files(self.options) {
            self.rewrite(number, &RoaringTreemap::new()).await?;
        }
        self.finish(Operation::Replace, changes).await
    }

    async fn finish(mut self, operation: Operation, changes: &mut Changes) -> Result<Delta> {
        self.close().await?;
        self.places.finish(changes).await?;
        Ok(Delta { operation, added: self.added, removed: self.removed })
    }

    fn remove(&mut self, number: i64) {
        self.removed.extend(
            self.head
                .files
                .remove(&number)
                .into_iter()
                .flat_map(|it| [it.file].into_iter().chain(it.deletes)),
        );
    }

    fn next_path(&self, ending: &str) -> String {
        self.head.path_of(&format!("data/{}-{ending}.parquet", self.stem))
    }

    async fn append(&mut self, ids: Vec<u128>, columns: Vec<ArrayRef>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let (open, number) = (self.open.take(), self.head.next_file);
        let positions = open.as_ref().map_or(0, |file| file.rows)..;
        self.places
            .add(&Vec::from_iter(ids.into_iter().zip(positions).map(|(id, position)| Place {
                id,
                file: number,
                position,
                key: Some(id as i64),
            })))
            .await?;
        let (volume, path, fields) =
            (self.reader.volume.clone(), self.next_path(&number.to_string()), self.head.fields()?);
        let file = self.open.insert(
            blocking(move || {
                let mut file =
                    open.map_or_else(|| ParquetFile::create(&volume, &path, fields), Ok)?;
                file.write(columns).map(|()| file)
            })
            .await?,
        );
        if file.bytes() >= target_bytes(self.options) || file.rows >= MAX_FILE_ROWS {
            self.close().await
        } else {
            Ok(())
        }
    }

    async fn close(&mut self) -> Result<()> {
        let Some(file) = self.open.take() else { return Ok(()) };
        let (described, checksum) = blocking(move || file.finish(None)).await?;
        self.head.files.insert(
            self.head.next_file,
            DataFile { file: recorded(&described, checksum), deletes: None },
        );
        self.head.next_file += 1;
        self.added.push(described);
        Ok(())
    }

    async fn delete(&mut self, ids: HashSet<u128>) -> Result<()> {
        let places = self.places.with_keyed_ids(ids)?.try_concat().await?;
        self.places.remove(&places).await?;
        let mut by_file = BTreeMap::<i64, RoaringTreemap>::new();
        places
            .into_iter()
            .for_each(|place| _ = by_file.entry(place.file).or_default().insert(place.position));
        for (number, positions) in by_file {
            let DataFile { file, deletes } = &self.head.files[&number];
            let deleted = positions.len() + deletes.as_ref().map_or(0, |it| it.rows);
            let merges_on_read =
                self.options.merges_on_read.unwrap_or(file.bytes > REWRITTEN_BYTES);
            match merges_on_read && deleted * DELETED_SHARE < file.rows {
                true => self.write_deletes(number, positions).await?,
                false => self.rewrite(number, &positions).await?,
            }
        }
        Ok(())
    }

    async fn write_deletes(&mut self, number: i64, mut positions: RoaringTreemap) -> Result<()> {
        let (volume, path) =
            (self.reader.volume.clone(), self.next_path(&format!("{number}-deletes")));
        let Some(DataFile { file, deletes }) = self.head.files.get_mut(&number) else {
            return Ok(());
        };
        if let Some(earlier) = deletes.take() {
            verify(&volume, &earlier).await?;
            read_positions(&self.reader, &earlier.location, earlier.rows)
                .await?
                .into_values()
                .for_each(|known| positions |= known);
            self.removed.push(earlier);
        }
        let data_file = file.location.clone();
        let (described, checksum) = blocking(move || {
            let mut file = ParquetFile::create(&volume, &path, position_delete_fields())?;
            for some in Vec::from_iter(positions.into_iter().map(u64::cast_signed))
                .chunks(POSITIONS_PER_WRITE)
            {
                file.write(vec![
                    Arc::new(StringArray::new_repeated(&data_file, some.len())),
                    Arc::new(Int64Array::from(some.to_vec())),
                ])?;
            }
            file.finish(Some(&data_file))
        })
        .await?;
        *deletes = Some(recorded(&described, checksum));
        self.added.push(described);
        Ok(())
    }

    /// Moves a file's rows to the open one, but for those at `deleted`, whose places are gone already. They are read
    /// from the file itself, since in storage they may lie anywhere.
    async fn rewrite(&mut self, number: i64, deleted: &RoaringTreemap) -> Result<()> {
        let mut staying = self.places.in_files([number])?.try_concat().await?;
        staying.retain(|place| !deleted.contains(place.position));
        staying.sort_unstable_by_key(|place| place.position);
        self.places.remove(&staying).await?;
        if !staying.is_empty() {
            let file @ File { location, rows, .. } = &self.head.files[&number].file;
            verify(&self.reader.volume, file).await?;
            let mut batches = self.reader.read(Request {
                location: location.clone(),
                fields: self.head.fields()?,
                constants: Vec::new(),
                rows: *rows,
            });
            let mut staying = staying.into_iter().peekable();
            while let Some(Rows { start, columns }) = batches.try_next().await? {
                let ids =
                    Vec::from_iter((start..).take(columns[0].len()).map(|at| {
                        staying.next_if(|place| place.position == at).map(|place| place.id)
                    }));
                let columns =
                    filtered(&columns, &BooleanArray::from_iter(ids.iter().map(Option::is_some)))?;
                self.append(ids.into_iter().flatten().collect(), columns).await?;
            }
        }
        self.remove(number);
        Ok(())
    }
}
