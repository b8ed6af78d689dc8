//! Changes TPC-H's orders and line items under a dynamic table, one transaction to a refresh.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use snowmelt::Session;
use snowmelt_benches::tpch::{Change, Churn, Deletes, Table};

use super::Workload;
use super::table::Maintained;
use crate::Result;
use crate::answer::{check, numbers};
use crate::dataset::Dataset;
use crate::times::timed;

#[derive(Clone, Serialize, Deserialize)]
pub struct Churning {
    pub dataset: Dataset,
    pub deletes: Deletes,
    /// Each edit, and how many times it is made.
    pub phases: Vec<(Edit, usize)>,
    pub ending: Ending,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Edit {
    /// Inserts this many orders and deletes as many, with their line items.
    Orders(usize),
    /// Adds a line item to one of the newest orders.
    OneLine,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Nothing,
    /// Times a close.
    Close,
    /// Gives compaction no pause between steps, and then times what is left of it.
    Sustained,
    /// Times the query itself, before and after compacting every table.
    Recomputes,
}

impl Churning {
    pub fn new(dataset: Dataset, deletes: Deletes, phases: Vec<(Edit, usize)>) -> Self {
        Self { dataset, deletes, phases, ending: Ending::Nothing }
    }

    pub fn workload(&self) -> Workload {
        Workload::Churning(self.clone())
    }

    /// How many orders each change replaces, in order.
    pub fn sizes(&self) -> impl Iterator<Item = usize> {
        self.phases.iter().flat_map(|&(edit, count)| match edit {
            Edit::Orders(orders) => vec![orders; count],
            Edit::OneLine => Vec::new(),
        })
    }

    pub fn churn(&self) -> Churn {
        Churn::new(self.dataset.tpch, self.deletes)
    }

    pub(super) async fn perform(&self, table: &mut Maintained<'_>) -> Result<()> {
        table.session.execute("CREATE TABLE doomed (orderkey INT)").await?;
        table.create().await?;
        let mut churn = self.churn();
        for &(edit, count) in &self.phases {
            match edit {
                Edit::Orders(orders) => {
                    self.replace_orders(table, &mut churn, orders, count).await?
                }
                Edit::OneLine => add_lines(table, count).await?,
            }
            table.end_phase();
        }
        match self.ending {
            Ending::Nothing => Ok(()),
            Ending::Close | Ending::Sustained => table.finish_compaction().await,
            Ending::Recomputes => {
                table.time_recomputes().await?;
                table.compact_everything().await?;
                table.time_recomputes().await
            }
        }
    }

    async fn replace_orders(
        &self,
        table: &mut Maintained<'_>,
        churn: &mut Churn,
        orders: usize,
        count: usize,
    ) -> Result<()> {
        let mut changes: Box<dyn Iterator<Item = _>> =
            Box::new((0..count).map(|_| churn.change(orders)));
        if self.ending == Ending::Sustained {
            changes = Box::new(Vec::from_iter(changes).into_iter());
        }
        for change in changes {
            let time = self.apply(&mut table.session, change, orders).await?;
            table.refresh(time).await?;
        }
        Ok(())
    }

    pub async fn apply(
        &self,
        session: &mut Session,
        change: Change,
        orders: usize,
    ) -> Result<Duration> {
        if let Some(keys) = change.doomed_keys() {
            session.execute("TRUNCATE doomed").await?;
            session.append("doomed", keys).await?;
        }
        let start = Instant::now();
        session.execute("BEGIN").await?;
        for table in Change::TABLES {
            let rows = change.inserted(table).iter().map(|rows| self.dataset.project(table, rows));
            session.append(table.name(), rows).await?;
            let delete = format!("DELETE FROM {} WHERE {}", table.name(), change.condition(table));
            let deleted = numbers(session, &delete).await?[0];
            if table == Table::Orders {
                check("The number of orders deleted", deleted, orders as i64)?;
            }
        }
        session.execute("COMMIT").await?;
        Ok(start.elapsed())
    }
}

async fn add_lines(table: &mut Maintained<'_>, count: usize) -> Result<()> {
    let newest = format!("SELECT o_orderkey FROM orders ORDER BY o_orderkey DESC LIMIT {count}");
    let keys = table.session.execute(&newest).await?.to_text()?.concat();
    for key in keys.iter().flatten().cycle().take(count) {
        let insert = format!(
            "INSERT INTO lineitem VALUES ({key}, 1, 1, 8, 1, 901, 0.05, 0.02, 'N', 'O',
                '1998-01-01', '1998-01-02', '1998-01-03', 'NONE', 'MAIL', 'an afterthought')"
        );
        let (_, time) = timed(table.session.execute(&insert)).await?;
        table.refresh(time).await?;
    }
    Ok(())
}
