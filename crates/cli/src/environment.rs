//! Secrets, which come from the environment since any user can see a process's arguments.

use std::env::{self, VarError};

use crate::failure::Stop;

pub fn password() -> Result<Option<String>, Stop> {
    variable("SNOWMELT_PASSWORD")
}

pub fn cluster_secret() -> Result<String, Stop> {
    let missing = || Stop::fatal("Give the cluster's secret in SNOWMELT_CLUSTER_SECRET.");
    variable("SNOWMELT_CLUSTER_SECRET")?.ok_or_else(missing)
}

fn variable(name: &str) -> Result<Option<String>, Stop> {
    match env::var(name) {
        Ok(value) => Ok(Some(value)),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Stop::fatal(format!("{name} is not UTF-8."))),
    }
}
