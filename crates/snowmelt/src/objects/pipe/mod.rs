//! Pipes: a COPY that is run for each new file.

mod ddl;
mod ddl_text;
mod run;
mod show;

pub use self::ddl::{create_pipe, set_pipe_options};
pub use self::ddl_text::pipe_text;
pub use self::run::{copy_of, has_settled, reads_bucket, run_pipe};
pub use self::show::{as_pipe, pipe_status, show_pipes};
