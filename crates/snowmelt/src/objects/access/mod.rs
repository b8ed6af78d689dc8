//! Grants and ownership.

mod grant;
mod rules;
mod show;
mod survey;
mod switch;

pub use self::grant::{grant, revoke, securable, transfer_ownership};
pub use self::show::{GrantRow, all_grants, show_grants};

pub use self::switch::{access_denials, keep_denials, switch};

pub use self::rules::revoke_made_by;
