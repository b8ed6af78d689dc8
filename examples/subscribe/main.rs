//! A live view in a program: `cargo run --example subscribe`.
//!
//! Goals are inserted, the scheduler keeps the score current, and a subscription reports each
//! change to it.

use snowmelt::{Engine, Result, Statement, Subscription};

const SET_UP: &str = "
    ALTER ACCOUNT SET MINIMUM_SCHEDULE_INTERVAL = '1 second';
    CREATE TABLE goals (team STRING);
    INSERT INTO goals VALUES ('reds');
    CREATE DYNAMIC TABLE score TARGET_LAG = '1 second' AS
        SELECT team, COUNT(*) AS goals FROM goals GROUP BY team;
";

#[tokio::main]
async fn main() -> Result<()> {
    run(|change| println!("{change}")).await
}

async fn run(mut show: impl FnMut(String)) -> Result<()> {
    let engine = Engine::builder().open().await?;
    let mut session = engine.session();
    session.execute(SET_UP).await?;

    // The first change is the table as it stands.
    let mut score = session.subscribe("score").await?;
    show(next_change(&mut score).await?);

    for team in ["blues", "reds"] {
        let goal = Statement::new("INSERT INTO goals VALUES (?)").bind(team);
        session.query(goal).await?.into_answer().await?;
        show(next_change(&mut score).await?);
    }
    engine.close().await
}

/// Waits for the next refresh that changes the table.
async fn next_change(subscription: &mut Subscription) -> Result<String> {
    let rows = subscription.next().await?.into_answer().await?.to_text()?;
    // The columns are TEAM, GOALS, METADATA$ACTION, METADATA$ISUPDATE and METADATA$ROW_ID.
    let describe = |row: Vec<_>| Vec::<String>::from_iter(row.into_iter().take(3).flatten());
    let mut rows = Vec::from_iter(rows.into_iter().map(|row| describe(row).join(" ")));
    rows.sort();
    Ok(rows.join(", "))
}

#[tokio::test(flavor = "multi_thread")]
async fn the_subscriber_sees_each_refresh() -> Result<()> {
    let mut seen = Vec::new();
    run(|change| seen.push(change)).await?;
    assert_eq!(seen, ["reds 1 INSERT", "blues 1 INSERT", "reds 1 DELETE, reds 2 INSERT"]);
    Ok(())
}
