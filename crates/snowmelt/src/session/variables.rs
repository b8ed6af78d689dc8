//! A session's variables.

use std::collections::BTreeMap;

use datafusion::common::ScalarValue;
use snowmelt_functions::{TimeSettings, from_datafusion};
use snowmelt_sql::Variables;
use snowmelt_sql::bind::unset_variable;
use snowmelt_types::{Error, OptionValue, Result, Timestamp};

use super::value::{Value, Values, undeclared};

pub type SessionVariables = BTreeMap<String, Variable>;

pub struct Variable {
    pub value: Value,
    pub created_on: Timestamp,
    pub updated_on: Timestamp,
}

impl Variable {
    pub fn text(&self, settings: &TimeSettings) -> Result<Option<String>> {
        if self.value.scalar.is_null() {
            return Ok(None);
        }
        let text = settings.to_text(&self.value.scalar.to_array().map_err(from_datafusion)?)?;
        Ok(Some(text.value(0).into()))
    }
}

/// The variables and parameters of a statement, as the parser sees them.
pub struct Visible<'a> {
    pub session: &'a SessionVariables,
    pub block: &'a Values,
    pub parameters: &'a [ScalarValue],
}

impl Variables for Visible<'_> {
    fn has(&self, name: &str) -> bool {
        self.block.contains_key(name)
    }

    fn literal(&self, marked: &str) -> Result<OptionValue> {
        let value = match marked.split_at_checked(1) {
            Some(("$", name)) => {
                &self.session.get(name).ok_or_else(|| unset_variable(marked))?.value.scalar
            }
            _ => {
                let name = marked.trim_start_matches(':');
                let index = name.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
                let value = self.block.get(name).map(|value| &value.scalar);
                value
                    .or_else(|| self.parameters.get(index?))
                    .ok_or_else(|| undeclared("variable", name))?
            }
        };
        let literal = match value {
            ScalarValue::Utf8(text) => text.clone().map(OptionValue::Text),
            ScalarValue::Boolean(flag) => flag.map(OptionValue::Boolean),
            ScalarValue::Int64(number) => number.map(OptionValue::Number),
            ScalarValue::Decimal128(Some(number), _, 0) => {
                (*number).try_into().ok().map(OptionValue::Number)
            }
            _ => None,
        };
        literal.ok_or_else(|| {
            Error::invalid(format!(
                "In IDENTIFIER, an option or a definition, {marked} must be a string, a whole \
                 number or a boolean that is not NULL."
            ))
        })
    }
}
