//! What a statement has to tell a driver besides its rows.

use super::transfer::{PendingGet, PendingPut};

#[derive(Clone, Debug, Default)]
pub struct Details {
    /// How many parameters the statement has.
    pub parameters: usize,
    /// For each column of a query, whether it is a NOT NULL column of a table.
    pub never_null: Vec<bool>,
    /// Those of a CREATE TABLE ... AS.
    pub rows_created: Option<u64>,
    /// A PUT or a GET that is left for the caller to finish.
    pub put: Option<Box<PendingPut>>,
    pub get: Option<PendingGet>,
}
