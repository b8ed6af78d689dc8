//! `snowmelt shell`: a line editor in front of one session, with the scheduler running behind it.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, iter};

use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::Highlighter;
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Config, Editor, Helper};
use snowmelt::Script;
use tokio::task::block_in_place;

use crate::arguments::ShellArguments;
use crate::database;
use crate::failure::{Stop, tell};
use crate::interrupts::Interrupts;
use crate::runner::Runner;
use crate::source::ScriptSource;

const PROMPT: &str = "snowmelt> ";
const HISTORY_ENTRIES: usize = 1000;
const HELP: &str = "End a statement with ; to run it. Ctrl-C cancels, Ctrl-D or exit leaves, \
                    and Ctrl-R searches the history.";

pub async fn shell(arguments: ShellArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    let ShellArguments { db, common } = arguments;
    let builder = database::builder("shell", db.as_deref(), &common.engine)?;
    let engine = interrupts.allow(builder.open()).await??;
    let mut runner = Runner::new(&engine, common.format, interrupts);
    let outcome = if io::stdin().is_terminal() {
        let place = db.map_or("a temporary database (--db DIR keeps one)".into(), |directory| {
            format!("'{}'", directory.display())
        });
        tell(format!("Snowmelt {}, on {place}.\n{HELP}", env!("CARGO_PKG_VERSION")));
        converse(&mut runner, interrupts).await
    } else {
        runner.run_scripts(&[ScriptSource::StandardInput], true).await
    };
    database::close(engine, outcome).await
}

async fn converse(runner: &mut Runner, interrupts: &Interrupts) -> Result<(), Stop> {
    let mut prompt = Prompt::new().map_err(unusable_terminal)?;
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

struct Prompt {
    editor: Editor<WholeStatements, FileHistory>,
    history: Option<PathBuf>,
}

impl Prompt {
    fn new() -> rustyline::Result<Self> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.build();
        let mut editor = Editor::with_config(config)?;
        editor.set_helper(Some(WholeStatements));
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

/// Makes Enter start a new line until the statement ends, so that it is edited and recalled whole.
struct WholeStatements;

impl Validator for WholeStatements {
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

impl Completer for WholeStatements {
    type Candidate = String;
}

impl Hinter for WholeStatements {
    type Hint = String;
}

impl Highlighter for WholeStatements {}

impl Helper for WholeStatements {}
