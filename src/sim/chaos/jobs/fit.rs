//! Sizes of nodes and executors, and whether executors fit, by trying every way.

use std::iter::Sum;
use std::ops::Add;

pub(super) const MAX_GPUS: usize = 4;
/// GPUs are counted in twelfths, so that halves, thirds and quarters are exact.
pub(super) const WHOLE: u32 = 12;
pub(super) const LEVELS: [&str; 3] = ["zone", "rack", "host"];

/// Cores, GiB of memory and twelfths of a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Load(pub(super) [u32; 3]);

impl Load {
    pub(super) fn times(self, count: u32) -> Self {
        Self(self.0.map(|amount| amount * count))
    }

    /// How many GPUs an executor of this size uses, and how much of each.
    pub(super) fn gpus(self) -> (u32, u32) {
        (self.0[2].div_ceil(WHOLE), self.0[2].min(WHOLE))
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), Add::add)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Machine {
    pub(super) zone: u32,
    /// Each zone has racks of the same names.
    pub(super) rack: u32,
    pub(super) size: Load,
}

impl Machine {
    /// Equal for the nodes of one domain of a level. With no level, the cluster is one domain.
    pub(super) fn domain(&self, node: usize, level: Option<usize>) -> [u32; 3] {
        let path = [self.zone, self.rack, node as u32];
        std::array::from_fn(|at| if Some(at) <= level { path[at] } else { 0 })
    }
}

/// What is free on one node. An amount below zero means that it is overfilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Room {
    cores: i32,
    memory: i32,
    gpus: [i32; MAX_GPUS],
}

impl Room {
    pub(super) fn idle(machine: &Machine) -> Self {
        let [cores, memory, gpus] = machine.size.0.map(|amount| amount as i32);
        let whole = WHOLE as i32;
        let gpus = std::array::from_fn(|at| if (at as i32) < gpus / whole { whole } else { 0 });
        Self { cores, memory, gpus }
    }

    /// `gpus` has a bit for each address.
    pub(super) fn less(mut self, size: Load, gpus: u8) -> Self {
        self.cores -= size.0[0] as i32;
        self.memory -= size.0[1] as i32;
        for at in (0..MAX_GPUS).filter(|at| gpus >> at & 1 == 1) {
            self.gpus[at] -= size.gpus().1 as i32;
        }
        self
    }

    pub(super) fn close_gpu(&mut self, at: usize) {
        self.gpus[at] = 0;
    }

    pub(super) fn is_overfilled(&self) -> bool {
        self.cores < 0 || self.memory < 0 || self.gpus.iter().any(|&free| free < 0)
    }

    /// Each distinct room that one more executor can leave.
    fn ways(self, size: Load) -> Vec<Self> {
        let mut ways = Vec::new();
        for gpus in (0..1u8 << MAX_GPUS).filter(|gpus| gpus.count_ones() == size.gpus().0) {
            let mut left = self.less(size, gpus);
            left.gpus.sort_unstable();
            if !left.is_overfilled() && !ways.contains(&left) {
                ways.push(left);
            }
        }
        ways
    }
}

/// Whether all of `members` fit in `rooms` together. Equal members must be next to each other.
pub(super) fn fits(rooms: &mut [Room], members: &[Load]) -> bool {
    fits_from(rooms, 0, members)
}

fn fits_from(rooms: &mut [Room], first: usize, members: &[Load]) -> bool {
    let Some((&size, rest)) = members.split_first() else { return true };
    (first..rooms.len()).any(|node| {
        let before = rooms[node];
        // Equal members can swap places, so they need only be tried in the order of the nodes.
        let next = if rest.first() == Some(&size) { node } else { 0 };
        let found = before.ways(size).into_iter().any(|left| {
            rooms[node] = left;
            fits_from(rooms, next, rest)
        });
        rooms[node] = before;
        found
    })
}
