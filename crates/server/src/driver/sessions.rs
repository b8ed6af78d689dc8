//! The sessions that drivers have logged in to. Each lasts until it is closed or left idle.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use snowmelt::Session;
use tokio_util::sync::CancellationToken;

use crate::access::{Digest, digest, secret};
use crate::failure::{Failure, Result};
use crate::jobs::SharedSession;
use crate::settings::{MAX_SESSIONS, SESSION_IDLE};

const REQUESTS_REMEMBERED: usize = 100_000;

pub struct Login {
    pub id: u64,
    pub session: SharedSession,
    pub driver: Driver,
    pub user: snowmelt::Login,
    pub requests: Mutex<Requests>,
    /// Ends the statements that someone waits for. Asynchronous ones outlive their session.
    pub closed: CancellationToken,
    last_used: Mutex<Instant>,
}

/// What a driver can do.
#[derive(Clone, Copy)]
pub struct Driver {
    /// If it reads Arrow, the parameter by which it can ask for JSON.
    pub format_parameter: Option<&'static str>,
    /// Given a pattern, it repeats a PUT for each file that matches.
    pub names_each_file: bool,
    /// Our command line, which takes values as text, and names each file as it sends it.
    pub is_own: bool,
}

/// The job that each request id started.
#[derive(Default)]
pub struct Requests {
    jobs: HashMap<Digest, String>,
    order: VecDeque<Digest>,
}

impl Requests {
    pub fn job(&self, request_id: &str) -> Option<&str> {
        self.jobs.get(&digest(request_id)).map(String::as_str)
    }

    pub fn add(&mut self, request_id: &str, job: String) {
        if self.order.len() == REQUESTS_REMEMBERED {
            self.order.pop_front().map(|oldest| self.jobs.remove(&oldest));
        }
        self.order.push_back(digest(request_id));
        self.jobs.insert(digest(request_id), job);
    }
}

/// By the digest of each token. A token lasts as long as its session, so the master token, which
/// drivers keep for renewing the other, is the same.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Digest, Arc<Login>>>);

impl Sessions {
    /// Gives the token.
    pub fn open(&self, session: Session, driver: Driver, user: snowmelt::Login) -> Result<String> {
        let mut open = self.0.lock();
        if open.len() >= MAX_SESSIONS {
            return Err(Failure::busy(format!(
                "The server has its limit of {MAX_SESSIONS} sessions."
            )));
        }
        let token = secret();
        let id = session.status().id;
        let session = Arc::new(session.into());
        let requests = Mutex::default();
        let closed = CancellationToken::new();
        let last_used = Instant::now().into();
        open.insert(
            digest(&token),
            Arc::new(Login { id, session, driver, user, requests, closed, last_used }),
        );
        Ok(token)
    }

    pub fn find(&self, token: &str) -> Result<Arc<Login>> {
        let login = self.0.lock().get(&digest(token)).cloned().ok_or_else(|| Failure {
            code: "390111".into(),
            ..Failure::unauthorized("Session no longer exists. Log in again.")
        })?;
        *login.last_used.lock() = Instant::now();
        Ok(login)
    }

    pub fn close(&self, token: &str) {
        let login = self.0.lock().remove(&digest(token));
        login.inspect(|login| login.closed.cancel());
    }

    pub fn close_idle(&self) {
        self.0.lock().retain(|_, login| {
            login.last_used.lock().elapsed() < SESSION_IDLE || login.session.try_lock().is_err()
        });
    }

    pub fn close_all(&self) {
        self.0.lock().clear();
    }

    pub fn count(&self) -> usize {
        self.0.lock().len()
    }
}
