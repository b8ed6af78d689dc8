//! Follows one source: decides when to read, to copy and to commit, and what is a gap.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use snowmelt_catalog::{
    Catalog, Id, Layout, Lsn, Object, PositionChange, Source, SourceActivity, SourceCommit,
    SourcePosition,
};
use snowmelt_database::{Database, Edit};
use snowmelt_storage::StagedWrite;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};
use tokio::time::{Instant, timeout};

use crate::connection::Connection;
use crate::copy::copy;
use crate::login::{Link, Purpose};
use crate::mirror::{Mirror, Shape};
use crate::reader::Reader;
use crate::slot::{self, Snapshot};
use crate::stream::Stream;
use crate::tables::{self, Stamp};

/// The key of a mirror's description among its positions.
const DESCRIPTION: &str = "postgres/table";

/// How long changes are gathered for one commit: while we keep up, and while a statement waits for a backlog.
const GATHERING: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(1));
const INSPECTION_INTERVAL: Duration = Duration::from_secs(1);
/// How often a place is stored and confirmed while only other tables are written.
const IDLE_COMMIT_INTERVAL: Duration = Duration::from_secs(5);
const LONGEST_GOODBYE: Duration = Duration::from_secs(2);

/// After an error, or a call that was cancelled, it has to be dropped. Nothing is lost by that.
pub struct Follower {
    database: Arc<Database>,
    link: Link,
    source: Id,
    activity: Arc<Mutex<SourceActivity>>,
    control: Connection,
    mirrors: Vec<Mirror>,
    stamps_query: String,
    /// As it is stored, or will be by the batch that was last given out.
    position: SourcePosition,
    reader: Option<Reader>,
    /// A place that we have yet to reach, and the time at which it was the end of the log.
    mark: Option<(Lsn, Timestamp)>,
    inspected: Instant,
    committed: Instant,
}

/// What one commit is to do.
#[derive(Default)]
pub struct Batch {
    writes: Vec<StagedWrite>,
    positions: Vec<(Id, PositionChange)>,
    /// The mirrors that were copied, with the columns that they now have.
    pub layouts: Vec<(Id, Layout)>,
    /// The tables that PostgreSQL itself cannot update while they are published.
    pub without_identity: Vec<Id>,
}

impl Batch {
    /// The mirrors have to be in the edit's catalog.
    pub fn apply(self, edit: &mut Edit) {
        self.writes.into_iter().for_each(|write| edit.write(write));
        self.positions
            .into_iter()
            .for_each(|(owner, change)| edit.catalog.change_positions(owner, [change]));
    }
}

impl Follower {
    /// `home` tells this database from its copies. A mirror need not be in the catalog yet.
    pub async fn open(
        database: &Arc<Database>,
        link: Link,
        (source, home): (Id, u64),
        mirrors: &[Arc<Object>],
        activity: Arc<Mutex<SourceActivity>>,
    ) -> Result<Self> {
        let mut control = link.connect(Purpose::Replication).await?;
        let system = control.row("IDENTIFY_SYSTEM").await?;
        let (history, end) =
            (format!("{}/{}", system.get::<String>(0)?, system.get::<u32>(1)?), system.get(2)?);
        // A commit of the follower before may still be on its way.
        let catalog = database.moment().await.catalog;
        let stored = catalog.positions.source(source)?;
        let position = stored.unwrap_or_else(|| SourcePosition {
            slot: slot::new_name(),
            home,
            history: history.clone(),
            ..Default::default()
        });
        let mirrors = mirrors
            .iter()
            .map(|object| stored_mirror(&catalog, object))
            .collect::<Result<Vec<_>>>()?;
        let stamps_query =
            tables::stamps_query(&link.source.publication, mirrors.iter().map(Mirror::name));
        control.query(&format!("PREPARE stamps AS {stamps_query}")).await?;
        let (database, now) = (database.clone(), Instant::now());
        let mut follower = Self {
            database,
            link,
            source,
            activity,
            control,
            mirrors,
            stamps_query,
            position,
            reader: None,
            mark: None,
            inspected: now,
            committed: now,
        };
        match follower.position.lsn {
            Some(_) if follower.position.history != history => return follower.stop_at_gap("The server is another one, or has been promoted or restored.").await,
            Some(lsn) if lsn > end => return follower.stop_at_gap("PostgreSQL's log ends before what has been read from it, as it does after a restore.").await,
            _ => follower.position.history = history,
        }
        if follower.slot_place().await?.is_some() {
            let current = follower
                .mirrors
                .iter_mut()
                .filter(|it| follower.position.mirrors.contains(&it.object.id));
            current.for_each(|mirror| mirror.mark_current(&follower.database));
        }
        follower.inspect().await.map(|()| follower)
    }

