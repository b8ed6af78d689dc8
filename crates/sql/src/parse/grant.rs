//! GRANT, REVOKE, SHOW GRANTS and COMMENT ON.

use snowmelt_types::{Error, Result};

use super::account::ACCOUNT_KINDS;
use super::cursor::Cursor;
use super::unsupported;
use crate::names::from_parts;
use crate::statement::{
    AccountKind, AccountName, AccountStatement, Commented, Grant, GrantFilter, Granted, ObjectKind,
    Privilege, Subject,
};
use crate::tokenizer::Token;

#[rustfmt::skip]
const REFUSED: &[&str] = &[
    "ALL CALLER", "ALL INHERITED", "APPLICATION ROLE", "CALLER", "INHERITED", "SERVICE ROLE",
];

/// The first word of every privilege, which is enough to catch a slip.
#[rustfmt::skip]
const VERBS: &[&str] = &[
    "ADD", "ALL", "APPLY", "APPLYBUDGET", "ATTACH", "AUDIT", "BIND", "CANCEL", "CREATE", "DELETE",
    "DEVELOP", "EVOLVE", "EXECUTE", "FAILOVER", "IMPERSONATE", "IMPORT", "IMPORTED", "INSERT",
    "INSTALL", "MANAGE", "MODIFY", "MONITOR", "OPERATE", "OVERRIDE", "OWNERSHIP", "PURCHASE", "READ",
    "REBUILD", "REFERENCES", "REFERENCE_USAGE", "REPLICATE", "RESOLVE", "SELECT", "TRUNCATE",
    "UPDATE", "USAGE", "USE", "USE_ANY_ROLE", "VIEW", "WRITE",
];

