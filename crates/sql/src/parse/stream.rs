//! CREATE and ALTER STREAM.

use snowmelt_types::{Error, Result};

use super::cursor::Cursor;
use super::unsupported;
use crate::statement::{
    AlterStream, CloneStream, CreateMode, CreateStream, ObjectKind, Property, Statement,
};

const SOURCES: &[(&str, ObjectKind)] = &[
    ("TABLE", ObjectKind::Table),
    ("ICEBERG TABLE", ObjectKind::Table),
    ("DYNAMIC ICEBERG TABLE", ObjectKind::DynamicTable),
    ("VIEW", ObjectKind::View),
    ("DYNAMIC TABLE", ObjectKind::DynamicTable),
    ("EXTERNAL TABLE", ObjectKind::ExternalTable),
    ("STAGE", ObjectKind::Stage),
];

impl Cursor<'_> {
    pub fn create_stream(&mut self, mode: CreateMode) -> Result<Statement> {
        let name = self.object_name()?;
        if mode != CreateMode::OrAlter && self.eat("CLONE") {
            let source = self.object_name()?;
            let copies_grants = self.eat("COPY GRANTS");
            return Ok(Statement::CloneStream(CloneStream { mode, name, source, copies_grants }));
        }
        self.tag_clause(None)?;
        let copies_grants = self.eat("COPY GRANTS");
        self.refuse_after_with(unsupported::CLAUSES)?;
        self.expect("ON")?;
        let Some(source_kind) = self.eat_one_of(SOURCES) else {
            let expected = "TABLE, VIEW, DYNAMIC TABLE, EXTERNAL TABLE or STAGE";
            return Err(self.refusal(unsupported::OBJECTS, "a stream ON ", expected));
        };
        let mut stream = CreateStream {
            mode,
            name,
            source_kind,
            source: self.object_name()?,
            point: self.point_in_time()?,
            append_only: false,
            insert_only: false,
            show_initial_rows: false,
            comment: None,
            copies_grants,
        };
        self.options(unsupported::CLAUSES, |c, name| c.stream_option(name, &mut stream))?;
        if source_kind == ObjectKind::ExternalTable && !stream.append_only {
            return Err(
                self.expected("INSERT_ONLY = TRUE, which a stream on an external table needs")
            );
        }
        Ok(Statement::CreateStream(Box::new(stream)))
    }

    fn stream_option(&mut self, name: &str, stream: &mut CreateStream) -> Result<bool> {
        let is_external = stream.source_kind == ObjectKind::ExternalTable;
        match name {
            // Once a file's rows are in the table, the two modes are the same.
            "INSERT_ONLY" if is_external => stream.append_only = self.boolean_value(name)?,
            "APPEND_ONLY" => stream.append_only = self.boolean_value(name)?,
            "SHOW_INITIAL_ROWS" => stream.show_initial_rows = self.boolean_value(name)?,
            "COMMENT" => stream.comment = Some(self.text_value(name)?),
            "INSERT_ONLY" => stream.insert_only = self.boolean_value(name)?,
            _ => return Ok(false),
        }
        if stream.append_only && stream.source_kind == ObjectKind::DynamicTable {
            return Err(Error::invalid("A stream on a dynamic table cannot be APPEND_ONLY."));
        }
        Ok(true)
    }

    pub fn alter_stream(&mut self, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;
        let comment = if self.eat("SET") {
            let comment = self.set_properties(&[Property::Comment])?.comment;
            Some(comment.ok_or_else(|| self.expected("COMMENT"))?)
        } else if self.eat("UNSET") {
            self.unset(|name| (name == "COMMENT").then_some(()))?;
            None
        } else {
            return Err(self.expected("SET COMMENT or UNSET COMMENT"));
        };
        Ok(Statement::AlterStream(AlterStream { name, if_exists, comment }))
    }
}
