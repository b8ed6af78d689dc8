//! What Snowflake would make of a query that we accept, as far as its documentation says.

use std::ops::ControlFlow;

use snowmelt_functions as functions;
use sqlparser::ast::{self, Visit, Visitor};

use crate::bind::recursive_terms;
use crate::names::{fold, object_name};

const REFUSED: &str = "ANY_VALUE CURRENT_USER CURRENT_SESSION";
const RANDOM: &str = "RANDOM UUID_STRING RANDSTR UNIFORM NORMAL";
const COUNTERS: &str = "SEQ1 SEQ2 SEQ4 SEQ8";
const EXACT: &str = "MEDIAN MODE PERCENTILE_CONT PERCENTILE_DISC";
const CLOCK: &str = "CURRENT_TIMESTAMP CURRENT_DATE CURRENT_TIME LOCALTIMESTAMP LOCALTIME GETDATE SYSDATE SYSTIMESTAMP";

/// From the least to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// INCREMENTAL works, but AUTO chooses FULL.
    Discouraged,
    FullOnly,
    /// In every refresh mode.
    Refused,
}

/// Something in a dynamic table's query that keeps Snowflake from maintaining it.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub severity: Severity,
    pub what: String,
    pub code: &'static str,
}

impl Obstacle {
    pub fn new(severity: Severity, what: impl Into<String>) -> Self {
        Self { severity, what: what.into(), code: "002711" }
    }
}

/// Those of a query, or of the body of a function. The views that it reads have their own.
pub fn obstacles(tree: &impl Visit) -> Vec<Obstacle> {
    let mut finder = Finder(Vec::new());
    let _never_breaks = tree.visit(&mut finder);
    finder.0
}

/// The first item of the select list that has no name of its own.
pub fn unnamed_column(query: &ast::Query) -> Option<&ast::Expr> {
    let mut body = &*query.body;
    let select = loop {
        body = match body {
            ast::SetExpr::Select(select) => break select,
            ast::SetExpr::Query(inner) => &inner.body,
            ast::SetExpr::SetOperation { left, .. } => left,
            _ => return None,
        };
    };
    fn is_name(expr: &ast::Expr) -> bool {
        match expr {
            ast::Expr::Nested(inner) => is_name(inner),
            other => matches!(other, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)),
        }
    }
    select.projection.iter().find_map(|item| match item {
        ast::SelectItem::UnnamedExpr(expr) if !is_name(expr) => Some(expr),
        _ => None,
    })
}

fn name_of(call: &ast::Function) -> String {
    object_name(&call.name).map(|name| name.to_string()).unwrap_or_default()
}

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

/// The first call in a select list that passes the test.
fn selected(select: &ast::Select, test: impl Fn(&ast::Function) -> bool) -> Option<String> {
    ast::visit_expressions(&select.projection, |part| match part {
        ast::Expr::Function(call) if test(call) => ControlFlow::Break(name_of(call)),
        _ => ControlFlow::Continue(()),
    })
    .break_value()
}

fn has_only_equalities(condition: &ast::Expr) -> bool {
    match condition {
        ast::Expr::Nested(inner) => has_only_equalities(inner),
        ast::Expr::BinaryOp { left, op: ast::BinaryOperator::And, right } => {
            has_only_equalities(left) && has_only_equalities(right)
        }
        other => matches!(
            other,
            ast::Expr::BinaryOp { op: ast::BinaryOperator::Eq, .. }
                | ast::Expr::IsNotDistinctFrom(..)
        ),
    }
}

struct Finder(Vec<Obstacle>);

impl Finder {
    fn full_only(&mut self, what: impl Into<String>) {
        self.0.push(Obstacle::new(Severity::FullOnly, what));
    }

    fn with_code(&mut self, what: impl Into<String>, code: &'static str) {
        self.0.push(Obstacle { code, ..Obstacle::new(Severity::FullOnly, what) });
    }

    fn body(&mut self, body: &ast::SetExpr) {
        match body {
            ast::SetExpr::Select(select) => self.select(select),
            ast::SetExpr::SetOperation { left, op, right, .. } => {
                if *op != ast::SetOperator::Union {
                    self.full_only(op.to_string());
                }
                self.body(left);
                self.body(right);
            }
            _ => {}
        }
    }

