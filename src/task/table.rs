//! The one state of each task that has not ended.

use std::cmp::Reverse;
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};

use smallvec::SmallVec;

use super::shape::Shape;
use super::slab::Slab;
use super::{AttemptId, TaskId};
use crate::device::DeviceClaim;
use crate::model::{HostId, Locality, Time};

/// A place in line. Less goes first: by priority, then retries, then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) rank: Reverse<i32>,
    /// Issued once for each wait, so that a place which was given up never comes back to life.
    pub(super) ticket: u64,
    /// The task's or gang's key in its slab.
    pub(super) index: u32,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) id: TaskId,
    pub(super) pool: u32,
    pub(super) priority: i32,
    pub(super) shape: Shape,
    pub(super) hosts: SmallVec<[HostId; 4]>,
    /// Whether earlier hosts are better than later ones.
    pub(super) weighted: bool,
    pub(super) gang: Option<u32>,
    pub(super) starts: u32,
    /// A gang keeps these two counts on its first member.
    pub(super) failures: u32,
    pub(super) losses: u32,
    pub(super) state: State,
}

#[derive(Debug)]
pub(super) enum State {
    Waiting(Wait),
    Running(Attempt),
    /// In no line and on no worker: its gang decides what comes next.
    Parked,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Wait {
    pub(super) since: Time,
    /// The farthest from its hosts that it would go.
    pub(super) level: Locality,
    /// When it will go farther. The clock starts once there is a free slot to pass over.
    pub(super) until: Option<Time>,
}

#[derive(Debug)]
pub(super) struct Attempt {
    pub(super) id: AttemptId,
    pub(super) worker: u32,
    /// Its position among that worker's tasks.
    pub(super) seat: u32,
    pub(super) devices: Option<Box<DeviceClaim>>,
    pub(super) phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// The host has not polled its start, so it can still be withdrawn.
    Unannounced,
    Started,
    StoppingUntil(Time),
}

impl Entry {
    /// The preferred hosts on which it has not failed.
    pub(super) fn wanted_hosts(&self) -> impl Iterator<Item = HostId> {
        self.hosts.iter().copied().filter(|&host| !self.shape.shuns_host(host))
    }

    pub(super) fn wait(&self) -> Option<Wait> {
        match self.state {
            State::Waiting(wait) => Some(wait),
            _ => None,
        }
    }

    pub(super) fn attempt(&self) -> Option<&Attempt> {
        match &self.state {
            State::Running(attempt) => Some(attempt),
            _ => None,
        }
    }

    pub(super) fn attempt_mut(&mut self) -> Option<&mut Attempt> {
        match &mut self.state {
            State::Running(attempt) => Some(attempt),
            _ => None,
        }
    }
}

/// Hosts mostly number their tasks in sequence, so this puts each run of eight in one cache line.
#[derive(Default)]
pub(super) struct IdHasher(u64);

impl Hasher for IdHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.0 = self.0.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, id: u64) {
        self.0 = id;
    }

    fn finish(&self) -> u64 {
        // The table picks a bucket by the low bits, and tells neighbours apart by the top ones.
        let (run, place) = (self.0 >> 3, self.0 & 7);
        rustc_hash::FxBuildHasher.hash_one(run) ^ place ^ place.rotate_right(3)
    }
}

#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) entries: Slab<Entry>,
    pub(super) by_id: hashbrown::HashMap<TaskId, u32, BuildHasherDefault<IdHasher>>,
    /// Each entry's ticket while it waits, or zero. Apart from the entries, so that it stays in cache.
    tickets: Vec<u64>,
    issued: u64,
}

impl Table {
    const FIRST_TRY: u64 = 1 << 63;

    pub(super) fn insert(&mut self, entry: Entry) -> u32 {
        let id = entry.id;
        let index = self.entries.insert(entry);
        self.tickets.resize(self.entries.peak(), 0);
        self.by_id.insert(id, index);
        index
    }

    pub(super) fn remove(&mut self, index: u32) -> TaskId {
        let id = self.entries.remove(index).id;
        self.by_id.remove(&id);
        id
    }

    /// A new place at the back of the line, or of the retries.
    pub(super) fn issue(&mut self, index: u32, priority: i32, retry: bool) -> Key {
        self.issued += 1;
        let ticket = self.issued + if retry { 0 } else { Self::FIRST_TRY };
        Key { rank: Reverse(priority), ticket, index }
    }

    pub(super) fn begin_wait(&mut self, index: u32, wait: Wait) -> Key {
        let entry = &self.entries[index];
        let key = self.issue(index, entry.priority, entry.starts > 0);
        self.entries[index].state = State::Waiting(wait);
        self.tickets[index as usize] = key.ticket;
        key
    }

    pub(super) fn end_wait(&mut self, index: u32) {
        self.entries[index].state = State::Parked;
        self.tickets[index as usize] = 0;
    }

    /// A task's ticket, or zero if it is not in line.
    pub(super) fn ticket(&self, index: u32) -> u64 {
        self.tickets[index as usize]
    }

    /// The test of whether a task still waits in a place.
    pub(super) fn live(&self) -> impl Fn(Key) -> bool + Copy {
        |key| self.ticket(key.index) == key.ticket
    }

    /// The test of whether a task's locality wait still ends at a time.
    pub(super) fn live_until(&self) -> impl Fn((Time, Key)) -> bool + Copy {
        |(until, key)| {
            self.live()(key)
                && self.entries[key.index].wait().is_some_and(|wait| wait.until == Some(until))
        }
    }

    /// The test of whether an attempt is still that of the task at an index.
    pub(super) fn is_current(&self, index: u32, id: AttemptId) -> bool {
        self.entries.get(index).and_then(Entry::attempt).is_some_and(|attempt| attempt.id == id)
    }
}
