//! Who is shown the expression and the row that an error came from.
//!
//! A trace holds stored values, from beneath any view or policy, and parts of definitions. So it is shown only
//! to a reader who could have read all of those itself. That is decided each time that it is shown.

use snowmelt_sql::statement::Privilege;
use snowmelt_types::Trace;

use crate::{Catalog, Failure, Id, Kind, Object, Policy, Rights};

const WITHHELD: &str = "The failing row is not shown, since this role may not read all that was read, or a policy applies.";

/// A reader's rights, which can be kept for later.
#[derive(Clone)]
pub struct Disclosure {
    pub(crate) catalog: Catalog,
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

fn reads_as_stored(rights: &Rights, object: &Object) -> bool {
    if object.routine().is_some() {
        return rights.may(object, &Privilege::Usage) && rights.reads_text(object);
    }
    let source =
        if let Kind::Stream(it) = &object.kind { rights.catalog.get(it.source) } else { None };
    let privilege =
        if matches!(object.kind, Kind::Stage(_)) { Privilege::Read } else { Privilege::Select };
    Policy::of(object).is_none()
        && source.map_or(object, |it| it).properties.policies.is_empty()
        && rights.may(object, &privilege)
        && !rights.is_secret(object)
}
