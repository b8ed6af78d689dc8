//! CREATE and ALTER DYNAMIC TABLE.

use snowmelt_types::{Error, ObjectName, Result};
use sqlparser::ast;

use super::cursor::Cursor;
use super::options::{OF_TABLE, OF_VIEW, property_named};
use super::unsupported;
use crate::parse_duration;
use crate::statement::{
    AlterDynamicTable, CloneDynamicTable, CreateDynamicTable, CreateMode, DynamicBody,
    DynamicTableAction, DynamicTableOptions, DynamicTableProperty, Initialize, ObjectKind, Refresh,
    RefreshMode, Scheduler, Statement, TargetLag,
};
use crate::tokenizer::Token;

const SCHEDULERS: &[(&str, Scheduler)] =
    &[("ENABLE", Scheduler::Enable), ("DISABLE", Scheduler::Disable)];
const INITIALIZATIONS: &[(&str, Initialize)] =
    &[("ON_CREATE", Initialize::OnCreate), ("ON_SCHEDULE", Initialize::OnSchedule)];
const REFRESH_MODES: &[(&str, RefreshMode)] = &[
    ("AUTO", RefreshMode::Auto),
    ("FULL", RefreshMode::Full),
    ("INCREMENTAL", RefreshMode::Incremental),
    ("ADAPTIVE", RefreshMode::Adaptive),
    ("CUSTOM_INCREMENTAL", RefreshMode::Custom),
];

