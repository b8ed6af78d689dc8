//! How much state do ten tables keep that sum one join by different columns, and how long do they take together?

use snowmelt::Session;
use snowmelt_benches::tpch::{Change, Churn};

use crate::answer::{Checksum, check, numbers};
use crate::dataset::{Dataset, copy_database};
use crate::report::{megabytes, result, target};
use crate::times::{Times, timed};
use crate::{Options, Result};

const MOST_BYTES: u64 = 500_000_000;

const GROUPS: [&str; 10] = [
    "o_custkey",
    "o_orderstatus",
    "o_orderdate",
    "o_orderpriority",
    "o_clerk",
    "o_shippriority",
    "YEAR(o_orderdate)",
    "MONTH(o_orderdate)",
    "ROUND(o_totalprice, -4)",
    "LENGTH(o_comment)",
];

fn query(group: &str) -> String {
    format!(
        "SELECT {group} AS k, SUM(l_extendedprice) AS revenue
         FROM orders JOIN lineitem ON o_orderkey = l_orderkey GROUP BY 1"
    )
}

async fn state_bytes(session: &mut Session) -> Result<u64> {
    let sum = "SELECT SUM(state_bytes) FROM TABLE(INFORMATION_SCHEMA.DYNAMIC_TABLES())";
    Ok(numbers(session, sum).await?[0].try_into()?)
}

pub async fn run(options: &Options) -> Result<()> {
    let (directory, builder) = options.database()?;
    copy_database(&Dataset::whole(options.tpch()).database(options).await?, directory.path())?;
    let engine = builder.background_scheduler(false).open().await?;
    let session = &mut engine.session();
    let names = Vec::from_iter((0..GROUPS.len()).map(|number| format!("sums_{number}")));
    let names = Vec::from_iter(names.iter().map(String::as_str));
    let mut alone = None;
    for (name, group) in names.iter().zip(GROUPS) {
        session
            .execute(&format!(
                "CREATE DYNAMIC TABLE {name} SCHEDULER = DISABLE AS {}",
                query(group)
            ))
            .await?;
        alone = alone.or(Some(state_bytes(session).await?));
    }

    let mut churn = Churn::new(options.tpch(), snowmelt_benches::tpch::Deletes::Oldest);
    let mut times = Times::default();
    for _ in 0..options.repetitions(20) {
        let change = churn.change(options.orders(options.churn(0.1)));
        for table in Change::TABLES {
            session.append(table.name(), change.inserted(table).iter().cloned()).await?;
            session
                .execute(&format!("DELETE FROM {} WHERE {}", table.name(), change.condition(table)))
                .await?;
        }
        times.push(timed(session.refresh(&names)).await?.1);
    }
    let together = state_bytes(session).await?;
    for (name, group) in names.iter().zip(GROUPS).filter(|_| !options.no_checks) {
        let stored = Checksum::of_query(session, &format!("SELECT * FROM {name}")).await?;
        check(name, stored, Checksum::of_query(session, &query(group)).await?)?;
    }
    result(
        "The state of the first table, and of all ten",
        format!("{}; {}", megabytes(alone), megabytes(together)),
    );
    result("A refresh of all ten at 0.1% churn", format!("{:.1?}", times.median()));
    target(&format!("at most {} of state", megabytes(MOST_BYTES)), together <= MOST_BYTES);
    Ok(engine.close().await?)
}
