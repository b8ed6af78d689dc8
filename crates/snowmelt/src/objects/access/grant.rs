//! GRANT and REVOKE. Unless access control is enforced, any grant is recorded as it is written.

use snowmelt_catalog::{
    ACCOUNT, AccessControl, AccountKey, AccountObject, Catalog, DEFAULT_ROLE, Grant, Id, Kind,
    Object, On,
};
use snowmelt_database::Edit;
use snowmelt_sql::statement::{
    self, AccountKind, AccountName, Granted, ObjectKind, Privilege, Subject,
};
use snowmelt_types::{Error, ObjectName, Result};

use super::rules;
use crate::objects::{account, task};
use crate::session::context::StatementContext;
use crate::session::status;

const NOT_ENFORCED: &str =
    "Grants are recorded, but not enforced: every session can do everything.";

fn done(catalog: &Catalog) -> String {
    match catalog.account.access_control {
        AccessControl::Off => format!("{} {NOT_ENFORCED}", status::DONE),
        _ => status::DONE.into(),
    }
}

/// What a grant is on, and where it is kept.
#[derive(Clone)]
pub struct Securable {
    pub holder: Id,
    pub on: On,
    /// Unless it is the account, or something of the account's.
    pub kind: Option<ObjectKind>,
}

impl Securable {
    fn of(object: &Object) -> Self {
        Self { holder: object.id, on: On::Holder, kind: Some(object.object_kind()) }
    }

    fn of_account_object(key: AccountKey) -> Self {
        Self { holder: ACCOUNT, on: On::AccountObject(key), kind: None }
    }

    /// With ALL spelt out, where it is known what that stands for.
    pub fn privileges(&self, catalog: &Catalog, written: &[Privilege]) -> Vec<Privilege> {
        use Privilege::{All, Modify, Monitor, Operate, Usage};
        let mut all = match &self.on {
            On::AccountObject(key) if key.is(AccountKind::Warehouse) => {
                vec![Modify, Monitor, Operate, Usage]
            }
            On::AccountObject(key) if key.is(AccountKind::SharedDatabase) => {
                ObjectKind::Database.privileges()
            }
            _ => self.kind.map_or(vec![All], ObjectKind::privileges),
        };
        if catalog.account.access_control != AccessControl::Off {
            all = rules::spelt_out(self, all);
        }
        written
            .iter()
            .flat_map(|it| if *it == All { all.clone() } else { vec![it.clone()] })
            .collect()
    }
}

/// An object must exist. An account object need not.
pub fn securable(
    cx: &StatementContext,
    catalog: &Catalog,
    subject: &Subject,
    privilege: Privilege,
) -> Result<Securable> {
    let (kind, name) = match subject {
        Subject::Account => {
            if privilege != Privilege::Any {
                cx.rights(catalog).require_role(DEFAULT_ROLE)?;
            }
            return Ok(Securable { holder: ACCOUNT, on: On::Holder, kind: None });
        }
        Subject::AccountObject(object) => {
            let (key, rights) = (account::account_key(cx, catalog, object)?, cx.rights(catalog));
            if !rights.sees_key(&key) {
                return Err(account::missing(object));
            }
            if privilege != Privilege::Any {
                rights.authorize_on(&key, &privilege)?;
            }
            return Ok(Securable::of_account_object(key));
        }
        Subject::Named { kind, name } => (*kind, name),
    };
    let object = match name {
        ObjectName { schema: None, name, .. } if kind == ObjectKind::Database => {
            if account::is_snowflakes(catalog, name) {
                return Ok(Securable::of_account_object(AccountKey::new(
                    AccountKind::SharedDatabase,
                    name,
                )));
            }
            cx.resolve_database(catalog, Some(name), privilege)?
        }
        ObjectName { database: None, schema, name } if kind == ObjectKind::Schema => {
            cx.resolve_schema(catalog, schema.as_ref(), name, privilege)?
        }
        _ => cx.resolve_called(catalog, kind, name, privilege)?,
    };
    Ok(Securable::of(object))
}

fn securables(
    cx: &StatementContext,
    catalog: &Catalog,
    granted: &Granted,
) -> Result<Vec<Securable>> {
    let (kind, within, is_future) = match granted {
        Granted::One(subject) => {
            return Ok(vec![securable(cx, catalog, subject, Privilege::Any)?]);
        }
        Granted::Many { kind, within, is_future } => {
            (kind, securable(cx, catalog, within, Privilege::Any)?.holder, *is_future)
        }
    };
    if is_future {
        return Ok(vec![Securable {
            holder: within,
            on: On::Future(kind.clone()),
            kind: ObjectKind::named(kind.trim_start_matches("ICEBERG_")),
        }]);
    }
    let objects = catalog.children(within).filter(|it| it.kind == Kind::Schema);
    let objects = objects.chain(catalog.contents(within)).filter(|it| it.granted_kind() == *kind);
    if catalog.is_enforcing() && kind == "PIPE" {
        return Err(Error::invalid("Pipes are granted one by one, or as FUTURE PIPES."));
    }
    let rights = cx.rights(catalog);
    Ok(objects.filter(|object| rights.sees(object)).map(|object| Securable::of(object)).collect())
}

