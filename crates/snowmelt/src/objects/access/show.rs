//! SHOW GRANTS.

use snowmelt_catalog::{
    ACCOUNT, AccessControl, AccountKey, Catalog, DEFAULT_DATABASE, Grant, Id, On, Rights,
    built_in_grants,
};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{AccountKind, GrantFilter, Privilege};
use snowmelt_types::{Result, Timestamp};

use super::grant::securable;
use crate::objects::account;
use crate::session::context::StatementContext;

/// A grant, with the kind and the name of what it is on.
pub struct GrantRow {
    pub holder: Id,
    pub grant: Grant,
    pub kind: String,
    name: String,
}

/// Those that concern a role: on what it sees, and either to it or its to revoke.
pub fn all_grants(rights: &Rights) -> Vec<GrantRow> {
    let catalog = rights.catalog;
    let is_shown = |GrantRow { holder, grant, .. }: &GrantRow| {
        let (is_seen, is_owned) = match (&grant.on, catalog.get(*holder)) {
            (On::AccountObject(key), _) => {
                (rights.sees_key(key), rights.holds_on(key, &Privilege::Ownership))
            }
            (_, Some(object)) => (
                rights.sees(object),
                rights.holds(object, &Privilege::Ownership) || rights.manages(object),
            ),
            (_, None) => (true, false),
        };
        is_seen && (is_owned || rights.sees_key(&grant.grantee))
    };
    let mut rows = every_grant(catalog);
    rows.retain(|row| !catalog.is_enforcing() || is_shown(row));
    rows
}

/// Those that someone made, in a few words each.
pub fn recorded_grants(catalog: &Catalog) -> Vec<String> {
    let rows = every_grant(catalog).into_iter().filter(|row| {
        (row.is_future() || row.grant.privilege != Privilege::Ownership)
            && !built_in_grants().contains(&row.grant)
    });
    rows.map(|row| {
        format!(
            "{} on {} {} to {}",
            row.grant.privilege,
            row.kind,
            row.name,
            catalog.account_subject(&row.grant.grantee)
        )
    })
    .collect()
}

/// Every grant on something live, and the OWNERSHIP that each owner has.
fn every_grant(catalog: &Catalog) -> Vec<GrantRow> {
    let ownership = |on, owner: &str, created_on: Timestamp| Grant {
        privilege: Privilege::Ownership,
        on,
        grantee: AccountKey::new(AccountKind::Role, owner),
        with_option: true,
        granted_by: owner.into(),
        created_on,
    };
    let objects = catalog.account_objects.values().filter(|object| !object.owner.is_empty());
    let objects =
        objects.map(|it| ownership(On::AccountObject(it.key.clone()), &it.owner, it.created_on));
    let mut holders = vec![(
        ACCOUNT,
        "ACCOUNT".to_owned(),
        DEFAULT_DATABASE.to_owned(),
        Vec::from_iter(
            objects.chain(
                built_in_grants()
                    .iter()
                    .filter(|_| catalog.account.access_control != AccessControl::Off)
                    .cloned(),
            ),
        ),
    )];
    let databases = catalog.children(ACCOUNT);
    let containers = databases.flat_map(|it| [it].into_iter().chain(catalog.children(it.id)));
    holders.extend(containers.chain(catalog.contents(ACCOUNT)).map(|it| {
        (
            it.id,
            it.kind_name(),
            catalog.full_name(it),
            vec![ownership(On::Holder, &it.owner, it.created_on)],
        )
    }));

    let mut shown = Vec::new();
    for (holder, kind, name, owned) in holders {
        for grant in owned.into_iter().chain(catalog.grants_on(holder).iter().cloned()) {
            let (kind, name) = match &grant.on {
                On::Holder => (kind.clone(), name.clone()),
                On::Future(kind) => (kind.clone(), format!("{name}.<{kind}>")),
                On::AccountObject(key) => (key.kind.to_string(), catalog.account_name(key)),
            };
            shown.push(GrantRow { holder, grant, kind, name });
        }
    }
    shown
}

impl GrantRow {
    fn is_future(&self) -> bool {
        matches!(self.grant.on, On::Future(_))
    }
}

pub fn show_grants(cx: &StatementContext, filter: &GrantFilter) -> Result<Output> {
    let catalog = &cx.state()?.catalog;
    let mut rows = all_grants(&cx.rights(catalog));
    let key = |object| account::account_key(cx, catalog, object);
    let mut lists_members = false;
    match filter {
        GrantFilter::On(subject) => {
            let place = securable(cx, catalog, subject, Privilege::Any)?;
            rows.retain(|row| row.holder == place.holder && row.grant.on == place.on);
        }
        GrantFilter::To(grantee) => {
            let own = || Ok(AccountKey::new(AccountKind::User, &cx.session.login.user));
            let grantee = grantee.as_ref().map_or_else(own, key)?;
            rows.retain(|row| row.grant.grantee == grantee && !row.is_future());
        }
        GrantFilter::Of(role) => {
            let on = On::AccountObject(key(role)?);
            rows.retain(|row| row.grant.on == on && row.grant.role().is_some());
            lists_members = true;
        }
        GrantFilter::FutureIn(container) => {
            let holder = securable(cx, catalog, container, Privilege::Any)?.holder;
            rows.retain(|row| row.holder == holder && row.is_future());
        }
        GrantFilter::FutureTo(grantee) => {
            let grantee = key(grantee)?;
            rows.retain(|row| row.grant.grantee == grantee && row.is_future());
        }
    }
    let is_future = matches!(filter, GrantFilter::FutureIn(_) | GrantFilter::FutureTo(_));
    let is_user = matches!(filter, GrantFilter::To(to) if to.as_ref().is_none_or(|it| it.kind == AccountKind::User));
    let verb = if is_future { "grant" } else { "granted" };
    let mut listing = Listing::of(&rows).time("created_on", |row| row.grant.created_on);
    if !lists_members {
        listing = listing
            .text("privilege", |row| row.grant.privilege.to_string())
            .text(&format!("{verb}_on"), |row| row.kind.clone())
            .text("name", |row| row.name.clone());
    }
    if lists_members || is_user {
        listing = listing.text("role", |row| row.grant.role().is_some().then(|| row.name.clone()));
    }
    listing = listing
        .text(&format!("{verb}_to"), |row| row.grant.grantee.kind.to_string())
        .text("grantee_name", |row| catalog.account_name(&row.grant.grantee));
    if !lists_members {
        listing = listing.text("grant_option", |row| row.grant.with_option.to_string());
    }
    if !is_future {
        listing = listing.text("granted_by", |row| row.grant.granted_by.clone());
    }
    listing.finish()
}
