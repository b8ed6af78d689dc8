//! A directory of files, on this machine or in a bucket. Both are listed through object_store.

use std::collections::HashSet;

use std::path::{Path, PathBuf};

use futures::executor::block_on;
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use regex::Regex;
use snowmelt_remote::Bucket;
use snowmelt_sql::statement::Files;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};

use crate::draft::AtomicFile;
use crate::file::{Home, StagedFile};
use crate::policy::{PathPolicy, real};
use crate::{absent, failed, sync_name};

#[derive(Clone, Debug, Default)]
pub struct StageLocation {
    /// Of a bucket, it holds only drafts and copies.
    pub directory: PathBuf,
    pub bucket: Option<Bucket>,
    /// What the paths of its files start with.
    pub prefix: String,
    /// These three go before a file's path: in answers, in load history, and in METADATA$FILENAME.
    pub name: String,
    pub key: String,
    pub in_bucket: String,
    pub is_internal: bool,
    /// What a stage that is not internal can have.
    pub bounds: PathPolicy,
    /// The prefix is the end of a path that the user wrote out, so some file must have it.
    pub is_written_out: bool,
    /// That path is a file's, and no other is meant.
    pub names_file: bool,
}

/// A path that cannot leave its directory.
pub fn relative(path: &str) -> Result<Key> {
    Key::parse(path).map_err(|_| {
        Error::invalid(format!("'{path}' is not a path within a stage."))
            .with_hint("It can have no part that is empty, . or .., and no control character.")
    })
}

/// A regular expression that has to match the whole text.
pub fn whole_match(pattern: &str) -> Result<Regex> {
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?s:{pattern})$"))).map_err(|_| {
        Error::invalid(format!("The PATTERN '{pattern}' is not a regular expression."))
            .with_hint("Write .* for any text, as in '.*[.]csv'.")
    })
}

impl StageLocation {
    fn missing(&self, path: &str) -> Error {
        let problem = format!("Cannot load '{}{path}': the file does not exist.", self.name);
        Error::new(ErrorKind::NotFound, problem)
    }

    /// `None` for an internal stage that has never had a file.
    fn store(&self) -> Result<Option<LocalFileSystem>> {
        match LocalFileSystem::new_with_prefix(&self.directory) {
            Ok(store) if self.directory.is_dir() => Ok(Some(store)),
            _ if self.is_internal && !self.directory.exists() => Ok(None),
            _ if self.is_written_out => Err(self.missing(&self.prefix)),
            _ => Err(absent(format!("There is no directory '{}'.", self.directory.display()))),
        }
    }

    fn file(&self, meta: ObjectMeta) -> StagedFile {
        let path = meta.location.to_string();
        let (path, home, stamp) = match &self.bucket {
            Some(bucket) => {
                let home = Home::Object {
                    bucket: bucket.clone(),
                    key: meta.location,
                    e_tag: meta.e_tag.clone(),
                    scratch: self.directory.clone(),
                };
                let mark = meta.e_tag.map_or_else(
                    || meta.last_modified.to_rfc3339(),
                    |tag| tag.trim_matches('"').into(),
                );
                (
                    path.strip_prefix(&self.in_bucket).unwrap_or(&path).into(),
                    home,
                    format!("{}-{mark}", meta.size),
                )
            }
            None => (
                path.clone(),
                Home::Local(self.directory.join(path)),
                meta.e_tag.unwrap_or_default(),
            ),
        };
        StagedFile {
            name: format!("{}{path}", self.name),
            key: format!("{}{path}", self.key),
            name_in_bucket: format!("{}{path}", self.in_bucket),
            home,
            size: meta.size,
            modified: Timestamp(meta.last_modified.timestamp_micros()),
            stamp,
            path,
        }
    }

