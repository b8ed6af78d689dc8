//! Statements as plain data.
//!
//! Names are folded but not resolved. Only queries, expressions and table factors stay in
//! sqlparser's form. Every clause that the parser accepts is here, and whatever can be checked
//! without a catalog has been checked.

mod access;
mod account;
mod alert;
mod class;
mod dml;
mod dynamic_table;
mod files;
mod iceberg;
mod kind;
mod object;
mod policy;
mod privilege;
mod script;
mod session;
mod source;
mod stream;
mod table;
mod tag;
mod task;

pub use access::*;
pub use account::*;
pub use alert::*;
pub use class::Class;
pub use dml::*;
pub use dynamic_table::*;
pub use files::*;
pub use iceberg::*;
pub use kind::*;
pub use object::*;
pub use policy::*;
pub use privilege::Privilege;
pub use script::*;
pub use session::*;
pub use source::*;
pub use stream::*;
pub use table::*;
pub use tag::*;
pub use task::*;

use crate::ast;

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Query(Box<ast::Query>),
    Explain(Explain),

    Insert(Insert),
    MultiInsert(MultiInsert),
    Update(Box<Update>),
    Delete(Box<Delete>),
    Truncate(Truncate),
    Merge(Box<Merge>),
    Files(Box<FileStatement>),

    CreateDatabase(CreateDatabase),
    CreateSchema(CreateSchema),
    AlterContainer(AlterContainer),
    CreateTable(Box<CreateTable>),
    AlterTable(AlterTable),
    CreateView(CreateView),
    AlterView(AlterView),
    CreateDynamicTable(Box<CreateDynamicTable>),
    AlterDynamicTable(Box<AlterDynamicTable>),
    CloneDynamicTable(Box<CloneDynamicTable>),
    Refresh(Refresh),
    CreateStream(Box<CreateStream>),
    AlterStream(AlterStream),
    CloneStream(CloneStream),
    CreateProcedure(Box<CreateRoutine>),
    CreateFunction(Box<CreateRoutine>),
    CreateSequence(CreateSequence),
    AlterSequence(AlterSequence),
    Task(Box<TaskStatement>),
    Alert(Box<AlertStatement>),
    Policy(PolicyStatement),
    Source(Box<SourceStatement>),
    CreateTag(CreateTag),
    AlterTag(AlterTag),
    SetTags(SetTags),
    /// A CREATE, and the tags that it gives its object.
    Tagged(Box<Statement>, SetTags),
    Account(Box<AccountStatement>),
    Drop(DropObject),
    Undrop(Object),
    Show(Show),
    Describe(Describe),
    DescribeContainer(Object),

    Block(Block),
    /// Statements that `->>` joins.
    Chain(Vec<Statement>),
    Call(Call),
    ExecuteImmediate(Box<ExecuteImmediate>),

    /// EXECUTE IMMEDIATE FROM, with the file's location as it was written.
    ExecuteFile(String),
    Use(Use),
    Begin {
        name: Option<String>,
    },
    Commit,
    Rollback,
    AlterSession(ParameterChange),
    AlterAccount(ParameterChange),
    SetVariables(SetVariables),
    UnsetVariables(Vec<String>),
    Wait(Wait),
}

/// A query or an expression of a definition, with the user's exact text, which is what we store.
/// It holds no parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct Written<T> {
    pub ast: Box<T>,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Explain {
    Query(Box<ast::Query>),
    CreateDynamicTable(Box<CreateDynamicTable>),
    DynamicTable(snowmelt_types::ObjectName),
    /// The plan that a dynamic table runs, with what each operator has done.
    Analyze(snowmelt_types::ObjectName),
}
