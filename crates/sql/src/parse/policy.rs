//! Masking and row access policies, and the clauses that give them to tables and views.

use snowmelt_types::{Column, Error, ObjectName, Result};

use super::cursor::Cursor;
use crate::statement::{
    CreateMode, CreatePolicy, ObjectKind, PolicyAction, PolicyChange, PolicyStatement, Statement,
    Subject,
};
use crate::tokenizer::Token;

impl Cursor<'_> {
    pub fn create_policy(&mut self, kind: ObjectKind, mode: CreateMode) -> Result<Statement> {
        let name = self.object_name()?;
        self.expect("AS")?;
        let parameter = |c: &mut Self| Ok(Column::new(c.identifier()?, c.column_type()?));
        let parameters = self.parenthesized(|c| c.list(parameter))?;
        self.expect("RETURNS")?;
        let returns = self.column_type()?;
        let body = self.policy_body()?;
        let comment = self.after("COMMENT", |c| c.text_value("COMMENT"))?;
        self.refuse_any(&["EXEMPT_OTHER_POLICIES"], "")?;
        Ok(Statement::Policy(PolicyStatement::Create(CreatePolicy {
            kind,
            mode,
            name,
            parameters,
            returns,
            body,
            comment,
        })))
    }

    fn policy_body(&mut self) -> Result<String> {
        self.expect_token(&Token::Arrow)?;
        Ok(self.written_expression()?.text)
    }

    pub fn alter_policy(&mut self, kind: ObjectKind, if_exists: bool) -> Result<Statement> {
        let name = self.object_name()?;
        let action = if self.eat("RENAME TO") {
            PolicyAction::Rename(self.object_name()?)
        } else if self.eat("SET BODY") {
            PolicyAction::Body(self.policy_body()?)
        } else if self.eat("SET COMMENT") {
            PolicyAction::Comment(Some(self.text_value("COMMENT")?))
        } else if self.eat("UNSET COMMENT") {
            PolicyAction::Comment(None)
        } else {
            return Err(self.expected("RENAME TO, SET BODY, SET COMMENT or UNSET COMMENT"));
        };
        Ok(Statement::Policy(PolicyStatement::Alter { kind, name, if_exists, action }))
    }

    /// Reads `[WITH] ROW ACCESS POLICY ...` if it comes next.
    pub fn row_policy_clause(&mut self) -> Result<bool> {
        let is_next = self.eat("WITH ROW ACCESS POLICY") || self.eat("ROW ACCESS POLICY");
        let change = is_next.then(|| self.row_policy()).transpose()?;
        self.policies.extend(change);
        Ok(is_next)
    }

    /// Reads `[WITH] MASKING POLICY ...` if it comes next.
    pub fn mask_clause(&mut self, column: &str) -> Result<()> {
        let is_next = self.eat("WITH MASKING POLICY") || self.eat("MASKING POLICY");
        let change = is_next.then(|| self.mask(column)).transpose()?;
        self.policies.extend(change);
        Ok(())
    }

    fn row_policy(&mut self) -> Result<PolicyChange> {
        let policy = self.object_name()?;
        self.expect("ON")?;
        let arguments = self.parenthesized(|c| c.list(Self::identifier))?;
        Ok(PolicyChange::Add { policy, column: None, arguments, replaces: false })
    }

    fn mask(&mut self, column: &str) -> Result<PolicyChange> {
        let policy = self.object_name()?;
        let arguments = self.after("USING", |c| c.parenthesized(|c| c.list(Self::identifier)))?;
        let arguments = arguments.unwrap_or_else(|| vec![column.into()]);
        Ok(PolicyChange::Add {
            policy,
            column: Some(column.into()),
            arguments,
            replaces: self.eat("FORCE"),
        })
    }

    /// Reads any statement with `rule`, and the policies that it gives.
    pub fn with_policies(&mut self, rule: fn(&mut Self) -> Result<Statement>) -> Result<Statement> {
        if let Some((table, if_exists)) = self.attempt(Self::before_policies) {
            let _ = self.eat("ALTER") || self.eat("MODIFY");
            let changes = self.list(Self::policy_change)?;
            return Ok(Statement::Policy(PolicyStatement::Attach { table, if_exists, changes }));
        }
        let start = self.position();
        let mut statement = rule(self)?;
        if self.policies.is_empty() {
            return Ok(statement);
        }
        let properties = match &mut statement {
            Statement::CreateTable(it) if it.mode != CreateMode::OrAlter => &mut it.properties,
            Statement::CreateView(it) if it.mode != CreateMode::OrAlter => &mut it.properties,
            Statement::CreateDynamicTable(it) if it.mode != CreateMode::OrAlter => {
                &mut it.options.properties
            }
            _ => {
                return Err(Error::unsupported("a policy in this statement")
                    .with_hint("Give it by an ALTER of its own.")
                    .at(start));
            }
        };
        properties.policies = std::mem::take(&mut self.policies);
        Ok(statement)
    }

    /// The start of an ALTER that adds or removes policies.
    fn before_policies(&mut self) -> Result<Option<(ObjectName, bool)>> {
        use ObjectKind::{DynamicTable, ExternalTable, Table, View};
        const PHRASES: [&str; 5] = [
            "ADD ROW ACCESS POLICY",
            "DROP ROW ACCESS POLICY",
            "DROP ALL ROW ACCESS",
            "SET MASKING POLICY",
            "UNSET MASKING POLICY",
        ];
        if !self.eat("ALTER") {
            return Ok(None);
        }
        let (Subject::Named { kind: Table | View | DynamicTable | ExternalTable, name }, if_exists) =
            self.subject_after("IF EXISTS")?
        else {
            return Ok(None);
        };
        let mut is_about_policies = false;
        self.attempt(|c| {
            if c.eat("ALTER") || c.eat("MODIFY") {
                c.eat("COLUMN");
                c.identifier()?;
            }
            is_about_policies = PHRASES.iter().any(|phrase| c.at(phrase));
            Ok(None::<()>)
        });
        Ok(is_about_policies.then_some((name, if_exists)))
    }

    fn policy_change(&mut self) -> Result<PolicyChange> {
        if self.eat("ADD ROW ACCESS POLICY") {
            return self.row_policy();
        }
        let policy = self.after("DROP ROW ACCESS POLICY", Self::object_name)?;
        if policy.is_some() || self.eat("DROP ALL ROW ACCESS POLICIES") {
            return Ok(PolicyChange::Remove { policy, column: None });
        }
        self.eat("COLUMN");
        let column = self.identifier()?;
        if self.eat("UNSET MASKING POLICY") {
            return Ok(PolicyChange::Remove { policy: None, column: Some(column) });
        }
        self.expect("SET MASKING POLICY")?;
        self.mask(&column)
    }
}
