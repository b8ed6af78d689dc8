//! Iceberg tables, external volumes and catalog integrations.
//!
//! An Iceberg table is a table or a dynamic table with one more property. Whoever asks for a refresh or a
//! publication, it is the table's owner who must be able to use the volume and the catalog.

#[cfg_attr(not(feature = "iceberg"), path = "no_connector.rs")]
mod connector;
mod ddl;
mod show;
mod volumes;

pub use self::connector::{publish_if_outstanding, published_metadata, refresh_table};
pub use self::ddl::{
    alter_iceberg_table, check_alteration, check_columns, create_iceberg_table, defined,
    publish_new,
};
pub use self::show::{
    auto_refresh_status, options_text, readable_files, show_iceberg_tables, table_information,
};
pub use self::volumes::{check_definition, check_not_in_use, refresh_interval};
