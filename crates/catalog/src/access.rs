//! Who may do what: grants, and the roles, users and warehouses of the account.
//!
//! [`Rights`](crate::Rights) decides by them. The JSON of these types is part of the stored format.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_sql::statement::{AccessOptions, AccountKind, Privilege};
use snowmelt_types::{Timestamp, quote_identifier};

use crate::Catalog;
use crate::object::{ACCOUNT, Id};

/// A warehouse, a role or a user.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AccountObject {
    #[serde(flatten)]
    pub key: AccountKey,
    pub owner: String,
    pub created_on: Timestamp,
    pub comment: Option<String>,
    #[serde(default)]
    pub options: BTreeMap<String, String>,
    /// Apart from the options, whose masked text must never let anyone in.
    #[serde(default)]
    pub credentials: crate::Credentials,
    /// What an integration or a volume shows to another system.
    #[serde(default, skip_serializing_if = "AccessOptions::is_empty")]
    pub secrets: AccessOptions,
}

impl AccountObject {
    /// Its options, with the real values of those that are secret.
    pub fn access(&self) -> AccessOptions {
        AccessOptions(self.options.clone().into_iter().chain(self.secrets.0.clone()).collect())
    }
}

/// What names an account object, which need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AccountKey {
    #[serde(default)]
    pub kind: AccountKind,
    /// That of a database role.
    pub database: Option<Id>,
    pub name: String,
}

impl AccountKey {
    pub fn new(kind: AccountKind, name: &str) -> Self {
        Self { kind, database: None, name: name.into() }
    }

    pub fn role(name: &str) -> Self {
        Self::new(AccountKind::Role, name)
    }

    pub fn is(&self, kind: AccountKind) -> bool {
        self.kind == kind
    }
}

/// It is kept with an object or the account: its *holder*.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub privilege: Privilege,
    pub on: On,
    pub grantee: AccountKey,
    pub with_option: bool,
    pub granted_by: String,
    pub created_on: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum On {
    Holder,
    /// The objects of this kind that the holder will be given.
    Future(String),
    /// The holder is the account. The stored format has another name for this.
    #[serde(rename = "label")]
    AccountObject(AccountKey),
}

impl Grant {
    /// The role that it gives, if that is what it does.
    pub fn role(&self) -> Option<&AccountKey> {
        let On::AccountObject(key) = &self.on else { return None };
        (key.kind.is_role() && self.privilege == Privilege::Usage).then_some(key)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (&self.privilege, &self.on, &self.grantee) == (&other.privilege, &other.on, &other.grantee)
    }
}

impl Catalog {
    pub fn is_enforcing(&self) -> bool {
        self.account.access_control == crate::AccessControl::Enforce
    }

    /// These roles or users, PUBLIC, and every role that was granted to any of them, to any depth.
    pub fn roles_below(&self, mut roles: Vec<AccountKey>) -> Vec<AccountKey> {
        let members = self.members.get_or_init(|| {
            let mut members = foldhash::HashMap::<_, Vec<_>>::default();
            for grant in crate::built_in_grants().iter().chain(self.grants_on(ACCOUNT)) {
                members.entry(grant.grantee.clone()).or_default().extend(grant.role().cloned());
            }
            members
        });
        let public = AccountKey::role("PUBLIC");
        if !roles.contains(&public) {
            roles.push(public);
        }
        let mut done = 0;
        while let Some(next) = roles.get(done) {
            for role in members.get(next).into_iter().flatten() {
                if !roles.contains(role) {
                    roles.push(role.clone());
                }
            }
            done += 1;
        }
        roles
    }

    pub fn account_object(&self, key: &AccountKey) -> Option<(Id, &AccountObject)> {
        self.account_objects
            .iter()
            .find(|(_, object)| object.key == *key)
            .map(|(id, object)| (*id, object))
    }

    pub fn account_name(&self, key: &AccountKey) -> String {
        match key.database.and_then(|id| self.get(id)) {
            Some(database) => {
                format!("{}.{}", self.full_name(database), quote_identifier(&key.name))
            }
            None => key.name.clone(),
        }
    }

    /// As GRANT would write it.
    pub fn account_subject(&self, key: &AccountKey) -> String {
        let name = if key.database.is_some() {
            self.account_name(key)
        } else {
            snowmelt_sql::write_identifier(&key.name)
        };
        format!("{} {name}", key.kind.to_string().replace('_', " "))
    }

    pub fn grants_on(&self, holder: Id) -> &[Grant] {
        self.grants.get(&holder).map_or(&[], |grants| grants)
    }

    pub fn change_grants(&mut self, holder: Id, change: impl FnOnce(&mut Vec<Grant>)) {
        let mut grants = self.grants_on(holder).to_vec();
        change(&mut grants);
        if holder == ACCOUNT {
            self.members = Arc::default();
        }
        match grants.is_empty() {
            true => self.grants.remove(&holder),
            false => self.grants.insert(holder, Arc::new(grants)),
        };
    }

    pub fn copy_grants(&mut self, from: Id, to: Id) {
        let grants = self.grants_on(from).to_vec();
        self.change_grants(to, |own| *own = grants);
    }

    /// Gives the grants to and on an account object to another, or else takes them away.
    pub fn move_grants(&mut self, from: &AccountKey, to: Option<&AccountKey>) {
        // Gives whether the grant stays.
        let follow = |key: &mut AccountKey| match to {
            _ if key != from => true,
            Some(to) => {
                key.clone_from(to);
                true
            }
            None => false,
        };
        for holder in Vec::from_iter(self.grants.keys().copied()) {
            self.change_grants(holder, |grants| {
                grants.retain_mut(|Grant { on, grantee, .. }| {
                    follow(grantee)
                        && if let On::AccountObject(key) = on { follow(key) } else { true }
                });
            });
        }
    }

    /// After a role is renamed or dropped.
    pub fn rename_owner(&mut self, from: &str, to: &str) {
        for holder in Vec::from_iter(self.grants.keys().copied()) {
            self.change_grants(holder, |grants| {
                grants
                    .iter_mut()
                    .filter(|it| it.granted_by == from)
                    .for_each(|it| it.granted_by = to.into())
            });
        }
        for id in Vec::from_iter(self.all().filter(|it| it.owner == from).map(|it| it.id)) {
            self.update(id, |object| object.owner = to.into());
        }

        for (id, object) in
            self.account_objects.clone().into_iter().filter(|(_, it)| it.owner == from)
        {
            self.account_objects.insert(id, AccountObject { owner: to.into(), ..object });
        }
    }

    /// Gives something new the future grants of its schema or, if that has none for its kind, of its
    /// database. Also gives the role that one of them makes its owner.
    pub fn inherit_grants(
        &mut self,
        new: Id,
        kind: String,
        parent: Id,
        now: Timestamp,
    ) -> Option<String> {
        let future = On::Future(kind);
        let above = [parent, self.get(parent).map_or(ACCOUNT, |schema| schema.parent)];
        let grants = above.into_iter().map(|holder| {
            Vec::from_iter(self.grants_on(holder).iter().filter(|it| it.on == future).cloned())
        });
        let grants = grants.into_iter().find(|grants| !grants.is_empty())?;
        let (mut owners, others): (Vec<_>, _) =
            grants.into_iter().partition(|grant| grant.privilege == Privilege::Ownership);
        let applied = others.into_iter().map(|it| Grant { on: On::Holder, created_on: now, ..it });
        self.change_grants(new, |grants| grants.extend(applied));
        owners.pop().map(|grant| grant.grantee.name)
    }
}
