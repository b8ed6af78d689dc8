//! Tables for people to read. A long answer comes as several, so that it never has to be held.

use std::{io, mem};

use comfy_table::{
    CellAlignment, ColumnConstraint, ContentArrangement, ContentLineStyle, Table, Width, presets,
};
use console::{Term, measure_text_width};
use snowmelt::arrow::array::StringArray;

use super::{Heading, Printer, ValueType, by_row, emit, printable};
use crate::failure::{Failure, tell};

const PAGE_ROWS: usize = 1000;
/// Away from a terminal, a single row that is wider gets a line for each column.
const WIDEST_SINGLE_ROW: usize = 120;
/// Text that has to wrap in less than this is easier to read with a line for each column.
const NARROWEST_TEXT: usize = 20;
/// A column's border, and the space on both sides of its text.
const COLUMN_FRAME: usize = 3;
const NARROWEST_HEADING: usize = 4;

#[derive(Default)]
pub struct TablePrinter {
    headings: Vec<Heading>,
    page: Vec<Vec<String>>,
    has_printed: bool,
}

impl Printer for TablePrinter {
    fn begin(&mut self, headings: Vec<Heading>) -> io::Result<()> {
        self.headings = headings;
        Ok(())
    }

    fn rows(&mut self, columns: &[StringArray]) -> io::Result<()> {
        for row in by_row(columns) {
            if self.page.len() == PAGE_ROWS {
                print(fitted(&self.headings, mem::take(&mut self.page)))?;
                self.has_printed = true;
            }
            self.page.push(row.map(|value| printable(value.unwrap_or("NULL"))).collect());
        }
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        let Self { headings, page, has_printed } = mem::take(self);
        match &page[..] {
            [row] if !has_printed => print(single_row(&headings, row)),
            _ => print(fitted(&headings, page)),
        }
    }

    fn fail(&mut self, failure: &Failure) -> io::Result<()> {
        *self = Self::default();
        tell(failure);
        Ok(())
    }
}

fn single_row(headings: &[Heading], row: &[String]) -> String {
    // What a statement such as CREATE says is a sentence, and needs no frame.
    if matches!(headings, [only] if only.name == "status") {
        return row.concat();
    }
    let rows = vec![row.to_vec()];
    let width =
        widths(headings, &rows, usize::MAX).iter().map(|width| width + COLUMN_FRAME).sum::<usize>()
            + 1;
    match terminal_width() {
        _ if headings.len() == 1 => fitted(headings, rows),
        Some(room) if width > room => on_its_side(headings, row, Some(room)),
        None if width > WIDEST_SINGLE_ROW => on_its_side(headings, row, None),
        _ => in_columns(headings, rows).to_string(),
    }
}

fn terminal_width() -> Option<usize> {
    Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

/// That of each column's longest line, where a heading counts for at most `longest_heading`.
fn widths(headings: &[Heading], rows: &[Vec<String>], longest_heading: usize) -> Vec<usize> {
    let width = |(at, heading): (usize, &Heading)| {
        let lines = rows.iter().flat_map(|row| row[at].lines()).map(measure_text_width);
        lines.fold(measure_text_width(&printable(&heading.name)).min(longest_heading), usize::max)
    };
    headings.iter().enumerate().map(width).collect()
}

/// On a terminal, text wraps. If the columns still do not fit, each row is turned on its side.
fn fitted(headings: &[Heading], rows: Vec<Vec<String>>) -> String {
    let Some(room) = terminal_width() else { return in_columns(headings, rows).to_string() };
    let least = widths(headings, &rows, NARROWEST_HEADING).into_iter().zip(headings);
    let least = Vec::from_iter(least.map(|(width, heading)| match heading.value_type {
        ValueType::Text => width.min(NARROWEST_TEXT),
        // Half a number would read as another.
        _ => width,
    }));
    if headings.len() == 1 {
        return wrapped(in_columns(headings, rows), Some(room));
    } else if least.iter().map(|width| width + COLUMN_FRAME).sum::<usize>() < room {
        let mut table = in_columns(headings, rows);
        let bound = |width: &usize| {
            ColumnConstraint::LowerBoundary(Width::Fixed((width + COLUMN_FRAME - 1) as u16))
        };
        table.set_constraints(least.iter().map(bound));
        return wrapped(table, Some(room));
    } else if rows.is_empty() {
        return "No rows.".into();
    }
    Vec::from_iter(rows.iter().map(|row| on_its_side(headings, row, Some(room)))).join("\n")
}

fn on_its_side(headings: &[Heading], row: &[String], room: Option<usize>) -> String {
    let names = headings.iter().map(|heading| printable(&heading.name));
    let mut table = framed();
    table.add_rows(names.zip(row).map(|(name, value)| [name, value.clone()]));
    wrapped(table, room)
}

fn wrapped(mut table: Table, room: Option<usize>) -> String {
    if let Some(room) = room {
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(room as u16);
    }
    table.to_string()
}

fn in_columns(headings: &[Heading], rows: Vec<Vec<String>>) -> Table {
    let mut table = framed();
    table.set_header(headings.iter().map(|heading| printable(&heading.name))).add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(headings) {
        if heading.value_type == ValueType::Number {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table
}

fn framed() -> Table {
    let bars = ContentLineStyle::new('│', '│', '│');
    let mut table = Table::new();
    table.load_style(presets::UTF8_FULL_CONDENSED.header_lines(bars).content_lines(bars));
    table
}

fn print(text: String) -> io::Result<()> {
    emit((text + "\n").as_bytes())
}
