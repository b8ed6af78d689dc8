//! Giving policies to tables and views, and taking them off.

use snowmelt_catalog::{Attachment, Catalog, Layout, Object, Policy, Rule, wrong_kind};
use snowmelt_database::State;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{ObjectKind, PolicyChange, Privilege, type_family};
use snowmelt_types::{Error, ObjectName, Result, quote_identifier};

use crate::objects::table;
use crate::session::context::StatementContext;

pub async fn attach(
    cx: &mut StatementContext,
    name: &ObjectName,
    if_exists: bool,
    changes: &[PolicyChange],
) -> Result<Output> {
    let mut edit = cx.edit().await;
    let Some(table) =
        cx.resolve_if_exists(&edit.catalog, ObjectKind::Table, name, if_exists, Privilege::Any)?
    else {
        return Output::done();
    };
    if !table.is_relation() {
        return Err(wrong_kind(&table, ObjectKind::Table));
    }
    let mut table = Object::clone(&table);
    change_policies(cx, &edit.before, &mut table, changes)?;
    edit.catalog.put(table);
    cx.commit(edit).await.and_then(|()| Output::done())
}

fn kind_for(column: &Option<String>) -> ObjectKind {
    if column.is_some() { ObjectKind::MaskingPolicy } else { ObjectKind::RowAccessPolicy }
}

/// It takes the privilege on the account, or else both APPLY on the policy and the table's ownership.
fn authorize(
    cx: &StatementContext,
    catalog: &Catalog,
    table: &Object,
    kind: ObjectKind,
    policy: Option<&Object>,
) -> Result<()> {
    let (rights, on_account) = (cx.rights(catalog), format!("APPLY {kind}"));
    match policy.filter(|policy| rights.sees(policy)) {
        Some(policy) if !rights.holds_on_account(&on_account) => rights
            .authorize(policy, &"APPLY".into())
            .and_then(|()| rights.authorize(table, &Privilege::Ownership)),
        _ => rights.authorize_account(&on_account),
    }
}

/// A condition on the stored rows can betray them, so to add one takes the right to remove their policies.
pub fn authorize_raw_rows(cx: &StatementContext, catalog: &Catalog, table: &Object) -> Result<()> {
    table.properties.policies.iter().try_for_each(|it| {
        authorize(cx, catalog, table, kind_for(&it.column), catalog.live(it.policy).map(|it| &**it))
    })
}

/// Whoever owns a clone can update it, and so steer a mask's other arguments, or a CHECK on a masked column.
pub fn authorize_clone(cx: &StatementContext, catalog: &Catalog, table: &Object) -> Result<()> {
    let has_check = table.layout().is_some_and(|layout| {
        layout.constraints.iter().any(|it| matches!(it.rule, Rule::Check(_)))
    });
    let is_exposed = table
        .properties
        .policies
        .iter()
        .any(|it| it.column.is_some() && (has_check || it.arguments.len() > 1));
    if is_exposed { authorize_raw_rows(cx, catalog, table) } else { Ok(()) }
}

/// `table` need not be in the catalog yet, so that a new one has its policies from its first commit.
pub fn change_policies(
    cx: &StatementContext,
    state: &State,
    table: &mut Object,
    changes: &[PolicyChange],
) -> Result<()> {
    let catalog = &state.catalog;
    for change in changes {
        let (PolicyChange::Add { column, .. } | PolicyChange::Remove { column, .. }) = change;
        let kind = kind_for(column);
        let old =
            table.properties.policies.iter().find(|it| it.column == *column).map(|it| it.policy);
        let (PolicyChange::Add { replaces: true, .. } | PolicyChange::Remove { .. }, Some(old)) =
            (change, old)
        else {
            match change {
                PolicyChange::Add { policy, arguments, .. } => {
                    add(cx, state, table, policy, column, arguments)?
                }
                PolicyChange::Remove { policy: Some(name), .. } => return Err(not_on_it(name)),
                PolicyChange::Remove { .. } => column.iter().try_for_each(|name| {
                    table::relation_columns(&cx.resolver(state), table)?.position(name).map(drop)
                })?,
            }
            continue;
        };
        authorize(cx, catalog, table, kind, catalog.live(old).map(|it| &**it))?;
        table.properties.policies.retain(|it| it.column != *column);
        match change {
            PolicyChange::Add { policy, arguments, .. } => {
                add(cx, state, table, policy, column, arguments)?
            }
            PolicyChange::Remove { policy: Some(name), .. }
                if cx.resolve(catalog, kind, name, Privilege::Any)?.id != old =>
            {
                return Err(not_on_it(name));
            }
            PolicyChange::Remove { .. } => {}
        }
    }
    Ok(())
}

fn not_on_it(policy: &ObjectName) -> Error {
    Error::invalid(format!("It does not have the policy '{policy}'."))
}

fn add(
    cx: &StatementContext,
    state: &State,
    table: &mut Object,
    name: &ObjectName,
    column: &Option<String>,
    arguments: &[String],
) -> Result<()> {
    let kind = kind_for(column);
    let object = cx.resolve(&state.catalog, kind, name, Privilege::Any)?;
    authorize(cx, &state.catalog, table, kind, Some(object))?;
    let parameters = Policy::of(object).map_or(&[][..], |policy| &policy.parameters);
    let layout = table::relation_columns(&cx.resolver(state), table)?;
    if arguments.len() != parameters.len()
        || column.as_ref().is_some_and(|masked| *masked != arguments[0])
    {
        return Err(Error::invalid(format!(
            "The policy '{name}' takes {} columns, of which a mask's first is the one that it masks.",
            parameters.len()
        )));
    }
    for (argument, (_, wanted)) in arguments.iter().zip(parameters) {
        let (found, wanted) = (
            type_family(layout.columns[layout.position(argument)?].column_type),
            type_family(*wanted),
        );
        if found != wanted {
            return Err(Error::invalid(format!(
                "The column {} is {found}, but the policy '{name}' takes {wanted}.",
                quote_identifier(argument)
            )));
        }
    }
    let new =
        Attachment { policy: object.id, column: column.clone(), arguments: arguments.to_vec() };
    let policies = &mut table.properties.policies;
    if policies.contains(&new) {
        return Ok(());
    }
    if policies.iter().any(|it| it.column == new.column) {
        return Err(Error::invalid(format!("It has a {} already.", kind.noun().to_lowercase()))
            .with_hint("Take that one off first, or give a mask with FORCE."));
    }
    let overlaps = |it: &Attachment| {
        it.column.is_some() != new.column.is_some()
            && it.arguments.iter().any(|name| arguments.contains(name))
    };
    if policies.iter().any(overlaps) {
        return Err(Error::invalid(
            "A column cannot be an argument of both a mask and a row access policy.",
        ));
    }
    policies.push(new);
    Ok(())
}

/// A policy stays with its columns through a rename. A mask goes with its column, and no other argument can go.
pub fn follow_columns(policies: &mut Vec<Attachment>, old: &Layout, new: &Layout) -> Result<()> {
    let now = |name: &String| {
        old.find(name)
            .and_then(|was| new.columns.iter().find(|it| it.id == was.id))
            .map(|column| column.name.clone())
    };
    policies.retain(|it| it.column.as_ref().is_none_or(|masked| now(masked).is_some()));
    for name in policies.iter_mut().flat_map(|it| it.column.iter_mut().chain(&mut it.arguments)) {
        *name = now(name).ok_or_else(|| {
            Error::invalid(format!(
                "The column {} is an argument of a policy.",
                quote_identifier(name)
            ))
        })?;
    }
    Ok(())
}
