//! Warehouses, roles and users. Unless access control is enforced, USE takes any name, since a script may
//! well mention those that exist only in its author's account.

use snowmelt_catalog::{
    AccessControl, AccountKey, AccountObject, BUILT_IN_ROLES, Catalog, DEFAULT_USER, Rights,
    TaskSuspension, not_found,
};
use snowmelt_database::Edit;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::{
    AccountAction, AccountKind, AccountName, AccountStatement, CreateMode, HIDDEN, Privilege,
    SECRETS, is_kept_secret,
};
use snowmelt_types::{Error, OptionValue, Result, Timestamp, quote_identifier};

use super::show::{describe_account_object, show_account_objects};
use super::{credentials, tokens};
use crate::objects::comment::set_comment;
use crate::objects::{access, iceberg};
use crate::session::context::StatementContext;
use crate::session::settings::check_user_parameter;
use crate::session::status;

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
    let roles = BUILT_IN_ROLES.into_iter().map(|name| AccountKey::new(AccountKind::Role, name));
    roles
        .chain([AccountKey::new(AccountKind::User, DEFAULT_USER)])
        .map(|key| blank(key, "", Timestamp(0)))
}

pub fn blank(key: AccountKey, owner: &str, created_on: Timestamp) -> AccountObject {
    AccountObject {
        key,
        owner: owner.into(),
        created_on,
        comment: None,
        options: Default::default(),
        credentials: Default::default(),
        secrets: Default::default(),
    }
}

/// One that is hidden is as one that does not exist.
pub fn find_seen(rights: &Rights, key: &AccountKey) -> Option<AccountObject> {
    find_account_object(rights.catalog, key).filter(|_| rights.sees_key(key))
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
        AccountKind::ExternalVolume => "External volume",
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
    if is_kept_secret(name) {
        object.secrets.0.extend(text.clone().map(|text| (name.into(), text)));
    }
    let text = text.map(|text| {
        if SECRETS.contains(&name) || is_kept_secret(name) { HIDDEN.into() } else { text }
    });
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

/// Sets options, and says in `status` if a secret among them was not kept.
fn set_all(
    catalog: &Catalog,
    object: &mut AccountObject,
    options: &[(String, OptionValue)],
    status: String,
) -> Result<String> {
    // A volume's locations are replaced as a whole, and anything else option by option.
    if options.iter().any(|(name, _)| name.starts_with("STORAGE_LOCATIONS.")) {
        [&mut object.options, &mut object.secrets.0]
            .into_iter()
            .for_each(|old| old.retain(|name, _| !name.starts_with("STORAGE_LOCATIONS.")));
    }
    options.iter().try_for_each(|(name, value)| set(object, name, Some(value)))?;
    if catalog.is_enforcing() && object.key.is(AccountKind::User) {
        return credentials::set_credentials(catalog, object, options).map(|()| status);
    }
    let secrets = Vec::from_iter(
        options.iter().map(|(name, _)| name).filter(|name| SECRETS.contains(&name.as_str())),
    );
    // What was to be replaced must not work again later.
    secrets.iter().for_each(|name| credentials::unset_credential(object, name));
    Ok(if secrets.is_empty() {
        status
    } else {
        status + " Passwords and keys are not stored, and nobody can log in with them."
    })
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
        S::Show(kind, filter) => return show_account_objects(cx, *kind, None, filter),
        S::ShowIntegrations(category, filter) => {
            return show_account_objects(cx, AccountKind::Integration, Some(category), filter);
        }
        S::ShowGrants(filter) => return access::show_grants(cx, filter),
        S::ShowTokens(user) => return tokens::show_tokens(cx, user),
        S::Alter { object, if_exists, action: AccountAction::Token(name, action) } => {
            return tokens::alter_token(cx, object, *if_exists, name, action).await;
        }
        S::Comment { on, if_exists, text } => {
            return set_comment(cx, on, *if_exists, text).await;
        }
        _ => {}
    }
    let mut edit = cx.edit().await;
    let status = match statement {
        S::Create { mode, object, options } => {
            create_account_object(cx, &mut edit, *mode, object, &options.0)
        }
        S::Alter { object, if_exists, action } => {
            alter_account_object(cx, &mut edit, object, *if_exists, action)
        }
        S::Drop { object, if_exists } => {
            drop_account_object(cx, &mut edit.catalog, object, *if_exists)
        }
        S::Grant { grant, with_option } => access::grant(cx, &mut edit, grant, *with_option),
        S::Revoke { grant, only_option, cascades } => {
            access::revoke(cx, &mut edit, grant, *only_option, *cascades)
        }
        S::Transfer { on, role, keeps_grants } => {
            access::transfer_ownership(cx, &mut edit, on, role, *keeps_grants)
        }
        _ => Err(Error::internal("a statement on the account that changes nothing")),
    }?;
    cx.commit(edit).await?;
    if let S::Create { object: AccountName { kind: AccountKind::Warehouse, name, .. }, .. } =
        statement
        && cx.rights(&cx.database.state().catalog).authorize_warehouse(Some(name)).is_ok()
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
            Some(cx.resolve_database(catalog, object.database.as_ref(), Privilege::Any)?.id);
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
    let before = edit.catalog.clone();
    let rights = cx.rights(&before);
    match key.database.and_then(|id| before.get(id)) {
        Some(database) => rights.authorize(database, &Privilege::CreateDatabaseRole)?,
        None => rights.authorize_account(&format!("CREATE {}", noun(key.kind).to_uppercase()))?,
    }
    let mut object = blank(key.clone(), &cx.session.role, edit.now);
    match (find_account_object(&before, &key), mode) {
        (Some(_), CreateMode::New) => return Err(status::name_taken(noun(name.kind), &name.name)),
        (Some(_), CreateMode::IfNotExists) => return Ok(status::already_exists(&name.name)),
        (Some(_), CreateMode::OrReplace) => drop_existing(cx, &mut edit.catalog, &key)?,
        (Some(old), CreateMode::OrAlter) if before.account.access_control != AccessControl::Off => {
            rights.authorize_on(&key, &Privilege::Ownership)?;
            object = AccountObject { owner: old.owner, credentials: old.credentials, ..object };
        }
        _ => {}
    }
    let status =
        set_all(&edit.catalog, &mut object, options, status::created(noun(name.kind), &name.name))?;
    iceberg::check_definition(cx, None, &mut object)?;
    put_account_object(edit, object);
    Ok(status)
}

