//! CREATE, ALTER, DROP and UNDROP, as far as the kind of object; and databases and schemas.

use snowmelt_types::{Error, ObjectName, Result};

use super::cursor::Cursor;
use super::options::OF_DATABASE;
use super::unsupported;
use crate::statement::{
    CreateDatabase, CreateMode, CreateSchema, DropObject, Object, ObjectKind, Statement,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Database,
    Schema,
    InSchema(ObjectKind),
}

const KINDS: &[(&str, Kind)] = &[
    ("DATABASE", Kind::Database),
    ("SCHEMA", Kind::Schema),
    ("TABLE", Kind::InSchema(ObjectKind::Table)),
    ("VIEW", Kind::InSchema(ObjectKind::View)),
    ("DYNAMIC TABLE", Kind::InSchema(ObjectKind::DynamicTable)),
    ("STREAM", Kind::InSchema(ObjectKind::Stream)),
    ("PROCEDURE", Kind::InSchema(ObjectKind::Procedure)),
];

impl Cursor<'_> {
    /// The kind of object after `verb`, which ends in a space.
    pub fn kind(&mut self, verb: &str) -> Result<Kind> {
        self.refuse_any(unsupported::OBJECTS, verb)?;
        let kind = self.eat_one_of(KINDS);
        kind.ok_or_else(|| self.expected("TABLE, VIEW, DYNAMIC TABLE, STREAM, SCHEMA or DATABASE"))
    }

    pub fn create(&mut self) -> Result<Statement> {
        use ObjectKind::{DynamicTable, Procedure, Stream, Table, View};
        let start = self.position();
        let modes = [("OR REPLACE", CreateMode::OrReplace), ("OR ALTER", CreateMode::OrAlter)];
        let mode = self.eat_one_of(&modes);
        let temporary = ["TEMPORARY", "TEMP", "VOLATILE", "LOCAL TEMPORARY", "GLOBAL TEMPORARY"];
        self.refuse_any(&temporary, "CREATE ")?;
        let transient = self.eat("TRANSIENT");
        let kind = self.kind("CREATE ")?;
        if transient && matches!(kind, Kind::InSchema(View | Stream | Procedure)) {
            return Err(
                Error::invalid("A view, a stream or a procedure cannot be TRANSIENT.").at(start)
            );
        }
        if mode == Some(CreateMode::OrAlter)
            && !matches!(kind, Kind::InSchema(DynamicTable | Stream | Procedure))
        {
            let feature =
                "CREATE OR ALTER of anything but a dynamic table, a stream or a procedure";
            return Err(Error::unsupported(feature).at(start));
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
            Kind::Database => {
                let (name, properties) = (self.unqualified_name()?, self.properties(OF_DATABASE)?);
                Ok(Statement::CreateDatabase(CreateDatabase { mode, transient, name, properties }))
            }
            Kind::Schema => {
                let (name, properties) = (self.schema_name()?, self.properties(OF_DATABASE)?);
                Ok(Statement::CreateSchema(CreateSchema { mode, transient, name, properties }))
            }
            Kind::InSchema(Table) => self.create_table(mode, transient),
            Kind::InSchema(View) => self.create_view(mode),
            Kind::InSchema(DynamicTable) => self.create_dynamic_table(mode, transient),
            Kind::InSchema(Stream) => self.create_stream(mode),
            Kind::InSchema(Procedure) => self.create_procedure(mode),
        }
    }

    pub fn alter(&mut self) -> Result<Statement> {
        if !self.at("SESSION POLICY") && self.eat("SESSION") {
            return self.parameter_change().map(Statement::AlterSession);
        }
        if self.eat("ACCOUNT") {
            return self.parameter_change().map(Statement::AlterAccount);
        }
        let start = self.position();
        let (kind, if_exists) = (self.kind("ALTER ")?, self.eat("IF EXISTS"));
        match kind {
            Kind::Database => Err(Error::unsupported("ALTER DATABASE").at(start)),
            Kind::Schema => Err(Error::unsupported("ALTER SCHEMA").at(start)),
            Kind::InSchema(ObjectKind::Table) => self.alter_table(if_exists),
            Kind::InSchema(ObjectKind::View) => self.alter_view(if_exists),
            Kind::InSchema(ObjectKind::DynamicTable) => self.alter_dynamic_table(if_exists),
            Kind::InSchema(ObjectKind::Stream) => self.alter_stream(if_exists),
            Kind::InSchema(ObjectKind::Procedure) => {
                Err(Error::unsupported("ALTER PROCEDURE").at(start))
            }
        }
    }

    pub fn drop_object(&mut self) -> Result<Statement> {
        let (kind, if_exists) = (self.kind("DROP ")?, self.eat("IF EXISTS"));
        let object = self.object(kind)?;
        // In Snowflake the two differ only over foreign keys, and there are none here.
        let _ = self.eat("CASCADE") || self.eat("RESTRICT");
        Ok(Statement::Drop(DropObject { object, if_exists }))
    }

    pub fn undrop(&mut self) -> Result<Statement> {
        self.refuse_any(&["VIEW", "STREAM", "PROCEDURE"], "UNDROP ")?;
        let kind = self.kind("UNDROP ")?;
        self.object(kind).map(Statement::Undrop)
    }

    fn object(&mut self, kind: Kind) -> Result<Object> {
        Ok(match kind {
            Kind::Database => Object::Database(self.unqualified_name()?),
            Kind::Schema => Object::Schema(self.schema_name()?),
            Kind::InSchema(kind) => Object::InSchema(kind, self.name_of(kind)?),
        })
    }

    pub fn name_of(&mut self, kind: ObjectKind) -> Result<ObjectName> {
        if kind == ObjectKind::Procedure { self.overload() } else { self.object_name() }
    }
}
