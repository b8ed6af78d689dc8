//! The statements that move files or their rows: COPY INTO, PUT, GET, LIST and REMOVE.

use snowmelt_types::{Error, OptionValue, Result};
use sqlparser::parser::Parser;

use super::cursor::Cursor;
use super::{parse_query, unsupported};
use crate::ast;
use crate::statement::{
    AccessOptions, FileStatement, Files, FormatChoice, Load, LoadOptions, Location, Put, Root,
    Statement, Transform, Unload, Validation,
};
use crate::tokenizer::Token;

const MAX_FILES: usize = 1000;

#[rustfmt::skip]
const NOT_IN_A_TRANSFORM: &[&str] = &[
    "DISTINCT", "TOP", "WHERE", "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "GROUP BY",
    "HAVING", "QUALIFY", "ORDER BY", "LIMIT", "FETCH", "UNION", "SAMPLE",
];

impl From<FileStatement> for Statement {
    fn from(statement: FileStatement) -> Self {
        Self::Files(Box::new(statement))
    }
}

impl Cursor<'_> {
    pub fn copy_into(&mut self) -> Result<Statement> {
        Ok(match self.at_location() {
            true => FileStatement::Unload(self.unload()?).into(),
            false => FileStatement::Load(self.load()?).into(),
        })
    }

    /// What follows COPY INTO, if that is a table.
    pub fn load(&mut self) -> Result<Load> {
        let table = self.object_name()?;
        let columns = self.target_columns()?;
        let own_stage = Location {
            root: Root::Table(table.clone()),
            prefix: String::new(),
            access: Default::default(),
        };
        let mut load = Load {
            table,
            columns,
            is_streaming: false,
            files: own_stage.into(),
            transform: None,
            format: None,
            options: Vec::new(),
            metadata: Vec::new(),
            validation: None,
        };
        match (self.eat("FROM"), self.peek(0)) {
            (true, Token::LParen) => self.parenthesized(|c| c.transform(&mut load))?,
            (true, _) => self.load_source(&mut load)?,
            (false, _) => {}
        }
        self.options(unsupported::COPY_OPTIONS, |c, name| c.load_option(name, &mut load))?;
        Ok(load)
    }

    fn load_source(&mut self, load: &mut Load) -> Result<()> {
        if !self.eat("TABLE") {
            return self.location().map(|location| load.files.location = location);
        }
        let start = self.position();
        self.parenthesized(|c| {
            c.expect("DATA_SOURCE")?;
            c.expect_token(&Token::LParen)?;
            c.expect("TYPE")?;
            c.expect_token(&Token::RArrow)?;
            let kind = c.string()?;
            if !kind.eq_ignore_ascii_case("STREAMING") {
                return Err(
                    Error::unsupported(format_args!("a DATA_SOURCE of the type {kind}")).at(start)
                );
            }
            c.expect_token(&Token::RParen)
        })?;
        load.is_streaming = true;
        Ok(())
    }

    fn transform(&mut self, load: &mut Load) -> Result<()> {
        let refuse = |c: &Self| {
            let hint = "Use INSERT ... SELECT ... FROM @stage, or load the rows first.";
            c.refuse_any(NOT_IN_A_TRANSFORM, "a COPY whose SELECT has ")
                .map_err(|e| e.with_hint(hint))
        };
        self.expect("SELECT")?;
        refuse(self)?;
        let values = self.list(|c| {
            let star = c.unsupported("* in the SELECT of a COPY");
            match c.delegate(Parser::parse_select_item)? {
                ast::SelectItem::UnnamedExpr(expr)
                | ast::SelectItem::ExprWithAlias { expr, alias: _ } => Ok(expr),
                _ => Err(star.with_hint("List the fields as $1, $2 and so on.")),
            }
        })?;
        self.expect("FROM")?;
        self.load_source(load)?;
        if *self.peek(0) == Token::LParen {
            self.parenthesized(|c| c.list(|c| c.stage_argument(load)))?;
        }
        refuse(self)?;
        let has_alias = self.eat("AS") || matches!(self.peek(0), Token::Word(_));
        let alias = has_alias.then(|| self.identifier()).transpose()?;
        refuse(self)?;
        if *self.peek(0) == Token::Comma {
            return Err(self.unsupported("a COPY whose SELECT has a join or FLATTEN"));
        }
        load.transform = Some(Transform { values, alias });
        Ok(())
    }

    fn stage_argument(&mut self, load: &mut Load) -> Result<()> {
        let is_format = self.eat_one_of(&[("FILE_FORMAT", true), ("PATTERN", false)]);
        let is_format = is_format.ok_or_else(|| self.expected("FILE_FORMAT or PATTERN"))?;
        self.expect_token(&Token::RArrow)?;
        match is_format {
            true => load.format = Some(self.named_format()?),
            false => load.files.pattern = Some(self.string()?),
        }
        Ok(())
    }

    fn load_option(&mut self, name: &str, load: &mut Load) -> Result<bool> {
        match name {
            "FILE_FORMAT" => load.format = Some(self.format_choice()?),
            "PATTERN" => load.files.pattern = Some(self.text_value(name)?),
            "FILES" => {
                self.expect_token(&Token::Eq)?;
                load.files.names = self.parenthesized(|c| c.list(Self::string))?;
                if load.files.names.len() > MAX_FILES {
                    return Err(Error::invalid(format!("FILES lists at most {MAX_FILES} files.")));
                }
            }
            "INCLUDE_METADATA" => {
                self.expect_token(&Token::Eq)?;
                let source = |c: &mut Self, column| {
                    c.expect_token(&Token::Eq).and_then(|()| Ok((column, c.identifier()?)))
                };
                load.metadata = self.parenthesized(|c| c.column_list(source))?;
            }
            "VALIDATION_MODE" => load.validation = Some(validation(&self.text_value(name)?)?),
            _ if self.access_option(name, &mut load.files.location.access)? => {}
            _ if *self.peek(0) != Token::Eq => return Ok(false),
            _ => {
                let (_, value) = load.options.push_mut((name.into(), self.value()?));
                if !LoadOptions::default().set(name, value)? {
                    return Err(Error::invalid(format!("{name} is not an option of COPY INTO."))
                        .with_code("001420", "22023")
                        .with_hint("An option of the files' format goes in FILE_FORMAT = (...)."));
                }
            }
        }
        Ok(true)
    }

    fn unload(&mut self) -> Result<Unload> {
        let location = self.location()?;
        self.expect("FROM")?;
        let query = if *self.peek(0) == Token::LParen {
            self.parenthesized(Self::query)?
        } else {
            let table = self.object_name()?;
            let parts = table.database.iter().chain(&table.schema).chain([&table.name]);
            let parts =
                Vec::from_iter(parts.map(|part| format!("\"{}\"", part.replace('"', "\"\""))));
            parse_query(&format!("SELECT * FROM {}", parts.join(".")))?
        };
        let mut unload = Unload {
            location,
            query,
            format: None,
            partition_by: None,
            has_header: false,
            overwrites: false,
            is_single: false,
            max_file_size: None,
            includes_query_id: false,
            is_detailed: false,
        };
        self.options(&["VALIDATION_MODE"], |c, name| {
            match name {
                "PARTITION" if c.eat("BY") => unload.partition_by = Some(c.expression()?),
                "FILE_FORMAT" => unload.format = Some(c.format_choice()?),
                "HEADER" => unload.has_header = *c.peek(0) != Token::Eq || c.boolean_value(name)?,
                "OVERWRITE" => unload.overwrites = c.boolean_value(name)?,
                "SINGLE" => unload.is_single = c.boolean_value(name)?,
                "INCLUDE_QUERY_ID" => unload.includes_query_id = c.boolean_value(name)?,
                "DETAILED_OUTPUT" => unload.is_detailed = c.boolean_value(name)?,
                "MAX_FILE_SIZE" => {
                    c.expect_token(&Token::Eq)?;
                    unload.max_file_size = Some(c.whole_number()?);
                }
                _ => return c.access_option(name, &mut unload.location.access),
            }
            Ok(true)
        })?;
        Ok(unload)
    }

    pub fn put(&mut self) -> Result<Statement> {
        let path = self.local_url()?;
        let location = self.stage_location()?;
        let mut put = Put { path, location, compresses: true, overwrites: false };
        self.options(&[], |c, name| {
            match name {
                "AUTO_COMPRESS" => put.compresses = c.boolean_value(name)?,
                "OVERWRITE" => put.overwrites = c.boolean_value(name)?,
                // A file's first bytes say how it is compressed.
                "PARALLEL" | "SOURCE_COMPRESSION" => drop(c.value()?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(FileStatement::Put(put).into())
    }

    pub fn get(&mut self) -> Result<Statement> {
        let location = self.stage_location()?;
        let directory = self.local_url()?;
        Ok(FileStatement::Get { files: self.with_pattern(location)?, directory }.into())
    }

    /// What follows LIST or REMOVE.
    pub fn staged_files(&mut self) -> Result<Files> {
        let location = self.stage_location()?;
        self.with_pattern(location)
    }

    fn with_pattern(&mut self, location: Location) -> Result<Files> {
        let mut files = Files::from(location);
        self.options(&[], |c, name| {
            match name {
                "PATTERN" => files.pattern = Some(c.text_value(name)?),
                "PARALLEL" => drop(c.value()?),
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(files)
    }

    fn local_url(&mut self) -> Result<String> {
        let wrong = self.expected("a local path such as file:///data/orders.csv");
        let is_local = |url: &String| url.to_ascii_lowercase().starts_with("file://");
        self.string().ok().filter(is_local).ok_or(wrong)
    }

    /// `= name`, `= 'name'` or `= (options)`.
    pub fn format_choice(&mut self) -> Result<FormatChoice> {
        self.expect_token(&Token::Eq)?;
        if *self.peek(0) != Token::LParen {
            return self.named_format();
        }
        self.parenthesized(|c| {
            // A name alone in the parentheses is common, though Snowflake does not document it.
            if !matches!(c.peek(1), Token::Eq) && *c.peek(0) != Token::RParen {
                return c.named_format();
            }
            let mut choice = FormatChoice::default();
            c.options(&[], |c, name| {
                if name == "FORMAT_NAME" {
                    c.expect_token(&Token::Eq)?;
                    choice.name = c.named_format()?.name;
                } else {
                    choice.options.push((name.into(), c.value()?));
                }
                Ok(true)
            })?;
            Ok(choice)
        })
    }

    fn named_format(&mut self) -> Result<FormatChoice> {
        let start = self.position();
        let name = match self.peek(0) {
            Token::SingleQuotedString(_) => super::parse_name(&self.string()?),
            _ => self.object_name(),
        };
        let name = name.map_err(|error| error.at(start))?;
        Ok(FormatChoice::named(name))
    }

    /// Reads an option if it says how to reach cloud storage.
    pub fn access_option(&mut self, name: &str, into: &mut AccessOptions) -> Result<bool> {
        match name {
            "CREDENTIALS"
            | "ENCRYPTION"
            | "STORAGE_INTEGRATION"
            | "ENDPOINT"
            | "REGION"
            | "AWS_ACCESS_POINT_ARN" => {
                for (name, value) in self.flattened_value(name)? {
                    if name == "ENDPOINT" && value.as_text().is_some_and(|it| it.contains('@')) {
                        return Err(Error::invalid(
                            "An ENDPOINT cannot hold a password. Give keys as CREDENTIALS.",
                        ));
                    }
                    into.0.insert(
                        name,
                        value.as_text().map_or_else(|| value.to_string(), String::from),
                    );
                }
            }
            // We poll, and so need no notifications.
            "AWS_SNS_TOPIC"
            | "USE_PRIVATELINK_ENDPOINT"
            | "NOTIFICATION_INTEGRATION"
            | "INTEGRATION" => drop(self.value()?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// `= (NAME = value ...)`
    pub fn nested_options(&mut self) -> Result<Vec<(String, OptionValue)>> {
        self.expect_token(&Token::Eq)?;
        self.parenthesized(|c| match c.peek(0) {
            Token::RParen => Ok(Vec::new()),
            _ => c.named_values(&[]),
        })
    }
}

fn validation(mode: &str) -> Result<Validation> {
    let mode = mode.to_ascii_uppercase();
    let count = mode.strip_prefix("RETURN_").and_then(|rest| rest.strip_suffix("_ROWS"));
    match (&*mode, count.and_then(|count| count.parse().ok())) {
        ("RETURN_ERRORS" | "RETURN_ALL_ERRORS", _) => Ok(Validation::Errors),
        (_, Some(rows)) => Ok(Validation::Rows(rows)),
        _ => Err(Error::invalid(
            "VALIDATION_MODE is RETURN_ERRORS, RETURN_ALL_ERRORS or RETURN_n_ROWS.",
        )),
    }
}
