//! Writes bound expressions as SQL, for people to read.

use arrow::array::Array;
use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::{InList, ScalarFunction};
use datafusion::logical_expr::{Between, BinaryExpr, Case, Expr, Like, Operator as Op};
use snowmelt_types::ColumnType;

use crate::error::is_semi_structured;
use crate::kernel::{declaration, widened};
use crate::{HigherOrder, to_text};

/// How tightly an expression holds together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Strength {
    Or,
    And,
    Comparison,
    Sum,
    Product,
    Atom,
}

/// `name` gives what the user calls a column.
pub fn sql_text(expression: &Expr, name: &dyn Fn(&Column) -> String) -> String {
    // Arithmetic adds such casts, which the user did not write.
    let bare = expression.clone().transform_up(|part| {
        Ok(match widened(&part) {
            Some(value) => Transformed::yes(value.clone()),
            None => Transformed::no(part),
        })
    });
    Writer { name }.text(&bare.expect("the closure does not fail").data)
}

/// Whether a column's name, which for a computed one is its text, has a space outside parentheses.
fn is_phrase(name: &str) -> bool {
    let mut depth = 0;
    name.chars().any(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        c == ' ' && depth == 0
    })
}

fn strength(expression: &Expr) -> Strength {
    match expression {
        Expr::Column(_) | Expr::Literal(..) | Expr::Case(_) => Strength::Atom,
        Expr::Cast(cast) => strength(&cast.expr),
        Expr::Alias(alias) => strength(&alias.expr),
        Expr::BinaryExpr(BinaryExpr { op: Op::Or, .. }) => Strength::Or,
        Expr::BinaryExpr(BinaryExpr { op: Op::And, .. }) => Strength::And,
        Expr::ScalarFunction(call) => match call.name() {
            "+" | "-" => Strength::Sum,
            "*" | "/" | "%" => Strength::Product,
            _ => Strength::Atom,
        },
        _ => Strength::Comparison,
    }
}

struct Writer<'a> {
    name: &'a dyn Fn(&Column) -> String,
}

