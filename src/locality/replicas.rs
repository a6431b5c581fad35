//! A maximum matching of tasks to the hosts that hold their data.

use crate::model::{HostId, grown};

const NONE: u32 = u32::MAX;

/// Gives as many tasks as possible a slot on one of their replica hosts.
///
/// Where not all fit, earlier tasks win. A task may be moved to another of its replicas to make
/// room, but it never loses its slot to a later one.
///
/// ```
/// use wharfinger::Topology;
/// use wharfinger::locality::ReplicaMatching;
///
/// let mut topology = Topology::new();
/// let (a, b) = (topology.add_host(&"a".into())?, topology.add_host(&"b".into())?);
/// let mut matching = ReplicaMatching::new();
/// let flexible = matching.add_task([a, b]);
/// let fixed = matching.add_task([a]);
///
/// assert_eq!(matching.solve(|_host| 1), 2);
/// assert_eq!((matching.host_of(flexible), matching.host_of(fixed)), (Some(b), Some(a)));
/// # Ok::<(), wharfinger::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ReplicaMatching {
    tasks: Vec<Task>,
    /// The replicas of all tasks, as indexes into `hosts`.
    replicas: Vec<u32>,
    hosts: Vec<Host>,
    /// By host id: one more than its index in `hosts`, or 0.
    index: Vec<u32>,
    frontier: Vec<u32>,
    search: u32,
    matched: usize,
}

#[derive(Clone, Copy, Debug)]
struct Task {
    replicas: (u32, u32),
    host: u32,
    /// The neighbours in its host's list of tasks.
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy, Debug)]
struct Host {
    id: HostId,
    capacity: u32,
    load: u32,
    /// Tasks that name this host and have not had their turn.
    waiting: u32,
    first_task: u32,
    /// The last search that reached it, or `NONE` once no search can get room from it.
    seen: u32,
    /// The task that would move here in that search.
    via: u32,
}

impl Host {
    /// Least for an open container, else for one that will fill, else for the host that has least
    /// and that others need least.
    #[inline]
    fn cost(&self, group: u32) -> u128 {
        let opens = group == 1 || self.load.is_multiple_of(group);
        let parts = [opens.into(), group - self.waiting.min(group), self.load, self.waiting];
        parts.into_iter().fold(0, |cost, part: u32| cost << 32 | u128::from(part))
    }

    /// In 256ths. Filling first the hosts that few tasks could fill leaves few long searches.
    #[inline]
    fn rivals_for_a_slot(&self) -> u128 {
        (self.waiting.saturating_mul(256) / (self.capacity - self.load)).into()
    }
}

impl ReplicaMatching {
    /// A matching with no tasks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Forgets the tasks and keeps the memory.
    pub fn clear(&mut self) {
        self.hosts.drain(..).for_each(|host| self.index[host.id.index()] = 0);
        self.tasks.clear();
        self.replicas.clear();
        self.matched = 0;
    }

    /// Adds a task, and returns its number. Numbers count up from 0.
    pub fn add_task(&mut self, replicas: impl IntoIterator<Item = HostId>) -> usize {
        let start = self.replicas.len() as u32;
        for id in replicas {
            let place = grown(&mut self.index, id.index());
            if *place == 0 {
                self.hosts.push(Host {
                    id,
                    capacity: 0,
                    load: 0,
                    waiting: 0,
                    first_task: NONE,
                    seen: 0,
                    via: NONE,
                });
                *place = self.hosts.len() as u32;
            }
            self.replicas.push(*place - 1);
        }
        let replicas = (start, self.replicas.len() as u32);
        self.tasks.push(Task { replicas, host: NONE, previous: NONE, next: NONE });
        self.tasks.len() - 1
    }

    /// Matches the tasks to hosts that have `slots(host)` slots each, and returns how many have one.
    /// It may be called again with more slots or tasks, and then keeps the slots that it gave.
    pub fn solve(&mut self, slots: impl FnMut(HostId) -> u32) -> usize {
        self.solve_in_groups(1, slots)
    }

    /// The host that `task` was given.
    pub fn host_of(&self, task: usize) -> Option<HostId> {
        Some(self.hosts.get(self.tasks.get(task)?.host as usize)?.id)
    }

    /// Each host that a task names, with the number of tasks that it was given.
    pub fn loads(&self) -> impl ExactSizeIterator<Item = (HostId, u32)> {
        self.hosts.iter().map(|host| (host.id, host.load))
    }

    /// The position of a host among the [`loads`](Self::loads). Some task names it.
    pub(crate) fn position(&self, host: HostId) -> usize {
        self.index[host.index()] as usize - 1
    }

