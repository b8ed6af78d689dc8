//! USE, transactions, parameters, variables and SYSTEM$WAIT.

use snowmelt_types::{Error, OptionValue, Result};

use super::cursor::Cursor;
use crate::ast;
use crate::duration::Unit;
use crate::statement::{
    AccountKind, ParameterChange, SchemaName, SetVariables, Statement, Use, Wait,
};
use crate::tokenizer::Token;

impl Cursor<'_> {
    pub fn use_object(&mut self) -> Result<Use> {
        Ok(if self.eat("SECONDARY ROLES") || self.eat("SECONDARY ROLE") {
            Use::SecondaryRoles(self.list(Self::word)?)
        } else if self.eat("DATABASE") {
            Use::Database(self.unqualified_name()?)
        } else if self.eat("SCHEMA") {
            Use::Schema(self.schema_name()?)
        } else if self.eat("WAREHOUSE") {
            Use::Warehouse(self.account_name(AccountKind::Warehouse)?.name)
        } else if self.eat("ROLE") {
            Use::Role(self.account_name(AccountKind::Role)?.name)
        } else {
            match self.schema_name()? {
                SchemaName { database: None, name } => Use::Database(name),
                schema => Use::Schema(schema),
            }
        })
    }

    pub fn set_variables(&mut self) -> Result<Statement> {
        let start = self.position();
        let names = self.variable_names()?;
        self.expect_token(&Token::Eq)?;
        let values = match self.expression()? {
            ast::Expr::Tuple(values) => values,
            value => vec![value],
        };
        if values.len() != names.len() && !matches!(values[..], [ast::Expr::Subquery(_)]) {
            let names = names.len();
            let values = values.len();
            let problem = format!("SET has {names} variables, but {values} values.");
            return Err(Error::invalid(problem).at(start));
        }
        Ok(Statement::SetVariables(SetVariables { names, values }))
    }

    /// One name, or several in parentheses.
    pub fn variable_names(&mut self) -> Result<Vec<String>> {
        match self.peek(0) {
            Token::LParen => self.parenthesized(|c| c.list(Self::variable_name)),
            _ => Ok(vec![self.variable_name()?]),
        }
    }

    pub fn begin(&mut self) -> Result<Statement> {
        let _ = self.eat("WORK") || self.eat("TRANSACTION");
        self.transaction_name()
    }

    pub fn transaction_name(&mut self) -> Result<Statement> {
        Ok(Statement::Begin { name: self.after("NAME", Self::identifier)? })
    }

    pub fn end_transaction(&mut self, statement: Statement) -> Result<Statement> {
        self.eat("WORK");
        Ok(statement)
    }

    pub fn parameter_change(&mut self) -> Result<ParameterChange> {
        const REFUSED: &[&str] = &["CONTACT", "TAG"];
        if self.eat("SET") {
            return self.named_values(REFUSED).map(ParameterChange::Set);
        }
        if !self.eat("UNSET") {
            return Err(self.expected("SET or UNSET"));
        }
        let mut names = Vec::new();
        self.some_options(REFUSED, |_, name| {
            names.push(name.into());
            Ok(true)
        })?;
        Ok(ParameterChange::Unset(names))
    }

    /// One or more `NAME = value`, for someone else to interpret.
    pub fn named_values(&mut self, refused: &[&str]) -> Result<Vec<(String, OptionValue)>> {
        let mut values = Vec::new();
        self.some_options(refused, |c, name| {
            values.push((name.into(), c.value()?));
            Ok(true)
        })?;
        Ok(values)
    }

    /// Reads the statement if it is a wait.
    pub fn wait(&mut self) -> Result<Option<Wait>> {
        if !self.eat("CALL SYSTEM$WAIT") && !self.eat("SELECT SYSTEM$WAIT") {
            return Ok(None);
        }
        let start = self.position();
        let (amount, unit) = self.parenthesized(Self::wait_arguments)?;
        if !self.at_end() {
            return Err(self.unsupported("SYSTEM$WAIT in a query with anything else"));
        }
        let invalid = |problem: &str| Error::invalid(format!("SYSTEM$WAIT {problem}.")).at(start);
        let unit = Unit::named(&unit).ok_or_else(|| {
            invalid(&format!("takes a unit from DAYS to NANOSECONDS, not '{unit}'"))
        })?;
        let duration = unit.times(amount).ok_or_else(|| invalid("cannot wait that long"))?;
        Ok(Some(Wait { duration, text: format!("{amount} {}s", unit.name) }))
    }

    fn wait_arguments(&mut self) -> Result<(u64, String)> {
        let is_literal = matches!(self.peek(1), Token::Comma | Token::RParen)
            && !matches!(self.peek(0), Token::Placeholder(_));
        if !is_literal && !matches!(self.peek(0), Token::Minus | Token::RParen | Token::EOF) {
            return Err(self.unsupported("an expression as an argument of SYSTEM$WAIT"));
        }
        let amount = self.whole_number()?;
        Ok((amount, if self.eat_token(&Token::Comma) { self.string()? } else { "SECONDS".into() }))
    }
}
