//! What Tab offers: keywords, functions, and the names of the database's objects and columns.
//!
//! The names are asked for at the first Tab of an entry, in a session of their own, so that the user's last
//! query id and transaction stay as they are.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io;

use snowmelt::arrow::array::StringArray;
use snowmelt::quote_identifier;
use tokio::runtime::Handle;

use crate::connection::Connection;
use crate::failure::Failure;
use crate::interrupts::Interrupts;
use crate::output::{Heading, Printer, printable};

const KEYWORDS: &str = "
    ACCOUNT ADD AFTER ALERT ALERTS ALL ALTER ANALYZE AND APPEND_ONLY ARRAY AS ASC BEGIN BETWEEN BINARY BOOLEAN BY CALL
    CASE CAST CHANGES CLONE COLUMN COLUMNS COMMENT COMMIT COPY CREATE CROSS DATABASE DATABASES DATE DECLARE DEFAULT DELETE
    DESC DESCRIBE DISABLE DISTINCT DOWNSTREAM DROP DYNAMIC ELSE END EXCEPT EXCLUDE EXECUTE EXISTS EXPLAIN EXTERNAL FALSE
    FILE FILE_FORMAT FLOAT FORMAT FROM FULL FUNCTION FUNCTIONS GRANT GRANTS GROUP HAVING ICEBERG IF ILIKE IMMEDIATE IN
    INCREMENTAL INFORMATION_SCHEMA INITIALIZE INNER INSERT INT INTERSECT INTERVAL INTO IS JOIN KEY LATERAL LEFT LIKE LIMIT
    LIST MATCHED MERGE NOT NULL NUMBER OBJECT ON OR ORDER OUTER OVER OVERWRITE PARAMETERS PARTITION PIPE PIPES PIVOT
    POLICY PRIMARY PROCEDURE PROCEDURES PUT QUALIFY RECURSIVE REFRESH REFRESH_MODE RENAME REPLACE RESUME RETURN RETURNS
    REVOKE RIGHT ROLE ROLES ROLLBACK SCHEDULE SCHEDULER SCHEMA SCHEMAS SECRET SELECT SEQUENCE SESSION SET SHOW SOURCE
    SOURCES STAGE STAGES STREAM STREAMS STRING SUSPEND SYSTEM$WAIT TABLE TABLES TARGET_LAG TASK TASKS TEMPORARY THEN TIME TIMESTAMP
    TRUE TRUNCATE UNDROP UNION UNPIVOT UNSET UPDATE USE USER USERS USING VALUES VARCHAR VARIANT VIEW VIEWS WAREHOUSE WHEN
    WHERE WITH";

/// Each gives names, after the name of what holds them, and whether they are columns.
const QUERIES: [&str; 5] = [
    r#"SHOW SCHEMAS IN ACCOUNT ->> SELECT "database_name", "name", FALSE FROM $1 UNION SELECT '', "database_name", FALSE FROM $1"#,
    "SELECT schema_name, name, FALSE FROM TABLE(INFORMATION_SCHEMA.PIPELINE_GRAPH())",
    r#"SHOW USER FUNCTIONS IN ACCOUNT ->> SELECT "schema_name", "name", FALSE FROM $1"#,
    r#"SHOW PROCEDURES IN ACCOUNT ->> SELECT "schema_name", "name", FALSE FROM $1"#,
    r#"SHOW COLUMNS IN ACCOUNT ->> SELECT DISTINCT "table_name", "column_name", TRUE FROM $1"#,
];

struct Name {
    parent: String,
    own: String,
    is_column: bool,
}

pub struct Completions<'a> {
    connection: &'a Connection,
    interrupts: &'a Interrupts,
    names: OnceCell<Vec<Name>>,
}

impl<'a> Completions<'a> {
    pub fn new(connection: &'a Connection, interrupts: &'a Interrupts) -> Self {
        Self { connection, interrupts, names: OnceCell::new() }
    }

    /// A statement may have changed the names.
    pub fn forget(&mut self) {
        self.names.take();
    }

