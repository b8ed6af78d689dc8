//! What a dynamic table's definition means, given the objects that its names stand for now.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, Volatility};
use foldhash::HashMap;
use snowmelt_dataflow::{Plan, SourceTable};
use snowmelt_functions::{Typed, common_type, from_datafusion};
use snowmelt_sql::bind::{self, Argument, Binder, Relation, TableVersion};
use snowmelt_sql::statement::{ObjectKind, Routine};
use snowmelt_sql::{ast, parse_query};
use snowmelt_storage::{Projection, TableId};
use snowmelt_types::{Column, ColumnType, Error, ObjectName, QualifiedName, Result, Timestamp};

use crate::catalog::{
    Basis, Catalog, DynamicTable, Id, Input, Kind, Layout, Object, declare, routines,
};
use crate::database::State;
use crate::execute::functions::is_session_function;
use crate::execute::table::check_cluster_keys;
use crate::read::{self, StoredTable};

/// What a refresh reads: everything as of its data timestamp.
#[derive(Clone)]
pub struct Sources {
    pub state: State,
    /// For each upstream table of the same run, the state just after its refresh.
    pub refreshed: HashMap<Id, State>,
}

impl Sources {
    pub fn new(state: State) -> Self {
        Self { state, refreshed: HashMap::default() }
    }

    /// The state whose newest version of this table is the one to read.
    pub fn of(&self, id: Id) -> &State {
        self.refreshed.get(&id).unwrap_or(&self.state)
    }

    fn object(&self, name: &QualifiedName) -> Result<&Arc<Object>> {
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
        self.object.object_kind() == Some(ObjectKind::Function)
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
pub struct Resolver<'a> {
    sources: &'a Sources,
    lookups: RefCell<Vec<Lookup>>,
}

impl<'a> Resolver<'a> {
    pub fn new(sources: &'a Sources) -> Self {
        Self { sources, lookups: RefCell::default() }
    }

    pub fn binder(&'a self, table: &'a DynamicTable) -> Binder<'a> {
        let (namespace, now) = (&table.query.namespace, self.sources.state.at);
        Binder { catalog: self, namespace, now, parameters: &[] }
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
        match (&object.kind, object.layout()) {
            (_, Some(layout)) => Ok(read::table(
                object,
                layout,
                &self.sources.of(object.id).snapshot,
                Timestamp::MAX,
            )),
            (Kind::View(view), _) => read::view(view),
            _ => Err(Error::unsupported("a stream as the source of a dynamic table")),
        }
    }
}

impl bind::Catalog for Resolver<'_> {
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
        self.sources.state.catalog.next_value(sequence)
    }
}

/// It holds no rows and no snapshot, and so can be kept from one refresh to the next.
pub struct Binding {
    object: Arc<Object>,
    pub lookups: Vec<Lookup>,
    /// The table's columns, which follow those of its sources.
    pub layout: Layout,
    pub basis: Arc<Basis>,
    /// Its result can change although no source does.
    pub reads_clock: bool,
    /// How to maintain it, or why that cannot be done. `None` for a FULL table.
    pub maintenance: Option<Result<Maintenance>>,
}

#[derive(Clone)]
pub struct Maintenance {
    pub plan: Arc<Plan>,
    pub feeds: Vec<Feed>,
    /// What the plan was made for.
    pub sizes: Sizes,
}

/// How many rows each source has.
pub type Sizes = BTreeMap<Id, u64>;

/// Some columns of a source, and the plan's input that they go to.
#[derive(Clone)]
pub struct Feed {
    pub input: usize,
    pub table: Id,
    pub projection: Projection,
}

impl Binding {
    /// Binds the stored text. Also gives the plan that computes the table's rows afresh.
    pub fn new(object: &Arc<Object>, sources: &Sources) -> Result<(Self, LogicalPlan)> {
        let query = parse_query(&definition(object)?.query.text);
        // A position would be in the stored text, which the user is not looking at.
        query.and_then(|query| Self::of(object, &query, sources)).map_err(|error| error.at(None))
    }

