use arrow::array::{Array, RecordBatch};
use datafusion::common::ScalarValue;
use snowmelt_functions::from_datafusion;
use snowmelt_sql::statement::Class;
use snowmelt_sql::{Source, Splitter};
use snowmelt_types::{Error, Result};

use super::error;

/// One SQL statement, with the values of its parameters.
///
/// A parameter is written `?`, or `:1`, `:2` and so on. Its value is never read as SQL.
///
/// ```
/// # #[tokio::main]
/// # async fn main() -> snowmelt::Result<()> {
/// # let mut session = snowmelt::Engine::builder().open().await?.session();
/// let statement = snowmelt::Statement::new("SELECT ? || '!', ? + 1").bind("it's").bind(41);
/// let answer = session.query(statement).await?.into_answer().await?;
/// assert_eq!(answer.to_text()?, [[Some("it's!".to_owned()), Some("42".to_owned())]]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Statement {
    pub(crate) source: Source,
    parameters: Vec<ScalarValue>,
    rows: Option<RecordBatch>,
}

impl Statement {
    /// A statement with no values yet. It is parsed when it runs.
    pub fn new(sql: impl Into<String>) -> Self {
        Self::of(Source::new(sql))
    }

    fn of(source: Source) -> Self {
        Self { source, parameters: Vec::new(), rows: None }
    }

    /// Gives the next parameter its value.
    #[must_use]
    pub fn bind(mut self, value: impl Into<Parameter>) -> Self {
        self.parameters.push(value.into().0);
        self
    }

    /// Gives the remaining parameters a column each, of any Arrow type that has a SQL type. With
    /// more than one row, the statement has to be DML, and takes effect for every row or for none.
    #[must_use]
    pub fn bind_rows(self, rows: RecordBatch) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// As `bind_rows`. Unless the columns are called 1, 2 and so on, each is for the `:name` of its own name.
    #[doc(hidden)]
    pub fn bind_columns(self, rows: RecordBatch) -> error::Result<Self> {
        let names =
            Vec::from_iter(rows.schema_ref().fields().iter().map(|field| field.name().as_str()));
        if names.first() == Some(&"1") {
            return Ok(self.bind_rows(rows));
        }
        let (source, used) =
            snowmelt_sql::number_parameters(&self.source, &names).map_err(error::Error::new)?;
        let rows = rows.project(&used).map_err(|cause| error::Error::new(cause.into()))?;
        Ok(Self { source, ..self }.bind_rows(rows))
    }

    /// The first row of values, and any others.
    pub(crate) fn values(&self) -> Result<(Vec<ScalarValue>, Vec<Vec<ScalarValue>>)> {
        let Some(rows) = &self.rows else { return Ok((self.parameters.clone(), Vec::new())) };
        let mut all = (0..rows.num_rows()).map(|row| {
            let own = rows.columns().iter().map(|column| match column.is_null(row) {
                true => Ok(ScalarValue::Null),
                false => ScalarValue::try_from_array(column, row).map_err(from_datafusion),
            });
            self.parameters.iter().cloned().map(Ok).chain(own).collect::<Result<Vec<_>>>()
        });
        let first = all.next().ok_or_else(|| Error::invalid("No row of values is bound."))?;
        Ok((first?, all.collect::<Result<_>>()?))
    }

    /// Where it starts in its script.
    #[doc(hidden)]
    pub fn start(&self) -> snowmelt_types::Position {
        self.source.start
    }

    /// The SQL.
    pub fn text(&self) -> &str {
        &self.source.text
    }
}

impl From<&str> for Statement {
    fn from(sql: &str) -> Self {
        Self::new(sql)
    }
}

impl From<String> for Statement {
    fn from(sql: String) -> Self {
        Self::new(sql)
    }
}

impl From<&String> for Statement {
    fn from(sql: &String) -> Self {
        Self::new(sql)
    }
}

