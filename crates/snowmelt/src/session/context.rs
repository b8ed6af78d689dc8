//! The context of a statement.
//!
//! A statement changes its session only in its last step, after its last `await` that can fail. So one
//! that fails or is cancelled leaves nothing behind but the locks of its transaction.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use datafusion::common::ScalarValue;
use snowmelt_catalog::{AccountKey, Catalog, Id, Kind, Object, Properties, SessionId};
use snowmelt_database::output::Output;
use snowmelt_database::{Database, Edit};
use snowmelt_functions::TimeSettings;
use snowmelt_sql::statement::{AccountKind, Class, CreateMode, Modifiers};
use snowmelt_types::{ObjectName, Result, Timestamp};
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::commit_guard::CommitGuard;
use super::deadline::Deadline;
use super::details::Details;
use super::login::Login;
use super::services::Services;
use super::state::SessionState;
use super::status;
use super::value::{Value, Values};
use super::variables::Visible;

/// All that a handler is given. A session keeps one, and uses it for one statement after another.
pub struct StatementContext {
    pub session: SessionState,
    pub services: Arc<Services>,
    pub database: Arc<Database>,
    pub class: Class,
    pub parameters: Vec<ScalarValue>,
    pub scripting: Scripting,
    pub commit_guard: CommitGuard,
    /// The time of the statement's commit, if it has made one.
    pub committed: Option<Timestamp>,
    pub details: Details,
    /// Whether an answer may show values of sequences that no commit has recorded yet.
    pub has_drawn: AtomicBool,
    /// The owner of the view, the function or the policy that is being bound.
    pub invoker: parking_lot::Mutex<Option<String>>,
    /// Whether the statement is a CREATE, for which secondary roles do not count.
    pub is_creating: bool,
    /// The objects that the outermost statement has read or called, whoever's rights it had for them.
    pub reads: parking_lot::Mutex<BTreeSet<Id>>,
}

impl StatementContext {
    pub fn new(services: Arc<Services>) -> Self {
        Self {
            session: SessionState::default(),
            database: services.database.clone(),
            services,
            class: Class::Query,
            parameters: Vec::new(),
            scripting: Scripting::default(),
            commit_guard: CommitGuard::default(),
            committed: None,
            details: Details::default(),
            has_drawn: false.into(),
            invoker: Default::default(),
            is_creating: false,
            reads: Default::default(),
        }
    }

    /// For work that an object does by itself: a fresh session in its schema, with its owner's role.
    pub fn as_owner(services: &Arc<Services>, catalog: &Catalog, object: &Object) -> Self {
        let mut cx = Self::new(services.clone()).acting_as(&object.owner);
        cx.session.namespace = catalog.name_of(object).namespace();
        cx
    }

    pub fn acting_as(mut self, role: &str) -> Self {
        self.session.role = role.into();
        self.session.has_owners_rights = true;
        self.session.login = Login::of_system(&self.database.state().catalog);
        self
    }

    /// The properties of a new object, with what the words after CREATE say.
    pub fn modified(&self, properties: Properties, modifiers: Modifiers) -> Properties {
        let Modifiers { transient, temporary, secure } = modifiers;
        if temporary {
            self.session
                .temporaries
                .owner
                .get_or_init(|| (self.database.clone(), Handle::current()));
        }
        let session = temporary.then_some(self.session.temporaries.session);
        Properties { transient: transient || temporary, session, secure, ..properties }
    }

    pub fn is_strict(&self, catalog: &Catalog) -> bool {
        self.services.is_strict || catalog.account.is_strict
    }

