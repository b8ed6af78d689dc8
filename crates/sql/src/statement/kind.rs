//! The kinds of object, and what differs between them that is not behaviour.

use std::fmt;

use super::Privilege;

/// Declares the enum together with the list of its variants, so that none can be left out.
macro_rules! object_kinds {
    ($($kind:ident),* $(,)?) => {
        /// The name of a procedure or a function includes the types of its arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum ObjectKind {
            $($kind),*
        }

        impl ObjectKind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];
        }
    };
}

object_kinds! {
    Table,
    View,
    DynamicTable,
    Stream,
    Procedure,
    Function,
    Sequence,
    ExternalTable,
    Stage,
    FileFormat,
    Pipe, Secret, Source, Task, Alert, Tag, MaskingPolicy, RowAccessPolicy, Schema, Database,
}

pub struct KindInfo {
    /// As a statement writes it.
    pub keyword: &'static str,
    /// Two objects in one parent can have the same name only if this differs.
    pub names: ObjectKind,
    /// If not, DROP removes it at once.
    pub can_undrop: bool,
    /// What GRANT ALL stands for. A schema also has a CREATE for each kind within it.
    privileges: &'static [Privilege],
}

impl ObjectKind {
    #[rustfmt::skip]
    pub const fn info(self) -> KindInfo {
        use ObjectKind::*;
        use Privilege::*;
        let (keyword, names, can_undrop, privileges): (_, _, _, &[_]) = match self {
            Table => ("TABLE", Table, true, &[Delete, Insert, References, Select, Truncate, Update]),
            View => ("VIEW", Table, false, &[References, Select]),
            DynamicTable => ("DYNAMIC TABLE", Table, true, &[Monitor, Operate, Select]),
            Stream => ("STREAM", Table, false, &[Select]),
            Procedure => ("PROCEDURE", Table, false, &[Usage]),
            Function => ("FUNCTION", Function, false, &[Usage]),
            Sequence => ("SEQUENCE", Sequence, false, &[Usage]),
            ExternalTable => ("EXTERNAL TABLE", Table, false, &[All]),
            Stage => ("STAGE", Stage, false, &[All]),
            FileFormat => ("FILE FORMAT", FileFormat, false, &[All]),
            Pipe => ("PIPE", Pipe, false, &[All]),
            Secret => ("SECRET", Secret, false, &[Read, Usage]),
            Source => ("SOURCE", Source, false, &[Monitor, Operate, Usage]),
            Task => ("TASK", Task, false, &[Monitor, Operate]),
            Alert => ("ALERT", Alert, false, &[Monitor, Operate]),
            Tag => ("TAG", Tag, false, &[All]),
            MaskingPolicy => ("MASKING POLICY", MaskingPolicy, false, &[All]),
            RowAccessPolicy => ("ROW ACCESS POLICY", RowAccessPolicy, false, &[All]),
            Schema => ("SCHEMA", Table, true, &[Modify, Monitor, Usage]),
            Database => ("DATABASE", Table, true, &[CreateDatabaseRole, Create(Schema), Modify, Monitor, Usage]),
        };
        KindInfo { keyword, names, can_undrop, privileges }
    }

    /// As listings show it and grants store it, such as `DYNAMIC_TABLE`.
    pub fn name(self) -> String {
        self.info().keyword.replace(' ', "_")
    }

    /// As a sentence starts with it, such as `Dynamic table`.
    pub fn noun(self) -> String {
        let (initial, rest) = self.info().keyword.split_at(1);
        format!("{initial}{}", rest.to_lowercase())
    }

    /// From its keyword or its name, in any case.
    pub fn named(text: &str) -> Option<Self> {
        let keyword = text.to_uppercase().replace('_', " ");
        Self::ALL.iter().copied().find(|kind| kind.info().keyword == keyword)
    }

    pub fn is_policy(self) -> bool {
        matches!(self, Self::MaskingPolicy | Self::RowAccessPolicy)
    }

    /// Whether it holds other objects. Every other kind lives in a schema.
    pub fn is_container(self) -> bool {
        matches!(self, Self::Database | Self::Schema)
    }

    /// What GRANT ALL stands for.
    pub fn privileges(self) -> Vec<Privilege> {
        let within = Self::ALL.iter().filter(|kind| self == Self::Schema && !kind.is_container());
        let mut all = Vec::from_iter(within.copied().map(Privilege::Create));
        all.sort_by_key(Privilege::to_string);
        all.extend_from_slice(self.info().privileges);
        all
    }
}

impl fmt::Display for ObjectKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.info().keyword)
    }
}
