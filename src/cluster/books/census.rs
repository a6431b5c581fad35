//! Counts what stands in a request's way.

use super::{Books, LiveNode, MAX_UNITS};
use crate::cluster::{Obstacle, Refusal, Request};
use crate::model::Map;

impl Books {
    /// Looks at each distinct state once, or at each node of the request's hosts or racks.
    pub(in crate::cluster) fn census(&mut self, request: &Request, wanted: u32) -> Refusal {
        let mut refusal = Refusal::new(wanted);
        refusal.nodes[Obstacle::Draining as usize] = self.draining;
        let scope = self.scope(request, request.relax);
        if let Some(mut slots) = self.members(&scope) {
            slots.retain(|&slot| !self.live(slot).draining);
            refusal.nodes[Obstacle::Elsewhere as usize] = self.usable() - slots.len() as u32;
            for slot in slots {
                match scope.admits(slot, self.live(slot), request) {
                    Ok(()) => count(&mut refusal, self.live(slot), 1, request),
                    Err(obstacle) => refusal.nodes[obstacle as usize] += 1,
                }
            }
            return refusal;
        }
        self.regroup();
        let mut avoided = Map::<usize, u32>::default();
        for group in self.on_hosts(&request.avoided).filter_map(|slot| self.group_of(slot)) {
            *avoided.entry(group).or_default() += 1;
            refusal.nodes[Obstacle::Avoided as usize] += 1;
        }
        for (index, group) in self.groups() {
            let nodes = group.members.len() as u32 - avoided.get(&index).unwrap_or(&0);
            count(&mut refusal, self.live(group.earliest().1), nodes, request);
        }
        refusal
    }
}

/// Adds `nodes` nodes that are like `example`.
fn count(refusal: &mut Refusal, example: &LiveNode, nodes: u32, request: &Request) {
    let add = |total: &mut u64, each: u64| {
        *total = total.saturating_add(each.saturating_mul(nodes.into())).min(MAX_UNITS.into());
    };
    match example.room(request) {
        Ok(room) => add(&mut refusal.room, room),
        Err(obstacle) => refusal.nodes[obstacle as usize] += nodes,
    }
    if let Ok(room) = example.idle_room(request) {
        add(&mut refusal.idle_room, room);
        refusal.suitable += nodes;
    }
}
