//! The objects of the catalog. Their JSON is part of the stored format.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use snowmelt_functions::Collation;
use snowmelt_sql::statement::{self, ObjectKind, OutputColumn, Property};
use snowmelt_storage::{ColumnId, StoredColumn, TableId};
use snowmelt_types::{Column, ColumnType, Error, ErrorKind, Namespace, Result, Timestamp};

use crate::Tag;
use crate::constraint::{ColumnDefault, Constraint};
use crate::dynamic::DynamicTable;
use crate::files::{ExternalTable, Pipe, Stage};
use crate::names::{Key, SessionId};
use crate::routine::StoredRoutine;
use crate::sequence::Numbering;
use crate::stream::Stream;
use crate::task::TaskState;

/// Identifies an object for ever. A table's is also its id in storage.
pub type Id = u64;

/// The parent of every database.
pub const ACCOUNT: Id = 0;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub id: Id,
    pub parent: Id,
    pub name: String,
    pub owner: String,
    pub created_on: Timestamp,
    /// A dropped object has no name in its parent, but is kept for UNDROP.
    pub dropped_on: Option<Timestamp>,
    pub properties: Properties,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Database,
    Schema,
    Table(Layout),
    View(View),
    DynamicTable(Box<DynamicTable>),
    Stream(Stream),
    Procedure(StoredRoutine),
    Function(StoredRoutine),
    Sequence(Numbering),
    ExternalTable(Box<ExternalTable>),
    Stage(Box<Stage>),
    FileFormat(statement::Options),
    Pipe(Pipe),
    Secret(crate::Secret),
    Source(Box<crate::Source>),
    Tag(Tag),
    Policy(crate::Policy),
    /// An alert too. Its record is not an `Object`, but a flat one of its own.
    #[serde(skip)]
    Task(Arc<TaskState>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Properties {
    pub transient: bool,
    /// The session that a temporary object belongs to.
    pub session: Option<SessionId>,
    pub comment: Option<String>,
    /// If unset, these two are inherited from the parent.
    pub retention_days: Option<u32>,
    pub max_extension_days: Option<u32>,
    /// Only shown back: changes are always tracked.
    pub change_tracking: bool,

    pub secure: bool,
    pub managed_access: bool,
    /// A view's, where they were changed after its creation.
    pub column_comments: BTreeMap<String, Option<String>>,
    pub schema_evolution: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<crate::Attachment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iceberg: Option<crate::Iceberg>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirror: Option<crate::Mirror>,
    /// Options that are only shown back, and the defaults that a container has for Iceberg tables. Each has its value as SQL.
    pub recorded: BTreeMap<String, String>,
    /// COPY GRANTS, until the object is in the catalog.
    #[serde(skip)]
    pub copies_grants: bool,
}

/// The columns of a table or a dynamic table.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub columns: Vec<TableColumn>,
    /// Ids are never used again, or a new column would show a dropped one's values.
    next_column: u32,
    /// Only shown back.
    pub cluster_by: Vec<String>,
    #[serde(default)]
    pub constraints: Vec<Constraint>,
    /// They are not stored. Each has its position among all the columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub virtual_columns: Vec<(usize, TableColumn)>,
    /// Under ROW_TIMESTAMP, the further column in which each row has the time that it was written.
    #[serde(default)]
    pub row_time: Option<ColumnId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableColumn {
    pub id: ColumnId,
    pub name: String,
    #[serde(rename = "type")]
    pub column_type: ColumnType,
    pub not_null: bool,
    pub comment: Option<String>,
    pub default: Option<ColumnDefault>,
    #[serde(default)]
    pub collation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub query: Definition,
}

/// A query as the user wrote it. It is bound anew, by name, wherever it is used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub text: String,
    pub namespace: Namespace,
    /// The list after the object's name, if there was one.
    pub columns: Vec<DeclaredColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredColumn {
    pub name: String,
    #[serde(rename = "type")]
    pub column_type: Option<ColumnType>,
    pub comment: Option<String>,
    #[serde(default)]
    pub collation: Option<String>,
}

impl Object {
    pub fn table_id(&self) -> TableId {
        TableId(self.id)
    }

    pub fn object_kind(&self) -> ObjectKind {
        match self.kind {
            Kind::Database => ObjectKind::Database,
            Kind::Schema => ObjectKind::Schema,
            Kind::Task(ref state) if state.definition.alert.is_some() => ObjectKind::Alert,
            Kind::Task(_) => ObjectKind::Task,
            Kind::Tag(_) => ObjectKind::Tag,
            Kind::Policy(ref policy) if policy.is_mask => ObjectKind::MaskingPolicy,
            Kind::Policy(_) => ObjectKind::RowAccessPolicy,
            Kind::Table(_) => ObjectKind::Table,
            Kind::View(_) => ObjectKind::View,
            Kind::DynamicTable(_) => ObjectKind::DynamicTable,
            Kind::Stream(_) => ObjectKind::Stream,
            Kind::Procedure(_) => ObjectKind::Procedure,
            Kind::Function(_) => ObjectKind::Function,
            Kind::Sequence(_) => ObjectKind::Sequence,
            Kind::ExternalTable(_) => ObjectKind::ExternalTable,
            Kind::Stage(_) => ObjectKind::Stage,
            Kind::FileFormat(_) => ObjectKind::FileFormat,
            Kind::Pipe(_) => ObjectKind::Pipe,
            Kind::Secret(_) => ObjectKind::Secret,
            Kind::Source(_) => ObjectKind::Source,
        }
    }

    /// Such as `DYNAMIC_TABLE`.
    pub fn kind_name(&self) -> String {
        self.object_kind().name()
    }

    /// The kind that GRANT ... ON ALL and ON FUTURE know it by.
    pub fn granted_kind(&self) -> String {
        let is_plain_iceberg = self.properties.iceberg.is_some() && self.dynamic().is_none();
        if is_plain_iceberg { "ICEBERG_TABLE".into() } else { self.kind_name() }
    }

    pub fn external_iceberg(&self) -> Option<&crate::ExternalIceberg> {
        self.properties.iceberg.as_ref()?.external()
    }

    pub fn managed_iceberg(&self) -> Option<&crate::ManagedIceberg> {
        self.properties.iceberg.as_ref()?.managed()
    }

    /// Fails if its rows and columns follow an outside table, so that no statement may change them.
    pub fn check_writable(&self) -> Result<()> {
        let reason = match (self.external_iceberg(), &self.properties.mirror) {
            (Some(_), _) => "is managed by another engine",
            (_, Some(_)) => "follows a table in PostgreSQL",
            (None, None) => return Ok(()),
        };
        Err(Error::invalid(format!(
            "{} {reason}, and is read-only here.",
            snowmelt_types::quote_identifier(&self.name)
        )))
    }

    pub fn source(&self) -> Option<&crate::Source> {
        if let Kind::Source(source) = &self.kind { Some(source) } else { None }
    }

    pub fn is_container(&self) -> bool {
        self.object_kind().is_container()
    }

    /// TABLE stands for any kind of table.
    pub fn is_a(&self, kind: ObjectKind) -> bool {
        self.object_kind() == kind || kind == ObjectKind::Table && self.is_table()
    }

    /// Whether GRANT and its kin can call it so. There TABLE and VIEW also stand for each other.
    pub fn answers_to(&self, kind: ObjectKind) -> bool {
        self.is_a(kind)
            || matches!(kind, ObjectKind::Table | ObjectKind::View) && self.is_relation()
    }

    /// Present exactly if the object has rows in storage.
    pub fn layout(&self) -> Option<&Layout> {
        match &self.kind {
            Kind::Table(layout) => Some(layout),
            Kind::DynamicTable(table) => Some(&table.layout),
            Kind::ExternalTable(table) => Some(&table.layout),
            Kind::Stage(stage) => Some(&stage.layout),
            Kind::Database
            | Kind::Schema
            | Kind::View(_)
            | Kind::Stream(_)
            | Kind::Procedure(_)
            | Kind::Function(_)
            | Kind::Sequence(_)
            | Kind::FileFormat(_)
            | Kind::Secret(_)
            | Kind::Source(_)
            | Kind::Pipe(_)
            | Kind::Tag(_)
            | Kind::Policy(_)
            | Kind::Task(_) => None,
        }
    }

    /// Any kind of table, or a view.
    pub fn is_relation(&self) -> bool {
        self.is_table() || matches!(self.kind, Kind::View(_))
    }

    /// Whether it is any kind of table.
    pub fn is_table(&self) -> bool {
        matches!(self.kind, Kind::Table(_) | Kind::DynamicTable(_) | Kind::ExternalTable(_))
    }

    pub fn dynamic(&self) -> Option<&DynamicTable> {
        if let Kind::DynamicTable(table) = &self.kind { Some(table) } else { None }
    }

    pub fn dynamic_mut(&mut self) -> Option<&mut DynamicTable> {
        if let Kind::DynamicTable(table) = &mut self.kind { Some(table) } else { None }
    }

    /// Where its query or its defaults look their names up.
    pub fn namespaces_mut(&mut self) -> Vec<&mut Namespace> {
        match &mut self.kind {
            Kind::View(view) => vec![&mut view.query.namespace],
            Kind::DynamicTable(table) => vec![&mut table.query.namespace],
            Kind::Pipe(pipe) => vec![&mut pipe.namespace],
            Kind::Source(source) => vec![&mut source.secret_namespace],
            Kind::ExternalTable(table) => vec![&mut table.namespace],
            Kind::Table(layout) => (layout.columns.iter_mut())
                .filter_map(|column| match &mut column.default {
                    Some(ColumnDefault::Expression { namespace, .. }) => Some(namespace),
                    _ => None,
                })
                .collect(),
            Kind::Database
            | Kind::Schema
            | Kind::Stream(_)
            | Kind::Procedure(_)
            | Kind::Function(_)
            | Kind::Sequence(_)
            | Kind::Stage(_)
            | Kind::Secret(_)
            | Kind::FileFormat(_)
            | Kind::Tag(_)
            | Kind::Policy(_)
            | Kind::Task(_) => Vec::new(),
        }
    }

    pub fn is_materialized_view(&self) -> bool {
        self.dynamic().is_some_and(|table| table.is_materialized_view)
    }

    pub fn is_temporary(&self) -> bool {
        self.properties.session.is_some()
    }

    pub fn key(&self) -> Key {
        (self.parent, self.name.clone(), self.object_kind().info().names, self.properties.session)
    }

    pub fn routine(&self) -> Option<&StoredRoutine> {
        if let Kind::Procedure(routine) | Kind::Function(routine) = &self.kind {
            Some(routine)
        } else {
            None
        }
    }

    /// Its name, less a routine's types.
    pub fn short_name(&self) -> &str {
        self.routine().map_or(&self.name, |routine| &routine.name)
    }

    pub fn sequence(&self) -> Option<Numbering> {
        if let Kind::Sequence(numbering) = self.kind { Some(numbering) } else { None }
    }
}

impl Definition {
    /// Whether the two differ at most in their columns' comments.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        let columns = |definition: &Self| {
            Vec::from_iter(
                definition
                    .columns
                    .iter()
                    .map(|c| (c.name.clone(), c.column_type, c.collation.clone())),
            )
        };
        (&self.text, &self.namespace, columns(self))
            == (&other.text, &other.namespace, columns(other))
    }
}

