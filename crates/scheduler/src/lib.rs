//! Given the graph of dynamic tables, their history and the time: what is due?
//!
//! This crate is internal; programs use `snowmelt`. It is pure: it reads no clock and does no I/O.
//!
//! A table with a target lag has a *period*, and is due at each multiple of it. Every period is 48
//! seconds times a power of two, so the ticks of a slow table are also ticks of each faster one,
//! and tables that are due together share one data timestamp and one refresh of their upstream.
//! A DOWNSTREAM table has no ticks of its own: it refreshes whenever a consumer does.
//!
//! Just before a refresh commits, a table is one period plus that refresh's duration out of date.
//! The period is chosen so that this stays within the lag.
//!
//! A task is due as its [`Timetable`] says.

mod agenda;
mod cron;
mod graph;
#[cfg(test)]
mod tests;
mod timetable;

pub use agenda::{Activity, Agenda, tick_after};
pub use cron::Cron;
pub use graph::{Graph, Lag, Node};
pub use timetable::Timetable;
