//! What SQL logs and the notifications that it sends. Both are kept for reading, and go nowhere else.
//! Neither is taken back by a ROLLBACK.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryFutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use snowmelt_catalog::{ACCOUNT, AccountKey, DAY, decode, encode, not_found};
use snowmelt_database::LogChange;
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::{AccountKind, Privilege};
use snowmelt_types::{ColumnType, Error, Result, Timestamp};

use crate::objects::table_function::{Arguments, DEFAULT_LIMIT, fetched};
use crate::objects::task::is_named;
use crate::session::context::StatementContext;
use crate::session::services::Services;

const EVENTS: &str = "events";
const NOTIFICATIONS: &str = "notifications";
pub const LOGS: [&str; 2] = [EVENTS, NOTIFICATIONS];
pub const LEVELS: [&str; 6] = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"];
const MAX_MESSAGE_BYTES: usize = 128 << 10;
const ENTRIES_PER_COMMIT: usize = 1000;

/// Its JSON is part of the stored format.
#[derive(Serialize, Deserialize)]
struct Event {
    level: String,
    message: Option<String>,
    attributes: Json,
}

/// Its JSON is part of the stored format.
#[derive(Serialize, Deserialize)]
struct Notification {
    integration: String,
    recipients: Vec<String>,
    subject: Option<String>,
    content_type: String,
    message: String,
}

async fn append(cx: &StatementContext, log: &'static str, entry: &impl Serialize) -> Result<()> {
    let body = encode(entry)?;
    if body.len() > MAX_MESSAGE_BYTES {
        return Err(Error::data(format!("A message has at most {MAX_MESSAGE_BYTES} bytes.")));
    }
    let mut edit = cx.database.edit().await;
    // Its own time, which is unique, keeps it apart from an equal message and in order.
    let at = edit.now;
    edit.notes.push(LogChange::Append { log, subject: ACCOUNT, at, body });
    edit.publish();
    cx.database.save_beyond(if log == EVENTS { ENTRIES_PER_COMMIT } else { 0 }).await
}

async fn read<T: serde::de::DeserializeOwned>(
    services: Arc<Services>,
    log: &str,
    times: std::ops::Range<Timestamp>,
) -> Result<Vec<(Timestamp, T)>> {
    let entries = services.database.log(log, None, times).await?;
    entries.into_iter().map(|entry| Ok((entry.at, decode(log, &entry.body)?))).collect()
}

/// SYSTEM$LOG.
pub async fn log(cx: &StatementContext, level: &str, message: Option<String>) -> Result<()> {
    let level = level.to_ascii_uppercase();
    if !LEVELS.contains(&&*level) {
        return Err(Error::invalid(format!(
            "The level of SYSTEM$LOG is one of {}.",
            LEVELS.join(", ")
        )));
    }
    let session = &cx.session;
    let attributes = json!({
    "snow.database.name": session.namespace.database,
    "snow.schema.name": session.namespace.schema,
    "snow.session.id": session.temporaries.session,
    "snow.session.role.primary.name": session.role,
    });
    append(cx, EVENTS, &Event { level, message, attributes }).await
}

/// SNOWFLAKE.TELEMETRY.EVENTS.
pub fn events(services: Arc<Services>) -> Relation {
    fn columns(events: &[(Timestamp, Event)]) -> Listing<'_, (Timestamp, Event)> {
        Listing::of(events)
            .time("TIMESTAMP", |(at, _)| *at)
            .json("RESOURCE_ATTRIBUTES", ColumnType::Object, |(_, it)| Some(it.attributes.clone()))
            .constant("RECORD_TYPE", "LOG")
            .json("RECORD", ColumnType::Object, |(_, it)| {
                Some(json!({ "severity_text": it.level }))
            })
            .json("VALUE", ColumnType::Variant, |(_, it)| it.message.as_deref().map(Json::from))
    }
    fetched(columns, move || read(services.clone(), EVENTS, Timestamp::MIN..Timestamp::MAX))
}

/// As with a warehouse, only strict mode needs the integration to exist.
fn integration(cx: &StatementContext, name: &str) -> Result<String> {
    let name = parse_name(name).map_err(|error| error.at(None))?.name;
    let catalog = cx.database.state().catalog;
    match catalog.account_object(&AccountKey::new(AccountKind::Integration, &name)) {
        None if cx.is_strict(&catalog) => Err(not_found("Integration", &name)),
        None => Ok(name),
        Some((_, found)) => {
            cx.rights(&catalog).authorize_on(&found.key, &Privilege::Usage).map(|()| name)
        }
    }
}

