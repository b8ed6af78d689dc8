//! Replication slots: the source's own, and the temporary ones that give snapshots.

use std::time::Duration;

use snowmelt_catalog::Lsn;
use snowmelt_types::Result;
use tokio::time::{Instant, sleep};

use crate::connection::Connection;
use crate::login::{Link, Purpose};

const PAUSE: Duration = Duration::from_millis(20);
/// A reader that has just hung up may hold its slot for a moment longer.
const RELEASE: Duration = Duration::from_secs(3);

/// It needs no quoting.
pub fn new_name() -> String {
    format!("snowmelt_{:016x}", rand::random::<u64>())
}

pub struct Slot {
    pub confirmed: Lsn,
    pub retained_bytes: u64,
}

/// `None` if it is gone, or has lost the log that it needs.
pub async fn find(connection: &mut Connection, name: &str) -> Result<Option<Slot>> {
    let sql = format!(
        "SELECT confirmed_flush_lsn, greatest(pg_current_wal_lsn() - restart_lsn, 0) FROM pg_replication_slots
         WHERE slot_name = '{name}' AND database = current_database() AND wal_status <> 'lost'"
    );
    let row = connection.query(&sql).await?.pop();
    row.map(|row| Ok(Slot { confirmed: row.get(0)?, retained_bytes: row.get(1)? })).transpose()
}

pub async fn remove(connection: &mut Connection, name: &str) -> Result<()> {
    let own = format!("FROM pg_replication_slots WHERE slot_name = '{name}'");
    let end = Instant::now() + RELEASE;
    while !connection.query(&format!("SELECT {own} AND active")).await?.is_empty()
        && Instant::now() < end
    {
        sleep(PAUSE).await;
    }
    connection.query(&format!("SELECT pg_drop_replication_slot(slot_name) {own}")).await.map(drop)
}

pub async fn drop_slot(link: &Link, name: &str) -> Result<()> {
    let mut connection = link.connect(Purpose::Queries).await?;
    remove(&mut connection, name).await?;
    connection.close().await;
    Ok(())
}

pub async fn retained_bytes(link: &Link, name: &str) -> Result<Option<u64>> {
    let mut connection = link.connect(Purpose::Queries).await?;
    let slot = find(&mut connection, name).await?;
    connection.close().await;
    Ok(slot.map(|slot| slot.retained_bytes))
}

/// The end of the log that can be sent.
pub async fn flushed(connection: &mut Connection) -> Result<Lsn> {
    connection.row("SELECT pg_current_wal_flush_lsn()").await?.get(0)
}

/// A place after every commit so far. One that is asynchronous is flushed within three rounds of the log's writer.
pub async fn after_all_commits(connection: &mut Connection) -> Result<Lsn> {
    let row = connection.row("SELECT pg_current_wal_insert_lsn(), setting FROM pg_settings WHERE name = 'wal_writer_delay'").await?;
    let (inserted, end) = (row.get(0)?, Instant::now() + 3 * Duration::from_millis(row.get(1)?));
    loop {
        let flushed = flushed(connection).await?;
        if flushed >= inserted || Instant::now() >= end {
            return Ok(flushed.min(inserted));
        }
        sleep(PAUSE).await;
    }
}

/// A transaction that sees exactly the commits before `lsn`. Its slot goes with its connection.
pub struct Snapshot {
    pub connection: Connection,
    pub slot: String,
    pub lsn: Lsn,
}

impl Snapshot {
    /// It waits for the transactions that are writing there.
    pub async fn take(link: &Link) -> Result<Self> {
        let (mut connection, slot) = (link.connect(Purpose::Replication).await?, new_name());
        // Or the server would go on waiting, with a slot and a WAL sender, after we had gone. Windows cannot check.
        connection.query("SELECT set_config('client_connection_check_interval', '500ms', false) WHERE version() !~* 'windows|visual|mingw'").await?;
        connection.query("BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ").await?;
        let created = connection
            .row(&format!(
                "CREATE_REPLICATION_SLOT {slot} TEMPORARY LOGICAL pgoutput (SNAPSHOT 'use')"
            ))
            .await;
        let lsn =
            created.map_err(|error| error.context("Cannot make a replication slot"))?.get(1)?;
        // Less than the default deadlock_timeout: in a deadlock we give way, and not the user's transaction.
        connection.query("SET lock_timeout = '400ms'").await?;
        Ok(Self { connection, slot, lsn })
    }
}
