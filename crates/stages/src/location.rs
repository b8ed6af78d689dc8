//! A directory of files, read through object_store as a bucket would be.

use std::fs::File;
use std::io::{self, BufRead, Read, Seek};
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};
use object_store::local::LocalFileSystem;
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use regex::Regex;
use snowmelt_database::blocking;
use snowmelt_sql::statement::Files;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};
use tempfile::TempPath;
use xxhash_rust::xxh3::Xxh3;

use crate::policy::{PathPolicy, real};
use crate::{absent, failed, sync_name};

#[derive(Clone, Debug, Default)]
pub struct StageLocation {
    pub directory: PathBuf,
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

#[derive(Clone, Debug)]
pub struct StagedFile {
    /// Within its place.
    pub path: String,
    pub name: String,
    pub key: String,
    pub name_in_bucket: String,
    pub local: PathBuf,
    pub size: u64,
    pub modified: Timestamp,
    pub stamp: String,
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
        StagedFile {
            name: format!("{}{path}", self.name),
            key: format!("{}{path}", self.key),
            name_in_bucket: format!("{}{path}", self.in_bucket),
            local: self.directory.join(&path),
            size: meta.size,
            modified: Timestamp(meta.last_modified.timestamp_micros()),
            stamp: meta.e_tag.unwrap_or_default(),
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

    pub async fn find(&self, path: &str) -> Result<Option<StagedFile>> {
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
        self.checked(parent.as_ref())?;
        let Some(store) = self.store()? else { return Ok(Vec::new()) };
        let is_wanted = |key: &Key| {
            key.as_ref().strip_prefix(&self.prefix).is_some_and(|rest| {
                let starts_name = self.prefix.is_empty() || self.prefix.ends_with('/');
                !(rest.contains("/.") || starts_name && rest.starts_with('.'))
            })
        };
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
                    level.common_prefixes.into_iter().filter(|key| is_wanted(key) && is_open(key)),
                );
            }
            Ok::<_, object_store::Error>(found)
        };
        let found =
            listed.await.map_err(|cause| failed("list", self.directory.display(), cause))?;
        let found = found.into_iter().filter(|meta| is_wanted(&meta.location));
        let files = found.map(|meta| self.file(meta));
        Ok(files.filter(|file| file.local.is_file() && !self.is_reserved(&file.local)).collect())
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

impl StagedFile {
    pub fn open(&self) -> Result<File> {
        File::open(&self.local).map_err(|cause| failed("open", &self.name, cause))
    }

    /// Whether it is a named pipe or the like, which has no identity to remember.
    pub fn is_stream(&self) -> bool {
        self.stamp.is_empty()
    }

    /// Whether it has the time and the size of the file that had `stamp`, as its copy in a backup does.
    pub fn is_copy_of(&self, stamp: &str) -> bool {
        // A stamp is object_store's ETag, `inode-time-size`.
        let time_and_size = |stamp| str::split_once(stamp, '-').map(|(_, rest)| rest);
        time_and_size(&self.stamp) == time_and_size(stamp)
    }

    /// Whether it has the size and the time that it was listed with.
    pub fn is_unchanged(&self) -> bool {
        let time = |found: &std::fs::Metadata| found.modified().ok().map(Timestamp::from);
        let is_same = |found| time(&found) == Some(self.modified) && found.len() == self.size;
        self.is_stream() || self.local.metadata().is_ok_and(is_same)
    }

    pub async fn checksum(&self) -> Result<String> {
        let hash = self.digest(Xxh3::new(), Xxh3::update).await?;
        Ok(format!("{:032x}", hash.digest128()))
    }

    pub async fn md5(&self) -> Result<String> {
        let hash = self.digest(Md5::new(), |hash, bytes| hash.update(bytes)).await?;
        Ok(hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
    }

    async fn digest<H: Send + 'static>(&self, mut hash: H, add: fn(&mut H, &[u8])) -> Result<H> {
        let staged = self.clone();
        blocking(move || {
            let mut file = staged.open()?;
            let mut buffer = vec![0; 256 << 10];
            loop {
                match file.read(&mut buffer) {
                    Ok(0) => return Ok(hash),
                    Ok(length) => add(&mut hash, &buffer[..length]),
                    Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                    Err(cause) => return Err(failed("read", &staged.name, cause)),
                }
            }
        })
        .await
    }

    /// A link can make a file from anywhere look staged, and that one is not ours to delete.
    pub fn check_removable(&self) -> Result<()> {
        let mut directories = self.local.ancestors().skip(1).take(self.path.matches('/').count());
        match directories.find(|directory| directory.is_symlink()) {
            Some(link) => Err(Error::invalid(format!(
                "'{}' lies behind the link '{}', and is not removed.",
                self.name,
                link.display()
            ))),
            None => Ok(()),
        }
    }

    pub async fn remove(&self) -> Result<()> {
        self.check_removable()?;
        match tokio::fs::remove_file(&self.local).await {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                Err(failed("remove", &self.name, cause))
            }
            _ => Ok(()),
        }
    }
}

/// A file that is written under a hidden name, so that nobody reads half of it. Its calls block.
pub struct AtomicFile {
    /// It is not held open, since a statement may have thousands.
    temporary: TempPath,
    target: PathBuf,
}

impl AtomicFile {
    pub fn new(target: PathBuf) -> Result<Self> {
        let directory = target.parent().unwrap_or(Path::new("."));
        let temporary = std::fs::create_dir_all(directory).and_then(|()| {
            let create =
                |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
            tempfile::Builder::new().prefix(".draft-").make_in(directory, create)
        });
        let temporary = temporary.map_err(|cause| failed("create", target.display(), cause))?;
        Ok(Self { temporary: temporary.into_temp_path(), target })
    }

    pub fn file(&self) -> Result<File> {
        File::options()
            .read(true)
            .write(true)
            .open(&self.temporary)
            .map_err(|cause| self.unwritable(cause))
    }

    pub fn unwritable(&self, cause: io::Error) -> Error {
        failed("write", self.target.display(), cause)
    }

    /// Whether the file that it would replace has the same bytes.
    pub fn equals_target(&self) -> Result<bool> {
        let hash = |path: &Path| {
            let mut file = io::BufReader::new(File::open(path)?);
            let mut hash = Xxh3::new();
            while let bytes @ [_, ..] = file.fill_buf()? {
                hash.update(bytes);
                let length = bytes.len();
                file.consume(length);
            }
            Ok(hash.digest128())
        };
        let unreadable = |cause: io::Error| failed("read", self.target.display(), cause);
        Ok(hash(&self.temporary).map_err(unreadable)? == hash(&self.target).map_err(unreadable)?)
    }

    /// Makes it durable under its own name, and gives its size.
    pub fn publish(self) -> Result<u64> {
        let mut file = self.file()?;
        let Self { temporary, target } = self;
        let publish = || {
            let size = file.seek(io::SeekFrom::End(0))?;
            file.sync_all()?;
            temporary.persist(&target)?;
            Ok(size)
        };
        let size =
            publish().map_err(|cause: io::Error| failed("write", target.display(), cause))?;
        sync_name(&target).map(|()| size)
    }
}
