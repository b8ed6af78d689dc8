//! A file for each command.

mod refresh;
mod run;
mod shell;

pub use refresh::refresh;
pub use run::run;
pub use shell::shell;
