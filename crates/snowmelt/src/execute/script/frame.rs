//! What a call borrows from the session, and the stack that it runs on.

use std::ops::{Deref, DerefMut};
use std::pin::Pin;
use std::task::{self, Poll};

use futures::future::BoxFuture;
use snowmelt_types::{Error, Namespace, Result, with_deep_stack};

use crate::session::context::StatementContext;
use crate::session::results::Results;
use crate::session::settings::Settings;
use crate::session::variables::SessionVariables;

const MAX_CALLS: usize = 100;

/// One CALL, anonymous block or EXECUTE IMMEDIATE under way.
pub struct Frame<'a> {
    cx: &'a mut StatementContext,
    is_scope: bool,
    caller: Option<Caller>,
}

/// The session as it was before a procedure took its owner's rights.
struct Caller {
    namespace: Namespace,
    role: String,
    had_owners_rights: bool,
    /// Where privileges count, neither side may read what the other has selected.
    results: Option<Results>,
    warehouse: Option<String>,
    settings: Settings,
    variables: SessionVariables,
}

impl<'a> Frame<'a> {
    pub fn call(cx: &'a mut StatementContext) -> Result<Self> {
        if cx.scripting.calls == MAX_CALLS {
            let problem = format!("Calls can be nested at most {MAX_CALLS} levels deep.");
            return Err(Error::invalid(problem).with_hint("Does a procedure call itself for ever?"));
        }
        cx.scripting.calls += 1;
        Ok(Self { cx, is_scope: false, caller: None })
    }

    /// A call in which any transaction that begins must also end.
    pub fn scope(cx: &'a mut StatementContext) -> Result<Self> {
        let mut frame = Self::call(cx)?;
        frame.enter_scope();
        frame.is_scope = true;
        Ok(frame)
    }

    pub fn become_owner(&mut self, role: String, namespace: Namespace) {
        self.caller = Some(Caller {
            namespace: std::mem::replace(&mut self.session.namespace, namespace),
            role: std::mem::replace(&mut self.session.role, role),
            results: self
                .database
                .state()
                .catalog
                .is_enforcing()
                .then(|| std::mem::take(&mut self.session.results)),
            had_owners_rights: std::mem::replace(&mut self.session.has_owners_rights, true),
            warehouse: self.session.warehouse.clone(),
            settings: self.session.settings.clone(),
            variables: std::mem::take(&mut self.session.variables),
        });
    }

    pub fn end(self) -> Result<()> {
        if !self.has_own_transaction() {
            return Ok(());
        }
        let problem = "A transaction that began in a procedure or a block was left open, and has \
                       been rolled back.";
        Err(Error::invalid(problem).with_hint("COMMIT it before the end."))
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        let cx = &mut *self.cx;
        cx.scripting.calls = cx.scripting.calls.saturating_sub(1);
        if self.is_scope {
            cx.leave_scope();
        }
        if let Some(Caller {
            namespace,
            role,
            had_owners_rights,
            results,
            warehouse,
            settings,
            variables,
        }) = self.caller.take()
        {
            cx.session.variables = variables;
            cx.session.namespace = namespace;
            cx.session.role = role;
            if let Some(results) = results {
                cx.session.results = results;
            }
            cx.session.has_owners_rights = had_owners_rights;
            cx.session.warehouse = warehouse;
            cx.session.settings = settings;
        }
    }
}

impl Deref for Frame<'_> {
    type Target = StatementContext;

    fn deref(&self) -> &StatementContext {
        self.cx
    }
}

impl DerefMut for Frame<'_> {
    fn deref_mut(&mut self) -> &mut StatementContext {
        self.cx
    }
}

/// A future that may recurse. Polling it and dropping it both do, so both get a stack that grows.
pub struct Deep<'a, T>(Option<BoxFuture<'a, T>>);

impl<'a, T> Deep<'a, T> {
    pub fn new(future: impl Future<Output = T> + Send + 'a) -> Self {
        Self(Some(Box::pin(future)))
    }
}

impl<T> Future for Deep<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, task: &mut task::Context<'_>) -> Poll<T> {
        with_deep_stack(|| self.0.as_mut().map_or(Poll::Pending, |inner| inner.as_mut().poll(task)))
    }
}

impl<T> Drop for Deep<'_, T> {
    fn drop(&mut self) {
        with_deep_stack(|| self.0 = None);
    }
}
