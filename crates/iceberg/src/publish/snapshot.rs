//! Writes a publication's manifests, their list and the metadata. A manifest is carried over as it is, unless
//! it loses a file, or small ones have piled up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use foldhash::HashSet;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, FormatVersion, MAIN_BRANCH, ManifestContentType, ManifestEntry, ManifestFile,
    ManifestListWriter, ManifestStatus, ManifestWriterBuilder, PartitionSpec, Schema, Snapshot,
    SortOrder, Summary, TableMetadata, TableMetadataBuilder,
};
use snowmelt_types::{Error, Result, Timestamp};
use uuid::Uuid;

use super::METADATA_ENDING;
use super::garbage::Superseded;
use super::head::{File, Head};
use super::rows::Delta;
use crate::manifests::{read_list, read_manifest};
use crate::{Metadata, Volume};

const FILES_PER_MANIFEST: usize = 512;
const MOST_SMALL_MANIFESTS: usize = 8;

/// Moves the head on to the new metadata, and gives what that supersedes.
pub async fn write(
    volume: &Volume,
    head: &mut Head,
    stem: &str,
    delta: Delta,
    expired: &[i64],
) -> Result<Superseded> {
    let schema = Schema::builder().with_fields(head.fields()?).build().map_err(Error::internal)?;
    let mut superseded = Superseded::default();
    let (builder, parent) = match head.metadata_path() {
        Some(path) => {
            let Metadata { location, table } = Metadata::read(volume, &path).await?;
            superseded.files.push(location.clone());
            (table.clone().into_builder(Some(location)).add_current_schema(schema), Some(table))
        }
        None => {
            // Older metadata files are deleted, so the log names only the last.
            let properties =
                HashMap::from([("write.metadata.previous-versions-max".into(), "1".into())]);
            let (spec, order) = (PartitionSpec::unpartition_spec(), SortOrder::unsorted_order());
            (
                TableMetadataBuilder::new(
                    schema,
                    spec,
                    order,
                    volume.url_of(&head.directory),
                    FormatVersion::V2,
                    properties,
                ),
                None,
            )
        }
    };
    let builder = builder.map_err(Error::internal)?;
    let schema =
        builder.clone().build().map_err(Error::internal)?.metadata.current_schema().clone();
    if let Some(snapshot) = parent.as_ref().and_then(TableMetadata::current_snapshot) {
        superseded.snapshot = Some(snapshot.snapshot_id());
        superseded.files.push(snapshot.manifest_list().into());
    }
    let carried = match &parent {
        Some(table) => read_list(volume, table).await?,
        None => Vec::new(),
    };

    head.number += 1;
    let id = (Uuid::new_v4().as_u64_pair().1 >> 1).cast_signed();
    let mut writer = Writer {
        volume,
        stem: head.path_of(&format!("metadata/{stem}")),
        schema: schema.clone(),
        id,
        sequence: head.number,
        written: 0,
    };
    let manifests = writer.manifests(carried, &delta, head, &mut superseded).await?;
    let list = writer.list(manifests, superseded.snapshot).await?;
    superseded.files.extend(delta.removed.iter().map(|file| file.location.clone()));

    // Readers compare this with their own clocks, so it is never a simulated time.
    let now = (Timestamp::from(SystemTime::now()).0 / 1000)
        .max(parent.as_ref().map_or(0, TableMetadata::last_updated_ms));
    let snapshot = Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(superseded.snapshot)
        .with_sequence_number(head.number)
        .with_timestamp_ms(now)
        .with_manifest_list(list)
        .with_summary(summary(head, delta))
        .with_schema_id(schema.schema_id())
        .build();
    let built = builder
        .set_branch_snapshot(snapshot, MAIN_BRANCH)
        .and_then(|builder| builder.remove_snapshots(expired).build());
    let json =
        serde_json::to_vec(&built.map_err(Error::internal)?.metadata).map_err(Error::internal)?;
    head.previous = head.metadata.replace(format!("{stem}{METADATA_ENDING}"));
    volume.write(&head.metadata_path().unwrap_or_default(), json).await.map(|()| superseded)
}

/// Readers plan with the totals.
fn summary(head: &Head, delta: Delta) -> Summary {
    let data = || head.files.values().map(|it| &it.file);
    let deletes = || head.files.values().filter_map(|it| it.deletes.as_ref());
    let added = || delta.added.iter().filter(|file| file.content_type() == DataContentType::Data);
    let counts = [
        ("added-data-files", added().count() as u64),
        ("added-records", added().map(|file| file.record_count()).sum()),
        ("total-data-files", data().count() as u64),
        ("total-records", data().map(|file| file.rows).sum()),
        ("total-delete-files", deletes().count() as u64),
        ("total-position-deletes", deletes().map(|file| file.rows).sum()),
        ("total-equality-deletes", 0),
        ("total-files-size", data().chain(deletes()).map(|file| file.bytes).sum()),
    ];
    Summary {
        operation: delta.operation.clone(),
        additional_properties: counts.map(|(name, count)| (name.into(), count.to_string())).into(),
    }
}

struct Writer<'a> {
    volume: &'a Volume,
    /// How the paths of its files start.
    stem: String,
    schema: Arc<Schema>,
    id: i64,
    sequence: i64,
    written: usize,
}

