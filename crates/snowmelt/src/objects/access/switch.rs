//! ALTER ACCOUNT SET ACCESS_CONTROL, and the denials that REPORT lists.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use snowmelt_catalog::{
    ACCOUNT, AccessControl, AccountKey, Catalog, DEFAULT_ROLE, Denial, Grant, On,
};
use snowmelt_database::Edit;
use snowmelt_database::output::Listing;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::statement::{AccountKind, ObjectKind, Privilege};
use snowmelt_types::{Error, ErrorKind, Result};

use super::grant::Securable;
use super::survey::missing_grants;
use crate::objects::account;
use crate::objects::table_function::Arguments;
use crate::session::context::StatementContext;
use crate::session::services::Services;

/// Gives what it did, and the grants that now count, one to a line.
pub fn switch(edit: &mut Edit, mode: AccessControl, is_forced: bool) -> Result<Vec<String>> {
    let was = std::mem::replace(&mut edit.catalog.account.access_control, mode);
    if mode == AccessControl::Report {
        edit.catalog.denials.clear();
        edit.catalog.new_denials.all.lock().clear();
    }
    if mode == AccessControl::Off || mode == was {
        return Ok(Vec::new());
    }
    let mut remarks = complete_roles(edit);
    let catalog = &mut edit.catalog;
    for holder in Vec::from_iter(catalog.grants.keys().copied()) {
        let spelt_out = catalog.grants_on(holder).iter().flat_map(|grant| {
            let kind = match &grant.on {
                On::Future(kind) => ObjectKind::named(kind),
                _ => catalog.get(holder).map(|it| it.object_kind()),
            };
            let privileges = Securable { holder, on: grant.on.clone(), kind }
                .privileges(catalog, std::slice::from_ref(&grant.privilege));
            privileges.into_iter().map(|privilege| Grant { privilege, ..grant.clone() })
        });
        let mut all = Vec::<Grant>::new();
        for grant in spelt_out {
            if !all.iter().any(|it| it.is_same(&grant) && it.granted_by == grant.granted_by) {
                all.push(grant);
            }
        }
        catalog.change_grants(holder, |grants| *grants = all);
    }
    let missing = missing_grants(catalog);
    if mode == AccessControl::Enforce && !is_forced && !missing.is_empty() {
        let problem =
            format!("These would fail, as their owners lack privileges:\n{}", missing.join("\n"));
        return Err(Error::new(ErrorKind::Denied, problem)
            .with_hint("Run those grants first, or add FORCE = TRUE."));
    }
    remarks.extend(missing.into_iter().map(|line| format!("Missing: {line}")));
    remarks.extend(
        super::show::recorded_grants(catalog).into_iter().map(|grant| format!("In force: {grant}")),
    );
    Ok(remarks)
}

/// Leaves no name that has privileges, and that someone could later take.
fn complete_roles(edit: &mut Edit) -> Vec<String> {
    let catalog = edit.catalog.clone();
    let owners = catalog
        .all()
        .map(|it| &it.owner)
        .chain(catalog.account_objects.values().map(|it| &it.owner));
    let grants = catalog.grants.values().flat_map(|grants| grants.iter());
    let named = owners
        .filter(|name| !name.is_empty())
        .map(|name| AccountKey::role(name))
        .chain(grants.flat_map(|it| it.role().into_iter().chain([&it.grantee])).cloned());
    let mut remarks = Vec::new();
    for key in named.filter(|key| !key.is(AccountKind::DatabaseRole) || key.database.is_some()) {
        if account::find_account_object(&edit.catalog, &key).is_some() {
            continue;
        }
        let name = catalog.account_subject(&key);
        if !key.kind.is_role() {
            edit.catalog.move_grants(&key, None);
            let remark = format!("Revoked all from {name}, which does not exist.");
            if !remarks.contains(&remark) {
                remarks.push(remark);
            }
            continue;
        }
        let (on, created_on) = (On::AccountObject(key.clone()), edit.now);
        account::put_account_object(edit, account::blank(key, "USERADMIN", created_on));
        let grant = Grant {
            privilege: Privilege::Usage,
            on,
            grantee: AccountKey::role("SYSADMIN"),
            with_option: false,
            granted_by: "USERADMIN".into(),
            created_on,
        };
        edit.catalog.change_grants(ACCOUNT, |grants| grants.push(grant));
        remarks.push(format!("Created {name}, below SYSADMIN."));
    }
    remarks
}

fn all_denials(catalog: &Catalog) -> Vec<Denial> {
    let mut all = catalog.new_denials.all.lock().clone();
    catalog.denials.values().for_each(|known| drop(all.remove(&known.cure)));
    catalog.denials.values().cloned().chain(all.into_values()).collect()
}

/// Stores those that were met since the last statement, so that another process can list them.
pub async fn keep_denials(cx: &StatementContext) {
    if !cx.database.state().catalog.new_denials.has_news.swap(false, Ordering::Relaxed) {
        return;
    }
    let mut edit = cx.database.edit().await;
    let new = (1_u64..).zip(all_denials(&edit.catalog)).skip(edit.catalog.denials.len());
    edit.catalog.denials.extend(new);
    // The statement has had its effect, and must not be said to have failed.
    if let Err(error) = edit.commit().await {
        tracing::warn!(%error, "could not store the denials");
    }
}

pub fn access_denials(services: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let catalog = services.database.state().catalog;
    let is_shown = !catalog.is_enforcing() || arguments.cx.rights(&catalog).has_role(DEFAULT_ROLE);
    Listing::of(&if is_shown { all_denials(&catalog) } else { Vec::new() })
        .text("USER_NAME", |it| it.user.clone())
        .text("ROLE_NAME", |it| it.role.clone())
        .text("MESSAGE", |it| it.message.clone())
        .text("GRANT_STATEMENT", |it| it.cure.clone())
        .into_relation()
}
