//! LIKE and ILIKE. Snowflake has no escape character unless one is named, while Arrow always takes
//! the backslash, so the pattern is respelt for Arrow.

use datafusion::logical_expr::{Expr, Like};
use snowmelt_types::{ColumnType, Error, Result};

use crate::batch::Writer;
use crate::kernel::kernel;
use crate::{Typed, cast, collation};

pub fn like(
    value: Typed,
    pattern: Typed,
    escape: Option<char>,
    case_insensitive: bool,
) -> Result<Typed> {
    let [value, pattern] = collation::for_search("LIKE", [value, pattern])?;
    let pattern = kernel("LIKE_PATTERN", ColumnType::TEXT, [cast(pattern, ColumnType::TEXT)?])
        .run_with(escape, |batch, &escape| {
            let pattern = batch.texts(0);
            batch.map_text(|row, out| respell(pattern(row), escape, out))
        })?;
    let value = Box::new(cast(value, ColumnType::TEXT)?.expr);
    let like = Like::new(false, value, Box::new(pattern.expr), None, case_insensitive);
    Ok(Typed::new(Expr::Like(like), ColumnType::Boolean))
}

fn respell(pattern: &str, escape: Option<char>, out: &mut Writer) -> Result<()> {
    let dangling =
        || Error::data(format!("LIKE pattern '{pattern}' ends with its escape character"));
    let mut chars = pattern.chars();
    while let Some(next) = chars.next() {
        let is_escaped = Some(next) == escape;
        let next = if is_escaped { chars.next().ok_or_else(dangling)? } else { next };
        if next == '\\' || (is_escaped && matches!(next, '%' | '_')) {
            out.push("\\")?;
        }
        out.push_chars([next])?;
    }
    Ok(())
}
