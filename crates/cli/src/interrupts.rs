//! Ctrl-C. The first cancels the work in hand; a second, if the first is still unanswered, ends
//! the process at once, which the database survives as it does any crash.

use std::{process, thread};

use tokio::sync::watch;
use tokio::{runtime, signal};

use crate::failure::{INTERRUPTED_STATUS, Stop};

#[derive(Clone)]
pub struct Interrupts {
    pending: watch::Sender<bool>,
}

impl Interrupts {
    pub fn listen() -> Result<Self, Stop> {
        let cannot = |cause| Stop::fatal(format!("Cannot listen for Ctrl-C: {cause}"));
        // On a thread of its own, since a query can keep every other one busy.
        let runtime = runtime::Builder::new_current_thread().enable_io().build().map_err(cannot)?;
        let handle = runtime.handle().clone();
        let _entered = handle.enter();
        #[cfg(unix)]
        let signals = signal::unix::signal(signal::unix::SignalKind::interrupt());
        #[cfg(windows)]
        let signals = signal::windows::ctrl_c();
        let mut signals = signals.map_err(cannot)?;
        let pending = watch::Sender::new(false);
        let interrupts = Self { pending: pending.clone() };
        let listen = async move {
            while signals.recv().await.is_some() {
                if pending.send_replace(true) {
                    process::exit(INTERRUPTED_STATUS.into());
                }
            }
        };
        thread::Builder::new().spawn(move || runtime.block_on(listen)).map_err(cannot)?;
        Ok(interrupts)
    }

    /// From now on, SIGTERM counts as a first Ctrl-C.
    pub fn include_termination(&self) -> Result<(), Stop> {
        #[cfg(unix)]
        {
            let mut signals = signal::unix::signal(signal::unix::SignalKind::terminate())
                .map_err(|cause| Stop::fatal(format!("Cannot listen for SIGTERM: {cause}")))?;
            let pending = self.pending.clone();
            tokio::spawn(async move { signals.recv().await.map(|()| pending.send_replace(true)) });
        }
        Ok(())
    }

    /// Ends at the next Ctrl-C, or at once if one is unanswered.
    pub async fn next(&self) {
        let _ = self.allow(std::future::pending::<()>()).await;
    }

    /// Awaits `work`, or drops it on Ctrl-C, which is how the library cancels.
    pub async fn allow<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        let mut pending = self.pending.subscribe();
        tokio::select! {
            biased;
            _ = pending.wait_for(|pending| *pending) => Err(Stop::Interrupted),
            done = work => Ok(done),
        }
    }

    /// Marks any Ctrl-C so far as answered.
    pub fn clear(&self) {
        self.pending.send_replace(false);
    }
}
