//! How far an object has come with an outside system. A position commits with the rows that it accounts for,
//! and goes with its object. A clone starts with none.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use snowmelt_storage::TableId;
use snowmelt_types::{Result, Timestamp};

use crate::{Catalog, Id, decode, encode};

/// The id of a further stored table that belongs to the object, and keeps no history.
pub const SIDE_TABLE: &str = "side_table";
/// The version of the object's own table whose later changes are still to be read.
pub const HELD_VERSION: &str = "held_version";

/// A position's key, and its new JSON or else its end.
pub struct PositionChange(String, Option<Arc<str>>);

impl PositionChange {
    pub fn set(key: impl Into<String>, value: &impl Serialize) -> Result<Self> {
        Ok(Self(key.into(), Some(encode(value)?.into())))
    }

    pub fn remove(key: impl Into<String>) -> Self {
        Self(key.into(), None)
    }
}

impl Catalog {
    pub fn position<T: DeserializeOwned>(&self, owner: Id, key: &str) -> Result<Option<T>> {
        self.positions.get(&(owner, key.to_owned())).map(|text| decode(key, text)).transpose()
    }

    /// The keys of an object's positions that start with `prefix`, in order.
    pub fn position_keys<'a>(
        &'a self,
        owner: Id,
        prefix: &'a str,
    ) -> impl Iterator<Item = &'a str> {
        let own = self.positions.range((owner, prefix.to_owned())..(owner + 1, String::new()));
        own.map(|((_, key), _)| key.as_str()).take_while(move |key| key.starts_with(prefix))
    }

    pub fn change_positions(
        &mut self,
        owner: Id,
        changes: impl IntoIterator<Item = PositionChange>,
    ) {
        for PositionChange(key, value) in changes {
            match value.filter(|_| self.get(owner).is_some()) {
                Some(value) => self.positions.insert((owner, key), value),
                None => self.positions.remove(&(owner, key)),
            };
        }
    }

    pub fn side_table(&self, owner: Id) -> Option<TableId> {
        self.position(owner, SIDE_TABLE).ok().flatten()
    }

    pub fn held_version(&self, owner: Id) -> Option<Timestamp> {
        self.position(owner, HELD_VERSION).ok().flatten()
    }
}
