//! Writes a stored table out as an Iceberg table of format 2.
//!
//! A *publication* writes data files, manifests and metadata under fresh names that start with its number. Then
//! one commit here records that metadata, which is when readers of our catalog see it. So whatever has the next
//! number, and is not recorded, was left by an attempt that failed, and is deleted.
//!
//! Two copies of a database must never write to one directory, since each would delete what the other needs. The
//! directory's version hint names the last publication, and a copy that finds another there starts a new directory.

mod garbage;
mod head;
mod parquet;
mod rows;
mod snapshot;

use std::sync::Arc;

use snowmelt_catalog::{
    Catalog, HELD_VERSION, Id, Layout, ManagedIceberg, Object, PositionChange, not_found,
};
use snowmelt_database::{Database, State};
use snowmelt_stages::location::StageLocation;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};
use uuid::Uuid;

use self::head::{HEAD, Head};
use self::rows::{Delta, Rewriter};
use crate::{Changes, Volume};

const HINT: &str = "metadata/version-hint.text";
const METADATA_ENDING: &str = ".metadata.json";

/// The URL of the metadata that was last published.
pub fn published(catalog: &Catalog, table: Id) -> Result<Option<String>> {
    Ok(catalog
        .positions
        .get::<Head>(table, HEAD)?
        .and_then(|head| Some(format!("{}{}", head.volume, head.metadata_path()?))))
}

/// Whether [`publish`] would write or delete anything, as far as can be told without a request.
pub fn is_outstanding(database: &Database, state: &State, object: &Object) -> Result<bool> {
    let head = state.catalog.positions.get::<Head>(object.id, HEAD)?;
    let is_current =
        head.is_some_and(|head| object.layout().is_some_and(|layout| head.has_columns(layout)));
    let version = state.snapshot.table(object.table_id())?.version_at(state.at);
    Ok(!is_current
        || state.catalog.positions.held_version(object.id) != Some(version)
        || !garbage::due(&state.catalog, object.id, database.clock.now())?.is_empty())
}

/// Writes what is outstanding, and gives the URL of the metadata. Only one call at a time may be for a table.
pub async fn publish(database: &Arc<Database>, id: Id, volume: &Volume) -> Result<String> {
    match publish_from(database, id, volume, true).await {
        // One of our own files is gone or damaged, and the database still has every row.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Data) => {
            publish_from(database, id, volume, false).await
        }
        outcome => outcome,
    }
}

async fn publish_from(
    database: &Arc<Database>,
    id: Id,
    volume: &Volume,
    keeps_directory: bool,
) -> Result<String> {
    let mut publisher = Publisher::start(database, id, volume, keeps_directory).await?;
    let version = publisher.version;
    let held = publisher
        .state
        .catalog
        .positions
        .held_version(id)
        .filter(|_| publisher.head.metadata.is_some());
    if held != Some(version) || !publisher.head.has_columns(&publisher.layout) {
        publisher.step(Some((held, version))).await?;
        // A snapshot of its own tells readers that no row has changed.
        if !publisher.head.small_files(&publisher.options).is_empty() {
            publisher.step(None).await?;
        }
    }
    let collected =
        garbage::collect(&publisher.state.catalog, id, volume, database.clock.now()).await?;
    if !collected.is_empty() {
        publisher.commit(Changes { positions: collected, ..Changes::default() }).await?;
    }
    Ok(volume.url_of(&publisher.head.metadata_path().unwrap_or_default()))
}

struct Publisher<'a> {
    database: &'a Arc<Database>,
    volume: &'a Volume,
    id: Id,
    state: State,
    /// These two are of one moment.
    layout: Layout,
    version: Timestamp,
    options: ManagedIceberg,
    head: Head,
}

