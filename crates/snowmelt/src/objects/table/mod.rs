//! Tables, and the columns and keys of every relation.

mod alter;
mod columns;
mod ddl;
mod ddl_text;
mod show;
mod show_columns;
mod template;

pub use self::alter::alter_table;
pub use self::ddl::{create_table, texts};
pub use self::ddl_text::{constraint, table_text};
pub use self::show::{describe_columns, relation_columns, show_relations, show_tables};
pub use self::show_columns::{
    ColumnRow, column_rows, digits, lengths, second_digits, show_parts, type_name,
};

#[cfg(any(feature = "iceberg", feature = "postgres"))]
pub use self::alter::put_followed;
pub use self::ddl::create_new;
