//! A file for each command.

mod refresh;
mod run;
mod serve;
mod shell;

pub use refresh::refresh;
pub use run::run;
pub use serve::serve;
pub use shell::shell;
