//! The queries that benchmarks run, and which of them the command line chooses.

use snowmelt_benches::tpch::{Table, Tpch};

use crate::{Options, Result};

/// A join of the two large tables, into many groups.
pub const LAYOUT: &str = "
    SELECT o_custkey, o_orderpriority, SUM(l_extendedprice) AS revenue, COUNT(*) AS items
    FROM orders JOIN lineitem ON o_orderkey = l_orderkey
    GROUP BY o_custkey, o_orderpriority";

/// Its state is known: no plan can sum below this join, so it keeps two INTs of every row.
const PAIRS: &str = "SELECT SUM(MOD(l_partkey, o_custkey)) AS total FROM orders JOIN lineitem ON o_orderkey = l_orderkey";

/// Much state and a small result: its join keeps most columns of both large tables.
const WIDE: &str = "
    SELECT o_orderpriority, SUM(LENGTH(l_comment || o_comment || l_shipinstruct || o_clerk || l_shipmode)) AS letters,
        SUM(GREATEST(o_totalprice, l_extendedprice, l_quantity, l_discount, l_tax)) AS prices,
        COUNT_IF(LEAST(o_custkey, l_partkey, l_suppkey, l_linenumber) = 1) AS ones,
        SUM(YEAR(GREATEST(o_orderdate, l_shipdate, l_commitdate, l_receiptdate))) AS years
    FROM orders JOIN lineitem ON o_orderkey = l_orderkey
    GROUP BY o_orderpriority";

#[derive(Clone)]
pub struct Query {
    pub name: String,
    pub sql: String,
}

impl Query {
    pub fn new(name: impl Into<String>, sql: impl Into<String>) -> Self {
        Self { name: name.into(), sql: sql.into() }
    }

    /// Q1 to Q22, `layout`, `pairs` and `wide`.
    pub fn on_tpch(tpch: Tpch) -> Vec<Self> {
        let standard = Tpch::QUERIES.map(|n| Self::new(format!("Q{n}"), tpch.query(n)));
        let ours = [("layout", LAYOUT), ("pairs", PAIRS), ("wide", WIDE)];
        standard.chain(ours.map(|(name, sql)| Self::new(name, sql))).collect()
    }

    pub fn reads(&self, table: Table) -> bool {
        self.sql.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == table.name())
    }

    /// The Q of a name may be left out.
    fn is_called(&self, name: &str) -> bool {
        [name, &format!("q{name}")].iter().any(|name| self.name.eq_ignore_ascii_case(name))
    }
}

/// Those that `--queries` names, or else the `usual` ones, or else all.
pub fn choose(options: &Options, known: Vec<Query>, usual: &[&str]) -> Result<Vec<Query>> {
    let names = Vec::from_iter(options.queries.iter().map(String::as_str));
    let names = if names.is_empty() { usual } else { &names };
    if names.is_empty() {
        return Ok(known);
    }
    let find = |name: &&str| {
        known.iter().find(|query| query.is_called(name)).cloned().ok_or_else(|| {
            let known = Vec::from_iter(known.iter().map(|query| query.name.as_str())).join(", ");
            format!("no query is called {name}; there are {known}").into()
        })
    };
    names.iter().map(find).collect()
}
