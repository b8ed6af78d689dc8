//! A PostgreSQL server of the benchmark's own. Its programs have to be on the PATH, and refuse to run as root.

use std::net::TcpListener;
use std::process::Command;

use tempfile::TempDir;

use crate::{Options, Result};

pub const PASSWORD: &str = "only a benchmark";

pub struct Postgres {
    directory: TempDir,
    pub port: u16,
}

impl Postgres {
    pub fn start(options: &Options) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let server = Self { directory: options.directory()?, port };
        let [password, log] = ["password", "log"]
            .map(|name| server.directory.path().join(name).display().to_string());
        std::fs::write(&password, PASSWORD)?;
        server.run(
            "initdb",
            &["-N", "-U", "postgres", "-A", "scram-sha-256", "--pwfile", &password],
        )?;
        let settings = "-c wal_level=logical -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c shared_buffers=1GB -c max_wal_size=8GB";
        server.run("pg_ctl", &["start", "-l", &log, "-o", settings]).map(|_| server)
    }

    pub fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("PGDATA", self.directory.path().join("data"))
            .env("PGPORT", self.port.to_string());
        command.envs([
            ("PGHOST", "127.0.0.1"),
            ("PGUSER", "postgres"),
            ("PGPASSWORD", PASSWORD),
            ("PGTZ", "UTC"),
        ]);
        command
    }

    /// Gives what it prints.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let output = self
            .command(program, arguments)
            .output()
            .map_err(|cause| format!("Cannot run {program}: {cause}"))?;
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout)?.trim().into()),
            false => {
                Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr)).into())
            }
        }
    }

    pub fn sql(&self, sql: &str) -> Result<String> {
        self.run("psql", &["-XAtc", sql])
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.run("pg_ctl", &["stop", "-m", "immediate"]).ok();
    }
}
