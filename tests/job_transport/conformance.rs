//! The transport passes the conformance kit.

use wharfinger::Time;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::{Event, Request};
use wharfinger::sim::{Conformance, Rule};
use wharfinger::transport::{JobTransport, ResourceManager};

use crate::cluster::*;

/// A transport with its master at the other end.
struct Joined(JobTransport, Cluster);

impl Joined {
    fn exchange(&mut self, now: Time) {
        let Self(transport, cluster) = self;
        cluster.now = now;
        loop {
            while let Some(message) = transport.poll_message() {
                cluster.take(message).unwrap();
            }
            cluster.step();
            if cluster.updates.is_empty() {
                return;
            }
            cluster.updates.drain(..).for_each(|update| transport.handle_update(update));
        }
    }
}

impl ResourceManager for Joined {
    fn submit(&mut self, now: Time, request: Request) {
        self.0.submit(now, request);
        self.exchange(now);
    }

    fn poll_event(&mut self, now: Time) -> Option<Event> {
        self.exchange(now);
        self.0.poll_event(now)
    }

    fn poll_timeout(&self) -> Option<Time> {
        self.0.poll_timeout().into_iter().chain(self.1.poll_timeout()).min()
    }
}

#[test]
fn it_passes_directly_and_through_json_and_postcard() {
    for wire in Wire::ALL {
        for nodes in [vec![node("a", 3)], vec![node("a", 2), node("b", 2), node("c", 2)]] {
            let mut joined = Joined(JobTransport::new(), Cluster::new(nodes));
            joined.1.wire = wire;
            let mut now = Time::ZERO;
            let kit = Conformance::new(LaunchSpec::new("sleep"), exits(3, 1), 3);
            let report = kit.check(&mut joined, |wait| {
                now += wait;
                now
            });
            assert!(report.passed(), "{wire:?}:\n{report}");
            for rule in [Rule::CreatesOnce, Rule::StrictLocality, Rule::Blacklist, Rule::Lists] {
                assert!(report.held().any(|held| held == rule), "{rule:?} was not tried");
            }
            assert!(joined.1.running.is_empty());
        }
    }
}
