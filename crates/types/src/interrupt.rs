//! Stops a long computation that has no point at which it yields.
//!
//! Such work is reached through libraries that can carry nothing of ours. So its owner runs it
//! [`within`](Interrupt::within) an interrupt, and its loops [`check`](Interrupt::check) that of their thread.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use crate::{Error, ErrorKind, Result};

thread_local! {
    static CURRENT: RefCell<Option<Interrupt>> = const { RefCell::new(None) };
}

#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<Causes>);

#[derive(Debug, Default)]
struct Causes {
    is_raised: AtomicBool,
    deadline: Option<(Instant, Error)>,
}

/// Raises an interrupt when it is dropped.
#[derive(Debug, Default)]
pub struct RaiseOnDrop(pub Interrupt);

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.0.is_raised.store(true, Relaxed);
    }
}

impl Interrupt {
    /// One that raises itself at this time, with this error.
    pub fn at(deadline: Instant, error: Error) -> Self {
        Self(Arc::new(Causes { deadline: Some((deadline, error)), ..Causes::default() }))
    }

    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Outer(Option<Interrupt>);
        impl Drop for Outer {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }
        let _outer = Outer(CURRENT.replace(Some(self.clone())));
        work()
    }

    /// As `within`, for each poll.
    pub async fn around<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|task| self.within(|| work.as_mut().poll(task))).await
    }

    /// Fails if nobody wants the result of this thread's work any more.
    pub fn check() -> Result<()> {
        CURRENT.with_borrow(|current| match current.as_ref().map(|current| &*current.0) {
            Some(Causes { is_raised, .. }) if is_raised.load(Relaxed) => {
                Err(Error::new(ErrorKind::Cancelled, "The statement was cancelled."))
            }
            Some(Causes { deadline: Some((at, error)), .. }) if *at <= Instant::now() => {
                Err(error.clone())
            }
            _ => Ok(()),
        })
    }
}
