//! CREATE PROCEDURE, CREATE FUNCTION, CALL and EXECUTE IMMEDIATE.

use snowmelt_types::{Column, Error, ObjectName, Position, Result};

use super::cursor::Cursor;
use super::query::offset;
use super::{parse_query, parse_whole};
use crate::statement::{
    Call, CreateMode, CreateRoutine, ExecuteImmediate, Modifiers, Returns, Routine,
    RoutineParameter, Statement, overload_name,
};
use crate::tokenizer::Token;
use crate::{Source, ast};

/// A body is parsed beneath far more stack than a branch is.
const NESTING_OF_A_BODY: usize = 16;

#[rustfmt::skip]
const REFUSED_CLAUSES: &[&str] = &[
    "ARTIFACT_REPOSITORY", "EXECUTE AS RESTRICTED CALLER", "EXTERNAL_ACCESS_INTEGRATIONS", "HANDLER",
    "IMPORTS", "LOG_LEVEL", "PACKAGES", "RESOURCE_CONSTRAINT", "RUNTIME_VERSION", "SECRETS",
    "SERVICE", "TARGET_PATH", "TRACE_LEVEL",
];

/// `SELECT expression AS name`.
pub fn select_of(expr: ast::Expr, name: &str) -> Result<Box<ast::Query>> {
    let mut query = parse_query("SELECT 1")?;
    if let ast::SetExpr::Select(select) = &mut *query.body {
        let alias = ast::Ident::with_quote('"', name);
        select.projection = vec![ast::SelectItem::ExprWithAlias { expr, alias }];
    }
    Ok(query)
}

