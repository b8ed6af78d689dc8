//! CREATE PROCEDURE and CREATE FUNCTION.

use snowmelt_catalog::{Kind, Object, Properties, StoredRoutine};
use snowmelt_database::output::Output;
use snowmelt_sql::statement::CreateRoutine;
use snowmelt_types::{Error, ObjectName, Result};

use crate::session::context::{StatementContext, already_there};

pub async fn create_procedure(cx: &mut StatementContext, create: &CreateRoutine) -> Result<Output> {
    let object = new_routine(cx, create, Kind::Procedure)?;
    cx.create(object, create.mode, |_| Ok(())).await
}

pub async fn create_function(cx: &mut StatementContext, create: &CreateRoutine) -> Result<Output> {
    if create.routine.parameters.iter().any(|parameter| parameter.is_out) {
        return Err(Error::invalid("A function cannot have an OUT argument."));
    }
    let object = new_routine(cx, create, Kind::Function)?;
    let mut state = cx.state()?;
    // With the new function in place, so that one which would call itself is refused.
    if !state.catalog.create(object.clone(), create.mode)? {
        return already_there(&object);
    }
    let name = cx.session.namespace.qualify(&create.name)?;
    cx.describe_with(&state, &name.namespace(), |binder| {
        binder.check_function(&name, &create.routine)
    })?;
    cx.create(object, create.mode, |_| Ok(())).await
}

fn new_routine(
    cx: &StatementContext,
    create: &CreateRoutine,
    kind: fn(StoredRoutine) -> Kind,
) -> Result<Object> {
    let CreateRoutine { mode: _, modifiers, name, routine, text } = create;
    let overload = ObjectName { name: routine.signature(&name.name), ..name.clone() };
    let kind = kind(StoredRoutine { name: name.name.clone(), text: text.clone() });
    let comment = routine.comment.clone();
    let copies_grants = routine.copies_grants;
    let properties = Properties { comment, copies_grants, ..Properties::default() };
    cx.new_object(
        &cx.state()?.catalog,
        (&overload, create.mode),
        cx.modified(properties, *modifiers),
        kind,
    )
}
