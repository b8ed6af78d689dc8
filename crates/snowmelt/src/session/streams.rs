//! Reading a stream within a transaction, and the CHANGES clause.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::lit;
use snowmelt_catalog::{Catalog, Id, Kind, Object, Offset, Stream, declare, wrong_kind};
use snowmelt_database::State;
use snowmelt_database::changes::{ChangeMode, ChangeSource, Interval, ViewPlan};
use snowmelt_database::locks::LockMode;
use snowmelt_database::read::{self, StoredTable};
use snowmelt_functions::Typed;
use snowmelt_sql::bind::{self, Argument, Binder, Changes, Point, Relation, TableVersion};
use snowmelt_sql::parse_query;
use snowmelt_sql::statement::{ObjectKind, Privilege, Routine};
use snowmelt_types::{ColumnType, Error, ObjectName, QualifiedName, Result, Timestamp};

use super::context::StatementContext;
use super::resolver::{Resolver, Uses};
use super::stage_source::file_urls;
use super::time_travel::{readable_point, time_of};

/// In a transaction it is the offset at its start, unless it has since locked the stream: then
/// another consumer may have taken those changes.
pub fn stream_offset(resolver: &Resolver, stream: &Object) -> Result<Offset> {
    let transaction = resolver.cx.session.transaction.as_ref();
    let unlocked = transaction.filter(|it| !it.effects.locks.holds(stream.id, LockMode::Exclusive));
    let offset = unlocked.and_then(|transaction| transaction.offsets.get(&stream.id));
    let offset = offset.or(resolver.state.catalog.offsets.get(&stream.id));
    offset.copied().ok_or_else(|| Error::internal("a stream has no offset"))
}

/// The time up to which streams are read.
fn stream_end(resolver: &Resolver) -> Timestamp {
    resolver
        .cx
        .session
        .transaction
        .as_ref()
        .map_or(resolver.state.at, |transaction| transaction.started)
}

/// To read a stream is to read its source.
pub fn authorize_source(cx: &StatementContext, catalog: &Catalog, stream: &Stream) -> Result<()> {
    let privilege = |source: &Object| {
        if source.object_kind() == ObjectKind::Stage { Privilege::Read } else { Privilege::Select }
    };
    catalog.live(stream.source).map_or(Ok(()), |source| {
        cx.authorize(catalog, source, privilege(source))
            .map_err(|error| error.context("The source of the stream"))
    })
}

pub fn read_stream(resolver: &Resolver, object: &Object, stream: &Stream) -> Result<Relation> {
    authorize_source(resolver.cx, &resolver.state.catalog, stream)?;
    let (source, offset) = open_stream(resolver, object, stream)?;
    let from = offset.at;
    let to = stream_end(resolver);
    let later = Offset { shows_initial_rows: false, ..offset };
    let (shown, next) = match (offset.shows_initial_rows, stream.append_only) {
        (true, _) if may_have_data(resolver.state, stream, later, to) => {
            (ChangeMode::InitialRows, from)
        }
        (true, _) => (ChangeMode::InitialRows, to),
        (false, true) if stream.insert_only => (ChangeMode::Inserted, to),
        (false, true) => (ChangeMode::Appended, to),
        (false, false) => (ChangeMode::Net, to),
    };
    resolver
        .uses
        .borrow_mut()
        .consumed
        .insert(object.id, Offset { at: next, shows_initial_rows: false });
    let changes = source.changes(&resolver.cx.database, Interval { from, to, shown });
    match resolver.state.catalog.get(stream.source) {
        Some(source) => read::as_defined(source, changes),
        None => Ok(changes),
    }
}

