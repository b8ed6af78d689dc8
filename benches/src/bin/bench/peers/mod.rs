//! The other engines. Each is a child process that answers lines of text, and times itself.

pub mod dbsp;
pub mod duckdb;
pub mod postgres;

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use crate::Result;
use crate::process::take_peak_memory;

struct Peer {
    child: Child,
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
}

impl Peer {
    fn start(command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
        Ok(Self { child, input: BufWriter::new(input), output: BufReader::new(output) })
    }

    fn ask(&mut self, request: &str) -> Result<String> {
        writeln!(self.input, "{request}")?;
        self.input.flush()?;
        self.read_line()
    }

    fn read_line(&mut self) -> Result<String> {
        Ok((&mut self.output).lines().next().ok_or("the peer has ended")??)
    }

    fn take_peak_memory(&self) -> Option<u64> {
        take_peak_memory(self.child.id())
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
