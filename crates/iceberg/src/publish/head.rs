//! What has been published of a table. Its JSON is part of the stored format.

use std::collections::BTreeMap;

use iceberg::spec::{NestedField, NestedFieldRef, Type};
use serde::{Deserialize, Serialize};
use snowmelt_catalog::{Layout, ManagedIceberg};
use snowmelt_storage::StoredColumn;
use snowmelt_types::Result;

use crate::types::{iceberg_type, keeps_values};

pub const HEAD: &str = "iceberg/published";

const DEFAULT_FILE_MEGABYTES: u64 = 16;
/// The places of a file's rows are in memory while it is rewritten.
pub const MAX_FILE_ROWS: u64 = 4 << 20;
/// Files are merged once there are this many of about one size. So a row is rewritten once for each power of it.
const MERGED_AT_ONCE: u64 = 8;
const TINY_BYTES: u64 = 32 << 10;

#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    /// A hash of where the database was.
    pub home: u64,
    pub volume: String,
    /// Within the volume.
    pub directory: String,
    /// How many publications there have been, which is also the last sequence number.
    pub number: i64,
    /// The names of the last two metadata files.
    pub metadata: Option<String>,
    pub previous: Option<String>,
    pub columns: Vec<PublishedColumn>,
    last_field: i32,
    pub next_file: i64,
    /// By the numbers that `places` know them by.
    pub files: BTreeMap<i64, DataFile>,
}

#[derive(Serialize, Deserialize)]
pub struct PublishedColumn {
    pub stored: StoredColumn,
    name: String,
    field: i32,
}

#[derive(Serialize, Deserialize)]
pub struct DataFile {
    pub file: File,
    /// The one file that has all the positions which are deleted from it.
    pub deletes: Option<File>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub location: String,
    pub rows: u64,
    pub bytes: u64,
    /// Checked before its rows go into another file, since our Parquet pages have no checksums of their own.
    #[serde(default)]
    pub checksum: u64,
    /// The one that lists it. Empty until that is written.
    pub manifest: String,
}

pub fn target_bytes(options: &ManagedIceberg) -> u64 {
    options.target_file_megabytes.unwrap_or(DEFAULT_FILE_MEGABYTES) << 20
}

impl Head {
    pub fn new(home: u64, volume: String, directory: String) -> Self {
        Self { home, volume, directory, ..Self::default() }
    }

    pub fn path_of(&self, name: &str) -> String {
        format!("{}/{name}", self.directory)
    }

    pub fn metadata_path(&self) -> Option<String> {
        self.metadata.as_ref().map(|name| self.path_of(&format!("metadata/{name}")))
    }

    /// How the names of the next publication's files start.
    pub fn next_prefix(&self) -> String {
        format!("{:05}-", self.number + 1)
    }

    pub fn has_columns(&self, layout: &Layout) -> bool {
        self.columns
            .iter()
            .map(|it| (it.stored, &it.name))
            .eq(layout.columns.iter().map(|it| (it.stored(), &it.name)))
    }

    /// False if a column's type has changed as Iceberg does not allow. It is then another field, which no file has yet.
    pub fn follow_columns(&mut self, layout: &Layout) -> Result<bool> {
        let (old, mut keeps_files) = (std::mem::take(&mut self.columns), true);
        for column in &layout.columns {
            let of = Type::from(iceberg_type(column.column_type)?);
            let was = old.iter().find(|was| was.stored.id == column.id);
            let kept = was.filter(|was| {
                iceberg_type(was.stored.column_type).is_ok_and(|was| keeps_values(&was.into(), &of))
            });
            keeps_files &= was.is_some() == kept.is_some();
            self.last_field += i32::from(kept.is_none());
            self.columns.push(PublishedColumn {
                stored: column.stored(),
                name: column.name.clone(),
                field: kept.map_or(self.last_field, |it| it.field),
            });
        }
        Ok(keeps_files)
    }

    pub fn fields(&self) -> Result<Vec<NestedFieldRef>> {
        let field = |it: &PublishedColumn| {
            Ok(NestedField::optional(
                it.field,
                &it.name,
                iceberg_type(it.stored.column_type)?.into(),
            )
            .into())
        };
        self.columns.iter().map(field).collect()
    }

    /// The files that are due to be merged.
    pub fn small_files(&self, options: &ManagedIceberg) -> Vec<i64> {
        let mut by_size = BTreeMap::<_, Vec<_>>::new();
        for (number, DataFile { file, .. }) in &self.files {
            if file.bytes < target_bytes(options) / 2 && file.rows < MAX_FILE_ROWS / 2 {
                by_size
                    .entry((file.bytes / TINY_BYTES).max(1).ilog(MERGED_AT_ONCE))
                    .or_default()
                    .push(*number);
            }
        }
        by_size
            .into_values()
            .filter(|alike| alike.len() as u64 >= MERGED_AT_ONCE)
            .flatten()
            .collect()
    }
}
