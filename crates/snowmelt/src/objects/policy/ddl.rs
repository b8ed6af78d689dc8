//! CREATE and ALTER of a policy.

use snowmelt_catalog::{Kind, Object, Policy, Properties, duplicate_column};
use snowmelt_database::State;
use snowmelt_sql::statement::{
    CreatePolicy, ObjectKind, PolicyAction, PolicyStatement, Privilege, type_family,
};
use snowmelt_types::{ColumnType, Error, Result};

use super::attach::attach;
use crate::session::context::StatementContext;
use snowmelt_database::output::Output;

pub async fn policy_statement(
    cx: &mut StatementContext,
    statement: &PolicyStatement,
) -> Result<Output> {
    let (kind, name, if_exists, action) = match statement {
        PolicyStatement::Create(create) => return create_policy(cx, create).await,
        PolicyStatement::Attach { table, if_exists, changes } => {
            return attach(cx, table, *if_exists, changes).await;
        }
        PolicyStatement::Alter { kind, name, if_exists, action } => {
            (*kind, name, *if_exists, action)
        }
    };
    let mut edit = cx.edit().await;
    let Some(object) =
        cx.resolve_if_exists(&edit.catalog, kind, name, if_exists, Privilege::Ownership)?
    else {
        return Output::done();
    };
    match action {
        PolicyAction::Rename(to) => cx.rename(&mut edit.catalog, object.id, to)?,
        PolicyAction::Comment(comment) => {
            edit.catalog.update(object.id, |it| it.properties.comment.clone_from(comment))
        }
        PolicyAction::Body(body) => {
            let mut object = Object::clone(&object);
            if let Kind::Policy(policy) = &mut object.kind {
                policy.body.clone_from(body);
            }
            check_body(cx, &edit.before, &object)?;
            edit.catalog.put(object);
        }
    }
    cx.commit(edit).await.and_then(|()| Output::done())
}

async fn create_policy(cx: &mut StatementContext, create: &CreatePolicy) -> Result<Output> {
    let CreatePolicy { kind, mode, name, parameters, returns, body, comment } = create;
    let is_mask = *kind == ObjectKind::MaskingPolicy;
    let wanted = if is_mask { parameters[0].column_type } else { ColumnType::Boolean };
    if type_family(*returns) != type_family(wanted) {
        return Err(Error::invalid(format!("This policy has to return {}.", type_family(wanted)))
            .with_hint(
                "A mask returns the type of its first argument, and a row access policy BOOLEAN.",
            ));
    }
    if let Some((_, twice)) = parameters
        .iter()
        .enumerate()
        .find(|(at, it)| parameters[..*at].iter().any(|other| other.name == it.name))
    {
        return Err(duplicate_column(&twice.name));
    }
    let parameters = parameters.iter().map(|it| (it.name.clone(), it.column_type)).collect();
    let policy = Policy { is_mask, parameters, returns: *returns, body: body.clone() };
    let state = cx.state()?;
    let properties = Properties { comment: comment.clone(), ..Properties::default() };
    let object = cx.new_object(&state.catalog, (name, *mode), properties, Kind::Policy(policy))?;
    check_body(cx, &state, &object)?;
    cx.create(object, *mode, |_| Ok(())).await
}

fn check_body(cx: &StatementContext, state: &State, object: &Object) -> Result<()> {
    let (name, Some(policy)) = (state.catalog.name_of(object), Policy::of(object)) else {
        return Ok(());
    };
    cx.as_owner_of(object, || {
        cx.describe_with(state, &name.namespace(), |binder| {
            binder.check_function(&name, &policy.routine())
        })
    })
}