/// What an ALTER takes. `None` for what users may set for themselves.
fn privilege_to_alter(
    cx: &StatementContext,
    key: &AccountKey,
    action: &AccountAction,
) -> Option<Privilege> {
    let names = match action {
        AccountAction::Set(options) => {
            Vec::from_iter(options.0.iter().map(|(name, _)| name.as_str()))
        }
        AccountAction::Unset(names) => names.iter().map(String::as_str).collect(),
        AccountAction::Suspend | AccountAction::Resume => return Some(Privilege::Operate),
        AccountAction::Rename(_) | AccountAction::Token(..) => return Some(Privilege::Ownership),
    };
    let session = &cx.session;
    let is_own = key.name == session.login.user
        && !session.has_owners_rights
        && session.login.token.is_none();
    let is_personal = |name: &&str| {
        name.starts_with("DEFAULT_")
            || *name == "PASSWORD"
            || *name != "COMMENT" && !OF_USERS.contains(name)
    };
    match key.kind {
        AccountKind::Warehouse | AccountKind::ResourceMonitor => Some(Privilege::Modify),
        AccountKind::User if is_own && names.iter().all(is_personal) => None,
        AccountKind::User if names.iter().all(|name| name.starts_with("RSA_")) => {
            Some(tokens::MODIFY_METHODS.into())
        }
        _ => Some(Privilege::Ownership),
    }
}

