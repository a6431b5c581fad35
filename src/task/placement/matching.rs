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
        if let [host] = *hosts {
            return fill_host(lines, rank, host, (space, search));
        }
        let room = room_on(hosts.iter().copied(), lines.queue.len(), space, search);
        let pairs = self.solve(&mut lines, rank, hosts, &room, tasks);
        self.seat(pairs, room, (space, search), tasks)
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
        let hosts = matching.loads().map(|(host, _)| Scope::Host(host));
        let room = room_on(hosts, lines.queue.len(), space, search);
        matching.solve(|host| room.get(&Scope::Host(host)).copied().unwrap_or(0));
        let pairs = self.pairs(all.into_iter().map(|it| it.who()));
        self.seat(pairs, room, (space, search), tasks)
    }

    /// Those of the matching's tasks that have a host.
    fn pairs(&self, tasks: impl Iterator<Item = TaskKey>) -> Vec<(TaskKey, HostId)> {
        tasks.enumerate().filter_map(|(at, task)| Some((task, self.0.host_of(at)?))).collect()
    }

    /// Finds a worker for each pair of the matching, which was made for `room`.
    fn seat(
        &self,
        mut pairs: Vec<(TaskKey, HostId)>,
        mut room: Map<Scope, u32>,
        (space, search): (Space<'_>, Search<'_>),
        tasks: &Tasks,
    ) -> Vec<(TaskKey, WorkerKey)> {
        for (host, load) in self.0.loads().filter(|&(_, load)| load > 0) {
            room.entry(Scope::Host(host)).and_modify(|slots| *slots -= load);
        }
        room.retain(|_, slots| *slots > 0);
        favour_heavy_hosts(&mut pairs, room, tasks);

        // Tasks fill one worker of a host before the next, so most need no search.
        let mut filling = Map::<HostId, (WorkerKey, Option<(WorkerKey, u32)>)>::default();
        let on_worker = |(task, host)| {
            let (after, current) = filling.entry(host).or_insert((WorkerKey::new(0), None));
            if current.is_none_or(|(_, room)| room == 0) {
                *current =
                    space.first_fit(space.fleet.open(Scope::Host(host)).iter_from(*after), search);
            }
            let (worker, room) = current.as_mut()?;
            (*after, *room) = (WorkerKey::new(worker.index() + 1), *room - 1);
            Some((task, *worker))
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

/// With only one host, as when one task has ended, there is nothing to match: its line goes in order.
fn fill_host(
    mut lines: Lines<'_>,
    rank: Rank,
    host: Scope,
    (space, search): (Space<'_>, Search<'_>),
) -> Vec<(TaskKey, WorkerKey)> {
    let (room, mut first) = (room_on_host(host, lines.queue.len(), space, search), Vec::new());
    lines.copy_first(host, room as usize, rank, &mut first);
    let seats_of = |worker| std::iter::repeat_n(worker, space.room(worker, search) as usize);
    let seats = space.fleet.open(host).iter().flat_map(seats_of);
    first.into_iter().filter(|it| it.rank() == rank).map(|it| it.who()).zip(seats).collect()
}

/// How many tasks, up to `most`, could start on `host`.
fn room_on_host(host: Scope, most: u64, space: Space<'_>, search: Search<'_>) -> u32 {
    let mut slots = 0;
    for worker in space.fleet.open(host).iter() {
        slots = most.min(slots + u64::from(space.room(worker, search)));
        if slots == most {
            break;
        }
    }
    slots as u32
}

/// The same for each of `hosts` where any could.
fn room_on(
    hosts: impl Iterator<Item = Scope>,
    most: u64,
    space: Space<'_>,
    search: Search<'_>,
) -> Map<Scope, u32> {
    let rooms = hosts.map(|host| (host, room_on_host(host, most, space, search)));
    rooms.filter(|&(_, slots)| slots > 0).collect()
}

/// Moves tasks with weighted hosts to heavier ones that have `spare` room.
fn favour_heavy_hosts(pairs: &mut [(TaskKey, HostId)], mut spare: Map<Scope, u32>, tasks: &Tasks) {
    if spare.is_empty() {
        return;
    }
    for (task, host) in pairs.iter_mut().filter(|(task, _)| tasks[*task].weighted) {
        let has_room =
            |&other: &HostId| spare.get(&Scope::Host(other)).is_some_and(|&slots| slots > 0);
        let better = tasks[*task].wanted_hosts().take_while(|other| other != host).find(has_room);
        if let Some(better) = better {
            spare.entry(Scope::Host(better)).and_modify(|slots| *slots -= 1);
            *spare.entry(Scope::Host(*host)).or_default() += 1;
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
