//! A node's agent: a `Supervisor` that takes its orders from the master.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use wharfinger::cluster::{ExecutorId, JobAction, NodeMessage};
use wharfinger::message::{Event, LaunchResult, Stop, StopReason};
use wharfinger::transport::NodeManager;
use wharfinger::{Bytes, ContainerId, DeviceAddresses, Exit, ExitCause, NodeId, Resources, Time};
use wharfinger_local::{LocalConfig, Supervisor};

use crate::wire::{self, Message};

const HEARTBEAT: Duration = Duration::from_secs(5);

pub(crate) fn run(dir: &Path, id: NodeId, gpus: &[String]) -> Result<()> {
    let config = LocalConfig::new(dir.join("logs"))
        .with_resources(Resources::new().with_cores(2).with_memory(Bytes::gib(4)))
        .with_devices(DeviceAddresses::new("gpu", gpus), 2)
        .with_ledger_dir(dir.join("ledger"));
    let mut supervisor = Supervisor::start(config)?;
    println!("agent {id}: holds GPUs {}", supervisor.devices()[0].addresses().join(","));
    let (inbox, receive) = wire::inbox();
    supervisor.set_result_waker(Arc::new(inbox.clone()).into());
    wire::dial(dir.join("master"), inbox);
    let (mut master, mut heartbeat_at) = (None, Time::ZERO);
    let running = |supervisor: &Supervisor| {
        NodeMessage::Running(id.clone(), supervisor.containers().map(executor).collect())
    };

    loop {
        let deadline = supervisor.poll_result_timeout().into_iter().chain([heartbeat_at]).min();
        let (now, messages) = receive(deadline);
        let mut news = Vec::new();
        for (peer, message) in messages {
            match message {
                Message::Dialed => {
                    master = Some(peer);
                    news = vec![NodeMessage::Register(supervisor.node(&id)), running(&supervisor)];
                }
                Message::Action(JobAction::Launch(it)) => supervisor.launch(now, it.launch()),
                Message::Action(JobAction::Kill { executor, .. }) => {
                    let container = ContainerId::from(executor.to_string());
                    if !supervisor.contains(&container) {
                        news.push(NodeMessage::Exited(executor, Exit::new(ExitCause::Released)));
                    }
                    supervisor.stop(now, Stop::new(container, StopReason::Requested));
                }
                Message::Action(JobAction::Query(_)) => news.push(running(&supervisor)),
                // Its executors end with it, as they must before it registers again.
                Message::Action(JobAction::Disconnect(_)) => bail!("the node has timed out"),
                Message::Refused(why) => bail!("the master refuses the node: {why}"),
                _ => {}
            }
        }
        while let Some(event) = supervisor.poll_result(now) {
            news.push(match event {
                Event::Launched(it, LaunchResult::Accepted) => NodeMessage::Started(executor(&it)),
                Event::Launched(it, LaunchResult::Refused(exit)) | Event::Exited(it, exit) => {
                    NodeMessage::Exited(executor(&it), exit)
                }
                _ => continue,
            });
        }
        if now >= heartbeat_at {
            heartbeat_at = now + HEARTBEAT;
            news.push(NodeMessage::Heartbeat(id.clone()));
        }
        if let Some(master) = &master {
            news.into_iter().for_each(|message| master.send(&Message::Node(message)));
        }
    }
}

fn executor(container: &ContainerId) -> ExecutorId {
    container.to_string().parse().expect("a container is named after its executor")
}