    /// Whether it is still the follower for this link and these mirrors.
    pub fn serves(&self, link: &Link, mirrors: &[Arc<Object>]) -> bool {
        let is_same = |(own, other): (&Mirror, &Arc<Object>)| {
            own.object.id == other.id && own.object.layout() == other.layout()
        };
        self.link == *link
            && self.mirrors.len() == mirrors.len()
            && self.mirrors.iter().zip(mirrors).all(is_same)
    }

    /// A place after all that PostgreSQL has committed.
    pub async fn end_of_log(&mut self) -> Result<Lsn> {
        slot::after_all_commits(&mut self.control).await
    }

    pub fn has_reached(&self, place: Lsn) -> bool {
        self.position.lsn >= Some(place)
    }

    /// Gathers what comes in a short while, up to `end` if there is one. A batch has to be committed, and
    /// then confirmed, before the next call.
    pub async fn gather(&mut self, end: Option<Lsn>) -> Result<Option<Batch>> {
        let mut batch = Batch::default();
        if !self.mirrors.iter().any(Mirror::is_stale) {
            let deadline = Instant::now() + end.map_or(GATHERING.0, |_| GATHERING.1);
            self.read(end.unwrap_or(Lsn(u64::MAX)), Some(deadline)).await?;
            let has_moved = self.place() > self.position.lsn
                && (end.is_some() || self.committed.elapsed() >= IDLE_COMMIT_INTERVAL);
            let is_due =
                has_moved || self.mirrors.iter().any(|it| it.is_stale() || it.has_writes());
            if is_due || self.inspected.elapsed() >= INSPECTION_INTERVAL {
                self.inspect().await?;
            }
            if !is_due && !self.mirrors.iter().any(Mirror::is_stale) {
                self.note_progress();
                return Ok(None);
            }
        }
        let place = match self.mirrors.iter().any(Mirror::is_stale) {
            true => Some(self.copy_stale(&mut batch).await?),
            false => self.place(),
        };
        for mirror in &mut self.mirrors {
            batch.writes.extend(mirror.finish(&self.database).await?);
        }
        self.position.lsn = place;
        if let Some(reader) = &self.reader {
            self.position.last_commit = reader.last_commit;
        }
        self.position.mirrors = self.mirrors.iter().map(|it| it.object.id).collect();
        self.position.current_at = self.reached_mark().or(self.position.current_at);
        batch.positions.push((self.source, self.position.change()?));
        Ok(Some(batch))
    }

    /// Says that the last batch is durable, and how it has left the mirrors.
    pub fn confirm(&mut self, mirrors: &[Arc<Object>]) {
        self.committed = Instant::now();
        self.note_progress();
        if let (Some(reader), Some(lsn)) = (&self.reader, self.position.lsn) {
            reader.stream.confirm(lsn);
        }
        for mirror in &mut self.mirrors {
            mirror.object = mirrors
                .iter()
                .find(|it| it.id == mirror.object.id)
                .unwrap_or(&mirror.object)
                .clone();
        }
        self.activity.lock().is_copying = false;
    }

    pub async fn close(mut self) {
        let goodbye = async {
            if let Some(reader) = self.reader {
                reader.stream.close().await;
            }
            if let Ok(slot) = slot::find(&mut self.control, &self.position.slot).await {
                self.activity.lock().retained_bytes = slot.map(|slot| slot.retained_bytes);
            }
            self.control.close().await;
        };
        timeout(LONGEST_GOODBYE, goodbye).await.ok();
    }

    /// How far the mirrors that are not stale have come, with what is staged.
    fn place(&self) -> Option<Lsn> {
        self.reader.as_ref().map(|reader| reader.place).max(self.position.lsn)
    }

