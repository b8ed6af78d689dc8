//! The command line's grammar. The doc comments here are the text of `--help`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, value_parser};
use tracing_subscriber::filter::LevelFilter;

use crate::output::Format;
use crate::quantity;
use crate::source::ScriptSource;

/// Dynamic tables on your own machine: write a SELECT and a target lag, and it stays current
#[derive(Parser)]
#[command(name = "snowmelt", version, args_conflicts_with_subcommands = true)]
struct CommandLine {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    shell: SessionArguments,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run SQL scripts, in the order given
    Run(RunArguments),
    /// Type statements, while dynamic tables refresh in the background (the default)
    Shell(SessionArguments),
    /// Refresh dynamic tables now, and print what was done
    Refresh(RefreshArguments),
    /// Serve Snowflake's drivers and SQL API, and a console, while the scheduler runs
    Serve(ServeArguments),
    /// Hold a share of the state of dynamic tables, for a process that has --cluster
    Worker(WorkerArguments),
    /// Verify a database's files, and that each dynamic table equals its query
    Check(CheckArguments),
    /// Copy a database to a new directory
    Backup(BackupArguments),
}

#[derive(Args)]
pub struct RunArguments {
    /// A script, or - for standard input, which is also read if nothing else is given
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Statements to run; may be repeated, and mixed with files
    #[arg(short = 'c', long = "command", value_name = "SQL", allow_hyphen_values = true)]
    texts: Vec<String>,
    /// The files and texts together, in the order given.
    #[arg(skip)]
    pub sources: Vec<ScriptSource>,
    #[command(flatten)]
    pub session: SessionArguments,
    /// Go on after a statement fails
    #[arg(long)]
    pub keep_going: bool,
}

#[derive(Args)]
pub struct SessionArguments {
    /// The database directory, created if need be [default: a temporary one]
    #[arg(long, value_name = "DIR")]
    pub db: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerArguments,
    /// Who logs in to the server [default: admin, or whose token the password is]
    #[arg(long, value_name = "NAME", requires = "url", conflicts_with = "db")]
    pub user: Option<String>,
    #[command(flatten)]
    pub common: CommonArguments,
}

#[derive(Args)]
pub struct ServerArguments {
    /// A server to use in place of a directory, whose password is in SNOWMELT_PASSWORD
    #[arg(long, value_name = "URL", value_parser = url)]
    #[arg(conflicts_with_all = ["db", "clock", "Resources", "cluster", "map_url", "cloud_identity", "strict"])]
    pub url: Option<String>,
    /// The certificate authority to trust for https [default: the system's]
    #[arg(long, value_name = "FILE", requires = "url", conflicts_with = "db")]
    pub ca_cert: Option<PathBuf>,
}

#[derive(Args)]
pub struct RefreshArguments {
    /// A dynamic table, named as in SQL
    #[arg(value_name = "NAME", required = true)]
    pub names: Vec<String>,
    /// The database directory, which must exist
    #[arg(long, value_name = "DIR", required_unless_present = "url")]
    pub db: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerArguments,
    /// How long to wait while another process holds the database, such as 30s
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = quantity::duration)]
    #[arg(conflicts_with = "url")]
    pub lock_timeout: Duration,
    #[command(flatten)]
    pub common: CommonArguments,
}

#[derive(Args)]
#[command(
    after_help = "The user is admin. The password comes from SNOWMELT_PASSWORD, or is generated."
)]
pub struct ServeArguments {
    /// The database directory, created if need be
    #[arg(long, value_name = "DIR")]
    pub db: PathBuf,
    /// The address and port to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8085", value_parser = address)]
    pub listen: SocketAddr,
    /// Also take https, with a certificate authority that is generated once
    #[arg(long)]
    pub tls: bool,
    /// Also take https, with this certificate chain in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// A name or address that clients reach the server by; may be repeated
    #[arg(long, value_name = "NAME")]
    pub host_name: Vec<String>,
    /// Let other machines connect without TLS
    #[arg(long)]
    pub allow_plain_http: bool,
    /// A directory whose files SQL may read and write; may be repeated [default: none]
    #[arg(long, value_name = "DIR")]
    pub allow_dir: Vec<PathBuf>,
    /// A host that SQL may reach, such as minio:9000 or *.amazonaws.com; may be repeated [default: none]
    #[arg(long, value_name = "HOST[:PORT]")]
    pub allow_host: Vec<String>,
    /// The largest request, after decompression
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = quantity::size)]
    pub max_request: usize,
    /// The largest file that a PUT can send
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_parser = quantity::size)]
    pub max_upload: usize,
    /// The size of all kept results, in memory and on disk, and so the largest result
    #[arg(long, value_name = "SIZE", default_value = "16GiB", value_parser = quantity::size)]
    pub max_results: usize,
    /// The most connections at once
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_connections: u32,
    /// off, error, warn, info, or debug for each request and statement
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
    #[command(flatten)]
    pub engine: EngineArguments,
}

