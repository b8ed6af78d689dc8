//! The texts that SYSTEM$SEND_SNOWFLAKE_NOTIFICATION takes.

use snowmelt_types::{ColumnType, Result};

use super::call::Call;
use super::{Context, Entry, scalar};
use crate::{Typed, cast, text_literal};

pub const FUNCTIONS: &[Entry] = &[
    Entry::new(&["SNOWFLAKE.NOTIFICATION.APPLICATION_JSON"], "message", |call| {
        message("application/json", call)
    }),
    Entry::new(
        &["SNOWFLAKE.NOTIFICATION.EMAIL_INTEGRATION_CONFIG"],
        "name, subject, to [, cc [, bcc]]",
        delivery,
    ),
    Entry::new(&["SNOWFLAKE.NOTIFICATION.INTEGRATION"], "name", delivery),
    Entry::new(&["SNOWFLAKE.NOTIFICATION.TEXT_HTML"], "message", |call| message("text/html", call)),
    Entry::new(&["SNOWFLAKE.NOTIFICATION.TEXT_PLAIN"], "message", |call| {
        message("text/plain", call)
    }),
];

fn object_text(key: Typed, value: Typed, context: &Context) -> Result<Typed> {
    scalar("TO_JSON", vec![scalar("OBJECT_CONSTRUCT", vec![key, value], context)?], context)
}

fn message(content_type: &str, mut call: Call) -> Result<Typed> {
    object_text(text_literal(content_type), cast(call.any()?, ColumnType::TEXT)?, call.context)
}

fn delivery(mut call: Call) -> Result<Typed> {
    let name = call.any()?;
    let keys = ["subject", "toAddress", "ccAddress", "bccAddress"].map(text_literal);
    let options = keys.into_iter().zip(call.args).flat_map(|(key, value)| [key, value]).collect();
    object_text(name, scalar("OBJECT_CONSTRUCT", options, call.context)?, call.context)
}
