//! Follows PostgreSQL by logical replication.
//!
//! The invariant: after each commit here, all the mirrors of a source equal their tables as of one place in
//! PostgreSQL's log, and that place is stored in the same commit. PostgreSQL hears of a place only after that.
//!
//! The log says nothing of DDL. So each table has a *stamp*, a digest of all that could change its rows
//! unannounced, which is checked before every commit. A mirror that the log cannot account for is *stale*. It is
//! copied again from a snapshot while the others catch up with that snapshot, and all commit together.
//!
//! This crate is internal; programs use `snowmelt`.

mod changes;
mod connection;
mod copy;
mod follower;
mod login;
mod mirror;
mod pgoutput;
mod reader;
mod slot;
mod stream;
mod tables;
mod values;

pub use self::follower::{Batch, Follower};
pub use self::login::Link;
pub use self::slot::{drop_slot, retained_bytes};

fn malformed() -> snowmelt_types::Error {
    snowmelt_remote::unavailable(
        "The server's answer does not follow PostgreSQL's protocol.".into(),
        [],
    )
}
