//! Warehouses, roles and users. They are recorded and shown, and nothing depends on them: USE takes
//! any name, and a script may well mention those that exist only in its author's account.

use snowmelt_sql::statement::{
    AccountStatement, CreateMode, HIDDEN, LabelAction, LabelKind, LabelName,
};
use snowmelt_types::{Error, OptionValue, Result, Timestamp, quote_identifier};

use super::settings::check_user_parameter;
use super::{Context, status};
use crate::catalog::{Catalog, DEFAULT_ROLE, DEFAULT_USER, Label, LabelKey, not_found};
use crate::database::Edit;
use crate::output::Output;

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
pub fn built_in() -> impl Iterator<Item = Label> {
    let roles = ROLES.into_iter().map(|name| LabelKey::new(LabelKind::Role, name));
    roles.chain([LabelKey::new(LabelKind::User, DEFAULT_USER)]).map(|key| Label {
        key,
        owner: String::new(),
        created_on: Timestamp(0),
        comment: None,
        options: Default::default(),
    })
}

pub fn find(catalog: &Catalog, key: &LabelKey) -> Option<Label> {
    let stored = catalog.label(key).map(|(_, label)| label.clone());
    stored.or_else(|| built_in().find(|label| label.key == *key))
}

/// Every Snowflake account has these databases, so scripts grant on them without creating them.
pub fn is_snowflakes(catalog: &Catalog, database: &str) -> bool {
    ["SNOWFLAKE", "SNOWFLAKE_SAMPLE_DATA"].contains(&database)
        && catalog.database(database).is_err()
}

pub fn missing(label: &LabelName) -> Error {
    not_found(noun(label.kind), quote_identifier(&label.name))
}

fn noun(kind: LabelKind) -> &'static str {
    match kind {
        LabelKind::Warehouse => "Warehouse",
        LabelKind::Role => "Role",
        LabelKind::DatabaseRole => "Database role",
        LabelKind::User => "User",
        LabelKind::Integration => "Integration",
    }
}

fn check_not_built_in(key: &LabelKey) -> Result<()> {
    if built_in().any(|label| label.key == *key) {
        let (kind, name) = (key.kind.to_lowercase(), quote_identifier(&key.name));
        return Err(Error::invalid(format!("The {kind} {name} is built in, and stays.")));
    }
    Ok(())
}

