//! Names of objects. Every part is already folded: unquoted text is in capitals.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A name as written, which may leave out its database and schema.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectName {
    pub database: Option<String>,
    pub schema: Option<String>,
    pub name: String,
}

/// A name that needs no context.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct QualifiedName {
    pub database: String,
    pub schema: String,
    pub name: String,
}

/// The database and schema that complete a partial name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Namespace {
    pub database: Option<String>,
    pub schema: Option<String>,
}

impl Namespace {
    pub fn qualify(&self, name: &ObjectName) -> Result<QualifiedName> {
        let part = |written: &Option<String>, current: &Option<String>, what: &str| {
            written.clone().or_else(|| current.clone()).ok_or_else(|| {
                Error::invalid(format!(
                    "Cannot resolve '{name}'. This session does not have a current {what}."
                ))
                .with_code("090105", "22000")
                .with_hint(format!("Run USE {}, or qualify the name.", what.to_uppercase()))
            })
        };
        Ok(QualifiedName {
            database: part(&name.database, &self.database, "database")?,
            schema: part(&name.schema, &self.schema, "schema")?,
            name: name.name.clone(),
        })
    }
}

impl QualifiedName {
    /// Where the names inside this object's definition are looked up.
    pub fn namespace(&self) -> Namespace {
        Namespace { database: Some(self.database.clone()), schema: Some(self.schema.clone()) }
    }
}

/// Writes one part of a name so that it reads back as itself.
pub fn quote_identifier(part: &str) -> Cow<'_, str> {
    let starts_plainly = part.starts_with(|c: char| c.is_ascii_uppercase() || c == '_');
    let is_plain = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_' || c == '$';
    if starts_plainly && part.chars().all(is_plain) {
        part.into()
    } else {
        format!("\"{}\"", part.replace('"', "\"\"")).into()
    }
}

/// The known name that `written` is most likely a misspelling of. A longer name may have more slips.
pub fn nearest<N: AsRef<str>>(written: &str, known: impl IntoIterator<Item = N>) -> Option<N> {
    const LONGEST: usize = 255;
    let upper = Some(written.to_uppercase()).filter(|it| it.len() <= LONGEST)?;
    let most = (upper.chars().count() / 3).min(2);
    let slips = |name: N| {
        let is_near = name.as_ref() != written && name.as_ref().len().abs_diff(written.len()) <= 8;
        let slips = is_near.then(|| strsim::osa_distance(&upper, &name.as_ref().to_uppercase()))?;
        (slips <= most).then_some((slips, name))
    };
    let near = known.into_iter().filter_map(slips);
    near.min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref()))).map(|(_, name)| name)
}

impl fmt::Display for ObjectName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in self.database.iter().chain(&self.schema) {
            write!(f, "{}.", quote_identifier(part))?;
        }
        f.write_str(&quote_identifier(&self.name))
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [&self.database, &self.schema, &self.name].map(|part| quote_identifier(part));
        f.write_str(&parts.join("."))
    }
}
