//! Procedures. Each overload is an object of its own, named with the types of its arguments.

use serde::{Deserialize, Serialize};
use snowmelt_sql::parse_routine;
use snowmelt_sql::statement::Routine;
use snowmelt_types::Result;

use super::{Kind, Object};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Procedure {
    /// What CALL calls it.
    pub name: String,
    /// As the user wrote it, from the list of arguments to the end of the body.
    pub text: String,
}

impl Procedure {
    pub fn routine(&self) -> Result<Routine> {
        parse_routine(&self.text).map_err(|error| error.at(None))
    }
}

impl Object {
    pub fn procedure(&self) -> Option<&Procedure> {
        if let Kind::Procedure(procedure) = &self.kind { Some(procedure) } else { None }
    }

    /// Its name, less a procedure's types.
    pub fn short_name(&self) -> &str {
        self.procedure().map_or(&self.name, |procedure| &procedure.name)
    }
}
