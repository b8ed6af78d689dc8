//! Removes the parts that nothing refers to. It has a thread of its own, because the last
//! reference may be dropped anywhere, and removing blocks.

use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use snowmelt_types::Result;
use tokio::sync::oneshot;

use crate::cache::Cache;
use crate::database::Edit;
use crate::disk::{Disk, failed};
use crate::part::Form;

pub(crate) type Chores = mpsc::Sender<Chore>;

pub(crate) enum Chore {
    Discard(Discarded),
    /// Answers once the earlier chores are done.
    Report(oneshot::Sender<()>),
    /// Later chores are ignored: they come from the state itself being dropped.
    Stop,
}

pub(crate) struct Discarded {
    pub id: u64,
    pub form: Form,
    /// The database may have a row for it.
    pub named: bool,
    /// How many of its columns the cache may hold.
    pub slots: usize,
}

pub(crate) fn start(
    disk: Arc<Disk>,
    cache: Arc<Cache>,
    chores: mpsc::Receiver<Chore>,
) -> Result<JoinHandle<()>> {
    let thread = thread::Builder::new().name("snowmelt-janitor".into());
    thread.spawn(move || work(&disk, &cache, &chores)).map_err(|e| failed("start a thread", e))
}

fn work(disk: &Disk, cache: &Cache, chores: &mpsc::Receiver<Chore>) {
    let mut parts = Vec::new();
    let mut stopped = false;
    while !stopped && let Ok(first) = chores.recv() {
        let mut reports = Vec::new();
        for chore in [first].into_iter().chain(chores.try_iter()) {
            match chore {
                Chore::Discard(part) => {
                    (0..part.slots).for_each(|slot| cache.remove((part.id, slot)));
                    parts.push(part);
                }
                Chore::Report(report) => reports.push(report),
                Chore::Stop => {
                    stopped = true;
                    break;
                }
            }
        }
        remove(disk, &mut parts);
        for report in reports {
            let _ = report.send(());
        }
    }
}

/// Leaves in `parts` those that have to be tried again.
///
/// A commit that failed may yet be on disk, until another succeeds. So a file that any commit
/// named goes only after the transaction here.
fn remove(disk: &Disk, parts: &mut Vec<Discarded>) {
    let named: Vec<u64> = parts.iter().filter(|part| part.named).map(|part| part.id).collect();
    if !named.is_empty() {
        match Edit::run(disk, |edit| edit.remove_parts(&named)) {
            Ok(()) => parts.iter_mut().for_each(|part| part.named = false),
            Err(error) => tracing::warn!(%error, "could not remove unused parts"),
        }
    }
    let is_removed = |part: &Discarded| {
        let warn = |error: &_| tracing::warn!(%error, "could not remove an unused file");
        part.form == Form::Inline || disk.remove_file(part.id).inspect_err(warn).is_ok()
    };
    parts.retain(|part| part.named || !is_removed(part));
}
