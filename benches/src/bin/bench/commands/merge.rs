//! What does it cost to read a small change from a stream, and to merge it into a large table?
//!
//! Each round updates, deletes and inserts rows all over a table, reads the table's stream, and
//! merges that into a copy. DuckDB merges the same changes into the same copy.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use snowmelt::Session;
use snowmelt::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};

use crate::answer::{check, numbers};
use crate::peers::duckdb::DuckDb;
use crate::report::{self, figure, result};
use crate::times::{Times, timed};
use crate::{Options, Result};

const ROUNDS: i64 = 21;
const BATCH_ROWS: i64 = 1 << 16;
const TARGET_READ_GROWTH: f64 = 1.5;
const TARGET_TIMES_DUCKDB: f64 = 2.0;

const MERGE: &str = "
    MERGE INTO mirror m USING changes c ON m.id = c.id
    WHEN MATCHED AND c.METADATA$ACTION = 'DELETE' AND NOT c.METADATA$ISUPDATE THEN DELETE
    WHEN MATCHED AND c.METADATA$ACTION = 'INSERT'
        THEN UPDATE SET owner = c.owner, balance = c.balance, version = c.version
    WHEN NOT MATCHED AND c.METADATA$ACTION = 'INSERT'
        THEN INSERT VALUES (c.id, c.owner, c.balance, c.version)";

/// The sums of `Account::terms`.
const CHECKSUM: &str = "
    SELECT COUNT(*), SUM(id), SUM(balance * (id % 997)), SUM(LENGTH(owner) * (id % 991)),
        SUM(version * id)
    FROM mirror";

/// An [`Account`] in DuckDB's SQL.
const ACCOUNT: &str = "id, 'customer-' || (id % 100000) AS owner,
    (id * 7919 + version * 104729) % 1000000 AS balance, version";

/// A row, whose other values follow from these. Its version is the round that last wrote it.
#[derive(Clone, Copy)]
struct Account {
    id: i64,
    version: i64,
}

impl Account {
    fn owner(self) -> String {
        format!("customer-{}", self.id % 100_000)
    }

    fn balance(self) -> i64 {
        (self.id * 7919 + self.version * 104_729) % 1_000_000
    }

    fn terms(self) -> [i64; 5] {
        let (Self { id, version }, letters) = (self, self.owner().len() as i64);
        [1, id, self.balance() * (id % 997), letters * (id % 991), version * id]
    }
}

fn batch(ids: impl IntoIterator<Item = i64>, version: i64) -> RecordBatch {
    let rows = Vec::from_iter(ids.into_iter().map(|id| Account { id, version }));
    let ints = |value: fn(&Account) -> i64| -> ArrayRef {
        Arc::new(Int64Array::from_iter_values(rows.iter().map(value)))
    };
    RecordBatch::try_from_iter([
        ("id", ints(|row| row.id)),
        ("owner", Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.owner())))),
        ("balance", ints(|row| row.balance())),
        ("version", ints(|row| row.version)),
    ])
    .expect("the columns are of one length")
}

/// A round updates three units of rows, deletes one and inserts one. No row changes twice.
#[derive(Clone, Copy)]
struct Workload {
    rows: i64,
    unit: i64,
}

impl Workload {
    /// One id from each stretch of the table, and whether it is updated rather than deleted.
    fn touched(self, round: i64) -> impl Iterator<Item = (i64, bool)> {
        let stride = self.rows / (4 * self.unit);
        (0..4 * self.unit).map(move |n| (n * stride + (n * 7 + round) % stride, n % 4 < 3))
    }

    fn inserted(self, round: i64) -> Range<i64> {
        self.rows + (round - 1) * self.unit..self.rows + round * self.unit
    }

    fn checksum(self) -> Vec<i64> {
        let mut versions = HashMap::new();
        for round in 1..=ROUNDS {
            versions.extend(self.touched(round).map(|(id, stays)| (id, stays.then_some(round))));
            versions.extend(self.inserted(round).map(|id| (id, Some(round))));
        }
        let mut sums = vec![0; 5];
        for id in 0..self.inserted(ROUNDS).end {
            let Some(version) = versions.get(&id).copied().unwrap_or(Some(0)) else { continue };
            sums.iter_mut().zip(Account { id, version }.terms()).for_each(|(sum, n)| *sum += n);
        }
        sums
    }

    async fn load(self, session: &mut Session) -> Result<()> {
        for table in ["accounts", "mirror", "edits"] {
            let columns = "id INT, owner STRING, balance INT, version INT";
            session.execute(&format!("CREATE TABLE {table} ({columns})")).await?;
        }
        for table in ["accounts", "mirror"] {
            let starts = (0..self.rows).step_by(BATCH_ROWS as usize);
            let batches = starts.map(|start| batch(start..self.rows.min(start + BATCH_ROWS), 0));
            session.append(table, batches).await?;
        }
        session.execute("CREATE STREAM changes ON TABLE accounts").await?;
        Ok(())
    }