/// A stream's source and offset, unless it is stale.
pub fn open_stream(
    resolver: &Resolver,
    object: &Object,
    stream: &Stream,
) -> Result<(ChangeSource, Offset)> {
    let catalog = &resolver.state.catalog;
    let offset = stream_offset(resolver, object)?;
    let name = catalog.name_of(object);
    let stale = |why: &str| {
        Error::invalid(format!("Stream '{name}' is stale: {why}.")).with_hint(
            "Its changes are lost. Run CREATE OR REPLACE STREAM, and load what it fed afresh.",
        )
    };
    let lost = || stale("its source was dropped or replaced").with_code("091901", "01000");
    let source = stream_source(resolver, stream)?.ok_or_else(lost)?;
    let is_gone = |table: &&StoredTable| {
        table.snapshot.table(table.id).is_ok_and(|stored| stored.oldest_readable() > offset.at)
    };
    let has_expired =
        stale_after(resolver.state, stream, offset).is_some_and(|end| resolver.now > end);
    if !resolver.only_describes && (has_expired || source.tables().iter().any(is_gone)) {
        let why =
            format!("its offset is at {}, and its source keeps no history that old", offset.at);
        return Err(stale(&why).with_code("091902", "01000"));
    }
    Ok((source, offset))
}

/// `None` if anything that the stream reads has been dropped or replaced.
pub fn stream_source(resolver: &Resolver, stream: &Stream) -> Result<Option<ChangeSource>> {
    let catalog = &resolver.state.catalog;
    let is_whole = stream.reads.iter().all(|id| catalog.live(*id).is_some());
    let Some(object) = catalog.live(stream.source).filter(|_| is_whole) else {
        return Ok(None);
    };
    let resolver =
        Resolver { settings: stream.settings.clone(), uses: RefCell::default(), ..*resolver };
    let (source, reads) = change_source(&resolver, object)?;
    Ok((reads == stream.reads).then_some(source))
}

/// What has the changes of an object, and the ids of it and of all that it reads.
pub fn change_source(resolver: &Resolver, object: &Object) -> Result<(ChangeSource, Vec<Id>)> {
    if let Some(layout) = object.layout() {
        let snapshot = resolver.state.snapshot.clone();
        let table = StoredTable::new(object.table_id(), layout, snapshot, Timestamp::MAX);
        let urls = file_urls(resolver.cx, object)?;
        Ok((ChangeSource::Table(layout.visible(), table, urls), vec![object.id]))
    } else if let Kind::View(view) = &object.kind {
        let beneath = ViewChangesResolver { resolver, reads: RefCell::new(vec![object.id]) };
        let binder = Binder { catalog: &beneath, ..resolver.binder(&view.query.namespace) };
        let bound = resolver.cx.within_view(&resolver.state.catalog, object, || {
            parse_query(&view.query.text).and_then(|query| binder.query(&query))
        });
        let mut bound = bound.map_err(|error| error.at(None))?;
        bound.columns = declare(bound.columns, &view.query.columns)?;
        Ok((ChangeSource::View(Arc::new(ViewPlan::new(bound)?)), beneath.reads.into_inner()))
    } else {
        Err(wrong_kind(object, ObjectKind::Table))
    }
}

/// Refuses what a dynamic table's changes cannot show.
pub fn check_tracked(resolver: &Resolver, reads: &[Id], append_only: bool) -> Result<()> {
    let catalog = &resolver.state.catalog;
    for object in reads.iter().filter_map(|id| catalog.get(*id)) {
        let (Some(table), name) = (object.dynamic(), catalog.name_of(object)) else { continue };
        if table.is_materialized_view {
            return Err(Error::unsupported("tracking the changes of a materialized view"));
        }
        if append_only {
            return Err(Error::invalid(format!(
                "The changes of the dynamic table '{name}' cannot be APPEND_ONLY."
            )));
        }
        if !table.is_incremental {
            let problem =
                format!("The changes of '{name}' are not tracked: its refresh mode is FULL.");
            return Err(Error::invalid(problem).with_code("091941", "0A000"));
        }
    }
    Ok(())
}

