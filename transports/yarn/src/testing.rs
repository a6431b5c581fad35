//! What the unit tests share.

use std::thread;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::ipc::Login;
use crate::proto;

/// Longer than any wait that is meant to end.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting");
        thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// `sound`, after up to four cuts, changed bytes, insertions and runs that read as huge lengths.
pub(crate) fn damaged(sound: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    proptest::collection::vec((0..5, any::<Index>(), any::<u8>()), 1..5).prop_map(move |edits| {
        let mut bytes = sound.clone();
        for (kind, place, byte) in edits {
            let at = place.index(bytes.len() + 1);
            let next = bytes.len().min(at + 1);
            let (range, replacement) = match kind {
                0 => (at..bytes.len(), vec![]),
                1 => (at..next, vec![byte]),
                2 => (at..next, vec![]),
                3 => (at..at, vec![byte]),
                _ => (at..next, vec![0x8c, 0xff, 0xff, 0xff, 0x7f]),
            };
            bytes.splice(range, replacement);
        }
        bytes
    })
}

pub(crate) fn ada() -> Login {
    Login::Name { user: "ada".into(), proxy_user: None }
}

pub(crate) fn token(kind: &str) -> proto::Token {
    proto::Token {
        identifier: b"identifier".into(),
        password: b"password".into(),
        kind: kind.into(),
        service: "service".into(),
    }
}

pub(crate) fn container_id(attempt: i32, id: i64) -> proto::ContainerId {
    let application = proto::ApplicationId { cluster_timestamp: 1_700_000_000_000, id: 1 };
    proto::ContainerId { attempt: proto::AttemptId { application, attempt }, id }
}

pub(crate) fn size(memory_mib: i64, virtual_cores: i32) -> proto::Resource {
    let gpu =
        proto::ResourceInformation { name: "yarn.io/gpu".into(), value: 2, units: String::new() };
    proto::Resource { memory_mib, virtual_cores, named: vec![gpu] }
}

pub(crate) fn container(id: i64) -> proto::Container {
    proto::Container {
        id: container_id(1, id),
        node: proto::NodeId { host: "h1".into(), port: 1 },
        resource: size(1024, 1),
        token: Some(token("ContainerToken")),
        allocation_request_id: 2,
        ..Default::default()
    }
}

/// A reply with news of every kind.
pub(crate) fn busy_heartbeat() -> proto::AllocateResponse {
    let node = container(2).node;
    let request =
        proto::ResourceRequest { capability: size(1024, 1), containers: 3, ..Default::default() };
    let contract = proto::NegotiableContract {
        amounts: vec![proto::PreemptedAmount { request }],
        containers: vec![proto::PreemptedContainer { id: container_id(1, 2) }],
    };
    proto::AllocateResponse {
        response_id: 1,
        allocated: vec![container(2)],
        inherited: vec![container(3)],
        completed: vec![proto::ContainerStatus {
            id: container_id(1, 4),
            exit_status: -102,
            ..Default::default()
        }],
        updated_nodes: vec![proto::NodeReport {
            node: node.clone(),
            rack: "/r".into(),
            state: 5,
            ..Default::default()
        }],
        cluster_nodes: 3,
        preemption: Some(proto::Preemption { strict: None, negotiable: Some(contract) }),
        node_tokens: vec![proto::NodeToken { node, token: token("NMToken") }],
        manager_token: None,
    }
}
