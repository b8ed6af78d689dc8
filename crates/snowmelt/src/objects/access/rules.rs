//! Who may grant, revoke and transfer what. Only ENFORCE refuses anything here.

use snowmelt_catalog::{
    ACCOUNT, ACCOUNT_PRIVILEGES, AccountKey, Catalog, Grant, Kind, MANAGE_GRANTS, Object, On,
    Rights, TaskSuspension, built_in_grants,
};
use snowmelt_database::Edit;
use snowmelt_sql::statement::{AccountKind, AccountName, ObjectKind, Privilege};
use snowmelt_types::{Error, Result};

use super::grant::Securable;
use crate::objects::account;

/// What ALL stands for where grants count, given what it is recorded as where they do not.
pub fn spelt_out(target: &Securable, recorded: Vec<Privilege>) -> Vec<Privilege> {
    let names: &[&str] = match (&target.on, target.kind.map(|kind| kind.info().keyword)) {
        (On::Holder, None) => ACCOUNT_PRIVILEGES,
        (On::AccountObject(key), _)
            if key.is(AccountKind::Integration) || key.is(AccountKind::ExternalVolume) =>
        {
            &["USAGE"]
        }
        (On::AccountObject(key), _) if key.is(AccountKind::User) => {
            &["MONITOR", account::MODIFY_METHODS]
        }
        (_, Some("TABLE")) => &["EVOLVE SCHEMA"],
        (_, Some("SCHEMA")) => &["CREATE ICEBERG TABLE", "CREATE MATERIALIZED VIEW"],
        (_, Some("STAGE")) => &["READ", "USAGE", "WRITE"],
        (_, Some("PIPE")) => &["MONITOR", "OPERATE"],
        (_, Some("EXTERNAL TABLE")) => &["REFERENCES", "SELECT"],
        (_, Some("FILE FORMAT")) => &["USAGE"],
        (_, Some("TAG")) => &["APPLY", "READ"],
        (_, Some("MASKING POLICY" | "ROW ACCESS POLICY")) => &["APPLY"],
        _ => return recorded,
    };
    recorded
        .into_iter()
        .filter(|it| *it != Privilege::All)
        .chain(names.iter().map(|name| Privilege::from(*name)))
        .collect()
}

/// Or whoever later took the name would have all that was granted to it.
pub fn check_exists(catalog: &Catalog, key: &AccountKey) -> Result<()> {
    let is_snowflakes = key.is(AccountKind::DatabaseRole) && key.database.is_none();
    match catalog.is_enforcing()
        && !is_snowflakes
        && account::find_account_object(catalog, key).is_none()
    {
        true => Err(account::missing(&AccountName {
            kind: key.kind,
            database: None,
            name: key.name.clone(),
        })),
        false => Ok(()),
    }
}

fn object_of<'c>(catalog: &'c Catalog, target: &Securable) -> Option<&'c Object> {
    catalog.get(target.holder).map(|it| &**it)
}

fn owner_of(catalog: &Catalog, target: &Securable) -> Option<String> {
    match &target.on {
        On::AccountObject(key) => catalog
            .account_object(key)
            .map(|(_, it)| it.owner.clone())
            .filter(|owner| !owner.is_empty()),
        _ => object_of(catalog, target).map(|it| it.owner.clone()),
    }
}

/// The managed schema whose owner decides in place of an object's own.
fn managed_schema<'c>(catalog: &'c Catalog, target: &Securable) -> Option<&'c Object> {
    let object = object_of(catalog, target)?;
    let schema = if target.on == On::Holder { catalog.get(object.parent)? } else { object };
    Some(schema).filter(|it| it.properties.managed_access)
}

fn manages(rights: &Rights, target: &Securable) -> bool {
    object_of(rights.catalog, target)
        .map_or_else(|| rights.holds_on_account(MANAGE_GRANTS), |object| rights.manages(object))
}

/// Whether it may grant and revoke anything on this, whoever granted it.
fn controls(rights: &Rights, target: &Securable) -> bool {
    manages(rights, target)
        || match managed_schema(rights.catalog, target) {
            Some(schema) => rights.has_role(&schema.owner),
            None => {
                !matches!(target.on, On::Future(_))
                    && owner_of(rights.catalog, target).is_some_and(|owner| rights.has_role(&owner))
            }
        }
}

fn described(catalog: &Catalog, target: &Securable) -> String {
    match (&target.on, object_of(catalog, target)) {
        (On::AccountObject(key), _) => catalog.account_subject(key),
        (_, Some(object)) => catalog.subject(object),
        (_, None) => "ACCOUNT".into(),
    }
}

