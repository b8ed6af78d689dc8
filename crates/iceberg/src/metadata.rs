//! One version of a table's metadata.

use std::io::Read;

use iceberg::spec::{NameMapping, TableMetadata};
use serde::Deserialize;
use snowmelt_types::{Error, Result};

use crate::{Volume, damaged};

const NAME_MAPPING: &str = "schema.name-mapping.default";
const MAX_JSON_BYTES: u64 = 1 << 30;

pub struct Metadata {
    pub location: String,
    pub(crate) table: TableMetadata,
}

/// What says why the library cannot read a file. Its own error is the same for every cause.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Outline {
    format_version: u64,
    #[serde(default)]
    schemas: Vec<serde_json::Value>,
}

fn explain(location: &str, json: &[u8]) -> Error {
    let outline = match serde_json::from_slice::<Outline>(json) {
        Ok(outline) => outline,
        Err(cause) => {
            return damaged(location, format_args!("it is not Iceberg metadata: {cause}"));
        }
    };
    let fields = outline.schemas.iter().filter_map(|schema| schema["fields"].as_array()).flatten();
    let mut unknown =
        fields.filter(|field| iceberg::spec::NestedField::deserialize(*field).is_err());
    match (outline.format_version, unknown.next()) {
        (4.., _) => Error::unsupported(format_args!("Iceberg's format {}", outline.format_version)),
        (_, Some(field)) => Error::unsupported(format_args!(
            "the Iceberg column {} of type {}",
            field["name"], field["type"]
        )),
        (_, None) => damaged(location, "it is not as Iceberg's specification says"),
    }
}

/// Reads what is valid, or common, and the library refuses. Neither change alters a row.
fn mended(json: &[u8]) -> Option<TableMetadata> {
    let mut table =
        serde_json::from_slice::<serde_json::Value>(json).ok().filter(|it| it.is_object())?;
    // Format 1 keeps a former partition field as `void`, even once its column is gone. Manifests have their own specs.
    let specs =
        table.get_mut("partition-specs").and_then(|it| it.as_array_mut()).into_iter().flatten();
    for fields in specs.filter_map(|spec| spec.get_mut("fields")?.as_array_mut()) {
        fields.retain(|field| field["transform"] != "void");
    }
    TableMetadata::deserialize(&table).ok().or_else(|| {
        // Some writers gave columns defaults in format 2, which the library allows only in format 3.
        (table["format-version"] == 2).then_some(())?;
        (table["format-version"], table["next-row-id"]) = (3.into(), 0.into());
        serde_json::from_value(table).ok()
    })
}

impl Metadata {
    pub async fn read(volume: &Volume, location: &str) -> Result<Self> {
        let location = volume.url_of(&volume.path_of(location)?);
        let mut json = volume.read(&location).await?;
        if json.starts_with(b"\x1f\x8b") {
            let packed = std::mem::take(&mut json);
            flate2::read::MultiGzDecoder::new(&packed[..])
                .take(MAX_JSON_BYTES)
                .read_to_end(&mut json)
                .map_err(|cause| damaged(&location, cause))?;
        }
        let table = serde_json::from_slice(&json)
            .ok()
            .or_else(|| mended(&json))
            .ok_or_else(|| explain(&location, &json))?;
        Ok(Self { location, table })
    }

    pub fn to_json(&self) -> Result<String> {
        serde_json::to_string(&self.table).map_err(Error::internal)
    }

    /// The field ids for files that were written without any, as JSON.
    pub(crate) fn mapping_text(&self) -> Option<&String> {
        self.table.properties().get(NAME_MAPPING)
    }

    pub(crate) fn mapping(&self) -> Result<Option<NameMapping>> {
        self.mapping_text().map(|text| crate::parsed(&self.location, || text.parse())).transpose()
    }
}
