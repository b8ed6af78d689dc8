//! `snowmelt shell`: a line editor in front of one session, with the scheduler running behind it.

mod completion;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, iter};

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{CompletionType, Config, Context, Editor, Helper};
use snowmelt::Script;
use tokio::task::block_in_place;

use self::completion::Completions;
use crate::arguments::SessionArguments;
use crate::connection::Connection;
use crate::failure::{Stop, tell};
use crate::interrupts::Interrupts;
use crate::runner::Runner;
use crate::source::ScriptSource;

const PROMPT: &str = "snowmelt> ";
const HISTORY_ENTRIES: usize = 1000;
const HELP: &str = "End a statement with ; to run it. Tab completes a name, Ctrl-C cancels, Ctrl-D or exit leaves, \
                    and Ctrl-R searches the history.";

pub async fn shell(arguments: SessionArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    let connection = interrupts.allow(Connection::open("shell", arguments, true)).await??;
    let outcome = async {
        let mut runner = Runner::new(&connection, interrupts).await?;
        let outcome = if io::stdin().is_terminal() {
            tell(format!(
                "Snowmelt {}, on {}.\n{HELP}",
                env!("CARGO_PKG_VERSION"),
                connection.place()
            ));
            converse(&connection, &mut runner, interrupts).await
        } else {
            runner.run_scripts(&[ScriptSource::StandardInput], true).await
        };
        runner.end().await;
        outcome
    }
    .await;
    connection.close(outcome).await
}

async fn converse(
    connection: &Connection,
    runner: &mut Runner,
    interrupts: &Interrupts,
) -> Result<(), Stop> {
    let mut prompt =
        Prompt::new(Completions::new(connection, interrupts)).map_err(unusable_terminal)?;
    loop {
        let entry = match block_in_place(|| prompt.read()) {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(ReadlineError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
                tell("error: The text is not valid UTF-8.");
                continue;
            }
            Err(cause) => return Err(unusable_terminal(cause)),
        };
        interrupts.clear();
        match Word::parse(&entry) {
            Some(Word::Exit) => return Ok(()),
            Some(Word::Help) => tell(HELP),
            None => match run_entry(runner, &entry).await {
                Ok(()) | Err(Stop::Failed | Stop::Interrupted) => interrupts.clear(),
                Err(stop) => return Err(stop),
            },
        }
        // The statement is not run again, since it may have relied on the old session.
        if runner.has_lost_session {
            *runner = Runner::new(connection, interrupts).await?;
            tell(
                "Logged in again. The schema, variables, temporary tables and any open transaction of the old session are gone.",
            );
        }
    }
}

/// The rest of a pasted script is dropped after a failure, as it likely depends on what failed.
async fn run_entry(runner: &mut Runner, entry: &str) -> Result<(), Stop> {
    let mut script = Script::new();
    script.push(entry);
    for statement in iter::from_fn(|| script.finish()) {
        runner.run_statement(Ok(statement), None).await?;
    }
    Ok(())
}

fn unusable_terminal(cause: ReadlineError) -> Stop {
    Stop::fatal(format!("Cannot read from the terminal: {cause}"))
}

/// An entry that is for the shell itself.
enum Word {
    Exit,
    Help,
}

impl Word {
    fn parse(entry: &str) -> Option<Self> {
        match entry.trim().trim_end_matches(';').to_ascii_lowercase().as_str() {
            "exit" | "quit" | "!exit" | "!quit" | "\\q" => Some(Self::Exit),
            "help" | "!help" | "\\?" => Some(Self::Help),
            _ => None,
        }
    }
}

struct Prompt<'a> {
    editor: Editor<SqlHelper<'a>, FileHistory>,
    history: Option<PathBuf>,
}

impl<'a> Prompt<'a> {
    fn new(completions: Completions<'a>) -> rustyline::Result<Self> {
        let config = Config::builder()
            .max_history_size(HISTORY_ENTRIES)?
            .completion_type(CompletionType::List)
            .build();
        let mut editor = Editor::with_config(config)?;
        editor.set_helper(Some(SqlHelper(completions)));
        let history = match env::var_os("SNOWMELT_HISTORY") {
            Some(path) => (!path.is_empty()).then(|| path.into()),
            None => env::home_dir().map(|home| home.join(".snowmelt_history")),
        };
        if let Some(path) = &history {
            // There is none at first, and any other trouble shows when it is saved.
            let _ = editor.load_history(path);
        }
        Ok(Self { editor, history })
    }

    /// Saves each entry before it runs, so that the history outlives a killed shell.
    fn read(&mut self) -> rustyline::Result<String> {
        self.editor.helper_mut().into_iter().for_each(|helper| helper.0.forget());
        let entry = self.editor.readline(PROMPT)?;
        // An entry that may hold a secret stays out.
        if snowmelt::censored(&entry) == entry
            && self.editor.add_history_entry(entry.trim())?
            && let Some(path) = &self.history
            && let Err(cause) = self.editor.append_history(path)
        {
            tell(format!("warning: Cannot save the history in '{}': {cause}", path.display()));
            self.history = None;
        }
        Ok(entry)
    }
}

struct SqlHelper<'a>(Completions<'a>);

/// Makes Enter start a new line until the statement ends, so that it is edited and recalled whole.
impl Validator for SqlHelper<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut script = Script::new();
        script.push(context.input());
        Ok(if script.is_idle() || Word::parse(context.input()).is_some() {
            ValidationResult::Valid(None)
        } else {
            ValidationResult::Incomplete
        })
    }
}

impl Completer for SqlHelper<'_> {
    type Candidate = String;

    fn complete(
        &self,
        entry: &str,
        cursor: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(self.0.at(entry, cursor))
    }
}

impl Hinter for SqlHelper<'_> {
    type Hint = String;
}

impl Highlighter for SqlHelper<'_> {}

impl Helper for SqlHelper<'_> {}
