//! The blocks of Snowflake Scripting. All of a block's syntax is checked before any of it runs.

use std::ops::{Deref, DerefMut, RangeInclusive};
use std::sync::Arc;

use snowmelt_types::{Error, Position, Result};

use super::cursor::Cursor;
use super::errors::syntax_error;
use super::fragment::Fragment;
use super::tokens::is_word;
use crate::Source;
use crate::nesting::Nesting;
use crate::statement::{Action, Block, Handler, LoopKind, RowSource, Step};
use crate::tokenizer::{Token, TokenWithSpan};

const MAX_NESTING: usize = 64;
const EXCEPTION_CODES: RangeInclusive<i32> = -20999..=-20000;
const ENDS_OF_STEPS: &[&str] = &["END", "EXCEPTION", "ELSE", "ELSEIF", "WHEN", "UNTIL"];

impl Cursor<'_> {
    /// Whether a block comes next, rather than the BEGIN of a transaction or anything else.
    pub fn at_block(&self) -> bool {
        let is_transaction = matches!(self.peek(1), Token::EOF | Token::SemiColon)
            || ["TRANSACTION", "WORK", "NAME"].iter().any(|word| is_word(self.peek(1), word))
                && *self.peek(2) != Token::Assignment;
        self.at("DECLARE") || self.at("BEGIN") && !is_transaction
    }

    pub fn block(&mut self) -> Result<Block> {
        let source = Arc::new(self.source.clone());
        let was_in_block = self.in_block;
        let variables = self.variables.len();
        self.in_block = true;
        let mut reader = Reader { cursor: self, source, jumps: Vec::new() };
        let block = reader.block()?;
        if let Some((label, at)) = reader.jumps.first() {
            let named =
                label.as_ref().map(|label| format!(" labelled {label}")).unwrap_or_default();
            return Err(Error::invalid(format!("This statement is in no loop{named}.")).at(*at));
        }
        self.in_block = was_in_block;
        self.variables.truncate(variables);
        Ok(block)
    }

    pub fn variable_name(&mut self) -> Result<String> {
        Ok(self.identifier()?.to_ascii_uppercase())
    }
}

struct Reader<'c, 's> {
    cursor: &'c mut Cursor<'s>,
    source: Arc<Source>,
    /// Each BREAK and CONTINUE whose loop has not ended yet, as a label comes at the end.
    jumps: Vec<(Option<String>, Position)>,
}

impl<'s> Deref for Reader<'_, 's> {
    type Target = Cursor<'s>;

    fn deref(&self) -> &Cursor<'s> {
        self.cursor
    }
}

impl DerefMut for Reader<'_, '_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.cursor
    }
}

impl Reader<'_, '_> {
    fn block(&mut self) -> Result<Block> {
        let mut declarations = Vec::new();
        let mut handlers = Vec::new();
        if self.eat("DECLARE") {
            while !self.at("BEGIN") {
                declarations.push(Step { at: self.position(), action: self.declaration()? });
                self.expect_token(&Token::SemiColon)?;
            }
        }
        self.expect("BEGIN")?;
        let body = self.steps()?;
        if self.eat("EXCEPTION") {
            while handlers.is_empty() || self.at("WHEN") {
                handlers.push(self.handler()?);
            }
        }
        self.expect("END")?;
        Ok(Block { declarations, body, handlers })
    }

    fn handler(&mut self) -> Result<Handler> {
        self.expect("WHEN")?;
        let mut catches = vec![self.variable_name()?];
        while self.eat("OR") {
            catches.push(self.variable_name()?);
        }
        let continues = !self.eat("EXIT") && self.eat("CONTINUE");
        self.expect("THEN")?;
        Ok(Handler { catches, continues, body: self.steps()? })
    }

