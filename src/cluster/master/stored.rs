//! The parts of the job master's stored form. The layout of each is frozen once it is released.

use std::sync::Arc;

use super::wire::WorkerOrder;
use super::{ExecutorId, ExecutorSpec, JobEnd, JobId, JobSpec};
use crate::cluster::{ClaimRequest, Node};
use crate::device::Share;
use crate::model::launch::LaunchSpec;
pub(super) use crate::model::stored::Span;
use crate::model::{
    DeviceAddresses, Exit, ExitCause, NodeId, PolicyState, ProfileId, Resources, WorkerId,
};
use crate::support::stored;

stored! {
    pub(super) struct StoredNode {
        pub(super) node: Node,
        pub(super) grace_left: Option<Span>,
    }

    pub(super) struct StoredJob {
        pub(super) id: JobId,
        pub(super) spec: StoredSpec,
        pub(super) gathering: bool,
        pub(super) reserves_in: Option<Span>,
        pub(super) end: Option<JobEnd>,
        pub(super) failures: PolicyState,
        pub(super) executors: Vec<StoredExecutor>,
    }

    pub(super) struct StoredExecutor {
        pub(super) id: ExecutorId,
        pub(super) profile: ProfileId,
        pub(super) worker: NodeId,
        pub(super) resources: Resources,
        pub(super) devices: Vec<(DeviceAddresses, Share)>,
        pub(super) state: StoredState,
        pub(super) deadline_in: Span,
    }

    pub(super) enum StoredState {
        Launching,
        RunningFor(Span),
        Killing(ExitCause),
    }

    /// What version 1 knew of a [`JobSpec`].
    pub(super) struct StoredSpec {
        pub(super) name: String,
        pub(super) executors: Vec<StoredKind>,
        pub(super) max_cores: Option<u32>,
        pub(super) priority: i32,
        pub(super) all_or_nothing: bool,
    }

    pub(super) struct StoredKind {
        pub(super) profile: ProfileId,
        pub(super) request: ClaimRequest,
        pub(super) elastic_cores: bool,
        pub(super) limit: Option<u32>,
    }

    /// The rest of a [`JobSpec`].
    pub(super) struct StoredTerms {
        pub(super) launches: Vec<StoredLaunch>,
        pub(super) queue: Option<String>,
        pub(super) user: Option<String>,
        pub(super) batch: bool,
        pub(super) retries: u32,
        pub(super) time_limit: Option<Span>,
        pub(super) protected_for: Option<Span>,
        pub(super) restart_whole: bool,
        pub(super) required_domain: Option<String>,
        pub(super) preferred_domain: Option<String>,
        pub(super) driven: bool,
    }

    pub(super) struct StoredLaunch {
        pub(super) profile: ProfileId,
        pub(super) launch: Arc<LaunchSpec>,
    }

    /// The fields of a job that version 1 lacks. Its times are stored as ages.
    pub(super) struct StoredProgress {
        pub(super) terms: StoredTerms,
        pub(super) expected: Option<Span>,
        pub(super) submitted: Span,
        pub(super) first_started: Option<Span>,
        pub(super) running_since: Option<Span>,
        pub(super) ran_before: Span,
        pub(super) succeeded: Vec<u32>,
        pub(super) failures: u32,
        pub(super) evictions: u32,
        pub(super) was_reclaimed: bool,
        pub(super) ranks_issued: u32,
        pub(super) ranks_vacant: Vec<(u8, u32)>,
        pub(super) driver_is_watched: bool,
        pub(super) driver_attempt: u32,
        pub(super) holdings: Vec<StoredHolding>,
        pub(super) asks: Vec<StoredAsk>,
        pub(super) orders: Vec<WorkerOrder>,
        pub(super) ended_workers: Vec<(WorkerId, Exit)>,
    }

    /// The fields of an executor that version 1 lacks.
    pub(super) struct StoredHolding {
        pub(super) placed: Span,
        pub(super) rank: u32,
        pub(super) anchor: Option<String>,
        pub(super) worker: Option<WorkerId>,
    }

    pub(super) struct StoredAsk {
        pub(super) lane: StoredLane,
        pub(super) waited: Span,
        pub(super) unserved: Span,
        pub(super) seats: Vec<StoredSeat>,
        pub(super) seats_ready_in: Span,
    }

    pub(super) enum StoredLane {
        Kind(u8),
        Worker(WorkerId),
    }

    pub(super) struct StoredSeat {
        pub(super) node: NodeId,
        pub(super) part: u8,
        pub(super) units: u32,
        pub(super) anchor: Option<String>,
    }

    pub(super) struct StoredVictim {
        pub(super) executors: Vec<ExecutorId>,
        pub(super) grace_left: Span,
        pub(super) frees_quota_for: Option<(JobId, StoredLane)>,
    }

    /// The fields of a job in the history that version 1 lacks.
    pub(super) struct StoredEnd {
        pub(super) queue: String,
        pub(super) submitted_at: Span,
        pub(super) started_at: Option<Span>,
        pub(super) ended_at: Span,
        pub(super) waited: Span,
        pub(super) ran: Span,
        pub(super) evictions: u32,
    }

    pub(super) struct StoredDrain {
        pub(super) node: NodeId,
        pub(super) grace_left: Option<Span>,
        pub(super) devices: Vec<(String, String, Span)>,
    }

    pub(super) struct StoredRunTimes {
        pub(super) user: String,
        pub(super) size: Option<u64>,
        pub(super) runs: [Span; 2],
    }
}

