//! The stored form of a scheduler.

use std::sync::Arc;

use super::gangs::Fate;
use super::{AttemptId, Outcome, ScalingConfig, TaskId};
use crate::device::{Device, DeviceRequest};
use crate::model::{DeviceAddresses, HostName, ProfileId, RackName, Resources, WorkerId};
use crate::support::{stored, versioned};

versioned! {
    /// What a [`TaskScheduler`](super::TaskScheduler) needs to carry on after a restart.
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct TaskSnapshot, version 1 {
        pub(super) incarnation: u32,
        pub(super) succeeded: u64,
        pub(super) failed: u64,
        pub(super) cancelled: u64,
        pub(super) racks: Vec<(HostName, RackName)>,
        pub(super) profiles: Vec<StoredProfile>,
        pub(super) workers: Vec<StoredWorker>,
        /// Those that wait are in the order of their line.
        pub(super) work: Vec<StoredWork>,
        pub(super) unread: Vec<StoredNotice>,
    }
}

stored! {
    pub(super) struct StoredProfile {
        pub(super) id: ProfileId,
        pub(super) scaling: Option<StoredScaling>,
        pub(super) unservable: Option<Arc<str>>,
    }

    pub(super) struct StoredScaling {
        pub(super) config: ScalingConfig,
        pub(super) slots: u32,
        pub(super) resources: Resources,
        pub(super) target: Option<u32>,
    }

    pub(super) struct StoredWorker {
        pub(super) id: WorkerId,
        pub(super) profile: ProfileId,
        pub(super) slots: u32,
        pub(super) millicores: u64,
        pub(super) host: Option<HostName>,
        pub(super) devices: Vec<Device>,
        pub(super) eager: bool,
        pub(super) draining: bool,
        pub(super) used: bool,
        pub(super) holds: Vec<Arc<str>>,
    }

    pub(super) enum StoredWork {
        Task(Box<StoredTask>),
        Gang { members: Vec<StoredTask>, fate: Option<Fate> },
    }

    pub(super) struct StoredTask {
        pub(super) id: TaskId,
        pub(super) profile: ProfileId,
        pub(super) priority: i32,
        pub(super) slots: u32,
        pub(super) hosts: Vec<HostName>,
        pub(super) weighted: bool,
        pub(super) devices: Option<Arc<DeviceRequest>>,
        pub(super) starts: u32,
        pub(super) failures: u32,
        pub(super) losses: u32,
        pub(super) failed_on: Vec<(WorkerId, Option<HostName>)>,
        pub(super) attempt: Option<StoredAttempt>,
    }

    pub(super) struct StoredAttempt {
        pub(super) id: AttemptId,
        pub(super) worker: WorkerId,
        pub(super) devices: Option<DeviceAddresses>,
        pub(super) phase: StoredPhase,
    }

    pub(super) enum StoredPhase {
        Unannounced,
        Started,
        Stopping,
    }

    pub(super) enum StoredNotice {
        Ended(TaskId, Outcome),
        HoldsLost(WorkerId, Vec<String>),
    }
}
