//! Starting and stopping.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Router, middleware};
use snowmelt::Engine;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::access::{self, Access, Password};
use crate::driver::{self, Sessions, Uploads};
use crate::failure::{Failure, Result};
use crate::jobs::{Jobs, RequestLog};
use crate::metrics::{self, Metrics};
use crate::net::connection::Port;
use crate::net::{guard, tls};
use crate::private_file::failed;
use crate::settings::{Settings, Tls};
use crate::{console, refresh, rest_catalog, sql_api, streaming};

pub const HEALTH: &str = "/healthz";
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// What all requests have in common.
pub struct Shared {
    pub engine: Engine,
    pub settings: Settings,
    pub access: Access,
    pub sessions: Sessions,
    pub uploads: Uploads,
    pub jobs: Arc<Jobs>,
    pub requests: RequestLog,
    pub metrics: Metrics,
    pub connections: Arc<Semaphore>,
    pub closing: CancellationToken,
}

/// An address that is taken, but not yet served. The database's lock can so name its URL.
pub struct Listener {
    socket: TcpListener,
    settings: Settings,
}

impl Listener {
    pub async fn bind(mut settings: Settings) -> Result<Self> {
        let Settings { address, tls, allows_plain_http, .. } = &settings;
        if !address.ip().is_loopback() && tls.is_none() && !allows_plain_http {
            return Err(Failure::forbidden(format!(
                "Other machines can reach {address}, and would send the password in the clear. \
                 Pass --tls, or on a network that you trust, --allow-plain-http."
            )));
        }
        let refused = |cause| Failure::internal(format!("Cannot listen on {address}: {cause}."));
        let socket = TcpListener::bind(address).await.map_err(refused)?;
        settings.address = socket.local_addr().map_err(refused)?;
        Ok(Self { socket, settings })
    }

    /// How to reach the server from this machine.
    pub fn url(&self) -> String {
        let mut address = self.settings.address;
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => std::net::Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => std::net::Ipv6Addr::LOCALHOST.into(),
            });
        }
        let needs_tls = !address.ip().is_loopback() && self.settings.tls.is_some();
        format!("{}://{address}", if needs_tls { "https" } else { "http" })
    }
}

pub struct Server {
    socket: TcpListener,
    port: Port,
    /// It cannot be learnt again.
    pub generated_password: Option<String>,
    /// The certificate that clients have to trust, if it is our own.
    pub authority: Option<PathBuf>,
}

impl Server {
    /// The engine must hold the database that the settings' directory belongs to.
    pub fn new(Listener { socket, mut settings }: Listener, engine: Engine) -> Result<Self> {
        let directory = settings.directory.clone();
        std::fs::create_dir_all(&directory).map_err(|cause| failed("create", &directory, cause))?;
        let acceptor = settings.tls.as_ref().map(|it| tls::acceptor(it, &settings)).transpose()?;
        let is_generated = matches!(settings.tls, Some(Tls::Generated));
        let requests = RequestLog::open(&directory)?;
        // Last, since a password that is stored but never shown would lock everyone out.
        let (password, generated_password) = Password::open(&directory, settings.password.take())?;
        let shared = Arc::new(Shared {
            jobs: Arc::new(Jobs::new(settings.limits.result_bytes, engine.memory())),
            access: Access::new(engine.clone(), password),
            engine,
            sessions: Sessions::default(),
            uploads: Uploads::default(),
            requests,
            metrics: Metrics::default(),
            connections: Arc::new(Semaphore::new(settings.limits.connections)),
            closing: CancellationToken::new(),
            settings,
        });
        let router = routes()
            .layer(middleware::from_fn_with_state(shared.clone(), guard::guard))
            .layer(middleware::map_response_with_state(shared.clone(), crate::net::answer::spooled))
            .with_state(shared.clone());
        let authority = is_generated.then(|| tls::authority_path(&directory));
        let port = Port { shared, router, tls: acceptor };
        Ok(Self { socket, port, generated_password, authority })
    }

    /// Serves until `stop` ends. Then it refuses new statements, gives those under way a moment,
    /// cancels the rest, and delivers their answers. The caller closes the engine.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let shared = self.port.shared.clone();
        let accepting = tokio::spawn(self.port.accept(self.socket));
        let sweep = async {
            loop {
                tokio::time::sleep(SWEEP_INTERVAL).await;
                shared.sessions.close_idle();
                shared.jobs.forget_expired();
            }
        };
        tokio::select! {
            () = stop => {}
            () = sweep => {}
        }
        tracing::info!("stopping");
        shared.jobs.stop().await;
        shared.closing.cancel();
        let _ = accepting.await;
        shared.sessions.close_all();
    }
}

fn routes() -> Router<Arc<Shared>> {
    Router::new()
        .route(HEALTH, get(async || "ok\n"))
        .route("/metrics", get(metrics::report))
        .merge(access::routes())
        .merge(driver::routes())
        .merge(sql_api::routes())
        .merge(refresh::routes())
        .merge(rest_catalog::routes())
        .merge(streaming::routes())
        .merge(console::routes())
        .fallback(async || Failure::not_found("There is no such route."))
}