impl Properties {
    /// The recorded options that no CREATE can give.
    pub const ONLY_BY_ALTER: [&str; 2] = ["SEARCH_OPTIMIZATION", "AUTOMATIC_CLUSTERING"];

    pub fn new(written: &statement::Properties, transient: bool) -> Result<Self> {
        let statement::Properties { copies_grants, managed_access, .. } = *written;
        let mut properties = Self { transient, copies_grants, managed_access, ..Self::default() };
        properties.set(written).map(|()| properties)
    }

    pub fn set(&mut self, written: &statement::Properties) -> Result<()> {
        if self.transient && written.retention_days > Some(1) {
            return Err(Error::invalid("A TRANSIENT object keeps at most one day of history."));
        }
        self.comment = written.comment.clone().or(self.comment.take());
        self.retention_days = written.retention_days.or(self.retention_days);
        self.max_extension_days = written.max_extension_days.or(self.max_extension_days);
        self.change_tracking = written.change_tracking.unwrap_or(self.change_tracking);
        self.schema_evolution = written.schema_evolution.unwrap_or(self.schema_evolution);
        self.recorded
            .extend(written.recorded.iter().map(|(name, value)| (name.to_string(), value.clone())));
        Ok(())
    }

    /// For CREATE OR ALTER, under which what is not written returns to its default, but for these.
    #[must_use]
    pub fn replacing(mut self, old: &Self, written: &statement::Properties) -> Self {
        self.change_tracking = written.change_tracking.unwrap_or(old.change_tracking);
        self.policies.clone_from(&old.policies);
        self.iceberg.clone_from(&old.iceberg);
        self.mirror.clone_from(&old.mirror);
        let by_alter =
            old.recorded.iter().filter(|(name, _)| Self::ONLY_BY_ALTER.contains(&name.as_str()));
        self.recorded.extend(by_alter.map(|(name, value)| (name.clone(), value.clone())));
        self
    }

