//! The directory behind each stage and URL.

use std::path::{Path, PathBuf};

use snowmelt_catalog::Id;
use snowmelt_database::{Database, blocking};
use snowmelt_types::{Error, Result};

use crate::location::{StageLocation, relative};
use crate::policy::PathPolicy;
use crate::{absent, failed};

const USER_STAGE: &str = "user";
pub const FILE_SCHEME: &str = "file://";

pub struct StageRoots {
    /// It has a directory for each internal stage and table stage, named by its id.
    internal: PathBuf,
    pub bounds: PathPolicy,
    /// The URLs that stand for directories, without a closing slash.
    mapped: Vec<(String, PathBuf)>,
}

/// A URL's scheme, in lower case, and the rest. A path alone is a `file`.
pub fn split_url(url: &str) -> (String, &str) {
    let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric());
    let (scheme, rest) =
        url.split_once("://").filter(|it| is_scheme(it.0)).unwrap_or(("file", url));
    (scheme.to_ascii_lowercase(), rest)
}

/// What follows the bucket in a cloud URL, with a closing slash. Anything else has none.
pub fn path_in_bucket(url: &str) -> String {
    let (scheme, rest) = split_url(url);
    let parts = rest.split('/').skip(1).filter(|part| !part.is_empty() && scheme != "file");
    parts.map(|part| format!("{part}/")).collect()
}

fn normal(url: &str) -> String {
    let (scheme, rest) = split_url(url);
    format!("{scheme}://{}", rest.trim_end_matches('/'))
}

impl StageRoots {
    pub fn new(
        database: &Path,
        mapped: Vec<(String, PathBuf)>,
        allowed: Option<Vec<PathBuf>>,
    ) -> Result<Self> {
        let absolute = |path: &Path| {
            std::path::absolute(path).map_err(|cause| failed("find", path.display(), cause))
        };
        let checked = |(url, directory): (String, PathBuf)| match split_url(&url) {
            (scheme, rest) if scheme == "file" || rest.is_empty() => {
                Err(Error::invalid(format!("'{url}' is not a URL such as s3://bucket/path.")))
            }
            _ => Ok((normal(&url), absolute(&directory)?)),
        };
        let mapped: Vec<_> = mapped.into_iter().map(checked).collect::<Result<_>>()?;
        let existing = |path: PathBuf| {
            path.canonicalize().map_err(|cause| failed("find", path.display(), cause))
        };
        let with_mapped = |allowed: Vec<PathBuf>| {
            let mapped = mapped.iter().map(|(_, directory)| Ok(directory.clone()));
            allowed.into_iter().map(existing).chain(mapped).collect::<Result<_>>()
        };
        let allowed = allowed.map(with_mapped).transpose()?;
        let database = existing(database.into())?;
        Ok(Self {
            internal: database.join("stages"),
            bounds: PathPolicy::new(database, allowed),
            mapped,
        })
    }

    /// The files of a stage, a table or a user, or without one ADMIN's. `name` is how users see it.
    pub fn internal(&self, owner: Option<Id>, name: String) -> StageLocation {
        let directory = owner.map_or(USER_STAGE.into(), |id| id.to_string());
        StageLocation {
            key: format!("@{directory}/"),
            directory: self.internal.join(directory),
            name,
            is_internal: true,
            ..StageLocation::default()
        }
    }

    /// The directory that a stage's URL names. A local one is absolute.
    pub fn directory(&self, url: &str) -> Result<StageLocation> {
        let (scheme, path) = split_url(url);
        let url = normal(url);
        let outside = StageLocation { bounds: self.bounds.clone(), ..StageLocation::default() };
        if scheme == "file" {
            self.bounds.check(Path::new(path), &url)?;
            let directory = Path::new(path).canonicalize().unwrap_or_else(|_| path.into());
            let key =
                format!("{FILE_SCHEME}{}/", directory.to_string_lossy().trim_end_matches('/'));
            return Ok(StageLocation { directory, name: key.clone(), key, ..outside });
        }
        let below = |(root, directory): &(String, PathBuf)| {
            let rest = url.strip_prefix(root).filter(|it| it.is_empty() || it.starts_with('/'))?;
            Some((rest.trim_start_matches('/'), directory.clone()))
        };
        let nearest = self.mapped.iter().filter_map(below).min_by_key(|(rest, _)| rest.len());
        let (rest, directory) = nearest.ok_or_else(|| {
            absent(format!("No local directory stands for '{url}'.")).with_hint(format!(
                "Snowmelt reads no cloud storage. Pass --map-url {url}=DIRECTORY."
            ))
        })?;
        relative(rest)?;
        self.bounds.check(&directory.join(rest), &url)?;
        Ok(StageLocation {
            directory: directory.join(rest),
            name: format!("{url}/"),
            key: format!("{url}/"),
            in_bucket: path_in_bucket(&url),
            ..outside
        })
    }

    /// A URL that stands in place of a stage: a directory, a file, or how some files' names start.
    pub fn location(&self, url: &str) -> Result<StageLocation> {
        let whole = self.directory(url);
        if url.ends_with('/') || whole.as_ref().is_ok_and(|place| place.directory.is_dir()) {
            return whole;
        }
        let names_file = whole?.directory.exists();
        let (parent, name) = url.split_at(url.rfind('/').map_or(0, |slash| slash + 1));
        Ok(StageLocation {
            prefix: name.into(),
            names_file,
            is_written_out: true,
            ..self.directory(parent)?
        })
    }

    /// Deletes the files of the internal stages whose objects are gone.
    pub async fn sweep(&self, database: &Database) -> Result<()> {
        let root = self.internal.clone();
        let Ok(entries) = root.read_dir() else { return Ok(()) };
        let owners =
            entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<Id>().ok());
        // A stage exists before its directory does, so the catalog is read second.
        let mut owners = Vec::from_iter(owners);
        let catalog = database.state().catalog;
        owners.retain(|id| catalog.get(*id).is_none() && !catalog.account_objects.contains_key(id));
        let remove = move |id: Id| match std::fs::remove_dir_all(root.join(id.to_string())) {
            Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
                Err(failed("delete the files in", root.display(), cause))
            }
            _ => Ok(()),
        };
        blocking(move || owners.into_iter().try_for_each(remove)).await
    }
}
