//! Does it cost more to publish an append to an Iceberg table, or to follow one, if the table is ten times as large?

use crate::answer::{check, numbers};
use crate::report::{Scores, Wanted, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

const SIZES: [u64; 2] = [1_000_000, 10_000_000];
const APPENDED: u64 = 10_000;

fn generated(first: u64, count: u64) -> String {
    format!(
        "SELECT id, id % 1000 AS shop, (id % 9973 / 100)::NUMBER(9,2) AS price, MD5(id::STRING) AS note
         FROM (SELECT SEQ8() + {first} AS id FROM TABLE(GENERATOR(ROWCOUNT => {count})))"
    )
}

const NOTE_METADATA: &str = "SET metadata = (SELECT PARSE_JSON($1):metadataLocation::STRING FROM TABLE(RESULT_SCAN(LAST_QUERY_ID())))";

pub async fn run(options: &Options) -> Result<()> {
    let (_directory, builder) = options.database()?;
    let (lake, _) = options.database()?;
    let engine =
        builder.background_scheduler(false).map_url("s3://lake", lake.path()).open().await?;
    let session = &mut engine.session();
    let setup = "
        CREATE EXTERNAL VOLUME lake STORAGE_LOCATIONS = ((NAME = 'a' STORAGE_PROVIDER = 'S3' STORAGE_BASE_URL = 's3://lake/'));
        CREATE CATALOG INTEGRATION files CATALOG_SOURCE = OBJECT_STORE TABLE_FORMAT = ICEBERG ENABLED = TRUE;
        ALTER ACCOUNT SET EXTERNAL_VOLUME = 'lake'";
    session.execute(setup).await?;
    let publish = |size| format!("SELECT SYSTEM$GET_ICEBERG_TABLE_INFORMATION('ours_{size}')");
    let mut first_load = Default::default();
    for size in SIZES {
        session
            .execute(&format!(
                "CREATE ICEBERG TABLE ours_{size} AS {}; {}; {NOTE_METADATA}",
                generated(0, size),
                publish(size)
            ))
            .await?;
        let create = format!(
            "CREATE ICEBERG TABLE theirs_{size} CATALOG = files METADATA_FILE_PATH = $metadata"
        );
        first_load = timed(session.execute(&create)).await?.1;
    }

    let mut times = SIZES.map(|size| (size, Times::default(), Times::default()));
    let rounds = options.repetitions(40) as u64;
    // In turns, so that both meet the same disk.
    for round in 0..rounds {
        for (size, publishing, following) in &mut times {
            session
                .execute(&format!(
                    "INSERT INTO ours_{size} {}",
                    generated(*size + round * APPENDED, APPENDED)
                ))
                .await?;
            publishing.push(timed(session.execute(&publish(*size))).await?.1);
            session.execute(NOTE_METADATA).await?;
            following.push(
                timed(
                    session
                        .execute(&format!("ALTER ICEBERG TABLE theirs_{size} REFRESH $metadata")),
                )
                .await?
                .1,
            );
        }
    }
    for size in SIZES {
        let digest =
            |table| format!("SELECT COUNT(*), SUM(id), SUM(HASH(note) % 1000) FROM {table}_{size}");
        check(
            "the follower",
            numbers(session, &digest("theirs")).await?,
            numbers(session, &digest("ours")).await?,
        )?;
    }

    let [(_, publish_small, follow_small), (_, publish_large, follow_large)] = &times;
    result("A first load of 10 million rows from Iceberg", format!("{first_load:.2?}"));
    for (what, small, large) in
        [("Publishing", publish_small, publish_large), ("Following", follow_small, follow_large)]
    {
        result(
            &format!("{what} 10,000 appended rows, on 1 and on 10 million"),
            format!("{:.2?}; {:.2?}", small.median(), large.median()),
        );
    }
    let mut ratios = Scores::default();
    ratios.add("publishing", Some(publish_large.over(publish_small)));
    ratios.add("following", Some(follow_large.over(follow_small)));
    ratios.judge_worst("an append to an Iceberg table of ten times the rows", Wanted::AtMost(1.5));
    Ok(engine.close().await?)
}
