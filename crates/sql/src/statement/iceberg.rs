//! Iceberg tables. They are created, altered and dropped as tables are, with these options besides.

use snowmelt_types::ObjectName;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IcebergOptions {
    pub volume: Option<String>,
    pub catalog: Option<String>,
    /// These three are for a table that we manage. The inner `None` is AUTO.
    pub base_location: Option<String>,
    pub target_file_megabytes: Option<Option<u64>>,
    pub merges_on_read: Option<Option<bool>>,
    /// The rest are for one that another engine manages.
    pub metadata_path: Option<String>,
    pub catalog_table: Option<String>,
    pub catalog_namespace: Option<String>,
    pub is_automatic: Option<bool>,
}

impl IcebergOptions {
    pub fn is_external(&self) -> bool {
        self.metadata_path.is_some() || self.catalog_table.is_some()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AlterIcebergTable {
    pub name: ObjectName,
    pub if_exists: bool,
    pub action: IcebergAction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IcebergAction {
    /// With the path of a metadata file.
    Refresh(Option<String>),
    Set(IcebergOptions),
}