fn require_control(rights: &Rights, target: &Securable, is_met: bool) -> Result<()> {
    rights.require(
        || is_met,
        || {
            let (problem, cure) = rights.lacks(&MANAGE_GRANTS.into(), "ACCOUNT");
            (
                format!(
                    "{problem} It has no other right to change the grants on {}.",
                    described(rights.catalog, target)
                ),
                cure,
            )
        },
    )
}

/// The role to record as having made a grant.
pub fn grantor(rights: &Rights, target: &Securable, grant: &Grant) -> Result<String> {
    let has_options =
        managed_schema(rights.catalog, target).is_none() && !matches!(target.on, On::Future(_));
    // Only MANAGE GRANTS gives out the roles that every account has.
    let option = rights.grants(target.holder, &target.on).find(|it| {
        has_options
            && it.with_option
            && it.privilege == grant.privilege
            && (it.role().is_none() || !built_in_grants().contains(it))
    });
    let has_control = controls(rights, target);
    // Either would let a container's owner make code that runs as a role which it does not hold.
    let reaches_beyond = option.is_none() && grant.privilege == MANAGE_GRANTS.into()
        || grant.privilege == Privilege::Ownership && !rights.has_role(&grant.grantee.name);
    require_control(rights, target, !reaches_beyond || rights.holds_on_account(MANAGE_GRANTS))?;
    require_control(rights, target, has_control || option.is_some())?;
    let grantor = if has_control {
        owner_of(rights.catalog, target)
    } else {
        option.map(|it| it.grantee.name.clone())
    };
    Ok(grantor.filter(|_| rights.catalog.is_enforcing()).unwrap_or_else(|| rights.role.clone()))
}

/// If not, REVOKE takes back only what an active role gave.
pub fn revokes_any(rights: &Rights, target: &Securable, grant: &Grant) -> Result<bool> {
    if !rights.catalog.is_enforcing() {
        return Ok(true);
    }
    if target.holder == ACCOUNT && built_in_grants().iter().any(|it| it.is_same(grant)) {
        return Err(Error::invalid("That grant is built in, and stays."));
    }
    Ok(controls(rights, target))
}

pub fn check_grant(catalog: &Catalog, target: &Securable, grant: &Grant) -> Result<()> {
    if !catalog.is_enforcing() {
        return Ok(());
    }
    if let Some(role) = grant.role() {
        check_exists(catalog, role)?;
    }
    let database = object_of(catalog, target)
        .and_then(|it| catalog.lineage(it).last())
        .map(|it| it.id)
        .or(grant.role().and_then(|role| role.database));
    let is_future_owner = |it: &Grant| it.on == grant.on && it.privilege == Privilege::Ownership;
    let fits = |kind: ObjectKind| {
        // TABLE and VIEW stand for each other in a grant, so each takes the other's privileges.
        let like = if kind == ObjectKind::View { ObjectKind::Table } else { kind };
        matches!(grant.privilege, Privilege::Other(_) | Privilege::Ownership)
            || spelt_out(target, like.privileges()).contains(&grant.privilege)
    };
    let problem = if grant.role().is_some_and(|role| {
        grant.grantee.kind.is_role()
            && (*role == grant.grantee
                || role.name != "PUBLIC"
                    && grant.grantee.name != "PUBLIC"
                    && catalog.roles_below(vec![role.clone()]).contains(&grant.grantee))
    }) {
        "That grant would make a cycle of roles.".into()
    } else if grant.grantee.database.is_some() && grant.grantee.database != database {
        "A database role can be granted only what is in its database.".into()
    } else if let Some(kind) = target.kind.filter(|kind| !fits(*kind)) {
        format!("{} is not a privilege of a {}.", grant.privilege, kind.noun().to_lowercase())
    } else if target.holder == ACCOUNT
        && target.on == On::Holder
        && !matches!(
            grant.privilege,
            Privilege::Other(_) | Privilege::Monitor | Privilege::Create(ObjectKind::Database)
        )
    {
        format!("{} is not a privilege of the account.", grant.privilege)
    } else if is_future_owner(grant)
        && catalog
            .grants_on(target.holder)
            .iter()
            .any(|it| is_future_owner(it) && it.grantee != grant.grantee)
    {
        "Those objects have a future owner already. Revoke that grant first.".into()
    } else if matches!(grant.on, On::Future(_)) && target.kind.is_some_and(ObjectKind::is_policy) {
        "Policies take no future grants.".into()
    } else {
        return Ok(());
    };
    Err(Error::invalid(problem))
}

pub fn check_stage(catalog: &Catalog, target: &Securable, grant: &Grant) -> Result<()> {
    let has = |privilege| {
        catalog.grants_on(target.holder).iter().any(|it| {
            (&it.privilege, &it.on, &it.grantee) == (&privilege, &grant.on, &grant.grantee)
        })
    };
    match catalog.is_enforcing()
        && target.kind == Some(ObjectKind::Stage)
        && has(Privilege::Write)
        && !has(Privilege::Read)
    {
        true => Err(Error::invalid("WRITE on a stage needs READ as well.")),
        false => Ok(()),
    }
}

