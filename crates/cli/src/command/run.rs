//! `snowmelt run`. Without a server, nothing happens in the background, so a script does the same every time.

use crate::arguments::RunArguments;
use crate::connection::Connection;
use crate::failure::Stop;
use crate::interrupts::Interrupts;
use crate::runner::Runner;
use crate::source::ScriptSource;

pub async fn run(arguments: RunArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    let RunArguments { sources, session, keep_going, .. } = arguments;
    sources.iter().try_for_each(ScriptSource::check)?;
    let connection = interrupts.allow(Connection::open("run", session, false)).await??;
    let outcome = async {
        let mut runner = Runner::new(&connection, interrupts).await?;
        let outcome = runner.run_scripts(&sources, keep_going).await;
        runner.end().await;
        outcome
    }
    .await;
    connection.close(outcome).await
}
