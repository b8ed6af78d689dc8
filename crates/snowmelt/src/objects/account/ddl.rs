//! Warehouses, roles and users. They are recorded and shown, and nothing depends on them: USE takes
//! any name, and a script may well mention those that exist only in its author's account.

use snowmelt_catalog::{AccountKey, AccountObject, Catalog, DEFAULT_ROLE, DEFAULT_USER, not_found};
use snowmelt_database::Edit;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    AccountAction, AccountKind, AccountName, AccountStatement, CreateMode, HIDDEN, Privilege,
};
use snowmelt_types::{Error, OptionValue, Result, Timestamp, quote_identifier};

use super::show::{describe_account_object, show_account_objects};
use crate::objects::access;
use crate::objects::comment::set_comment;
use crate::session::context::StatementContext;
use crate::session::settings::check_user_parameter;
use crate::session::status;

const ROLES: [&str; 6] =
    [DEFAULT_ROLE, "ORGADMIN", "PUBLIC", "SECURITYADMIN", "SYSADMIN", "USERADMIN"];

pub const SUSPENDED: &str = "INITIALLY_SUSPENDED";

#[rustfmt::skip]
const OF_WAREHOUSES: &[&str] = &[
    "AUTO_RESUME", "AUTO_SUSPEND", "ENABLE_QUERY_ACCELERATION", "GENERATION", SUSPENDED,
    "MAX_CLUSTER_COUNT", "MAX_CONCURRENCY_LEVEL", "MIN_CLUSTER_COUNT",
    "QUERY_ACCELERATION_MAX_SCALE_FACTOR", "RESOURCE_CONSTRAINT", "RESOURCE_MONITOR",
    "SCALING_POLICY", "STATEMENT_QUEUED_TIMEOUT_IN_SECONDS", "STATEMENT_TIMEOUT_IN_SECONDS",
    "WAIT_FOR_COMPLETION", "WAREHOUSE_SIZE", "WAREHOUSE_TYPE",
];

#[rustfmt::skip]
pub const OF_USERS: &[&str] = &[
    "DAYS_TO_EXPIRY", "DEFAULT_NAMESPACE", "DEFAULT_ROLE", "DEFAULT_SECONDARY_ROLES",
    "DEFAULT_WAREHOUSE", "DISABLED", "DISPLAY_NAME", "EMAIL", "FIRST_NAME", "LAST_NAME",
    "LOGIN_NAME", "MIDDLE_NAME", "MINS_TO_BYPASS_MFA", "MINS_TO_UNLOCK", "MUST_CHANGE_PASSWORD",
    "NETWORK_POLICY", "PASSWORD", "RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_2", "TYPE",
];

/// Those that every account has.
pub fn built_in() -> impl Iterator<Item = AccountObject> {
    let roles = ROLES.into_iter().map(|name| AccountKey::new(AccountKind::Role, name));
    roles.chain([AccountKey::new(AccountKind::User, DEFAULT_USER)]).map(|key| AccountObject {
        key,
        owner: String::new(),
        created_on: Timestamp(0),
        comment: None,
        options: Default::default(),
    })
}

pub fn find_account_object(catalog: &Catalog, key: &AccountKey) -> Option<AccountObject> {
    let stored = catalog.account_object(key).map(|(_, object)| object.clone());
    stored.or_else(|| built_in().find(|object| object.key == *key))
}

/// Every Snowflake account has these databases, so scripts grant on them without creating them.
pub fn is_snowflakes(catalog: &Catalog, database: &str) -> bool {
    ["SNOWFLAKE", "SNOWFLAKE_SAMPLE_DATA"].contains(&database)
        && catalog.own_database(database).is_err()
}

pub fn missing(object: &AccountName) -> Error {
    not_found(noun(object.kind), quote_identifier(&object.name))
}

fn noun(kind: AccountKind) -> &'static str {
    match kind {
        AccountKind::Warehouse => "Warehouse",
        AccountKind::Role => "Role",
        AccountKind::DatabaseRole => "Database role",
        AccountKind::User => "User",
        AccountKind::SharedDatabase => "Database",
        AccountKind::Integration => "Integration",
        AccountKind::ResourceMonitor => "Resource monitor",
    }
}

