//! Who gets in. The server's password means ADMIN. Once access control is enforced, other users come with
//! their own password, key pair or access token. `/api/token` trades a password for a short-lived token.
//!
//! Credentials travel only in a header or a body, never in a cookie, so a browser cannot be led to
//! attach them. Secrets are looked up by their digests, so timing tells nothing of them.

mod jwt;
mod password;
mod throttle;

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::post;
use axum::{Extension, Json, Router};
use parking_lot::Mutex;
use prometheus::IntCounter;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};
use snowmelt::{Engine, Login};

use self::throttle::{FIRST_PAUSE, Throttle};
use crate::failure::{Failure, Result};
use crate::metrics::counter;
use crate::net::{Peer, body};
use crate::server::Shared;
use crate::settings::{LOGIN_BYTES, MAX_SESSIONS, TOKEN_LIFE};

pub use self::password::Password;

const REFUSED_REMEMBERED: usize = 64;
const TOKEN_PREFIX: &str = "snowmelt-token-";

pub type Digest = [u8; 32];

pub fn digest(secret: impl AsRef<[u8]>) -> Digest {
    Sha256::digest(secret).into()
}

/// 128 random bits, as hexadecimal digits.
pub fn secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}

pub struct Access {
    engine: Engine,
    password: Password,
    throttle: Throttle,
    /// The last wrong passwords.
    refused: Mutex<VecDeque<Digest>>,
    /// Each with the time at which it expires.
    tokens: Mutex<HashMap<Digest, (Instant, Login)>>,
    pub refusals: IntCounter,
}

impl Access {
    pub fn new(engine: Engine, password: Password) -> Self {
        Self {
            engine,
            password,
            throttle: Default::default(),
            refused: Default::default(),
            tokens: Default::default(),
            refusals: counter("logins_refused_total", "Wrong passwords."),
        }
    }

    /// Accepts a password or a token of either kind. With no name, a password is ADMIN's.
    pub async fn check(&self, from: IpAddr, name: Option<&str>, credential: &str) -> Result<Login> {
        let name = name.filter(|name| !name.is_empty());
        let is_admin = name.is_none_or(|name| name.eq_ignore_ascii_case("admin"));
        if let Some(login) = self.engine.check_token(name, credential) {
            return login.map_err(|error| self.refused(from, error));
        }
        match self.tokens.lock().get(&digest(credential)) {
            Some((end, login)) if Instant::now() < *end && is_admin => {
                return Ok(self.engine.check_login(login).map(|()| login.clone())?);
            }
            // A token cannot be guessed, so a stale one need not slow anyone down.
            _ if credential.starts_with(TOKEN_PREFIX) && is_admin => {
                return Err(Failure::unauthorized("The token has expired. Log in again."));
            }
            _ => {}
        }
        let Some(name) = name.filter(|_| !is_admin && self.engine.has_logins()) else {
            // No password is empty, so a wrong user is refused just as a wrong password is.
            return self
                .check_password(from, if is_admin { credential } else { "" })
                .await
                .map(|()| Login::default());
        };
        let mut outcome = None;
        self.throttle
            .attempt(from, async {
                let _permit = self.password.hashing.acquire().await;
                outcome.insert(self.engine.check_password(name, credential).await).is_ok()
            })
            .await?;
        outcome
            .ok_or_else(|| Failure::internal("A password was not checked."))?
            .map_err(|error| self.refused(from, error))
    }

    fn refused(&self, from: IpAddr, error: snowmelt::Error) -> Failure {
        self.refusals.inc();
        tracing::warn!(%from, code = error.code(), "refused a login");
        Failure { code: error.code().into(), ..Failure::unauthorized(error.message()) }
    }

    /// A driver signs a token for each login, so there it also has to be fresh.
    pub fn check_signed(&self, from: IpAddr, token: &str, is_login: bool) -> Result<Login> {
        if !self.engine.has_logins() {
            return Err(key_pair_refusal());
        }
        jwt::verify(&self.engine, token, is_login).map_err(|cause| {
            self.refusals.inc();
            tracing::warn!(%from, cause, "refused a JWT");
            Failure { code: "390144".into(), ..Failure::unauthorized("JWT token is invalid.") }
        })
    }

