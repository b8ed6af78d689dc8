//! EXPLAIN: how a query would be kept current.

use snowmelt_sql::statement::{Explain, ObjectKind};
use snowmelt_types::{ErrorKind, Result};

use super::Context;
use crate::dynamic::binding::{Binding, definition};
use crate::dynamic::planning::Maintenance;
use crate::dynamic::sources::Sources;
use crate::output::{Listing, Output};

impl Context {
    pub(super) fn explain(&self, explain: &Explain) -> Result<Output> {
        let state = self.state()?;
        let (maintenance, full_reason) = match explain {
            Explain::Query(query) => {
                let bound =
                    self.describe_with(&state, &self.namespace, |binder| binder.query(query))?;
                (Some(Maintenance::new(&bound.plan)), None)
            }
            Explain::CreateDynamicTable(create) => {
                (self.define(&state, create, None)?.1.maintenance, None)
            }
            Explain::DynamicTable(name) => {
                let name = self.namespace.qualify(name)?;
                let object = state.catalog.object_of_kind(&name, ObjectKind::DynamicTable)?;
                let (binding, _) = Binding::new(object, &Sources::new(state.clone()))?;
                (binding.maintenance.transpose()?.map(Ok), definition(object)?.full_reason.clone())
            }
        };
        let text = match maintenance {
            Some(Ok(Maintenance { plan, .. })) => format!("Refresh mode: INCREMENTAL\n{plan}"),
            Some(Err(why)) if why.kind() != ErrorKind::Unsupported => return Err(why),
            Some(Err(why)) => format!("Refresh mode: FULL\n{}", why.message()),
            None => format!("Refresh mode: FULL\n{}", full_reason.unwrap_or_default()),
        };
        Listing::of(&Vec::from_iter(text.lines())).text("plan", |line| line.to_string()).finish()
    }
}
