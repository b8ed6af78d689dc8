//! Warehouses, roles, users and integrations.

use snowmelt_types::{Error, ErrorKind, OptionValue, Result};

use super::cursor::Cursor;
use super::errors::syntax_error;
use super::unsupported;
use crate::statement::{
    AccountAction, AccountKind, AccountName, AccountOptions, AccountStatement, CreateMode,
    ObjectKind, SchemaName, ShowKind, TokenAction,
};
use crate::tokenizer::Token;

pub const ACCOUNT_KINDS: &[(&str, AccountKind)] = &[
    ("WAREHOUSE", AccountKind::Warehouse),
    ("ROLE", AccountKind::Role),
    ("DATABASE ROLE", AccountKind::DatabaseRole),
    ("USER", AccountKind::User),
    ("INTEGRATION", AccountKind::Integration),
    ("STORAGE INTEGRATION", AccountKind::Integration),
    ("NOTIFICATION INTEGRATION", AccountKind::Integration),
    ("CATALOG INTEGRATION", AccountKind::Integration),
    ("EXTERNAL VOLUME", AccountKind::ExternalVolume),
    ("RESOURCE MONITOR", AccountKind::ResourceMonitor),
];

const REFUSED: &[&str] = &["CONTACT", "TAG", "WEBHOOK_HEADERS", "WORKLOAD_IDENTITY"];
impl Cursor<'_> {
    /// Reads the statement if it is about a warehouse, a role, a user, a grant or a comment.
    pub fn account_statement(&mut self) -> Result<Option<AccountStatement>> {
        type Rule = fn(&mut Cursor, AccountKind) -> Result<AccountStatement>;
        const VERBS: &[(&str, Rule)] = &[
            ("CREATE OR REPLACE", |c, kind| c.create_account_object(kind, CreateMode::OrReplace)),
            ("CREATE OR ALTER", |c, kind| c.create_account_object(kind, CreateMode::OrAlter)),
            ("CREATE", |c, kind| {
                let modes = [("IF NOT EXISTS", CreateMode::IfNotExists)];
                let mode = c.eat_one_of(&modes).unwrap_or(CreateMode::New);
                c.create_account_object(kind, mode)
            }),
            ("ALTER", |c, kind| c.alter_account_object(kind)),
            ("DROP", |c, kind| {
                let if_exists = c.eat("IF EXISTS");
                Ok(AccountStatement::Drop { if_exists, object: c.account_name(kind)? })
            }),
            ("DESCRIBE", |c, kind| c.account_name(kind).map(AccountStatement::Describe)),
            ("DESC", |c, kind| c.account_name(kind).map(AccountStatement::Describe)),
        ];
        for (verb, rule) in VERBS {
            if self.at(verb)
                && let Some((_, kind)) =
                    ACCOUNT_KINDS.iter().find(|(noun, _)| self.eat(&format!("{verb} {noun}")))
            {
                let statement = rule(self, *kind).and_then(|it| self.expect_end().map(|()| it));
                return statement.map(Some).map_err(|error| discreet(error, *kind));
            }
        }
        if self.eat("SHOW USER PROGRAMMATIC ACCESS TOKENS") || self.eat("SHOW USER PATS") {
            let user = self.after("FOR USER", |c| c.account_name(AccountKind::User))?;
            let own = AccountName { kind: AccountKind::User, database: None, name: String::new() };
            return Ok(Some(AccountStatement::ShowTokens(user.unwrap_or(own))));
        }
        if let Some(category) = ["CATALOG", "NOTIFICATION", "STORAGE"]
            .into_iter()
            .find(|it| self.eat(&format!("SHOW {it} INTEGRATIONS")))
        {
            return Ok(Some(AccountStatement::ShowIntegrations(
                category,
                self.show_filter(ShowKind::Objects(ObjectKind::Database), |_| ())?,
            )));
        }
        if self.at("SHOW")
            && let Some((_, kind)) =
                ACCOUNT_KINDS.iter().find(|(noun, _)| self.eat(&format!("SHOW {noun}S")))
        {
            let is_in_database = *kind == AccountKind::DatabaseRole;
            let like = if is_in_database {
                ShowKind::Objects(ObjectKind::Schema)
            } else {
                ShowKind::Objects(ObjectKind::Database)
            };
            return Ok(Some(AccountStatement::Show(*kind, self.show_filter(like, |_| ())?)));
        }
        self.grant_or_comment()
    }

    /// A string stands for the name that it spells.
    pub fn account_name(&mut self, kind: AccountKind) -> Result<AccountName> {
        let SchemaName { database, name } = match (kind, self.peek(0)) {
            (AccountKind::DatabaseRole, _) => self.schema_name()?,
            (_, Token::SingleQuotedString(_) | Token::Placeholder(_)) => {
                let text = self.string()?;
                let name = super::parse_name(&text).ok().filter(|name| name.schema.is_none());
                SchemaName { database: None, name: name.map_or(text, |name| name.name) }
            }
            _ => SchemaName { database: None, name: self.unqualified_name()? },
        };
        Ok(AccountName { kind, database, name })
    }

    fn create_account_object(
        &mut self,
        kind: AccountKind,
        mode: CreateMode,
    ) -> Result<AccountStatement> {
        if self.at("IF NOT EXISTS") {
            let message = "IF NOT EXISTS cannot be combined with OR REPLACE or OR ALTER.";
            return Err(Error::invalid(message).at(self.position()));
        }
        let object = self.account_name(kind)?;
        if !self.at("WITH TAG") {
            self.eat("WITH");
        }
        Ok(AccountStatement::Create {
            mode,
            object,
            options: AccountOptions(self.account_options(kind)?),
        })
    }

    fn alter_account_object(&mut self, kind: AccountKind) -> Result<AccountStatement> {
        let if_exists = self.eat("IF EXISTS");
        let is_warehouse = kind == AccountKind::Warehouse;
        #[rustfmt::skip]
        const WITHOUT_A_NAME: &[&str] = &[
            "SET", "ABORT ALL", "RESET PASSWORD", "RESUME IF",
        ];
        let is_current = matches!(kind, AccountKind::Warehouse | AccountKind::User)
            && (WITHOUT_A_NAME.iter().any(|it| self.at(it))
                || self.at_token_action()
                || self.at("UNSET") && matches!(self.peek(2), Token::Comma | Token::EOF)
                || ["SUSPEND", "RESUME"].iter().any(|it| self.at(it))
                    && *self.peek(1) == Token::EOF);
        let object = if is_current {
            AccountName { kind, database: None, name: String::new() }
        } else {
            self.account_name(kind)?
        };
        let action = if self.eat("RENAME TO") {
            AccountAction::Rename(self.account_name(kind)?)
        } else if self.eat("SET") || kind == AccountKind::ResourceMonitor && self.at("TRIGGERS") {
            if self.at_end() {
                return Err(self.expected("an option"));
            }
            AccountAction::Set(AccountOptions(self.account_options(kind)?))
        } else if self.eat("UNSET") {
            AccountAction::Unset(self.unset(|name| Some(name.into()))?)
        } else if kind == AccountKind::User && self.at_token_action() {
            self.token_action()?
        } else if is_warehouse && self.eat("SUSPEND") {
            AccountAction::Suspend
        } else if is_warehouse && self.eat("RESUME") {
            self.eat("IF SUSPENDED");
            AccountAction::Resume
        } else {
            let expected = "RENAME TO, SET or UNSET";
            return Err(self.refusal(unsupported::ACCOUNT_OBJECT_ACTIONS, "ALTER ... ", expected));
        };
        Ok(AccountStatement::Alter { object, if_exists, action })
    }

    fn at_token_action(&self) -> bool {
        let at_verb = |verb: &&str| {
            ["PROGRAMMATIC", "PAT"].iter().any(|noun| self.at(&format!("{verb} {noun}")))
        };
        ["ADD", "MODIFY", "REMOVE", "ROTATE"].iter().any(at_verb)
    }

    fn token_action(&mut self) -> Result<AccountAction> {
        let verb = self.word()?;
        if !self.eat("PAT") {
            self.expect("PROGRAMMATIC ACCESS TOKEN")?;
        }
        let name = self.identifier()?;
        let action = match &*verb {
            "ADD" => TokenAction::Add(self.account_options(AccountKind::User)?),
            "ROTATE" => TokenAction::Rotate(self.account_options(AccountKind::User)?),
            "REMOVE" => TokenAction::Remove,
            _ if self.eat("RENAME TO") => TokenAction::Rename(self.identifier()?),
            _ => {
                self.expect("SET")?;
                TokenAction::Set(self.account_options(AccountKind::User)?)
            }
        };
        Ok(AccountAction::Token(name, action))
    }

    fn account_options(&mut self, kind: AccountKind) -> Result<Vec<(String, OptionValue)>> {
        let mut options = Vec::new();
        self.options(REFUSED, |c, name| {
            if name != "COMMENT" && matches!(kind, AccountKind::Role | AccountKind::DatabaseRole) {
                return Ok(false);
            }
            if matches!(name, "STORAGE_LOCATIONS" | "REST_CONFIG" | "REST_AUTHENTICATION") {
                options.extend(c.flattened_value(name)?);
                return Ok(true);
            }
            let mut value = c.value()?;

            // DEFAULT_NAMESPACE = database.schema
            while let OptionValue::Text(text) = &mut value
                && matches!(name, "DEFAULT_NAMESPACE" | "WEBHOOK_SECRET")
                && c.eat_token(&Token::Period)
            {
                *text += &format!(".{}", c.word()?);
            }
            options.push((name.into(), value));
            Ok(true)
        })?;
        if kind == AccountKind::ResourceMonitor && self.eat("TRIGGERS") {
            options.push(("TRIGGERS".into(), OptionValue::Text(self.triggers()?)));
        }
        Ok(options)
    }

    /// One or more `ON n PERCENT DO action`.
    fn triggers(&mut self) -> Result<String> {
        const ACTIONS: &[(&str, &str)] = &[
            ("SUSPEND", "SUSPEND"),
            ("SUSPEND_IMMEDIATE", "SUSPEND_IMMEDIATE"),
            ("NOTIFY", "NOTIFY"),
        ];
        let mut triggers = Vec::new();
        while triggers.is_empty() || self.at("ON") {
            self.expect("ON")?;
            let percent: u32 = self.whole_number()?;
            self.expect("PERCENT DO")?;
            let action = self
                .eat_one_of(ACTIONS)
                .ok_or_else(|| self.expected("SUSPEND, SUSPEND_IMMEDIATE or NOTIFY"))?;
            triggers.push(format!("ON {percent} PERCENT DO {action}"));
        }
        Ok(triggers.join(" "))
    }
}

/// An error in a user's options quotes none of them, since any token may be part of a password.
fn discreet(error: Error, kind: AccountKind) -> Error {
    if kind != AccountKind::User || error.kind() == ErrorKind::Unsupported {
        return error;
    }
    syntax_error("expected a user's name and options, each written once as NAME = value")
        .at(error.position())
}
