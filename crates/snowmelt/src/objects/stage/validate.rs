//! The errors of a load: of one that is only tried, and of one in the past.

use futures::{StreamExt, stream};
use snowmelt_database::output::{self, Listing, Output, schema};
use snowmelt_formats::BadRow;
use snowmelt_sql::bind::Relation;
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::{ObjectKind, Privilege, Validation};
use snowmelt_stages::rows::{Ending, Reading};
use snowmelt_types::{Error, ErrorKind, ObjectName, Result};

use super::load::{Loader, Pending};
use crate::dml;
use crate::objects::messages::with_hint;
use crate::objects::table_function::Arguments;

/// Reads as a load would, and keeps nothing.
pub async fn validate(
    loader: &Loader,
    files: Vec<Pending>,
    validation: Validation,
) -> Result<Output> {
    let columns = dml::listed(&loader.target.layout, &loader.columns)?;
    let columns = Vec::from_iter(columns.iter().map(|column| column.visible()));
    let mut wanted = if let Validation::Rows(count) = validation { count } else { 0 };
    let mut batches = Vec::new();
    let mut errors = Vec::new();
    for Pending { file, checksum } in files {
        let is_done = |wanted| wanted == 0 && validation != Validation::Errors;
        let mut reading = Reading::start(&loader.recipe, &file, &checksum);
        while !is_done(wanted)
            && let Some(rows) = reading.next().await
        {
            let count = rows.columns[0].len();
            let batch = output::with_schema(&schema(&columns), rows.columns, count)?;
            batches.extend((wanted > 0).then(|| batch.slice(0, count.min(wanted))));
            wanted = wanted.saturating_sub(count);
        }
        let Ending { summary, failure } = reading.end().await?;
        match failure {
            _ if is_done(wanted) => break,
            Some(error) if validation != Validation::Errors || summary.bad_rows.is_empty() => {
                return Err(error);
            }
            _ => errors.extend(summary.bad_rows.into_iter().map(|bad| (file.name.clone(), bad))),
        }
    }
    if validation != Validation::Errors {
        return Ok(Output { columns, batches: stream::iter(batches).map(Ok).boxed() });
    }
    error_listing(&errors).finish()
}

fn error_listing(errors: &[(String, BadRow)]) -> Listing<'_, (String, BadRow)> {
    Listing::of(errors)
        .text("ERROR", |(_, bad)| with_hint(&bad.error))
        .text("FILE", |(file, _)| file.clone())
        .int("LINE", |(_, bad)| bad.line)
        .int("CHARACTER", |(_, bad)| bad.character)
        .text("CODE", |(_, bad)| bad.error.code().to_owned())
        .text("SQL_STATE", |(_, bad)| bad.error.sqlstate().to_owned())
        .text("COLUMN_NAME", |(_, bad)| bad.column.clone())
}

/// The table function VALIDATE.
pub fn validate_past_load(function: &ObjectName, mut given: Arguments) -> Result<Relation> {
    let (Some(table), Some(job)) = (given.next_text(), given.text("JOB_ID")?) else {
        return Err(Error::invalid(
            "Write VALIDATE(table, JOB_ID => '_last'), or with the query id of a COPY.",
        ));
    };
    let cx = given.cx;
    given.finish(function)?;
    let name = parse_name(&table).map_err(|error| error.at(None))?;
    let table = cx.resolve(&cx.state()?.catalog, ObjectKind::Table, &name, Privilege::Select)?.id;
    let id = (!job.eq_ignore_ascii_case("_last")).then_some(&*job);
    let load = cx.session.results.load(id).filter(|load| id.is_none() || load.table == table);
    let unknown = || {
        Error::new(
            ErrorKind::NotFound,
            format!("No such COPY into {name} is among this session's latest statements."),
        )
    };
    error_listing(&load.ok_or_else(unknown)?.errors).into_relation()
}
