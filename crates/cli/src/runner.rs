//! Runs statements in one session, and prints each answer as its rows arrive.

use std::io::{self, IsTerminal};

use crate::connection::{AnySession, Connection};
use crate::failure::{Cut, Failure, Stop, tell};
use crate::interrupts::Interrupts;
use crate::output::Printer;
use crate::source::ScriptSource;
use crate::statements::{Decoded, Statements};

const NO_SESSION: &str = "390111";

pub struct Runner {
    session: AnySession,
    printer: Box<dyn Printer>,
    interrupts: Interrupts,
    /// The server has ended it, or has been restarted.
    pub has_lost_session: bool,
}

impl Runner {
    pub async fn new(connection: &Connection, interrupts: &Interrupts) -> Result<Self, Stop> {
        let session = interrupts.allow(connection.session()).await??;
        Ok(Self {
            session,
            printer: connection.printer(),
            interrupts: interrupts.clone(),
            has_lost_session: false,
        })
    }

    pub async fn run_scripts(
        &mut self,
        sources: &[ScriptSource],
        keep_going: bool,
    ) -> Result<(), Stop> {
        let mut outcome = Ok(());
        for source in sources {
            match self.run_script(source, keep_going).await {
                Err(Stop::Failed) if keep_going => outcome = Err(Stop::Failed),
                other => other?,
            }
        }
        outcome
    }

    async fn run_script(&mut self, source: &ScriptSource, keep_going: bool) -> Result<(), Stop> {
        self.session.set_base_directory(source.directory());
        let name = source.name();
        let mut pieces = source.read();
        let mut unfinished = Some(Statements::new());
        let mut outcome = Ok(());
        while let Some(mut statements) = unfinished.take() {
            let complete = match self.interrupts.allow(pieces.recv()).await? {
                Some(piece) => {
                    let complete = statements.push(&piece.map_err(|e| source.unreadable(e))?);
                    unfinished = Some(statements);
                    complete
                }
                None => statements.finish(),
            };
            for statement in complete {
                match self.run_statement(statement, Some(&name)).await {
                    Err(Stop::Failed) if keep_going => outcome = Err(Stop::Failed),
                    other => other?,
                }
            }
        }
        outcome
    }

    /// Prints exactly one answer: the rows, or why there are none.
    pub async fn run_statement(
        &mut self,
        decoded: Decoded,
        script: Option<&str>,
    ) -> Result<(), Stop> {
        let answered = match decoded {
            Ok(statement) => {
                self.session.answer(statement, &mut *self.printer, &self.interrupts).await
            }
            Err(invalid) => Err(Cut::Failure(Failure::invalid_utf8(invalid.position))),
        };
        let (mut failure, stop) = match answered {
            Ok(()) => return Ok(()),
            Err(Cut::Failure(failure)) => (failure, Stop::Failed),
            Err(Cut::Stop(Stop::Interrupted)) => {
                // A terminal has echoed `^C` with no line feed.
                if io::stderr().is_terminal() {
                    tell("");
                }
                (Failure::cancelled(), Stop::Interrupted)
            }
            Err(Cut::Stop(stop)) => return Err(stop),
        };
        self.has_lost_session = failure.code == NO_SESSION;
        failure.script = script.map(String::from);
        self.printer.fail(&failure).map_err(Stop::from_output)?;
        Err(stop)
    }

    pub async fn end(self) {
        self.session.end().await;
    }
}
