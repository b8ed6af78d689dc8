//! Passwords and public keys, which are kept only while access control is enforced.

use std::time::Duration;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};
use snowmelt_catalog::{AccountObject, Catalog, DAY, DEFAULT_USER, Id, PublicKey, SYSTEM_USER};
use snowmelt_sql::statement::AccountKind;
use snowmelt_types::{Error, OptionValue, Result};

use crate::session::login::{is_enabled, real_time};

const MAX_PASSWORD_CHARACTERS: usize = 256;
const MIN_LATER_PASSWORD_CHARACTERS: usize = 14;
const RSA: spki::ObjectIdentifier = spki::ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const KEY_BYTES: std::ops::RangeInclusive<usize> = 2048 / 8..=8192 / 8;

pub fn login_name(user: &AccountObject) -> &str {
    user.options.get("LOGIN_NAME").unwrap_or(&user.key.name)
}

/// The user with this login name, unless it is ADMIN, whose password is the server's.
pub fn find_user<'c>(catalog: &'c Catalog, name: &str) -> Option<(Id, &'c AccountObject)> {
    let users = catalog.account_objects.iter().filter(|(_, it)| {
        it.key.is(AccountKind::User) && ![DEFAULT_USER, SYSTEM_USER].contains(&&*it.key.name)
    });
    users
        .map(|(id, user)| (*id, user))
        .find(|(_, user)| login_name(user).to_uppercase() == name.to_uppercase())
}

pub fn check_login_name(catalog: &Catalog, user: &AccountObject) -> Result<()> {
    let name = login_name(user).to_uppercase();
    let is_reserved =
        user.key.name == SYSTEM_USER || user.key.name != DEFAULT_USER && name == DEFAULT_USER;
    let is_other = |other: &AccountObject| {
        other.key.is(AccountKind::User)
            && other.key != user.key
            && login_name(other).to_uppercase() == name
    };
    match catalog.is_enforcing()
        && user.key.is(AccountKind::User)
        && (is_reserved || catalog.account_objects.values().any(is_other))
    {
        true => Err(Error::invalid(format!("The login name {name} is taken."))),
        false => Ok(()),
    }
}

pub fn is_service(user: &AccountObject) -> bool {
    user.options.get("TYPE").is_some_and(|kind| kind.eq_ignore_ascii_case("SERVICE"))
}

/// `user` has these options already, with its secrets hidden.
pub fn set_credentials(
    catalog: &Catalog,
    user: &mut AccountObject,
    options: &[(String, OptionValue)],
) -> Result<()> {
    let is_new = catalog.account_object(&user.key).is_none();
    for (name, value) in options {
        let text =
            || value.as_text().ok_or_else(|| Error::invalid(format!("{name} takes a string.")));
        let from_now = |unit: Duration| match value {
            OptionValue::Number(count @ 0..=1_000_000) => {
                Ok((*count > 0).then(|| real_time().plus(unit * *count as u32)))
            }
            _ => Err(Error::invalid(format!("{name} takes a number from 0 to 1000000."))),
        };
        match name.as_str() {
            "PASSWORD" | "RSA_PUBLIC_KEY" | "RSA_PUBLIC_KEY_2" | "DISABLED" | "LOGIN_NAME"
            | "DAYS_TO_EXPIRY"
                if user.key.name == DEFAULT_USER =>
            {
                return Err(Error::invalid(format!(
                    "ADMIN takes no {name}: it logs in with the server's password."
                )));
            }
            "PASSWORD" if is_service(user) => {
                return Err(Error::invalid("A user of TYPE = SERVICE has no password."));
            }
            "PASSWORD" | "RSA_PUBLIC_KEY" | "RSA_PUBLIC_KEY_2"
                if matches!(text()?, "" | "NULL") =>
            {
                user.options.remove(name);
                unset_credential(user, name);
            }
            "PASSWORD" => {
                user.credentials.password = Some(hash_password(checked_password(text()?, is_new)?)?)
            }
            "RSA_PUBLIC_KEY" | "RSA_PUBLIC_KEY_2" => {
                drop(user.credentials.keys.insert(name.clone(), public_key(text()?)?))
            }
            "MINS_TO_UNLOCK" => {
                user.credentials.locked_until = from_now(Duration::from_secs(60))?;
                user.credentials.failures = 0;
            }
            "DAYS_TO_EXPIRY" => user.credentials.expires = from_now(DAY)?,
            _ => {}
        }
    }
    if is_service(user) {
        user.credentials.password = None;
    }
    if !is_enabled(user) {
        user.credentials.generation += 1;
        user.credentials.tokens.values_mut().for_each(|token| token.is_disabled = true);
    }
    check_login_name(catalog, user)
}

pub fn unset_credential(user: &mut AccountObject, option: &str) {
    match option {
        "PASSWORD" => user.credentials.password = None,
        "DAYS_TO_EXPIRY" => user.credentials.expires = None,
        key => drop(user.credentials.keys.remove(key)),
    }
}

/// As in Snowflake, a first password may be weak.
fn checked_password(password: &str, is_first: bool) -> Result<&str> {
    let length = password.chars().count();
    let is_strong = length >= MIN_LATER_PASSWORD_CHARACTERS
        && [char::is_numeric, char::is_lowercase, char::is_uppercase]
            .into_iter()
            .all(|class| password.contains(class));
    match length <= MAX_PASSWORD_CHARACTERS && (is_first || is_strong) {
        true => Ok(password),
        false => Err(Error::invalid(format!(
            "A new password has {MIN_LATER_PASSWORD_CHARACTERS} to {MAX_PASSWORD_CHARACTERS} characters, with a digit and both cases."
        ))),
    }
}

pub fn hash_password(password: &str) -> Result<String> {
    Ok(Argon2::default().hash_password(password.as_bytes()).map_err(Error::internal)?.to_string())
}

pub fn password_matches(hash: &str, password: &str) -> bool {
    PasswordHash::new(hash)
        .is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
}

/// From a PEM file's text, with or without its first and last lines.
fn public_key(text: &str) -> Result<PublicKey> {
    let invalid = || {
        Error::invalid("That is not an RSA public key of 2048 to 8192 bits.")
            .with_hint("Give the text that `openssl rsa -pubout` writes.")
    };
    let body =
        text.replace("-----BEGIN PUBLIC KEY-----", "").replace("-----END PUBLIC KEY-----", "");
    let bytes =
        STANDARD.decode(String::from_iter(body.split_whitespace())).map_err(|_| invalid())?;
    let info = spki::SubjectPublicKeyInfoRef::try_from(&bytes[..]).map_err(|_| invalid())?;
    let der = info
        .subject_public_key
        .as_bytes()
        .filter(|_| info.algorithm.oid == RSA)
        .ok_or_else(invalid)?;
    pkcs1::RsaPublicKey::try_from(der)
        .ok()
        .filter(|key| KEY_BYTES.contains(&key.modulus.as_bytes().len()))
        .ok_or_else(invalid)?;
    Ok(PublicKey {
        fingerprint: format!("SHA256:{}", STANDARD.encode(Sha256::digest(&bytes))),
        der: der.into(),
    })
}
