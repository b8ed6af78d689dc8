//! The built `snowmelt`, run as a user would run it.

mod cluster;
mod example;
mod formats;
mod kills;
mod process;
mod refresh;
mod run;
#[cfg(unix)]
mod serve;
mod upkeep;
