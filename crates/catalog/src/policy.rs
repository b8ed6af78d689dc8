//! Masking and row access policies, and their places on tables. Their JSON is part of the stored format.

use serde::{Deserialize, Serialize};
use snowmelt_sql::bind::{AppliedPolicy, Protection};
use snowmelt_sql::parse_expression;
use snowmelt_sql::statement::{Returns, Routine, RoutineParameter};
use snowmelt_types::{ColumnType, Error, Result};

use crate::{Catalog, Id, Kind, Object};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    pub is_mask: bool,
    pub parameters: Vec<(String, ColumnType)>,
    pub returns: ColumnType,
    pub body: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub policy: Id,
    /// The one that it masks. A row access policy has none.
    pub column: Option<String>,
    pub arguments: Vec<String>,
}

impl Policy {
    pub fn of(object: &Object) -> Option<&Self> {
        if let Kind::Policy(policy) = &object.kind { Some(policy) } else { None }
    }

    /// The function that it amounts to.
    pub fn routine(&self) -> Routine {
        let parameter = |(name, column_type): &(String, ColumnType)| RoutineParameter {
            name: name.clone(),
            column_type: *column_type,
            is_out: false,
            default: None,
        };
        Routine {
            parameters: self.parameters.iter().map(parameter).collect(),
            returns: Returns::Value(self.returns),
            not_null: false,
            strict: false,
            immutable: false,
            comment: None,
            as_caller: false,
            copies_grants: false,
            body: self.body.clone(),
        }
    }
}

/// The policies of a table or a view. One that went with its schema lets nobody read.
pub fn protection(catalog: &Catalog, table: &Object) -> Result<Protection> {
    let mut protection = Protection::default();
    for Attachment { policy, column, arguments } in &table.properties.policies {
        let (object, policy) =
            catalog.live(*policy).and_then(|it| Some((it, Policy::of(it)?))).ok_or_else(|| {
                Error::invalid(format!(
                    "A policy of '{}' has been dropped.",
                    catalog.name_of(table)
                ))
                .with_hint("Take it off by UNSET MASKING POLICY or DROP ALL ROW ACCESS POLICIES.")
            })?;
        protection.policies.push(AppliedPolicy {
            name: catalog.name_of(object),
            owner: object.owner.clone(),
            routine: policy.routine(),
            column: column.clone(),
            arguments: arguments.clone(),
        });
    }
    for (_, column) in table
        .layout()
        .iter()
        .filter(|_| !protection.policies.is_empty())
        .flat_map(|layout| &layout.virtual_columns)
    {
        protection.computed.push((
            column.name.clone(),
            parse_expression(column.expression().unwrap_or_default())?,
        ));
    }
    Ok(protection)
}

/// Refuses to let a policy go while a table has it.
pub fn check_unused(catalog: &Catalog, policy: &Object) -> Result<()> {
    let has_it = |table: &Object| {
        table.properties.policies.iter().any(|it| it.policy == policy.id)
            && catalog.live(table.id).is_some()
    };
    if Policy::of(policy).is_some() && catalog.all().any(|table| has_it(table)) {
        let name = catalog.name_of(policy);
        return Err(Error::invalid(format!(
            "The policy '{name}' cannot be dropped or replaced while a table or a view has it."
        ))
        .with_code("003531", "42601")
        .with_hint("ALTER ... SET BODY changes it in place."));
    }
    Ok(())
}
