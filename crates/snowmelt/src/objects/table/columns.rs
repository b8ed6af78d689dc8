//! Columns, defaults and constraints as written, made a part of a table's layout.

use snowmelt_catalog::{
    ColumnDefault, Constraint, Layout, Numbering, Object, Rule, TableColumn, checked_collation,
    not_found, wrong_kind,
};
use snowmelt_sql::parse_expression;
use snowmelt_sql::statement::{
    self, ColumnAction, ColumnDefinition, ConstraintName, ObjectKind, Privilege,
};
use snowmelt_storage::ColumnId;
use snowmelt_types::{Column, ColumnType, Error, ErrorKind, Result, quote_identifier};
use uuid::Uuid;

use crate::session::resolver::Resolver;
use crate::session::rules::default_of;
use crate::session::status;

pub fn add_column(
    resolver: &Resolver,
    table: &Object,
    layout: &mut Layout,
    written: &ColumnDefinition,
) -> Result<()> {
    let ColumnDefinition { name, column_type, not_null, comment, default, collation } = written;
    let column = layout.add(Column::new(name, *column_type));
    column.not_null = *not_null;
    column.comment = comment.clone();
    column.collation = checked_collation(*column_type, collation.as_deref())?;
    set_default(resolver, table, column, default.as_ref())
}

fn set_default(
    resolver: &Resolver,
    table: &Object,
    column: &mut TableColumn,
    written: Option<&statement::ColumnDefault>,
) -> Result<()> {
    match written {
        None => column.default = None,
        Some(statement::ColumnDefault::Virtual(text)) => {
            column.default = Some(ColumnDefault::Virtual(text.clone()))
        }
        Some(statement::ColumnDefault::Identity(numbering)) => {
            use ColumnType::{Float, Int, Number};
            if !matches!(column.column_type, Int | Number { .. } | Float) {
                let name = quote_identifier(&column.name);
                return Err(Error::invalid(format!(
                    "The AUTOINCREMENT column {name} must be a number."
                )));
            }
            column.default = Some(ColumnDefault::Identity(Numbering::new(*numbering)));
        }
        // Its names are the session's or, failing that, those beside the table.
        Some(statement::ColumnDefault::Expression(text)) => {
            let beside = resolver.state.catalog.name_of(table).namespace();
            for namespace in [resolver.cx.session.namespace.clone(), beside] {
                column.default = Some(ColumnDefault::Expression { text: text.clone(), namespace });
                if default_of(resolver, table, column).is_ok() {
                    break;
                }
            }
        }
    }
    Ok(())
}

pub fn alter_column(
    resolver: &Resolver,
    table: &Object,
    column: &mut TableColumn,
    action: &ColumnAction,
) -> Result<()> {
    if column.expression().is_some() && matches!(action, ColumnAction::Default(_)) {
        return Err(Error::invalid("A virtual column cannot have a default."));
    }
    match action {
        ColumnAction::NotNull(not_null) => column.not_null = *not_null,
        ColumnAction::Comment(comment) => column.comment.clone_from(comment),
        ColumnAction::Type(wanted) => column.column_type = widened(column, *wanted)?,
        ColumnAction::Default(text) => {
            let default = text.clone().map(statement::ColumnDefault::Expression);
            set_default(resolver, table, column, default.as_ref())?;
        }
    }
    Ok(())
}

pub fn add_constraint(
    resolver: &Resolver,
    table: &Object,
    layout: &mut Layout,
    written: &statement::Constraint,
) -> Result<()> {
    let rule = match &written.rule {
        statement::Rule::PrimaryKey(_) if layout.primary_key().is_some() => {
            return Err(Error::invalid("A table can have only one primary key."));
        }
        statement::Rule::PrimaryKey(columns) => Rule::PrimaryKey(ids(layout, columns)?),
        statement::Rule::Unique(columns) => Rule::Unique(ids(layout, columns)?),
        statement::Rule::Check(text) => Rule::Check(text.clone()),
        statement::Rule::ForeignKey { columns, table: name, referenced } => {
            let catalog = &resolver.state.catalog;
            let own = catalog.name_of(table);
            let mut name = name.clone();
            let beside = own.namespace().qualify(&name)?;
            if beside == own || catalog.find(&beside).is_some() {
                name.database = Some(beside.database);
                name.schema = Some(beside.schema);
            }
            let (other, theirs) = match resolver.cx.session.namespace.qualify(&name)? {
                name if name == own => (table.id, &*layout),
                name => {
                    let other = resolver.cx.resolve_any(
                        catalog,
                        ObjectKind::Table,
                        &name,
                        Privilege::References,
                    )?;
                    (other.id, other.layout().ok_or_else(|| wrong_kind(other, ObjectKind::Table))?)
                }
            };
            foreign_key(ids(layout, columns)?, other, theirs, referenced)?
        }
    };
    let name = written.name.clone();
    let name = name.unwrap_or_else(|| format!("SYS_CONSTRAINT_{}", Uuid::new_v4()));
    check_free(layout, &name)?;
    let is_named = written.name.is_some();
    let comment = written.comment.clone();
    layout.constraints.push(Constraint { name, is_named, rule, rely: written.rely, comment });
    Ok(())
}

