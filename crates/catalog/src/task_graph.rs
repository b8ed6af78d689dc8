//! The links between tasks, and the rules for changing them.
//!
//! An edit may leave a cycle or a second root, as in Snowflake. Those are refused when the root is
//! resumed or executed, which also gives an edited graph its next version.

use std::collections::{BTreeMap, BTreeSet};

use snowmelt_types::{Error, Result, Timestamp};

use crate::Catalog;
use crate::object::Id;
use crate::task::{Task, TaskSuspension};

const MAX_TASKS: usize = 1000;
const MAX_LINKS: usize = 100;

/// The tasks that any path joins to one task, as they were when this was made.
pub struct TaskGraph {
    pub tasks: BTreeMap<Id, Task>,
    /// A finalizer counts as its root's child.
    children: BTreeMap<Id, Vec<Id>>,
}

impl TaskGraph {
    pub fn around(catalog: &Catalog, id: Id) -> Self {
        let mut children = BTreeMap::<Id, Vec<Id>>::new();
        for task in catalog.tasks().values() {
            task.parents().for_each(|parent| children.entry(parent).or_default().push(task.id));
        }
        let mut tasks = BTreeMap::new();
        let mut pending = vec![id];
        while let Some(next) = pending.pop() {
            if let Some(task) = catalog.tasks().get(&next)
                && tasks.insert(next, task.clone()).is_none()
            {
                pending.extend(
                    task.parents().chain(children.get(&next).into_iter().flatten().copied()),
                );
            }
        }
        Self { tasks, children }
    }

    pub fn children(&self, id: Id) -> impl Iterator<Item = &Task> {
        self.children.get(&id).into_iter().flatten().filter_map(|child| self.tasks.get(child))
    }

    pub fn finalizer(&self, root: Id) -> Option<&Task> {
        self.children(root).find(|child| child.definition.finalizes.is_some())
    }

    fn roots(&self) -> impl Iterator<Item = &Task> {
        self.tasks.values().filter(|task| task.is_root())
    }

    /// The task, and then all below it, nearest first.
    pub fn descendants(&self, id: Id) -> Vec<Task> {
        self.walk(id, |task| self.children(task.id).map(|child| child.id).collect())
    }

    /// The task, and then all above it.
    pub fn ancestors(&self, id: Id) -> Vec<Task> {
        self.walk(id, |task| task.parents().collect())
    }

    fn walk(&self, id: Id, next: impl Fn(&Task) -> Vec<Id>) -> Vec<Task> {
        let mut found = Vec::from_iter(self.tasks.get(&id).cloned());
        let mut seen = BTreeSet::from([id]);
        let mut place = 0;
        while let Some(task) = found.get(place) {
            let new = next(task).into_iter().filter(|id| seen.insert(*id));
            found.extend(Vec::from_iter(new.filter_map(|id| self.tasks.get(&id).cloned())));
            place += 1;
        }
        found
    }

    /// Checks a graph in which the links of one task are new.
    pub fn check_links(&self, id: Id) -> Result<()> {
        let task = &self.tasks[&id];
        let refuse = |problem: String| Err(Error::invalid(problem));
        if self.tasks.len() > MAX_TASKS {
            return refuse(format!("A task graph can have at most {MAX_TASKS} tasks."));
        }
        if task.definition.after.len() > MAX_LINKS {
            return refuse(format!("A task can have at most {MAX_LINKS} predecessors."));
        }
        for parent in task.parents().filter_map(|id| self.tasks.get(&id)) {
            let name = &parent.object.name;
            let owner = &parent.object.owner;
            if parent.object.parent != task.object.parent {
                return refuse(format!(
                    "The tasks of a graph share a schema, but {name} is in another."
                ));
            }
            if *owner != task.object.owner {
                return refuse(format!(
                    "The tasks of a graph share an owner, but {name} belongs to the role {owner}."
                ));
            }
        }
        for task in self.tasks.values() {
            let name = &task.object.name;
            let children = self.children(task.id);
            let (finalizers, others): (Vec<_>, Vec<_>) =
                children.partition(|child| child.definition.finalizes.is_some());
            if others.len() > MAX_LINKS {
                return refuse(format!(
                    "A task can have at most {MAX_LINKS} children, and {name} has."
                ));
            }
            if task.definition.finalizes.is_some() && !others.is_empty() {
                return refuse(format!("The finalizer {name} cannot have children."));
            }
            if !finalizers.is_empty() && !task.is_root() {
                return refuse(format!(
                    "Only a root task can have a finalizer, and {name} is none."
                ));
            }
            if finalizers.len() > 1 {
                return refuse(format!("The task {name} already has a finalizer."));
            }
        }
        Ok(())
    }

