//! DESCRIBE: finds the handler for each kind.

use snowmelt_catalog::{Kind, wrong_kind};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{self, Describe, Privilege};
use snowmelt_types::{Error, ErrorKind, Result};

use crate::objects::drop::resolve_named;
use crate::objects::{alert, container, pipe, routine, sequence, stage, stream, table, tag, task};
use crate::session::context::StatementContext;

pub fn describe_container(cx: &StatementContext, named: &statement::Object) -> Result<Output> {
    let catalog = cx.state()?.catalog;
    container::describe_contents(&catalog, &resolve_named(cx, &catalog, named, Privilege::Usage)?)
}

pub fn describe(cx: &StatementContext, Describe { kind, name }: &Describe) -> Result<Output> {
    let state = cx.state()?;
    let object = cx.resolve_any(&state.catalog, *kind, name, Privilege::References);
    let object = object.map_err(in_snowflakes_words)?;
    if !object.answers_to(*kind) {
        return Err(wrong_kind(object, *kind));
    }
    let item = [(state.catalog.name_of(object), object)];
    match &object.kind {
        Kind::Database | Kind::Schema => container::describe_contents(&state.catalog, object),
        Kind::Table(_) | Kind::View(_) | Kind::DynamicTable(_) | Kind::ExternalTable(_) => {
            table::describe_columns(&table::relation_columns(&cx.resolver(&state), object)?)
        }
        Kind::Stream(_) => stream::show_streams(cx, &state, &item, false),
        Kind::Procedure(found) | Kind::Function(found) => routine::describe_routine(object, found),
        Kind::Stage(_) | Kind::FileFormat(_) => {
            stage::describe_stage_or_format(cx, &state.catalog, object)
        }
        Kind::Pipe(_) => pipe::show_pipes(cx, &item),
        Kind::Sequence(_) => sequence::show_sequences(&state.catalog, &item),
        Kind::Tag(_) => tag::show_tags(&item),
        Kind::Task(it) if it.definition.alert.is_some() => alert::show_alerts(&item, false),
        Kind::Task(_) => task::describe_task(cx, name),
    }
}

/// dbt knows a missing table by this phrase.
fn in_snowflakes_words(error: Error) -> Error {
    let Some(subject) = error.message().strip_suffix("does not exist.") else { return error };
    let reworded = format!("{subject}does not exist or not authorized.");
    error.hint().into_iter().fold(Error::new(ErrorKind::NotFound, reworded), Error::with_hint)
}
