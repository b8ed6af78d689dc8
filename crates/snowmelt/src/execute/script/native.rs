//! The procedures that a program registers.

use std::fmt;
use std::sync::Arc;

use futures::future::BoxFuture;
use snowmelt_sql::statement::Call;
use snowmelt_types::{Error, Result};

use super::frame::Frame;
use super::value::{Table, Value};
use crate::database::Database;
use crate::execute::Context;

/// Takes the arguments as one row.
type Body = dyn for<'a> Fn(Arc<Database>, &'a mut Context, Table) -> BoxFuture<'a, Result<Table>>
    + Send
    + Sync;

#[derive(Clone)]
pub struct Native {
    pub name: String,
    pub body: Arc<Body>,
}

impl fmt::Debug for Native {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Context {
    pub(super) fn native(&self, call: &Call) -> Option<Native> {
        let mut latest_first = self.database.procedures.iter().rev();
        let is_called = |native: &&Native| native.name.eq_ignore_ascii_case(&call.name.name);
        latest_first.find(is_called).filter(|_| call.name.schema.is_none()).cloned()
    }

    pub(super) async fn call_native(
        &mut self,
        native: Native,
        call: &Call,
        values: Vec<Value>,
    ) -> Result<Table> {
        if !call.names.is_empty() {
            return Err(Error::unsupported("named arguments for a Rust procedure"));
        }
        let arguments = Table::of_row((1..).map(|n| format!("${n}")).zip(values).collect())?;
        let (database, mut frame) = (self.database.clone(), Frame::scope(self)?);
        frame.breathe().await;
        let answer = (native.body)(database, &mut frame, arguments).await;
        let answer = answer.map_err(|error| error.at(None))?;
        frame.end()?;
        if answer.columns.is_empty() {
            return Table::of_value(&call.name.name, Value::NULL);
        }
        Ok(answer)
    }
}
