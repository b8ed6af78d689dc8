//! PUT, GET, LIST and REMOVE.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::DateTime;
use flate2::Compression;
use flate2::write::GzEncoder;
use snowmelt_database::blocking;
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{Files, ObjectKind, Privilege, Put, Root};
use snowmelt_stages::draft::AtomicFile;
use snowmelt_stages::failed;
use snowmelt_stages::file::StagedFile;
use snowmelt_stages::location::{StageLocation, whole_match};
use snowmelt_stages::roots::split_url;
use snowmelt_types::{Error, ErrorKind, Result};

use super::locate::{local_path, locate};
use crate::session::context::StatementContext;
use crate::session::transfer::{PendingGet, PendingPut};

/// How a file starts that PUT does not compress again.
const COMPRESSED: &[(&[u8], &str)] = &[
    (b"\x1f\x8b", "GZIP"),
    (b"\x28\xb5\x2f\xfd", "ZSTD"),
    (b"BZh91AY", "BZIP2"),
    (b"PAR1", "PARQUET"),
];

struct Upload {
    source: String,
    target: String,
    source_size: u64,
    /// `None` if it was skipped.
    target_size: Option<u64>,
    source_compression: &'static str,
    target_compression: &'static str,
}

/// The files that a path names, whose last part may hold `*` and `?`.
pub fn local_files(path: &Path) -> Result<Vec<PathBuf>> {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut files = vec![path.to_owned()];
    if !path.exists() && name.contains(['*', '?']) {
        let pattern = whole_match(&regex::escape(&name).replace(r"\*", ".*").replace(r"\?", "."))?;
        let is_named = |file: &PathBuf| {
            let own = file.file_name().unwrap_or_default().to_string_lossy();
            pattern.is_match(&own) && own.starts_with('.') == name.starts_with('.')
        };
        let entries = path.parent().and_then(|parent| parent.read_dir().ok()).into_iter().flatten();
        let entries: io::Result<Vec<_>> = entries.map(|entry| Ok(entry?.path())).collect();
        files = entries.map_err(|cause| failed("list", path.display(), cause))?;
        files.retain(is_named);
        files.sort();
    }
    files.retain(|file| file.is_file());
    if files.is_empty() {
        let error =
            Error::new(ErrorKind::NotFound, format!("No file matches '{}'.", path.display()));
        let hint = "For the files in a directory, end its path in /*.";
        return Err(if path.is_dir() { error.with_hint(hint) } else { error });
    }
    Ok(files)
}

/// The compression of a file that starts with these bytes.
pub fn compression_of(start: &[u8]) -> Option<&'static str> {
    COMPRESSED.iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, name)| *name)
}

fn upload(path: &Path, place: &StageLocation, put: &Put) -> Result<Upload> {
    let unreadable = |cause| failed("read", path.display(), cause);
    let mut file = File::open(path).map_err(unreadable)?;
    let mut start = Vec::new();
    (&mut file).take(8).read_to_end(&mut start).map_err(unreadable)?;
    let found = compression_of(&start);
    let compresses = put.compresses && found.is_none();
    let source = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let source_compression = found.unwrap_or("NONE");
    let mut upload = Upload {
        target: format!("{source}{}", if compresses { ".gz" } else { "" }),
        source,
        source_size: file.metadata().map_err(unreadable)?.len(),
        target_size: None,
        source_compression,
        target_compression: if compresses { "GZIP" } else { source_compression },
    };
    let target = place.inside(&upload.target);
    if put.overwrites || !place.holds(&target)? {
        let draft = place.draft(&target)?;
        let mut bytes = start.chain(file);
        let mut copy = draft.file()?;
        let written = if compresses {
            let mut gzip = GzEncoder::new(copy, Compression::fast());
            io::copy(&mut bytes, &mut gzip).and_then(|_| gzip.try_finish())
        } else {
            io::copy(&mut bytes, &mut copy).map(drop)
        };
        written.map_err(|cause| draft.unwritable(cause))?;
        upload.target_size = Some(draft.publish()?);
    } else {
        place.secure(&target)?;
    }
    Ok(upload)
}

pub fn leave_put_to_caller(cx: &mut StatementContext, put: &Put) -> Result<Output> {
    let place = locate(cx, &cx.state()?.catalog, &put.location, Privilege::Write)?.place;
    let catalog = cx.state()?.catalog;
    let owner = match &put.location.root {
        Root::Stage(name) => {
            Some(cx.resolve(&catalog, ObjectKind::Stage, name, Privilege::Any)?.id)
        }
        Root::Table(name) => {
            Some(cx.resolve(&catalog, ObjectKind::Table, name, Privilege::Any)?.id)
        }
        Root::User | Root::Url(_) => None,
    };
    cx.details.put = Some(Box::new(PendingPut {
        put: put.clone(),
        place,
        owner,
        database: Arc::downgrade(&cx.database),
    }));
    Output::status("The files are awaited.")
}

