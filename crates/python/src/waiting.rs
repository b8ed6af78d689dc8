//! Runs work away from Python, and turns its failure into an exception.

use std::sync::{LazyLock, mpsc};
use std::time::Duration;

use pyo3::prelude::*;
use tokio::runtime::Runtime;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// With the process that its threads are in.
static RUNTIME: LazyLock<(u32, std::io::Result<Runtime>)> =
    LazyLock::new(|| (std::process::id(), Runtime::new()));

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Failure(Box<(Arguments, Option<Cause>)>);

/// The engine's error, within the exception that was made of it.
#[pyclass(frozen)]
pub struct Cause(snowmelt::Error);

impl Cause {
    pub fn of(exception: &Bound<PyAny>) -> Option<snowmelt::Error> {
        Some(exception.getattr("_cause").ok()?.cast::<Self>().ok()?.get().0.clone())
    }
}

/// Those of `snowmelt._errors.from_engine`: the kind, the code, the SQLSTATE, the message, a hint, a position and a detail.
type Arguments =
    (String, String, String, String, Option<String>, Option<(u64, u64)>, Option<String>);

impl Failure {
    fn new(kind: &str, (code, sqlstate): (&str, &str), message: impl ToString) -> Self {
        let arguments =
            (kind.into(), code.into(), sqlstate.into(), message.to_string(), None, None, None);
        Self(Box::new((arguments, None)))
    }

    pub fn misuse(message: &str) -> Self {
        Self::new("Misuse", ("250002", "08003"), message)
    }

    pub fn closed() -> Self {
        Self::misuse("The session is closed.")
    }
}

impl From<snowmelt::Error> for Failure {
    fn from(error: snowmelt::Error) -> Self {
        let (hint, position) =
            (error.hint().map(String::from), error.position().map(|at| (at.line, at.column)));
        let arguments = (
            format!("{:?}", error.kind()),
            error.code().into(),
            error.sqlstate().into(),
            error.message().into(),
            hint,
            position,
            error.detail().map(String::from),
        );
        Self(Box::new((arguments, Some(Cause(error)))))
    }
}

impl From<snowmelt_server::Failure> for Failure {
    fn from(failure: snowmelt_server::Failure) -> Self {
        Self::new("Data", (&failure.code, &failure.sql_state), failure.message)
    }
}

impl From<snowmelt::arrow::error::ArrowError> for Failure {
    fn from(error: snowmelt::arrow::error::ArrowError) -> Self {
        Self::new("Data", ("100037", "22018"), error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| {
            let made = py
                .import("snowmelt._errors")
                .and_then(|it| it.call_method1("from_engine", *failure.0));
            made.map_or_else(|other| other, PyErr::from_value)
        })
    }
}

pub fn runtime() -> Result<&'static Runtime> {
    match &*RUNTIME {
        (process, _) if *process != std::process::id() => Err(Failure::misuse(
            "Snowmelt's threads do not survive a fork. Start processes by 'spawn' instead.",
        )),
        (_, runtime) => runtime
            .as_ref()
            .map_err(|cause| Failure::misuse(&format!("Cannot start threads: {cause}."))),
    }
}

pub fn wait<T: Send + 'static>(
    py: Python,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> PyResult<T> {
    let (sender, receiver) = mpsc::channel();
    let task = runtime()?.spawn(async move { sender.send(work.await).ok() });
    let outcome = py.detach(move || -> PyResult<_> {
        loop {
            match receiver.recv_timeout(SIGNAL_INTERVAL) {
                Ok(outcome) => return Ok(outcome),
                // A daemon thread may outlive the interpreter.
                Err(mpsc::RecvTimeoutError::Timeout) => {
                    Python::try_attach(|py| py.check_signals())
                        .transpose()
                        .inspect_err(|_| task.abort())?;
                }
                Err(_) => {
                    return Ok(Err(Failure::new(
                        "Internal",
                        ("000603", "XX000"),
                        "Internal error: the call panicked.",
                    )));
                }
            }
        }
    });
    Ok(outcome??)
}
