//! Files in a query: `FROM @stage`, `DIRECTORY(@stage)`, and the values of one row of a file.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use arrow::datatypes::{Field as ArrowField, Schema, SchemaRef};
use datafusion::common::{DFSchema, TableReference};
use datafusion::physical_expr::PhysicalExpr;
use snowmelt_functions::{self as functions, from_datafusion};
use snowmelt_types::{Column, ColumnType, Error, ObjectName, Result};

use super::dml::{assign, check_insert_width};
use super::errors::{Locate, refusal, refuse_any, start};
use super::from::TableName;
use super::planner::{Field, Planner, Reading, Rows};
use super::scope::Scope;
use super::subquery::contains_subquery;
use super::{Binder, compile};
use crate::ast::{self, FunctionArg, FunctionArgExpr, Visit, Visitor};
use crate::names::{fold, object_name};
use crate::parse::parse_location;
use crate::statement::{Files, FormatChoice, Root};

/// Snowflake's limit, too.
const MAX_FIELDS: usize = 4096;

/// The largest `n` of any `$n`, and at least 1. A file has as many fields as are asked of it.
pub fn highest_field(tree: &impl Visit) -> usize {
    struct Highest(usize);
    impl Highest {
        fn note(&mut self, word: &str) -> ControlFlow<()> {
            let number = word.strip_prefix('$').and_then(|digits| digits.parse().ok());
            self.0 = self.0.max(number.filter(|n| *n <= MAX_FIELDS).unwrap_or(0));
            ControlFlow::Continue(())
        }
    }
    impl Visitor for Highest {
        type Break = ();

        fn pre_visit_ident(&mut self, ident: &ast::Ident) -> ControlFlow<()> {
            self.note(&ident.value)
        }

        fn pre_visit_value(&mut self, value: &ast::ValueWithSpan) -> ControlFlow<()> {
            self.note(if let ast::Value::Placeholder(mark) = &value.value { mark } else { "" })
        }
    }
    let mut highest = Highest(1);
    let _ = tree.visit(&mut highest);
    highest.0
}

pub fn stage_text(name: &ast::Ident) -> Option<&str> {
    Some(&*name.value).filter(|text| text.starts_with('@') && name.quote_style != Some('"'))
}

impl Planner<'_> {
    /// The rows of a stage or of its directory, if that is what `table` names.
    pub fn staged(&self, table: &TableName<'_>) -> Result<Option<Rows>> {
        let [ast::ObjectNamePart::Identifier(name)] = &table.name.0[..] else { return Ok(None) };
        let args = table.args.map_or(&[][..], |args| &args.args);
        let rows = match stage_text(name) {
            Some(text) => self.files(parse_location(text)?.into(), args),
            None if fold(name) == "DIRECTORY" && table.args.is_some() => self.directory(args),
            None => return Ok(None),
        };
        let is_past = table.version.is_some() || matches!(self.reading, Reading::Version(_));
        refuse_any(&[(is_past, "AT, BEFORE or CHANGES on a stage")])?;
        rows.map(Some)
    }

    fn files(&self, mut files: Files, args: &[FunctionArg]) -> Result<Rows> {
        let mut format = None;
        for arg in args {
            let FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), operator: _ } = arg
            else {
                return Err(Error::invalid("The arguments of a stage are written NAME => value."));
            };
            match &*fold(name) {
                "FILE_FORMAT" => format = Some(FormatChoice::named(self.format_name(value)?)),
                "PATTERN" => files.pattern = Some(self.text(value)?),
                _ => return Err(Error::invalid("A stage takes only FILE_FORMAT and PATTERN.")),
            }
        }
        // In a view, names are those of its own schema.
        let stage = match &mut files.location.root {
            Root::Stage(name) | Root::Table(name) => Some(name),
            Root::User | Root::Url(_) => None,
        };
        for name in stage.into_iter().chain(format.iter_mut().flat_map(|it| &mut it.name)) {
            *name = super::from::in_full(self.namespace.qualify(name)?);
        }
        let width = self.ledger.highest_field.get().max(1);
        let relation = self.binder.catalog.files(&files, format.as_ref(), width)?;
        self.relation(relation, TableReference::bare("files"), self.reading.clone())
    }

    fn format_name(&self, value: &ast::Expr) -> Result<ObjectName> {
        match value {
            ast::Expr::Identifier(name) => object_name(&vec![name.clone()].into()),
            ast::Expr::CompoundIdentifier(parts) => object_name(&parts.clone().into()),
            _ => crate::parse_name(&self.text(value)?).map_err(|error| error.at(start(value))),
        }
    }

    fn text(&self, value: &ast::Expr) -> Result<String> {
        let text = self.constant(value)?.try_as_str().flatten().map(String::from);
        text.ok_or_else(|| Error::invalid("This must be a string.").at(start(value)))
    }

    fn directory(&self, args: &[FunctionArg]) -> Result<Rows> {
        let text = match args {
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(stage))] => match stage {
                ast::Expr::Identifier(name) => stage_text(name).map(String::from),
                other => self.text(other).ok(),
            },
            _ => None,
        };
        match text.map(|text| parse_location(&text)).transpose()?.map(|it| (it.root, it.prefix)) {
            Some((Root::Stage(name), prefix)) if prefix.is_empty() => {
                let relation = self.binder.catalog.directory(&self.namespace.qualify(&name)?)?;
                self.relation(relation, TableReference::bare("directory"), self.reading.clone())
            }
            _ => Err(Error::invalid("DIRECTORY takes one named stage, as in DIRECTORY(@files).")),
        }
    }
}

