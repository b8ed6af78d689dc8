//! What names stand for in a session's statement.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::Duration;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use snowmelt_catalog::{
    ACCOUNT, Attachment, Catalog, DEFAULT_SCHEMA, INFORMATION_SCHEMA, Id, Kind, Layout, Object,
    Offset, Rights, SHARED_DATABASE, protection, routines, wrong_kind,
};
use snowmelt_database::sequences::next_value_of;
use snowmelt_database::threads::{off_runtime, query_threads};
use snowmelt_database::{State, read};
use snowmelt_functions::{TimeSettings, Typed};
use snowmelt_refresh::history::Trigger;
use snowmelt_refresh::run;
use snowmelt_sql::bind::is_session_function;
use snowmelt_sql::bind::{self, Argument, Binder, Protection, Reader, Relation, TableVersion};
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::{Files, FormatChoice, ObjectKind, Privilege, Routine};
use snowmelt_storage::{Snapshot, TableId};
use snowmelt_types::{Error, Interrupt, Namespace, ObjectName, QualifiedName, Result, Timestamp};

use super::context::StatementContext;
use super::rules::default_of;
use super::stage_source::file_urls;
use super::streams::{read_changes, read_new_rows, read_stream, stream_of};
use super::time_travel::readable_point;

/// What a statement asked of streams while it was bound. No optimiser has seen it yet.
#[derive(Default)]
pub struct Uses {
    /// The streams that it reads, with the offsets that consuming them would leave.
    pub consumed: BTreeMap<Id, Offset>,
    /// The streams that SYSTEM$STREAM_HAS_DATA found empty.
    pub found_empty: Vec<Id>,
    pub has_found_data: bool,
    /// The materialized views that were behind their tables, and so were read as plain views.
    pub stale_views: Vec<Id>,
    /// Whether the plan shows something that the session may not see.
    pub is_veiled: bool,
}

pub struct Resolver<'a> {
    pub cx: &'a StatementContext,
    pub state: &'a State,
    pub now: Timestamp,
    pub settings: TimeSettings,
    /// The plan will not be run, so it may name what cannot be read just now.
    pub only_describes: bool,
    pub uses: RefCell<Uses>,
}

impl StatementContext {
    pub fn resolver<'a>(&'a self, state: &'a State) -> Resolver<'a> {
        let now = self.database.clock.now();
        Resolver {
            cx: self,
            state,
            now,
            settings: self.time_settings(&state.catalog),
            only_describes: false,
            uses: RefCell::default(),
        }
    }

    pub fn bind<T>(
        &self,
        state: &State,
        bind: impl FnOnce(&Binder) -> Result<T>,
    ) -> Result<(T, Uses)> {
        let resolver = self.resolver(state);
        let bound = bind(&resolver.binder(&self.session.namespace))?;
        Ok((bound, resolver.uses.into_inner()))
    }

    /// Refreshes the materialized views that a statement found stale. False if it is no use binding again.
    pub async fn refresh_views(&self, uses: &Uses) -> Result<bool> {
        if uses.stale_views.is_empty() || self.session.transaction.is_some() {
            return Ok(false);
        }
        // One that fails stays stale, and its query then gives the error if it concerns the statement.
        run::start(&self.services.refresher, &uses.stale_views, Trigger::Manual, None)
            .await?
            .await?;
        Ok(true)
    }

    /// For a plan that will not be run.
    pub fn describer<'a>(&'a self, state: &'a State) -> Resolver<'a> {
        Resolver { only_describes: true, ..self.resolver(state) }
    }

    /// Binds for the sake of names and types alone.
    pub fn describe_with<T>(
        &self,
        state: &State,
        namespace: &Namespace,
        bind: impl FnOnce(&Binder) -> Result<T>,
    ) -> Result<T> {
        bind(&self.describer(state).binder(namespace))
    }
}

impl Resolver<'_> {
    /// The name that a string spells, if the value is a string.
    pub fn name_in(&self, value: &ScalarValue) -> Option<Result<QualifiedName>> {
        let name = parse_name(value.try_as_str()??).map_err(|error| error.at(None));
        Some(name.and_then(|name| self.cx.session.namespace.qualify(&name)))
    }

    fn note_use(&self, object: &Object) {
        self.uses.borrow_mut().is_veiled |=
            self.only_describes && is_veiled(&self.cx.own_rights(&self.state.catalog), object);
    }

    /// What a built-in view shows to another role is no object that a reader could be granted.
    fn note_built_in(&self) {
        if self.cx.invoker.lock().is_some() || self.cx.session.has_owners_rights {
            self.cx.reads.lock().insert(ACCOUNT);
        }
    }

    pub fn note_draw(&self) {
        self.cx.has_drawn.store(true, Ordering::Relaxed);
    }

    pub fn binder<'a>(&'a self, namespace: &'a Namespace) -> Binder<'a> {
        let now = self.cx.database.clock.for_statement(self.state.at);
        Binder {
            catalog: self,
            namespace,
            now,
            settings: &self.settings,
            parameters: &self.cx.parameters,
        }
    }
}

