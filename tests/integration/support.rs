//! A database on disk with a simulated clock, which a test can reopen.

use std::time::{Duration, SystemTime};

use snowmelt::{Engine, EngineBuilder};
use tempfile::TempDir;

/// Monday, 7 January 2030, at midnight.
const START: Duration = Duration::from_secs(1_893_974_400);

pub fn simulated() -> EngineBuilder {
    Engine::builder().simulated_clock(SystemTime::UNIX_EPOCH + START).workers(2)
}

pub struct Database {
    pub engine: Engine,
    pub directory: TempDir,
}

impl Database {
    pub async fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self { engine: simulated().directory(directory.path()).open().await.unwrap(), directory }
    }

    pub async fn restart(&mut self, workers: usize) {
        self.engine.close().await.unwrap();
        let builder = simulated().directory(self.directory.path()).workers(workers);
        self.engine = builder.open().await.unwrap();
    }
}
