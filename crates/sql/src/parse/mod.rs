//! Text to statements.
//!
//! sqlparser tokenizes, and parses queries, expressions and types. The statements around them are
//! read by recursive descent on a [`Cursor`], with a file for each kind. A statement is accepted
//! only when its last token has been used, so nothing can be dropped unseen.

mod account;
mod alert;
mod block;
mod chains;
mod column;
mod constraint;
mod copy;
mod cursor;
mod depth;
mod dialect;
mod dml;
mod dynamic_table;
mod errors;
mod fragment;
mod grant;
mod iceberg;
mod keywords;
mod location;
mod object;
mod options;
mod pipe_operator;
mod policy;
mod procedure;
mod query;
mod row_pattern;
mod secrets;
mod sequence;
mod session;
mod show;
mod source;
mod stage;
mod stream;
mod table;
mod tag;
mod task;
#[cfg(test)]
mod tests;
mod tokens;
mod unsupported;
mod variables;

use snowmelt_types::{ColumnType, Error, Interrupt, ObjectName, Result};

use self::cursor::Cursor;
use self::variables::{Unknown, expand};
use crate::statement::{AlertStatement, Block, Explain, FileStatement, Routine, Statement};
use crate::tokenizer::{Token, TokenWithSpan};
use crate::{Source, ast};

pub use self::cursor::write_identifier;
pub use self::fragment::Fragment;
pub use self::location::parse_location;
pub use self::procedure::select_of;
pub use self::row_pattern::parse_row_pattern;
pub use self::secrets::without_secrets;
pub use self::variables::{Variables, number_parameters, write_string};

#[derive(Clone, Debug, PartialEq)]
pub struct Parsed {
    pub statement: Statement,
    /// How many values the statement needs. They are the placeholders `:1` to `:n`.
    pub parameters: usize,
}

/// Parses one statement, which may end in a `;`. Every error has a position.
pub fn parse_in(source: &Source, variables: &dyn Variables) -> Result<Parsed> {
    parse_chain(tokens::tokenize(source)?, |tokens| {
        parse_tokens(source, tokens, variables, |cursor| {
            if cursor.at_end() {
                return Err(Error::invalid("Empty SQL statement.").with_code("000900", "42601"));
            }
            Ok(Parsed { statement: cursor.statement()?, parameters: cursor.parameter_count() })
        })
    })
}

/// Parses a statement with `parse_one`, or each of those that `->>` joins.
fn parse_chain(
    tokens: Vec<TokenWithSpan>,
    parse_one: impl Fn(Vec<TokenWithSpan>) -> Result<Parsed>,
) -> Result<Parsed> {
    let Some(parts) = pipe_operator::split(&tokens) else { return parse_one(tokens) };
    let parts = parts.into_iter().map(parse_one).collect::<Result<Vec<_>>>()?;
    let parameters = parts.iter().map(|part| part.parameters).max().unwrap_or(0);
    Ok(Parsed {
        statement: Statement::Chain(parts.into_iter().map(|part| part.statement).collect()),
        parameters,
    })
}

/// Checks a statement whose variables are not yet known.
pub fn parse(source: &Source) -> Result<Parsed> {
    parse_in(source, &Unknown)
}

/// Parses a query alone, such as a stored definition.
pub fn parse_query(text: &str) -> Result<Box<ast::Query>> {
    parse_whole(&Source::new(text), |cursor| cursor.query())
}

/// Parses an expression alone, such as a stored condition.
pub fn parse_expression(text: &str) -> Result<ast::Expr> {
    parse_whole(&Source::new(text), |cursor| cursor.expression())
}

/// Parses a name that was given as a string, such as `d.s."t"`. Reserved words need no quotes.
pub fn parse_name(text: &str) -> Result<ObjectName> {
    parse_whole(&Source::new(text), |cursor| cursor.dotted_name())
}

pub fn parse_column_type(text: &str) -> Result<ColumnType> {
    parse_whole(&Source::new(text), |cursor| cursor.column_type())
}

/// Parses the stored text of a procedure or a function, all but its body.
pub fn parse_routine(text: &str) -> Result<Routine> {
    parse_whole(&Source::new(text), |cursor| Ok(cursor.routine()?.0))
}

/// Parses a function's body.
pub fn parse_function_body(text: &str) -> Result<ast::Expr> {
    parse_whole(&Source::new(text), |cursor| cursor.function_body())
}

/// Parses a procedure's body.
pub fn parse_block(text: &str) -> Result<Block> {
    parse_whole(&Source::new(text), |cursor| cursor.block())
}

/// Parses a routine's name and types that were given as a string, such as `s.p(INT)`.
pub fn parse_overload(text: &str) -> Result<ObjectName> {
    parse_whole(&Source::new(text), |cursor| cursor.overload())
}

fn parse_whole<T: Send>(
    source: &Source,
    rule: impl FnOnce(&mut Cursor) -> Result<T> + Send,
) -> Result<T> {
    parse_tokens(source, tokens::tokenize(source)?, &Unknown, rule)
}

