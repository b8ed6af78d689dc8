//! A file for each command.

mod backup;
mod check;
mod refresh;
mod run;
mod serve;
mod shell;
mod worker;

pub use backup::backup;
pub use check::check;
pub use refresh::refresh;
pub use run::run;
pub use serve::serve;
pub use shell::shell;
pub use worker::worker;
