//! Where the statements of `run` and `shell` go: to an engine in this process, or to a server.

use std::path::Path;

use futures::TryStreamExt;
use snowmelt::{Engine, ErrorKind, Session, Statement};

use crate::arguments::SessionArguments;
use crate::database;
use crate::failure::{Cut, Failure, Stop};
use crate::interrupts::Interrupts;
use crate::output::{Heading, Printer};
use crate::progress::LoadProgress;
use crate::remote::Remote;

pub struct Connection {
    arguments: SessionArguments,
    /// `None` with a server.
    engine: Option<Engine>,
}

pub enum AnySession {
    Local(Session),
    Remote(Remote),
}

impl Connection {
    /// `command` is what another process is told of us, if it finds the database locked.
    pub async fn open(
        command: &str,
        arguments: SessionArguments,
        has_scheduler: bool,
    ) -> Result<Self, Stop> {
        if arguments.server.url.is_some() {
            return Ok(Self { arguments, engine: None });
        }
        let builder =
            database::builder(command, arguments.db.as_deref(), &arguments.common.engine)?;
        match builder.background_scheduler(has_scheduler).open().await {
            Ok(engine) => Ok(Self { arguments, engine: Some(engine) }),
            Err(error) => {
                let url =
                    database::server_url(&error).filter(|_| error.kind() == ErrorKind::Locked);
                let hint = url.map(|url| {
                    format!(
                        "With its password in SNOWMELT_PASSWORD, use --url {url} in place of --db."
                    )
                });
                let failure = Failure::from(error);
                Err(Stop::Fatal(Failure { hint: hint.or(failure.hint), ..failure }.to_string()))
            }
        }
    }

    pub fn place(&self) -> String {
        match (&self.arguments.server.url, &self.arguments.db) {
            (Some(url), _) => url.clone(),
            (_, Some(directory)) => format!("'{}'", directory.display()),
            _ => "a temporary database (--db DIR keeps one)".into(),
        }
    }

    pub fn printer(&self) -> Box<dyn Printer> {
        self.arguments.common.format.printer()
    }

    pub async fn session(&self) -> Result<AnySession, Stop> {
        Ok(match &self.engine {
            Some(engine) => AnySession::Local(engine.session()),
            None => AnySession::Remote(
                Remote::log_in(&self.arguments.server, self.arguments.user.clone()).await?,
            ),
        })
    }

    pub async fn close(self, outcome: Result<(), Stop>) -> Result<(), Stop> {
        match self.engine {
            Some(engine) => database::close(engine, outcome).await,
            None => outcome,
        }
    }
}

impl AnySession {
    pub fn set_base_directory(&mut self, directory: &Path) {
        match self {
            Self::Local(session) => session.set_base_directory(directory),
            Self::Remote(remote) => remote.directory = directory.into(),
        }
    }

    /// Prints the rows as they arrive.
    pub async fn answer(
        &mut self,
        statement: Statement,
        printer: &mut dyn Printer,
        interrupts: &Interrupts,
    ) -> Result<(), Cut> {
        let session = match self {
            Self::Local(session) => session,
            Self::Remote(remote) => return remote.answer(statement, printer, interrupts).await,
        };
        // Nothing is printed until the first rows are in, as most failures come before them.
        let progress = LoadProgress::follow(session);
        let mut rows = interrupts.allow(session.query(statement)).await??;
        let mut next = interrupts.allow(rows.try_next()).await??;
        drop(progress);
        printer.begin(rows.columns().iter().map(Heading::from).collect())?;
        while let Some(batch) = next {
            let columns = batch
                .columns()
                .iter()
                .zip(rows.columns())
                .map(|(values, column)| column.to_text(values));
            printer.rows(&columns.collect::<Result<Vec<_>, _>>()?)?;
            next = interrupts.allow(rows.try_next()).await??;
        }
        Ok(printer.end()?)
    }

    /// Rolls back an open transaction.
    pub async fn end(self) {
        if let Self::Remote(remote) = self {
            remote.log_out().await;
        }
    }
}
