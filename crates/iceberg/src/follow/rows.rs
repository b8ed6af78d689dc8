//! Writes the change: takes the rows that went from storage, reads those that came, and pairs them.
//!
//! Beyond the table's own columns, a row has its lineage. One that went then has its id, and one that came its
//! file and position.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::Int64Type;
use foldhash::HashMap;
use futures::stream::{BoxStream, TryStreamExt};
use iceberg::spec::{NestedFieldRef, TableMetadata};
use roaring::RoaringTreemap;
use snowmelt_catalog::{Id, Layout};
use snowmelt_database::reconcile::{PAIRING_BYTES, Reconciler, filtered};
use snowmelt_database::{Database, State, read};
use snowmelt_storage::{Projection, StoredColumn, Table, TableId, TableWriter};
use snowmelt_types::{Result, Timestamp, row_id};

use super::deletes::{DeleteIndex, Deletes, KeyGroup};
use super::files::{Content, Difference, File};
use super::losses::{Losses, Stored};
use crate::data::{DataReader, Request, Rows};
use crate::places::{self, Place, Places, ids_of};
use crate::types::lineage_field;
use crate::{Changes, Metadata, Volume};

/// So that many small files do not each wait for the store in turn.
const FILES_AHEAD: usize = 3;
const ROWS_PER_LOOKUP: usize = 1 << 20;

pub struct Refresh<'a> {
    database: &'a Arc<Database>,
    metadata: &'a TableMetadata,
    reader: DataReader,
    deletes: Deletes<'a>,
    columns: Vec<StoredColumn>,
    /// `None` if the table is being created.
    stored: Option<Table>,
    places: Places,
    writer: TableWriter,
    /// `None` if no row goes, so that those which come are written as they are read.
    reconciler: Option<Reconciler>,
}

/// A data file that is being read, with what is deleted from it.
struct Reading<'a> {
    file: &'a File,
    fields: Vec<NestedFieldRef>,
    batches: BoxStream<'static, Result<Rows>>,
    positions: RoaringTreemap,
    key_groups: Vec<KeyGroup>,
}

impl<'a> Refresh<'a> {
    pub fn new(
        database: &'a Arc<Database>,
        state: &State,
        (id, layout): (Id, &Layout),
        volume: &Volume,
        metadata: &'a Metadata,
    ) -> Result<Self> {
        let reader = DataReader::new(volume, metadata.mapping());
        Ok(Self {
            database,
            metadata: &metadata.table,
            deletes: Deletes::new(&reader, &metadata.table),
            reader,
            columns: layout.stored(),
            stored: state.catalog.get(id).map(|_| state.snapshot.table(TableId(id))).transpose()?,
            places: Places::open(database, state, id)?,
            writer: database.writer(TableId(id), layout),
            reconciler: None,
        })
    }

