//! One SELECT.
//!
//! Every clause is bound over the columns of FROM. The plan is then stacked in the order in which
//! the clauses apply: WHERE, GROUP BY, HAVING, windows, QUALIFY, DISTINCT, ORDER BY, TOP.

use datafusion::logical_expr::{Expr, LogicalPlan};
use snowmelt_types::{Position, Result};

use super::errors::{Locate, invalid, refuse_any, start};
use super::group::Grouping;
use super::order::SortKey;
use super::plan;
use super::planner::{Planner, Rows};
use super::scope::{Item, Scope};
use crate::ast;
use crate::names::position;

/// The clauses that are bound after FROM.
#[derive(Default)]
struct Written<'q> {
    selection: Option<&'q ast::Expr>,
    group_by: Option<&'q ast::GroupByExpr>,
    having: Option<&'q ast::Expr>,
    qualify: Option<&'q ast::Expr>,
    distinct: bool,
    order_by: Option<&'q ast::OrderBy>,
}

/// The conditions and sort keys that apply after grouping.
struct Later {
    having: Option<(Expr, Option<Position>)>,
    qualify: Option<(Expr, Option<Position>)>,
    order: Vec<SortKey>,
}

impl Planner<'_> {
    pub fn select(&self, select: &ast::Select, order_by: Option<&ast::OrderBy>) -> Result<Rows> {
        let written = clauses(select, order_by).located(position(select.select_token.0.span))?;
        let source = self.from(&select.from, &select.projection)?;
        let (source, given) = self.connect_by(source, select, order_by)?;
        let mut scope = Scope::for_select(self, &source.fields, &select.named_window);
        scope.given = given;
        scope.select_list(&select.projection)?;
        self.top(scope.stack(source.plan, &written)?, select.top.as_ref())
    }

    /// Sorts the result of a set operation or of VALUES, as `SELECT * FROM (...)` would.
    pub fn order_result(&self, rows: Rows, order_by: &ast::OrderBy) -> Result<Rows> {
        let rows = super::from::qualify(rows, None, None)?;
        let mut scope = Scope::for_select(self, &rows.fields, &[]);
        scope.items = rows.fields.iter().map(|field| Item::of(field, None)).collect();
        scope.stack(rows.plan, &Written { order_by: Some(order_by), ..Written::default() })
    }
}

fn clauses<'q>(select: &'q ast::Select, order_by: Option<&'q ast::OrderBy>) -> Result<Written<'q>> {
    let ast::Select {
        // The caller binds these.
        projection: _,
        from: _,
        named_window: _,
        connect_by: _,
        top: _,
        // These say only how it was written.
        select_token: _,
        optimizer_hints: _,
        top_before_distinct: _,
        window_before_qualify: _,
        distinct,
        selection,
        group_by,
        having,
        qualify,
        select_modifiers,
        exclude,
        into,
        lateral_views,
        prewhere,
        cluster_by,
        distribute_by,
        sort_by,
        value_table_mode,
        flavor,
    } = select;
    refuse_any(&[
        (matches!(distinct, Some(ast::Distinct::On(_))), "DISTINCT ON"),
        (select_modifiers.is_some(), "MySQL's SELECT modifiers"),
        (exclude.is_some(), "EXCLUDE after the select list"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!cluster_by.is_empty(), "CLUSTER BY in a query"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (value_table_mode.is_some(), "SELECT AS"),
        (*flavor != ast::SelectFlavor::Standard, "FROM before SELECT"),
    ])?;
    Ok(Written {
        selection: selection.as_ref(),
        group_by: Some(group_by),
        having: having.as_ref(),
        qualify: qualify.as_ref(),
        distinct: matches!(distinct, Some(ast::Distinct::Distinct)),
        order_by,
    })
}

impl Scope<'_> {
    fn stack(mut self, source: LogicalPlan, written: &Written<'_>) -> Result<Rows> {
        let selection = written.selection.map(|e| self.row_condition(e, "WHERE")).transpose()?;
        let grouping =
            written.group_by.map(|group_by| self.group_by(group_by)).transpose()?.flatten();
        self.keys = Some(grouping.iter().flat_map(|g| &g.keys).map(|k| k.expr.clone()).collect());
        let mut later = self.later_clauses(written)?;

        let mut plan = plan::extend(source, self.draws.clone().unwrap_or_default())?;
        plan = plan::filter(plan, selection)?;
        if grouping.is_some() || !self.aggregates.0.is_empty() || later.having.is_some() {
            plan = self.group_rows(plan, &grouping.unwrap_or_default(), &mut later)?;
        }
        plan = plan::filter(plan, later.having.map(|(condition, _)| condition))?;
        plan = self.planner.windows(plan, self.windows)?;
        plan = plan::filter(plan, later.qualify.map(|(condition, _)| condition))?;
        self.planner.finish(plan, self.items, written.distinct, later.order)
    }

    fn later_clauses(&mut self, written: &Written<'_>) -> Result<Later> {
        let mut condition =
            |expr: &ast::Expr| self.condition(expr).map(|condition| (condition, start(expr)));
        let having = written.having.map(&mut condition).transpose()?;
        let qualify = written.qualify.map(&mut condition).transpose()?;
        if let Some((condition, at)) = &having {
            self.check_no_window(condition, "HAVING").located(*at)?;
        }
        if let Some((_, at)) = qualify.as_ref().filter(|_| self.windows.0.is_empty()) {
            let message =
                "QUALIFY needs a window function, in its condition or in the select list.";
            return Err(invalid("002151", message).with_hint("Use WHERE or HAVING.").at(*at));
        }
        let order = written.order_by.map(|order_by| self.order_by(order_by)).transpose()?;
        Ok(Later { having, qualify, order: order.unwrap_or_default() })
    }

    /// Groups the rows, and rewrites all that comes later to read the groups.
    fn group_rows(
        &mut self,
        input: LogicalPlan,
        grouping: &Grouping,
        later: &mut Later,
    ) -> Result<LogicalPlan> {
        let calls = std::mem::take(&mut self.aggregates);
        let (plan, values) =
            self.planner.aggregate(input, &grouping.keys, grouping.sets.as_deref(), calls)?;
        let mut draws = self.draws.take().unwrap_or_default();
        draws.retain(|draw| !plan.schema().has_column_with_unqualified_name(&draw.id));
        // A subquery reads a key by its column's id, which a key that is compared in another form has lost.
        for (key, value) in grouping.keys.iter().zip(&values) {
            if let Some(column) = key.expr.try_as_col().filter(|it| !plan.schema().has_column(it)) {
                draws.push(self.planner.ledger.define_as(column.name.clone(), value.expr.clone())?);
            }
        }
        let plan = plan::extend(plan, draws)?;

        let groups = super::group::Groups {
            keys: grouping.keys.iter().map(|key| key.expr.clone()).zip(values).collect(),
            schema: plan.schema(),
            fields: self.fields,
        };
        for item in &mut self.items {
            groups.rewrite_item(&mut item.value).located(item.position)?;
        }
        for window in &mut self.windows.0 {
            groups.rewrite(&mut window.expr)?;
        }
        for (condition, at) in later.having.iter_mut().chain(&mut later.qualify) {
            groups.rewrite(condition).located(*at)?;
        }
        later.order.iter_mut().try_for_each(|key| key.rewrite(|expr| groups.rewrite(expr)))?;
        Ok(plan)
    }
}
