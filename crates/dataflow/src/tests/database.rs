//! Three tables in memory, T, U and V, with the same columns and a log of their changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::MemTable;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableScan};
use datafusion::physical_plan::collect;
use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use snowmelt_functions::{Subplan, Typed, cast_array};
use snowmelt_sql::bind::{Argument, Binder, Catalog, Relation, TableVersion, session_state};
use snowmelt_types::{
    Column, ColumnType, Error, Namespace, ObjectName, QualifiedName, Result, Timestamp, row_id,
};

use crate::{Plan, SourceTable};

pub const T: usize = 0;
pub const U: usize = 1;
pub const V: usize = 2;
const TABLES: [&str; 3] = ["T", "U", "V"];

/// Each column, and the values that random rows draw from besides NULL.
const COLUMNS: [(&str, ColumnType, &[&str]); 9] = [
    ("K", ColumnType::Int, &["0", "1", "2", "3", "4", "5"]),
    ("A", ColumnType::Int, &["-7", "-1", "0", "1", "2", "3", "300", "4000000000"]),
    (
        "D",
        ColumnType::Number { precision: 10, scale: 2 },
        &["-2.50", "0", "0.01", "1", "99999999.99"],
    ),
    (
        "W",
        ColumnType::Number { precision: 30, scale: 4 },
        &["-99999999999999999999999999.9999", "-1", "2", "922337203685477.5808", "7e24"],
    ),
    (
        "F",
        ColumnType::Float,
        &["-1e300", "-0.1", "0", "5e-324", "0.1", "1", "3.5", "1e17", "1e300"],
    ),
    ("G", ColumnType::Float, &["-inf", "-2", "0", "0.5", "1", "2", "3", "4", "inf", "NaN"]),
    ("S", ColumnType::TEXT, &["", "a", "ab", "b", "é", "a text that is longer than the others"]),
    ("B", ColumnType::Boolean, &["true", "false"]),
    (
        "Z",
        ColumnType::TIMESTAMP_TZ,
        &["1969-07-20 20:17:00 +00:00", "2024-01-01 09:00:00 +09:00", "2024-01-01 01:00:00 -03:00"],
    ),
];

/// The text of the leading columns. The rest are NULL.
type Row = Vec<Option<String>>;

pub struct Edit {
    pub table: usize,
    pub weight: i64,
    pub row: (u128, Row),
}

#[derive(Default)]
pub struct Database {
    tables: [BTreeMap<u128, Row>; 3],
    pub log: Vec<Edit>,
    /// In microseconds.
    pub now: i64,
}

fn columns() -> Vec<Column> {
    COLUMNS.iter().map(|(name, column_type, _)| Column::new(*name, *column_type)).collect()
}

pub fn batch(rows: &[(&u128, &Row)]) -> RecordBatch {
    let array = |(at, column): (usize, &Column)| {
        let texts: StringArray = rows.iter().map(|(_, row)| row.get(at)?.as_deref()).collect();
        cast_array(&(Arc::new(texts) as ArrayRef), column.column_type).unwrap()
    };
    let mut arrays: Vec<_> = columns().iter().enumerate().map(array).collect();
    arrays.push(Arc::new(row_id::array(rows.iter().map(|(id, _)| **id))));
    let fields: Vec<_> = columns().iter().map(Column::field).chain([row_id::field()]).collect();
    RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).unwrap()
}

/// The rows of these columns, as text.
pub fn lines(columns: &[ArrayRef]) -> Vec<String> {
    let texts: Vec<_> =
        columns.iter().map(|column| snowmelt_functions::to_text(column).unwrap()).collect();
    let mut values: Vec<_> = texts.iter().map(StringArray::iter).collect();
    let mut line = || {
        let cells = values.iter_mut().map(|values| Some(values.next()?.unwrap_or("NULL")));
        Some(cells.collect::<Option<Vec<_>>>()?.join(" "))
    };
    std::iter::from_fn(&mut line).collect()
}

impl Database {
    /// Inserts a row such as "1 NULL 2.5", and returns its id.
    pub fn insert(&mut self, table: usize, row: &str) -> u128 {
        let id = self.log.len() as u128;
        self.put(table, id, row.split(' ').map(|v| (v != "NULL").then(|| v.into())).collect());
        id
    }

    pub fn delete(&mut self, table: usize, id: u128) -> Row {
        let row = self.tables[table].remove(&id).unwrap();
        self.log.push(Edit { table, weight: -1, row: (id, row.clone()) });
        row
    }

