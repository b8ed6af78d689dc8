//! Options: the clauses after an object's name, which come in any order, and each at most once.

use std::collections::HashSet;
use std::fmt::Display;

use snowmelt_types::{Error, OptionValue, Result};

use super::cursor::Cursor;
use super::unsupported;
use crate::ast;
use crate::statement::{
    Anchor, HIDDEN, PointInTime, Properties, Property, Written, is_kept_secret, is_unused_secret,
};
use crate::tokenizer::Token;

const MAX_RETENTION_DAYS: u32 = 90;

/// Options whose name is not simply their first word.
const NAMES: &[(&str, &str)] = &[
    ("BACKFILL FROM", "BACKFILL FROM"),
    ("CLUSTER BY", "CLUSTER BY"),
    ("START AT", "START AT"),
    ("COPY GRANTS", "COPY GRANTS"),
    ("FROZEN WHERE", "FROZEN WHERE"),
    ("IMMUTABLE WHERE", "FROZEN WHERE"),
    ("LAG", "TARGET_LAG"),
    ("WITH MANAGED ACCESS", "WITH MANAGED ACCESS"),
];

const PROPERTIES: &[(&str, Property)] = &[
    ("COMMENT", Property::Comment),
    ("DATA_RETENTION_TIME_IN_DAYS", Property::RetentionDays),
    ("MAX_DATA_EXTENSION_TIME_IN_DAYS", Property::MaxExtensionDays),
    ("CHANGE_TRACKING", Property::ChangeTracking),
    ("ROW_TIMESTAMP", Property::RowTimestamp),
    ("ENABLE_SCHEMA_EVOLUTION", Property::SchemaEvolution),
];

/// These cannot change a result. Whatever has a retention time can have them.
#[rustfmt::skip]
const RECORDED: &[&str] = &[
    "CLASSIFICATION_PROFILE", "DATA_METRIC_SCHEDULE", "ENABLE_DATA_COMPACTION", "LOG_LEVEL",
    "METRIC_LEVEL", "REPLICABLE_WITH_FAILOVER_GROUPS", "TRACE_LEVEL",
];

/// What a database or a schema gives to the Iceberg tables that name none.
const ICEBERG_DEFAULTS: &[&str] = &["CATALOG", "EXTERNAL_VOLUME"];

pub const OF_TABLE: &[Property] = &[
    Property::Comment,
    Property::RetentionDays,
    Property::MaxExtensionDays,
    Property::ChangeTracking,
    Property::RowTimestamp,
    Property::SchemaEvolution,
];
pub const OF_DATABASE: &[Property] =
    &[Property::Comment, Property::RetentionDays, Property::MaxExtensionDays];
pub const OF_VIEW: &[Property] = &[Property::Comment, Property::ChangeTracking];

pub fn property_named(name: &str, allowed: &[Property]) -> Option<Property> {
    let recorded =
        RECORDED.iter().find(|it| **it == name && allowed.contains(&Property::RetentionDays));
    let recorded =
        recorded.or(ICEBERG_DEFAULTS.iter().find(|it| **it == name && allowed == OF_DATABASE));
    let own = PROPERTIES.iter().find(|(n, p)| *n == name && allowed.contains(p)).map(|(_, p)| *p);
    own.or(recorded.map(|name| Property::Recorded(name)))
}

