//! A worker process for the tests: `test-worker SECRET ADDRESS THREADS DIRECTORY`. It prints its
//! address, and ends with its standard input.

use std::{env, io};

use snowmelt::Worker;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, secret, address, threads, directory] = &Vec::from_iter(env::args())[..] else {
        return Err("expected a secret, an address, a number of threads and a directory".into());
    };
    let builder = Worker::builder(secret).listen(address.parse()?).threads(threads.parse()?);
    let worker = builder.directory(directory).bind().await?;
    println!("{}", worker.address());
    let orphaned = tokio::task::spawn_blocking(|| io::stdin().lines().count());
    Ok(worker.run_until(async { drop(orphaned.await) }).await?)
}
