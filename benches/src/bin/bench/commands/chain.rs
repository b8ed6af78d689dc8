//! What does a chain of 20 small tables cost, in refreshes of one?

use snowmelt::Session;

use crate::answer::{check, numbers};
use crate::report::{Scores, Wanted, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

const LINKS: usize = 20;

pub async fn run(options: &Options) -> Result<()> {
    let (_directory, builder) = options.database()?;
    let engine = builder.background_scheduler(false).open().await?;
    let session = &mut engine.session();
    let mut chains = [("short", 1, Times::default()), ("long", LINKS, Times::default())];
    for (name, links, _) in &chains {
        create(session, name, *links).await?;
    }
    let rounds = options.repetitions(300);
    // In turns, so that both meet the same disk.
    for round in 0..rounds {
        for (name, links, times) in &mut chains {
            session.execute(&format!("INSERT INTO {name}_0 VALUES ({round}, 0)")).await?;
            times.push(timed(session.refresh(&[&format!("{name}_{links}")])).await?.1);
        }
    }
    for (name, links, _) in &chains {
        let found =
            numbers(session, &format!("SELECT COUNT(*), SUM(n) FROM {name}_{links}")).await?;
        check(name, found, vec![rounds as i64, (rounds * links) as i64])?;
    }
    let [(.., one), (.., all)] = &chains;
    result(
        &format!("A refresh of one table, and of {LINKS}"),
        format!("{:.2?}; {:.2?}", one.median(), all.median()),
    );
    let mut ratio = Scores::default();
    ratio.add(&format!("{LINKS} tables"), Some(all.over(one)));
    ratio.judge_worst("a chain, in refreshes of one", Wanted::AtMost(6.0));
    Ok(engine.close().await?)
}

async fn create(session: &mut Session, name: &str, links: usize) -> Result<()> {
    session.execute(&format!("CREATE TABLE {name}_0 (id INT, n INT)")).await?;
    for link in 1..=links {
        let query = format!("SELECT id, n + 1 AS n FROM {name}_{}", link - 1);
        session
            .execute(&format!(
                "CREATE DYNAMIC TABLE {name}_{link} TARGET_LAG = DOWNSTREAM AS {query}"
            ))
            .await?;
    }
    Ok(())
}
