//! Who is shown the expression and the row that an error came from.
//!
//! A trace holds stored values, from beneath any view or policy, and parts of definitions. So it is shown only
//! to a reader who could have read all of those itself. That is decided each time that it is shown.
//! A policy can go together with the column that it masked, so a trace from beneath one is not even kept.

use snowmelt_sql::statement::Privilege;
use snowmelt_types::{Error, Trace};

use crate::{Catalog, Failure, Id, Kind, Object, Rights};

const WITHHELD: &str = "The failing row is not shown, since this role may not read all that was read, or a policy applies.";

/// A reader's rights, which can be kept for later.
#[derive(Clone)]
pub struct Disclosure {
    pub catalog: Catalog,
    pub(crate) user: String,
    pub(crate) role: String,
    pub(crate) secondary: Vec<String>,
}

impl Disclosure {
    pub fn text(&self, trace: &Trace) -> String {
        let rights = Rights::new(&self.catalog, &self.user, &self.role, &self.secondary);
        let may_read = |id: &Id| match self.catalog.get(*id) {
            Some(object) => reads_as_stored(&rights, object),
            None => !self.catalog.is_enforcing(),
        };
        if trace.reads.iter().all(may_read) { trace.text.clone() } else { WITHHELD.into() }
    }

    /// Moves a failure's trace to the end of its message.
    pub fn explain(&self, failure: &mut Failure) {
        if let Some(trace) = failure.trace.take() {
            failure.message = format!("{}\n{}", failure.message, self.text(&trace));
        }
    }
}

/// For an error as it happens: `reads` join those of its trace, whose text goes if any has a policy.
pub fn having_read(error: Error, catalog: &Catalog, reads: impl IntoIterator<Item = Id>) -> Error {
    let Some(mut trace) = error.trace().cloned() else { return error };
    trace.reads.extend(reads);
    if trace.reads.iter().filter_map(|id| catalog.get(*id)).any(|it| has_policy(catalog, it)) {
        trace.text = WITHHELD.into();
    }
    error.with_trace(Some(trace))
}

/// A stream has the policies of its source.
fn has_policy(catalog: &Catalog, object: &Object) -> bool {
    let source = if let Kind::Stream(it) = &object.kind { catalog.get(it.source) } else { None };
    !source.map_or(object, |it| it).properties.policies.is_empty()
}

fn reads_as_stored(rights: &Rights, object: &Object) -> bool {
    if object.routine().is_some() {
        return rights.may(object, &Privilege::Usage) && rights.reads_text(object);
    }
    let privilege =
        if matches!(object.kind, Kind::Stage(_)) { Privilege::Read } else { Privilege::Select };
    !has_policy(rights.catalog, object)
        && rights.may(object, &privilege)
        && !rights.is_secret(object)
}
