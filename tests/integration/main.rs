//! Snowmelt's behaviour, through SQL and the public API. One binary, since each links DataFusion.

mod sql_files;
mod support;
