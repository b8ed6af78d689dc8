//! What a user logs in with. None of it is a secret in the clear. Its JSON is part of the stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use snowmelt_types::Timestamp;

/// Its times are those of the real clock.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Credentials {
    /// An Argon2 hash.
    pub password: Option<String>,
    /// By the option that gave each.
    pub keys: BTreeMap<String, PublicKey>,
    pub tokens: BTreeMap<String, Token>,
    /// Wrong passwords since the last right one.
    pub failures: u32,
    /// How often the user has been disabled. A session from before does not come back.
    pub generation: u32,
    pub locked_until: Option<Timestamp>,
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKey {
    pub fingerprint: String,
    /// Its modulus and exponent, as PKCS #1 encodes them.
    pub der: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// The SHA-256 of its secret.
    pub digest: String,
    pub role: Option<String>,
    pub created_on: Timestamp,
    pub expires: Timestamp,
    pub is_disabled: bool,
    pub comment: Option<String>,
}