    /// In the same order, how many slots each host had left at the end of the last solving.
    pub(crate) fn spare(&self) -> impl Iterator<Item = u32> {
        self.hosts.iter().map(|host| host.capacity - host.load)
    }

    /// As [`solve`](Self::solve), where slots come in containers of `group` each, and as few
    /// containers as is easy to find should be opened.
    pub fn solve_in_groups(&mut self, group: u32, mut slots: impl FnMut(HostId) -> u32) -> usize {
        let mut room = 0u64;
        for host in &mut self.hosts {
            host.capacity = slots(host.id).max(host.load);
            (host.waiting, host.seen) = (0, 0);
            room += u64::from(host.capacity - host.load);
        }
        if room == 0 {
            return self.matched;
        }
        self.search = 0;
        let is_tight = group <= 1 && (self.tasks.len() - self.matched) as u64 >= room;
        for task in self.tasks.iter().filter(|task| task.host == NONE) {
            for &host in &self.replicas[task.replicas.0 as usize..task.replicas.1 as usize] {
                self.hosts[host as usize].waiting += 1;
            }
        }
        for task in 0..self.tasks.len() as u32 {
            if room > 0
                && self.tasks[task as usize].host == NONE
                && self.place(task, group.max(1), is_tight)
            {
                self.matched += 1;
                room -= 1;
            }
        }
        self.matched
    }

    fn replicas_of(&self, task: u32) -> std::ops::Range<usize> {
        let (start, end) = self.tasks[task as usize].replicas;
        start as usize..end as usize
    }

    /// If room `is_tight`, there are tasks for all of it.
    fn place(&mut self, task: u32, group: u32, is_tight: bool) -> bool {
        let mut best = None;
        for &index in &self.replicas[self.replicas_of(task)] {
            let host = &mut self.hosts[index as usize];
            if host.load < host.capacity {
                let key =
                    (if is_tight { host.rivals_for_a_slot() } else { host.cost(group) }, index);
                best = Some(best.map_or(key, |best| key.min(best)));
            }
            host.waiting -= 1;
        }
        match best {
            Some((.., host)) => self.link(task, host),
            None => return self.make_room(task),
        }
        true
    }

    /// Searches breadth first for a chain of moves that frees a slot for `task`.
    fn make_room(&mut self, task: u32) -> bool {
        self.search += 1;
        self.frontier.clear();
        let mut found = self.reach_from(task);
        let mut visited = 0;
        while found.is_none() && visited < self.frontier.len() {
            let mut mover = self.hosts[self.frontier[visited] as usize].first_task;
            visited += 1;
            while found.is_none() && mover != NONE {
                found = self.reach_from(mover);
                mover = self.tasks[mover as usize].next;
            }
        }
        let Some(mut host) = found else {
            // These hosts are full of tasks that can go nowhere else, and later tasks cannot change that.
            self.frontier.iter().for_each(|&host| self.hosts[host as usize].seen = NONE);
            return false;
        };
        while host != NONE {
            let mover = self.hosts[host as usize].via;
            let vacated = self.unlink(mover);
            self.link(mover, host);
            host = vacated;
        }
        true
    }

    /// Adds the replicas of `mover` to the search, and returns one that has room.
    fn reach_from(&mut self, mover: u32) -> Option<u32> {
        for &index in &self.replicas[self.replicas_of(mover)] {
            let host = &mut self.hosts[index as usize];
            if host.seen < self.search {
                (host.seen, host.via) = (self.search, mover);
                if host.load < host.capacity {
                    return Some(index);
                }
                self.frontier.push(index);
            }
        }
        None
    }

    fn link(&mut self, task: u32, host: u32) {
        let place = &mut self.hosts[host as usize];
        let next = std::mem::replace(&mut place.first_task, task);
        place.load += 1;
        if let Some(neighbour) = self.tasks.get_mut(next as usize) {
            neighbour.previous = task;
        }
        let entry = &mut self.tasks[task as usize];
        (entry.host, entry.previous, entry.next) = (host, NONE, next);
    }

    /// Takes `task` off its host, and returns that host.
    fn unlink(&mut self, task: u32) -> u32 {
        let Task { host, previous, next, .. } = self.tasks[task as usize];
        if let Some(place) = self.hosts.get_mut(host as usize) {
            place.load -= 1;
            match self.tasks.get_mut(previous as usize) {
                Some(neighbour) => neighbour.next = next,
                None => place.first_task = next,
            }
            if let Some(neighbour) = self.tasks.get_mut(next as usize) {
                neighbour.previous = previous;
            }
        }
        host
    }
}
