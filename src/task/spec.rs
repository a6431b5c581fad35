//! How the caller describes a task and a worker.

use std::cmp::Reverse;
use std::sync::Arc;

use smallvec::SmallVec;

use super::needs::Wish;
use super::{GroupId, TaskId};
use crate::device::{Device, DeviceRequest};
use crate::model::{Error, HostName, ProfileId, WorkerId};

/// One piece of work: what it needs, and where it would like to run.
///
/// ```
/// use wharfinger::device::DeviceRequest;
/// use wharfinger::task::Task;
///
/// let map = Task::new(1).with_hosts(["node3", "node7", "node8"]);
/// let train = Task::new(2).with_slots(4).with_devices(DeviceRequest::whole("gpu", 1));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Task {
    pub(super) id: TaskId,
    pub(super) profile: ProfileId,
    pub(super) priority: i32,
    pub(super) slots: u32,
    pub(super) hosts: SmallVec<[HostName; 3]>,
    pub(super) weighted: bool,
    pub(super) devices: Option<Arc<DeviceRequest>>,
    pub(super) group: Option<GroupId>,
    pub(super) wish: Option<Arc<Wish>>,
    pub(super) inputs: Option<Box<[TaskId]>>,
}

impl Task {
    /// The most hosts that one task may prefer.
    pub const MAX_HOSTS: usize = 256;

    /// A task that takes one slot on any worker of the default profile.
    pub fn new(id: impl Into<TaskId>) -> Self {
        Self {
            id: id.into(),
            profile: ProfileId::DEFAULT,
            priority: 0,
            slots: 1,
            hosts: SmallVec::new(),
            weighted: false,
            devices: None,
            group: None,
            wish: None,
            inputs: None,
        }
    }

    /// Keeps the task to workers of `profile`. Default: [`ProfileId::DEFAULT`].
    #[must_use]
    pub fn with_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }

    /// Sets the priority. Higher starts first, but stops nothing that runs. Default: 0.
    #[must_use]
    pub fn with_priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Sets how many slots of one worker the task takes. Default: 1.
    #[must_use]
    pub fn with_slots(self, slots: u32) -> Self {
        Self { slots, ..self }
    }

    /// Sets the hosts that hold the task's data, all equally good. Default: none.
    #[must_use]
    pub fn with_hosts(self, hosts: impl IntoIterator<Item = impl Into<HostName>>) -> Self {
        Self {
            hosts: hosts.into_iter().take(Self::MAX_HOSTS + 1).map(Into::into).collect(),
            weighted: false,
            ..self
        }
    }

    /// Sets the preferred hosts by weight, such as the bytes that each holds. The heaviest host
    /// with room wins, unless that would cost another task its locality. Zero is no preference.
    #[must_use]
    pub fn with_weighted_hosts(
        self,
        hosts: impl IntoIterator<Item = (impl Into<HostName>, u64)>,
    ) -> Self {
        let wanted = hosts.into_iter().filter(|&(_, weight)| weight > 0);
        let mut hosts: Vec<_> = wanted.take(Self::MAX_HOSTS + 1).collect();
        hosts.sort_by_key(|&(_, weight)| Reverse(weight));
        Self { weighted: true, ..self.with_hosts(hosts.into_iter().map(|(host, _)| host)) }
    }

    /// Asks for whole devices or a share of one. Each attempt is told the addresses. Default: none.
    #[must_use]
    pub fn with_devices(self, devices: DeviceRequest) -> Self {
        Self { devices: (devices.count() > 0).then(|| Arc::new(devices)), ..self }
    }

    /// Puts it in a [`Group`](super::Group) that is open. Its priority then counts only within the
    /// group. Default: none.
    #[must_use]
    pub fn with_group(self, group: impl Into<GroupId>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Makes a task of a [`Stage`](super::Stage) read the outputs of these tasks, which came before
    /// it in the stages of its group. Default: none, beyond the inputs of its stage.
    #[must_use]
    pub fn with_inputs(self, tasks: impl IntoIterator<Item = impl Into<TaskId>>) -> Self {
        let inputs: Box<[_]> = tasks.into_iter().map(Into::into).collect();
        Self { inputs: Some(inputs).filter(|inputs| !inputs.is_empty()), ..self }
    }

    /// Makes it wait for one worker for as long as it would for a preferred host, and then take
    /// any. This replaces its preferred hosts. The preference ends if the task fails on that
    /// worker. Default: none.
    #[must_use]
    pub fn with_preferred_worker(self, worker: WorkerId) -> Self {
        Self { wish: Some(Arc::new(Wish { worker, is_required: false })), ..self }
    }

    /// Keeps it to one worker, retries too. If that worker is gone or drains, the task fails at the
    /// [unplaceable timeout](super::TaskConfig::with_unplaceable_timeout). Default: any worker.
    #[must_use]
    pub fn with_required_worker(self, worker: WorkerId) -> Self {
        Self { wish: Some(Arc::new(Wish { worker, is_required: true })), ..self }
    }

    /// The group.
    pub fn group(&self) -> Option<GroupId> {
        self.group
    }

    /// The single tasks whose outputs it reads.
    pub fn inputs(&self) -> &[TaskId] {
        self.inputs.as_deref().unwrap_or_default()
    }

    /// The id.
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// The profile of the workers that may run it.
    pub fn profile(&self) -> ProfileId {
        self.profile
    }

    /// The priority.
    pub fn priority(&self) -> i32 {
        self.priority
    }

    /// How many slots it takes.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// The preferred hosts, heaviest first.
    pub fn hosts(&self) -> &[HostName] {
        &self.hosts
    }

    /// The devices that it needs.
    pub fn devices(&self) -> Option<&DeviceRequest> {
        self.devices.as_deref()
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.slots == 0 {
            return Err(Error::invalid("task", self.id, "must take at least one slot"));
        }
        if self.hosts.len() > Self::MAX_HOSTS {
            let limit = format_args!("{} preferred hosts", Self::MAX_HOSTS);
            return Err(Error::too_large("task", self.id, limit));
        }
        self.hosts.iter().try_for_each(HostName::check)?;
        self.devices().map_or(Ok(()), DeviceRequest::check)
    }
}