    /// Those that a statement chooses, in the order of their paths.
    pub async fn chosen(&self, Files { pattern, names, .. }: &Files) -> Result<Vec<StagedFile>> {
        if names.is_empty() {
            let files = self.matching(pattern.as_deref()).await?;
            let is_missing = files.is_empty() && self.is_written_out && pattern.is_none();
            return if is_missing { Err(self.missing(&self.prefix)) } else { Ok(files) };
        }
        let mut files = Vec::new();
        for name in names {
            let within = self.prefix.trim_end_matches('/');
            let name = name.trim_start_matches('/');
            let path = if within.is_empty() { name.into() } else { format!("{within}/{name}") };
            let joined = || format!("{}{name}", self.prefix);
            let file = match self.find(&path).await? {
                None => self.find(&joined()).await?,
                found => found,
            };
            files.push(file.ok_or_else(|| self.missing(&path).with_code("100112", "22000"))?);
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        Ok(files)
    }

    fn key_of(&self, path: &str) -> Result<Key> {
        relative(path).and_then(|_| relative(&format!("{}{path}", self.in_bucket)))
    }

    /// Whether there is a file at a path. Blocks.
    pub fn holds(&self, path: &str) -> Result<bool> {
        match &self.bucket {
            Some(_) => Ok(block_on(self.find(path))?.is_some()),
            None => Ok(self.directory.join(path).exists()),
        }
    }

    /// Makes sure that a file which is there is durable, since whoever wrote it may have failed at that last step. Blocks.
    pub fn secure(&self, path: &str) -> Result<()> {
        if self.bucket.is_some() { Ok(()) } else { sync_name(&self.directory.join(path)) }
    }

    /// Those of some paths at which there surely is no file.
    pub async fn gone<'a>(&self, mut paths: Vec<&'a str>) -> Result<Vec<&'a str>> {
        match &self.bucket {
            Some(bucket) if !paths.is_empty() => {
                let present = HashSet::<String>::from_iter(
                    bucket
                        .list(&self.in_bucket)
                        .await?
                        .into_iter()
                        .map(|meta| self.file(meta).path),
                );
                paths.retain(|path| !present.contains(*path));
            }
            _ => paths.retain(|path| matches!(self.directory.join(path).try_exists(), Ok(false))),
        }
        Ok(paths)
    }

    pub async fn find(&self, path: &str) -> Result<Option<StagedFile>> {
        if let Some(bucket) = &self.bucket {
            return Ok(bucket.head(self.key_of(path)?).await?.map(|meta| self.file(meta)));
        }
        let (key, Some(store)) = (relative(path)?, self.store()?) else { return Ok(None) };
        let local = self.checked(path)?;
        if self.is_reserved(&local) {
            return Ok(None);
        }
        // A named pipe gives its bytes once, so it must not be opened merely to be looked at.
        if local.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            let last_modified = chrono::Utc::now();
            let e_tag = None;
            let version = None;
            let meta = ObjectMeta { location: key, last_modified, size: 0, e_tag, version };
            return Ok(Some(self.file(meta)));
        }
        match store.head(&key).await {
            Ok(meta) => Ok(Some(self.file(meta))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(failed("read", local.display(), cause)),
        }
    }

    /// The pattern may describe a file's path from the prefix, from the stage, or from its bucket.
    pub async fn matching(&self, pattern: Option<&str>) -> Result<Vec<StagedFile>> {
        let pattern = pattern.map(whole_match).transpose()?;
        let mut files = self.all().await?;
        files.retain(|file| {
            let rest = file.path[self.prefix.len()..].trim_start_matches('/');
            let spellings = [rest, &file.path, &file.name_in_bucket];
            pattern.as_ref().is_none_or(|pattern| spellings.iter().any(|it| pattern.is_match(it)))
        });
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// A name that starts with a dot is left out, unless the prefix spells the dot.
    async fn all(&self) -> Result<Vec<StagedFile>> {
        if self.names_file {
            return Ok(Vec::from_iter(self.find(&self.prefix).await?));
        }
        let parent = relative(self.prefix.rsplit_once('/').map_or("", |(parent, _)| parent))?;
        let is_wanted = |path: &str| {
            path.strip_prefix(&self.prefix).is_some_and(|rest| {
                let starts_name = self.prefix.is_empty() || self.prefix.ends_with('/');
                !(rest.contains("/.") || starts_name && rest.starts_with('.'))
            })
        };
        if let Some(bucket) = &self.bucket {
            let files = bucket
                .list(&format!("{}{}", self.in_bucket, self.prefix))
                .await?
                .into_iter()
                .map(|meta| self.file(meta));
            return Ok(files.filter(|file| is_wanted(&file.path)).collect());
        }
        self.checked(parent.as_ref())?;
        let Some(store) = self.store()? else { return Ok(Vec::new()) };
        let listed = async {
            let mut found = Vec::new();
            let mut unlisted = vec![parent];
            let is_open = |key: &Key| {
                let path = self.directory.join(key.as_ref());
                !self.is_reserved(&path) && !leads_back(&path, &self.directory)
            };
            while let Some(directory) = unlisted.pop() {
                let level = store.list_with_delimiter(Some(&directory)).await?;
                found.extend(level.objects);
                unlisted.extend(
                    level
                        .common_prefixes
                        .into_iter()
                        .filter(|key| is_wanted(key.as_ref()) && is_open(key)),
                );
            }
            Ok::<_, object_store::Error>(found)
        };
        let found =
            listed.await.map_err(|cause| failed("list", self.directory.display(), cause))?;
        let is_file = |path: PathBuf| path.is_file() && !self.is_reserved(&path);
        let files = found.into_iter().map(|meta| self.file(meta));
        Ok(files
            .filter(|file| is_wanted(&file.path) && is_file(self.directory.join(&file.path)))
            .collect())
    }

    fn checked(&self, path: &str) -> Result<PathBuf> {
        let local = self.directory.join(path);
        self.bounds.check(&local, &format!("{}{path}", self.name)).map(|()| local)
    }

    fn is_reserved(&self, path: &Path) -> bool {
        !self.is_internal && !self.bounds.admits(path)
    }

    /// The path of a file that is put here, for which the prefix is a directory.
    pub fn inside(&self, name: &str) -> String {
        match self.prefix.trim_end_matches('/') {
            "" => name.into(),
            directory => format!("{directory}/{name}"),
        }
    }

    pub fn draft(&self, path: &str) -> Result<AtomicFile> {
        if let Some(bucket) = &self.bucket {
            return AtomicFile::for_bucket(bucket.clone(), self.key_of(path)?, &self.directory);
        }
        relative(path)?;
        if self.is_reserved(&self.checked(path)?) {
            return Err(Error::invalid(format!(
                "'{}{path}' is in the database's own directory.",
                self.name
            )));
        }
        AtomicFile::new(self.directory.join(path))
    }
}

/// Whether a path is a link to a directory that the way from `root` has already passed through.
fn leads_back(path: &Path, root: &Path) -> bool {
    let mut passed = path.ancestors().skip(1).take_while(|above| above.starts_with(root));
    path.is_symlink() && passed.any(|above| real(above).starts_with(real(path)))
}