/// The path would be taken for one on this machine.
fn check_local(cx: &StatementContext, what: &str) -> Result<()> {
    if cx.session.is_remote {
        Err(Error::unsupported(format!("{what} from a driver")))
    } else {
        Ok(())
    }
}

async fn staged_files(
    cx: &StatementContext,
    files: &Files,
    privilege: Privilege,
) -> Result<Vec<StagedFile>> {
    let place = locate(cx, &cx.state()?.catalog, &files.location, privilege)?.place;
    place.chosen(files).await
}

pub async fn put_files(cx: &StatementContext, put: &Put) -> Result<Output> {
    check_local(cx, "PUT within a block")?;
    let place = locate(cx, &cx.state()?.catalog, &put.location, Privilege::Write)?.place;
    let path = local_path(cx, &put.path)?;
    let put = put.clone();
    let bounds = cx.services.roots.bounds.clone();
    let upload_all = move || {
        let files = local_files(&path)?;
        files.iter().try_for_each(|it| bounds.check(it, &it.to_string_lossy()))?;
        files.iter().map(|it| upload(it, &place, &put)).collect()
    };
    let uploads: Vec<Upload> = blocking(upload_all).await?;
    let skipped = "A file of this name is staged already. OVERWRITE = TRUE replaces it.";
    Listing::of(&uploads)
        .text("source", |it| it.source.clone())
        .text("target", |it| it.target.clone())
        .int("source_size", |it| it.source_size)
        .int("target_size", |it| it.target_size.unwrap_or(0))
        .text("source_compression", |it| it.source_compression.to_owned())
        .text("target_compression", |it| it.target_compression.to_owned())
        .text("status", |it| it.target_size.map_or("SKIPPED", |_| "UPLOADED").to_owned())
        .text("message", |it| it.target_size.map_or(skipped, |_| "").to_owned())
        .finish()
}

/// Each with the name that it gets.
async fn files_to_get(cx: &StatementContext, files: &Files) -> Result<Vec<(String, StagedFile)>> {
    let named =
        |file: StagedFile| (file.path.rsplit('/').next().unwrap_or_default().to_owned(), file);
    let files =
        Vec::from_iter(staged_files(cx, files, Privilege::Read).await?.into_iter().map(named));
    let mut seen = std::collections::HashSet::new();
    match files.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => Err(Error::invalid(format!("Two of the files are called '{name}'."))
            .with_hint("GET puts them in one directory. Fetch each path by itself.")),
        None => Ok(files),
    }
}

pub async fn leave_get_to_caller(
    cx: &mut StatementContext,
    files: &Files,
    directory: &str,
) -> Result<Output> {
    cx.details.get = Some(PendingGet {
        directory: split_url(directory).1.into(),
        files: files_to_get(cx, files).await?,
    });
    Output::status("The files are ready.")
}

pub async fn get_files(cx: &StatementContext, files: &Files, directory: &str) -> Result<Output> {
    check_local(cx, "GET within a block")?;
    let (files, directory) = (files_to_get(cx, files).await?, local_path(cx, directory)?);
    let fetch = move |(name, file): (String, StagedFile)| {
        let draft = AtomicFile::new(directory.join(&name))?;
        file.read(|mut contents| {
            io::copy(&mut contents, &mut draft.file()?).map_err(|cause| draft.unwritable(cause))
        })?;
        Ok((name, draft.publish()?))
    };
    let fetched: Vec<_> = blocking(move || files.into_iter().map(fetch).collect()).await?;
    Listing::of(&fetched)
        .text("file", |(name, _)| name.clone())
        .int("size", |(_, size)| *size)
        .constant("status", "DOWNLOADED")
        .constant("message", "")
        .finish()
}

pub async fn list_files(cx: &StatementContext, files: &Files) -> Result<Output> {
    let mut listed = Vec::new();
    for file in staged_files(cx, files, Privilege::Any).await? {
        listed.push((file.md5().await?, file));
    }
    Listing::of(&listed)
        .text("name", |(_, file)| file.name.clone())
        .int("size", |(_, file)| file.size)
        .text("md5", |(md5, _)| md5.clone())
        .text("last_modified", |(_, file)| {
            let time = DateTime::from_timestamp_micros(file.modified.0)?;
            Some(time.format("%a, %-d %b %Y %H:%M:%S GMT").to_string())
        })
        .finish()
}

pub async fn remove_files(cx: &StatementContext, files: &Files) -> Result<Output> {
    let files = staged_files(cx, files, Privilege::Write).await?;
    files.iter().try_for_each(StagedFile::check_removable)?;
    for file in &files {
        file.remove().await?;
    }
    Listing::of(&files)
        .text("name", |file| file.name.clone())
        .constant("result", "removed")
        .finish()
}