    fn reached_mark(&self) -> Option<Timestamp> {
        self.mark.filter(|(mark, _)| self.place() >= Some(*mark)).map(|(_, at)| at)
    }

    fn note_progress(&mut self) {
        if let Some(at) = self.reached_mark() {
            (self.mark, self.activity.lock().current_at) = (None, Some(at));
        }
    }

    /// Stores the position at once, apart from any rows.
    async fn store_position(&self) -> Result<()> {
        let mut edit = self.database.edit().await;
        edit.catalog.live(self.source).ok_or_else(Source::dropped)?;
        edit.catalog.change_positions(self.source, [self.position.change()?]);
        edit.commit().await.map(drop)
    }

    /// To copy again would replace our rows with those of what may be the wrong server, so a person has to ask for that.
    async fn stop_at_gap<T>(&mut self, cause: &str) -> Result<T> {
        (self.position.lsn, self.position.gap) = (None, Some(cause.into()));
        self.store_position().await.and(Err(SourcePosition::gap_error(cause)))
    }

    /// Where the slot is, if there is one to go on from. What lies between us and a slot beyond us would never be sent.
    async fn slot_place(&mut self) -> Result<Option<Lsn>> {
        let Some(lsn) = self.position.lsn else { return Ok(None) };
        match slot::find(&mut self.control, &self.position.slot).await? {
            Some(slot) if slot.confirmed > lsn => self.stop_at_gap("The slot has gone on beyond these tables, as it has if this database was restored from a backup.").await,
            slot => Ok(slot.map(|slot| slot.confirmed)),
        }
    }

    /// A slot is behind us after a crash on either side, and also after a restore from a copy of PostgreSQL's files, which
    /// nothing else gives away. So what lies between is read again, and has to end with the transaction that it did before.
    async fn resume(&mut self, from: Lsn) -> Result<Reader> {
        let stream = Stream::start(&self.link, &self.position.slot).await?;
        // Only now can nobody else move the slot.
        let confirmed = self.slot_place().await?.unwrap_or(from);
        let mut reader = Reader::new(stream, confirmed);
        reader.read(&self.database, &mut [], from, None).await?;
        if reader.last_commit != self.position.last_commit.filter(|it| it.end > confirmed) {
            return self
                .stop_at_gap(
                    "PostgreSQL's log is not what was read from it before, as after a restore.",
                )
                .await;
        }
        reader.last_commit = self.position.last_commit;
        reader.stream.confirm(from);
        reader.route(&mut self.mirrors);
        Ok(reader)
    }

    async fn read(&mut self, end: Lsn, deadline: Option<Instant>) -> Result<()> {
        if let (None, Some(from)) = (&self.reader, self.position.lsn.filter(|from| *from < end)) {
            self.reader = Some(self.resume(from).await?);
        }
        let Some(reader) = &mut self.reader else { return Ok(()) };
        match reader.read(&self.database, &mut self.mirrors, end, deadline).await {
            // PostgreSQL will never get past a text that it cannot send, even once the row is mended. The next try starts over.
            Err(error) if error.kind() == ErrorKind::Data => {
                self.position.lsn = None;
                self.store_position().await.and(Err(Error::new(ErrorKind::Locked, error.message())))
            }
            other => other,
        }
    }

    fn compare(&mut self, stamps: &[Stamp]) {
        for (mirror, stamp) in self.mirrors.iter_mut().zip(stamps) {
            if mirror.shape.as_ref().is_none_or(|shape| shape.description.stamp != *stamp) {
                mirror.mark_stale();
            }
        }
    }

    /// If no stamp has changed by now, then no DDL lies within what has been read.
    async fn inspect(&mut self) -> Result<()> {
        let stamps = tables::stamps(&mut self.control, "EXECUTE stamps").await?;
        self.compare(&stamps);
        if self.mark.is_none() {
            let now = self.database.clock.now();
            self.mark = Some((slot::flushed(&mut self.control).await?, now));
        }
        if self.reader.is_none() || self.inspected.elapsed() >= INSPECTION_INTERVAL {
            let slot = slot::find(&mut self.control, &self.position.slot).await?;
            self.activity.lock().retained_bytes = slot.map(|slot| slot.retained_bytes);
            self.inspected = Instant::now();
        }
        Ok(())
    }

