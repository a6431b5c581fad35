//! Rough summaries of what a node has free and what a request needs, for pruning a search.
//!
//! A node that fits a request always meets its need. The reverse is checked on the node itself.

use std::hash::BuildHasher;

use crate::cluster::{ClaimRequest, Node};
use crate::model::Resources;

/// What is free on a node, or the most that is free on any of several.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Room {
    /// The cores, the memory, the most of any one named resource, and the parts of all idle devices
    /// or else of the emptiest.
    ///
    /// Floats let one instruction compare all four. Rounding keeps their order, so it never hides
    /// a node, and what is claimed is counted in integers elsewhere.
    amounts: [f32; 4],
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
    pub(super) fn new(resources: &Resources, named: u64, device_parts: u64, tags: u64) -> Self {
        let amounts = [resources.millicores(), resources.memory().get(), named, device_parts];
        Self { amounts: amounts.map(|amount| amount.min(i64::MAX as u64) as i64 as f32), tags }
    }

    #[inline]
    pub(super) fn cover(&mut self, other: &Self) {
        for (mine, theirs) in self.amounts.iter_mut().zip(other.amounts) {
            *mine = if *mine > theirs { *mine } else { theirs };
        }
        self.tags |= other.tags;
    }

    #[inline]
    pub(super) fn may_meet(&self, Need { least, models }: &Need) -> bool {
        let amounts = self.amounts.iter().zip(least.amounts);
        amounts.fold(true, |enough, (&has, needs)| enough & (has >= needs))
            && self.tags & least.tags == least.tags
            && self.tags & models != 0
    }
}

impl Need {
    #[inline]
    pub(super) fn of(request: &ClaimRequest) -> Self {
        let mut tags = if request.unlabelled_only { UNLABELLED } else { 0 };
        let (mut most_named, mut device_parts, mut models) = (0, 0, 0);
        for named in &request.named {
            most_named = named.count().max(most_named);
            tags |= tag(named.name());
        }
        if !request.labels.is_empty() {
            request.labels.iter().for_each(|label| tags |= tag(label));
        }
        if let Some(devices) = request.devices() {
            device_parts = devices.share().parts().saturating_mul(devices.count().into());
            tags |= tag(devices.name());
            devices.models().for_each(|model| models |= model_tag(model));
        }
        let least = Room::new(request.resources(), most_named.into(), device_parts, tags);
        Self { least, models: if models == 0 { ANY_MODEL } else { models } }
    }
}