    pub async fn write(
        mut self,
        difference: Difference,
        is_reread: bool,
        changes: &mut Changes,
    ) -> Result<()> {
        let live = DeleteIndex::new(difference.kept.iter().chain(&difference.gained));
        let mut came = Vec::from_iter(difference.gained.iter().filter(|file| file.is_data()));
        if let Some(table) = self.stored.clone().filter(|_| is_reread) {
            let rows = table.row_count(Timestamp::MAX);
            let has_lineage = came.iter().all(|file| file.first_row_id().is_some())
                && self.places.are_all_keyed(rows).await?;
            self.reconcile(&table, rows, &came, has_lineage);
            self.take_all(&table, has_lineage).await?;
        } else if let Some(table) = self.stored.clone() {
            let stored = Stored {
                table: &table,
                columns: &self.columns,
                schema: self.metadata.current_schema(),
                places: &self.places,
            };
            let Losses { mut rows, reread } =
                Losses::find(&difference, &live, &mut self.deletes, stored).await?;
            // A row that was read before its table came to format 3 has no key stored.
            let first_ids = HashMap::from_iter(
                difference
                    .kept
                    .iter()
                    .chain(&difference.lost)
                    .map(|file| (file.number, file.first_row_id())),
            );
            let keyed = |place: Place| {
                let inherited =
                    || (*first_ids.get(&place.file)?)?.checked_add_unsigned(place.position);
                Place { key: place.key.or_else(inherited), ..place }
            };
            rows.values_mut().for_each(|place| *place = keyed(*place));
            let went = Vec::from_iter(
                difference.lost.iter().filter(|file| file.is_data()).chain(reread.iter().copied()),
            );
            came.extend(reread);
            let has_lineage = went.iter().chain(&came).all(|file| file.first_row_id().is_some())
                && rows.values().all(|it| it.key.is_some());
            self.reconcile(
                &table,
                went.iter().map(|file| file.rows).sum::<u64>() + rows.len() as u64,
                &came,
                has_lineage,
            );
            let mut waiting = Vec::from_iter(rows.into_values());
            let mut found = self.places.in_files(went.iter().map(|file| file.number))?;
            while let Some(places) = found.try_next().await? {
                waiting.extend(places.into_iter().map(keyed));
                if waiting.len() >= ROWS_PER_LOOKUP {
                    self.take(&table, std::mem::take(&mut waiting)).await?;
                }
            }
            self.take(&table, waiting).await?;
        }

        let mut under_way = VecDeque::new();
        for file in came {
            under_way.push_back(self.open(file, &live).await?);
            if under_way.len() > FILES_AHEAD
                && let Some(oldest) = under_way.pop_front()
            {
                self.read(oldest).await?;
            }
        }
        for reading in under_way {
            self.read(reading).await?;
        }
        while let Some(reconciler) = &mut self.reconciler
            && let Some((ids, beyond)) = reconciler.write_next(&mut self.writer).await?
        {
            self.place(ids, &beyond).await?;
        }
        changes.writes.push(self.writer.finish().await?);
        self.places.finish(changes).await
    }

    /// Rows pair by their lineage, else by the schema's identifier fields, else only if they are equal.
    fn reconcile(&mut self, table: &Table, went: u64, came: &[&File], has_lineage: bool) {
        let (schema, width) = (self.metadata.current_schema(), self.columns.len());
        let identifiers = schema
            .identifier_field_ids()
            .map(|id| schema.as_struct().fields().iter().position(|field| field.id == id));
        let key = if has_lineage {
            vec![width]
        } else {
            identifiers.collect::<Option<_>>().unwrap_or_default()
        };
        let rows = came.iter().fold(went, |sum, file| sum.saturating_add(file.rows));
        let bytes = (rows as usize).saturating_mul(table.row_bytes() + PAIRING_BYTES);
        self.reconciler = (went > 0).then(|| Reconciler::new(self.database, width, key, bytes));
    }

    fn went(&mut self, mut columns: Vec<ArrayRef>, lineage: ArrayRef) -> Result<()> {
        columns.insert(self.columns.len(), lineage);
        self.reconciler.as_mut().map_or(Ok(()), |reconciler| reconciler.went(columns))
    }

    async fn take_all(&mut self, table: &Table, has_lineage: bool) -> Result<()> {
        self.places.clear();
        let mut batches = read::scan(
            table,
            Timestamp::MAX,
            Projection { columns: self.columns.clone(), row_id: true },
        )?;
        while let Some(batch) = batches.try_next().await? {
            let places = if has_lineage {
                self.places.with_ids(ids_of(&batch).collect())?.try_concat().await?
            } else {
                Vec::new()
            };
            let keys = HashMap::from_iter(places.iter().map(|place| (place.id, place.key)));
            self.went(
                batch.columns().to_vec(),
                Arc::new(Int64Array::from_iter(ids_of(&batch).map(|id| *keys.get(&id)?))),
            )?;
        }
        Ok(())
    }

