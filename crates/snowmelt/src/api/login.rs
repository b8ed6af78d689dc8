//! Sessions of users other than ADMIN, and the checks of what they log in with.

use std::sync::LazyLock;
use std::time::Duration;

use snowmelt_catalog::{
    AccountKey, AccountObject, Catalog, DEFAULT_ROLE, DEFAULT_SCHEMA, DEFAULT_USER, Id, Rights,
    not_found,
};
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::AccountKind;
use snowmelt_types::{Error as Cause, ErrorKind, Namespace};

use super::engine::Engine;
use super::error::{Error, Result};
use super::session::{Session, name};
use crate::objects::account::{
    TOKEN_PREFIX, digest, find_user, hash_password, login_name, password_matches,
};
use crate::session::login::{Login, is_enabled, is_usable, real_time};

const FAILURES_BEFORE_LOCK: u32 = 5;
const LOCK: Duration = Duration::from_secs(15 * 60);

fn refusal(code: &str, message: &str) -> Error {
    Error::new(Cause::new(ErrorKind::Denied, message).with_code(code, "08004"))
}

/// The user with this login name, if it may log in at all.
fn admissible<'c>(catalog: &'c Catalog, name: &str) -> Option<(Id, &'c AccountObject)> {
    let is_administrator = |user: &AccountObject| {
        Rights::new(catalog, &user.key.name, DEFAULT_ROLE, &[]).may_assume(DEFAULT_ROLE)
    };
    let has_expired = |user: &AccountObject| {
        user.credentials.expires.is_some_and(|end| end <= real_time()) && !is_administrator(user)
    };
    find_user(catalog, name)
        .filter(|(_, user)| catalog.is_enforcing() && is_enabled(user) && !has_expired(user))
}

impl Engine {
    /// A new session of a user, with its default role, warehouse and namespace. The name is written as in
    /// SQL. It takes no password, since whoever has the engine has everything. For any user but `ADMIN`,
    /// the account's `ACCESS_CONTROL` has to be `ENFORCE`.
    pub fn session_as(&self, user: &str) -> Result<Session> {
        let (key, catalog) =
            (AccountKey::new(AccountKind::User, &name(user)?.name), self.catalog());
        if key.name == DEFAULT_USER {
            return Ok(self.session());
        }
        if !catalog.is_enforcing() {
            return Err(Error::new(Cause::invalid(
                "Only ADMIN has sessions, unless ACCESS_CONTROL is ENFORCE.",
            )));
        }
        let (id, found) =
            catalog.account_object(&key).ok_or_else(|| Error::new(not_found("User", user)))?;
        self.session_for(&Login::of_user(id, found))
    }

    fn catalog(&self) -> Catalog {
        self.services.database.state().catalog
    }

    #[doc(hidden)]
    pub fn session_for(&self, login: &Login) -> Result<Session> {
        let (session, catalog) = (self.session(), self.catalog());
        login.check(&catalog).map_err(Error::new)?;
        let Some(user) = catalog.account_objects.get(&login.id) else { return Ok(session) };
        let default = |option: &str| parse_name(user.options.get(option)?).ok();
        let role = default("DEFAULT_ROLE")
            .map(|it| it.name)
            .filter(|role| login.may_assume(&catalog, role));
        let mut context = session.context_now();
        let state = &mut context.session;
        state.login = login.clone();
        state.role = login.only_role.clone().or(role).unwrap_or("PUBLIC".into());
        if login.only_role.is_none()
            && user
                .options
                .get("DEFAULT_SECONDARY_ROLES")
                .is_none_or(|roles| roles.to_uppercase().contains("ALL"))
        {
            state.secondary_roles = vec!["ALL".into()];
        }
        state.warehouse = default("DEFAULT_WAREHOUSE").map(|it| it.name);
        if let Some(place) = default("DEFAULT_NAMESPACE") {
            state.namespace = match place.schema {
                Some(database) => Namespace { database: Some(database), schema: Some(place.name) },
                None => {
                    Namespace { database: Some(place.name), schema: Some(DEFAULT_SCHEMA.into()) }
                }
            };
        }
        drop(context);
        Ok(session)
    }

