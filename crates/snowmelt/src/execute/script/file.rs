//! EXECUTE IMMEDIATE FROM: the statements of a staged file, in order, in the caller's session.

use snowmelt_catalog::not_found;
use snowmelt_database::blocking;
use snowmelt_database::output::Output;
use snowmelt_sql::statement::Privilege;
use snowmelt_sql::{Splitter, parse_in, parse_location};
use snowmelt_types::{Error, Result};

use super::frame::{Deep, Frame};
use super::run_nested;
use crate::objects::stage;
use crate::session::context::StatementContext;
use crate::session::value::Table;

const MAX_BYTES: u64 = 10 << 20;
const MAX_DEPTH: usize = 5;

pub fn execute_file<'a>(
    cx: &'a mut StatementContext,
    written: &'a str,
) -> Deep<'a, Result<Output>> {
    Deep::new(async move {
        let depth = cx.scripting.files.len();
        if depth == MAX_DEPTH {
            return Err(Error::invalid(format!(
                "Files can run each other at most {MAX_DEPTH} levels deep."
            )));
        }
        let name = absolute(written, cx.scripting.files.last())?;
        let text = read(cx, &name).await?;
        cx.scripting.files.push(name.clone());
        let last = run_all(cx, &text).await;
        cx.scripting.files.truncate(depth);
        last.map_err(|error| match error.position() {
            Some(position) => error.context(format_args!("In '{name}', at {position}")).at(None),
            None => error,
        })
    })
}

/// A relative path starts from the directory of the file that has it.
fn absolute(written: &str, caller: Option<&String>) -> Result<String> {
    if written.starts_with('@') {
        return Ok(written.into());
    }
    let caller = caller.ok_or_else(|| {
        Error::invalid(
            "EXECUTE IMMEDIATE FROM takes a file in a stage, such as @scripts/setup.sql.",
        )
    })?;
    let mut parts = Vec::from_iter(caller.split('/'));
    parts.truncate(if written.starts_with('/') { 1 } else { parts.len() - 1 });
    for part in written.split('/') {
        match part {
            "" | "." => {}
            ".." if parts.len() > 1 => drop(parts.pop()),
            ".." => return Err(Error::invalid(format!("'{written}' leads out of its stage."))),
            _ => parts.push(part),
        }
    }
    Ok(parts.join("/"))
}

async fn read(cx: &StatementContext, name: &str) -> Result<String> {
    let location = parse_location(name).map_err(|error| error.at(None))?;
    let place = stage::locate(cx, &cx.state()?.catalog, &location, Privilege::Read)?.place;
    let file = place.matching(None).await?.into_iter().find(|file| file.path == place.prefix);
    let file = file.ok_or_else(|| {
        not_found("File", name)
            .with_hint("PUT compresses a file unless it has AUTO_COMPRESS = FALSE.")
    })?;
    if file.size > MAX_BYTES {
        return Err(Error::invalid(format!(
            "'{name}' is larger than the limit of {} MiB.",
            MAX_BYTES >> 20
        )));
    }
    let unreadable = |name: &str, cause| {
        Error::data(format!("Cannot run '{name}': {cause}."))
            .with_hint("Save it as UTF-8, with no compression.")
    };
    blocking(move || {
        file.read(|contents| {
            std::io::read_to_string(contents).map_err(|cause| unreadable(&file.name, cause))
        })
    })
    .await
}

async fn run_all(cx: &mut StatementContext, text: &str) -> Result<Output> {
    let mut frame = Frame::call(cx)?;
    frame.parameters.clear();
    frame.scripting.variables.clear();
    let mut splitter = Splitter::default();
    let text = text.trim_start_matches('\u{feff}');
    if ["--!jinja", "#!jinja"].iter().any(|mark| text.trim_start().starts_with(mark)) {
        return Err(Error::unsupported("a Jinja template"));
    }
    splitter.push(text);
    let mut last = Table::collect(Output::done()?).await?;
    while let Some(source) = splitter.finish() {
        let parsed = parse_in(&source, &frame.visible())?;
        last = run_nested(&mut frame, parsed, usize::MAX)
            .await
            .map_err(|error| error.or_at(source.start))?
            .0;
    }
    Ok(last.into())
}