fn alter_account_object(
    cx: &StatementContext,
    edit: &mut Edit,
    name: &AccountName,
    if_exists: bool,
    action: &AccountAction,
) -> Result<String> {
    let own = if name.kind == AccountKind::User {
        Some(&*cx.session.login.user)
    } else {
        cx.session.warehouse.as_deref()
    };
    let written = Some(&*name.name).filter(|name| !name.is_empty()).or(own);
    let written =
        written.ok_or_else(|| Error::invalid("This session does not have a current warehouse."))?;
    let name = &AccountName { name: written.into(), ..name.clone() };
    let Some(mut object) =
        find_seen(&cx.rights(&edit.catalog), &account_key(cx, &edit.catalog, name)?)
    else {
        return match name.kind {
            _ if if_exists => Ok(status::DONE.into()),
            AccountKind::Warehouse | AccountKind::User if !edit.catalog.is_enforcing() => {
                Ok(format!("{} Nothing was changed.", missing(name).message()))
            }
            _ => Err(missing(name)),
        };
    };
    if let Some(privilege) = privilege_to_alter(cx, &object.key, action) {
        let rights = cx.rights(&edit.catalog);
        // Those that are built in have no owner.
        if object.owner.is_empty() {
            rights.require_role(snowmelt_catalog::DEFAULT_ROLE)?
        } else {
            rights.authorize_on(&object.key, &privilege)?
        }
    }
    let mut status = String::from(status::DONE);
    match action {
        AccountAction::Set(options) => {
            status = set_all(&edit.catalog, &mut object, &options.0, status)?
        }
        AccountAction::Unset(names) => {
            for name in names {
                set(&mut object, name, None)?;
                credentials::unset_credential(&mut object, name);
            }
        }
        AccountAction::Token(..) => {
            return Err(Error::internal("a token has a handler of its own"));
        }
        AccountAction::Suspend => set(&mut object, SUSPENDED, Some(&OptionValue::Boolean(true)))?,
        AccountAction::Resume => set(&mut object, SUSPENDED, None)?,
        AccountAction::Rename(to) => {
            let key = AccountKey { name: to.name.clone(), ..object.key.clone() };
            check_not_built_in(&object.key)?;
            iceberg::check_not_in_use(&edit.catalog, &object.key)?;
            if find_account_object(&edit.catalog, &key).is_some() {
                return Err(status::name_taken(noun(to.kind), &to.name));
            }
            let id = edit.catalog.account_object(&object.key).map(|(id, _)| id);
            remove(&mut edit.catalog, &object.key, Some(&key));
            if to.kind == AccountKind::Role {
                edit.catalog.rename_owner(&object.key.name, &to.name);
            }
            object.key = key;
            // It keeps its id, by which a user has its stage.
            edit.catalog.account_objects.extend(id.map(|id| (id, object.clone())));
        }
    }
    credentials::check_login_name(&edit.catalog, &object)?;
    iceberg::check_definition(
        cx,
        find_account_object(&edit.before.catalog, &object.key).as_ref(),
        &mut object,
    )?;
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
    match find_seen(&cx.rights(catalog), &key) {
        Some(_) => drop_existing(cx, catalog, &key)?,
        None if if_exists || name.kind == AccountKind::Warehouse => {
            return Ok(status::already_dropped(&name.name));
        }
        None => return Err(missing(name)),
    }
    Ok(status::dropped(&name.name))
}

/// What a role owned goes to the role that drops it, and what it granted is revoked.
fn drop_existing(cx: &StatementContext, catalog: &mut Catalog, key: &AccountKey) -> Result<()> {
    check_not_built_in(key)?;
    cx.rights(catalog).authorize_on(key, &Privilege::Ownership)?;
    iceberg::check_not_in_use(catalog, key)?;
    if catalog.is_enforcing() && key.is(AccountKind::Role) {
        if key.name == cx.session.role {
            return Err(Error::invalid("The current primary role cannot be dropped."));
        }
        access::revoke_made_by(catalog, &key.name)?;
        let now = cx.database.clock.now();
        for task in catalog.tasks().clone().values().filter(|task| task.object.owner == key.name) {
            catalog.update_task(task.id, |it| it.suspend(TaskSuspension::GrantOwnership, now));
        }
        catalog.rename_owner(&key.name, &cx.session.role);
    }
    remove(catalog, key, None);
    Ok(())
}