/// A point at which every table in `reads` can still be read.
pub fn readable_point_of_all(
    resolver: &Resolver,
    reads: &[Id],
    point: &Point,
    before: bool,
) -> Result<Timestamp> {
    let objects = reads.iter().filter_map(|id| resolver.state.catalog.get(*id));
    for table in objects.filter(|object| object.layout().is_some()) {
        readable_point(resolver, table, point, before)?;
    }
    time_of(resolver, point, before)
}

pub fn read_changes(
    resolver: &Resolver,
    object: &Object,
    start: &Point,
    before: bool,
    clause: &Changes,
) -> Result<Relation> {
    let (source, reads) = change_source(resolver, object)?;
    check_tracked(resolver, &reads, clause.append_only)?;
    let from = readable_point_of_all(resolver, &reads, start, before)?;
    let to = clause.end.as_ref().map(|end| time_of(resolver, end, false)).transpose()?;
    if to.is_some_and(|to| to < from) {
        return Err(Error::invalid("The END of CHANGES is before its start."));
    }
    let shown = if clause.append_only { ChangeMode::Appended } else { ChangeMode::Net };
    let interval = Interval { from, to: to.unwrap_or(resolver.state.at), shown };
    Ok(source.changes(&resolver.cx.database, interval))
}

/// The rows that were added in a span of time, as if they were the whole table.
pub fn read_new_rows(
    resolver: &Resolver,
    object: &Object,
    times: &std::ops::Range<Timestamp>,
) -> Result<Relation> {
    let interval = Interval { from: times.start, to: times.end, shown: ChangeMode::Appended };
    let changes = change_source(resolver, object)?.0.changes(&resolver.cx.database, interval);
    let hidden =
        ["METADATA$ACTION", "METADATA$ISUPDATE", "METADATA$ROW_ID"].map(String::from).into();
    read::as_defined(object, Relation::Hiding { relation: Box::new(changes), hidden })
}

fn named_stream<'a>(
    resolver: &Resolver<'a>,
    name: &QualifiedName,
) -> Result<(&'a Object, &'a Stream)> {
    let object = resolver.cx.resolve_any(
        &resolver.state.catalog,
        ObjectKind::Table,
        name,
        Privilege::Select,
    )?;
    let Kind::Stream(stream) = &object.kind else {
        return Err(wrong_kind(object, ObjectKind::Stream));
    };
    authorize_source(resolver.cx, &resolver.state.catalog, stream)?;
    Ok((object, stream))
}

pub fn stream_has_data(resolver: &Resolver, name: &QualifiedName) -> Result<bool> {
    let (object, stream) = named_stream(resolver, name)?;
    let (_, offset) = open_stream(resolver, object, stream)?;
    let has_data = may_have_data(resolver.state, stream, offset, stream_end(resolver));
    let mut uses = resolver.uses.borrow_mut();
    uses.has_found_data |= has_data;
    uses.found_empty.extend((!has_data).then_some(object.id));
    Ok(has_data)
}

pub fn stream_table_timestamp(resolver: &Resolver, name: &QualifiedName) -> Result<Typed> {
    let (object, stream) = named_stream(resolver, name)?;
    let (ChangeSource::Table(_, table, _), offset) = open_stream(resolver, object, stream)? else {
        return Err(Error::invalid("A stream on a view has no one table timestamp."));
    };
    let micros = table.snapshot.table(table.id)?.version_at(offset.at).0;
    let nanos = ScalarValue::Decimal128(Some(i128::from(micros) * 1000), 38, 0);
    Ok(Typed::new(lit(nanos), ColumnType::Number { precision: 38, scale: 0 }))
}

/// From versions alone, and so true also where the changes cancel.
pub fn may_have_data(state: &State, stream: &Stream, offset: Offset, end: Timestamp) -> bool {
    let tables = stream
        .reads
        .iter()
        .filter_map(|id| state.snapshot.table(snowmelt_storage::TableId(*id)).ok());
    // A view can have rows although its tables have none.
    let is_view = state.catalog.get(stream.source).is_some_and(|source| source.layout().is_none());
    (offset.shows_initial_rows && is_view)
        || tables.into_iter().any(|table| {
            let has_inserts = || table.rows_written_since(Some(offset.at)).0 > 0;
            (offset.shows_initial_rows && table.row_count(offset.at) > 0)
                || (table.version_at(end) > offset.at && (!stream.append_only || has_inserts()))
        })
}