fn parse_tokens<T: Send>(
    source: &Source,
    tokens: Vec<TokenWithSpan>,
    variables: &dyn Variables,
    rule: impl FnOnce(&mut Cursor) -> Result<T> + Send,
) -> Result<T> {
    let expanded = expand(tokens, variables)?;
    let result = depth::with_stack(depth::stack_needed(&expanded.tokens), || {
        let mut cursor = Cursor::expanded(source, expanded, variables);
        let parsed = rule(&mut cursor).and_then(|parsed| cursor.expect_end().map(|()| parsed));
        parsed.map_err(|error| {
            let tokens = cursor.parser.into_tokens();
            errors::discreet(errors::sharpen(error, &tokens), &tokens)
        })
    });
    Interrupt::check().and(result).map_err(|error| error.or_at(source.start))
}

impl Cursor<'_> {
    fn statement(&mut self) -> Result<Statement> {
        self.with_tags(|c| c.with_policies(Self::untagged_statement))
    }

    fn untagged_statement(&mut self) -> Result<Statement> {
        if let Some(wait) = self.wait()? {
            return Ok(Statement::Wait(wait));
        }
        if let Some(statement) = self.task_statement()? {
            return Ok(statement);
        }
        if let Some(statement) = self.account_statement()? {
            return Ok(Statement::Account(Box::new(statement)));
        }
        if self.at_query() {
            return self.query().map(Statement::Query);
        }
        if self.at_block() {
            return self.block().map(Statement::Block);
        }
        type Rule = fn(&mut Cursor) -> Result<Statement>;
        const RULES: &[(&str, Rule)] = &[
            ("INSERT", |c| c.insert()),
            ("UPDATE", |c| c.update()),
            ("DELETE", |c| c.delete()),
            ("TRUNCATE", |c| c.truncate()),
            ("MERGE", |c| c.merge()),
            ("COPY INTO", |c| c.copy_into()),
            ("PUT", |c| c.put()),
            ("GET", |c| c.get()),
            ("LIST", |c| Ok(FileStatement::List(c.staged_files()?).into())),
            ("LS", |c| Ok(FileStatement::List(c.staged_files()?).into())),
            ("REMOVE", |c| Ok(FileStatement::Remove(c.staged_files()?).into())),
            ("RM", |c| Ok(FileStatement::Remove(c.staged_files()?).into())),
            ("CREATE", |c| c.create()),
            ("ALTER", |c| c.alter()),
            ("DROP", |c| c.drop_object()),
            ("UNDROP", |c| c.undrop()),
            ("SHOW", |c| c.show()),
            ("DESCRIBE", |c| c.describe()),
            ("DESC", |c| c.describe()),
            ("EXPLAIN", |c| c.explain().map(Statement::Explain)),
            ("CALL", |c| c.call()),
            ("EXECUTE ALERT", |c| Ok(AlertStatement::Execute(c.object_name()?).into())),
            ("EXECUTE IMMEDIATE", |c| c.execute_immediate()),
            ("USE", |c| c.use_object().map(Statement::Use)),
            ("SET", |c| c.set_variables()),
            ("UNSET", |c| c.variable_names().map(Statement::UnsetVariables)),
            ("BEGIN", |c| c.begin()),
            ("START TRANSACTION", |c| c.transaction_name()),
            ("COMMIT", |c| c.end_transaction(Statement::Commit)),
            ("ROLLBACK", |c| c.end_transaction(Statement::Rollback)),
        ];
        match self.eat_one_of(RULES) {
            Some(rule) => rule(self),
            None => Err(self.refusal(unsupported::STATEMENTS, "", "a statement")),
        }
    }

    fn at_query(&self) -> bool {
        ["SELECT", "WITH", "VALUES"].iter().any(|word| self.at(word))
            || *self.peek(0) == Token::LParen
    }

    fn explain(&mut self) -> Result<Explain> {
        self.eat("USING TEXT");
        if self.eat("ANALYZE DYNAMIC TABLE") {
            return self.object_name().map(Explain::Analyze);
        }
        if self.at("ANALYZE") {
            return Err(self.unsupported("EXPLAIN ANALYZE of anything but a dynamic table"));
        }
        if self.at_query() {
            return self.query().map(Explain::Query);
        }
        if self.eat("DYNAMIC TABLE") {
            return self.object_name().map(Explain::DynamicTable);
        }
        let feature = "EXPLAIN of anything but a query or a dynamic table";
        let refusal = self.unsupported(feature);
        if self.at("EXPLAIN") {
            return Err(refusal);
        }
        self.refuse_any(&["USING JSON", "USING TABULAR", "CHANGES"], "EXPLAIN ")?;
        match self.statement()? {
            Statement::CreateDynamicTable(create) => Ok(Explain::CreateDynamicTable(create)),
            _ => Err(refusal),
        }
    }
}
