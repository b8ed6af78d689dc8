//! Random nested queries, each a function of its seed.
//!
//! - A *portable* query is generated twice from the same choices: once in our dialect and once in
//!   SQLite's, where what it lacks is spelt out in what it has. So no choice may depend on the dialect.
//! - Only the last step of a query can fail, since which rows meet an earlier one depends on the plan.
//! - Unless a query is meant to have ties, any rows that tie are the same in all that is kept of them.
//! - Each part is told how many rows it may have, and says about how many it has.

mod aggregate;
mod documents;
mod failure;
mod from;
mod group;
mod joins;
mod predicate;
mod query;
mod reshape;
mod reuse;
mod subquery;
mod value;
mod window;

use std::cell::Cell;

use super::data::Kind;
use super::dice::Dice;
use super::order::{DIRECTIONS, Direction, SortKey};
use super::sqlite::without_casts;

/// What a query's rows are checked against.
pub enum Oracle {
    Recompute,
    /// This text in SQLite, as well as a recompute.
    Sqlite(String),
    /// A new dynamic table, since only those agree on how to break ties.
    Twin,
}

pub struct Query {
    pub seed: u64,
    pub sql: String,
    pub kinds: Vec<Kind>,
    pub oracle: Oracle,
    /// How its rows are sorted when it is run as a plain query, if they are.
    pub order: Vec<SortKey>,
    /// Whether some rows would make it divide by zero.
    pub may_fail: bool,
}

impl Query {
    pub fn new(seed: u64) -> Self {
        let (is_portable, has_ties) = (seed % 10 < 6, seed % 10 == 9);
        let may_fail = matches!(seed % 20, 5 | 18);
        let write = |is_sqlite| {
            let dice = &Dice::new(seed);
            let (fuel, names) = (&dice.pick(&[0, 1, 1, 2, 2, 3, 4, 6]).into(), &0.into());
            let (outer, ctes, max_rows) = (Vec::new(), Vec::new(), 400);
            Generator { dice, fuel, names, is_sqlite, is_portable, has_ties, outer, ctes, max_rows }
                .statement(may_fail)
        };
        let oracle = match (is_portable, has_ties) {
            (true, _) => Oracle::Sqlite(without_casts(&write(true).0.sql)),
            (_, true) => Oracle::Twin,
            _ => Oracle::Recompute,
        };
        let (Relation { sql, kinds, .. }, order) = write(false);
        Self { seed, sql, kinds, oracle, order, may_fail }
    }
}

#[derive(Clone, PartialEq)]
struct Value {
    sql: String,
    kind: Kind,
}

/// A whole SELECT, or the name of a CTE. Its columns are `c0`, `c1` and so on.
#[derive(Clone)]
struct Relation {
    sql: String,
    kinds: Vec<Kind>,
    rows: usize,
}

/// What follows FROM. One of its columns at least is an integer.
#[derive(Clone)]
struct Source {
    sql: String,
    columns: Vec<Value>,
    rows: usize,
}

impl Source {
    /// `SELECT items FROM self clauses`.
    fn select(&self, items: &[Value], clauses: &str) -> Relation {
        let named = items.iter().zip(0..).map(|(item, at)| format!("{} AS c{at}", item.sql));
        let sql = format!("SELECT {} FROM {}{clauses}", commas(named), self.sql);
        Relation { sql, kinds: items.iter().map(|item| item.kind).collect(), rows: self.rows }
    }
}

#[derive(Clone)]
struct Generator<'a> {
    dice: &'a Dice,
    /// How many more joins and nested queries there may be.
    fuel: &'a Cell<usize>,
    /// How many names have been given out.
    names: &'a Cell<usize>,
    is_sqlite: bool,
    is_portable: bool,
    has_ties: bool,
    /// The columns of each enclosing query, to correlate with.
    outer: Vec<Vec<Value>>,
    ctes: Vec<Relation>,
    max_rows: usize,
}

impl Generator<'_> {
    /// Whether to add a join or a nested query here.
    fn nests(&self, chance: usize) -> bool {
        let nests = self.fuel.get() > 0 && self.dice.percent(chance);
        self.fuel.set(self.fuel.get() - usize::from(nests));
        nests
    }

    /// Whether to use something here that SQLite has no way to say.
    fn departs(&self, chance: usize) -> bool {
        !self.is_portable && self.dice.percent(chance)
    }

    fn spell<T>(&self, ours: T, sqlite: T) -> T {
        if self.is_sqlite { sqlite } else { ours }
    }

    fn name(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.names.replace(self.names.get() + 1))
    }

    fn within(&self, max_rows: usize) -> Self {
        Self { max_rows: max_rows.min(self.max_rows), ..self.clone() }
    }

    /// For a subquery of the rows that have these columns.
    fn beneath(&self, columns: &[Value]) -> Self {
        let mut inner = self.within(if self.outer.is_empty() { 60 } else { 20 });
        inner.outer.push(columns.to_vec());
        inner
    }

    fn direction(&self) -> Direction {
        self.dice.pick(&DIRECTIONS)
    }

    /// An ORDER BY term.
    fn sort_term(&self, key: &str) -> String {
        self.directed(key, self.direction())
    }

    fn directed(&self, key: &str, direction: Direction) -> String {
        format!("{key}{}", self.spell(direction.ours, direction.sqlite))
    }
}

fn commas(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts).join(", ")
}

fn list(values: &[Value]) -> String {
    commas(values.iter().map(|value| value.sql.clone()))
}

/// `c0, c1` and so on.
fn column_names(count: usize) -> String {
    commas((0..count).map(|at| format!("c{at}")))
}
