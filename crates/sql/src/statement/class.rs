//! What sort each statement is. No match here has a default, so a new statement has to be placed.

use super::{AccountStatement, AlertStatement, FileStatement, Statement, TaskStatement};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Query,
    Explain,
    Insert,
    MultiInsert,
    Update,
    Delete,
    Merge,
    Load,
    Unload,
    Put,
    Get,
    List,
    Remove,
    Show,
    Describe,
    Call,
    Use,
    Session,
    Transaction,
    /// It first commits the open transaction.
    Ddl,
    /// Anything else that is done to an object: TRUNCATE, REFRESH or EXECUTE TASK.
    Operation,
}

impl Class {
    /// Whether it writes rows, and its answer only counts them.
    pub fn is_dml(self) -> bool {
        use Class::{Delete, Insert, Load, Merge, MultiInsert, Update};
        matches!(self, Insert | MultiInsert | Update | Delete | Merge | Load)
    }

    /// Whether it only reports on the catalog or the session, and so is cheap and changes nothing.
    pub fn only_reports(self) -> bool {
        matches!(self, Self::Explain | Self::Show | Self::Describe)
    }
}

impl Statement {
    pub fn class(&self) -> Class {
        use Statement::*;
        match self {
            Query(_) | Wait(_) => Class::Query,
            Explain(_) => Class::Explain,
            Insert(_) => Class::Insert,
            MultiInsert(_) => Class::MultiInsert,
            Update(_) => Class::Update,
            Delete(_) => Class::Delete,
            Merge(_) => Class::Merge,
            Truncate(_) | Refresh(_) => Class::Operation,
            Show(_) => Class::Show,
            Describe(_) | DescribeContainer(_) => Class::Describe,
            Block(_) | Chain(_) | Call(_) | ExecuteImmediate(_) | ExecuteFile(_) => Class::Call,
            Use(_) => Class::Use,
            Begin { .. } | Commit | Rollback => Class::Transaction,
            AlterSession(_) | SetVariables(_) | UnsetVariables(_) => Class::Session,
            CreateDatabase(_)
            | CreateSchema(_)
            | AlterContainer(_)
            | CreateTable(_)
            | AlterTable(_)
            | CreateView(_)
            | AlterView(_)
            | CreateDynamicTable(_)
            | AlterDynamicTable(_)
            | CreateStream(_)
            | AlterStream(_)
            | CloneStream(_)
            | CreateProcedure(_)
            | CreateFunction(_)
            | CreateSequence(_)
            | AlterSequence(_)
            | Drop(_)
            | Undrop(_)
            | CloneDynamicTable(_)
            | Policy(_)
            | CreateTag(_)
            | AlterTag(_)
            | SetTags(_)
            | Tagged(..)
            | AlterAccount(_) => Class::Ddl,
            Files(statement) => of_files(statement),
            Task(statement) => of_task(statement),
            Alert(statement) if matches!(**statement, AlertStatement::Execute(_)) => {
                Class::Operation
            }
            Alert(_) => Class::Ddl,
            Source(statement) if statement.action == super::SourceAction::Refresh => {
                Class::Operation
            }
            Source(_) => Class::Ddl,
            Account(statement) => of_account(statement),
        }
    }
}

fn of_files(statement: &FileStatement) -> Class {
    use FileStatement::*;
    match statement {
        Load(_) => Class::Load,
        Unload(_) => Class::Unload,
        Put(_) => Class::Put,
        Get { .. } => Class::Get,
        List(_) => Class::List,
        Remove(_) => Class::Remove,
        CreateFileFormat(_)
        | CreateStage(_)
        | CreatePipe(_)
        | CreateExternalTable(_)
        | AlterIcebergTable(_)
        | Alter(_) => Class::Ddl,
    }
}

fn of_task(statement: &TaskStatement) -> Class {
    use TaskStatement::*;
    match statement {
        Show { .. } => Class::Show,
        Describe(_) => Class::Describe,
        Execute { .. } => Class::Operation,
        Create { .. } | Alter { .. } | Drop { .. } => Class::Ddl,
    }
}

fn of_account(statement: &AccountStatement) -> Class {
    use AccountStatement::*;
    match statement {
        Show(..) | ShowIntegrations(..) | ShowGrants(_) | ShowTokens(_) => Class::Show,
        Describe(_) => Class::Describe,
        Create { .. } | Alter { .. } | Drop { .. } | Comment { .. } => Class::Ddl,
        Grant { .. } | Revoke { .. } | Transfer { .. } => Class::Ddl,
    }
}