impl Cursor<'_> {
    pub fn grant_or_comment(&mut self) -> Result<Option<AccountStatement>> {
        type Rule = fn(&mut Cursor) -> Result<AccountStatement>;
        const RULES: &[(&str, Rule)] = &[
            ("GRANT OWNERSHIP ON", |c| c.transfer()),
            ("GRANT", |c| {
                let grant = c.grant("TO")?;
                Ok(AccountStatement::Grant { grant, with_option: c.eat("WITH GRANT OPTION") })
            }),
            ("REVOKE", |c| {
                let only_option = c.eat("GRANT OPTION FOR");
                let grant = c.grant("FROM")?;
                let cascades = !c.eat("RESTRICT") && c.eat("CASCADE");
                Ok(AccountStatement::Revoke { grant, only_option, cascades })
            }),
            ("SHOW GRANTS", |c| c.grant_filter().map(AccountStatement::ShowGrants)),
            ("SHOW FUTURE GRANTS IN", |c| {
                c.container().map(GrantFilter::FutureIn).map(AccountStatement::ShowGrants)
            }),
            ("SHOW FUTURE GRANTS TO", |c| {
                c.grantee().map(GrantFilter::FutureTo).map(AccountStatement::ShowGrants)
            }),
            ("COMMENT", |c| c.comment()),
        ];
        let statement = self.eat_one_of(RULES).map(|rule| rule(self)).transpose()?;
        if matches!(statement, Some(AccountStatement::ShowGrants(_))) {
            self.refuse_any(&["LIMIT"], "SHOW GRANTS ... ")?;
        }
        Ok(statement)
    }

    fn grant(&mut self, preposition: &str) -> Result<Grant> {
        let roles = [("ROLE", AccountKind::Role), ("DATABASE ROLE", AccountKind::DatabaseRole)];
        let (privileges, on) = if let Some(kind) = self.eat_one_of(&roles) {
            let role =
                |c: &mut Self| Ok(Granted::One(Subject::AccountObject(c.account_name(kind)?)));
            (vec![Privilege::Usage], self.list(role)?)
        } else {
            self.refuse_any(REFUSED, "a grant of ")?;
            let start = self.position();
            let privileges = self.list(Self::privilege)?;
            self.expect("ON")?;
            let on = self.granted()?;
            if privileges.contains(&Privilege::Ownership)
                && !matches!(on, Granted::Many { is_future: true, .. })
            {
                let problem = "OWNERSHIP is granted on its own, and is never revoked.";
                return Err(Error::invalid(problem).at(start));
            }
            (privileges, vec![on])
        };
        self.expect(preposition)?;
        Ok(Grant { privileges, on, grantee: self.grantee()? })
    }

    fn privilege(&mut self) -> Result<Privilege> {
        if !VERBS.iter().any(|verb| self.at(verb)) {
            return Err(self.expected("a privilege"));
        }
        if self.eat("ALL PRIVILEGES") {
            return Ok(Privilege::All);
        }
        let mut words = Vec::new();
        while matches!(self.peek(0), Token::Word(_)) && !self.at("ON") {
            words.push(self.word()?);
        }
        Ok(words.join(" ").into())
    }

    fn transfer(&mut self) -> Result<AccountStatement> {
        let on = self.granted()?;
        self.expect("TO")?;
        let role = self.grantee()?;
        let keeps_grants =
            self.eat_one_of(&[("COPY CURRENT GRANTS", true), ("REVOKE CURRENT GRANTS", false)]);
        Ok(AccountStatement::Transfer { on, role, keeps_grants })
    }

    fn granted(&mut self) -> Result<Granted> {
        let Some(is_future) = self.eat_one_of(&[("ALL", false), ("FUTURE", true)]) else {
            return self.subject().map(Granted::One);
        };
        // Scripts also grant on all of a kind that there can be none of here.
        let plural = |kind: &str| {
            format!("{}S", kind.replace("POLICY", "POLICIE").replace("REPOSITORY", "REPOSITORIE"))
        };
        let mut kinds = ObjectKind::ALL
            .iter()
            .map(|kind| kind.info().keyword)
            .chain(["MATERIALIZED VIEW", "ICEBERG TABLE"])
            .chain(unsupported::OBJECTS.iter().copied());
        let kind = kinds.find(|kind| self.eat(&plural(kind)));
        let kind = kind.ok_or_else(|| self.expected("TABLES or another kind of object"))?;
        self.expect("IN")?;
        Ok(Granted::Many { kind: kind.replace(' ', "_"), within: self.container()?, is_future })
    }

    fn container(&mut self) -> Result<Subject> {
        if !self.at("DATABASE") && !self.at("SCHEMA") {
            return Err(self.expected("DATABASE or SCHEMA"));
        }
        self.subject()
    }

    /// Without a kind, it is a table or a view.
    fn subject(&mut self) -> Result<Subject> {
        if self.eat("ACCOUNT") {
            return Ok(Subject::Account);
        }
        if let Some(kind) = self.eat_one_of(ACCOUNT_KINDS) {
            return self.account_name(kind).map(Subject::AccountObject);
        }
        let has_kind = matches!(self.peek(1), Token::Word(_))
            && !["TO", "FROM", "IS"].iter().any(|word| super::tokens::is_word(self.peek(1), word));
        let kind = if has_kind { self.eat_kind("") } else { None };
        if has_kind && kind.is_none() {
            return Err(self.refusal(unsupported::OBJECTS, "", "a kind of object"));
        }
        let kind = kind.unwrap_or(ObjectKind::Table);
        Ok(Subject::Named { kind, name: self.name_of(kind)? })
    }

    /// A kind and a name, and whether the phrase stands between them.
    pub fn subject_after(&mut self, phrase: &str) -> Result<(Subject, bool)> {
        let account_kind = self.eat_one_of(ACCOUNT_KINDS);
        let kind = if account_kind.is_some() { None } else { self.eat_kind("") };
        let has_phrase = self.eat(phrase);
        let subject = match (account_kind, kind) {
            (Some(kind), _) => Subject::AccountObject(self.account_name(kind)?),
            (_, Some(kind)) => Subject::Named { kind, name: self.name_of(kind)? },
            _ => return Err(self.expected("a kind of object")),
        };
        Ok((subject, has_phrase))
    }

    fn grantee(&mut self) -> Result<AccountName> {
        self.refuse_other_object("a grant to ")?;
        let kind = self.eat_one_of(&ACCOUNT_KINDS[1..]).unwrap_or(AccountKind::Role);
        self.account_name(kind)
    }

    fn grant_filter(&mut self) -> Result<GrantFilter> {
        Ok(if self.eat("ON") {
            GrantFilter::On(self.subject()?)
        } else if self.eat("OF") {
            GrantFilter::Of(self.grantee()?)
        } else {
            GrantFilter::To(self.after("TO", Self::grantee)?)
        })
    }

    fn comment(&mut self) -> Result<AccountStatement> {
        let if_exists = self.eat("IF EXISTS");
        self.expect("ON")?;
        let on = if self.eat("COLUMN") {
            let start = self.position();
            let mut parts = self.name_parts()?;
            let column = parts.pop().unwrap_or_default();
            Commented::Column(from_parts(parts).map_err(|error| error.at(start))?, column)
        } else {
            Commented::Subject(self.subject()?)
        };
        self.expect("IS")?;
        Ok(AccountStatement::Comment { on, if_exists, text: self.string()? })
    }
}
