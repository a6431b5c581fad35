//! Which tasks of one queue and rank go to which of their preferred hosts.
//!
//! Invariant: the proposal is a maximum matching, in which earlier tasks win. Its cost follows the
//! room that there is, and not the length of the queue.

use super::space::{Search, Space};
use crate::locality::ReplicaMatching;
use crate::model::{HostId, Map, Set};
use crate::support::Key;
use crate::task::keys::{TaskKey, WorkerKey};
use crate::task::ready::{Lines, Queue, Rank, WHOLE_QUEUE};
use crate::task::tasks::Tasks;
use crate::task::workers::Scope;

/// It keeps nothing but its memory between calls.
#[derive(Debug, Default)]
pub(in crate::task) struct HostMatcher(ReplicaMatching);

/// The worker of a host that is being filled. Tasks fill one before the next, so most need no search.
#[derive(Clone, Copy, Default)]
struct Filling {
    worker: Option<WorkerKey>,
    room: u32,
}

impl HostMatcher {
    /// Tasks of `rank`, each with a worker on one of `hosts` that it prefers.
    pub(in crate::task) fn propose(
        &mut self,
        mut lines: Lines<'_>,
        rank: Rank,
        hosts: &[Scope],
        space: Space<'_>,
        tasks: &Tasks,
    ) -> Vec<(TaskKey, WorkerKey)> {
        let search = Search::single(lines.needs, lines.queue.outlook.avoid());

        let room = room_on(hosts.iter().copied(), lines.queue.len(), space, search);
        let pairs = self.solve(&mut lines, rank, hosts, &room, tasks);
        self.seat(pairs, vec![Filling::default(); self.0.loads().len()], (space, search), tasks)
    }

    /// The same on every host, with no look at the hosts' lines.
    pub(in crate::task) fn propose_all(
        &mut self,
        mut lines: Lines<'_>,
        rank: Rank,
        space: Space<'_>,
        tasks: &Tasks,
    ) -> Vec<(TaskKey, WorkerKey)> {
        let search = Search::single(lines.needs, lines.queue.outlook.avoid());
        let (matching, mut all) = (&mut self.0, Vec::new());
        lines.copy_first(Queue::ALL, usize::MAX, rank, &mut all);
        matching.clear();
        all.iter().for_each(|it| _ = matching.add_task(tasks[it.who()].wanted_hosts()));
        let mut fillings = Vec::with_capacity(matching.loads().len());
        matching.solve(|host| {
            let (first, room) = room_on_host(Scope::Host(host), lines.queue.len(), space, search);
            fillings.push(first);
            room
        });
        let pairs = self.pairs(all.into_iter().map(|it| it.who()));
        self.seat(pairs, fillings, (space, search), tasks)
    }

    /// Those of the matching's tasks that have a host.
    fn pairs(&self, tasks: impl Iterator<Item = TaskKey>) -> Vec<(TaskKey, HostId)> {
        tasks.enumerate().filter_map(|(at, task)| Some((task, self.0.host_of(at)?))).collect()
    }

    /// Finds a worker for each pair of the matching. `fillings` go with its hosts.
    fn seat(
        &self,
        mut pairs: Vec<(TaskKey, HostId)>,
        mut fillings: Vec<Filling>,
        (space, search): (Space<'_>, Search<'_>),
        tasks: &Tasks,
    ) -> Vec<(TaskKey, WorkerKey)> {
        favour_heavy_hosts(&mut pairs, &self.0, tasks);

        let on_worker = |(task, host)| {
            let filling = &mut fillings[self.0.position(host)];
            if filling.room == 0 {
                let next = WorkerKey::new(filling.worker.map_or(0, |worker| worker.index() + 1));
                let (worker, room) =
                    space.first_fit(space.fleet.open(Scope::Host(host)).iter_from(next), search)?;
                *filling = Filling { worker: Some(worker), room };
            }
            filling.room -= 1;
            Some((task, filling.worker?))
        };
        pairs.into_iter().filter_map(on_worker).collect()
    }

