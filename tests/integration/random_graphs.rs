//! Random graphs of dynamic tables under random DML, DDL, waits, failures and restarts. After each step every table
//! equals its query at its data timestamp, by a model in plain Rust, and is within its lag.

use std::collections::BTreeMap;
use std::env;
use std::process::Command;

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use snowmelt::Session;
use snowmelt_types::Sizes;

use crate::support::{Database, rows, run, seeds};

const NAME: &str = "every_table_is_right_at_its_data_timestamp_and_within_its_lag";
const BASES: usize = 2;
const DYNAMIC: usize = 7;
const LAGS: [Option<i64>; 6] = [None, None, Some(60), Some(100), Some(300), Some(900)];
const LONGEST_LAG: i64 = 900;
/// Each step has a millisecond to itself, and none is that of a scheduled refresh.
const BETWEEN_STEPS: i64 = 7;
/// A join fails on a value this large.
const POISON: i64 = 1_000_000;

/// Table `t{n}`, whose columns are K and V. The dynamic ones read only lower numbers.
#[derive(Clone)]
enum Table {
    Base(Vec<(i64, i64)>),
    Filter(usize, i64),
    Union(usize, usize),
    Sum(usize),
    Join(usize, usize),
}

impl Table {
    fn random(number: usize, random: &mut StdRng) -> Self {
        // Many read the same tables, so that they have indexes to share.
        let sources = if random.random() { BASES } else { number };
        let (left, right) = (random.random_range(0..sources), random.random_range(0..sources));
        match random.random_range(0..6) {
            0 => Self::Filter(left, random.random_range(0..4)),
            1 => Self::Union(left, right),
            2 => Self::Sum(left),
            _ => Self::Join(left, right),
        }
    }

    fn inputs(&self) -> Vec<usize> {
        match *self {
            Self::Base(_) => vec![],
            Self::Filter(input, _) | Self::Sum(input) => vec![input],
            Self::Union(left, right) | Self::Join(left, right) => vec![left, right],
        }
    }

    fn query(&self) -> String {
        match self {
            Self::Base(_) => unreachable!("a base table has no query"),
            Self::Filter(input, key) => format!("SELECT k, v FROM t{input} WHERE k <> {key}"),
            Self::Union(l, r) => format!("SELECT k, v FROM t{l} UNION ALL SELECT k, v FROM t{r}"),
            Self::Sum(input) => format!("SELECT k, SUM(v)::INT AS v FROM t{input} GROUP BY k"),
            Self::Join(l, r) => {
                format!(
                    "SELECT k, MAX(l.v - r.v + 7 % IFF(l.v + r.v > {POISON} / 2, 0, 1)) AS v
                     FROM t{l} l JOIN t{r} r USING (k) GROUP BY k"
                )
            }
        }
    }

    fn rows(&self, all: &[Self]) -> Vec<(i64, i64)> {
        let grouped = |rows: Vec<(i64, i64)>, combine: fn(i64, i64) -> i64| {
            let mut groups = BTreeMap::new();
            for (k, v) in rows {
                groups.entry(k).and_modify(|old| *old = combine(*old, v)).or_insert(v);
            }
            Vec::from_iter(groups)
        };
        let mut inputs = Vec::from_iter(self.inputs().into_iter().map(|at| all[at].rows(all)));
        match self {
            Self::Base(rows) => rows.clone(),
            Self::Filter(_, key) => {
                inputs.remove(0).into_iter().filter(|(k, _)| k != key).collect()
            }
            Self::Union(..) => inputs.concat(),
            Self::Sum(_) => grouped(inputs.concat(), |a, b| a + b),
            Self::Join(..) => {
                let matches = |&(k, v): &(i64, i64)| {
                    inputs[1].iter().filter(move |row| row.0 == k).map(move |row| (k, v - row.1))
                };
                grouped(inputs[0].iter().flat_map(matches).collect(), i64::max)
            }
        }
    }
}

struct World {
    database: Database,
    session: Session,
    random: StdRng,
    tables: Vec<Table>,
    /// In seconds. `None` is DOWNSTREAM.
    lags: Vec<Option<i64>>,
    /// The tables after each step, by its millisecond.
    history: BTreeMap<i64, Vec<Table>>,
}

fn lag_text(lag: Option<i64>) -> String {
    lag.map_or("DOWNSTREAM".into(), |seconds| format!("'{seconds} seconds'"))
}

