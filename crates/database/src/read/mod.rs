//! Reading: what names stand for while a query is bound, and running the plan that comes of it.

mod bounded;
mod file_urls;
mod hints;
mod joins;
mod key_filter;
mod materialized;
mod never_null;
mod planner;
mod range_join;
mod ranking;
mod scan;
mod source;
mod source_first;
mod stoppable;
mod substitute;
mod trace;
mod unneeded;
mod wide;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::datasource::{MemTable, source_as_provider};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_expr::PhysicalExpr;
use futures::StreamExt;
use snowmelt_catalog::{Definition, FILENAME, Layout, Object, ROW_NUMBER};
use snowmelt_functions::from_datafusion;
use snowmelt_sql::bind::{BoundQuery, ComputedColumn, Extras, Relation};
use snowmelt_sql::statement::ObjectKind;
use snowmelt_sql::{ast, parse_expression, parse_query};
use snowmelt_storage::{KeyLookup, Projection, ScanRequest, Snapshot, StoredColumn, Table};
use snowmelt_types::{Column, ColumnType, Result, Timestamp};

use self::planner::in_good_time;
use self::wide::narrowed;
use crate::Database;
use crate::output::{self, Batches, Output, with_schema};

pub use self::file_urls::{FILE_URL, FileUrls, RELATIVE_PATH, file_url};
pub use self::key_filter::hash_keys;
pub use self::never_null::never_null;
pub use self::scan::StoredTable;
pub use self::source::{Computed, computed, held};
pub use self::source_first::run_source_first;
pub use self::trace::{Tracer, row_text};

/// A table's rows as they were at `at`.
pub fn table(
    object: &Object,
    layout: &Layout,
    snapshot: &Snapshot,
    at: Timestamp,
) -> Result<Relation> {
    as_defined(object, stored(object, layout, snapshot, at))
}

/// The same with the METADATA$ columns that no change feed has, and that only a session can read.
pub fn table_with_metadata(
    object: &Object,
    layout: &Layout,
    snapshot: &Snapshot,
    at: Timestamp,
) -> Result<Relation> {
    let frozen = object.dynamic().and_then(|table| Some((table, table.frozen_where.as_ref()?)));
    if layout.row_time.is_none() && frozen.is_none() {
        return table(object, layout, snapshot, at);
    }
    let mut extras = Extras { hides_last: layout.row_time.is_some(), ..extras(layout)? };
    if let Some((table, condition)) = frozen {
        let value = ast::Expr::IsTrue(Box::new(parse_expression(condition)?));
        let column = Column::new("METADATA$IS_FROZEN", ColumnType::Boolean);
        extras.computed.push(ComputedColumn { column, value, position: None });
        extras.settings = Some(table.settings.clone());
    }
    Ok(stored(object, &layout.with_row_times(), snapshot, at).extended(extras))
}

fn stored(object: &Object, layout: &Layout, snapshot: &Snapshot, at: Timestamp) -> Relation {
    let provider = Arc::new(StoredTable::new(object.table_id(), layout, snapshot.clone(), at));
    Relation::Table { columns: layout.visible(), provider }
}

fn extras(layout: &Layout) -> Result<Extras> {
    let computed = layout.virtual_columns.iter().map(|(position, column)| {
        let value = parse_expression(column.expression().unwrap_or_default())?;
        Ok(ComputedColumn { column: column.visible(), value, position: Some(*position) })
    });
    Ok(Extras {
        collations: layout.collations(),
        computed: computed.collect::<Result<_>>()?,
        ..Extras::default()
    })
}

/// Gives an object's rows, or its changes, what its definition adds to the stored columns. `*` leaves
/// out the columns of an external table that say where a row is from.
pub fn as_defined(object: &Object, relation: Relation) -> Result<Relation> {
    Ok(match object.layout() {
        Some(_) if object.object_kind() == ObjectKind::ExternalTable => Relation::Hiding {
            relation: Box::new(relation),
            hidden: vec![FILENAME.into(), ROW_NUMBER.into()],
        },
        Some(layout) => relation.extended(extras(layout)?),
        None => relation,
    })
}

