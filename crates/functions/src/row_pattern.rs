//! Finds the matches of MATCH_RECOGNIZE in one partition.
//!
//! A row comes as the set of symbols whose conditions it meets. Those do not depend on the match, so
//! a choice that has once led nowhere from some row never will. The search remembers such choices,
//! and therefore takes time in proportion to the rows, however the pattern is written.

use snowmelt_types::{ColumnType, Error, Interrupt, Result};

use crate::decimal::WHOLE;
use crate::kernel::kernel;
use crate::variant::{Value, check_items};
use crate::{Typed, cast};

const MAX_STEPS: usize = 50_000;
const MAX_REMEMBERED_CHOICES: usize = 1 << 31;
const MAX_PERMUTED: usize = 6;
/// Enough for the items of the longest array.
const PART_BITS: u32 = 24;

#[derive(Clone, Debug)]
pub enum Pattern {
    Symbol(usize),
    Start,
    End,
    Sequence(Vec<Self>),
    /// The earlier is preferred.
    Either(Vec<Self>),
    Permutation(Vec<Self>),
    Excluded(Box<Self>),
    Repeated {
        pattern: Box<Self>,
        least: usize,
        most: Option<usize>,
        is_greedy: bool,
    },
}

/// Where the search goes on.
#[derive(Clone, Copy, Debug)]
pub enum AfterMatch {
    PastLastRow,
    NextRow,
    First(usize),
    Last(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchedRows {
    OnePerMatch,
    All,
    WithoutEmptyMatches,
    WithUnmatched,
}

/// What is known of a row of a match. Each is NULL where it does not apply.
#[derive(Clone, Copy, Debug)]
pub enum MatchPart {
    /// In its partition, from 1.
    Position,
    Match,
    Sequence,
    /// From 1.
    Symbol,
    /// The others only count towards measures.
    IsShown,
}

impl MatchPart {
    /// Of an element of what [`RowPattern::matches`] gives.
    pub fn of(self, element: Typed) -> Result<Typed> {
        let part = kernel("MATCH_PART", ColumnType::Int, [cast(element, WHOLE)?]);
        part.never_fails_if(true).run_with(self, |batch, part| {
            let packed = batch.fixed(0);
            let shift = *part as u32 * PART_BITS;
            batch.map_fixed(|row| {
                Some(packed(row) >> shift & ((1 << PART_BITS) - 1)).filter(|it| *it > 0)
            })
        })
    }
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Row {
        symbol: usize,
        is_excluded: bool,
    },
    Start,
    End,
    /// Goes on with the next step or with `other`, and with the second if the first fails.
    Choice {
        other: usize,
        prefers_next: bool,
        number: usize,
    },
    Jump(usize),
}

#[derive(Debug)]
pub struct RowPattern {
    steps: Vec<Step>,
    choices: usize,
    after: AfterMatch,
    rows: MatchedRows,
}

impl RowPattern {
    /// One bit of an INT stands for each.
    pub const MAX_SYMBOLS: usize = 63;

    pub fn new(pattern: &Pattern, after: AfterMatch, rows: MatchedRows) -> Result<Self> {
        let mut compiled = Self { steps: Vec::new(), choices: 0, after, rows };
        compiled.add(pattern, false)?;
        let excludes = |step: &Step| matches!(step, Step::Row { is_excluded: true, .. });
        if rows == MatchedRows::WithUnmatched && compiled.steps.iter().any(excludes) {
            return Err(Error::invalid("WITH UNMATCHED ROWS does not go with {- -} in a pattern."));
        }
        Ok(compiled)
    }

    /// From an ARRAY of each row's symbols, one with an element for each row of each match.
    pub fn matches(self, symbols: Typed) -> Result<Typed> {
        kernel("MATCHES", ColumnType::Array, [symbols]).run_with(self, |batch, pattern| {
            let symbols = batch.variants(0);
            batch.map_variant(|row| {
                let all = symbols(row);
                let rows = all.as_list().into_iter().flat_map(|rows| rows.iter());
                let rows = Vec::from_iter(rows.map(|row| row.as_int64().unwrap_or(0)));
                pattern.find_all(&rows).map(Value::Array)
            })
        })
    }

    fn push(&mut self, step: Step) -> Result<usize> {
        if self.steps.len() >= MAX_STEPS {
            let what =
                format!("a pattern of over {MAX_STEPS} steps, with its repetitions written out");
            return Err(Error::unsupported(what));
        }
        self.steps.push(step);
        Ok(self.steps.len() - 1)
    }

    fn push_choice(&mut self, prefers_next: bool) -> Result<usize> {
        self.choices += 1;
        self.push(Step::Choice { other: 0, prefers_next, number: self.choices - 1 })
    }

    /// Points a choice or a jump at the step that is added next.
    fn land(&mut self, from: usize) {
        let here = self.steps.len();
        if let Step::Choice { other: target, .. } | Step::Jump(target) = &mut self.steps[from] {
            *target = here;
        }
    }

    fn add(&mut self, pattern: &Pattern, is_excluded: bool) -> Result<()> {
        let mut exits = Vec::new();
        match pattern {
            &Pattern::Symbol(symbol) => drop(self.push(Step::Row { symbol, is_excluded })?),
            Pattern::Start => drop(self.push(Step::Start)?),
            Pattern::End => drop(self.push(Step::End)?),
            Pattern::Excluded(inner) => self.add(inner, true)?,
            Pattern::Sequence(parts) => {
                parts.iter().try_for_each(|it| self.add(it, is_excluded))?
            }
            Pattern::Permutation(parts) if parts.len() > MAX_PERMUTED => {
                return Err(Error::unsupported(format!("PERMUTE of over {MAX_PERMUTED} patterns")));
            }
            Pattern::Permutation(parts) => {
                let starting_with = |first: usize| {
                    let mut rest = parts.clone();
                    Pattern::Sequence(vec![rest.remove(first), Pattern::Permutation(rest)])
                };
                self.add(
                    &Pattern::Either((0..parts.len()).map(starting_with).collect()),
                    is_excluded,
                )?;
            }
            Pattern::Either(choices) => {
                for (choice, count) in choices.iter().zip(1..) {
                    let fork =
                        (count < choices.len()).then(|| self.push_choice(true)).transpose()?;
                    self.add(choice, is_excluded)?;
                    if let Some(fork) = fork {
                        exits.push(self.push(Step::Jump(0))?);
                        self.land(fork);
                    }
                }
            }
            &Pattern::Repeated { ref pattern, least, most, is_greedy } => {
                for _ in 0..least {
                    // A step of its own counts even a repetition of nothing towards the limit.
                    self.push(Step::Jump(self.steps.len() + 1))?;
                    self.add(pattern, is_excluded)?;
                }
                for _ in least..most.unwrap_or(least + 1) {
                    exits.push(self.push_choice(is_greedy)?);
                    self.add(pattern, is_excluded)?;
                }
                if most.is_none() {
                    self.push(Step::Jump(exits[0]))?;
                }
            }
        }
        exits.into_iter().for_each(|exit| self.land(exit));
        Ok(())
    }

    fn find_all(&self, rows: &[i64]) -> Result<Vec<Value<'static>>> {
        let mut search = Search::new(self, rows)?;
        let mut found = Vec::new();
        let mut emit = |parts: [usize; 5]| {
            let packed = parts.iter().rev().fold(0, |all, part| all << PART_BITS | *part as i128);
            found.push(Value::Fixed(packed, 0));
            check_items(found.len())
        };
        let (mut start, mut number, mut covered) = (0, 0, 0);
        while start < rows.len() {
            if !search.matches_at(start)? {
                if self.rows == MatchedRows::WithUnmatched && start >= covered {
                    emit([start + 1, 0, 0, 0, 1])?;
                }
                start += 1;
                continue;
            }
            number += 1;
            let path = &search.path;
            if path.is_empty() && self.rows != MatchedRows::WithoutEmptyMatches {
                emit([start + 1, number, 0, 0, 1])?;
            }
            for (&(symbol, is_excluded), sequence) in path.iter().zip(1..) {
                let is_shown = match self.rows {
                    MatchedRows::OnePerMatch => sequence == path.len(),
                    _ => !is_excluded,
                };
                emit([start + sequence, number, sequence, symbol + 1, is_shown.into()])?;
            }
            covered = covered.max(start + path.len());
            start += self.skip(path)?;
        }
        Ok(found)
    }

    /// How far after a match's first row the next may start.
    fn skip(&self, path: &[(usize, bool)]) -> Result<usize> {
        let target = match self.after {
            _ if path.is_empty() => Some(1),
            AfterMatch::PastLastRow => Some(path.len()),
            AfterMatch::NextRow => Some(1),
            AfterMatch::First(symbol) => path.iter().position(|row| row.0 == symbol),
            AfterMatch::Last(symbol) => path.iter().rposition(|row| row.0 == symbol),
        };
        match target {
            Some(0) => Err(Error::data("AFTER MATCH SKIP leads to the first row of the match")),
            Some(rows) => Ok(rows),
            None => Err(Error::data("AFTER MATCH SKIP names a symbol that a match has no row of")),
        }
    }
}

struct Search<'a> {
    steps: &'a [Step],
    rows: &'a [i64],
    /// For each row, a bit for each choice that has been made there.
    tried: Vec<u8>,
    bytes_per_row: usize,
    /// The symbol of each row of the last match, and whether the row is excluded.
    path: Vec<(usize, bool)>,
}

