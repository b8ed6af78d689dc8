//! The HTTP client, and its form for object_store.

use std::env;
use std::time::Duration;

use async_trait::async_trait;
use http_body_util::BodyExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
    HttpResponseBody, HttpService,
};
use reqwest::redirect::{Attempt, Policy};
use snowmelt_types::{Error, ErrorKind, Result};

use crate::{HostPolicy, root_cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// For a whole request, which carries a few megabytes at most.
const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 5;

/// It checks where it is redirected to. Its caller checks the first address. With no policy, it follows no redirect.
pub fn client(hosts: Option<HostPolicy>) -> Result<reqwest::Client> {
    let redirect = move |attempt: Attempt| {
        let Some(hosts) = &hosts else { return attempt.stop() };
        let sheds_tls = attempt.url().scheme() == "http"
            && attempt.previous().iter().any(|it| it.scheme() == "https");
        match hosts.check_url(attempt.url().as_str()) {
            Err(refusal) => attempt.error(refusal),
            Ok(()) if sheds_tls || attempt.previous().len() > MOST_REDIRECTS => attempt.stop(),
            Ok(()) => attempt.follow(),
        }
    };
    let builder =
        reqwest::Client::builder().user_agent(concat!("snowmelt/", env!("CARGO_PKG_VERSION")));
    let built = builder
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(TIMEOUT)
        .redirect(Policy::custom(redirect))
        .build();
    built.map_err(|cause| {
        Error::new(
            ErrorKind::Unavailable,
            format!("Cannot make an HTTP client: {}.", root_cause(&cause)),
        )
    })
}

#[derive(Debug)]
pub struct Transport {
    pub usual: reqwest::Client,
    /// For a request with a session's token, which a redirect would carry to another host.
    pub direct: reqwest::Client,
}

/// The kind decides whether object_store tries again.
fn fault(error: reqwest::Error) -> HttpError {
    let kind = match &error {
        it if it.is_redirect() || it.is_builder() => HttpErrorKind::Unknown,
        it if it.is_timeout() => HttpErrorKind::Timeout,
        it if it.is_connect() => HttpErrorKind::Connect,
        _ => HttpErrorKind::Interrupted,
    };
    HttpError::new(kind, error.without_url())
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (parts, body) = request.into_parts();
        // As bytes, a body has a length, and can be sent again after a redirect.
        let body = body.collect().await?.to_bytes();
        let client = if parts.headers.contains_key("x-amz-security-token") {
            &self.direct
        } else {
            &self.usual
        };
        let request =
            client.request(parts.method, parts.uri.to_string()).headers(parts.headers).body(body);
        let response = http::Response::from(request.send().await.map_err(fault)?);
        Ok(response.map(|body| HttpResponseBody::new(body.map_err(fault))))
    }
}

/// Sends on the requests for hosts that are allowed.
#[derive(Clone, Debug)]
pub struct Guarded {
    pub hosts: HostPolicy,
    pub transport: HttpClient,
}

#[async_trait]
impl HttpService for Guarded {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let checked = self.hosts.check_url(&request.uri().to_string());
        checked.map_err(|refusal| HttpError::new(HttpErrorKind::Unknown, refusal))?;
        self.transport.execute(request).await
    }
}

impl HttpConnector for Guarded {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}
