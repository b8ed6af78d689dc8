//! SHOW and DESCRIBE of warehouses, roles and users.

use snowmelt_catalog::{ACCOUNT, AccountObject, Catalog, DEFAULT_ROLE, On};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::statement::{AccountKind, AccountName, ShowFilter};
use snowmelt_types::Result;

use super::ddl::{OF_USERS, SUSPENDED, account_key, built_in, missing};
use crate::objects::listing::{filtered_by, scope_id, yes_or_no};
use crate::session::context::StatementContext;

/// An option as it was written, or else its default.
fn option<'a>(name: &'a str, default: &'a str) -> impl Fn(&AccountObject) -> String + 'a {
    move |object| object.options.get(name).map_or(default, String::as_str).to_owned()
}

fn flag<'a>(name: &'a str, default: &'a str) -> impl Fn(&AccountObject) -> String + 'a {
    move |object| option(name, default)(object).to_lowercase()
}

fn number(name: &str, default: u64) -> impl Fn(&AccountObject) -> Option<u64> + '_ {
    move |object| object.options.get(name).map_or(Some(default), |text| text.parse().ok())
}

fn category_of(integration: &AccountObject) -> &'static str {
    match integration.options.get("TYPE") {
        _ if integration.options.contains_key("CATALOG_SOURCE") => "CATALOG",
        Some(kind) if kind.eq_ignore_ascii_case("EXTERNAL_STAGE") => "STORAGE",
        _ => "NOTIFICATION",
    }
}

fn comment(object: &AccountObject) -> String {
    object.comment.clone().unwrap_or_default()
}

pub fn show_account_objects(
    cx: &StatementContext,
    kind: AccountKind,
    category: Option<&str>,
    filter: &ShowFilter,
) -> Result<Output> {
    let catalog = cx.database.state().catalog;
    let within = scope_id(cx, &catalog, filter.scope.as_ref())?;
    let unchanged = built_in().filter(|object| catalog.account_object(&object.key).is_none());
    let mut objects = Vec::from_iter(catalog.account_objects.values().cloned().chain(unchanged));
    let rights = cx.rights(&catalog);
    objects.retain(|it| {
        it.key.is(kind) && rights.sees_key(&it.key) && it.key.database.is_none_or(|id| id == within)
    });
    objects.retain(|it| category.is_none_or(|category| category == category_of(it)));
    objects.sort_by(|one, other| one.key.name.cmp(&other.key.name));
    list_account_objects(
        cx,
        &catalog,
        kind,
        &filtered_by(objects, filter, |object| &object.key.name)?,
    )
}

pub fn describe_account_object(cx: &StatementContext, name: &AccountName) -> Result<Output> {
    let catalog = cx.database.state().catalog;
    let object = super::ddl::find_seen(&cx.rights(&catalog), &account_key(cx, &catalog, name)?)
        .ok_or_else(|| missing(name))?;
    if !matches!(
        name.kind,
        AccountKind::User | AccountKind::Integration | AccountKind::ExternalVolume
    ) {
        return list_account_objects(cx, &catalog, name.kind, &[object]);
    }
    let mut rows = vec![("NAME", Some(&object.key.name)), ("COMMENT", object.comment.as_ref())];
    match name.kind {
        AccountKind::User => rows.extend(OF_USERS.iter().map(|it| (*it, object.options.get(*it)))),
        _ => rows.extend(object.options.iter().map(|(name, value)| (&**name, Some(value)))),
    }
    for (option, shown) in
        [("RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_FP"), ("RSA_PUBLIC_KEY_2", "RSA_PUBLIC_KEY_2_FP")]
    {
        rows.extend(object.credentials.keys.get(option).map(|key| (shown, Some(&key.fingerprint))));
    }
    Listing::of(&rows)
        .text("property", |(name, _)| name.to_string())
        .text("value", |(_, value)| value.cloned())
        .nulls(&["default", "description"])
        .finish()
}

