//! SHOW and DESCRIBE.

use snowmelt_types::{Error, Result};

use super::cursor::Cursor;

use crate::statement::{Describe, ObjectKind, Show, ShowFilter, ShowKind, ShowScope, Statement};
use crate::tokenizer::Token;

const MAX_LIMIT: usize = 10_000;

/// Those that are not the plural of a kind of object.
const KINDS: &[(&str, ShowKind)] = &[
    ("USER PROCEDURES", ShowKind::Objects(ObjectKind::Procedure)),
    ("USER FUNCTIONS", ShowKind::Objects(ObjectKind::Function)),
    ("OBJECTS", ShowKind::Relations),
    ("COLUMNS", ShowKind::Columns),
    ("PRIMARY KEYS", ShowKind::PrimaryKeys),
    ("UNIQUE KEYS", ShowKind::UniqueKeys),
    ("IMPORTED KEYS", ShowKind::ImportedKeys),
    ("EXPORTED KEYS", ShowKind::ExportedKeys),
    ("PARAMETERS", ShowKind::Parameters),
    ("VARIABLES", ShowKind::Variables),
    ("MATERIALIZED VIEWS", ShowKind::MaterializedViews),
    ("ICEBERG TABLES", ShowKind::IcebergTables),
    ("CHANNELS", ShowKind::Channels),
    ("LOCKS", ShowKind::Locks),
    ("TRANSACTIONS", ShowKind::Transactions),
];

impl Cursor<'_> {
    pub fn show(&mut self) -> Result<Statement> {
        let terse = self.eat("TERSE");
        let kind = self
            .eat_kind("S")
            .map(ShowKind::Objects)
            .or_else(|| self.eat_one_of(KINDS))
            .ok_or_else(|| self.unknown_listing())?;
        Ok(Statement::Show(Show { kind, terse, filter: self.show_filter(kind, |_| ())? }))
    }

    /// `before_limit` reads what one kind of SHOW alone can have there.
    pub fn show_filter(
        &mut self,
        kind: ShowKind,
        before_limit: impl FnOnce(&mut Self),
    ) -> Result<ShowFilter> {
        self.refuse_any(&["HISTORY"], "SHOW ... ")?;
        let like = self.after("LIKE", Self::string)?;
        let scope = match kind {
            ShowKind::Parameters => self.parameter_scope()?,
            _ => self.after("IN", |c| c.scope(kind))?,
        };
        let starts_with = self.after("STARTS WITH", Self::string)?;
        before_limit(self);
        let limit = self.after("LIMIT", Self::limit)?;
        let from = if limit.is_some() { self.after("FROM", Self::string)? } else { None };
        self.refuse_any(&["WITH PRIVILEGES"], "SHOW ... ")?;
        Ok(ShowFilter { like, scope, starts_with, limit, from })
    }

    /// Snowflake lists over a hundred kinds of thing, so any plural is taken for one of them.
    fn unknown_listing(&self) -> Error {
        let mut words = Vec::new();
        while let Token::Word(word) = self.peek(words.len()) {
            words.push(word.value.to_ascii_uppercase());
            if word.value.ends_with(['s', 'S']) && !word.value.eq_ignore_ascii_case("ACCESS") {
                return self.unsupported(format_args!("SHOW {}", words.join(" ")));
            }
        }
        let expected = "TABLES, VIEWS, DYNAMIC TABLES, STREAMS, SCHEMAS or DATABASES";
        self.refusal(&["SHARED CONTENT"], "SHOW ", expected)
    }

    fn scope(&mut self, kind: ShowKind) -> Result<ShowScope> {
        let has_name = |c: &Self| {
            !(c.at_end() || ["STARTS WITH", "ROOT ONLY", "LIMIT"].iter().any(|next| c.at(next)))
        };
        self.refuse_other_object("SHOW ... IN ")?;
        if self.eat("ACCOUNT") {
            return Ok(ShowScope::Account);
        }
        if matches!(
            kind,
            ShowKind::Objects(ObjectKind::Database)
                | ShowKind::Variables
                | ShowKind::Locks
                | ShowKind::Transactions
        ) {
            return Err(self.expected("ACCOUNT"));
        }
        if kind == ShowKind::Channels && self.eat("PIPE") {
            return self.object_name().map(ShowScope::Pipe);
        } else if kind == ShowKind::Channels && self.eat("TABLE") {
            return self.object_name().map(ShowScope::Table);
        }
        use ShowKind::{Columns, ExportedKeys, ImportedKeys, PrimaryKeys, UniqueKeys};
        if matches!(kind, Columns | PrimaryKeys | UniqueKeys | ImportedKeys | ExportedKeys)
            && !self.at("DATABASE")
            && !self.at("SCHEMA")
        {
            let _ = self.eat("TABLE") || self.eat("VIEW");
            return self.object_name().map(ShowScope::Table);
        }
        if self.eat("DATABASE") || kind == ShowKind::Objects(ObjectKind::Schema) && has_name(self) {
            let name = has_name(self).then(|| self.unqualified_name());
            return Ok(ShowScope::Database(name.transpose()?));
        }
        if self.eat("SCHEMA") && !has_name(self) {
            return Ok(ShowScope::Schema(None));
        }
        Ok(ShowScope::Schema(Some(self.schema_name()?)))
    }

    /// None for the session's.
    fn parameter_scope(&mut self) -> Result<Option<ShowScope>> {
        if !(self.eat("IN") || self.eat("FOR")) || self.eat("SESSION") {
            return Ok(None);
        }
        if self.eat("ACCOUNT") {
            return Ok(Some(ShowScope::Account));
        }
        if self.eat("TASK") {
            return self.object_name().map(ShowScope::Task).map(Some);
        }
        if self.eat("DYNAMIC TABLE") {
            return self.object_name().map(ShowScope::Table).map(Some);
        }
        let objects =
            ["USER", "WAREHOUSE", "DATABASE", "SCHEMA", "TABLE", "FUNCTION", "PROCEDURE", "PIPE"];
        Err(self.refusal(
            &objects,
            "SHOW PARAMETERS IN ",
            "SESSION, ACCOUNT, TASK or DYNAMIC TABLE",
        ))
    }

    fn limit(&mut self) -> Result<usize> {
        let start = self.position();
        match self.whole_number()? {
            limit @ ..=MAX_LIMIT => Ok(limit),
            _ => {
                Err(Error::invalid(format!("The LIMIT of SHOW is at most {MAX_LIMIT}.")).at(start))
            }
        }
    }

    pub fn describe(&mut self) -> Result<Statement> {
        let start = self.position();
        // A name alone is a table's.
        let kind = match self.peek(1) {
            Token::EOF | Token::Period => ObjectKind::Table,
            _ => self.kind("DESCRIBE ")?,
        };
        if kind.is_container() {
            return self.object(kind).map(Statement::DescribeContainer);
        }
        let name = self.name_of(kind)?;
        if self.eat("TYPE") && !self.choice("TYPE", &[("COLUMNS", true), ("STAGE", false)])? {
            return Err(Error::unsupported("DESCRIBE ... TYPE = STAGE").at(start));
        }
        Ok(Statement::Describe(Describe { kind, name }))
    }
}
