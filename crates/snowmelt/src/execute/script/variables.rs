//! What the names of a block stand for. An inner name hides an outer one.

use foldhash::HashMap;
use snowmelt_sql::statement::{Fragment, RowSource};
use snowmelt_types::{ColumnType, Error, Position, Result};

use super::undeclared;
use super::value::{Table, Value, Values};

pub enum Binding<'a> {
    /// It always has a type.
    Variable(Value),
    /// The row of a FOR loop.
    Row(Vec<(String, Value)>),
    /// While it is open, it has the rows that are left.
    Cursor(&'a RowSource, Option<Table>),
    ResultSet(Option<Table>),
    /// Its place tells it from another of the same name.
    Exception {
        declared: Position,
        code: i32,
        message: &'a str,
    },
}

pub type Scope<'a> = HashMap<String, Binding<'a>>;

pub fn scope_of<'a>(values: impl IntoIterator<Item = (impl Into<String>, Value)>) -> Scope<'a> {
    values.into_iter().map(|(name, value)| (name.into(), Binding::Variable(value))).collect()
}

/// Outermost first.
pub struct Scopes<'a>(pub Vec<Scope<'a>>);

impl<'a> Scopes<'a> {
    pub fn declare(&mut self, name: &str, binding: Binding<'a>) -> Result<()> {
        match self.0.last_mut().filter(|scope| !scope.contains_key(name)) {
            Some(scope) => drop(scope.insert(name.into(), binding)),
            None => return Err(Error::invalid(format!("'{name}' is already declared here."))),
        }
        Ok(())
    }

    pub fn get(&self, name: &str) -> Option<&Binding<'a>> {
        self.0.iter().rev().find_map(|scope| scope.get(name))
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Binding<'a>> {
        self.0.iter_mut().rev().find_map(|scope| scope.get_mut(name))
    }

    /// Converts each value to its variable's type, and sets all the variables or none.
    pub fn assign<'n>(
        &mut self,
        values: impl IntoIterator<Item = (&'n String, Value)>,
    ) -> Result<()> {
        let mut converted = Vec::new();
        for (name, value) in values {
            let Some(Binding::Variable(Value { column_type: Some(to), .. })) = self.get(name)
            else {
                return Err(undeclared("variable", name));
            };
            converted.push((name, value.cast(*to)?));
        }
        for (name, value) in converted {
            if let Some(binding) = self.get_mut(name) {
                *binding = Binding::Variable(value);
            }
        }
        Ok(())
    }

    pub fn values_for(&self, fragment: &Fragment) -> Values {
        let mut values = Values::default();
        for name in fragment.words() {
            match self.get(&name) {
                Some(Binding::Variable(value)) => drop(values.insert(name, value.clone())),
                Some(Binding::Row(fields)) => values.extend(
                    fields.iter().map(|(field, value)| (format!("{name}.{field}"), value.clone())),
                ),
                _ => {}
            }
        }
        values
    }
}

/// The type of a variable that declares none, wide enough for the values that may follow.
pub fn widened(column_type: ColumnType, is_literal: bool) -> ColumnType {
    match column_type {
        ColumnType::Number { scale: 1.., .. } if is_literal => ColumnType::Float,
        ColumnType::Number { scale, .. } => ColumnType::Number { precision: 38, scale },
        ColumnType::Varchar { .. } => ColumnType::TEXT,
        ColumnType::Binary { .. } => ColumnType::Binary { max_length: None },
        other => other,
    }
}
