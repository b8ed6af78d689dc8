//! Puts a new session in the database, role and parameters that a client asks for.

use serde_json::{Map, Value};
use snowmelt::{Session, Statement};

use crate::failure::{Failure, Result};

/// Each is a name as SQL would have it.
pub struct Names {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub warehouse: Option<String>,
    pub role: Option<String>,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Parameters by their names in capitals. Clients send many that only they know.
pub struct Parameters(Map<String, Value>);

impl Parameters {
    pub fn new(given: Option<Map<String, Value>>) -> Self {
        let given = given.into_iter().flatten().filter(|(_, value)| !value.is_null());
        Self(given.map(|(name, value)| (name.to_ascii_uppercase(), value)).collect())
    }

    pub fn take_number(&mut self, name: &str) -> Result<Option<u64>> {
        let number = |value: Value| {
            let invalid = |_| Failure::malformed(format!("{name} must be a whole number."));
            text_of(&value).parse().map_err(invalid)
        };
        self.0.remove(name).map(number).transpose()
    }

    /// Those that the engine knows, with their values as text, unless they have them already.
    pub fn changes(&self, session: &Session) -> Vec<(&str, String)> {
        let all = self.0.iter().map(|(name, value)| (&**name, text_of(value)));
        all.filter(|(name, new)| {
            session.parameter(name).is_some_and(|old| {
                !old.eq_ignore_ascii_case(new) || name.ends_with("_TAG") && old != *new
            })
        })
        .collect()
    }
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

pub async fn enter(session: &mut Session, names: Names, parameters: &Parameters) -> Result<()> {
    let Names { database, schema, warehouse, role } = names;
    if database.is_some() || schema.is_some() {
        session.set_schema(database.as_deref(), schema.as_deref())?;
    }
    for (kind, name) in [("ROLE", role), ("WAREHOUSE", warehouse)] {
        if let Some(name) = name {
            let used = session
                .query(Statement::new(format!("USE {kind} IDENTIFIER(?)")).bind(name.clone()))
                .await;
            used.map_err(|error| match error.code() {
                "003013" => Failure {
                    code: "390189".into(),
                    ..Failure::malformed(format!(
                        "Role {name} specified in the connect string is not granted to this user."
                    ))
                },
                _ => error.into(),
            })?;
        }
    }
    for (name, value) in parameters.changes(session) {
        // The name is one of the engine's own.
        let text = value.replace('\\', "\\\\").replace('\'', "''");
        let set = session.query(format!("ALTER SESSION SET {name} = '{text}'")).await;
        set.map_err(|error| {
            Failure::of_statement(error.code(), error.sqlstate(), error.message())
        })?;
    }
    Ok(())
}