/// SYSTEM$SEND_EMAIL.
pub async fn send_email(cx: &StatementContext, arguments: &[Option<String>]) -> Result<()> {
    let (Some([Some(name), Some(recipients), Some(subject), Some(message)]), [] | [Some(_)]) =
        (arguments.first_chunk(), arguments.get(4..).unwrap_or_default())
    else {
        return Err(Error::invalid(
            "Write SYSTEM$SEND_EMAIL('integration', 'recipients', 'subject', 'content' [, 'type']), with no NULL.",
        ));
    };
    let content_type = arguments.get(4).cloned().flatten().unwrap_or("text/plain".into());
    if !["text/plain", "text/html"].contains(&&*content_type) {
        return Err(Error::invalid("The type of an email is 'text/plain' or 'text/html'."));
    }
    let recipients = recipients.split(',').map(|address| address.trim().to_owned()).collect();
    let email = Notification {
        integration: integration(cx, name)?,
        recipients,
        subject: Some(subject.clone()),
        content_type,
        message: message.clone(),
    };
    append(cx, NOTIFICATIONS, &email).await
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Delivery {
    subject: Option<String>,
    to_address: Vec<String>,
    cc_address: Vec<String>,
    bcc_address: Vec<String>,
}

/// The members of an object in JSON, or of each in an array of such texts.
fn members<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<Vec<(String, T)>> {
    let objects =
        if text.starts_with('[') { serde_json::from_str(text)? } else { vec![text.to_owned()] };
    let objects = objects.iter().map(|object| serde_json::from_str::<BTreeMap<String, T>>(object));
    Ok(objects.collect::<serde_json::Result<Vec<_>>>()?.into_iter().flatten().collect())
}

/// SYSTEM$SEND_SNOWFLAKE_NOTIFICATION: each message goes to each integration.
pub async fn send_notification(cx: &StatementContext, arguments: &[Option<String>]) -> Result<()> {
    let misuse = || {
        Error::invalid(
            r#"Write SYSTEM$SEND_SNOWFLAKE_NOTIFICATION('{"text/plain": "message"}', '{"integration": {}}')."#,
        )
    };
    let [Some(messages), Some(deliveries)] = arguments else { return Err(misuse()) };
    let messages = members::<String>(messages).map_err(|_| misuse())?;
    for (name, delivery) in members::<Delivery>(deliveries).map_err(|_| misuse())? {
        let Delivery { subject, to_address, cc_address, bcc_address } = delivery;
        let recipients = [to_address, cc_address, bcc_address].concat();
        for (content_type, message) in messages.iter().cloned() {
            let sent = Notification {
                integration: integration(cx, &name)?,
                recipients: recipients.clone(),
                subject: subject.clone(),
                content_type,
                message,
            };
            append(cx, NOTIFICATIONS, &sent).await?;
        }
    }
    Ok(())
}

pub fn notification_history(
    services: Arc<Services>,
    arguments: &mut Arguments,
) -> Result<Relation> {
    fn columns(sent: &[(Timestamp, Notification)]) -> Listing<'_, (Timestamp, Notification)> {
        Listing::of(sent)
            .time("CREATED", |(at, _)| *at)
            .time("PROCESSED", |(at, _)| *at)
            .constant("MESSAGE_SOURCE", "STORED_PROCEDURE")
            .text("INTEGRATION_NAME", |(_, it)| it.integration.clone())
            .constant("STATUS", "SUCCESS")
            .null("ERROR_MESSAGE")
            .text("RECIPIENTS", |(_, it)| it.recipients.join(", "))
            .text("SUBJECT", |(_, it)| it.subject.clone())
            .text("CONTENT_TYPE", |(_, it)| it.content_type.clone())
            .text("MESSAGE", |(_, it)| it.message.clone())
    }
    let start = arguments.start("START_TIME")?.unwrap_or(arguments.now.minus(DAY));
    let end = arguments
        .time("END_TIME")?
        .map_or(Timestamp::MAX, |end| end.plus(std::time::Duration::from_millis(1)));
    let integration = arguments.text("INTEGRATION_NAME")?;
    let limit = arguments.limit()?.unwrap_or(DEFAULT_LIMIT);
    let catalog = services.database.state().catalog;
    let rights = arguments.cx.rights(&catalog);
    let usable = catalog.account_objects.values().filter(|it| {
        it.key.is(AccountKind::Integration) && rights.holds_on(&it.key, &Privilege::Usage)
    });
    let usable = (!arguments.is_for_view && !rights.may_on_account("MONITOR"))
        .then(|| Vec::from_iter(usable.map(|it| it.key.name.clone())));
    Ok(fetched(columns, move || {
        let integration = integration.clone();
        let usable = usable.clone();
        read::<Notification>(services.clone(), NOTIFICATIONS, start..end).map_ok(move |sent| {
            sent.into_iter()
                .rev()
                .filter(|(_, it)| {
                    is_named(&integration, &it.integration)
                        && usable.as_ref().is_none_or(|names| names.contains(&it.integration))
                })
                .take(limit)
                .collect()
        })
    }))
}

pub fn with_hint(error: &Error) -> String {
    match error.hint() {
        Some(hint) => format!("{}. {hint}", error.message().trim_end_matches('.')),
        None => error.message().into(),
    }
}