/// Each single grant that a statement names, with what it is on.
fn named_grants(
    cx: &StatementContext,
    edit: &Edit,
    written: &statement::Grant,
) -> Result<Vec<(Securable, Grant)>> {
    let grantee = account::account_key(cx, &edit.catalog, &written.grantee)?;
    rules::check_exists(&edit.catalog, &grantee)?;
    let mut grants = Vec::new();
    for granted in &written.on {
        for target in securables(cx, &edit.catalog, granted)? {
            grants.extend(target.privileges(&edit.catalog, &written.privileges).into_iter().map(
                |privilege| {
                    let (on, grantee, granted_by) =
                        (target.on.clone(), grantee.clone(), cx.session.role.clone());
                    (
                        target.clone(),
                        Grant {
                            privilege,
                            on,
                            grantee,
                            with_option: false,
                            granted_by,
                            created_on: edit.now,
                        },
                    )
                },
            ));
        }
    }
    Ok(grants)
}

pub fn grant(
    cx: &StatementContext,
    edit: &mut Edit,
    written: &statement::Grant,
    with_option: bool,
) -> Result<String> {
    let (before, is_all) = (edit.catalog.clone(), written.privileges.contains(&Privilege::All));
    let (rights, is_enforced) = (cx.rights(&before), before.is_enforcing());
    let (named, mut withheld) = (named_grants(cx, edit, written)?, Vec::new());
    for (target, new) in &named {
        let granted_by = match rules::grantor(&rights, target, new) {
            Err(error) if is_all => {
                withheld.push((new.privilege.to_string(), error));
                continue;
            }
            grantor => grantor?,
        };
        let new = Grant { with_option, granted_by, ..new.clone() };
        rules::check_grant(&edit.catalog, target, &new)?;
        edit.catalog.change_grants(target.holder, |grants| {
            match grants
                .iter_mut()
                .find(|it| it.is_same(&new) && (!is_enforced || it.granted_by == new.granted_by))
            {
                Some(old) => old.with_option |= with_option,
                None => grants.push(new),
            }
        });
    }
    named
        .iter()
        .try_for_each(|(target, grant)| rules::check_stage(&edit.catalog, target, grant))?;
    match &withheld[..] {
        [] => Ok(done(&edit.catalog)),
        [(_, error), ..] if withheld.len() == named.len() => Err(error.clone()),
        _ => Ok(format!(
            "Grant partially executed: privileges [{}] not granted.",
            Vec::from_iter(withheld.into_iter().map(|it| it.0)).join(", ")
        )),
    }
}

pub fn revoke(
    cx: &StatementContext,
    edit: &mut Edit,
    written: &statement::Grant,
    only_option: bool,
    cascades: bool,
) -> Result<String> {
    let (before, is_all) = (edit.catalog.clone(), written.privileges.contains(&Privilege::All));
    let rights = cx.rights(&before);
    let named = named_grants(cx, edit, written)?;
    for (target, named) in &named {
        let revokes_any = rules::revokes_any(&rights, target, named)?;
        let is_meant = |it: &Grant| {
            (it.is_same(named) || is_all && (&it.on, &it.grantee) == (&named.on, &named.grantee))
                && (revokes_any || rights.has_role(&it.granted_by))
        };
        let mut lapsed = Vec::new();
        edit.catalog.change_grants(target.holder, |grants| {
            lapsed.extend(grants.iter().filter(|it| is_meant(it) && it.with_option).cloned());
            grants.iter_mut().filter(|it| is_meant(it)).for_each(|it| it.with_option = false);
            grants.retain(|it| only_option || !is_meant(it));
        });
        rules::revoke_dependents(&mut edit.catalog, target, lapsed, cascades)?;
    }
    named
        .iter()
        .try_for_each(|(target, grant)| rules::check_stage(&edit.catalog, target, grant))?;
    Ok(done(&edit.catalog))
}

pub fn transfer_ownership(
    cx: &StatementContext,
    edit: &mut Edit,
    on: &Granted,
    role: &AccountName,
    keeps_grants: Option<bool>,
) -> Result<String> {
    if role.kind == AccountKind::User || *on == Granted::One(Subject::Account) {
        return Err(Error::invalid("Only a role can be an owner, and not of the account."));
    }
    if role.kind == AccountKind::DatabaseRole && edit.catalog.is_enforcing() {
        return Err(Error::unsupported("a database role as an owner"));
    }
    if let Granted::Many { is_future: true, .. } = on {
        let privileges = vec![Privilege::Ownership];
        let on = vec![on.clone()];
        let grantee = role.clone();
        return grant(cx, edit, &statement::Grant { privileges, on, grantee }, false);
    }
    let key = account::account_key(cx, &edit.catalog, role)?;
    rules::check_exists(&edit.catalog, &key)?;
    for target in securables(cx, &edit.catalog, on)? {
        rules::check_transfer(
            &cx.rights(&edit.catalog),
            &target,
            &key,
            keeps_grants,
            matches!(on, Granted::One(_)),
        )?;
        if edit.catalog.is_enforcing() {
            rules::hand_over(edit, &target, &role.name);
        }
        if let On::AccountObject(owned) = &target.on {
            if let Some(old) = account::find_account_object(&edit.catalog, owned) {
                account::put_account_object(
                    edit,
                    AccountObject { owner: role.name.clone(), ..old },
                );
            }
        } else if target.kind == Some(ObjectKind::Task) {
            // This suspends the task, which a slip in the role's name should not do.
            account::find_account_object(&edit.catalog, &key)
                .ok_or_else(|| account::missing(role))?;
            task::transfer_task(edit, target.holder, &role.name, matches!(on, Granted::One(_)))?;
        } else {
            edit.catalog.update(target.holder, |object| object.owner.clone_from(&role.name));
        }
        if keeps_grants == Some(false) {
            edit.catalog
                .change_grants(target.holder, |grants| grants.retain(|it| it.on != target.on));
        }
    }
    Ok(done(&edit.catalog))
}
