//! Opens a connection: TCP, TLS and the password.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use snowmelt_catalog::{Secret, Source};
use snowmelt_remote::{HostPolicy, on_network, unavailable};
use snowmelt_types::{Error, Result};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::connection::{Connection, Socket, broken};
use crate::malformed;

const LONGEST_LOGIN: Duration = Duration::from_secs(15);
const OLDEST_VERSION: u32 = 15;

/// These fix the text of every value, whatever the server's defaults. With row security off, a policy that would
/// hide rows from a copy is an error.
const SETTINGS: [(&str, &str); 14] = [
    ("application_name", "snowmelt"),
    ("bytea_output", "hex"),
    ("client_encoding", "UTF8"),
    ("DateStyle", "ISO"),
    ("extra_float_digits", "3"),
    ("idle_in_transaction_session_timeout", "0"),
    ("idle_session_timeout", "0"),
    ("IntervalStyle", "postgres"),
    ("jit", "off"),
    ("lock_timeout", "0"),
    ("row_security", "off"),
    ("search_path", "pg_catalog"),
    ("statement_timeout", "0"),
    ("TimeZone", "UTC"),
];

/// How to reach a source. Only a host that the policy allows can have one.
#[derive(Clone, PartialEq, Eq)]
pub struct Link {
    pub(crate) source: Source,
    secret: Secret,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Queries,
    Replication,
}

impl Link {
    pub fn new(hosts: &HostPolicy, source: Source, secret: Secret) -> Result<Self> {
        hosts.check(&source.host, source.port).map(|()| Self { source, secret })
    }

    pub(crate) async fn connect(&self, purpose: Purpose) -> Result<Connection> {
        let link = self.clone();
        let late = |_| unavailable("It did not answer in time.".into(), []);
        let login =
            async move { timeout(LONGEST_LOGIN, link.log_in(purpose)).await.map_err(late)? };
        let Source { host, port, .. } = &self.source;
        on_network(login)
            .await
            .map_err(|error| error.context(format_args!("Cannot connect to {host}:{port}")))
    }

    async fn log_in(&self, purpose: Purpose) -> Result<Connection> {
        let mut connection = Connection::new(self.socket().await?);
        let own = [("user", &*self.secret.username), ("database", &*self.source.database)];
        let mode = (purpose == Purpose::Replication).then_some(("replication", "database"));
        connection
            .send(|out| frontend::startup_message(own.into_iter().chain(mode).chain(SETTINGS), out))
            .await?;
        self.authenticate(&mut connection).await?;
        loop {
            match connection.receive().await? {
                Message::ParameterStatus(it)
                    if it.name().is_ok_and(|name| name == "server_version") =>
                {
                    let mut numbers =
                        it.value().map_err(broken)?.split(|c: char| !c.is_ascii_digit());
                    connection.version =
                        numbers.next().and_then(|major| major.parse().ok()).unwrap_or(0);
                }
                Message::ReadyForQuery(_) if connection.version < OLDEST_VERSION => {
                    return Err(Error::unsupported(format_args!(
                        "PostgreSQL before version {OLDEST_VERSION}"
                    )));
                }
                Message::ReadyForQuery(_) => return Ok(connection),
                _ => {}
            }
        }
    }

    async fn socket(&self) -> Result<Box<dyn Socket>> {
        let Source { host, port, .. } = &self.source;
        let mut socket = TcpStream::connect((host.as_str(), *port)).await.map_err(broken)?;
        socket.set_nodelay(true).map_err(broken)?;
        let probes = TcpKeepalive::new()
            .with_time(Duration::from_secs(30))
            .with_interval(Duration::from_secs(10));
        SockRef::from(&socket).set_tcp_keepalive(&probes).map_err(broken)?;
        if !self.source.uses_tls() {
            return Ok(Box::new(socket));
        }
        let mut request = BytesMut::new();
        frontend::ssl_request(&mut request);
        socket.write_all(&request).await.map_err(broken)?;
        if socket.read_u8().await.map_err(broken)? != b'S' {
            let error = unavailable("It does not offer TLS.".into(), []);
            return Err(error.with_hint(
                "Turn on ssl there or, on a network that you trust, set SSL_MODE = 'DISABLE'.",
            ));
        }
        let name = ServerName::try_from(host.clone())
            .map_err(|cause| Error::invalid(format!("HOST: {cause}.")))?;
        let secured = TlsConnector::from(Arc::new(self.tls()?)).connect(name, socket).await;
        let hint = "If the server's certificate is from an authority of your own, give that as SSL_ROOT_CERTIFICATE.";
        Ok(Box::new(secured.map_err(|cause| broken(cause).with_hint(hint))?))
    }

    fn tls(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.source.root_certificate {
            Some(pem) => CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
            None => rustls_native_certs::load_native_certs().certs,
        });
        if roots.is_empty() && self.source.root_certificate.is_some() {
            return Err(Error::invalid("SSL_ROOT_CERTIFICATE holds no certificate in PEM's form."));
        }
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let builder = ClientConfig::builder_with_provider(provider.into());
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }

    async fn authenticate(&self, connection: &mut Connection) -> Result<()> {
        let password = self.secret.password.as_bytes();
        loop {
            match connection.receive().await? {
                Message::AuthenticationOk => return Ok(()),
                Message::AuthenticationSasl(offer)
                    if offer.mechanisms().any(|it| Ok(it == SCRAM_SHA_256)).map_err(broken)? =>
                {
                    scram(connection, password).await?;
                }
                Message::AuthenticationMd5Password(challenge) => {
                    let hash =
                        md5_hash(self.secret.username.as_bytes(), password, challenge.salt());
                    connection.send(|out| frontend::password_message(hash.as_bytes(), out)).await?;
                }
                Message::AuthenticationCleartextPassword if self.source.uses_tls() => {
                    connection.send(|out| frontend::password_message(password, out)).await?;
                }
                Message::AuthenticationCleartextPassword => {
                    return Err(Error::unsupported("sending a password in the clear without TLS"));
                }
                _ => {
                    return Err(Error::unsupported(
                        "a way of logging in to PostgreSQL other than by password",
                    ));
                }
            }
        }
    }
}

async fn scram(connection: &mut Connection, password: &[u8]) -> Result<()> {
    let mut exchange = ScramSha256::new(password, ChannelBinding::unsupported());
    connection
        .send(|out| frontend::sasl_initial_response(SCRAM_SHA_256, exchange.message(), out))
        .await?;
    let Message::AuthenticationSaslContinue(challenge) = connection.receive().await? else {
        return Err(malformed());
    };
    exchange.update(challenge.data()).map_err(broken)?;
    connection.send(|out| frontend::sasl_response(exchange.message(), out)).await?;
    let Message::AuthenticationSaslFinal(proof) = connection.receive().await? else {
        return Err(malformed());
    };
    exchange.finish(proof.data()).map_err(broken)
}
