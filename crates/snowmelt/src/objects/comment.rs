//! COMMENT ON.

use snowmelt_catalog::task_options::COMMENT;
use snowmelt_catalog::{ACCOUNT, AccountObject, Kind, On};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    AlterDynamicTable, AlterTable, AlterView, ColumnAction, Commented, DynamicTableAction,
    ObjectKind, Privilege, Subject, TableAction, ViewAction,
};
use snowmelt_types::{Error, ErrorKind, ObjectName, Result};

use super::{access, account, dynamic_table, table, view};
use crate::session::context::StatementContext;

pub async fn set_comment(
    cx: &mut StatementContext,
    on: &Commented,
    if_exists: bool,
    text: &str,
) -> Result<Output> {
    let commented = match on {
        Commented::Subject(subject) => comment_on(cx, subject, text).await,
        Commented::Column(table, column) => comment_on_column(cx, table, column, text).await,
    };
    match commented {
        Err(error) if if_exists && error.kind() == ErrorKind::NotFound => Output::done(),
        other => other,
    }
}

async fn comment_on(cx: &mut StatementContext, subject: &Subject, text: &str) -> Result<Output> {
    let mut edit = cx.edit().await;
    let comment = Some(text.to_owned());
    let is_container = matches!(subject, Subject::Named { kind, .. } if kind.is_container());
    let place = access::securable(
        cx,
        &edit.catalog,
        subject,
        if is_container { Privilege::Modify } else { Privilege::Ownership },
    )?;
    match (&place.on, subject) {
        (On::AccountObject(key), Subject::AccountObject(name)) => {
            let old = account::find_account_object(&edit.catalog, key)
                .ok_or_else(|| account::missing(name))?;
            account::put_account_object(&mut edit, AccountObject { comment, ..old });
        }
        _ if place.holder == ACCOUNT => {
            let kind = if place.on == On::Holder { "ACCOUNT" } else { "DATABASE" };
            return Err(Error::unsupported(format_args!("COMMENT ON {kind}")));
        }
        _ if matches!(place.kind, Some(ObjectKind::Task | ObjectKind::Alert)) => {
            edit.catalog.update_task(place.holder, |task| {
                task.definition.options.insert(COMMENT.into(), text.into());
            })
        }
        _ => edit.catalog.update(place.holder, |object| object.properties.comment = comment),
    }
    cx.commit(edit).await?;
    Output::done()
}

async fn comment_on_column(
    cx: &mut StatementContext,
    table: &ObjectName,
    column: &str,
    text: &str,
) -> Result<Output> {
    let object = cx
        .resolve_any(&cx.state()?.catalog, ObjectKind::Table, table, Privilege::Ownership)?
        .clone();
    let name = table.clone();
    let column = column.to_owned();
    let comment = Some(text.to_owned());
    if object.dynamic().is_some() {
        let action = DynamicTableAction::CommentOnColumns(vec![(column, comment)]);
        return dynamic_table::alter_dynamic_table(
            cx,
            &AlterDynamicTable { name, if_exists: false, action },
        )
        .await;
    }
    let actions = vec![(column, ColumnAction::Comment(comment))];
    if let Kind::View(_) = object.kind {
        let action = ViewAction::AlterColumns(actions);
        return view::alter_view(cx, &AlterView { name, if_exists: false, action }).await;
    }
    let action = TableAction::AlterColumns(actions);
    table::alter_table(cx, &AlterTable { name, if_exists: false, action }).await
}
