//! Connections, and all that is checked before a request reaches a route.

pub mod answer;
pub mod body;
pub mod connection;
pub mod guard;
pub mod tls;
mod write_timeout;

use std::net::IpAddr;

use axum::extract::Query;
use axum::http::uri::Authority;
use axum::http::{Extensions, HeaderMap, Uri, header};
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Result};

/// The other end of a request's connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub has_tls: bool,
}

impl Peer {
    pub fn of(extensions: &Extensions) -> Result<Self> {
        extensions.get().copied().ok_or_else(|| Failure::internal("A request has no connection."))
    }

    /// The scheme and the host by which this client reaches the server.
    pub fn base_url(self, headers: &HeaderMap) -> Result<String> {
        let is_behind_tls = headers.get("x-forwarded-proto").is_some_and(|it| it == "https");
        let scheme = if self.has_tls || is_behind_tls { "https" } else { "http" };
        Ok(format!("{scheme}://{}", host(headers)?))
    }
}

pub fn host(headers: &HeaderMap) -> Result<Authority> {
    let host = headers.get(header::HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    host.ok_or_else(|| Failure::malformed("The request has no valid Host header."))
}

pub fn query_string<T: DeserializeOwned>(uri: &Uri) -> Result<T> {
    Query::try_from_uri(uri).map(|Query(query)| query).map_err(Failure::malformed)
}
