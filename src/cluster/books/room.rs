//! Rough summaries of what a node has free and what a request needs, for pruning a search.
//!
//! A node that fits a request always meets its need. The reverse is checked on the node itself.

use std::hash::BuildHasher;

use super::LiveNode;
use crate::cluster::{ClaimRequest, Node};
use crate::device::Share;

/// What is free on a node, or the most that is free on any of several.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Room {
    millicores: u64,
    memory: u64,
    /// The most of any one named resource, idle devices included.
    named: u64,
    /// The parts of all idle devices, or with none idle, those of the emptiest.
    device_parts: u64,
    /// A Bloom filter of labels, device models and resource names.
    tags: u64,
}

/// The least room that a node must have.
#[derive(Debug)]
pub(super) struct Need {
    least: Room,
    /// The node must have one of these tags.
    models: u64,
}

/// Every node has this tag, so that a request that names no model finds one of its tags.
const ANY_MODEL: u64 = 1;
const UNLABELLED: u64 = 2;

/// Two bits, since a label that shared its only bit with a common one would prune nothing.
fn tag(name: &str) -> u64 {
    let hash = rustc_hash::FxBuildHasher.hash_one(name);
    4 << (hash % 46) | 4 << ((hash >> 32) % 46)
}

fn model_tag(model: &str) -> u64 {
    1 << (48 + rustc_hash::FxBuildHasher.hash_one(model) % 16)
}

pub(super) fn tags_of(node: &Node) -> u64 {
    let names = node.resources().all_named().map(|(name, _)| name);
    let names = names.chain(node.labels()).chain(node.devices().iter().map(|device| device.name()));
    let models = node.devices().iter().filter_map(|device| device.model());
    let unlabelled = if node.labels.is_empty() { UNLABELLED } else { 0 };
    names.map(tag).chain(models.map(model_tag)).fold(ANY_MODEL | unlabelled, |all, tag| all | tag)
}

impl Room {
    #[inline]
    pub(super) fn of(node: &LiveNode) -> Self {
        let (idle, emptiest) = node.pool.free_parts().fold((0, 0), |(idle, emptiest), free| {
            (idle + u64::from(free == Share::PARTS), free.max(emptiest))
        });
        Self {
            millicores: node.free.millicores(),
            memory: node.free.memory().get(),
            named: node.free.all_named().map(|(_, count)| count).fold(idle, u64::max),
            device_parts: emptiest.max(idle * Share::PARTS),
            tags: node.tags,
        }
    }

    #[inline]
    pub(super) fn cover(&mut self, other: &Self) {
        self.millicores = self.millicores.max(other.millicores);
        self.memory = self.memory.max(other.memory);
        self.named = self.named.max(other.named);
        self.device_parts = self.device_parts.max(other.device_parts);
        self.tags |= other.tags;
    }

    #[inline]
    pub(super) fn may_meet(&self, Need { least, models }: &Need) -> bool {
        self.millicores >= least.millicores
            && self.memory >= least.memory
            && self.device_parts >= least.device_parts
            && self.named >= least.named
            && self.tags & least.tags == least.tags
            && self.tags & models != 0
    }
}

impl Need {
    #[inline]
    pub(super) fn of(request: &ClaimRequest) -> Self {
        let mut least = Room {
            millicores: request.resources().millicores(),
            memory: request.resources().memory().get(),
            tags: if request.unlabelled_only { UNLABELLED } else { 0 },
            ..Room::default()
        };
        for named in &request.named {
            least.named = least.named.max(named.count().into());
            least.tags |= tag(named.name());
        }
        if !request.labels.is_empty() {
            request.labels.iter().for_each(|label| least.tags |= tag(label));
        }
        let mut models = 0;
        if let Some(devices) = request.devices() {
            least.device_parts = devices.share().parts().saturating_mul(devices.count().into());
            least.tags |= tag(devices.name());
            devices.models().for_each(|model| models |= model_tag(model));
        }
        Self { least, models: if models == 0 { ANY_MODEL } else { models } }
    }
}