fn ids(layout: &Layout, names: &[String]) -> Result<Vec<ColumnId>> {
    names.iter().map(|name| Ok(layout.columns[layout.position(name)?].id)).collect()
}

fn foreign_key(
    columns: Vec<ColumnId>,
    table: u64,
    theirs: &Layout,
    names: &[String],
) -> Result<Rule> {
    let referenced = match theirs.primary_key() {
        _ if !names.is_empty() => ids(theirs, names)?,
        Some(key) => key.rule.columns().to_vec(),
        None => {
            return Err(Error::invalid(
                "The table that a foreign key refers to has no primary key.",
            )
            .with_hint("Name its columns, as in REFERENCES table (column)."));
        }
    };
    if referenced.len() != columns.len() {
        return Err(Error::invalid("A foreign key must have as many columns as it refers to."));
    }
    Ok(Rule::ForeignKey { columns, table, referenced })
}

fn check_free(layout: &Layout, name: &str) -> Result<()> {
    match layout.constraints.iter().any(|other| other.name == name) {
        true => Err(status::name_taken("Constraint", name)),
        false => Ok(()),
    }
}

pub fn rename_constraint(layout: &mut Layout, from: &str, to: &str) -> Result<()> {
    let position = constraint_position(layout, &ConstraintName::Named(from.into()))?;
    check_free(layout, to)?;
    let constraint = &mut layout.constraints[position];
    constraint.name = to.into();
    constraint.is_named = true;
    Ok(())
}

pub fn constraint_position(layout: &Layout, name: &ConstraintName) -> Result<usize> {
    let has = |names: &[String], key: &[ColumnId]| layout.names_of(key).as_deref() == Some(names);
    let is_meant = |constraint: &Constraint| match (name, &constraint.rule) {
        (ConstraintName::Named(name), _) => constraint.name == *name,
        (ConstraintName::PrimaryKey, Rule::PrimaryKey(_)) => true,
        (ConstraintName::Unique(names), Rule::Unique(key)) => has(names, key),
        (ConstraintName::ForeignKey(names), Rule::ForeignKey { columns, .. }) => {
            has(names, columns)
        }
        _ => false,
    };
    layout.constraints.iter().position(is_meant).ok_or_else(|| match name {
        ConstraintName::Named(name) => not_found("Constraint", quote_identifier(name)),
        _ => Error::new(ErrorKind::NotFound, "The table has no such key."),
    })
}

/// The type that is wanted, if it holds every value that the column can have.
pub fn widened(column: &TableColumn, wanted: ColumnType) -> Result<ColumnType> {
    use ColumnType::{Int, Number};
    match (column.column_type, wanted) {
        (old, new) if old.widens_to(new) => Ok(new),
        (Number { scale: 0, .. }, Int) => Ok(Number { precision: 38, scale: 0 }),
        (old, new) => {
            let name = quote_identifier(&column.name);
            Err(Error::invalid(format!("Cannot change column {name} from type {old} to {new}."))
                .with_code("040052", "22000")
                .with_hint("Only a length or a precision can change, and only to a larger one."))
        }
    }
}

/// Checks the virtual columns of a layout as it is declared, and sets them apart.
pub fn settle(resolver: &Resolver, declared: Layout) -> Result<Layout> {
    let binder = resolver.binder(&resolver.cx.session.namespace);
    for (position, column) in declared.columns.iter().enumerate() {
        let Some(text) = column.expression() else { continue };
        let name = quote_identifier(&column.name);
        if column.not_null
            || column.collation.is_some()
            || declared.constraints.iter().any(|it| it.rule.columns().contains(&column.id))
        {
            return Err(Error::invalid(format!(
                "The virtual column {name} cannot have NOT NULL, a collation or a key."
            ))
            .with_code("011207", "42601"));
        }
        // It may read any stored column, and the virtual ones before it.
        let is_readable =
            |(at, other): &(usize, &TableColumn)| *at < position || other.expression().is_none();
        let readable = Vec::from_iter(
            declared.columns.iter().enumerate().filter(is_readable).map(|(_, it)| it.visible()),
        );
        let checked = parse_expression(text)
            .and_then(|value| binder.check_virtual(&readable, &column.visible(), &value));
        checked.map_err(|error| {
            error.at(None).context(format_args!("In the virtual column {name}"))
        })?;
    }
    let layout = declared.separated();
    if layout.columns.is_empty() {
        return Err(Error::invalid("A table must keep at least one column."));
    }
    Ok(layout)
}