    /// The parameters that are set for this session, with their levels. Later ones prevail.
    pub fn set_parameters<'a>(
        &'a self,
        catalog: &'a Catalog,
    ) -> impl Iterator<Item = (&'a str, &'a str, &'static str)> {
        let user =
            catalog.account_object(&AccountKey::new(AccountKind::User, &self.session.login.user));
        let levels = [
            (Some(&*catalog.account.session_defaults), "ACCOUNT"),
            (user.map(|(_, user)| &user.options), "USER"),
            (Some(&self.session.settings.written), "SESSION"),
        ];
        levels.into_iter().flat_map(|(values, level)| {
            values
                .into_iter()
                .flatten()
                .map(move |(name, value)| (name.as_str(), value.as_str(), level))
        })
    }

    /// Each value was checked when it was set.
    pub fn time_settings(&self, catalog: &Catalog) -> TimeSettings {
        let own = self.session.defined_settings.clone();
        own.or_else(|| {
            TimeSettings::of(self.set_parameters(catalog).map(|(name, value, _)| (name, value)))
                .ok()
        })
        .unwrap_or_else(TimeSettings::utc)
    }

    /// The same, for work that has no catalog in hand.
    pub fn current_time_settings(&self) -> TimeSettings {
        self.time_settings(&self.database.state().catalog)
    }

    /// Who this session is to a catalog.
    pub fn viewer(&self) -> Option<SessionId> {
        Some(self.session.temporaries.session)
    }

    /// The turn to change the database, in which this session's temporary objects can be named.
    pub async fn edit(&self) -> Edit {
        let mut edit = self.database.edit().await;
        edit.catalog.viewer = self.viewer();
        edit.before.catalog.viewer = self.viewer();
        edit
    }

    /// For a statement that begins now.
    pub fn deadline(&self) -> Deadline {
        let timeout = self.session.settings.statement_timeout;
        Deadline {
            timeout: timeout.map(|timeout| (Instant::now() + timeout, timeout)),
            cancelled: self
                .services
                .running
                .enter(self.session.temporaries.session, self.session.login.id),
        }
    }

    pub fn visible(&self) -> Visible<'_> {
        let session = &self.session.variables;
        let block = &self.scripting.variables;
        Visible { session, block, parameters: &self.parameters }
    }

    /// An object that is not yet in any catalog.
    pub fn new_object(
        &self,
        catalog: &Catalog,
        (name, mode): (&ObjectName, CreateMode),
        properties: Properties,
        kind: Kind,
    ) -> Result<Object> {
        let name = self.session.namespace.qualify(name)?;
        let schema = self.parent_of(catalog, &name)?;
        let object = Object {
            properties,
            ..new_object(&self.database, schema, &name.name, &self.session.role, kind)
        };
        self.authorize_creation(catalog, &object, mode).map(|()| object)
    }

    pub async fn commit(&mut self, edit: Edit) -> Result<()> {
        let _committing = self.commit_guard.raise();
        self.committed = Some(edit.commit().await?.at);
        Ok(())
    }

    /// Ends a CREATE. `add` puts in whatever goes with the object, unless one is there already.
    pub async fn create(
        &mut self,
        object: Object,
        mode: CreateMode,
        add: impl FnOnce(&mut Edit) -> Result<()>,
    ) -> Result<Output> {
        let mut edit = self.edit().await;
        if !edit.catalog.create(object.clone(), mode)? {
            return already_there(&object);
        }
        add(&mut edit)?;
        self.commit(edit).await?;
        Output::status(created(&object))
    }
}

pub fn new_object(database: &Database, parent: Id, name: &str, owner: &str, kind: Kind) -> Object {
    Object {
        id: database.store.new_table_id().0,
        parent,
        name: name.into(),
        owner: owner.into(),
        created_on: database.clock.now(),
        dropped_on: None,
        properties: Properties::default(),
        kind,
    }
}

pub fn created(object: &Object) -> String {
    status::created(&object.object_kind().noun(), object.short_name())
}

pub fn already_there(object: &Object) -> Result<Output> {
    status::already_there(object.short_name())
}

/// What a session knows of the blocks that it is in.
#[derive(Default)]
pub struct Scripting {
    /// The variables of the statement in hand.
    pub variables: Values,
    /// What the CALL that has just ended gives to the variables that were its OUT arguments.
    pub outs: Vec<(String, Value)>,
    /// Whether the statement that has just ended was DML, or an EXECUTE IMMEDIATE of DML.
    pub was_dml: bool,
    /// The staged files that are being run, outermost first.
    pub files: Vec<String>,
    pub calls: usize,
    pub steps: usize,
}