/// Values that are worked out from one row of a file.
pub struct RowValues {
    /// Of the batches that they read.
    pub schema: SchemaRef,
    /// Each with whether it is left as text or a VARIANT, to be read as a field of the file would
    /// be. The others have the types of their targets.
    pub values: Vec<(Arc<dyn PhysicalExpr>, bool)>,
}

impl Binder<'_> {
    /// `values` over `columns`, for `targets`.
    pub fn row_values(
        &self,
        (columns, alias): (&[Column], Option<&str>),
        values: &[ast::Expr],
        targets: &[Column],
    ) -> Result<RowValues> {
        use ColumnType::{Array, Object, Varchar, Variant};
        check_insert_width(targets.len(), values.len()).located(values.first().and_then(start))?;
        self.with_planner(|planner| {
            let types = columns.iter().map(|column| (&column.name, Some(column.column_type)));
            let mut fields = planner.fresh_fields(types)?;
            let name = |name: &str| ObjectName { database: None, schema: None, name: name.into() };
            for (field, ordinal) in fields.iter_mut().zip(1..) {
                (field.table, field.ordinal) = (alias.map(name).map(Rc::new), ordinal);
            }
            let arrow = |(field, column): (&Field, &Column)| {
                ArrowField::new(&field.id, column.column_type.arrow(), true)
            };
            let schema = Schema::new(Vec::from_iter(fields.iter().zip(columns).map(arrow)));
            let schema = DFSchema::try_from(schema).map_err(from_datafusion)?;
            let bind = |(written, target): (&ast::Expr, &Column)| {
                let value = Scope::new(planner, &fields).row_value(written, "a file's row")?;
                if contains_subquery(&value.expr) {
                    return Err(refusal("a subquery over a file's row", start(written)));
                }
                let is_field = match (value.column_type, target.column_type) {
                    (_, Variant | Object | Array) => false,
                    (Some(Varchar { .. } | Variant), _) => true,
                    (_, wanted) => matches!(wanted, Varchar { .. }),
                };
                let value = match (is_field, value.column_type) {
                    (true, Some(Variant)) => Ok(value),
                    (true, _) => functions::cast(value, ColumnType::TEXT),
                    (false, _) => assign(value, target),
                };
                Ok((compile(&value.located(start(written))?.expr, &schema)?, is_field))
            };
            let values = values.iter().zip(targets).map(bind).collect::<Result<_>>()?;
            Ok(RowValues { schema: Arc::clone(schema.inner()), values })
        })
    }
}
