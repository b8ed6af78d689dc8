//! What a role may do and see. Every check of a privilege ends in [`Rights::require`].
//!
//! Rights are read off one catalog, so a grant or a revoke holds from the next statement. An error about
//! a hidden object comes from looking its name up where it does not exist, and so cannot differ from that
//! about a missing one.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use snowmelt_sql::bind::{Definer, Reader};
use snowmelt_sql::statement::{AccountKind, ObjectKind, Privilege};
use snowmelt_sql::write_identifier;
use snowmelt_types::{Error, ErrorKind, Namespace, QualifiedName, Result};

use crate::system_roles::{MANAGE_GRANTS, built_in_grants};
use crate::task_options::WAREHOUSE;
use crate::{
    ACCOUNT, AccountKey, Catalog, DEFAULT_USER, Disclosure, Grant, Kind, Object, On, Task,
};

/// The user of the work that objects do by themselves.
pub const SYSTEM_USER: &str = "SYSTEM";
const MAX_DENIALS: usize = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum AccessControl {
    #[default]
    Off,
    Report,
    Enforce,
}

/// Its JSON is part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Denial {
    pub user: String,
    pub role: String,
    pub message: String,
    /// The statement that would cure it.
    pub cure: String,
}

/// Those that REPORT has met in this process, by their cures.
#[derive(Default)]
pub struct Denials {
    pub all: Mutex<BTreeMap<String, Denial>>,
    pub has_news: AtomicBool,
}

/// A user with a primary role and secondary ones, under one catalog.
pub struct Rights<'c> {
    pub catalog: &'c Catalog,
    pub user: String,
    pub role: String,
    secondary: Vec<String>,
    active: OnceCell<Vec<AccountKey>>,
}

impl<'c> Rights<'c> {
    /// `secondary` is as USE SECONDARY ROLES writes it.
    pub fn new(catalog: &'c Catalog, user: &str, role: &str, secondary: &[String]) -> Self {
        Self {
            catalog,
            user: user.into(),
            role: role.into(),
            secondary: secondary.to_vec(),
            active: OnceCell::new(),
        }
    }

    pub fn of_owner(catalog: &'c Catalog, role: &str) -> Self {
        Self::new(catalog, SYSTEM_USER, role, &[])
    }

    /// Every role whose privileges count, and under ALL the user too.
    pub fn active(&self) -> &[AccountKey] {
        self.active.get_or_init(|| {
            let secondary = self.secondary.iter().filter_map(|name| match name.as_str() {
                "ALL" => Some(AccountKey::new(AccountKind::User, &self.user)),
                "NONE" => None,
                name => self.may_assume(name).then(|| AccountKey::role(name)),
            });
            self.catalog
                .roles_below([AccountKey::role(&self.role)].into_iter().chain(secondary).collect())
        })
    }

    /// Whether the user has the role. ADMIN has them all.
    pub fn may_assume(&self, role: &str) -> bool {
        self.user == DEFAULT_USER
            || self
                .catalog
                .roles_below(vec![AccountKey::new(AccountKind::User, &self.user)])
                .contains(&AccountKey::role(role))
    }

    pub fn has_role(&self, name: &str) -> bool {
        name == self.role
            || self.active().iter().any(|key| key.is(AccountKind::Role) && key.name == name)
    }

    pub fn reader(&self) -> Reader {
        let roles =
            self.active().iter().filter(|key| key.kind.is_role()).filter_map(|key| {
                match key.kind {
                    AccountKind::DatabaseRole => Some((
                        Some(self.catalog.get(key.database?)?.name.clone()),
                        key.name.clone(),
                    )),
                    _ => Some((None, key.name.clone())),
                }
            });
        let mut roles = Vec::from_iter(roles);
        roles.sort();
        Reader { user: self.user.clone(), role: self.role.clone(), roles }
    }

    /// The grants to active roles, on an object, on the account or on something of the account's.
    pub fn grants(&self, holder: crate::Id, on: &On) -> impl Iterator<Item = &Grant> {
        let built_in = built_in_grants().iter().filter(move |_| holder == ACCOUNT);
        built_in
            .chain(self.catalog.grants_on(holder))
            .filter(move |it| it.on == *on && self.active().contains(&it.grantee))
    }

