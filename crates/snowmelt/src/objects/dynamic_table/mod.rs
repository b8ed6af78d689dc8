//! The statements on dynamic tables. The crate `snowmelt-refresh` keeps them current.

mod ddl;
mod ddl_text;
mod explain;
mod functions;
mod refresh;
mod seed;
mod show;
mod strict;

pub use self::ddl::{alter_dynamic_table, create_dynamic_table};
pub use self::ddl_text::{dynamic_table_text, lag_text};
pub use self::explain::explain;
pub use self::functions::graph::history_of_graph;
pub use self::functions::operators::operator_stats;
pub use self::functions::refreshes::refresh_history;
pub use self::functions::tables::dynamic_tables;
pub use self::refresh::{RefreshAction, refresh_statement, refresh_tables};
pub use self::show::show_dynamic_tables;

pub use self::seed::clone_dynamic_table;
pub use self::show::show_materialized_views;
pub use self::strict::check_deploys;
