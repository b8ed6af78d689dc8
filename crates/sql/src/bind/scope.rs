//! What a name means inside an expression.
//!
//! A name is a column of FROM, else an alias of the select list, else a column of an enclosing
//! query. A call of an aggregate or a window function is set aside, and stands in the expression as
//! the column that will hold its result.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use snowmelt_functions::{self as functions, Typed, from_datafusion, to_datafusion};
use snowmelt_types::{Error, Position, Result, quote_identifier};

use super::constant::reads_nothing;
use super::errors::{Locate, ambiguous_column, invalid, invalid_identifier, start};
use super::ledger::Named;
use super::measures::Matching;
use super::plan::Computed;
use super::planner::{Field, Planner};
use crate::ast;
use crate::names::{fold, position};

pub struct Scope<'a> {
    pub planner: &'a Planner<'a>,
    pub fields: &'a [Field],
    /// The select list, as far as it is bound.
    pub items: Vec<Item>,
    /// The select list as written, for a join's condition, which is bound before it.
    unbound_items: &'a [ast::SelectItem],
    pub named_windows: &'a [ast::NamedWindowDefinition],
    pub aggregates: Computed,
    pub windows: Computed,
    /// Random values that are used more than once, and so are drawn into columns beforehand.
    /// `None` where there is no place to draw them.
    pub draws: Option<Vec<Named>>,
    /// The grouping keys, while binding the clauses that follow GROUP BY, outside any aggregate.
    pub keys: Option<Vec<Expr>>,
    /// Expressions as written whose values an earlier step has put into columns, as it has PRIOR's.
    pub given: Vec<(ast::Expr, Typed)>,
    /// Those of the lambdas around this place, outermost first.
    pub lambda_parameters: Vec<(String, Typed)>,
    /// Present within MATCH_RECOGNIZE.
    pub matching: Option<Matching>,
}

/// One column of a select list.
#[derive(Clone)]
pub struct Item {
    pub name: String,
    pub is_alias: bool,
    pub value: Typed,
    pub position: Option<Position>,
}

impl<'a> Scope<'a> {
    pub fn new(planner: &'a Planner<'a>, fields: &'a [Field]) -> Self {
        Self {
            planner,
            fields,
            items: Vec::new(),
            unbound_items: &[],
            named_windows: &[],
            aggregates: Computed::default(),
            windows: Computed::default(),
            draws: None,
            keys: None,
            given: Vec::new(),
            lambda_parameters: Vec::new(),
            matching: None,
        }
    }

    pub fn for_select(
        planner: &'a Planner<'a>,
        fields: &'a [Field],
        named_windows: &'a [ast::NamedWindowDefinition],
    ) -> Self {
        Self { named_windows, draws: Some(Vec::new()), ..Self::new(planner, fields) }
    }

    pub fn for_join(
        planner: &'a Planner<'a>,
        fields: &'a [Field],
        unbound_items: &'a [ast::SelectItem],
    ) -> Self {
        Self { unbound_items, ..Self::new(planner, fields) }
    }

    /// A value of one row: no aggregate and no window function.
    pub fn row_value(&mut self, expr: &ast::Expr, clause: &str) -> Result<Typed> {
        let value = self.expr(expr)?;
        self.check_row_value(&value.expr, clause).located(start(expr))?;
        Ok(value)
    }

    pub fn row_condition(&mut self, expr: &ast::Expr, clause: &str) -> Result<Expr> {
        functions::condition(self.row_value(expr, clause)?).located(start(expr))
    }

    pub fn check_row_value(&self, expr: &Expr, clause: &str) -> Result<()> {
        if self.aggregates.is_read_by(expr) {
            let error = invalid("002035", format!("An aggregate function cannot be in {clause}."));
            let is_filter = clause == "WHERE";
            return Err(if is_filter { error.with_hint("Use HAVING.") } else { error });
        }
        self.check_no_window(expr, clause)
    }

