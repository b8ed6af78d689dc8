//! What makes a table an Iceberg table. Its JSON is part of the stored format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Iceberg {
    /// Its rows are ours, and are published to a volume.
    Managed(ManagedIceberg),
    /// Another engine writes it, and a refresh copies what has changed.
    External(ExternalIceberg),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ManagedIceberg {
    pub volume: String,
    pub base_location: String,
    /// `None` for AUTO, in both.
    pub target_file_megabytes: Option<u64>,
    pub merges_on_read: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExternalIceberg {
    /// `None` if the catalog gives credentials.
    pub volume: Option<String>,
    pub catalog: String,
    pub table: ExternalName,
    pub is_automatic: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExternalName {
    /// The path within the volume that was last given.
    MetadataFile(String),
    InCatalog {
        namespace: String,
        name: String,
    },
}

impl Iceberg {
    pub fn volume(&self) -> Option<&String> {
        match self {
            Self::Managed(table) => Some(&table.volume),
            Self::External(table) => table.volume.as_ref(),
        }
    }

    pub fn external(&self) -> Option<&ExternalIceberg> {
        if let Self::External(table) = self { Some(table) } else { None }
    }

    pub fn managed(&self) -> Option<&ManagedIceberg> {
        if let Self::Managed(table) = self { Some(table) } else { None }
    }
}
