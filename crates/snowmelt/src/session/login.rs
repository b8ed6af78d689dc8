//! Who a session is, and whether it may go on.

use std::time::SystemTime;

use snowmelt_catalog::{
    ACCOUNT, AccountKey, AccountObject, BUILT_IN_ROLES, Catalog, DEFAULT_USER, Id, Rights,
    SYSTEM_USER, Token,
};
use snowmelt_sql::statement::AccountKind;
use snowmelt_types::{Error, ErrorKind, Result, Timestamp};

use super::state::SessionState;

/// A user that has been let in. The default is ADMIN.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    /// A later user of the same name has another. ADMIN and SYSTEM have that of the account.
    pub(crate) id: Id,
    pub(crate) user: String,
    pub(crate) generation: u32,
    /// The digest of the access token that it came with.
    pub(crate) token: Option<String>,
    /// The one role that this token allows.
    pub(crate) only_role: Option<String>,
}

impl Default for Login {
    fn default() -> Self {
        Self::of(ACCOUNT, DEFAULT_USER)
    }
}

impl Login {
    fn of(id: Id, user: &str) -> Self {
        Self { id, user: user.into(), generation: 0, token: None, only_role: None }
    }

    pub(crate) fn of_user(id: Id, user: &AccountObject) -> Self {
        Self { generation: user.credentials.generation, ..Self::of(id, &user.key.name) }
    }

    /// For work that an object does by itself.
    pub(crate) fn of_system(catalog: &Catalog) -> Self {
        Self::of(ACCOUNT, if catalog.is_enforcing() { SYSTEM_USER } else { DEFAULT_USER })
    }

    /// Equal for two logins if the one may have the other's results.
    pub fn holder(&self) -> String {
        match (self.id, &self.only_role) {
            (ACCOUNT, _) => String::new(),
            (id, role) => format!("{id}/{}/", role.as_deref().unwrap_or_default()),
        }
    }

    /// Fails once the user or its token is gone or disabled, or logins are no longer checked.
    pub(crate) fn check(&self, catalog: &Catalog) -> Result<()> {
        let has_token = |user: &AccountObject| {
            self.token.as_ref().is_none_or(|digest| {
                user.credentials.tokens.values().any(|it| it.digest == *digest && is_usable(it))
            })
        };
        let is_valid = |user: &AccountObject| {
            user.key.name == self.user
                && user.credentials.generation == self.generation
                && is_enabled(user)
                && has_token(user)
        };
        if self.id == ACCOUNT
            || catalog.is_enforcing() && catalog.account_objects.get(&self.id).is_some_and(is_valid)
        {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Denied,
            "Session no longer exists: its user can no longer log in.",
        )
        .with_code("390111", "08001"))
    }

    pub(crate) fn may_assume(&self, catalog: &Catalog, role: &str) -> bool {
        let exists = || {
            BUILT_IN_ROLES.contains(&role)
                || catalog.account_object(&AccountKey::new(AccountKind::Role, role)).is_some()
        };
        self.only_role.as_ref().is_none_or(|only| only == role)
            && match self.id {
                ACCOUNT => exists(),
                _ => Rights::new(catalog, &self.user, role, &[]).may_assume(role),
            }
    }

    pub(crate) fn check_role(&self, catalog: &Catalog, role: &str) -> Result<()> {
        if !catalog.is_enforcing() || self.may_assume(catalog, role) {
            return Ok(());
        }
        let problem = format!("Requested role '{role}' is not assigned to the executing user.");
        Err(Error::new(ErrorKind::Denied, problem)
            .with_code("003013", "42501")
            .with_hint("Specify another role to activate."))
    }
}

impl SessionState {
    /// A revoke of the session's role holds from its next statement.
    pub fn check_login(&self, catalog: &Catalog) -> Result<()> {
        self.login.check(catalog)?;
        if self.has_owners_rights { Ok(()) } else { self.login.check_role(catalog, &self.role) }
    }

    /// An owner's work must not act in the name of whoever started it.
    pub fn refuse_as_owner(&self, catalog: &Catalog, what: &str) -> Result<()> {
        if self.has_owners_rights {
            Rights::new(catalog, &self.login.user, &self.role, &[]).forbid_to_owner(what)
        } else {
            Ok(())
        }
    }
}

/// Logins expire by this, even if the database's clock is simulated.
pub fn real_time() -> Timestamp {
    SystemTime::now().into()
}

pub fn is_enabled(user: &AccountObject) -> bool {
    user.options.get("DISABLED").is_none_or(|flag| !flag.eq_ignore_ascii_case("true"))
}

pub fn is_usable(token: &Token) -> bool {
    !token.is_disabled && real_time() < token.expires
}