    pub fn check_no_window(&self, expr: &Expr, clause: &str) -> Result<()> {
        if self.windows.is_read_by(expr) {
            return Err(invalid("002036", format!("A window function cannot be in {clause}."))
                .with_hint("Only the select list, QUALIFY and ORDER BY can hold one."));
        }
        Ok(())
    }

    pub fn identifier(&mut self, parts: &[ast::Ident]) -> Result<Typed> {
        if let Some(value) = self.column_of_symbol(parts)? {
            return Ok(value);
        }
        let name = Name::new(parts)?;
        let field = name.find(self.fields)?;
        if let Some(field) = field
            && !self.yields_to_alias(&name, field)
        {
            return Ok(field.value());
        }
        if name.qualifier.is_empty()
            && let Some(value) = self.alias(&name.column)?
        {
            return Ok(value);
        }
        for fields in self.planner.outer.iter().rev() {
            if let Some(field) = name.find(fields)? {
                return Ok(outer_reference(field));
            }
        }
        if matches!(parts, [word] if word.quote_style.is_none()) && name.column == "CURRENT_USER" {
            return self.scalar_call("CURRENT_USER", Vec::new());
        }
        Err(self.unknown(&name))
    }

    /// In `SELECT SUM(x) AS x ... HAVING x > 1` the column cannot be meant, since it is no key.
    fn yields_to_alias(&self, name: &Name, field: &Field) -> bool {
        let Some(keys) = &self.keys else { return false };
        let is_aggregated = |item: &Item| {
            item.is_alias
                && item.name == name.column
                && self.aggregates.is_read_by(&item.value.expr)
        };
        let reads_field = |key: &Expr| key.column_refs().iter().any(|c| c.name == field.id);
        name.qualifier.is_empty()
            && self.items.iter().any(is_aggregated)
            && !keys.iter().any(reads_field)
    }

    fn alias(&mut self, name: &str) -> Result<Option<Typed>> {
        if let Some(index) = self.item_named(name, |item| item.is_alias)? {
            return self.item(index).map(Some);
        }
        let mut written = self.unbound_items.iter().enumerate();
        let Some((index, expr)) = written.find_map(|(index, item)| match item {
            ast::SelectItem::ExprWithAlias { expr, alias } if fold(alias) == name => {
                Some((index, expr))
            }
            _ => None,
        }) else {
            return Ok(None);
        };
        let all = self.unbound_items;
        self.unbound_items = &all[..index];
        let value = self.expr(expr)?;
        self.unbound_items = all;
        self.reusable(value).map(Some)
    }

    /// The position of the item called `name`. Several may be, if they are the same value.
    pub fn item_named(&self, name: &str, counts: impl Fn(&Item) -> bool) -> Result<Option<usize>> {
        let mut same = (self.items.iter().enumerate()).filter(|(_, i)| i.name == name && counts(i));
        let Some((index, first)) = same.next() else { return Ok(None) };
        if same.any(|(_, other)| other.value.expr != first.value.expr) {
            return Err(ambiguous_column(name));
        }
        Ok(Some(index))
    }

    /// The value of an item, for use somewhere else as well.
    pub fn item(&mut self, index: usize) -> Result<Typed> {
        let value = self.reusable(self.items[index].value.clone())?;
        self.items[index].value = value.clone();
        Ok(value)
    }

    /// Makes a value the same wherever it is repeated, and cheap to copy.
    pub fn reusable(&mut self, value: Typed) -> Result<Typed> {
        let drawn = value.expr.transform_down(|expr| {
            if !expr.is_volatile_node() {
                return Ok(Transformed::no(expr));
            }
            let Some(draws) = self.draws.as_mut().filter(|_| reads_nothing(&expr)) else {
                let error = Error::unsupported("a random value that is used more than once here");
                return Err(to_datafusion(error.with_hint("Compute the value in a subquery.")));
            };
            let draw = self.planner.ledger.define("draw", expr).map_err(to_datafusion)?;
            let column = draw.column();
            draws.push(draw);
            Ok(Transformed::new(column, true, TreeNodeRecursion::Jump))
        });
        Ok(Typed { expr: drawn.map_err(from_datafusion)?.data, ..value }.for_copying())
    }

