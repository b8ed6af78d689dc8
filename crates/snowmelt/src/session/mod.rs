//! What a statement works with: its session, its transaction, and the way from names to objects.
//!
//! Every handler is a function of a [`context::StatementContext`]. A client's statement, a call of the
//! library, a task and a pipe all have one, and all find objects through [`resolve`].

mod commit_guard;
pub mod context;
pub mod custom_refresh;
pub mod deadline;
pub mod details;
pub mod disclosure;
pub mod login;
pub mod native;
pub mod parameters;
pub mod queries;
pub mod resolve;
pub mod resolver;
pub mod results;
pub mod rules;
pub mod running;
pub mod services;
pub mod settings;
pub mod sources;
pub mod stage_source;
pub mod state;
pub mod status;
pub mod store_access;
pub mod streams;
pub mod tasks;
mod temporary;
pub mod time_travel;
pub mod transaction;
pub mod transfer;
pub mod value;
pub mod variables;
pub mod watcher;
