//! CREATE and ALTER of tables and views.

use snowmelt_types::{Error, Result};

use super::column::typed;
use super::cursor::Cursor;
use super::options::{OF_TABLE, OF_VIEW, property_named};
use super::unsupported;
use crate::statement::{
    AlterTable, AlterView, CreateMode, CreateTable, CreateView, Modifiers, ObjectKind, Properties,
    Statement, TableAction, TableSource, ViewAction,
};
use crate::tokenizer::Token;

impl Cursor<'_> {
    pub fn create_table(&mut self, mode: CreateMode, modifiers: Modifiers) -> Result<Statement> {
        let name = self.object_name()?;
        let mut properties =
            Properties { copies_grants: self.eat("COPY GRANTS"), ..Properties::default() };
        let copied = if self.eat("CLONE") {
            Some(TableSource::Clone { source: self.object_name()?, point: self.point_in_time()? })
        } else {
            self.after("LIKE", Self::object_name)?.map(TableSource::Like)
        };
        // GET_DDL puts the clustering key before the columns.
        let mut cluster_by = self.after("CLUSTER BY", Self::cluster_keys)?;
        let columns_start = self.position();
        let (columns, constraints) = match self.peek(0) {
            Token::LParen if copied.is_none() => self.parenthesized(Self::table_elements)?,
            _ => Default::default(),
        };

        self.options(unsupported::CLAUSES, |c, name| match name {
            "CLUSTER BY" if cluster_by.is_none() => {
                cluster_by = Some(c.cluster_keys()?);
                Ok(true)
            }
            _ => c.property(name, OF_TABLE, &mut properties),
        })?;

        let source = match copied {
            Some(copied) => copied,
            None if columns.is_empty() && self.eat("USING TEMPLATE") => {
                TableSource::Template(self.query()?)
            }
            None if constraints.is_empty() && self.iceberg.is_none() && self.eat("FROM SOURCE") => {
                self.mirror(columns)?
            }
            None if self.eat("AS") => TableSource::Query { columns, query: self.query()? },
            None if self.iceberg.as_ref().is_some_and(|it| it.is_external())
                && columns.is_empty() =>
            {
                TableSource::Columns(Vec::new())
            }
            None if columns.is_empty() => return Err(self.expected("columns, AS, LIKE or CLONE")),
            None => TableSource::Columns(typed(columns).map_err(|error| error.at(columns_start))?),
        };
        if matches!(source, TableSource::Template(_) | TableSource::Mirror { .. }) {
            self.options(unsupported::CLAUSES, |c, name| {
                c.property(name, OF_TABLE, &mut properties)
            })?;
        }
        if mode == CreateMode::OrAlter && !matches!(source, TableSource::Columns(_)) {
            return Err(Error::unsupported(
                "CREATE OR ALTER TABLE with AS, LIKE, CLONE, FROM SOURCE or USING TEMPLATE",
            )
            .at(columns_start));
        }
        let cluster_by = cluster_by.unwrap_or_default();
        let create =
            CreateTable { mode, modifiers, name, source, constraints, cluster_by, properties };
        Ok(Statement::CreateTable(Box::new(create)))
    }

    pub fn alter_table(&mut self, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;
        let action = if let Some(tuned) = self.tuning()? {
            TableAction::Set(tuned)
        } else if self.eat("RENAME TO") {
            TableAction::Rename(self.object_name()?)
        } else if self.eat("RENAME CONSTRAINT") {
            let from = self.identifier()?;
            self.expect("TO")?;
            TableAction::RenameConstraint { from, to: self.identifier()? }
        } else if self.eat("RENAME") {
            self.rename_column()?
        } else if self.eat("SWAP WITH") {
            TableAction::Swap(self.object_name()?)
        } else if self.eat("CLUSTER BY") {
            TableAction::ClusterBy(self.cluster_keys()?)
        } else if self.eat("DROP CLUSTERING KEY") {
            TableAction::ClusterBy(vec![])
        } else if self.eat("ADD") {
            self.add_columns()?
        } else if self.eat("DROP") {
            self.drop_columns()?
        } else if self.eat("ALTER") || self.eat("MODIFY") {
            match self.at_constraint() {
                true => self.alter_constraint()?,
                false => TableAction::AlterColumns(self.column_actions()?),
            }
        } else if self.eat("SET") {
            TableAction::Set(self.set_properties(OF_TABLE)?)
        } else if self.eat("UNSET") {
            TableAction::Unset(self.unset(|name| property_named(name, OF_TABLE))?)
        } else {
            let expected = "ADD, ALTER, DROP, RENAME, SWAP WITH, CLUSTER BY, SET or UNSET";
            return Err(self.refusal(unsupported::ACTIONS, "ALTER TABLE ... ", expected));
        };
        Ok(Statement::AlterTable(AlterTable { name, if_exists, action }))
    }

    /// Reads an action that only concerns how Snowflake would lay the rows out, as a property to record.
    pub fn tuning(&mut self) -> Result<Option<Properties>> {
        const SEARCH: &str = "SEARCH_OPTIMIZATION";
        const ACTIONS: &[(&str, (&str, &str))] = &[
            ("ADD SEARCH OPTIMIZATION", (SEARCH, "ON")),
            ("DROP SEARCH OPTIMIZATION", (SEARCH, "OFF")),
            ("RESUME RECLUSTER", ("AUTOMATIC_CLUSTERING", "ON")),
            ("SUSPEND RECLUSTER", ("AUTOMATIC_CLUSTERING", "OFF")),
        ];
        let Some((name, value)) = self.eat_one_of(ACTIONS) else { return Ok(None) };
        let methods = if name == SEARCH { self.after("ON", Self::enclosed_text)? } else { None };
        // Some methods going leaves the others.
        let recorded = if methods.is_some() && value == "OFF" {
            Vec::new()
        } else {
            vec![(name, value.into())]
        };
        Ok(Some(Properties { recorded, ..Properties::default() }))
    }

    fn rename_column(&mut self) -> Result<TableAction> {
        self.eat("COLUMN");
        let from = self.identifier()?;
        self.expect("TO")?;
        Ok(TableAction::RenameColumn { from, to: self.identifier()? })
    }

    fn add_columns(&mut self) -> Result<TableAction> {
        self.refuse_any(unsupported::ATTACHMENTS, "ADD ")?;
        if self.at_constraint() {
            return self.constraint(None).map(TableAction::AddConstraint);
        }
        self.eat("COLUMN");
        let if_not_exists = self.eat("IF NOT EXISTS");
        let start = self.position();
        let (columns, constraints) = self.maybe_parenthesized(Self::table_elements)?;
        let columns = typed(columns).map_err(|error| error.at(start))?;
        Ok(TableAction::AddColumns { columns, if_not_exists, constraints })
    }

    fn drop_columns(&mut self) -> Result<TableAction> {
        self.refuse_any(unsupported::ATTACHMENTS, "DROP ")?;
        if self.at_constraint() {
            return self.constraint_name().map(TableAction::DropConstraint);
        }
        self.eat("COLUMN");
        let if_exists = self.eat("IF EXISTS");
        let columns = self.maybe_parenthesized(Self::column_names)?;
        Ok(TableAction::DropColumns { columns, if_exists })
    }

    pub fn create_view(&mut self, mode: CreateMode, modifiers: Modifiers) -> Result<Statement> {
        let name = self.object_name()?;
        let copies_grants = self.eat("COPY GRANTS");
        let columns = self.output_columns(ObjectKind::View)?;
        let mut properties = self.properties(OF_VIEW)?;
        properties.copies_grants |= copies_grants;
        self.expect("AS")?;
        let query = self.written_query()?;
        Ok(Statement::CreateView(CreateView { mode, modifiers, name, columns, properties, query }))
    }

    pub fn alter_view(&mut self, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;

        let action = if self.eat("RENAME TO") {
            ViewAction::Rename(self.object_name()?)
        } else if let Some(secure) =
            self.eat_one_of(&[("SET SECURE", true), ("UNSET SECURE", false)])
        {
            ViewAction::Secure(secure)
        } else if self.eat("ALTER") || self.eat("MODIFY") {
            ViewAction::AlterColumns(self.column_actions()?)
        } else if self.eat("SET") {
            ViewAction::Set(self.set_properties(OF_VIEW)?)
        } else if self.eat("UNSET") {
            ViewAction::Unset(self.unset(|name| property_named(name, OF_VIEW))?)
        } else {
            let expected = "RENAME TO, SET or UNSET";
            return Err(self.refusal(unsupported::ACTIONS, "ALTER VIEW ... ", expected));
        };
        Ok(Statement::AlterView(AlterView { name, if_exists, action }))
    }
}
