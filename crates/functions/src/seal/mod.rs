//! Sealed expressions, which keep the cost of planning linear in a statement's text.
//!
//! DataFusion holds an expression as a tree. Each use of an alias copies one, and several of its rules
//! cost the cube of a tree's height or more. So an expression that grows large is *sealed*: it becomes
//! one call, whose arguments are the columns that it reads. Behind the call is a graph in which each
//! value stands once. Copying the call is cheap, and sealing it again only adds to the graph.
//!
//! Sealing changes neither a value nor the rows that fail. A subquery, a random value or a reading of
//! the clock stays outside as an argument, where later steps find it. It is therefore computed for every
//! row, also for those whose branch does not need it.

mod graph;
mod program;

use std::collections::HashMap;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

use self::graph::{Builder, Node, is_leaf};
use self::program::Program;
use crate::Typed;

/// DataFusion takes time that is exponential in how many CASEs stand within each other.
pub const MAX_NESTED_CASES: usize = 6;

const MAX_COPIED_SUBQUERIES: usize = 8;

/// How large an expression is, with each sealed part as one term.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub terms: usize,
    pub height: usize,
    /// How many CASEs stand within each other.
    pub cases: usize,
    sealed_parts: usize,
    /// Each becomes a join, unless it is sealed with its copies.
    subqueries: usize,
    /// Whether it has a subquery, a random value or a reading of the clock.
    pub has_context: bool,
}

impl Size {
    pub fn of(expr: &Expr) -> Self {
        let is_context = is_leaf(expr) && expr.try_as_col().is_none();
        let mut size = Self { terms: 1, has_context: is_context, ..Self::default() };
        let is_sealed = Sealed::of(expr).is_some();
        let _never_fails = expr.apply_children(|child| {
            let child = Self::of(child);
            size.terms += if is_sealed { child.terms - 1 } else { child.terms };
            size.height = size.height.max(child.height + 1);
            size.cases = size.cases.max(child.cases);
            size.sealed_parts += child.sealed_parts;
            size.subqueries += child.subqueries;
            size.has_context |= child.has_context;
            Ok(TreeNodeRecursion::Continue)
        });
        size.subqueries += usize::from(matches!(expr, Expr::ScalarSubquery(_) | Expr::Exists(_)));
        size.cases += usize::from(matches!(expr, Expr::Case(_)));
        size.sealed_parts += usize::from(is_sealed);
        size
    }
}

impl Typed {
    /// Seals the value if it is too large to copy.
    pub fn for_copying(self) -> Self {
        let size = Size::of(&self.expr);
        let most = if self.is_better_open(size) { 512 } else { 128 };
        self.sealed_if(size.terms > most || size.subqueries > MAX_COPIED_SUBQUERIES)
    }

    /// Seals the value if it is too deep to build on, or would compute a sealed part twice.
    pub fn for_nesting(self) -> Self {
        let size = Size::of(&self.expr);
        let is_too_large = match self.is_better_open(size) {
            true => size.height > 200 || size.cases > 10,
            false => size.height > 32 || size.sealed_parts > 1 || size.cases > MAX_NESTED_CASES,
        };
        self.sealed_if(is_too_large)
    }

    /// Joins, row ids and filters on the clock are found by a condition's shape, and a CASE keeps a
    /// subquery from failing on rows that do not need it.
    fn is_better_open(&self, size: Size) -> bool {
        size.has_context
            || matches!(self.expr, Expr::BinaryExpr(_) | Expr::Not(_) | Expr::InList(_))
    }

    pub fn sealed_if(self, is_due: bool) -> Self {
        match self.column_type.filter(|_| is_due) {
            Some(column_type) => Self { expr: seal(self.expr, column_type.arrow()), ..self },
            None => self,
        }
    }
}

/// One call with the value of `expr`. Its AND and OR evaluate their right side only where it matters.
pub fn seal(expr: Expr, result: DataType) -> Expr {
    Sealed::call(Builder::default().node(expr), result)
}

