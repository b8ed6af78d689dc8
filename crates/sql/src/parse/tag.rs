//! Tags. Any CREATE or ALTER can give them, so they are read apart from the rest of those statements.

use snowmelt_types::Result;
use sqlparser::tokenizer::Token;

use super::cursor::Cursor;
use crate::statement::{
    AlterTag, CreateMode, CreateTag, SetTags, Statement, Subject, TagAction, TagChange,
};

impl Cursor<'_> {
    pub fn create_tag(&mut self, mode: CreateMode) -> Result<Statement> {
        let name = self.object_name()?;
        let allowed_values =
            self.after("ALLOWED_VALUES", |c| c.list(Self::string))?.unwrap_or_default();
        self.refuse_any(&["PROPAGATE"], "a tag with ")?;
        let comment = self.after("COMMENT", |c| c.text_value("COMMENT"))?;
        Ok(Statement::CreateTag(CreateTag { mode, name, allowed_values, comment }))
    }

    pub fn alter_tag(&mut self, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;
        let action = if self.eat("RENAME TO") {
            TagAction::Rename(self.object_name()?)
        } else if self.eat("ADD ALLOWED_VALUES") {
            TagAction::Allow(self.list(Self::string)?)
        } else if self.eat("DROP ALLOWED_VALUES") {
            TagAction::Disallow(self.list(Self::string)?)
        } else if self.eat("UNSET ALLOWED_VALUES") {
            TagAction::AllowAny
        } else if self.eat("SET COMMENT") {
            TagAction::Comment(Some(self.text_value("COMMENT")?))
        } else if self.eat("UNSET COMMENT") {
            TagAction::Comment(None)
        } else {
            let refused = ["SET MASKING POLICY", "UNSET MASKING POLICY", "SET PROPAGATE"];
            return Err(self.refusal(
                &refused,
                "ALTER TAG ... ",
                "RENAME TO, ADD, DROP, SET or UNSET",
            ));
        };
        Ok(Statement::AlterTag(AlterTag { name, if_exists, action }))
    }

    /// Reads `[WITH] TAG (...)` if it comes next.
    pub fn tag_clause(&mut self, column: Option<&str>) -> Result<bool> {
        if !(self.eat("WITH TAG") || *self.peek(1) == Token::LParen && self.eat("TAG")) {
            return Ok(false);
        }
        let tags = self.parenthesized(|c| c.list(|c| c.tag_change(column, true)))?;
        self.tags.extend(tags);
        Ok(true)
    }

    fn tag_change(&mut self, column: Option<&str>, is_set: bool) -> Result<TagChange> {
        let tag = self.object_name()?;
        let value = is_set
            .then(|| self.expect_token(&Token::Eq).and_then(|()| self.string()))
            .transpose()?;
        Ok(TagChange { column: column.map(String::from), tag, value })
    }

    /// Reads any statement with `rule`, and the tags that it gives.
    pub fn with_tags(&mut self, rule: fn(&mut Self) -> Result<Statement>) -> Result<Statement> {
        if let Some((on, if_exists)) = self.attempt(Self::before_tags) {
            return Ok(Statement::SetTags(SetTags { on, if_exists, changes: self.tag_changes()? }));
        }
        let mut created = None;
        self.attempt(|c| {
            created = c.created()?;
            Ok(None::<()>)
        });
        let misplaced = self.unsupported("TAG in this statement");
        let statement = rule(self)?;
        match (created, std::mem::take(&mut self.tags)) {
            (_, changes) if changes.is_empty() => Ok(statement),
            (Some(on), changes) => Ok(Statement::Tagged(
                Box::new(statement),
                SetTags { on, if_exists: false, changes },
            )),
            (None, _) => {
                Err(misplaced.with_hint("Write ALTER ... SET TAG name = 'value' on its own."))
            }
        }
    }

    /// What a CREATE makes.
    fn created(&mut self) -> Result<Option<Subject>> {
        if !self.eat("CREATE") {
            return Ok(None);
        }
        let _ = self.eat("OR REPLACE") || self.eat("OR ALTER");
        self.modifiers();
        self.subject_after("IF NOT EXISTS").map(|(subject, _)| Some(subject))
    }

    /// The start of an ALTER that sets or unsets tags.
    fn before_tags(&mut self) -> Result<Option<(Subject, bool)>> {
        if !self.eat("ALTER") {
            return Ok(None);
        }
        let subject = self.subject_after("IF EXISTS")?;
        let mut is_about_tags = false;
        self.attempt(|c| {
            if c.eat("ALTER") || c.eat("MODIFY") {
                c.eat("COLUMN");
                c.identifier()?;
            }
            is_about_tags = c.at("SET TAG") || c.at("UNSET TAG");
            Ok(None::<()>)
        });
        Ok(is_about_tags.then_some(subject))
    }

    fn tag_changes(&mut self) -> Result<Vec<TagChange>> {
        let of_columns = self.eat("ALTER") || self.eat("MODIFY");
        let mut column = None;
        let mut is_set = true;
        self.list(|c| {
            let names_column = c.eat("COLUMN")
                || ["SET", "UNSET"].iter().any(|it| super::tokens::is_word(c.peek(1), it));
            if of_columns && names_column {
                column = Some(c.identifier()?);
            }
            is_set = c.eat_one_of(&[("SET TAG", true), ("UNSET TAG", false)]).unwrap_or(is_set);
            c.tag_change(column.as_deref(), is_set)
        })
    }
}
