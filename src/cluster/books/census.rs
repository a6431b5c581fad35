//! Counts what stands in a request's way.

use super::{Books, LiveNode, MAX_UNITS};
use crate::cluster::{ClaimRequest, Obstacle, Refusal};
use crate::model::{Map, Resources};

struct Tally<'a> {
    request: &'a ClaimRequest,
    merged: bool,
    refusal: Refusal,
    /// Units a node, and the nodes that have room for so many: now, and if they were idle.
    rooms: Vec<(u64, u32)>,
    idle_rooms: Vec<(u64, u32)>,
}

impl Tally<'_> {
    /// Adds `nodes` nodes that are like `example`.
    fn add(&mut self, example: &LiveNode, nodes: u32) {
        let units = |room: u64, free: &Resources| match self.merged {
            true => free.millicores() / self.request.resources().millicores().max(1),
            false => room,
        };
        match example.room(self.request) {
            Ok(room) => self.rooms.push((units(room, &example.free), nodes)),
            Err(obstacle) => self.refusal.nodes[obstacle as usize] += nodes,
        }
        if let Ok(room) = example.idle_room(self.request) {
            self.idle_rooms.push((units(room, example.node.resources()), nodes));
        }
    }
}

/// The units on all of the nodes, or on the `most` that hold the most.
fn total(mut rooms: Vec<(u64, u32)>, most: Option<u32>) -> u64 {
    if most.is_some() {
        rooms.sort_unstable();
    }
    let mut left = most.unwrap_or(u32::MAX);
    let units = rooms.into_iter().rev().map(|(units, nodes)| {
        let nodes = nodes.min(left);
        left -= nodes;
        units.saturating_mul(nodes.into())
    });
    units.fold(0, u64::saturating_add).min(MAX_UNITS.into())
}

impl Books {
    /// Looks at each distinct state once, or at each node of the request's hosts or racks.
    /// With `merge`, units after a node's first take only cores, on at most so many nodes.
    pub(in crate::cluster) fn census(
        &mut self,
        request: &ClaimRequest,
        wanted: u32,
        merge: Option<u32>,
    ) -> Refusal {
        let (refusal, merged) = (Refusal::new(wanted), merge.is_some());
        let mut tally =
            Tally { request, merged, refusal, rooms: Vec::new(), idle_rooms: Vec::new() };
        tally.refusal.nodes[Obstacle::Draining as usize] = self.draining;
        let scope = self.scope(request, request.relax);
        match self.members(&scope) {
            None => self.tally_groups(&mut tally),
            Some(mut slots) => {
                slots.retain(|&slot| !self.live(slot).draining);
                tally.refusal.nodes[Obstacle::Elsewhere as usize] =
                    self.usable() - slots.len() as u32;
                for slot in slots {
                    match scope.admits(slot, self.live(slot), request) {
                        Ok(()) => tally.add(self.live(slot), 1),
                        Err(obstacle) => tally.refusal.nodes[obstacle as usize] += 1,
                    }
                }
            }
        }
        let Tally { refusal, rooms, idle_rooms, .. } = tally;
        Refusal { room: total(rooms, merge), idle_room: total(idle_rooms, merge), ..refusal }
    }

    fn tally_groups(&mut self, tally: &mut Tally<'_>) {
        self.regroup();
        let mut avoided = Map::<usize, u32>::default();
        for group in self.on_hosts(&tally.request.avoided).filter_map(|slot| self.group_of(slot)) {
            *avoided.entry(group).or_default() += 1;
            tally.refusal.nodes[Obstacle::Avoided as usize] += 1;
        }
        for (index, group) in self.groups() {
            let nodes = group.members.len() as u32 - avoided.get(&index).unwrap_or(&0);
            tally.add(self.live(group.earliest().1), nodes);
        }
    }
}