impl Cursor<'_> {
    /// Reads options up to AS or the like, a `)` or the end. `option` is called after each one's name, reads
    /// the rest, and says whether it knew the name. `refused` is for the names that it does not.
    pub fn options(
        &mut self,
        refused: &[&str],
        mut option: impl FnMut(&mut Self, &str) -> Result<bool>,
    ) -> Result<()> {
        let mut seen = HashSet::new();
        while matches!(self.peek(0), Token::Word(_))
            && !["AS", "FROM SOURCE", "IF", "REFRESH USING", "TRIGGERS", "USING TEMPLATE"]
                .iter()
                .any(|end| self.at(end))
        {
            if self.tag_clause(None)? || self.row_policy_clause()? || self.iceberg_option()? {
                continue;
            }
            self.refuse_after_with(refused)?;
            let start = self.position();
            let not_an_option = self.expected("an option or AS");
            let name = match self.eat_one_of(NAMES) {
                Some(name) => name.into(),
                None => self.word()?,
            };
            if !seen.insert(name.clone()) {
                return Err(Error::invalid(format!("The option {name} is given twice.")).at(start));
            }
            if !option(self, &name).map_err(|error| error.or_at(start))? {
                let looks_like_option =
                    matches!(self.peek(0), Token::Eq | Token::Comma | Token::EOF);
                if !looks_like_option && !name.contains(' ') {
                    return Err(not_an_option);
                }
                let error = Error::invalid(format!("{name} is not an option of this statement."));
                return Err(error.with_code("001420", "22023").at(start));
            }
            if self.eat_token(&Token::Comma) && !matches!(self.peek(0), Token::Word(_)) {
                return Err(self.expected("an option"));
            }
        }
        Ok(())
    }

    /// Like `options`, for SET and UNSET, which need one.
    pub fn some_options(
        &mut self,
        refused: &[&str],
        option: impl FnMut(&mut Self, &str) -> Result<bool>,
    ) -> Result<()> {
        if !matches!(self.peek(0), Token::Word(_)) {
            return Err(self.expected("an option"));
        }
        self.options(refused, option)
    }

    /// Fails if a policy or one of the phrases comes next, with or without WITH before it.
    pub fn refuse_after_with(&mut self, phrases: &[&str]) -> Result<()> {
        let has_with = self.eat("WITH");
        self.refuse_any(phrases, "")?;
        let mut policies = unsupported::OBJECTS.iter().filter(|kind| kind.ends_with(" POLICY"));
        policies.try_for_each(|policy| self.refuse_any(&[policy], ""))?;
        if has_with {
            self.parser.prev_token();
        }
        Ok(())
    }

    /// `= value`.
    pub fn value(&mut self) -> Result<OptionValue> {
        self.expect_token(&Token::Eq)?;
        if *self.peek(0) != Token::LParen {
            return self.scalar();
        }
        let items = |c: &mut Self| match c.peek(0) {
            Token::RParen => Ok(vec![]),
            _ => c.list(Self::scalar),
        };
        self.parenthesized(items).map(OptionValue::List)
    }

    /// `= value`, `= (NAME = value ...)` or a list of those. Each value is named by the way to it, as in
    /// `STORAGE_LOCATIONS.1.NAME`.
    pub fn flattened_value(&mut self, name: &str) -> Result<Vec<(String, OptionValue)>> {
        if is_kept_secret(name) {
            // Only a string can be found, and hidden, in a definition's text.
            self.expect_token(&Token::Eq)?;
            return Ok(vec![(name.into(), OptionValue::Text(self.string()?))]);
        }
        let is_list = *self.peek(2) == Token::LParen;
        if *self.peek(1) != Token::LParen || !is_list && *self.peek(3) != Token::Eq {
            let value = self.value()?;
            return Ok(vec![(
                name.into(),
                if is_unused_secret(name) { OptionValue::Text(HIDDEN.into()) } else { value },
            )]);
        }
        if name.matches('.').count() > 2 {
            return Err(self.expected("a plain value"));
        }
        self.expect_token(&Token::Eq)?;
        let mut all = Vec::new();
        let mut group = |c: &mut Self, outer: &str| {
            c.parenthesized(|c| {
                c.options(&[], |c, inner| {
                    c.flattened_value(&format!("{outer}.{inner}"))
                        .map(|it| all.extend(it))
                        .map(|()| true)
                })
            })
        };
        let mut numbers = 1..;
        match is_list {
            true => drop(self.parenthesized(|c| {
                c.list(|c| group(c, &format!("{name}.{}", numbers.next().unwrap_or(0))))
            })?),
            false => group(self, name)?,
        }
        Ok(all)
    }

    pub fn scalar(&mut self) -> Result<OptionValue> {
        if let Some(value) = self.variable_value()? {
            return Ok(value);
        }
        if let Some(flag) = self.eat_one_of(&[("TRUE", true), ("FALSE", false)]) {
            return Ok(OptionValue::Boolean(flag));
        }
        if self.eat_token(&Token::Minus) {
            return self.whole_number().map(|number: i64| OptionValue::Number(-number));
        }
        match self.peek(0) {
            Token::Number(..) => self.whole_number().map(OptionValue::Number),
            Token::SingleQuotedString(_) => self.string().map(OptionValue::Text),
            Token::Word(_) if !self.at("AS") => self.word().map(OptionValue::Text),
            _ => Err(self.expected("a value")),
        }
    }

    /// `= value`, where `convert` accepts the value and `expected` describes those that it does.
    fn value_as<T>(
        &mut self,
        name: &str,
        expected: impl Display,
        convert: impl FnOnce(&OptionValue) -> Option<T>,
    ) -> Result<T> {
        let value = self.value()?;
        convert(&value).ok_or_else(|| {
            Error::invalid(format!("Invalid value {value} for {name}: expected {expected}."))
        })
    }

    pub fn boolean_value(&mut self, name: &str) -> Result<bool> {
        self.value_as(name, "TRUE or FALSE", OptionValue::as_boolean)
    }

    pub fn text_value(&mut self, name: &str) -> Result<String> {
        self.value_as(name, "a string", |value| value.as_text().map(String::from))
    }

    /// `= choice`, quoted or not.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.value_as(name, words.join(" or "), |value| {
            let text = value.as_text()?;
            choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, v)| *v)
        })
    }

    fn days_value(&mut self, name: &str) -> Result<u32> {
        self.value_as(name, format_args!("0 to {MAX_RETENTION_DAYS}"), |value| {
            u32::try_from(value.as_number()?).ok().filter(|days| *days <= MAX_RETENTION_DAYS)
        })
    }

    /// Reads the value of the option `name`, if it is one of the allowed properties.
    pub fn property(
        &mut self,
        name: &str,
        allowed: &[Property],
        into: &mut Properties,
    ) -> Result<bool> {
        match property_named(name, allowed) {
            Some(Property::Comment) => into.comment = Some(self.text_value(name)?),
            Some(Property::RetentionDays) => into.retention_days = Some(self.days_value(name)?),
            Some(Property::MaxExtensionDays) => {
                into.max_extension_days = Some(self.days_value(name)?);
            }
            Some(Property::ChangeTracking) => {
                into.change_tracking = Some(self.boolean_value(name)?);
            }
            Some(Property::RowTimestamp) => into.row_timestamp = Some(self.boolean_value(name)?),
            Some(Property::SchemaEvolution) => {
                into.schema_evolution = Some(self.boolean_value(name)?)
            }
            Some(Property::Recorded(name)) => into.recorded.push((
                name,
                match self.value()? {
                    OptionValue::Text(text) => super::write_string(&text),
                    other => other.to_string(),
                },
            )),
            // Tables and views are what have both.
            None if name == "COPY GRANTS" && allowed.contains(&Property::ChangeTracking) => {
                into.copies_grants = true
            }
            None if name == "COPY" && *self.peek(0) == Token::Eq => {
                return Err(Error::unsupported("COPY = (...)"));
            }
            None => return Ok(false),
        }
        Ok(true)
    }

    /// The options of a CREATE that takes only properties.
    pub fn properties(&mut self, allowed: &[Property]) -> Result<Properties> {
        let mut properties = Properties::default();
        self.options(unsupported::CLAUSES, |c, name| c.property(name, allowed, &mut properties))?;
        Ok(properties)
    }

    /// What follows SET.
    pub fn set_properties(&mut self, allowed: &[Property]) -> Result<Properties> {
        if self.at_end() { Err(self.expected("an option")) } else { self.properties(allowed) }
    }

    /// What follows UNSET.
    pub fn unset<T>(&mut self, named: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.some_options(unsupported::CLAUSES, |_, name| {
            Ok(named(name).map(|one| all.push(one)).is_some())
        })?;
        Ok(all)
    }

    /// What follows CLUSTER BY.
    pub fn cluster_keys(&mut self) -> Result<Vec<Written<ast::Expr>>> {
        self.eat("LINEAR");
        self.parenthesized(|c| c.list(Self::written_expression))
    }

    pub fn point_in_time(&mut self) -> Result<Option<PointInTime>> {
        self.eat_one_of(&[("AT", false), ("BEFORE", true)])
            .map(|before| self.point(before))
            .transpose()
    }

    /// What follows AT or BEFORE.
    pub fn point(&mut self, before: bool) -> Result<PointInTime> {
        const ANCHORS: &[(&str, Anchor)] = &[
            ("TIMESTAMP", Anchor::Timestamp),
            ("OFFSET", Anchor::Offset),
            ("STATEMENT", Anchor::Statement),
            ("STREAM", Anchor::Stream),
        ];

        self.parenthesized(|c| {
            let anchor = c.eat_one_of(ANCHORS);
            let anchor =
                anchor.ok_or_else(|| c.expected("TIMESTAMP, OFFSET, STATEMENT or STREAM"))?;
            c.expect_token(&Token::RArrow)?;
            Ok(PointInTime { before, anchor, value: Box::new(c.expression()?) })
        })
    }
}