/// Replaces the parts of `expr` that equal a key, however the two happen to be sealed. It does nothing
/// where nothing is sealed, since plain equality serves there.
pub fn replace_across_seals(expr: Expr, replacements: &[(&Expr, &Expr)]) -> Result<Expr> {
    let has_seal = |expr: &Expr| Size::of(expr).sealed_parts > 0;
    if !has_seal(&expr) && !replacements.iter().any(|(key, _)| has_seal(key)) {
        return Ok(expr);
    }
    let mut builder = Builder::default();
    let mut values = HashMap::new();
    let mut nodes = HashMap::new();
    for (key, value) in replacements {
        let digest = builder.node(Expr::clone(key)).digest;
        values.insert(digest, *value);
        nodes.insert(digest, builder.node(Expr::clone(value)));
    }
    let replace = |part: Expr| {
        let is_value =
            !matches!(part, Expr::Alias(_) | Expr::WindowFunction(_) | Expr::AggregateFunction(_));
        if !is_value {
            return Ok(Transformed::no(part));
        }
        let node = builder.node(part.clone());
        let replaced = match (values.get(&node.digest), Sealed::of(&part)) {
            (Some(value), _) => Expr::clone(value),
            (None, Some(sealed)) => Sealed::call(node.replaced(&mut nodes), sealed.result.clone()),
            (None, None) => return Ok(Transformed::no(part)),
        };
        Ok(Transformed::new(replaced, true, TreeNodeRecursion::Jump))
    };
    expr.transform_down(replace).data()
}

struct Sealed {
    root: Arc<Node>,
    /// What each argument stands for in the graph.
    leaves: Vec<Arc<Node>>,
    result: DataType,
    signature: Signature,
    /// Made at the first call, which brings the arguments' types.
    program: OnceLock<Program>,
}

impl Sealed {
    fn of(expr: &Expr) -> Option<&Self> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref()
    }

    fn call(root: Arc<Node>, result: DataType) -> Expr {
        let leaves = root.leaves();
        let args = Vec::from_iter(leaves.iter().map(|leaf| leaf.expr.clone()));
        let arity = match args.len() {
            0 => TypeSignature::Nullary,
            count => TypeSignature::Any(count),
        };
        let signature = Signature::new(arity, Volatility::Immutable);
        let sealed = Self { root, leaves, result, signature, program: OnceLock::new() };
        ScalarUDF::new_from_impl(sealed).call(args)
    }
}

impl ScalarUDFImpl for Sealed {
    fn name(&self) -> &str {
        "EXPRESSION"
    }

    /// DataFusion finds an aggregate's outputs by name, so unequal calls need unequal names.
    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let args = Vec::from_iter(args.iter().map(|arg| arg.schema_name().to_string()));
        Ok(format!("{self:?}({})", args.join(", ")))
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let types = Vec::from_iter(call.args.iter().map(ColumnarValue::data_type));
        // The optimiser tries expressions out with untyped NULLs in place of their columns.
        let trial = OnceLock::new();
        let kept = if types.iter().any(DataType::is_null) { &trial } else { &self.program };
        let program = match kept.get() {
            Some(program) => program,
            None => {
                let program = Program::new(&self.root, &self.leaves, types)?;
                kept.get_or_init(|| program)
            }
        };
        let args = call.args.into_iter().map(|arg| arg.into_array(call.number_rows));
        let values = program.run(&args.collect::<Result<Vec<_>>>()?, call.number_rows)?;
        ColumnarValue::Array(values).cast_to(&self.result, None)
    }
}

impl fmt::Debug for Sealed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EXPRESSION[{:032x}]", self.root.digest)
    }
}

impl PartialEq for Sealed {
    fn eq(&self, other: &Self) -> bool {
        self.root.digest == other.root.digest
    }
}

impl Eq for Sealed {}

impl Hash for Sealed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.root.digest.hash(state);
    }
}