    pub fn holds(&self, object: &Object, privilege: &Privilege) -> bool {
        let privilege = as_granted(object, privilege);
        let gives = |held: &Privilege| {
            *held == privilege
                || privilege == Privilege::Any
                || (held, &privilege) == (&Privilege::Operate, &Privilege::Monitor)
        };
        self.has_role(&object.owner)
            || self.grants(object.id, &On::Holder).any(|grant| gives(&grant.privilege))
            || gives(&Privilege::Usage)
                && self.active().iter().any(|role| role.database == Some(object.id))
    }

    pub fn holds_on_account(&self, privilege: &str) -> bool {
        let privilege = privilege.into();
        self.grants(ACCOUNT, &On::Holder).any(|grant| grant.privilege == privilege)
    }

    /// On a warehouse, a role, a user or an integration.
    pub fn holds_on(&self, key: &AccountKey, privilege: &Privilege) -> bool {
        use Privilege::{Any, Modify, Monitor, Operate};
        self.grants(ACCOUNT, &On::AccountObject(key.clone()))
            .any(|grant| grant.privilege == *privilege || *privilege == Any)
            || self
                .catalog
                .account_object(key)
                .is_some_and(|(_, object)| self.has_role(&object.owner))
            || key.is(AccountKind::Warehouse)
                && matches!(privilege, Any | Modify | Monitor | Operate)
                && self.holds_on_account("MANAGE WAREHOUSES")
    }

    /// Whether it has MANAGE GRANTS on the account, or on what holds the object.
    pub fn manages(&self, object: &Object) -> bool {
        let is_it = |grant: &Grant| matches!(&grant.privilege, Privilege::Other(text) if text == MANAGE_GRANTS);
        self.catalog
            .lineage(object)
            .map(|it| it.id)
            .chain([ACCOUNT])
            .any(|holder| self.grants(holder, &On::Holder).any(is_it))
    }

    /// Whether nothing would refuse it the privilege.
    pub fn may(&self, object: &Object, privilege: &Privilege) -> bool {
        !self.catalog.is_enforcing() || self.holds(object, privilege) && self.sees(object)
    }

    pub fn may_on_account(&self, privilege: &str) -> bool {
        !self.catalog.is_enforcing() || self.holds_on_account(privilege)
    }

    /// Whether it has some privilege on the object and on each of its containers.
    pub fn reaches(&self, object: &Object) -> bool {
        !self.catalog.is_enforcing()
            || self.catalog.lineage(object).all(|it| self.holds(it, &Privilege::Any))
    }

    pub fn sees(&self, object: &Object) -> bool {
        self.reaches(object) || self.manages(object)
    }

    pub fn sees_key(&self, key: &AccountKey) -> bool {
        !self.catalog.is_enforcing()
            || self.active().contains(key)
            || key.is(AccountKind::User) && key.name == self.user
            || self.holds_on(key, &Privilege::Any)
            || self.holds_on_account(MANAGE_GRANTS)
    }

    /// What it takes to read an object's definition.
    pub fn privilege_for_text(object: &Object) -> Privilege {
        let kind = object.object_kind();
        if object.properties.secure || kind == ObjectKind::Procedure || kind.is_policy() {
            Privilege::Ownership
        } else if kind == ObjectKind::DynamicTable {
            Privilege::Monitor
        } else {
            Privilege::Any
        }
    }

    pub fn reads_text(&self, object: &Object) -> bool {
        match Self::privilege_for_text(object) {
            Privilege::Any => true,
            needed => self.may(object, &needed),
        }
    }

    /// Whether it is secure, and its text is not for these rights.
    pub fn is_secret(&self, object: &Object) -> bool {
        object.properties.secure && !self.reads_text(object)
    }

    pub fn disclosure(self) -> Disclosure {
        let Self { catalog, user, role, secondary, .. } = self;
        Disclosure { catalog: catalog.clone(), user, role, secondary }
    }

    pub fn definer(&self, object: &Object) -> Definer {
        Definer {
            owner: object.owner.clone(),
            is_secure: object.properties.secure,
            is_secret: self.is_secret(object),
        }
    }

