//! Worker processes on loopback.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use snowmelt::EngineBuilder;
use tempfile::TempDir;

pub const SECRET: &str = "only for the tests";

pub struct Workers {
    processes: Vec<(Child, SocketAddr)>,
    threads: usize,
    directory: TempDir,
}

impl Workers {
    pub fn start(count: usize, threads: usize) -> Self {
        let mut workers =
            Self { processes: Vec::new(), threads, directory: TempDir::new().unwrap() };
        for index in 0..count {
            // On Linux, an address of its own keeps its port from others while it is down.
            let host = if cfg!(target_os = "linux") { rand::random_range(2..=254) } else { 1 };
            let process = workers.spawn(index, ([127, 0, 0, host], 0).into());
            workers.processes.push(process);
        }
        workers
    }

    fn spawn(&self, index: usize, address: SocketAddr) -> (Child, SocketAddr) {
        let mut child = Command::new(env!("CARGO_BIN_EXE_test-worker"))
            .args([SECRET, &address.to_string(), &self.threads.to_string()])
            .arg(self.directory_of(index))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let address = lines.next().and_then(|line| line.unwrap().parse().ok());
        (child, address.expect("the worker did not start"))
    }

    pub fn directory_of(&self, index: usize) -> PathBuf {
        self.directory.path().join(index.to_string())
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.processes.iter().map(|(_, address)| *address).collect()
    }

    pub fn serve(&self, engine: EngineBuilder) -> EngineBuilder {
        engine.cluster(self.addresses(), SECRET)
    }

    pub fn kill(&mut self, index: usize) {
        let (child, _) = &mut self.processes[index];
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    pub fn revive(&mut self, index: usize) {
        self.processes[index] = self.spawn(index, self.processes[index].1);
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        (0..self.processes.len()).for_each(|index| self.kill(index));
    }
}
