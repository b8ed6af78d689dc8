//! A folder for each kind of object, and beside them what the kinds share.
//!
//! In a kind's folder, `ddl` has CREATE and ALTER, `show` has SHOW and DESCRIBE, and `ddl_text` writes
//! the statement that would create an object again.

pub mod access;
pub mod account;
pub mod activity;
pub mod alert;
mod comment;
pub mod container;
pub mod ddl_text;
pub mod drop;
pub mod dynamic_table;
pub mod external_table;
pub mod file_format;
pub mod iceberg;
pub mod information_schema;
pub mod listing;
pub mod messages;
pub mod pipe;
pub mod pipeline;
pub mod policy;
pub mod routine;
pub mod sequence;
pub mod source;
pub mod stage;
pub mod stream;
pub mod table;
pub mod table_function;
pub mod tag;
pub mod task;
pub mod view;
