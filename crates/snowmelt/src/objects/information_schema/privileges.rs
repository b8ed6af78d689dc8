//! The views of grants and roles.

use snowmelt_catalog::{ACCOUNT, AccountKey, Grant, Object, On};
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::{AccountKind, Privilege};
use snowmelt_types::{QualifiedName, Result};

use super::Inventory;
use crate::objects::access::{self, GrantRow};
use crate::objects::account;

type Row = (QualifiedName, GrantRow);

/// The grants on some of the database's objects.
fn rows(of: &Inventory, is_wanted: impl Fn(&Object, &Grant) -> bool) -> Vec<Row> {
    let rows =
        access::all_grants(&of.rights()).into_iter().filter(|row| row.grant.on == On::Holder);
    let rows = rows.filter_map(|row| {
        let object = of.catalog.get(row.holder).filter(|object| is_wanted(object, &row.grant))?;
        let name = QualifiedName { name: object.name.clone(), ..of.catalog.name_of(object) };
        (!object.is_container() && name.database == of.database.name).then_some((name, row))
    });
    rows.collect()
}

fn listed(of: &Inventory, rows: &[Row], prefix: &str) -> Result<Relation> {
    let listing = Listing::of(rows)
        .text("GRANTOR", |(_, row)| row.grant.granted_by.clone())
        .text("GRANTEE", |(_, row)| of.catalog.account_name(&row.grant.grantee))
        .text("GRANTED_TO", |(_, row)| row.grant.grantee.kind.to_string())
        .name(prefix, |(name, _)| name);
    let listing = match prefix {
        "OBJECT" => listing.text("OBJECT_TYPE", |(_, row)| row.kind.clone()),
        _ => listing.flag("WITH_HIERARCHY", |_| false),
    };
    listing
        .text("PRIVILEGE_TYPE", |(_, row)| row.grant.privilege.to_string())
        .flag("IS_GRANTABLE", |(_, row)| row.grant.with_option)
        .time("CREATED", |(_, row)| row.grant.created_on)
        .into_relation()
}

pub fn of_tables(of: &Inventory) -> Result<Relation> {
    listed(of, &rows(of, |object, _| object.is_relation()), "TABLE")
}

pub fn of_objects(of: &Inventory) -> Result<Relation> {
    listed(of, &rows(of, |_, _| true), "OBJECT")
}

pub fn of_usage(of: &Inventory) -> Result<Relation> {
    listed(of, &rows(of, |_, grant| grant.privilege == Privilege::Usage), "OBJECT")
}

/// Each grant of a role, with that role.
fn memberships<'a>(of: &Inventory<'a>) -> Vec<(&'a AccountKey, &'a Grant)> {
    let rights = of.resolver.cx.own_rights(&of.resolver.state.catalog);
    let is_shown = |grantee: &AccountKey| {
        !of.catalog.is_enforcing()
            || rights.active().contains(grantee)
            || grantee.is(AccountKind::User) && grantee.name == rights.user
    };
    let grants = of.catalog.grants_on(ACCOUNT).iter().filter_map(|grant| match &grant.on {
        On::AccountObject(role) if role.is(AccountKind::Role) && is_shown(&grant.grantee) => {
            Some((role, grant))
        }
        _ => None,
    });
    grants.collect()
}

pub fn applicable_roles(of: &Inventory) -> Result<Relation> {
    Listing::of(&memberships(of))
        .text("GRANTEE", |(_, grant)| of.catalog.account_name(&grant.grantee))
        .text("ROLE_NAME", |(role, _)| role.name.clone())
        .text("ROLE_OWNER", |(role, _)| Some(account::find_account_object(of.catalog, role)?.owner))
        .flag("IS_GRANTABLE", |(_, grant)| grant.with_option)
        .into_relation()
}

/// The session's role, PUBLIC, and all that were granted to those.
pub fn enabled_roles(of: &Inventory) -> Result<Relation> {
    let own = [&*of.resolver.cx.session.role, "PUBLIC"]
        .map(|name| AccountKey::new(AccountKind::Role, name));
    let mut roles = Vec::from(own);
    let memberships = memberships(of);
    roles.dedup();
    while let Some((role, _)) = memberships
        .iter()
        .find(|(role, grant)| roles.contains(&grant.grantee) && !roles.contains(role))
    {
        roles.push(AccountKey::clone(role));
    }
    if of.catalog.is_enforcing() {
        roles =
            of.rights().active().iter().filter(|it| it.is(AccountKind::Role)).cloned().collect();
    }
    Listing::of(&roles)
        .text("ROLE_NAME", |role| role.name.clone())
        .text("ROLE_OWNER", |role| Some(account::find_account_object(of.catalog, role)?.owner))
        .into_relation()
}