    pub fn unset(&mut self, property: Property) {
        match property {
            Property::Comment => self.comment = None,
            Property::RetentionDays => self.retention_days = None,
            Property::MaxExtensionDays => self.max_extension_days = None,
            Property::ChangeTracking => self.change_tracking = false,
            Property::SchemaEvolution => self.schema_evolution = false,
            Property::Recorded(name) => drop(self.recorded.remove(name)),
            // The layout has it.
            Property::RowTimestamp => {}
        }
    }
}

impl Layout {
    /// Appends a column that allows NULL.
    pub fn add(&mut self, Column { name, column_type }: Column) -> &mut TableColumn {
        self.next_column += 1;
        let id = ColumnId(self.next_column);
        self.columns.push_mut(TableColumn {
            id,
            name,
            column_type,
            not_null: false,
            comment: None,
            default: None,
            collation: None,
        })
    }

    pub fn find(&self, name: &str) -> Option<&TableColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn position(&self, name: &str) -> Result<usize> {
        self.columns.iter().position(|column| column.name == name).ok_or_else(|| {
            let quoted = snowmelt_types::quote_identifier(name);
            Error::new(ErrorKind::NotFound, format!("Invalid identifier '{quoted}'."))
                .with_code("000904", "42000")
                .suggesting(name, self.columns.iter().map(|column| &column.name))
        })
    }

