//! Compaction. It changes how a table is stored, and never what any kept version holds.
//!
//! It works on a snapshot, beside writers, and touches only the versions of that snapshot:
//!
//! 1. Versions that have expired are dropped.
//! 2. The inline parts of the others are packed into files.
//! 3. The newest version becomes the base, in which small segments are merged and those with many
//!    deleted rows are rewritten.
//!
//! The cost is amortised. A segment is merged only with neighbours of at least half its size, so a
//! row is copied a logarithmic number of times; or it is rewritten once half of it is deleted.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::AsArray;
use foldhash::HashSet;
use snowmelt_types::{Result, Timestamp};

use crate::database::Edit;
use crate::group_commit::Change;
use crate::history::{Base, History, Version};
use crate::part::{Form, Part, Parts};
use crate::read::Reader;
use crate::slice::Slice;
use crate::store::{Shared, Tables, Tuning};
use crate::{Projection, StoredColumn, TableId, ids};

/// Expired history too small to be worth a compaction still goes after this long.
const EXPIRY_DELAY: Duration = Duration::from_secs(3600);

/// Packs stay below this share of a full part, as reading one change decodes its whole pack.
const PACK_FILL: f64 = 0.25;

/// Whether enough has piled up. Looks at a bounded number of versions.
pub(crate) fn is_due(history: &History, keep_from: Timestamp, tuning: &Tuning) -> bool {
    let keep = history.find(keep_from).unwrap_or(history.first);
    has_backlog(history, tuning) || has_expired(history, keep, keep_from, tuning)
}

fn has_backlog(history: &History, tuning: &Tuning) -> bool {
    let steps = || history.steps(history.compacted + 1..=history.last);
    let inline = steps().flat_map(|step| &step.inserts).filter(|slice| slice.part.is_inline());
    let unresolved = steps().flat_map(|step| &step.deletes);
    steps().nth(tuning.backlog_writes - 1).is_some()
        || inline.chain(unresolved).map(Slice::stored_bytes).sum::<u64>() >= tuning.backlog_bytes
}

fn has_expired(history: &History, keep: u64, keep_from: Timestamp, tuning: &Tuning) -> bool {
    if keep == history.first {
        return false;
    }
    let bases = expired_epochs(history, keep).filter_map(|epoch| history.bases.get(&epoch));
    let slices = history.steps(history.first..=keep).flat_map(|step| step.slices());
    let slices = slices.chain(bases.flat_map(|base| &*base.segments));
    keep - history.first >= tuning.backlog_writes as u64
        || keep_from.since(history.version(history.first + 1).at) >= EXPIRY_DELAY
        || slices.map(Slice::stored_bytes).sum::<u64>() >= tuning.backlog_bytes
}

/// The epochs that end before version `keep`.
fn expired_epochs(history: &History, keep: u64) -> impl Iterator<Item = u64> {
    let epoch = |number| history.version(number).epoch;
    (history.first..keep).filter(move |number| epoch(*number) != epoch(number + 1)).map(epoch)
}

/// What a compaction replaces. Its files are already durable.
pub(crate) struct Compaction {
    /// The oldest version to keep.
    first: u64,
    /// The newest version seen.
    last: u64,
    versions: Vec<(u64, Version)>,
    /// By epoch.
    bases: Vec<(u64, Base)>,
}

impl Compaction {
    /// Blocks. Returns `None` if there is nothing to do.
    pub fn prepare(
        shared: &Shared,
        history: &History,
        keep_from: Timestamp,
    ) -> Result<Option<Self>> {
        let first = history.find(keep_from).unwrap_or(history.first);
        let last = history.last;
        if (first, last) == (history.first, history.compacted) {
            return Ok(None);
        }
        let segments = merge(shared, &history.rows(&shared.parts, last)?)?;
        let epoch = history.version(last).epoch;
        let mut bases = vec![(epoch, Base { version: last, segments })];

        // An older epoch that loses its beginning needs a base among the versions that stay.
        let oldest = Version { steps: Vec::new(), ..*history.version(first) };
        if oldest.epoch != epoch
            && history.bases.get(&oldest.epoch).is_none_or(|base| base.version < first)
        {
            let segments = history.rows(&shared.parts, first)?;
            bases.push((oldest.epoch, Base { version: first, segments }));
        }

        let unpacked = first.max(history.compacted) + 1..=last;
        let mut versions: Vec<_> = unpacked.map(|n| (n, history.version(n).clone())).collect();
        pack(shared, &mut versions)?;
        forget_history(&shared.parts, &versions, &bases[0].1);
        versions.push((first, oldest));
        Ok(Some(Self { first, last, versions, bases }))
    }

    /// Applies it to the table as it now is, if that still exists.
    pub fn apply(self, tables: &mut Tables, id: TableId) -> Option<Change> {
        let old = tables.get(&id.0)?.clone();
        let mut new = History::clone(&old);
        new.first = self.first;
        new.compacted = self.last;
        new.resolved = Arc::default();
        for number in old.first..self.first {
            new.versions.remove(&number);
        }
        for epoch in expired_epochs(&old, self.first) {
            new.bases.remove(&epoch);
        }
        new.versions.extend(self.versions.iter().map(|(at, it)| (*at, Arc::new(it.clone()))));
        new.bases.extend(self.bases.clone());
        let new = Arc::new(new);
        tables.insert(id.0, new.clone());
        let save = move |edit: &mut Edit| {
            for (number, version) in &self.versions {
                edit.put_version(id, *number, version)?;
            }
            for (epoch, base) in &self.bases {
                edit.put_base(id, *epoch, base, old.bases.get(epoch))?;
            }
            edit.trim_table(id, &new)
        };
        Some(Change { at: None, writes: Vec::new(), save: Box::new(save) })
    }
}

