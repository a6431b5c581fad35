//! Counts what stands in a request's way.

use super::{Books, LiveNode, MAX_UNITS};
use crate::cluster::{ClaimRequest, Obstacle, Refusal};
use crate::model::{Resources, grown};

/// How many requests have their counts kept up to date.
const MOST_KEPT: usize = 8;

/// How some nodes that are alike stand against a request.
#[derive(Clone, Copy, Debug, Default)]
struct Count {
    nodes: u32,
    obstacle: Option<Obstacle>,
    /// The units that each has room for: now, and if it were idle.
    rooms: [u32; 2],
}

impl Count {
    /// If units are `merged`, those after a node's first take only cores.
    fn of(example: &LiveNode, nodes: u32, request: &ClaimRequest, merged: bool) -> Self {
        let units = |room: Result<u64, Obstacle>, free: &Resources| {
            let by_cores = || free.millicores() / request.resources().millicores().max(1);
            let room = room.map_or(0, |room| if merged { by_cores() } else { room });
            room.min(MAX_UNITS.into()) as u32
        };
        let (room, idle_room) = (example.room(request), example.idle_room(request));
        let rooms = [units(room, &example.free), units(idle_room, example.node.resources())];
        Self { nodes, obstacle: room.err(), rooms }
    }

    fn blocked(nodes: u32, obstacle: Obstacle) -> Self {
        Self { nodes, obstacle: Some(obstacle), rooms: [0; 2] }
    }

    fn add_to(self, sum: &mut Refusal) {
        self.obstacle.into_iter().for_each(|it| sum.nodes[it as usize] += self.nodes);
        sum.room += u64::from(self.rooms[0]) * u64::from(self.nodes);
        sum.idle_room += u64::from(self.rooms[1]) * u64::from(self.nodes);
    }

    fn take_from(self, sum: &mut Refusal) {
        self.obstacle.into_iter().for_each(|it| sum.nodes[it as usize] -= self.nodes);
        sum.room -= u64::from(self.rooms[0]) * u64::from(self.nodes);
        sum.idle_room -= u64::from(self.rooms[1]) * u64::from(self.nodes);
    }
}

/// How every group of nodes stands against one request.
#[derive(Debug)]
struct Census {
    request: ClaimRequest,
    merged: bool,
    /// The version of the groups that it counts.
    version: u64,
    by_group: Vec<Count>,
    sum: Refusal,
}

impl Census {
    fn new(books: &Books, request: ClaimRequest, merged: bool) -> Self {
        let (version, by_group, sum) = (books.groups.version(), Vec::new(), Refusal::new(0));
        let mut census = Self { request, merged, version, by_group, sum };
        books.groups().for_each(|(group, _)| census.recount(books, group as u32));
        census
    }

    fn caught_up(mut self, books: &Books) -> Option<Self> {
        let changed = books.groups.changed_since(self.version)?;
        changed.iter().for_each(|&group| self.recount(books, group));
        Some(Self { version: books.groups.version(), ..self })
    }

    fn recount(&mut self, books: &Books, group: u32) {
        let count = books.groups.get(group).map_or_else(Count::default, |group| {
            let (example, nodes) = (books.live(group.earliest().1), group.members.len() as u32);
            Count::of(example, nodes, &self.request, self.merged)
        });
        std::mem::replace(grown(&mut self.by_group, group as usize), count)
            .take_from(&mut self.sum);
        count.add_to(&mut self.sum);
    }
}

/// Those of the latest requests, the newest last. Work that waits is explained again and again,
/// and then only the nodes that have changed need a look.
#[derive(Debug, Default)]
pub(super) struct Censuses(Vec<Census>);

/// The units on the `most` nodes that hold the most: now, and if they were idle.
fn best_rooms(mut counts: Vec<Count>, most: u32) -> [u64; 2] {
    [0, 1].map(|when| {
        counts.sort_unstable_by_key(|count| count.rooms[when]);
        let mut left = most;
        let units = counts.iter().rev().map(|count| {
            let nodes = count.nodes.min(left);
            left -= nodes;
            u64::from(count.rooms[when]) * u64::from(nodes)
        });
        units.sum()
    })
}

impl Books {
    /// Whether the first node would have room for `units` if it were idle. For most requests it
    /// would, and then they need no census to know that they can fit.
    pub(in crate::cluster) fn first_could_hold(&self, request: &ClaimRequest, units: u32) -> bool {
        self.slots().next().is_some_and(|slot| {
            let admitted =
                self.scope(request, request.relax).admits(slot, self.live(slot), request);
            let room = admitted.and_then(|()| self.live(slot).idle_room(request));
            room.is_ok_and(|room| room.min(MAX_UNITS.into()) >= units.into())
        })
    }

    /// With `merge`, units after a node's first take only cores, on at most so many nodes.
    pub(in crate::cluster) fn census(
        &mut self,
        request: &ClaimRequest,
        wanted: u32,
        merge: Option<u32>,
    ) -> Refusal {
        let (scope, merged) = (self.scope(request, request.relax), merge.is_some());
        let (mut sum, counts) = match self.members(&scope) {
            None => self.count_groups(request, merged),
            Some(mut slots) => {
                slots.retain(|&slot| !self.live(slot).draining);
                let count = |&slot: &u32| match scope.admits(slot, self.live(slot), request) {
                    Ok(()) => Count::of(self.live(slot), 1, request, merged),
                    Err(obstacle) => Count::blocked(1, obstacle),
                };
                let (mut sum, counts) = (Refusal::new(0), Vec::from_iter(slots.iter().map(count)));
                counts.iter().for_each(|count| count.add_to(&mut sum));
                sum.nodes[Obstacle::Elsewhere as usize] += self.usable() - slots.len() as u32;
                (sum, counts)
            }
        };
        sum.nodes[Obstacle::Draining as usize] = self.draining;
        let rooms = merge.map_or([sum.room, sum.idle_room], |most| best_rooms(counts, most));
        let [room, idle_room] = rooms.map(|room| room.min(MAX_UNITS.into()));
        Refusal { wanted, room, idle_room, ..sum }
    }

    /// The sum over all usable nodes and, if units are `merged`, the count of each group.
    fn count_groups(&mut self, request: &ClaimRequest, merged: bool) -> (Refusal, Vec<Count>) {
        self.regroup();
        let kept = &mut self.censuses.0;
        let at = kept.iter().position(|it| it.merged == merged && it.request.fits_like(request));
        let known = at.map(|at| kept.remove(at)).and_then(|census| census.caught_up(self));
        let census = known.unwrap_or_else(|| Census::new(self, request.clone(), merged));
        let mut sum = census.sum.clone();
        let mut counts = if merged { census.by_group.clone() } else { Vec::new() };
        for group in self.on_hosts(&request.avoided).filter_map(|slot| self.group_of(slot)) {
            Count { nodes: 1, ..census.by_group[group] }.take_from(&mut sum);
            Count::blocked(1, Obstacle::Avoided).add_to(&mut sum);
            counts.get_mut(group).into_iter().for_each(|count| count.nodes -= 1);
        }
        let kept = &mut self.censuses.0;
        kept.drain(..kept.len().saturating_sub(MOST_KEPT - 1));
        kept.push(census);
        (sum, counts)
    }
}
