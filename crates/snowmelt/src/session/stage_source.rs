//! Where a stage's files are, and the defaults that it has for them.

use snowmelt_catalog::{Format, Kind, Object, Rights, Stage, wrong_kind};
use snowmelt_database::read::FileUrls;
use snowmelt_sql::statement::{ObjectKind, Options};
use snowmelt_stages::location::StageLocation;
use snowmelt_stages::roots::FILE_SCHEME;
use snowmelt_types::Result;

use super::context::StatementContext;
use super::store_access::store_access;

/// A location, and the defaults that its stage has.
pub struct StageSource {
    pub place: StageLocation,
    pub format: Format,
    pub copy_options: Options,
}

pub fn stage_source(cx: &StatementContext, object: &Object, prefix: &str) -> Result<StageSource> {
    let Kind::Stage(stage) = &object.kind else {
        return Err(wrong_kind(object, ObjectKind::Stage));
    };
    let Stage { url, format, copy_options, access, integration, .. } = &**stage;
    let roots = &cx.services.roots;
    let place = match url {
        Some(url) => roots.directory(url, &|| {
            store_access(
                &Rights::of_owner(&cx.database.state().catalog, &object.owner),
                url,
                access,
                integration.as_deref(),
            )
        })?,
        None => roots.internal(Some(object.id), object.short_name().to_lowercase() + "/"),
    };
    let place = StageLocation { prefix: prefix.into(), ..place };
    Ok(StageSource { place, format: format.clone(), copy_options: copy_options.clone() })
}

/// How to bring the stored URLs of a directory table up to date. `None` if they stand as they are:
/// the stage has a local URL, or a cloud URL for which no directory stands at present.
pub fn file_urls(cx: &StatementContext, object: &Object) -> Result<Option<FileUrls>> {
    let Kind::Stage(stage) = &object.kind else { return Ok(None) };
    if stage.url.as_ref().is_some_and(|url| url.starts_with(FILE_SCHEME)) {
        return Ok(None);
    }
    let source = stage_source(cx, object, "").ok().filter(|it| it.place.bucket.is_none());
    source.map(|source| FileUrls::new(source.place.directory, &stage.layout)).transpose()
}
