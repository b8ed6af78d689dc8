//! The one kind of scalar UDF that this crate makes: a function from columns to a column.
//!
//! The body is a plain `fn`, which can capture nothing. So a kernel's name, result type, parameters,
//! settings and arguments say all about it, and DataFusion may safely merge two that are equal in those.

use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use arrow::datatypes::DataType;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Result as DataFusionResult, ScalarValue};
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility, lit,
};
use snowmelt_types::{ColumnType, Interrupt, Result};

use crate::batch::Batch;
use crate::cast::Family;
use crate::collation::Collation;
use crate::decimal::INT_DIGITS;
use crate::error::is_semi_structured;
use crate::settings::TimeSettings;
use crate::{Typed, from_datafusion, to_datafusion};

/// A call in the making.
pub struct Kernel {
    name: &'static str,
    result: ColumnType,
    args: Vec<Typed>,
    volatility: Volatility,
    never_fails: bool,
}

pub fn kernel(
    name: &'static str,
    result: ColumnType,
    args: impl IntoIterator<Item = Typed>,
) -> Kernel {
    let args = args.into_iter().collect();
    Kernel { name, result, args, volatility: Volatility::Immutable, never_fails: false }
}

impl Kernel {
    pub fn volatility(self, volatility: Volatility) -> Self {
        Self { volatility, ..self }
    }

    /// Promises a result for all values, so that the call can be moved to where more rows meet it.
    pub fn never_fails_if(self, never_fails: bool) -> Self {
        Self { never_fails, ..self }
    }

    pub fn run(self, body: fn(&Batch) -> Result<ArrayRef>) -> Result<Typed> {
        self.build(String::new(), Box::new(body))
    }

    /// As `run`, with constants that were settled at bind time.
    pub fn run_with<P: Debug + Send + Sync + 'static>(
        self,
        parameters: P,
        body: fn(&Batch, &P) -> Result<ArrayRef>,
    ) -> Result<Typed> {
        self.build(format!("{parameters:?}"), Box::new(move |batch| body(batch, &parameters)))
    }

    /// Those of the binder, if they can matter.
    fn settings(&self) -> TimeSettings {
        let holds_times = |it| Family::of(it).is_temporal() || is_semi_structured(it);
        let mut types = self.args.iter().filter_map(|arg| arg.column_type).chain([self.result]);
        if types.any(holds_times) { TimeSettings::current() } else { TimeSettings::utc() }
    }

    fn build(self, mut parameters: String, body: Body) -> Result<Typed> {
        let settings = self.settings();
        let collation = match self.result {
            ColumnType::Varchar { .. } => Collation::common(&self.args)?,
            _ => None,
        };
        if let Some(value) = self.fold(&body, &settings) {
            return Ok(Typed::new(lit(value), self.result).collated(collation));
        }
        if !settings.is_default() {
            parameters += &format!("{settings:?}");
        }
        let Self { name, result, args, volatility, never_fails } = self;
        let arity = match args.len() {
            0 => TypeSignature::Nullary,
            count => TypeSignature::Any(count),
        };
        let signature = Signature::new(arity, volatility);
        let (args, types) = args.into_iter().map(|arg| (arg.expr, arg.column_type)).unzip();
        let function =
            Function { name, types, result, parameters, settings, signature, never_fails, body };
        Ok(Typed::new(ScalarUDF::new_from_impl(function).call(args), result).collated(collation))
    }

    /// Evaluates a call on literals now. One that fails is left for run time, since it may stand
    /// in a branch that is never taken.
    fn fold(&self, body: &Body, settings: &TimeSettings) -> Option<ScalarValue> {
        if self.volatility != Volatility::Immutable || Interrupt::check().is_err() {
            return None;
        }
        let columns = self.args.iter().map(|arg| arg.literal()?.to_array().ok());
        let batch = Batch::new(columns.collect::<Option<_>>()?, 1, self.result).with(settings);
        ScalarValue::try_from_array(&body(&batch).ok()?, 0).ok()
    }
}

/// The name, type and settings of a kernel whose result holds only for one statement.
pub fn stable_kernel(call: &ScalarFunction) -> Option<(&'static str, ColumnType, &TimeSettings)> {
    let function = call.func.inner().downcast_ref::<Function>()?;
    (function.signature.volatility == Volatility::Stable).then_some((
        function.name,
        function.result,
        &function.settings,
    ))
}

/// The result type of a kernel, and the constants that were settled when it was bound, as Rust prints them.
pub(crate) fn declaration(call: &ScalarFunction) -> Option<(ColumnType, &str)> {
    let function = call.func.inner().downcast_ref::<Function>()?;
    let settings =
        Some(format!("{:?}", function.settings)).filter(|_| !function.settings.is_default());
    Some((function.result, function.parameters.strip_suffix(&settings.unwrap_or_default())?))
}

