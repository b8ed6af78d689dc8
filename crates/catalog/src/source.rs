//! Sources, the secrets that they log in with, and their mirrors. Their JSON is part of the stored format.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_types::{
    ColumnType, Error, ErrorKind, Namespace, ObjectName, QualifiedName, Result, Timestamp,
};

use crate::{Catalog, Id, Object, PositionChange, Positions};

const POSITION: &str = "postgres/position";

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub username: String,
    pub password: String,
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secret").finish_non_exhaustive()
    }
}

/// A publication of a PostgreSQL database.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub host: String,
    pub port: u16,
    pub database: String,
    pub publication: String,
    /// It is looked up at each connection, so that a secret can be replaced.
    pub secret: String,
    pub secret_namespace: Namespace,
    pub tls: Option<bool>,
    pub root_certificate: Option<String>,
    pub is_suspended: bool,
}

/// What makes a table follow one of a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mirror {
    pub source: Id,
    /// As PostgreSQL's SQL would name it.
    pub table: String,
    /// The columns whose types the user chose.
    pub types: Vec<(String, ColumnType)>,
}

/// A place in PostgreSQL's log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lsn(pub u64);

/// Tells a transaction from another that a restored server has put in the same place.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceCommit {
    /// The place after it.
    pub end: Lsn,
    /// By the server's clock. A snapshot has 0.
    pub time: i64,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourcePosition {
    /// It may not exist yet.
    pub slot: String,
    /// The identity of the database directory that the slot belongs to.
    pub home: u64,
    /// The server's system identifier and timeline.
    pub history: String,
    /// `None` if every mirror has to be copied.
    pub lsn: Option<Lsn>,
    /// The last transaction before `lsn` that the mirrors hold, or the snapshot that they were all copied from.
    pub last_commit: Option<SourceCommit>,
    /// Those that are as of `lsn`. One that was dropped for a while is not.
    pub mirrors: Vec<Id>,
    /// They hold all that was committed there before this time.
    pub current_at: Option<Timestamp>,
    /// Why it has stopped until it is resumed.
    pub gap: Option<String>,
}

/// What this process has seen of a source. It is not stored.
#[derive(Clone, Default)]
pub struct SourceActivity {
    pub is_copying: bool,
    pub current_at: Option<Timestamp>,
    pub retained_bytes: Option<u64>,
    pub fault: Option<Error>,
}

impl Source {
    pub fn dropped() -> Error {
        Error::new(ErrorKind::NotFound, "The source was dropped meanwhile.")
    }

    pub fn secret_name(&self) -> Result<QualifiedName> {
        self.secret_namespace.qualify(&ObjectName {
            database: None,
            schema: None,
            name: self.secret.clone(),
        })
    }

    /// Unless the user says, only this machine is reached without it.
    pub fn uses_tls(&self) -> bool {
        let is_local = self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse().is_ok_and(|it: IpAddr| it.is_loopback());
        self.tls.unwrap_or(!is_local || self.root_certificate.is_some())
    }
}

impl SourcePosition {
    pub fn change(&self) -> Result<PositionChange> {
        PositionChange::set(POSITION, self)
    }

    pub fn removal() -> PositionChange {
        PositionChange::remove(POSITION)
    }

    pub fn gap_error(cause: &str) -> Error {
        Error::data(format!("The source has stopped, so as not to skip changes. {cause}"))
            .with_hint("ALTER SOURCE ... RESUME copies its tables again, and commits what differs.")
    }
}

impl Positions {
    pub fn source(&self, source: Id) -> Result<Option<SourcePosition>> {
        self.get(source, POSITION)
    }
}

/// The live ones, in the order of their ids.
pub fn mirrors_of(catalog: &Catalog, source: Id) -> Vec<Arc<Object>> {
    catalog
        .all()
        .filter(|it| {
            it.properties.mirror.as_ref().is_some_and(|mirror| mirror.source == source)
                && catalog.live(it.id).is_some()
        })
        .cloned()
        .collect()
}

/// Gives the mirrors that a source had `before` to its heir. Without one, they become ordinary tables.
pub fn hand_over_mirrors(before: &Catalog, catalog: &mut Catalog, source: Id, heir: Option<Id>) {
    for table in before.all() {
        if let Some(mirror) = table.properties.mirror.as_ref().filter(|it| it.source == source) {
            let mirror = heir.map(|source| Mirror { source, ..mirror.clone() });
            catalog.update(table.id, |table| table.properties.mirror = mirror);
        }
    }
}

impl fmt::Display for Lsn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:X}/{:X}", self.0 >> 32, self.0 as u32)
    }
}

impl FromStr for Lsn {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (high, low) = text.split_once('/').unwrap_or_default();
        let half = |digits| u32::from_str_radix(digits, 16).map(u64::from);
        Ok(Self(half(high)? << 32 | half(low)?))
    }
}
