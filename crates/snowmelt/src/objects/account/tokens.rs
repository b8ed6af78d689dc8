//! Programmatic access tokens. A secret is shown once, and only its digest is kept.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};
use snowmelt_catalog::{
    AccountKey, AccountObject, Catalog, DAY, DEFAULT_USER, Rights, Token, not_found,
};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::{AccountKind, AccountName, TokenAction};
use snowmelt_types::{Error, ErrorKind, OptionValue, Result};

use super::credentials::is_service;
use super::ddl::{find_seen, missing, put_account_object};
use crate::session::context::StatementContext;
use crate::session::login::real_time;
use crate::session::results::TOKEN_COLUMNS;
use crate::session::status;

pub const TOKEN_PREFIX: &str = "snowmelt-token-user-";
pub const MODIFY_METHODS: &str = "MODIFY PROGRAMMATIC AUTHENTICATION METHODS";
const MAX_TOKENS: usize = 15;

pub fn digest(secret: &str) -> String {
    STANDARD.encode(Sha256::digest(secret))
}

/// The user whose tokens a statement means, if the session may have to do with them.
fn token_holder(
    cx: &StatementContext,
    catalog: &Catalog,
    name: &AccountName,
) -> Result<AccountObject> {
    let (session, rights) = (&cx.session, cx.rights(catalog));
    let key = AccountKey::new(
        AccountKind::User,
        if name.name.is_empty() { &session.login.user } else { &name.name },
    );
    let user = find_seen(&rights, &key).ok_or_else(|| missing(name))?;
    if key.name != session.login.user || session.has_owners_rights {
        rights.authorize_on(&key, &MODIFY_METHODS.into())?;
    }
    Ok(user)
}

