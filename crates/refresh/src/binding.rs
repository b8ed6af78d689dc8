//! What a dynamic table's definition means, given the objects that its names stand for now.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility};
use snowmelt_catalog::{
    Basis, DeclaredColumn, DynamicTable, Input, Layout, Object, checked_collation, declare,
};
use snowmelt_database::cluster_keys::check_cluster_keys;
use snowmelt_database::threads::off_runtime;
use snowmelt_functions::{any_node, common_type, from_datafusion};
use snowmelt_sql::mentions::{self, Mention};
use snowmelt_sql::{ast, parse_query};
use snowmelt_types::{Column, ColumnType, Error, Interrupt, Result};

use crate::planning::{Feed, IncrementalPlan};
use crate::sources::{DefinitionResolver, Lookup, Sources, has_same_functions};

/// What the statement of REFRESH USING calls its own table.
pub const SELF: &str = "SELF";

/// It holds no rows and no snapshot, and so can be kept from one refresh to the next.
pub struct Binding {
    object: Arc<Object>,
    pub lookups: Vec<Lookup>,
    pub access: crate::sources::Access,
    /// The table's columns, which follow those of its sources.
    pub layout: Layout,
    pub basis: Arc<Basis>,
    /// Its result can change although no source does.
    pub reads_clock: bool,
    /// How to maintain it, or why that cannot be done. `None` for a FULL table.
    pub maintenance: Option<Result<IncrementalPlan>>,
}

impl Binding {
    /// Binds the stored text. Also gives the plan that computes the table's rows afresh.
    pub fn new(object: &Arc<Object>, sources: &Sources) -> Result<(Self, LogicalPlan)> {
        if definition(object)?.is_custom() {
            return Self::of_dml(object, sources);
        }
        let query = parse_query(&definition(object)?.query.text);
        // A position would be in the stored text, which the user is not looking at.
        query.and_then(|query| Self::of(object, &query, sources)).map_err(|error| error.at(None))
    }

    /// As `new`, for a task of the async runtime.
    pub async fn stored(object: &Arc<Object>, sources: &Sources) -> Result<(Self, LogicalPlan)> {
        let object = object.clone();
        let sources = sources.clone();
        off_runtime(async move { Self::new(&object, &sources) }).await
    }

    pub fn of(
        object: &Arc<Object>,
        query: &ast::Query,
        sources: &Sources,
    ) -> Result<(Self, LogicalPlan)> {
        let table = definition(object)?;
        let resolver = DefinitionResolver::checking(sources, &object.owner);
        let binder = resolver.binder(table);
        let mut bound = binder.query(query)?;
        let layout = follow(
            table,
            declare(bound.columns.clone(), &table.query.columns)?,
            &bound.collations,
        )?;
        check_cluster_keys(&binder, &layout)?;
        let columns = layout.visible();
        if columns.iter().zip(&bound.columns).any(|(a, b)| a.column_type != b.column_type) {
            bound = binder.query_into(query, &columns)?;
        }
        let maintenance = table.is_incremental.then(|| IncrementalPlan::new(&bound.plan));
        // A binding is kept, and an interrupt is no reason why a query cannot be maintained.
        Interrupt::check()?;
        let access = resolver.access();
        let lookups = resolver.into_lookups();
        let feeds = maintenance.as_ref().and_then(|how| how.as_ref().ok()).map(|how| &*how.feeds);
        let inputs = lookups.iter().map(|lookup| input(lookup, feeds)).collect();
        let basis = Arc::new(Basis {
            revision: table.revision,
            inputs,
            output: layout.stored(),
            policies: access.basis(&lookups),
        });
        let reads_clock = reads_clock(&bound.plan)?;
        let object = object.clone();
        Ok((Self { object, access, lookups, layout, basis, reads_clock, maintenance }, bound.plan))
    }

    /// For REFRESH USING, whose statement is bound at each refresh. This only finds what it reads, and
    /// gives a plan of no rows.
    fn of_dml(object: &Arc<Object>, sources: &Sources) -> Result<(Self, LogicalPlan)> {
        let table = definition(object)?;
        let resolver = DefinitionResolver::checking(sources, &object.owner);
        look_up_reads(&resolver, table)?;
        let typed = |it: &DeclaredColumn| Some(Column::new(&it.name, it.column_type?));
        let columns = table
            .query
            .columns
            .iter()
            .map(typed)
            .collect::<Option<Vec<_>>>()
            .filter(|it| !it.is_empty());
        let columns = columns.ok_or_else(|| {
            Error::invalid("REFRESH USING needs a list of columns, each with its type.")
        })?;
        let layout = follow(table, columns, &[])?;
        let access = resolver.access();
        let lookups = resolver.into_lookups();
        let inputs = lookups.iter().map(|lookup| input(lookup, None)).collect();
        let basis = Arc::new(Basis {
            revision: table.revision,
            inputs,
            output: layout.stored(),
            policies: access.basis(&lookups),
        });
        let binding = Self {
            object: object.clone(),
            access,
            lookups,
            layout,
            basis,
            reads_clock: false,
            maintenance: None,
        };
        Ok((binding, LogicalPlan::default()))
    }

