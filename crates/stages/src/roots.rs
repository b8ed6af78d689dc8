//! The directory or the bucket behind each stage and URL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use snowmelt_catalog::Id;
use snowmelt_database::{Database, blocking};
use snowmelt_remote::{Access, Network};
use snowmelt_types::{Error, Result};

use crate::location::{StageLocation, relative};
use crate::policy::PathPolicy;
use crate::{absent, failed};

const BUCKET_SCHEMES: [&str; 2] = ["s3", "s3compat"];
const USER_STAGE: &str = "user";
pub const FILE_SCHEME: &str = "file://";

pub struct StageRoots {
    /// It has a directory for each internal stage and table stage, named by its id.
    internal: PathBuf,
    pub bounds: PathPolicy,
    pub network: Arc<Network>,
    /// For files on their way to or from a bucket.
    scratch: PathBuf,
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
        network: Network,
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
        let scratch = database.join("transfers");
        // What a process that was killed left there is of no use.
        std::fs::remove_dir_all(&scratch).ok();
        Ok(Self {
            internal: database.join("stages"),
            scratch,
            network: Arc::new(network),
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

    /// The directory that a stage's URL names. A local one is absolute. `access` is asked only for a bucket.
    pub fn directory(
        &self,
        url: &str,
        access: &dyn Fn() -> Result<Access>,
    ) -> Result<StageLocation> {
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
        let (name, in_bucket) = (format!("{url}/"), path_in_bucket(&url));
        let outside = StageLocation { key: name.clone(), name, in_bucket, ..outside };
        let Some((rest, directory)) = self.nearest(&url) else {
            if !BUCKET_SCHEMES.contains(&&*scheme) {
                let hint = format!(
                    "Of cloud storage, Snowmelt reaches only S3 and stores like it. Pass --map-url {url}=DIRECTORY."
                );
                return Err(
                    absent(format!("No local directory stands for '{url}'.")).with_hint(hint)
                );
            }
            relative(&outside.in_bucket)?;
            let bucket =
                self.network.bucket(path.split('/').next().unwrap_or_default(), access()?)?;
            std::fs::create_dir_all(&self.scratch)
                .map_err(|cause| failed("create", self.scratch.display(), cause))?;
            return Ok(StageLocation {
                bucket: Some(bucket),
                directory: self.scratch.clone(),
                ..outside
            });
        };
        relative(rest)?;
        self.bounds.check(&directory.join(rest), &url)?;
        Ok(StageLocation { directory: directory.join(rest), ..outside })
    }

    /// Whether it takes the network to reach a URL.
    pub fn is_remote(&self, url: &str) -> bool {
        BUCKET_SCHEMES.contains(&&*split_url(url).0) && self.nearest(&normal(url)).is_none()
    }

    /// The directory that stands for a URL or for one above it, and the rest of the URL.
    fn nearest<'a>(&self, url: &'a str) -> Option<(&'a str, &Path)> {
        let below = self.mapped.iter().filter_map(|(root, directory)| {
            let rest = url.strip_prefix(root).filter(|it| it.is_empty() || it.starts_with('/'))?;
            Some((rest.trim_start_matches('/'), directory.as_path()))
        });
        below.min_by_key(|(rest, _)| rest.len())
    }

    /// A URL that stands in place of a stage: a directory, a file, or how some files' names start.
    pub fn location(
        &self,
        url: &str,
        access: &dyn Fn() -> Result<Access>,
    ) -> Result<StageLocation> {
        let whole = self.directory(url, access)?;
        let is_local = whole.bucket.is_none();
        if url.ends_with('/')
            || if is_local { whole.directory.is_dir() } else { whole.in_bucket.is_empty() }
        {
            return Ok(whole);
        }
        let names_file = is_local && whole.directory.exists();
        let (parent, name) = url.split_at(url.rfind('/').map_or(0, |slash| slash + 1));
        Ok(StageLocation {
            prefix: name.into(),
            names_file,
            is_written_out: true,
            ..self.directory(parent, access)?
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
