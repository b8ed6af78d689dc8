//! Scalar expressions.

use super::super::data::{KINDS, Kind, literal};
use super::{Generator, Value};

impl Generator<'_> {
    /// Integers are the likeliest, as they join best.
    pub(super) fn kind(&self) -> Kind {
        match self.dice.percent(35) {
            true => Kind::Int,
            false if self.departs(20) => Kind::Variant,
            false => self.dice.pick(&KINDS),
        }
    }

    pub(super) fn number_kind(&self) -> Kind {
        self.dice.pick(&[Kind::Int, Kind::Int, Kind::Decimal, Kind::Float])
    }

    pub(super) fn literal(&self, kind: Kind) -> String {
        literal(self.dice, kind)
    }

    /// A column of this kind, or else a value made from an integer one.
    pub(super) fn column(&self, kind: Kind, columns: &[Value]) -> Value {
        let fitting = Vec::from_iter(columns.iter().filter(|column| column.kind == kind));
        if !fitting.is_empty() {
            // Ids seldom equal anything.
            let first = self.dice.pick(&fitting);
            return if first.sql.ends_with(".id") { self.dice.pick(&fitting) } else { first }
                .clone();
        }
        assert_ne!(kind, Kind::Int, "a source has no integer");
        let int = self.column(Kind::Int, columns).sql;
        let sql = match kind {
            Kind::Decimal => format!("({int} * 0.5)"),
            Kind::Float => format!("CAST({int} AS FLOAT)"),
            Kind::Variant => format!("TO_VARIANT({int})"),
            _ => {
                let (one, other) = (self.literal(kind), self.literal(kind));
                format!("CASE WHEN {int} > 1 THEN {one} WHEN {int} <= 1 THEN {other} END")
            }
        };
        Value { sql, kind }
    }

    /// A column or an expression, with no subquery.
    pub(super) fn value(&self, kind: Kind, columns: &[Value]) -> Value {
        let column = self.column(kind, columns);
        if self.dice.percent(75) {
            return column;
        }
        let (one, other) = (column.sql, self.value(kind, columns).sql);
        let sql = match (self.dice.below(7), kind) {
            // These are not NULL on a padded row, unless they are computed before the join.
            (0, _) => format!("COALESCE({one}, {})", self.literal(kind)),
            (1, _) => {
                let (test, otherwise) = (self.test(columns), self.literal(kind));
                format!("CASE WHEN {test} THEN {one} ELSE {otherwise} END")
            }
            (2, _) => format!("NULLIF({one}, {other})"),
            (_, Kind::Variant) => self.document(&one, &other),
            (6, Kind::Int | Kind::Text) if self.departs(60) => self.extracted(kind, columns),
            (5, Kind::Int) if self.dice.percent(50) => self.reduced(&one, &other, columns),
            (3, Kind::Int) => format!("({one} % {})", self.dice.between(2..=3)),
            (4, Kind::Int) => format!("LENGTH({})", self.column(Kind::Text, columns).sql),
            (3, Kind::Decimal | Kind::Float) => format!("({one} * -2)"),
            (_, Kind::Int | Kind::Decimal | Kind::Float) => {
                format!("({one} {} {other})", self.dice.pick(&["+", "-"]))
            }
            (3 | 4, Kind::Text) => format!("({one} || {other})"),
            (_, Kind::Text) => format!("SUBSTR({one}, 1, 1)"),
            (3, Kind::Time) => {
                let ours = "DATE_TRUNC(hour, CURRENT_TIMESTAMP())::TIMESTAMP";
                let sqlite = "(SELECT strftime('%Y-%m-%d %H:00:00.000', now) FROM clock)";
                format!("COALESCE({one}, {})", self.spell(ours, sqlite))
            }
            (4 | 5, Kind::Time) if self.departs(80) => format!(
                "CONVERT_TIMEZONE('UTC', DATE_TRUNC(day, ({one})::TIMESTAMP_LTZ))::TIMESTAMP_NTZ"
            ),
            (_, Kind::Time) => format!("COALESCE({one}, {other})"),
        };
        Value { sql, kind }
    }

    /// An item of a select list, which may be a subquery or read an enclosing query.
    pub(super) fn item(&self, kind: Kind, columns: &[Value]) -> Value {
        let sql = if self.nests(12) {
            self.scalar_subquery(kind, columns)
        } else if kind == Kind::Int && self.nests(12) {
            format!("CAST({} AS INT)", self.subquery_test(columns))
        } else if !self.outer.is_empty() && self.dice.percent(10) {
            let outer = self.column(kind, &self.dice.pick(&self.outer)).sql;
            format!("COALESCE({}, {outer})", self.column(kind, columns).sql)
        } else {
            return self.value(kind, columns);
        };
        Value { sql, kind }
    }
}
