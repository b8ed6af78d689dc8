//! Reads a snapshot's list of manifests, and the files in each.

use iceberg::spec::{
    FormatVersion, Manifest, ManifestContentType, ManifestFile, ManifestList, TableMetadata,
};
use snowmelt_database::blocking;
use snowmelt_types::{Error, Result};

use crate::{Volume, damaged, parsed};

pub fn encrypted() -> Error {
    Error::unsupported("an encrypted Iceberg table")
}

/// Those of the current snapshot.
pub async fn read_list(volume: &Volume, table: &TableMetadata) -> Result<Vec<ManifestFile>> {
    let Some(snapshot) = table.current_snapshot() else { return Ok(Vec::new()) };
    if snapshot.encryption_key_id().is_some() {
        return Err(encrypted());
    }
    let location = snapshot.manifest_list();
    let bytes = volume.read(location).await?;
    let parse = |version| parsed(location, || ManifestList::parse_with_version(&bytes, version));
    // A snapshot from before an upgrade has a list of format 1, whose counts may be NULL.
    let list = parse(table.format_version()).or_else(|error| {
        if snapshot.sequence_number() == 0 { parse(FormatVersion::V1) } else { Err(error) }
    });
    let list = Vec::from_iter(list?.consume_entries());
    // Avro cannot tell that a file was cut short between two blocks.
    for (total, content) in [
        ("total-data-files", ManifestContentType::Data),
        ("total-delete-files", ManifestContentType::Deletes),
    ] {
        let expected = snapshot
            .summary()
            .additional_properties
            .get(total)
            .and_then(|count| count.parse::<u64>().ok());
        let found =
            list.iter().filter(|it| it.content == content).map(live_files).sum::<Option<u64>>();
        if let Some((found, expected)) =
            found.zip(expected).filter(|(found, expected)| found < expected)
        {
            return Err(damaged(
                location,
                format_args!("it leads to {found} files, and its snapshot's {total} is {expected}"),
            ));
        }
    }
    Ok(list)
}

fn live_files(listed: &ManifestFile) -> Option<u64> {
    Some(u64::from(listed.added_files_count?) + u64::from(listed.existing_files_count?))
}

pub async fn read_manifest(volume: &Volume, listed: &ManifestFile) -> Result<Manifest> {
    if listed.key_metadata.is_some() {
        return Err(encrypted());
    }
    let location = listed.manifest_path.clone();
    let bytes = volume.read(&location).await?;
    let manifest = blocking(move || parsed(&location, || Manifest::parse_avro(&bytes))).await?;
    let expected = live_files(listed).unwrap_or(0);
    match manifest.entries().iter().filter(|entry| entry.is_alive()).count() as u64 {
        found if found < expected => Err(damaged(
            &listed.manifest_path,
            format_args!("it has {found} of its {expected} files"),
        )),
        _ => Ok(manifest),
    }
}