    /// The names of the columns that have a collation, each with it.
    pub fn collations(&self) -> Vec<(String, String)> {
        self.columns
            .iter()
            .filter_map(|it| Some((it.name.clone(), it.collation.clone()?)))
            .collect()
    }

    /// With the virtual columns among the others, as the user sees and changes them.
    #[must_use]
    pub fn declared(&self) -> Self {
        let mut all = self.clone();
        for (position, column) in std::mem::take(&mut all.virtual_columns) {
            all.columns.insert(position.min(all.columns.len()), column);
        }
        all
    }

    /// The name, type and expression of each virtual column.
    pub fn virtual_texts(&self) -> Vec<String> {
        self.virtual_columns
            .iter()
            .map(|(_, it)| {
                format!("{} {} {}", it.name, it.column_type, it.expression().unwrap_or_default())
            })
            .collect()
    }

    /// Undoes [`Layout::declared`].
    #[must_use]
    pub fn separated(mut self) -> Self {
        let all = std::mem::take(&mut self.columns).into_iter().enumerate();
        let (computed, stored): (Vec<_>, Vec<_>) =
            all.partition(|(_, it)| it.expression().is_some());
        self.virtual_columns.extend(computed);
        Self { columns: stored.into_iter().map(|(_, column)| column).collect(), ..self }
    }

