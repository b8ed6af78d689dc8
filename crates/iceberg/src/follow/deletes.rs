//! Delete files: which apply to a data file, and what they hold. Each is read at most once in a refresh.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Int64Type;
use foldhash::{HashMap, HashSet};
use futures::stream::{BoxStream, TryStreamExt};
use iceberg::spec::{NestedField, NestedFieldRef, TableMetadata};
use roaring::RoaringTreemap;
use snowmelt_database::reconcile::comparable;
use snowmelt_types::{Error, Result};

use super::files::{Content, File, Partition};
use crate::damaged;
use crate::data::{DataReader, Request, Rows};
use crate::types::{has_nanoseconds, position_delete_fields};

const VECTOR_MAGIC: [u8; 4] = [0xd1, 0xd3, 0x39, 0x64];

pub fn applies(delete: &File, data: &File) -> bool {
    let is_later = delete.sequence >= data.sequence;
    match &delete.content {
        Content::Data { .. } => false,
        Content::PositionDeletes(Some(data_file)) | Content::DeletionVector { data_file, .. } => {
            is_later && *data_file == data.location
        }
        Content::PositionDeletes(None) => is_later && delete.partition == data.partition,
        Content::EqualityDeletes(_) => {
            delete.sequence > data.sequence
                && (delete.partition.is_none() || delete.partition == data.partition)
        }
    }
}

/// Some delete files, by what they can apply to.
#[derive(Default)]
pub struct DeleteIndex<'a> {
    by_data_file: HashMap<&'a str, Vec<&'a File>>,
    by_partition: HashMap<Option<&'a Partition>, Vec<&'a File>>,
}

impl<'a> DeleteIndex<'a> {
    pub fn new(files: impl IntoIterator<Item = &'a File>) -> Self {
        let mut index = Self::default();
        for file in files {
            match &file.content {
                Content::Data { .. } => {}
                Content::PositionDeletes(Some(data_file))
                | Content::DeletionVector { data_file, .. } => {
                    index.by_data_file.entry(data_file).or_default().push(file)
                }
                Content::PositionDeletes(None) | Content::EqualityDeletes(_) => {
                    index.by_partition.entry(file.partition.as_ref()).or_default().push(file)
                }
            }
        }
        index
    }

    /// A deletion vector stands in place of all position deletes.
    pub fn applying_to(&self, data: &File) -> Vec<&'a File> {
        let of_partition =
            data.partition.as_ref().and_then(|own| self.by_partition.get(&Some(own)));
        let near = [
            self.by_data_file.get(data.location.as_str()),
            self.by_partition.get(&None),
            of_partition,
        ];
        let mut files = Vec::from_iter(
            near.into_iter().flatten().flatten().copied().filter(|delete| applies(delete, data)),
        );
        if files.iter().any(|file| matches!(file.content, Content::DeletionVector { .. })) {
            files.retain(|file| !matches!(file.content, Content::PositionDeletes(_)));
        }
        files
    }
}

/// The fields that some equality deletes compare, and the partition that they hold in.
pub type KeyGroup = (Vec<i32>, Option<Partition>);

pub struct Deletes<'a> {
    reader: DataReader,
    table: &'a TableMetadata,
    /// The numbers of the files that have been read into the next two.
    read: HashSet<i64>,
    /// By the delete file's number, and then the data file.
    positions: HashMap<i64, HashMap<String, RoaringTreemap>>,
    /// For each key, the highest sequence number that deletes it.
    keys: HashMap<KeyGroup, HashMap<Box<[u8]>, i64>>,
}

impl<'a> Deletes<'a> {
    pub fn new(reader: &DataReader, table: &'a TableMetadata) -> Self {
        Self {
            reader: reader.clone(),
            table,
            read: HashSet::default(),
            positions: HashMap::default(),
            keys: HashMap::default(),
        }
    }

    /// The positions in a data file that some of the files which apply to it delete.
    pub async fn positions(&mut self, data: &File, deletes: &[&File]) -> Result<RoaringTreemap> {
        let mut deleted = RoaringTreemap::new();
        for delete in deletes {
            if let Content::DeletionVector { offset, length, .. } = delete.content {
                let blob = self
                    .reader
                    .volume
                    .file(&delete.location)
                    .await?
                    .bytes(offset..offset.saturating_add(length))
                    .await?;
                deleted |= deletion_vector(&blob).ok_or_else(|| {
                    damaged(&delete.location, "a deletion vector in it is damaged")
                })?;
            } else if let Content::PositionDeletes(_) = delete.content {
                if self.read.insert(delete.number) {
                    self.positions.insert(
                        delete.number,
                        read_positions(&self.reader, &delete.location, delete.rows).await?,
                    );
                }
                self.positions[&delete.number]
                    .get(&data.location)
                    .into_iter()
                    .for_each(|own| deleted |= own);
            }
        }
        deleted.remove_range(data.rows..);
        Ok(deleted)
    }