fn live_count(manifest: &ManifestFile) -> usize {
    (manifest.added_files_count.unwrap_or(0) + manifest.existing_files_count.unwrap_or(0)) as usize
}

impl Writer<'_> {
    async fn manifests(
        &mut self,
        carried: Vec<ManifestFile>,
        delta: &Delta,
        head: &mut Head,
        superseded: &mut Superseded,
    ) -> Result<Vec<ManifestFile>> {
        let removed = HashSet::from_iter(delta.removed.iter().map(|file| file.location.as_str()));
        let touched = HashSet::from_iter(delta.removed.iter().map(|file| file.manifest.as_str()));
        let files = head
            .files
            .values_mut()
            .flat_map(|it| [&mut it.file].into_iter().chain(&mut it.deletes));
        let mut files = HashMap::<String, &mut File>::from_iter(
            files.map(|file| (file.location.clone(), file)),
        );
        let mut manifests = Vec::new();
        for content in [ManifestContentType::Data, ManifestContentType::Deletes] {
            let own = || carried.iter().filter(|manifest| manifest.content == content);
            let is_small = |manifest: &ManifestFile| live_count(manifest) < FILES_PER_MANIFEST / 2;
            let merges = own().filter(|it| is_small(it)).count() >= MOST_SMALL_MANIFESTS;
            let mut entries = Vec::new();
            for manifest in own() {
                if !(touched.contains(manifest.manifest_path.as_str())
                    || live_count(manifest) == 0
                    || merges && is_small(manifest))
                {
                    manifests.push(manifest.clone());
                    continue;
                }
                superseded.files.push(manifest.manifest_path.clone());
                for entry in read_manifest(self.volume, manifest)
                    .await?
                    .entries()
                    .iter()
                    .filter(|entry| entry.is_alive())
                {
                    let status = if removed.contains(entry.file_path()) {
                        ManifestStatus::Deleted
                    } else {
                        ManifestStatus::Existing
                    };
                    entries.push(ManifestEntry { status, ..ManifestEntry::clone(entry) });
                }
            }
            let added = delta.added.iter().filter(|file| {
                (file.content_type() == DataContentType::Data)
                    == (content == ManifestContentType::Data)
            });
            entries.extend(added.map(|file| {
                ManifestEntry::builder()
                    .status(ManifestStatus::Added)
                    .data_file(file.clone())
                    .build()
            }));
            for some in entries.chunks(FILES_PER_MANIFEST) {
                let manifest = self.manifest(content, some).await?;
                some.iter().for_each(|entry| {
                    files
                        .get_mut(entry.file_path())
                        .into_iter()
                        .for_each(|file| file.manifest.clone_from(&manifest.manifest_path))
                });
                manifests.push(manifest);
            }
        }
        Ok(manifests)
    }

    /// The library writes to a store of its own, which here is memory.
    async fn store(&self, memory: &FileIO, path: &str) -> Result<()> {
        let bytes = memory
            .new_input(self.volume.url_of(path))
            .map_err(Error::internal)?
            .read()
            .await
            .map_err(Error::internal)?;
        self.volume.write(path, bytes.into()).await
    }

    async fn manifest(
        &mut self,
        content: ManifestContentType,
        entries: &[ManifestEntry],
    ) -> Result<ManifestFile> {
        self.written += 1;
        let (memory, path) =
            (FileIO::new_with_memory(), format!("{}-m{}.avro", self.stem, self.written));
        let write = async {
            let builder = ManifestWriterBuilder::new(
                memory.new_output(self.volume.url_of(&path))?,
                Some(self.id),
                self.schema.clone(),
                PartitionSpec::unpartition_spec(),
            );
            let mut writer = if content == ManifestContentType::Data {
                builder.build_v2_data()
            } else {
                builder.build_v2_deletes()
            };
            for entry in entries.iter().cloned() {
                // We write every sequence number out, so none is inherited.
                let sequence = entry.sequence_number.unwrap_or(self.sequence);
                match entry.status {
                    ManifestStatus::Added => writer.add_file(entry.data_file, sequence),
                    ManifestStatus::Existing => writer.add_existing_file(
                        entry.data_file,
                        entry.snapshot_id.unwrap_or(self.id),
                        sequence,
                        Some(sequence),
                    ),
                    ManifestStatus::Deleted => {
                        writer.add_delete_file(entry.data_file, sequence, Some(sequence))
                    }
                }?;
            }
            writer.write_manifest_file().await
        };
        let manifest = write.await.map_err(Error::internal)?;
        self.store(&memory, &path).await.map(|()| manifest)
    }

    async fn list(&self, manifests: Vec<ManifestFile>, parent: Option<i64>) -> Result<String> {
        let (memory, path) = (FileIO::new_with_memory(), format!("{}-list.avro", self.stem));
        let write = async {
            let mut writer = ManifestListWriter::v2(
                memory.new_output(self.volume.url_of(&path))?.writer().await?,
                self.id,
                parent,
                self.sequence,
            );
            writer.add_manifests(manifests.into_iter())?;
            writer.close().await
        };
        write.await.map_err(Error::internal)?;
        self.store(&memory, &path).await.map(|()| self.volume.url_of(&path))
    }
}