impl Cursor<'_> {
    pub fn create_dynamic_table(&mut self, mode: CreateMode, transient: bool) -> Result<Statement> {
        let name = self.object_name()?;
        if mode != CreateMode::OrAlter && self.eat("CLONE") {
            return self.clone_dynamic_table(mode, transient, name);
        }
        let columns = self.output_columns(ObjectKind::DynamicTable)?;
        let options_start = self.position();
        let mut options = DynamicTableOptions::default();
        let (mut refresh_mode, mut initialize, mut cluster_by, mut backfill, mut start) =
            Default::default();
        self.options(unsupported::CLAUSES, |c, name| {
            match name {
                "REFRESH_MODE" => refresh_mode = c.choice(name, REFRESH_MODES)?,
                "BACKFILL FROM" => backfill = Some((c.object_name()?, c.point_in_time()?)),
                "START AT" => start = Some(c.point(false)?),
                "INITIALIZE" => initialize = Some(c.choice(name, INITIALIZATIONS)?),
                "CLUSTER BY" => cluster_by = c.cluster_keys()?,
                _ => return c.dynamic_table_option(name, &mut options),
            }
            Ok(true)
        })?;
        let body = self.dynamic_body()?;
        if options.target_lag.is_none() && options.scheduler != Some(Scheduler::Disable) {
            let error = Error::invalid("A dynamic table needs a TARGET_LAG.").with_hint(
                "Add TARGET_LAG = '1 minute', TARGET_LAG = DOWNSTREAM or SCHEDULER = DISABLE.",
            );
            return Err(error.at(options_start));
        }
        Ok(Statement::CreateDynamicTable(Box::new(CreateDynamicTable {
            mode,
            transient,
            name,
            columns,
            options,
            refresh_mode,
            initialize,
            cluster_by,
            body,
            backfill,
            start,
            is_materialized_view: false,
        })))
    }

    /// What follows the options.
    fn dynamic_body(&mut self) -> Result<DynamicBody> {
        if !self.eat("REFRESH USING") {
            return self.expect("AS").and_then(|()| self.written_query()).map(DynamicBody::Query);
        }
        let dml = self.parenthesized(Self::enclosed_text)?;
        let upper = dml.text.to_ascii_uppercase();
        let words = Vec::from_iter(
            upper.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|it| !it.is_empty()),
        );
        let is_overwrite = words.starts_with(&["INSERT", "OVERWRITE"]);
        let target = match (!is_overwrite)
            .then(|| super::parse(&dml))
            .transpose()?
            .map(|it| it.statement)
        {
            Some(Statement::Insert(insert)) if !insert.overwrite => Some(insert.table.to_string()),
            Some(Statement::Merge(ref merge))
                if let ast::TableFactor::Table { name, .. } = &merge.table =>
            {
                Some(crate::names::object_name(name)?.to_string())
            }
            None | Some(Statement::Insert(_)) => {
                return Err(Error::unsupported("INSERT OVERWRITE in REFRESH USING").at(dml.start));
            }
            Some(_) => None,
        };
        match target.as_deref() {
            Some("SELF") => Ok(DynamicBody::Dml(dml.text)),
            _ => {
                Err(Error::invalid("REFRESH USING takes one INSERT INTO SELF or MERGE INTO SELF.")
                    .at(dml.start))
            }
        }
    }

    fn clone_dynamic_table(
        &mut self,
        mode: CreateMode,
        transient: bool,
        name: ObjectName,
    ) -> Result<Statement> {
        let source = self.object_name()?;
        let point = self.point_in_time()?;
        let mut options = DynamicTableOptions::default();
        self.options(unsupported::CLAUSES, |c, name| {
            Ok(name != "FROZEN WHERE" && c.dynamic_table_option(name, &mut options)?)
        })?;
        Ok(Statement::CloneDynamicTable(Box::new(CloneDynamicTable {
            mode,
            transient,
            name,
            source,
            point,
            options,
        })))
    }

    pub fn create_materialized_view(&mut self, mode: CreateMode) -> Result<Statement> {
        let name = self.object_name()?;
        let mut options =
            DynamicTableOptions { target_lag: Some(TargetLag::Downstream), ..Default::default() };
        options.properties.copies_grants = self.eat("COPY GRANTS");
        let columns = self.output_columns(ObjectKind::View)?;
        let mut cluster_by = Vec::new();
        self.options(unsupported::CLAUSES, |c, name| match name {
            "CLUSTER BY" => c.cluster_keys().map(|keys| cluster_by = keys).map(|()| true),
            _ => c.property(name, OF_VIEW, &mut options.properties),
        })?;
        self.expect("AS")?;
        Ok(Statement::CreateDynamicTable(Box::new(CreateDynamicTable {
            mode,
            transient: false,
            name,
            columns,
            options,
            refresh_mode: RefreshMode::Auto,
            initialize: None,
            cluster_by,
            body: DynamicBody::Query(self.written_query()?),
            backfill: None,
            start: None,
            is_materialized_view: true,
        })))
    }

    fn dynamic_table_option(&mut self, name: &str, into: &mut DynamicTableOptions) -> Result<bool> {
        match name {
            "TARGET_LAG" => into.target_lag = Some(self.target_lag(name)?),
            "SCHEDULER" => into.scheduler = Some(self.choice(name, SCHEDULERS)?),
            "WAREHOUSE" => into.warehouse = Some(self.warehouse()?),
            "INITIALIZATION_WAREHOUSE" => into.initialization_warehouse = Some(self.warehouse()?),
            "FROZEN WHERE" => {
                into.frozen_where = Some(self.parenthesized(Self::written_expression)?);
            }
            _ => return self.property(name, OF_TABLE, &mut into.properties),
        }
        if into.target_lag.is_some() && into.scheduler == Some(Scheduler::Disable) {
            let message = "Invalid property combination: SCHEDULER = DISABLE with TARGET_LAG.";
            return Err(Error::invalid(message).with_code("001425", "22023"));
        }
        Ok(true)
    }

    fn target_lag(&mut self, name: &str) -> Result<TargetLag> {
        let value = self.value()?;
        let text = value.as_text().map_or_else(|| value.to_string(), String::from);
        if text.trim().eq_ignore_ascii_case("DOWNSTREAM") {
            return Ok(TargetLag::Downstream);
        }
        let invalid =
            |e: Error| e.context(format_args!("Invalid {name}")).with_code("002755", "22023");
        Ok(TargetLag::Interval { duration: parse_duration(&text).map_err(invalid)?, text })
    }

    /// A label, which a string gives as it would a name.
    pub fn warehouse(&mut self) -> Result<String> {
        self.expect_token(&Token::Eq)?;
        if !matches!(self.peek(0), Token::SingleQuotedString(_) | Token::Placeholder(_)) {
            return self.unqualified_name();
        }
        let text = self.string()?;
        Ok(match super::parse_name(&text) {
            Ok(ObjectName { schema: None, name, .. }) => name,
            _ => text,
        })
    }

    pub fn alter_dynamic_table(&mut self, if_exists: bool) -> Result<Statement> {
        let names = self.list(Self::object_name)?;
        match &names[..] {
            [name] if !self.at("REFRESH") => {
                let name = name.clone();
                let action = self.dynamic_table_action()?;
                let alter = AlterDynamicTable { name, if_exists, action };
                Ok(Statement::AlterDynamicTable(Box::new(alter)))
            }
            _ => {
                self.expect("REFRESH")?;
                self.refuse_any(&["COPY SESSION"], "REFRESH ")?;
                Ok(Statement::Refresh(Refresh { names, if_exists }))
            }
        }
    }

    fn dynamic_table_action(&mut self) -> Result<DynamicTableAction> {
        const PREFIX: &str = "ALTER DYNAMIC TABLE ... ";
        if let Some(properties) = self.tuning()? {
            return Ok(DynamicTableAction::Set(DynamicTableOptions {
                properties,
                ..Default::default()
            }));
        }
        if !self.at("DROP CLUSTERING KEY") {
            if let Some(verb) = self.eat_one_of(&[("ADD", "ADD "), ("DROP", "DROP ")]) {
                return Err(self.refusal(unsupported::ATTACHMENTS, verb, "a policy"));
            }
            self.refuse_any(unsupported::ACTIONS, PREFIX)?;
        }
        Ok(if self.eat("SUSPEND") {
            DynamicTableAction::Suspend
        } else if self.eat("RESUME") {
            DynamicTableAction::Resume
        } else if self.eat("RENAME TO") {
            DynamicTableAction::Rename(self.object_name()?)
        } else if self.eat("SWAP WITH") {
            DynamicTableAction::Swap(self.object_name()?)
        } else if self.eat("CLUSTER BY") {
            DynamicTableAction::ClusterBy(self.cluster_keys()?)
        } else if self.eat("DROP CLUSTERING KEY") {
            DynamicTableAction::ClusterBy(vec![])
        } else if self.eat("ALTER") || self.eat("MODIFY") {
            DynamicTableAction::CommentOnColumns(
                self.maybe_parenthesized(|c| c.list(Self::comment_on_column))?,
            )
        } else if self.eat("SET") {
            DynamicTableAction::Set(self.set_dynamic_table_options()?)
        } else if self.eat("UNSET") {
            DynamicTableAction::Unset(self.unset(unset_property)?)
        } else {
            let expected =
                "REFRESH, SUSPEND, RESUME, RENAME TO, SWAP WITH, CLUSTER BY, SET or UNSET";
            return Err(self.expected(expected));
        })
    }

    fn set_dynamic_table_options(&mut self) -> Result<DynamicTableOptions> {
        let mut options = DynamicTableOptions::default();
        self.some_options(unsupported::CLAUSES, |c, name| match name {
            "REFRESH_MODE" | "INITIALIZE" => {
                Err(Error::invalid(format!("ALTER cannot change {name}."))
                    .with_hint("Use CREATE OR REPLACE DYNAMIC TABLE."))
            }
            _ => c.dynamic_table_option(name, &mut options),
        })?;
        Ok(options)
    }

    fn comment_on_column(&mut self) -> Result<(String, Option<String>)> {
        self.eat("COLUMN");
        let column = self.identifier()?;
        let comment = self.after("COMMENT", Self::string)?;
        if comment.is_none() && !self.eat("UNSET COMMENT") {
            let _ = self.eat("SET") || self.eat("UNSET");
            return Err(self.refusal(unsupported::COLUMN_CLAUSES, "", "COMMENT or UNSET COMMENT"));
        }
        Ok((column, comment))
    }
}

fn unset_property(name: &str) -> Option<DynamicTableProperty> {
    match name {
        "INITIALIZATION_WAREHOUSE" => Some(DynamicTableProperty::InitializationWarehouse),
        "FROZEN WHERE" => Some(DynamicTableProperty::FrozenWhere),
        _ => property_named(name, OF_TABLE).map(DynamicTableProperty::Common),
    }
}
