//! CREATE and ALTER TAG.

use snowmelt_catalog::{Kind, Object, Properties, Tag};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{AlterTag, CreateMode, CreateTag, ObjectKind, Privilege, TagAction};
use snowmelt_types::Result;

use crate::session::context::{StatementContext, already_there, created};

pub async fn create_tag(cx: &mut StatementContext, create: &CreateTag) -> Result<Output> {
    let mut edit = cx.edit().await;
    let properties = Properties { comment: create.comment.clone(), ..Properties::default() };
    let kind = Kind::Tag(Tag { allowed_values: create.allowed_values.clone() });
    let new = cx.new_object(&edit.catalog, (&create.name, create.mode), properties, kind)?;
    match edit.catalog.holder(&new).filter(|_| create.mode == CreateMode::OrAlter).cloned() {
        Some(old) => edit.catalog.put(Object {
            properties: new.properties.clone(),
            kind: new.kind.clone(),
            ..Object::clone(&old)
        }),
        None if edit.catalog.create(new.clone(), create.mode)? => {}
        None => return already_there(&new),
    }
    cx.commit(edit).await?;
    Output::status(created(&new))
}

pub async fn alter_tag(cx: &mut StatementContext, alter: &AlterTag) -> Result<Output> {
    let mut edit = cx.edit().await;
    let Some(object) = cx.resolve_if_exists(
        &edit.catalog,
        ObjectKind::Tag,
        &alter.name,
        alter.if_exists,
        Privilege::Ownership,
    )?
    else {
        return Output::done();
    };
    if let TagAction::Rename(name) = &alter.action {
        cx.rename(&mut edit.catalog, object.id, name)?;
    }
    edit.catalog.update(object.id, |object| {
        let Kind::Tag(Tag { allowed_values }) = &mut object.kind else { return };
        match &alter.action {
            TagAction::Rename(_) => {}
            TagAction::Allow(values) => {
                allowed_values.retain(|it| !values.contains(it));
                allowed_values.extend(values.iter().cloned());
            }
            TagAction::Disallow(values) => allowed_values.retain(|it| !values.contains(it)),
            TagAction::AllowAny => allowed_values.clear(),
            TagAction::Comment(comment) => object.properties.comment.clone_from(comment),
        }
    });
    cx.commit(edit).await?;
    Output::done()
}
