//! Deals the stream's changes out to the mirrors, a whole transaction at a time.

use std::sync::Arc;

use foldhash::HashMap;
use snowmelt_catalog::{Lsn, SourceCommit};
use snowmelt_database::Database;
use snowmelt_types::Result;
use tokio::time::{Instant, timeout_at};

use crate::mirror::Mirror;
use crate::pgoutput::{self, Event};
use crate::stream::Stream;

/// Changes wait in memory until they take this share of the limit, and then go to files.
const SHARE_OF_MEMORY: usize = 16;
const MOST_BYTES: usize = 128 << 20;

pub struct Reader {
    pub stream: Stream,
    /// The mirrors have been given exactly the transactions that commit before this place.
    pub place: Lsn,
    pub last_commit: Option<SourceCommit>,
    is_in_transaction: bool,
    /// The columns of each table, as the stream last announced them.
    relations: HashMap<u32, Vec<(String, u32)>>,
    /// The positions of each table's mirrors.
    routes: HashMap<u32, Vec<usize>>,
}

impl Reader {
    /// It deals nothing out until it has been given routes.
    pub fn new(stream: Stream, place: Lsn) -> Self {
        Self {
            stream,
            place,
            last_commit: None,
            is_in_transaction: false,
            relations: HashMap::default(),
            routes: HashMap::default(),
        }
    }

    /// Has to be called after a mirror has changed its shape.
    pub fn route(&mut self, mirrors: &mut [Mirror]) {
        self.routes.clear();
        for (at, mirror) in mirrors.iter_mut().enumerate() {
            let Some(oid) = mirror.shape.as_ref().map(|shape| shape.description.oid) else {
                continue;
            };
            self.routes.entry(oid).or_default().push(at);
            mirror.expect(self.relations.get(&oid).map_or(&[], Vec::as_slice));
        }
    }

    /// Stages the transactions that commit before `end`, and none that commits later. After `deadline`, it stops
    /// between two transactions.
    pub async fn read(
        &mut self,
        database: &Arc<Database>,
        mirrors: &mut [Mirror],
        end: Lsn,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let (mut bytes, most_bytes) =
            (0, (database.memory.limit() / SHARE_OF_MEMORY).min(MOST_BYTES));
        while self.place < end {
            if bytes > most_bytes {
                bytes = 0;
                stage(database, mirrors).await?;
            }
            let Some(message) = self.stream.take()? else {
                match deadline.filter(|_| !self.is_in_transaction) {
                    Some(deadline) => match timeout_at(deadline, self.stream.fill()).await {
                        Ok(filled) => filled?,
                        Err(_) => break,
                    },
                    None => self.stream.fill().await?,
                }
                continue;
            };
            let mut cells = Vec::with_capacity(32);
            let routes = |oid| self.routes.get(&oid).into_iter().flatten().copied();
            match pgoutput::parse(&message, &mut cells)? {
                Event::Keepalive(sent) if !self.is_in_transaction => {
                    self.place = self.place.max(sent)
                }
                // If that is at the end or beyond, the transaction is left for the next call.
                Event::Begin(commit) => {
                    (self.place, self.is_in_transaction) = (self.place.max(commit), true)
                }
                Event::Commit(commit) => {
                    (self.place, self.is_in_transaction) = (self.place.max(commit.end), false);
                    self.last_commit = Some(commit);
                    if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                        break;
                    }
                }
                Event::Relation(oid, columns) => {
                    routes(oid).for_each(|at| mirrors[at].expect(&columns));
                    self.relations.insert(oid, columns);
                }
                Event::Change(oid, change) => {
                    bytes += routes(oid).map(|at| mirrors[at].push(change)).sum::<usize>()
                }
                // It changes the stamp, which would then hide any DDL that followed.
                Event::Truncate(oids) => {
                    oids.into_iter().flat_map(routes).for_each(|at| mirrors[at].mark_stale())
                }
                Event::Keepalive(_) | Event::Other => {}
            }
        }
        stage(database, mirrors).await
    }
}

async fn stage(database: &Arc<Database>, mirrors: &mut [Mirror]) -> Result<()> {
    for mirror in mirrors {
        mirror.stage(database).await?;
    }
    Ok(())
}