    /// The catalog with no object but those that pass the test, for listings.
    pub fn narrowed(&self, is_shown: impl Fn(&Self, &Object) -> bool) -> Catalog {
        let mut catalog = Catalog { is_narrowed: true, ..self.catalog.clone() };
        if catalog.is_enforcing() {
            for object in self.catalog.all().filter(|object| !is_shown(self, object)) {
                catalog.forget_name(object.id);
                catalog.objects.remove(&object.id);
                catalog.tasks.remove(&object.id);
            }
        }
        catalog
    }

    /// Those of the objects of one kind that it sees in a schema.
    pub fn names_in(&self, schema: &Namespace, kind: ObjectKind) -> Vec<String> {
        let objects =
            self.catalog.container_of(schema).into_iter().flat_map(|id| self.catalog.children(id));
        objects
            .filter(|it| it.object_kind() == kind && self.sees(it))
            .map(|it| it.short_name().into())
            .collect()
    }

    pub fn seen(&self) -> Catalog {
        self.narrowed(Self::sees)
    }

    /// What `find` gives, if it is visible and the privilege is held.
    pub fn look_up(
        &self,
        privilege: &Privilege,
        find: impl Fn(&Catalog) -> Result<&Arc<Object>>,
    ) -> Result<&'c Arc<Object>> {
        match find(self.catalog) {
            Ok(object) if self.sees(object) => self.authorize(object, privilege).map(|()| object),
            Err(error) if !self.catalog.is_enforcing() => Err(error),
            _ => Err(find(&self.seen()).err().map_or_else(hidden, or_not_authorized)),
        }
    }

    pub fn resolve(
        &self,
        kind: ObjectKind,
        name: &QualifiedName,
        privilege: &Privilege,
    ) -> Result<&'c Arc<Object>> {
        self.look_up(privilege, |catalog| catalog.object_in(kind, name))
    }

    /// Under ENFORCE, fails unless the test is met. Under REPORT, notes the denial: a message and its cure.
    pub fn require(
        &self,
        is_met: impl FnOnce() -> bool,
        denial: impl FnOnce() -> (String, String),
    ) -> Result<()> {
        if self.catalog.account.access_control == AccessControl::Off || is_met() {
            return Ok(());
        }
        let (message, cure) = denial();
        if self.catalog.is_enforcing() {
            return Err(
                Error::new(ErrorKind::Denied, message).with_hint(format!("This cures it: {cure}"))
            );
        }
        let Denials { all, has_news } = &*self.catalog.new_denials;
        let mut all = all.lock();
        if all.len() < MAX_DENIALS && !all.contains_key(&cure) {
            all.insert(
                cure.clone(),
                Denial { user: self.user.clone(), role: self.role.clone(), message, cure },
            );
            has_news.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// `on` is as GRANT would write it.
    pub fn lacks(&self, privilege: &Privilege, on: &str) -> (String, String) {
        let role = write_identifier(&self.role);
        let others =
            if self.secondary.iter().any(|it| it != "NONE") { " or a secondary role" } else { "" };
        let copy = if *privilege == Privilege::Ownership { " COPY CURRENT GRANTS" } else { "" };
        (
            format!(
                "Insufficient privileges: the role {role}{others} must have {privilege} granted on {on}."
            ),
            format!("GRANT {privilege} ON {on} TO ROLE {role}{copy}"),
        )
    }

    pub fn authorize(&self, object: &Object, privilege: &Privilege) -> Result<()> {
        if self.catalog.account.access_control == AccessControl::Off {
            return Ok(());
        }
        if !self.sees(object) {
            return Err(hidden());
        }
        let on = |it: &Object| self.catalog.subject(it);
        // Only REPORT gets here with a container out of sight.
        for above in self.catalog.lineage(object).skip(1).filter(|_| !self.catalog.is_enforcing()) {
            self.require(
                || self.holds(above, &Privilege::Any) || self.manages(above),
                || self.lacks(&Privilege::Usage, &on(above)),
            )?;
        }
        let is_met = || {
            self.holds(object, privilege) || *privilege == Privilege::Any && self.manages(object)
        };
        self.require(is_met, || {
            let named = if *privilege == Privilege::Any {
                least_privilege(object.object_kind())
            } else {
                privilege.clone()
            };
            self.lacks(&as_granted(object, &named), &on(object))
        })
    }

    pub fn authorize_account(&self, privilege: &str) -> Result<()> {
        self.require(
            || self.holds_on_account(privilege),
            || self.lacks(&privilege.into(), "ACCOUNT"),
        )
    }

    pub fn authorize_on(&self, key: &AccountKey, privilege: &Privilege) -> Result<()> {
        self.require(
            || self.holds_on(key, privilege),
            || self.lacks(privilege, &self.catalog.account_subject(key)),
        )
    }

    pub fn require_role(&self, needed: &str) -> Result<()> {
        self.require(|| self.has_role(needed), || {
            let (role, needed) = (write_identifier(&self.role), write_identifier(needed));
            (format!("Insufficient privileges: this takes the role {needed}, which {role} does not hold."), format!("GRANT ROLE {needed} TO ROLE {role}"))
        })
    }

    /// For what an owner's work may never do, whatever it is granted.
    pub fn forbid_to_owner(&self, what: &str) -> Result<()> {
        self.require(
            || false,
            || {
                (
                    format!("{what} is not allowed in a task, or with owner's rights."),
                    format!(
                        "-- Take {what} out of the tasks and procedures of {}",
                        write_identifier(&self.role)
                    ),
                )
            },
        )
    }

    /// A warehouse need not exist, and one that does not needs no privilege.
    pub fn authorize_warehouse(&self, name: Option<&str>) -> Result<()> {
        let key = name.map(|name| AccountKey::new(AccountKind::Warehouse, name));
        key.filter(|key| {
            self.catalog.account.access_control != AccessControl::Off
                && self.catalog.account_object(key).is_some()
        })
        .map_or(Ok(()), |key| self.authorize_on(&key, &Privilege::Usage))
    }

    /// The warehouse of a task or an alert, or else the right to do without one.
    pub fn authorize_compute(&self, task: &Task) -> Result<()> {
        match task.definition.option(WAREHOUSE) {
            None => {
                self.authorize_account(&format!("EXECUTE MANAGED {}", task.object.object_kind()))
            }
            named => self.authorize_warehouse(named),
        }
    }

    /// Fails unless the owner of a task or an alert may run it.
    pub fn check_runnable(catalog: &Catalog, task: &Task) -> Result<()> {
        let owner = Rights::of_owner(catalog, &task.object.owner);
        let kind = task.object.object_kind();
        let containers = || {
            catalog.lineage(&task.object).skip(1).try_for_each(|it| {
                owner.require(
                    || owner.holds(it, &Privilege::Usage),
                    || owner.lacks(&Privilege::Usage, &catalog.subject(it)),
                )
            })
        };
        let checked = owner
            .authorize_account(&format!("EXECUTE {kind}"))
            .and_then(|()| owner.authorize_compute(task))
            .and_then(|()| containers());
        checked.map_err(|error| {
            error
                .context(format_args!("Its owner cannot run the {}", kind.noun().to_lowercase()))
                .with_code("091089", "23001")
        })
    }
}

/// An external stage has one privilege for both reading and writing.
fn as_granted(object: &Object, privilege: &Privilege) -> Privilege {
    let is_external = matches!(&object.kind, Kind::Stage(stage) if stage.url.is_some());
    if is_external && matches!(privilege, Privilege::Read | Privilege::Write) {
        Privilege::Usage
    } else {
        privilege.clone()
    }
}

/// The least that makes an object visible.
fn least_privilege(kind: ObjectKind) -> Privilege {
    use ObjectKind::*;
    match kind {
        Table | View | ExternalTable => Privilege::References,
        Stream => Privilege::Select,
        DynamicTable | Pipe | Task | Alert | Source => Privilege::Monitor,
        Stage | Tag => Privilege::Read,
        MaskingPolicy | RowAccessPolicy => "APPLY".into(),
        Secret | Procedure | Function | Sequence | FileFormat | Schema | Database => {
            Privilege::Usage
        }
    }
}

fn hidden() -> Error {
    Error::new(ErrorKind::NotFound, "An object that this needs does not exist or not authorized.")
}

/// In Snowflake's words, by which dbt knows a missing table.
pub fn or_not_authorized(error: Error) -> Error {
    let Some(subject) = error.message().strip_suffix("does not exist.") else { return error };
    let reworded = format!("{subject}does not exist or not authorized.");
    error.hint().into_iter().fold(Error::new(ErrorKind::NotFound, reworded), Error::with_hint)
}