    /// Looks ever deeper into the hosts' lines, until more tasks could not improve the matching.
    fn solve(
        &mut self,
        lines: &mut Lines<'_>,
        rank: Rank,
        hosts: &[Scope],
        room: &Map<Scope, u32>,
        tasks: &Tasks,
    ) -> Vec<(TaskKey, HostId)> {
        let total: u64 = room.values().map(|&slots| u64::from(slots)).sum();
        let mut depths: Vec<(Scope, usize)> = match lines.queue.len() <= WHOLE_QUEUE * total {
            true => vec![(Queue::ALL, usize::MAX)],
            false => hosts
                .iter()
                .filter_map(|&host| Some((host, *room.get(&host)? as usize + 1)))
                .collect(),
        };
        let (matching, mut candidates, mut seen) = (&mut self.0, Vec::new(), Set::default());
        matching.clear();
        while !depths.is_empty() {
            let (mut found, mut deepest) = (Vec::new(), Vec::new());
            depths.retain(|&(scope, depth)| {
                let start = found.len();
                lines.copy_first(scope, depth, rank, &mut found);
                let has_more = found.len() - start == depth;
                deepest.extend(found.last().filter(|_| has_more).map(|position| position.who()));
                has_more
            });
            found.sort_unstable();
            found.dedup();
            let may_repeat = !candidates.is_empty() || !depths.is_empty();
            for task in found.iter().filter(|it| it.rank() == rank).map(|it| it.who()) {
                if !may_repeat || seen.insert(task) {
                    matching.add_task(tasks[task].wanted_hosts());
                    candidates.push(task);
                }
            }
            if matching.solve(|host| room.get(&Scope::Host(host)).copied().unwrap_or(0)) as u64
                == total
            {
                break;
            }
            // A host with a task left over gains nothing from more: that task would serve as well.
            let left_over = candidates
                .iter()
                .enumerate()
                .filter(|&(number, _)| matching.host_of(number).is_none());
            let left_over = Set::from_iter(left_over.map(|(_, &task)| task));
            let mut deepest = deepest.iter();
            depths.retain(|_| deepest.next().is_some_and(|task| !left_over.contains(task)));
            depths.iter_mut().for_each(|(_, depth)| *depth *= 2);
        }
        self.pairs(candidates.into_iter())
    }
}

/// The first worker on `host` that has room, and how many tasks, up to `most`, could start on them all.
fn room_on_host(host: Scope, most: u64, space: Space<'_>, search: Search<'_>) -> (Filling, u32) {
    let (mut first, mut slots) = (Filling::default(), 0);
    for worker in space.fleet.open(host).iter() {
        let room = space.room(worker, search);
        if slots == 0 {
            first = Filling { worker: Some(worker), room };
        }
        slots = most.min(slots + u64::from(room));
        if slots == most {
            break;
        }
    }
    (first, slots as u32)
}

/// How many could start on each of `hosts` where any could.
fn room_on(
    hosts: impl Iterator<Item = Scope>,
    most: u64,
    space: Space<'_>,
    search: Search<'_>,
) -> Map<Scope, u32> {
    let rooms = hosts.map(|host| (host, room_on_host(host, most, space, search).1));
    rooms.filter(|&(_, slots)| slots > 0).collect()
}

/// Moves tasks with weighted hosts to heavier ones on which `matching` has left room.
fn favour_heavy_hosts(pairs: &mut [(TaskKey, HostId)], matching: &ReplicaMatching, tasks: &Tasks) {
    let mut spare = Vec::from_iter(matching.spare());
    if spare.iter().all(|&slots| slots == 0) {
        return;
    }
    for (task, host) in pairs.iter_mut().filter(|(task, _)| tasks[*task].weighted) {
        let has_room = |&other: &HostId| spare[matching.position(other)] > 0;
        if let Some(better) =
            tasks[*task].wanted_hosts().take_while(|other| other != host).find(has_room)
        {
            spare[matching.position(better)] -= 1;
            spare[matching.position(*host)] += 1;
            *host = better;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::support::Key;
    use crate::task::Task;
    use crate::task::ready::tests::lined_up;
    use crate::task::workers::fleet_of;

    #[test]
    fn a_task_with_a_choice_makes_way_for_one_without() {
        let (mut ready, tasks) =
            lined_up([(Task::new(0), &[0, 1][..]), (Task::new(1), &[0]), (Task::new(2), &[1])]);
        let space =
            Space { fleet: &fleet_of(&[1, 1]), reservation: None, exclusive: false, scaled: false };
        let mut lines = ready.lines(Key::new(0), Key::new(0));
        let (rank, hosts) =
            (lines.first(Queue::ALL).unwrap().rank(), [0, 1].map(|host| Scope::Host(HostId(host))));
        let proposal = HostMatcher::default().propose(lines, rank, &hosts, space, &tasks);
        assert_eq!(
            proposal,
            [(0, 1), (1, 0)].map(|(task, worker)| (Key::new(task), Key::new(worker)))
        );
    }
}
