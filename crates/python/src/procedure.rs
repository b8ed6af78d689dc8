//! Python functions as procedures. Each call has a thread of its own, which must be done before Python exits.

use std::error::Error;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use pyo3::prelude::*;
use snowmelt::{Answer, EngineBuilder};

use crate::session::{self, Session};
use crate::table::Table;
use crate::waiting::{Cause, wait};

/// Each call holds a clone.
static CALLS: LazyLock<Arc<()>> = LazyLock::new(Arc::default);
static IS_EXITING: AtomicBool = AtomicBool::new(false);

type Outcome = Result<Answer, Box<dyn Error + Send + Sync>>;

/// `body` takes a session and the arguments, and gives a table.
pub fn builder(name: String, body: Py<PyAny>) -> EngineBuilder {
    let body = Arc::new(body);
    snowmelt::Engine::builder().procedure(name, move |session, arguments| {
        let (body, (handle, mut jobs), counted) = (body.clone(), Session::new(), CALLS.clone());
        let called = tokio::task::spawn_blocking(move || {
            let _counted = counted;
            let attached = || Python::try_attach(|py| call(body.bind(py), handle, arguments));
            (!IS_EXITING.load(SeqCst)).then(attached).flatten()
        });
        Box::pin(async move {
            let serving = async {
                session::serve(session, &mut jobs).await;
                drop(jobs);
                std::future::pending().await
            };
            tokio::select! {
                outcome = called => outcome?.ok_or("Python is shutting down.")?,
                never = serving => never,
            }
        })
    })
}

/// A statement's failure that the function does not catch stays as it was.
fn call(body: &Bound<PyAny>, session: Session, arguments: Answer) -> Outcome {
    let returned = body.call1((session, Table(arguments)));
    returned.and_then(|it| Ok(it.cast::<Table>()?.get().0.clone())).map_err(|error| {
        Cause::of(error.value(body.py())).map_or_else(|| error.to_string().into(), Into::into)
    })
}

/// Waits for the calls under way, and lets no other begin.
#[pyfunction]
pub fn end_procedures(py: Python) -> PyResult<()> {
    IS_EXITING.store(true, SeqCst);
    while Arc::strong_count(&CALLS) > 1 {
        wait(py, async {
            tokio::time::sleep(Duration::from_millis(5)).await;
            Ok(())
        })?;
        py.check_signals()?;
    }
    Ok(())
}
