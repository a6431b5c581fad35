//! The part of the cluster that a search covers.

use super::{Books, LiveNode};
use crate::cluster::{ClaimRequest, Obstacle};
use crate::model::{HostName, Locality, RackName};

/// The nodes at one level of locality.
#[derive(Clone, Debug)]
pub(in crate::cluster) enum Scope {
    Anywhere,
    /// Sorted slots.
    Nodes(Vec<u32>),
    /// Sorted names.
    Racks(Vec<RackName>),
}

impl Scope {
    /// Whether `request` may use the node in `slot` at all, whatever the node has.
    #[inline]
    pub(in crate::cluster) fn admits(
        &self,
        slot: u32,
        live: &LiveNode,
        request: &ClaimRequest,
    ) -> Result<(), Obstacle> {
        if matches!(self, Self::Anywhere) && request.rack.is_none() && request.avoided.is_empty() {
            return if live.draining { Err(Obstacle::Draining) } else { Ok(()) };
        }
        if live.draining {
            Err(Obstacle::Draining)
        } else {
            self.admits_by_place(slot, live, request)
        }
    }

    /// The same, whether or not the node is draining.
    #[inline(never)]
    pub(in crate::cluster) fn admits_by_place(
        &self,
        slot: u32,
        live: &LiveNode,
        request: &ClaimRequest,
    ) -> Result<(), Obstacle> {
        let rack = live.node.rack();
        let within = match self {
            Self::Anywhere => true,
            Self::Nodes(slots) => slots.binary_search(&slot).is_ok(),
            Self::Racks(racks) => rack.is_some_and(|rack| racks.binary_search(rack).is_ok()),
        };
        if !within || (request.rack.is_some() && request.rack.as_ref() != rack) {
            Err(Obstacle::Elsewhere)
        } else if !request.avoided.is_empty() && request.avoided.contains(live.node.host()) {
            Err(Obstacle::Avoided)
        } else {
            Ok(())
        }
    }
}

impl Books {
    /// The nodes that `request` may use at `level`.
    #[inline]
    pub(in crate::cluster) fn scope(&self, request: &ClaimRequest, level: Locality) -> Scope {
        match (level, &request.near_racks) {
            (Locality::Anywhere, _) => {
                request.rack.clone().map_or(Scope::Anywhere, |rack| Scope::Racks(vec![rack]))
            }
            (Locality::Rack, Some(racks)) => {
                let is_within = |slot| {
                    self.live(slot).node.rack().is_some_and(|it| racks.binary_search(it).is_ok())
                };
                match self.on_hosts(&request.hosts).all(is_within) {
                    true => Scope::Racks(racks.to_vec()),
                    false => Scope::Nodes(sorted(
                        self.on_hosts(&request.hosts).chain(self.in_racks(racks)).collect(),
                    )),
                }
            }
            _ => self.around(&request.hosts, level),
        }
    }

    /// The nodes on `hosts`, or in their racks.
    pub(in crate::cluster) fn around<'a>(
        &self,
        hosts: impl IntoIterator<Item = &'a HostName>,
        level: Locality,
    ) -> Scope {
        let mut slots: Vec<_> = self.on_hosts(hosts).collect();
        if level == Locality::Rack {
            let rack = |&slot: &u32| self.live(slot).node.rack().cloned();
            match slots.iter().map(rack).collect::<Option<Vec<_>>>() {
                Some(racks) => return Scope::Racks(sorted(racks)),
                // A host with no rack is still near itself.
                None => {
                    let racks = sorted(slots.iter().filter_map(rack).collect());
                    slots.extend(self.in_racks(&racks));
                }
            }
        }
        Scope::Nodes(sorted(slots))
    }

    pub(super) fn on_hosts<'a>(
        &self,
        hosts: impl IntoIterator<Item = &'a HostName>,
    ) -> impl Iterator<Item = u32> {
        hosts.into_iter().filter_map(|host| self.by_host.get(host)).flatten().copied()
    }

    fn in_racks(&self, racks: &[RackName]) -> impl Iterator<Item = u32> {
        racks.iter().filter_map(|rack| self.by_rack.get(rack)).flatten().copied()
    }

    /// Every node of `scope`, unless that is the whole cluster.
    pub(in crate::cluster) fn members(&self, scope: &Scope) -> Option<Vec<u32>> {
        match scope {
            Scope::Anywhere => None,
            Scope::Nodes(slots) => Some(slots.clone()),
            Scope::Racks(racks) => Some(self.in_racks(racks).collect()),
        }
    }
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items.dedup();
    items
}