    /// Follows ROW_TIMESTAMP, if it was written. The rows that exist already have no time.
    pub fn keep_row_times(&mut self, is_wanted: Option<bool>) {
        match (is_wanted, self.row_time) {
            (Some(true), None) => {
                self.next_column += 1;
                self.row_time = Some(ColumnId(self.next_column));
            }
            (Some(false), _) => self.row_time = None,
            _ => {}
        }
    }

    /// With the column of those times after the others, if there is one.
    #[must_use]
    pub fn with_row_times(&self) -> Self {
        let mut all = self.clone();
        if let Some(id) = self.row_time {
            all.add(Column::new("METADATA$ROW_LAST_COMMIT_TIME", ColumnType::TIMESTAMP_LTZ)).id =
                id;
        }
        all
    }

    pub fn visible(&self) -> Vec<Column> {
        self.columns.iter().map(TableColumn::visible).collect()
    }

    pub fn stored(&self) -> Vec<StoredColumn> {
        self.columns.iter().map(TableColumn::stored).collect()
    }
}

impl TableColumn {
    /// That of a virtual column.
    pub fn expression(&self) -> Option<&str> {
        if let Some(ColumnDefault::Virtual(text)) = &self.default { Some(text) } else { None }
    }

    pub fn visible(&self) -> Column {
        Column::new(&self.name, self.column_type)
    }

    pub fn stored(&self) -> StoredColumn {
        StoredColumn { id: self.id, column_type: self.column_type }
    }
}

impl From<&OutputColumn> for DeclaredColumn {
    fn from(OutputColumn { name, column_type, comment, collation, .. }: &OutputColumn) -> Self {
        Self {
            name: name.clone(),
            column_type: *column_type,
            comment: comment.clone(),
            collation: collation.clone(),
        }
    }
}

/// The columns of an object whose query gives `found`, under its own list, if that is not empty.
pub fn declare(mut found: Vec<Column>, list: &[DeclaredColumn]) -> Result<Vec<Column>> {
    if !list.is_empty() && list.len() != found.len() {
        let listed = list.len();
        let width = found.len();
        let problem = format!("The list of names has {listed} columns, but the query has {width}.");
        return Err(Error::invalid(problem).with_code("002026", "42601"));
    }
    for (column, declared) in found.iter_mut().zip(list) {
        *column = Column::new(&declared.name, declared.column_type.unwrap_or(column.column_type));
    }
    let mut seen = HashSet::new();
    match found.iter().find(|column| !seen.insert(&column.name)) {
        Some(column) => Err(duplicate_column(&column.name).with_hint("Give it an alias.")),
        None => Ok(found),
    }
}

pub fn duplicate_column(name: &str) -> Error {
    Error::invalid(format!("Duplicate column name '{name}'.")).with_code("002025", "42S21")
}

/// The collation to keep for a column that was given this one.
pub fn checked_collation(column_type: ColumnType, name: Option<&str>) -> Result<Option<String>> {
    let collation = Collation::of_column(name.unwrap_or_default())?;
    if collation.is_some() && !matches!(column_type, ColumnType::Varchar { .. }) {
        return Err(Error::invalid("Only text can have a collation."));
    }
    Ok(collation.map(|it| it.name().into()))
}
