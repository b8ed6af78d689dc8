//! Cursors and result sets. Both hold their rows in memory, so a loop may change what it reads.

use snowmelt_sql::statement::{Fragment, RowSource};
use snowmelt_types::{Error, Result};

use super::block::Interpreter;
use super::exceptions::Failure;
use super::variables::Binding;
use crate::session::value::{Table, Value, undeclared};

impl<'a> Interpreter<'a> {
    /// Runs `(statement)`.
    pub async fn result_set(&mut self, fragment: &Fragment) -> Result<Table> {
        let statement = fragment.unwrapped();
        let statement = statement
            .ok_or_else(|| Error::invalid("A RESULTSET takes a statement in parentheses."))?;
        Ok(self.statement(&statement, Vec::new(), usize::MAX).await?.0)
    }

    /// Those of a result set.
    pub fn rows(&self, name: &str) -> Result<Table> {
        let Some(Binding::ResultSet(rows)) = self.scopes.get(name) else {
            return Err(undeclared("RESULTSET", name));
        };
        rows.clone().ok_or_else(|| Error::invalid(format!("The RESULTSET '{name}' is not set.")))
    }

    pub async fn read(&mut self, source: &RowSource, using: Vec<Value>) -> Result<Table> {
        match source {
            RowSource::Query(query) => Ok(self.statement(query, using, usize::MAX).await?.0),
            RowSource::Named(name) if using.is_empty() => self.rows(name),
            RowSource::Named(_) => Err(Error::invalid("A cursor on a RESULTSET takes no USING.")),
        }
    }

    pub fn cursor(&mut self, name: &str) -> Result<(&'a RowSource, &mut Option<Table>)> {
        match self.scopes.get_mut(name) {
            Some(Binding::Cursor { source, rows, .. }) => Ok((*source, rows)),
            _ => Err(undeclared("cursor", name)),
        }
    }

    pub fn open_cursor(&mut self, name: &str) -> Result<&mut Table> {
        let rows = self.cursor(name)?.1.as_mut();
        rows.ok_or_else(|| Error::invalid(format!("The cursor '{name}' is not open.")))
    }

    pub async fn open(&mut self, name: &str, using: &[Fragment]) -> Result<(), Failure> {
        let (source, None) = self.cursor(name)? else {
            return Err(Error::invalid(format!("The cursor '{name}' is already open.")).into());
        };
        let mut values = Vec::new();
        for value in using {
            values.push(self.value(value).await?);
        }
        // Its query means the variables that were in sight where it was declared.
        let home = self.scopes.0.iter().rposition(|scope| scope.contains_key(name));
        let home = home.unwrap_or(0);
        let inner = self.scopes.0.split_off(home + 1);
        let scope = &mut self.scopes.0[home];
        let outer = match scope.get(name) {
            Some(Binding::Cursor { outer, .. }) => outer.clone(),
            _ => Vec::new(),
        };
        let later = Vec::from_iter(outer.iter().filter_map(|name| scope.remove_entry(name)));
        let rows = self.read(source, values).await;
        self.scopes.0[home].extend(later);
        self.scopes.0.extend(inner);
        *self.cursor(name)?.1 = Some(rows?);
        Ok(())
    }

    pub fn fetch(&mut self, name: &str, into: &[String]) -> Result<()> {
        let rows = self.open_cursor(name)?;
        let row = rows.next_row()?.unwrap_or_else(|| vec![Value::NULL; rows.columns.len()]);
        self.scopes.assign(into.iter().zip(row), self.cx)
    }
}