impl World {
    async fn now(&mut self) -> i64 {
        let sql = "SELECT DATE_PART(epoch_millisecond, CURRENT_TIMESTAMP())";
        rows(&mut self.session, sql).await[0].parse().unwrap()
    }

    async fn wait(&mut self, millis: i64) {
        run(&mut self.session, &format!("CALL SYSTEM$WAIT({millis}, 'MILLISECONDS')")).await;
    }

    /// False if the lag was refused, as it must be exactly when an input's is longer.
    async fn set_lag(&mut self, sql: &str, table: &Table, lag: Option<i64>) -> bool {
        let is_too_short = lag.is_some() && table.inputs().iter().any(|at| self.lags[*at] > lag);
        println!("{sql};");
        match self.session.execute(sql).await {
            Err(error) if is_too_short && error.message().contains("shorter than") => false,
            result => result.map(|_| true).unwrap_or_else(|error| panic!("{error}\nin: {sql}")),
        }
    }

    async fn define(&mut self, verb: &str, number: usize) -> bool {
        let table = Table::random(number, &mut self.random);
        let lag = *LAGS.choose(&mut self.random).unwrap();
        let mode = ["AUTO", "AUTO", "FULL", "ADAPTIVE"].choose(&mut self.random).unwrap();
        let options = format!("TARGET_LAG = {} REFRESH_MODE = {mode}", lag_text(lag));
        let sql = format!("CREATE {verb} DYNAMIC TABLE t{number} {options} AS {}", table.query());
        let is_defined = self.set_lag(&sql, &table, lag).await;
        if is_defined {
            (self.tables[number], self.lags[number]) = (table, lag);
        }
        is_defined
    }

    async fn change_base(&mut self) {
        let number = self.random.random_range(0..BASES);
        let (k, v) = (self.random.random_range(0..4), self.random.random_range(-9..10));
        let Table::Base(rows) = &mut self.tables[number] else { unreachable!("bases come first") };
        let sql = match self.random.random_range(0..12) {
            0..5 => {
                rows.extend([(k, v), (3 - k, 1)]);
                format!("INSERT INTO t{number} (k, v) VALUES ({k}, {v}), (3 - {k}, 1)")
            }
            5..7 => {
                rows.iter_mut().filter(|row| row.0 == k).for_each(|row| row.1 += v);
                format!("UPDATE t{number} SET v = v + {v} WHERE k = {k}")
            }
            7 => {
                rows.retain(|row| row.0 != k);
                format!("DELETE FROM t{number} WHERE k = {k}")
            }
            8 => format!("CREATE OR REPLACE TABLE t{number} AS SELECT v, k FROM t{number}"),
            9 => format!("ALTER TABLE t{number} ADD x INT; ALTER TABLE t{number} DROP x"),
            10 => {
                self.tables.swap(0, 1);
                "ALTER TABLE t0 SWAP WITH t1".into()
            }
            _ => format!("DROP TABLE t{number}; UNDROP TABLE t{number}"),
        };
        run(&mut self.session, &sql).await;
    }

    /// The joins that meet the row fail for a while, and the other tables go on.
    async fn fail_and_recover(&mut self) {
        let before = self.tables.clone();
        let Table::Base(rows) = &mut self.tables[0] else { unreachable!("bases come first") };
        rows.push((1, POISON));
        run(&mut self.session, &format!("INSERT INTO t0 (k, v) VALUES (1, {POISON})")).await;
        self.end_step().await;
        let seconds = self.random.random_range(100..LONGEST_LAG);
        self.wait(seconds * 1000).await;
        self.check_rows().await;

        self.tables = before;
        run(&mut self.session, &format!("DELETE FROM t0 WHERE v = {POISON}")).await;
        self.end_step().await;
        for number in BASES..BASES + DYNAMIC {
            run(&mut self.session, &format!("ALTER DYNAMIC TABLE t{number} RESUME")).await;
        }
        self.wait(LONGEST_LAG * 1000).await;
    }

