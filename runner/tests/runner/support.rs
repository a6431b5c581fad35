//! Clusters and applications whose work takes no time.

use std::time::Duration;

use wharfinger::app::{Application, ApplicationConfig, Work};
use wharfinger::cluster::Node;
use wharfinger::launch::LaunchSpec;
use wharfinger::message::View;
use wharfinger::sim::{LaunchFate, SimCluster};
use wharfinger::task::{AttemptEnd, ScalingConfig, Task};
use wharfinger::transport::EmbeddedConfig;
use wharfinger::{Bytes, Error, Exit, Profile, Resources, Time};
use wharfinger_runner::{Handle, Runner};

/// A cluster of one host, on which the command `exit N` does that and any other runs for ever.
pub(crate) fn cluster(host: &str) -> SimCluster {
    let config = EmbeddedConfig::new(View::Create).with_keep_containers(true).with_max_attempts(9);
    let cluster = SimCluster::new(config).with_workload(|launch| {
        let code = launch.spec().argv().last().and_then(|it| it.as_literal()?.parse().ok());
        code.map_or(LaunchFate::Runs, |code| {
            LaunchFate::Exits(Duration::ZERO, Exit::from_code(code))
        })
    });
    cluster
        .add_node(
            Time::ZERO,
            Node::new(host, Resources::new().with_cores(8).with_memory(Bytes::gib(32))),
        )
        .unwrap();
    cluster
}

pub(crate) fn config() -> ApplicationConfig {
    ApplicationConfig::new().with_workers(
        Profile::default(),
        ScalingConfig::new().with_max(2).with_ramp_up(Duration::ZERO),
    )
}

pub(crate) fn runner() -> Runner {
    Runner::new(Application::new(config()).unwrap(), cluster("h").connect())
}

/// Submits `exit N` for each of `codes`, and no more.
pub(crate) fn commands(codes: &[&str]) -> impl FnOnce(&mut Application) -> Result<(), Error> {
    move |app| {
        app.finish_when_done();
        (0..).zip(codes).try_for_each(|(id, code)| {
            app.submit_command(Time::ZERO, Task::new(id), LaunchSpec::new("exit").with_arg(*code))
        })
    }
}

pub(crate) fn succeed(handle: &Handle, work: Work) {
    if let Work::Start(start) = work {
        assert!(handle.report(start.attempt(), AttemptEnd::Succeeded));
    }
}
