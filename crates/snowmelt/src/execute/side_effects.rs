//! The SYSTEM$ functions that change something.
//!
//! An optimiser may skip a call, repeat it, or make one that the query never reaches. So each has to
//! be a whole item of the outermost SELECT. The query computes its argument in its place, and the
//! change is then made once for each row.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value as Json;
use snowmelt_catalog::{Id, TaskGraph, resume_tasks};
use snowmelt_database::output::{self, Output, with_schema};
use snowmelt_sql::statement::Privilege;
use snowmelt_sql::{ast, parse_name};
use snowmelt_stages::failed;
use snowmelt_types::{ColumnType, Error, Result};

use super::backup;
use crate::objects::{iceberg, messages, task};
use crate::session::context::StatementContext;

const MAX_RETURN_BYTES: usize = 10_000;

#[derive(Clone, Copy)]
pub enum SideEffect {
    SetReturnValue,
    Enable,
    Cancel,
    CancelQueries,
    Backup,
    Publish,
    /// With its level, unless that is its first argument.
    Log(Option<&'static str>),
    SendEmail,
    SendNotification,
}

impl SideEffect {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "SYSTEM$SET_RETURN_VALUE" => Some(Self::SetReturnValue),
            "SYSTEM$TASK_DEPENDENTS_ENABLE" => Some(Self::Enable),
            "SYSTEM$USER_TASK_CANCEL_ONGOING_EXECUTIONS" => Some(Self::Cancel),
            "SYSTEM$CANCEL_ALL_QUERIES" => Some(Self::CancelQueries),
            "SYSTEM$BACKUP" => Some(Self::Backup),
            "SYSTEM$GET_ICEBERG_TABLE_INFORMATION" => Some(Self::Publish),
            "SYSTEM$LOG" => Some(Self::Log(None)),
            "SYSTEM$SEND_EMAIL" => Some(Self::SendEmail),
            "SYSTEM$SEND_SNOWFLAKE_NOTIFICATION" => Some(Self::SendNotification),
            _ => {
                let level = name.strip_prefix("SYSTEM$LOG_")?;
                Some(Self::Log(Some(messages::LEVELS.into_iter().find(|known| *known == level)?)))
            }
        }
    }

    /// Their arguments reach them as one object, whose keys are the positions.
    fn takes_several(self) -> bool {
        matches!(self, Self::Log(None) | Self::SendEmail | Self::SendNotification)
    }
}

/// The effect and its argument, if an item is a plain call of one.
fn call_in(item: &ast::SelectItem) -> Option<(SideEffect, ast::SelectItem)> {
    let (expr, alias) = match item {
        ast::SelectItem::UnnamedExpr(expr) => (expr, None),
        ast::SelectItem::ExprWithAlias { expr, alias } => (expr, Some(alias.clone())),
        _ => return None,
    };
    let ast::Expr::Function(call) = expr else { return None };
    let name = call.name.to_string().to_ascii_uppercase();
    let (effect, ast::FunctionArguments::List(list)) = (SideEffect::named(&name)?, &call.args)
    else {
        return None;
    };
    let argument = match &list.args[..] {
        all if effect.takes_several() => {
            let key = |at: usize| {
                ast::FunctionArg::Unnamed(
                    ast::Expr::value(ast::Value::SingleQuotedString(at.to_string())).into(),
                )
            };
            let args =
                all.iter().enumerate().flat_map(|(at, value)| [key(at), value.clone()]).collect();
            let args =
                ast::FunctionArguments::List(ast::FunctionArgumentList { args, ..list.clone() });
            ast::Expr::Function(ast::Function {
                name: ast::Ident::new("OBJECT_CONSTRUCT_KEEP_NULL").into(),
                args,
                ..call.clone()
            })
        }
        [ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(argument))] => argument.clone(),
        _ => return None,
    };
    // Any other clause, such as OVER, would show in the text.
    let is_plain = expr.to_string()
        == format!(
            "{}({})",
            call.name,
            Vec::from_iter(list.args.iter().map(ToString::to_string)).join(", ")
        );
    let alias = alias.unwrap_or_else(|| ast::Ident::with_quote('"', name));
    is_plain.then_some((effect, ast::SelectItem::ExprWithAlias { expr: argument, alias }))
}

/// A query whose calls are replaced by their arguments, and the column of each effect.
pub fn split(query: &ast::Query) -> Option<(ast::Query, Vec<(usize, SideEffect)>)> {
    let mut items = query.body.as_select()?.projection.clone();
    let mut effects = Vec::new();
    for (column, item) in items.iter_mut().enumerate() {
        if let Some((effect, argument)) = call_in(item) {
            effects.push((column, effect));
            *item = argument;
        } else if !matches!(
            item,
            ast::SelectItem::UnnamedExpr(_) | ast::SelectItem::ExprWithAlias { .. }
        ) {
            return None;
        }
    }
    let mut query = (!effects.is_empty()).then(|| query.clone())?;
    if let ast::SetExpr::Select(select) = &mut *query.body {
        select.projection = items;
    }
    Some((query, effects))
}

pub fn misplaced(name: &str) -> Error {
    Error::unsupported(format_args!("{name} other than as a whole item of a SELECT, or by CALL"))
        .with_hint("Its arguments may be any expressions.")
}

