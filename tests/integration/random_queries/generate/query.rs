//! The shapes of a whole query: plain, limited, combined, shared and recursive.

use super::super::data::Kind;
use super::super::order::SortKey;
use super::{Generator, Relation, Source, Value, column_names, commas, list};

impl Generator<'_> {
    /// With an order for its rows.
    pub(super) fn statement(&self, may_fail: bool) -> (Relation, Vec<SortKey>) {
        let relation = match self.has_ties {
            _ if may_fail => self.fallible(),
            false if self.dice.percent(8) => return self.combined_orders(),
            true if self.dice.percent(60) => self.windowed(),
            true if self.dice.percent(50) => self.limited(&self.kinds(), 5),
            _ => self.query(),
        };
        let columns = relation.kinds.iter().enumerate().filter(|(_, kind)| **kind != Kind::Variant);
        let keys = columns.map(|(column, _)| SortKey { column, direction: self.direction() });
        let order = self.dice.some_of(0..=3, &Vec::from_iter(keys));
        (relation, order)
    }

    /// Its first column is an integer.
    pub(super) fn query(&self) -> Relation {
        match self.dice.below(100) {
            0..9 => self.plain(&self.kinds()),
            9..11 => self.pivoted(),
            11..13 => self.unpivoted(),
            13..18 => self.joined_and_grouped(),
            18..23 => self.unpacked(),
            23..26 => self.resorted(),
            26..28 => self.regrouped(),
            28..31 => self.beside_their_total(),
            31..46 => self.grouped(),
            46..70 => self.windowed(),
            70..78 => self.limited(&self.kinds(), self.dice.pick(&[0, 1, 1, 2, 3, 5, 9, 20])),
            78..90 => self.combined(&self.kinds()),
            90..95 => self.shared(),
            _ => self.recursive(),
        }
    }

    /// A query with these columns.
    pub(super) fn query_of(&self, kinds: &[Kind]) -> Relation {
        match self.dice.below(10) {
            0 | 1 => self.limited(kinds, 1 + self.dice.below(3)),
            2 | 3 => self.combined(kinds),
            _ => self.plain(kinds),
        }
    }

    pub(super) fn kinds(&self) -> Vec<Kind> {
        [vec![Kind::Int], self.dice.several(0..=2, || self.kind())].concat()
    }

    pub(super) fn items(&self, kinds: &[Kind], source: &Source) -> Vec<Value> {
        kinds.iter().map(|&kind| self.item(kind, &source.columns)).collect()
    }

    fn plain(&self, kinds: &[Kind]) -> Relation {
        let source = self.filtered_source();
        let mut relation = source.select(&self.items(kinds, &source), "");
        relation.sql.insert_str("SELECT".len(), self.dice.perhaps(15, " DISTINCT"));
        relation
    }

    pub(super) fn limited(&self, kinds: &[Kind], limit: usize) -> Relation {
        let source = self.filtered_source();
        let mut keys = Vec::new();
        if self.has_ties || self.dice.percent(50) {
            keys.push(self.dice.pick(&source.columns).sql);
        }
        if !self.has_ties {
            keys.extend((1..=kinds.len()).map(|position| position.to_string()));
        }
        let order = commas(keys.iter().map(|key| self.sort_term(key)));
        let offset = self.dice.pick(&["", "", "", " OFFSET 1", " OFFSET 3"]);
        let clauses = format!(" ORDER BY {order} LIMIT {limit}{offset}");
        let relation = source.select(&self.items(kinds, &source), &clauses);
        Relation { rows: limit.clamp(1, source.rows), ..relation }
    }

    fn combined(&self, kinds: &[Kind]) -> Relation {
        let half = self.within(self.max_rows / 2);
        let (left, right) = (half.plain(kinds), half.plain(kinds));
        let operator = self.dice.pick(&["UNION", "EXCEPT", "INTERSECT"]);
        let all = self.dice.perhaps(50, " ALL");
        let sql = if self.is_sqlite && operator != "UNION" && !all.is_empty() {
            // SQLite has only the set forms, so the copies of a row are numbered.
            let names = column_names(kinds.len());
            let [left, right] = [&left.sql, &right.sql].map(|rows| {
                format!("SELECT *, ROW_NUMBER() OVER (PARTITION BY {names}) FROM ({rows})")
            });
            format!("SELECT {names} FROM ({left} {operator} {right})")
        } else {
            format!("{} {operator}{all} {}", left.sql, right.sql)
        };
        let rows = left.rows + if operator == "UNION" { right.rows } else { 0 };
        Relation { sql, rows, ..left }
    }

    /// A CTE that is read twice or more.
    fn shared(&self) -> Relation {
        let definition = self.within(self.max_rows.isqrt() * 3 / 2).query();
        let cte = Relation { sql: self.name("shared"), ..definition };
        let mut body = self.clone();
        body.ctes.push(cte.clone());
        let mut source = body.join_with(self.named(&cte), self.named(&cte));
        source.sql += &body.filter(&source.columns);
        let rows = source.select(&body.items(&self.kinds(), &source), "");
        Relation { sql: format!("WITH {} AS ({}) {}", cte.sql, definition.sql, rows.sql), ..rows }
    }

    /// A linear recursion, whose last column counts the steps and bounds them.
    fn recursive(&self) -> Relation {
        let kinds = self.kinds();
        // A correlated recursion is refused, so only what reads it may be correlated.
        let alone = Self { outer: Vec::new(), ctes: Vec::new(), ..self.within(8) };
        let start = alone.filtered_source();
        let zero = Value { sql: "0".into(), kind: Kind::Int };
        let anchor = start.select(&[alone.items(&kinds, &start), vec![zero]].concat(), "");
        let mut cte = Relation { sql: self.name("walk"), ..anchor.clone() };

        let mut from = self.named(&cte);
        let depth = from.columns.pop().unwrap().sql;
        let mut steps = self.dice.between(1..=3);
        cte.rows *= 3;
        if cte.rows * 3 <= self.max_rows && self.dice.percent(80) {
            let edges = self.small_table();
            let condition = self.equality(&from.columns, &edges.columns);
            from.sql = format!("{} JOIN {} ON {condition}", from.sql, edges.sql);
            from.columns.extend(edges.columns);
            cte.rows *= 3;
        } else {
            steps = steps.min(2);
        }
        let values = Vec::from_iter(kinds.iter().map(|&kind| self.value(kind, &from.columns)));
        let mut step = format!("SELECT {}, {depth} + 1 FROM {}", list(&values), from.sql);
        step += &format!(" WHERE {depth} < {steps}");
        if self.dice.percent(30) {
            step += &format!(" AND {}", self.test(&from.columns));
        }
        let (name, names) = (&cte.sql, column_names(cte.kinds.len()));
        let body = format!("{} UNION ALL {step}", anchor.sql);
        let walk = self.named(&cte);
        let rows = walk.select(&walk.columns, &self.filter(&walk.columns));
        Relation {
            sql: format!("WITH RECURSIVE {name} ({names}) AS ({body}) {}", rows.sql),
            ..rows
        }
    }
}
