//! What the operator decides, and the limits that are fixed. docs/server.md states them all.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

pub struct Settings {
    pub address: SocketAddr,
    /// Where the server keeps its own files.
    pub directory: PathBuf,
    /// Without one, the stored hash stands, or else a password is generated.
    pub password: Option<String>,
    pub tls: Option<Tls>,
    /// Whether other machines may connect without TLS.
    pub allows_plain_http: bool,
    /// The names that clients reach the server by, beyond `localhost` and its address.
    pub host_names: Vec<String>,
    pub limits: Limits,
}

pub enum Tls {
    Generated,
    Files { certificate: PathBuf, key: PathBuf },
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// After decompression.
    pub request_bytes: usize,
    pub upload_bytes: usize,
    pub connections: usize,
    /// Of all the results that are kept or being computed.
    pub result_bytes: usize,
}

impl Limits {
    pub const DEFAULT: Self = Self {
        request_bytes: 64 << 20,
        upload_bytes: 1 << 30,
        connections: 512,
        result_bytes: 16 << 30,
    };
}

pub const LOGIN_BYTES: usize = 64 << 10;
pub const MAX_SESSIONS: usize = 4096;
pub const MAX_RUNNING: usize = 1024;

/// How long a connection may send nothing, between requests or within one.
pub const SILENCE: Duration = Duration::from_secs(30);
/// How long a request waits for its statement. Drivers give up on a socket after a minute.
pub const PATIENCE: Duration = Duration::from_secs(45);
pub const SESSION_IDLE: Duration = Duration::from_secs(4 * 3600);
pub const TOKEN_LIFE: Duration = Duration::from_secs(12 * 3600);
pub const RESULT_LIFE: Duration = Duration::from_secs(24 * 3600);
/// How long statements get to finish when the server stops.
pub const GRACE: Duration = Duration::from_secs(5);
