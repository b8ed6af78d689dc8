//! What the names of a block stand for. An inner name hides an outer one.

use foldhash::HashMap;
use snowmelt_sql::statement::{Fragment, RowSource};
use snowmelt_types::{ColumnType, Error, Position, Result};

use crate::session::context::StatementContext;
use crate::session::value::{Table, Value, Values, undeclared};

pub enum Binding<'a> {
    /// It always has a type.
    Variable(Value),
    /// A variable that took a type with decimals from its value. It gains more rather than round.
    Fraction(Value),
    /// The row of a FOR loop.
    Row(Vec<(String, Value)>),
    Cursor {
        source: &'a RowSource,
        /// While it is open, the rows that are left.
        rows: Option<Table>,
        /// The names that only an outer scope had where it was declared.
        outer: Vec<String>,
    },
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
        cx: &StatementContext,
    ) -> Result<()> {
        let mut converted = Vec::new();
        for (name, value) in values {
            let binding = match self.get(name) {
                Some(Binding::Variable(Value { column_type: Some(to), .. })) => {
                    Binding::Variable(if value.column_type == Some(*to) {
                        value
                    } else {
                        cx.current_time_settings().within(|| value.cast(*to))?
                    })
                }
                Some(Binding::Fraction(Value { column_type: Some(held), .. })) => {
                    Binding::Fraction(value.cast(without_rounding(*held, &value))?)
                }
                _ => return Err(undeclared("variable", name)),
            };
            converted.push((name, binding));
        }
        for (name, new) in converted {
            if let Some(binding) = self.get_mut(name) {
                *binding = new;
            }
        }
        Ok(())
    }

    pub fn values_for(&self, fragment: &Fragment) -> Values {
        let mut values = Values::default();
        for name in fragment.words() {
            match self.get(&name) {
                Some(Binding::Variable(value) | Binding::Fraction(value)) => {
                    values.insert(name, value.clone());
                }
                Some(Binding::Row(fields)) => values.extend(
                    fields.iter().map(|(field, value)| (format!("{name}.{field}"), value.clone())),
                ),
                _ => {}
            }
        }
        values
    }

    /// The names in sight that are not the innermost scope's.
    pub fn outer_names(&self) -> Vec<String> {
        let Some((innermost, outer)) = self.0.split_last() else { return Vec::new() };
        let names = outer.iter().flat_map(Scope::keys);
        names.filter(|name| !innermost.contains_key(*name)).cloned().collect()
    }

    /// Adds a hint if the fragment failed as it reads a loop's row in SQL.
    pub fn explain(&self, fragment: &Fragment, error: Error) -> Error {
        let message = error.message().to_ascii_uppercase();
        let misread = fragment.fields().find(|(row, field, has_colon)| {
            matches!(self.get(&row.to_ascii_uppercase()), Some(Binding::Row(_)))
                && (*has_colon || message.contains(&format!("{row}.{field}").to_ascii_uppercase()))
        });
        match misread {
            Some((row, field, _)) => error.with_hint(format!(
                "SQL cannot read a loop's row. Write LET v := {row}.{field}; first, and then :v."
            )),
            None => error,
        }
    }
}

/// The type that a [`Binding::Fraction`] needs for its next value.
fn without_rounding(held: ColumnType, value: &Value) -> ColumnType {
    match (held, value.column_type) {
        _ if value.scalar.is_null() => held,
        (ColumnType::Number { precision, scale }, Some(ColumnType::Number { scale: new, .. })) => {
            ColumnType::Number { precision, scale: scale.max(new) }
        }
        (_, Some(ColumnType::Int)) => held,
        _ => ColumnType::Float,
    }
}

/// The type of a variable that declares none, wide enough for the values that may follow.
pub fn widened(column_type: ColumnType, is_literal: bool) -> ColumnType {
    match column_type {
        ColumnType::Number { scale: 1.., .. } if is_literal => ColumnType::Float,
        ColumnType::Number { scale, .. } => ColumnType::Number { precision: 38, scale },
        ColumnType::Int => ColumnType::Number { precision: 38, scale: 0 },
        ColumnType::Varchar { .. } => ColumnType::TEXT,
        ColumnType::Binary { .. } => ColumnType::Binary { max_length: None },
        other => other,
    }
}
