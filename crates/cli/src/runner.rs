//! Runs statements in one session, and prints each answer as its rows arrive.

use std::io::{self, IsTerminal};

use futures::TryStreamExt;
use snowmelt::{Engine, Session, Statement};

use crate::failure::{Failure, Stop, tell};
use crate::interrupts::Interrupts;
use crate::output::{Format, Heading, Printer};
use crate::progress::LoadProgress;
use crate::source::ScriptSource;
use crate::statements::{Decoded, Statements};

pub struct Runner {
    session: Session,
    printer: Box<dyn Printer>,
    interrupts: Interrupts,
}

/// Why an answer is incomplete.
enum Cut {
    Failure(Failure),
    Stop(Stop),
}

impl Runner {
    pub fn new(engine: &Engine, format: Format, interrupts: &Interrupts) -> Self {
        Self {
            session: engine.session(),
            printer: format.printer(),
            interrupts: interrupts.clone(),
        }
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
            Ok(statement) => self.answer(statement).await,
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
        failure.script = script.map(String::from);
        self.printer.fail(&failure).map_err(Stop::from_output)?;
        Err(stop)
    }

    async fn answer(&mut self, statement: Statement) -> Result<(), Cut> {
        // Nothing is printed until the first rows are in, as most failures come before them.
        let progress = LoadProgress::follow(&mut self.session);
        let mut rows = self.interrupts.allow(self.session.query(statement)).await??;
        let mut next = self.interrupts.allow(rows.try_next()).await??;
        drop(progress);

        self.printer.begin(rows.columns().iter().map(Heading::from).collect())?;
        while let Some(batch) = next {
            let columns = batch
                .columns()
                .iter()
                .zip(rows.columns())
                .map(|(values, column)| column.to_text(values));
            self.printer.rows(&columns.collect::<Result<Vec<_>, _>>()?)?;
            next = self.interrupts.allow(rows.try_next()).await??;
        }
        Ok(self.printer.end()?)
    }
}

impl From<snowmelt::Error> for Cut {
    fn from(error: snowmelt::Error) -> Self {
        Self::Failure(error.into())
    }
}

impl From<Stop> for Cut {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

impl From<io::Error> for Cut {
    fn from(cause: io::Error) -> Self {
        Self::Stop(Stop::from_output(cause))
    }
}
