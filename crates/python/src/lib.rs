//! The native half of the Python package. The other half, in `python/snowmelt`, is all that users see.
//!
//! No engine work runs on a Python thread: a call hands it to a runtime, and waits without the GIL. If Ctrl-C ends
//! the wait, the work is dropped, which cancels it.
#![cfg(feature = "module")]

mod engine;
mod procedure;
mod session;
mod table;
mod waiting;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::engine::{Engine, Server};
    #[pymodule_export]
    use crate::procedure::end_procedures;
    #[pymodule_export]
    use crate::session::{Session, Subscription};
    #[pymodule_export]
    use crate::table::Table;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python, arguments: Vec<OsString>) -> u8 {
        py.detach(|| snowmelt_cli::main(arguments))
    }
}