/// A process that runs tasks. Workers of one profile may differ in size.
///
/// ```
/// use wharfinger::task::WorkerSpec;
/// use wharfinger::WorkerId;
/// use wharfinger::device::Device;
///
/// let worker = WorkerSpec::new(WorkerId::new(0, 1))
///     .with_host("node3")
///     .with_slots(8)
///     .with_devices(["0", "1"].map(|address| Device::new("gpu", address)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkerSpec {
    pub(super) id: WorkerId,
    pub(super) profile: ProfileId,
    pub(super) slots: u32,
    pub(super) millicores: Option<u64>,
    pub(super) host: Option<HostName>,
    pub(super) devices: Vec<Device>,
    pub(super) eager: bool,
}

impl WorkerSpec {
    /// A worker of the default profile with one slot, on an unknown host.
    pub fn new(id: WorkerId) -> Self {
        Self {
            id,
            profile: ProfileId::DEFAULT,
            slots: 1,
            millicores: None,
            host: None,
            devices: Vec::new(),
            eager: false,
        }
    }

    /// Sets whose tasks it runs. Default: those of [`ProfileId::DEFAULT`].
    #[must_use]
    pub fn with_profile(self, profile: ProfileId) -> Self {
        Self { profile, ..self }
    }

    /// Sets how many slots it has. Default: 1.
    #[must_use]
    pub fn with_slots(self, slots: u32) -> Self {
        Self { slots, ..self }
    }

    /// Sets its cores, in thousandths, which count toward the default parallelism.
    /// Default: one core a slot.
    #[must_use]
    pub fn with_millicores(self, millicores: u64) -> Self {
        Self { millicores: Some(millicores), ..self }
    }

    /// Says where it runs. Default: unknown, and the worker is [eager](Self::with_eager).
    #[must_use]
    pub fn with_host(self, host: impl Into<HostName>) -> Self {
        Self { host: Some(host.into()), ..self }
    }

    /// Adds devices. [`Device::discovered`] makes them of bare addresses.
    #[must_use]
    pub fn with_devices(mut self, devices: impl IntoIterator<Item = Device>) -> Self {
        self.devices.extend(devices);
        self
    }

    /// Makes the worker accept any waiting task at once, if none that prefers its location is
    /// waiting. Use it for a container whose process is the task, which cannot stand idle. It costs
    /// locality. Default: off.
    #[must_use]
    pub fn with_eager(self, eager: bool) -> Self {
        Self { eager, ..self }
    }

    /// The id.
    pub fn id(&self) -> WorkerId {
        self.id
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        if self.slots == 0 {
            return Err(Error::invalid("worker", self.id, "must have at least one slot"));
        }
        self.host.as_ref().map_or(Ok(()), HostName::check)
    }
}
