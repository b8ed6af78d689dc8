//! Dynamic tables as a library: write a SELECT and a target lag, and Snowmelt keeps the result
//! current at the cost of what changed.
//!
//! An [`Engine`] is an open database. A [`Session`] runs SQL in Snowflake's dialect, appends Arrow
//! batches, and refreshes dynamic tables. Everything is asynchronous and needs a tokio runtime.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> snowmelt::Result<()> {
//! let engine = snowmelt::Engine::builder().open().await?;
//! let mut session = engine.session();
//! session
//!     .execute(
//!         "CREATE TABLE sales (shop STRING, cents INT);
//!          INSERT INTO sales VALUES ('north', 250), ('south', 100);
//!          CREATE DYNAMIC TABLE takings TARGET_LAG = '1 hour' AS
//!              SELECT shop, SUM(cents) AS cents FROM sales GROUP BY shop;
//!          INSERT INTO sales VALUES ('north', 50);",
//!     )
//!     .await?;
//!
//! let report = session.refresh(&["takings"]).await?;
//! assert_eq!(report.tables[0].rows_read, 1);
//!
//! let answer = session.execute("SELECT cents FROM takings WHERE shop = 'north'").await?;
//! assert_eq!(answer.to_text()?, [[Some("300".to_owned())]]);
//! engine.close().await
//! # }
//! ```
//!
//! What this reference shows keeps working in later releases, but for the version of [`arrow`]. Hidden
//! items serve Snowmelt's own server, and may change.
//!
//! Snowmelt is not affiliated with Snowflake.
#![warn(missing_docs)]

mod api;
mod background;
mod dml;
mod execute;
mod objects;
mod session;

pub use api::changes::{Consumption, Subscription};
pub use api::channel::Channel;
#[doc(hidden)]
pub use api::channel::ChannelRequest;
pub use api::check::{CheckOutcome, CheckReport, Finding};
pub use api::engine::{Engine, EngineBuilder};
pub use api::error::{Error, Result};
#[doc(hidden)]
pub use api::memory::default_memory_limit;
pub use api::report::{RefreshReport, TableRefresh};
pub use api::rows::{Answer, Column, Rows, to_text};
pub use api::session::Session;
pub use api::statement::{Parameter, Script, Statement, StatementKind};
pub use api::status::SessionStatus;
#[doc(hidden)]
pub use api::transfer::{Download, Upload};
pub use api::worker::{Worker, WorkerBuilder};
pub use arrow;
pub use objects::dynamic_table::RefreshAction;
#[doc(hidden)]
pub use session::login::Login;
#[doc(hidden)]
pub use session::queries::censored;
#[doc(hidden)]
pub use session::results::TOKEN_COLUMNS;
pub use session::state::LoadProgress;
#[doc(hidden)]
pub use snowmelt_catalog::{ChannelAppend, ChannelRecord};
#[doc(hidden)]
pub use snowmelt_database::memory::{Budget, Held};
#[doc(hidden)]
pub use snowmelt_functions::parse_json;
#[doc(hidden)]
pub use snowmelt_sql::bind::function_names;
pub use snowmelt_types::{ErrorKind, Position};
#[doc(hidden)]
pub use snowmelt_types::{quote_identifier, sync_directory, used_bytes};

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
