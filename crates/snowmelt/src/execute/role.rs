//! Roles. They own objects, and grant nothing: USE ROLE takes any name as a label.

use snowmelt_sql::statement::{CreateMode, RoleStatement, ShowFilter};
use snowmelt_types::{Error, QualifiedName, Result, Timestamp, quote_identifier};

use super::show::{filtered, yes_or_no};
use super::{Context, status};
use crate::catalog::{Catalog, DEFAULT_ROLE, Role, not_found};
use crate::output::{Listing, Output};

const BUILT_IN: [&str; 5] = [DEFAULT_ROLE, "PUBLIC", "SECURITYADMIN", "SYSADMIN", "USERADMIN"];

pub fn check_role(catalog: &Catalog, name: &str) -> Result<()> {
    match BUILT_IN.contains(&name) || catalog.roles.values().any(|role| role.name == name) {
        true => Ok(()),
        false => Err(not_found("Role", quote_identifier(name))),
    }
}

impl Context {
    pub(super) async fn role_statement(&mut self, statement: &RoleStatement) -> Result<Output> {
        let name = match statement {
            RoleStatement::Show(filter) => return self.show_roles(filter),
            RoleStatement::Create { name, .. } | RoleStatement::Drop { name, .. } => name,
        };
        let (mut edit, shown) = (self.database.edit().await, quote_identifier(name));
        let found = check_role(&edit.catalog, name);
        let old = edit.catalog.roles.iter().find(|(_, role)| role.name == *name).map(|(id, _)| *id);
        let status = match (statement, found) {
            (RoleStatement::Create { mode: CreateMode::IfNotExists, .. }, Ok(())) => {
                return status::already_there(name);
            }
            (RoleStatement::Create { mode: CreateMode::New, .. }, Ok(())) => {
                return Err(status::name_taken("Role", name));
            }
            (_, Ok(())) if old.is_none() => {
                return Err(Error::invalid(format!("The role {shown} is built in, and stays.")));
            }
            (RoleStatement::Create { comment, .. }, _) => {
                let (owner, comment) = (self.role.clone(), comment.clone());
                let role = Role { name: name.clone(), owner, created_on: edit.now, comment };
                edit.catalog.roles.insert(self.database.store.new_table_id().0, role);
                status::created("Role", name)
            }
            (RoleStatement::Drop { if_exists: true, .. }, Err(_)) => status::already_dropped(name),
            (_, found) => found.map(|()| status::dropped(name))?,
        };
        old.and_then(|id| edit.catalog.roles.remove(&id));
        self.commit(edit).await?;
        Output::status(status)
    }

    fn show_roles(&self, filter: &ShowFilter) -> Result<Output> {
        let built_in = BUILT_IN.map(|name| Role {
            name: name.into(),
            owner: String::new(),
            created_on: Timestamp(0),
            comment: None,
        });
        let catalog = self.database.state().catalog;
        let named = |role: Role| {
            let (database, schema) = Default::default();
            (QualifiedName { database, schema, name: role.name.clone() }, role)
        };
        let mut roles = Vec::from_iter(catalog.roles.values().cloned().chain(built_in).map(named));
        roles.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        Listing::of(&filtered(roles, filter)?)
            .time("created_on", |(_, role)| role.created_on)
            .text("name", |(_, role)| role.name.clone())
            .text("is_default", |(_, role)| yes_or_no(role.name == DEFAULT_ROLE))
            .text("is_current", |(_, role)| yes_or_no(role.name == self.role))
            .text("owner", |(_, role)| role.owner.clone())
            .text("comment", |(_, role)| role.comment.clone().unwrap_or_default())
            .finish()
    }
}
