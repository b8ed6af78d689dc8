//! Calls of FILTER, TRANSFORM and REDUCE. A lambda's parameters hide whatever else has their names.

use snowmelt_functions::{self as functions, HigherOrder, Lambda, Typed};
use snowmelt_types::{ColumnType, Error, Result};
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr};

use super::call::Call;
use super::errors::refuse_any;
use super::plan;
use super::recursion::{MAX_WIDENINGS, widest};
use super::scope::Scope;
use super::user_function::has_query;
use crate::column_type;
use crate::names::fold;

impl Scope<'_> {
    pub fn higher_order(&mut self, function: HigherOrder, call: &Call<'_>) -> Result<Typed> {
        call.allow_only(&[])?;
        let args = call.args.iter().map(|arg| match arg {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value),
            _ => None,
        });
        let args: Vec<_> = args.collect::<Option<_>>().unwrap_or_default();
        let is_reduce = function == HigherOrder::Reduce;
        match args[..] {
            [array, ast::Expr::Lambda(lambda)] if !is_reduce && lambda.params.len() == 1 => {
                let array = self.expr(array)?;
                function.call(array, None, self.lambda(lambda, None)?)
            }
            [array, initial, ast::Expr::Lambda(lambda)]
                if is_reduce && lambda.params.len() == 2 =>
            {
                let array = self.expr(array)?;
                let initial = self.expr(initial)?;
                self.reduce(array, initial, lambda)
            }
            _ if is_reduce => Err(Error::invalid(
                "Write REDUCE(array, initial, (accumulator, element) -> value).",
            )),
            _ => Err(Error::invalid(format!("Write {}(array, element -> value).", call.name))),
        }
    }

    /// Unless it is declared, the accumulator's type is widened until it holds what the lambda gives.
    fn reduce(
        &mut self,
        array: Typed,
        initial: Typed,
        written: &ast::LambdaFunction,
    ) -> Result<Typed> {
        let declared = written.params[0].data_type.as_ref().map(column_type).transpose()?;
        let mut held = declared.or(initial.column_type.map(widest)).unwrap_or(ColumnType::Variant);
        for _ in 0..MAX_WIDENINGS {
            let lambda = self.lambda(written, Some(held))?;
            let needed = match declared {
                Some(declared) => declared,
                None => functions::common_type(&[Some(held), lambda.body.column_type])?
                    .map_or(held, widest),
            };
            if needed == held {
                return HigherOrder::Reduce.call(
                    array,
                    Some(functions::cast(initial, held)?),
                    lambda,
                );
            }
            held = needed;
        }
        Err(Error::invalid("The type of REDUCE's accumulator keeps growing.")
            .with_hint("Declare it, as in (total FLOAT, x) -> total + x."))
    }

    fn lambda(
        &mut self,
        written: &ast::LambdaFunction,
        accumulator: Option<ColumnType>,
    ) -> Result<Lambda> {
        refuse_any(&[(has_query(&written.body), "a subquery in a lambda")])?;
        let outer = self.lambda_parameters.len();
        // Named by their depth in functions and in lambdas, so that two calls which are written alike are equal.
        let level = self.planner.views.len();
        let column = |place: usize| plan::column(&format!("lambda#{level}#{}", outer + place));
        let parameters = Vec::from_iter((0..written.params.len()).map(column));
        let types = [ColumnType::Variant].into_iter().chain(accumulator);
        for ((parameter, column), held) in written.params.iter().rev().zip(&parameters).zip(types) {
            let declared = parameter.data_type.as_ref().map_or(Ok(held), column_type)?;
            let value = functions::cast(Typed::new(column.clone(), held), declared)?;
            self.lambda_parameters.push((fold(&parameter.name), value));
        }
        let draws = self.draws.take();
        let body = self.expr(&written.body);
        self.draws = draws;
        self.lambda_parameters.truncate(outer);
        let body = body?;
        let mut calls = self.aggregates.0.iter().chain(&self.windows.0);
        let is_parameter = |read: &&datafusion::common::Column| read.name.starts_with("lambda#");
        refuse_any(&[
            (body.expr.is_volatile(), "a random value in a lambda"),
            (super::subquery::contains_subquery(&body.expr), "a subquery in a lambda"),
            (
                calls.any(|call| call.expr.column_refs().iter().any(is_parameter)),
                "an aggregate or a window function of a lambda's parameter",
            ),
        ])?;
        Ok(Lambda { parameters, body })
    }
}
