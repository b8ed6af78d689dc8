//! Tasks: statements that run on a schedule, on a stream's changes, or after each other.

mod ddl;
mod ddl_text;
mod execute;
mod functions;
mod history;
mod show;

pub use self::ddl::{checked, task_statement, transfer_task};
pub use self::ddl_text::{options_text, task_text};
pub use self::execute::{finish_runs, start};
pub use self::functions::{current_task_run, graph_config, predecessor_return_value, runtime_info};
pub use self::history::{
    complete_graphs, current_graphs, dependents, is_named, listed_runs, task_history, word,
};
pub use self::show::{describe_task, show_tasks};
