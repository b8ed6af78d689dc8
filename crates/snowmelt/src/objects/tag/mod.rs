//! Tags, which are recorded and shown back.

mod ddl;
mod show;
mod values;

pub use self::ddl::{alter_tag, create_tag};
pub use self::show::{show_tags, tag_text, value_clauses};
pub use self::values::{check_tags, get_tag, set_tags, tag_references};
