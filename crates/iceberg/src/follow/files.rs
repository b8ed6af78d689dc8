//! Which files a table has gained and lost. Each manifest's live files are kept as a position, so only the
//! manifests that are new have to be fetched, and those that left need not exist any more.

use foldhash::{HashMap, HashSet};
use futures::stream::{self, StreamExt, TryStreamExt};
use iceberg::spec::{
    DataContentType, DataFileFormat, ManifestContentType, ManifestEntry, ManifestFile,
    ManifestStatus, PartitionSpec, Transform,
};
use serde::{Deserialize, Serialize};
use snowmelt_catalog::{Catalog, Id, PositionChange};
use snowmelt_types::{Error, Result};

use crate::manifests::{encrypted, read_list, read_manifest};
use crate::types::{FILE_PATH, Scalar};
use crate::{Changes, Metadata, Volume, damaged};

const MANIFESTS: &str = "iceberg/manifest/";
const OF_DELETES: &str = "iceberg/manifest/deletes/";
const FETCHED_AT_ONCE: usize = 8;

/// The id of a partition spec, and a value for each of its fields.
pub type Partition = (i32, Vec<Option<Scalar>>);

/// A live file. Its JSON is part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    /// What `places` know it by.
    pub number: i64,
    pub location: String,
    pub rows: u64,
    /// Its data sequence number, which says which deletes apply to which rows.
    pub sequence: i64,
    /// `None` under a spec that has no fields.
    pub partition: Option<Partition>,
    pub content: Content,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Data {
        first_row_id: Option<i64>,
        /// The fields whose values its partition gives.
        constants: Vec<(i32, Scalar)>,
    },
    /// With the data file, if all of it is about one.
    PositionDeletes(Option<String>),
    DeletionVector {
        data_file: String,
        offset: u64,
        length: u64,
    },
    /// By these field ids.
    EqualityDeletes(Vec<i32>),
}

impl File {
    pub fn is_data(&self) -> bool {
        matches!(self.content, Content::Data { .. })
    }

    pub fn first_row_id(&self) -> Option<i64> {
        if let Content::Data { first_row_id, .. } = self.content { first_row_id } else { None }
    }

    /// What stays the same when manifests are rewritten.
    fn identity(&self) -> (String, u64, i64) {
        let offset =
            if let Content::DeletionVector { offset, .. } = self.content { offset } else { 0 };
        (self.location.clone(), offset, self.sequence)
    }

    /// `next_row_id` is what the next data file without a first row id inherits.
    fn of(
        entry: &ManifestEntry,
        listed: &ManifestFile,
        spec: &PartitionSpec,
        next_row_id: &mut Option<i64>,
    ) -> Result<Self> {
        let file = entry.data_file();
        let lacks = |what| {
            damaged(
                &listed.manifest_path,
                format_args!("its entry for '{}' has no {what}", file.file_path()),
            )
        };
        if file.key_metadata().is_some() {
            return Err(encrypted());
        }
        let inherits = entry.status == ManifestStatus::Added || listed.sequence_number == 0;
        let sequence = entry
            .sequence_number
            .or(inherits.then_some(listed.sequence_number))
            .ok_or_else(|| lacks("sequence number"))?;
        let values = Vec::from_iter(
            file.partition().iter().map(|value| Scalar::of(value?.as_primitive_literal()?)),
        );
        let content = match (file.content_type(), file.file_format()) {
            (DataContentType::Data, DataFileFormat::Parquet) => {
                let first_row_id = next_row_id.map(|next| file.first_row_id().unwrap_or(next));
                if file.first_row_id().is_none() {
                    *next_row_id =
                        next_row_id.and_then(|next| next.checked_add_unsigned(file.record_count()));
                }
                let identities = spec
                    .fields()
                    .iter()
                    .zip(&values)
                    .filter(|(field, _)| field.transform == Transform::Identity);
                Content::Data {
                    first_row_id,
                    constants: identities
                        .filter_map(|(field, value)| Some((field.source_id, value.clone()?)))
                        .collect(),
                }
            }
            (DataContentType::PositionDeletes, DataFileFormat::Parquet) => {
                let only = file
                    .lower_bounds()
                    .get(&FILE_PATH)
                    .filter(|least| file.upper_bounds().get(&FILE_PATH) == Some(least));
                Content::PositionDeletes(
                    file.referenced_data_file().or(only.map(|path| path.to_human_string())),
                )
            }
            (DataContentType::PositionDeletes, DataFileFormat::Puffin) => {
                let number = |number: Option<i64>| {
                    number.and_then(|it| it.try_into().ok()).ok_or_else(|| lacks("offset and size"))
                };
                let data_file = file.referenced_data_file().ok_or_else(|| lacks("data file"))?;
                Content::DeletionVector {
                    data_file,
                    offset: number(file.content_offset())?,
                    length: number(file.content_size_in_bytes())?,
                }
            }
            (DataContentType::EqualityDeletes, DataFileFormat::Parquet) => {
                Content::EqualityDeletes(
                    file.equality_ids()
                        .filter(|ids| !ids.is_empty())
                        .ok_or_else(|| lacks("equality ids"))?,
                )
            }
            (_, other) => {
                return Err(Error::unsupported(format_args!(
                    "the {} file '{}' in an Iceberg table",
                    other.to_string().to_uppercase(),
                    file.file_path()
                )));
            }
        };
        let partition = (!spec.is_unpartitioned()).then_some((listed.partition_spec_id, values));
        Ok(Self {
            number: 0,
            location: file.file_path().into(),
            rows: file.record_count(),
            sequence,
            partition,
            content,
        })
    }
}