    async fn take(&mut self, table: &Table, mut places: Vec<Place>) -> Result<()> {
        if places.is_empty() {
            return Ok(());
        }
        places.sort_unstable_by_key(|place| place.id);
        self.places.remove(&places).await?;
        let mut batches = table.rows_with_ids(
            places.iter().map(|place| place.id).collect(),
            Projection { columns: self.columns.clone(), row_id: true },
        );
        while let Some(batch) = batches.try_next().await? {
            let lineage =
                ids_of(&batch).map(|id| places[places.partition_point(|place| place.id < id)].key);
            self.went(batch.columns().to_vec(), Arc::new(Int64Array::from_iter(lineage)))?;
        }
        Ok(())
    }

    async fn open<'f>(&mut self, file: &'f File, live: &DeleteIndex<'_>) -> Result<Reading<'f>> {
        let deletes = live.applying_to(file);
        let positions = self.deletes.positions(file, &deletes).await?;
        let key_groups = self.deletes.key_groups(&deletes).await?;
        let mut fields =
            [self.metadata.current_schema().as_struct().fields(), &[lineage_field()]].concat();
        for (ids, _) in &key_groups {
            let dropped = Vec::from_iter(
                self.deletes
                    .key_fields(ids)?
                    .into_iter()
                    .filter(|key| fields.iter().all(|it| it.id != key.id)),
            );
            // A file from after the field was dropped lacks it.
            fields.extend(dropped.iter().map(|key| {
                iceberg::spec::NestedField { required: false, ..(**key).clone() }.into()
            }));
        }
        let constants = if let Content::Data { constants, .. } = &file.content {
            constants.clone()
        } else {
            Vec::new()
        };
        let batches = self.reader.read(Request {
            location: file.location.clone(),
            fields: fields.clone(),
            constants,
            rows: file.rows,
        });
        Ok(Reading { file, fields, batches, positions, key_groups })
    }

    async fn read(
        &mut self,
        Reading { file, fields, mut batches, positions, key_groups }: Reading<'_>,
    ) -> Result<()> {
        let width = self.columns.len();
        while let Some(Rows { start, mut columns }) = batches.try_next().await? {
            let span = start..start + columns[0].len() as u64;
            let mut is_live =
                Vec::from_iter(span.clone().map(|position| !positions.contains(position)));
            for group in &key_groups {
                let keys = group.0.iter().filter_map(|id| {
                    Some(columns[fields.iter().position(|field| field.id == *id)?].clone())
                });
                self.deletes.strike(group, file, &Vec::from_iter(keys), &mut is_live)?;
            }
            let written = columns[width].as_primitive::<Int64Type>().iter().zip(span.clone());
            let lineage = Int64Array::from_iter(written.map(|(own, position)| {
                own.or(file.first_row_id()?.checked_add_unsigned(position))
            }));
            columns.truncate(width);
            let beyond = [
                lineage,
                Int64Array::from_value(file.number, is_live.len()),
                Int64Array::from_iter_values(span.map(u64::cast_signed)),
            ];
            columns.extend(beyond.map(|column| Arc::new(column) as ArrayRef));
            let mut columns = filtered(&columns, &is_live.into())?;
            if let Some(reconciler) = &mut self.reconciler {
                reconciler.came(columns)?;
                continue;
            }
            let beyond = columns.split_off(width);
            let ids = Vec::from_iter(self.database.store.new_row_ids(beyond[0].len()));
            self.writer.insert_with_ids(row_id::array(ids.iter().copied()), columns).await?;
            self.place(ids, &beyond).await?;
        }
        Ok(())
    }

    async fn place(&mut self, ids: Vec<u128>, beyond: &[ArrayRef]) -> Result<()> {
        let [lineage, file, position] = beyond else { return Ok(()) };
        self.places
            .add(&places::from_columns(ids, &[file, position, lineage].map(Arc::clone)))
            .await
    }
}
