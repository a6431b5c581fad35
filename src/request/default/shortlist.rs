//! Which of the hosts that are below their goal are named to the manager.

use super::goals::Goals;
use crate::model::{HostId, grown};
use crate::request::paged::Paged;
use crate::request::{AskRows, ProfileDemand};

/// Hosts that need this many containers or more count as equally needy.
const NEEDIEST: u32 = 32;
/// The list that holds the named hosts. List `n` holds unnamed hosts that need `n`.
const NAMED: usize = 0;

/// Hosts by how far they are below their goal. Every step costs the same at any size.
#[derive(Clone, Debug, Default)]
pub(super) struct Shortlist {
    index: Paged<Option<u32>>,
    hosts: Vec<Host>,
    lists: Vec<Vec<u32>>,
    need: u64,
    needy: usize,
}

#[derive(Clone, Copy, Debug)]
struct Host {
    id: HostId,
    goal: u32,
    need: u32,
    /// Its list and its place there, while it has a need.
    place: Option<(u8, u32)>,
}

impl Shortlist {
    /// How many containers all hosts need.
    pub(super) fn need(&self) -> u64 {
        self.need
    }

    pub(super) fn named(&self) -> impl Iterator<Item = HostId> {
        self.lists.get(NAMED).into_iter().flatten().map(|&index| self.hosts[index as usize].id)
    }

    pub(super) fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.hosts.iter().map(|host| host.id)
    }

    pub(super) fn names_all(&self) -> bool {
        self.lists.get(NAMED).map_or(0, Vec::len) == self.needy
    }

    pub(super) fn is_empty(&self) -> bool {
        self.hosts.is_empty()
    }

    pub(super) fn is_needy(&self, host: HostId) -> bool {
        self.index.get(host.0).is_some_and(|index| self.hosts[index as usize].need > 0)
    }

    /// Withdraws every name and starts again from `goals`. Of a repeated host the higher goal holds.
    pub(super) fn reset(&mut self, goals: Goals, part: &ProfileDemand, rows: &mut AskRows) {
        self.named().for_each(|host| rows.set_host(host, 0));
        *self = Self::default();

        self.hosts.reserve(goals.len());
        for (id, goal) in goals {
            let index = *self.index.get_mut(id.0).get_or_insert(self.hosts.len() as u32);
            match self.hosts.get_mut(index as usize) {
                Some(host) => host.goal = host.goal.max(goal),
                None => self.hosts.push(Host { id, goal, need: 0, place: None }),
            }
            self.recount(index, part, rows);
        }
    }

    #[inline]
    pub(super) fn update(&mut self, host: HostId, part: &ProfileDemand, rows: &mut AskRows) {
        if let Some(index) = self.index.get(host.0) {
            self.recount(index, part, rows);
        }
    }

    /// Names the neediest hosts, or withdraws names, until there are `count`.
    pub(super) fn name(&mut self, count: usize, rows: &mut AskRows) {
        while self.lists.get(NAMED).is_some_and(|named| named.len() > count) {
            let index = self.lists[NAMED][self.lists[NAMED].len() - 1];
            let host = self.hosts[index as usize];
            rows.set_host(host.id, 0);
            self.move_to(index, Some(host.need.min(NEEDIEST) as usize));
        }
        for list in (1..self.lists.len()).rev() {
            while self.lists[NAMED].len() < count.min(self.needy)
                && let Some(&index) = self.lists[list].last()
            {
                let host = self.hosts[index as usize];
                rows.set_host(host.id, host.need);
                self.move_to(index, Some(NAMED));
            }
        }
    }

    fn recount(&mut self, index: u32, part: &ProfileDemand, rows: &mut AskRows) {
        let host = &mut self.hosts[index as usize];
        let need = host.goal.saturating_sub(part.held_on(host.id));
        let before = std::mem::replace(&mut host.need, need);
        if need == before {
            return;
        }
        self.need = self.need - u64::from(before) + u64::from(need);
        self.needy = self.needy - usize::from(before > 0) + usize::from(need > 0);
        let named = host.place.is_some_and(|(list, _)| usize::from(list) == NAMED);
        if named {
            rows.set_host(host.id, need);
        }
        if need == 0 || !named {
            self.move_to(index, (need > 0).then_some(need.min(NEEDIEST) as usize));
        }
    }

    #[inline]
    fn move_to(&mut self, index: u32, list: Option<usize>) {
        if let Some((from, at)) = self.hosts[index as usize].place {
            let from_list = &mut self.lists[usize::from(from)];
            from_list.swap_remove(at as usize);
            if let Some(&moved) = from_list.get(at as usize) {
                self.hosts[moved as usize].place = Some((from, at));
            }
        }
        self.hosts[index as usize].place = list.map(|list| {
            let to_list = grown(&mut self.lists, list);
            to_list.push(index);
            (list as u8, to_list.len() as u32 - 1)
        });
    }
}
