//! DESCRIBE.

use snowmelt_sql::parse_query;
use snowmelt_sql::statement::{self, Describe, ObjectKind};
use snowmelt_types::{Error, ErrorKind, Result};

use super::files::listings;
use super::resolver::Resolver;
use super::show::yes_or_no;
use super::{Context, procedure, sequence};
use crate::catalog::{
    ColumnDefault, Kind, Layout, Object, Space, TableColumn, View, declare, wrong_kind,
};
use crate::output::{Listing, Output};

impl Context {
    /// A database's schemas, or a schema's tables and views.
    pub(super) fn describe_container(&self, named: &statement::Object) -> Result<Output> {
        let catalog = self.state()?.catalog;
        let children = catalog.children(self.named(&catalog, named)?.id);
        Listing::of(&Vec::from_iter(
            children.filter(|it| it.is_relation() || it.kind == Kind::Schema),
        ))
        .time("created_on", |object| object.created_on)
        .text("name", |object| object.name.clone())
        .text("kind", |object| object.kind_name().to_owned())
        .finish()
    }

    pub(super) fn describe(&self, Describe { kind, name }: &Describe) -> Result<Output> {
        let state = self.state()?;
        let object = state.catalog.object_in(Space::of(*kind), &self.namespace.qualify(name)?);
        let object = object.map_err(in_snowflakes_words)?;
        let is_loose = matches!(kind, ObjectKind::Table | ObjectKind::View);
        let item = [(state.catalog.name_of(object), object)];
        let layout = match &object.kind {
            Kind::Stream(_) if *kind == ObjectKind::Stream => {
                return self.show_streams(&state, &item, false);
            }
            Kind::Procedure(found) | Kind::Function(found) => {
                return procedure::describe(object, found);
            }
            Kind::Stage(_) | Kind::FileFormat(_) => {
                return listings::describe(&state.catalog, object);
            }
            Kind::Pipe(_) => return self.show_file_objects(*kind, &item),
            Kind::Sequence(_) => return sequence::show(&state.catalog, &item),
            _ if object.is_relation() && (is_loose || object.object_kind() == Some(*kind)) => {
                self.resolver(&state).columns_of(object)?
            }
            _ => return Err(wrong_kind(object, *kind)),
        };
        let is_in = |kind: &str, column: &TableColumn| {
            let mut keys = layout.constraints.iter().filter(|it| it.rule.kind_name() == kind);
            yes_or_no(keys.any(|key| key.rule.columns().contains(&column.id)))
        };
        Listing::of(&layout.columns)
            .text("name", |column| column.name.clone())
            .text("type", |column| column.column_type.to_string())
            .constant("kind", "COLUMN")
            .text("null?", |column| yes_or_no(!column.not_null))
            .text("default", |column| column.default.as_ref().map(ColumnDefault::text))
            .text("primary key", |column| is_in("PRIMARY KEY", column))
            .text("unique key", |column| is_in("UNIQUE", column))
            .null("check")
            .null("expression")
            .text("comment", |column| column.comment.clone())
            .null("policy name")
            .null("privacy domain")
            .finish()
    }
}

/// dbt knows a missing table by this phrase.
fn in_snowflakes_words(error: Error) -> Error {
    let Some(subject) = error.message().strip_suffix("does not exist.") else { return error };
    let reworded = format!("{subject}does not exist or not authorized.");
    error.hint().into_iter().fold(Error::new(ErrorKind::NotFound, reworded), Error::with_hint)
}

impl Resolver<'_> {
    /// Those of a table, or those that a view has now.
    pub fn columns_of(&self, object: &Object) -> Result<Layout> {
        let Kind::View(View { query }) = &object.kind else {
            return object.layout().cloned().ok_or_else(|| wrong_kind(object, ObjectKind::Table));
        };
        let bound = parse_query(&query.text).and_then(|ast| {
            self.session.describe_with(self.state, &query.namespace, |binder| binder.query(&ast))
        });
        let columns = declare(bound.map_err(|error| error.at(None))?.columns, &query.columns)?;
        let mut layout = Layout::default();
        for (position, column) in columns.into_iter().enumerate() {
            let changed = object.properties.column_comments.get(&column.name).cloned();
            let declared = || query.columns.get(position).and_then(|it| it.comment.clone());
            layout.add(column).comment = changed.unwrap_or_else(declared);
        }
        Ok(layout)
    }
}