fn check_not_built_in(key: &AccountKey) -> Result<()> {
    if built_in().any(|object| object.key == *key) {
        let kind = noun(key.kind).to_lowercase();
        let name = quote_identifier(&key.name);
        return Err(Error::invalid(format!("The {kind} {name} is built in, and stays.")));
    }
    Ok(())
}

/// Sets an option, or else unsets it.
fn set(object: &mut AccountObject, name: &str, value: Option<&OptionValue>) -> Result<()> {
    let text = value.map(|value| value.as_text().map_or_else(|| value.to_string(), String::from));
    if name == "COMMENT" {
        object.comment = text;
        return Ok(());
    }
    if object.key.is(AccountKind::User) && !OF_USERS.contains(&name) {
        check_user_parameter(name, value)?;
    } else if object.key.is(AccountKind::Warehouse) && !OF_WAREHOUSES.contains(&name) {
        let error = Error::invalid(format!("{name} is not an option of this statement."));
        return Err(error.with_code("001420", "22023"));
    }
    match text {
        Some(text) => object.options.insert(name.into(), text),
        None => object.options.remove(name),
    };
    Ok(())
}

/// Says that a secret among the options was not kept.
fn noting_secrets(status: String, options: &[(String, OptionValue)]) -> String {
    match options.iter().any(|(_, value)| value.as_text() == Some(HIDDEN)) {
        true => status + " Passwords and keys are not stored, and nobody can log in with them.",
        false => status,
    }
}

/// Stores an account object, in place of any with its name.
pub fn put_account_object(edit: &mut Edit, object: AccountObject) {
    let id = edit.catalog.account_object(&object.key).map(|(id, _)| id);
    edit.catalog
        .account_objects
        .insert(id.unwrap_or_else(|| edit.database.store.new_table_id().0), object);
}

fn remove(catalog: &mut Catalog, key: &AccountKey, heir: Option<&AccountKey>) {
    if let Some((id, _)) = catalog.account_object(key) {
        catalog.account_objects.remove(&id);
    }
    catalog.move_grants(key, heir);
}

pub async fn account_statement(
    cx: &mut StatementContext,
    statement: &AccountStatement,
) -> Result<Output> {
    use AccountStatement as S;
    match statement {
        S::Describe(object) => return describe_account_object(cx, object),
        S::Show(kind, filter) => return show_account_objects(cx, *kind, filter),
        S::ShowGrants(filter) => return access::show_grants(cx, filter),
        S::Comment { on, if_exists, text } => {
            return set_comment(cx, on, *if_exists, text).await;
        }
        _ => {}
    }
    let mut edit = cx.edit().await;
    let status = match statement {
        S::Create { mode, object, options } => {
            create_account_object(cx, &mut edit, *mode, object, options)
        }
        S::Alter { object, if_exists, action } => {
            alter_account_object(cx, &mut edit, object, *if_exists, action)
        }
        S::Drop { object, if_exists } => {
            drop_account_object(cx, &mut edit.catalog, object, *if_exists)
        }
        S::Grant { grant, with_option } => access::grant(cx, &mut edit, grant, *with_option),
        S::Revoke { grant, only_option } => access::revoke(cx, &mut edit, grant, *only_option),
        S::Transfer { on, role, keeps_grants } => {
            access::transfer_ownership(cx, &mut edit, on, role, *keeps_grants)
        }
        _ => Err(Error::internal("a statement on the account that changes nothing")),
    }?;
    cx.commit(edit).await?;
    if let S::Create { object: AccountName { kind: AccountKind::Warehouse, name, .. }, .. } =
        statement
    {
        cx.session.warehouse = Some(name.clone());
    }
    Output::status(status)
}

