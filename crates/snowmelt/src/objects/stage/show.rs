//! SHOW STAGES, and DESCRIBE of a stage or a file format.

use snowmelt_catalog::{Catalog, Format, Kind, Object, Stage};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::Options;
use snowmelt_types::Result;

use crate::objects::file_format;
use crate::objects::listing::{Item, named, with_owner, yes_or_no};
use crate::session::context::StatementContext;
use crate::session::services::Services;

pub fn as_stage(object: &Object) -> Option<&Stage> {
    if let Kind::Stage(stage) = &object.kind { Some(stage) } else { None }
}

/// DESCRIBE of a stage or a file format.
pub fn describe_stage_or_format(
    cx: &StatementContext,
    catalog: &Catalog,
    object: &Object,
) -> Result<Output> {
    let format = match as_stage(object) {
        Some(stage) => stage.format.clone(),
        None => Format { name: Some(catalog.name_of(object)), options: Options::new() },
    };
    let properties = file_format::resolve_format(cx, catalog, &format)?.properties().into_iter();
    let mut rows = Vec::from_iter(
        properties.map(|it| ("STAGE_FILE_FORMAT", it.name.to_owned(), it.value, it.default)),
    );
    if let Some(stage) = as_stage(object) {
        let mut add = |parent, name: &str, value: String| {
            rows.push((parent, name.into(), value, String::new()))
        };
        for (name, value) in &stage.copy_options {
            add(
                "STAGE_COPY_OPTIONS",
                name,
                value.as_text().map_or(value.to_string(), String::from),
            );
        }
        add("STAGE_LOCATION", "URL", stage.url.clone().unwrap_or_default());
        add("DIRECTORY", "ENABLE", stage.has_directory.to_string());
        add("DIRECTORY", "AUTO_REFRESH", stage.is_automatic.to_string());
    }
    let listing = match as_stage(object) {
        Some(_) => Listing::of(&rows).text("parent_property", |row| row.0.to_owned()),
        None => Listing::of(&rows),
    };
    listing
        .text("property", |row| row.1.clone())
        .text("property_value", |row| row.2.clone())
        .text("property_default", |row| row.3.clone())
        .finish()
}

pub fn show_stages(items: &[Item]) -> Result<Output> {
    let listing = named(items)
        .text("url", |(_, o)| Some(as_stage(o)?.url.clone().unwrap_or_default()))
        .text("type", |(_, o)| {
            Some(as_stage(o)?.url.as_ref().map_or("INTERNAL", |_| "EXTERNAL").into())
        })
        .text("storage_integration", |(_, o)| as_stage(o)?.integration.clone())
        .text("directory_enabled", |(_, o)| Some(yes_or_no(as_stage(o)?.has_directory)));
    with_owner(listing)
        .text("has_credentials", |(_, o)| {
            Some(yes_or_no(!as_stage(o)?.access.within("CREDENTIALS").is_empty()))
        })
        .text("endpoint", |(_, o)| as_stage(o)?.access.get("ENDPOINT").map(String::from))
        .finish()
}

pub fn is_in_bucket(services: &Services, object: &Object) -> bool {
    as_stage(object)
        .and_then(|stage| stage.url.as_ref())
        .is_some_and(|url| services.roots.is_remote(url))
}
