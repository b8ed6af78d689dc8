//! What a location in a statement stands for, with the defaults of its stage.

use std::path::PathBuf;

use snowmelt_catalog::{Catalog, Format};
use snowmelt_formats::FileFormat;
use snowmelt_sql::statement::{FormatChoice, Location, ObjectKind, Options, Privilege, Root};
use snowmelt_stages::failed;
use snowmelt_stages::location::StageLocation;
use snowmelt_stages::roots::{FILE_SCHEME, split_url};
use snowmelt_types::{Error, Result};

use crate::objects::file_format;
use crate::session::context::StatementContext;
use crate::session::stage_source::{StageSource, stage_source};
use crate::session::store_access::store_access;

/// A path gets round every grant on a stage, and so takes a privilege of its own.
const LOCAL_FILES: &str = "USE LOCAL FILES";

/// The one way from a path in a statement to a place on this machine.
pub fn local_path(cx: &StatementContext, written: &str) -> Result<PathBuf> {
    cx.rights(&cx.database.state().catalog).authorize_account(LOCAL_FILES)?;
    let path = split_url(written).1;
    let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
    let path =
        in_home.map_or_else(|| cx.session.base_directory.join(path), |(it, home)| home.join(it));
    let path = std::path::absolute(&path).map_err(|cause| failed("find", written, cause))?;
    cx.services.roots.bounds.check(&path, written).map(|()| path)
}

/// The same URL, or for a local one the same from any directory.
pub fn absolute_url(cx: &StatementContext, written: &str) -> Result<String> {
    let (scheme, rest) = split_url(written);
    if scheme.starts_with("s3") && rest.split('/').next().is_some_and(|bucket| bucket.contains('@'))
    {
        return Err(Error::invalid("A URL cannot hold a key. Give it as CREDENTIALS."));
    } else if scheme != "file" {
        // It may stand for a directory of this machine, or lead to any bucket.
        return cx
            .rights(&cx.database.state().catalog)
            .authorize_account(LOCAL_FILES)
            .map(|()| written.into());
    }
    Ok(format!("{FILE_SCHEME}{}", local_path(cx, written)?.display()))
}

pub fn locate(
    cx: &StatementContext,
    catalog: &Catalog,
    Location { root, prefix, access }: &Location,
    privilege: Privilege,
) -> Result<StageSource> {
    let roots = &cx.services.roots;
    let place = match root {
        Root::Stage(name) => {
            let object = cx.resolve(catalog, ObjectKind::Stage, name, privilege)?;
            return stage_source(cx, object, prefix);
        }
        Root::Table(name) => {
            let table = cx.resolve(catalog, ObjectKind::Table, name, Privilege::Ownership)?;
            roots.internal(Some(table.id), String::new())
        }
        Root::User => {
            cx.session.refuse_as_owner(catalog, "@~")?;
            roots.internal(
                Some(cx.session.login.id).filter(|id| *id != snowmelt_catalog::ACCOUNT),
                String::new(),
            )
        }
        Root::Url(url) => roots.location(&absolute_url(cx, url)?, &|| {
            store_access(&cx.rights(catalog), url, access, access.get("STORAGE_INTEGRATION"))
        })?,
    };
    let place = StageLocation { prefix: place.prefix.clone() + prefix, ..place };
    Ok(StageSource { place, format: Format::default(), copy_options: Options::new() })
}

/// A statement's own format replaces its stage's as a whole.
pub fn chosen_format(
    cx: &StatementContext,
    catalog: &Catalog,
    written: Option<&FormatChoice>,
    source: &StageSource,
) -> Result<FileFormat> {
    let own = written.map(|choice| file_format::qualified_format(cx, choice)).transpose()?;
    file_format::resolve_format(cx, catalog, own.as_ref().unwrap_or(&source.format))
}
