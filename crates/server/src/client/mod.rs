//! The other end of the server, for the command line. Every call blocks.

mod session;
mod transfer;

use std::io::ErrorKind::ConnectionRefused;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::http::{Response, StatusCode};
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, Body};

pub use self::session::{RemoteAnswer, RemoteSession};
use crate::driver::OWN_AGENT;
use crate::failure::{Failure, Result};
use crate::net::tls::{provider, read_certificates};
use crate::refresh::{ROUTE, Refreshed, Wanted};

const TIME_TO_CONNECT: Duration = Duration::from_secs(30);

/// A page has at least one row, whose values may have 128 MB each.
const LARGEST_ANSWER: u64 = 2 << 30;
const NO_ANSWER: &str = "250001";

type Sent = Result<Response<Body>, ureq::Error>;

pub struct Client {
    agent: Agent,
    url: String,
    password: String,
}

impl Client {
    /// Without an authority to trust, it trusts those of the system.
    pub fn new(url: &str, password: String, authority: Option<&Path>) -> Result<Self> {
        let roots = match authority {
            Some(path) => read_certificates(path)?,
            None if url.starts_with("https:") => rustls_native_certs::load_native_certs().certs,
            None => Vec::new(),
        };
        let tls = TlsConfig::builder()
            .root_certs(roots.iter().map(|root| Certificate::from_der(root).to_owned()).into())
            .unversioned_rustls_crypto_provider(provider());
        // The password goes to this URL, and to no proxy or other host.
        let config = Agent::config_builder()
            .user_agent(OWN_AGENT)
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(TIME_TO_CONNECT))
            .tls_config(tls.build());
        Ok(Self { agent: config.build().into(), url: url.trim_end_matches('/').into(), password })
    }

    pub fn refresh(&self, tables: Vec<String>) -> Result<Refreshed> {
        let body = serde_json::to_vec(&Wanted { tables }).map_err(Failure::internal)?;
        let request =
            self.agent.post(format!("{}{ROUTE}", self.url)).content_type("application/json");
        self.json(request.header("authorization", format!("Bearer {}", self.password)).send(body))
    }

    fn json<T: DeserializeOwned>(&self, sent: Sent) -> Result<T> {
        let (status, body) = self.succeeded(sent).and_then(|response| self.read(response))?;
        serde_json::from_slice(&body).map_err(|_| self.foreign(status))
    }

    /// Any other status comes with a failure.
    fn succeeded(&self, sent: Sent) -> Result<Response<Body>> {
        let response = sent.map_err(|cause| self.unreachable(cause))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, body) = self.read(response)?;
        Err(serde_json::from_slice(&body)
            .unwrap_or_else(|_| self.foreign(status))
            .with_status(status))
    }

    fn read(&self, mut response: Response<Body>) -> Result<(StatusCode, Vec<u8>)> {
        let body = response.body_mut().with_config().limit(LARGEST_ANSWER).read_to_vec();
        Ok((response.status(), body.map_err(|cause| self.unreachable(cause))?))
    }

    /// It has the status BAD_GATEWAY if the request may have arrived.
    fn unreachable(&self, cause: ureq::Error) -> Failure {
        let hint = match cause.to_string().contains("certificate") {
            true => " Hint: Pass the server's ca.pem as --ca-cert.",
            false => "",
        };
        let failure = Failure::of_statement(
            NO_ANSWER,
            "08001",
            format!("No answer from {}: {cause}.{hint}", self.url),
        );
        let was_refused = matches!(&cause, ureq::Error::Io(it) if it.kind() == ConnectionRefused);
        if was_refused { failure } else { failure.with_status(StatusCode::BAD_GATEWAY) }
    }

    fn foreign(&self, status: StatusCode) -> Failure {
        let problem = format!("{} answered '{status}', and is no Snowmelt server.", self.url);
        Failure::of_statement(NO_ANSWER, "08001", problem)
    }
}
