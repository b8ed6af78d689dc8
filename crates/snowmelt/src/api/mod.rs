//! All that is public. It only wraps the other modules, and shows none of their types.
//!
//! An `async fn` is compiled into each crate that awaits it, with all that it awaits in turn. So public
//! methods await a plain function that returns a boxed future, and the engine is compiled once.

pub mod changes;
pub mod channel;
pub mod check;
pub mod engine;
pub mod error;
pub mod login;
pub mod memory;
mod open;
mod options;
mod procedure;
pub mod report;
pub mod rows;
pub mod session;
pub mod statement;
pub mod status;
pub mod transfer;
pub mod worker;
