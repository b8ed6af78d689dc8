//! Masking and row access policies. The binder applies them.

mod attach;
mod ddl;
mod show;

pub use self::attach::{authorize_clone, authorize_raw_rows, change_policies, follow_columns};
pub use self::ddl::policy_statement;
pub use self::show::{
    attachment_clauses, describe_policy, policy_references, policy_text, show_policies,
};
