//! FROZEN WHERE: the rows that a refresh leaves alone.
//!
//! The table holds its frozen rows as they were, and the query's rows that are *active*: outside
//! the region. The dataflow knows nothing of this, so changes to frozen rows are dropped from its
//! output. The ids of those rows are then *detached*: the dataflow's idea of them is not the
//! table's. An active change to a detached id cannot be applied blindly, and calls for a rebuild,
//! which compares with the stored rows themselves.
//!
//! Only if a row fails is the query run with a filter for the active rows, so that one which is frozen
//! cannot fail it. That costs memory, since every frozen row is then detached.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use arrow::compute::{filter, not};
use arrow::datatypes::SchemaRef;
use datafusion::common::DFSchemaRef;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Filter, LogicalPlan, Operator};
use datafusion::physical_expr::PhysicalExpr;
use foldhash::HashSet;
use snowmelt_catalog::{DynamicTable, Layout};
use snowmelt_database::output::with_schema;
use snowmelt_dataflow::{Changes, IdentifiedRows};
use snowmelt_functions::{advances, ascending, from_datafusion};
use snowmelt_sql::bind::{compile, evaluate};
use snowmelt_sql::parse_expression;
use snowmelt_storage::{StagedWrite, TableWriter};
use snowmelt_types::{Error, Result, row_id};

use crate::binding::is_clock;
use crate::provenance::unsettled_columns;
use crate::sources::{DefinitionResolver, Sources};

pub type Detached = HashSet<u128>;

/// The region as of one data timestamp.
pub struct Region {
    condition: Expr,
    schema: SchemaRef,
    is_frozen: Arc<dyn PhysicalExpr>,
}

impl Region {
    pub fn new(
        text: &str,
        (owner, table): (&str, &DynamicTable),
        layout: &Layout,
        sources: &Sources,
    ) -> Result<Self> {
        let bind = || {
            let resolver = DefinitionResolver::checking(sources, owner);
            let (condition, schema): (_, DFSchemaRef) = resolver.binder(table).condition_over(
                (&layout.visible(), &layout.collations()),
                &parse_expression(text)?,
            )?;
            if condition.is_volatile() {
                return Err(Error::invalid("A random value cannot decide which rows are frozen."));
            }
            if !only_grows(&condition) {
                return Err(Error::invalid("The region must only grow as time passes.")
                    .with_hint("Write it as column < DATEADD(day, -30, CURRENT_TIMESTAMP())."));
            }
            let is_frozen = compile(&condition.clone().is_true(), &schema)?;
            Ok(Self { condition, schema: schema.inner().clone(), is_frozen })
        };
        bind().map_err(|error: Error| error.at(None).context("In FROZEN WHERE"))
    }

    /// A row must not move in or out as others come and go, or its group would be there twice.
    pub fn check_columns(&self, query: &LogicalPlan, layout: &Layout) -> Result<()> {
        let used = self.condition.column_refs();
        let unsettled = unsettled_columns(query);
        for (index, field) in self.schema.fields().iter().enumerate() {
            if used.iter().any(|used| used.name == *field.name()) && unsettled[index] {
                let name = &layout.columns[index].name;
                return Err(Error::invalid(format!(
                    "In FROZEN WHERE: {name} comes from an aggregate, a window function or a \
                     random value."
                )));
            }
        }
        Ok(())
    }

    /// The query's active rows. The optimiser takes the filter beneath the columns that it does not read.
    pub fn active_part(&self, query: LogicalPlan) -> Result<LogicalPlan> {
        let outputs = query.schema().columns();
        let condition = self.condition.clone().transform_up(|part| match &part {
            Expr::Column(column) => Ok(Transformed::yes(Expr::Column(
                outputs[self.schema.index_of(&column.name)?].clone(),
            ))),
            _ => Ok(Transformed::no(part)),
        });
        let filter =
            condition.and_then(|it| Filter::try_new(it.data.is_not_true(), Arc::new(query)));
        filter.map(LogicalPlan::Filter).map_err(from_datafusion)
    }

    /// For DML, which may touch only frozen rows. `columns` start with the table's.
    pub fn require_frozen(&self, columns: &[ArrayRef]) -> Result<()> {
        if self.frozen_mask(columns)?.false_count() == 0 {
            return Ok(());
        }
        Err(Error::invalid(
            "Invalid Operation on Dynamic Table: a row lies outside its frozen region.",
        )
        .with_code("002706", "23001")
        .with_hint("DML reaches only the rows that were frozen at its last refresh."))
    }

