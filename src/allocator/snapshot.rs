//! The stored form of an allocator.

use crate::model::message::View;
use crate::model::{
    ContainerId, DeviceAddresses, HostName, Locality, NodeId, PolicyState, Profile, ProfileId,
    RackName, Resources, WorkerId,
};
use crate::support::{stored, versioned};

versioned! {
    /// An allocator's state at one moment. Write it with any serde format, and give it to
    /// [`DefaultAllocator::restore`](super::DefaultAllocator::restore).
    ///
    /// It holds no grant's secret. It does hold the profiles, with their launch specs.
    #[derive(Clone, Debug, PartialEq)]
    pub struct AllocatorSnapshot, version 1 {
        pub(super) incarnation: u32,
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