/// Frees the memory of changes that their readers have most likely had, rather than let them fill
/// the cache. What the base or one of the newest versions names stays.
fn forget_history(parts: &Parts, versions: &[(u64, Version)], base: &Base) {
    const NEWEST: usize = 4;
    fn slices(versions: &[(u64, Version)]) -> impl Iterator<Item = &Slice> {
        versions.iter().flat_map(|(_, version)| &version.steps).flat_map(|step| step.slices())
    }
    let (old, new) = versions.split_at(versions.len().saturating_sub(NEWEST));
    let mut spared: HashSet<_> = slices(new).chain(&*base.segments).map(|it| it.part.id).collect();
    slices(old).filter(|slice| spared.insert(slice.part.id)).for_each(|it| parts.forget(&it.part));
}

/// Slices that are to become one file.
struct Group {
    slices: Vec<Slice>,
    /// Every column that one of them has.
    columns: Vec<StoredColumn>,
    /// The share of a full part.
    fill: f64,
}

impl Group {
    fn of(slice: &Slice, tuning: &Tuning) -> Self {
        let rows = slice.count() as f64 / tuning.part_rows as f64;
        let bytes = slice.decoded_bytes() as f64 / tuning.part_bytes as f64;
        let columns = slice.part.description.columns.clone();
        Self { slices: vec![slice.clone()], columns, fill: rows.max(bytes) }
    }

    /// Only the catalog knows which of a column's two types is the newer, so they stay apart.
    fn agrees_with(&self, other: &Self) -> bool {
        let agree = |ours: &StoredColumn, theirs: &StoredColumn| {
            ours.id != theirs.id || ours.column_type.arrow() == theirs.column_type.arrow()
        };
        self.columns == other.columns
            || self.columns.iter().all(|ours| other.columns.iter().all(|c| agree(ours, c)))
    }

    fn absorb(&mut self, other: Self) {
        for column in other.columns {
            if self.columns.iter().all(|ours| ours.id != column.id) {
                self.columns.push(column);
            }
        }
        self.slices.extend(other.slices);
        self.fill += other.fill;
    }

    /// Its only slice, if that is a file which is good as it is.
    fn as_it_is(&self) -> Option<&Slice> {
        let [slice] = &self.slices[..] else { return None };
        let mostly_live = slice.count() * 2 > slice.range.len();
        (!slice.part.is_inline() && slice.spans_part() && mostly_live).then_some(slice)
    }

    fn should_absorb(&self, next: &Self) -> bool {
        let copied_anyway = self.as_it_is().is_none();
        self.fill.max(next.fill) <= 0.5
            && (copied_anyway || self.fill <= 2.0 * next.fill)
            && self.agrees_with(next)
    }

    fn write(&self, parts: &Parts, form: Form) -> Result<Arc<Part>> {
        let reader = Reader::passing(Projection { columns: self.columns.clone(), row_id: true });
        let mut arrays = reader.gather(parts, &self.slices)?.columns().to_vec();
        let last = self.columns.len();
        arrays[last] = ids::narrowed(arrays[last].as_fixed_size_binary());
        parts.create(form, &self.columns, arrays)
    }
}

/// The same rows in as few inline parts as their columns allow.
pub(crate) fn joined_inline(shared: &Shared, slices: &[Slice]) -> Result<Vec<Slice>> {
    let groups = neighbours(slices, f64::INFINITY, &shared.tuning).into_iter();
    groups.map(|group| group.write(&shared.parts, Form::Inline).map(Slice::whole)).collect()
}

/// Groups slices in their order, each group up to `fill`.
fn neighbours<'a>(
    slices: impl IntoIterator<Item = &'a Slice>,
    fill: f64,
    tuning: &Tuning,
) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for slice in slices {
        let next = Group::of(slice, tuning);
        match groups.last_mut() {
            Some(group) if group.fill + next.fill <= fill && group.agrees_with(&next) => {
                group.absorb(next);
            }
            _ => groups.push(next),
        }
    }
    groups
}

/// Rewrites what is worth it, and keeps the order of the rows.
fn merge(shared: &Shared, segments: &[Slice]) -> Result<Arc<[Slice]>> {
    let mut groups: Vec<Group> = Vec::new();
    for slice in segments {
        let mut group = Group::of(slice, &shared.tuning);
        while let Some(mut before) = groups.pop_if(|before| before.should_absorb(&group)) {
            before.absorb(group);
            group = before;
        }
        groups.push(group);
    }
    let segment = |group: &Group| match group.as_it_is() {
        Some(slice) => Ok(slice.clone()),
        None => group.write(&shared.parts, Form::File).map(Slice::whole),
    };
    groups.iter().map(segment).collect()
}

/// Copies the inline slices of `versions` into files, and points the versions at those.
fn pack(shared: &Shared, versions: &mut [(u64, Version)]) -> Result<()> {
    let steps = versions.iter_mut().flat_map(|(_, version)| &mut version.steps);
    let slices = steps.flat_map(|step| step.deletes.iter_mut().chain(&mut step.inserts));
    let mut inline: Vec<&mut Slice> = slices.filter(|slice| slice.part.is_inline()).collect();

    let groups = neighbours(inline.iter().map(|slice| &**slice), PACK_FILL, &shared.tuning);
    let mut places = inline.iter_mut();
    for group in groups {
        let part = group.write(&shared.parts, Form::File)?;
        let mut start = 0;
        for place in places.by_ref().take(group.slices.len()) {
            let range = start..start + place.count();
            start = range.end;
            **place = Slice::new(part.clone(), range, None);
        }
    }
    Ok(())
}