/// `arguments` is the answer of the query that `split` gave.
pub async fn take_effect(
    cx: &StatementContext,
    effects: &[(usize, SideEffect)],
    Output { mut columns, batches }: Output,
) -> Result<Output> {
    effects.iter().for_each(|(column, _)| columns[*column].column_type = ColumnType::TEXT);
    let schema = output::schema(&columns);
    let mut answer = Vec::new();
    for batch in batches.try_collect::<Vec<_>>().await? {
        let mut arrays = batch.columns().to_vec();
        for (column, effect) in effects {
            let arguments = cx.current_time_settings().to_text(&arrays[*column])?;
            let mut results = Vec::new();
            for row in 0..arguments.len() {
                let argument = arguments.is_valid(row).then(|| arguments.value(row));
                results.push(apply_side_effect(cx, *effect, argument).await?);
            }
            arrays[*column] = Arc::new(StringArray::from(results)) as ArrayRef;
        }
        answer.push(with_schema(&schema, arrays, batch.num_rows()));
    }
    Ok(Output { columns, batches: stream::iter(answer).boxed() })
}

async fn apply_side_effect(
    cx: &StatementContext,
    effect: SideEffect,
    argument: Option<&str>,
) -> Result<Option<String>> {
    if effect.takes_several() || matches!(effect, SideEffect::Log(_)) {
        return send_message(cx, effect, argument).await;
    }
    if let SideEffect::SetReturnValue = effect {
        if argument.is_some_and(|text| text.len() > MAX_RETURN_BYTES) {
            let problem = format!("A return value has at most {MAX_RETURN_BYTES} bytes.");
            return Err(Error::data(problem));
        }
        *task::current_task_run(cx)?.return_value.lock() = argument.map(String::from);
        return Ok(argument.map(String::from));
    }
    if let SideEffect::CancelQueries = effect {
        let session = argument.and_then(|id| id.parse().ok()).ok_or_else(|| {
            Error::invalid("SYSTEM$CANCEL_ALL_QUERIES takes the number of a session.")
                .with_hint("CURRENT_SESSION() gives it.")
        })?;
        if cx.services.running.is_of_another(session, cx.session.login.id) {
            cx.rights(&cx.database.state().catalog).authorize_account("CANCEL QUERY")?;
        }
        return Ok(Some(
            match cx.services.running.cancel(session, cx.session.temporaries.session) {
                0 => "No active running queries.".into(),
                count => format!("{count} cancelled."),
            },
        ));
    }
    if let SideEffect::Backup = effect {
        cx.rights(&cx.database.state().catalog).require_role(snowmelt_catalog::DEFAULT_ROLE)?;
        let path = argument.filter(|path| !path.is_empty());
        let path = path.ok_or_else(|| Error::invalid("SYSTEM$BACKUP takes a directory."))?;
        let target = std::path::absolute(cx.session.base_directory.join(path));
        let target = target.map_err(|cause| failed("find", path, cause))?;
        cx.services.roots.bounds.check(&target, path)?;
        backup::copy(&cx.database, target).await?;
        return Ok(Some(format!("Copied the database to '{path}'.")));
    }
    let name =
        argument.ok_or_else(|| Error::invalid("The name of a task or a table cannot be NULL."))?;
    let name = cx.session.namespace.qualify(&parse_name(name).map_err(|error| error.at(None))?)?;
    if let SideEffect::Publish = effect {
        return iceberg::table_information(cx, &name).await.map(Some);
    }
    if let SideEffect::Cancel = effect {
        cancel_runs(
            cx,
            cx.resolve_task(&cx.database.state().catalog, &name, Privilege::Operate)?.id,
        );
        return Ok(Some(format!("Cancelled any runs of the task {}.", name.name)));
    }
    let mut edit = cx.database.edit().await;
    let id = cx.resolve_task(&edit.catalog, &name, Privilege::Operate)?.id;
    let tasks = TaskGraph::around(&edit.catalog, id).descendants(id);
    tasks
        .iter()
        .try_for_each(|task| cx.authorize(&edit.catalog, &task.object, Privilege::Operate))?;
    resume_tasks(&mut edit.catalog, &tasks, cx.database.clock.now())?;
    edit.commit().await?;
    Ok(Some(format!("Resumed the task {} and its dependents.", name.name)))
}

/// A root stands for its whole graph.
fn cancel_runs(cx: &StatementContext, id: Id) {
    for run in cx.services.runner.under_way() {
        let steps = run.steps.lock();
        let is_whole = run.root.id == id;
        steps.values().filter(|it| is_whole || it.task.id == id).for_each(|it| it.cancel());
        if is_whole {
            run.cancelled.cancel();
        }
    }
}

async fn send_message(
    cx: &StatementContext,
    effect: SideEffect,
    argument: Option<&str>,
) -> Result<Option<String>> {
    if let SideEffect::Log(Some(level)) = effect {
        return messages::log(cx, level, argument.map(String::from)).await.map(|()| None);
    }
    let by_position: BTreeMap<usize, Json> = serde_json::from_str(argument.unwrap_or_default())
        .map_err(|_| Error::invalid("The arguments of a message are strings."))?;
    let text = |value| match value {
        Json::Null => None,
        Json::String(text) => Some(text),
        other => Some(other.to_string()),
    };
    let arguments = Vec::from_iter(by_position.into_values().map(text));
    match (effect, &arguments[..]) {
        (SideEffect::SendEmail, _) => {
            messages::send_email(cx, &arguments).await.map(|()| Some("true".into()))
        }
        (SideEffect::SendNotification, _) => messages::send_notification(cx, &arguments)
            .await
            .map(|()| Some("Enqueued notifications".into())),
        (_, [Some(level), message]) => {
            messages::log(cx, level, message.clone()).await.map(|()| None)
        }
        _ => Err(Error::invalid("Write SYSTEM$LOG('level', message).")),
    }
}
