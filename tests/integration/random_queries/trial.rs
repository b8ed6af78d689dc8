//! One database's life: many queries follow the same history, and one that fails drops out.
//!
//! A restart falls between a refresh and its check. In half of the databases it changes the number of
//! workers, so what one pool left is compared with what another computes, and then carried on by that
//! one. In the others each table must go on from its checkpoint, at two restarts.
//!
//! On a cluster, a worker process is also killed during a refresh.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use snowmelt::{ErrorKind, Session};
use snowmelt_types::Sizes;

use super::data::{Round, history};
use super::generate::{Oracle, Query};
use super::sqlite::Sqlite;
use super::subject::{Subject, Verdict, fetch, patiently};
use crate::cluster::kill_during_a_refresh;
use crate::support::Database;

const ROUNDS: usize = 7;
/// Each with its wall clock at the start: half past, so that no whole hour in the data is at the edge of a
/// filter on the clock.
const ZONES: [(&str, &str); 3] = [
    ("UTC", "2030-01-07 00:30:00.000"),
    ("Europe/Berlin", "2030-01-07 01:30:00.000"),
    ("America/Sao_Paulo", "2030-01-06 21:30:00.000"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Site {
    Threads,
    Cluster,
}

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub query_length: usize,
    pub report: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub failures: Vec<Failure>,
    pub compared_with_sqlite: usize,
    /// How many queries had their rows changed by a refresh that kept its state.
    pub followed: usize,
    /// How many had a refresh fail on their rows, and a later one succeed.
    pub recovered: usize,
}

enum Step {
    Sql(String),
    Create,
    Refresh,
    Open { workers: usize },
}

struct Trial {
    database: Database,
    session: Session,
    sqlite: Sqlite,
    subjects: Vec<Subject>,
    /// What has happened, for the script of a failure.
    steps: Vec<Step>,
    failures: Vec<Failure>,
}

pub async fn trial(site: Site, number: u64, seeds: Range<u64>) -> Outcome {
    let (workers, later_workers) = [(1, 3), (3, 3), (3, 1), (1, 1)][number as usize % 4];
    let database = match site {
        Site::Threads => Database::with_workers(workers).await,
        Site::Cluster => Database::on_cluster(workers.min(2)).await,
    };
    let later_workers = if site == Site::Cluster { workers } else { later_workers };
    let restart = 2 + number as usize % 3;
    let (zone, start) = ZONES[number as usize % ZONES.len()];
    let mut trial = Trial {
        session: database.engine.session(),
        database,
        sqlite: Sqlite::new(start),
        subjects: seeds.map(|seed| Subject::new(Query::new(seed))).collect(),
        steps: vec![Step::Open { workers }],
        failures: Vec::new(),
    };
    trial.execute(format!("ALTER ACCOUNT SET TIMEZONE = '{zone}'")).await;
    trial.execute("CALL SYSTEM$WAIT(30, 'MINUTES')".into()).await;
    for (at, round) in history(number, ROUNDS).iter().enumerate() {
        trial.apply(round).await;
        if at == 0 {
            trial.create().await;
        }
        if site == Site::Cluster && at == restart + 2 {
            trial.lose_a_worker(number as usize % 2).await;
        }
        trial.refresh().await;
        if at == restart || (at == 5 && later_workers == workers) {
            trial.reopen(later_workers).await;
            trial.subjects.iter_mut().for_each(|it| it.has_state &= later_workers == workers);
        }
        trial.check().await;
    }
    trial.database.engine.close().await.unwrap();
    let count =
        |wanted: fn(&Subject) -> bool| trial.subjects.iter().filter(|it| wanted(it)).count();
    Outcome {
        compared_with_sqlite: count(|it| matches!(it.query.oracle, Oracle::Sqlite(_))),
        followed: count(|it| it.has_followed),
        recovered: count(|it| it.has_recovered),
        failures: trial.failures,
    }
}

impl Trial {
    async fn reopen(&mut self, workers: usize) {
        self.database.restart(workers).await;
        self.session = self.database.engine.session();
        self.steps.push(Step::Open { workers });
        // No checkpoint holds the state of a refresh that failed.
        self.subjects.iter_mut().for_each(|subject| subject.may_rebuild |= subject.is_failing);
    }

    /// The queries' own refreshes are in flight beside the one that is sure to be.
    async fn lose_a_worker(&mut self, index: usize) {
        let sound = self.subjects.iter().filter(|subject| !subject.query.may_fail);
        let names = Vec::from_iter(sound.map(|subject| subject.name.clone()));
        let error = kill_during_a_refresh(&mut self.database, index, &names).await;
        assert!(error.kind() == ErrorKind::Unavailable, "{error}");
        self.database.cluster.as_mut().unwrap().revive(index);
        self.subjects.iter_mut().for_each(|subject| subject.may_rebuild = true);
    }

    async fn execute(&mut self, sql: String) {
        fetch(&mut self.session, &sql).await.unwrap();
        self.steps.push(Step::Sql(sql));
    }

    async fn apply(&mut self, round: &Round) {
        for statement in &round.statements {
            self.execute(statement.clone()).await;
        }
        self.execute(format!("CALL SYSTEM$WAIT({}, 'HOURS')", round.hours)).await;
        self.sqlite.apply(round);
    }

    async fn create(&mut self) {
        self.steps.push(Step::Create);
        for subject in std::mem::take(&mut self.subjects) {
            let verdict = fetch(&mut self.session, &subject.creation()).await;
            self.judge(subject, verdict.map(drop));
        }
    }

    async fn refresh(&mut self) {
        self.steps.push(Step::Refresh);
        for mut subject in std::mem::take(&mut self.subjects) {
            let report = patiently(self.session.refresh(&[&subject.name])).await;
            let verdict = report.and_then(|report| match report {
                Ok(report) => subject.check_path(&report.tables[0]),
                Err(error) => subject.check_failure(error.to_string()),
            });
            self.judge(subject, verdict);
        }
    }

    async fn check(&mut self) {
        for mut subject in std::mem::take(&mut self.subjects) {
            let verdict = subject.check_rows(&mut self.session, &mut self.sqlite).await;
            self.judge(subject, verdict);
        }
    }

    fn judge(&mut self, subject: Subject, verdict: Verdict) {
        let Err(problem) = verdict else { return self.subjects.push(subject) };
        let Subject { name, query: Query { seed, sql, .. }, .. } = &subject;
        let script = self.steps.iter().map(|step| match step {
            Step::Sql(sql) => format!("{sql};\n"),
            Step::Create => format!("{};\n", subject.creation()),
            Step::Refresh => format!("ALTER DYNAMIC TABLE {name} REFRESH;\n"),
            Step::Open { workers } => {
                format!("-- Open the database with --clock 2030-01-07 --workers {workers}\n")
            }
        });
        let report = format!(
            "==== FIRST_SEED={seed} QUERIES=1\n{problem}\n---- With {:?}:\n{}SELECT * FROM {name};\n{};\n",
            Sizes::current(),
            String::from_iter(script),
            subject.recomputation()
        );
        self.failures.push(Failure { query_length: sql.len(), report });
    }
}
