//! The columns of a table that follows one in another system.

use snowmelt_types::{Error, Result};

use crate::Layout;

/// A name in lower case is folded as SQL would fold it, so that it needs no quotes. `all` are the table's columns.
pub fn folded_name<'a>(name: &str, mut all: impl Iterator<Item = &'a str>) -> Result<String> {
    let upper = name.to_ascii_uppercase();
    let is_plain =
        name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "_$".contains(c));
    let name = if is_plain && all.all(|other| other != upper) { upper } else { name.into() };
    match name.starts_with("METADATA$") {
        true => Err(Error::unsupported(format_args!("following a column called {name}"))),
        false => Ok(name),
    }
}

impl Layout {
    /// Finishes a copy of `before` whose columns have been listed anew.
    pub fn in_place_of(mut self, before: &Self) -> Result<Self> {
        for new in &self.columns {
            let refolded = before.columns.iter().find(|old| {
                old.id == new.id && old.name != new.name && old.name.eq_ignore_ascii_case(&new.name)
            });
            if let Some(old) = refolded
                && self.find(&old.name).or(before.find(&new.name)).is_some()
            {
                let name = new.name.to_ascii_uppercase();
                return Err(Error::data(format!("Two columns differ only in case, and one has come or gone, so {name} would now mean the other."))
                    .with_hint("Rename one of them there, or create this table again."));
            }
        }
        let ids = Vec::from_iter(self.columns.iter().map(|column| column.id));
        self.constraints.retain(|it| it.rule.columns().iter().all(|id| ids.contains(id)));
        // Or each refresh would alter the table, by the ids that it has used up.
        Ok(if self.columns == before.columns { before.clone() } else { self })
    }
}