    pub fn of(
        object: &Arc<Object>,
        query: &ast::Query,
        sources: &Sources,
    ) -> Result<(Self, LogicalPlan)> {
        let table = definition(object)?;
        let resolver = Resolver::new(sources);
        let binder = resolver.binder(table);
        let mut bound = binder.query(query)?;
        let layout = follow(table, declare(bound.columns.clone(), &table.query.columns)?)?;
        check_cluster_keys(&binder, &layout)?;
        let columns = layout.visible();
        if columns.iter().zip(&bound.columns).any(|(a, b)| a.column_type != b.column_type) {
            bound = binder.query_into(query, &columns)?;
        }
        let maintenance = table.is_incremental.then(|| Maintenance::new(&bound.plan));
        let lookups = resolver.into_lookups();
        let feeds = maintenance.as_ref().and_then(|how| how.as_ref().ok()).map(|how| &*how.feeds);
        let inputs = lookups.iter().map(|lookup| input(lookup, feeds)).collect();
        let basis = Arc::new(Basis { revision: table.revision, inputs, output: layout.stored() });
        let reads_clock = reads_clock(&bound.plan)?;
        let object = object.clone();
        Ok((Self { object, lookups, layout, basis, reads_clock, maintenance }, bound.plan))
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
            && !is_outgrown
    }
}

pub fn definition(object: &Object) -> Result<&DynamicTable> {
    object.dynamic().ok_or_else(|| Error::internal("the object is no dynamic table"))
}

impl Maintenance {
    pub fn new(query: &LogicalPlan) -> Result<Self> {
        Self::for_sizes(query, &Sizes::new())
    }

    /// Plans as if the sources had these sizes, where they are given.
    pub fn for_sizes(query: &LogicalPlan, sizes: &Sizes) -> Result<Self> {
        let rows = |table: &StoredTable| sizes.get(&table.id.0).copied().unwrap_or(table.rows());
        let tables = RefCell::new(HashMap::default());
        let identify = |scan: &TableScan| {
            let table = StoredTable::of(scan)?;
            tables.borrow_mut().insert(table.id.0, table.clone());
            Some(SourceTable { id: table.id.0, rows: rows(&table) })
        };
        let plan = Arc::new(Plan::new(query, &identify)?);
        let tables = tables.into_inner();
        let feeds = plan.sources().map(|(input, source)| {
            let projection = tables[&source.table].projection(&source.columns);
            Feed { input, table: source.table, projection }
        });
        let sizes = tables.iter().map(|(id, table)| (*id, rows(table))).collect();
        Ok(Self { feeds: feeds.collect(), plan, sizes })
    }

    /// Tables are often empty when a pipeline is created. Since each new plan needs this much growth,
    /// all the rebuilds together cost little more than the last.
    pub fn is_outgrown(&self, sources: &Sources) -> bool {
        const GROWTH: u64 = 8;
        const SMALL: u64 = 1000;
        let has_grown = |(id, planned): (&Id, &u64)| {
            let table = sources.of(*id).snapshot.table(TableId(*id));
            table.is_ok_and(|table| table.row_count(Timestamp::MAX) > GROWTH * SMALL.max(*planned))
        };
        self.plan.join_count() > 1 && self.sizes.iter().any(has_grown)
    }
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
    Input { name: name.clone(), id: object.id, is_boundary: *is_boundary, columns }
}

/// The layout for these columns. One that the table already has keeps its id, and may widen.
fn follow(table: &DynamicTable, columns: Vec<Column>) -> Result<Layout> {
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
            let (name, from, to) = (&old.name, old.column_type, column.column_type);
            Error::invalid(format!(
                "The column {name} is {from}, but the definition now gives {to}."
            ))
            .with_hint("Use CREATE OR REPLACE DYNAMIC TABLE to change its type.")
        })?;
        layout.columns.push_mut(old.clone()).column_type = column_type;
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
    let mut found = false;
    let mut look = |expression: &Expr| {
        found |= expression.exists(|part| Ok(is_clock(part)))?;
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply(|node| node.apply_expressions(&mut look)).map_err(from_datafusion)?;
    Ok(found)
}