    fn put(&mut self, table: usize, id: u128, row: Row) {
        self.log.push(Edit { table, weight: 1, row: (id, row.clone()) });
        self.tables[table].insert(id, row);
    }

    pub fn truncate(&mut self, table: usize) {
        for id in Vec::from_iter(self.tables[table].keys().copied()) {
            self.delete(table, id);
        }
    }

    /// Makes this many inserts, updates and deletes, of which `inserts` is the share of the first.
    pub fn change_randomly(&mut self, rng: &mut StdRng, count: usize, inserts: f64) {
        let value = |rng: &mut StdRng, column: usize| {
            rng.random_bool(0.85).then(|| COLUMNS[column].2.choose(rng).unwrap().to_string())
        };
        for _ in 0..count {
            let table = rng.random_range(0..TABLES.len());
            let victim = self.tables[table].keys().copied().choose(rng);
            let Some(id) = victim.filter(|_| !rng.random_bool(inserts)) else {
                let row = (0..COLUMNS.len()).map(|column| value(rng, column)).collect();
                self.put(table, self.log.len() as u128, row);
                continue;
            };
            let mut row = self.delete(table, id);
            if rng.random_bool(0.6) {
                for column in (0..COLUMNS.len()).choose_multiple(rng, 3) {
                    row[column] = value(rng, column);
                }
                self.put(table, id, row);
            }
        }
    }

    pub fn bind(&self, sql: &str) -> LogicalPlan {
        let namespace = Namespace { database: Some("DB".into()), schema: Some("S".into()) };
        let binder = Binder {
            settings: &snowmelt_functions::TimeSettings::utc(),
            catalog: self,
            namespace: &namespace,
            now: Timestamp(self.now),
            parameters: &[],
        };
        let bound = snowmelt_sql::parse_query(sql).and_then(|query| binder.query(&query));
        bound.unwrap_or_else(|error| panic!("{sql}: {error}")).plan
    }

    pub fn plan(&self, sql: &str) -> Arc<Plan> {
        Arc::new(plan(&self.bind(sql)).unwrap_or_else(|error| panic!("{sql}: {error}")))
    }
}

/// Plans as if T were the largest table and V the smallest.
pub fn plan(query: &LogicalPlan) -> Result<Plan> {
    Plan::new(query, &|scan: &TableScan| {
        let id = TABLES.iter().position(|name| *name == scan.table_name.table())? as u64;
        Some(SourceTable { id, rows: 1000 >> id })
    })
}

/// What DataFusion makes of a plan.
pub async fn recompute(query: &LogicalPlan) -> Vec<RecordBatch> {
    let state = session_state(1, Arc::default());
    let physical = state.create_physical_plan(&inline_subplans(query)).await.unwrap();
    collect(physical, state.task_ctx()).await.unwrap()
}

fn inline_subplans(plan: &LogicalPlan) -> LogicalPlan {
    let inline = |node: LogicalPlan| {
        let LogicalPlan::TableScan(scan) = &node else { return Ok(Transformed::no(node)) };
        let Some(subplan) = Subplan::of(scan) else { return Ok(Transformed::no(node)) };
        let input = inline_subplans(subplan.plan());
        let names = input.schema().columns().into_iter().zip(node.schema().columns());
        let renamed =
            names.map(|(old, new)| Expr::Column(old).alias_qualified(new.relation, new.name));
        let renamed = Projection::try_new(renamed.collect(), Arc::new(input))?;
        Ok(Transformed::yes(LogicalPlan::Projection(renamed)))
    };
    plan.clone().transform_up(inline).unwrap().data
}

impl Catalog for Database {
    fn relation(&self, name: &QualifiedName, _: Option<TableVersion>) -> Result<Relation> {
        let table = TABLES.iter().position(|table| *table == name.name).unwrap();
        let rows = batch(&Vec::from_iter(&self.tables[table]));
        let provider = Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).unwrap());
        Ok(Relation::Table { columns: columns(), provider })
    }

    fn boundary(&self, name: &QualifiedName) -> Result<Relation> {
        self.relation(name, None)
    }

    fn table_function(&self, name: &ObjectName, _: Vec<Argument>) -> Result<Relation> {
        Err(Error::unsupported(&name.name))
    }

    fn session_function(&self, _: &str, _: &[ScalarValue]) -> Result<Option<Typed>> {
        Ok(None)
    }
}