    async fn change(self, session: &mut Session, round: i64) -> Result<()> {
        let ids = |updated| self.touched(round).filter(move |it| it.1 == updated).map(|it| it.0);
        session.execute("BEGIN; TRUNCATE edits").await?;
        session.append("edits", [batch(ids(true), round), batch(ids(false), 0)]).await?;
        let edit = "
            UPDATE accounts a SET balance = e.balance, version = e.version
            FROM edits e WHERE a.id = e.id AND e.version > 0;
            DELETE FROM accounts a USING edits e WHERE a.id = e.id AND e.version = 0";
        session.execute(edit).await?;
        session.append("accounts", [batch(self.inserted(round), round)]).await?;
        session.execute("COMMIT").await?;
        Ok(())
    }

    /// The times of the reads, and of the merges.
    async fn snowmelt(self, options: &Options) -> Result<(Times, Times)> {
        let (_directory, builder) = options.database()?;
        let engine = builder.background_scheduler(false).open().await?;
        let mut session = engine.session();
        self.load(&mut session).await?;
        let mut reads = Times::default();
        let mut merges = Times::default();
        let unit = self.unit;
        for round in 1..=ROUNDS {
            self.change(&mut session, round).await?;
            let (change, time) = timed(session.execute("SELECT * FROM changes")).await?;
            check("The number of rows in the stream", change.num_rows() as i64, 8 * unit)?;
            reads.push(time);
            let (counts, time) = timed(session.execute(MERGE)).await?;
            let expected = [unit, 3 * unit, unit].map(|rows| Some(rows.to_string()));
            check("The answer of the MERGE", counts.to_text()?, vec![expected.to_vec()])?;
            merges.push(time);
        }
        check("Snowmelt's checksum", numbers(&mut session, CHECKSUM).await?, self.checksum())?;
        engine.close().await?;
        figure(&format!("Stream read, of {} rows", self.rows), &reads);
        figure(&format!("MERGE and commit, into {} rows", self.rows), &merges);
        Ok((reads, merges))
    }

    /// DuckDB's query for the rows that the stream shows after a round.
    fn stream_rows(self, round: i64) -> String {
        let unit = self.unit;
        let first_new = self.inserted(round).start;
        let stride = self.rows / (4 * unit);
        format!(
            "WITH touched AS (
                SELECT n * {stride} + (n * 7 + {round}) % {stride} AS id, n % 4 < 3 AS is_update
                FROM range(4 * {unit}) r(n)
            ), versions AS (
                SELECT id, 0::BIGINT AS version, 'DELETE' AS action, is_update FROM touched
                UNION ALL SELECT id, {round}, 'INSERT', TRUE FROM touched WHERE is_update
                UNION ALL SELECT {first_new} + n, {round}, 'INSERT', FALSE FROM range({unit}) r(n)
            )
            SELECT {ACCOUNT}, action AS METADATA$ACTION, is_update AS METADATA$ISUPDATE FROM versions"
        )
    }

    /// The times of the merges.
    fn duckdb(self, mut duckdb: DuckDb) -> Result<Times> {
        let first = format!("SELECT n AS id, 0::BIGINT AS version FROM range({}) r(n)", self.rows);
        duckdb
            .run(&format!("CREATE TABLE mirror AS SELECT {ACCOUNT} FROM ({first}); CHECKPOINT"))?;
        let mut merges = Times::default();
        for round in 1..=ROUNDS {
            duckdb
                .run(&format!("CREATE OR REPLACE TABLE changes AS {}", self.stream_rows(round)))?;
            merges.push(duckdb.run(MERGE)?);
        }
        let expected = self.checksum().iter().map(i64::to_string).collect();
        check("DuckDB's checksum", duckdb.rows(CHECKSUM)?.concat(), expected)?;
        figure("The same MERGE in DuckDB", &merges);
        Ok(merges)
    }
}

pub async fn run(options: &Options) -> Result<()> {
    let unit = (2000.0 * options.scale).round() as i64;
    let [small, large] = [500, 5000].map(|units| Workload { rows: units * unit, unit });
    figure("Changed rows per round", 5 * unit);

    let (small_reads, _) = small.snowmelt(options).await?;
    let (reads, merges) = large.snowmelt(options).await?;
    let duckdb = DuckDb::start(options)?.map(|duckdb| large.duckdb(duckdb)).transpose()?;
    println!("Each merged table has the checksum that was computed in Rust.");

    let growth = reads.over(&small_reads);
    report::target(
        &format!(
            "at ten times the rows, a read takes {growth:.2} times as long; at most {TARGET_READ_GROWTH} wanted"
        ),
        growth <= TARGET_READ_GROWTH,
    );
    let Some(duckdb) = duckdb else { return Ok(()) };
    let ratio = merges.over(&duckdb);
    result("A MERGE, in DuckDB's time", format!("{ratio:.2}"));
    report::target(
        &format!(
            "a MERGE takes {ratio:.2} times DuckDB's time; at most {TARGET_TIMES_DUCKDB} wanted"
        ),
        ratio <= TARGET_TIMES_DUCKDB,
    );
    Ok(())
}
