//! CREATE and ALTER SEQUENCE.

use snowmelt_catalog::{Kind, Numbering, Properties, not_found};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    AlterSequence, CreateSequence, ObjectKind, Privilege, SequenceAction,
};
use snowmelt_types::Result;

use crate::session::context::StatementContext;

pub async fn create_sequence(cx: &mut StatementContext, create: &CreateSequence) -> Result<Output> {
    let properties = Properties { comment: create.comment.clone(), ..Properties::default() };
    let kind = Kind::Sequence(Numbering::new(create.numbering));
    let object =
        cx.new_object(&cx.state()?.catalog, (&create.name, create.mode), properties, kind)?;
    cx.create(object, create.mode, |_| Ok(())).await
}

pub async fn alter_sequence(cx: &mut StatementContext, alter: &AlterSequence) -> Result<Output> {
    let mut edit = cx.edit().await;
    let name = cx.session.namespace.qualify(&alter.name)?;
    let Some(object) = cx.resolve_if_exists(
        &edit.catalog,
        ObjectKind::Sequence,
        &name,
        true,
        Privilege::Ownership,
    )?
    else {
        return if alter.if_exists { Output::done() } else { Err(not_found("Sequence", name)) };
    };
    let id = object.id;
    match &alter.action {
        SequenceAction::Rename(to) => cx.rename(&mut edit.catalog, id, to)?,
        SequenceAction::UnsetComment => edit.catalog.update(id, |it| it.properties.comment = None),
        SequenceAction::Set(written, comment) => edit.catalog.update(id, |object| {
            if let Kind::Sequence(numbering) = &mut object.kind {
                *numbering = numbering.with(*written);
            }
            object.properties.comment = comment.clone().or(object.properties.comment.take());
        }),
    }
    cx.commit(edit).await?;
    Output::done()
}
