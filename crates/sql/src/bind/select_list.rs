//! The select list: headers, and `*` with its options.

use arrow::array::StringArray;
use snowmelt_types::{Error, Position, Result};

use super::errors::{Locate, invalid, invalid_identifier, name_start, refusal, refuse_any, start};
use super::planner::Field;
use super::scope::{Item, Scope, is_reached_by};
use crate::ast;
use crate::names::{fold, object_name, position};

impl Item {
    pub fn of(field: &Field, position: Option<Position>) -> Self {
        Self { name: field.name.clone(), is_alias: false, value: field.value(), position }
    }
}

impl Scope<'_> {
    pub fn select_list(&mut self, list: &[ast::SelectItem]) -> Result<()> {
        use ast::{SelectItem as S, SelectItemQualifiedWildcardKind as Kind};
        for item in list {
            let items = match item {
                S::UnnamedExpr(expr) => vec![self.written_item(expr, None)?],
                S::ExprWithAlias { expr, alias } => vec![self.written_item(expr, Some(alias))?],
                S::Wildcard(options) => self.star(None, options)?,
                S::QualifiedWildcard(Kind::ObjectName(table), options) => {
                    self.star(Some(table), options)?
                }
                S::QualifiedWildcard(Kind::Expr(expr), _) => {
                    return Err(refusal("* after an expression", start(expr)));
                }
                S::ExprWithAliases { expr, .. } => {
                    return Err(refusal("several aliases for one expression", start(expr)));
                }
            };
            self.items.extend(items);
        }
        if self.items.is_empty() {
            return Err(invalid("001080", "The select list has no columns."));
        }
        Ok(())
    }

    fn written_item(&mut self, expr: &ast::Expr, alias: Option<&ast::Ident>) -> Result<Item> {
        let value = self.expr(expr)?;
        let name = alias.map_or_else(|| header(expr), fold);
        Ok(Item { name, is_alias: alias.is_some(), value, position: start(expr) })
    }

    pub fn star(
        &mut self,
        table: Option<&ast::ObjectName>,
        options: &ast::WildcardAdditionalOptions,
    ) -> Result<Vec<Item>> {
        let ast::WildcardAdditionalOptions {
            wildcard_token,
            opt_ilike,
            opt_exclude,
            opt_except,
            opt_replace,
            opt_rename,
            opt_alias,
        } = options;
        let at = table.map_or(position(wildcard_token.0.span), name_start);
        refuse_any(&[(opt_except.is_some(), "* EXCEPT"), (opt_alias.is_some(), "an alias for *")])
            .located(at)?;
        let mut items = self.columns_of(table, at).located(at)?;
        if let Some(ast::IlikeSelectItem { pattern }) = opt_ilike {
            keep_matching(&mut items, pattern)?;
        }
        if let Some(excluded) = opt_exclude {
            exclude(&mut items, excluded)?;
        }
        for replacement in opt_replace.iter().flat_map(|ast::ReplaceSelectItem { items }| items) {
            let ast::ReplaceSelectElement { expr, column_name, as_keyword: _ } = &**replacement;
            let index = find(&items, column_name)?;
            items[index] = self.written_item(expr, Some(column_name))?;
        }
        if let Some(renamed) = opt_rename {
            rename(&mut items, renamed)?;
        }
        Ok(items)
    }

    fn columns_of(
        &self,
        table: Option<&ast::ObjectName>,
        at: Option<Position>,
    ) -> Result<Vec<Item>> {
        let table = table.map(object_name).transpose()?;
        let parts = table.iter().flat_map(|t| t.database.iter().chain(&t.schema).chain([&t.name]));
        let qualifier: Vec<_> = parts.cloned().collect();
        let fields = self.fields.iter().filter(|field| is_reached_by(field, &qualifier));
        let fields = fields.filter(|field| !field.is_hidden);
        let items: Vec<_> = fields.map(|field| Item::of(field, at)).collect();
        match table {
            _ if !items.is_empty() => Ok(items),
            Some(table) => Err(invalid_identifier(format!("{table}.*"))),
            None if self.fields.is_empty() => Err(Error::invalid("* needs a FROM clause.")),
            None => Err(Error::invalid("* finds no columns here.").with_hint(
                "Read a file's fields as $1, $2 and so on, and a GENERATOR with SEQ4().",
            )),
        }
    }
}

/// A column keeps its name. Anything else is headed by its text, in capitals.
pub fn header(expr: &ast::Expr) -> String {
    match expr {
        ast::Expr::Identifier(name) => fold(name),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(fold).unwrap_or_default(),
        // `SELECT DISTINCT(a)` is common.
        ast::Expr::Nested(inner)
            if matches!(**inner, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)) =>
        {
            header(inner)
        }
        _ => expr.to_string().to_uppercase(),
    }
}

fn find(items: &[Item], name: &ast::Ident) -> Result<usize> {
    let folded = fold(name);
    match (0..items.len()).filter(|index| items[*index].name == folded).collect::<Vec<_>>()[..] {
        [index] => Ok(index),
        [] => Err(invalid_identifier(&folded)
            .suggesting(&folded, items.iter().map(|it| &it.name))
            .at(position(name.span))),
        _ => Err(super::errors::ambiguous_column(folded).at(position(name.span))),
    }
}

fn keep_matching(items: &mut Vec<Item>, pattern: &str) -> Result<()> {
    let names = StringArray::from_iter_values(items.iter().map(|item| &item.name));
    let pattern = StringArray::new_scalar(pattern.replace('\\', "\\\\"));
    let matches = arrow::compute::ilike(&names, &pattern)?;
    let mut matches = matches.values().iter();
    items.retain(|_| matches.next() == Some(true));
    Ok(())
}

fn exclude(items: &mut Vec<Item>, excluded: &ast::ExcludeSelectItem) -> Result<()> {
    let names = match excluded {
        ast::ExcludeSelectItem::Single(name) => std::slice::from_ref(name),
        ast::ExcludeSelectItem::Multiple(names) => names,
    };
    for name in names {
        let [ast::ObjectNamePart::Identifier(column)] = name.0.as_slice() else {
            return Err(refusal("a qualified name in EXCLUDE", name_start(name)));
        };
        items.remove(find(items, column)?);
    }
    Ok(())
}

fn rename(items: &mut [Item], renamed: &ast::RenameSelectItem) -> Result<()> {
    let renames = match renamed {
        ast::RenameSelectItem::Single(rename) => std::slice::from_ref(rename),
        ast::RenameSelectItem::Multiple(renames) => renames,
    };
    // Every column is found before any is renamed, so that two can swap names.
    let found = (renames.iter())
        .map(|ast::IdentWithAlias { ident, alias }| Ok((find(items, ident)?, fold(alias))))
        .collect::<Result<Vec<_>>>()?;
    for (index, name) in found {
        (items[index].name, items[index].is_alias) = (name, true);
    }
    Ok(())
}
