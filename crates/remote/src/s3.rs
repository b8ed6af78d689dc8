//! The one place where a store is built. Left to itself, object_store would ask the cloud's metadata
//! service for keys, so every store is given keys, the lent identity, or the order not to sign.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::{AmazonS3Builder, AwsCredentialProvider};
use object_store::client::{HttpClient, HttpRequestBody, HttpService};
use object_store::{BackoffConfig, RetryConfig};
use parking_lot::Mutex;
use snowmelt_types::{Error, Result};
use tokio::sync::OnceCell;

use crate::bucket::{Connect, Store};
use crate::http::{Guarded, Transport, client};
use crate::{
    Access, Bucket, Encryption, HostPolicy, Identity, Network, own_error, root_cause, unavailable,
};

const DEFAULT_REGION: &str = "us-east-1";

/// Each is made on first use, since reading the system's certificates takes a while.
#[derive(Default)]
pub struct Clients {
    http: OnceLock<Result<reqwest::Client>>,
    transport: OnceLock<Result<HttpClient>>,
    identity: OnceLock<Result<AwsCredentialProvider>>,
    regions: Mutex<HashMap<String, String>>,
}

/// A statement waits for these, and background work comes again anyway.
fn retries() -> RetryConfig {
    RetryConfig {
        backoff: BackoffConfig::default(),
        max_retries: 4,
        retry_timeout: Duration::from_secs(15),
    }
}

/// Such text goes into a host's name or a path as it is.
fn check_plain(what: &str, text: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    match text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_plain) {
        true => Ok(()),
        false if text.contains('@') => {
            Err(Error::invalid("A URL cannot hold a key. Give it as CREDENTIALS."))
        }
        false => Err(Error::invalid(format!("'{text}' is not the name of a {what}."))),
    }
}

impl Network {
    /// It follows a redirect only to an allowed host.
    pub fn http(&self) -> Result<reqwest::Client> {
        self.s3.http.get_or_init(|| client(Some(self.hosts.clone()))).clone()
    }

    fn connector(&self, hosts: HostPolicy) -> Result<Guarded> {
        let transport = self.s3.transport.get_or_init(|| {
            Ok(HttpClient::new(Transport { usual: self.http()?, direct: client(None)? }))
        });
        Ok(Guarded { hosts, transport: transport.clone()? })
    }

    /// No request is made yet.
    pub fn bucket(self: &Arc<Self>, name: &str, mut access: Access) -> Result<Bucket> {
        check_plain("bucket", name)?;
        if let Some(endpoint) = &mut access.endpoint {
            if !endpoint.contains("://") {
                endpoint.insert_str(0, "https://");
            }
            self.hosts.check_url(endpoint)?;
            // object_store panics on what cannot be in a request.
            let is_usable =
                !endpoint.contains(['?', '#', '@']) && endpoint.parse::<http::Uri>().is_ok();
            is_usable.then_some(()).ok_or_else(|| {
                Error::invalid("An endpoint is a host, or a URL such as http://host:9000.")
            })?;
        }
        match &access.identity {
            Identity::Keys { id, token, .. }
                if !id
                    .chars()
                    .chain(token.iter().flat_map(|it| it.chars()))
                    .all(|c| c.is_ascii_graphic()) =>
            {
                return Err(Error::invalid(
                    "A key's id or token has a space, a line end or another character that none has.",
                ));
            }
            // The machine's token is shown to no endpoint that SQL can choose.
            Identity::Machine if !self.lends_identity || access.endpoint.is_some() => {
                access.identity = Identity::Anonymous
            }
            _ => {}
        }
        let (url, identity) = (format!("s3://{name}"), access.identity.clone());
        let connect =
            S3 { network: self.clone(), name: name.into(), access, store: OnceCell::new() };
        Ok(Bucket { url, identity, connect: Arc::new(connect) })
    }

    /// The operator has asked for this, so the hosts that it takes need not be listed.
    fn machine_identity(&self) -> Result<AwsCredentialProvider> {
        let find = || {
            let builder =
                AmazonS3Builder::from_env().with_bucket_name("unused").with_retry(retries());
            let store = builder.with_http_connector(self.connector(HostPolicy::default())?).build();
            Ok(store
                .map_err(|cause| {
                    Error::invalid(format!("This machine's identity is not usable: {cause}"))
                })?
                .credentials()
                .clone())
        };
        self.s3.identity.get_or_init(find).clone()
    }

    /// Amazon says where a bucket is, even to a stranger.
    async fn region_of(&self, bucket: &str) -> Result<String> {
        if let Some(known) = self.s3.regions.lock().get(bucket) {
            return Ok(known.clone());
        }
        let request = http::Request::head(format!("https://s3.amazonaws.com/{bucket}"))
            .body(HttpRequestBody::empty());
        let answer =
            self.connector(self.hosts.clone())?.call(request.map_err(Error::internal)?).await;
        let answer = answer.map_err(|fault| {
            own_error(&fault).unwrap_or_else(|| {
                unavailable(
                    format!("Could not find the bucket 's3://{bucket}': {}.", root_cause(&fault)),
                    [],
                )
                .with_hint(format!(
                    "To let a local directory stand for it, pass --map-url s3://{bucket}=DIRECTORY."
                ))
            })
        })?;
        let Some(region) =
            answer.headers().get("x-amz-bucket-region").and_then(|it| it.to_str().ok())
        else {
            return Ok(DEFAULT_REGION.into());
        };
        self.s3.regions.lock().insert(bucket.into(), region.into());
        Ok(region.into())
    }
}

struct S3 {
    network: Arc<Network>,
    name: String,
    access: Access,
    store: OnceCell<Arc<dyn Store>>,
}

