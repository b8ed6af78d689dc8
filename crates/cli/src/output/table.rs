//! Tables for people to read. A long answer comes as several, so that it never has to be held.

use std::{io, mem};

use comfy_table::{CellAlignment, ContentLineStyle, Table, presets};
use snowmelt::arrow::array::StringArray;

use super::{Heading, Kind, Printer, by_row, emit, printable};
use crate::failure::{Failure, tell};

const PAGE_ROWS: usize = 1000;
const BARS: ContentLineStyle = ContentLineStyle::new('│', '│', '│');

#[derive(Default)]
pub struct TablePrinter {
    headings: Vec<Heading>,
    page: Vec<Vec<String>>,
}

impl Printer for TablePrinter {
    fn begin(&mut self, headings: Vec<Heading>) -> io::Result<()> {
        self.headings = headings;
        Ok(())
    }

    fn rows(&mut self, columns: &[StringArray]) -> io::Result<()> {
        for row in by_row(columns) {
            if self.page.len() == PAGE_ROWS {
                self.print_page()?;
            }
            self.page.push(row.map(|value| printable(value.unwrap_or("NULL"))).collect());
        }
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        match (&self.headings[..], &self.page[..]) {
            // What a statement such as CREATE says is a sentence, and needs no frame.
            ([only], [row]) if only.name == "status" => {
                let sentence = row.concat() + "\n";
                self.page.clear();
                emit(sentence.as_bytes())
            }
            _ => self.print_page(),
        }
    }

    fn fail(&mut self, failure: &Failure) -> io::Result<()> {
        self.page.clear();
        tell(failure);
        Ok(())
    }
}

impl TablePrinter {
    fn print_page(&mut self) -> io::Result<()> {
        let mut table = Table::new();
        table
            .load_style(presets::UTF8_FULL_CONDENSED.header_lines(BARS).content_lines(BARS))
            .set_header(self.headings.iter().map(|heading| printable(&heading.name)))
            .add_rows(mem::take(&mut self.page));
        for (column, heading) in table.column_iter_mut().zip(&self.headings) {
            if heading.kind == Kind::Number {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        emit(format!("{table}\n").as_bytes())
    }
}