impl Cursor<'_> {
    pub fn create_procedure(
        &mut self,
        mode: CreateMode,
        modifiers: Modifiers,
    ) -> Result<Statement> {
        self.create_routine(mode, modifiers, |body| body.block().map(drop))
            .map(Statement::CreateProcedure)
    }

    pub fn create_function(&mut self, mode: CreateMode, modifiers: Modifiers) -> Result<Statement> {
        self.create_routine(mode, modifiers, |body| body.function_body().map(drop))
            .map(Statement::CreateFunction)
    }

    fn create_routine(
        &mut self,
        mode: CreateMode,
        modifiers: Modifiers,
        check_body: fn(&mut Cursor) -> Result<()>,
    ) -> Result<Box<CreateRoutine>> {
        let name = self.object_name()?;
        let start = self.parser.peek_token_ref().span.start;
        let (routine, body_start) = self.routine()?;
        let end = self.parser.get_current_token().span.end;
        let text = self.source.text[offset(self.source, start)..offset(self.source, end)].into();
        let nesting = self.nesting + NESTING_OF_A_BODY;
        parse_whole(&Source { text: routine.body.clone(), start: body_start }, |cursor| {
            cursor.nesting = nesting;
            check_body(cursor)
        })?;
        Ok(Box::new(CreateRoutine { mode, modifiers, name, routine, text }))
    }

    /// An expression, or a query as a subquery.
    pub fn function_body(&mut self) -> Result<ast::Expr> {
        if self.at_block() {
            return Err(self
                .unsupported("a block as the body of a function")
                .with_hint("Write an expression or a query, or make it a procedure."));
        }
        let start = self.position();
        let body = self.expression_or_query()?;
        if self.parameters > 0 || !self.names_of_session.is_empty() || !self.variables.is_empty() {
            let problem = "A function cannot have parameters, or names that a variable gives.";
            return Err(Error::invalid(problem).at(start));
        }
        Ok(body)
    }

    /// Also gives where the body starts. The body itself is not parsed.
    pub fn routine(&mut self) -> Result<(Routine, Position)> {
        let start = self.position();
        let variables = self.variables.len();
        let parameters = self.parenthesized_list(Self::routine_parameter)?;
        if self.parameters > 0 || self.variables.len() > variables {
            return Err(Error::invalid("A definition cannot have parameters.").at(start));
        }
        check_parameters(&parameters).map_err(|error| error.at(start))?;
        let copies_grants = self.eat("COPY GRANTS");
        self.expect("RETURNS")?;
        let returns = match self.eat("TABLE") {
            true => Returns::Table(
                self.parenthesized_list(|c| Ok(Column::new(c.identifier()?, c.column_type()?)))?,
            ),
            false => Returns::Value(self.column_type()?),
        };
        let mut routine = Routine {
            parameters,
            returns,
            not_null: !self.eat("NULL") && self.eat("NOT NULL"),
            strict: false,
            immutable: false,
            comment: None,
            as_caller: false,
            copies_grants,
            body: String::new(),
        };
        while !self.eat("AS") {
            self.routine_clause(&mut routine)?;
        }
        let mut at = self.position();
        let first = self.parser.peek_token_ref().span.start;
        let rest = &self.source.text[offset(self.source, first)..];
        if let Token::SingleQuotedString(_) = self.peek(0) {
            at.column += if rest.starts_with('$') { 2 } else { 1 };
            routine.body = self.string()?;
        } else {
            if !self.at_block() {
                return Err(
                    self.expected("a body in quotes, or a block that starts with DECLARE or BEGIN")
                );
            }
            while !self.at_end() {
                self.advance();
            }
            let end = offset(self.source, self.parser.get_current_token().span.end);
            routine.body = self.source.text[offset(self.source, first)..end].into();
        }
        Ok((routine, at))
    }

    fn routine_clause(&mut self, routine: &mut Routine) -> Result<()> {
        const ON_NULL: &[(&str, bool)] = &[
            ("CALLED ON NULL INPUT", false),
            ("RETURNS NULL ON NULL INPUT", true),
            ("STRICT", true),
        ];
        const RIGHTS: &[(&str, bool)] = &[("EXECUTE AS OWNER", false), ("EXECUTE AS CALLER", true)];
        if self.eat("LANGUAGE") {
            let at = self.position();
            let language = self.word()?;
            if language != "SQL" {
                return Err(Error::unsupported(format_args!("LANGUAGE {language}"))
                    .at(at)
                    .with_hint(
                        "Write it in SQL, or register a Rust procedure through the library.",
                    ));
            }
        } else if let Some(strict) = self.eat_one_of(ON_NULL) {
            routine.strict = strict;
        } else if let Some(immutable) = self.eat_one_of(&[("VOLATILE", false), ("IMMUTABLE", true)])
        {
            routine.immutable = immutable;
        } else if let Some(as_caller) = self.eat_one_of(RIGHTS) {
            routine.as_caller = as_caller;
        } else if self.eat("MEMOIZABLE") {
            // A cache cannot change a result.
        } else if self.eat("COMMENT") {
            self.expect_token(&Token::Eq)?;
            routine.comment = Some(self.quoted_text()?);
        } else {
            return Err(self.refusal(REFUSED_CLAUSES, "", "AS"));
        }
        Ok(())
    }

    /// The text is stored as written, so no variable can stand for it.
    fn quoted_text(&mut self) -> Result<String> {
        match self.peek(0) {
            Token::Placeholder(_) => Err(self.unsupported("a variable in the header of a routine")),
            _ => self.string(),
        }
    }

    fn routine_parameter(&mut self) -> Result<RoutineParameter> {
        const MODES: &[(&str, bool)] =
            &[("IN", false), ("INPUT", false), ("OUT", true), ("OUTPUT", true)];
        let name = self.variable_name()?;
        let is_out = self.eat_one_of(MODES) == Some(true);
        let column_type = self.column_type()?;
        let default = self.after("DEFAULT", Self::expression)?;
        Ok(RoutineParameter { name, column_type, is_out, default })
    }

    /// A list in parentheses, which may be empty.
    fn parenthesized_list<T>(
        &mut self,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.parenthesized(
            |c| if *c.peek(0) == Token::RParen { Ok(Vec::new()) } else { c.list(item) },
        )
    }

    /// `name(type, ...)`, as the catalog names that overload.
    pub fn overload(&mut self) -> Result<ObjectName> {
        let name = self.object_name()?;
        let types = self.parenthesized_list(Self::column_type)?;
        Ok(ObjectName { name: overload_name(&name.name, types), ..name })
    }

    pub fn call(&mut self) -> Result<Statement> {
        if let Token::Word(word) = self.peek(0)
            && let name = word.value.to_ascii_uppercase()
            && name.starts_with("SYSTEM$")
        {
            let start = self.position();
            return match self.expression()? {
                call @ ast::Expr::Function(_) => select_of(call, &name).map(Statement::Query),
                _ => Err(Error::invalid("CALL takes one call, and nothing else.").at(start)),
            };
        }
        let name = self.object_name()?;
        let start = self.position();
        let mut names = Vec::new();
        let arguments = self.parenthesized_list(|c| {
            if *c.peek(1) == Token::RArrow {
                names.push(c.variable_name()?);
                c.advance();
            }
            c.expression_or_query()
        })?;
        if !names.is_empty() && names.len() != arguments.len() {
            return Err(Error::invalid("Name all the arguments of a call, or none.").at(start));
        }
        if self.at("INTO") {
            return Err(Error::invalid("CALL ... INTO belongs in a block.").at(self.position()));
        }
        Ok(Statement::Call(Call { name, arguments, names }))
    }

    pub fn execute_immediate(&mut self) -> Result<Statement> {
        if self.eat("FROM") {
            let location = self.location_text()?;
            self.refuse_any(
                &["USING", "DRY_RUN"],
                "a Jinja template: EXECUTE IMMEDIATE FROM with ",
            )?;
            return Ok(Statement::ExecuteFile(location));
        }
        let text = self.expression()?;
        let using = self.after("USING", |c| c.parenthesized(|c| c.list(Self::expression)))?;
        let using = using.unwrap_or_default();
        Ok(Statement::ExecuteImmediate(Box::new(ExecuteImmediate { text, using })))
    }
}

fn check_parameters(parameters: &[RoutineParameter]) -> Result<()> {
    for (index, parameter) in parameters.iter().enumerate() {
        let earlier = &parameters[..index];
        let has_default = parameter.default.is_some();
        let problem = if earlier.iter().any(|other| other.name == parameter.name) {
            "is listed twice"
        } else if parameter.is_out && has_default {
            "is OUT, and so cannot have a default"
        } else if !has_default && earlier.iter().any(|other| other.default.is_some()) {
            "needs a default, as it follows one that has"
        } else {
            continue;
        };
        return Err(Error::invalid(format!("The argument '{}' {problem}.", parameter.name)));
    }
    Ok(())
}
