//! What PostgreSQL's catalog says of the tables that we follow.

use postgres_protocol::escape::{escape_identifier, escape_literal};
use serde::{Deserialize, Serialize};
use snowmelt_types::{Error, ErrorKind, Result};
use xxhash_rust::xxh3::xxh3_64;

use crate::connection::Connection;
use crate::values::Form;

/// Types below this are built in, and never change.
const FIRST_USER_OID: u32 = 16384;

/// A digest of all that can change a table's rows with no word in the log. `None` if there is no such table.
pub type Stamp = Option<u64>;

/// A table as it was copied. Its JSON is part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Description {
    pub stamp: Stamp,
    pub oid: u32,
    pub columns: Vec<Attribute>,
    /// The positions of columns that tell rows apart. Without any, all count, and rows may repeat.
    pub key: Vec<usize>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Attribute {
    pub number: i16,
    pub name: String,
    pub type_oid: u32,
    pub form: Form,
    pub is_array: bool,
}

/// What only a copy needs besides.
pub struct Published {
    pub description: Description,
    /// What follows FROM to give the rows that are published.
    pub rows: String,
    /// PostgreSQL refuses to update such a table, or delete from it, while it is published.
    pub lacks_identity: bool,
}

/// The tables `c`, in the schemas `n`, that the SQL expression `name` names. It is in `public` unless it says otherwise.
fn named(name: &str) -> String {
    format!(
        "pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace AND c.relkind IN ('r', 'p')
           AND cardinality(parse_ident({name})) <= 2
           AND c.relname = (parse_ident({name}))[cardinality(parse_ident({name}))]::name
           AND n.nspname = ('public'::text || parse_ident({name}))[cardinality(parse_ident({name}))]::name"
    )
}

/// Gives a row for each table. It locks none of them, and so never waits for DDL. An `xmin` shows
/// a change that was undone again, such as a partition's time away from its table.
pub fn stamps_query<'a>(publication: &str, tables: impl Iterator<Item = &'a str>) -> String {
    let (tables, publication) =
        (Vec::from_iter(tables.map(escape_literal)).join(", "), escape_literal(publication));
    let table = named("wanted.name");
    format!(
        "SELECT (SELECT concat_ws('|', c.oid, p.oid, p.xmin,
           ARRAY(SELECT xmin::text FROM pg_inherits WHERE inhrelid = c.oid UNION ALL SELECT xmin::text FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = c.oid AND refclassid = 'pg_namespace'::regclass ORDER BY 1),
           ARRAY(WITH RECURSIVE tree(oid, attached) AS (
              SELECT c.oid, '' UNION ALL
              SELECT inhrelid, i.xmin::text FROM tree JOIN pg_inherits i ON inhparent = tree.oid WHERE c.relkind = 'p')
            SELECT (t.oid, attached, t.relfilenode, t.relreplident, ARRAY(
              SELECT (indexrelid, indkey, indisreplident, indimmediate)::text FROM pg_index
              WHERE indrelid = t.oid AND (indisprimary OR indisreplident) ORDER BY 1))::text
            FROM tree, LATERAL (SELECT * FROM pg_class WHERE pg_class.oid = tree.oid OFFSET 0) t ORDER BY t.oid),
           ARRAY(SELECT (attnum, attname, atttypid, atttypmod, attgenerated)::text
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum),
           ARRAY(WITH RECURSIVE used(oid) AS (
              SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid AND atttypid >= {FIRST_USER_OID} UNION
              SELECT part FROM used JOIN pg_type y USING (oid), unnest(ARRAY[typelem, typbasetype] ||
                ARRAY(SELECT rngsubtype FROM pg_range WHERE y.oid IN (rngtypid, rngmultitypid)) ||
                ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid)) part WHERE part >= {FIRST_USER_OID})
            SELECT (ARRAY(SELECT (enumlabel, e.xmin)::text FROM pg_enum e WHERE enumtypid = used.oid ORDER BY e.oid), ARRAY(
              SELECT atttypid FROM pg_type y JOIN pg_attribute ON attrelid = typrelid WHERE y.oid = used.oid ORDER BY attnum))::text
            FROM used ORDER BY oid),
           ARRAY(SELECT oid FROM pg_publication_rel WHERE prpubid = p.oid AND (prrelid = c.oid OR c.relispartition) ORDER BY 1),
           ARRAY(SELECT oid FROM pg_publication_namespace WHERE pnpubid = p.oid AND (pnnspid = n.oid OR c.relispartition) ORDER BY 1))
         FROM {table} LEFT JOIN pg_publication p ON pubname = {publication})
         FROM unnest(ARRAY[{tables}]::text[]) WITH ORDINALITY wanted(name, place) ORDER BY place"
    )
}

/// Runs that query.
pub async fn stamps(connection: &mut Connection, query: &str) -> Result<Vec<Stamp>> {
    let rows = connection.query(query).await?;
    rows.iter()
        .map(|row| Ok(row.optional::<String>(0)?.map(|text| xxh3_64(text.as_bytes()))))
        .collect()
}

async fn check_publication(connection: &mut Connection, publication: &str) -> Result<()> {
    let sql = format!(
        "SELECT pubinsert AND pubupdate AND pubdelete FROM pg_publication WHERE pubname = {}",
        escape_literal(publication)
    );
    let name = escape_identifier(publication);
    match connection.query(&sql).await?.pop() {
        Some(row) if row.flag(0)? => Ok(()),
        Some(_) => Err(Error::invalid(format!("The publication {name} leaves out inserts, updates or deletes."))
            .with_hint(format!("In PostgreSQL, run ALTER PUBLICATION {name} SET (publish = 'insert, update, delete, truncate')."))),
        None => Err(Error::new(ErrorKind::NotFound, format!("PostgreSQL has no publication {name}."))
            .with_hint(format!("There, run CREATE PUBLICATION {name} FOR TABLE, followed by the tables."))),
    }
}