pub fn stale_after(state: &State, stream: &Stream, offset: Offset) -> Option<Timestamp> {
    let objects = stream.reads.iter().filter_map(|id| state.catalog.get(*id));
    let tables = objects.filter(|object| object.layout().is_some());
    tables.map(|table| offset.at.plus(state.catalog.longest_hold(table))).min()
}

/// Resolves the names beneath a view whose changes are wanted, and notes what they stand for.
struct ViewChangesResolver<'a> {
    resolver: &'a Resolver<'a>,
    reads: RefCell<Vec<Id>>,
}

impl bind::Catalog for ViewChangesResolver<'_> {
    fn relation(&self, name: &QualifiedName, version: Option<TableVersion>) -> Result<Relation> {
        let object = self.resolver.state.catalog.object(name)?;
        if version.is_some() || matches!(object.kind, Kind::Stream(_)) {
            return Err(Error::unsupported(
                "tracking the changes of a view with a stream, AT or CHANGES",
            ));
        }
        self.reads.borrow_mut().push(object.id);
        self.resolver.read(name, None, read::table)
    }

    fn protection(&self, name: &QualifiedName) -> Result<bind::Protection> {
        self.resolver.protection(name)
    }

    fn call(&self, function: &QualifiedName) -> Result<Option<bind::Definer>> {
        self.resolver.call(function)
    }

    fn act_as(&self, owner: Option<String>) -> Option<String> {
        self.resolver.act_as(owner)
    }

    fn reader(&self, is_in_policy: bool) -> Option<bind::Reader> {
        self.resolver.reader(is_in_policy)
    }

    fn boundary(&self, name: &QualifiedName) -> Result<Relation> {
        self.relation(name, None)
    }

    fn table_function(&self, name: &ObjectName, args: Vec<Argument>) -> Result<Relation> {
        self.resolver.table_function(name, args)
    }

    fn session_function(&self, name: &str, args: &[ScalarValue]) -> Result<Option<Typed>> {
        if name.starts_with("SYSTEM$STREAM") {
            return Err(Error::unsupported(format_args!(
                "tracking the changes of a view with {name}"
            )));
        }
        self.resolver.session_function(name, args)
    }

    fn functions(&self, name: &QualifiedName) -> Result<Vec<Routine>> {
        let overloads = self.resolver.state.catalog.overloads(ObjectKind::Function, name);
        self.reads.borrow_mut().extend(overloads.iter().map(|function| function.id));
        self.resolver.functions(name)
    }
}

/// An empty stream's offset is moved on at most this often, since that costs a commit.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(10 * 60);

pub fn stream_of(object: &Object) -> Option<&Stream> {
    if let Kind::Stream(stream) = &object.kind { Some(stream) } else { None }
}

/// Keeps the streams that SYSTEM$STREAM_HAS_DATA found empty from going stale.
pub async fn renew_streams(cx: &StatementContext, uses: &Uses) -> Result<()> {
    for id in &uses.found_empty {
        let old = cx.database.clock.now().minus(RENEWAL_INTERVAL);
        if cx.database.state().catalog.offsets.get(id).is_none_or(|offset| offset.at > old) {
            continue;
        }
        let mut edit = cx.database.edit().await;
        let state = edit.moment();
        let stream = state.catalog.get(*id).and_then(|object| stream_of(object));
        if let Some((stream, offset)) = stream.zip(edit.catalog.offsets.get_mut(id))
            && !may_have_data(&state, stream, *offset, state.at)
        {
            offset.at = state.at;
            edit.commit().await?;
        }
    }
    Ok(())
}
