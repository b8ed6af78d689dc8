//! The memory limit of a process that is given none.

use std::sync::LazyLock;

use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// That of the machine, or of the process's control group if that is less. None if it is unknown.
static AVAILABLE: LazyLock<Option<usize>> = LazyLock::new(|| {
    let mut system = System::new().ok()?;
    system.refresh_memory();
    let of_group = sysinfo::get_current_pid().ok().and_then(|id| {
        let only = ProcessesToUpdate::Some(&[id]);
        let nothing = ProcessRefreshKind::nothing();
        system.refresh_processes_specifics(only, false, nothing.without_tasks());
        Some(system.process(id)?.cgroup_limits()?.total_memory)
    });
    let known = of_group.into_iter().chain([system.total_memory()]).filter(|bytes| *bytes > 0);
    known.min()?.try_into().ok()
});

/// The rest is for the limit to be passed by a quarter, and for the pages of what is spilled.
pub fn default_memory_limit() -> Option<usize> {
    AVAILABLE.map(|available| available / 4 * 3)
}