impl Resolver<'_> {
    /// `table` reads a stored table.
    pub fn read(
        &self,
        name: &QualifiedName,
        version: Option<TableVersion>,
        table: fn(&Object, &Layout, &Snapshot, Timestamp) -> Result<Relation>,
    ) -> Result<Relation> {
        let State { catalog, snapshot, .. } = self.state;
        if let Some(refresh) = &self.cx.session.custom_refresh {
            return refresh.read(self, name, version);
        }
        if is_built_in(catalog, name) && version.is_none() {
            self.note_built_in();
            return self.cx.services.builtins.information_view(self, name);
        }
        let object = self.cx.resolve_any(catalog, ObjectKind::Table, name, Privilege::Select)?;
        if !self.only_describes {
            catalog.check_initialized(object)?;
        }
        if let Kind::Stream(stream) = &object.kind {
            return match version {
                None => read_stream(self, object, stream),
                Some(_) => Err(Error::unsupported("AT, BEFORE or CHANGES on a stream")),
            };
        }
        if let Some((_, times)) =
            self.cx.session.new_rows.as_ref().filter(|(watched, _)| *watched == object.id)
        {
            return read_new_rows(self, object, times);
        }
        if let Some(TableVersion { point, before, changes: Some(changes) }) = &version {
            return read::as_defined(object, read_changes(self, object, point, *before, changes)?);
        }
        if let Kind::View(view) = &object.kind {
            return read::view(object, &view.query, &self.cx.own_rights(catalog));
        }
        if let Some(view) = object.dynamic().filter(|it| it.is_materialized_view)
            && (version.is_some() || !self.is_current(object))
        {
            self.uses.borrow_mut().stale_views.extend(version.is_none().then_some(object.id));
            return read::view(object, &view.query, &self.cx.own_rights(catalog));
        }
        let layout = object.layout().ok_or_else(|| wrong_kind(object, ObjectKind::Table))?;
        let past =
            version.map(|version| readable_point(self, object, &version.point, version.before));
        table(object, layout, snapshot, past.unwrap_or(Ok(Timestamp::MAX))?)
    }

    /// Whether a materialized view's rows are those of its query, as this statement would read it.
    fn is_current(&self, view: &Object) -> bool {
        let State { catalog, snapshot, .. } = self.state;
        let has_written =
            self.cx.session.transaction.as_ref().is_some_and(|it| !it.effects.writes.is_empty());
        let is_newest = |(id, version): (&Id, &Timestamp)| {
            snapshot
                .table(TableId(*id))
                .is_ok_and(|table| table.version_at(Timestamp::MAX) == *version)
        };
        catalog.last_refresh(view.id).is_some_and(|last| {
            !has_written
                && !last.is_of_another_release()
                && !last.versions.is_empty()
                && last.versions.iter().all(is_newest)
                && last.basis.inputs.iter().all(|input| input.is_current(catalog))
        })
    }
}

/// Whether a plan that uses the object would show what these rights may not see.
pub fn is_veiled(rights: &Rights, object: &Object) -> bool {
    let hides_policy = |it: &Attachment| {
        rights.catalog.get(it.policy).is_some_and(|policy| !rights.reads_text(policy))
    };
    !rights.sees(object)
        || rights.is_secret(object)
        || object.properties.policies.iter().any(hides_policy)
}

/// Whether a name is that of a view which every account has.
fn is_built_in(catalog: &Catalog, name: &QualifiedName) -> bool {
    name.schema == INFORMATION_SCHEMA
        || name.database == SHARED_DATABASE && catalog.own_database(SHARED_DATABASE).is_err()
}

