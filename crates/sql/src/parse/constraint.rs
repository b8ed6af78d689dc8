//! Keys and CHECK, after a column or on their own.

use snowmelt_types::Result;

use super::cursor::Cursor;
use crate::statement::{Constraint, ConstraintName, Rule, TableAction};
use crate::tokenizer::Token;

/// None of these changes what a key does. Snowflake too takes no action ON UPDATE or ON DELETE.
#[rustfmt::skip]
const WITHOUT_EFFECT: &[&str] = &[
    "NOT ENFORCED", "NOT DEFERRABLE", "DEFERRABLE", "INITIALLY DEFERRED", "INITIALLY IMMEDIATE",
    "DISABLE", "NORELY", "MATCH FULL", "MATCH SIMPLE", "MATCH PARTIAL", "ON UPDATE NO ACTION",
    "ON DELETE NO ACTION", "ON UPDATE RESTRICT", "ON DELETE RESTRICT", "ON UPDATE CASCADE",
    "ON DELETE CASCADE", "ON UPDATE SET NULL", "ON DELETE SET NULL", "ON UPDATE SET DEFAULT",
    "ON DELETE SET DEFAULT",
];

impl Cursor<'_> {
    pub fn at_constraint(&self) -> bool {
        // CONSTRAINT is not reserved, so alone it is a column.
        let is_named = self.at("CONSTRAINT") && matches!(self.peek(1), Token::Word(_));
        is_named || ["PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK"].iter().any(|it| self.at(it))
    }

    /// `column` is the one that it follows, if any.
    pub fn constraint(&mut self, column: Option<&str>) -> Result<Constraint> {
        let name = self.after("CONSTRAINT", Self::identifier)?;
        let rule = self.rule(column)?;
        let is_key = !matches!(rule, Rule::Check(_));
        let mut constraint =
            Constraint { name, rule, rely: false, skips_old_rows: false, comment: None };
        loop {
            if self.eat("RELY") {
                constraint.rely = true;
            } else if self.eat("NOVALIDATE") {
                constraint.skips_old_rows = true;
            } else if column.is_none() && self.eat("COMMENT") {
                constraint.comment = Some(self.string()?);
            } else if !(self.eat("ENABLE")
                || self.eat("VALIDATE")
                || is_key && WITHOUT_EFFECT.iter().any(|words| self.eat(words)))
            {
                self.refuse_any(&["ENFORCED"], "a key that is ")?;
                return Ok(constraint);
            }
        }
    }

    fn rule(&mut self, column: Option<&str>) -> Result<Rule> {
        let columns = |c: &mut Self| match column {
            Some(column) => Ok(vec![column.to_owned()]),
            None => c.parenthesized(Self::column_names),
        };
        if self.eat("PRIMARY KEY") {
            return columns(self).map(Rule::PrimaryKey);
        }
        if self.eat("UNIQUE") {
            return columns(self).map(Rule::Unique);
        }
        if self.eat("CHECK") {
            return Ok(Rule::Check(self.parenthesized(Self::written_expression)?.text));
        }
        if !self.eat("FOREIGN KEY") && !self.at("REFERENCES") {
            return Err(self.expected("PRIMARY KEY, UNIQUE, FOREIGN KEY or CHECK"));
        }
        let columns = columns(self)?;
        self.expect("REFERENCES")?;
        Ok(Rule::ForeignKey {
            columns,
            table: self.object_name()?,
            referenced: self.target_columns()?,
        })
    }

    /// What follows ALTER or MODIFY.
    pub fn alter_constraint(&mut self) -> Result<TableAction> {
        let name = self.constraint_name()?;
        let mut rely = None;
        loop {
            if let Some(relies) = self.eat_one_of(&[("RELY", true), ("NORELY", false)]) {
                rely = Some(relies);
            } else if !["NOT ENFORCED", "NOVALIDATE"].iter().any(|words| self.eat(words)) {
                self.refuse_any(&["ENFORCED", "VALIDATE", "ENABLE"], "ALTER CONSTRAINT with ")?;
                return Ok(TableAction::AlterConstraint(name, rely));
            }
        }
    }

    /// What follows DROP.
    pub fn constraint_name(&mut self) -> Result<ConstraintName> {
        let name = if self.eat("PRIMARY KEY") {
            ConstraintName::PrimaryKey
        } else if self.eat("UNIQUE") {
            ConstraintName::Unique(self.parenthesized(Self::column_names)?)
        } else if self.eat("FOREIGN KEY") {
            ConstraintName::ForeignKey(self.parenthesized(Self::column_names)?)
        } else {
            self.expect("CONSTRAINT")?;
            ConstraintName::Named(self.identifier()?)
        };
        let _ = self.eat("CASCADE") || self.eat("RESTRICT");
        Ok(name)
    }
}
