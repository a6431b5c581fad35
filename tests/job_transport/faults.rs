//! All the faults at once, in seeded random order.

use wharfinger::cluster::NodeMessage;
use wharfinger::failure::FailureConfig;
use wharfinger::task::TaskConfig;

use crate::cluster::*;
use crate::scenario::*;

const NODES: [&str; 3] = ["a", "b", "c"];
const TASKS: u64 = 24;
const SEEDS: u64 = 40;

/// The faults that end no executor, and so must repeat no command.
const HARMLESS: u32 = 8;
const ALL: u32 = 14;

fn storm(seed: u64, faults: u32) -> Scenario {
    println!("seed {seed}");
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut cluster = Cluster::new(NODES.map(|id| node(id, 2)));
    cluster.wire = rng.choice(Wire::ALL).unwrap();
    let config = match seed % 2 {
        0 => commands(),
        _ => workers(2),
    };
    let config = config
        .with_failures(FailureConfig::new().without_budget().without_blacklist())
        .with_tasks(TaskConfig::new().with_max_attempts(100).with_max_losses(100));
    let mut it = Scenario::new(cluster, config);
    let mut stale = it.cluster.save();

    for task in 0..TASKS {
        it.submit_commands(task..task + 1, rng.u32(1..20));
        for _ in 0..3 {
            let (now, id) = (it.cluster.now, rng.choice(NODES).unwrap());
            match rng.u32(..faults) {
                0 => it.is_heard = false,
                1 => it.hears = false,
                2 | 3 => _ = it.reconnect(),
                4 => _ = it.restart_driver(),
                5 => _ = it.restart_master(),
                6 | 7 => stale = it.cluster.save(),
                8 => {
                    it.cluster.restore(stale.clone());
                    NODES
                        .into_iter()
                        .for_each(|id| it.cluster.report(NodeMessage::Register(node(id, 2))));
                    it.reconnect();
                }
                9 => {
                    it.cluster.lose_node(id);
                    it.cluster.report(NodeMessage::Register(node(id, 2)));
                }
                10 => it.cluster.master.drain_node(now, id, rng.u32(..10) * SECOND).unwrap(),
                11 | 12 => it.cluster.master.resume_node(now, id).unwrap(),
                _ => rng.choice(it.executors()).iter().for_each(|on| it.cluster.exit(on.id(), 1)),
            }
            // A single step leaves messages on their way, for the next fault to lose.
            if rng.bool() {
                it.step()
            } else {
                it.pass(rng.u32(..4))
            };
        }
    }
    NODES.into_iter().for_each(|id| it.cluster.master.resume_node(it.cluster.now, id).unwrap());
    it.reconnect().succeeds();
    assert_eq!(it.app.progress().succeeded(), TASKS);
    it
}

#[test]
fn lost_messages_and_restarts_repeat_no_command() {
    for seed in 0..SEEDS {
        let it = storm(seed, HARMLESS);
        assert_eq!(Vec::from_iter((0..TASKS).map(|id| it.runs_of(id))), [1; TASKS as usize]);
    }
}

#[test]
fn every_command_succeeds_whatever_else_goes_wrong() {
    for seed in 0..SEEDS {
        let it = storm(seed, ALL);
        assert!((0..TASKS).all(|id| it.runs_of(id) > 0));
    }
}