    fn check_runnable(&self) -> Result<()> {
        let roots = Vec::from_iter(self.roots());
        if let [one, other, ..] = roots[..] {
            let one = &one.object.name;
            let other = &other.object.name;
            let problem = format!("The task graph has more than one root: {one} and {other}.");
            return Err(Error::invalid(problem));
        }
        // A task is reached once all its parents are, which one in a cycle never is.
        let mut reached = BTreeSet::new();
        let mut pending = roots;
        while let Some(task) = pending.pop() {
            reached.insert(task.id);
            let is_next = |child: &&Task| child.parents().all(|id| reached.contains(&id));
            pending.extend(self.children(task.id).filter(is_next));
        }
        match self.tasks.values().find(|task| !reached.contains(&task.id)) {
            Some(task) => {
                Err(Error::invalid(format!("The task graph has a cycle at {}.", task.object.name)))
            }
            None => Ok(()),
        }
    }
}

/// Notes a change to the graph around a task, which must not have a started root.
pub fn edit_graph(catalog: &mut Catalog, id: Id) -> Result<TaskGraph> {
    let graph = TaskGraph::around(catalog, id);
    for root in graph.roots() {
        if root.is_started() {
            let name = catalog.name_of(&root.object);
            let problem = format!(
                "Unable to update the graph, since its root task '{name}' is not suspended."
            );
            return Err(Error::invalid(problem)
                .with_code("091421", "22000")
                .with_hint("Suspend the root first, and resume it last."));
        }
        catalog.update_task(root.id, |root| root.is_edited = true);
    }
    Ok(graph)
}

/// Makes a root's graph ready to run.
pub fn commit_graph(catalog: &mut Catalog, root: Id, now: Timestamp) -> Result<()> {
    TaskGraph::around(catalog, root).check_runnable()?;
    if catalog.tasks().get(&root).is_some_and(|root| root.is_edited || root.version == 0) {
        catalog.update_task(root, |root| {
            root.version += 1;
            root.committed_on = Some(now);
            root.is_edited = false;
        });
    }
    Ok(())
}

/// Starts a task and, if `tasks` has more, those after it in the same graph.
pub fn resume_tasks(catalog: &mut Catalog, tasks: &[Task], now: Timestamp) -> Result<()> {
    tasks.iter().try_for_each(|task| crate::Rights::check_runnable(catalog, task))?;
    let (roots, children): (Vec<_>, Vec<_>) =
        tasks.iter().filter(|task| !task.is_started()).partition(|task| task.is_root());
    if let Some(child) = children.first() {
        edit_graph(catalog, child.id)?;
    }
    for root in &roots {
        root.definition.check()?;
        if root.definition.timetable().is_none() && !root.definition.is_triggered() {
            let problem = format!(
                "The task {} needs a SCHEDULE, AFTER, FINALIZE, or a WHEN that tests a stream.",
                root.object.name
            );
            return Err(Error::invalid(problem)
                .with_code("091453", "42601")
                .with_hint("EXECUTE TASK runs it once."));
        }
        commit_graph(catalog, root.id, now)?;
        catalog.task_progress.entry(root.id).or_default().failures = 0;
    }
    for task in children.into_iter().chain(roots) {
        catalog.update_task(task.id, |task| task.resumed_on = Some(now));
    }
    Ok(())
}

/// Removes some of a task's links to its parents. Left with none, it is suspended.
pub fn unlink_task(catalog: &mut Catalog, id: Id, is_cut: impl Fn(Id) -> bool, now: Timestamp) {
    catalog.update_task(id, |task| {
        let was_root = task.is_root();
        task.definition.after.retain(|parent| !is_cut(*parent));
        let reason = match task.definition.finalizes.take_if(|root| is_cut(*root)) {
            Some(_) => TaskSuspension::FinalizerBecameRoot,
            None => TaskSuspension::ChildBecameRoot,
        };
        if task.is_root() && !was_root {
            task.suspend(reason, now);
            task.is_edited = true;
        }
    });
}

/// Cuts a task out of its graph. One on its own may be started.
pub fn detach_task(catalog: &mut Catalog, id: Id, now: Timestamp) -> Result<()> {
    if TaskGraph::around(catalog, id).tasks.len() > 1 {
        for child in edit_graph(catalog, id)?.children(id) {
            unlink_task(catalog, child.id, |parent| parent == id, now);
        }
        unlink_task(catalog, id, |_| true, now);
    }
    Ok(())
}