/// Says whether a partition lacks a replica identity. `key` is the whole table's.
async fn check_partitions(
    connection: &mut Connection,
    (oid, name): (u32, &str),
    key: &[&str],
) -> Result<bool> {
    let names = Vec::from_iter(key.iter().copied().map(escape_literal)).join(", ");
    let sql = format!(
        "SELECT relid, relkind = 'r' AND relpersistence = 'p', relreplident = 'f', indexrelid IS NOT NULL,
           ARRAY[{names}]::name[] <@ ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = relid AND attnum = ANY((indkey::int2[])[:indnkeyatts - 1]))
         FROM pg_partition_tree({oid}) JOIN pg_class ON oid = relid LEFT JOIN pg_index ON indexrelid = pg_get_replica_identity_index(relid) WHERE isleaf"
    );
    let mut lacks_identity = false;
    for row in connection.query(&sql).await? {
        let (partition, is_full, is_keyed): (String, _, _) =
            (row.get(0)?, row.flag(2)?, row.flag(3)?);
        if !row.flag(1)? {
            return Err(Error::unsupported(format_args!(
                "the unlogged or foreign partition {partition}, whose changes are not in the log"
            )));
        } else if is_keyed && (key.is_empty() || !row.flag(4)?) {
            let problem =
                format!("The partition {partition} has a key that its table {name} does not have.");
            return Err(Error::invalid(problem).with_hint(
                "In PostgreSQL, give the table a primary key and its partitions REPLICA IDENTITY DEFAULT, or each partition REPLICA IDENTITY FULL.",
            ));
        }
        lacks_identity |= !is_full && !is_keyed;
    }
    Ok(lacks_identity)
}

/// The description has no stamp yet.
pub async fn describe(
    connection: &mut Connection,
    publication: &str,
    table: &str,
) -> Result<Published> {
    check_publication(connection, publication).await?;
    let (found, literal) = (named(&escape_literal(table)), escape_literal(publication));
    let published = format!(
        "pg_publication_tables p ON (pubname, schemaname, tablename) = ({literal}, nspname, relname)"
    );
    let sql = format!(
        "SELECT c.oid, c.oid::regclass, relkind = 'p', pubname IS NOT NULL, rowfilter, relreplident = 'f' FROM {found} LEFT JOIN {published}"
    );
    let row = connection.query(&sql).await?.pop().ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("PostgreSQL has no table '{table}'."))
            .with_hint("If it is gone for good, drop its mirror.")
    })?;
    let (oid, name, is_partitioned): (u32, String, _) = (row.get(0)?, row.get(1)?, row.flag(2)?);
    if !row.flag(3)? {
        let publication = escape_identifier(publication);
        let root = if is_partitioned { ", and set publish_via_partition_root" } else { "" };
        return Err(Error::invalid(format!(
            "The publication {publication} does not have the table {name}."
        ))
        .with_hint(format!(
            "In PostgreSQL, run ALTER PUBLICATION {publication} ADD TABLE {name}{root}."
        )));
    }
    // Before version 18, the view lists generated columns although they are never sent.
    let is_sent = if connection.version >= 18 { "true" } else { "attgenerated = ''" };
    let columns = connection.query(&format!(
        "SELECT attnum, attname, atttypid, base.oid, base.modifier, base.is_array, attnum = ANY((indkey::int2[])[:indnkeyatts - 1]), indnkeyatts
         FROM {found} JOIN {published} JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND attname = ANY(attnames) AND {is_sent}
         LEFT JOIN pg_index ON indrelid = c.oid AND indimmediate
           AND CASE relreplident WHEN 'i' THEN indisreplident WHEN 'n' THEN false ELSE indisprimary END,
         LATERAL (WITH RECURSIVE chain(oid, modifier, is_array, depth) AS (
             SELECT atttypid, atttypmod, false, 0 UNION ALL
             SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END, CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END,
               is_array OR typtype <> 'd', depth + 1
             FROM chain JOIN pg_type USING (oid)
             WHERE typtype = 'd' OR typinput = 'array_in'::regproc AND typdelim = ',' AND NOT is_array)
           SELECT * FROM chain ORDER BY depth DESC LIMIT 1) base
         ORDER BY attnum"
    )).await?;
    let mut description = Description { stamp: None, oid, columns: Vec::new(), key: Vec::new() };
    for (position, column) in columns.iter().enumerate() {
        let form = Form::of(column.get(3)?, column.get(4)?);
        description.columns.push(Attribute {
            number: column.get(0)?,
            name: column.get(1)?,
            type_oid: column.get(2)?,
            form,
            is_array: column.flag(5)?,
        });
        description.key.extend(column.flag(6)?.then_some(position));
    }
    let first = columns.first().ok_or_else(|| {
        Error::unsupported(format_args!("a table with no columns, such as {name}"))
    })?;
    // A list of columns may leave out a part of the key.
    if first.optional(7)? != Some(description.key.len()) {
        description.key.clear();
    }
    let filter = row.optional(4)?.unwrap_or_else(|| String::from("true"));
    let rows = format!("{} {name} WHERE {filter}", if is_partitioned { "" } else { "ONLY" });
    let key = Vec::from_iter(description.key.iter().map(|at| &*description.columns[*at].name));
    let lacks_identity = match is_partitioned {
        true => check_partitions(connection, (oid, &name), &key).await?,
        false => key.is_empty() && !row.flag(5)?,
    };
    Ok(Published { lacks_identity, description, rows })
}