impl<'a> Search<'a> {
    fn new(pattern: &'a RowPattern, rows: &'a [i64]) -> Result<Self> {
        if pattern.choices * rows.len() > MAX_REMEMBERED_CHOICES {
            return Err(Error::data("A partition has too many rows for a pattern this large"));
        }
        let bytes_per_row = pattern.choices.div_ceil(8);
        let tried = vec![0; bytes_per_row * (rows.len() + 1)];
        Ok(Self { steps: &pattern.steps, rows, tried, bytes_per_row, path: Vec::new() })
    }

    fn matches_at(&mut self, start: usize) -> Result<bool> {
        Interrupt::check()?;
        let mut pending = vec![(0, start)];
        while let Some((step, row)) = pending.pop() {
            self.path.truncate(row - start);
            if let Some(end) = self.follow(step, row, &mut pending) {
                // The choices along the match have not failed.
                self.tried[start * self.bytes_per_row..(end + 1) * self.bytes_per_row].fill(0);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the preferred way as far as it goes, and gives the row after the match if it is one.
    fn follow(
        &mut self,
        mut at: usize,
        mut row: usize,
        pending: &mut Vec<(usize, usize)>,
    ) -> Option<usize> {
        while let Some(step) = self.steps.get(at) {
            at += 1;
            match *step {
                Step::Row { symbol, is_excluded } => {
                    self.rows.get(row).filter(|symbols| *symbols >> symbol & 1 == 1)?;
                    self.path.push((symbol, is_excluded));
                    row += 1;
                }
                Step::Start => (row == 0).then_some(())?,
                Step::End => (row == self.rows.len()).then_some(())?,
                Step::Jump(target) => at = target,
                Step::Choice { other, prefers_next, number } => {
                    let tried = &mut self.tried[row * self.bytes_per_row + number / 8];
                    (*tried >> (number % 8) & 1 == 0).then_some(())?;
                    *tried |= 1 << (number % 8);
                    let (first, second) = if prefers_next { (at, other) } else { (other, at) };
                    pending.push((second, row));
                    at = first;
                }
            }
        }
        Some(row)
    }
}
