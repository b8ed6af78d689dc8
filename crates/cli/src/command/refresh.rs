//! `snowmelt refresh`, for orchestrators: several may start at once, and each waits its turn.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use snowmelt::arrow::array::StringArray;
use snowmelt::{Engine, ErrorKind};
use snowmelt_server::{Client, RefreshedTable};

use super::serve;
use crate::arguments::RefreshArguments;
use crate::database;
use crate::failure::{Failure, Stop, tell};
use crate::interrupts::Interrupts;
use crate::output::{Heading, Kind, Printer};

/// While waiting, it looks this often whether a server has taken the directory.
const LOCK_ROUND: Duration = Duration::from_secs(1);

/// The tables that were refreshed, and why any other was not.
type Outcome = (Vec<RefreshedTable>, Option<Failure>);

pub async fn refresh(arguments: RefreshArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    let Some(directory) = &arguments.db else {
        return report(&arguments, interrupts.allow(ask_server(&arguments)).await.flatten());
    };
    require_database(directory)?;
    let engine = interrupts.allow(open(directory, &arguments)).await??;
    let refreshed = interrupts.allow(engine.session().refresh(&arguments.names)).await;
    let outcome = refreshed.map(|refreshed| match refreshed {
        Ok(report) => (RefreshedTable::all(&report), None),
        Err(error) => {
            (error.refreshed().map(RefreshedTable::all).unwrap_or_default(), Some(error.into()))
        }
    });
    database::close(engine, report(&arguments, outcome)).await
}

async fn ask_server(arguments: &RefreshArguments) -> Result<Outcome, Stop> {
    let missing = || Stop::fatal("Give the server's password in SNOWMELT_PASSWORD.");
    let (url, names) = (arguments.url.as_deref().unwrap_or_default(), arguments.names.clone());
    let client =
        Client::new(url, serve::password()?.ok_or_else(missing)?, arguments.ca_cert.as_deref())?;
    // Not one of the runtime's threads, for which Ctrl-C would have to wait.
    let (sender, answer) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(client.refresh(names)).is_ok());
    Ok(match answer.await.map_err(Stop::fatal)? {
        Ok(refreshed) => (refreshed.tables, refreshed.error.map(Failure::from)),
        Err(failure) => (Vec::new(), Some(failure.into())),
    })
}

/// Opening would create a database, and turn a mistyped path into a missing table.
fn require_database(directory: &Path) -> Result<(), Stop> {
    let shown = directory.display();
    match directory.join("format").try_exists() {
        Ok(true) => Ok(()),
        Ok(false) => Err(Stop::fatal(format!("There is no database in '{shown}'."))),
        Err(cause) => Err(Stop::fatal(format!("Cannot open the database in '{shown}': {cause}"))),
    }
}

async fn open(directory: &Path, arguments: &RefreshArguments) -> Result<Engine, Stop> {
    let RefreshArguments { common, lock_timeout, .. } = arguments;
    let builder =
        database::builder("refresh", Some(directory), &common.engine).background_scheduler(false);
    // The first try does not wait, so that the log can say why the step takes long.
    let (start, mut round) = (Instant::now(), Duration::ZERO);
    loop {
        let error = match builder.clone().lock_timeout(round).open().await {
            Err(error) if error.kind() == ErrorKind::Locked => error,
            opened => return Ok(opened?),
        };
        if let Some(url) = database::server_url(&error) {
            let hint = Some(instead(url, directory, &arguments.names));
            return Err(Stop::Fatal(Failure { hint, ..error.into() }.to_string()));
        }
        let left = lock_timeout.saturating_sub(start.elapsed());
        if left.is_zero() {
            return Err(error.into());
        } else if round.is_zero() {
            tell(format!("{} Waiting up to {lock_timeout:?}.", error.message()));
        }
        round = left.min(LOCK_ROUND);
    }
}

/// The command that does the same through the server.
fn instead(url: &str, directory: &Path, names: &[String]) -> String {
    let authority = directory.join(serve::DIRECTORY).join("ca.pem");
    let trust =
        (url.starts_with("https:") && authority.exists()).then(|| authority.to_string_lossy());
    let trust = trust.iter().flat_map(|path| ["--ca-cert", path]);
    let words = names.iter().map(String::as_str).chain(["--url", url]).chain(trust);
    let words = Vec::from_iter(words.map(shell_word)).join(" ");
    format!("With its password in SNOWMELT_PASSWORD, run: snowmelt refresh {words}")
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:".contains(c));
    if is_plain && !text.is_empty() {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

fn report(arguments: &RefreshArguments, outcome: Result<Outcome, Stop>) -> Result<(), Stop> {
    let printer = &mut *arguments.common.format.printer();
    let (printed, outcome) = match outcome {
        Ok((tables, None)) => (print(printer, &tables).and_then(|()| printer.end()), Ok(())),
        Ok((tables, Some(failure))) if tables.is_empty() => {
            (printer.fail(&failure), Err(Stop::Failed))
        }
        Ok((tables, Some(failure))) => {
            (print(printer, &tables).and_then(|()| printer.end_with(&failure)), Err(Stop::Failed))
        }
        Err(Stop::Interrupted) => (printer.fail(&Failure::cancelled()), Err(Stop::Interrupted)),
        Err(stop) => return Err(stop),
    };
    outcome.and(printed.map_err(Stop::from_output))
}

fn print(printer: &mut dyn Printer, tables: &[RefreshedTable]) -> io::Result<()> {
    let column = |name: &str, kind, value: fn(&RefreshedTable) -> String| {
        (
            Heading { name: name.into(), kind },
            StringArray::from_iter_values(tables.iter().map(value)),
        )
    };
    let (headings, columns): (Vec<_>, Vec<_>) = [
        column("name", Kind::Text, |table| table.name.clone()),
        column("action", Kind::Text, |table| table.action.clone()),
        column("rebuilt", Kind::Boolean, |table| table.rebuilt.to_string()),
        column("read", Kind::Number, |table| table.read.to_string()),
        column("inserted", Kind::Number, |table| table.inserted.to_string()),
        column("deleted", Kind::Number, |table| table.deleted.to_string()),
        column("seconds", Kind::Number, |table| format!("{:.3}", table.seconds)),
        column("data_timestamp", Kind::Text, |table| table.data_timestamp.clone()),
    ]
    .into_iter()
    .unzip();
    printer.begin(headings)?;
    printer.rows(&columns)
}
