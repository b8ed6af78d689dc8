//! What a change of delete files does to the data files that stay. Those are not read again, unless rows of theirs come back.

use foldhash::{HashMap, HashSet};
use futures::TryStreamExt;
use iceberg::spec::Schema;
use roaring::RoaringTreemap;
use snowmelt_database::read;
use snowmelt_database::reconcile::comparable;
use snowmelt_storage::{Projection, StoredColumn, Table};
use snowmelt_types::Result;

use super::deletes::{DeleteIndex, Deletes, applies};
use super::files::{Content, Difference, File};
use crate::places::{Place, Places, ids_of};

#[derive(Default)]
pub struct Losses<'a> {
    /// The rows that are newly deleted, by their ids. None is in a file that is read again.
    pub rows: HashMap<u128, Place>,
    pub reread: Vec<&'a File>,
}

/// The stored rows, whose columns are those of the schema.
pub struct Stored<'a> {
    pub table: &'a Table,
    pub columns: &'a [StoredColumn],
    pub schema: &'a Schema,
    pub places: &'a Places,
}

impl<'a> Losses<'a> {
    /// `live` has the delete files that the table has now.
    pub async fn find(
        difference: &'a Difference,
        live: &DeleteIndex<'a>,
        deletes: &mut Deletes<'_>,
        stored: Stored<'_>,
    ) -> Result<Self> {
        let gained = HashSet::from_iter(difference.gained.iter().map(|file| file.number));
        let lost = DeleteIndex::new(&difference.lost);
        let kept = HashMap::from_iter(
            difference.kept.iter().filter(|file| file.is_data()).map(|file| (file.number, file)),
        );
        let mut reread = HashSet::default();
        let mut by_position = HashMap::<i64, RoaringTreemap>::default();
        // For each file from which a delete has gone: how many more rows it must have stored, if none is to come back.
        let mut unaccounted = HashMap::default();
        let mut by_key = HashMap::default();
        for (number, data) in &kept {
            let all = live.applying_to(data);
            let new = Vec::from_iter(
                all.iter().copied().filter(|delete| gained.contains(&delete.number)),
            );
            let may_revive = !lost.applying_to(data).is_empty()
                || new.iter().any(|it| matches!(it.content, Content::DeletionVector { .. }));
            let deleted = deletes.positions(data, if may_revive { &all } else { &new }).await?;
            unaccounted.extend(may_revive.then(|| (*number, data.rows - deleted.len())));
            by_position.extend((may_revive || !deleted.is_empty()).then_some((*number, deleted)));
            for delete in new {
                let Content::EqualityDeletes(ids) = &delete.content else { continue };
                match stored.key(ids) {
                    Some(key) => drop(by_key.insert(delete.number, (delete, ids, key))),
                    None => drop(reread.insert(*number)),
                }
            }
        }

        let mut rows = HashMap::default();
        let mut found = stored.places.in_files(by_position.keys().copied())?;
        while let Some(places) = found.try_next().await? {
            for place in places {
                if by_position[&place.file].contains(place.position) {
                    rows.insert(place.id, place);
                } else if let Some(missing) = unaccounted.get_mut(&place.file) {
                    *missing -= 1;
                }
            }
        }
        reread.extend(
            unaccounted.into_iter().filter(|(_, missing)| *missing > 0).map(|(number, _)| number),
        );

        for (delete, ids, key) in by_key.into_values() {
            let mut batches = deletes.read_keys(delete, ids)?;
            while let Some(keys) = batches.try_next().await? {
                let places = stored
                    .places
                    .with_ids(stored.ids_with(&key, &keys.columns).await?)?
                    .try_concat()
                    .await?;
                let is_hit =
                    |place: &Place| kept.get(&place.file).is_some_and(|data| applies(delete, data));
                rows.extend(places.into_iter().filter(is_hit).map(|place| (place.id, place)));
            }
        }
        rows.retain(|_, place| !reread.contains(&place.file));
        Ok(Self { rows, reread: reread.iter().map(|number| kept[number]).collect() })
    }
}

impl Stored<'_> {
    /// `None` if one of the fields is not a column.
    fn key(&self, ids: &[i32]) -> Option<Vec<StoredColumn>> {
        let fields = self.schema.as_struct().fields();
        ids.iter()
            .map(|id| Some(self.columns[fields.iter().position(|field| field.id == *id)?]))
            .collect()
    }

    async fn ids_with(
        &self,
        key: &[StoredColumn],
        wanted: &[arrow::array::ArrayRef],
    ) -> Result<Vec<u128>> {
        let bytes = comparable(wanted)?;
        let exact = HashSet::from_iter(bytes.iter().map(|row| row.data()));
        let mut batches = read::by_key(
            self.table,
            key.to_vec(),
            wanted,
            Projection { columns: key.to_vec(), row_id: true },
        )?;
        let mut ids = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let keys = comparable(&batch.columns()[..key.len()])?;
            ids.extend(
                ids_of(&batch)
                    .zip(&keys)
                    .filter(|(_, key)| exact.contains(key.data()))
                    .map(|(id, _)| id),
            );
        }
        Ok(ids)
    }
}