impl StoredSpec {
    pub(super) fn split(spec: JobSpec) -> (Self, StoredTerms) {
        let JobSpec { name, executors, max_cores, priority, all_or_nothing, .. } = spec;
        let launches = executors.iter().filter_map(|it| {
            Some(StoredLaunch { profile: it.profile, launch: it.launch.clone()? })
        });
        let terms = StoredTerms {
            launches: launches.collect(),
            queue: spec.queue,
            user: spec.user,
            batch: spec.is_batch,
            retries: spec.retries,
            time_limit: spec.time_limit.map(Span),
            protected_for: spec.protected_for.map(Span),
            restart_whole: spec.restarts_whole,
            required_domain: spec.required_domain,
            preferred_domain: spec.preferred_domain,
            driven: spec.is_driven,
        };
        let kind = |ExecutorSpec { profile, request, elastic_cores, limit, .. }| StoredKind {
            profile,
            request,
            elastic_cores,
            limit,
        };
        (
            Self {
                name,
                executors: executors.into_iter().map(kind).collect(),
                max_cores,
                priority,
                all_or_nothing,
            },
            terms,
        )
    }

    /// Version 1 has no `terms`.
    pub(super) fn join(self, terms: Option<StoredTerms>) -> JobSpec {
        let Self { name, executors, max_cores, priority, all_or_nothing } = self;
        let kind = |StoredKind { profile, request, elastic_cores, limit }| {
            let launch = terms
                .iter()
                .flat_map(|it| &it.launches)
                .find(|it| it.profile == profile)
                .map(|it| it.launch.clone());
            ExecutorSpec { profile, request, elastic_cores, limit, launch }
        };
        let executors = executors.into_iter().map(kind).collect();
        let spec = JobSpec {
            executors,
            max_cores,
            priority,
            all_or_nothing,
            is_driven: false,
            ..JobSpec::driven(name)
        };
        let Some(terms) = terms else { return spec };
        JobSpec {
            queue: terms.queue,
            user: terms.user,
            is_batch: terms.batch,
            retries: terms.retries,
            time_limit: terms.time_limit.map(|it| it.0),
            protected_for: terms.protected_for.map(|it| it.0),
            restarts_whole: terms.restart_whole,
            required_domain: terms.required_domain,
            preferred_domain: terms.preferred_domain,
            is_driven: terms.driven,
            ..spec
        }
    }
}
