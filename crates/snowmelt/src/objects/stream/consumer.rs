//! Changes for a program to read: a stream that it consumes, and a table that it follows.

use std::sync::Arc;

use snowmelt_catalog::{Object, Offset, Stream};
use snowmelt_database::changes::{ChangeMode, Interval};
use snowmelt_database::compaction::Pin;
use snowmelt_database::output::Output;
use snowmelt_database::read;
use snowmelt_sql::bind::Binder;
use snowmelt_sql::statement::{ObjectKind, Privilege};
use snowmelt_sql::{parse_query, write_identifier};
use snowmelt_types::{Error, ErrorKind, ObjectName, QualifiedName, Result};
use tokio::sync::watch;

use crate::session::context::StatementContext;
use crate::session::streams::{authorize_source, change_source, may_have_data, stream_source};
use crate::session::transaction::{Prepared, WriteSet};

/// Locks a stream and starts to read it. Finishing with the effects consumes it.
pub async fn consume(cx: &mut StatementContext, name: &ObjectName) -> Result<(Output, WriteSet)> {
    let name = cx.session.namespace.qualify(name)?;
    cx.resolve(&cx.database.state().catalog, ObjectKind::Stream, &name, Privilege::Select)?;
    if !cx.session.settings.autocommit {
        cx.begin().await?;
    }
    let parts = [name.database, name.schema, name.name].map(|part| write_identifier(&part));
    let query = parse_query(&format!("SELECT * FROM {}", parts.join(".")))?;
    let bind = |binder: &Binder, _: &[_]| binder.query(&query).map_err(|error| error.at(None));
    let Prepared { bound, effects, .. } = cx.prepare_query(bind).await?;
    Ok((read::answer(&cx.database, bound).await?, effects))
}

pub fn subscribe(cx: &StatementContext, name: &ObjectName) -> Result<Subscriber> {
    let name = cx.session.namespace.qualify(name)?;
    let state = cx.database.state().seen_by(cx.viewer());
    let object = cx.resolve_any(&state.catalog, ObjectKind::Table, &name, Privilege::Select)?;
    let (_, reads) = change_source(&cx.resolver(&state), object)?;
    check_unprotected(object)?;
    let mut own = StatementContext::new(cx.services.clone());
    own.session.login = cx.session.login.clone();
    own.session.role = cx.session.role.clone();
    own.session.secondary_roles = cx.session.secondary_roles.clone();
    own.session.has_owners_rights = cx.session.has_owners_rights;
    Ok(Subscriber {
        cx: own,
        commits: cx.database.commits.subscribe(),
        position: cx.database.pins.add(reads.clone(), state.at),
        stream: Stream {
            insert_only: false,
            source: object.id,
            reads,
            append_only: false,
            settings: cx.time_settings(&state.catalog),
        },
        has_begun: false,
        name,
    })
}

fn check_unprotected(object: &Object) -> Result<()> {
    match object.properties.policies.is_empty() {
        true => Ok(()),
        false => Err(Error::unsupported("subscribing to what has a policy")
            .with_hint("Subscribe to a view of it.")),
    }
}

/// A stream whose offset is in memory.
pub struct Subscriber {
    cx: StatementContext,
    name: QualifiedName,
    stream: Stream,
    position: Arc<Pin>,
    has_begun: bool,
    commits: watch::Receiver<()>,
}

impl Subscriber {
    /// The rows as they are, the first time; and then each time the change since the last.
    pub async fn next(&mut self) -> Result<Output> {
        loop {
            self.commits.mark_unchanged();
            if let Some(output) = self.poll()? {
                return Ok(output);
            }
            self.commits.changed().await.map_err(Error::internal)?;
        }
    }

    fn poll(&mut self) -> Result<Option<Output>> {
        let database = &self.cx.database;
        let from = *self.position.at.lock();
        let state = database.state();
        let offset = Offset { at: from, shows_initial_rows: false };
        let lost =
            || Error::new(ErrorKind::NotFound, format!("'{}' was dropped or replaced.", self.name));
        self.cx.session.check_login(&state.catalog)?;
        authorize_source(&self.cx, &state.catalog, &self.stream)?;
        state.catalog.get(self.stream.source).map_or(Ok(()), |source| check_unprotected(source))?;
        let source = stream_source(&self.cx.resolver(&state), &self.stream)?.ok_or_else(lost)?;
        let interval = match self.has_begun {
            false => Interval { from: state.at, to: state.at, shown: ChangeMode::InitialRows },
            true => Interval { from, to: state.at, shown: ChangeMode::Net },
        };
        let is_wanted = !self.has_begun || may_have_data(&state, &self.stream, offset, state.at);
        let output = is_wanted.then(|| source.read(database, interval)).transpose()?;
        *self.position.at.lock() = state.at;
        self.has_begun = true;
        Ok(output)
    }
}
