//! CREATE and ALTER VIEW.

use std::sync::Arc;

use snowmelt_catalog::{Definition, Kind, Object, Properties, View, declare, wrong_kind};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    AlterView, ColumnAction, CreateMode, CreateView, ObjectKind, Privilege, ViewAction,
};
use snowmelt_types::{Error, Result};

use crate::objects::{policy, table};
use crate::session::context::{StatementContext, already_there};

pub async fn create_view(cx: &mut StatementContext, create: &CreateView) -> Result<Output> {
    let mut state = cx.state()?;
    let query = Definition {
        text: create.query.text.clone(),
        namespace: cx.session.namespace.qualify(&create.name)?.namespace(),
        columns: create.columns.iter().map(Into::into).collect(),
    };
    let kind = Kind::View(View { query: query.clone() });
    let properties = cx.modified(Properties::new(&create.properties, false)?, create.modifiers);
    let mut object =
        cx.new_object(&state.catalog, (&create.name, create.mode), properties, kind)?;
    // With the new view in place, so that one which would read itself is refused.
    if !state.catalog.create(object.clone(), create.mode)? {
        return already_there(&object);
    }
    let bound =
        cx.describe_with(&state, &query.namespace, |binder| binder.query(&create.query.ast))?;
    declare(bound.columns, &query.columns)?;
    policy::change_policies(cx, &state, &mut object, &create.properties.policies)?;
    let mut edit = cx.edit().await;
    // With another query it has to be another object, so that whatever reads it starts afresh.
    let is_same = |old: &&Arc<Object>| matches!(&old.kind, Kind::View(view) if view.query.means_the_same_as(&query));
    if let Some(old) = edit
        .catalog
        .holder(&object)
        .filter(|_| create.mode == CreateMode::OrAlter)
        .filter(is_same)
        .cloned()
    {
        let properties = object.properties.replacing(&old.properties, &create.properties);
        edit.catalog.put(Object { properties, kind: object.kind, ..Object::clone(&old) });
        return cx.commit(edit).await.and_then(|()| Output::done());
    }
    drop(edit);
    cx.create(object, create.mode, |_| Ok(())).await
}

pub async fn alter_view(cx: &mut StatementContext, alter: &AlterView) -> Result<Output> {
    let mut edit = cx.edit().await;
    let Some(object) = cx.resolve_if_exists(
        &edit.catalog,
        ObjectKind::Table,
        &alter.name,
        alter.if_exists,
        Privilege::Ownership,
    )?
    else {
        return Output::done();
    };
    if object.object_kind() != ObjectKind::View {
        return Err(wrong_kind(&object, ObjectKind::View));
    }
    let mut properties = object.properties.clone();
    match &alter.action {
        ViewAction::Rename(name) => cx.rename(&mut edit.catalog, object.id, name)?,
        ViewAction::Secure(secure) => properties.secure = *secure,
        ViewAction::AlterColumns(actions) => {
            let layout = table::relation_columns(&cx.resolver(&edit.before), &object)?;
            for (name, action) in actions {
                let ColumnAction::Comment(comment) = action else {
                    return Err(Error::invalid("Only the comment of a view's column can change."));
                };
                layout.position(name)?;
                properties.column_comments.insert(name.clone(), comment.clone());
            }
        }
        ViewAction::Set(written) => properties.set(written)?,
        ViewAction::Unset(names) => names.iter().for_each(|name| properties.unset(*name)),
    }
    edit.catalog.update(object.id, |object| object.properties = properties);
    cx.commit(edit).await?;
    Output::done()
}
