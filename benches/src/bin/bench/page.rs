//! Writes results into the table of a Markdown page, which has a row for each figure.

use std::fs;
use std::path::Path;

use crate::Result;
use crate::report::machine;

const HEADER: &str = "| Benchmark | Figure | Result on ";
const RULE: &str = "|---|---|---|";

/// Replaces one benchmark's rows. Those of another machine all go.
pub fn update(file: &Path, benchmark: &str, results: &[(String, String)]) -> Result<()> {
    let page = fs::read_to_string(file)?;
    let mut lines = Vec::from_iter(page.lines().map(String::from));
    let start = lines.iter().position(|line| line.starts_with(HEADER));
    let start = start.ok_or_else(|| format!("{} has no table of results", file.display()))?;
    let end = start + lines[start..].iter().take_while(|line| line.starts_with('|')).count();

    let header = format!("{HEADER}{} |", machine());
    let mut rows = Vec::from_iter(
        lines[start..end].iter().skip(2).filter(|_| lines[start] == header).cloned(),
    );
    let prefix = format!("| `{benchmark}` |");
    let place = rows.iter().position(|row| row.starts_with(&prefix)).unwrap_or(rows.len());
    rows.retain(|row| !row.starts_with(&prefix));
    let row = |(figure, value): &(String, String)| {
        let (initial, rest) = figure.split_at(figure.ceil_char_boundary(1));
        format!("{prefix} {}{rest} | {value} |", initial.to_uppercase())
    };
    rows.splice(place..place, results.iter().map(row));
    lines.splice(start..end, [header, RULE.into()].into_iter().chain(rows));
    Ok(fs::write(file, lines.join("\n") + "\n")?)
}
