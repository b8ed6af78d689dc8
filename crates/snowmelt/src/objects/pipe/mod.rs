//! Pipes: a COPY that is run for each new file, or for the rows that come through a channel.

mod channels;
mod ddl;
mod ddl_text;
mod run;
mod show;
mod streamed;

pub use self::channels::{Inlet, show_channels};
pub use self::ddl::{create_pipe, set_pipe_options};
pub use self::ddl_text::pipe_text;
pub use self::run::{copy_of, has_settled, reads_bucket, run_pipe};
pub use self::show::{as_pipe, pipe_status, show_pipes};
pub use self::streamed::append_json;