impl S3 {
    async fn build(&self) -> Result<Arc<dyn Store>> {
        let Self { network, name, access, .. } = self;
        let region = match (&access.region, &access.endpoint) {
            (Some(region), _) => region.clone(),
            (None, Some(_)) => DEFAULT_REGION.into(),
            (None, None) => network.region_of(name).await?,
        };
        check_plain("region", &region)?;
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_region(region)
            .with_retry(retries())
            // Not every store that is like S3 has it.
            .with_disable_bulk_delete(true)
            .with_http_connector(network.connector(network.hosts.clone())?);
        if let Some(endpoint) = &access.endpoint {
            builder = builder.with_endpoint(endpoint).with_allow_http(true);
        }
        builder = match &access.identity {
            Identity::Anonymous => builder.with_skip_signature(true),
            Identity::Keys { id, secret, token } => token.iter().fold(
                builder.with_access_key_id(id).with_secret_access_key(secret),
                AmazonS3Builder::with_token,
            ),
            Identity::Machine => builder.with_credentials(network.machine_identity()?),
        };
        let encrypted = |builder: AmazonS3Builder, kind| {
            "aws_server_side_encryption".parse().map(|key| builder.with_config(key, kind))
        };
        let builder = match &access.encryption {
            None => Ok(builder),
            Some(Encryption::OwnKey) => encrypted(builder, "AES256"),
            Some(Encryption::Kms { key: None }) => encrypted(builder, "aws:kms"),
            Some(Encryption::Kms { key: Some(key) }) => Ok(builder.with_sse_kms_encryption(key)),
        };
        let store = builder.and_then(AmazonS3Builder::build);
        Ok(Arc::new(
            store.map_err(|cause| Error::invalid(format!("Cannot use 's3://{name}': {cause}")))?,
        ))
    }
}

#[async_trait]
impl Connect for S3 {
    async fn store(&self) -> Result<Arc<dyn Store>> {
        self.store.get_or_try_init(|| self.build()).await.cloned()
    }
}

#[cfg(test)]
mod tests {
    use object_store::client::{HttpError, HttpRequest, HttpResponse};

    use super::*;

    /// Stands where the sockets would be. It notes each request, and refuses it as S3 would.
    #[derive(Clone, Debug, Default)]
    struct Recorder(Arc<Mutex<Vec<(String, bool)>>>);

    #[async_trait]
    impl HttpService for Recorder {
        async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
            let headers = request.headers();
            self.0.lock().push((
                request.uri().host().unwrap().into(),
                headers.contains_key("authorization"),
            ));
            let body = format!(
                "<Error><Code>Refused</Code><Message>Not key-id.</Message><Sent>{headers:?}</Sent></Error>"
            );
            Ok(http::Response::builder()
                .status(403)
                .header("x-amz-bucket-region", "eu-north-1")
                .body(body.into())
                .unwrap())
        }
    }

    /// The host of each request that a listing makes, with whether it is signed.
    async fn requests(
        allowed: Option<&str>,
        lends_identity: bool,
        access: Access,
    ) -> (Vec<(String, bool)>, Error) {
        let hosts = HostPolicy::new(allowed.map(|host| vec![host.into()])).unwrap();
        let (network, recorder) =
            (Arc::new(Network::new(hosts, lends_identity)), Recorder::default());
        network.s3.transport.set(Ok(HttpClient::new(recorder.clone()))).unwrap();
        let error = network.bucket("b", access).unwrap().list("").await.unwrap_err();
        (recorder.0.lock().clone(), error)
    }

    fn as_identity(identity: Identity) -> Access {
        Access { identity, ..Access::default() }
    }

    fn to_amazon(is_signed: bool) -> Vec<(String, bool)> {
        vec![("s3.amazonaws.com".into(), false), ("s3.eu-north-1.amazonaws.com".into(), is_signed)]
    }

    #[tokio::test]
    async fn without_keys_nothing_is_signed_and_no_metadata_address_is_asked() {
        for (lends_identity, identity) in
            [(false, Identity::Anonymous), (true, Identity::Anonymous), (false, Identity::Machine)]
        {
            let (sent, error) = requests(None, lends_identity, as_identity(identity)).await;
            assert_eq!(sent, to_amazon(false));
            assert!(error.hint().unwrap().contains("unsigned"), "{error}");
        }
        let elsewhere =
            Access { endpoint: Some("store.example".into()), ..as_identity(Identity::Machine) };
        assert_eq!(requests(None, true, elsewhere).await.0, [("store.example".into(), false)]);
    }

    #[tokio::test]
    async fn a_lent_identity_is_looked_for() {
        // It comes from the environment's keys if there are any, and else from some other host.
        let (sent, _) =
            requests(Some("*.amazonaws.com"), true, as_identity(Identity::Machine)).await;
        assert!(sent.len() > 1 && !sent.contains(&to_amazon(false)[1]), "{sent:?}");
    }

    #[tokio::test]
    async fn an_error_repeats_no_key() {
        let keys = Identity::Keys {
            id: "key-id".into(),
            secret: "hush".into(),
            token: Some("session".into()),
        };
        let (sent, error) = requests(None, false, as_identity(keys)).await;
        assert_eq!(sent, to_amazon(true));
        assert_eq!(error.message(), "Could not list 's3://b/': Refused: Not ********.");
    }

    #[tokio::test]
    async fn a_region_leads_to_no_host_that_is_not_allowed() {
        let (sent, error) = requests(Some("s3.amazonaws.com"), false, Access::default()).await;
        assert_eq!(sent, to_amazon(false)[..1]);
        assert!(
            error.message().contains("'s3.eu-north-1.amazonaws.com:443' is not among"),
            "{error}"
        );
    }
}
