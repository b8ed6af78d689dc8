//! The columns of a table, a view or a dynamic table.

use std::collections::HashSet;

use snowmelt_types::{Error, Result};
use sqlparser::dialect::{Dialect, Precedence, SnowflakeDialect};

use super::cursor::Cursor;
use super::unsupported;
use crate::statement::{
    ColumnAction, ColumnDefault, ColumnDefinition, Constraint, ObjectKind, OutputColumn,
};
use crate::tokenizer::Token;
use crate::{ast, names};

/// What only a table's column can have.
#[rustfmt::skip]
const OF_TABLES: &[&str] = &[
    "NOT NULL", "DEFAULT", "AUTOINCREMENT", "IDENTITY", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE",
    "REFERENCES", "CHECK", "CONSTRAINT", "AS", "GENERATED ALWAYS",
];

impl Cursor<'_> {
    /// A list of items that each start with the name of a different column.
    pub fn column_list<T>(
        &mut self,
        mut item: impl FnMut(&mut Self, String) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut seen = HashSet::new();
        self.list(|c| {
            if c.at_constraint() && matches!(c.peek(2), Token::Word(_) | Token::LParen) {
                return Err(c.unsupported("a constraint on anything but a plain table"));
            }
            c.new_column_name(&mut seen).and_then(|name| item(c, name))
        })
    }

    pub fn column_names(&mut self) -> Result<Vec<String>> {
        self.column_list(|_, name| Ok(name))
    }

    /// Names of columns, each of which may follow their table's name or alias.
    pub fn columns_of(&mut self, table: &ast::TableFactor) -> Result<Vec<String>> {
        let qualifier = match table {
            ast::TableFactor::Table { alias: Some(alias), .. } => Some(names::fold(&alias.name)),
            ast::TableFactor::Table { name, .. } => Some(names::object_name(name)?.name),
            _ => None,
        };
        let mut seen = HashSet::new();
        self.list(|c| {
            if *c.peek(1) == Token::Period {
                let wrong = c.expected("a column of the target");
                if Some(c.word()?) != qualifier {
                    return Err(wrong);
                }
                c.advance();
            }
            c.new_column_name(&mut seen)
        })
    }

    fn new_column_name(&mut self, seen: &mut HashSet<String>) -> Result<String> {
        let start = self.position();
        let name = self.identifier()?;
        if !seen.insert(name.clone()) {
            let error = Error::invalid(format!("Duplicate column name '{name}'."));
            return Err(error.with_code("002025", "42S21").at(start));
        }
        Ok(name)
    }

    /// The list of columns after the name of a new view or dynamic table, or nothing.
    pub fn output_columns(&mut self, kind: ObjectKind) -> Result<Vec<OutputColumn>> {
        if *self.peek(0) != Token::LParen {
            return Ok(vec![]);
        }
        self.parenthesized(|c| c.column_list(|c, name| c.output_column(name, kind, &mut vec![])))
    }

    /// A table's columns and constraints, in any order.
    pub fn table_elements(&mut self) -> Result<(Vec<OutputColumn>, Vec<Constraint>)> {
        let mut seen = HashSet::new();
        let mut columns = Vec::new();
        let mut constraints = Vec::new();
        self.list(|c| {
            if c.at_constraint() {
                return c.constraint(None).map(|constraint| constraints.push(constraint));
            }
            // ADD COLUMN a INT, COLUMN b INT
            c.eat("COLUMN");
            if c.at("IF NOT EXISTS") {
                return Err(c.unsupported("IF NOT EXISTS on a column after the first"));
            }
            let name = c.new_column_name(&mut seen)?;
            c.output_column(name, ObjectKind::Table, &mut constraints).map(|it| columns.push(it))
        })?;
        Ok((columns, constraints))
    }

    fn output_column(
        &mut self,
        name: String,
        kind: ObjectKind,
        constraints: &mut Vec<Constraint>,
    ) -> Result<OutputColumn> {
        self.mask_clause(&name)?;
        self.tag_clause(Some(&name))?;
        self.refuse_after_with(unsupported::COLUMN_CLAUSES)?;
        let has_type = matches!(self.peek(0), Token::Word(_))
            && kind != ObjectKind::View
            && !["COMMENT", "NULL", "AS", "COLLATE"]
                .iter()
                .chain(OF_TABLES)
                .any(|word| self.at(word));
        let column_type = if has_type { Some(self.column_type()?) } else { None };
        let mut not_null = None;
        let mut comment = None;
        let mut default = None;
        let mut collation = None;
        loop {
            self.mask_clause(&name)?;
            self.tag_clause(Some(&name))?;
            self.refuse_after_with(unsupported::COLUMN_CLAUSES)?;
            if kind != ObjectKind::Table
                && let Some(clause) = OF_TABLES.iter().find(|clause| self.at(clause))
            {
                return Err(self.unsupported(format_args!("{clause} in a {kind}")));
            }
            if not_null.is_none() && (self.at("NOT NULL") || self.at("NULL")) {
                not_null = self.eat_one_of(&[("NOT NULL", true), ("NULL", false)]);
            } else if comment.is_none() && self.eat("COMMENT") {
                comment = Some(self.string()?);
            } else if default.is_none() && self.eat("DEFAULT") {
                default = Some(ColumnDefault::Expression(self.default_value()?));
            } else if default.is_none() && (self.eat("AUTOINCREMENT") || self.eat("IDENTITY")) {
                default = Some(ColumnDefault::Identity(self.identity()?));
            } else if default.is_none() && (self.eat("AS") || self.eat("GENERATED ALWAYS AS")) {
                default = Some(ColumnDefault::Virtual(self.virtual_value()?));
            } else if collation.is_none() && kind != ObjectKind::View && self.eat("COLLATE") {
                collation = Some(self.string()?);
            } else if self.at_constraint() || self.at("REFERENCES") {
                constraints.push(self.constraint(Some(&name))?);
            } else {
                let not_null = not_null.unwrap_or(false);
                return Ok(OutputColumn {
                    name,
                    column_type,
                    not_null,
                    comment,
                    default,
                    collation,
                });
            }
        }
    }

    fn virtual_value(&mut self) -> Result<String> {
        let text = match self.peek(0) {
            Token::LParen => self.parenthesized(Self::written_expression)?.text,
            _ => self.default_value()?,
        };
        self.eat("VIRTUAL");
        Ok(text)
    }

    /// It ends before NOT NULL, which sqlparser would take for a test of the value.
    fn default_value(&mut self) -> Result<String> {
        let tests = SnowflakeDialect.prec_value(Precedence::Is);
        let value = |c: &mut Self| c.delegate(|parser| parser.parse_subexpr(tests)).map(Box::new);
        Ok(self.written(value)?.text)
    }

    /// What follows ALTER or MODIFY.
    pub fn column_actions(&mut self) -> Result<Vec<(String, ColumnAction)>> {
        self.refuse_any(unsupported::ATTACHMENTS, "MODIFY ")?;
        self.maybe_parenthesized(|c| {
            c.list(|c| {
                c.refuse_any(&["CONSTRAINT", "PRIMARY KEY", "FOREIGN KEY", "UNIQUE"], "ALTER ")?;
                c.eat("COLUMN");
                Ok((c.identifier()?, c.column_action()?))
            })
        })
    }

    fn column_action(&mut self) -> Result<ColumnAction> {
        const NULLS: &[(&str, bool)] =
            &[("SET NOT NULL", true), ("NOT NULL", true), ("DROP NOT NULL", false)];
        Ok(if let Some(not_null) = self.eat_one_of(NULLS) {
            ColumnAction::NotNull(not_null)
        } else if self.eat("DROP DEFAULT") {
            ColumnAction::Default(None)
        } else if self.eat("SET DEFAULT") {
            ColumnAction::Default(Some(self.default_value()?))
        } else if self.eat("COMMENT") {
            ColumnAction::Comment(Some(self.string()?))
        } else if self.eat("UNSET COMMENT") {
            ColumnAction::Comment(None)
        } else if !self.eat("SET DATA TYPE") && (self.eat("SET") || self.eat("UNSET")) {
            let expected = "NOT NULL, DEFAULT or DATA TYPE";
            return Err(self.refusal(unsupported::COLUMN_CLAUSES, "", expected));
        } else {
            self.eat("TYPE");
            ColumnAction::Type(self.column_type()?)
        })
    }
}

/// The columns, where there is no query to give them types.
pub fn typed(columns: Vec<OutputColumn>) -> Result<Vec<ColumnDefinition>> {
    let definition = |OutputColumn { name, column_type, not_null, comment, default, collation }| {
        let Some(column_type) = column_type else {
            return Err(Error::invalid(format!("The column '{name}' needs a type.")));
        };
        Ok(ColumnDefinition { name, column_type, not_null, comment, default, collation })
    };
    columns.into_iter().map(definition).collect()
}
