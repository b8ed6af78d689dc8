//! Stages, and the statements on their files.

mod copy_history;
mod ddl;
mod ddl_text;
mod evolution;
mod infer;
mod load;
mod locate;
mod query;
mod registration;
mod show;
mod transfer;
mod unload;
mod validate;

pub use self::copy_history::{copy_history, copy_outcomes, copy_records};
pub use self::ddl::{alter_file_object, apply_settings, commented, create_register, create_stage};
pub use self::ddl_text::stage_text;
pub use self::evolution::{evolution, evolve};
pub use self::infer::infer_schema;
pub use self::load::{
    Moved, Outcome, Pending, columns as load_columns, copy_into_table, forget_removed, load_files,
    prepare_load, status_word, unread,
};
pub use self::locate::{absolute_url, locate};
pub use self::query::read_staged_files;
pub use self::registration::refresh_register;
pub use self::show::{as_stage, describe_stage_or_format, is_in_bucket, show_stages};
pub use self::transfer::{
    compression_of, get_files, leave_get_to_caller, leave_put_to_caller, list_files, local_files,
    put_files, remove_files,
};
pub use self::unload::unload;
pub use self::validate::validate_past_load;