impl Writer<'_> {
    fn text(&self, expression: &Expr) -> String {
        let own = strength(expression);
        let operand = |part: &Expr| self.enclosed(part, strength(part) <= own);
        let infix = |left: &Expr, symbol: &str, right: &Expr| {
            let chains = own != Strength::Comparison && strength(left) == own;
            let left = if chains { self.text(left) } else { operand(left) };
            format!("{left} {symbol} {}", operand(right))
        };
        let not = |negated: bool| if negated { "NOT " } else { "" };
        match expression {
            Expr::Column(column) => (self.name)(column),
            Expr::Alias(alias) => self.text(&alias.expr),
            Expr::Literal(value, _) => literal(value),
            Expr::AggregateFunction(call) => {
                format!("{}({})", call.func.name().to_uppercase(), self.list(&call.params.args))
            }
            Expr::WindowFunction(call) => {
                format!(
                    "{}({}) OVER (...)",
                    call.fun.name().to_uppercase(),
                    self.list(&call.params.args)
                )
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Op::NotEq, right }) => infix(left, "<>", right),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => infix(left, &op.to_string(), right),
            Expr::ScalarFunction(call) => match call.args.as_slice() {
                [left, right] if own < Strength::Atom => infix(left, call.name(), right),
                _ => self.call(call),
            },
            // DataFusion's own casts change only how a number is held.
            Expr::Cast(cast) => self.text(&cast.expr),
            Expr::Not(value) => format!("NOT {}", operand(value)),
            Expr::IsNull(value) => format!("{} IS NULL", operand(value)),
            Expr::IsNotNull(value) => format!("{} IS NOT NULL", operand(value)),
            Expr::IsTrue(value) => format!("{} IS TRUE", operand(value)),
            Expr::IsNotTrue(value) => format!("{} IS NOT TRUE", operand(value)),
            Expr::IsFalse(value) => format!("{} IS FALSE", operand(value)),
            Expr::IsNotFalse(value) => format!("{} IS NOT FALSE", operand(value)),
            Expr::Like(Like { negated, expr, pattern, case_insensitive, .. }) => {
                let verb = if *case_insensitive { "ILIKE" } else { "LIKE" };
                infix(expr, &format!("{}{verb}", not(*negated)), pattern)
            }
            Expr::Between(Between { expr, negated, low, high }) => {
                let value = operand(expr);
                let low = operand(low);
                let high = operand(high);
                format!("{value} {}BETWEEN {low} AND {high}", not(*negated))
            }
            Expr::InList(InList { expr, list, negated }) => {
                format!("{} {}IN ({})", operand(expr), not(*negated), self.list(list))
            }
            Expr::Case(case) => self.case(case),
            other => {
                let named = other.clone().transform_up(|part| {
                    Ok(match part {
                        Expr::Column(it) => {
                            Transformed::yes(Column::new_unqualified((self.name)(&it)).into())
                        }
                        part => Transformed::no(part),
                    })
                });
                named.expect("the closure does not fail").data.to_string()
            }
        }
    }

    fn enclosed(&self, expression: &Expr, in_parentheses: bool) -> String {
        let text = self.text(expression);
        let is_phrase = expression.try_as_col().is_some() && is_phrase(&text);
        if in_parentheses || is_phrase { format!("({text})") } else { text }
    }

    fn list(&self, expressions: &[Expr]) -> String {
        expressions.iter().map(|item| self.text(item)).collect::<Vec<_>>().join(", ")
    }

    fn call(&self, call: &ScalarFunction) -> String {
        let (result, constants) = declaration(call).unzip();
        let constants = constants.unwrap_or_default();
        let is_word = !constants.is_empty() && constants.chars().all(char::is_alphabetic);
        match (call.name(), call.args.as_slice()) {
            (verb @ ("CAST" | "TRY_CAST"), [value]) => {
                format!(
                    "{verb}({} AS {})",
                    self.text(value),
                    result.map(type_name).unwrap_or_default()
                )
            }
            ("GET", [value, steps @ ..]) => self.path(value, steps),
            ("SINGLE_ROW", _) => "(a subquery)".into(),
            ("DATEADD", [value, count]) if is_word => {
                format!(
                    "DATEADD({}, {}, {})",
                    constants.to_uppercase(),
                    self.text(count),
                    self.text(value)
                )
            }
            (name @ ("DATE_PART" | "DATEDIFF" | "DATE_TRUNC"), args) => {
                format!(
                    "{name}({}, {})",
                    if is_word { constants.to_uppercase() } else { "...".into() },
                    self.list(args)
                )
            }
            ("NEGATE", [value]) => {
                format!("-{}", self.enclosed(value, value.try_as_col().is_none()))
            }
            // These only respell a value for the operator around them.
            (
                "COMPARABLE" | "LIKE_PATTERN" | "NUMBER_KEY" | "VARIANT_KEY" | "COLLATION_KEY",
                [value],
            ) => self.enclosed(value, strength(value) < Strength::Atom),
            // A format or a lambda has become code, and cannot be written back.
            (name, args)
                if !constants.is_empty()
                    && (name.starts_with("TO_") || HigherOrder::named(name).is_some()) =>
            {
                format!("{name}({}, ...)", self.list(args))
            }
            (name, args) => format!("{}({})", name.to_uppercase(), self.list(args)),
        }
    }

    fn path(&self, value: &Expr, steps: &[Expr]) -> String {
        let mut text = self.enclosed(value, strength(value) < Strength::Atom);
        for (index, step) in steps.iter().enumerate() {
            let key = step.as_literal().and_then(|it| it.try_as_str()?);
            let is_plain = |key: &&str| {
                key.starts_with(char::is_alphabetic)
                    && key.chars().all(|c| c.is_alphanumeric() || c == '_')
            };
            text += &match key.filter(is_plain) {
                Some(key) => format!("{}{key}", if index == 0 { ':' } else { '.' }),
                None => format!("[{}]", self.text(step)),
            };
        }
        text
    }

    fn case(&self, Case { expr, when_then_expr, else_expr }: &Case) -> String {
        let mut words = vec!["CASE".to_string()];
        words.extend(expr.iter().map(|value| self.text(value)));
        for (when, then) in when_then_expr {
            words.push(format!("WHEN {} THEN {}", self.text(when), self.text(then)));
        }
        words.extend(else_expr.iter().map(|value| format!("ELSE {}", self.text(value))));
        words.join(" ") + " END"
    }
}

fn type_name(column_type: ColumnType) -> String {
    match column_type {
        ColumnType::Int => "INT".into(),
        // The default precision of a time.
        other if other.arrow().is_temporal() || other.arrow().is_nested() => {
            other.to_string().replace("(9)", "")
        }
        other => other.to_string(),
    }
}

fn literal(value: &ScalarValue) -> String {
    let text = match value.to_array().ok().map(|array| to_text(&array)) {
        Some(Ok(texts)) if texts.is_null(0) => return "NULL".into(),
        Some(Ok(texts)) => texts.value(0).to_string(),
        _ => value.to_string(),
    };
    let quoted =
        || format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\n', r"\n"));
    match value.data_type() {
        DataType::Boolean => text.to_uppercase(),
        DataType::Utf8 => quoted(),
        DataType::Binary => format!("X{}", quoted()),
        number if number.is_numeric() => text,
        nested if ColumnType::from_arrow(&nested).is_some_and(is_semi_structured) => {
            let lines = Vec::from_iter(text.lines().map(str::trim_start));
            lines.concat()
        }
        other => ColumnType::from_arrow(&other)
            .map_or_else(quoted, |it| format!("{} {}", type_name(it), quoted())),
    }
}
