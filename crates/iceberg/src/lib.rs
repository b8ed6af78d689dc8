//! Apache Iceberg tables, in and out. Either way the rows live in a stored table, so streams, refreshes and
//! time travel know nothing of Iceberg.
//!
//! [`follow`] copies in what another engine has changed, and [`publish`] writes out what has changed here. Both
//! keep `places`, which says where in the Iceberg table's files each stored row is.
//!
//! The invariant: rows, places and the record of which files they reflect change in one commit, and no request is
//! made while that commit is held. So work that fails or is killed has changed nothing.
//!
//! The `iceberg` crate reads and writes metadata and manifests. Its Arrow is another version, and never shows here.
//!
//! This crate is internal; programs use `snowmelt`.

mod conform;
mod data;
mod follow;
mod manifests;
mod metadata;
mod places;
mod publish;
mod rest;
mod types;
mod volume;

use std::fmt::Display;

use snowmelt_catalog::{Id, PositionChange};
use snowmelt_database::Edit;
use snowmelt_storage::{StagedWrite, TableId};
use snowmelt_types::{Error, Result};

pub use self::follow::{follow, followed};
pub use self::metadata::Metadata;
pub use self::publish::{is_outstanding, publish, published};
pub use self::rest::{Login, RestCatalog};
pub use self::types::iceberg_type;
pub use self::volume::Volume;

/// What one commit is to do for a table.
#[derive(Default)]
pub struct Changes {
    writes: Vec<StagedWrite>,
    new_side_table: Option<TableId>,
    positions: Vec<PositionChange>,
}

impl Changes {
    /// The table has to be in the edit's catalog.
    pub fn apply(self, edit: &mut Edit, table: Id) {
        self.new_side_table.into_iter().for_each(|id| edit.storage.create_table(id));
        self.writes.into_iter().for_each(|write| edit.write(write));
        edit.catalog.change_positions(table, self.positions);
    }
}

fn damaged(file: &str, cause: impl Display) -> Error {
    Error::data(format!("Cannot read '{file}': {}.", cause.to_string().trim_end_matches('.')))
}

/// The library's error, without the file's whole contents, which it may have as its context.
fn cause_of(error: &iceberg::Error) -> String {
    match std::error::Error::source(error) {
        Some(source) => format!(
            "{}: {}",
            error.message().trim_end_matches('.'),
            snowmelt_remote::root_cause(source)
        ),
        None => error.message().into(),
    }
}

/// Runs a parser of the library's, which panics on some damaged files.
fn parsed<T>(file: &str, parse: impl FnOnce() -> iceberg::Result<T>) -> Result<T, Error> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(parse));
    outcome
        .map_err(|_| damaged(file, "it is damaged"))?
        .map_err(|error| damaged(file, cause_of(&error)))
}
