//! Giving tags values on objects, and reading them back. An object inherits those of what holds it.

use std::sync::Arc;

use snowmelt_catalog::{
    ACCOUNT, AccountKey, Catalog, DEFAULT_DATABASE, Id, Kind, Object, On, TagValue,
};
use snowmelt_database::output::{Listing, Output};
use snowmelt_sql::bind::Relation;
use snowmelt_sql::parse_name;
use snowmelt_sql::statement::{AccountKind, AccountName, ObjectKind, Privilege, SetTags, Subject};
use snowmelt_types::{Error, ErrorKind, QualifiedName, Result};

use crate::objects::table_function::Arguments;
use crate::objects::{access, account, table};
use crate::session::context::StatementContext;
use crate::session::resolver::Resolver;
use crate::session::services::Services;

const MAX_VALUE_CHARACTERS: usize = 256;

/// The id of each tag, if it allows its value.
pub fn check_tags(cx: &StatementContext, catalog: &Catalog, tags: &SetTags) -> Result<Vec<Id>> {
    let checked = tags.changes.iter().map(|change| {
        let object = cx.resolve(catalog, ObjectKind::Tag, &change.tag, Privilege::Any)?;
        if !cx.rights(catalog).holds_on_account("APPLY TAG") {
            cx.authorize(catalog, object, "APPLY".into())?;
        }
        let (Kind::Tag(tag), Some(value)) = (&object.kind, &change.value) else {
            return Ok(object.id);
        };
        if value.chars().count() > MAX_VALUE_CHARACTERS {
            return Err(Error::invalid(format!(
                "The value of a tag has at most {MAX_VALUE_CHARACTERS} characters."
            )));
        }
        if !tag.allowed_values.is_empty() && !tag.allowed_values.contains(value) {
            return Err(Error::invalid(format!(
                "The tag '{}' does not allow the value '{value}'.",
                catalog.name_of(object)
            )));
        }
        Ok(object.id)
    });
    checked.collect()
}

/// Where the tags of a subject are kept. Those of a warehouse, a role or a user are with the account's.
fn holder_of(
    cx: &StatementContext,
    catalog: &Catalog,
    subject: &Subject,
    privilege: Privilege,
) -> Result<(Id, Option<AccountKey>)> {
    let place = access::securable(cx, catalog, subject, privilege)?;
    match (place.on, subject) {
        (On::AccountObject(key), Subject::AccountObject(name))
            if account::find_account_object(catalog, &key).is_none() =>
        {
            Err(account::missing(name))
        }
        (On::AccountObject(key), _) => Ok((ACCOUNT, Some(key))),
        _ => Ok((place.holder, None)),
    }
}

pub async fn set_tags(cx: &mut StatementContext, tags: &SetTags) -> Result<Output> {
    let mut edit = cx.edit().await;
    let state = edit.moment();
    let (holder, of) = match holder_of(cx, &state.catalog, &tags.on, Privilege::Ownership) {
        Err(error) if tags.if_exists && error.kind() == ErrorKind::NotFound => {
            return Output::done();
        }
        found => found?,
    };
    for (change, tag) in tags.changes.iter().zip(check_tags(cx, &state.catalog, tags)?) {
        let column = change.column.clone();
        if let Some((column, object)) = column.as_ref().zip(state.catalog.get(holder)) {
            table::relation_columns(&cx.resolver(&state), object)?.position(column)?;
        }
        edit.catalog.change_tags(holder, |values| {
            values.retain(|it| (it.tag, &it.column, &it.of) != (tag, &column, &of));
            values.extend(change.value.clone().map(|value| TagValue {
                tag,
                column,
                of: of.clone(),
                value,
            }));
        });
    }
    cx.commit(edit).await?;
    Output::done()
}

/// A tag's value on an object or a column.
#[derive(Clone)]
struct Reference {
    tag: QualifiedName,
    value: String,
    /// The domain of what it was set on.
    level: String,
    object: QualifiedName,
    domain: String,
    column: Option<String>,
}

/// The name and the domain of what a value is on.
fn described(
    catalog: &Catalog,
    holder: Id,
    on: (&Option<AccountKey>, &Option<String>),
) -> (QualifiedName, String) {
    let bare = |name: &str| QualifiedName {
        database: String::new(),
        schema: String::new(),
        name: name.into(),
    };
    let domain = |object: &Object| {
        if object.is_relation() { "TABLE".into() } else { object.kind_name().to_string() }
    };
    match (catalog.get(holder), on) {
        (_, (Some(key), _)) => (bare(&key.name), key.kind.to_string()),
        (None, _) => (bare(DEFAULT_DATABASE), "ACCOUNT".into()),
        (Some(object), (_, Some(_))) => (catalog.name_of(object), "COLUMN".into()),
        (Some(object), _) => (catalog.name_of(object), domain(object)),
    }
}

fn reference(catalog: &Catalog, holder: Id, value: &TagValue) -> Option<Reference> {
    let (object, domain) = described(catalog, holder, (&value.of, &value.column));
    Some(Reference {
        tag: catalog.name_of(catalog.live(value.tag)?),
        value: value.value.clone(),
        level: domain.clone(),
        object,
        domain,
        column: value.column.clone(),
    })
}

