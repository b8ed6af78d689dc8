//! PIVOT, UNPIVOT and lambdas.

use super::super::data::Kind;
use super::{Generator, Relation, commas};

impl Generator<'_> {
    pub(super) fn pivoted(&self) -> Relation {
        let kind = self.number_kind();
        let source = self.filtered_source();
        let rows = source.select(&self.items(&[Kind::Int, Kind::Int, kind], &source), "");
        let function = self.dice.pick(&["SUM", "MIN", "MAX"]);
        let keys = self.dice.some_of(1..=3, &[0, 1, 2, 3]);
        let listed = commas(keys.iter().zip(1..).map(|(key, at)| format!("{key} AS c{}", at + 2)));
        let names = commas((1..=keys.len()).map(|at| format!("c{} AS c{at}", at + 2)));
        let cases = commas(
            keys.iter()
                .zip(1..)
                .map(|(key, at)| format!("{function}(CASE WHEN c1 = {key} THEN c2 END) AS c{at}")),
        );
        let sql = self.spell(
            format!(
                "SELECT c0, {names} FROM ({}) PIVOT ({function}(c2) FOR c1 IN ({listed}))",
                rows.sql
            ),
            format!("SELECT c0, {cases} FROM ({}) GROUP BY c0", rows.sql),
        );
        Relation { sql, kinds: [vec![Kind::Int], vec![kind; keys.len()]].concat(), rows: rows.rows }
    }

    pub(super) fn unpivoted(&self) -> Relation {
        let kind = self.kind();
        let source = self.within(self.max_rows.div_ceil(2).max(8)).filtered_source();
        let rows = source.select(&self.items(&[Kind::Int, kind, kind], &source), "");
        let (nulls, filter) =
            self.dice.pick(&[("", " WHERE c2 IS NOT NULL"), (" INCLUDE NULLS", "")]);
        let both = "SELECT c0, k AS c1, CASE k WHEN 'C1' THEN c1 ELSE c2 END AS c2";
        let sql = self.spell(
format!("SELECT c0, k AS c1, v AS c2 FROM ({}) UNPIVOT{nulls} (v FOR k IN (c1, c2))", rows.sql),
format!("SELECT * FROM ({both} FROM ({}), (SELECT 'C1' AS k UNION ALL SELECT 'C2')){filter}", rows.sql),
);
        Relation { sql, kinds: vec![Kind::Int, Kind::Text, kind], rows: rows.rows * 2 }
    }

    /// The sum of those of two integers that pass a bound, each with that bound added.
    pub(super) fn reduced(&self, one: &str, other: &str, columns: &[super::Value]) -> String {
        let bound = self.column(Kind::Int, columns).sql;
        let kept = format!("FILTER([{one}, {other}], x INT -> x >= {bound})");
        let term = |item| format!("CASE WHEN {item} >= {bound} THEN {item} + {bound} ELSE 0 END");
        self.spell(
format!("REDUCE(TRANSFORM({kept}, x INT -> x + {bound}), 0, (total INT, x INT) -> total + x)"),
format!("({} + {})", term(one), term(other)),
)
    }
}
