//! CREATE and ALTER for secrets and sources, and the FROM SOURCE of a table.

use snowmelt_types::{Error, Result};

use super::cursor::Cursor;
use crate::statement::{
    CreateMode, HIDDEN, ObjectKind, OutputColumn, SourceAction, SourceChange, SourceOptions,
    SourceStatement, Statement, TableSource,
};
use crate::tokenizer::Token;

impl Cursor<'_> {
    pub fn create_source(&mut self, kind: ObjectKind, mode: CreateMode) -> Result<Statement> {
        let (name, start) = (self.object_name()?, self.position());
        let (options, written) = self.source_options(kind)?;
        let needed: &[&str] = if kind == ObjectKind::Secret {
            &["TYPE", "USERNAME", "PASSWORD"]
        } else {
            &["TYPE", "HOST", "DATABASE", "PUBLICATION", "SECRET"]
        };
        if let Some(missing) = needed.iter().find(|name| written.iter().all(|it| it != *name)) {
            return Err(Error::invalid(format!("The option {missing} is missing.")).at(start));
        }
        Ok(Statement::Source(Box::new(SourceStatement {
            kind,
            name,
            if_exists: false,
            action: SourceAction::Create(mode, options),
        })))
    }

    pub fn alter_source(&mut self, kind: ObjectKind, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;
        let is_source = kind == ObjectKind::Source;
        let action = match is_source && self.eat("REFRESH") {
            true => SourceAction::Refresh,
            false => SourceAction::Alter(self.source_change(kind)?),
        };
        Ok(Statement::Source(Box::new(SourceStatement { kind, name, if_exists, action })))
    }

    fn source_change(&mut self, kind: ObjectKind) -> Result<SourceChange> {
        if self.eat("SET") {
            Ok(SourceChange::Set(self.source_options(kind)?.0))
        } else if self.eat("UNSET COMMENT") {
            Ok(SourceChange::UnsetComment)
        } else if kind == ObjectKind::Secret {
            Err(self.expected("SET or UNSET COMMENT"))
        } else if self.eat("RENAME TO") {
            self.object_name().map(SourceChange::Rename)
        } else if self.eat("SUSPEND") {
            Ok(SourceChange::Suspend)
        } else if self.eat("RESUME") {
            Ok(SourceChange::Resume)
        } else {
            Err(self.expected("REFRESH, SUSPEND, RESUME, RENAME TO or SET"))
        }
    }

    /// Also gives the names of those that were written.
    fn source_options(&mut self, kind: ObjectKind) -> Result<(SourceOptions, Vec<String>)> {
        let (mut options, mut written) = (SourceOptions::default(), Vec::new());
        let is_secret = kind == ObjectKind::Secret;
        // A bare word would be folded to capitals, which PostgreSQL would not know.
        let text = |c: &mut Self| c.expect_token(&Token::Eq).and_then(|()| c.string()).map(Some);
        self.some_options(&[], |c, name| {
            match (name, is_secret) {
                ("TYPE", _) => {
                    let (found, only) =
                        (c.text_value(name)?, if is_secret { "PASSWORD" } else { "POSTGRES" });
                    if !found.eq_ignore_ascii_case(only) {
                        return Err(Error::unsupported(format_args!(
                            "a {} of TYPE = {found}",
                            kind.noun().to_lowercase()
                        ))
                        .with_hint(format!("It can be {only}.")));
                    }
                }
                ("COMMENT", _) => options.comment = text(c)?,
                ("USERNAME", true) => options.username = text(c)?,
                ("PASSWORD", true) => options.password = text(c)?,
                ("HOST", false) => options.host = text(c)?,
                ("PORT", false) => {
                    c.expect_token(&Token::Eq)?;
                    let port = u16::try_from(c.signed_number()?).ok().filter(|port| *port > 0);
                    options.port =
                        Some(port.ok_or_else(|| Error::invalid("A PORT is from 1 to 65535."))?);
                }
                ("DATABASE", false) => options.database = text(c)?,
                ("PUBLICATION", false) => options.publication = text(c)?,
                ("SECRET", false) => {
                    options.secret =
                        Some(c.expect_token(&Token::Eq).and_then(|()| c.object_name())?)
                }
                ("SSL_MODE", false) => {
                    options.tls =
                        Some(c.choice(name, &[("VERIFY-FULL", true), ("DISABLE", false)])?)
                }
                ("SSL_ROOT_CERTIFICATE", false) => options.root_certificate = text(c)?,
                _ => return Ok(false),
            }
            written.push(name.to_owned());
            Ok(true)
        })?;
        let is_address =
            |host: &String| host.chars().all(|c| c.is_ascii_alphanumeric() || "-._:".contains(c));
        let problem = if options.password.as_deref() == Some(HIDDEN) {
            "That PASSWORD is only what GET_DDL shows in place of one."
        } else if [&options.host, &options.database, &options.publication]
            .into_iter()
            .flatten()
            .any(String::is_empty)
        {
            "A HOST, a DATABASE or a PUBLICATION cannot be empty."
        } else if !options.host.iter().all(is_address) {
            "A HOST is only a name or an address, such as db.example.com, and no URL."
        } else {
            return Ok((options, written));
        };
        Err(Error::invalid(problem))
    }

    /// What follows FROM SOURCE. `columns` came before it.
    pub fn mirror(&mut self, columns: Vec<OutputColumn>) -> Result<TableSource> {
        let types = columns.into_iter().map(|column| match column {
            OutputColumn { name, column_type: Some(chosen), not_null: false, comment: None, default: None, collation: None } => Ok((name, chosen)),
            _ => Err(Error::invalid("A table FROM SOURCE can list only columns whose types it changes, each with a type and no more.")),
        });
        let (types, source) = (types.collect::<Result<_>>()?, self.object_name()?);
        self.expect("TABLE")?;
        Ok(TableSource::Mirror { source, table: self.string()?, types })
    }
}
