//! What a statement needs as a whole. Its handler checks the objects that it names, as it finds them.

use snowmelt_catalog::{AccessControl, DEFAULT_ROLE};
use snowmelt_sql::mentions::{self, Mention};
use snowmelt_sql::statement::{
    AccountStatement, AlertStatement, FileStatement, PolicyStatement, SourceAction, Statement,
    TaskStatement, Use,
};
use snowmelt_types::Result;

use crate::session::context::StatementContext;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// The primary role alone has to have all that it needs.
    Creates,
    /// If it reads or writes rows, it uses the session's warehouse.
    Computes,
    /// No more than the privileges on what it names.
    Names,
    ChangesRole,
    AccountAdmin,
}

/// There is no default, so that no kind of statement can be added without a rule.
pub fn rule_of(statement: &Statement) -> Rule {
    use Statement::*;
    let creates_if = |creates| if creates { Rule::Creates } else { Rule::Names };
    match statement {
        Query(_) | Insert(_) | MultiInsert(_) | Update(_) | Delete(_) | Merge(_) => Rule::Computes,
        CreateDatabase(_)
        | CreateSchema(_)
        | CreateTable(_)
        | CreateView(_)
        | CreateDynamicTable(_)
        | CloneDynamicTable(_)
        | CreateStream(_)
        | CloneStream(_)
        | CreateProcedure(_)
        | CreateFunction(_)
        | CreateSequence(_)
        | CreateTag(_) => Rule::Creates,
        Files(files) => match **files {
            FileStatement::CreateFileFormat(_)
            | FileStatement::CreateStage(_)
            | FileStatement::CreatePipe(_)
            | FileStatement::CreateExternalTable(_) => Rule::Creates,
            FileStatement::Load(_) | FileStatement::Unload(_) => Rule::Computes,
            FileStatement::Alter(_)
            | FileStatement::AlterIcebergTable(_)
            | FileStatement::Put(_)
            | FileStatement::Get { .. }
            | FileStatement::List(_)
            | FileStatement::Remove(_) => Rule::Names,
        },
        Task(task) => creates_if(matches!(**task, TaskStatement::Create { .. })),
        Alert(alert) => creates_if(matches!(**alert, AlertStatement::Create { .. })),
        Account(account) => creates_if(matches!(**account, AccountStatement::Create { .. })),
        Source(source) => creates_if(matches!(source.action, SourceAction::Create(..))),
        Policy(policy) => creates_if(matches!(policy, PolicyStatement::Create(_))),
        Statement::Use(self::Use::Role(_) | self::Use::SecondaryRoles(_)) => Rule::ChangesRole,
        AlterAccount(_) => Rule::AccountAdmin,
        Explain(_)
        | Truncate(_)
        | Refresh(_)
        | AlterContainer(_)
        | AlterTable(_)
        | AlterView(_)
        | AlterDynamicTable(_)
        | AlterStream(_)
        | AlterSequence(_)
        | AlterTag(_)
        | SetTags(_)
        | Drop(_)
        | Undrop(_)
        | Show(_)
        | Describe(_)
        | DescribeContainer(_)
        | Call(_)
        | ExecuteFile(_)
        | Statement::Use(_) => Rule::Names,
        // These name nothing, or hold statements that are checked as each runs.
        Tagged(..)
        | Chain(_)
        | Block(_)
        | ExecuteImmediate(_)
        | Begin { .. }
        | Commit
        | Rollback
        | AlterSession(_)
        | SetVariables(_)
        | UnsetVariables(_)
        | Wait(_) => Rule::Names,
    }
}

pub fn check(cx: &StatementContext, statement: &Statement, rule: Rule) -> Result<()> {
    let (catalog, session) = (&cx.database.state().catalog, &cx.session);
    session.login.check(catalog)?;
    if catalog.account.access_control == AccessControl::Off {
        return Ok(());
    }
    if rule == Rule::ChangesRole {
        return session.refuse_as_owner(catalog, "USE ROLE");
    }
    session.check_login(catalog)?;
    if rule == Rule::AccountAdmin {
        return cx.rights(catalog).require_role(DEFAULT_ROLE);
    }
    let touches_rows = || mentions::in_parsed(statement).iter().any(Mention::touches_rows);
    let computes = rule == Rule::Computes || matches!(statement, Statement::CreateTable(_));
    // An owner's procedure has its caller's warehouse, and a task's was checked as it started.
    match computes && session.warehouse.is_some() && !session.has_owners_rights && touches_rows() {
        true => cx.rights(catalog).authorize_warehouse(session.warehouse.as_deref()),
        false => Ok(()),
    }
}
