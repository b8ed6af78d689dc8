//! Workers in other processes.
//!
//! A *coordinator* has a [link](links) to each [`Host`], over which it sends what it would send to
//! threads of its own. For as long as those links are up, the hosts are in a [session], and form one
//! timely cluster over a [mesh] of further connections.
//!
//! The invariant: if any connection or thread of a session ends, all of them do. So no dataflow goes
//! on without a worker, and all that outlives a session is checkpoints.

mod directory;
mod handshake;
mod host;
mod links;
mod mesh;
mod prefilters;
mod session;
mod wire;

use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, ErrorKind, Result};

pub use self::handshake::Secret;
pub use self::host::{Host, HostOptions};
pub(crate) use self::links::Links;
pub use prefilters::Prefilters;

/// Where the worker processes are. They must reach each other by the same addresses.
#[derive(Clone, Debug)]
pub struct Cluster {
    addresses: Vec<String>,
    secret: Secret,
}

impl Cluster {
    pub fn new(addresses: Vec<String>, secret: Secret) -> Result<Self> {
        if addresses.is_empty() {
            return Err(Error::invalid("A cluster needs the address of at least one worker."));
        }
        for (at, address) in addresses.iter().enumerate() {
            let port = address.rsplit_once(':').filter(|(host, _)| !host.is_empty());
            if port.is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
                let problem =
                    format!("'{address}' is not a host and a port, such as 10.0.0.5:8086.");
                return Err(Error::invalid(problem));
            } else if addresses[..at].contains(address) {
                return Err(Error::invalid(format!("The worker {address} is listed twice.")));
            }
        }
        Ok(Self { addresses, secret })
    }
}

/// What another process makes a plan from, since a plan holds code and cannot be sent itself.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Recipe {
    /// Names the directory of its state.
    pub table: u64,
    /// For the host's planner.
    pub bytes: Vec<u8>,
}

fn unavailable(problem: String) -> Error {
    Error::new(ErrorKind::Unavailable, problem)
}