    /// Brings every mirror to the place of a new snapshot, and gives that.
    async fn copy_stale(&mut self, batch: &mut Batch) -> Result<Lsn> {
        let publication = self.link.source.publication.clone();
        // What cannot be copied is found before the server is put to the trouble of a slot.
        for mirror in self.mirrors.iter().filter(|it| it.is_stale()) {
            tables::describe(&mut self.control, &publication, mirror.name()).await?;
        }
        self.activity.lock().is_copying = true;
        let started = self.database.clock.now();
        let mut snapshot = Snapshot::take(&self.link).await?;
        let stamps = tables::stamps(&mut snapshot.connection, &self.stamps_query).await?;
        self.compare(&stamps);
        let starts_over = self.mirrors.iter().all(Mirror::is_stale);
        let mut wanted = Vec::from_iter(self.mirrors.iter().map(|_| None));
        // Locks are taken as early as can be, and reading may make more mirrors stale.
        for reads_first in [false, !starts_over] {
            if reads_first {
                self.read(snapshot.lsn, None).await?;
            }
            for (mirror, wanted) in self
                .mirrors
                .iter()
                .zip(&mut wanted)
                .filter(|(it, wanted)| it.is_stale() && wanted.is_none())
            {
                let table = wanted.insert(
                    tables::describe(&mut snapshot.connection, &publication, mirror.name()).await?,
                );
                snapshot.connection.query(&format!("SELECT FROM {} LIMIT 0", table.rows)).await?;
            }
        }
        // TRUNCATE and most DDL take effect even for an older snapshot. From here on, the locks keep them off.
        let latest = tables::stamps(&mut self.control, "EXECUTE stamps").await?;
        if wanted
            .iter()
            .zip(stamps.iter().zip(&latest))
            .any(|(table, (then, now))| table.is_some() && then != now)
        {
            return Err(Error::new(
                ErrorKind::Locked,
                "A table changed in PostgreSQL just as its copy began.",
            ));
        }
        for ((mirror, table), stamp) in self.mirrors.iter_mut().zip(wanted).zip(stamps) {
            let (Some(mut table), id) = (table, mirror.object.id) else { continue };
            table.description.stamp = stamp;
            batch.without_identity.extend(table.lacks_identity.then_some(id));
            batch.positions.push((id, PositionChange::set(DESCRIPTION, &table.description)?));
            batch.writes.push(copy(&self.database, &mut snapshot.connection, mirror, table).await?);
            batch.layouts.extend(mirror.shape.as_ref().map(|shape| (id, shape.layout.clone())));
            mirror.mark_current(&self.database);
        }
        if starts_over {
            self.replace_slot(&snapshot).await?;
        }
        self.reader.iter_mut().for_each(|reader| reader.route(&mut self.mirrors));
        let lsn = snapshot.lsn;
        timeout(LONGEST_GOODBYE, snapshot.connection.close()).await.ok();
        self.mark = Some((lsn, started));
        Ok(self.place().unwrap_or(lsn).max(lsn))
    }

    /// The slot's name is stored before it exists, so that no slot of ours is ever unknown to us.
    async fn replace_slot(&mut self, snapshot: &Snapshot) -> Result<()> {
        if let Some(reader) = self.reader.take() {
            timeout(LONGEST_GOODBYE, reader.stream.close()).await.ok();
        }
        self.position.lsn = None;
        self.position.last_commit = Some(SourceCommit { end: snapshot.lsn, time: 0 });
        self.store_position().await?;
        slot::remove(&mut self.control, &self.position.slot).await?;
        let sql = format!(
            "SELECT pg_copy_logical_replication_slot('{}', '{}', false)",
            snapshot.slot, self.position.slot
        );
        self.control.query(&sql).await.map(drop)
    }
}

fn stored_mirror(catalog: &Catalog, object: &Arc<Object>) -> Result<Mirror> {
    let mut mirror = Mirror::new(object.clone(), None);
    if let (Some(description), Some(layout)) =
        (catalog.positions.get(object.id, DESCRIPTION)?, object.layout())
    {
        mirror.shape = Some(Shape::new(mirror.name(), description, layout.clone()));
    }
    Ok(mirror)
}
