//! The threads on which sockets are served. A caller's runtime may have no driver for them, and a pooled
//! connection must outlive whichever runtime first used it.

use std::io;
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use snowmelt_types::{Error, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

static THREADS: LazyLock<io::Result<Runtime>> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("snowmelt-network")
        .enable_all()
        .build()
});

/// Work that is under way. Dropping it cancels the work.
pub struct Task<T>(Result<JoinHandle<Result<T>>>);

pub fn on_network<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Task<T> {
    Task(THREADS.as_ref().map(|threads| threads.spawn(work)).map_err(Error::internal))
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        match &mut self.0 {
            Ok(handle) => {
                Pin::new(handle).poll(context).map(|ended| ended.map_err(Error::internal)?)
            }
            Err(error) => Poll::Ready(Err(error.clone())),
        }
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.0.iter().for_each(JoinHandle::abort);
    }
}