    /// Whether binding again would find the very same objects, at about their sizes.
    pub fn is_current(&self, object: &Arc<Object>, sources: &Sources) -> bool {
        let is_same = |lookup: &Lookup| {
            lookup.is_function()
                || sources
                    .object(&lookup.name)
                    .is_ok_and(|found| Arc::ptr_eq(found, &lookup.object))
        };
        let is_outgrown = matches!(&self.maintenance, Some(Ok(how)) if how.is_outgrown(sources));
        Arc::ptr_eq(&self.object, object)
            && self.lookups.iter().all(is_same)
            && has_same_functions(&self.lookups, &sources.state.catalog)
            && self.access.is_current(&sources.state.catalog)
            && !is_outgrown
    }
}

pub fn definition(object: &Object) -> Result<&DynamicTable> {
    object.dynamic().ok_or_else(|| Error::internal("the object is no dynamic table"))
}

/// Without feeds, every column counts as used.
fn input(Lookup { name, object, is_boundary }: &Lookup, feeds: Option<&[Feed]>) -> Input {
    let is_used = |column| {
        let reads =
            |feed: &Feed| feed.table == object.id && feed.projection.columns.contains(&column);
        feeds.is_none_or(|feeds| feeds.iter().any(reads))
    };
    let columns = object.layout().map(|layout| {
        let used = layout.columns.iter().filter(|column| is_used(column.stored()));
        Vec::from_iter(used.map(|column| (column.name.clone(), column.stored())))
    });
    let virtual_columns = object.layout().map(Layout::virtual_texts).unwrap_or_default();
    Input { name: name.clone(), id: object.id, is_boundary: *is_boundary, columns, virtual_columns }
}

/// The layout for these columns. One that the table already has keeps its id, and may widen.
fn follow(
    table: &DynamicTable,
    columns: Vec<Column>,
    collations: &[Option<String>],
) -> Result<Layout> {
    let mut layout = table.layout.clone();
    layout.columns.clear();
    for (position, column) in columns.into_iter().enumerate() {
        let declared = table.query.columns.get(position);
        let Some(old) = table.layout.find(&column.name) else {
            layout.add(column).comment = declared.and_then(|declared| declared.comment.clone());
            continue;
        };
        let is_declared = declared.is_some_and(|declared| declared.column_type.is_some());
        let column_type = widened(old.column_type, column.column_type);
        let column_type = column_type.filter(|wide| !is_declared || *wide == column.column_type);
        let column_type = column_type.ok_or_else(|| {
            let name = &old.name;
            let from = old.column_type;
            let to = column.column_type;
            Error::invalid(format!(
                "The column {name} is {from}, but the definition now gives {to}."
            ))
            .with_hint("Use CREATE OR REPLACE DYNAMIC TABLE to change its type.")
        })?;
        layout.columns.push_mut(old.clone()).column_type = column_type;
    }
    for (position, column) in layout.columns.iter_mut().enumerate() {
        let declared = table.query.columns.get(position).and_then(|it| it.collation.clone());
        let collation = declared.or_else(|| collations.get(position)?.clone());
        column.collation = checked_collation(column.column_type, collation.as_deref())?;
    }
    Ok(layout)
}

/// A type that holds every value of both, if stored values can be read as it.
fn widened(old: ColumnType, new: ColumnType) -> Option<ColumnType> {
    let is_fixed = |one| matches!(one, ColumnType::Int | ColumnType::Number { .. });
    let is_alike = old.arrow() == new.arrow() || (is_fixed(old) && is_fixed(new));
    common_type(&[Some(old), Some(new)]).ok()?.filter(|_| is_alike)
}

pub fn is_clock(expression: &Expr) -> bool {
    matches!(expression, Expr::ScalarFunction(call) if call.func.signature().volatility == Volatility::Stable)
}

fn reads_clock(plan: &LogicalPlan) -> Result<bool> {
    let has_clock = |expression: &Expr| match expression.exists(|part| Ok(is_clock(part)))? {
        true => Ok(TreeNodeRecursion::Stop),
        false => Ok(TreeNodeRecursion::Continue),
    };
    any_node(plan, |node| Ok(node.apply_expressions(has_clock)? == TreeNodeRecursion::Stop))
        .map_err(from_datafusion)
}

/// Has the resolver note what a table's definition reads.
pub fn look_up_reads(resolver: &DefinitionResolver, table: &DynamicTable) -> Result<()> {
    let binder = resolver.binder(table);
    if !table.is_custom() {
        return binder.query(&*parse_query(&table.query.text)?).map(drop);
    }
    mentions::in_statement(&table.query.text).into_iter().try_for_each(|mention| match mention {
        Mention::Read(name) if name.to_string() != SELF => binder.look_up(name),
        _ => Ok(()),
    })
}