/// What a cast converts, if it only gives a number room for more digits before its point.
pub(crate) fn widened(expression: &Expr) -> Option<&Expr> {
    let Expr::ScalarFunction(call) = expression else { return None };
    let function = call.func.inner().downcast_ref::<Function>().filter(|it| it.name == "CAST")?;
    let ColumnType::Number { precision, scale } = function.result else { return None };
    let is_wider = match function.types[0]? {
        ColumnType::Int => scale == 0 && precision >= INT_DIGITS,
        ColumnType::Number { precision: old, scale: same } => scale == same && precision >= old,
        _ => false,
    };
    is_wider.then(|| &call.args[0])
}

/// Whether some row could make an expression fail. Only calls can, and arithmetic and casts are calls.
pub fn may_fail(expression: &Expr) -> bool {
    let is_fallible = |part: &Expr| match part {
        Expr::ScalarFunction(call) => {
            call.func.inner().downcast_ref::<Function>().is_none_or(|ours| !ours.never_fails)
        }
        _ => false,
    };
    expression.exists(|part| Ok(is_fallible(part))).unwrap_or(true)
}

/// As [`may_fail`], but for overflow: whether ordinary data could, as a zero divisor or a misspelt number.
pub fn may_reject(expression: &Expr) -> bool {
    let rejects = |part: &Expr| {
        let Expr::ScalarFunction(call) = part else { return false };
        let Some(ours) = call.func.inner().downcast_ref::<Function>() else { return true };
        let only_overflows = match ours.name {
            "+" | "-" | "*" | "ABS" | "DATEADD" | "DATEDIFF" | "DATE_TRUNC" | "ADD_MONTHS" => true,
            "CAST" => ours.types[0].is_some_and(|it| it.arrow().is_primitive()),
            _ => ours.never_fails || ours.types.is_empty(),
        };
        !only_overflows
    };
    expression.exists(|part| Ok(rejects(part))).unwrap_or(true)
}

type Body = Box<dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync>;

pub struct Function {
    name: &'static str,
    /// Those of the arguments.
    types: Vec<Option<ColumnType>>,
    result: ColumnType,
    parameters: String,
    settings: TimeSettings,
    signature: Signature,
    never_fails: bool,
    body: Body,
}

impl Function {
    fn identity(&self) -> (&str, ColumnType, &str) {
        (self.name, self.result, &self.parameters)
    }

    fn evaluate(&self, args: Vec<ColumnarValue>, rows: usize) -> Result<ColumnarValue> {
        Interrupt::check()?;
        let is_constant = self.signature.volatility != Volatility::Volatile
            && args.iter().all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let columns = args.into_iter().zip(&self.types).map(|(arg, expected)| {
            let array = arg.into_array(1).map_err(from_datafusion)?;
            // The optimiser tries expressions out with untyped NULLs in place of their columns.
            let retyped = expected.filter(|_| array.data_type().is_null());
            Ok(retyped.map_or_else(|| array.clone(), |it| new_null_array(&it.arrow(), array.len())))
        });
        let length = if is_constant { 1 } else { rows };
        match (self.body)(
            &Batch::new(columns.collect::<Result<_>>()?, length, self.result).with(&self.settings),
        ) {
            Ok(array) if is_constant => ScalarValue::try_from_array(&array, 0)
                .map(ColumnarValue::Scalar)
                .map_err(from_datafusion),
            Ok(array) => Ok(ColumnarValue::Array(array)),
            // With no row there is none to blame.
            Err(_) if rows == 0 => Ok(ColumnarValue::Array(new_empty_array(&self.result.arrow()))),
            Err(error) => Err(error),
        }
    }
}

impl ScalarUDFImpl for Function {
    fn name(&self) -> &str {
        self.name
    }

    /// DataFusion finds an aggregate's outputs by name, so unequal calls need unequal names.
    fn schema_name(&self, args: &[Expr]) -> DataFusionResult<String> {
        let args: Vec<_> = args.iter().map(|arg| arg.schema_name().to_string()).collect();
        Ok(format!("{self:?}({})", args.join(", ")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> DataFusionResult<DataType> {
        Ok(self.result.arrow())
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        self.evaluate(args.args, args.number_rows).map_err(to_datafusion)
    }
}

impl Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.result {
            ColumnType::Int => write!(f, "{}[INT]{}", self.name, self.parameters),
            result => write!(f, "{}[{result}]{}", self.name, self.parameters),
        }
    }
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Function {}

impl Hash for Function {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
