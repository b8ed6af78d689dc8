//! The one way from a name to an object: together with the privilege that the statement needs on it.

use std::sync::Arc;

use snowmelt_catalog::{
    ACCOUNT, Catalog, DEFAULT_SCHEMA, Id, Object, Rights, Task, not_found, wrong_kind,
};
use snowmelt_sql::bind::discreet;
use snowmelt_sql::statement::{CreateMode, ObjectKind, Privilege};
use snowmelt_types::{Error, ErrorKind, Namespace, ObjectName, QualifiedName, Result};

use super::context::StatementContext;

/// A name as it is written, or one that is already qualified.
pub trait Name {
    fn within(&self, namespace: &Namespace) -> Result<QualifiedName>;
}

impl Name for ObjectName {
    fn within(&self, namespace: &Namespace) -> Result<QualifiedName> {
        namespace.qualify(self)
    }
}

impl Name for QualifiedName {
    fn within(&self, _: &Namespace) -> Result<QualifiedName> {
        Ok(self.clone())
    }
}

impl StatementContext {
    /// Those that names are looked up with just now.
    pub fn rights<'c>(&self, catalog: &'c Catalog) -> Rights<'c> {
        match &*self.invoker.lock() {
            Some(owner) => Rights::new(catalog, &self.session.login.user, owner, &[]),
            None if self.is_creating => {
                Rights::new(catalog, &self.session.login.user, &self.session.role, &[])
            }
            None => self.own_rights(catalog),
        }
    }

    /// Those of the session, whatever is being bound.
    pub fn own_rights<'c>(&self, catalog: &'c Catalog) -> Rights<'c> {
        let session = &self.session;
        let secondary = if session.has_owners_rights || session.login.only_role.is_some() {
            &[][..]
        } else {
            &session.secondary_roles
        };
        Rights::new(catalog, &session.login.user, &session.role, secondary)
    }

    /// Binds what an object's owner wrote, with that owner's rights.
    pub fn as_owner_of<T>(&self, object: &Object, bind: impl FnOnce() -> T) -> T {
        struct Restore<'a>(&'a StatementContext, Option<String>);
        impl Drop for Restore<'_> {
            fn drop(&mut self) {
                *self.0.invoker.lock() = self.1.take();
            }
        }
        let _restore = Restore(self, self.invoker.lock().replace(object.owner.clone()));
        bind()
    }

    /// The same for the query of a view. If that is secure, only its owner learns why it fails.
    pub fn within_view<T>(
        &self,
        catalog: &Catalog,
        view: &Object,
        bind: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.as_owner_of(view, bind).map_err(|error| {
            match self.own_rights(catalog).is_secret(view) {
                true => discreet(error, catalog.name_of(view)),
                false => error.without_suggestion(),
            }
        })
    }

    pub fn authorize(
        &self,
        catalog: &Catalog,
        object: &Object,
        privilege: Privilege,
    ) -> Result<()> {
        self.rights(catalog).authorize(object, &privilege)
    }

    /// The privilege to make an object in its place, and to replace or hide what is there.
    pub fn authorize_creation(
        &self,
        catalog: &Catalog,
        new: &Object,
        mode: CreateMode,
    ) -> Result<()> {
        let (rights, kind) = (self.rights(catalog), new.object_kind());
        let privilege = if new.is_materialized_view() {
            "CREATE MATERIALIZED VIEW".into()
        } else if kind == ObjectKind::Table && new.properties.iceberg.is_some() {
            "CREATE ICEBERG TABLE".into()
        } else {
            Privilege::Create(kind)
        };
        match catalog.get(new.parent) {
            None => rights.authorize_account(&privilege.to_string())?,
            Some(_) if new.is_temporary() && kind == ObjectKind::Table => {}
            Some(parent) => rights.authorize(parent, &privilege)?,
        }
        let is_displaced = |old: &&Arc<Object>| {
            old.is_temporary() != new.is_temporary()
                || matches!(mode, CreateMode::OrReplace | CreateMode::OrAlter)
        };
        match catalog.holder(new).or_else(|| {
            catalog.child_in(kind, new.parent, &new.name).filter(|_| new.is_temporary())
        }) {
            Some(old) if !rights.sees(old) => Err(Error::new(
                ErrorKind::AlreadyExists,
                format!(
                    "Object '{}' already exists, but the current role has no privileges on it.",
                    new.name
                ),
            )),
            old => old
                .filter(is_displaced)
                .map_or(Ok(()), |old| rights.authorize(old, &Privilege::Ownership)),
        }
    }

    /// The schema that a name is in.
    pub fn parent_of(&self, catalog: &Catalog, name: &QualifiedName) -> Result<Id> {
        Ok(self.resolve_schema(catalog, Some(&name.database), &name.schema, Privilege::Any)?.id)
    }

    /// To give a table any new name, or to move anything else, is as to create it there.
    pub fn rename(&self, catalog: &mut Catalog, id: Id, to: &ObjectName) -> Result<()> {
        let to = self.session.namespace.qualify(to)?;
        let parent = self.parent_of(catalog, &to)?;
        if let Some((object, schema)) = catalog.get(id).zip(catalog.get(parent))
            && (object.parent != parent
                || object.object_kind() == ObjectKind::Table && !object.is_temporary())
        {
            self.authorize(catalog, schema, Privilege::Create(object.object_kind()))?;
        }
        if let Some(object) = catalog.get(id).filter(|it| it.is_temporary()) {
            self.authorize_creation(
                catalog,
                &Object { parent, name: to.name.clone(), ..Object::clone(object) },
                CreateMode::New,
            )?;
        }
        catalog.move_to(id, parent, &to.name)
    }

    fn look_up<'c>(
        &self,
        catalog: &'c Catalog,
        privilege: Privilege,
        find: impl Fn(&Catalog) -> Result<&Arc<Object>>,
    ) -> Result<&'c Arc<Object>> {
        // A library call is no statement, and has not been checked as one.
        if self.session.login.id != ACCOUNT {
            self.session.check_login(catalog)?;
        }
        let rights = self.rights(catalog);
        let object = rights.look_up(&privilege, find)?;
        if matches!(
            privilege,
            Privilege::Select | Privilege::Read | Privilege::Update | Privilege::Delete
        ) || object.routine().is_some()
        {
            self.reads.lock().insert(object.id);
        }
        if catalog.is_enforcing() && object.is_temporary() && object.owner != rights.role {
            // Or a reader could supply the very table that decides what it may read, or that is filled with it.
            let public = catalog
                .get(object.parent)
                .and_then(|schema| catalog.child(schema.parent, DEFAULT_SCHEMA));
            let lasting =
                |parent| Object { parent, properties: Default::default(), ..Object::clone(object) };
            let hides = [object.parent]
                .into_iter()
                .chain(public.map(|it| it.id))
                .any(|parent| catalog.holder(&lasting(parent)).is_some());
            let is_only_read = matches!(privilege, Privilege::Select | Privilege::Any) && !hides;
            if self.invoker.lock().is_some() || self.session.has_owners_rights && !is_only_read {
                return Err(Error::new(
                    ErrorKind::Denied,
                    "A temporary object of this session has a name that another role's definition uses.",
                ));
            }
        }
        Ok(object)
    }

    /// The object of this very kind.
    pub fn resolve<'c>(
        &self,
        catalog: &'c Catalog,
        kind: ObjectKind,
        name: &impl Name,
        privilege: Privilege,
    ) -> Result<&'c Arc<Object>> {
        let object = self.resolve_any(catalog, kind, name, privilege)?;
        if object.object_kind() == kind { Ok(object) } else { Err(wrong_kind(object, kind)) }
    }

    /// The object of this kind or of any that shares its names, as a view does a table's.
    pub fn resolve_any<'c>(
        &self,
        catalog: &'c Catalog,
        kind: ObjectKind,
        name: &impl Name,
        privilege: Privilege,
    ) -> Result<&'c Arc<Object>> {
        let name = name.within(&self.session.namespace)?;
        self.look_up(catalog, privilege, |catalog| catalog.object_in(kind, &name))
    }

    /// The same, or `None` if IF EXISTS excuses its absence.
    pub fn resolve_if_exists(
        &self,
        catalog: &Catalog,
        kind: ObjectKind,
        name: &impl Name,
        if_exists: bool,
        privilege: Privilege,
    ) -> Result<Option<Arc<Object>>> {
        if if_exists
            && catalog
                .find_in(kind, &name.within(&self.session.namespace)?)
                .is_none_or(|object| !self.rights(catalog).sees(object))
        {
            return Ok(None);
        }
        self.resolve_any(catalog, kind, name, privilege).cloned().map(Some)
    }

    /// The object that answers to this kind. A missing one is named by the kind too.
    pub fn resolve_called<'c>(
        &self,
        catalog: &'c Catalog,
        kind: ObjectKind,
        name: &ObjectName,
        privilege: Privilege,
    ) -> Result<&'c Arc<Object>> {
        let name = self.session.namespace.qualify(name)?;
        self.look_up(catalog, privilege, |catalog| {
            let parent = catalog.parent_of(&name)?;
            let found = catalog.child_in(kind, parent, &name.name);
            let found = found.filter(|object| object.answers_to(kind));
            found.ok_or_else(|| {
                catalog.suggest(not_found(&kind.noun(), &name), kind, parent, &name.name)
            })
        })
    }

    /// The database of this name, or else the current one.
    pub fn resolve_database<'c>(
        &self,
        catalog: &'c Catalog,
        name: Option<&String>,
        privilege: Privilege,
    ) -> Result<&'c Arc<Object>> {
        let name = self.database_name(name)?;
        self.look_up(catalog, privilege, |catalog| catalog.database(name))
    }

    pub fn resolve_schema<'c>(
        &self,
        catalog: &'c Catalog,
        database: Option<&String>,
        name: &str,
        privilege: Privilege,
    ) -> Result<&'c Arc<Object>> {
        let database = self.database_name(database)?;
        self.look_up(catalog, privilege, |catalog| catalog.schema(database, name))
    }

    pub fn resolve_task<'c>(
        &self,
        catalog: &'c Catalog,
        name: &impl Name,
        privilege: Privilege,
    ) -> Result<&'c Task> {
        Ok(&catalog.tasks()[&self.resolve(catalog, ObjectKind::Task, name, privilege)?.id])
    }

    /// The procedures or the functions that a call can mean.
    pub fn resolve_overloads<'c>(
        &self,
        catalog: &'c Catalog,
        kind: ObjectKind,
        name: &QualifiedName,
    ) -> Vec<&'c Arc<Object>> {
        let mut overloads = catalog.overloads(kind, name);
        let rights = self.rights(catalog);
        overloads.retain(|object| rights.sees(object));
        overloads
    }

    pub fn database_name<'a>(&'a self, written: Option<&'a String>) -> Result<&'a String> {
        written.or(self.session.namespace.database.as_ref()).ok_or_else(|| {
            Error::invalid("This session does not have a current database.")
                .with_code("090105", "22000")
                .with_hint("Run USE DATABASE, or qualify the name.")
        })
    }
}
