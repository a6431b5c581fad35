//! When to ask again for the size of the largest container.
//!
//! The manager caps that size at its largest node, so it moves as nodes come and go, and heartbeats
//! do not carry it. Asking uses up an application id, so we ask only when it may have changed.

use std::time::{Duration, Instant};

use crate::proto::Resource;

/// The scheduler may hear of a node after the masters do, so one look is not enough.
const LOOKS_AFTER_SECONDS: [u64; 4] = [0, 1, 4, 15];

#[derive(Debug, Default)]
pub(super) struct MaximumWatch {
    /// Sizes of node that have been looked into. Most clusters cap containers well below them.
    known: Vec<Resource>,
    /// When to look next, the soonest last.
    looks: Vec<Instant>,
}

impl MaximumWatch {
    /// Notes that the maximum has been read for another reason, and may have fallen.
    pub(super) fn forget_nodes(&mut self) {
        self.known.clear();
    }

    /// Notes that a node which is larger than the maximum has become usable.
    pub(super) fn on_larger_node(&mut self, now: Instant, size: &Resource) {
        if !self.known.contains(size) {
            self.known.push(size.clone());
            self.looks =
                LOOKS_AFTER_SECONDS.iter().rev().map(|&s| now + Duration::from_secs(s)).collect();
        }
    }

    pub(super) fn take_turn(&mut self, now: Instant) -> bool {
        self.looks.pop_if(|at| *at <= now).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::size;

    #[test]
    fn a_size_of_node_is_looked_into_once_until_the_maximum_falls() {
        let (mut watch, now) = (MaximumWatch::default(), Instant::now());
        let looks = |watch: &mut MaximumWatch| {
            watch.on_larger_node(now, &size(8192, 4));
            (0..60).filter(|&second| watch.take_turn(now + Duration::from_secs(second))).count()
        };
        assert_eq!([looks(&mut watch), looks(&mut watch)], [4, 0]);
        watch.forget_nodes();
        assert_eq!(looks(&mut watch), 4);
    }
}
