//! The two ways in which a dataflow goes wrong on a worker.
//!
//! An error belongs to a row and has its weight, so it is taken back when the row is. A fault is a
//! panic, a broken invariant or a bad file: the operators then drop all they are given, and only let
//! time pass.

use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::Entry;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, ErrorKind, Interrupt, Result};

/// Errors and their net weights, none of which is zero.
#[derive(Default, Serialize, Deserialize)]
pub struct Errors(HashMap<Error, i128>);

impl Errors {
    pub fn add(&mut self, error: Error, weight: i128) {
        match self.0.entry(error) {
            Entry::Occupied(entry) if *entry.get() == -weight => drop(entry.remove()),
            entry => *entry.or_default() += weight,
        }
    }

    pub fn absorb(&mut self, other: Self) {
        other.0.into_iter().for_each(|(error, weight)| self.add(error, weight));
    }

    /// The error to report: the same one however the rows were spread.
    pub fn first(&self) -> Option<&Error> {
        self.0.keys().min_by_key(|error| error.message())
    }
}

#[derive(Clone, Default)]
pub struct Health {
    fault: Rc<OnceCell<Error>>,
    errors: Rc<RefCell<Errors>>,
    /// Raised once the dataflow is dropped, which a worker hears of only between its steps.
    interrupt: Interrupt,
}

/// Whether no row is to blame.
pub fn is_fault(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Internal | ErrorKind::Cancelled)
}

impl Health {
    pub fn new(interrupt: Interrupt) -> Self {
        Self { interrupt, ..Self::default() }
    }

    /// Does `work` unless there has been a fault. Its failure or panic is one.
    pub fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        if self.fault.get().is_some() {
            return None;
        }
        // Whatever a panic leaves half done is never read again.
        let result = catch_unwind(AssertUnwindSafe(|| self.interrupt.within(work)));
        let result = result.unwrap_or_else(|panic| {
            Err(panic.downcast().map_or_else(|panic| Error::from_panic(&*panic), |error| *error))
        });
        result.map_err(|error| self.fault.set(error)).ok()
    }

    pub fn report(&self, error: Error, weight: i128) {
        self.errors.borrow_mut().add(error, weight);
    }

    /// Fails with the fault, if there has been one.
    pub fn check(&self) -> Result<()> {
        self.fault.get().cloned().map_or(Ok(()), Err)
    }

    /// The errors since the last call, or the fault.
    pub fn take_errors(&self) -> Result<Errors> {
        self.check().map(|()| self.errors.take())
    }
}
