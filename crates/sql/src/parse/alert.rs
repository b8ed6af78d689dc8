//! CREATE, ALTER and EXECUTE ALERT.

use snowmelt_types::{OptionValue, Result};
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::Source;
use crate::statement::{AlertChange, AlertStatement, CreateMode, Options, Statement};

const OPTIONS: &[&str] = &["WAREHOUSE", "SCHEDULE", "COMMENT", "SUSPEND_ALERT_AFTER_NUM_FAILURES"];

impl From<AlertStatement> for Statement {
    fn from(statement: AlertStatement) -> Self {
        Self::Alert(Box::new(statement))
    }
}

impl Cursor<'_> {
    pub fn create_alert(&mut self, mode: CreateMode) -> Result<Statement> {
        let name = self.object_name()?;
        let options = self.alert_options()?;
        self.expect("IF")?;
        let condition = self.parenthesized(Self::alert_condition)?;
        self.expect("THEN")?;
        Ok(AlertStatement::Create { mode, name, options, condition, action: self.task_body()? }
            .into())
    }

    pub fn alter_alert(&mut self, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;
        let change = if self.eat("RESUME") {
            AlertChange::Resume
        } else if self.eat("SUSPEND") {
            AlertChange::Suspend
        } else if self.eat("SET") && !self.at_end() {
            AlertChange::Set(self.alert_options()?)
        } else if self.eat("UNSET") {
            AlertChange::Unset(self.unset(|name| OPTIONS.contains(&name).then(|| name.into()))?)
        } else if self.eat("MODIFY CONDITION") {
            AlertChange::Condition(self.alert_condition()?)
        } else if self.eat("MODIFY ACTION") {
            AlertChange::Action(self.task_body()?)
        } else {
            return Err(self.expected("RESUME, SUSPEND, SET, UNSET or MODIFY"));
        };
        Ok(AlertStatement::Alter { name, if_exists, change }.into())
    }

    fn alert_options(&mut self) -> Result<Options> {
        let mut options = Vec::new();
        self.options(&["CLONE", "CONFIG", "FROM TEMPLATE", "RUNBOOK"], |c, name| {
            let value = match name {
                "WAREHOUSE" => OptionValue::Text(c.warehouse()?),
                _ if OPTIONS.contains(&name) => c.value()?,
                _ => return Ok(false),
            };
            options.push((name.into(), value));
            Ok(true)
        })?;
        Ok(options)
    }

    /// `EXISTS (statement)`. The statement is left unparsed, as a task's is.
    fn alert_condition(&mut self) -> Result<Source> {
        self.expect("EXISTS")?;
        self.parenthesized(Self::enclosed_text)
    }

    /// The text up to the `)` that closes the one before it.
    pub fn enclosed_text(&mut self) -> Result<Source> {
        if self.at_end() || *self.peek(0) == Token::RParen {
            return Err(self.expected("a statement"));
        }
        let start = self.position();
        let inner = self.written(|c| {
            let mut open = 0;
            while !c.at_end() && (open > 0 || *c.peek(0) != Token::RParen) {
                open +=
                    i32::from(*c.peek(0) == Token::LParen) - i32::from(*c.peek(0) == Token::RParen);
                c.advance();
            }
            Ok(Box::new(()))
        })?;
        Ok(Source { text: inner.text, start })
    }
}