    /// The same login, good for only one of its roles.
    #[doc(hidden)]
    pub fn restrict_login(&self, login: Login, role: &str) -> Result<Login> {
        let role = name(role)?.name;
        if login.id == snowmelt_catalog::ACCOUNT {
            return if role == DEFAULT_ROLE {
                Ok(login)
            } else {
                Err(refusal("390189", "ADMIN cannot be held to one role. Log in as another user."))
            };
        }
        match login.may_assume(&self.catalog(), &role) {
            true => Ok(Login { only_role: Some(role), ..login }),
            false => {
                Err(refusal("390189", &format!("The role {role} is not granted to this user.")))
            }
        }
    }

    /// Fails once a login no longer holds.
    #[doc(hidden)]
    pub fn check_login(&self, login: &Login) -> Result<()> {
        login.check(&self.catalog()).map_err(Error::new)
    }

    /// Whether users other than ADMIN can log in.
    #[doc(hidden)]
    pub fn has_logins(&self) -> bool {
        self.catalog().is_enforcing()
    }

    /// An unknown user takes as long to refuse as a wrong password does.
    #[doc(hidden)]
    pub async fn check_password(&self, name: &str, password: &str) -> Result<Login> {
        static DECOY: LazyLock<String> = LazyLock::new(|| hash_password("").unwrap_or_default());
        let wrong = || refusal("390100", "Incorrect username or password was specified.");
        let known = admissible(&self.catalog(), name)
            .and_then(|(id, user)| Some((id, user.credentials.password.clone()?)));
        let (hash, password) = (known.clone().map(|(_, hash)| hash), password.to_owned());
        let matches = tokio::task::spawn_blocking(move || {
            password_matches(hash.as_ref().unwrap_or(&DECOY), &password)
        })
        .await
        .unwrap_or(false);
        let (id, _) = known.ok_or_else(wrong)?;
        // In the turn to write, so that guesses made side by side each count.
        let mut edit = self.services.database.edit().await;
        let user = edit.catalog.account_objects.get_mut(&id).ok_or_else(wrong)?;
        let (login, state) = (Login::of_user(id, user), &mut user.credentials);
        if state.locked_until.is_some_and(|end| real_time() < end) {
            return Err(refusal(
                "390102",
                "Your user account has been temporarily locked. Try again in 15 minutes.",
            ));
        }
        if matches && state.failures == 0 {
            return Ok(login);
        }
        state.failures = if matches { 0 } else { state.failures + 1 };
        if state.failures == FAILURES_BEFORE_LOCK {
            (state.failures, state.locked_until) = (0, Some(real_time().plus(LOCK)));
        }
        edit.commit().await.map_err(Error::new)?;
        if matches { Ok(login) } else { Err(wrong()) }
    }

    /// `None` if the secret is not of an access token's form. Without a name, it alone says whose it is.
    #[doc(hidden)]
    pub fn check_token(&self, name: Option<&str>, secret: &str) -> Option<Result<Login>> {
        let (catalog, digest) =
            (self.catalog(), secret.starts_with(TOKEN_PREFIX).then(|| digest(secret))?);
        let login = catalog.account_objects.iter().find_map(|(id, user)| {
            let token =
                user.credentials.tokens.values().find(|it| it.digest == digest && is_usable(it))?;
            admissible(&catalog, name.unwrap_or(login_name(user)))
                .filter(|(named, _)| named == id)?;
            let login = Login {
                token: Some(digest.clone()),
                only_role: token.role.clone(),
                ..Login::of_user(*id, user)
            };
            token.role.as_ref().is_none_or(|role| login.may_assume(&catalog, role)).then_some(login)
        });
        Some(login.ok_or_else(|| refusal("394400", "Programmatic access token is invalid.")))
    }

    /// `is_signed` is given the fingerprint and the PKCS #1 form of each of the user's keys.
    #[doc(hidden)]
    pub fn check_key(&self, name: &str, is_signed: impl Fn(&str, &[u8]) -> bool) -> Option<Login> {
        let catalog = self.catalog();
        let (id, user) = admissible(&catalog, name)?;
        user.credentials
            .keys
            .values()
            .any(|key| is_signed(&key.fingerprint, &key.der))
            .then(|| Login::of_user(id, user))
    }
}
