//! The stored form of an allocator.

use std::sync::Arc;

use super::{Notice, Worker, WorkerState};
use crate::failure::Verdict;
use crate::model::launch::LaunchSpec;
use crate::model::message::{Details, View};
use crate::model::{
    ContainerId, DeviceAddresses, Exit, HostName, Locality, NodeId, PolicyState, Profile,
    ProfileId, RackName, Resources, Share, WorkerId,
};
use crate::support::{stored, versioned};

versioned! {
    /// An allocator's state at one moment. Write it with any serde format, and give it to
    /// [`DefaultAllocator::restore`](super::DefaultAllocator::restore).
    ///
    /// It holds no grant's secret. It does hold the profiles and the queued commands, with their
    /// launch specs.
    #[derive(Clone, Debug, PartialEq)]
    pub struct AllocatorSnapshot, version 2 {
        pub(crate) incarnation: u32,
        pub(super) view: View,
        pub(super) shut_down: bool,
        pub(super) cluster_size: u32,
        pub(super) hosts: Vec<StoredHost>,
        pub(super) drains: Vec<StoredDrain>,
        pub(super) profiles: Vec<StoredProfile>,
        pub(super) containers: Vec<StoredContainer>,
        pub(super) counters: StoredCounters,
        pub(super) request_builder: PolicyState,
        pub(super) locality_matcher: PolicyState,
        pub(super) failure_tracker: PolicyState,
        /// The commands that have not been launched, gang by gang in the order of service.
        pub(super) commands: Vec<Vec<StoredCommand>> = since 2,
        /// The workers that are for commands, launched or not, with those commands' ids.
        pub(crate) bindings: Vec<(WorkerId, u64)> = since 2,
        pub(super) command_limits: Vec<(ProfileId, u32)> = since 2,
        /// Pending workers that may land on any host.
        pub(super) unconstrained: Vec<WorkerId> = since 2,
        /// Workers that the manager means to preempt. In version 1 they count as draining.
        pub(super) preempting: Vec<WorkerId> = since 2,
        pub(super) unread: Vec<StoredNotice> = since 2,
    }
}

stored! {
    pub(super) struct StoredHost {
        pub(super) name: HostName,
        pub(super) rack: Option<RackName>,
        pub(super) named_by_manager: bool,
        pub(super) lost: bool,
    }

    pub(super) struct StoredDrain {
        pub(super) host: HostName,
        pub(super) node: Option<NodeId>,
        pub(super) nanos_left: u64,
    }

    pub(super) struct StoredProfile {
        pub(super) profile: Profile,
        pub(super) target: u32,
        pub(super) pending: u32,
        pub(super) weights: Vec<(HostName, u32)>,
        pub(super) tasks: Option<u64>,
        pub(super) replicas: Vec<Vec<HostName>>,
        pub(super) free_slots: Vec<(HostName, u32)>,
        pub(super) unplaced: bool,
    }

    pub(super) struct StoredContainer {
        pub(super) id: ContainerId,
        pub(super) state: StoredState,
        /// What is left of the state's deadline.
        pub(super) nanos_left: u64,
        pub(super) profile: Option<ProfileId>,
        pub(super) worker: Option<WorkerId>,
        pub(super) host: Option<HostName>,
        pub(super) node: Option<NodeId>,
        pub(super) locality: Locality,
        pub(super) resources: Option<Resources>,
        pub(super) devices: Vec<DeviceAddresses>,
        pub(super) draining: bool,
    }

    #[derive(Copy)]
    pub(super) enum StoredState {
        Pending,
        Starting,
        Running { nanos_run: u64 },
        Releasing,
        Ended { confirmed: bool },
    }

    pub(super) struct StoredCommand {
        pub(super) id: u64,
        pub(super) spec: Arc<LaunchSpec>,
        pub(super) profile: ProfileId,
        pub(super) priority: i32,
        pub(super) retry: bool,
        pub(super) hosts: Vec<HostName>,
        pub(super) avoided: Vec<HostName>,
        pub(super) patience_nanos: u64,
        pub(super) share: Option<(Arc<str>, Share)>,
        /// The pending worker that has been created for it.
        pub(super) worker: Option<WorkerId>,
    }

    pub(super) enum StoredNotice {
        Ended { worker: Box<StoredWorker>, exit: Exit, against_application: bool, against_node: bool },
        Refused(u64, String),
    }

    pub(super) struct StoredWorker {
        id: WorkerId,
        container: ContainerId,
        profile: ProfileId,
        state: StoredState,
        host: Option<HostName>,
        node: Option<NodeId>,
        locality: Locality,
        resources: Resources,
        devices: Vec<DeviceAddresses>,
        command: Option<u64>,
    }

    pub(super) struct StoredCounters {
        pub(super) host_local: u64,
        pub(super) rack_local: u64,
        pub(super) anywhere: u64,
        pub(super) returned: u64,
        pub(super) ended: u64,
        pub(super) failed: u64,
        pub(super) preempted: u64,
    }
}