    /// Where the word before the cursor starts, and what it could become.
    pub fn at(&self, entry: &str, cursor: usize) -> (usize, Vec<String>) {
        let (start, parent) = word_before(&entry[..cursor]);
        let typed = &entry[start..cursor];
        if typed.is_empty() && parent.is_none() {
            return (cursor, Vec::new());
        }
        let names = self.names.get_or_init(|| Handle::current().block_on(self.fetch()));
        let upper = entry.to_uppercase();
        let words = BTreeSet::from_iter(upper.split(|c| !is_of_word(c)));
        let is_mentioned = |table: &str| {
            words.contains(&*table.to_uppercase()) || entry.contains(&format!("\"{table}\""))
        };
        let has_table = names.iter().any(|it| it.is_column && is_mentioned(&it.parent));
        let is_parent =
            |name: &Name| parent.is_some_and(|it| it.eq_ignore_ascii_case(&name.parent));
        let is_built_in = parent.is_some_and(|it| it.eq_ignore_ascii_case("INFORMATION_SCHEMA"));
        let has_children = is_built_in || names.iter().any(is_parent);
        let offered = names.iter().filter(|name| match name.is_column {
            _ if has_children => is_parent(name),
            // What else stands before a dot is a table's alias.
            true => !has_table || is_mentioned(&name.parent),
            false => parent.is_none(),
        });
        let offered = offered.map(|name| quote_identifier(&name.own).into_owned());
        let built_in =
            KEYWORDS.split_whitespace().chain(snowmelt::function_names().map(|it| it as &str));
        let all =
            offered.chain(built_in.filter(|_| parent.is_none() || is_built_in).map(String::from));

        let wanted = typed.trim_start_matches('"').to_uppercase();
        let is_lower =
            entry[..cursor].chars().rfind(|c| c.is_alphabetic()).is_some_and(char::is_lowercase);
        let matching = all.filter(|it| {
            it.trim_start_matches('"').to_uppercase().starts_with(&wanted) && printable(it) == *it
        });
        let as_typed = matching
            .map(|it| if is_lower && !it.starts_with('"') { it.to_lowercase() } else { it });
        (start, Vec::from_iter(BTreeSet::from_iter(as_typed)))
    }

    /// Whatever fails is left out.
    async fn fetch(&self) -> Vec<Name> {
        let mut names = Vec::new();
        if let Ok(Ok(mut session)) = self.interrupts.allow(self.connection.session()).await {
            for query in QUERIES {
                let _ = session.answer(query.into(), &mut names, self.interrupts).await;
            }
            session.end().await;
        }
        names
    }
}

fn is_of_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// Where the last word of `text` starts, even if that is quoted and unfinished, and the name before its dot.
fn word_before(text: &str) -> (usize, Option<&str>) {
    let start_of = |text: &str| text.trim_end_matches(is_of_word).len();
    let open_quote = text.rfind('"').filter(|_| text.matches('"').count() % 2 == 1);
    let start = open_quote.unwrap_or_else(|| start_of(text));
    let parent =
        text[..start].strip_suffix('.').and_then(|before| match before.strip_suffix('"') {
            Some(quoted) => quoted.rsplit('"').next(),
            None => Some(&before[start_of(before)..]),
        });
    (start, parent)
}

impl Printer for Vec<Name> {
    fn begin(&mut self, _: Vec<Heading>) -> io::Result<()> {
        Ok(())
    }

    fn rows(&mut self, columns: &[StringArray]) -> io::Result<()> {
        let [parents, names, flags] = columns else { return Ok(()) };
        for ((parent, own), flag) in parents.iter().zip(names).zip(flags) {
            let [parent, own] = [parent, own].map(|it| it.unwrap_or_default().to_owned());
            self.push(Name { parent, own, is_column: flag == Some("true") });
        }
        Ok(())
    }

    fn end(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn fail(&mut self, _: &Failure) -> io::Result<()> {
        Ok(())
    }
}