/// What a name and a domain stand for, and the column if it is one.
fn subject_of(name: &str, domain: &str) -> Result<(Subject, Option<String>)> {
    let parsed = |text: &str| parse_name(text).map_err(|error| error.at(None));
    let of_account = |kind| {
        Ok(Subject::AccountObject(AccountName { kind, database: None, name: parsed(name)?.name }))
    };
    let subject: Result<_> = match &*domain.to_ascii_uppercase() {
        "ACCOUNT" => Ok(Subject::Account),
        "WAREHOUSE" => of_account(AccountKind::Warehouse),
        "ROLE" => of_account(AccountKind::Role),
        "USER" => of_account(AccountKind::User),
        "INTEGRATION" => of_account(AccountKind::Integration),
        "COLUMN" => {
            // The last period that is outside quotes.
            let ends = name
                .rmatch_indices('.')
                .map(|(at, _)| at)
                .find(|at| name[*at..].matches('"').count().is_multiple_of(2));
            let (table, column) = name.split_at(
                ends.ok_or_else(|| Error::invalid("A column is named as table.column."))?,
            );
            return Ok((
                Subject::Named { kind: ObjectKind::Table, name: parsed(table)? },
                Some(parsed(&column[1..])?.name),
            ));
        }
        other => {
            let kind = ObjectKind::named(other)
                .ok_or_else(|| Error::unsupported(format_args!("tags in the domain {other}")))?;
            Ok(Subject::Named { kind, name: parsed(name)? })
        }
    };
    Ok((subject?, None))
}

/// Each tag of an object, with the value that is nearest to it.
fn references(
    cx: &StatementContext,
    catalog: &Catalog,
    name: &str,
    domain: &str,
) -> Result<Vec<Reference>> {
    let (subject, column) = subject_of(name, domain)?;
    let (holder, of) =
        // The domain TABLE takes in views.
        if let Subject::Named { kind: ObjectKind::Table, name } = &subject {
            (cx.resolve_any(catalog, ObjectKind::Table, name, Privilege::Any)?.id, None)
        }
        else { holder_of(cx, catalog, &subject, Privilege::Any)? };
    let above = catalog
        .get(holder)
        .into_iter()
        .flat_map(|object| catalog.lineage(object))
        .map(|it| it.id)
        .chain([ACCOUNT]);
    let own = catalog
        .tags_on(holder)
        .filter(|it| it.column == column && it.of == of)
        .map(|it| (holder, it));
    let inherited = above.flat_map(|id| {
        catalog
            .tags_on(id)
            .filter(|it| it.column.is_none() && it.of.is_none())
            .map(move |it| (id, it))
    });
    let (object, domain) = described(catalog, holder, (&of, &column));
    let mut found = Vec::<Reference>::new();
    let rights = cx.rights(catalog);
    for set in own
        .chain(inherited)
        .filter(|(_, value)| catalog.get(value.tag).is_some_and(|tag| rights.sees(tag)))
        .filter_map(|(holder, value)| reference(catalog, holder, value))
    {
        if found.iter().all(|nearer| nearer.tag != set.tag) {
            found.push(Reference {
                object: object.clone(),
                domain: domain.clone(),
                column: column.clone(),
                ..set
            });
        }
    }
    Ok(found)
}

/// SYSTEM$GET_TAG.
pub fn get_tag(
    resolver: &Resolver,
    tag: &QualifiedName,
    name: &str,
    domain: &str,
) -> Result<Option<String>> {
    let catalog = &resolver.state.catalog;
    resolver.cx.resolve(catalog, ObjectKind::Tag, tag, Privilege::Any)?;
    Ok(references(resolver.cx, catalog, name, domain)?
        .into_iter()
        .find(|it| it.tag == *tag)
        .map(|it| it.value))
}

/// The function lists the tags of one object. The view lists every value that was set.
pub fn tag_references(_: Arc<Services>, arguments: &mut Arguments) -> Result<Relation> {
    let catalog = arguments.cx.state()?.catalog;
    let rows = if arguments.is_for_view {
        let holders = catalog.all().filter_map(|it| Some(catalog.live(it.id)?.id)).chain([ACCOUNT]);
        holders
            .flat_map(|id| catalog.tags_on(id).map(move |it| (id, it)))
            .filter_map(|(id, value)| reference(&catalog, id, value))
            .collect()
    } else {
        let (Some(name), Some(domain)) = (arguments.next_text(), arguments.next_text()) else {
            return Err(Error::invalid("Write TAG_REFERENCES('name', 'domain')."));
        };
        references(arguments.cx, &catalog, &name, &domain)?
    };
    Listing::of(&rows)
        .text("TAG_DATABASE", |it| it.tag.database.clone())
        .text("TAG_SCHEMA", |it| it.tag.schema.clone())
        .text("TAG_NAME", |it| it.tag.name.clone())
        .text("TAG_VALUE", |it| it.value.clone())
        .text("APPLY_METHOD", |it| {
            String::from(if it.level == it.domain { "MANUAL" } else { "INHERITED" })
        })
        .text("LEVEL", |it| it.level.clone())
        .text("OBJECT_DATABASE", |it| it.object.database.clone())
        .text("OBJECT_SCHEMA", |it| it.object.schema.clone())
        .text("OBJECT_NAME", |it| it.object.name.clone())
        .text("DOMAIN", |it| it.domain.clone())
        .text("COLUMN_NAME", |it| it.column.clone())
        .into_relation()
}
