//! Makes "these hosts or their racks, and no farther" work.
//!
//! The capacity scheduler moves on from a host to its rack after some missed turns, but it counts no
//! turns for a wish that may not go anywhere. Such a wish would wait for its host for ever. So once
//! it has waited, we name every host of the rack, and the rack's own row keeps the count.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use wharfinger::message::NodeUpdate;

use super::rows::{Key, cancellation, key, stops_at_rack};
use crate::proto::ResourceRequest;

/// Well above the time that a manager takes to serve a host that has room.
pub(super) const HOST_WAIT: Duration = Duration::from_secs(3);

/// A host row's count that no number of grants uses up.
const PLENTY: i32 = i32::MAX;

#[derive(Debug, Default)]
pub(super) struct Racks {
    hosts: BTreeMap<String, BTreeSet<String>>,
    /// When each rack row that is still wanted stops waiting for its hosts.
    deadlines: BTreeMap<Key, Instant>,
}

impl Racks {
    pub(super) fn learn(&mut self, node: &NodeUpdate) {
        if let Some(rack) = node.rack() {
            self.hosts.entry(rack.to_string()).or_default().insert(node.host().to_string());
        }
    }

    pub(super) fn forget_rows(&mut self) {
        self.deadlines.clear();
    }

    pub(super) fn applied(&mut self, now: Instant, row: &ResourceRequest) {
        if row.containers == 0 {
            self.deadlines.remove(&key(row));
        } else if stops_at_rack(row) && self.hosts.contains_key(&row.resource_name) {
            self.deadlines.entry(key(row)).or_insert(now + HOST_WAIT);
        }
    }

    /// The host rows to send after `changes`, given the rows that the manager holds.
    pub(super) fn host_rows(
        &self,
        now: Instant,
        held: &BTreeMap<Key, ResourceRequest>,
        changes: &[ResourceRequest],
    ) -> Vec<ResourceRequest> {
        let mut due = self.deadlines.iter().filter(|(_, deadline)| **deadline <= now).peekable();
        if due.peek().is_none() {
            return Vec::new();
        }
        let changes: BTreeMap<_, _> = changes.iter().map(|row| (key(row), row)).collect();
        let latest = |key: &Key| changes.get(key).copied().or_else(|| held.get(key));
        let mut rows = Vec::new();
        for (rack_key @ (id, rack), _) in due {
            let Some(rack_row) = latest(rack_key) else { continue };
            for host in &self.hosts[rack] {
                let named = latest(&(*id, host.clone())).filter(|row| row.containers == PLENTY);
                match named {
                    Some(row) if rack_row.containers == 0 => rows.push(cancellation(row)),
                    Some(row)
                        if row.priority == rack_row.priority
                            && row.capability == rack_row.capability => {}
                    _ if rack_row.containers == 0 => {}
                    _ => rows.push(ResourceRequest {
                        resource_name: host.clone(),
                        containers: PLENTY,
                        ..rack_row.clone()
                    }),
                }
            }
        }
        rows
    }
}
