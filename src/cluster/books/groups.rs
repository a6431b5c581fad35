//! The usable nodes, grouped by distinct state.

use std::collections::BTreeSet;
use std::sync::Arc;

use hashbrown::hash_map::Entry;
use smallvec::SmallVec;

use super::stale::Reader;
use super::{Books, LiveNode};
use crate::model::{Map, Resources, grown};
use crate::support::Slab;

/// The name and the model of a device.
type Sort = (Arc<str>, Option<Arc<str>>);

/// All that decides what fits on a node, apart from where it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct State {
    capacity: Resources,
    free: Resources,
    labels: BTreeSet<Arc<str>>,
    sorts: SmallVec<[Sort; 1]>,
    /// The sort of each device, whether it is in service, and its free parts. Sorted, since
    /// addresses make no difference.
    devices: SmallVec<[(u32, bool, u64); 8]>,
}

impl State {
    fn of(live: &LiveNode) -> Self {
        let mut sorts = SmallVec::<[_; 1]>::new();
        let mut devices = SmallVec::new();
        for (at, (device, free)) in
            live.pool.devices().iter().zip(live.pool.free_parts()).enumerate()
        {
            let (name, model) = device.sort();
            let known = sorts.iter().position(|(n, m)| n == name && m == model);
            let sort = known.unwrap_or_else(|| {
                sorts.push((name.clone(), model.clone()));
                sorts.len() - 1
            });
            devices.push((sort as u32, live.pool.is_in_service(at), free));
        }
        devices.sort_unstable();
        let (capacity, labels) = (live.node.resources().clone(), live.node.labels.clone());
        Self { capacity, free: live.free.clone(), labels, sorts, devices }
    }
}

/// The nodes that are in one state. It is never empty.
#[derive(Debug)]
pub(in crate::cluster) struct Group {
    pub(in crate::cluster) serial: u64,
    pub(in crate::cluster) free: Resources,
    /// When each node was added, and its slot.
    pub(in crate::cluster) members: BTreeSet<(u64, u32)>,
    state: Arc<State>,
}

#[derive(Debug, Default)]
pub(super) struct Groups {
    groups: Slab<u32, Group>,
    by_state: Map<Arc<State>, u32>,
    /// Each slot's group, and when its node was added.
    filed: Vec<Option<(u32, u64)>>,
    serials: u64,
    /// The groups of the latest joins and leaves, and how many earlier ones have been dropped.
    changes: Vec<u32>,
    dropped_changes: u64,
    /// None until the groups are first read.
    reader: Option<Reader>,
}

impl Groups {
    /// How often a node has joined or left a group.
    pub(super) fn version(&self) -> u64 {
        self.dropped_changes + self.changes.len() as u64
    }

    /// The groups that have changed since `version`, unless that is too long ago.
    pub(super) fn changed_since(&self, version: u64) -> Option<&[u32]> {
        self.changes.get(version.checked_sub(self.dropped_changes)? as usize..)
    }

    pub(super) fn get(&self, index: u32) -> Option<&Group> {
        self.groups.get(index)
    }

    fn note_change(&mut self, index: u32) {
        // Going through more changes than there are groups would be slower than starting again.
        if self.changes.len() > 2 * self.groups.len() {
            let old = self.changes.len() - self.groups.len();
            self.changes.drain(..old);
            self.dropped_changes += old as u64;
        }
        self.changes.push(index);
    }

    fn leave(&mut self, slot: u32) {
        let Some((index, added)) = grown(&mut self.filed, slot as usize).take() else { return };
        self.note_change(index);
        let group = &mut self.groups[index];
        group.members.remove(&(added, slot));
        if group.members.is_empty() {
            self.by_state.remove(&self.groups.remove(index).state);
        }
    }

    fn join(&mut self, slot: u32, live: &LiveNode) {
        let index = match self.by_state.entry(Arc::new(State::of(live))) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                self.serials += 1;
                let (serial, free, state) = (self.serials, live.free.clone(), new.key().clone());
                *new.insert(self.groups.insert(Group {
                    serial,
                    free,
                    members: BTreeSet::new(),
                    state,
                }))
            }
        };
        self.groups[index].members.insert((live.added, slot));
        self.filed[slot as usize] = Some((index, live.added));
        self.note_change(index);
    }
}

impl Books {
    /// Brings the groups up to date. Until then a change of a node costs them only a mark.
    pub(in crate::cluster) fn regroup(&mut self) {
        let reader = *self.groups.reader.get_or_insert_with(|| self.stale.add_reader());
        while let Some(slot) = self.stale.pop(reader) {
            self.groups.leave(slot);
            if let Some(live) = self.nodes.get(slot).filter(|live| !live.draining) {
                self.groups.join(slot, live);
            }
        }
    }

    /// Each group and its index, as of the last [`regroup`](Self::regroup).
    #[inline]
    pub(in crate::cluster) fn groups(&self) -> impl Iterator<Item = (usize, &Group)> + Clone {
        self.groups.groups.iter().map(|(index, group)| (index as usize, group))
    }

    pub(in crate::cluster) fn group_of(&self, slot: u32) -> Option<usize> {
        self.groups.filed[slot as usize].map(|(index, _)| index as usize)
    }
}

impl Group {
    /// When its earliest node was added, and that node's slot.
    #[inline]
    pub(in crate::cluster) fn earliest(&self) -> (u64, u32) {
        *self.members.first().expect("no group is empty")
    }
}
