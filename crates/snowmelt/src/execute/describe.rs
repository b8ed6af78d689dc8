//! DESCRIBE: finds the handler for each kind.

use snowmelt_catalog::{Kind, wrong_kind};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{self, Describe, Privilege};
use snowmelt_types::Result;

use crate::objects::drop::resolve_named;
use crate::objects::{
    alert, container, pipe, policy, routine, sequence, source, stage, stream, table, tag, task,
};
use crate::session::context::StatementContext;

pub fn describe_container(cx: &StatementContext, named: &statement::Object) -> Result<Output> {
    let catalog = cx.state()?.catalog;
    container::describe_contents(
        &cx.rights(&catalog).seen(),
        &resolve_named(cx, &catalog, named, Privilege::Monitor)?,
    )
}

pub fn describe(cx: &StatementContext, Describe { kind, name }: &Describe) -> Result<Output> {
    let state = cx.state()?;
    let object = cx.resolve_any(&state.catalog, *kind, name, Privilege::Any);
    let object = object.map_err(snowmelt_catalog::or_not_authorized)?;
    if !object.answers_to(*kind) {
        return Err(wrong_kind(object, *kind));
    }
    let item = [(state.catalog.name_of(object), object)];
    match &object.kind {
        Kind::Database | Kind::Schema => {
            container::describe_contents(&cx.rights(&state.catalog).seen(), object)
        }
        Kind::Table(_) | Kind::View(_) | Kind::DynamicTable(_) | Kind::ExternalTable(_) => {
            table::describe_columns(&table::relation_columns(&cx.resolver(&state), object)?)
        }
        Kind::Stream(_) => stream::show_streams(cx, &state, &item, false),
        Kind::Procedure(found) | Kind::Function(found) => {
            routine::describe_routine(object, found, cx.rights(&state.catalog).reads_text(object))
        }
        Kind::Stage(_) | Kind::FileFormat(_) => {
            stage::describe_stage_or_format(cx, &state.catalog, object)
        }
        Kind::Secret(_) => source::show_secrets(&item),
        Kind::Source(_) => source::show_sources(cx, &state.catalog, &item),
        Kind::Pipe(_) => pipe::show_pipes(cx, &item),
        Kind::Sequence(_) => sequence::show_sequences(&state.catalog, &item),
        Kind::Tag(_) => tag::show_tags(&item),
        Kind::Policy(found) => cx
            .authorize(&state.catalog, object, Privilege::Ownership)
            .and_then(|()| policy::describe_policy(object, found)),
        Kind::Task(it) if it.definition.alert.is_some() => alert::show_alerts(&item, false),
        Kind::Task(_) => task::describe_task(cx, name),
    }
}
