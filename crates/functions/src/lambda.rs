//! FILTER, TRANSFORM and REDUCE.
//!
//! A lambda's body is sealed into one call, whose arguments are its parameters and whatever else it
//! reads. The rest become arguments of the kernel, which runs that call on many elements at a time.

use std::fmt;
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_null_array};
use arrow::compute::{concat, interleave, take};
use arrow::datatypes::Field;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF};
use parquet_variant::Variant;
use snowmelt_types::{ColumnType, Error, Interrupt, Result};

use crate::batch::Batch;
use crate::kernel::kernel;
use crate::scalar::container;
use crate::variant::Value;
use crate::{Typed, cast, condition, from_datafusion, seal};

/// What a lambda reads of its row is copied for each element, so only so much is at once.
const STEP_BYTES: usize = 16 << 20;
const STEP_ELEMENTS: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HigherOrder {
    Filter,
    Transform,
    Reduce,
}

pub struct Lambda {
    /// The columns that stand for them: the element, which is a VARIANT, and then REDUCE's accumulator.
    pub parameters: Vec<Expr>,
    pub body: Typed,
}

impl HigherOrder {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Filter, Self::Transform, Self::Reduce].into_iter().find(|it| it.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "FILTER",
            Self::Transform => "TRANSFORM",
            Self::Reduce => "REDUCE",
        }
    }

    /// Only REDUCE has an `initial` value, which is of the type that it gives.
    pub fn call(self, array: Typed, initial: Option<Typed>, lambda: Lambda) -> Result<Typed> {
        let result = initial.as_ref().and_then(|it| it.column_type).unwrap_or(ColumnType::Array);
        let (body, gives) = match self {
            Self::Filter => (condition(lambda.body)?, ColumnType::Boolean),
            Self::Transform => (cast(lambda.body, ColumnType::Variant)?.expr, ColumnType::Variant),
            Self::Reduce => (cast(lambda.body, result)?.expr, result),
        };
        let Expr::ScalarFunction(sealed) = seal(body, gives.arrow()) else {
            return Err(Error::internal("a sealed expression is no call"));
        };
        let mut args = vec![container(self.name(), array, ColumnType::Array)?];
        args.extend(initial);
        let inputs = sealed.args.into_iter().map(|leaf| {
            match lambda.parameters.iter().position(|parameter| *parameter == leaf) {
                Some(0) => Input::Element,
                Some(_) => Input::Accumulator,
                None => {
                    args.push(Typed::of(leaf, None));
                    Input::Argument(args.len() - 1)
                }
            }
        });
        let body = Body { inputs: inputs.collect(), function: sealed.func, gives };
        let run = match self {
            Self::Filter => filter,
            Self::Transform => transform,
            Self::Reduce => reduce,
        };
        kernel(self.name(), result, args).run_with(body, run)
    }
}

#[derive(Debug)]
enum Input {
    Element,
    Accumulator,
    Argument(usize),
}

struct Body {
    function: Arc<ScalarUDF>,
    inputs: Vec<Input>,
    gives: ColumnType,
}

impl fmt::Debug for Body {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}{:?}", self.function.inner(), self.inputs)
    }
}

/// An element, and the row whose array holds it.
type Element<'a> = (usize, Variant<'a, 'a>);

impl Body {
    /// Its value for each element. `accumulators` has one for each, too.
    fn run(
        &self,
        batch: &Batch,
        elements: &[Element],
        accumulators: Option<&ArrayRef>,
    ) -> Result<ArrayRef> {
        let row_bytes = |column: &ArrayRef| {
            column.to_data().get_slice_memory_size().unwrap_or(0) / column.len().max(1)
        };
        let read = self.inputs.iter().filter_map(|input| match input {
            Input::Argument(at) => Some(row_bytes(&batch.columns[*at])),
            _ => None,
        });
        let step = (STEP_BYTES / (1 + read.sum::<usize>())).clamp(1, STEP_ELEMENTS);
        let mut results = vec![new_null_array(&self.gives.arrow(), 0)];
        for (elements, start) in elements.chunks(step).zip((0..).step_by(step)) {
            Interrupt::check()?;
            let accumulators = accumulators.map(|all| all.slice(start, elements.len()));
            results.push(self.run_step(batch, elements, accumulators)?);
        }
        Ok(concat(&Vec::from_iter(results.iter().map(Arc::as_ref)))?)
    }