/// Sets an option, or else unsets it.
fn set(label: &mut Label, name: &str, value: Option<&OptionValue>) -> Result<()> {
    let text = value.map(|value| value.as_text().map_or_else(|| value.to_string(), String::from));
    if name == "COMMENT" {
        label.comment = text;
        return Ok(());
    }
    if label.key.is(LabelKind::User) && !OF_USERS.contains(&name) {
        check_user_parameter(name, value)?;
    } else if label.key.is(LabelKind::Warehouse) && !OF_WAREHOUSES.contains(&name) {
        let error = Error::invalid(format!("{name} is not an option of this statement."));
        return Err(error.with_code("001420", "22023"));
    }
    match text {
        Some(text) => label.options.insert(name.into(), text),
        None => label.options.remove(name),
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

/// Stores a label, in place of any with its name.
pub fn put(edit: &mut Edit, label: Label) {
    let id = edit.catalog.label(&label.key).map(|(id, _)| id);
    edit.catalog.labels.insert(id.unwrap_or_else(|| edit.database.store.new_table_id().0), label);
}

fn remove(catalog: &mut Catalog, key: &LabelKey, heir: Option<&LabelKey>) {
    if let Some((id, _)) = catalog.label(key) {
        catalog.labels.remove(&id);
    }
    catalog.move_grants(key, heir);
}

impl Context {
    pub(super) async fn account_statement(
        &mut self,
        statement: &AccountStatement,
    ) -> Result<Output> {
        use AccountStatement as S;
        match statement {
            S::Describe(label) => return self.describe_label(label),
            S::Show(kind, filter) => return self.show_labels(*kind, filter),
            S::ShowGrants(filter) => return self.show_grants(filter),
            S::Comment { on, if_exists, text } => return self.comment(on, *if_exists, text).await,
            _ => {}
        }
        let mut edit = self.edit().await;
        let status = match statement {
            S::Create { mode, label, options } => {
                self.create_label(&mut edit, *mode, label, options)
            }
            S::Alter { label, if_exists, action } => {
                self.alter_label(&mut edit, label, *if_exists, action)
            }
            S::Drop { label, if_exists } => self.drop_label(&mut edit.catalog, label, *if_exists),
            S::Grant { grant, with_option } => self.grant(&mut edit, grant, *with_option),
            S::Revoke { grant, only_option } => self.revoke(&mut edit, grant, *only_option),
            S::Transfer { on, role, keeps_grants } => {
                self.transfer(&mut edit, on, role, *keeps_grants)
            }
            _ => Err(Error::internal("a statement on the account that changes nothing")),
        }?;
        self.commit(edit).await?;
        if let S::Create { label: LabelName { kind: LabelKind::Warehouse, name, .. }, .. } =
            statement
        {
            self.warehouse = Some(name.clone());
        }
        Output::status(status)
    }

    pub(super) fn label_key(&self, catalog: &Catalog, label: &LabelName) -> Result<LabelKey> {
        let mut key = LabelKey::new(label.kind, &label.name);
        if let Some(database) = label.database.as_ref().filter(|it| is_snowflakes(catalog, it)) {
            key.name = format!("{database}.{}", quote_identifier(&label.name));
        } else if label.kind == LabelKind::DatabaseRole {
            key.database = Some(catalog.database(self.database_name(label.database.as_ref())?)?.id);
        }
        Ok(key)
    }

    fn create_label(
        &self,
        edit: &mut Edit,
        mode: CreateMode,
        name: &LabelName,
        options: &[(String, OptionValue)],
    ) -> Result<String> {
        let key = self.label_key(&edit.catalog, name)?;
        match (find(&edit.catalog, &key), mode) {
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
        let (owner, created_on) = (self.role.clone(), edit.now);
        let mut label =
            Label { key, owner, created_on, comment: None, options: Default::default() };
        options.iter().try_for_each(|(name, value)| set(&mut label, name, Some(value)))?;
        put(edit, label);
        Ok(noting_secrets(status::created(noun(name.kind), &name.name), options))
    }

    fn alter_label(
        &self,
        edit: &mut Edit,
        name: &LabelName,
        if_exists: bool,
        action: &LabelAction,
    ) -> Result<String> {
        let own = if name.kind == LabelKind::User {
            Some(DEFAULT_USER)
        } else {
            self.warehouse.as_deref()
        };
        let written = Some(&*name.name).filter(|name| !name.is_empty()).or(own);
        let written = written
            .ok_or_else(|| Error::invalid("This session does not have a current warehouse."))?;
        let name = &LabelName { name: written.into(), ..name.clone() };
        let Some(mut label) = find(&edit.catalog, &self.label_key(&edit.catalog, name)?) else {
            return match name.kind {
                _ if if_exists => Ok(status::DONE.into()),
                LabelKind::Warehouse | LabelKind::User => {
                    Ok(format!("{} Nothing was changed.", missing(name).message()))
                }
                _ => Err(missing(name)),
            };
        };
        let mut status = String::from(status::DONE);
        match action {
            LabelAction::Set(options) => {
                options.iter().try_for_each(|(name, value)| set(&mut label, name, Some(value)))?;
                status = noting_secrets(status, options);
            }
            LabelAction::Unset(names) => {
                names.iter().try_for_each(|it| set(&mut label, it, None))?
            }
            LabelAction::Suspend => set(&mut label, SUSPENDED, Some(&OptionValue::Boolean(true)))?,
            LabelAction::Resume => set(&mut label, SUSPENDED, None)?,
            LabelAction::Rename(to) => {
                let key = LabelKey { name: to.name.clone(), ..label.key.clone() };
                check_not_built_in(&label.key)?;
                if find(&edit.catalog, &key).is_some() {
                    return Err(status::name_taken(noun(to.kind), &to.name));
                }
                remove(&mut edit.catalog, &label.key, Some(&key));
                if to.kind == LabelKind::Role {
                    edit.catalog.rename_owner(&label.key.name, &to.name);
                }
                label.key = key;
            }
        }
        put(edit, label);
        Ok(status)
    }

    fn drop_label(
        &self,
        catalog: &mut Catalog,
        name: &LabelName,
        if_exists: bool,
    ) -> Result<String> {
        let key = self.label_key(catalog, name)?;
        check_not_built_in(&key)?;
        match catalog.label(&key) {
            Some(_) => remove(catalog, &key, None),
            None if if_exists || name.kind == LabelKind::Warehouse => {
                return Ok(status::already_dropped(&name.name));
            }
            None => return Err(missing(name)),
        }
        Ok(status::dropped(&name.name))
    }
}