/// What sort of statement gave an answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StatementKind {
    /// SELECT and the like.
    Query,
    /// EXPLAIN.
    Explain,
    /// INSERT into one table.
    Insert,
    /// INSERT ALL or INSERT FIRST.
    MultiInsert,
    /// UPDATE.
    Update,
    /// DELETE.
    Delete,
    /// MERGE.
    Merge,
    /// COPY INTO a table.
    Load,
    /// COPY INTO a location.
    Unload,
    /// PUT.
    Put,
    /// GET.
    Get,
    /// LIST.
    List,
    /// REMOVE.
    Remove,
    /// SHOW.
    Show,
    /// DESCRIBE.
    Describe,
    /// CALL, a block, or EXECUTE IMMEDIATE.
    Call,
    /// USE.
    Use,
    /// ALTER SESSION, SET or UNSET.
    Session,
    /// BEGIN, COMMIT or ROLLBACK.
    Transaction,
    /// CREATE, ALTER, DROP and the rest.
    #[default]
    Other,
}

/// A value for [`Statement::bind`]. `None` is NULL. Dates and decimals can be given as text.
#[derive(Clone, Debug)]
pub struct Parameter(ScalarValue);

macro_rules! parameter_from {
    ($($rust:ty),*) => {$(
        impl From<$rust> for Parameter {
            fn from(value: $rust) -> Self {
                Self(value.into())
            }
        }
    )*};
}

parameter_from!(bool, i32, i64, u32, u64, f64, &str, String);

impl From<Vec<u8>> for Parameter {
    fn from(bytes: Vec<u8>) -> Self {
        Self(ScalarValue::Binary(Some(bytes)))
    }
}

impl<T: Into<Self>> From<Option<T>> for Parameter {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self(ScalarValue::Null), Into::into)
    }
}

/// Cuts a script into statements as its text arrives. Their errors point into the whole script.
///
/// ```
/// let mut script = snowmelt::Script::new();
/// script.push("SELECT ';'; SEL");
/// assert_eq!(script.next_statement().unwrap().text(), "SELECT ';'");
/// script.push("ECT 2");
/// assert!(script.next_statement().is_none());
/// assert_eq!(script.finish().unwrap().text(), "SELECT 2");
/// ```
#[derive(Debug, Default)]
pub struct Script(Splitter);

impl Script {
    /// An empty script.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads the next piece of text, which may end anywhere.
    pub fn push(&mut self, text: &str) {
        self.0.push(text);
    }

    /// The next statement whose `;` has been read. Empty statements are skipped.
    pub fn next_statement(&mut self) -> Option<Statement> {
        self.0.next_statement().map(Statement::of)
    }

    /// Ends the text, and gives the next statement that is left. The last needs no `;`.
    pub fn finish(&mut self) -> Option<Statement> {
        self.0.finish().map(Statement::of)
    }

    /// Whether no statement or block comment is half read.
    pub fn is_idle(&self) -> bool {
        self.0.is_idle()
    }
}

impl From<Class> for StatementKind {
    fn from(class: Class) -> Self {
        match class {
            Class::Query => Self::Query,
            Class::Explain => Self::Explain,
            Class::Insert => Self::Insert,
            Class::MultiInsert => Self::MultiInsert,
            Class::Update => Self::Update,
            Class::Delete => Self::Delete,
            Class::Merge => Self::Merge,
            Class::Load => Self::Load,
            Class::Unload => Self::Unload,
            Class::Put => Self::Put,
            Class::Get => Self::Get,
            Class::List => Self::List,
            Class::Remove => Self::Remove,
            Class::Show => Self::Show,
            Class::Describe => Self::Describe,
            Class::Call => Self::Call,
            Class::Use => Self::Use,
            Class::Session => Self::Session,
            Class::Transaction => Self::Transaction,
            Class::Ddl | Class::Operation => Self::Other,
        }
    }
}