impl AllocatorSnapshot {
    /// Whether it has a profile of that id and size.
    pub(crate) fn defines(&self, profile: &Profile) -> bool {
        let mut own = self.profiles.iter().map(|stored| &stored.profile);
        own.any(|own| own.id() == profile.id() && own.resources() == profile.resources())
    }

    /// Adds notices that were taken from the allocator and have not been read, before its own.
    pub(crate) fn add_unread<'a>(&mut self, notices: impl Iterator<Item = &'a Notice>) {
        let stored = notices.filter_map(|notice| match notice {
            Notice::Ended(worker, exit, verdict) => Some(StoredNotice::Ended {
                worker: Box::new(worker.into()),
                exit: exit.clone(),
                against_application: verdict.against_application(),
                against_node: verdict.against_node(),
            }),
            Notice::Refused(command, why) => Some(StoredNotice::Refused(*command, why.clone())),
            _ => None,
        });
        self.unread.splice(..0, stored);
    }
}

impl From<StoredNotice> for Notice {
    fn from(stored: StoredNotice) -> Self {
        match stored {
            StoredNotice::Refused(command, why) => Self::Refused(command, why),
            StoredNotice::Ended { worker, exit, against_application, against_node } => {
                let verdict = match (against_application, against_node) {
                    (false, false) => Verdict::BLAMELESS,
                    (true, false) => Verdict::APPLICATION,
                    (false, true) => Verdict::NODE,
                    (true, true) => Verdict::BOTH,
                };
                Self::Ended((*worker).into(), exit, verdict)
            }
        }
    }
}

impl From<&Worker> for StoredWorker {
    fn from(worker: &Worker) -> Self {
        let Worker { id, container, profile, host, locality, resources, command, .. } =
            worker.clone();
        let state = match worker.state {
            WorkerState::Pending => StoredState::Pending,
            WorkerState::Starting => StoredState::Starting,
            WorkerState::Running => StoredState::Running { nanos_run: 0 },
        };
        let (node, devices) = (worker.node().cloned(), worker.devices().to_vec());
        Self { id, container, profile, state, host, node, locality, resources, devices, command }
    }
}

impl From<StoredWorker> for Worker {
    fn from(stored: StoredWorker) -> Self {
        let StoredWorker {
            id,
            container,
            profile,
            state,
            host,
            node,
            locality,
            resources,
            devices,
            command,
        } = stored;
        let state = match state {
            StoredState::Pending => WorkerState::Pending,
            StoredState::Starting => WorkerState::Starting,
            _ => WorkerState::Running,
        };
        Self {
            id,
            container,
            profile,
            state,
            host,
            locality,
            resources,
            details: Details::of(node, devices),
            command,
        }
    }
}

