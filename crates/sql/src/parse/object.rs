//! CREATE, ALTER, DROP and UNDROP, as far as the kind of object; and databases and schemas.

use snowmelt_types::{Error, ObjectName, Result};

use super::cursor::Cursor;
use super::options::{OF_DATABASE, property_named};
use super::tokens::is_word;
use super::unsupported;
use crate::statement::{
    AlterContainer, ContainerAction, CreateDatabase, CreateMode, CreateSchema, DropObject,
    Modifiers, Object, ObjectKind, PointInTime, Properties, Statement,
};
use crate::tokenizer::Token;

impl Cursor<'_> {
    /// Reads the keyword of a kind, with this ending.
    pub fn eat_kind(&mut self, ending: &str) -> Option<ObjectKind> {
        if ending.is_empty() && self.eat("ICEBERG TABLE") {
            return Some(ObjectKind::Table);
        }
        if ending.is_empty() && (self.eat("MATERIALIZED VIEW") || self.eat("DYNAMIC ICEBERG TABLE"))
        {
            return Some(ObjectKind::DynamicTable);
        }
        ObjectKind::ALL
            .iter()
            .copied()
            .find(|kind| self.eat(&format!("{kind}{ending}").replace("POLICYS", "POLICIES")))
    }

    /// The kind of object after `verb`, which ends in a space.
    pub fn kind(&mut self, verb: &str) -> Result<ObjectKind> {
        self.refuse_any(unsupported::OBJECTS, verb)?;
        let kind = self.eat_kind("");
        kind.ok_or_else(|| self.expected("TABLE, VIEW, DYNAMIC TABLE, STREAM, SCHEMA or DATABASE"))
    }

    /// Fails if a kind that we lack and a name come next, where a name alone could too.
    pub fn refuse_other_object(&self, prefix: &str) -> Result<()> {
        const CLAUSES: &[&str] =
            &["CASCADE", "COPY", "LIMIT", "RESTRICT", "REVOKE", "ROOT", "STARTS", "WITH"];
        let second = self.peek(1);
        if matches!(second, Token::Word(_)) && !CLAUSES.iter().any(|word| is_word(second, word)) {
            self.refuse_any(unsupported::OBJECTS, prefix)?;
        }
        Ok(())
    }

    pub fn create(&mut self) -> Result<Statement> {
        use ObjectKind::*;
        let start = self.position();
        let modes = [("OR REPLACE", CreateMode::OrReplace), ("OR ALTER", CreateMode::OrAlter)];
        let mode = self.eat_one_of(&modes);
        let modifiers = self.modifiers();
        let is_materialized = self.at("MATERIALIZED VIEW");
        let is_iceberg = self.at_iceberg();
        let kind = self.kind("CREATE ")?;
        let transient = modifiers.transient;
        check_modifiers(
            Modifiers { secure: modifiers.secure && !is_materialized, ..modifiers },
            kind,
        )
        .map_err(|error| error.at(start))?;
        if mode == Some(CreateMode::OrAlter)
            && (is_materialized
                || kind.is_policy()
                || matches!(
                    kind,
                    Sequence | ExternalTable | Stage | FileFormat | Pipe | Secret | Source
                ))
        {
            let noun = if is_materialized {
                "materialized view".into()
            } else {
                kind.noun().to_lowercase()
            };
            return Err(
                Error::unsupported(format_args!("CREATE OR ALTER of this {noun}")).at(start)
            );
        }
        let mode = match (mode, self.eat("IF NOT EXISTS")) {
            (Some(mode), false) => mode,
            (None, false) => CreateMode::New,
            (None, true) => CreateMode::IfNotExists,
            (Some(_), true) => {
                let message = "IF NOT EXISTS cannot be combined with OR REPLACE or OR ALTER.";
                return Err(Error::invalid(message).at(start));
            }
        };
        match kind {
            ObjectKind::Database => {
                let name = self.unqualified_name()?;
                let (source, point) = self.clone_of(mode, Self::unqualified_name)?;
                let properties = self.properties(OF_DATABASE)?;
                Ok(Statement::CreateDatabase(CreateDatabase {
                    mode,
                    transient,
                    name,
                    source,
                    point,
                    properties,
                }))
            }
            ObjectKind::Schema => {
                let name = self.schema_name()?;
                let (source, point) = self.clone_of(mode, Self::schema_name)?;
                let properties = self.schema_properties()?;
                Ok(Statement::CreateSchema(CreateSchema {
                    mode,
                    transient,
                    name,
                    source,
                    point,
                    properties,
                }))
            }
            Table if is_iceberg => self.create_iceberg(mode, |c| c.create_table(mode, modifiers)),
            DynamicTable if is_iceberg => {
                self.create_iceberg(mode, |c| c.create_dynamic_table(mode, transient))
            }
            Table => self.create_table(mode, modifiers),
            View => self.create_view(mode, modifiers),
            Function => self.create_function(mode, modifiers),
            Sequence => self.create_sequence(mode),
            DynamicTable if is_materialized => self.create_materialized_view(mode),
            DynamicTable => self.create_dynamic_table(mode, transient),
            Alert => self.create_alert(mode),
            Tag => self.create_tag(mode),
            Secret | Source => self.create_source(kind, mode),
            MaskingPolicy | RowAccessPolicy => self.create_policy(kind, mode),
            Stream => self.create_stream(mode),
            Procedure => self.create_procedure(mode, modifiers),
            ExternalTable | Stage | FileFormat | Pipe => {
                self.create_file_object(kind, mode, modifiers)
            }
            Task => Err(Error::internal("CREATE TASK has a grammar of its own")),
        }
    }

    pub fn modifiers(&mut self) -> Modifiers {
        // Snowpark writes SCOPED, for an object that need not outlive the procedure that makes it.
        #[rustfmt::skip]
        const TEMPORARY: &[&str] = &[
            "TEMPORARY", "TEMP", "VOLATILE", "LOCAL TEMPORARY", "LOCAL TEMP", "LOCAL VOLATILE",
            "GLOBAL TEMPORARY", "GLOBAL TEMP", "GLOBAL VOLATILE", "SCOPED TEMPORARY", "SCOPED TEMP",
        ];
        let secure = self.eat("SECURE");
        let temporary = TEMPORARY.iter().any(|words| self.eat(words));
        let transient = !temporary && self.eat("TRANSIENT");
        Modifiers { transient, temporary, secure: secure || self.eat("SECURE") }
    }

    fn clone_of<T>(
        &mut self,
        mode: CreateMode,
        name: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Option<T>, Option<PointInTime>)> {
        if mode == CreateMode::OrAlter {
            self.refuse_any(&["CLONE"], "CREATE OR ALTER with ")?;
        }
        match self.after("CLONE", name)? {
            Some(source) => Ok((Some(source), self.point_in_time()?)),
            None => Ok((None, None)),
        }
    }

    fn schema_properties(&mut self) -> Result<Properties> {
        let mut properties = Properties::default();
        self.options(unsupported::CLAUSES, |c, name| {
            let is_managed = name == "WITH MANAGED ACCESS";
            properties.managed_access |= is_managed;
            Ok(is_managed || c.property(name, OF_DATABASE, &mut properties)?)
        })?;
        Ok(properties)
    }

    fn alter_container(&mut self, kind: ObjectKind, if_exists: bool) -> Result<Statement> {
        let object = self.object(kind)?;
        let action = if self.eat("RENAME TO") {
            ContainerAction::Rename(self.object(kind)?)
        } else if self.eat("SWAP WITH") {
            ContainerAction::Swap(self.object(kind)?)
        } else if self.eat("SET") {
            ContainerAction::Set(self.set_properties(OF_DATABASE)?)
        } else if self.eat("UNSET") {
            ContainerAction::Unset(self.unset(|name| property_named(name, OF_DATABASE))?)
        } else if kind == ObjectKind::Schema
            && let Some(is_on) = self
                .eat_one_of(&[("ENABLE MANAGED ACCESS", true), ("DISABLE MANAGED ACCESS", false)])
        {
            ContainerAction::ManageAccess(is_on)
        } else {
            let refused =
                ["ENABLE", "DISABLE", "PRIMARY", "REFRESH", "RESUME", "SUSPEND", "UPDATE"];
            let expected = "RENAME TO, SWAP WITH, SET or UNSET";
            return Err(self.refusal(&refused, "ALTER DATABASE or SCHEMA ... ", expected));
        };
        Ok(Statement::AlterContainer(AlterContainer { object, if_exists, action }))
    }

    pub fn alter(&mut self) -> Result<Statement> {
        if !self.at("SESSION POLICY") && self.eat("SESSION") {
            return self.parameter_change().map(Statement::AlterSession);
        }
        if self.eat("ACCOUNT") {
            if matches!(self.peek(1), Token::Word(_)) && !self.at("SET") && !self.at("UNSET") {
                return Err(self.unsupported("ALTER ACCOUNT other than SET or UNSET"));
            }
            return self.parameter_change().map(Statement::AlterAccount);
        }
        let start = self.position();
        let is_iceberg = self.at_iceberg();
        let kind = self.kind("ALTER ")?;
        let if_exists = self.eat("IF EXISTS");
        match kind {
            ObjectKind::Database | ObjectKind::Schema => self.alter_container(kind, if_exists),
            ObjectKind::Sequence => self.alter_sequence(if_exists),
            ObjectKind::Function => Err(Error::unsupported("ALTER FUNCTION").at(start)),
            ObjectKind::Table if is_iceberg => self.alter_iceberg(if_exists),
            ObjectKind::Table => self.alter_table(if_exists),
            ObjectKind::View => self.alter_view(if_exists),
            ObjectKind::DynamicTable => self.alter_dynamic_table(if_exists),
            ObjectKind::Stream => self.alter_stream(if_exists),
            ObjectKind::Alert => self.alter_alert(if_exists),
            ObjectKind::Tag => self.alter_tag(if_exists),
            ObjectKind::Secret | ObjectKind::Source => self.alter_source(kind, if_exists),
            ObjectKind::MaskingPolicy | ObjectKind::RowAccessPolicy => {
                self.alter_policy(kind, if_exists)
            }
            ObjectKind::Procedure => Err(Error::unsupported("ALTER PROCEDURE").at(start)),
            ObjectKind::ExternalTable
            | ObjectKind::Stage
            | ObjectKind::FileFormat
            | ObjectKind::Pipe => self.alter_file_object(kind, if_exists),
            ObjectKind::Task => Err(Error::internal("ALTER TASK has a grammar of its own")),
        }
    }

    pub fn drop_object(&mut self) -> Result<Statement> {
        let is_materialized_view = self.at("MATERIALIZED VIEW");
        let kind = self.kind("DROP ")?;
        let if_exists = self.eat("IF EXISTS");
        let object = self.object(kind)?;
        // In Snowflake the two differ only over foreign keys, which hold nothing back here.
        let _ = self.eat("CASCADE") || self.eat("RESTRICT");
        Ok(Statement::Drop(DropObject { is_materialized_view, object, if_exists }))
    }

    pub fn undrop(&mut self) -> Result<Statement> {
        for kind in ObjectKind::ALL.iter().filter(|kind| !kind.info().can_undrop) {
            self.refuse_any(&[kind.info().keyword], "UNDROP ")?;
        }
        let kind = self.kind("UNDROP ")?;
        self.object(kind).map(Statement::Undrop)
    }

    pub fn object(&mut self, kind: ObjectKind) -> Result<Object> {
        if kind == ObjectKind::Database {
            self.unqualified_name().map(Object::Database)
        } else if kind == ObjectKind::Schema {
            self.schema_name().map(Object::Schema)
        } else {
            Ok(Object::InSchema(kind, self.name_of(kind)?))
        }
    }

    pub fn name_of(&mut self, kind: ObjectKind) -> Result<ObjectName> {
        let is_routine = matches!(kind, ObjectKind::Procedure | ObjectKind::Function);
        if is_routine { self.overload() } else { self.object_name() }
    }
}

fn check_modifiers(modifiers: Modifiers, kind: ObjectKind) -> Result<()> {
    use ObjectKind::{DynamicTable, FileFormat, Function, Procedure, Stage, Table, View};
    let Modifiers { transient, temporary, secure } = modifiers;
    let is_code = matches!(kind, View | Procedure | Function);
    let holds_rows =
        matches!(kind, ObjectKind::Database | ObjectKind::Schema | Table | DynamicTable);
    let misfit = [
        (transient && !holds_rows, "TRANSIENT"),
        (temporary && !is_code && !matches!(kind, Table | Stage | FileFormat), "TEMPORARY"),
        (secure && !is_code, "SECURE"),
    ];
    let noun = kind.info().keyword;
    match misfit.iter().find(|(is_wrong, _)| *is_wrong) {
        Some((_, word)) => {
            Err(Error::invalid(format!("A {} cannot be {word}.", noun.to_lowercase())))
        }
        None => Ok(()),
    }
}
