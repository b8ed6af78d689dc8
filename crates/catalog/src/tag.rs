//! Tags, and their values on other objects. They are only shown back. Their JSON is part of the stored format.

use serde::{Deserialize, Serialize};

use crate::{AccountKey, Id};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tag {
    /// Empty if it takes any.
    pub allowed_values: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TagValue {
    pub tag: Id,
    pub column: Option<String>,
    /// Among the account's values: the warehouse, role, user or integration that this one is on.
    pub of: Option<AccountKey>,
    pub value: String,
}
