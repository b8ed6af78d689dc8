//! The views of stages, file formats, pipes, external tables and loads.

use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_types::Result;

use super::Inventory;
use crate::objects::listing::Item;
use crate::objects::{external_table, file_format, pipe, stage};

#[rustfmt::skip]
const FORMAT_OPTIONS: &[&str] = &[
    "RECORD_DELIMITER", "FIELD_DELIMITER", "SKIP_HEADER", "DATE_FORMAT", "TIME_FORMAT",
    "TIMESTAMP_FORMAT", "BINARY_FORMAT", "ESCAPE", "ESCAPE_UNENCLOSED_FIELD", "TRIM_SPACE",
    "FIELD_OPTIONALLY_ENCLOSED_BY", "NULL_IF", "COMPRESSION", "ERROR_ON_COLUMN_COUNT_MISMATCH",
];

pub fn stages(of: &Inventory) -> Result<Relation> {
    Listing::of(&of.items(|object| stage::as_stage(object).is_some()))
        .name("STAGE", |(name, _)| name)
        .text("STAGE_URL", |(_, it)| stage::as_stage(it)?.url.clone())
        .null("STAGE_REGION")
        .text("STAGE_TYPE", |(_, it)| {
            Some(
                stage::as_stage(it)?
                    .url
                    .as_ref()
                    .map_or("Internal Named", |_| "External Named")
                    .into(),
            )
        })
        .text("STAGE_OWNER", |(_, it)| it.owner.clone())
        .history(|(_, it)| it)
        .into_relation()
}

pub fn formats(of: &Inventory) -> Result<Relation> {
    let items = of.items(|object| file_format::as_file_format(object).is_some());
    let listing = Listing::of(&items)
        .name("FILE_FORMAT", |(name, _)| name)
        .text("FILE_FORMAT_OWNER", |(_, it)| it.owner.clone())
        .text("FILE_FORMAT_TYPE", |(_, it)| {
            Some(file_format::as_file_format(it)?.file_type().to_string())
        });
    let value = |(_, it): &Item, name: &str| {
        Some(
            file_format::as_file_format(it)?
                .properties()
                .into_iter()
                .find(|option| option.name == name)?
                .value,
        )
    };
    (FORMAT_OPTIONS.iter().fold(listing, |listing, name| listing.text(name, |it| value(it, name))))
        .history(|(_, it)| it)
        .into_relation()
}

pub fn pipes(of: &Inventory) -> Result<Relation> {
    Listing::of(&of.items(|object| pipe::as_pipe(object).is_some()))
        .name("PIPE", |(name, _)| name)
        .text("PIPE_OWNER", |(_, it)| it.owner.clone())
        .sql("DEFINITION", |(_, it)| Some(pipe::as_pipe(it)?.text.clone()))
        .flag("IS_AUTOINGEST_ENABLED", |(_, it)| {
            pipe::as_pipe(it).is_some_and(|it| it.is_automatic)
        })
        .null("NOTIFICATION_CHANNEL_NAME")
        .history(|(_, it)| it)
        .into_relation()
}

pub fn external_tables(of: &Inventory) -> Result<Relation> {
    Listing::of(&of.items(|object| external_table::as_external_table(object).is_some()))
        .name("TABLE", |(name, _)| name)
        .text("TABLE_OWNER", |(_, it)| it.owner.clone())
        .history(|(_, it)| it)
        .text("LOCATION", |(_, it)| {
            external_table::as_external_table(it).map(external_table::location)
        })
        .text("FILE_FORMAT_NAME", |(_, it)| {
            Some(external_table::as_external_table(it)?.format.as_ref()?.name.as_ref()?.to_string())
        })
        .into_relation()
}

/// As in Snowflake, without the loads of pipes.
pub fn load_history(of: &Inventory) -> Result<Relation> {
    let mut entries = stage::copy_records(of.catalog);
    entries.retain(|entry| entry.pipe.is_none() && entry.table.database == of.database.name);
    let files = Listing::of(&entries)
        .text("SCHEMA_NAME", |entry| entry.table.schema.clone())
        .text("FILE_NAME", |entry| format!("{}{}", entry.record.place, entry.record.file))
        .text("TABLE_NAME", |entry| entry.table.name.clone())
        .text("STATUS", |entry| stage::status_word(entry.record.status));
    stage::copy_outcomes(files).into_relation()
}
