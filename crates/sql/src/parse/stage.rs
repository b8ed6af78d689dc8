//! CREATE and ALTER of file formats, stages, pipes and external tables.

use snowmelt_types::{Error, ObjectName, Result};

use super::cursor::Cursor;
use super::unsupported;
use crate::statement::{
    AccessOptions, AlterFileObject, CreateExternalTable, CreateFileFormat, CreateMode, CreatePipe,
    CreateStage, FileAction, FileStatement, Files, LoadOptions, Modifiers, ObjectKind, Settings,
    Statement, VirtualColumn,
};
use crate::tokenizer::Token;

impl Cursor<'_> {
    pub fn create_file_object(
        &mut self,
        kind: ObjectKind,
        mode: CreateMode,
        modifiers: Modifiers,
    ) -> Result<Statement> {
        let name = self.object_name()?;
        if kind == ObjectKind::ExternalTable {
            return self.external_table(mode, name);
        }
        let settings = self.settings(kind)?;
        Ok(Statement::from(match kind {
            ObjectKind::Stage => {
                FileStatement::CreateStage(CreateStage { modifiers, mode, name, settings })
            }
            ObjectKind::Pipe => {
                self.expect("AS")?;
                let copy = |c: &mut Self| {
                    c.written(|c| c.expect("COPY INTO").and_then(|()| c.load().map(Box::new)))
                };
                let load = self.maybe_parenthesized(copy)?;
                FileStatement::CreatePipe(CreatePipe { mode, name, settings, load })
            }
            ObjectKind::FileFormat => FileStatement::CreateFileFormat(CreateFileFormat {
                modifiers,
                mode,
                name,
                settings,
            }),
            other => {
                return Err(Error::internal(format_args!("{other} has nothing to do with files")));
            }
        }))
    }

    fn settings(&mut self, kind: ObjectKind) -> Result<Settings> {
        let mut settings = Settings::default();
        self.options(unsupported::CLAUSES, |c, name| c.setting(kind, name, &mut settings))?;
        Ok(settings)
    }

    fn setting(&mut self, kind: ObjectKind, name: &str, into: &mut Settings) -> Result<bool> {
        use ObjectKind::{ExternalTable, FileFormat, Pipe, Stage};
        match (kind, name) {
            (_, "COMMENT") => into.comment = Some(self.text_value(name)?),
            (FileFormat, _) => {
                into.format.get_or_insert_default().options.push((name.into(), self.value()?));
            }
            (Stage | ExternalTable, "FILE_FORMAT") => into.format = Some(self.format_choice()?),
            (Stage, "URL") => into.url = Some(self.text_value(name)?),
            (Stage, "STORAGE_INTEGRATION") | (Pipe, "ERROR_INTEGRATION") => {
                into.integration = Some(self.text_value(name)?);
            }
            (Stage, "COPY_OPTIONS") => {
                for (name, value) in &*into.copy_options.insert(self.nested_options()?) {
                    if !LoadOptions::default().set(name, value)? {
                        return Err(Error::invalid(format!("{name} is not one of COPY_OPTIONS.")));
                    }
                }
            }
            (Stage, "DIRECTORY") => {
                self.expect_token(&Token::Eq)?;
                self.parenthesized(|c| c.options(&[], |c, name| c.directory_setting(name, into)))?;
            }
            (ExternalTable, "AUTO_REFRESH") | (Pipe, "AUTO_INGEST") => {
                into.is_automatic = Some(self.boolean_value(name)?);
            }
            (ExternalTable, "REFRESH_ON_CREATE") => {
                into.refreshes_on_create = Some(self.boolean_value(name)?);
            }
            (Pipe, "PIPE_EXECUTION_PAUSED") => into.is_paused = Some(self.boolean_value(name)?),
            _ => return self.access_option(name, &mut into.access),
        }
        Ok(true)
    }

    fn directory_setting(&mut self, name: &str, into: &mut Settings) -> Result<bool> {
        let setting = match name {
            "ENABLE" => &mut into.has_directory,
            "AUTO_REFRESH" => &mut into.is_automatic,
            "REFRESH_ON_CREATE" => &mut into.refreshes_on_create,
            _ => return self.access_option(name, &mut AccessOptions::default()),
        };
        *setting = Some(self.boolean_value(name)?);
        Ok(true)
    }

    fn external_table(&mut self, mode: CreateMode, name: ObjectName) -> Result<Statement> {
        let mut columns = Vec::new();
        if *self.peek(0) == Token::LParen {
            columns = self.parenthesized(|c| c.column_list(Self::virtual_column))?;
        }
        let mut settings = Settings::default();
        let mut partition_by = Vec::new();
        let mut location = None;
        let mut pattern = None;
        let refused =
            [unsupported::CLAUSES, &["COPY GRANTS", "PARTITION_TYPE", "TABLE_FORMAT"]].concat();
        self.options(&refused, |c, name| {
            match name {
                "PARTITION" if c.eat("BY") => partition_by = c.parenthesized(Self::column_names)?,
                "WITH" | "LOCATION" if name == "LOCATION" || c.eat("LOCATION") => {
                    c.expect_token(&Token::Eq)?;
                    location = Some(c.stage_location()?);
                }
                "PATTERN" => pattern = Some(c.text_value(name)?),
                _ => return c.setting(ObjectKind::ExternalTable, name, &mut settings),
            }
            Ok(true)
        })?;
        let location = location.ok_or_else(|| self.expected("LOCATION = @stage"))?;
        let files = Files { pattern, ..location.into() };
        let create = CreateExternalTable { mode, name, columns, partition_by, files, settings };
        Ok(FileStatement::CreateExternalTable(create).into())
    }

    fn virtual_column(&mut self, name: String) -> Result<VirtualColumn> {
        let column_type = self.column_type()?;
        self.expect("AS")?;
        let value = self.written_expression()?;
        let not_null = self.eat("NOT NULL");
        if self.at_constraint() || self.at("REFERENCES") {
            return Err(self.unsupported("a constraint on an external table"));
        }
        self.refuse_after_with(unsupported::COLUMN_CLAUSES)?;
        let comment = self.after("COMMENT", Self::string)?;
        Ok(VirtualColumn { name, column_type, value, not_null, comment })
    }

    pub fn alter_file_object(&mut self, kind: ObjectKind, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;
        let action = if self.eat("RENAME TO") {
            FileAction::Rename(self.object_name()?)
        } else if self.eat("SET") && !self.at_end() {
            FileAction::Set(self.settings(kind)?)
        } else if self.eat("UNSET COMMENT") {
            FileAction::UnsetComment
        } else if kind != ObjectKind::FileFormat && self.eat("REFRESH") {
            FileAction::Refresh(self.refreshed_path(kind)?)
        } else {
            let refused = ["ADD FILES", "ADD", "DROP", "REMOVE FILES", "RENAME COLUMN", "UNSET"];
            let expected = "SET, RENAME TO or REFRESH";
            return Err(self.refusal(&refused, &format!("ALTER {kind} ... "), expected));
        };
        Ok(FileStatement::Alter(AlterFileObject { kind, name, if_exists, action }).into())
    }

    fn refreshed_path(&mut self, kind: ObjectKind) -> Result<String> {
        if kind == ObjectKind::ExternalTable && !self.at_end() {
            return self.string();
        }
        let mut path = String::new();
        self.options(&["MODIFIED_AFTER"], |c, name| match (kind, name) {
            (ObjectKind::Stage, "SUBPATH") | (ObjectKind::Pipe, "PREFIX") => {
                c.text_value(name).map(|text| path = text).map(|()| true)
            }
            _ => Ok(false),
        })?;
        Ok(path)
    }
}
