//! GRANT, REVOKE and COMMENT ON. A grant is recorded, and never enforced.

use std::sync::Arc;

use snowmelt_sql::statement::{
    self, AlterDynamicTable, AlterTable, AlterView, ColumnAction, Commented, DynamicTableAction,
    Granted, LabelKind, LabelName, Subject, TableAction, ViewAction,
};
use snowmelt_types::{Error, ErrorKind, ObjectName, Result};

use super::{Context, label, status, task};
use crate::catalog::{
    ACCOUNT, Catalog, Grant, Id, Kind, Label, LabelKey, OWNERSHIP, Object, On, not_found,
};
use crate::database::Edit;
use crate::output::Output;
use crate::tasks::options::COMMENT;

const NOT_ENFORCED: &str =
    "Grants are recorded, but not enforced: every session can do everything.";

/// What ALL stands for. On any other kind it is recorded as it is.
#[rustfmt::skip]
const PRIVILEGES: &[(&str, &[&str])] = &[
    ("TABLE", &["DELETE", "INSERT", "REFERENCES", "SELECT", "TRUNCATE", "UPDATE"]),
    ("VIEW", &["REFERENCES", "SELECT"]),
    ("DYNAMIC_TABLE", &["MONITOR", "OPERATE", "SELECT"]),
    ("STREAM", &["SELECT"]),
    ("TASK", &["MONITOR", "OPERATE"]),
    ("PROCEDURE", &["USAGE"]),
    ("FUNCTION", &["USAGE"]),
    ("SEQUENCE", &["USAGE"]),
    ("WAREHOUSE", &["MODIFY", "MONITOR", "OPERATE", "USAGE"]),
    ("DATABASE", &["CREATE DATABASE ROLE", "CREATE SCHEMA", "MODIFY", "MONITOR", "USAGE"]),
    ("SCHEMA", &[
        "CREATE DYNAMIC TABLE", "CREATE EXTERNAL TABLE", "CREATE FILE FORMAT", "CREATE FUNCTION",
        "CREATE PIPE", "CREATE PROCEDURE", "CREATE SEQUENCE", "CREATE STAGE", "CREATE STREAM",
        "CREATE TABLE", "CREATE TASK", "CREATE VIEW", "MODIFY", "MONITOR", "USAGE",
    ]),
];

/// What a grant is on, and where it is kept.
pub struct Place {
    pub holder: Id,
    pub on: On,
    pub kind: String,
}

impl Place {
    fn of(holder: Id, kind: &str) -> Self {
        Self { holder, on: On::Holder, kind: kind.into() }
    }

    fn of_label(key: LabelKey) -> Self {
        Self { holder: ACCOUNT, kind: key.kind.clone(), on: On::Label(key) }
    }

    fn privileges(&self, written: &[String]) -> Vec<String> {
        let all = PRIVILEGES.iter().find(|(kind, _)| *kind == self.kind);
        let expand = |privilege: &String| match all.filter(|_| privilege == "ALL") {
            Some((_, all)) => all.iter().map(|it| it.to_string()).collect(),
            None => vec![privilege.clone()],
        };
        written.iter().flat_map(expand).collect()
    }
}

impl Context {
    /// An object must exist. A label need not.
    pub(super) fn place_of(&self, catalog: &Catalog, subject: &Subject) -> Result<Place> {
        let (kind, name) = match subject {
            Subject::Account => return Ok(Place::of(ACCOUNT, "ACCOUNT")),
            Subject::Label(label) => return self.label_key(catalog, label).map(Place::of_label),
            Subject::Named { kind, name } => (kind.as_str(), name),
        };
        let object = match (kind, name) {
            ("TASK", _) => {
                return Ok(Place::of(catalog.task(&self.namespace.qualify(name)?)?.id, kind));
            }
            ("DATABASE", ObjectName { schema: None, name, .. })
                if label::is_snowflakes(catalog, name) =>
            {
                let key = LabelKey { kind: kind.into(), database: None, name: name.clone() };
                return Ok(Place::of_label(key));
            }
            ("DATABASE", ObjectName { schema: None, name, .. }) => catalog.database(name)?,
            ("SCHEMA", ObjectName { database: None, schema, name }) => {
                catalog.schema(self.database_name(schema.as_ref())?, name)?
            }
            _ => self.object_called(catalog, kind, name)?,
        };
        Ok(Place::of(object.id, object.kind_name()))
    }