impl<'a> Publisher<'a> {
    async fn start(
        database: &'a Arc<Database>,
        id: Id,
        volume: &'a Volume,
        keeps_directory: bool,
    ) -> Result<Self> {
        let state = database.state();
        let object =
            state.catalog.live(id).ok_or_else(|| not_found("The table with id", id))?.clone();
        state.catalog.check_initialized(&object)?;
        let (layout, options) = object
            .layout()
            .zip(object.managed_iceberg())
            .ok_or_else(|| Error::internal("a table is not ours to publish"))?;
        let path = database.store.path()?;
        let home = xxhash_rust::xxh3::xxh3_64(
            path.canonicalize().unwrap_or(path).as_os_str().as_encoded_bytes(),
        );
        let known = state.catalog.positions.get::<Head>(id, HEAD)?.filter(|head| {
            keeps_directory && head.home == home && head.volume == volume.url_of("")
        });

        let suffix = Uuid::new_v4().simple().to_string();
        let fresh = Head::new(
            home,
            volume.url_of(""),
            format!("{}.{}", options.base_location, &suffix[..8]),
        );
        let version = state.snapshot.table(object.table_id())?.version_at(state.at);
        let mut publisher = Self {
            database,
            volume,
            id,
            version,
            layout: layout.clone(),
            options: options.clone(),
            state,
            head: fresh,
        };
        if let Some(head) = known {
            let hint = match volume.read(&head.path_of(HINT)).await {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                hint => Some(format!("{}{METADATA_ENDING}", String::from_utf8_lossy(&hint?))),
            };
            if let Some(path) = head.metadata_path() {
                volume.file(&volume.url_of(&path)).await?;
            }
            // The hint is written after the commit, and so may be one behind.
            if hint == head.metadata || hint == head.previous {
                let is_behind = hint != head.metadata;
                publisher.head = head;
                return if is_behind {
                    publisher.write_hint().await.map(|()| publisher)
                } else {
                    Ok(publisher)
                };
            }
        }
        // The directory is recorded before anything is in it, so that nothing there is ever forgotten.
        let mut positions = garbage::forget(&publisher.state.catalog, id);
        positions.push(PositionChange::remove(HELD_VERSION));
        publisher.commit(Changes { positions, ..Changes::default() }).await.map(|()| publisher)
    }

    async fn commit(&mut self, mut changes: Changes) -> Result<()> {
        changes.positions.push(PositionChange::set(HEAD, &self.head)?);
        let mut edit = self.database.edit_ahead().await;
        edit.catalog
            .live(self.id)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "The table was dropped meanwhile."))?;
        changes.apply(&mut edit, self.id);
        self.state = edit.commit().await?;
        Ok(())
    }

    async fn write_hint(&self) -> Result<()> {
        let stem =
            self.head.metadata.as_deref().unwrap_or_default().trim_end_matches(METADATA_ENDING);
        self.volume.write(&self.head.path_of(HINT), stem.into()).await
    }

    /// Metadata goes first, so that no reader who looks for the newest finds it without its files.
    async fn remove_orphans(&self) -> Result<()> {
        let number = self.head.next_prefix();
        let drafts = self.volume.place.bucket.is_none().then_some(".draft-");
        for folder in ["metadata", "data"] {
            for start in [&*number].into_iter().chain(drafts) {
                let place = StageLocation {
                    prefix: self.head.path_of(&format!("{folder}/{start}")),
                    ..self.volume.place.clone()
                };
                let mut files = place.matching(None).await?;
                files.sort_by_key(|file| !file.path.ends_with(METADATA_ENDING));
                for file in files {
                    file.remove().await?;
                }
            }
        }
        Ok(())
    }

    /// Publishes the change between two versions, or else merges small files.
    async fn step(&mut self, versions: Option<(Option<Timestamp>, Timestamp)>) -> Result<()> {
        self.remove_orphans().await?;
        let keeps_files = self.head.follow_columns(&self.layout)?;
        let stem = format!("{}{}", self.head.next_prefix(), Uuid::new_v4());
        let mut changes = Changes::default();
        let rewriter = Rewriter::new(
            self.database,
            &self.state,
            self.id,
            self.volume,
            (&mut self.head, &self.options),
            &stem,
        )?;
        let delta: Delta = match versions {
            Some((from, to)) => {
                changes.positions.push(PositionChange::set(HELD_VERSION, &to)?);
                rewriter.write_change(from.filter(|_| keeps_files), to, &mut changes).await?
            }
            None => rewriter.merge(&mut changes).await?,
        };
        let now = self.database.clock.now();
        let expired = garbage::expire(&self.state.catalog, self.id, now, &mut changes)?;
        let superseded =
            snapshot::write(self.volume, &mut self.head, &stem, delta, &expired).await?;
        changes.positions.push(garbage::note(self.head.number, superseded, now)?);
        self.commit(changes).await?;
        self.write_hint().await
    }
}