/// Marks the snapshot of a caller's own allocator. The layout is frozen and has no field for one,
/// so this name goes in the matcher's field, and the state in the request builder's.
const OWN_ALLOCATOR: &str = "wharfinger.own_allocator";

impl AllocatorSnapshot {
    /// The snapshot of a caller's own [`Allocator`](super::Allocator): the profiles that were defined
    /// in it, and whatever else it needs as `state`. A row's key may be any text, such as JSON.
    ///
    /// [`DefaultAllocator::restore`](super::DefaultAllocator::restore) refuses it.
    pub fn new(profiles: impl IntoIterator<Item = Profile>, state: PolicyState) -> Self {
        let stored = |profile| StoredProfile {
            profile,
            target: 0,
            pending: 0,
            weights: Vec::new(),
            tasks: None,
            replicas: Vec::new(),
            free_slots: Vec::new(),
            unplaced: false,
        };
        Self {
            version: Self::VERSION,
            incarnation: 0,
            view: View::default(),
            shut_down: false,
            cluster_size: 0,
            hosts: Vec::new(),
            drains: Vec::new(),
            profiles: profiles.into_iter().map(stored).collect(),
            containers: Vec::new(),
            counters: StoredCounters {
                host_local: 0,
                rack_local: 0,
                anywhere: 0,
                returned: 0,
                ended: 0,
                failed: 0,
                preempted: 0,
            },
            request_builder: state,
            locality_matcher: PolicyState::new(OWN_ALLOCATOR, 1),
            failure_tracker: PolicyState::default(),
            commands: Vec::new(),
            bindings: Vec::new(),
            command_limits: Vec::new(),
            unconstrained: Vec::new(),
            preempting: Vec::new(),
            unread: Vec::new(),
        }
    }

    /// The state that was given to [`new`](Self::new).
    ///
    /// # Errors
    /// The default allocator saved this snapshot.
    pub fn state(&self) -> Result<&PolicyState, crate::Error> {
        let why = "the snapshot is the default allocator's, and has no state of another";
        let is_own = self.locality_matcher.name() == OWN_ALLOCATOR;
        is_own
            .then_some(&self.request_builder)
            .ok_or_else(|| crate::Error::new(crate::ErrorKind::Stored, why))
    }

    /// The profiles that were defined.
    pub fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.profiles.iter().map(|stored| &stored.profile)
    }

    /// The notices of ended workers and refused commands that the caller had not read. A master
    /// adds those that it has taken from its allocator, and the restored allocator gives them again.
    pub fn unread(&self) -> impl Iterator<Item = Notice> {
        self.unread.iter().cloned().map(Notice::from)
    }

    /// The workers that were starting or running in the default allocator, in the order of their ids.
    pub(crate) fn placed_workers(&self) -> Vec<Worker> {
        let commands = crate::model::Map::from_iter(self.bindings.iter().copied());
        let sizes =
            crate::model::Map::from_iter(self.profiles().map(|it| (it.id(), it.container_size())));
        let placed = self.containers.iter().filter(|stored| {
            matches!(stored.state, StoredState::Starting | StoredState::Running { .. })
        });
        let mut workers = Vec::from_iter(placed.filter_map(|stored| {
            let (id, profile) = (stored.worker?, stored.profile?);
            Some(Worker::from(StoredWorker {
                id,
                container: stored.id.clone(),
                profile,
                state: stored.state,
                host: stored.host.clone(),
                node: stored.node.clone(),
                locality: stored.locality,
                resources: stored.resources.as_ref().or(sizes.get(&profile))?.clone(),
                devices: stored.devices.clone(),
                command: commands.get(&id).copied(),
            }))
        }));
        workers.sort_by_key(Worker::id);
        workers
    }

    /// The hosts that it has, and that the manager has not lost.
    pub(crate) fn present_hosts(&self) -> Vec<HostName> {
        self.hosts.iter().filter(|host| !host.lost).map(|host| host.name.clone()).collect()
    }
}