/// A view, or a materialized view as its query.
pub fn view(
    object: &Object,
    query: &Definition,
    rights: &snowmelt_catalog::Rights,
) -> Result<Relation> {
    let names: Vec<_> = query.columns.iter().map(|column| column.name.clone()).collect();
    Ok(Relation::View {
        query: parse_query(&query.text).map_err(|error| error.at(None))?,
        column_names: Some(names).filter(|names| !names.is_empty()),
        namespace: query.namespace.clone(),
        settings: object.dynamic().map(|view| view.settings.clone()),
        definer: rights.definer(object),
    })
}

/// All the rows that a table had at `at`, as one stream.
pub fn scan(table: &Table, at: Timestamp, projection: Projection) -> Result<Batches> {
    Ok(table
        .scan(ScanRequest { at, projection, ranges: Vec::new(), keys: None, partitions: 1 })?
        .remove(0))
}

/// Starts a plan. The error of a row comes with its trace.
pub async fn run(database: &Database, plan: &LogicalPlan) -> Result<Batches> {
    run_as(database, plan, Vec::new()).await
}

/// The same, for a plan whose columns the user knows by these names.
pub async fn run_as(
    database: &Database,
    plan: &LogicalPlan,
    names: Vec<String>,
) -> Result<Batches> {
    if let Some(literals) = literals(plan) {
        return Ok(futures::stream::iter(literals).map(Ok).boxed());
    }
    let tracer = Tracer::new(database, plan.clone(), names);
    let planner = tracer.planner.clone();
    let planning = |plan| async move {
        let (plan, unbundler) = narrowed(&plan).map_err(from_datafusion)?;
        Ok((planner.physical(planner.optimize(plan).await?).await?, unbundler))
    };
    let started = in_good_time(plan.clone(), planning).await.and_then(|(plan, unbundler)| {
        Ok(unbundler.into_iter().fold(tracer.planner.start(plan)?, |batches, it| it.apply(batches)))
    });
    tracer.watch(started).await
}

/// The rows of a plain `INSERT ... VALUES`, which need no plan.
fn literals(plan: &LogicalPlan) -> Option<Vec<RecordBatch>> {
    let LogicalPlan::TableScan(scan) = plan else { return None };
    let provider = source_as_provider(&scan.source).ok()?;
    let [rows] = &provider.downcast_ref::<MemTable>()?.batches[..] else { return None };
    let is_whole = scan.projection.is_none() && scan.filters.is_empty() && scan.fetch.is_none();
    rows.try_read().ok().filter(|_| is_whole).map(|rows| rows.clone())
}

/// Starts a query, and gives its batches the names that the user wrote.
pub async fn answer(
    database: &Database,
    BoundQuery { plan, columns, .. }: BoundQuery,
) -> Result<Output> {
    let schema = output::schema(&columns);
    let names = columns.iter().map(|column| column.name.clone()).collect();
    let batches = run_as(database, &plan, names).await?.map(move |batch| {
        let batch = batch?;
        with_schema(&schema, batch.columns().to_vec(), batch.num_rows())
    });
    Ok(Output { columns, batches: batches.boxed() })
}

pub fn evaluate(exprs: &[Arc<dyn PhysicalExpr>], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
    let values = exprs.iter().map(|expr| expr.evaluate(rows)?.into_array(rows.num_rows()));
    values.collect::<Result<_, _>>().map_err(from_datafusion)
}

/// The size of the rows alone, which may be a slice of far larger buffers.
pub fn bytes_of(rows: &RecordBatch) -> usize {
    snowmelt_types::used_bytes(rows.columns())
}

/// Fields for DataFusion, which wants no name twice. The binder reads them by position.
fn positional_schema(columns: &[Column]) -> SchemaRef {
    let field = |(at, column): (usize, &Column)| {
        Field::new(format!("${}", at + 1), column.column_type.arrow(), true)
    };
    Arc::new(Schema::new(columns.iter().enumerate().map(field).collect::<Vec<_>>()))
}

/// The newest rows that have one of some keys, and perhaps a few others. It takes a lookup in each file's index.
pub fn by_key(
    table: &Table,
    key: Vec<StoredColumn>,
    wanted: &[ArrayRef],
    projection: Projection,
) -> Result<Batches> {
    let keys = Some(KeyLookup::new(key, hash_keys, wanted)?);
    Ok(table
        .scan(ScanRequest {
            at: Timestamp::MAX,
            projection,
            ranges: Vec::new(),
            keys,
            partitions: 1,
        })?
        .remove(0))
}