    async fn check_password(&self, from: IpAddr, password: &str) -> Result<()> {
        // To repeat a guess teaches nothing, so a client with an old password slows only itself.
        if self.refused.lock().contains(&digest(password)) {
            tokio::time::sleep(FIRST_PAUSE).await;
        } else if self.throttle.attempt(from, self.password.matches(password)).await? {
            return Ok(());
        } else {
            let mut refused = self.refused.lock();
            refused.push_front(digest(password));
            refused.truncate(REFUSED_REMEMBERED);
        }
        self.refusals.inc();
        tracing::warn!(%from, "refused a wrong password");
        Err(Failure::unauthorized("Incorrect username or password was specified."))
    }

    /// Gives a short-lived token for a password. With a role, it is good for that one alone.
    pub async fn trade(
        &self,
        from: IpAddr,
        user: Option<&str>,
        password: &str,
        role: Option<&str>,
    ) -> Result<String> {
        // Or a token could be renewed for ever.
        let password =
            if self.tokens.lock().contains_key(&digest(password)) { "" } else { password };
        let mut login = self.check(from, user, password).await?;
        if let Some(role) = role {
            login = self
                .engine
                .restrict_login(login, role)
                .map_err(|error| Failure::forbidden(error.message()))?;
        }
        self.issue_token(login)
    }

    async fn admit(&self, from: IpAddr, headers: &HeaderMap) -> Result<Login> {
        let (kind, token) = (headers.get("x-snowflake-authorization-token-type"), bearer(headers)?);
        // The header is optional, and every JWT starts with a JSON object in Base64.
        let looks_signed = || {
            token.starts_with("eyJ") && token.matches('.').count() == 2 && self.engine.has_logins()
        };
        match kind.map_or_else(looks_signed, |kind| kind == "KEYPAIR_JWT") {
            true => self.check_signed(from, token, false),
            false => self.check(from, None, token).await,
        }
    }

    /// Gives a short-lived token for a request's own credential. One that is short-lived already is not renewed.
    pub async fn trade_bearer(&self, from: IpAddr, headers: &HeaderMap) -> Result<String> {
        let (login, own) = (self.admit(from, headers).await?, bearer(headers)?);
        let is_short_lived = self.tokens.lock().contains_key(&digest(own));
        if is_short_lived { Ok(own.into()) } else { self.issue_token(login) }
    }

    fn issue_token(&self, login: Login) -> Result<String> {
        let token = format!("{TOKEN_PREFIX}{}", secret());
        let now = Instant::now();
        let mut tokens = self.tokens.lock();
        tokens.retain(|_, (end, _)| now < *end);
        if tokens.len() >= MAX_SESSIONS {
            return Err(Failure::busy(format!("{MAX_SESSIONS} tokens are in use already.")));
        }
        tokens.insert(digest(&token), (now + TOKEN_LIFE, login));
        Ok(token)
    }
}

fn bearer(headers: &HeaderMap) -> Result<&str> {
    let value = headers.get(header::AUTHORIZATION).map(|value| value.as_bytes());
    let parts = value.and_then(|value| str::from_utf8(value).ok()?.split_once(' '));
    let token = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"));
    token.map(|(_, token)| token.trim_start()).ok_or_else(|| {
        Failure::unauthorized("Send the password in the header 'Authorization: Bearer ...'.")
    })
}

/// The user that a request's bearer token stands for.
pub struct Admitted(pub Login);

impl FromRequestParts<Arc<Shared>> for Admitted {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<Shared>) -> Result<Self> {
        shared.access.admit(Peer::of(&parts.extensions)?.address, &parts.headers).await.map(Self)
    }
}

pub fn key_pair_refusal() -> Failure {
    Failure::unauthorized(
        "Unsupported feature: logging in other than with the password, which can also be given \
         as a programmatic access token.",
    )
}

pub fn routes() -> Router<Arc<Shared>> {
    Router::new().route("/api/token", post(issue).delete(revoke))
}

async fn issue(
    State(shared): State<Arc<Shared>>,
    Extension(peer): Extension<Peer>,
    request: Request,
) -> Result<Json<Value>> {
    #[derive(Deserialize)]
    struct Credentials {
        user: Option<String>,
        password: String,
    }
    let Credentials { user, password } = body::json(request, LOGIN_BYTES).await?;
    let token = shared.access.trade(peer.address, user.as_deref(), &password, None).await?;
    Ok(Json(json!({ "token": token, "expiresInSeconds": TOKEN_LIFE.as_secs() })))
}

async fn revoke(
    State(shared): State<Arc<Shared>>,
    _: Admitted,
    headers: HeaderMap,
) -> Result<StatusCode> {
    shared.access.tokens.lock().remove(&digest(bearer(&headers)?));
    Ok(StatusCode::NO_CONTENT)
}
