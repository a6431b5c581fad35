//! Turns a batch into YARN's rows, and remembers what the manager has been told.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use wharfinger::message::{Ask, Batch, BatchItem, Location};
use wharfinger::{Locality, Profile};

use super::racks::Racks;
use super::rows::{Key, cancellation, key, request_id};
use crate::proto;
use crate::sizes::Sizes;

const ANYWHERE: &str = "*";

/// The part of a batch that cannot be sent, and why.
pub(super) type Rejection = (BatchItem, String);

/// What the manager may be holding for us.
#[derive(Debug, Default)]
pub(super) struct Told {
    /// The rows last sent with a count above zero.
    rows: BTreeMap<Key, proto::ResourceRequest>,
    pub(super) racks: Racks,
    blacklist: BTreeSet<String>,
    /// The core takes a new session to be blank, so the next call cancels what it does not repeat.
    stale: bool,
}

impl Told {
    /// Notes that a session began. An earlier attempt may have left any of `suspects` blacklisted.
    pub(super) fn begin_again(&mut self, suspects: impl IntoIterator<Item = String>) {
        self.blacklist.extend(suspects);
        self.racks.forget_rows();
        self.stale = true;
    }

    pub(super) fn request(
        &self,
        now: Instant,
        batch: &Batch,
        sizes: &Sizes,
    ) -> Result<proto::AllocateRequest, Rejection> {
        let mut asks = self.rows(batch, sizes)?;
        asks.extend(self.racks.host_rows(now, &self.rows, &asks));
        Ok(proto::AllocateRequest {
            asks,
            // Text that is no container id names nothing to release.
            releases: batch.releases().iter().filter_map(proto::ContainerId::from_core).collect(),
            blacklist: self.blacklist(batch)?,
            progress: batch.progress(),
            response_id: 0,
        })
    }

    pub(super) fn applied(&mut self, now: Instant, request: &proto::AllocateRequest) {
        for row in &request.asks {
            self.racks.applied(now, row);
            match row.containers {
                0 => self.rows.remove(&key(row)),
                _ => self.rows.insert(key(row), row.clone()),
            };
        }
        self.blacklist.extend(request.blacklist.additions.iter().cloned());
        for host in &request.blacklist.removals {
            self.blacklist.remove(host);
        }
        self.stale = false;
    }

    /// Cancellations come first, because the last row with a key wins.
    fn rows(&self, batch: &Batch, sizes: &Sizes) -> Result<Vec<proto::ResourceRequest>, Rejection> {
        let mut cancelled = Vec::new();
        if self.stale {
            cancelled.extend(self.rows.values().map(cancellation));
        }
        let mut wanted = Vec::new();
        for asks in batch.asks().chunk_by(|a, b| a.profile() == b.profile()) {
            let id = asks[0].profile();
            let reject = |why| (BatchItem::Profile(id), why);
            let profile =
                batch.profile(id).ok_or_else(|| reject("the batch lacks the profile".into()))?;
            let size = sizes.to_yarn(&profile.container_size());
            for ask in asks {
                let Some(mut row) = row(ask, profile) else { continue };
                let held = self.rows.get(&key(&row));
                // The priority is part of YARN's key, so a new one would leave the old row standing.
                let outdated =
                    held.filter(|held| ask.count() == 0 || held.priority != row.priority);
                cancelled.extend(outdated.map(cancellation));
                if ask.count() > 0 {
                    row.capability = size.clone().map_err(reject)?;
                    wanted.push(row);
                } else if held.is_none() {
                    // The manager may have put back a row that we saw served.
                    cancelled.push(cancellation(&row));
                }
            }
        }
        cancelled.append(&mut wanted);
        Ok(cancelled)
    }

    fn blacklist(&self, batch: &Batch) -> Result<proto::BlacklistRequest, Rejection> {
        if let Some(host) =
            batch.blacklist_additions().iter().find(|host| host.as_str() == ANYWHERE)
        {
            return Err((BatchItem::Blacklist(host.clone()), "`*` is not a host".into()));
        }
        let additions: BTreeSet<_> =
            batch.blacklist_additions().iter().map(ToString::to_string).collect();
        let mut removals: Vec<_> =
            batch.blacklist_removals().iter().map(ToString::to_string).collect();
        if self.stale {
            removals.extend(self.blacklist.difference(&additions).cloned());
        }
        Ok(proto::BlacklistRequest { additions: additions.into_iter().collect(), removals })
    }
}

/// The row for `ask`, but for its size. `None` for a place that YARN cannot name.
fn row(ask: &Ask, profile: &Profile) -> Option<proto::ResourceRequest> {
    let (name, relax_locality) = match ask.location() {
        Location::Host(host) if host.as_str() != ANYWHERE => (host.as_str(), true),
        Location::Rack(rack) if rack.as_str() != ANYWHERE => {
            (rack.as_str(), ask.relax() != Locality::Host)
        }
        Location::Anywhere => (ANYWHERE, ask.relax() == Locality::Anywhere),
        _ => return None,
    };
    Some(proto::ResourceRequest {
        // YARN serves the smaller number first.
        priority: proto::Priority { priority: 1_i32.saturating_sub(profile.priority()) },
        resource_name: name.into(),
        capability: proto::Resource::default(),
        containers: ask.count().try_into().unwrap_or(i32::MAX),
        relax_locality,
        // YARN takes a label on the total alone, and copies it to the other rows.
        node_label: profile.label().filter(|_| name == ANYWHERE).map(String::from),
        allocation_request_id: request_id(profile.id(), ask.relax()),
    })
}
