//! A table's defaults and constraints. Their JSON is part of the stored format.
//!
//! Rows can break a key, so no result may depend on one. A primary key only makes some work cheaper.

use serde::{Deserialize, Serialize};
use snowmelt_storage::ColumnId;
use snowmelt_types::Namespace;

use crate::object::{Id, Layout, Object};
use crate::sequence::Numbering;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnDefault {
    /// As the user wrote it. It is bound anew, by name, for each statement.
    Expression {
        text: String,
        namespace: Namespace,
    },
    Identity(Numbering),
    /// The expression of a virtual column.
    Virtual(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    pub name: String,
    /// Whether the user gave the name.
    pub is_named: bool,
    pub rule: Rule,
    pub rely: bool,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    PrimaryKey(Vec<ColumnId>),
    Unique(Vec<ColumnId>),
    ForeignKey { columns: Vec<ColumnId>, table: Id, referenced: Vec<ColumnId> },
    Check(String),
}

impl ColumnDefault {
    /// As DESCRIBE shows it.
    pub fn text(&self) -> String {
        match self {
            Self::Expression { text, .. } | Self::Virtual(text) => text.clone(),
            Self::Identity(numbering) => format!("IDENTITY {}", numbering.text()),
        }
    }
}

impl Numbering {
    pub fn text(self) -> String {
        let order = if self.ordered { "ORDER" } else { "NOORDER" };
        format!("START {} INCREMENT {} {order}", self.start, self.increment)
    }
}

impl Rule {
    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::PrimaryKey(_) => "PRIMARY KEY",
            Self::Unique(_) => "UNIQUE",
            Self::ForeignKey { .. } => "FOREIGN KEY",
            Self::Check(_) => "CHECK",
        }
    }

    /// Those of a key.
    pub fn columns(&self) -> &[ColumnId] {
        match self {
            Self::PrimaryKey(columns) | Self::Unique(columns) => columns,
            Self::ForeignKey { columns, .. } => columns,
            Self::Check(_) => &[],
        }
    }
}

impl Layout {
    pub fn primary_key(&self) -> Option<&Constraint> {
        self.constraints.iter().find(|it| matches!(it.rule, Rule::PrimaryKey(_)))
    }

    /// The positions of a primary key with RELY, by which reloaded rows are matched.
    pub fn relied_key(&self) -> Option<Vec<usize>> {
        self.positions_of(self.primary_key().filter(|key| key.rely)?.rule.columns())
    }

    /// `None` if one of them has been dropped.
    pub fn positions_of(&self, ids: &[ColumnId]) -> Option<Vec<usize>> {
        ids.iter().map(|id| self.columns.iter().position(|it| it.id == *id)).collect()
    }

    /// `None` likewise.
    pub fn names_of(&self, ids: &[ColumnId]) -> Option<Vec<String>> {
        Some(self.positions_of(ids)?.into_iter().map(|at| self.columns[at].name.clone()).collect())
    }

    /// For a copy, whose foreign keys follow the tables that were copied with it.
    pub fn redirect(&mut self, copy_of: impl Fn(Id) -> Id) {
        for constraint in &mut self.constraints {
            if let Rule::ForeignKey { table, .. } = &mut constraint.rule {
                *table = copy_of(*table);
            }
        }
    }
}

/// What a foreign key refers to.
pub struct Referenced<'a> {
    pub table: &'a Object,
    pub columns: Vec<String>,
    pub key: Option<&'a Constraint>,
}
