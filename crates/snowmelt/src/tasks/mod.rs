//! Tasks: statements that run on a schedule, on a stream's changes, or after each other.
//!
//! A graph of tasks has one root, and every run starts there. The invariant: a task's run is in the
//! catalog from before its body starts until the edit that logs how it ended. So whatever is there
//! when a database opens was cut off, and is logged as failed.
//!
//! | Module | Its job |
//! |---|---|
//! | `options` | Checks a task's properties, and reads them |
//! | `graph` | The links between tasks, and the rules for changing them |
//! | `runner` | Which runs are under way, and starting those that are due |
//! | `run`, `step` | One run of a graph, and of one task in it |
//! | `alarms` | Lets tasks wait, and time out, on a simulated clock |
//! | `history`, `listings` | The logs, and their table functions |

pub mod alarms;
pub mod graph;
pub mod history;
pub mod listings;
pub mod options;
pub mod run;
pub mod runner;
pub mod step;