    async fn step(&mut self) {
        let number = self.random.random_range(BASES..BASES + DYNAMIC);
        let alter = format!("ALTER DYNAMIC TABLE t{number}");
        match self.random.random_range(0..21) {
            0..8 => self.change_base().await,
            8..13 => {
                let seconds = self.random.random_range(1..400);
                self.wait(seconds * 1000).await;
            }
            13 => drop(run(&mut self.session, &format!("{alter} REFRESH")).await),
            14 => drop(self.define("OR REPLACE", number).await),
            15 => drop(self.define("OR ALTER", number).await),
            16 | 17 => {
                let (table, lag) =
                    (self.tables[number].clone(), *LAGS.choose(&mut self.random).unwrap());
                if self
                    .set_lag(&format!("{alter} SET TARGET_LAG = {}", lag_text(lag)), &table, lag)
                    .await
                {
                    self.lags[number] = lag;
                }
            }
            18 => {
                let wait = format!("CALL SYSTEM$WAIT({LONGEST_LAG})");
                run(&mut self.session, &format!("{alter} SUSPEND; {wait}; {alter} RESUME; {wait}"))
                    .await;
            }
            19 => self.fail_and_recover().await,
            _ => {
                self.database.restart(self.random.random_range(1..4)).await;
                self.session = self.database.engine.session();
            }
        }
    }

    async fn end_step(&mut self) {
        let now = self.now().await;
        self.history.insert(now, self.tables.clone());
        self.wait(BETWEEN_STEPS).await;
    }

    /// Its own, or its tightest consumer's.
    fn lag(&self, number: usize) -> Option<i64> {
        let consumers =
            (0..self.tables.len()).filter(|at| self.tables[*at].inputs().contains(&number));
        self.lags[number].or_else(|| consumers.filter_map(|consumer| self.lag(consumer)).min())
    }

    /// Gives each table's data timestamp.
    async fn check_rows(&mut self) -> Vec<(usize, i64)> {
        let mut times = Vec::new();
        let sql = r#"SHOW DYNAMIC TABLES;
            SELECT SUBSTR("name", 2), DATE_PART(epoch_millisecond, "data_timestamp") FROM TABLE(RESULT_SCAN(-1))"#;
        let listed = rows(&mut self.session, sql).await;
        assert_eq!(listed.len(), DYNAMIC);
        for line in listed {
            let (number, at) = line.split_once(' ').unwrap();
            let (number, at): (usize, i64) = (number.parse().unwrap(), at.parse().unwrap());
            let (_, then) = self.history.range(..=at).next_back().unwrap();
            let expected = then[number].rows(then).into_iter().map(|(k, v)| format!("{k} {v}"));
            let mut expected = Vec::from_iter(expected);
            expected.sort();
            let found = rows(&mut self.session, &format!("SELECT k, v FROM t{number}")).await;
            assert_eq!(found, expected, "t{number} at {at}");
            times.push((number, at));
        }
        times
    }

    async fn check(&mut self) {
        let now = self.now().await;
        for (number, at) in self.check_rows().await {
            let lag = self.lag(number);
            assert!(
                lag.is_none_or(|lag| now - at <= lag * 1000),
                "t{number}: {} ms, {lag:?}",
                now - at
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_table_is_right_at_its_data_timestamp_and_within_its_lag() {
    // Sizes hold for a whole process, so each setting gets its own.
    let Ok(sharing) = env::var("SHARING") else {
        for sharing in ["on", "off"] {
            let mut test = Command::new(env::current_exe().unwrap());
            let output = test.arg(NAME).env("SHARING", sharing).output().unwrap();
            let said =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            assert!(said.contains("ok. 1 passed"), "with sharing {sharing}:\n{said}");
        }
        return;
    };
    let shares_indexes = sharing == "on";
    Sizes { shares_indexes, step_rows: 2, chunk_rows: 3, most_runs: 3, ..Sizes::PRODUCTION }
        .adopt();
    for (_, random) in seeds(4) {
        let database = Database::new().await;
        let mut world = World {
            session: database.engine.session(),
            database,
            random,
            tables: vec![Table::Base(Vec::new()); BASES + DYNAMIC],
            lags: vec![None; BASES + DYNAMIC],
            history: BTreeMap::new(),
        };
        for number in 0..BASES {
            run(&mut world.session, &format!("CREATE TABLE t{number} (k INT, v INT)")).await;
        }
        for number in BASES..BASES + DYNAMIC {
            while !world.define("", number).await {}
        }
        world.end_step().await;
        for _ in 0..70 {
            world.step().await;
            world.end_step().await;
            world.check().await;
        }
        world.database.engine.close().await.unwrap();
    }
}
