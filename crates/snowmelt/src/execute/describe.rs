//! DESCRIBE.

use snowmelt_sql::parse_query;
use snowmelt_sql::statement::{Describe, ObjectKind};
use snowmelt_types::Result;

use super::{Context, procedure};
use crate::catalog::{Kind, Layout, View, declare, wrong_kind};
use crate::database::State;
use crate::output::{Listing, Output};

impl Context {
    pub(super) fn describe(&self, Describe { kind, name }: &Describe) -> Result<Output> {
        let state = self.state()?;
        let object = state.catalog.object(&self.namespace.qualify(name)?)?;
        let is_loose = matches!(kind, ObjectKind::Table | ObjectKind::View);
        let layout = match (&object.kind, object.layout()) {
            (Kind::Stream(_), _) if *kind == ObjectKind::Stream => {
                return self.show_streams(
                    &state,
                    &[(state.catalog.name_of(object), object)],
                    false,
                );
            }
            (Kind::Procedure(found), _) => return procedure::describe(found),
            (Kind::View(view), _) if is_loose => self.view_layout(&state, view)?,
            (_, Some(layout)) if is_loose || object.object_kind() == Some(*kind) => layout.clone(),
            _ => return Err(wrong_kind(object, *kind)),
        };
        Listing::of(&layout.columns)
            .text("name", |column| column.name.clone())
            .text("type", |column| column.column_type.to_string())
            .constant("kind", "COLUMN")
            .text("null?", |column| String::from(if column.not_null { "N" } else { "Y" }))
            .null("default")
            .constant("primary key", "N")
            .constant("unique key", "N")
            .null("check")
            .null("expression")
            .text("comment", |column| column.comment.clone())
            .null("policy name")
            .null("privacy domain")
            .finish()
    }

    fn view_layout(&self, state: &State, View { query }: &View) -> Result<Layout> {
        let parsed = parse_query(&query.text);
        let bound =
            parsed.and_then(|ast| self.describe_with(state, &query.namespace, |b| b.query(&ast)));
        let columns = declare(bound.map_err(|error| error.at(None))?.columns, &query.columns)?;
        let mut layout = Layout::default();
        for (position, column) in columns.into_iter().enumerate() {
            layout.add(column).comment =
                query.columns.get(position).and_then(|c| c.comment.clone());
        }
        Ok(layout)
    }
}
