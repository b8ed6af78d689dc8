//! Starts the binary in a scratch directory, and talks to it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub const CLOCK: &str = "2030-01-07T00:00:00Z";

/// The working directory of each process that it starts.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn start(&self, arguments: &[&str]) -> Running {
        self.start_with_password(None, arguments)
    }

    pub fn start_with_password(&self, password: Option<&str>, arguments: &[&str]) -> Running {
        let child = Command::new(env!("CARGO_BIN_EXE_snowmelt"))
            .env_remove("SNOWMELT_PASSWORD")
            .envs(password.map(|password| ("SNOWMELT_PASSWORD", password)))
            .env("SNOWMELT_CLUSTER_SECRET", "only for the tests")
            .args(arguments)
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn();
        Running(child.unwrap())
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        self.start(arguments).finish()
    }
}

pub struct Running(Child);

impl Running {
    pub fn send(&mut self, text: impl AsRef<[u8]>) {
        self.0.stdin.as_mut().unwrap().write_all(text.as_ref()).unwrap();
    }

    pub fn answer(&mut self) -> Value {
        serde_json::from_str(&read_line(self.0.stdout.as_mut().unwrap())).unwrap()
    }

    pub fn notice(&mut self) -> String {
        read_line(self.0.stderr.as_mut().unwrap())
    }

    pub fn stop_reading(&mut self) {
        self.0.stdout = None;
    }

    /// Sends a signal such as INT, and waits with standard input still open.
    #[cfg(unix)]
    pub fn signal(mut self, name: &str) -> Finished {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let _input = self.0.stdin.take();
        self.finish()
    }

    pub fn kill(mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }

    /// Gives what it had printed, and whether it had yet to succeed.
    pub fn kill_and_read(mut self) -> (String, bool) {
        self.0.kill().unwrap();
        let output = self.0.wait_with_output().unwrap();
        (String::from_utf8(output.stdout).unwrap(), !output.status.success())
    }

    pub fn finish(self) -> Finished {
        let output = self.0.wait_with_output().unwrap();
        Finished {
            status: output.status.code().expect("a signal ended the process"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// Reads nothing beyond the line, so that `finish` gets the rest.
fn read_line(pipe: impl Read) -> String {
    let mut line = String::new();
    BufReader::with_capacity(1, pipe).read_line(&mut line).unwrap();
    line
}

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{:.4000}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in {:?}", self.stderr);
        self
    }

    pub fn answers(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The `rows` of each answer, which are null for a failure.
    pub fn rows(&self) -> Value {
        self.answers().iter().map(|answer| answer["rows"].clone()).collect()
    }
}
