//! Asks a REST catalog where a table's metadata is now.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::io::MemoryStorageFactory;
use iceberg::{Catalog, CatalogBuilder, NamespaceIdent, TableIdent};
use iceberg_catalog_rest::{
    AuthManager, AuthSession, HttpClient, HttpRequest, OAuth2Manager, RestCatalogBuilder,
};
use snowmelt_remote::{Access, HostPolicy, Identity, Network, on_network, own_error, unavailable};
use snowmelt_types::{Error, ErrorKind, Result};

use crate::{Metadata, cause_of};

const TOKEN_URI: &str = "oauth2-server-uri";

pub struct RestCatalog {
    pub uri: String,
    pub prefix: Option<String>,
    pub warehouse: Option<String>,
    pub login: Login,
    pub asks_for_credentials: bool,
}

pub enum Login {
    Anonymous,
    Bearer(String),
    OAuth { token_uri: Option<String>, id: String, secret: String, scopes: Vec<String> },
}

/// Checks each address before the library uses it, since a catalog's answer can name others.
#[derive(Debug)]
struct Guarded<T> {
    hosts: HostPolicy,
    inner: T,
}

fn check(hosts: &HostPolicy, url: &str) -> iceberg::Result<()> {
    hosts.check_url(url).map_err(|refusal| {
        iceberg::Error::new(iceberg::ErrorKind::Unexpected, "").with_source(refusal)
    })
}

impl Guarded<OAuth2Manager> {
    async fn session(
        &self,
        client: &HttpClient,
        props: &HashMap<String, String>,
    ) -> iceberg::Result<Guarded<Arc<dyn AuthSession>>> {
        props.get(TOKEN_URI).map_or(Ok(()), |uri| check(&self.hosts, uri))?;
        Ok(Guarded {
            hosts: self.hosts.clone(),
            inner: self.inner.catalog_session(client, props).await?,
        })
    }
}

#[async_trait]
impl AuthManager for Guarded<OAuth2Manager> {
    async fn init_session(
        &self,
        client: &HttpClient,
        props: &HashMap<String, String>,
    ) -> iceberg::Result<Box<dyn AuthSession>> {
        Ok(Box::new(self.session(client, props).await?))
    }

    async fn catalog_session(
        &self,
        client: &HttpClient,
        props: &HashMap<String, String>,
    ) -> iceberg::Result<Arc<dyn AuthSession>> {
        Ok(Arc::new(self.session(client, props).await?))
    }
}

#[async_trait]
impl AuthSession for Guarded<Arc<dyn AuthSession>> {
    async fn authenticate(&self, request: &mut HttpRequest) -> iceberg::Result<()> {
        check(&self.hosts, request.url_str())?;
        self.inner.authenticate(request).await
    }
}

/// The library puts names into a path as they are.
fn escaped(name: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
    name.bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") })
        .collect()
}

impl RestCatalog {
    fn properties(&self) -> HashMap<String, String> {
        let uri = self.uri.trim_end_matches('/');
        let delegation = self.asks_for_credentials.then(|| "vended-credentials".into());
        let mut all = vec![
            ("uri", Some(uri.to_owned())),
            ("prefix", self.prefix.clone()),
            ("warehouse", self.warehouse.clone()),
            ("header.X-Iceberg-Access-Delegation", delegation),
            (TOKEN_URI, Some(format!("{uri}/v1/oauth/tokens"))),
        ];
        match &self.login {
            Login::Anonymous => {}
            Login::Bearer(token) => all.push(("token", Some(token.clone()))),
            Login::OAuth { token_uri, id, secret, scopes } => all.extend([
                (TOKEN_URI, token_uri.clone()),
                ("credential", Some(format!("{id}:{secret}"))),
                ("scope", Some(scopes.join(" ")).filter(|it| !it.is_empty())),
            ]),
        }
        all.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect()
    }

    /// An answer is never quoted whole, since it may hold keys.
    fn failed(&self, name: &str, error: &iceberg::Error) -> Error {
        let what = format!("Could not load '{name}' from the catalog");
        if let Some(own) = own_error(error) {
            return own.context(what);
        } else if error.kind() == iceberg::ErrorKind::TableNotFound {
            return Error::new(ErrorKind::NotFound, format!("The catalog has no table '{name}'."))
                .with_hint("Names there are case-sensitive.");
        }
        let full = error.to_string();
        let status = ["status: ", "code: "]
            .iter()
            .find_map(|label| full.split_once(label)?.1.get(..3)?.parse::<u16>().ok());
        let cause = status.map_or_else(
            || cause_of(error),
            |status| format!("it answered with the HTTP status {status}"),
        );
        let secret = match &self.login {
            Login::Anonymous => None,
            Login::Bearer(secret) | Login::OAuth { secret, .. } => Some(secret),
        };
        unavailable(format!("{what}: {}.", cause.trim_end_matches('.')), secret)
    }

    /// Also gives what the catalog says of how to reach the table's bucket. The levels of `namespace` have dots between them.
    pub async fn load(
        &self,
        network: &Network,
        namespace: &str,
        name: &str,
    ) -> Result<(Metadata, Access)> {
        let properties = self.properties();
        let login = Guarded {
            hosts: network.hosts.clone(),
            inner: OAuth2Manager::new(&properties[TOKEN_URI]),
        };
        let builder =
            RestCatalogBuilder::default().with_client(network.http()?).with_auth_manager(login);
        let levels = Vec::from_iter(namespace.split('.').map(escaped)).join("%1F");
        let wanted = TableIdent::new(NamespaceIdent::new(levels), escaped(name));
        // The library insists on a store, from which it reads nothing.
        let load = async move {
            builder
                .with_storage_factory(Arc::new(MemoryStorageFactory))
                .load("rest", properties)
                .await?
                .load_table(&wanted)
                .await
        };
        let table = on_network(async { Ok(load.await) })
            .await?
            .map_err(|error| self.failed(&format!("{namespace}.{name}"), &error))?;

        let said = |key| table.file_io().config().get(key).cloned();
        let keys = said("s3.access-key-id").zip(said("s3.secret-access-key"));
        let access = Access {
            endpoint: said("s3.endpoint"),
            region: said("s3.region").or(said("client.region")),
            identity: keys.map_or(Identity::Anonymous, |(id, secret)| Identity::Keys {
                id,
                secret,
                token: said("s3.session-token"),
            }),
            encryption: None,
        };
        let location = table
            .metadata_location()
            .ok_or_else(|| Error::data("The catalog names no metadata file for the table."))?;
        Ok((Metadata { location: location.into(), table: table.metadata().clone() }, access))
    }
}
