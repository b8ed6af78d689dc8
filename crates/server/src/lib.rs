//! Serves an engine over Snowflake's driver protocol and SQL API, with metrics and a console.
//!
//! `net` accepts connections and bounds what they send, and `access` says who gets in. A protocol
//! (`driver`, `sql_api`) turns a request into one of `jobs`, and `wire` writes its result.
//!
//! The invariant: a statement belongs to its job, never to a connection. A lost connection neither
//! ends it nor, when the request is sent again, repeats it.
//!
//! This crate is internal; programs use `snowmelt`.

mod access;
mod client;
mod console;
mod context;
mod driver;
mod failure;
mod jobs;
mod metrics;
mod net;
mod private_file;
mod refresh;
mod rest_catalog;
mod server;
mod settings;
mod sql_api;
mod streaming;
mod wire;

pub use client::{Client, RemoteAnswer, RemoteSession};
pub use failure::{Failure, MessageParts};
pub use refresh::{Refreshed, RefreshedTable};
pub use server::{Listener, Server};
pub use settings::{Limits, Settings, Tls};
pub use wire::{Bindings, bound_values};
