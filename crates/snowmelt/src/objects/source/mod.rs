//! Sources, the secrets that they log in with, and the tables that mirror theirs.
//!
//! Whoever asks for a source's rows, it is the source's owner who must be able to read its secret.

#[cfg_attr(not(feature = "postgres"), path = "no_connector.rs")]
mod connector;
mod ddl;
mod show;
mod slots;

pub use self::connector::{catch_up, follow_briefly, hang_up, measure};
pub use self::ddl::{create_mirror, source_statement};
pub use self::show::{mirror_text, secret_text, show_secrets, show_sources, source_text};
pub use self::slots::{Slots, before_closing};
