//! The account: its parameters, and its roles, users, warehouses and integrations.

mod credentials;
mod ddl;
mod parameters;
mod show;
mod tokens;

pub use self::ddl::{
    account_key, account_statement, blank, find_account_object, is_snowflakes, missing,
    put_account_object,
};
pub use self::parameters::{alter_account, alter_session, minimum_lag, show_parameters};

pub use self::credentials::{find_user, hash_password, login_name, password_matches};
pub use self::tokens::{MODIFY_METHODS, TOKEN_PREFIX, digest};
