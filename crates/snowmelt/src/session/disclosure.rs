//! Shows a session the traces of its own errors, as far as its rights go.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt};
use snowmelt_catalog::{Disclosure, Id, having_read};
use snowmelt_database::output::Output;
use snowmelt_types::{Error, Result};

use super::context::StatementContext;

/// It outlives its statement, whose rows may fail later.
pub struct Discloser {
    disclosure: Disclosure,
    reads: BTreeSet<Id>,
}

impl Discloser {
    /// For the call that has just ended.
    pub fn after(cx: &mut StatementContext) -> Self {
        let disclosure = cx.own_rights(&cx.database.state().catalog).disclosure();
        Self { disclosure, reads: std::mem::take(cx.reads.get_mut()) }
    }

    pub fn error(&self, error: Error) -> Error {
        having_read(error, &self.disclosure.catalog, self.reads.iter().copied())
            .disclosed(|trace| self.disclosure.text(trace))
    }

    pub fn output(self, output: Result<Output>) -> Result<Output> {
        let Output { columns, batches } = output.map_err(|error| self.error(error))?;
        Ok(Output { columns, batches: batches.map_err(move |error| self.error(error)).boxed() })
    }
}
