//! The sessions that have a statement running or a result unread, so that another can end them.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::catalog::SessionId;

#[derive(Default)]
pub struct Statements(Mutex<HashMap<SessionId, Weak<CancellationToken>>>);

impl Statements {
    /// A statement runs for as long as it holds what this gives.
    pub fn enter(&self, session: SessionId) -> Arc<CancellationToken> {
        let mut sessions = self.0.lock();
        sessions.retain(|_, token| token.strong_count() > 0);
        let token = sessions.get(&session).and_then(Weak::upgrade).unwrap_or_default();
        sessions.insert(session, Arc::downgrade(&token));
        token
    }

    /// Gives the number of statements that it ended. Later ones are not affected.
    pub fn cancel(&self, session: SessionId) -> usize {
        let token = self.0.lock().remove(&session).and_then(|token| token.upgrade());
        token.map_or(0, |token| {
            let statements = Arc::strong_count(&token) - 1;
            token.cancel();
            statements
        })
    }
}
