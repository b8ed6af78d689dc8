//! What the names in a dynamic table's definition stand for, as of a data timestamp.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use foldhash::HashMap;
use snowmelt_catalog::{Catalog, DynamicTable, Id, Kind, Object, Versions, routines};
use snowmelt_database::sequences::next_value_of;
use snowmelt_database::session_functions::is_session_function;
use snowmelt_database::{State, read};
use snowmelt_functions::Typed;
use snowmelt_sql::bind::{self, Argument, Binder, Relation, TableVersion};
use snowmelt_sql::statement::{ObjectKind, Routine};
use snowmelt_types::{Error, ObjectName, QualifiedName, Result, Timestamp};

/// What a refresh reads: everything as of its data timestamp.
#[derive(Clone)]
pub struct Sources {
    pub state: State,
    /// For each upstream table of the same run, the state just after its refresh.
    pub refreshed: HashMap<Id, State>,
    /// The tables to read at an older version than their newest.
    pub earlier: Versions,
}

impl Sources {
    pub fn new(state: State) -> Self {
        Self { state, refreshed: HashMap::default(), earlier: Versions::new() }
    }

    /// The state whose newest version of this table is the one to read.
    pub fn of(&self, id: Id) -> &State {
        self.refreshed.get(&id).unwrap_or(&self.state)
    }

    pub fn object(&self, name: &QualifiedName) -> Result<&Arc<Object>> {
        let named = self.state.catalog.object(name)?;
        Ok(self.of(named.id).catalog.get(named.id).unwrap_or(named))
    }
}

/// A name that a definition uses, and what it stood for.
#[derive(Clone)]
pub struct Lookup {
    pub name: QualifiedName,
    pub object: Arc<Object>,
    pub is_boundary: bool,
}

/// Whether each call still has the overloads that it had to choose from.
pub fn has_same_functions(lookups: &[Lookup], catalog: &Catalog) -> bool {
    lookups.iter().filter(|lookup| lookup.is_function()).all(|lookup| {
        let name = QualifiedName { name: lookup.object.short_name().into(), ..lookup.name.clone() };
        let now = catalog.overloads(ObjectKind::Function, &name);
        now.iter().any(|found| found.id == lookup.object.id)
            && now.iter().all(|found| lookups.iter().any(|known| known.object.id == found.id))
    })
}

impl Lookup {
    pub fn is_function(&self) -> bool {
        self.object.object_kind() == ObjectKind::Function
    }
}

/// A refresh runs outside the session that could see one.
fn refuse_temporary(object: &Object) -> Result<()> {
    if !object.is_temporary() {
        return Ok(());
    }
    let name = snowmelt_types::quote_identifier(object.short_name());
    Err(Error::invalid(format!("A dynamic table cannot use {name}, which is temporary.")))
}

/// Resolves the names of a definition, and notes them.
pub struct DefinitionResolver<'a> {
    sources: &'a Sources,
    lookups: RefCell<Vec<Lookup>>,
}

impl<'a> DefinitionResolver<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { sources, lookups: RefCell::default() }
    }

    pub fn binder(&'a self, table: &'a DynamicTable) -> Binder<'a> {
        let namespace = &table.query.namespace;
        let now = self.sources.state.at;
        Binder { catalog: self, namespace, now, settings: &table.settings, parameters: &[] }
    }

    pub fn into_lookups(self) -> Vec<Lookup> {
        self.lookups.into_inner()
    }

    fn read(&self, name: &QualifiedName, is_boundary: bool) -> Result<Relation> {
        let object = self.sources.object(name)?;
        refuse_temporary(object)?;
        let mut lookups = self.lookups.borrow_mut();
        match lookups.iter().find(|known| known.name == *name) {
            Some(known) if known.is_boundary != is_boundary && object.dynamic().is_some() => {
                let problem =
                    format!("'{name}' is read both inside and outside a refresh boundary.");
                return Err(Error::invalid(problem));
            }
            Some(_) => {}
            None => {
                lookups.push(Lookup { name: name.clone(), object: object.clone(), is_boundary })
            }
        }
        if let Some(layout) = object.layout() {
            read::table(
                object,
                layout,
                &self.sources.of(object.id).snapshot,
                self.sources.earlier.get(&object.id).copied().unwrap_or(Timestamp::MAX),
            )
        } else if let Kind::View(view) = &object.kind {
            read::view(&view.query, None)
        } else {
            Err(Error::unsupported("a stream as the source of a dynamic table"))
        }
    }
}

impl bind::Catalog for DefinitionResolver<'_> {
    fn relation(&self, name: &QualifiedName, version: Option<TableVersion>) -> Result<Relation> {
        match version {
            Some(_) => Err(Error::unsupported("AT, BEFORE or CHANGES in a dynamic table")),
            None => self.read(name, false),
        }
    }

    fn boundary(&self, name: &QualifiedName) -> Result<Relation> {
        self.read(name, true)
    }

    fn table_function(&self, name: &ObjectName, _: Vec<Argument>) -> Result<Relation> {
        Err(Error::unsupported(format_args!("the table function {name} in a dynamic table")))
    }

    fn session_function(&self, name: &str, _: &[ScalarValue]) -> Result<Option<Typed>> {
        if is_session_function(name) {
            return Err(Error::unsupported(format_args!("{name} in a dynamic table")));
        }
        Ok(None)
    }

    fn functions(&self, name: &QualifiedName) -> Result<Vec<Routine>> {
        let overloads = self.sources.state.catalog.overloads(ObjectKind::Function, name);
        let mut lookups = self.lookups.borrow_mut();
        for &object in &overloads {
            refuse_temporary(object)?;
            let name = QualifiedName { name: object.name.clone(), ..name.clone() };
            if lookups.iter().all(|known| known.name != name) {
                lookups.push(Lookup { name, object: object.clone(), is_boundary: false });
            }
        }
        routines(&overloads)
    }

    fn next_value(&self, sequence: &QualifiedName) -> Result<Typed> {
        next_value_of(&self.sources.state.catalog, sequence)
    }
}