    fn select(&mut self, select: &ast::Select) {
        use ast::JoinOperator::{AsOf, FullOuter, Left, LeftOuter, Right, RightOuter};
        if select.top.is_some() {
            self.with_code("TOP", "091908");
        }
        if !select.connect_by.is_empty() {
            self.full_only("CONNECT BY");
        }
        if let Some(name) = selected(select, |call| is_among(CLOCK, &name_of(call))) {
            self.with_code(format!("{name} in the select list"), "091912");
        }
        let is_ungrouped =
            matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
        if is_ungrouped
            && selected(select, |call| {
                call.over.is_none() && functions::is_aggregate(&name_of(call))
            })
            .is_some()
        {
            self.0.push(Obstacle::new(Severity::Discouraged, "an aggregate without GROUP BY"));
        }
        for join in select.from.iter().flat_map(|table| &table.joins) {
            match &join.join_operator {
                AsOf { .. } => self.full_only("ASOF JOIN"),
                Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) if matches!(on, ast::JoinConstraint::On(on) if !has_only_equalities(on)) =>
                {
                    self.full_only("an outer join on anything but equalities");
                }
                _ => {}
            }
        }
    }

    fn call(&mut self, call: &ast::Function) {
        match name_of(call) {
            name if is_among(REFUSED, &name) => self.0.push(Obstacle::new(Severity::Refused, name)),
            name if is_among(COUNTERS, &name) => self.with_code(name, "091912"),
            name if name == "UUID_STRING"
                && matches!(&call.args, ast::FunctionArguments::List(list) if !list.args.is_empty()) =>
                {}
            name if is_among(RANDOM, &name) || is_among(EXACT, &name) => self.full_only(name),
            _ => {}
        }
        if matches!(call.args, ast::FunctionArguments::Subquery(_)) {
            self.with_code("a subquery outside FROM", "091927");
        }
        if matches!(&call.over, Some(ast::WindowType::WindowSpec(window)) if window.partition_by.is_empty())
        {
            self.0.push(Obstacle::new(Severity::Discouraged, "a window without PARTITION BY"));
        }
    }
}

impl Visitor for Finder {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        if query.limit_clause.is_some() || query.fetch.is_some() {
            self.with_code("LIMIT", "091908");
        }
        let mut ctes = query.with.iter().flat_map(|with| &with.cte_tables);
        if ctes.any(|cte| recursive_terms(&cte.query, &fold(&cte.alias.name)).is_some()) {
            self.full_only("a recursive CTE");
        }
        self.body(&query.body);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &ast::TableFactor) -> ControlFlow<()> {
        use ast::TableFactor as F;
        match factor {
            F::Table { sample: Some(_), .. } | F::Derived { sample: Some(_), .. } => {
                self.0.push(Obstacle::new(Severity::Refused, "SAMPLE"))
            }
            F::Derived { lateral: true, .. } => self.full_only("a LATERAL subquery"),
            F::Unpivot { .. } => self.full_only("UNPIVOT"),
            F::MatchRecognize { .. } => self.full_only("MATCH_RECOGNIZE"),
            F::Function { name, .. }
            | F::TableFunction { expr: ast::Expr::Function(ast::Function { name, .. }), .. }
                if !name.to_string().eq_ignore_ascii_case("FLATTEN") =>
            {
                self.full_only(format!("the table function {}", name.to_string().to_uppercase()));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        use ast::Expr as E;
        match expr {
            E::Subquery(_) | E::Exists { .. } | E::InSubquery { .. } => {
                self.with_code("a subquery outside FROM", "091927")
            }
            E::Rollup(_) | E::Cube(_) | E::GroupingSets(_) => {
                self.full_only("ROLLUP, CUBE or GROUPING SETS")
            }
            E::CompoundIdentifier(parts)
                if parts.last().is_some_and(|last| fold(last) == "NEXTVAL") =>
            {
                self.full_only("a sequence")
            }
            E::Function(call) => self.call(call),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