fn list_account_objects(
    cx: &StatementContext,
    catalog: &Catalog,
    kind: AccountKind,
    objects: &[AccountObject],
) -> Result<Output> {
    let listing = Listing::of(objects);
    let name = |object: &AccountObject| object.key.name.clone();
    let listing = match kind {
        AccountKind::Warehouse => listing
            .text("name", name)
            .text("state", |object| match &*flag(SUSPENDED, "false")(object) {
                "true" => String::from("SUSPENDED"),
                _ => String::from("STARTED"),
            })
            .text("type", option("WAREHOUSE_TYPE", "STANDARD"))
            .text("size", option("WAREHOUSE_SIZE", "XSMALL"))
            .int("min_cluster_count", number("MIN_CLUSTER_COUNT", 1))
            .int("max_cluster_count", number("MAX_CLUSTER_COUNT", 1))
            .constant("is_default", "N")
            .text("is_current", |it| yes_or_no(cx.session.warehouse.as_ref() == Some(&it.key.name)))
            .int("auto_suspend", number("AUTO_SUSPEND", 600))
            .text("auto_resume", flag("AUTO_RESUME", "true"))
            .time("created_on", |object| object.created_on)
            .text("resource_monitor", option("RESOURCE_MONITOR", "null"))
            .text("scaling_policy", option("SCALING_POLICY", "STANDARD")),
        AccountKind::Integration => listing
            .text("name", name)
            .text("type", |it| {
                option("TYPE", if category_of(it) == "CATALOG" { "CATALOG" } else { "" })(it)
            })
            .text("enabled", flag("ENABLED", "true"))
            .time("created_on", |object| object.created_on),
        AccountKind::User => {
            let listing = listing
                .text("name", name)
                .time("created_on", |object| object.created_on)
                .text("login_name", |object| option("LOGIN_NAME", &object.key.name)(object))
                .text("display_name", |object| option("DISPLAY_NAME", &object.key.name)(object))
                .text("disabled", flag("DISABLED", "false"))
                .text("must_change_password", flag("MUST_CHANGE_PASSWORD", "false"))
                .text("has_password", |object| object.credentials.password.is_some().to_string());
            #[rustfmt::skip]
                let plain = [
                    "FIRST_NAME", "LAST_NAME", "EMAIL", "DEFAULT_WAREHOUSE", "DEFAULT_NAMESPACE",
                    "DEFAULT_ROLE", "DEFAULT_SECONDARY_ROLES", "TYPE",
                ];
            plain.iter().fold(listing, |it, name| it.text(&name.to_lowercase(), option(name, "")))
        }
        AccountKind::ResourceMonitor => listing
            .text("name", name)
            .text("credit_quota", |it| it.options.get("CREDIT_QUOTA").cloned())
            .constant("used_credits", "0")
            .text("frequency", option("FREQUENCY", "MONTHLY"))
            .text("start_time", option("START_TIMESTAMP", ""))
            .text("end_time", option("END_TIMESTAMP", ""))
            .text("triggers", option("TRIGGERS", ""))
            .text("notify_users", option("NOTIFY_USERS", ""))
            .time("created_on", |object| object.created_on),
        AccountKind::ExternalVolume => {
            listing.text("name", name).text("allow_writes", flag("ALLOW_WRITES", "true"))
        }
        AccountKind::SharedDatabase => listing.text("name", name),
        AccountKind::Role | AccountKind::DatabaseRole => {
            let grants = catalog.grants_on(ACCOUNT);
            let holders = |role: &AccountObject, users: bool| {
                let on = On::AccountObject(role.key.clone());
                let held = grants.iter().filter(|grant| grant.on == on);
                held.filter(|grant| grant.grantee.is(AccountKind::User) == users).count() as u64
            };
            let held = |role: &AccountObject| {
                let is_role = |on: &On| matches!(on, On::AccountObject(key) if key.kind.is_role());
                grants.iter().filter(|it| it.grantee == role.key && is_role(&it.on)).count() as u64
            };
            let is = |role: &AccountObject, name: &str| {
                yes_or_no(kind == AccountKind::Role && role.key.name == name)
            };
            listing
                .time("created_on", |role| role.created_on)
                .text("name", name)
                .text("is_default", |role| is(role, DEFAULT_ROLE))
                .text("is_current", |role| is(role, &cx.session.role))
                .int("assigned_to_users", |role| holders(role, true))
                .int("granted_to_roles", |role| holders(role, false))
                .int("granted_roles", held)
        }
    };
    listing.text("owner", |object| object.owner.clone()).text("comment", comment).finish()
}
