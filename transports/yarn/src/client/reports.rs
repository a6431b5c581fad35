//! What the manager says of applications, queues and nodes.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use wharfinger::Resources;
use wharfinger::app::{ApplicationReport, ApplicationState};
use wharfinger::message::FinalStatus;

use crate::ids::ApplicationId;
use crate::proto;
use crate::sizes::Sizes;

/// All that the manager says of an application. It prints as its [`status`](Self::status).
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    status: ApplicationReport,
    used: Resources,
    raw: proto::ApplicationReport,
}

impl Report {
    pub(super) fn new(mut raw: proto::ApplicationReport, sizes: &Sizes) -> Self {
        raw.manager_token = None;
        Self { status: status(&raw), used: sizes.to_core(&raw.usage.used), raw }
    }

    /// The application.
    pub fn id(&self) -> ApplicationId {
        ApplicationId(self.raw.id)
    }

    /// Its state, attempt, progress, diagnostics, page and result.
    pub fn status(&self) -> &ApplicationReport {
        &self.status
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.raw.name
    }

    /// Who submitted it.
    pub fn user(&self) -> &str {
        &self.raw.user
    }

    /// Its queue, as the scheduler names it.
    pub fn queue(&self) -> &str {
        &self.raw.queue
    }

    /// The host and port that its master registered, if it has named a host.
    pub fn master_address(&self) -> Option<(&str, u16)> {
        let port = self.raw.port.try_into().ok()?;
        (!matches!(self.raw.host.as_str(), "" | "N/A")).then_some((self.raw.host.as_str(), port))
    }

    /// When the manager took it.
    pub fn started(&self) -> Option<SystemTime> {
        time(self.raw.start_time)
    }

    /// When it ended, if it has.
    pub fn finished(&self) -> Option<SystemTime> {
        time(self.raw.finish_time)
    }

    /// How many containers it holds, a managed master's included.
    pub fn containers(&self) -> u32 {
        count(self.raw.usage.containers)
    }

    /// What those containers add up to.
    pub fn used(&self) -> &Resources {
        &self.used
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status.fmt(f)
    }
}

pub(super) fn status(raw: &proto::ApplicationReport) -> ApplicationReport {
    let state = match raw.state {
        proto::APPLICATION_ACCEPTED => ApplicationState::Accepted,
        proto::APPLICATION_RUNNING => ApplicationState::Running,
        proto::APPLICATION_FINISHED => ApplicationState::Finished,
        proto::APPLICATION_FAILED => ApplicationState::Failed,
        proto::APPLICATION_KILLED => ApplicationState::Killed,
        _ => ApplicationState::Submitted,
    };
    let final_status = match raw.final_status {
        proto::FINAL_SUCCEEDED => Some(FinalStatus::Succeeded),
        proto::FINAL_FAILED => Some(FinalStatus::Failed),
        proto::FINAL_KILLED => Some(FinalStatus::Killed),
        _ => None,
    };
    let report = ApplicationReport::new(state)
        .with_attempt(count(raw.attempt.attempt).max(1))
        .with_progress(raw.progress)
        .with_diagnostics(&raw.diagnostics)
        .with_tracking_url(if raw.tracking_url == "N/A" { "" } else { &raw.tracking_url });
    final_status.into_iter().fold(report, ApplicationReport::with_final_status)
}

/// A queue's share of the cluster, and its load.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueReport(pub(super) proto::QueueInfo);

impl QueueReport {
    /// The share of its parent that the queue is guaranteed, from 0 to 1.
    pub fn capacity(&self) -> f32 {
        self.0.capacity
    }

    /// The share that it may grow to while other queues are idle. Under the fair scheduler it is a
    /// share of the cluster's memory, and 1 before Hadoop 3.4, which does not tell it.
    pub fn maximum_capacity(&self) -> f32 {
        self.0.maximum_capacity.unwrap_or(1.0)
    }

    /// How much of its guarantee is in use. It is above 1 while the queue borrows.
    pub fn used_capacity(&self) -> f32 {
        self.0.current_capacity
    }

    /// Whether it takes new applications.
    pub fn is_open(&self) -> bool {
        self.0.state == 2
    }

    /// How many applications run in it.
    pub fn running_applications(&self) -> u32 {
        count(self.0.statistics.running_applications)
    }

    /// How many applications wait to start.
    pub fn pending_applications(&self) -> u32 {
        count(self.0.statistics.pending_applications)
    }

    /// How many containers its applications hold.
    pub fn containers(&self) -> u32 {
        count(self.0.statistics.allocated_containers)
    }

    /// How many containers its applications have asked for and not got.
    pub fn pending_containers(&self) -> u32 {
        count(self.0.statistics.pending_containers)
    }
}

/// A node that is running, or being decommissioned.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeReport {
    capacity: Resources,
    used: Resources,
    raw: proto::NodeReport,
}

impl NodeReport {
    pub(super) fn new(raw: proto::NodeReport, sizes: &Sizes) -> Self {
        Self { capacity: sizes.to_core(&raw.capability), used: sizes.to_core(&raw.used), raw }
    }

    /// The host, as asks must name it.
    pub fn host(&self) -> &str {
        &self.raw.node.host
    }

    /// The rack.
    pub fn rack(&self) -> &str {
        &self.raw.rack
    }

    /// Whether it takes no new containers.
    pub fn is_draining(&self) -> bool {
        self.raw.state == proto::NODE_DECOMMISSIONING
    }

    /// What it has in all.
    pub fn capacity(&self) -> &Resources {
        &self.capacity
    }

    /// What its containers add up to.
    pub fn used(&self) -> &Resources {
        &self.used
    }

    /// How many containers it holds.
    pub fn containers(&self) -> u32 {
        count(self.raw.containers)
    }
}

/// YARN writes -1 for a count that it does not have.
fn count(value: impl TryInto<u32>) -> u32 {
    value.try_into().unwrap_or(0)
}

fn time(millis: i64) -> Option<SystemTime> {
    let millis = u64::try_from(millis).ok().filter(|&millis| millis > 0)?;
    UNIX_EPOCH.checked_add(Duration::from_millis(millis))
}
