//! The tokens that clients sign with a user's private key.

use std::time::{SystemTime, UNIX_EPOCH};

use jsonwebtoken::{Algorithm, DecodingKey, Validation, decode};
use serde::Deserialize;
use snowmelt::{Engine, Login};

use crate::failure::Result;

const LONGEST_LIFE_SECONDS: f64 = 3600.0;
/// How old a login's token may be, and how far ahead a client's clock.
const LEEWAY_SECONDS: f64 = 60.0;

#[derive(Deserialize)]
struct Claims {
    sub: String,
    iss: String,
    iat: f64,
    exp: f64,
}

/// Clients write times in seconds or in milliseconds.
fn seconds(time: f64) -> f64 {
    if time > 1e11 { time / 1000.0 } else { time }
}

/// The error is for the log, and not for the client.
pub fn verify(engine: &Engine, token: &str, is_login: bool) -> Result<Login, &'static str> {
    // Every stored key is an RSA key, whatever the token's header says.
    let mut rules = Validation::new(Algorithm::RS256);
    rules.algorithms.extend([Algorithm::RS384, Algorithm::RS512]);
    rules.required_spec_claims.clear();
    (rules.validate_exp, rules.validate_aud) = (false, false);
    // The claims say whose key to check the signature with.
    let mut unchecked = rules.clone();
    unchecked.insecure_disable_signature_validation();
    let Claims { sub, iss, iat, exp } = decode(token, &DecodingKey::from_secret(&[]), &unchecked)
        .map_err(|_| "it is malformed, or lacks a claim")?
        .claims;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
    let age = now - seconds(iat);
    if now >= seconds(exp)
        || age < -LEEWAY_SECONDS
        || age > if is_login { LEEWAY_SECONDS } else { LONGEST_LIFE_SECONDS }
    {
        return Err("it has expired, or is not yet valid");
    }
    // Any name of an account will do.
    let (_, name) = sub.split_once('.').ok_or("its subject is not ACCOUNT.USER")?;
    let is_signed = |fingerprint: &str, key: &[u8]| {
        iss == format!("{sub}.{fingerprint}")
            && decode::<Claims>(token, &DecodingKey::from_rsa_der(key), &rules).is_ok()
    };
    engine
        .check_key(name, is_signed)
        .ok_or("no key of that user has this fingerprint and signature")
}
