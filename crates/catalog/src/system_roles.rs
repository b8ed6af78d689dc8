//! The roles that every account has, and their privileges. None of this is stored.

use std::sync::LazyLock;

use snowmelt_sql::statement::AccountKind;
use snowmelt_types::Timestamp;

use crate::{AccountKey, DEFAULT_ROLE, DEFAULT_USER, Grant, On, SHARED_DATABASE};

pub const MANAGE_GRANTS: &str = "MANAGE GRANTS";

/// Those that some statement here needs.
#[rustfmt::skip]
pub const ACCOUNT_PRIVILEGES: &[&str] = &[
    "APPLY MASKING POLICY", "APPLY ROW ACCESS POLICY", "APPLY TAG", "CANCEL QUERY",
    "CREATE DATABASE", "CREATE EXTERNAL VOLUME",
    "CREATE INTEGRATION", "CREATE RESOURCE MONITOR", "CREATE ROLE",
    "CREATE USER", "CREATE WAREHOUSE", "EXECUTE ALERT", "EXECUTE MANAGED ALERT",
    "EXECUTE MANAGED TASK", "EXECUTE TASK", MANAGE_GRANTS, "MANAGE WAREHOUSES", "MONITOR",
    "MONITOR EXECUTION", "USE LOCAL FILES",
];

pub const BUILT_IN_ROLES: [&str; 6] =
    [DEFAULT_ROLE, "ORGADMIN", "PUBLIC", "SECURITYADMIN", "SYSADMIN", "USERADMIN"];

/// What every account has, and nobody can revoke.
pub fn built_in_grants() -> &'static [Grant] {
    static GRANTS: LazyLock<Vec<Grant>> = LazyLock::new(|| {
        let grant = |privilege: &str, on, grantee| Grant {
            privilege: privilege.into(),
            on,
            grantee,
            with_option: true,
            granted_by: String::new(),
            created_on: Timestamp(0),
        };
        let role = AccountKey::role;
        let member = |given, grantee| grant("USAGE", On::AccountObject(role(given)), grantee);
        let shared =
            On::AccountObject(AccountKey::new(AccountKind::SharedDatabase, SHARED_DATABASE));
        let mut grants = vec![
            member(DEFAULT_ROLE, AccountKey::new(AccountKind::User, DEFAULT_USER)),
            member("SYSADMIN", role(DEFAULT_ROLE)),
            member("SECURITYADMIN", role(DEFAULT_ROLE)),
            member("USERADMIN", role("SECURITYADMIN")),
            grant("IMPORTED PRIVILEGES", shared, role(DEFAULT_ROLE)),
        ];
        grants.extend(ACCOUNT_PRIVILEGES.iter().map(|privilege| {
            let holder = match *privilege {
                MANAGE_GRANTS => "SECURITYADMIN",
                "CREATE ROLE" | "CREATE USER" => "USERADMIN",
                "CREATE DATABASE" | "CREATE WAREHOUSE" => "SYSADMIN",
                _ => DEFAULT_ROLE,
            };
            grant(privilege, On::Holder, role(holder))
        }));
        grants
    });
    &GRANTS
}