    /// A field may have been dropped since, and still counts.
    pub fn key_fields(&self, ids: &[i32]) -> Result<Vec<NestedFieldRef>> {
        let field = |id: &i32| {
            let mut schemas = Vec::from_iter(self.table.schemas_iter());
            schemas.sort_by_key(|schema| {
                (schema.schema_id() == self.table.current_schema_id(), schema.schema_id())
            });
            let found = schemas.iter().rev().find_map(|schema| schema.as_struct().field_by_id(*id));
            let usable = found.filter(|field| {
                field.field_type.is_primitive() && !has_nanoseconds(&field.field_type)
            });
            usable.cloned().ok_or_else(|| Error::unsupported(format_args!("an equality delete on the field with id {id}, which is nested or has nanoseconds")))
        };
        ids.iter().map(field).collect()
    }

    /// The keys in an equality delete file, which has to have every one of its fields.
    pub fn read_keys(
        &self,
        delete: &File,
        ids: &[i32],
    ) -> Result<BoxStream<'static, Result<Rows>>> {
        let needed = |field: NestedFieldRef| {
            NestedField { required: true, initial_default: None, ..NestedField::clone(&field) }
                .into()
        };
        let fields = self.key_fields(ids)?.into_iter().map(needed).collect();
        Ok(self.reader.read(Request {
            location: delete.location.clone(),
            fields,
            constants: Vec::new(),
            rows: delete.rows,
        }))
    }

    /// Reads the equality deletes among some files, and gives the groups that they are in.
    pub async fn key_groups(&mut self, deletes: &[&File]) -> Result<Vec<KeyGroup>> {
        let mut groups = HashSet::default();
        for delete in deletes {
            let Content::EqualityDeletes(ids) = &delete.content else { continue };
            let group = (ids.clone(), delete.partition.clone());
            if self.read.insert(delete.number) {
                let mut batches = self.read_keys(delete, ids)?;
                let known = self.keys.entry(group.clone()).or_default();
                while let Some(rows) = batches.try_next().await? {
                    for key in &comparable(&rows.columns)? {
                        let highest = known.entry(key.data().into()).or_insert(delete.sequence);
                        *highest = delete.sequence.max(*highest);
                    }
                }
            }
            groups.insert(group);
        }
        Ok(groups.into_iter().collect())
    }

    /// Clears the flag of each row of a data file whose key a group deletes.
    pub fn strike(
        &self,
        group: &KeyGroup,
        data: &File,
        keys: &[ArrayRef],
        is_live: &mut [bool],
    ) -> Result<()> {
        let deleted = &self.keys[group];
        for (key, is_live) in comparable(keys)?.iter().zip(is_live) {
            *is_live &= deleted.get(key.data()).is_none_or(|sequence| *sequence <= data.sequence);
        }
        Ok(())
    }
}

/// The positions in a position delete file, by data file.
pub async fn read_positions(
    reader: &DataReader,
    location: &str,
    rows: u64,
) -> Result<HashMap<String, RoaringTreemap>> {
    let mut by_file = HashMap::<String, RoaringTreemap>::default();
    let mut batches = reader.read(Request {
        location: location.into(),
        fields: position_delete_fields(),
        constants: Vec::new(),
        rows,
    });
    while let Some(Rows { columns, .. }) = batches.try_next().await? {
        if columns.iter().any(|column| column.null_count() > 0) {
            return Err(damaged(location, "a path or a position in it is NULL"));
        }
        let (paths, positions) =
            (columns[0].as_string::<i32>(), columns[1].as_primitive::<Int64Type>().values());
        for run in arrow::compute::partition(&columns[..1])?.ranges() {
            by_file
                .entry(paths.value(run.start).into())
                .or_default()
                .extend(positions[run].iter().map(|at| at.cast_unsigned()));
        }
    }
    Ok(by_file)
}

/// A blob is its length, a magic number with a Roaring bitmap, and the checksum of those two.
fn deletion_vector(blob: &[u8]) -> Option<RoaringTreemap> {
    let (length, rest) = blob.split_first_chunk()?;
    let (body, checksum) = rest.split_last_chunk()?;
    let is_whole = u32::from_be_bytes(*length) as usize == body.len()
        && crc32fast::hash(body) == u32::from_be_bytes(*checksum);
    RoaringTreemap::deserialize_from(body.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole)?).ok()
}
