//! The built `snowmelt`, run as a user would run it.

mod example;
mod formats;
mod process;
mod refresh;
mod run;
#[cfg(unix)]
mod serve;
