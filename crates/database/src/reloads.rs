//! Matches the rows that are loaded into a truncated table with those that it had, by key.
//!
//! A row whose key was there before becomes the old row's [heir](row_id). Streams on the table still
//! see a delete and an insert, but a dynamic table sees one row, which has changed or has not.
//!
//! The invariant: a truncated row has at most one heir. Nothing else is needed for a right result, so keys
//! may repeat, and their hashes collide.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{FilterBuilder, not};
use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use parking_lot::Mutex;
use snowmelt_catalog::{Catalog, Layout};
use snowmelt_storage::{Projection, StoredColumn, Table, TableId, TableWriter};
use snowmelt_types::row_id::{self, Legacy};
use snowmelt_types::{Result, Timestamp};

use crate::State;
use crate::read::{hash_keys, scan};

/// For each table, the version that its newest reload inherits from, and that reload until it is of no more
/// use. It is never made twice, since the second would not know of heirs that are not yet committed.
#[derive(Default)]
pub struct Reloads(Mutex<HashMap<TableId, Newest>>);

type Newest = (Timestamp, Option<Arc<Reload>>);

pub struct Reload {
    /// Where the key is among the table's columns.
    positions: Vec<usize>,
    columns: Vec<StoredColumn>,
    ancestors: tokio::sync::Mutex<Ancestors>,
}

enum Ancestors {
    Unread {
        table: Table,
        version: Timestamp,
    },
    /// The rows that have no heir yet, by the hashes of their keys.
    Free(HashMap<u64, Legacy>),
}

/// Whether a dynamic table was last refreshed from this version, or an earlier one.
pub fn is_awaited(catalog: &Catalog, table: TableId, version: Timestamp) -> bool {
    let refreshes = catalog.progress.values().filter_map(|progress| progress.last.as_ref());
    refreshes.filter_map(|last| last.versions.get(&table.0)).any(|read| *read <= version)
}

impl Reloads {
    /// For a write that truncates the table, which nobody else may be writing to.
    pub fn begin(
        &self,
        state: &State,
        id: TableId,
        layout: &Layout,
        key: Vec<usize>,
    ) -> Result<Option<Arc<Reload>>> {
        let table = state.snapshot.table(id)?;
        let filled = Some(table.version_at(state.at)).filter(|at| table.row_count(*at) > 0);
        let Some(version) = filled.or(table.last_truncated()) else { return Ok(None) };
        let reload = is_awaited(&state.catalog, id, version)
            .then(|| Reload::new(&table, layout, key, version));
        self.0.lock().insert(id, (version, reload.clone()));
        Ok(reload)
    }

    /// For a write that only adds rows.
    pub fn under_way(
        &self,
        state: &State,
        id: TableId,
        layout: &Layout,
        key: Vec<usize>,
    ) -> Result<Option<Arc<Reload>>> {
        let table = state.snapshot.table(id)?;
        let Some(version) = table.last_truncated() else { return Ok(None) };
        let new = Reload::new(&table, layout, key, version);
        let mut all = self.0.lock();
        if all.get(&id).is_none_or(|(known, _)| *known != version) {
            all.insert(id, (version, Some(new.clone())));
        }
        let (_, reload) = all.get_mut(&id).expect("it was just made sure of");
        let fits = |it: &Reload| (&it.positions, &it.columns) == (&new.positions, &new.columns);
        reload.take_if(|it| !fits(it) || !is_awaited(&state.catalog, id, version));
        Ok(reload.clone())
    }

    /// Lets go of a reload that no later write will add to.
    pub fn end(&self, id: TableId) {
        self.0.lock().entry(id).and_modify(|(_, reload)| *reload = None);
    }

    pub fn end_unneeded(&self, catalog: &Catalog) {
        self.0.lock().retain(|id, (version, reload)| {
            reload.take_if(|_| !is_awaited(catalog, *id, *version));
            catalog.get(id.0).is_some()
        });
    }
}

impl Reload {
    fn new(table: &Table, layout: &Layout, positions: Vec<usize>, version: Timestamp) -> Arc<Self> {
        let ancestors = Ancestors::Unread { table: table.clone(), version };
        let columns = positions.iter().map(|at| layout.columns[*at].stored()).collect();
        Arc::new(Self { positions, columns, ancestors: ancestors.into() })
    }

    /// For each row, the id that it inherits, if any.
    async fn claim(&self, values: &[ArrayRef]) -> Result<Vec<Option<u128>>> {
        let hashes =
            hash_keys(&Vec::from_iter(self.positions.iter().map(|at| values[*at].clone())))?;
        let mut ancestors = self.ancestors.lock().await;
        if let Ancestors::Unread { table, version } = &*ancestors {
            *ancestors = Ancestors::Free(self.read(table, *version).await?);
        }
        let Ancestors::Free(free) = &mut *ancestors else { unreachable!("they were just read") };
        let heirs = hashes.iter().map(|hash| free.remove(hash).map(Legacy::heir));
        let heirs = heirs.collect();
        if free.len() < free.capacity() / 8 {
            free.shrink_to_fit();
        }
        Ok(heirs)
    }

    async fn read(&self, table: &Table, version: Timestamp) -> Result<HashMap<u64, Legacy>> {
        // Even a write that truncates must spare these, since it may fail.
        let is_truncated = table.last_truncated() == Some(version);
        let inserted = if is_truncated { table.ids_since_truncation().await? } else { Vec::new() };
        let taken = HashSet::from_iter(inserted.into_iter().map(row_id::origin));
        let mut free = HashMap::default();
        free.reserve(table.row_count(version) as usize);
        let mut batches =
            scan(table, version, Projection { columns: self.columns.clone(), row_id: true })?;
        while let Some(batch) = batches.try_next().await? {
            let (keys, ids) = batch.columns().split_at(self.columns.len());
            let ids = row_id::values(ids[0].as_fixed_size_binary());
            let rows = hash_keys(keys)?.into_iter().zip(ids);
            let rows = rows.filter(|(_, id)| !taken.contains(&row_id::origin(*id)));
            free.extend(rows.filter_map(|(hash, id)| Some((hash, Legacy::of(id)?))));
        }
        Ok(free)
    }
}

/// Inserts rows: as heirs where a reload has ancestors for them, and else under new ids.
pub async fn insert(
    reload: Option<&Reload>,
    writer: &mut TableWriter,
    values: Vec<ArrayRef>,
) -> Result<()> {
    let Some(reload) = reload else { return writer.insert(values).await };
    let heirs = reload.claim(&values).await?;
    let is_heir = BooleanArray::from_iter(heirs.iter().map(Option::is_some));
    let those = |mask: &BooleanArray| {
        let filter = FilterBuilder::new(mask).optimize().build();
        values.iter().map(|column| filter.filter(column)).collect::<Result<Vec<_>, _>>()
    };
    writer.insert_with_ids(row_id::array(heirs.into_iter().flatten()), those(&is_heir)?).await?;
    writer.insert(those(&not(&is_heir)?)?).await
}