    /// The position among the fields of the column that a SET names.
    pub fn field_index(&self, name: &ast::ObjectName) -> Result<usize> {
        let parts: Vec<_> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
        let name = Name::new(&parts)?;
        (self.fields.iter().position(|field| name.matches(field)))
            .ok_or_else(|| self.unknown(&name).at(parts.first().and_then(|p| position(p.span))))
    }

    fn unknown(&self, name: &Name) -> Error {
        let error = invalid_identifier(name);
        let reached = self.fields.iter().filter(|field| is_reached_by(field, &name.qualifier));
        let aliases = self.items.iter().filter(|item| item.is_alias && name.qualifier.is_empty());
        let known = reached.map(|field| &field.name).chain(aliases.map(|item| &item.name));
        match self.fields.iter().find(|field| field.name == name.column) {
            Some(Field { table: Some(table), name, .. }) => error.with_hint(format!(
                "Did you mean {}.{}?",
                quote_identifier(&table.name),
                quote_identifier(name)
            )),
            _ => error.suggesting(&name.column, known),
        }
    }
}

fn outer_reference(field: &Field) -> Typed {
    let Some(column_type) = field.column_type else { return Typed::null() };
    let arrow = Arc::new(arrow::datatypes::Field::new(&field.id, column_type.arrow(), true));
    Typed::new(Expr::OuterReferenceColumn(arrow, Column::new_unqualified(&field.id)), column_type)
        .collated(field.collation.clone())
}

/// A reference to a column, folded.
struct Name {
    qualifier: Vec<String>,
    column: String,
    /// The `n` of `$n`.
    ordinal: Option<usize>,
}

impl Name {
    fn new(parts: &[ast::Ident]) -> Result<Self> {
        let (last, qualifier) = parts.split_last().ok_or_else(|| invalid_identifier(""))?;
        let digits = last.value.strip_prefix('$').filter(|_| last.quote_style.is_none());
        let ordinal = digits.and_then(|digits| digits.parse().ok()).filter(|n| *n > 0);
        Ok(Self { qualifier: qualifier.iter().map(fold).collect(), column: fold(last), ordinal })
    }

    fn matches(&self, field: &Field) -> bool {
        let is_named = self.ordinal.map_or(field.name == self.column, |n| field.ordinal == n);
        is_named && is_reached_by(field, &self.qualifier)
    }

    fn find<'f>(&self, fields: &'f [Field]) -> Result<Option<&'f Field>> {
        let mut found = fields.iter().filter(|field| self.matches(field));
        match (found.next(), found.next()) {
            (_, Some(_)) if self.qualifier.is_empty() => {
                Err(ambiguous_column(self).with_hint("Put its table's name or alias before it."))
            }
            (_, Some(_)) => Err(ambiguous_column(self)),
            (field, None) => Ok(field),
        }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        for part in &self.qualifier {
            write!(f, "{}.", quote_identifier(part))?;
        }
        match self.ordinal {
            Some(_) => f.write_str(&self.column),
            None => f.write_str(&quote_identifier(&self.column)),
        }
    }
}

/// Whether `qualifier.*` includes a field. The qualifier may be empty.
pub fn is_reached_by(field: &Field, qualifier: &[String]) -> bool {
    let Some(table) = field.table.as_ref().filter(|_| !qualifier.is_empty()) else {
        return qualifier.is_empty() && !field.merged;
    };
    let mut known = [Some(&table.name), table.schema.as_ref(), table.database.as_ref()].into_iter();
    qualifier.iter().rev().all(|part| known.next().flatten() == Some(part))
}
