//! The columns of a table, a view or a dynamic table.

use std::collections::HashSet;

use snowmelt_types::{Error, Result};

use super::cursor::Cursor;
use super::unsupported;
use crate::statement::{ColumnDefinition, ObjectKind, OutputColumn};
use crate::tokenizer::Token;

impl Cursor<'_> {
    /// A list of items that each start with the name of a different column.
    pub fn column_list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self, String) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut seen = HashSet::new();
        self.list(|c| {
            let start = c.position();
            let name = c.column_name()?;
            if !seen.insert(name.clone()) {
                let error = Error::invalid(format!("Duplicate column name '{name}'."));
                return Err(error.with_code("002025", "42S21").at(start));
            }
            item(c, name)
        })
    }

    pub fn column_names(&mut self) -> Result<Vec<String>> {
        self.column_list(|_, name| Ok(name))
    }

    /// A name where a constraint could also stand.
    fn column_name(&mut self) -> Result<String> {
        // CONSTRAINT is not reserved, so alone it is a column.
        if !matches!(self.peek(1), Token::Comma | Token::RParen) {
            self.refuse_any(unsupported::CONSTRAINTS, "")?;
        }
        self.identifier()
    }

    /// The list of columns after the name of a new object, or nothing.
    pub fn output_columns(&mut self, kind: ObjectKind) -> Result<Vec<OutputColumn>> {
        if *self.peek(0) != Token::LParen {
            return Ok(vec![]);
        }
        self.parenthesized(|c| c.column_list(|c, name| c.output_column(name, kind)))
    }

    pub fn output_column(&mut self, name: String, kind: ObjectKind) -> Result<OutputColumn> {
        self.refuse_after_with(unsupported::COLUMN_CLAUSES)?;
        let has_type = matches!(self.peek(0), Token::Word(_))
            && kind != ObjectKind::View
            && !["COMMENT", "NOT", "NULL", "AS"].iter().any(|word| self.at(word));
        let column_type = if has_type { Some(self.column_type()?) } else { None };
        let (mut not_null, mut comment) = (None, None);
        loop {
            self.refuse_after_with(unsupported::COLUMN_CLAUSES)?;
            if self.at("AS") {
                return Err(self.unsupported("a column computed with AS"));
            }
            if kind != ObjectKind::Table && self.at("NOT NULL") {
                return Err(self.unsupported(format_args!("NOT NULL in a {kind}")));
            }
            if not_null.is_none() && (self.at("NOT NULL") || self.at("NULL")) {
                not_null = self.eat_one_of(&[("NOT NULL", true), ("NULL", false)]);
            } else if comment.is_none() && self.eat("COMMENT") {
                comment = Some(self.string()?);
            } else {
                let not_null = not_null.unwrap_or(false);
                return Ok(OutputColumn { name, column_type, not_null, comment });
            }
        }
    }
}

/// The columns, where there is no query to give them types.
pub fn typed(columns: Vec<OutputColumn>) -> Result<Vec<ColumnDefinition>> {
    let definition = |OutputColumn { name, column_type, not_null, comment }| match column_type {
        Some(column_type) => Ok(ColumnDefinition { name, column_type, not_null, comment }),
        None => Err(Error::invalid(format!("The column '{name}' needs a type."))),
    };
    columns.into_iter().map(definition).collect()
}
