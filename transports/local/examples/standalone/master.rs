//! A `JobMaster` with a port and a state file.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use wharfinger::cluster::{
    JobAction, JobId, JobMaster, JobMasterConfig, JobMasterSnapshot, JobPolicies, JobSpec,
    NodeMessage,
};
use wharfinger::{NodeId, Time};

use crate::wire::{self, Message, Peer};

const DRAIN_GRACE: Duration = Duration::from_secs(60);

pub(crate) fn run(dir: &Path) -> Result<()> {
    let state_file = dir.join("master.json");
    let (mut master, job) = match wire::load::<(JobMasterSnapshot, JobId)>(&state_file)? {
        Some((saved, job)) => {
            let (config, life) = (JobMasterConfig::new(), saved.next_incarnation());
            (JobMaster::restore(saved, config, JobPolicies::new(), Time::ZERO, life)?, job)
        }
        None => {
            let mut master = JobMaster::default();
            let job = master.submit(Time::ZERO, JobSpec::driven("standalone"))?;
            (master, job)
        }
    };
    let (inbox, receive) = wire::inbox();
    wire::listen(&dir.join("master"), inbox)?;
    let (mut agents, mut driver) = (HashMap::<NodeId, Peer>::new(), None);

    loop {
        let (now, messages) = receive(master.poll_timeout());
        for (peer, message) in messages {
            let result = match message {
                Message::Node(message) => {
                    if let NodeMessage::Register(node) = &message {
                        println!("master: node {} registers", node.id());
                        agents.insert(node.id().clone(), peer.clone());
                    }
                    master.handle_node(now, message)
                }
                Message::Driver(message) => {
                    master.handle_driver(now, job, message).map(|()| driver = Some(peer.clone()))
                }
                Message::Drain(node) => master.drain_node(now, node, DRAIN_GRACE),
                // A driver has until its timeout to come back.
                Message::Closed => {
                    for (node, _) in agents.extract_if(|_, agent| agent.is(&peer)) {
                        println!("master: node {node} is lost");
                        master.node_lost(now, node);
                    }
                    continue;
                }
                _ => continue,
            };
            if let Err(error) = result {
                println!("master: {error}");
                peer.send(&Message::Refused(error.to_string()));
            }
        }

        // Saved first, so that the next master knows of whatever anyone has been told.
        let actions = Vec::from_iter(std::iter::from_fn(|| master.poll_action(now)));
        wire::save(&state_file, &(master.save(now), job))?;
        for action in actions {
            let (peer, message) = match action {
                JobAction::Tell(_, update) => (driver.as_ref(), Message::Update(update)),
                JobAction::Launch(ref it) => (agents.get(it.node()), Message::Action(action)),
                JobAction::Kill { ref node, .. }
                | JobAction::Query(ref node)
                | JobAction::Disconnect(ref node) => (agents.get(node), Message::Action(action)),
                _ => continue,
            };
            peer.into_iter().for_each(|peer| peer.send(&message));
        }
    }
}
