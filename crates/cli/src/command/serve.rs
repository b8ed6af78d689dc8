//! `snowmelt serve`: the server, and the scheduler, until a signal stops them.

use snowmelt_server::{Limits, Listener, Server, Settings, Tls};

use crate::arguments::ServeArguments;
use crate::failure::{Stop, tell};
use crate::interrupts::Interrupts;
use crate::{database, environment};

/// The server's own files, within the database's directory.
pub const DIRECTORY: &str = "server";

fn settings(arguments: &ServeArguments) -> Result<Settings, Stop> {
    let files = arguments.tls_cert.clone().zip(arguments.tls_key.clone());
    let files = files.map(|(certificate, key)| Tls::Files { certificate, key });
    Ok(Settings {
        address: arguments.listen,
        directory: arguments.db.join(DIRECTORY),
        password: environment::password()?,
        tls: files.or(arguments.tls.then_some(Tls::Generated)),
        allows_plain_http: arguments.allow_plain_http,
        host_names: arguments.host_name.clone(),
        limits: Limits {
            request_bytes: arguments.max_request,
            upload_bytes: arguments.max_upload,
            connections: arguments.max_connections as usize,
            result_bytes: arguments.max_results,
        },
    })
}

pub async fn serve(arguments: ServeArguments, interrupts: &Interrupts) -> Result<(), Stop> {
    interrupts.include_termination()?;
    let listener = Listener::bind(settings(&arguments)?).await?;
    let url = listener.url();
    let builder =
        database::builder(&database::serving(&url), Some(&arguments.db), &arguments.engine)?;
    let engine = interrupts
        .allow(
            builder.confine_files(arguments.allow_dir).confine_hosts(arguments.allow_host).open(),
        )
        .await??;
    let server = match Server::new(listener, engine.clone()) {
        Ok(server) => server,
        Err(failure) => return database::close(engine, Err(failure.into())).await,
    };
    if let Some(password) = &server.generated_password {
        tell(format!("The password of the user admin, which is shown only this once: {password}"));
    }
    if let Some(path) = &server.authority {
        tell(format!("For https, clients have to trust {}", path.display()));
    }
    tell(format!("Listening on {url}"));
    server.run(interrupts.next()).await;
    database::close(engine, Ok(())).await
}
