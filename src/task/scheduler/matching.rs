//! Which tasks of one queue and priority go to which of their preferred hosts.

use std::cmp::Reverse;

use super::TaskScheduler;
use crate::model::{HostId, Map, Set};
use crate::task::fleet::{Need, Scope};
use crate::task::queue::Queue;
use crate::task::table::Key;

/// A queue this few times longer than the room is matched whole, not host by host.
const WHOLE_QUEUE: u64 = 4;

impl TaskScheduler {
    /// A maximum matching of the waiting tasks of `rank` to the room on `hosts`, as (task, host).
    pub(super) fn match_hosts(
        &mut self,
        pool: u32,
        queue: usize,
        rank: Reverse<i32>,
        hosts: &[Scope],
    ) -> Vec<(u32, HostId)> {
        let mut room = self.room_on(pool, queue, hosts);
        let total: u64 = room.values().map(|&slots| u64::from(slots)).sum();
        let queue = &mut self.pools[pool].queues[queue];
        // How far into each line to look. A long queue costs no more than the room that there is.
        let mut depths: Vec<(Scope, usize)> = match queue.waiting <= WHOLE_QUEUE * total {
            true => vec![(Queue::ALL, usize::MAX)],
            false => hosts
                .iter()
                .filter_map(|&host| Some((host, *room.get(&host)? as usize + 1)))
                .collect(),
        };
        let (matching, table) = (&mut self.matching, &self.table);
        matching.clear();
        let (mut candidates, mut seen) = (Vec::new(), Set::default());
        while !depths.is_empty() {
            let (mut keys, mut lasts) = (Vec::<Key>::new(), Vec::new());
            depths.retain(|&(scope, depth)| {
                let start = keys.len();
                if let Some(line) = queue.line(scope) {
                    line.copy_first(depth, table.live(), |key| key.rank <= rank, &mut keys);
                }
                let has_more = keys.len() - start == depth;
                lasts.extend(keys.last().filter(|_| has_more).map(|key| key.index));
                has_more
            });
            keys.sort_unstable();
            keys.dedup();
            let repeats = !candidates.is_empty() || !depths.is_empty();
            for key in
                keys.iter().filter(|key| key.rank == rank && (!repeats || seen.insert(key.index)))
            {
                matching.add_task(table.entries[key.index].wanted_hosts());
                candidates.push(key.index);
            }
            let matched = matching.solve(|host| room.get(&Scope::Host(host)).copied().unwrap_or(0));
            if matched as u64 == total {
                break;
            }
            // A host with a task left over gains nothing from more: that task would serve as well.
            let numbered = candidates.iter().enumerate();
            let left_over: Set<u32> = numbered
                .filter(|&(number, _)| matching.host_of(number).is_none())
                .map(|(_, &task)| task)
                .collect();
            let mut lasts = lasts.iter();
            depths.retain(|_| lasts.next().is_some_and(|last| !left_over.contains(last)));
            depths.iter_mut().for_each(|(_, depth)| *depth *= 2);
        }

        let numbered = candidates.into_iter().enumerate();
        let mut pairs: Vec<_> =
            numbered.filter_map(|(number, task)| Some((task, matching.host_of(number)?))).collect();
        for (host, load) in matching.loads().filter(|&(_, load)| load > 0) {
            room.entry(Scope::Host(host)).and_modify(|slots| *slots -= load);
        }
        room.retain(|_, slots| *slots > 0);
        self.favour_heavy_hosts(&mut pairs, room);
        pairs
    }

    /// How many of a queue's tasks could start on each of `hosts`, where any could.
    fn room_on(&self, pool: u32, queue: usize, hosts: &[Scope]) -> Map<Scope, u32> {
        let pool = &self.pools[pool];
        let Some((shape, queue)) = pool.queues.get_index(queue) else {
            return Map::default();
        };
        let need = Need::of_queue((shape, queue));
        let room = |&host: &Scope| {
            let mut slots = 0;
            for &worker in pool.fleet.open(host) {
                slots = queue.waiting.min(slots + u64::from(pool.fleet.room(worker, need)));
                if slots == queue.waiting {
                    break;
                }
            }
            (slots > 0).then_some((host, slots as u32))
        };
        hosts.iter().filter_map(room).collect()
    }

    /// Moves tasks with weighted hosts to heavier ones that have `spare` room.
    fn favour_heavy_hosts(&self, pairs: &mut [(u32, HostId)], mut spare: Map<Scope, u32>) {
        if spare.is_empty() {
            return;
        }
        for (task, host) in pairs.iter_mut().filter(|(task, _)| self.table.entries[*task].weighted)
        {
            let mut heavier =
                self.table.entries[*task].wanted_hosts().take_while(|other| other != host);
            let has_room =
                |&other: &HostId| spare.get(&Scope::Host(other)).is_some_and(|&slots| slots > 0);
            if let Some(better) = heavier.find(has_room) {
                drop(heavier);
                spare.entry(Scope::Host(better)).and_modify(|slots| *slots -= 1);
                *spare.entry(Scope::Host(*host)).or_default() += 1;
                *host = better;
            }
        }
    }
}
