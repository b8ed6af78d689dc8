//! `snowmelt refresh`, for orchestrators: several may start at once, and each waits its turn.

use std::io;
use std::path::Path;

use snowmelt::arrow::array::StringArray;
use snowmelt_server::RefreshedTable;

use super::serve;
use crate::arguments::RefreshArguments;
use crate::failure::{Failure, Stop};
use crate::interrupts::Interrupts;
use crate::output::{Heading, Printer, ValueType};
use crate::{database, remote};

/// The tables that were refreshed, and why any other was not.
type Outcome = (Vec<RefreshedTable>, Option<Failure>);

pub async fn refresh(arguments: RefreshArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    let Some(directory) = &arguments.db else {
        return report(&arguments, interrupts.allow(ask_server(&arguments)).await.flatten());
    };
    let builder = database::builder("refresh", Some(directory), &arguments.common.engine)?;
    let instead = |url: &str| instead(url, directory, &arguments.names);
    let opened = database::open_in_turn(builder, directory, arguments.lock_timeout, instead);
    let engine = interrupts.allow(opened).await??;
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
    let (client, names) = (remote::client(&arguments.server)?, arguments.names.clone());
    Ok(match remote::call(move || client.refresh(names)).await? {
        Ok(refreshed) => (refreshed.tables, refreshed.error.map(Failure::from)),
        Err(failure) => (Vec::new(), Some(failure.into())),
    })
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
    let column = |name: &str, value_type, value: fn(&RefreshedTable) -> String| {
        (
            Heading { name: name.into(), value_type },
            StringArray::from_iter_values(tables.iter().map(value)),
        )
    };
    let (headings, columns): (Vec<_>, Vec<_>) = [
        column("name", ValueType::Text, |table| table.name.clone()),
        column("action", ValueType::Text, |table| table.action.clone()),
        column("rebuilt", ValueType::Boolean, |table| table.rebuilt.to_string()),
        column("read", ValueType::Number, |table| table.read.to_string()),
        column("inserted", ValueType::Number, |table| table.inserted.to_string()),
        column("deleted", ValueType::Number, |table| table.deleted.to_string()),
        column("seconds", ValueType::Number, |table| format!("{:.3}", table.seconds)),
        column("data_timestamp", ValueType::Text, |table| table.data_timestamp.clone()),
        column("reread_reason", ValueType::Text, |table| {
            table.reread_reason.clone().unwrap_or_default()
        }),
    ]
    .into_iter()
    .unzip();
    printer.begin(headings)?;
    printer.rows(&columns)
}
