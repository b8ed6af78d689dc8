//! The stored table's columns, as they follow the schema. They are always in its order.

use iceberg::spec::Type;
use serde::{Deserialize, Serialize};
use snowmelt_catalog::{Layout, folded_name};
use snowmelt_types::{Column, Error, Result};

use crate::Metadata;
use crate::types::{column_type, keeps_values};

/// The schema that the stored rows were read under.
#[derive(Serialize, Deserialize)]
pub struct Columns {
    /// The id and the type of each column, as Iceberg's own JSON has them.
    fields: Vec<(i32, Type)>,
    /// No file that has been read can have a field beyond this.
    last_id: i32,
    name_mapping: Option<String>,
}

impl Columns {
    /// Also says whether files that were read before would now give other values, so that all must be read again.
    pub fn evolve(
        old: Option<&Self>,
        before: &Layout,
        metadata: &Metadata,
    ) -> Result<(Self, Layout, bool)> {
        let fields = metadata.table.current_schema().as_struct().fields();
        if fields.is_empty() {
            return Err(Error::unsupported("an Iceberg table with no columns"));
        }
        let name_mapping = metadata.mapping_text().cloned();
        let mut is_reread = old.is_none_or(|old| old.name_mapping != name_mapping);
        let mut layout = before.clone();
        layout.columns.clear();
        for field in fields {
            let name = folded_name(&field.name, fields.iter().map(|it| &*it.name))?;
            let column = Column::new(name, column_type(&field.field_type)?);
            let was = match old {
                Some(old) => {
                    let known =
                        old.fields.iter().zip(&before.columns).find(|((id, _), _)| *id == field.id);
                    let keeps = known.map(|((_, of), _)| keeps_values(of, &field.field_type));
                    is_reread |=
                        !keeps.unwrap_or(field.id > old.last_id && field.initial_default.is_none());
                    known
                        .map(|(_, was)| was)
                        .filter(|was| keeps == Some(true) || was.column_type == column.column_type)
                }
                // A clone has rows, and no record of where they are from.
                None => {
                    before.find(&column.name).filter(|was| was.column_type == column.column_type)
                }
            };
            let new = layout.add(column);
            new.id = was.map_or(new.id, |was| was.id);
            new.comment = field.doc.clone().or(was.and_then(|was| was.comment.clone()));
        }
        let layout = layout.in_place_of(before)?;
        let last_id = metadata.table.last_column_id().max(old.map_or(0, |old| old.last_id));
        let fields =
            fields.iter().map(|field| (field.id, Type::clone(&field.field_type))).collect();
        Ok((Self { fields, last_id, name_mapping }, layout, is_reread))
    }
}
