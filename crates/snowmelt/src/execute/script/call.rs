//! CALL: chooses the overload, and runs its body.

use std::sync::Arc;

use snowmelt_catalog::{Object, not_found, routines};
use snowmelt_database::output::Output;
use snowmelt_functions::TimeSettings;
use snowmelt_sql::overload::{self, Choice};
use snowmelt_sql::statement::{Call, ObjectKind, Privilege, Returns, Routine};
use snowmelt_sql::{ast, parse_block};
use snowmelt_types::{Error, QualifiedName, Result};

use super::block::{Interpreter, Returned};
use super::frame::{Deep, Frame};
use super::native::{call_native, find_native};
use super::value_of;
use super::variables::Binding;
use crate::session::context::StatementContext;
use crate::session::value::{Table, Value};

struct Overload {
    object: Arc<Object>,
    routine: Routine,
    /// For each parameter, the index of its argument, unless it takes its default.
    given: Vec<Option<usize>>,
}

pub fn call_procedure<'a>(
    cx: &'a mut StatementContext,
    call: &'a Call,
) -> Deep<'a, Result<Output>> {
    Deep::new(async move {
        let mut values = Vec::new();
        for argument in &call.arguments {
            values.push(value_of(cx, argument).await?);
        }
        let table = match (procedure_overloads(cx, call), find_native(cx, call)) {
            (Err(_), Some(native)) => call_native(cx, native, call, values).await?,
            (found, _) => {
                let (name, objects) = found?;
                let overload = choose(&name, objects, call, &values)?;
                let is_own =
                    cx.own_rights(&cx.database.state().catalog).reads_text(&overload.object);
                let ran = call_overload(cx, &name, overload, call, values).await;
                let ran =
                    ran.map_err(|error| if is_own { error } else { error.without_suggestion() });
                // A position in the procedure's text is none in the script.
                ran.map_err(|error| error.at(None))?
            }
        };
        Ok(table.into())
    })
}

fn procedure_overloads(
    cx: &StatementContext,
    call: &Call,
) -> Result<(QualifiedName, Vec<Arc<Object>>)> {
    let catalog = cx.state()?.catalog;
    let name = cx.session.namespace.qualify(&call.name)?;
    cx.parent_of(&catalog, &name)?;
    let found = Vec::from_iter(
        cx.resolve_overloads(&catalog, ObjectKind::Procedure, &name).into_iter().cloned(),
    );
    if found.is_empty() {
        let known = cx.rights(&catalog).names_in(&name.namespace(), ObjectKind::Procedure);
        return Err(not_found("Procedure", &name).suggesting(&name.name, known));
    }
    Ok((name, found))
}

async fn call_overload(
    cx: &mut StatementContext,
    name: &QualifiedName,
    Overload { object, routine, given }: Overload,
    call: &Call,
    values: Vec<Value>,
) -> Result<Table> {
    cx.authorize(&cx.state()?.catalog, &object, Privilege::Usage)?;
    cx.reads.get_mut().insert(object.id);
    let mut arguments = Vec::new();
    let mut outs = Vec::new();
    let settings = cx.current_time_settings();
    let mut frame = Frame::scope(cx)?;
    if !routine.as_caller {
        frame.become_owner(object.owner.clone(), name.namespace());
    }
    for (parameter, given) in routine.parameters.iter().zip(given) {
        if let Some(index) = given.filter(|_| parameter.is_out) {
            outs.push((out_variable(&parameter.name, &call.arguments[index])?, &parameter.name));
        }
        let value = match (given, &parameter.default) {
            (Some(index), _) => values[index].clone(),
            (None, Some(default)) => value_of(&mut frame, default).await?,
            (None, None) => Value::NULL,
        };
        arguments
            .push((parameter.name.clone(), settings.within(|| value.cast(parameter.column_type))?));
    }
    let mut inputs = routine.parameters.iter().zip(&arguments).filter(|(p, _)| !p.is_out);
    if routine.strict && inputs.any(|(_, (_, value))| value.scalar.is_null()) {
        return answer(&name.name, &routine, Returned::Value(Value::NULL), &settings);
    }
    let block = parse_block(&routine.body)?;
    let (returned, mut arguments) = Interpreter::run(&mut frame, &block, arguments).await?;
    let outs = outs.into_iter().filter_map(|(variable, name)| match arguments.remove(name)? {
        Binding::Variable(value) => Some((variable, value)),
        _ => None,
    });
    let outs = outs.collect();
    frame.end()?;
    let table = answer(&name.name, &routine, returned, &settings)?;
    cx.scripting.outs = outs;
    Ok(table)
}

fn out_variable(parameter: &str, argument: &ast::Expr) -> Result<String> {
    if let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(mark), .. }) =
        argument
        && let Some(name) = mark.strip_prefix(':').map(str::to_ascii_uppercase)
        && !name.starts_with(|c: char| c.is_ascii_digit())
    {
        return Ok(name);
    }
    Err(Error::invalid(format!("The OUT argument '{parameter}' takes a variable of a block.")))
}

fn choose(
    name: &QualifiedName,
    objects: Vec<Arc<Object>>,
    call: &Call,
    values: &[Value],
) -> Result<Overload> {
    let mut routines = routines(&Vec::from_iter(&objects))?;
    let values = Vec::from_iter(values.iter().map(Value::typed));
    let Choice { overload, given } =
        overload::choose("procedure", name, &Vec::from_iter(&routines), &values, &call.names)?;
    Ok(Overload {
        object: objects[overload].clone(),
        routine: routines.swap_remove(overload),
        given,
    })
}

/// What the body returned, as the procedure declares it.
fn answer(
    name: &str,
    routine: &Routine,
    returned: Returned,
    settings: &TimeSettings,
) -> Result<Table> {
    let problem = match (&routine.returns, returned) {
        (_, Returned::Value(value)) if routine.not_null && value.scalar.is_null() => {
            "is declared NOT NULL, but returned NULL"
        }
        (Returns::Value(to), Returned::Value(value)) => {
            return Table::of_value(name, settings.within(|| value.cast(*to))?);
        }
        (Returns::Table(columns), Returned::Table(table)) if columns.is_empty() => {
            return Ok(table);
        }
        (Returns::Table(columns), Returned::Table(table)) => {
            return table.into_columns(columns, settings);
        }
        (Returns::Value(_), Returned::Table(_)) => "is declared to return a value, not a table",
        (Returns::Table(_), Returned::Value(_)) => "must end with RETURN TABLE(...)",
    };
    Err(Error::invalid(format!("The procedure '{name}' {problem}.")))
}
