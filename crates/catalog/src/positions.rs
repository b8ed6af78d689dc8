//! How far an object has come with an outside system. A position commits with the rows that it accounts for,
//! and goes with its object. A clone starts with none.

use std::sync::Arc;

use imbl::OrdMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use snowmelt_storage::TableId;
use snowmelt_types::{Result, Timestamp};

use crate::{Id, decode, encode};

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

/// As JSON, by their objects and their keys.
#[derive(Clone, Default)]
pub struct Positions(pub(crate) OrdMap<(Id, String), Arc<str>>);

impl Positions {
    pub fn get<T: DeserializeOwned>(&self, owner: Id, key: &str) -> Result<Option<T>> {
        self.0.get(&(owner, key.to_owned())).map(|text| decode(key, text)).transpose()
    }

    /// The keys of an object's positions that start with `prefix`, in order.
    pub fn keys<'a>(&'a self, owner: Id, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let own = self.0.range((owner, prefix.to_owned())..(owner + 1, String::new()));
        own.map(|((_, key), _)| key.as_str()).take_while(move |key| key.starts_with(prefix))
    }

    pub(crate) fn change(&mut self, owner: Id, PositionChange(key, value): PositionChange) {
        match value {
            Some(value) => self.0.insert((owner, key), value),
            None => self.0.remove(&(owner, key)),
        };
    }

    pub(crate) fn forget(&mut self, owner: Id) {
        for key in Vec::from_iter(self.keys(owner, "").map(String::from)) {
            self.0.remove(&(owner, key));
        }
    }

    pub fn side_table(&self, owner: Id) -> Option<TableId> {
        self.get(owner, SIDE_TABLE).ok().flatten()
    }

    pub fn held_version(&self, owner: Id) -> Option<Timestamp> {
        self.get(owner, HELD_VERSION).ok().flatten()
    }
}
