//! How a worker process arrives at the coordinator's plan.
//!
//! A plan holds code, so what is sent is all that it was made from: the table's definition, the objects
//! that its names stood for, and their sizes. The worker plans again, and compares fingerprints.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_catalog::{ACCOUNT, Catalog, Grant, Id, Object};
use snowmelt_database::State;
use snowmelt_dataflow::{Plan, Recipe};
use snowmelt_storage::Snapshot;
use snowmelt_types::{Error, Result, Timestamp};

use crate::job::Job;
use crate::planning::{IncrementalPlan, Sizes};
use crate::sources::Sources;

#[derive(Serialize, Deserialize)]
struct Ingredients {
    table: Arc<Object>,
    /// With their schemas and databases.
    objects: BTreeMap<Id, Object>,
    /// Those of roles, if a policy may ask for them.
    memberships: Vec<Grant>,
    sizes: Sizes,
    leaves_out: Option<String>,
    at: Timestamp,
}

pub fn write(job: &Job, maintenance: &IncrementalPlan) -> Result<Recipe> {
    let State { catalog, at, .. } = &job.sources.state;
    let policies = &job.binding.access.policies;
    let used = job
        .binding
        .lookups
        .iter()
        .map(|lookup| &lookup.object)
        .chain(policies)
        .flat_map(|object| catalog.lineage(object));
    let memberships = catalog
        .grants_on(ACCOUNT)
        .iter()
        .filter(|grant| !policies.is_empty() && grant.role().is_some());
    let ingredients = Ingredients {
        table: job.object.clone(),
        objects: used.map(|object| (object.id, object.clone())).collect(),
        memberships: memberships.cloned().collect(),
        sizes: maintenance.sizes.clone(),
        leaves_out: maintenance.leaves_out.clone(),
        at: *at,
    };
    let bytes = serde_json::to_vec(&ingredients).map_err(Error::internal)?;
    Ok(Recipe { table: job.object.id, bytes })
}

/// Planning reads no rows, so any snapshot will do.
pub fn plan(bytes: &[u8], snapshot: Snapshot) -> Result<Plan> {
    let Ingredients { table, objects, memberships, sizes, leaves_out, at } =
        serde_json::from_slice(bytes).map_err(Error::internal)?;
    let mut catalog = Catalog::default();
    objects.into_values().for_each(|object| catalog.put(object));
    catalog.change_grants(ACCOUNT, |grants| *grants = memberships);
    let plan = IncrementalPlan::again(
        &table,
        &Sources::new(State { catalog, snapshot, at }),
        &sizes,
        leaves_out,
    )?
    .plan;
    Arc::into_inner(plan).ok_or_else(|| Error::internal("a new plan is shared"))
}