    fn run_step(
        &self,
        batch: &Batch,
        elements: &[Element],
        accumulators: Option<ArrayRef>,
    ) -> Result<ArrayRef> {
        static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);
        let number_rows = elements.len();
        let input = |input: &Input| match *input {
            Input::Element => Batch::new(Vec::new(), number_rows, ColumnType::Variant)
                .map_every_variant(|at| Ok(Value::decode(elements[at].1.clone()))),
            Input::Accumulator => {
                accumulators.clone().ok_or_else(|| Error::internal("a lambda has no accumulator"))
            }
            Input::Argument(at) => {
                let rows = elements.iter().map(|(row, _)| (row & batch.mask(at)) as u32);
                Ok(take(&batch.columns[at], &UInt32Array::from_iter_values(rows), None)?)
            }
        };
        let args = self.inputs.iter().map(|it| input(it).map(ColumnarValue::Array));
        let call = ScalarFunctionArgs {
            args: args.collect::<Result<_>>()?,
            arg_fields: Vec::new(),
            number_rows,
            return_field: Arc::new(Field::new("", self.gives.arrow(), true)),
            config_options: OPTIONS.clone(),
        };
        let values = self.function.inner().invoke_with_args(call);
        values.and_then(|values| values.into_array(number_rows)).map_err(from_datafusion)
    }
}

/// The elements of each row's array, and none for NULL.
fn arrays(batch: &Batch) -> Vec<Vec<Element<'_>>> {
    let array = batch.variants(0);
    let elements = |row| match (!batch.is_null(0, row)).then(|| array(row)) {
        Some(Variant::List(items)) => items.iter().map(|item| (row, item)).collect(),
        _ => Vec::new(),
    };
    (0..batch.rows).map(elements).collect()
}

/// Makes each array again of what `item` gives for the elements, which are numbered through all rows.
fn rebuild<'a>(
    batch: &Batch,
    elements: &[Element],
    item: impl Fn(usize) -> Option<Value<'a>>,
) -> Result<ArrayRef> {
    batch.strict_in(1).map_variant(|row| {
        let [start, end] = [row, row + 1].map(|row| elements.partition_point(|it| it.0 < row));
        Ok(Value::Array((start..end).filter_map(&item).collect()))
    })
}

fn filter(batch: &Batch, body: &Body) -> Result<ArrayRef> {
    let elements = arrays(batch).concat();
    let holds = body.run(batch, &elements, None)?;
    let is_kept = |at| holds.is_valid(at) && holds.as_boolean().value(at);
    rebuild(batch, &elements, |at| is_kept(at).then(|| Value::decode(elements[at].1.clone())))
}

fn transform(batch: &Batch, body: &Body) -> Result<ArrayRef> {
    let elements = arrays(batch).concat();
    let results = vec![body.run(batch, &elements, None)?];
    let results = Batch::new(results, elements.len(), ColumnType::Variant);
    let result = results.decoded(0);
    rebuild(batch, &elements, |at| Some(result(at)))
}

/// Takes the first element of every row, then the second, and so on. A NULL accumulator ends its row.
fn reduce(batch: &Batch, body: &Body) -> Result<ArrayRef> {
    let arrays = arrays(batch);
    let initial = batch.expanded(1)?;
    let mut finished = vec![new_null_array(initial.data_type(), 1)];
    // For each row, where among `finished` its result is.
    let mut places = vec![(0, 0); batch.rows];
    let mut rows = Vec::from_iter(0..batch.rows);
    let mut accumulators = initial;
    for index in 0.. {
        let goes_on = |at: &usize| accumulators.is_valid(*at) && index < arrays[rows[*at]].len();
        let (going, ended): (Vec<_>, Vec<_>) = (0..rows.len()).partition(goes_on);
        let pick = |some: &[usize]| {
            take(
                &accumulators,
                &UInt32Array::from_iter_values(some.iter().map(|at| *at as u32)),
                None,
            )
        };
        if !ended.is_empty() {
            for (place, at) in ended.iter().enumerate().filter(|it| !batch.is_null(0, rows[*it.1]))
            {
                places[rows[*at]] = (finished.len(), place);
            }
            finished.push(pick(&ended)?);
        }
        if going.is_empty() {
            break;
        }
        let before = pick(&going)?;
        rows = going.into_iter().map(|at| rows[at]).collect();
        let elements = Vec::from_iter(rows.iter().map(|row| arrays[*row][index].clone()));
        accumulators = body.run(batch, &elements, Some(&before))?;
    }
    Ok(interleave(&Vec::from_iter(finished.iter().map(Arc::as_ref)), &places)?)
}
