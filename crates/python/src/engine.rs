//! An open database, and a server in front of it.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use std::time::SystemTime;

use pyo3::prelude::*;
use snowmelt_server::{Limits, Listener, Settings};
use tokio::sync::watch;

use crate::procedure;
use crate::session::{self, Session};
use crate::waiting::{runtime, wait};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Options {
    directory: Option<PathBuf>,
    clock: Option<SystemTime>,
    scheduler: bool,
    strict: bool,
    workers: Option<usize>,
    memory_limit: Option<usize>,
    map_urls: HashMap<String, PathBuf>,
}

#[pyclass(frozen)]
pub struct Engine(snowmelt::Engine);

#[pymethods]
impl Engine {
    #[new]
    fn new(py: Python, options: Options) -> PyResult<Self> {
        let mut builder = snowmelt::Engine::builder()
            .process_name("Python")
            .background_scheduler(options.scheduler)
            .strict(options.strict);
        builder = options.directory.into_iter().fold(builder, |it, path| it.directory(path));
        builder = options.clock.into_iter().fold(builder, |it, start| it.simulated_clock(start));
        builder = options.workers.into_iter().fold(builder, |it, count| it.workers(count));
        builder =
            options.memory_limit.into_iter().fold(builder, |it, bytes| it.memory_limit(bytes));
        builder =
            options.map_urls.into_iter().fold(builder, |it, (url, path)| it.map_url(url, path));
        wait(py, async { Ok(Self(builder.open().await?)) })
    }

    fn session(&self) -> PyResult<Session> {
        let ((handle, mut jobs), mut session) = (Session::new(), self.0.session());
        runtime()?.spawn(async move {
            session::serve(&mut session, &mut jobs).await;
            // Whoever closes it waits for the jobs to go.
            drop((session, jobs));
        });
        Ok(handle)
    }

    fn add_procedure(&self, name: String, body: Py<PyAny>) {
        self.0.add_procedures(procedure::builder(name, body));
    }

    /// `directory` is for the server's own files.
    fn serve(&self, py: Python, directory: PathBuf, password: String) -> PyResult<Server> {
        let (engine, address) = (self.0.clone(), (Ipv4Addr::LOCALHOST, 0).into());
        let settings = Settings {
            address,
            directory,
            password: Some(password),
            tls: None,
            allows_plain_http: false,
            host_names: Vec::new(),
            limits: Limits::DEFAULT,
        };
        wait(py, async move {
            let listener = Listener::bind(settings).await?;
            let (url, server) = (listener.url(), snowmelt_server::Server::new(listener, engine)?);
            let (stop, mut stopped) = watch::channel(());
            tokio::spawn(async move {
                server.run(async { stopped.changed().await.unwrap_or(()) }).await
            });
            Ok(Server { url, stop })
        })
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let engine = self.0.clone();
        wait(py, async move { Ok(engine.close().await?) })
    }
}

#[pyclass(frozen)]
pub struct Server {
    #[pyo3(get)]
    url: String,
    /// The server holds the receiver until it has stopped.
    stop: watch::Sender<()>,
}

#[pymethods]
impl Server {
    fn close(&self, py: Python) -> PyResult<()> {
        let stop = self.stop.clone();
        wait(py, async move {
            stop.send_replace(());
            stop.closed().await;
            Ok(())
        })
    }
}