pub async fn alter_token(
    cx: &mut StatementContext,
    user: &AccountName,
    if_exists: bool,
    name: &str,
    action: &TokenAction,
) -> Result<Output> {
    let mut edit = cx.edit().await;
    if !edit.catalog.is_enforcing() {
        return Err(Error::unsupported(
            "ALTER ... ADD PROGRAMMATIC ACCESS TOKEN and its kin, unless ACCESS_CONTROL is ENFORCE",
        ));
    }
    let mut user = match token_holder(cx, &edit.catalog, user) {
        Err(error) if if_exists && error.kind() == ErrorKind::NotFound => return Output::done(),
        found => found?,
    };
    if user.key.name == DEFAULT_USER {
        return Err(Error::invalid("ADMIN takes no token: it logs in with the server's password."));
    }
    if cx.session.login.token.is_some() && user.key.name == cx.session.login.user {
        return Err(Error::new(
            ErrorKind::Denied,
            "A session that a token opened cannot change that user's tokens.",
        ));
    }
    let secret =
        format!("{TOKEN_PREFIX}{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    change(&edit.catalog, &mut user, name, action, &secret)?;
    put_account_object(&mut edit, user);
    cx.commit(edit).await?;
    match action {
        TokenAction::Add(_) | TokenAction::Rotate(_) => Listing::of(&[()])
            .constant(TOKEN_COLUMNS[0], name)
            .constant(TOKEN_COLUMNS[1], &secret)
            .finish(),
        _ => Output::done(),
    }
}

fn change(
    catalog: &Catalog,
    user: &mut AccountObject,
    name: &str,
    action: &TokenAction,
    secret: &str,
) -> Result<()> {
    let now = real_time();
    let needs_role = is_service(user);
    let tokens = &mut user.credentials.tokens;
    let mut kept_hours = 24;
    let (mut token, options) = match (tokens.remove(name), action) {
        (Some(_), TokenAction::Add(_)) => return Err(status::name_taken("Token", name)),
        (None, TokenAction::Add(options)) => (
            Token {
                digest: digest(secret),
                role: None,
                created_on: now,
                expires: now.plus(DAY * 15),
                is_disabled: false,
                comment: None,
            },
            &options[..],
        ),
        (None, _) => return Err(not_found("Token", name)),
        (Some(_), TokenAction::Remove) => return Ok(()),
        (Some(token), TokenAction::Rename(_)) => (token, &[][..]),
        (Some(token), TokenAction::Rotate(options) | TokenAction::Set(options)) => {
            (token, &options[..])
        }
    };
    for (option, value) in options {
        match (action, option.as_str(), value) {
            (TokenAction::Add(_), "ROLE_RESTRICTION", OptionValue::Text(role)) => {
                let role = parse_name(role).map_err(|error| error.at(None))?.name;
                if !Rights::new(catalog, &user.key.name, &role, &[]).may_assume(&role) {
                    return Err(Error::invalid(format!(
                        "The role '{role}' is not granted to this user."
                    )));
                }
                token.role = Some(role);
            }
            (TokenAction::Add(_), "DAYS_TO_EXPIRY", OptionValue::Number(days @ 1..=365)) => {
                token.expires = now.plus(DAY * *days as u32)
            }
            // There are no network policies.
            (
                TokenAction::Add(_) | TokenAction::Set(_),
                "MINS_TO_BYPASS_NETWORK_POLICY_REQUIREMENT",
                _,
            ) => {}
            (TokenAction::Add(_) | TokenAction::Set(_), "COMMENT", OptionValue::Text(text)) => {
                token.comment = Some(text.clone())
            }
            (TokenAction::Set(_), "DISABLED", OptionValue::Boolean(flag)) => {
                token.is_disabled = *flag
            }
            (
                TokenAction::Rotate(_),
                "EXPIRE_ROTATED_TOKEN_AFTER_HOURS",
                OptionValue::Number(hours @ 0..=8760),
            ) => kept_hours = hours.cast_unsigned(),
            _ => {
                return Err(Error::invalid(format!(
                    "{option} is not an option of this statement, or cannot be {value}."
                ))
                .with_code("001420", "22023"));
            }
        }
    }
    if needs_role && token.role.is_none() && matches!(action, TokenAction::Add(_)) {
        return Err(Error::invalid("The token of a service needs a ROLE_RESTRICTION."));
    }
    if let TokenAction::Rotate(_) = action {
        let expires = token.expires.min(now.plus(Duration::from_secs(kept_hours * 3600)));
        tokens.insert(format!("{name}_ROTATED_{}", now.0), Token { expires, ..token.clone() });
        token = Token {
            digest: digest(secret),
            created_on: now,
            expires: now.plus(token.expires.since(token.created_on)),
            ..token
        };
    }
    let name = if let TokenAction::Rename(to) = action { to } else { name };
    tokens.retain(|_, it| now < it.expires.plus(DAY * 7));
    if tokens.values().filter(|it| now < it.expires).count() >= MAX_TOKENS {
        return Err(Error::invalid(format!("A user has at most {MAX_TOKENS} tokens.")));
    }
    tokens.insert(name.into(), token).map_or(Ok(()), |_| Err(status::name_taken("Token", name)))
}

pub fn show_tokens(cx: &StatementContext, user: &AccountName) -> Result<Output> {
    let user = token_holder(cx, &cx.database.state().catalog, user)?;
    let status = |token: &Token| {
        if token.expires <= real_time() {
            "EXPIRED"
        } else if token.is_disabled {
            "DISABLED"
        } else {
            "ACTIVE"
        }
    };
    Listing::of(&Vec::from_iter(&user.credentials.tokens))
        .text("name", |(name, _)| name.to_string())
        .constant("user_name", &user.key.name)
        .text("role_restriction", |(_, it)| it.role.clone())
        .time("expires_at", |(_, it)| it.expires)
        .text("status", |(_, it)| status(it).to_owned())
        .text("comment", |(_, it)| it.comment.clone())
        .time("created_on", |(_, it)| it.created_on)
        .finish()
}
