//! Calls every function on awkward values, as constants and as columns with a NULL among them.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{Expr, col};
use datafusion::physical_expr::create_physical_expr;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use snowmelt_types::{ColumnType, ErrorKind, Result};

use super::{Context, TOPICS, scalar};
use crate::{Typed, cast, from_datafusion, number_literal, text_literal};

const NUMBERS: &str = "0 1 -1 2 3 128 0.5 -1e-30 1e300 9223372036854775807 -9223372036854775808 \
    99999999999999999999999999999999999999 -0.0000000000000000000000000000000000001";
const TEXTS: &str = "|a|é😀|\0|-1|day|week|UTC|Asia/Tokyo|(a)|b*|e|S9,0.0EE|TM|B0X|TME%|x://:?=#";
const DOCUMENTS: &str = r#"null 1 "a" [] [,null,[1],{},1e0,"a"] [[1],[]] {} {a:1,A:[]} NaN"#;

/// Lists of values, of which a call draws from one at a time.
fn awkward_values() -> Vec<Vec<Typed>> {
    let typed = |text, target| cast(text_literal(text), target).unwrap();
    let parse = |text| scalar("PARSE_JSON", vec![text_literal(text)], &Context::default()).unwrap();
    vec![
        NUMBERS.split_whitespace().map(|text| number_literal(text).unwrap()).collect(),
        TEXTS.split('|').map(text_literal).collect(),
        DOCUMENTS.split(' ').map(parse).collect(),
        vec![
            typed("0001-01-01", ColumnType::Date),
            typed("99999-12-31 23:59:59", ColumnType::TIMESTAMP_NTZ),
            typed("1969-12-31 23:59:59.5 -23:59", ColumnType::TIMESTAMP_TZ),
            typed("23:59", ColumnType::Time { precision: 9 }),
            typed("NaN", ColumnType::Float),
            typed("-inf", ColumnType::Float),
            typed("FF00", ColumnType::Binary { max_length: None }),
            typed("true", ColumnType::Boolean),
            Typed::null(),
        ],
    ]
}

/// Turns some arguments into columns of three rows, whose middle one may be NULL.
fn evaluate(name: &str, mut args: Vec<Typed>, random: &mut StdRng) -> Result<()> {
    let rows: ArrayRef = ScalarValue::from(true).to_array_of_size(3).unwrap();
    let mut columns = vec![("rows".to_owned(), rows)];
    for arg in args.iter_mut().filter(|arg| arg.column_type.is_some()) {
        if random.random() {
            let value = arg.literal().unwrap().clone();
            let null = ScalarValue::try_new_null(&value.data_type()).unwrap();
            let middle = if random.random() { null } else { value.clone() };
            let column = format!("c{}", columns.len());
            arg.expr = col(&column);
            columns.push((
                column,
                ScalarValue::iter_to_array([value.clone(), middle, value]).unwrap(),
            ));
        }
    }
    let Typed { expr, column_type, .. } = scalar(name, args, &Context::default())?;
    let batch = RecordBatch::try_from_iter(columns)?;
    let result = run(&expr, &batch).map_err(from_datafusion)?;
    assert_eq!(result.len(), 3, "{expr}");
    assert!(column_type.is_none_or(|it| it.arrow() == *result.data_type()), "{expr}");
    assert!(expr.is_volatile() || result.slice(0, 1) == result.slice(2, 1), "{expr}");
    Ok(())
}

fn run(expr: &Expr, batch: &RecordBatch) -> datafusion::common::Result<ArrayRef> {
    let schema = DFSchema::try_from(Arc::clone(batch.schema_ref()))?;
    let properties = ExecutionProps::new();
    let context = PhysicalPlanningContext::default();
    create_physical_expr(expr, &schema, &properties, &context)?.evaluate(batch)?.into_array(3)
}

#[test]
fn no_value_causes_a_fault() {
    let lists = awkward_values();
    let mut random = StdRng::seed_from_u64(1);
    let calls = std::env::var("CALLS").map_or(100, |calls| calls.parse().unwrap());
    for function in TOPICS.iter().flat_map(|(_, all)| *all) {
        let counts: Vec<_> = (0..=8).filter(|&count| function.check_count(count).is_ok()).collect();
        for _ in 0..calls {
            let mut list = lists.choose(&mut random).unwrap();
            let mut args = Vec::new();
            for _ in 0..*counts.choose(&mut random).unwrap() {
                args.push(list.choose(&mut random).unwrap().clone());
                list = if random.random() { list } else { lists.choose(&mut random).unwrap() };
            }
            if let Err(error) = evaluate(function.name(), args.clone(), &mut random) {
                assert_ne!(
                    error.kind(),
                    ErrorKind::Internal,
                    "{}{args:?}: {error}",
                    function.name()
                );
            }
        }
    }
}
