//! A stream's definition and its offset. Their JSON is part of the stored format.

use serde::{Deserialize, Serialize};
use snowmelt_functions::TimeSettings;
use snowmelt_types::Timestamp;

use crate::object::Id;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    /// A table, a dynamic table or a view. The stream follows it through renames.
    pub source: Id,
    /// The source, and for a view every table and view beneath it.
    pub reads: Vec<Id>,
    pub append_only: bool,
    /// It shows the rows that the net change inserts. `append_only` is set too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub insert_only: bool,
    /// What a view is computed under. A row that came under one zone has to go under the same.
    #[serde(default = "TimeSettings::utc", skip_serializing_if = "TimeSettings::is_default")]
    pub settings: TimeSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offset {
    /// The stream shows the commits after this.
    pub at: Timestamp,
    /// Until it is first consumed, it shows the rows that existed at `at` instead.
    pub shows_initial_rows: bool,
}
