//! Expressions: the dispatch, operators, casts and CASE.

use std::ops::ControlFlow;

use datafusion::logical_expr::Expr;
use snowmelt_functions::{self as functions, Operator, Typed};
use snowmelt_types::{Error, Result, with_deep_stack};

use super::arithmetic::chained;
use super::errors::{Locate, refuse_any, start};
use super::ledger::EXPRESSION_NESTING;
use super::literal::signed_number;
use super::planner::boolean;
use super::scope::Scope;
use super::session::is_variable;
use crate::ast::{self, BinaryOperator, UnaryOperator};
use crate::column_type;
use crate::names::fold;

impl Scope<'_> {
    pub fn expr(&mut self, expr: &ast::Expr) -> Result<Typed> {
        self.checked_expr(expr).map_err(|error| match start(expr) {
            Some(position) => error.or_at(position),
            None => error,
        })
    }

    fn checked_expr(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let _level = self.planner.ledger.descend(EXPRESSION_NESTING)?;
        let value = with_deep_stack(|| self.dispatch(expr))?;
        self.nested(value)
    }

    /// Readies a value for being part of a larger one.
    pub fn nested(&self, value: Typed) -> Result<Typed> {
        let value = value.for_nesting();
        self.planner.ledger.check_expr(&value.expr)?;
        Ok(value)
    }

    /// Each arm only calls on, which keeps this frame of the recursion small.
    fn dispatch(&mut self, node: &ast::Expr) -> Result<Typed> {
        use ast::Expr as E;
        if let Some((_, value)) = self.given.iter().find(|(written, _)| written == node) {
            return Ok(value.clone());
        }
        match node {
            E::Identifier(name) => self.argument_or_column(name),
            E::CompoundIdentifier(parts) => self.column_or_sequence(parts),
            E::Value(value) if is_variable(value) => self.variable(value),
            E::Value(value) => self.literal(value),
            E::TypedString(literal) => self.typed_literal(literal),
            E::Nested(inner) => self.expr(inner),
            E::UnaryOp { op, expr } => self.unary(*op, expr),
            E::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                self.connective(node, op)
            }
            E::BinaryOp { op, .. } if chained(op).is_some() => self.arithmetic(node),
            E::BinaryOp { left, op, right } => self.comparison(left, op, right),
            E::Cast { kind, expr, data_type, format } => {
                self.cast(kind, expr, data_type, format.as_ref())
            }
            E::Case { case_token: _, end_token: _, operand, conditions, else_result } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            E::Function(function) => self.any_call(function),
            E::JsonAccess { .. } | E::Array(_) | E::Dictionary(_) => self.semi_structured(node),
            E::Subquery(query) => self.scalar_subquery(query),
            E::Collate { expr, collation } => self.collated(expr, collation),
            E::Prefixed { prefix, value } if self.matching.is_some() => {
                self.with_semantics(prefix, value)
            }
            E::Extract { .. }
            | E::Ceil { .. }
            | E::Floor { .. }
            | E::Position { .. }
            | E::Substring { .. }
            | E::Trim { .. } => self.special_call(node),
            _ => self.predicate(node),
        }
    }

    pub fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Typed>> {
        let mut values = Vec::new();
        for expr in exprs {
            values.push(self.expr(expr)?);
        }
        Ok(values)
    }

    pub fn condition(&mut self, expr: &ast::Expr) -> Result<Expr> {
        functions::condition(self.expr(expr)?).located(start(expr))
    }

    fn unary(&mut self, operator: UnaryOperator, operand: &ast::Expr) -> Result<Typed> {
        match operator {
            UnaryOperator::Not => Ok(boolean(!self.condition(operand)?)),
            UnaryOperator::Minus => match signed_number("-", operand) {
                Some(literal) => literal,
                None => functions::negate(self.expr(operand)?),
            },
            UnaryOperator::Plus => match signed_number("", operand) {
                Some(literal) => literal,
                // This changes no number, and makes one of text.
                None => {
                    let zero = functions::number_literal("0")?;
                    functions::binary(Operator::Plus, zero, self.expr(operand)?)
                }
            },
            other => Err(Error::unsupported(format!("the operator {other}"))),
        }
    }

    fn comparison(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
    ) -> Result<Typed> {
        self.compare(left, operator(op)?, right).map(boolean)
    }

    fn cast(
        &mut self,
        kind: &ast::CastKind,
        expr: &ast::Expr,
        data_type: &ast::DataType,
        format: Option<&ast::CastFormat>,
    ) -> Result<Typed> {
        refuse_any(&[(format.is_some(), "FORMAT in a cast")])?;
        let convert = match kind {
            ast::CastKind::Cast | ast::CastKind::DoubleColon => functions::cast,
            ast::CastKind::TryCast => functions::try_cast,
            ast::CastKind::SafeCast => return Err(Error::unsupported("SAFE_CAST")),
        };
        convert(self.expr(expr)?, column_type(data_type)?)
    }

    fn collated(&mut self, text: &ast::Expr, collation: &ast::ObjectName) -> Result<Typed> {
        match collation.0.as_slice() {
            [ast::ObjectNamePart::Identifier(name)] if name.quote_style == Some('\'') => {
                functions::collate(self.expr(text)?, &name.value)
            }
            _ => Err(Error::invalid("COLLATE takes a string, such as 'en-ci'.")),
        }
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Typed> {
        let operand = operand.map(|operand| self.repeated(operand, arms.len())).transpose()?;
        let mut conditions = Vec::new();
        let mut results = Vec::new();
        for ast::CaseWhen { condition, result } in arms {
            conditions.push(match &operand {
                Some(operand) => {
                    functions::binary(Operator::Eq, operand.clone(), self.expr(condition)?)?.expr
                }
                None => self.condition(condition)?,
            });
            results.push(self.expr(result)?);
        }
        results.extend(self.exprs(otherwise)?);
        functions::choose(conditions, results)
    }

    /// Binds an expression of which up to `copies` copies will be made.
    pub fn repeated(&mut self, expr: &ast::Expr, copies: usize) -> Result<Typed> {
        let value = self.expr(expr)?;
        let value = if copies > 1 { self.reusable(value)? } else { value };
        super::ledger::check_copies(&value.expr, copies)?;
        Ok(value)
    }
}

