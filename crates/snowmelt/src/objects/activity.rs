//! What sessions are doing and have done: QUERY_HISTORY, SHOW LOCKS and SHOW TRANSACTIONS.

use std::sync::Arc;

use snowmelt_catalog::{Catalog, DEFAULT_USER, SessionId};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::Class;
use snowmelt_types::{Error, Result, Timestamp};

use crate::objects::table_function::{Arguments, DEFAULT_LIMIT, fetched};
use crate::session::context::StatementContext;
use crate::session::queries::Query;
use crate::session::services::Services;

pub fn query_history(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let names = ["END_TIME_RANGE_START", "END_TIME_RANGE_END", "RESULT_LIMIT"];
    for (argument, name) in arguments.given.iter_mut().zip(names) {
        argument.name.get_or_insert(name.into());
    }
    history(services, arguments, None)
}

pub fn session_history(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let session = arguments
        .text("SESSION_ID")?
        .map(|id| id.parse().map_err(|_| Error::invalid("SESSION_ID is the number of a session.")))
        .transpose()?;
    let session = session.unwrap_or(arguments.cx.session.temporaries.session);
    history(services, arguments, Some(session))
}

fn history(
    services: Arc<Services>,
    arguments: &mut Arguments,
    session: Option<SessionId>,
) -> Result<Relation> {
    let start = arguments.start("END_TIME_RANGE_START")?.unwrap_or(Timestamp::MIN);
    let times = start..=arguments.time("END_TIME_RANGE_END")?.unwrap_or(Timestamp::MAX);
    let limit = arguments.limit()?.unwrap_or(DEFAULT_LIMIT);
    arguments.flag("INCLUDE_CLIENT_GENERATED_STATEMENT")?;
    let cx = arguments.cx;
    let sees_all =
        arguments.is_for_view || cx.rights(&cx.database.state().catalog).may_on_account("MONITOR");
    let is_own = |it: &Query| {
        !cx.session.has_owners_rights
            && it.login.user == cx.session.login.user
            && it.login.holder() == cx.session.login.holder()
    };
    let is_wanted = |it: &Query| {
        let is_asking = it.id.is_none() && it.ended.is_none() && Some(it.session) == cx.viewer();
        (sees_all || is_own(it))
            && !is_asking
            && times.contains(&it.ended.unwrap_or(Timestamp::MAX))
            && session.is_none_or(|id| id == it.session)
    };
    let queries = services.queries.latest(is_wanted, limit);
    let columns: fn(&[Query]) -> Listing<Query> = if arguments.is_for_view {
        |it| columns(it, "FAIL")
    } else {
        |it| columns(it, "FAILED_WITH_ERROR")
    };
    Ok(fetched(columns, move || std::future::ready(Ok(queries.clone()))))
}

fn query_type(query: &Query) -> String {
    let words = || query.text.split_whitespace().map(str::to_ascii_uppercase);
    String::from(match query.class {
        None => "UNKNOWN",
        Some(Class::Query) => "SELECT",
        Some(Class::Explain) => "EXPLAIN",
        Some(Class::Insert) => "INSERT",
        Some(Class::MultiInsert) => "MULTI_TABLE_INSERT",
        Some(Class::Update) => "UPDATE",
        Some(Class::Delete) => "DELETE",
        Some(Class::Merge) => "MERGE",
        Some(Class::Load) => "COPY",
        Some(Class::Unload) => "UNLOAD",
        Some(Class::Put) => "PUT_FILES",
        Some(Class::Get) => "GET_FILES",
        Some(Class::List) => "LIST_FILES",
        Some(Class::Remove) => "REMOVE_FILES",
        Some(Class::Describe) => "DESCRIBE",
        Some(Class::Call) => "CALL",
        Some(_) => {
            return words()
                .next()
                .filter(|word| word.bytes().all(|it| it.is_ascii_alphabetic()))
                .unwrap_or("UNKNOWN".into());
        }
    })
}

fn columns<'a>(queries: &'a [Query], failed: &str) -> Listing<'a, Query> {
    Listing::of(queries)
        .text("QUERY_ID", |it| it.id.clone())
        .text("QUERY_TEXT", |it| it.text.clone())
        .text("DATABASE_NAME", |it| it.namespace.database.clone())
        .text("SCHEMA_NAME", |it| it.namespace.schema.clone())
        .text("QUERY_TYPE", query_type)
        .int("SESSION_ID", |it| it.session)
        .text("USER_NAME", |it| it.login.user.clone())
        .text("ROLE_NAME", |it| it.role.clone())
        .text("WAREHOUSE_NAME", |it| it.warehouse.clone())
        .text("QUERY_TAG", |it| it.tag.clone())
        .text("EXECUTION_STATUS", |it| {
            String::from(match (&it.failure, it.ended) {
                (Some(_), _) => failed,
                (None, Some(_)) => "SUCCESS",
                (None, None) => "RUNNING",
            })
        })
        .int("ERROR_CODE", |it| it.failure.as_ref()?.code.parse().ok())
        .text("ERROR_MESSAGE", |it| Some(it.failure.as_ref()?.message.clone()))
        .time("START_TIME", |it| it.started)
        .time("END_TIME", |it| it.ended)
        .int("TOTAL_ELAPSED_TIME", |it| Some(it.ended?.since(it.started).as_millis() as u64))
        .int("ROWS_PRODUCED", |it| (it.class == Some(Class::Query)).then_some(it.rows))
}

fn is_shown(cx: &StatementContext, session: SessionId) -> bool {
    Some(session) == cx.viewer()
        || cx.rights(&cx.database.state().catalog).may_on_account("MONITOR")
}

pub fn show_locks(cx: &StatementContext, catalog: &Catalog) -> Result<Output> {
    let mut locks = cx.database.locks.list();
    locks.retain(|it| is_shown(cx, it.owner.session));
    let catalog = cx.rights(catalog).seen();
    Listing::of(&locks)
        .text("resource", |it| Some(catalog.name_of(catalog.get(it.object)?).to_string()))
        .constant("type", "PARTITIONS")
        .int("transaction", |it| it.holder)
        .time("transaction_started_on", |it| it.owner.started)
        .text("status", |it| String::from(if it.is_granted { "HOLDING" } else { "WAITING" }))
        .nulls(&["acquired_on", "query_id"])
        .int("session", |it| it.owner.session)
        .finish()
}

pub fn show_transactions(cx: &StatementContext) -> Result<Output> {
    let mut owners = cx.database.locks.owners();
    owners.retain(|(_, it)| is_shown(cx, it.session));
    let user = |session| {
        cx.services
            .queries
            .latest(|it| it.session == session, 1)
            .pop()
            .map_or(DEFAULT_USER.into(), |it| it.login.user)
    };
    Listing::of(&owners)
        .int("id", |(id, _)| *id)
        .text("user", |(_, it)| user(it.session))
        .int("session", |(_, it)| it.session)
        .null("name")
        .time("started_on", |(_, it)| it.started)
        .constant("state", "running")
        .int("scope", |_| 0)
        .finish()
}