#[derive(Args)]
#[command(after_help = "The cluster's secret comes from SNOWMELT_CLUSTER_SECRET.")]
pub struct WorkerArguments {
    /// The address and port to listen on. Any but loopback needs a private network
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8086", value_parser = address)]
    pub listen: SocketAddr,
    /// Where to keep checkpoints and spilled state [default: a temporary directory]
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// The number of threads that maintain dynamic tables
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub threads: Option<u16>,
    /// The memory that the worker may use, such as 512MB or 4GiB
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    pub memory_limit: Option<usize>,
    /// off, error, warn or info
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

#[derive(Args)]
pub struct CheckArguments {
    #[command(flatten)]
    pub database: ExistingDatabase,
    /// How the findings are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
}

#[derive(Args)]
pub struct BackupArguments {
    /// A directory that is new or empty
    #[arg(value_name = "TARGET")]
    pub target: PathBuf,
    #[command(flatten)]
    pub database: ExistingDatabase,
}

#[derive(Args)]
pub struct ExistingDatabase {
    /// The database directory, which must exist
    #[arg(long, value_name = "DIR")]
    pub db: PathBuf,
    /// How long to wait while another process holds the database, such as 30s
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = quantity::duration)]
    pub lock_timeout: Duration,
    #[command(flatten)]
    pub resources: Resources,
}

#[derive(Args)]
pub struct CommonArguments {
    #[command(flatten)]
    pub engine: EngineArguments,
    /// How answers are printed
    #[arg(long, value_enum, default_value_t = Format::Table)]
    pub format: Format,
}

#[derive(Args)]
pub struct EngineArguments {
    /// Use a simulated clock that starts here, such as 2030-01-07T00:00:00Z
    #[arg(long, value_name = "TIMESTAMP", value_parser = quantity::timestamp)]
    pub clock: Option<SystemTime>,
    #[command(flatten)]
    pub resources: Resources,
    /// The `snowmelt worker`s that maintain dynamic tables; their secret is in SNOWMELT_CLUSTER_SECRET
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',')]
    pub cluster: Vec<String>,
    /// A directory that stands for a cloud URL, such as s3://bucket/raw=./raw; may be repeated
    #[arg(long, value_name = "URL=DIR", value_parser = mapping)]
    pub map_url: Vec<(String, PathBuf)>,
    /// Let integrations use this machine's identity on AWS, from the environment or the metadata address
    #[arg(long)]
    pub cloud_identity: bool,
    /// Refuse what Snowflake would refuse, such as a missing warehouse or a lag under a minute
    #[arg(long)]
    pub strict: bool,
}

#[derive(Args)]
pub struct Resources {
    /// The number of threads that maintain dynamic tables, and that a query uses
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    pub workers: Option<u16>,
    /// The memory that the engine may use, such as 512MB or 4GiB
    #[arg(long, value_name = "SIZE", value_parser = quantity::size)]
    pub memory_limit: Option<usize>,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text =
        text.strip_prefix("localhost:").map_or(text.into(), |port| format!("127.0.0.1:{port}"));
    text.parse().map_err(|_| "expected an address and a port, such as 127.0.0.1:8085")
}

fn url(text: &str) -> Result<String, &'static str> {
    let has_scheme = text.starts_with("http://") || text.starts_with("https://");
    has_scheme.then(|| text.into()).ok_or("expected a URL such as http://127.0.0.1:8085")
}

/// A URL may hold `=`, as partitions do, so the last one divides.
fn mapping(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (url, directory) = text.rsplit_once('=').ok_or("write it as s3://bucket/path=DIR")?;
    Ok((url.into(), directory.into()))
}

/// Ends the process if the arguments are wrong, or ask for help.
pub fn parse(arguments: Vec<std::ffi::OsString>) -> Command {
    let matches = CommandLine::command().get_matches_from(arguments);
    let line = CommandLine::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut command = line.command.unwrap_or(Command::Shell(line.shell));
    if let (Command::Run(run), Some((_, matches))) = (&mut command, matches.subcommand()) {
        run.sources = sources_in_order(run, matches);
    }
    command
}

fn sources_in_order(run: &RunArguments, matches: &ArgMatches) -> Vec<ScriptSource> {
    let places = |id| matches.indices_of(id).into_iter().flatten();
    let files = run.files.iter().map(|path| match path.to_str() {
        Some("-") => ScriptSource::StandardInput,
        _ => ScriptSource::File(path.clone()),
    });
    let texts = run.texts.iter().cloned().zip(1..);
    let texts = texts.map(|(text, number)| ScriptSource::Text { text, number });
    let mut sources: Vec<_> =
        places("files").zip(files).chain(places("texts").zip(texts)).collect();
    if sources.is_empty() {
        return vec![ScriptSource::StandardInput];
    }
    sources.sort_by_key(|(place, _)| *place);
    sources.into_iter().map(|(_, source)| source).collect()
}
