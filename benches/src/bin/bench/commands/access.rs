//! What does enforced access control add to small statements and refreshes?

use snowmelt::{Engine, Session};

use crate::answer::{check, numbers};
use crate::report::{Scores, Wanted, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

const ROLES: usize = 200;
/// The roles between the user and the one that has the privileges.
const DEPTH: usize = 5;

const WORK: [(&str, &str); 4] = [
    ("SELECT", "SELECT n FROM shown WHERE id = 0"),
    ("INSERT", "INSERT INTO source VALUES (1, 1)"),
    ("refresh", "ALTER DYNAMIC TABLE total REFRESH"),
    ("idle refresh", "ALTER DYNAMIC TABLE total REFRESH"),
];

pub async fn run(options: &Options) -> Result<()> {
    let mut sides = Vec::new();
    for is_enforced in [false, true] {
        let (directory, builder) = options.database()?;
        let engine = builder.background_scheduler(false).open().await?;
        sides.push((
            prepare(&engine, is_enforced).await?,
            WORK.map(|_| Times::default()),
            engine,
            directory,
        ));
    }
    let rounds = options.repetitions(2000);
    // In turns, so that both meet the same disk.
    for round in 0..rounds {
        for (step, (_, statement)) in WORK.iter().enumerate() {
            for side in [round % 2, 1 - round % 2] {
                let (session, times, ..) = &mut sides[side];
                times[step].push(timed(session.execute(statement)).await?.1);
            }
        }
    }
    let mut ratios = Scores::default();
    for (step, (name, _)) in WORK.iter().enumerate() {
        let (off, enforced) = (&sides[0].1[step], &sides[1].1[step]);
        result(
            &format!("{name}, under OFF and ENFORCE"),
            format!("{:.2?}; {:.2?}", off.median(), enforced.median()),
        );
        ratios.add(name, Some(enforced.over(off)));
    }
    ratios.judge_worst("ENFORCE, in times of OFF", Wanted::AtMost(1.05));
    for (session, _, engine, _) in &mut sides {
        check("total", numbers(session, "SELECT n FROM total").await?, vec![rounds as i64])?;
        engine.close().await?;
    }
    Ok(())
}

async fn prepare(engine: &Engine, is_enforced: bool) -> Result<Session> {
    let mut admin = engine.session();
    for role in 0..ROLES {
        let above =
            if role % DEPTH == 0 { "SYSADMIN".into() } else { format!("role_{}", role - 1) };
        admin
            .execute(&format!("CREATE ROLE role_{role}; GRANT ROLE role_{role} TO ROLE {above}"))
            .await?;
    }
    let lowest = format!("role_{}", DEPTH - 1);
    admin.execute(&format!(
        "CREATE TABLE source AS SELECT 0 AS id, 0 AS n; CREATE VIEW shown AS SELECT * FROM source;
        CREATE DYNAMIC TABLE total SCHEDULER = DISABLE AS SELECT SUM(n) AS n FROM source;
        GRANT USAGE ON DATABASE snowmelt TO ROLE {lowest}; GRANT USAGE ON SCHEMA public TO ROLE {lowest};
        GRANT INSERT ON source TO ROLE {lowest}; GRANT SELECT ON shown TO ROLE {lowest}; GRANT ALL ON DYNAMIC TABLE total TO ROLE {lowest};
        CREATE USER ada DEFAULT_ROLE = role_0; GRANT ROLE role_0 TO USER ada"
    )).await?;
    if !is_enforced {
        return Ok(admin);
    }
    admin.execute("ALTER ACCOUNT SET ACCESS_CONTROL = ENFORCE").await?;
    Ok(engine.session_as("ada")?)
}