fn dependent(catalog: &Catalog, target: &Securable, grant: &Grant, hint: &str) -> Error {
    let (on, to) = (described(catalog, target), catalog.account_subject(&grant.grantee));
    Error::invalid(format!(
        "Dependent grant of privilege '{}' on {on} to {to} exists.",
        grant.privilege
    ))
    .with_code("003036", "23001")
    .with_hint(hint)
}

/// Takes back what was passed on under grant options that have `lapsed`.
pub fn revoke_dependents(
    catalog: &mut Catalog,
    target: &Securable,
    mut lapsed: Vec<Grant>,
    cascades: bool,
) -> Result<()> {
    while let Some(option) = lapsed.pop().filter(|_| catalog.is_enforcing()) {
        let grants = catalog.grants_on(target.holder);
        let may_still = grants.iter().any(|it| it.is_same(&option) && it.with_option)
            || owner_of(catalog, target).as_ref() == Some(&option.grantee.name);
        let depends = |it: &Grant| {
            !may_still
                && (&it.privilege, &it.on, &it.granted_by)
                    == (&option.privilege, &option.on, &option.grantee.name)
        };
        if let Some(grant) = grants.iter().find(|it| !cascades && depends(it)) {
            return Err(dependent(catalog, target, grant, "Add CASCADE to revoke that too."));
        }
        catalog.change_grants(target.holder, |grants| {
            lapsed.extend(grants.extract_if(.., |it| depends(it)).filter(|it| it.with_option))
        });
    }
    Ok(())
}

/// Takes back what a role granted, and all that was passed on from that.
pub fn revoke_made_by(catalog: &mut Catalog, role: &str) -> Result<()> {
    for holder in Vec::from_iter(catalog.grants.keys().copied()) {
        let mut made = Vec::new();
        catalog.change_grants(holder, |grants| {
            made.extend(grants.extract_if(.., |it| it.granted_by == role))
        });
        for option in made.into_iter().filter(|it| it.with_option) {
            revoke_dependents(
                catalog,
                &Securable { holder, on: option.on.clone(), kind: None },
                vec![option],
                true,
            )?;
        }
    }
    Ok(())
}

pub fn check_transfer(
    rights: &Rights,
    target: &Securable,
    heir: &AccountKey,
    keeps_grants: Option<bool>,
    is_alone: bool,
) -> Result<()> {
    let catalog = rights.catalog;
    require_control(rights, target, controls(rights, target))?;
    // Or anyone could write code, and have it run as a role that never agreed to it.
    require_control(
        rights,
        target,
        rights.has_role(&heir.name) || rights.holds_on_account(MANAGE_GRANTS),
    )?;
    if !catalog.is_enforcing() {
        return Ok(());
    }
    if let Some(grant) = catalog
        .grants_on(target.holder)
        .iter()
        .find(|it| keeps_grants.is_none() && it.on == target.on)
    {
        return Err(dependent(
            catalog,
            target,
            grant,
            "Add COPY CURRENT GRANTS or REVOKE CURRENT GRANTS.",
        ));
    }
    let object = object_of(catalog, target);
    let problem = if managed_schema(catalog, target)
        .is_some_and(|schema| !Rights::of_owner(catalog, &schema.owner).has_role(&heir.name))
    {
        "In a managed access schema, an owner has to be below the schema's own."
    } else if object.is_some_and(|it| matches!(&it.kind, Kind::Pipe(pipe) if !pipe.is_paused)) {
        "A pipe has to be paused before it changes its owner."
    } else if is_alone && catalog.tasks().get(&target.holder).is_some_and(|task| task.is_started())
    {
        "It has to be suspended before it changes its owner."
    } else {
        return Ok(());
    };
    Err(Error::invalid(problem))
}

/// The new owner becomes the grantor, and nothing goes on running in its name.
pub fn hand_over(edit: &mut Edit, target: &Securable, heir: &str) {
    let now = edit.now;
    edit.catalog.change_grants(target.holder, |grants| {
        grants.iter_mut().filter(|it| it.on == target.on).for_each(|it| it.granted_by = heir.into())
    });
    edit.catalog.update(target.holder, |object| {
        if let Kind::ExternalTable(table) = &mut object.kind {
            table.is_automatic = false;
        }
    });
    if target.kind == Some(ObjectKind::Alert) {
        edit.catalog
            .update_task(target.holder, |alert| alert.suspend(TaskSuspension::GrantOwnership, now));
    }
}
