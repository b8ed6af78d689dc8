//! Which dynamic tables read which. Definitions hold names, so any DDL can move an edge.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use snowmelt_catalog::{Catalog, DynamicTable, Id, Lag, Object};
use snowmelt_database::State;
use snowmelt_scheduler as scheduler;
use snowmelt_scheduler::{Graph, Node};
use snowmelt_sql::statement::ObjectKind;
use snowmelt_types::Interrupt;

use crate::sources::{DefinitionResolver, Lookup, Sources, has_same_functions};

pub const NO_CONSUMER: &str = "TARGET_LAG is DOWNSTREAM, and no table with a lag reads this one. \
                               Until one does, it is refreshed only on request.";

/// The live dynamic tables of one catalog.
#[derive(Clone, Default)]
pub struct Lineage {
    pub catalog: Catalog,
    /// The very same, for as long as no DDL concerns it.
    pub graph: Arc<Graph>,
    reads: Arc<BTreeMap<Id, Arc<Reads>>>,
    /// The last part of each name that a definition uses. None if some are unknown.
    names: Option<Arc<HashSet<String>>>,
}

struct Reads {
    revision: u64,
    lookups: Vec<Lookup>,
    policies: Vec<Arc<Object>>,
    /// If the definition failed to bind, there may be more.
    is_complete: bool,
}

impl Lineage {
    /// Binds only the definitions whose names have moved since `earlier`.
    pub fn new(state: &State, earlier: &Self) -> Self {
        let sources = Sources::new(state.clone().seen_by(None));
        let catalog = &sources.state.catalog;
        if !earlier.catalog.changed_objects(catalog).any(|object| earlier.is_about(object)) {
            return Self { catalog: catalog.clone(), ..earlier.clone() };
        }
        let mut reads = BTreeMap::<_, Arc<Reads>>::new();
        let mut nodes = Vec::new();
        for object in catalog.all() {
            let Some(table) = object.dynamic().filter(|_| catalog.live(object.id).is_some()) else {
                continue;
            };
            let known = earlier.reads.get(&object.id).filter(|known| known.holds(table, catalog));
            let found =
                known.cloned().unwrap_or_else(|| Reads::new(object, table, &sources).into());
            nodes.push(node(object, table, &found.lookups));
            reads.insert(object.id, found);
        }
        let lookups = reads.values().flat_map(|reads| &reads.lookups);
        let names = reads.values().all(|reads| reads.is_complete);
        let names =
            names.then(|| Arc::new(lookups.map(|it| it.object.short_name().into()).collect()));
        Self {
            catalog: catalog.clone(),
            graph: Graph::new(nodes).into(),
            reads: reads.into(),
            names,
        }
    }

    /// Whether a change of this object may move an edge, or alter a table's place.
    fn is_about(&self, object: &Object) -> bool {
        object.object_kind().is_policy()
            || object.dynamic().is_some()
            || matches!(object.object_kind(), ObjectKind::Database | ObjectKind::Schema)
            || self.names.as_ref().is_none_or(|names| names.contains(object.short_name()))
    }

    pub fn tables(&self) -> impl Iterator<Item = (&Arc<Object>, &DynamicTable)> {
        let objects = self.reads.keys().filter_map(|id| self.catalog.get(*id));
        objects.filter_map(|object| Some((object, object.dynamic()?)))
    }

    pub fn lacks_consumer(&self, id: Id) -> bool {
        let table = self.catalog.get(id).and_then(|object| object.dynamic());
        table.is_some_and(|table| table.lag == Lag::Downstream) && self.graph.lag(id).is_none()
    }

    /// The tables, views and functions that a dynamic table uses. Only their ids and kinds are current.
    pub fn inputs(&self, id: Id) -> &[Lookup] {
        self.reads.get(&id).map_or(&[], |reads| &reads.lookups)
    }
}

impl Reads {
    fn new(object: &Object, table: &DynamicTable, sources: &Sources) -> Self {
        let resolver = DefinitionResolver::new(sources, &object.owner);
        // The graph serves every session, so the one that happens to ask cannot cut it short.
        let bound = Interrupt::default().within(|| crate::binding::look_up_reads(&resolver, table));
        let policies = resolver.access().policies;
        let mut lookups = resolver.into_lookups();
        // It may lack a column that only a refresh of its upstream tables will bring.
        let catalog = &sources.state.catalog;
        let last = catalog.last_refresh(object.id).filter(|_| bound.is_err());
        for input in last.iter().flat_map(|last| &last.basis.inputs) {
            if let Some(object) = catalog.find(&input.name)
                && lookups.iter().all(|known| known.name != input.name)
            {
                let name = input.name.clone();
                let is_boundary = input.is_boundary;
                lookups.push(Lookup { name, object: object.clone(), is_boundary });
            }
        }
        Self { revision: table.revision, lookups, policies, is_complete: bound.is_ok() }
    }

    fn holds(&self, table: &DynamicTable, catalog: &Catalog) -> bool {
        let is_same = |lookup: &Lookup| {
            lookup.is_function()
                || catalog.find(&lookup.name).is_some_and(|found| {
                    found.id == lookup.object.id
                        && found.properties.policies == lookup.object.properties.policies
                })
        };
        self.is_complete
            && self.revision == table.revision
            && self.lookups.iter().all(is_same)
            && self.policies.iter().all(|policy| catalog.live(policy.id) == Some(policy))
            && has_same_functions(&self.lookups, catalog)
    }
}

fn node(object: &Object, table: &DynamicTable, lookups: &[Lookup]) -> Node {
    let upstream = lookups.iter().filter(|one| !one.is_boundary && one.object.dynamic().is_some());
    Node {
        id: object.id,
        lag: match (table.lag, table.lag.interval()) {
            (_, Some(lag)) => scheduler::Lag::Interval(lag),
            (Lag::Downstream, _) => scheduler::Lag::Downstream,
            _ => scheduler::Lag::Disabled,
        },
        is_suspended: table.suspension.is_some(),
        resumed_on: table.resumed_on,
        upstream: upstream.map(|one| one.object.id).collect(),
    }
}
