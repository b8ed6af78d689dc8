//! `snowmelt refresh`, for orchestrators: several may start at once, and each waits its turn.

use std::io;
use std::path::Path;

use chrono::{DateTime, SecondsFormat, Utc};
use snowmelt::arrow::array::StringArray;
use snowmelt::{Engine, ErrorKind, RefreshReport, TableRefresh};

use crate::arguments::RefreshArguments;
use crate::database;
use crate::failure::{Failure, Stop, tell};
use crate::interrupts::Interrupts;
use crate::output::{Heading, Kind, Printer};

pub async fn refresh(arguments: RefreshArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    require_database(&arguments.db)?;
    let engine = interrupts.allow(open(&arguments)).await??;
    let refreshed = interrupts.allow(engine.session().refresh(&arguments.names)).await;
    let mut printer = arguments.common.format.printer();
    let (printed, outcome) = match refreshed {
        Ok(Ok(report)) => (print(printer.as_mut(), &report).and_then(|()| printer.end()), Ok(())),
        Ok(Err(error)) => (print_failure(printer.as_mut(), error), Err(Stop::Failed)),
        Err(stop) => (printer.fail(&Failure::cancelled()), Err(stop)),
    };
    database::close(engine, outcome.and(printed.map_err(Stop::from_output))).await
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

async fn open(arguments: &RefreshArguments) -> snowmelt::Result<Engine> {
    let RefreshArguments { db, common, lock_timeout, .. } = arguments;
    let builder = || database::builder("refresh", Some(db), common).background_scheduler(false);
    // The first try does not wait, so that the log can say why the step takes long.
    match builder().open().await {
        Err(error) if error.kind() == ErrorKind::Locked && !lock_timeout.is_zero() => {
            tell(format!("{} Waiting up to {lock_timeout:?}.", error.message()));
            builder().lock_timeout(*lock_timeout).open().await
        }
        opened => opened,
    }
}

fn print_failure(printer: &mut dyn Printer, error: snowmelt::Error) -> io::Result<()> {
    let Some(report) = error.refreshed() else { return printer.fail(&error.into()) };
    print(printer, report)?;
    printer.end_with(&error.into())
}

fn print(printer: &mut dyn Printer, report: &RefreshReport) -> io::Result<()> {
    let data_timestamp =
        DateTime::<Utc>::from(report.data_timestamp).to_rfc3339_opts(SecondsFormat::Millis, true);
    let column = |name: &str, kind, value: &dyn Fn(&TableRefresh) -> String| {
        let values = StringArray::from_iter_values(report.tables.iter().map(value));
        (Heading { name: name.into(), kind }, values)
    };
    let (headings, columns): (Vec<_>, Vec<_>) = [
        column("name", Kind::Text, &|table| table.name.clone()),
        column("action", Kind::Text, &|table| table.action.to_string()),
        column("rebuilt", Kind::Boolean, &|table| table.rebuilt.to_string()),
        column("read", Kind::Number, &|table| table.rows_read.to_string()),
        column("inserted", Kind::Number, &|table| table.rows_inserted.to_string()),
        column("deleted", Kind::Number, &|table| table.rows_deleted.to_string()),
        column("seconds", Kind::Number, &|table| format!("{:.3}", table.duration.as_secs_f64())),
        column("data_timestamp", Kind::Text, &|_| data_timestamp.clone()),
    ]
    .into_iter()
    .unzip();
    printer.begin(headings)?;
    printer.rows(&columns)
}