    /// One or more statements.
    fn steps(&mut self) -> Result<Vec<Step>> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            let problem = format!("A block can be nested at most {MAX_NESTING} levels deep.");
            return Err(Error::invalid(problem).at(self.position()));
        }
        let mut steps = Vec::new();
        while !self.at_end() && !ENDS_OF_STEPS.iter().any(|word| self.at(word)) {
            steps.push(Step { at: self.position(), action: self.action()? });
            self.expect_token(&Token::SemiColon)?;
        }
        self.nesting -= 1;
        if steps.is_empty() { Err(self.expected("a statement")) } else { Ok(steps) }
    }

    fn action(&mut self) -> Result<Action> {
        type Rule = fn(&mut Reader) -> Result<Action>;
        const RULES: &[(&str, Rule)] = &[
            ("LET", |r| r.declaration()),
            ("IF", |r| r.if_statement()),
            ("CASE", |r| r.case_statement()),
            ("FOR", |r| r.for_loop()),
            ("WHILE", |r| r.value().and_then(|test| r.do_loop(LoopKind::While(test), "WHILE"))),
            ("LOOP", |r| r.loop_body(|r| r.expect("END LOOP").map(|()| LoopKind::Forever))),
            ("REPEAT", |r| r.loop_body(|r| r.until())),
            ("BREAK", |r| r.jump().map(Action::Break)),
            ("EXIT", |r| r.jump().map(Action::Break)),
            ("CONTINUE", |r| r.jump().map(Action::Continue)),
            ("ITERATE", |r| r.jump().map(Action::Continue)),
            ("OPEN", |r| r.open()),
            ("FETCH", |r| r.fetch()),
            ("CLOSE", |r| r.variable_name().map(Action::Close)),
            ("RAISE", |r| r.optional_name().map(Action::Raise)),
            ("RETURN", |r| r.return_statement()),
            ("NULL", |_| Ok(Action::Null)),
        ];
        if *self.peek(1) == Token::Assignment {
            return self.assignment();
        }
        if self.at_block() {
            return self.block().map(Action::Block);
        }
        self.refuse_any(&["ASYNC", "AWAIT", "CANCEL"], "")?;
        self.eat_one_of(RULES).unwrap_or(|r| r.sql())(self)
    }

    fn declaration(&mut self) -> Result<Action> {
        let name = self.variable_name()?;
        self.refuse_any(&["PROCEDURE"], "a nested ")?;
        if self.eat("CURSOR") {
            self.expect("FOR")?;
            let rows = if *self.peek(1) == Token::SemiColon {
                RowSource::Named(self.variable_name()?)
            } else if self.at_query() {
                let tokens = self.rest_of_statement();
                let query = self.fragment(tokens);
                query.check_statement().map(|_| RowSource::Query(query))?
            } else {
                return Err(self.refusal(&["SHOW"], "a cursor FOR ", "a query or a result set"));
            };
            return Ok(Action::Cursor { name, rows });
        }
        if self.eat("EXCEPTION") {
            return self.exception(name);
        }
        let has_value = |r: &mut Self| r.eat("DEFAULT") || r.eat_token(&Token::Assignment);
        if self.eat("RESULTSET") {
            let statement = has_value(self).then(|| self.statement_in_parentheses()).transpose()?;
            return Ok(Action::ResultSet { name, statement });
        }
        let is_typed = !self.at("DEFAULT") && *self.peek(0) != Token::Assignment;
        let column_type = is_typed.then(|| self.column_type()).transpose()?;
        let value = has_value(self).then(|| self.value_or_call()).transpose()?;
        Ok(Action::Variable { name, column_type, value })
    }

    fn exception(&mut self, name: String) -> Result<Action> {
        let start = self.position();
        if *self.peek(0) != Token::LParen {
            return Ok(Action::Exception { name, code: -20000, message: String::new() });
        }
        let (code, message) = self.parenthesized(|c| {
            let sign = if c.eat_token(&Token::Minus) { -1 } else { 1 };
            let code = sign * c.whole_number::<i32>()?;
            c.expect_token(&Token::Comma)?;
            Ok((code, c.string()?))
        })?;
        if !EXCEPTION_CODES.contains(&code) {
            return Err(Error::invalid("An exception's number is -20999 to -20000.").at(start));
        }
        Ok(Action::Exception { name, code, message })
    }

    /// Only the variable's kind, which is not known yet, tells a value from a statement.
    fn assignment(&mut self) -> Result<Action> {
        const VERBS: &[&str] = &[
            "ALTER", "CALL", "COPY", "CREATE", "DELETE", "DESC", "DESCRIBE", "DROP", "EXECUTE",
            "EXPLAIN", "GRANT", "INSERT", "LIST", "LS", "MERGE", "REMOVE", "REVOKE", "RM", "SHOW",
            "TRUNCATE", "UPDATE",
        ];
        // Before one of these, the verb is a variable.
        const OPERATORS: &[&str] =
            &["AND", "BETWEEN", "ILIKE", "IN", "IS", "LIKE", "NOT", "OR", "REGEXP", "RLIKE"];
        let name = self.variable_name()?;
        self.advance();
        let is_statement = self.at("ASYNC")
            || *self.peek(0) == Token::LParen
                && VERBS.iter().any(|verb| is_word(self.peek(1), verb))
                && matches!(self.peek(2), Token::Word(_))
                && !OPERATORS.iter().any(|operator| is_word(self.peek(2), operator));
        let value = if is_statement { self.statement_in_parentheses()? } else { self.value()? };
        Ok(Action::Assign { name, value })
    }

    fn if_statement(&mut self) -> Result<Action> {
        let mut arms = vec![self.arm()?];
        while self.eat("ELSEIF") {
            arms.push(self.arm()?);
        }
        let otherwise = if self.eat("ELSE") { self.steps()? } else { Vec::new() };
        self.expect("END IF")?;
        Ok(Action::Branch { operand: None, arms, otherwise })
    }

    fn case_statement(&mut self) -> Result<Action> {
        let operand = (!self.at("WHEN")).then(|| self.value()).transpose()?;
        let mut arms = Vec::new();
        while arms.is_empty() || self.at("WHEN") {
            self.expect("WHEN")?;
            arms.push(self.arm()?);
        }
        let otherwise = if self.eat("ELSE") { self.steps()? } else { Vec::new() };
        self.expect("END")?;
        self.eat("CASE");
        Ok(Action::Branch { operand, arms, otherwise })
    }

    fn arm(&mut self) -> Result<(Fragment, Vec<Step>)> {
        let test = self.value()?;
        self.expect("THEN")?;
        Ok((test, self.steps()?))
    }

    fn for_loop(&mut self) -> Result<Action> {
        let name = self.variable_name()?;
        self.expect("IN")?;
        if is_word(self.peek(1), "DO") {
            let rows = RowSource::Named(self.variable_name()?);
            return self.do_loop(LoopKind::Rows { row: name, rows }, "FOR");
        }
        let reverse = self.eat("REVERSE");
        let from = self.value()?;
        let kind = match from.unwrapped().filter(|_| !reverse && self.at("DO")) {
            Some(query) => {
                query.check_statement()?;
                LoopKind::Rows { row: name, rows: RowSource::Query(query) }
            }
            None => {
                self.expect("TO")?;
                LoopKind::Count { counter: name, reverse, from, to: self.value()? }
            }
        };
        self.do_loop(kind, "FOR")
    }

    /// `DO ... END word`, or `LOOP ... END LOOP`.
    fn do_loop(&mut self, kind: LoopKind, word: &str) -> Result<Action> {
        let word = if self.eat("LOOP") { "LOOP" } else { self.expect("DO").map(|()| word)? };
        self.loop_body(|r| r.expect(&format!("END {word}")).map(|()| kind))
    }

    fn until(&mut self) -> Result<LoopKind> {
        self.expect("UNTIL")?;
        let test = self.value()?;
        self.expect("END REPEAT").map(|()| LoopKind::Until(test))
    }

    fn loop_body(&mut self, end: impl FnOnce(&mut Self) -> Result<LoopKind>) -> Result<Action> {
        let earlier = self.jumps.len();
        let body = self.steps()?;
        let kind = end(self)?;
        let label = self.optional_name()?;
        let within = self.jumps.split_off(earlier).into_iter();
        self.jumps.extend(within.filter(|(target, _)| target.is_some() && *target != label));
        Ok(Action::Loop { kind, body, label })
    }

    fn jump(&mut self) -> Result<Option<String>> {
        let at = self.position();
        let label = self.optional_name()?;
        self.jumps.push((label.clone(), at));
        Ok(label)
    }

    fn optional_name(&mut self) -> Result<Option<String>> {
        matches!(self.peek(0), Token::Word(_)).then(|| self.variable_name()).transpose()
    }

    fn open(&mut self) -> Result<Action> {
        let cursor = self.variable_name()?;
        let mut using = Vec::new();
        if self.eat("USING") {
            self.expect_token(&Token::LParen)?;
            while using.is_empty() || self.eat_token(&Token::Comma) {
                using.push(self.value()?);
            }
            self.expect_token(&Token::RParen)?;
        }
        Ok(Action::Open { cursor, using })
    }

    fn fetch(&mut self) -> Result<Action> {
        let cursor = self.variable_name()?;
        self.expect("INTO")?;
        Ok(Action::Fetch { cursor, into: self.list(target)? })
    }

    fn return_statement(&mut self) -> Result<Action> {
        if !self.eat("TABLE") {
            let has_value = *self.peek(0) != Token::SemiColon;
            return has_value.then(|| self.value_or_call()).transpose().map(Action::Return);
        }
        self.parenthesized(|c| match c.eat("RESULTSET_FROM_CURSOR") {
            true => c.parenthesized(target).map(Action::ReturnCursor),
            false => target(c).map(Action::ReturnTable),
        })
    }

    /// A SQL statement, less the `INTO :v, ...` that a query or a CALL may have.
    fn sql(&mut self) -> Result<Action> {
        if matches!(self.peek(0), Token::Word(word) if word.value.to_ascii_uppercase().starts_with("SYSTEM$LOG"))
        {
            return self.value().map(Action::Log);
        }
        let may_have_into = self.at_query() || self.at("CALL");
        let mut tokens = Vec::new();
        let mut into = Vec::new();
        let mut nesting = Nesting::default();
        while let Some(token) = self.next_of_statement(&mut nesting) {
            if may_have_into && into.is_empty() && is_word(&token.token, "INTO") {
                into = self.list(target)?;
            } else {
                tokens.push(token);
            }
        }
        let statement = self.fragment(tokens);
        refuse_parameters(statement.check_statement()?, self.position())?;
        Ok(Action::Sql { statement, into })
    }

    fn statement_in_parentheses(&mut self) -> Result<Fragment> {
        self.refuse_any(&["ASYNC"], "")?;
        let start = self.position();
        let tokens = self.rest_of_statement();
        let whole = self.fragment(tokens);
        let inner = whole.unwrapped();
        let inner =
            inner.ok_or_else(|| syntax_error("expected a statement in parentheses").at(start));
        refuse_parameters(inner?.check_statement()?, start).map(|()| whole)
    }

    fn value_or_call(&mut self) -> Result<Fragment> {
        let is_call = *self.peek(0) == Token::LParen
            && ["CALL", "EXECUTE"].iter().any(|verb| is_word(self.peek(1), verb));
        if is_call { self.statement_in_parentheses() } else { self.value() }
    }

    fn value(&mut self) -> Result<Fragment> {
        let start = self.position();
        let first = self.parser.index();
        self.expression()?;
        refuse_parameters(self.parameters, start)?;
        let tokens = (first..self.parser.index()).map(|index| self.parser.token_at(index).clone());
        Ok(self.fragment(tokens.collect()))
    }

    fn rest_of_statement(&mut self) -> Vec<TokenWithSpan> {
        let mut nesting = Nesting::default();
        std::iter::from_fn(|| self.next_of_statement(&mut nesting)).collect()
    }

    /// Takes the next token, unless it ends the statement. A bare body has `;` of its own.
    fn next_of_statement(&mut self, nesting: &mut Nesting) -> Option<TokenWithSpan> {
        let token = self.parser.peek_token();
        if token.token == Token::EOF || nesting.read_token(&token.token) {
            return None;
        }
        self.advance();
        Some(token)
    }

    fn fragment(&self, tokens: Vec<TokenWithSpan>) -> Fragment {
        Fragment::new(self.source.clone(), tokens, self.nesting)
    }
}

/// A variable, with or without its colon.
fn target(cursor: &mut Cursor) -> Result<String> {
    cursor.eat_token(&Token::Colon);
    cursor.variable_name()
}

fn refuse_parameters(count: usize, at: Position) -> Result<()> {
    let refusal = Error::unsupported("a parameter in a block, outside a cursor's query");
    if count == 0 { Ok(()) } else { Err(refusal.with_hint("Use a variable.").at(at)) }
}