/// The arithmetic and comparison operators.
pub fn operator(op: &BinaryOperator) -> Result<Operator> {
    Ok(match op {
        BinaryOperator::Plus => Operator::Plus,
        BinaryOperator::Minus => Operator::Minus,
        BinaryOperator::Multiply => Operator::Multiply,
        BinaryOperator::Divide => Operator::Divide,
        BinaryOperator::Modulo => Operator::Modulo,
        BinaryOperator::StringConcat => Operator::Concat,
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::NotEq => Operator::NotEq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        other => return Err(Error::unsupported(format!("the operator {other}"))),
    })
}

/// The operands of a chain of one associative operator, in order.
pub fn operands<'e>(chain: &'e ast::Expr, operator: &BinaryOperator) -> Vec<&'e ast::Expr> {
    let mut pending = vec![chain];
    let mut operands = Vec::new();
    while let Some(next) = pending.pop() {
        match unnested(next) {
            ast::Expr::BinaryOp { left, op, right } if op == operator => {
                pending.extend([&**right, &**left]);
            }
            operand => operands.push(operand),
        }
    }
    operands
}

pub fn unnested(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The refusal of an expression that nothing binds.
pub fn unsupported_expr(expr: &ast::Expr) -> Error {
    use ast::Expr as E;
    Error::unsupported(match expr {
        E::Map(_) | E::Struct { .. } => "MAP and STRUCT constants",
        E::Interval(_) => "an INTERVAL that is not added to or subtracted from a date or a time",
        E::OuterJoin(_) => "(+) outer joins",
        E::AtTimeZone { .. } => "AT TIME ZONE",
        E::SimilarTo { .. } => "SIMILAR TO",
        E::Overlay { .. } => "OVERLAY",
        E::Convert { .. } => "CONVERT",
        E::Lambda(_) => "a lambda anywhere but in FILTER, TRANSFORM and REDUCE",
        E::Prior(_) => "PRIOR outside CONNECT BY",
        E::Prefixed { prefix, .. } => {
            return Error::invalid(format!("{} has no meaning here.", fold(prefix)));
        }
        E::Tuple(_) => "a list of values anywhere but in IN",
        E::Rollup(_) | E::Cube(_) | E::GroupingSets(_) => "nested ROLLUP, CUBE or GROUPING SETS",
        other => return Error::unsupported(format!("the expression {other}")),
    })
}

/// The wanted expressions of a tree, each once, but for those within its subqueries.
pub fn own_parts(tree: &impl ast::Visit, is_wanted: fn(&ast::Expr) -> bool) -> Vec<ast::Expr> {
    struct Finder {
        is_wanted: fn(&ast::Expr) -> bool,
        queries: usize,
        found: Vec<ast::Expr>,
    }
    impl ast::Visitor for Finder {
        type Break = ();

        fn pre_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
            self.queries += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
            self.queries -= 1;
            ControlFlow::Continue(())
        }

        fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
            if self.queries == 0 && (self.is_wanted)(expr) && !self.found.contains(expr) {
                self.found.push(expr.clone());
            }
            ControlFlow::Continue(())
        }
    }
    let mut finder = Finder { is_wanted, queries: 0, found: Vec::new() };
    let _never_breaks = tree.visit(&mut finder);
    finder.found
}