    /// Whether it plainly holds every row of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        let ours = split_binary(&self.condition, Operator::Or);
        let theirs = split_binary(&other.condition, Operator::Or);
        theirs.iter().all(|narrow| ours.iter().any(|wide| implies(narrow, wide)))
    }

    fn frozen_mask(&self, columns: &[ArrayRef]) -> Result<BooleanArray> {
        let values = columns[..self.schema.fields().len()].to_vec();
        let rows = columns[0].len();
        let frozen = self.is_frozen.evaluate(&with_schema(&self.schema, values, rows)?);
        Ok(frozen
            .and_then(|mask| mask.into_array(rows))
            .map_err(from_datafusion)?
            .as_boolean()
            .clone())
    }

    /// `columns` start with the table's.
    pub fn active_rows(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        keep(columns, &not(&self.frozen_mask(columns)?)?)
    }

    pub fn frozen_rows(&self, columns: &[ArrayRef]) -> Result<Vec<ArrayRef>> {
        keep(columns, &self.frozen_mask(columns)?)
    }

    /// The frozen rows, and the active ones.
    fn split(&self, rows: &IdentifiedRows) -> Result<[IdentifiedRows; 2]> {
        let frozen = self.frozen_mask(&rows.columns)?;
        let part = |mask: &BooleanArray| -> Result<_> {
            let ids = filter(&rows.ids, mask)?.as_fixed_size_binary().clone();
            Ok(IdentifiedRows { ids, columns: keep(&rows.columns, mask)? })
        };
        Ok([part(&frozen)?, part(&not(&frozen)?)?])
    }

    /// Stages the active part of a change, or gives `None` if that touches a detached id.
    pub async fn stage(
        &self,
        mut writer: TableWriter,
        changes: Changes,
        detached: &mut Detached,
    ) -> Result<Option<StagedWrite>> {
        let mut arriving = HashSet::default();
        for change in changes.clone() {
            let change = change?;
            let [_, deleted] = self.split(&change.deleted)?;
            let [_, inserted] = self.split(&change.inserted)?;
            let mut touched = row_id::values(&deleted.ids).chain(row_id::values(&inserted.ids));
            if touched.any(|id| detached.contains(&id)) {
                return Ok(None);
            }
            arriving.extend(row_id::values(&inserted.ids));
        }
        for change in changes {
            let change = change?;
            let [kept, deleted] = self.split(&change.deleted)?;
            let [ignored, inserted] = self.split(&change.inserted)?;
            // A row that leaves the region needs its id, so the frozen one stays under a new id.
            let is_displaced = row_id::values(&kept.ids).map(|id| arriving.contains(&id));
            let is_displaced = BooleanArray::from(is_displaced.collect::<Vec<_>>());
            let displaced = keep(&kept.columns, &is_displaced)?;
            let ids = filter(&kept.ids, &is_displaced)?.as_fixed_size_binary().clone();
            writer.delete(ids, displaced.clone()).await?;
            writer.insert(displaced).await?;

            let dropped = row_id::values(&kept.ids).chain(row_id::values(&ignored.ids));
            detached.extend(dropped.filter(|id| !arriving.contains(id)));
            writer.delete(deleted.ids, deleted.columns).await?;
            writer.insert_with_ids(inserted.ids, inserted.columns).await?;
        }
        writer.finish().await.map(Some)
    }
}

pub fn keep(columns: &[ArrayRef], mask: &BooleanArray) -> Result<Vec<ArrayRef>> {
    columns.iter().map(|column| Ok(filter(column, mask)?)).collect()
}

fn has_clock(expression: &Expr) -> bool {
    expression.exists(|part| Ok(is_clock(part))).unwrap_or(true)
}

fn only_grows(condition: &Expr) -> bool {
    match (condition, ascending(condition)) {
        _ if !has_clock(condition) => true,
        (Expr::BinaryExpr(BinaryExpr { left, op: Operator::And | Operator::Or, right }), _) => {
            only_grows(left) && only_grows(right)
        }
        (_, Some((lesser, _, greater))) => !has_clock(lesser) && advances(greater, &is_clock),
        _ => false,
    }
}

/// Whether every row that meets `narrow` meets `wide`, as far as their form shows.
fn implies(narrow: &Expr, wide: &Expr) -> bool {
    let value = |bound: &Expr| evaluate(bound.clone()).ok().filter(|value| !value.is_null());
    let is_at_most = |low: &Expr, high: &Expr| {
        low == high
            || (has_clock(high) >= has_clock(low)
                && value(low).zip(value(high)).is_some_and(|(low, high)| low <= high))
    };
    narrow == wide
        || ascending(narrow).zip(ascending(wide)).is_some_and(|(narrow, wide)| {
            let is_as_strict = narrow.1 == wide.1 || narrow.1 == Operator::Lt;
            is_as_strict && is_at_most(wide.0, narrow.0) && is_at_most(narrow.2, wide.2)
        })
}
