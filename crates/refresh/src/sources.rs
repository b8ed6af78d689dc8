//! What the names in a dynamic table's definition stand for, as of a data timestamp.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use foldhash::HashMap;
use serde_json::json;
use snowmelt_catalog::{
    Catalog, DynamicTable, Id, Kind, Object, Rights, Versions, protection, routines,
};
use snowmelt_database::sequences::next_value_of;
use snowmelt_database::{State, read};
use snowmelt_functions::Typed;
use snowmelt_sql::bind::is_session_function;
use snowmelt_sql::bind::{self, Argument, Binder, Protection, Reader, Relation, TableVersion};
use snowmelt_sql::statement::{ObjectKind, Privilege, Routine};
use snowmelt_types::{Error, Namespace, ObjectName, QualifiedName, Result, Timestamp};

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
    access: RefCell<Access>,
    owner: &'a str,
    /// The owner of the view, the function or the policy that is being bound.
    invoker: RefCell<Option<String>>,
    checks_rights: bool,
}

/// What a definition's rows depend on, of privileges and policies.
#[derive(Clone, Default)]
pub struct Access {
    /// Each role with an object that it reads or calls.
    needs: Vec<(String, Arc<Object>)>,
    pub policies: Vec<Arc<Object>>,
    /// The roles of the table's owner, if a policy asked.
    reader: Option<Reader>,
}

impl Access {
    pub fn authorize(&self, catalog: &Catalog) -> Result<()> {
        self.needs.iter().try_for_each(|(role, object)| {
            let rights = Rights::of_owner(catalog, role);
            rights
                .resolve(object.object_kind(), &catalog.name_of(object), &privilege_for(object))
                .map(drop)
                .map_err(|error| in_role(catalog, role, error))
        })
    }

    /// All that a trace of a failed refresh may show something of.
    pub fn reads(&self) -> impl Iterator<Item = Id> {
        let needed = self.needs.iter().map(|(_, object)| object);
        needed.filter(|it| it.sequence().is_none()).map(|object| object.id)
    }

    pub fn is_current(&self, catalog: &Catalog) -> bool {
        let is_same = |policy: &Arc<Object>| catalog.live(policy.id) == Some(policy);
        let has_its_owner = |(_, object): &(String, Arc<Object>)| {
            catalog.get(object.id).is_some_and(|now| now.owner == object.owner)
        };
        self.policies.iter().all(is_same)
            && self.needs.iter().all(has_its_owner)
            && self
                .reader
                .as_ref()
                .is_none_or(|reader| *reader == Rights::of_owner(catalog, &reader.role).reader())
    }

    /// Two results are comparable only if this is the same.
    pub fn basis(&self, lookups: &[Lookup]) -> Vec<String> {
        let attached = lookups.iter().flat_map(|lookup| {
            lookup.object.properties.policies.iter().map(|it| json!([lookup.object.id, it]))
        });
        let bodies = self.policies.iter().map(|policy| json!(policy.kind));
        let reader = self.reader.iter().map(|reader| json!([reader.role, reader.roles]));
        attached.chain(bodies).chain(reader).map(|part| part.to_string()).collect()
    }
}

fn privilege_for(object: &Object) -> Privilege {
    if object.routine().is_some() || object.sequence().is_some() {
        Privilege::Usage
    } else {
        Privilege::Select
    }
}

fn in_role(catalog: &Catalog, role: &str, error: Error) -> Error {
    if !catalog.is_enforcing() {
        return error;
    }
    error.context(format_args!("As the owner role {role}")).with_code("002037", "42601")
}

impl<'a> DefinitionResolver<'a> {
    /// For the engine's own questions about the definition of a table with this owner.
    pub fn new(sources: &'a Sources, owner: &'a str) -> Self {
        Self {
            sources,
            lookups: RefCell::default(),
            access: RefCell::default(),
            owner,
            invoker: RefCell::default(),
            checks_rights: false,
        }
    }

    /// One that fails where the owner lacks a privilege.
    pub fn checking(sources: &'a Sources, owner: &'a str) -> Self {
        Self { checks_rights: true, ..Self::new(sources, owner) }
    }

    pub fn access(&self) -> Access {
        self.access.borrow().clone()
    }

    fn rights(&self) -> Rights<'a> {
        Rights::of_owner(
            &self.sources.state.catalog,
            self.invoker.borrow().as_deref().unwrap_or(self.owner),
        )
    }

    /// Finds what is read or called, and notes who does.
    fn need(
        &self,
        kind: ObjectKind,
        name: &QualifiedName,
        privilege: Privilege,
    ) -> Result<&'a Arc<Object>> {
        let rights = self.rights();
        let object = match self.checks_rights {
            true => rights
                .resolve(kind, name, &privilege)
                .map_err(|error| in_role(rights.catalog, &rights.role, error))?,
            false => rights.catalog.object_in(kind, name)?,
        };
        let needs = &mut self.access.borrow_mut().needs;
        if !needs.iter().any(|(role, known)| known.id == object.id && *role == rights.role) {
            needs.push((rights.role, object.clone()));
        }
        Ok(object)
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
            read::view(object, &view.query, &self.rights())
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

    fn protection(&self, name: &QualifiedName) -> Result<Protection> {
        let catalog = &self.sources.state.catalog;
        let object = self.need(ObjectKind::Table, name, Privilege::Select)?;
        self.access.borrow_mut().policies.extend(
            object.properties.policies.iter().filter_map(|it| catalog.live(it.policy)).cloned(),
        );
        protection(catalog, object)
    }

    fn call(&self, function: &QualifiedName) -> Result<Option<bind::Definer>> {
        Ok(Some(self.rights().definer(self.need(
            ObjectKind::Function,
            function,
            Privilege::Usage,
        )?)))
    }

    fn act_as(&self, owner: Option<String>) -> Option<String> {
        self.invoker.replace(owner)
    }

    fn reader(&self, is_in_policy: bool) -> Option<Reader> {
        let reader = is_in_policy
            .then(|| Rights::of_owner(&self.sources.state.catalog, self.owner).reader())?;
        Some(self.access.borrow_mut().reader.insert(reader).clone())
    }

    fn boundary(&self, name: &QualifiedName) -> Result<Relation> {
        self.read(name, true)
    }

    fn table_function(&self, name: &ObjectName, _: Vec<Argument>) -> Result<Relation> {
        let refused =
            || Error::unsupported(format_args!("the table function {name} in a dynamic table"));
        Err(bind::misspelt_table_function(&name.name).unwrap_or_else(refused))
    }

    fn session_function(&self, name: &str, _: &[ScalarValue]) -> Result<Option<Typed>> {
        if is_session_function(name) {
            return Err(Error::unsupported(format_args!("{name} in a dynamic table")));
        }
        Ok(None)
    }

    fn functions(&self, name: &QualifiedName) -> Result<Vec<Routine>> {
        let overloads = self.sources.state.catalog.overloads(ObjectKind::Function, name);
        let rights = self.rights();
        if self.checks_rights && !overloads.iter().any(|object| rights.sees(object)) {
            return Ok(Vec::new());
        }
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

    fn function_names(&self, schema: &Namespace) -> Vec<String> {
        self.rights().names_in(schema, ObjectKind::Function)
    }

    fn next_value(&self, sequence: &QualifiedName) -> Result<Typed> {
        if self.rights().catalog.is_enforcing() {
            self.need(ObjectKind::Sequence, sequence, Privilege::Usage)?;
        }
        next_value_of(&self.sources.state.catalog, sequence)
    }
}