impl bind::Catalog for Resolver<'_> {
    fn relation(&self, name: &QualifiedName, version: Option<TableVersion>) -> Result<Relation> {
        self.read(name, version, read::table_with_metadata)
    }

    fn protection(&self, name: &QualifiedName) -> Result<Protection> {
        let catalog = &self.state.catalog;
        if is_built_in(catalog, name)
            || self.cx.session.custom_refresh.as_ref().is_some_and(|it| it.is_self(name))
        {
            return Ok(Protection::default());
        }
        let object = self.cx.resolve_any(catalog, ObjectKind::Table, name, Privilege::Select)?;
        self.note_use(object);
        // A stream shows its source's rows, and so has its policies.
        protection(
            catalog,
            stream_of(object).and_then(|stream| catalog.get(stream.source)).unwrap_or(object),
        )
    }

    fn call(&self, function: &QualifiedName) -> Result<Option<bind::Definer>> {
        let object = self.cx.resolve_any(
            &self.state.catalog,
            ObjectKind::Function,
            function,
            Privilege::Usage,
        )?;
        self.note_use(object);
        Ok(Some(self.cx.own_rights(&self.state.catalog).definer(object)))
    }

    fn act_as(&self, owner: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.cx.invoker.lock(), owner)
    }

    fn reader(&self, _: bool) -> Option<Reader> {
        Some(self.cx.own_rights(&self.state.catalog).reader())
    }

    fn run_now(&self, plan: LogicalPlan) -> Result<Vec<RecordBatch>> {
        let database = self.cx.database.clone();
        let rows = async move { read::run(&database, &plan).await?.try_collect().await };
        // A binder cannot await, and may be on any thread.
        let (sender, receiver) = mpsc::channel();
        let task = query_threads()?.spawn(async move { sender.send(off_runtime(rows).await) });
        loop {
            if let Err(error) = Interrupt::check() {
                task.abort();
                return Err(error);
            }
            match receiver.recv_timeout(Duration::from_millis(20)) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                ended => return ended.map_err(Error::internal)?,
            }
        }
    }

    fn boundary(&self, name: &QualifiedName) -> Result<Relation> {
        self.relation(name, None)
    }

    fn table_function(&self, name: &ObjectName, args: Vec<Argument>) -> Result<Relation> {
        self.note_built_in();
        self.cx.services.builtins.table_function(self, name, args)
    }

    fn session_function(&self, name: &str, args: &[ScalarValue]) -> Result<Option<Typed>> {
        if !is_session_function(name) {
            return Ok(None);
        }
        self.cx.services.builtins.session_function(self, name, args)
    }

    fn directory(&self, stage: &QualifiedName) -> Result<Relation> {
        let State { catalog, snapshot, .. } = self.state;
        let stage = self.cx.resolve(catalog, ObjectKind::Stage, stage, Privilege::Read)?;
        let layout = stage.layout().ok_or_else(|| wrong_kind(stage, ObjectKind::Stage))?;
        catalog.check_initialized(stage)?;
        match file_urls(self.cx, stage)? {
            Some(urls) => urls.table(stage, layout, snapshot),
            None => read::table(stage, layout, snapshot, Timestamp::MAX),
        }
    }

    fn files(&self, files: &Files, format: Option<&FormatChoice>, n: usize) -> Result<Relation> {
        self.cx.services.builtins.staged_files(self, files, format, n)
    }

    fn variable(&self, name: &str) -> Option<Typed> {
        if let Some(name) = name.strip_prefix('$') {
            return Some(self.cx.session.variables.get(name)?.value.typed());
        }
        let variables = &self.cx.scripting.variables;
        Some(variables.get(name).or_else(|| variables.get(&name.to_ascii_uppercase()))?.typed())
    }

    fn is_only_in_public(&self, kind: ObjectKind, name: &QualifiedName) -> bool {
        let catalog = &self.state.catalog;
        let public = QualifiedName { schema: DEFAULT_SCHEMA.into(), ..name.clone() };
        let has = |name| {
            if kind == ObjectKind::Function {
                !self.cx.resolve_overloads(catalog, kind, name).is_empty()
            } else {
                catalog.find(name).is_some_and(|object| self.cx.rights(catalog).sees(object))
            }
        };
        // A definition is described with its own schema alone.
        !self.only_describes && name.schema != INFORMATION_SCHEMA && !has(name) && has(&public)
    }

    fn functions(&self, name: &QualifiedName) -> Result<Vec<Routine>> {
        routines(&self.cx.resolve_overloads(&self.state.catalog, ObjectKind::Function, name))
    }

    fn function_names(&self, schema: &Namespace) -> Vec<String> {
        self.cx.rights(&self.state.catalog).names_in(schema, ObjectKind::Function)
    }

    fn next_value(&self, sequence: &QualifiedName) -> Result<Typed> {
        self.note_draw();
        let catalog = &self.state.catalog;
        match self.cx.resolve_if_exists(
            catalog,
            ObjectKind::Sequence,
            sequence,
            true,
            Privilege::Usage,
        )? {
            Some(_) => next_value_of(catalog, sequence),
            None => {
                let known =
                    self.cx.rights(catalog).names_in(&sequence.namespace(), ObjectKind::Sequence);
                Err(snowmelt_catalog::not_found("Sequence", sequence)
                    .suggesting(&sequence.name, known))
            }
        }
    }

    fn default_value(&self, table: &QualifiedName, column: &str) -> Result<Typed> {
        let table = self.state.catalog.object(table)?;
        let column = table.layout().and_then(|layout| layout.find(column));
        column.map_or(Ok(Typed::null()), |column| default_of(self, table, column))
    }

    fn nulls_are_least(&self) -> bool {
        self.cx.session.settings.nulls_are_least
    }
}