/// It has all that a manifest's files inherit from the list.
fn key_of(listed: &ManifestFile) -> String {
    let start = if listed.content == ManifestContentType::Deletes { OF_DELETES } else { MANIFESTS };
    format!(
        "{start}{}/{}/{}",
        listed.sequence_number,
        listed.first_row_id.map_or(String::new(), |id| id.to_string()),
        listed.manifest_path
    )
}

async fn live_files(volume: &Volume, listed: &ManifestFile) -> Result<Vec<File>> {
    let manifest = read_manifest(volume, listed).await?;
    let mut next_row_id = listed.first_row_id.and_then(|id| id.try_into().ok());
    let live = manifest.entries().iter().filter(|entry| entry.is_alive());
    let files = live
        .map(|entry| {
            File::of(entry, listed, manifest.metadata().partition_spec(), &mut next_row_id)
        })
        .collect::<Result<Vec<_>>>()?;
    match files.iter().all(|file| file.is_data() == (listed.content == ManifestContentType::Data)) {
        true => Ok(files),
        false => Err(damaged(&listed.manifest_path, "it mixes data files with delete files")),
    }
}

/// Each list has data files and delete files.
#[derive(Default)]
pub struct Difference {
    pub gained: Vec<File>,
    pub lost: Vec<File>,
    /// Its data files are complete only if some delete file was gained or lost, for only then can they change.
    pub kept: Vec<File>,
}

impl Difference {
    /// Under `is_reread`, every file counts as gained.
    pub async fn find(
        (catalog, id): (&Catalog, Id),
        volume: &Volume,
        metadata: &Metadata,
        is_reread: bool,
        next_file: &mut i64,
        changes: &mut Changes,
    ) -> Result<Self> {
        let mut list = Vec::from_iter(
            read_list(volume, &metadata.table).await?.into_iter().map(|it| (key_of(&it), it)),
        );
        let listed = HashSet::from_iter(list.iter().map(|(key, _)| key.clone()));
        if listed.len() < list.len() {
            return Err(damaged(&metadata.location, "its snapshot lists a manifest twice"));
        }
        let recorded =
            |key: &str| catalog.positions.get::<Vec<File>>(id, key).map(Option::unwrap_or_default);
        let (stay, left): (HashSet<_>, HashSet<_>) = catalog
            .positions
            .keys(id, MANIFESTS)
            .partition(|key| listed.contains(*key) && !is_reread);
        let mut leaving = HashMap::<_, Vec<File>>::default();
        for key in left {
            changes.positions.push(PositionChange::remove(key));
            recorded(key)?
                .into_iter()
                .filter(|_| !is_reread)
                .for_each(|file| leaving.entry(file.identity()).or_default().push(file));
        }

        // Oldest first, which is how rows that were appended are best kept.
        list.retain(|(key, _)| !stay.contains(key.as_str()));
        list.sort_by_key(|(_, listed)| listed.sequence_number);
        let fetches =
            Vec::from_iter(list.iter().map(async |(key, listed)| {
                Ok::<_, Error>((key, live_files(volume, listed).await?))
            }));
        let mut fetched = stream::iter(fetches).buffered(FETCHED_AT_ONCE);
        let mut difference = Self::default();
        while let Some((key, mut files)) = fetched.try_next().await? {
            for file in &mut files {
                if let Some(mut known) = leaving.get_mut(&file.identity()).and_then(Vec::pop) {
                    // An upgrade to format 3 gives row ids to the files that are there.
                    if let Content::Data { first_row_id: first @ None, .. } = &mut known.content {
                        *first = file.first_row_id();
                    }
                    file.clone_from(&known);
                    difference.kept.push(known);
                } else {
                    file.number = std::mem::replace(next_file, *next_file + 1);
                    difference.gained.push(file.clone());
                }
            }
            changes.positions.push(PositionChange::set(key, &files)?);
        }
        difference.lost = leaving.into_values().flatten().collect();

        let deletes_differ =
            difference.gained.iter().chain(&difference.lost).any(|file| !file.is_data());
        for key in stay.into_iter().filter(|key| deletes_differ || key.starts_with(OF_DELETES)) {
            difference.kept.extend(recorded(key)?);
        }
        Ok(difference)
    }
}