pub fn account_key(
    cx: &StatementContext,
    catalog: &Catalog,
    object: &AccountName,
) -> Result<AccountKey> {
    let mut key = AccountKey::new(object.kind, &object.name);
    if let Some(database) = object.database.as_ref().filter(|it| is_snowflakes(catalog, it)) {
        key.name = format!("{database}.{}", quote_identifier(&object.name));
    } else if object.kind == AccountKind::DatabaseRole {
        key.database =
            Some(cx.resolve_database(catalog, object.database.as_ref(), Privilege::Usage)?.id);
    }
    Ok(key)
}

fn create_account_object(
    cx: &StatementContext,
    edit: &mut Edit,
    mode: CreateMode,
    name: &AccountName,
    options: &[(String, OptionValue)],
) -> Result<String> {
    let key = account_key(cx, &edit.catalog, name)?;
    match (find_account_object(&edit.catalog, &key), mode) {
        (Some(_), CreateMode::New) => {
            return Err(status::name_taken(noun(name.kind), &name.name));
        }
        (Some(_), CreateMode::IfNotExists) => return Ok(status::already_exists(&name.name)),
        (Some(_), CreateMode::OrReplace) => {
            check_not_built_in(&key)?;
            remove(&mut edit.catalog, &key, None);
        }
        _ => {}
    }
    let owner = cx.session.role.clone();
    let created_on = edit.now;
    let mut object =
        AccountObject { key, owner, created_on, comment: None, options: Default::default() };
    options.iter().try_for_each(|(name, value)| set(&mut object, name, Some(value)))?;
    put_account_object(edit, object);
    Ok(noting_secrets(status::created(noun(name.kind), &name.name), options))
}

fn alter_account_object(
    cx: &StatementContext,
    edit: &mut Edit,
    name: &AccountName,
    if_exists: bool,
    action: &AccountAction,
) -> Result<String> {
    let own = if name.kind == AccountKind::User {
        Some(DEFAULT_USER)
    } else {
        cx.session.warehouse.as_deref()
    };
    let written = Some(&*name.name).filter(|name| !name.is_empty()).or(own);
    let written =
        written.ok_or_else(|| Error::invalid("This session does not have a current warehouse."))?;
    let name = &AccountName { name: written.into(), ..name.clone() };
    let Some(mut object) =
        find_account_object(&edit.catalog, &account_key(cx, &edit.catalog, name)?)
    else {
        return match name.kind {
            _ if if_exists => Ok(status::DONE.into()),
            AccountKind::Warehouse | AccountKind::User => {
                Ok(format!("{} Nothing was changed.", missing(name).message()))
            }
            _ => Err(missing(name)),
        };
    };
    let mut status = String::from(status::DONE);
    match action {
        AccountAction::Set(options) => {
            options.iter().try_for_each(|(name, value)| set(&mut object, name, Some(value)))?;
            status = noting_secrets(status, options);
        }
        AccountAction::Unset(names) => {
            names.iter().try_for_each(|it| set(&mut object, it, None))?
        }
        AccountAction::Suspend => set(&mut object, SUSPENDED, Some(&OptionValue::Boolean(true)))?,
        AccountAction::Resume => set(&mut object, SUSPENDED, None)?,
        AccountAction::Rename(to) => {
            let key = AccountKey { name: to.name.clone(), ..object.key.clone() };
            check_not_built_in(&object.key)?;
            if find_account_object(&edit.catalog, &key).is_some() {
                return Err(status::name_taken(noun(to.kind), &to.name));
            }
            remove(&mut edit.catalog, &object.key, Some(&key));
            if to.kind == AccountKind::Role {
                edit.catalog.rename_owner(&object.key.name, &to.name);
            }
            object.key = key;
        }
    }
    put_account_object(edit, object);
    Ok(status)
}

fn drop_account_object(
    cx: &StatementContext,
    catalog: &mut Catalog,
    name: &AccountName,
    if_exists: bool,
) -> Result<String> {
    let key = account_key(cx, catalog, name)?;
    check_not_built_in(&key)?;
    match catalog.account_object(&key) {
        Some(_) => remove(catalog, &key, None),
        None if if_exists || name.kind == AccountKind::Warehouse => {
            return Ok(status::already_dropped(&name.name));
        }
        None => return Err(missing(name)),
    }
    Ok(status::dropped(&name.name))
}
