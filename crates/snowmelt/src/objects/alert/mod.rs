//! Alerts. Each is kept and run as a task on its own, whose body is the action.

mod ddl;
mod history;
mod show;

pub use self::ddl::alert_statement;
pub use self::history::{alert_history, alert_run};
pub use self::show::{alert_text, show_alerts};
