//! Calls the procedures that a program registers.

use snowmelt_sql::statement::Call;
use snowmelt_types::{Error, Result};

use super::breathe;
use super::frame::Frame;
use crate::session::context::StatementContext;
use crate::session::native::NativeProcedure;
use crate::session::value::{Table, Value};

pub fn find_native(cx: &StatementContext, call: &Call) -> Option<NativeProcedure> {
    let procedures = cx.services.procedures.read();
    let mut latest_first = procedures.iter().rev();
    let is_called = |native: &&NativeProcedure| native.name.eq_ignore_ascii_case(&call.name.name);
    latest_first.find(is_called).filter(|_| call.name.schema.is_none()).cloned()
}

pub async fn call_native(
    cx: &mut StatementContext,
    native: NativeProcedure,
    call: &Call,
    values: Vec<Value>,
) -> Result<Table> {
    if !call.names.is_empty() {
        return Err(Error::unsupported("named arguments for a Rust or Python procedure"));
    }
    let arguments = Table::of_row((1..).map(|n| format!("${n}")).zip(values).collect())?;
    let mut frame = Frame::scope(cx)?;
    breathe(&mut frame).await;
    let answer = (native.body)(&mut frame, arguments).await;
    let answer = answer.map_err(|error| error.at(None))?;
    frame.end()?;
    if answer.columns.is_empty() {
        return Table::of_value(&call.name.name, Value::NULL);
    }
    Ok(answer)
}