    /// TABLE and VIEW stand for each other, and for a dynamic table.
    fn object_called<'c>(
        &self,
        catalog: &'c Catalog,
        kind: &str,
        name: &ObjectName,
    ) -> Result<&'c Arc<Object>> {
        let name = self.namespace.qualify(name)?;
        let is_meant = |object: &&Arc<Object>| {
            let is_loose = ["TABLE", "VIEW"].contains(&kind) && object.is_relation();
            object.name == name.name && (is_loose || object.kind_name() == kind)
        };
        // A temporary object comes after the one that it hides.
        let found = catalog.children(catalog.parent_of(&name)?).filter(is_meant).last();
        found.ok_or_else(|| not_found(&status::noun(kind), &name))
    }

    fn places(&self, catalog: &Catalog, granted: &Granted) -> Result<Vec<Place>> {
        let (kind, within, is_future) = match granted {
            Granted::One(subject) => return Ok(vec![self.place_of(catalog, subject)?]),
            Granted::Many { kind, within, is_future } => {
                (kind, self.place_of(catalog, within)?.holder, *is_future)
            }
        };
        if is_future {
            return Ok(vec![Place {
                holder: within,
                on: On::Future(kind.clone()),
                kind: kind.clone(),
            }]);
        }
        let objects = catalog.children(within).filter(|it| it.kind == Kind::Schema);
        let objects = objects.chain(catalog.contents(within)).filter(|it| it.kind_name() == kind);
        let tasks = catalog.live_tasks().filter(|task| {
            let is_within = task.schema == within
                || catalog.get(task.schema).is_some_and(|it| it.parent == within);
            kind == "TASK" && is_within
        });
        let ids = objects.map(|object| object.id).chain(tasks.map(|task| task.id));
        Ok(ids.map(|id| Place::of(id, kind)).collect())
    }

    /// Each single grant that a statement names, with its holder.
    fn grants(&self, edit: &Edit, written: &statement::Grant) -> Result<Vec<(Id, Grant)>> {
        let (grantee, mut grants) = (self.label_key(&edit.catalog, &written.grantee)?, Vec::new());
        for granted in &written.on {
            for place in self.places(&edit.catalog, granted)? {
                grants.extend(place.privileges(&written.privileges).into_iter().map(|privilege| {
                    let (on, grantee, granted_by) =
                        (place.on.clone(), grantee.clone(), self.role.clone());
                    let grant = Grant {
                        privilege,
                        on,
                        grantee,
                        with_option: false,
                        granted_by,
                        created_on: edit.now,
                    };
                    (place.holder, grant)
                }));
            }
        }
        Ok(grants)
    }

    pub(super) fn grant(
        &self,
        edit: &mut Edit,
        written: &statement::Grant,
        with_option: bool,
    ) -> Result<String> {
        for (holder, new) in self.grants(edit, written)? {
            edit.catalog.change_grants(holder, |grants| {
                match grants.iter_mut().find(|it| it.is_same(&new)) {
                    Some(old) => old.with_option |= with_option,
                    None => grants.push(Grant { with_option, ..new }),
                }
            });
        }
        Ok(format!("{} {NOT_ENFORCED}", status::DONE))
    }

    pub(super) fn revoke(
        &self,
        edit: &mut Edit,
        written: &statement::Grant,
        only_option: bool,
    ) -> Result<String> {
        let is_all = written.privileges.iter().any(|privilege| privilege == "ALL");
        for (holder, named) in self.grants(edit, written)? {
            let is_meant = |it: &Grant| {
                it.is_same(&named) || is_all && (&it.on, &it.grantee) == (&named.on, &named.grantee)
            };
            edit.catalog.change_grants(holder, |grants| {
                grants.iter_mut().filter(|it| is_meant(it)).for_each(|it| it.with_option = false);
                grants.retain(|it| only_option || !is_meant(it));
            });
        }
        Ok(format!("{} {NOT_ENFORCED}", status::DONE))
    }

    pub(super) fn transfer(
        &self,
        edit: &mut Edit,
        on: &Granted,
        role: &LabelName,
        keeps_grants: bool,
    ) -> Result<String> {
        if role.kind == LabelKind::User || *on == Granted::One(Subject::Account) {
            return Err(Error::invalid("Only a role can be an owner, and not of the account."));
        }
        if let Granted::Many { is_future: true, .. } = on {
            let (privileges, on, grantee) =
                (vec![OWNERSHIP.into()], vec![on.clone()], role.clone());
            return self.grant(edit, &statement::Grant { privileges, on, grantee }, false);
        }
        let key = self.label_key(&edit.catalog, role)?;
        for place in self.places(&edit.catalog, on)? {
            if let On::Label(owned) = &place.on {
                if let Some(old) = label::find(&edit.catalog, owned) {
                    label::put(edit, Label { owner: role.name.clone(), ..old });
                }
            } else if place.kind == "TASK" {
                // This suspends the task, which a slip in the role's name should not do.
                label::find(&edit.catalog, &key).ok_or_else(|| label::missing(role))?;
                task::transfer(edit, place.holder, &role.name, matches!(on, Granted::One(_)))?;
            } else {
                edit.catalog.update(place.holder, |object| object.owner.clone_from(&role.name));
            }
            if !keeps_grants {
                edit.catalog
                    .change_grants(place.holder, |grants| grants.retain(|it| it.on != place.on));
            }
        }
        Ok(format!("{} {NOT_ENFORCED}", status::DONE))
    }

    pub(super) async fn comment(
        &mut self,
        on: &Commented,
        if_exists: bool,
        text: &str,
    ) -> Result<Output> {
        let commented = match on {
            Commented::Subject(subject) => self.comment_on(subject, text).await,
            Commented::Column(table, column) => self.comment_on_column(table, column, text).await,
        };
        match commented {
            Err(error) if if_exists && error.kind() == ErrorKind::NotFound => Output::done(),
            other => other,
        }
    }

    async fn comment_on(&mut self, subject: &Subject, text: &str) -> Result<Output> {
        let (mut edit, comment) = (self.edit().await, Some(text.to_owned()));
        let place = self.place_of(&edit.catalog, subject)?;
        match (&place.on, subject) {
            (On::Label(key), Subject::Label(name)) => {
                let old = label::find(&edit.catalog, key).ok_or_else(|| label::missing(name))?;
                label::put(&mut edit, Label { comment, ..old });
            }
            _ if place.holder == ACCOUNT => {
                return Err(Error::unsupported(format_args!("COMMENT ON {}", place.kind)));
            }
            _ if place.kind == "TASK" => edit.catalog.update_task(place.holder, |task| {
                task.definition.options.insert(COMMENT.into(), text.into());
            }),
            _ => edit.catalog.update(place.holder, |object| object.properties.comment = comment),
        }
        self.commit(edit).await?;
        Output::done()
    }

    async fn comment_on_column(
        &mut self,
        table: &ObjectName,
        column: &str,
        text: &str,
    ) -> Result<Output> {
        let object = self.state()?.catalog.object(&self.namespace.qualify(table)?)?.clone();
        let (name, column, comment) = (table.clone(), column.to_owned(), Some(text.to_owned()));
        if object.dynamic().is_some() {
            let action = DynamicTableAction::CommentOnColumns(vec![(column, comment)]);
            return self
                .alter_dynamic_table(&AlterDynamicTable { name, if_exists: false, action })
                .await;
        }
        let actions = vec![(column, ColumnAction::Comment(comment))];
        if let Kind::View(_) = object.kind {
            let action = ViewAction::AlterColumns(actions);
            return self.alter_view(&AlterView { name, if_exists: false, action }).await;
        }
        let action = TableAction::AlterColumns(actions);
        self.alter_table(&AlterTable { name, if_exists: false, action }).await
    }
}
