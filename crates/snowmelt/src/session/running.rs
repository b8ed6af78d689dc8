//! The sessions that have a statement running or a result unread, so that another can end them.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use snowmelt_catalog::{Id, SessionId};
use tokio_util::sync::CancellationToken;

/// In the order in which they began.
#[derive(Default)]
pub struct Statements(Mutex<Vec<(SessionId, Id, Weak<CancellationToken>)>>);

impl Statements {
    /// A statement runs for as long as it holds what this gives.
    pub fn enter(&self, session: SessionId, user: Id) -> Arc<CancellationToken> {
        let mut running = self.0.lock();
        running.retain(|(.., token)| token.strong_count() > 0);
        let token = Arc::default();
        running.push((session, user, Arc::downgrade(&token)));
        token
    }

    pub fn is_of_another(&self, session: SessionId, user: Id) -> bool {
        self.0.lock().iter().any(|(own, theirs, _)| *own == session && *theirs != user)
    }

    /// Gives the number of statements that it ended. Later ones are not affected, and neither is the
    /// one that asks, which is the latest of `caller`.
    pub fn cancel(&self, session: SessionId, caller: SessionId) -> usize {
        let running = self.0.lock();
        let of_session = running.iter().filter(|(own, ..)| *own == session);
        let mut tokens = Vec::from_iter(of_session.filter_map(|(.., token)| token.upgrade()));
        if session == caller {
            tokens.pop();
        }
        tokens.retain(|token| !token.is_cancelled());
        tokens.iter().for_each(|token| token.cancel());
        tokens.len()
    }
}
