//! What does it cost to read a small change from a stream, and to merge it into a large table?
//!
//! Each round updates, deletes and inserts rows all over a table, reads the table's stream, and
//! merges that into a copy. `merge.py` has DuckDB merge the same changes into the same copy.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use snowmelt::Session;
use snowmelt::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use snowmelt_benches::report::{self, Times, figure};
use snowmelt_benches::{Options, Result, check, numbers, timed};
use tempfile::TempDir;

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

/// Times reading a change from a stream, and merging it, against DuckDB
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    options: Options,
    /// A Python interpreter that can import duckdb
    #[arg(long, value_name = "PATH", default_value = "python3")]
    python: PathBuf,
}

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
        let (mut reads, mut merges, unit) = (Times::default(), Times::default(), self.unit);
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

    /// The times of the merges, unless there is no DuckDB.
    fn duckdb(self, options: &Options, python: &Path) -> Result<Option<Times>> {
        let probe = Command::new(python).args(["-c", "import duckdb"]).output();
        if !probe.is_ok_and(|probe| probe.status.success()) {
            return Ok(None);
        }
        let directory = TempDir::with_prefix_in("duckdb-bench-", &options.scratch)?;
        let output = Command::new(python)
            .args(["-c", include_str!("merge.py")])
            .arg(directory.path().join("merge.duckdb"))
            .args([MERGE, CHECKSUM])
            .args([self.rows, self.unit, ROUNDS, options.workers as i64].map(|n| n.to_string()))
            .output()?;
        let printed = String::from_utf8(output.stdout)?;
        let [version, seconds, checksum] = printed.lines().collect::<Vec<_>>()[..] else {
            return Err(
                format!("DuckDB failed: {}", String::from_utf8_lossy(&output.stderr)).into()
            );
        };
        let checksum = checksum.split(' ').map(|sum| Ok(sum.parse::<i64>()?));
        check("DuckDB's checksum", checksum.collect::<Result<_>>()?, self.checksum())?;
        let mut merges = Times::default();
        for seconds in seconds.split(' ') {
            merges.push(Duration::try_from_secs_f64(seconds.parse()?)?);
        }
        figure(&format!("The same MERGE in DuckDB {version}"), &merges);
        Ok(Some(merges))
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let Arguments { options, python } = Arguments::parse();
    report::heading("merge", &options);
    let unit = (2000.0 * options.scale).round() as i64;
    let [small, large] = [500, 5000].map(|units| Workload { rows: units * unit, unit });
    figure("Changed rows per round", 5 * unit);

    let (small_reads, _) = small.snowmelt(&options).await?;
    let (reads, merges) = large.snowmelt(&options).await?;
    let duckdb = large.duckdb(&options, &python)?;
    println!("Each merged table has the checksum that was computed in Rust.");

    let growth = reads.median().div_duration_f64(small_reads.median());
    report::target(
        &format!(
            "at ten times the rows, a read takes {growth:.2} times as long; at most {TARGET_READ_GROWTH} wanted"
        ),
        growth <= TARGET_READ_GROWTH,
    );
    let Some(duckdb) = duckdb else {
        println!("DuckDB was not measured, as {} cannot import it. To get it:", python.display());
        println!("  python3 -m venv ~/duckdb && ~/duckdb/bin/pip install 'duckdb>=1.4'");
        println!("and then add: --python ~/duckdb/bin/python");
        return Ok(());
    };
    let ratio = merges.median().div_duration_f64(duckdb.median());
    report::target(
        &format!(
            "a MERGE takes {ratio:.2} times DuckDB's time; at most {TARGET_TIMES_DUCKDB} wanted"
        ),
        ratio <= TARGET_TIMES_DUCKDB,
    );
    Ok(())
}
