//! The statements on files, and what their locations and formats stand for.

mod infer;
pub mod listings;
mod load;
mod objects;
mod pipe;
mod query;
mod register;
mod transfer;
mod unload;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use snowmelt_formats::FileFormat;
use snowmelt_sql::statement::{FileStatement, FormatChoice, Location, ObjectKind, Options, Root};
use snowmelt_types::{OptionValue, Result};

pub use self::load::status_word;
pub use self::transfer::PendingPut;
use super::Context;
use crate::catalog::{Catalog, Format, Kind, Object, Stage, wrong_kind};
use crate::database::Database;
use crate::files::failed;
use crate::files::place::Place;
use crate::files::roots::{FILE_SCHEME, split_url};
use crate::output::Output;

/// A location, and the defaults that its stage has.
struct Source {
    place: Place,
    format: Format,
    copy_options: Options,
}

impl Context {
    pub(super) async fn file_statement(&mut self, statement: &FileStatement) -> Result<Output> {
        let output = match statement {
            FileStatement::CreateFileFormat(create) => self.create_file_format(create).await,
            FileStatement::CreateStage(create) => self.create_stage(create).await,
            FileStatement::CreatePipe(create) => self.create_pipe(create).await,
            FileStatement::CreateExternalTable(create) => self.create_external_table(create).await,
            FileStatement::Alter(alter) => self.alter_file_object(alter).await,
            FileStatement::Load(load) => self.copy_into_table(load).await,
            FileStatement::Unload(unload) => self.unload(unload).await,
            FileStatement::Put(put) => self.put(put).await,
            FileStatement::Get { files, directory } => self.get(files, directory).await,
            FileStatement::List(files) => self.list(files).await,
            FileStatement::Remove(files) => self.remove(files).await,
        };
        self.database.watcher.look_soon();
        output
    }

    /// Takes in what is new for a pipe, a directory or an external table. It waits for no lock.
    pub async fn follow_files(database: &Arc<Database>, object: &Arc<Object>) -> Result<()> {
        let mut session = Self::new(database.clone());
        session.settings.lock_timeout = Duration::ZERO;
        match &object.kind {
            Kind::Pipe(pipe) => session.run_pipe(object.id, pipe, None).await.map(drop),
            _ => session.refresh_register(object.id, "", true).await.map(drop),
        }
    }

    /// The one way from a path in a statement to a place on this machine.
    fn local_path(&self, written: &str) -> Result<PathBuf> {
        let path = split_url(written).1;
        let in_home = path.strip_prefix("~/").zip(std::env::home_dir());
        let path =
            in_home.map_or_else(|| self.base_directory.join(path), |(it, home)| home.join(it));
        let path = std::path::absolute(&path).map_err(|cause| failed("find", written, cause))?;
        self.database.roots.bounds.check(&path, written).map(|()| path)
    }

    /// The same URL, or for a local one the same from any directory.
    fn absolute_url(&self, written: &str) -> Result<String> {
        if split_url(written).0 != "file" {
            return Ok(written.into());
        }
        Ok(format!("{FILE_SCHEME}{}", self.local_path(written)?.display()))
    }

    fn source(&self, catalog: &Catalog, Location { root, prefix }: &Location) -> Result<Source> {
        let roots = &self.database.roots;
        let place = match root {
            Root::Stage(name) => {
                let object =
                    catalog.object_of_kind(&self.namespace.qualify(name)?, ObjectKind::Stage)?;
                return self.stage_source(object, prefix);
            }
            Root::Table(name) => {
                let table =
                    catalog.object_of_kind(&self.namespace.qualify(name)?, ObjectKind::Table)?;
                roots.internal(Some(table.id), String::new())
            }
            Root::User => roots.internal(None, String::new()),
            Root::Url(url) => roots.location(&self.absolute_url(url)?)?,
        };
        let place = Place { prefix: place.prefix.clone() + prefix, ..place };
        Ok(Source { place, format: Format::default(), copy_options: Options::new() })
    }

    fn stage_source(&self, object: &Object, prefix: &str) -> Result<Source> {
        let Kind::Stage(stage) = &object.kind else {
            return Err(wrong_kind(object, ObjectKind::Stage));
        };
        let (Stage { url, format, copy_options, .. }, roots) = (&**stage, &self.database.roots);
        let place = match url {
            Some(url) => roots.directory(url)?,
            None => roots.internal(Some(object.id), object.short_name().to_lowercase() + "/"),
        };
        let place = Place { prefix: prefix.into(), ..place };
        Ok(Source { place, format: format.clone(), copy_options: copy_options.clone() })
    }

    fn qualified(&self, FormatChoice { name, options }: &FormatChoice) -> Result<Format> {
        let name = name.as_ref().map(|name| self.namespace.qualify(name)).transpose()?;
        Ok(Format { name, options: options.clone() })
    }

    /// A statement's own format replaces its stage's as a whole.
    fn format(
        &self,
        catalog: &Catalog,
        written: Option<&FormatChoice>,
        source: &Source,
    ) -> Result<FileFormat> {
        let own = written.map(|choice| self.qualified(choice)).transpose()?;
        file_format(catalog, own.as_ref().unwrap_or(&source.format))
    }
}

fn file_format(catalog: &Catalog, Format { name, options }: &Format) -> Result<FileFormat> {
    let named = name.as_ref().map(|name| catalog.object_of_kind(name, ObjectKind::FileFormat));
    match named.transpose()?.map(|object| &object.kind) {
        Some(Kind::FileFormat(beneath)) => FileFormat::from_options(&overlaid(beneath, options)),
        _ => FileFormat::from_options(options),
    }
}

fn overlaid(beneath: &Options, above: &Options) -> Options {
    let is_kept = |(name, _): &&(String, OptionValue)| above.iter().all(|(own, _)| own != name);
    beneath.iter().filter(is_kept).chain(above).cloned().collect()
}
